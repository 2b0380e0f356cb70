"""Connections whose resistance is far above their neighbours', or has risen, as a loose joint would make it."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import TINY, Floats
from voltprint.data.circuit import Area
from voltprint.parameters.lv.demand import Demand
from voltprint.parameters.lv.fit import Fitted

FAR_ABOVE = 5
"""Times the median resistance of the segments that end at a meter."""
LEAST_OHM = 0.15
"""And at least this far above it: 65 m more of 16 mm2 copper service cable."""
LEAST_RISE_OHM = 0.04
CLEAR = 6
FEWEST = 48


@dataclass(frozen=True)
class Joint:
    row: int
    """The channel, in its ``Area``."""
    own_ohm: float
    """The resistance that only its meter's current passes, at the end of the record."""
    usual_ohm: float
    """That of the others; or its own before the rise."""
    risen_at: int | None = None


def own_resistance(fitted: Fitted) -> Floats:
    """Of the segment that ends at each channel's meter."""
    return fitted.circuit.loop_ohm[0, fitted.circuit.end]


def suspect_joints(area: Area, load: Demand, fitted: Fitted, usual_ohm: float) -> list[Joint]:
    """`usual_ohm` stands in for the neighbours' median where a transformer has few."""
    own, end = own_resistance(fitted), fitted.circuit.end
    error = np.sqrt(np.diag(fitted.covariance))[end]
    usual = max(float(np.median(own)) if len(own) >= 10 else 0, usual_ohm)
    # A long cable of one's own has reactance too, which a joint has not.
    bare = own - 3 * fitted.circuit.loop_ohm[1, end] - 3 * error
    # With nothing else on its feeder, a meter's own segment is the whole way to the transformer.
    high = (bare > max(FAR_ABOVE * usual, usual + LEAST_OHM)) & (fitted.circuit.parent[end] >= 0)
    joints = []
    for row, (before, after, step) in enumerate(
        _rises(load.power_va[0] / fitted.source_v[area.drawn], fitted.residual_v)
    ):
        if step and after - before > max(LEAST_RISE_OHM, 0.5 * (own[row] + before)):
            joints.append(Joint(row, own[row] + after, max(own[row] + before, 0), step))
        elif high[row]:
            joints.append(Joint(row, own[row], usual))
    return joints


def _rises(current: Floats, residual: Floats) -> list[tuple[float, float, int]]:
    """Each channel's extra resistance before and after its clearest rise, and that step; 0 if there is none."""
    drop = -np.diff(residual)
    change = np.diff(current) * ~np.isnan(drop)
    drop = np.nan_to_num(drop)
    if drop.shape[1] < 3 * FEWEST:
        return [(0, 0, 0)] * len(drop)
    product, energy = (
        np.stack([total[:, FEWEST:-FEWEST], total[:, -1:] - total[:, FEWEST:-FEWEST]])
        for total in (np.cumsum(x, axis=1) for x in (change * drop, change**2))
    )
    slope = product / (energy + 1e-6)
    plain = np.mean(drop**2, axis=1, keepdims=True) / (energy + 1e-6)
    best = np.argmax((slope[1] - slope[0]) / np.sqrt(plain.sum(axis=0) + TINY), axis=1)
    (before, after), plain = slope[:, np.arange(len(best)), best], plain[:, np.arange(len(best)), best]
    clear = (after - before) / np.sqrt(2 * plain.sum(axis=0) + TINY) > CLEAR
    return list(zip(before, after, np.where(clear, best + FEWEST + 1, 0).tolist(), strict=True))
