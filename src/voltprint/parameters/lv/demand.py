"""An area's readings made whole: powers without gaps, the voltage at the top, and the load that no meter shows."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.data.circuit import ACROSS, Area, Phasors
from voltprint.parameters.loads import bridged
from voltprint.parameters.lv.source import first_source, following, headed, unread


@dataclass(frozen=True)
class Demand:
    power_va: Floats
    """(2, channels, times), with gaps interpolated, and zero where a meter reports none."""
    source_v: Floats
    """(connections, times): the head's voltage, or else the highest that the customers suggest."""
    headed: Bools
    """Which connections have a head's voltage."""
    unread: Bools
    """(connections, times): the gaps in that voltage."""
    following: Bools
    """Which have one that only follows from the others'. Their channels tell of their own segments, and no more."""
    usable: Bools
    """The times at which nearly all the load is known."""
    reactive: bool


def demand(area: Area) -> Demand:
    known = ~np.isnan(area.power_va)
    power = np.nan_to_num(area.power_va)
    for row in map(tuple, np.argwhere(known.any(axis=2) & ~known.all(axis=2))):
        power[row] = bridged(area.power_va[row])[0]
    # A gap leaves a meter's load uncertain by about its usual step from one reading to the next.
    doubt = np.mean(np.diff(power[0]) ** 2, axis=1)
    usable = (doubt @ ~known[0] <= 0.05 * doubt.sum()) & ~np.isnan(area.voltage_v).all(axis=0)
    if usable.mean() < 0.5:
        usable = ~np.isnan(area.voltage_v).all(axis=0)
    reactive = bool(known[1].any(axis=1).mean() > 0.5)
    return Demand(power, first_source(area), headed(area), unread(area), following(area), usable, reactive)


def by_phase(drawn: Ints, power_va: Floats, phasors: Phasors) -> Floats:
    """The watts and vars that the channels take from each phase, as a head would count them: (2, 3, times)."""
    share = (ACROSS * phasors[:3] / phasors[:, None])[drawn].T
    real, imaginary = share.real @ power_va, share.imag @ power_va
    return np.stack([real[0] - imaginary[1], real[1] + imaginary[0]])


def surplus_va(area: Area, load: Demand, phasors: Phasors) -> Floats:
    """The head's power less the customers': (2, 3, times), NaN where it reports none. A total is shared evenly."""
    own = by_phase(area.drawn, load.power_va, phasors)
    if area.head_va.shape[1] == 1:
        return np.repeat(area.head_va - own.sum(axis=1, keepdims=True), 3, axis=1) / 3
    return area.head_va - own
