"""Faults of timing: wrong clocks, and meters that report less often than the rest.

The supply's voltage moves every meter at the same instant. So a meter's voltage steps correlate best with those of the
others at the lag by which its clock is wrong.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import fft
from scipy.ndimage import uniform_filter1d

from voltprint.model.faults import Kind, RepairLog
from voltprint.model.records import Repairs
from voltprint.numerics.arrays import TINY, Floats, Ints, by_meter, median, tally, unit
from voltprint.numerics.change_points import best_span, cusum
from voltprint.numerics.common_mode import clipped_steps, common_mode
from voltprint.preprocess.roster import FEWEST_READINGS

FURTHEST = pd.Timedelta(hours=26)
"""The largest offset that is looked for: any two time zones are within it."""
CLEAR = 5.5
"""Standard errors by which another alignment must beat the meter's own."""
DRAG, LEAST_RISE = 0.05, 20
"""A span is tried an hour out if that gains this much for each reading, and this much more in all."""


@dataclass(frozen=True)
class Alignment:
    """How well each meter follows the others, once the clocks are right."""

    meter: Ints
    """Each channel's meter, by its row in the arrays below."""
    series: Floats
    """Each meter's voltage steps, scaled to length one."""
    match: Floats
    """Their correlation with the others' when moved one step earlier, not at all and one step later: (meters, 3)."""
    error: Floats
    """The standard error of such a correlation."""


def mend_clocks(log: RepairLog, least_match: float = 0.0) -> Alignment:
    """Move the readings of each meter whose clock is off by whole intervals, throughout or only in summer.

    Let r(k) be the correlation of a meter's voltage steps, moved by k intervals, with the sum of all other meters'.
    Its standard error is 1 / √n for n readings. The meter is moved by the k with the highest r(k) if that beats r(0)
    by ``CLEAR`` standard errors and by a factor of 1.6. Its powers move with its voltages.

    Args:
        log: The readings, which are changed in place, and the list of what was found.
        least_match: The least r(k) that justifies a move. Among a handful of meters the sum of the others still carries
            their loads, whose daily pattern can give a weak match at a wrong lag.
    """
    meter = pd.factorize(log.readings.meter)[0]
    times = log.readings.times
    step = times[1] - times[0]
    reach = furthest(times)
    for _ in range(2):  # Wrong clocks blur the shared movement, so look again once they are put right.
        series = unit(by_meter(np.add, clipped_steps(log.voltage), meter))
        error = 1 / np.sqrt(np.maximum(tally(series != 0, 1), 1))
        total = series.sum(axis=0)
        match = _match(series, total, reach)
        best = match.argmax(axis=1)
        peak, own = match[np.arange(len(best)), best], match[:, reach]
        wrong = (peak - np.maximum(own, 0) > CLEAR * error) & (peak > np.maximum(1.6 * own, least_match))
        if wrong.mean() > 0.5:  # The meters form two groups that each match the other, so only one group moves.
            wrong &= best > reach
        for number in np.flatnonzero(wrong):
            _shift(log, np.flatnonzero(meter == number), int(best[number] - reach), slice(0, len(times)))
        if not wrong.any():
            break
    if pd.Timedelta(hours=1) % step == pd.Timedelta(0):
        _mend_summer_time(log, meter, series, total, pd.Timedelta(hours=1) // step, least_match)
    return Alignment(meter, series, match[:, reach - 1 : reach + 2], error)


def repeat_clocks(log: RepairLog, alignment: Alignment, earlier: Repairs) -> Repairs:
    """Move each clock as an earlier run did, unless the meter's voltage now shows what the right time is.

    Returns:
        The `earlier` repairs. For a meter with no voltage, the clock's offset has become one of its power.
    """
    interval, left = log.readings.times[1] - log.readings.times[0], deepcopy(earlier)
    timed = alignment.match[:, 1] > CLEAR * alignment.error
    for row, repair in log.rows_of(left):
        meter, steps = alignment.meter[row], round(pd.Timedelta(minutes=repair["clock_minutes"]) / interval)
        if not alignment.series[meter].any():
            repair["power_minutes"] += repair["clock_minutes"]
        elif steps and not timed[meter] and not log.moved[row]:
            _shift(log, np.array([row]), steps, slice(None), "as the calibration did")
    return left


def move(series: np.ndarray, steps: int, span: slice, blank: float) -> None:
    """Move the `span` of one series later by so many steps, in place. What it leaves behind becomes `blank`."""
    source = np.arange(len(series))[span]
    source = source[(source + steps >= 0) & (source + steps < len(series))]
    moved = series[source]
    series[span] = blank
    series[source + steps] = moved


def moved_by(steps: int, interval: pd.Timedelta) -> str:
    """As in "60 minutes earlier"."""
    return f"{abs(steps) * interval.total_seconds() / 60:g} minutes {'later' if steps > 0 else 'earlier'}"


def furthest(times: pd.DatetimeIndex) -> int:
    """The largest offset that is looked for, in intervals."""
    return int(max(min(FURTHEST // (times[1] - times[0]), len(times) // 4), 1))


def lagged_products(series: Floats, others: Floats, reach: int) -> Floats:
    """For each row, the sum of x(t) y(t + k) for k from -`reach` to `reach`, by Fourier transform."""
    size = fft.next_fast_len(series.shape[1] + reach, real=True)
    cross = fft.irfft(fft.rfft(series, size).conj() * fft.rfft(others, size), size)
    return cross[:, np.arange(-reach, reach + 1)]


def note_sampling(log: RepairLog, alignment: Alignment) -> None:
    """List the meters that take snapshots among meters that report means, or the reverse.

    A snapshot runs half an interval ahead of a mean, so it matches the others better when it is moved one step later
    than one step earlier. Identification allows for that, so the readings are not changed.
    """
    meter, match, error = alignment.meter, alignment.match, alignment.error
    lead = (match[:, 2] - match[:, 0]) / np.maximum(match[:, 1], 0.05)
    lead -= np.quantile(lead, 0.5, method="nearest")
    odd = (np.abs(lead) > 0.35) & (np.abs(lead) * match[:, 1] > 1.4 * CLEAR * error)
    for row in np.flatnonzero(odd[meter] & ~np.isnan(log.voltage).all(axis=1)):
        way = (
            "ahead of most meters, as a snapshot does" if lead[meter[row]] > 0 else "behind most meters, as a mean does"
        )
        log.note(row, Kind.SAMPLING, f"It runs part of an interval {way}; the method allows for that.")


def drop_unrelated(log: RepairLog, alignment: Alignment) -> None:
    """Leave out each meter whose voltage follows no other's, if most meters clearly follow the rest.

    Such a meter's clock is further off than ``FURTHEST``, or the meter is on another network.
    """
    meter, series, error = alignment.meter, alignment.series, alignment.error
    follows, heard = alignment.match[:, 1] / error, tally(series != 0, 1) >= 200
    if not heard.any() or np.median(follows[heard]) < 2 * CLEAR:
        return
    for number in np.flatnonzero(heard & (follows < 3)):
        if np.delete(series @ series[number], number).max() < CLEAR * error[number]:
            for row in np.flatnonzero((meter == number) & ~np.isnan(log.voltage).all(axis=1)):
                action = "Left out: its voltage follows no other meter's. Its clock may be days or months off."
                log.note(row, Kind.UNRELATED, action, fatal=True)


def fill_slow_meters(log: RepairLog) -> None:
    """Interpolate the voltage of each meter that reports less often than the rest.

    Between its readings the meter is taken to follow the supply: V(t) = c(t) w(t), where c is the supply's voltage in
    per unit and w is the meter's own ratio V / c, interpolated linearly.
    """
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


def _match(series: Floats, total: Floats, reach: int) -> Floats:
    """Each meter's correlation with the sum of the others, moved from `reach` steps earlier to as many later."""
    size = fft.next_fast_len(series.shape[1] + reach, real=True)
    spectrum = fft.rfft(series, size)
    cross = fft.irfft(spectrum.conj() * (fft.rfft(total, size) - spectrum), size)
    length = np.sqrt(np.maximum(total @ total - 2 * series @ total + 1, 1e-6))
    return cross[:, np.arange(-reach, reach + 1)] / length[:, None]


def _shift(log: RepairLog, rows: Ints, steps: int, span: slice, why: str = "to match the other meters") -> None:
    readings = log.readings
    within = np.zeros(len(readings.times), bool)
    within[span] = True
    action = f"Moved its readings {moved_by(steps, readings.times[1] - readings.times[0])}, {why}."
    for row in rows:
        when = within & ~np.isnan(log.voltage[row])
        if when.any():
            log.note(row, Kind.CLOCK, action, None if within.all() else when)
        for values in (readings.voltage, readings.p_kw, readings.q_kvar):
            if values is not None:
                move(values[row], steps, span, np.nan)
        move(log.outage[row], steps, span, False)
    log.moved[rows] += steps * within.all()


def _mend_summer_time(
    log: RepairLog, meter: Ints, series: Floats, total: Floats, hour: int, least_match: float
) -> None:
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
        near = cusum(np.einsum("mbt->mb", blocks) - block * DRAG).max(axis=1, initial=0) > LEAST_RISE / 2
        for number in np.flatnonzero(near)[cusum(gain[near] - DRAG).max(axis=1) > LEAST_RISE]:
            span = best_span(gain[number] - DRAG)
            part = gain[number, span]
            if len(part) >= 12 * hour and part.sum() > max(CLEAR * np.linalg.norm(part), least_match * len(part)):
                _shift(log, np.flatnonzero(meter == number), steps, span)
                series[number, span] = np.roll(series[number], steps)[span]


def _supply(relative: Floats) -> Floats:
    """The MV voltage as the quietest channels show it; a plain mean would carry the busiest cable's load."""
    if not len(relative):
        return np.zeros(relative.shape[1])
    own = np.diff(relative - common_mode(relative))
    weight = ~np.isnan(relative) / (np.nan_to_num(median(np.abs(own), 1), nan=1)[:, None] + 3e-4) ** 4
    return np.nansum(weight * relative, axis=0) / (weight.sum(axis=0) + TINY)
