"""Faults of timing: wrong clocks, and meters that report less often than the rest."""

import numpy as np
import pandas as pd
from scipy import fft
from scipy.ndimage import uniform_filter1d

from voltprint.model.faults import Kind, RepairLog
from voltprint.numerics.arrays import TINY, Floats, Ints, by_meter, median, tally, unit
from voltprint.preprocess.roster import FEWEST_READINGS

FURTHEST = pd.Timedelta(hours=26)
"""The largest offset that is looked for: any two time zones are within it."""
CLEAR = 5.5
"""Standard errors by which another alignment must beat the meter's own."""
DRAG, LEAST_RISE = 0.05, 20
"""A span is tried an hour out if that gains this much for each reading, and this much more in all."""


def mend_clocks(log: RepairLog) -> None:
    meter = np.unique(log.readings.meter, return_inverse=True)[1]
    times = log.readings.times
    step = times[1] - times[0]
    reach = max(min(FURTHEST // step, len(times) // 4), 1)
    for _ in range(2):  # Wrong clocks blur the shared movement, so look again once they are put right.
        series = unit(by_meter(np.add, changes(log.voltage), meter))
        error = 1 / np.sqrt(np.maximum(tally(series != 0, 1), 1))
        total = series.sum(axis=0)
        match = _match(series, total, reach)
        best = match.argmax(axis=1)
        peak, own = match[np.arange(len(best)), best], match[:, reach]
        wrong = (peak - np.maximum(own, 0) > CLEAR * error) & (peak > 1.6 * own)
        if wrong.mean() > 0.5:  # Two camps, each of which follows the other.
            wrong &= best > reach
        for number in np.flatnonzero(wrong):
            _shift(log, np.flatnonzero(meter == number), int(best[number] - reach), slice(0, len(times)))
        if not wrong.any():
            break
    if pd.Timedelta(hours=1) % step == pd.Timedelta(0):
        _mend_summer_time(log, meter, series, total, pd.Timedelta(hours=1) // step)
    _note_sampling(log, meter, match[:, reach - 1 : reach + 2], error)
    _drop_unrelated(log, meter, series, own / error, error)


def changes(voltage: Floats) -> Floats:
    """Each channel's steps from one reading to the next, with the wildest reined in; zero where there is none."""
    change = np.zeros_like(voltage)
    np.subtract(voltage[:, 1:], voltage[:, :-1], out=change[:, 1:])
    change[np.isnan(change)] = 0
    change = unit(change)
    limit = 3 / np.sqrt(np.maximum(tally(change != 0, 1, keepdims=True), 1)).astype(np.float32)
    return np.clip(change, -limit, limit, out=change)


def _match(series: Floats, total: Floats, reach: int) -> Floats:
    """Each meter's correlation with the sum of the others, moved from `reach` steps earlier to as many later."""
    size = fft.next_fast_len(series.shape[1] + reach, real=True)
    spectrum = fft.rfft(series, size)
    cross = fft.irfft(spectrum.conj() * (fft.rfft(total, size) - spectrum), size)
    length = np.sqrt(np.maximum(total @ total - 2 * series @ total + 1, 1e-6))
    return cross[:, np.arange(-reach, reach + 1)] / length[:, None]


def _shift(log: RepairLog, rows: Ints, steps: int, span: slice) -> None:
    readings = log.readings
    count = len(readings.times)
    source = np.arange(count)[span]
    inside = (source + steps >= 0) & (source + steps < count)
    minutes = abs(steps) * (readings.times[1] - readings.times[0]).total_seconds() / 60
    action = f"Moved its readings {minutes:g} minutes {'later' if steps > 0 else 'earlier'}, to match the other meters."
    for row in rows[~np.isnan(log.voltage[rows][:, span]).all(axis=1)]:
        when = np.isin(np.arange(count), source) & ~np.isnan(log.voltage[row])
        log.note(row, Kind.CLOCK, action, None if len(source) == count else when)
        for values in (readings.voltage, readings.p_kw, readings.q_kvar, log.outage):
            if values is not None:
                moved = values[row, source[inside]]
                values[row, span] = False if values is log.outage else np.nan
                values[row, source[inside] + steps] = moved


def _mend_summer_time(log: RepairLog, meter: Ints, series: Floats, total: Floats, hour: int) -> None:
    """Move back the span in which a meter is an hour out, as when it ignores daylight saving and the rest do not."""
    others = unit(total - series)
    scale = np.sqrt(tally(series != 0, 1, keepdims=True) * series.shape[1], dtype=np.float32)
    block = 2 * hour
    for steps in (hour, -hour):
        gain = np.roll(others, -steps, axis=1)
        gain -= others
        gain *= series
        gain *= scale
        # Few meters come near, and sums over two hours tell which at a fraction of the cost.
        blocks = gain[:, : gain.shape[1] // block * block].reshape(len(gain), -1, block)
        near = _rise(np.einsum("mbt->mb", blocks) - block * DRAG).max(axis=1, initial=0) > LEAST_RISE / 2
        rises = _rise(gain[near] - DRAG)
        high = rises.max(axis=1) > LEAST_RISE
        for number, rise in zip(np.flatnonzero(near)[high], rises[high], strict=True):
            end = int(rise.argmax()) + 1
            span = slice(int(np.flatnonzero(np.r_[0, rise[:end]] == 0)[-1]), end)
            part = gain[number, span]
            if len(part) >= 12 * hour and part.sum() > CLEAR * np.linalg.norm(part):
                _shift(log, np.flatnonzero(meter == number), steps, span)
                series[number, span] = np.roll(series[number], steps)[span]


def _rise(gain: Floats) -> Floats:
    """At each time, the largest sum of a run of gains that ends there."""
    total = np.cumsum(gain, axis=-1)
    return total - np.minimum.accumulate(np.minimum(total, 0), axis=-1)


def _note_sampling(log: RepairLog, meter: Ints, match: Floats, error: Floats) -> None:
    """A snapshot runs half an interval ahead of a mean. The method allows for that, so it is only listed."""
    lead = (match[:, 2] - match[:, 0]) / np.maximum(match[:, 1], 0.05)
    lead -= np.quantile(lead, 0.5, method="nearest")
    odd = (np.abs(lead) > 0.35) & (np.abs(lead) * match[:, 1] > 1.4 * CLEAR * error)
    for row in np.flatnonzero(odd[meter] & ~np.isnan(log.voltage).all(axis=1)):
        way = (
            "ahead of most meters, as a snapshot does" if lead[meter[row]] > 0 else "behind most meters, as a mean does"
        )
        log.note(row, Kind.SAMPLING, f"It runs part of an interval {way}; the method allows for that.")


def _drop_unrelated(log: RepairLog, meter: Ints, series: Floats, follows: Floats, error: Floats) -> None:
    """Leave out meters that follow no other, where most do: their clock is far off, or they are on another grid."""
    heard = tally(series != 0, 1) >= 200
    if not heard.any() or np.median(follows[heard]) < 2 * CLEAR:
        return
    for number in np.flatnonzero(heard & (follows < 3)):
        if np.delete(series @ series[number], number).max() < CLEAR * error[number]:
            for row in np.flatnonzero((meter == number) & ~np.isnan(log.voltage).all(axis=1)):
                action = "Left out: its voltage follows no other meter's. Its clock may be days or months off."
                log.note(row, Kind.UNRELATED, action, fatal=True)


def fill_slow_meters(log: RepairLog) -> None:
    """Between its readings, such a meter follows what all meters share, and its own part is interpolated."""
    voltage, times = log.voltage, log.readings.times
    seen = ~np.isnan(voltage)
    count = tally(seen, 1)
    slow = (count >= FEWEST_READINGS) & (tally(seen[:, 1:] & seen[:, :-1], 1) < 0.3 * count)
    if not slow.any():
        return
    steps = np.arange(len(times))
    common = 1 + _supply(log.relative()[~slow & (count > 1)])
    for row in np.flatnonzero(slow):
        read = np.flatnonzero(seen[row])
        every = int(np.median(np.diff(read)))
        mean = uniform_filter1d(common, every, origin=(every - 1) // 2, mode="nearest")
        # A mean belongs to the middle of its interval, and a snapshot to its end.
        options = ((voltage[row, read] / mean[read], (every - 1) / 2), (voltage[row, read] / common[read], 0))
        own, lag = min(options, key=lambda option: np.abs(np.diff(option[0])).mean())
        minutes = every * (times[1] - times[0]).total_seconds() / 60
        log.note(row, Kind.INTERVAL, f"It reports every {minutes:g} minutes; interpolated between its readings.")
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
