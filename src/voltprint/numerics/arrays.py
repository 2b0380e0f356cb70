"""Array types, and the operations that all the methods need."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Texts: TypeAlias = NDArray[np.object_]

TINY = 1e-20
"""Keeps a division by zero finite."""


def median(values: Floats, axis: int) -> Floats:
    """The median of what is not NaN, and NaN where nothing is. Much faster than ``np.nanmedian``."""
    ordered = np.sort(values, axis=axis)
    count = values.shape[axis] - tally(np.isnan(values), axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, np.maximum(k, 0), axis) for k in ((count - 1) // 2, count // 2))
    return ((low + high) / 2).squeeze(axis)


def spread(values: Floats) -> Floats:
    """Each row's standard deviation, robustly: 1.4826 times its median absolute deviation. NaN for an empty row."""
    return 1.4826 * median(np.abs(values - median(values, -1)[..., None]), -1)


def tally(flags: Bools, axis: int, *, keepdims: bool = False) -> Ints:
    """How many are true. Several times faster than a plain sum, which widens each flag to 64 bits."""
    narrow = np.min_scalar_type(flags.shape[axis])
    return flags.view(np.uint8).sum(axis=axis, dtype=narrow, keepdims=keepdims).astype(int)


def occurring(numbers: Ints, count: int) -> Bools:
    """For each number below `count`, whether it is among `numbers`."""
    found = np.zeros(count, bool)
    found[numbers[: 8 * count]] = True  # The first rows of a long table often hold them all.
    if not found.all():
        found[numbers[8 * count :]] = True
    return found


def by_meter(combine: np.ufunc, values: np.ndarray, meter: Ints | Texts) -> np.ndarray:
    """The rows of each meter, which follow one another, combined. Much faster than ``reduceat`` on short runs."""
    first = np.flatnonzero(np.r_[True, meter[1:] != meter[:-1]])
    count, combined = np.diff(first, append=len(meter)), values[first]
    for place in range(1, count.max()):
        more = count > place
        combined[more] = combine(combined[more], values[first[more] + place])
    return combined


def mean_or_zero(values: Floats, axis: int) -> Floats:
    """The mean of what is not NaN, and zero where nothing is."""
    return np.nansum(values, axis=axis) / np.maximum(np.sum(~np.isnan(values), axis=axis), 1)


def unit(series: Floats) -> Floats:
    """Rows scaled to length one, so that their products are correlations."""
    return series / np.sqrt(np.einsum("...t,...t->...", series, series) + TINY)[..., None]


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def on_one_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function with linear algebra on one thread, so that its sums do not depend on the number of cores."""

    @wraps(function)
    def limited(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with threadpool_limits(1):
            return function(*arguments, **keywords)

    return limited
