"""DCTC and its four baselines behind one signature, and DCTC for any array of time series."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from voltprint.model.notes import InputError
from voltprint.model.supply import UNKNOWN
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.papers.dctc.equations import centre, correlations, interpolate, scale, soft_assignments
from voltprint.papers.dctc.settings import Clustering, DCTCSettings
from voltprint.papers.dctc.training import anchor_means, k_means


def noise_variances(voltage: Floats) -> tuple[float, float]:
    """The variance of the true voltage's step and that of the meter's noise, in V², for the median channel.

    A random walk read with noise has differences of variance step + 2 noise, whose lag-one covariance is -noise.
    """
    if voltage.shape[1] < 3:
        return 1.0, 0.0
    change = np.diff(voltage, axis=1)
    noise = max(-float(np.median((change[:, 1:] * change[:, :-1]).mean(axis=1))), 0.0)
    total = float(np.median((change**2).mean(axis=1)))
    return max(total - 2 * noise, 0.01 * total, 1e-12), noise


def kalman_filter(voltage: Floats, step: float, noise: float) -> Floats:
    """Each row filtered as a random walk whose steps have variance ``step``, read with variance ``noise`` (V²)."""
    level = voltage.astype(np.float64)
    variance = noise
    for time in range(1, level.shape[1]):
        gain = (variance + step) / (variance + step + noise)
        level[:, time] = level[:, time - 1] + gain * (level[:, time] - level[:, time - 1])
        variance = gain * noise
    return level


METHODS = ("dctc", "dtc", "ae-kmeans", "pca-kmeans", "correlation")

_COMPONENTS = 24  # Section 5.3.


def cluster_around_heads(
    method: str,
    voltage: Floats,
    clusters: int,
    anchors: Ints,
    head: Bools,
    settings: DCTCSettings,
    progress: Callable[[float], None],
) -> Clustering:
    """``cluster``, with a centre for each head channel if the settings ask for it and every cluster has anchors.

    A cluster with several centres is as close to a series as the closest of them.
    """
    if not (settings.anchored and settings.split_heads and anchors.max() + 1 == clusters):
        return cluster(method, voltage, clusters, anchors, settings, progress)
    rows = np.flatnonzero(anchors != UNKNOWN)
    keys = np.column_stack([anchors[rows], np.where(head[rows], rows, UNKNOWN)])
    parts, part = np.unique(keys, axis=0, return_inverse=True)
    finer = anchors.copy()
    finer[rows] = part
    found = cluster(method, voltage, len(parts), finer, settings, progress)
    closest = [found.membership[:, parts[:, 0] == index].max(axis=1) for index in range(clusters)]
    return replace(found, membership=np.column_stack(closest))


def cluster(
    method: str,
    voltage: Floats,
    clusters: int,
    anchors: Ints,
    settings: DCTCSettings,
    progress: Callable[[float], None],
) -> Clustering:
    """Cluster the rows of ``voltage`` (V). ``anchors`` gives the cluster of the rows that stand for one.

    ``correlation`` cannot find a cluster that has no anchors, and leaves it out.
    """
    if method == "correlation":
        filtered = kalman_filter(voltage, *noise_variances(voltage))
        return Clustering(correlations(filtered, anchor_means(filtered, anchors)))
    series = scale(voltage)
    if method == "pca-kmeans":
        return _by_k_means(principal_components(series, _COMPONENTS), clusters, anchors, settings)
    if method != "ae-kmeans" and settings.centred and settings.distance != "euclidean":
        series = centre(series)

    def restart(index: int) -> Clustering:
        seeded = replace(settings, seed=settings.seed * settings.restarts + index)
        return _by_network(
            method, series, clusters, anchors, seeded, lambda done: progress((index + done) / settings.restarts)
        )

    return consensus([restart(index) for index in range(settings.restarts)])


def consensus(runs: Sequence[Clustering]) -> Clustering:
    """The first run, with the mean membership of all the runs once their clusters are matched to its own."""
    first, choose = runs[0], np.eye(runs[0].membership.shape[1])
    orders = [linear_sum_assignment(choose[first.labels].T @ choose[run.labels], maximize=True)[1] for run in runs]
    matched = [run.membership[:, order] for run, order in zip(runs, orders, strict=True)]
    return replace(first, membership=np.mean(matched, axis=0))


def principal_components(series: Floats, count: int) -> Floats:
    """Each row's scores on the first ``count`` principal components, or on as many as there are."""
    left, strength, _ = np.linalg.svd(series - series.mean(axis=0), full_matrices=False)
    return left[:, :count] * strength[:count]


def _by_k_means(features: Floats, clusters: int, anchors: Ints, settings: DCTCSettings) -> Clustering:
    centres = k_means(features, clusters, anchors, settings)
    return Clustering(soft_assignments(features, centres, "euclidean", settings.alpha), features, centres)


def _by_network(
    method: str, series: Floats, clusters: int, anchors: Ints, settings: DCTCSettings, progress: Callable[[float], None]
) -> Clustering:
    from voltprint.papers.dctc.training import train  # JAX takes a second to import.

    if method != "ae-kmeans":
        return train(series, clusters, anchors, settings, progress, recurrent=method == "dtc")
    pretrained = train(series, clusters, anchors, replace(settings, max_iterations=0), progress)
    assert pretrained.embedding is not None
    return replace(_by_k_means(pretrained.embedding, clusters, anchors, settings), training=pretrained.training)


class DCTC:
    """Deep convolutional time-series clustering, in the manner of a scikit-learn clusterer."""

    labels_: Ints
    """After ``fit``: each series' cluster, from 0 to ``n_clusters - 1``."""
    clustering_: Clustering
    """After ``fit``: the soft assignments, features, centres and training curves."""

    def __init__(self, n_clusters: int, settings: DCTCSettings | None = None) -> None:
        self.n_clusters = n_clusters
        self.settings = settings or DCTCSettings()

    def fit(self, x: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Cluster the rows of ``x``, (series, times) on one regular grid with NaN in gaps.

        ``y`` may give the cluster of some series, and -1 for the rest: the centres then start at those series.
        """
        series = self._checked(x)
        anchors = np.full(len(series), UNKNOWN) if y is None else np.asarray(y)
        given = np.setdiff1d(anchors, UNKNOWN)
        numbered = len(given) <= self.n_clusters and np.array_equal(given, np.arange(len(given)))
        if anchors.shape != (len(series),) or not numbered:
            raise InputError("y needs one entry for each series: -1, or a cluster numbered from 0 with none skipped.")
        self.clustering_ = cluster("dctc", interpolate(series), self.n_clusters, anchors, self.settings, lambda _: None)
        self.labels_ = self.clustering_.labels
        return self

    def fit_predict(self, x: ArrayLike, y: ArrayLike | None = None) -> Ints:
        """``fit``, and give each series' cluster."""
        return self.fit(x, y).labels_

    def _checked(self, x: ArrayLike) -> Floats:
        series = np.asarray(x, np.float32)
        if series.ndim != 2:
            raise InputError(f"DCTC needs an array of shape (series, times), not {series.shape}.")
        if not 1 <= self.n_clusters <= len(series):
            raise InputError(f"n_clusters must be from 1 to the {len(series)} series, not {self.n_clusters}.")
        if (empty := ~np.isfinite(series).any(axis=1)).any():
            raise InputError(f"Series {empty.argmax()} has no values.")
        return series
