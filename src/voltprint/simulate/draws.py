"""Seeded random draws, and random signals on the simulator's time axis of five-minute steps."""

import math
from datetime import date, datetime, time
from numbers import Integral
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Bools, Floats, Ints

START = date(2025, 3, 3)  # a Monday
STEP_MINUTES = 5
MINUTES_PER_DAY = 1440
STEPS_PER_HOUR = 60 // STEP_MINUTES
STEPS_PER_DAY = MINUTES_PER_DAY // STEP_MINUTES


def streams(seed: int, count: int) -> list[np.random.Generator]:
    """`count` independent random streams from one seed.

    Each part of a simulation draws from its own, so that a change to one part leaves the others as they were.
    """
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}", ErrorCode.BAD_OPTION)
    return np.random.default_rng(seed).spawn(count)


def pick_share(rng: np.random.Generator, count: int, share: float) -> Bools:
    """Mark `share` of `count` items at random, rounded to the nearest whole number."""
    return rng.permutation(count) < round(share * count)


def pick_count(rng: np.random.Generator, names: list[str], count: int, field: str, what: str) -> list[str]:
    """Draw `count` different names. If there are too few, the error names the spec's `field`, and `what` they are."""
    if count > len(names):
        raise InputError(
            f"{field} is {count}, but the town has only {len(names)} suitable {what} left", ErrorCode.BAD_OPTION
        )
    return [names[i] for i in rng.permutation(len(names))[:count]]


def uneven_split(rng: np.random.Generator, total: int, parts: int, evenness: float) -> list[int]:
    """Split `total` into `parts` sizes of at least 1, by a Dirichlet-multinomial draw.

    The sizes' standard deviation, relative to their mean, is about 1/√evenness.
    """
    return (1 + rng.multinomial(total - parts, rng.dirichlet([evenness] * parts))).tolist()


def interval_of_change(rng: np.random.Generator, intervals: int) -> int:
    """Draw an interval in the middle 60% of the record. It is never the first."""
    return max(1, int(intervals * rng.uniform(0.2, 0.8)))


def numbered(prefix: str, count: int) -> list[str]:
    """Names such as T01, T02, ... that sort in their numeric order."""
    width = max(2, len(str(count)))
    return [f"{prefix}{number:0{width}d}" for number in range(1, count + 1)]


def whole_intervals(days: float, interval_minutes: int) -> int:
    """The number of intervals that fit into `days`."""
    return math.floor(days * MINUTES_PER_DAY / interval_minutes + 1e-9)


def hours(steps: int) -> Floats:
    """Hours since the start, at the middle of each step."""
    return (np.arange(steps) + 0.5) / STEPS_PER_HOUR


def energy_kwh(p_kw: Floats) -> Floats:
    """The energy of each column of `p_kw`, whose rows are five-minute steps."""
    return np.sum(p_kw, axis=0) / STEPS_PER_HOUR


def wander(
    rng: np.random.Generator, steps: int, count: int, memory_minutes: float, step_minutes: int = STEP_MINUTES
) -> Floats:
    """Slowly wandering signals: independent, stationary AR(1) processes with mean 0 and standard deviation 1.

        x[t] = a x[t - 1] + √(1 - a²) e[t],    a = exp(-step_minutes / memory_minutes),    e ~ N(0, 1)

    Args:
        rng: The random stream.
        steps: The length of each signal.
        count: The number of signals.
        memory_minutes: The lag at which a signal's autocorrelation has fallen to 1/e.
        step_minutes: The time from one step to the next.

    Returns:
        An array of steps by signals.
    """
    kept = np.exp(-step_minutes / memory_minutes)
    shocks = rng.standard_normal((count, steps))
    shocks[:, 1:] *= np.sqrt(1 - kept**2)
    return lfilter([1.0], [1.0, -kept], shocks).T


def pulses(shape: tuple[int, int], column: Ints, start: Ints, length: Ints, height: Floats) -> Floats:
    """The sum of rectangular pulses, as an array of `shape`, which is steps by columns.

    Each pulse has a `column`, a `start` and a `length` in steps, and a `height`. It is cut off at the array's ends.
    """
    steps, count = shape
    edges = np.zeros((steps + 1, count))
    np.add.at(edges, (np.clip(start, 0, steps), column), height)
    np.add.at(edges, (np.clip(start + length, 0, steps), column), -height)
    return edges[:-1].cumsum(axis=0)


def wall_clock(steady: pd.Series, start: date, time_zone: str) -> pd.Series:
    """Turn times on a `steady` clock, which never changes, into naive local times in `time_zone`.

    The two clocks agree at midnight on `start`.
    """
    zone = ZoneInfo(time_zone)
    in_utc = steady - pd.Timedelta(datetime.combine(start, time(), zone).utcoffset() or 0)
    return in_utc.dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None)
