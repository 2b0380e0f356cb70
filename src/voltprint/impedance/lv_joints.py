"""Loose joints: connections whose own resistance is far above their neighbours', or has risen."""

from dataclasses import dataclass

import numpy as np

from voltprint.impedance.lv_fit import Fitted, Solved
from voltprint.impedance.lv_flow import Demand
from voltprint.impedance.lv_loops import own_current_a, own_slope
from voltprint.model.network import Area
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints
from voltprint.numerics.change_points import split_sums

FAR_ABOVE = 5
"""A loose joint has this many times the median resistance of the segments that end at a meter."""
LEAST_OHM = 0.15
"""It is also at least this far above that median: 65 m more of 16 mm2 copper service cable."""
LEAST_RISE_OHM = 0.04
CLEAR = 6
"""A rise must be this many standard errors, and at least ``LEAST_RISE_OHM``."""
FELT = 3
"""Standard errors by which a neighbour must feel half as much again of a meter's load as the fit expects."""
FEWEST = 48
"""The fewest times on either side of a rise. Half of them must have a reading that is not held back."""
FEWEST_HOMES = 10
"""With fewer channels, a transformer's own median says too little of the usual service."""


@dataclass(frozen=True)
class Joint:
    """A connection whose resistance is far above its neighbours', or has risen."""

    row: int
    """The channel, in its ``Area``."""
    own_ohm: float
    """The resistance that only its meter's current passes, at the end of the record."""
    usual_ohm: float
    """That of the others; or its own before the rise."""
    risen_at: int | None = None
    """The first step with the higher resistance."""


def own_resistance(solved: Solved) -> Floats:
    """The resistance in ohms of the segment that ends at each channel's meter."""
    return solved.circuit.loop_ohm[0, solved.circuit.end]


def risen_joints(area: Area, load: Demand, fitted: Fitted, held_back: Bools) -> list[Joint]:
    """The connections whose resistance rose during the record.

    A rise is a change point in the slope of a channel's residual voltage against its own current. It is sought without
    the `held_back` times, and must then explain those better than a constant resistance does.
    """
    current, own = own_current_a(area, load, fitted), own_resistance(fitted)
    residual = _whole_residual(area, load, fitted)
    if residual.shape[1] < 3 * FEWEST:
        return []
    drop = -np.diff(residual)
    change, drop, later = np.diff(current) * ~np.isnan(drop), np.nan_to_num(drop), held_back[1:]
    joints = []
    for row, step in enumerate(_likeliest_rise(change * ~later, drop)):
        since = np.arange(residual.shape[1]) >= step
        sides = np.where([~since & ~held_back, since & ~held_back], residual[row], np.nan)
        if np.sum(~np.isnan(sides), axis=1).min() < FEWEST / 2:
            continue
        (before, after), error = own_slope(current[row], sides)
        if after - before < max(LEAST_RISE_OHM, 0.5 * (own[row] + before), CLEAR * np.hypot(*error)):
            continue
        constant = own_slope(current[row], np.where(held_back, np.nan, residual[[row]]))[0]
        slopes = np.where(since[1:], after, before), constant
        with_rise, without = (np.sum((drop[row] - slope * change[row])[later] ** 2) for slope in slopes)
        if with_rise < without:
            dated = int(_likeliest_rise(change[[row]], drop[[row]])[0])
            joints.append(Joint(row, own[row] + after, max(own[row] + before, 0), dated))
    return joints


def high_joints(fitted: Fitted, usual_ohm: float) -> list[Joint]:
    """The connections whose own resistance is far above their neighbours', with and without the held-back days.

    Args:
        fitted: From ``lv_fit.fit``.
        usual_ohm: The usual resistance of a service, for a transformer with too few homes to give a median.
    """
    own, end = own_resistance(fitted), fitted.circuit.end
    error = np.sqrt(np.diag(fitted.covariance))[end]
    usual = max(float(np.median(own)) if len(own) >= FEWEST_HOMES else 0, usual_ohm)
    # A long cable of one's own has reactance too, which a joint has not.
    bare = np.minimum(own, own_resistance(fitted.trial)) - 3 * fitted.circuit.loop_ohm[1, end] - 3 * error
    # With nothing else on its feeder, a meter's own segment is the whole way to the transformer.
    high = (bare > max(FAR_ABOVE * usual, usual + LEAST_OHM)) & (fitted.circuit.parent[end] >= 0)
    return [Joint(row, own[row], usual) for row in np.flatnonzero(high).tolist()]


def undercounting(area: Area, load: Demand, fitted: Fitted) -> Bools:
    """The channels of the meters that only look like loose joints, because they record part of their load.

    A joint lowers its own meter's voltage alone. Load that a meter misses also lowers its nearest neighbour's, by more
    than the cable which they share explains.
    """
    circuit, found = fitted.circuit, np.zeros(len(area.phase), bool)
    current, residual = own_current_a(area, load, fitted), _whole_residual(area, load, fitted)
    above = circuit.path[circuit.end]
    for row in np.flatnonzero(own_resistance(fitted) > LEAST_OHM):
        others = area.heard & (area.phase == area.phase[row]) & (area.home != area.home[row])
        shared = above @ (above[row] * circuit.loop_ohm[0]) * others
        slope, error = own_slope(current[row], residual[[shared.argmax()]])
        found[row] = 0 < shared.max() / 2 < slope[0] - FELT * error[0]
    return np.isin(area.home, area.home[found])


def _whole_residual(area: Area, load: Demand, solved: Solved) -> Floats:
    """With the largest residuals, which the fit drops and which are just those that show a fault."""
    return np.where(load.usable, area.voltage_v - np.abs(solved.flow.voltage), np.nan)


def _likeliest_rise(change: Floats, drop: Floats) -> Ints:
    """For each channel, the step from which the slope of the `drop` on the `change` is most clearly higher."""
    product, energy = (split_sums(x).swapaxes(0, 1)[..., FEWEST : 1 - FEWEST] for x in (change * drop, change**2))
    slope = product / (energy + 1e-6)
    return np.argmax((slope[1] - slope[0]) / np.sqrt(np.sum(1 / (energy + 1e-6), axis=0) + TINY), axis=1) + FEWEST + 1
