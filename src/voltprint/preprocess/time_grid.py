"""Put samples on a regular time grid, and account for every one that does not land there as it is."""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.faults import Fault, Kind
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted
from voltprint.model.readings import Readings, Samples
from voltprint.numerics.arrays import Bools, Floats, Ints, occurring

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
USUAL_INTERVALS = np.concatenate(
    [
        np.array([1, 2, 5, 10, 15, 30]) * SECOND,
        np.array([1, 2, 3, 5, 10, 15, 20, 30]) * MINUTE,
        np.array([1, 2, 3, 4, 6, 12, 24]) * HOUR,
    ]
)
CHANNELS_ASKED = 64
LONG_SILENCE = 200
"""Intervals without any reading that separate one period from the next."""
BETWEEN_CAMPAIGNS = pd.Timedelta(days=1)
"""A time this long with no reading from any meter is no part of the period that was measured."""
SHORTEST_PERIOD = 12
MOST_TIMES_PER_USED = 30
MOST_TIMES_PER_CAMPAIGN = 200
"""A period about as long as the main one is another campaign of measurement, and may be this much further away."""
FASTER = 0.7
SLOWER = 1.6
"""A channel whose usual gap is outside these is on another interval, not merely on another minute."""
CLOCK_CHANGE_MONTHS = (3, 4, 9, 10, 11)
"""When clocks change, in either hemisphere. They do so in the small hours."""
MOST_LEFT_OUT = 0.25
"""Past this share of stray or conflicting readings, the input has been misunderstood and is refused."""
MOST_CELLS_PER_READING = 200
SMALL_MATRIX_CELLS = 10_000_000
ON_TIME = 0.07
"""A reading within this share of an interval of a regular time is simply put there."""


def on_time_grid(samples: Samples, notes: list[Note], faults: list[Fault] | None = None) -> Readings:
    """Arrange the samples as a matrix of channels by evenly spaced times.

    The interval is that of the typical channel. Readings far from the main period are left out, repeated rows count
    once, and conflicting rows not at all. A channel on another interval or another minute is averaged or interpolated.

    Args:
        samples: The readings as they were stamped.
        notes: Gains a note on whatever was moved, merged or left out.
        faults: Gains the same for each channel.

    Raises:
        InputError: The meters hardly overlap in time, or over a quarter of the readings are stray or in conflict.
    """
    faults = [] if faults is None else faults
    step = interval(samples)
    counts = np.bincount(samples.instant_of, minlength=len(samples.instants))
    origin = offset(samples.instants, counts, step)
    slots = (samples.instants - origin + step // 2) // step
    kept = within_main_span(slots, counts)
    first, last = slots[kept][[0, -1]]
    shape = (len(samples.meter), int(last - first + 1))
    if shape[0] * shape[1] > max(SMALL_MATRIX_CELLS, MOST_CELLS_PER_READING * len(samples.channel_of)):
        start, end = samples.times(origin + np.array([first, last]) * step)
        raise InputError(
            f"{samples.name}: the meters' readings hardly overlap in time: "
            f"{counted(len(samples.channel_of), 'reading')} of {counted(shape[0], 'channel')} "
            f"are spread from {start} to {end}",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    times = samples.times(origin + np.arange(first, last + 1) * step)
    used = np.ones(len(samples.instant_of), bool) if kept.all() else kept[samples.instant_of]
    cell = (slots - first).take(samples.instant_of)
    cell += np.multiply(samples.channel_of, shape[1], dtype=np.int64)
    if not kept.all():
        _leave_out_strays(samples, ~used, times, notes, faults)
        cell[~used] = 0
    if np.count_nonzero(occurring(cell, shape[0] * shape[1])) < len(cell):
        crowded = used & (np.bincount(cell, used) > 1)[cell]
        if crowded.any():
            used &= ~_leave_out_repeats(samples, np.flatnonzero(crowded), notes, faults)
    rows = slice(None) if used.all() else used
    matrix = np.full((len(samples.values), *shape), np.nan, np.float32)
    for layer, values in zip(matrix, samples.values.values(), strict=True):
        layer.ravel()[cell[rows]] = values[rows]
    position = (samples.instants - origin) / step - first
    if (late := np.abs(position - (slots - first)) > ON_TIME).any():
        _resample(samples, matrix, position, used, used & late[samples.instant_of], step, notes, faults)
    faults += missing_hours(times, np.bincount((slots - first)[kept], counts[kept]).astype(int))
    layers = dict(zip(samples.values, matrix, strict=True))
    return Readings(times, samples.meter, samples.channel, layers["voltage"], layers.get("p_kw"), layers.get("q_kvar"))


def without_silences(readings: Readings, notes: list[Note]) -> Readings:
    """Cut each silence between two campaigns down to one blank time, so that sums over time cover what was measured."""
    times, silent = readings.times, np.isnan(readings.voltage[0])
    for values in (readings.voltage, readings.p_kw):
        if values is not None and silent.any():
            silent &= np.isnan(values).all(axis=0)
    runs = [
        (start, stop)
        for start, stop in _runs(silent)
        if start > 1 and times[stop - 1] - times[start - 1] >= BETWEEN_CAMPAIGNS
    ]
    kept = np.ones(len(times), bool)
    for start, stop in runs:
        kept[start + 1 : stop] = False
    if kept.all():
        return readings
    days = (~kept).sum() * (times[1] - times[0]) / pd.Timedelta(days=1)
    text = f"Passed over {counted(round(days), 'day')} with no readings; energies cover only the days that have some."
    notes.append(Note(text, NoteCode.LEFT_OUT))
    series = {name: own.compress(kept, axis=1) for name, own in vars(readings).items() if np.ndim(own) == 2}
    return replace(readings, times=times[kept], **series)


def interval(samples: Samples) -> int:
    """The typical channel's interval in microseconds, judged on an even spread of those with several readings."""
    several = np.flatnonzero(np.bincount(samples.channel_of) > 1)
    asked = several[:: len(several) // CHANNELS_ASKED + 1]
    rows = np.flatnonzero(occurring(asked, len(samples.meter)).take(samples.channel_of))
    stamps = np.sort(samples.channel_of[rows].astype(np.int64) * len(samples.instants) + samples.instant_of[rows])
    channel, instant = np.divmod(stamps[np.diff(stamps, prepend=-1) > 0], len(samples.instants))
    gaps = [np.diff(own) for own in np.split(samples.instants[instant], np.flatnonzero(np.diff(channel)) + 1)]
    intervals = sorted(_usual_gap(own) for own in gaps if len(own))
    if not intervals:
        raise InputError(
            f"{samples.name}: no meter has readings at two different times; check the timestamp column",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    return intervals[len(intervals) // 2]


def offset(instants: Ints, counts: Ints, step: int) -> int:
    """Where the regular times lie within the interval: on most readings exactly, or else on their circular mean.

    Args:
        instants: The distinct timestamps, in microseconds.
        counts: How many readings each has.
        step: The interval, in microseconds.
    """
    offsets, which = np.unique(instants % step, return_inverse=True)
    weights = np.bincount(which, counts)
    if weights.max() > weights.sum() / 2:
        return int(offsets[weights.argmax()])
    centre = np.angle(np.sum(weights * np.exp(2j * np.pi * offsets / step))) / (2 * np.pi) * step
    unit = MINUTE if step >= 5 * MINUTE else SECOND
    return int(round(centre / unit) * unit)


def within_main_span(slots: Ints, counts: Ints) -> Bools:
    """Which of the sorted ``slots`` to keep, so that a few stray timestamps cannot stretch the record.

    The period with most readings is kept. Others join it, largest first, unless they are very short, very far away
    or a few meters' own.
    """
    periods = np.split(np.arange(len(slots)), np.flatnonzero(np.diff(slots) > LONG_SILENCE) + 1)
    main, *others = sorted(periods, key=lambda period: -counts[period].sum())
    first, last, used = slots[main[0]], slots[main[-1]], len(np.unique(slots[main]))
    longest = used
    for period in others:
        start, end, more = min(first, slots[period[0]]), max(last, slots[period[-1]]), len(np.unique(slots[period]))
        crowd = counts[period].sum() / more >= 0.1 * counts[main].sum() / len(np.unique(slots[main]))
        most = MOST_TIMES_PER_CAMPAIGN if 4 * more >= longest else MOST_TIMES_PER_USED
        if crowd and more >= SHORTEST_PERIOD and end - start < most * (used + more):
            first, last, used = start, end, used + more
    return (slots >= first) & (slots <= last)


def resample(times: Floats, values: Floats, gap: float, length: int) -> Floats:
    """Bring one channel onto the regular times 0, 1, ..., `length` - 1, by averaging or by interpolation.

    Args:
        times: Its own times, ascending, in intervals from the first regular time.
        values: One row for each quantity, of which the first is the voltage.
        gap: Its usual time between readings, in intervals.
        length: The number of regular times.
    """
    result = np.full((len(values), length), np.nan, np.float32)
    if gap < FASTER:
        return _means(times, values, result)
    steps = np.arange(length)
    after = np.clip(np.searchsorted(times, steps), 1, len(times) - 1)
    before = after - 1
    nearest = np.where(steps - times[before] <= times[after] - steps, before, after)
    close = np.abs(times[nearest] - steps) <= 0.5
    result[:, close] = values[:, nearest[close]]
    span, voltage = times[after] - times[before], values[0]
    share = (steps - times[before]) / span
    # Blending with a zero or a spike would hide it from the checks.
    smooth = ~(np.abs(voltage[after] - voltage[before]) > 0.1 * voltage[after])
    between = (share > 0) & (share < 1) & (span < SLOWER) & smooth
    result[:, between] = (values[:, before] * (1 - share) + values[:, after] * share)[:, between]
    return result


def repeated_hour(samples: Samples, clashes: Ints) -> tuple[Bools, list[Fault]]:
    """Which of the rows that clash do so because most meters went through an hour twice."""
    times, instant = samples.times(samples.instants), samples.instant_of[clashes]
    channels = np.bincount(np.unique([instant, samples.channel_of[clashes]], axis=1)[0], minlength=len(times))
    shared = _clocks_may_change(times) & (channels >= max(2, len(samples.meter) / 4))
    faults = []
    for _, when in pd.Series(times[shared]).groupby(times[shared].date):
        own = np.asarray(times.isin(when))
        if when.max() - when.min() > pd.Timedelta(hours=1):
            shared &= ~own
            continue
        action = "The hour in which clocks go back appears twice; left it out."
        faults.append(Fault("", "", Kind.DAYLIGHT_SAVING, when.min(), when.max(), int(own[instant].sum()), action))
    return shared[instant], faults


def missing_hours(times: pd.DatetimeIndex, rows: Ints) -> list[Fault]:
    """The hours that most meters skip. `rows` counts the input's rows at each of the `times`."""
    action = "The hour that clocks skip has no readings; nothing is lost."
    return [
        Fault("", "", Kind.DAYLIGHT_SAVING, times[start], times[stop - 1], 0, action)
        for start, stop in _runs(rows < np.median(rows) / 2)
        if 0 < start < stop < len(times)
        and (stop - start) * (times[1] - times[0]) == pd.Timedelta(hours=1)
        and _clocks_may_change(times[[start]])[0]
    ]


def _runs(flags: Bools) -> Ints:
    """The start and the stop of each run of true flags."""
    return np.flatnonzero(np.diff(np.r_[False, flags, False])).reshape(-1, 2)


def _usual_gap(gaps: Ints) -> int:
    exact, counts = np.unique(gaps, return_counts=True)
    if counts.max() > 0.75 * len(gaps):
        return int(exact[counts.argmax()])
    nearest = np.abs(np.log(exact[:, None] / USUAL_INTERVALS)).argmin(axis=1)
    return int(USUAL_INTERVALS[np.bincount(nearest, counts).argmax()])


def _means(times: Floats, values: Floats, result: Floats) -> Floats:
    """The mean over the interval that ends at each step. Zeros count only where there is nothing else."""
    slot = np.ceil(times - 1e-6).astype(int)
    inside = (slot >= 0) & (slot < result.shape[1])
    for row, series in enumerate(values):
        for used in (inside & ~np.isnan(series), inside & ~np.isnan(series) & (values[0] > 0)):
            count = np.bincount(slot[used], minlength=result.shape[1])
            total = np.bincount(slot[used], series[used], result.shape[1])
            result[row, count > 0] = total[count > 0] / count[count > 0]
    return result


def _clocks_may_change(times: pd.DatetimeIndex) -> Bools:
    return (times.tz is None) & np.asarray(times.hour <= 4) & np.asarray(times.month.isin(CLOCK_CHANGE_MONTHS))


def _leave_out_strays(
    samples: Samples, stray: Bools, times: pd.DatetimeIndex, notes: list[Note], faults: list[Fault]
) -> None:
    rows = np.flatnonzero(stray)
    _note(samples, rows, f"stamped far from the main period, {times[0]} to {times[-1]}", "check those dates", notes)
    whole = "Left out: all its readings are stamped far from the other meters', so its clock is wrong."
    faults += _by_channel(samples, rows, Kind.STRAY, (Kind.UNRELATED, whole))


def _leave_out_repeats(samples: Samples, rows: Ints, notes: list[Note], faults: list[Fault]) -> Bools:
    """Of the ``rows`` with one channel and timestamp, repeats count once and conflicts not at all."""
    stamp = samples.channel_of[rows].astype(np.int64) * len(samples.instants) + samples.instant_of[rows]
    stamps = pd.DataFrame({quantity: values[rows] for quantity, values in samples.values.items()}).groupby(stamp)
    low = stamps.transform("min")
    conflict, again = (stamps.transform("max") > low).any(axis=1).to_numpy(), stamps.cumcount().to_numpy() > 0
    for quantity, values in samples.values.items():  # One row may hold the voltage and another the power.
        values[rows[~conflict]] = low[quantity][~conflict]
    if repeats := int((again & ~conflict).sum()):
        notes.append(Note(f"Merged {counted(repeats, 'repeated row')}.", NoteCode.JOINED))
    clashes = rows[conflict]
    twice, hours = repeated_hour(samples, clashes)
    faults += hours
    advice = "a three-phase meter needs a 'channel' column, and timestamps need their time of day"
    _note(samples, clashes[~twice], "that differ for the same meter, channel and time", advice, notes)
    whole = "Left out: its readings all carry the same timestamp."
    faults += _by_channel(samples, clashes[~twice], Kind.CONFLICT, (Kind.FROZEN_CLOCK, whole))
    left_out = np.zeros(len(samples.channel_of), bool)
    left_out[rows[conflict | again]] = True
    return left_out


def _resample(
    samples: Samples,
    matrix: Floats,
    position: Floats,
    used: Bools,
    late: Bools,
    step: int,
    notes: list[Note],
    faults: list[Fault],
) -> None:
    """Redo the channels of which many readings are ``late``, that is, between the regular times."""
    count = np.bincount(samples.channel_of, used, len(samples.meter))
    own_time = (np.bincount(samples.channel_of, late, len(count)) > 0.1 * count) & (count > 1)
    rows = np.flatnonzero(used & own_time[samples.channel_of])
    rows = rows[np.lexsort((samples.instant_of[rows], samples.channel_of[rows]))]
    minutes = step / MINUTE
    for own in np.split(rows, np.flatnonzero(np.diff(samples.channel_of[rows])) + 1) if len(rows) else ():
        channel, times = samples.channel_of[own[0]], position[samples.instant_of[own]]
        gap = float(np.median(np.diff(times)))
        values = np.stack([values[own] for values in samples.values.values()])
        matrix[:, channel] = resample(times, values, gap, matrix.shape[2])
        kind, action = Kind.OFF_GRID, "Interpolated to the times of the other meters."
        if gap < FASTER:
            kind, action = Kind.INTERVAL, f"It reports every {gap * minutes:.3g} minutes; averaged to {minutes:g}."
        faults.append(Fault(samples.meter[channel], samples.channel[channel], kind, None, None, len(own), action))
    notes.append(
        Note(
            f"Brought {counted(int(late.sum()), 'reading')} at other times onto a regular interval of {minutes:g} min.",
            NoteCode.CONVERTED,
        )
    )


def _note(samples: Samples, rows: Ints, why: str, advice: str, notes: list[Note]) -> None:
    if len(rows):
        what = f"{counted(len(rows), 'reading')} {why}, such as {samples.describe(int(rows[0]))}"
        if len(rows) > MOST_LEFT_OUT * len(samples.channel_of):
            raise InputError(f"{samples.name}: has {what}; {advice}", ErrorCode.BAD_VALUE)
        notes.append(Note(f"Left out {what}.", NoteCode.LEFT_OUT))


def _by_channel(samples: Samples, rows: Ints, kind: Kind, whole: tuple[Kind, str]) -> list[Fault]:
    """A fault for each channel with some of the ``rows``; the graver one where it has hardly any others."""
    if not len(rows):
        return []
    total = np.bincount(samples.channel_of)
    spans = pd.Series(samples.instants[samples.instant_of[rows]]).groupby(samples.channel_of[rows])
    faults = []
    for channel, first, last, count in spans.agg(["min", "max", "size"]).itertuples():
        fatal = count > 0.9 * total[channel] and total[channel] >= 8
        name, action = whole if fatal else (kind, "Left those readings out.")
        when = samples.times(np.array([first, last]))
        faults.append(
            Fault(samples.meter[channel], samples.channel[channel], name, when[0], when[1], count, action, fatal)
        )
    return faults
