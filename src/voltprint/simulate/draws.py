"""Random draws that several steps share."""

import numpy as np

from voltprint.data.arrays import Bools
from voltprint.data.errors import InputError
from voltprint.simulate.checks import is_count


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
