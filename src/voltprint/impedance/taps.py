"""Find each transformer's tap position from its head's voltage, and date its changes."""

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from voltprint.impedance.mv_model import TapChange, Taps
from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Floats, Ints
from voltprint.numerics.change_points import best_split
from voltprint.numerics.common_mode import common_mode

HELD = pd.Timedelta(days=1)
"""The window of the running median. An off-load tap must be held for over half of it to count."""
OFTEN = 0.03
"""The share of readings that must lie whole steps from that median to show an on-load tap changer."""
ON_A_STEP = 0.15
"""How far those readings may usually be from a whole step. Readings that have nothing to do with taps give 0.25."""


def find_taps(feeder: Feeder, times: pd.DatetimeIndex, taps: Taps, ratio: Floats) -> Taps:
    """Find each transformer's tap position, and the times at which it changed.

    A head reads in inverse proportion to the turns, so the tap that explains a reading is

        tap(t) = (100 + assumed tap) · c(t) / ratio(t) - 100,

    in percent, where c is the common mode of the meters on the HV side in its zone. Its running median over a day is
    rounded to whole steps, and each change is dated at the split with the least absolute error. Where the readings
    often lie whole steps from that median, the tap changes on load, and each reading is rounded by itself.

    Args:
        feeder: The network, for its booked taps and their steps.
        times: The times of the readings.
        taps: The taps that were assumed.
        ratio: Each meter's voltage over the modelled one, of shape (meters, times).
    """
    step = np.where(feeder.tap_step_percent > 0, feeder.tap_step_percent, np.inf)[:, None]
    turns, booked = (100 + taps.at(times)) / ratio[feeder.heads], 100 + feeder.tap_percent[:, None]
    window = max(int(HELD / (times[1:] - times[:-1]).median()), 9) | 1
    tapped = np.zeros(len(ratio), bool)
    tapped[feeder.heads] = ~feeder.is_customer
    first, changes = feeder.tap_percent.copy(), []
    for zone in np.unique(feeder.meter_zone[feeder.heads]):
        own = np.flatnonzero(feeder.meter_zone[feeder.heads] == zone)
        untapped = ratio[~tapped & (feeder.meter_zone == zone)]
        if np.isnan(untapped).all():  # With no meter on the HV side, most taps are taken to be as booked.
            untapped = (booked / turns)[own]
        steps = (turns * common_mode(untapped) - booked) / step
        levels = {}
        for number in own[np.sum(~np.isnan(steps[own]), axis=1) >= 3].tolist():
            known = np.flatnonzero(~np.isnan(steps[number]))
            smooth = median_filter(steps[number, known], min(window, len(known) - 1 | 1), mode="mirror")
            levels[number] = known, smooth, np.quantile(smooth, 0.5, method="nearest")
        # An error in the reference meter shifts every head by the same part of a step.
        shared = _part_of_a_step(np.array([0, *(level for *_, level in levels.values())]))
        for number in np.setdiff1d(own, list(levels)):
            first[number] = taps.first[number]
        for number, (known, smooth, level) in levels.items():
            position, starts = _positions(steps[number, known] - level, smooth - level, window)
            percent = (
                feeder.tap_percent[number] + (position + np.round(level - shared)) * feeder.tap_step_percent[number]
            )
            first[number] = percent[0]
            changes += [
                TapChange(number, times[known[k]], float(to)) for k, to in zip(starts, percent[1:], strict=True)
            ]
    return Taps(first, tuple(sorted(changes, key=lambda change: change.at)))


def _positions(steps: Floats, smooth: Floats, window: int) -> tuple[Floats, Ints]:
    """The positions that one tap takes in turn, in steps, and the reading at which it comes to each but the first."""
    position, centred = _held(smooth), steps - _part_of_a_step(steps)
    away = np.abs(centred - position) > 0.5
    on_load = away.mean() > OFTEN and np.median(np.abs(centred - np.round(centred))[away]) < ON_A_STEP
    position = np.round(centred) if on_load else position
    moves = np.flatnonzero(np.diff(position)) + 1
    starts = moves.copy()
    for number, k in enumerate([] if on_load else moves.tolist()):
        near = slice(max(k - window // 2, 0), k + window // 2)
        split = best_split(np.abs(steps[near] - position[k - 1]) - np.abs(steps[near] - position[k]))
        starts[number] = min(near.start + split, len(steps) - 1)
    return position[np.r_[0, moves]], starts


def _part_of_a_step(steps: Floats) -> float:
    """The circular mean of the distances from whole steps."""
    return float(np.angle(np.exp(2j * np.pi * steps).sum()) / (2 * np.pi))


def _held(steps: Floats) -> Floats:
    """The nearest whole step, which only changes once the series has come close to another."""
    whole = np.round(steps)
    clear = np.flatnonzero(np.abs(steps - whole) < 0.25)
    return whole[clear[np.maximum(np.searchsorted(clear, np.arange(len(steps)), "right") - 1, 0)]]
