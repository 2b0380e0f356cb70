"""Choose the time grid that a set of samples was taken on. Times are in microseconds."""

import numpy as np

from voltprint.data.arrays import Bools, Ints, occurring
from voltprint.data.errors import InputError
from voltprint.data.samples import Samples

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
SHORTEST_PERIOD = 12
MOST_TIMES_PER_USED = 30


def interval(samples: Samples) -> int:
    """The interval of the typical channel, judged on an even spread of the channels that have several readings."""
    several = np.flatnonzero(np.bincount(samples.channel_of) > 1)
    asked = several[:: len(several) // CHANNELS_ASKED + 1]
    rows = np.flatnonzero(occurring(asked, len(samples.meter)).take(samples.channel_of))
    stamps = np.sort(samples.channel_of[rows].astype(np.int64) * len(samples.instants) + samples.instant_of[rows])
    channel, instant = np.divmod(stamps[np.diff(stamps, prepend=-1) > 0], len(samples.instants))
    gaps = [np.diff(own) for own in np.split(samples.instants[instant], np.flatnonzero(np.diff(channel)) + 1)]
    intervals = sorted(_usual_gap(own) for own in gaps if len(own))
    if not intervals:
        raise InputError(f"{samples.name}: no meter has readings at two different times; check the timestamp column")
    return intervals[len(intervals) // 2]


def _usual_gap(gaps: Ints) -> int:
    exact, counts = np.unique(gaps, return_counts=True)
    if counts.max() > 0.75 * len(gaps):
        return int(exact[counts.argmax()])
    nearest = np.abs(np.log(exact[:, None] / USUAL_INTERVALS)).argmin(axis=1)
    return int(USUAL_INTERVALS[np.bincount(nearest, counts).argmax()])


def offset(instants: Ints, counts: Ints, step: int) -> int:
    """Where in the interval the grid sits: on most readings exactly, or else on their centre."""
    offsets, which = np.unique(instants % step, return_inverse=True)
    weights = np.bincount(which, counts)
    if weights.max() > weights.sum() / 2:
        return int(offsets[weights.argmax()])
    centre = np.angle(np.sum(weights * np.exp(2j * np.pi * offsets / step))) / (2 * np.pi) * step
    unit = MINUTE if step >= 5 * MINUTE else SECOND
    return int(round(centre / unit) * unit)


def within_main_span(slots: Ints, counts: Ints) -> Bools:
    """Which of the sorted ``slots`` to keep, so that a few stray timestamps cannot stretch the grid.

    The period with most readings is kept. Others join it, largest first, unless they are very short, very far away
    or a few meters' own.
    """
    periods = np.split(np.arange(len(slots)), np.flatnonzero(np.diff(slots) > LONG_SILENCE) + 1)
    main, *others = sorted(periods, key=lambda period: -counts[period].sum())
    first, last, used = slots[main[0]], slots[main[-1]], len(np.unique(slots[main]))
    for period in others:
        start, end, more = min(first, slots[period[0]]), max(last, slots[period[-1]]), len(np.unique(slots[period]))
        crowd = counts[period].sum() / more >= 0.1 * counts[main].sum() / len(np.unique(slots[main]))
        if crowd and more >= SHORTEST_PERIOD and end - start < MOST_TIMES_PER_USED * (used + more):
            first, last, used = start, end, used + more
    return (slots >= first) & (slots <= last)
