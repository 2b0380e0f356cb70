"""Bring meters that report less often than the rest onto the common interval."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from voltprint.data.arrays import TINY, Floats, median, tally
from voltprint.data.coverage import FEWEST_READINGS
from voltprint.data.faults import Kind
from voltprint.quality.ledger import Ledger


def fill_slow_meters(ledger: Ledger) -> None:
    """Between its readings, such a meter follows what all meters share, and its own part is interpolated."""
    voltage, times = ledger.voltage, ledger.readings.times
    seen = ~np.isnan(voltage)
    count = tally(seen, 1)
    slow = (count >= FEWEST_READINGS) & (tally(seen[:, 1:] & seen[:, :-1], 1) < 0.3 * count)
    if not slow.any():
        return
    steps = np.arange(len(times))
    common = 1 + _supply(ledger.relative()[~slow & (count > 1)])
    for row in np.flatnonzero(slow):
        read = np.flatnonzero(seen[row])
        every = int(np.median(np.diff(read)))
        mean = uniform_filter1d(common, every, origin=(every - 1) // 2, mode="nearest")
        # A mean belongs to the middle of its interval, and a snapshot to its end.
        options = ((voltage[row, read] / mean[read], (every - 1) / 2), (voltage[row, read] / common[read], 0))
        own, lag = min(options, key=lambda option: np.abs(np.diff(option[0])).mean())
        minutes = every * (times[1] - times[0]).total_seconds() / 60
        ledger.note(row, Kind.INTERVAL, f"It reports every {minutes:g} minutes; interpolated between its readings.")
        following = read[np.minimum(np.searchsorted(read, steps), len(read) - 1)]
        covered = (following >= steps) & (following - steps < 1.5 * every)
        voltage[row] = np.where(covered, np.interp(steps, read - lag, own) * common, np.nan)


def _supply(relative: Floats) -> Floats:
    """The MV voltage as the quietest channels show it; a plain mean would carry the busiest cable's load."""
    if not len(relative):
        return np.zeros(relative.shape[1])
    own = np.diff(relative - median(relative, 0))
    weight = ~np.isnan(relative) / (np.nan_to_num(median(np.abs(own), 1), nan=1)[:, None] + 3e-4) ** 4
    return np.nansum(weight * relative, axis=0) / (weight.sum(axis=0) + TINY)
