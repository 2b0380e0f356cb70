"""Correlations between series that have gaps, and the groups that they make."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from voltprint.numerics.arrays import TINY, Bools, Floats, Ints

FEW_GAPS = 0.9
"""The gaps of a series with this share of the readings are taken to be unrelated to any other's."""


@dataclass(frozen=True)
class Correlations:
    """Between each two rows, over the times at which both have a reading."""

    value: Floats
    share: Floats
    """The share of all the times at which they do."""

    @staticmethod
    def of(series: Floats, seen: Bools, others: Floats | None = None) -> "Correlations":
        """Of series that are zero in their gaps.

        Args:
            others: A second series for each row. The result is then the correlation of each row's first series with
                each row's second, taken both ways round and scaled to the sampling error of one.
        """
        own = np.maximum(seen.mean(axis=1, dtype=np.float32), 1e-6)

        def scaled(rows: Floats) -> Floats:
            return rows / np.sqrt(np.einsum("it,it->i", rows, rows) * own + TINY)[:, None]

        first = scaled(series)
        value, share = first @ (first if others is None else scaled(others)).T, np.outer(own, own)
        if others is not None:
            value = (value + value.T) * np.float32(0.5**0.5)
        if len(gappy := np.flatnonzero(own < FEW_GAPS)):
            exact = np.maximum(seen[gappy].astype(np.float32) @ seen.T / seen.shape[1], 1e-6)
            value[gappy] *= share[gappy] / exact
            value[:, gappy], share[gappy], share[:, gappy] = value[gappy].T, exact, exact.T
        return Correlations(np.clip(value, -1, 1, out=value), share)


def fisher(correlation: Floats) -> Floats:
    """Fisher's z, whose sampling error is 1 / √(n - 3) whatever the correlation."""
    return np.arctanh(np.clip(correlation, -0.96, 0.99))


def cut_tree(likeness: Floats, levels: list[float]) -> list[Ints]:
    """The groups, numbered from 0, that average linkage has formed by the time the likeness falls to each level."""
    if len(likeness) < 2:
        return [np.zeros(len(likeness), int) for _ in levels]
    tree, top = _average_linkage(likeness, max(levels))
    return [fcluster(tree, top - level, "distance") - 1 for level in levels]


def cut_into(likeness: Floats, groups: int) -> Ints:
    """The last so many groups, at most, that average linkage joins; numbered from 0."""
    return fcluster(_average_linkage(likeness, 1)[0], groups, "maxclust") - 1


def _average_linkage(likeness: Floats, top: float) -> tuple[Floats, float]:
    """The tree; and the likeness, `top` or more, from which its heights are counted down."""
    pairs = squareform(likeness, checks=False)
    top = max(float(pairs.max()), top)
    return linkage(np.subtract(top, pairs, dtype=float), "average"), top
