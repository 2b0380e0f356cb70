"""DCTC's equations: how the voltages are prepared (section 4.1), and the losses and soft assignments (section 3).

The equations of section 3 take NumPy or JAX arrays, so that training differentiates the same code that scores a result.
"""

from typing import Any, TypeAlias

import numpy as np

from voltprint.numerics.arrays import Floats, Ints
from voltprint.papers.dctc.settings import Metric

_STRETCH = 96  # Readings that are kept or dropped together: the paper's day.


Array: TypeAlias = Any
"""A NumPy or JAX array."""

_TINY = 1e-12  # Keeps a square root's slope, and a flat series' correlation, finite.


def fullest_times(series: Floats, limit: int | None) -> Ints:
    """Choose at most ``limit`` columns of ``series``, in order, from the stretches that have the most readings.

    Stretches are added one at a time, each to maximise Σ √(readings kept) over the channels. The square root favours a
    stretch that covers channels which the others miss.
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


def interpolate(series: Floats, times: Ints | None = None) -> Floats:
    """Fill the gaps in each series linearly, and hold its ends level. This gives the matrix of equation 8.

    Args:
        series: (series, times), NaN in gaps. Every row needs at least one value.
        times: The columns to return. By default, all.
    """
    times = np.arange(series.shape[1]) if times is None else times
    filled = np.empty((len(series), len(times)), np.float32)
    for row, values in enumerate(series):
        seen = np.flatnonzero(np.isfinite(values))
        filled[row] = np.interp(times, seen, values[seen])
    return filled


def scale(series: Floats) -> Floats:
    """Scale each timestamp so that its lowest series is 0 and its highest is 1 (equation 10).

        u[i, t] = (v[i, t] - min v[:, t]) / (max v[:, t] - min v[:, t])

    ``series`` is (series, times), in any unit. A timestamp at which all series are equal becomes 0.
    """
    spread = np.ptp(series, axis=0)
    return (series - series.min(axis=0)) / np.where(spread > 0, spread, 1)


def centre(series: Floats) -> Floats:
    """Take each timestamp's mean off ``series``, which is (series, times), and then each series' own mean.

    This is not in the paper. It keeps the pattern that all series share from deciding their correlations.
    """
    series = series - series.mean(axis=0)
    return series - series.mean(axis=1, keepdims=True)


def reconstruction_errors(series: Array, rebuilt: Array) -> Array:
    """Each series' squared error, ‖u - û‖². The reconstruction loss of equation 1 is their mean.

    Args:
        series: The scaled input u, (series, times).
        rebuilt: What the autoencoder gives back, û.
    """
    return ((series - rebuilt) ** 2).sum(axis=1)


def soft_assignments(features: Array, centres: Array, metric: Metric, alpha: float) -> Array:
    """How strongly each series belongs to each cluster: a Student-t kernel of its distance d (equation 2).

        q[i, k] ∝ (1 + d(z[i], w[k]) / α) ^ (-(α + 1) / 2)

    Args:
        features: z, (series, features).
        centres: w, (centres, features).
        metric: Which of the ``distances`` d is.
        alpha: The kernel's degrees of freedom, α. The paper uses 1.

    Returns:
        q, (series, centres). Each row sums to 1.
    """
    kernel = (1 + distances(features, centres, metric) / alpha) ** (-(alpha + 1) / 2)
    return kernel / kernel.sum(axis=1, keepdims=True)


def distances(features: Array, centres: Array, metric: Metric) -> Array:
    """The distance from every series to every centre, as (series, centres).

    Args:
        features: z, (series, features).
        centres: w, (centres, features).
        metric: ``correlation`` is the paper's √(1 - r²) (equation 4), which calls a mirror image identical.
            ``one-sided`` is √(1 - r|r|) and ``signed`` is √(2(1 - r)), which do not. ``euclidean`` is ‖z - w‖.
    """
    if metric == "euclidean":
        return _root(((features[:, None] - centres[None]) ** 2).sum(axis=2))
    r = correlations(features, centres)
    if metric == "signed":
        return _root(2 * (1 - r))
    return _root(1 - r * (abs(r) if metric == "one-sided" else r))


def correlations(features: Array, centres: Array) -> Array:
    """Pearson's r of every row of ``features`` with every row of ``centres`` (equation 3).

    r(z, w) = (z - mean z) · (w - mean w) / (‖z - mean z‖ ‖w - mean w‖)
    """
    return shapes(features) @ shapes(centres).T


def shapes(rows: Array) -> Array:
    """Each row less its mean, at unit length. A flat row becomes zeros."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / _root((centred**2).sum(axis=1, keepdims=True))


def target_distribution(q: Array) -> Array:
    """The sharper assignments that training pulls the soft assignments ``q`` towards (equation 5).

        p[i, k] ∝ q[i, k]² / Σⱼ q[j, k]

    Squaring favours confident assignments, and dividing by a cluster's size keeps a large one from taking over.
    """
    weight = q**2 / q.sum(axis=0)
    return weight / weight.sum(axis=1, keepdims=True)


def divergences(p: Array, q: Array) -> Array:
    """Each series' Kullback-Leibler divergence, Σₖ p log(p / q). The clustering loss of equation 6 is their sum."""
    log = q.__array_namespace__().log
    return (p * (log(p + _TINY) - log(q + _TINY))).sum(axis=1)


def joint_loss(reconstruction: Array, clustering: Array, gamma: float) -> Array:
    """The loss of joint training, L = L_reconstruction + gamma · L_clustering (equation 7)."""
    return reconstruction + gamma * clustering


def _root(value: Array) -> Array:
    xp = value.__array_namespace__()
    return xp.sqrt(xp.maximum(value, _TINY))
