"""What every simulation shares: checked specs, seeded draws, and the time axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import date, datetime, time
from numbers import Integral, Real
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from voltprint.model.notes import InputError
from voltprint.numerics.arrays import Bools, Floats, Ints

Count = Annotated[int, "may be 0"]


@dataclass(frozen=True)
class CheckedSpec:
    """The base of every spec. A field that breaks its rule raises `InputError`."""

    def __post_init__(self) -> None:
        for field in fields(self):
            self._check_alone(field.name, field.type)

    def _check_alone(self, name: str, kind: object) -> None:
        value = getattr(self, name)
        if name.endswith("_share"):
            self._require(name, _is_amount(value) and value <= 1, "between 0 and 1")
        elif kind is float:
            self._require(name, _is_amount(value), "a number, 0 or more")
        elif kind is int:
            self._require(name, is_count(value) and value > 0, "a whole number above 0")
        elif kind == Count:
            self._require(name, is_count(value), "a whole number, 0 or more")
        elif kind is bool:
            self._require(name, isinstance(value, bool), "True or False")
        elif kind == tuple[int, int] or (kind == tuple[int, int] | None and value is not None):
            self._require(name, _is_range(value, is_count), "whole numbers (low, high) with 0 < low <= high")
        elif kind == tuple[float, float]:
            self._require(name, _is_range(value, _is_amount), "(low, high) with 0 < low <= high")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{type(self).__name__}.{name} must be {rule}, not {getattr(self, name)!r}")


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def is_tuple(value: Any, length: int, is_item: Callable[[Any], bool]) -> bool:
    return isinstance(value, tuple) and len(value) == length and all(map(is_item, value))


def _is_range(value: Any, is_item: Callable[[Any], bool]) -> bool:
    return is_tuple(value, 2, is_item) and 0 < value[0] <= value[1]


def streams(seed: int, count: int) -> list[np.random.Generator]:
    """Independent random streams, one for each step of a simulation."""
    if not is_count(seed):
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}")
    return np.random.default_rng(seed).spawn(count)


def pick_share(rng: np.random.Generator, count: int, share: float) -> Bools:
    """Mark `share` of `count` items at random, rounded to the nearest whole number."""
    return rng.permutation(count) < round(share * count)


def pick_count(rng: np.random.Generator, names: list[str], count: int, field: str, what: str) -> list[str]:
    """`count` different names, as the spec's `field` asks."""
    if count > len(names):
        raise InputError(f"{field} is {count}, but the town has only {len(names)} suitable {what} left")
    return [names[i] for i in rng.permutation(len(names))[:count]]


def uneven_split(rng: np.random.Generator, total: int, parts: int, evenness: float) -> list[int]:
    """`parts` sizes of at least 1 that sum to `total`. Their spread, relative to their mean, is about 1/√evenness."""
    return (1 + rng.multinomial(total - parts, rng.dirichlet([evenness] * parts))).tolist()


def partway(rng: np.random.Generator, intervals: int) -> int:
    """An interval in the middle 60% of the record, and never the first."""
    return max(1, int(intervals * rng.uniform(0.2, 0.8)))


def numbered(prefix: str, count: int) -> list[str]:
    """Names such as T01, T02, ... that sort in their numeric order."""
    width = max(2, len(str(count)))
    return [f"{prefix}{number:0{width}d}" for number in range(1, count + 1)]


START = date(2025, 3, 3)  # a Monday
STEP_MINUTES = 5
MINUTES_PER_DAY = 1440
STEPS_PER_HOUR = 60 // STEP_MINUTES
STEPS_PER_DAY = MINUTES_PER_DAY // STEP_MINUTES


def whole_intervals(days: float, interval_minutes: int) -> int:
    """The number of intervals that fit into `days`."""
    return math.floor(days * MINUTES_PER_DAY / interval_minutes + 1e-9)


def hours(steps: int) -> Floats:
    """Hours since the start, at the middle of each step."""
    return (np.arange(steps) + 0.5) / STEPS_PER_HOUR


def energy_kwh(p_kw: Floats) -> Floats:
    """Each column's energy over all its steps."""
    return np.sum(p_kw, axis=0) / STEPS_PER_HOUR


def wander(
    rng: np.random.Generator, steps: int, count: int, memory_minutes: float, step_minutes: int = STEP_MINUTES
) -> Floats:
    """`count` independent stationary AR(1) signals with mean 0 and standard deviation 1."""
    kept = np.exp(-step_minutes / memory_minutes)
    shocks = rng.standard_normal((count, steps))
    shocks[:, 1:] *= np.sqrt(1 - kept**2)
    return lfilter([1.0], [1.0, -kept], shocks).T


def pulses(shape: tuple[int, int], column: Ints, start: Ints, length: Ints, height: Floats) -> Floats:
    """The sum of rectangular pulses, cut off at both ends of the time axis."""
    steps, count = shape
    edges = np.zeros((steps + 1, count))
    np.add.at(edges, (np.clip(start, 0, steps), column), height)
    np.add.at(edges, (np.clip(start + length, 0, steps), column), -height)
    return edges[:-1].cumsum(axis=0)


def wall_clock(steady: pd.Series, start: date, time_zone: str) -> pd.Series:
    """Naive local times. The two clocks agree at midnight on `start`."""
    zone = ZoneInfo(time_zone)
    in_utc = steady - pd.Timedelta(datetime.combine(start, time(), zone).utcoffset() or 0)
    return in_utc.dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None)


def is_time_zone(name: object) -> bool:
    try:
        return isinstance(name, str) and bool(ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
