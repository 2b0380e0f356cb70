"""Faults in the values themselves: power cuts, wrong scales, spikes, stuck and dead meters, rounding."""

import numpy as np

from voltprint.data.arrays import Bools, Floats, median, tally
from voltprint.data.coverage import FEWEST_READINGS
from voltprint.data.faults import Kind
from voltprint.quality.ledger import Ledger
from voltprint.quality.outages import partial_cuts

SCALES = {"10": 10, "100": 100, "1000": 1000}
POSSIBLE = (0.6, 1.3)
"""The range of a voltage over its channel's median."""
SPIKE = 0.06
"""The least jump, as a share of the voltage, that can be a spike."""
STUCK_HOURS = 4


def mend_values(ledger: Ledger) -> None:
    voltage = ledger.voltage
    for row in np.flatnonzero((voltage <= 0).any(axis=1) & ~(voltage > 0).any(axis=1)):
        ledger.note(row, Kind.ALWAYS_ZERO, "Left out: it only ever reads zero.", fatal=True)
    off = voltage <= 0
    voltage[off] = np.nan
    level = median(voltage, 1)
    rounded = np.all((voltage == np.round(voltage)) | np.isnan(voltage), axis=1) & (level < 500)
    ratio = voltage / level[:, None]
    spikes = _spikes(ratio)
    cut, lone = partial_cuts(ratio, off, ledger.readings.p_kw)
    # A cut only ever lowers a reading, so the lone dips of a channel that also jumps up are spikes like the rest.
    garbled = (spikes & ((ratio > 1) | (lone & (ratio < POSSIBLE[0])))).any(axis=1)
    spikes[garbled] |= lone[garbled]
    cut[garbled] &= ~lone[garbled]
    ledger.outage[:] = (off | cut) & ~np.isnan(level)[:, None]
    ledger.drop(off | cut, Kind.OUTAGE)
    ledger.drop(spikes & ~cut, Kind.SPIKE)
    _drop_stuck(ledger)
    alive = ~np.isnan(voltage).all(axis=1)
    _rescale(ledger, np.where(alive, level, np.nan))
    for row in np.flatnonzero(rounded & alive):
        ledger.note(row, Kind.ROUNDED, "Used as it is; coarse readings need more days.")


def _rescale(ledger: Ledger, level: Floats) -> None:
    ratio = level / median(level, 0)
    for name, scale in SCALES.items():
        for factor in (scale, 1 / scale):
            ledger.rescale(np.abs(ratio / factor - 1) < 0.08, name, factor)


def _spikes(ratio: Floats) -> Bools:
    """Impossible values, and lone readings far beyond anything that the channel's own load does."""
    wrong = (ratio < POSSIBLE[0]) | (ratio > POSSIBLE[1])
    local = np.where(wrong, np.nan, ratio)
    local -= median(local[:: len(local) // 200 + 1], 0)
    rows, steps = np.divmod(np.flatnonzero(np.abs(local) > SPIKE), local.shape[1])
    around = np.clip(steps[:, None] + np.arange(-3, 4), 0, ratio.shape[1] - 1)
    jump = np.abs(local[rows, steps] - median(local[rows[:, None], around], 1))
    busy, which = np.unique(rows, return_inverse=True)
    usual = np.nan_to_num(median(np.abs(np.diff(local[busy])), 1))
    lone = jump > np.maximum(SPIKE, 20 * usual[which])
    wrong[rows[lone], steps[lone]] = True
    return wrong


def _drop_stuck(ledger: Ledger) -> None:
    """Runs of one value that are far longer than rounding explains; a channel that is nothing else is dead."""
    voltage, times = ledger.voltage, ledger.readings.times
    seen = ~np.isnan(voltage)
    values, count = voltage[seen], tally(seen, 1)
    if not len(values):
        return
    starts = np.r_[True, values[1:] != values[:-1]]
    offsets = (np.cumsum(count) - count)[count > 0]
    starts[offsets] = True
    first = np.append(np.flatnonzero(starts), len(values))
    runs = np.diff(np.searchsorted(first, np.r_[0, np.cumsum(count)]))
    repeats = np.clip(np.median(1 - runs[count > 0] / count[count > 0]), 0.01, 0.95)
    longest = max(STUCK_HOURS * 3600 / (times[1] - times[0]).total_seconds(), -25 / np.log(repeats), FEWEST_READINGS)
    lengths = np.diff(first)
    stuck = np.zeros_like(seen)
    if lengths.max() > longest:
        stuck[seen] = np.repeat(lengths > longest, lengths)
    dead = (count >= FEWEST_READINGS) & (
        (runs == 1) | (stuck.any(axis=1) & (count - tally(stuck, 1) < FEWEST_READINGS))
    )
    for row in np.flatnonzero(dead):
        ledger.note(row, Kind.DEAD, "Left out: its voltage never changes.", fatal=True)
    ledger.drop(stuck & ~dead[:, None], Kind.STUCK)
