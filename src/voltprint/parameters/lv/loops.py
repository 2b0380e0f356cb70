"""Each channel's loop impedance with its interval, and its feeder."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import TINY, Floats, Ints
from voltprint.data.circuit import PAIRED, Area, Circuit
from voltprint.parameters.auto.estimates import Z90
from voltprint.parameters.lv.demand import Demand
from voltprint.parameters.lv.fit import Fitted

UNMODELLED = np.array([[0.008], [0.03]])
"""Relative error in R and X from the meters' gains, and from load that varies within an interval."""
HIDDEN = np.array([[0.06], [0.3]])
"""And the further error for each unit of `hidden_share`."""
UNHEARD = np.array([[0.05], [0.45]])
"""And for each unit of the share of channels with no voltage, whose places in the tree are less sure."""
WINDING_OHM = 0.003
"""And where a connection's source only follows from the others', for the part of the transformer that it alone sees."""
MOST_HIDDEN = 1.5
"""Past this, too little of the load is metered to give any impedance."""
X_IN_R = 0.2
"""Without vars, their drop is taken for resistance, which can make it too high by this share."""
VAGUE = 0.5
"""A value whose standard error is over this share of it is not given."""


@dataclass(frozen=True)
class Loops:
    """R and X for each channel, (2, channels); NaN where the readings cannot tell."""

    value: Floats
    low: Floats
    high: Floats


def hidden_share(area: Area, load: Demand, fitted: Fitted) -> float:
    """The size of the slow voltage drops that no metered load explains, against those that it does."""
    rows = area.heard & ~load.following[area.phase]
    drop = fitted.source_v[area.phase[rows]] - np.abs(fitted.flow.voltage[rows])
    hidden, shown = (
        np.nansum(x[:, 1:] * x[:, :-1]) for x in (fitted.residual_v[rows], drop - drop.mean(axis=1, keepdims=True))
    )
    return float(np.sqrt(max(hidden, 0) / (max(shown, 0) + TINY)))


def loops(area: Area, load: Demand, fitted: Fitted, hidden: float) -> Loops:
    """Out along one of the conductors that the channel is across, and back along the other."""
    circuit, count = fitted.circuit, len(fitted.circuit.parent)
    above, paired = circuit.path[circuit.end], PAIRED[area.phase]
    value, variance = np.zeros((2, 2, len(above)))
    for part, (ohm, share) in enumerate(zip(circuit.loop_ohm, circuit.neutral_share, strict=True)):
        weight = above * np.where(paired, 2 * (1 - share), 1)[:, None]
        slope = np.column_stack([weight, -2 * paired * (above @ ohm)])
        entry = np.r_[part * count : (part + 1) * count, 2 * count + part]
        value[part] = weight @ ohm
        variance[part] = np.sum(slope @ fitted.covariance[np.ix_(entry, entry)] * slope, axis=1)
    relative = UNMODELLED**2 + (HIDDEN * hidden) ** 2 + (UNHEARD * np.mean(~area.heard)) ** 2
    error = np.sqrt(variance + relative * value**2 + WINDING_OHM**2 * load.following[area.phase])
    low, high = np.maximum(value - Z90 * error, 0), value + Z90 * error
    unknown = np.tile(~area.heard | (np.sqrt(variance[0]) > VAGUE * np.maximum(value[0], 0.02)), (2, 1))
    if not load.reactive:
        low[0] *= 1 - X_IN_R
        unknown[1] = True
    return Loops(*(np.where(unknown, np.nan, x) for x in (value, low, high)))


def feeders(circuit: Circuit) -> Ints:
    """For each channel, the segment by which it leaves the reference point."""
    return circuit.path[circuit.end].argmax(axis=1)
