"""Work on many groups of unequal size at once, with no loop over the groups."""

import numpy as np
from scipy import sparse

from voltprint.numerics.arrays import Bools, Floats, Ints


def numbered(*keys: Ints) -> Ints:
    """For each row, a number from 0 that it shares with the rows that have the same keys, in the keys' order."""
    joined = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        low = key.min(initial=0)
        joined = joined * (key.max(initial=0) - low + 1) + (key - low)
    return np.unique(joined, return_inverse=True)[1]


def firsts(group: Ints) -> Ints:
    """The first row of each group."""
    return np.unique(group, return_index=True)[1]


def best(group: Ints, merit: Floats | Ints) -> Ints:
    """The row with the highest merit in each group; the first such row if several tie."""
    order = np.lexsort((-merit, group))
    return order[firsts(group[order])]


def commonest(group: Ints, value: Ints, weight: Floats | Bools | None = None) -> Ints:
    """The value with the most weight in each group."""
    pair = numbered(group, value)
    return value[best(group, np.bincount(pair, weight)[pair])]


def spans(start: Ints, count: Ints) -> tuple[Ints, Ints]:
    """The ranges ``start[k]`` to ``start[k] + count[k]`` end to end, as each element's k and its value."""
    which = np.repeat(np.arange(len(count)), count)
    return which, np.arange(len(which)) + (start - np.cumsum(count) + count)[which]


def members(group: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """The rows of each `wanted` group in turn, as each one's position in `wanted` and the row itself."""
    count = np.bincount(group, minlength=wanted.max(initial=0) + 1)
    which, position = spans((np.cumsum(count) - count)[wanted], count[wanted])
    return which, np.argsort(group, kind="stable")[position]


def totals(group: Ints, values: Floats | Bools | None = None, groups: int = 0) -> Floats:
    """The sum of each group's values, or else their number, for at least so many `groups`."""
    return np.bincount(group, values, groups).astype(float, copy=False)


def highest(group: Ints, values: Floats, groups: int) -> Floats:
    """The largest value in each of so many `groups`, or zero if that is more."""
    found = np.zeros(groups, values.dtype)
    np.maximum.at(found, group, values)
    return found


def sums(group: Ints, table: Floats, weight: Floats | Bools | None = None, rows: Ints | None = None) -> Floats:
    """The sum of each group's rows of a table, each times its weight. By default, `group` has an entry for each row."""
    weight = np.ones(len(group)) if weight is None else weight
    where = group, np.arange(len(group)) if rows is None else rows
    return sparse.csr_array((weight.astype(table.dtype), where), (group.max(initial=-1) + 1, len(table))) @ table
