"""The paper's preparation of the voltages (section 4.1), and its equations 1 to 7."""

from typing import Any, TypeAlias

import numpy as np

from voltprint.numerics.arrays import Floats, Ints
from voltprint.papers.dctc.settings import Metric

_STRETCH = 96  # Readings that are kept or dropped together: the paper's day.


def interpolate(series: Floats, times: Ints | None = None) -> Floats:
    """The columns ``times`` (default: all), with gaps filled linearly and the ends held level (equation 8)."""
    times = np.arange(series.shape[1]) if times is None else times
    filled = np.empty((len(series), len(times)), np.float32)
    for row, values in enumerate(series):
        seen = np.flatnonzero(np.isfinite(values))
        filled[row] = np.interp(times, seen, values[seen])
    return filled


def scale(series: Floats) -> Floats:
    """Each timestamp scaled so that its lowest series is 0 and its highest 1 (equation 10); 0 if all are equal."""
    spread = np.ptp(series, axis=0)
    return (series - series.min(axis=0)) / np.where(spread > 0, spread, 1)


def centre(series: Floats) -> Floats:
    """The series less each timestamp's mean and their own: without the pattern that all share, and without levels."""
    series = series - series.mean(axis=0)
    return series - series.mean(axis=1, keepdims=True)


def fullest_times(series: Floats, limit: int | None) -> Ints:
    """At most ``limit`` columns, in order, in the stretches that have the most readings.

    A channel's readings count by their square root, which favours a stretch that covers channels that the others miss.
    """
    times = np.arange(series.shape[1])
    if limit is None or len(times) <= limit:
        return times
    width = min(_STRETCH, limit)
    starts = list(times[::width])
    counts = [np.isfinite(series[:, start : start + width]).sum(axis=1) for start in starts]
    covered = np.zeros(len(series))
    kept = []
    for _ in range(limit // width):
        best = int(np.argmax([np.sqrt(covered + count).sum() for count in counts]))
        covered += counts.pop(best)
        kept.append(starts.pop(best))
    return np.concatenate([times[start : start + width] for start in sorted(kept)])


Array: TypeAlias = Any
"""A NumPy or JAX array."""

_TINY = 1e-12  # Keeps a square root's slope, and a flat series' correlation, finite.


def reconstruction_errors(series: Array, rebuilt: Array) -> Array:
    """Each series' squared error. Equation 1 is their mean."""
    return ((series - rebuilt) ** 2).sum(axis=1)


def shapes(rows: Array) -> Array:
    """Each row less its mean, at unit length. A flat row becomes zeros."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / _root((centred**2).sum(axis=1, keepdims=True))


def correlations(features: Array, centres: Array) -> Array:
    """Pearson's r of every row of ``features`` with every centre (equation 3)."""
    return shapes(features) @ shapes(centres).T


def distances(features: Array, centres: Array, metric: Metric) -> Array:
    """The distance from every row of ``features`` to every centre. ``correlation`` is equation 4."""
    if metric == "euclidean":
        return _root(((features[:, None] - centres[None]) ** 2).sum(axis=2))
    r = correlations(features, centres)
    if metric == "signed":
        return _root(2 * (1 - r))
    return _root(1 - r * (abs(r) if metric == "one-sided" else r))


def soft_assignments(features: Array, centres: Array, metric: Metric, alpha: float) -> Array:
    """q: a Student-t kernel of the distances, summing to 1 over the clusters (equation 2)."""
    kernel = (1 + distances(features, centres, metric) / alpha) ** (-(alpha + 1) / 2)
    return kernel / kernel.sum(axis=1, keepdims=True)


def target_distribution(q: Array) -> Array:
    """p: q sharpened, with each cluster weighed down by its size (equation 5)."""
    weight = q**2 / q.sum(axis=0)
    return weight / weight.sum(axis=1, keepdims=True)


def divergences(p: Array, q: Array) -> Array:
    """Each series' Kullback-Leibler divergence of q from p. Equation 6 is their sum."""
    log = q.__array_namespace__().log
    return (p * (log(p + _TINY) - log(q + _TINY))).sum(axis=1)


def joint_loss(reconstruction: Array, clustering: Array, gamma: float) -> Array:
    """Equation 7."""
    return reconstruction + gamma * clustering


def _root(value: Array) -> Array:
    xp = value.__array_namespace__()
    return xp.sqrt(xp.maximum(value, _TINY))
