"""All that the readings say of one transformer's cables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from voltprint.data.arrays import Ints
from voltprint.data.circuit import Area
from voltprint.data.readings import Readings
from voltprint.parameters.lv.demand import Demand, demand
from voltprint.parameters.lv.feeders import feeders_by_voltage
from voltprint.parameters.lv.fit import Fitted, fit
from voltprint.parameters.lv.loops import MOST_HIDDEN, Loops, feeders, hidden_share, loops
from voltprint.topology.signals import prepare

FEWEST_TIMES = 48
LEAST_OHM = 0.003
"""A few metres of cable. If no customer is further from the head than this, the readings are not what they seem."""
TERMINALS = "transformer terminals"
JUNCTION = "first shared junction"


@dataclass(frozen=True)
class Cables:
    load: Demand
    fitted: Fitted
    loops: Loops


@dataclass(frozen=True)
class Study:
    rows: pd.DataFrame
    """The area's channels in the table of placed ones."""
    area: Area
    feeder: Ints
    """Each channel's, from 1 for the one with most channels."""
    cables: Cables | None
    note: str
    """Why there are no cables, or what limits them."""

    @property
    def reference(self) -> str:
        """The point from which impedances are measured. With no head, whatever all meters share is not seen."""
        headed = not np.isnan(self.area.head_v).all()
        return TERMINALS if headed else JUNCTION


def study(rows: pd.DataFrame, area: Area, times: pd.DatetimeIndex) -> Study:
    if np.mean(~np.isnan(area.power_va[0]).all(axis=1)) < 0.5:
        return _by_voltage(rows, area, times, "Without the customers' power, only feeders can be found.")
    load = demand(area)
    if load.usable.sum() < FEWEST_TIMES:
        return _by_voltage(rows, area, times, f"Impedances need at least {FEWEST_TIMES} readings.")
    if not load.headed.any() and np.bincount(area.phase).max() < 2:
        return _by_voltage(rows, area, times, "With no head and no two meters on a phase, there is nothing to compare.")
    fitted = fit(area, load)
    hidden = hidden_share(area, fitted)
    if hidden > MOST_HIDDEN:
        return _by_voltage(rows, area, times, "Too much of the voltage drop comes from load that no meter shows.")
    found = loops(load, fitted, hidden)
    resistance = found.value[0][~np.isnan(found.value[0])]
    if len(resistance) < (len(area.meter) / 2 if load.headed.any() else 1):
        return _by_voltage(rows, area, times, "Too few of the voltages follow their meters' power.")
    if load.headed.any() and resistance.max() < LEAST_OHM:
        return _by_voltage(rows, area, times, "The voltages fall too little with load for a cable; check the units.")
    notes = ["Without reactive power, X is unknown and R may be too high."] * (not load.reactive)
    notes += ["Load that no meter shows has widened the intervals."] * (hidden > 0.2 and load.reactive)
    cables = Cables(load, fitted, found)
    return Study(rows, area, _by_size(feeders(fitted.circuit)), cables, " ".join(notes))


def _by_voltage(rows: pd.DataFrame, area: Area, times: pd.DatetimeIndex, why: str) -> Study:
    voltage = np.vstack([area.voltage_v, area.head_v])
    names = np.full(len(voltage), "", object)
    signal = prepare(Readings(times, names, names, voltage)).voltage
    return Study(rows, area, _by_size(feeders_by_voltage(signal[:-3], signal[-3:], area.phase, area.home)), None, why)


def _by_size(group: Ints) -> Ints:
    _, first, which, size = np.unique(group, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first, -size)))[which] + 1
