"""Put samples on a regular time grid, and account for every one that does not land there as it is."""

import numpy as np
import pandas as pd

from voltprint.data import timeline
from voltprint.data.arrays import Bools, Floats, Ints, occurring
from voltprint.data.daylight_saving import missing_hours, repeated_hour
from voltprint.data.errors import InputError
from voltprint.data.faults import Fault, Kind
from voltprint.data.readings import Readings
from voltprint.data.resampling import FASTER, resample
from voltprint.data.samples import Samples
from voltprint.data.wording import counted

MOST_LEFT_OUT = 0.25
"""Past this share of stray or conflicting readings, the input has been misunderstood and is refused."""
MOST_CELLS_PER_READING = 200
SMALL_GRID_CELLS = 10_000_000
ON_TIME = 0.07
"""A reading within this share of an interval of the grid is simply put there."""


def to_grid(samples: Samples, notes: list[str], faults: list[Fault] | None = None) -> Readings:
    """The samples as a matrix. Adds to ``notes`` and ``faults`` whatever was moved, merged or left out."""
    faults = [] if faults is None else faults
    step = timeline.interval(samples)
    counts = np.bincount(samples.instant_of, minlength=len(samples.instants))
    origin = timeline.offset(samples.instants, counts, step)
    slots = (samples.instants - origin + step // 2) // step
    kept = timeline.within_main_span(slots, counts)
    first, last = slots[kept][[0, -1]]
    shape = (len(samples.meter), int(last - first + 1))
    if shape[0] * shape[1] > max(SMALL_GRID_CELLS, MOST_CELLS_PER_READING * len(samples.channel_of)):
        start, end = samples.times(origin + np.array([first, last]) * step)
        raise InputError(
            f"{samples.name}: the meters' readings hardly overlap in time: "
            f"{counted(len(samples.channel_of), 'reading')} of {counted(shape[0], 'channel')} "
            f"are spread from {start} to {end}"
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


def _leave_out_strays(
    samples: Samples, stray: Bools, times: pd.DatetimeIndex, notes: list[str], faults: list[Fault]
) -> None:
    rows = np.flatnonzero(stray)
    _note(samples, rows, f"stamped far from the main period, {times[0]} to {times[-1]}", "check those dates", notes)
    whole = "Left out: all its readings are stamped far from the other meters', so its clock is wrong."
    faults += _by_channel(samples, rows, Kind.STRAY, (Kind.UNRELATED, whole))


def _leave_out_repeats(samples: Samples, rows: Ints, notes: list[str], faults: list[Fault]) -> Bools:
    """Of the ``rows`` with one channel and timestamp, repeats count once and conflicts not at all."""
    stamp = samples.channel_of[rows].astype(np.int64) * len(samples.instants) + samples.instant_of[rows]
    stamps = pd.DataFrame({quantity: values[rows] for quantity, values in samples.values.items()}).groupby(stamp)
    low = stamps.transform("min")
    conflict, again = (stamps.transform("max") > low).any(axis=1).to_numpy(), stamps.cumcount().to_numpy() > 0
    for quantity, values in samples.values.items():  # One row may hold the voltage and another the power.
        values[rows[~conflict]] = low[quantity][~conflict]
    if repeats := int((again & ~conflict).sum()):
        notes.append(f"Merged {counted(repeats, 'repeated row')}.")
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
    notes: list[str],
    faults: list[Fault],
) -> None:
    """Redo the channels of which many readings are ``late``, that is, between the grid's times."""
    count = np.bincount(samples.channel_of, used, len(samples.meter))
    own_time = (np.bincount(samples.channel_of, late, len(count)) > 0.1 * count) & (count > 1)
    rows = np.flatnonzero(used & own_time[samples.channel_of])
    rows = rows[np.lexsort((samples.instant_of[rows], samples.channel_of[rows]))]
    minutes = step / timeline.MINUTE
    for own in np.split(rows, np.flatnonzero(np.diff(samples.channel_of[rows])) + 1) if len(rows) else ():
        channel, times = samples.channel_of[own[0]], position[samples.instant_of[own]]
        gap = float(np.median(np.diff(times)))
        values = np.stack([values[own] for values in samples.values.values()])
        matrix[:, channel] = resample(times, values, gap, matrix.shape[2])
        kind, action = Kind.OFF_GRID, "Interpolated to the times of the other meters."
        if gap < FASTER:
            kind, action = Kind.INTERVAL, f"It reports every {gap * minutes:.3g} minutes; averaged to {minutes:g}."
        faults.append(Fault(samples.meter[channel], samples.channel[channel], kind, None, None, len(own), action))
    notes.append(f"Brought {counted(int(late.sum()), 'reading')} at other times onto a {minutes:g} min grid.")


def _note(samples: Samples, rows: Ints, why: str, advice: str, notes: list[str]) -> None:
    if len(rows):
        what = f"{counted(len(rows), 'reading')} {why}, such as {samples.describe(int(rows[0]))}"
        if len(rows) > MOST_LEFT_OUT * len(samples.channel_of):
            raise InputError(f"{samples.name}: has {what}; {advice}")
        notes.append(f"Left out {what}.")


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
