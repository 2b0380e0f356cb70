"""Cluster time series by DCTC or by one of its four baselines.

An *anchor* is a series whose cluster is taken as known when the centres are started, such as a head meter's channel.
An array of ``anchors`` has each series' cluster, numbered from 0, or ``UNKNOWN``.
"""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from threading import Event, Lock
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.supply import UNKNOWN
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.common_mode import principal_components
from voltprint.papers.dctc.equations import centre, correlations, interpolate, scale, shapes, soft_assignments
from voltprint.papers.dctc.settings import Clustering, DCTCSettings

METHODS = ("dctc", "dtc", "ae-kmeans", "pca-kmeans", "correlation")

_COMPONENTS = 24  # Section 5.3.
_MOST_THREADS = 4
_TELL_SECONDS = 0.25
_K_MEANS = Lock()  # Thread limits and warning filters belong to the whole process.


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
            raise InputError(
                "y needs one entry for each series: -1, or a cluster numbered from 0 with none skipped.",
                ErrorCode.BAD_VALUE,
            )
        self.clustering_ = cluster("dctc", interpolate(series), self.n_clusters, anchors, self.settings, lambda _: None)
        self.labels_ = self.clustering_.labels
        return self

    def fit_predict(self, x: ArrayLike, y: ArrayLike | None = None) -> Ints:
        """``fit``, and give each series' cluster."""
        return self.fit(x, y).labels_

    def _checked(self, x: ArrayLike) -> Floats:
        series = np.asarray(x, np.float32)
        if series.ndim != 2:
            raise InputError(f"DCTC needs an array of shape (series, times), not {series.shape}.", ErrorCode.BAD_VALUE)
        if not 1 <= self.n_clusters <= len(series):
            raise InputError(
                f"n_clusters must be from 1 to the {len(series)} series, not {self.n_clusters}.", ErrorCode.BAD_OPTION
            )
        if (empty := ~np.isfinite(series).any(axis=1)).any():
            raise InputError(f"Series {empty.argmax()} has no values.", ErrorCode.NOT_ENOUGH_DATA)
        return series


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
    found = cluster(method, voltage, len(parts), finer, settings, progress, parts[:, 0])
    closest = [found.membership[:, parts[:, 0] == index].max(axis=1) for index in range(clusters)]
    return replace(found, membership=np.column_stack(closest))


def cluster(
    method: str,
    voltage: Floats,
    clusters: int,
    anchors: Ints,
    settings: DCTCSettings,
    progress: Callable[[float], None],
    owner: Ints | None = None,
) -> Clustering:
    """Cluster some voltage series by one of the methods that the paper compares in sections 5.2 and 5.3.

    Args:
        method: One of ``METHODS``. ``correlation`` cannot find a cluster that has no anchors, and leaves it out.
        voltage: In V, (channels, times), with no gaps.
        clusters: How many clusters to find, K.
        anchors: The cluster of each anchor, and ``UNKNOWN`` for the other channels.
        settings: The paper's settings, and the additions.
        progress: Is told the share that is done, from 0 to 1.
        owner: If the clusters are parts of larger ones, the larger one that each belongs to.
    """
    if method == "correlation":
        filtered = kalman_filter(voltage, *noise_variances(voltage))
        return Clustering(correlations(filtered, anchor_means(filtered, anchors)))
    series = scale(voltage)
    if method == "pca-kmeans":
        return _by_k_means(principal_components(series, _COMPONENTS)[0], clusters, anchors, settings)
    if method != "ae-kmeans" and settings.centred and settings.distance != "euclidean":
        series = centre(series)

    def restart(index: int, tell: Callable[[float], None]) -> Clustering:
        seeded = replace(settings, seed=settings.seed * settings.restarts + index)
        return _by_network(method, series, np.arange(clusters) if owner is None else owner, anchors, seeded, tell)

    return consensus(side_by_side(restart, settings.restarts, progress))


def side_by_side(
    task: Callable[[int, Callable[[float], None]], Clustering], count: int, progress: Callable[[float], None]
) -> list[Clustering]:
    """Run tasks 0 to `count` - 1 in threads, as one small network cannot keep several cores busy.

    Each task is given a function to tell its share done. Only the calling thread calls `progress`. If that raises, as
    on an interrupt, or a task fails, the others stop when they next tell.
    """
    if count == 1:
        return [task(0, progress)]
    done, stopped = np.zeros(count), Event()

    def tell(index: int, share: float) -> None:
        if stopped.is_set():
            raise CancelledError
        done[index] = share

    with ThreadPoolExecutor(min(count, _MOST_THREADS)) as pool:
        try:
            futures = [pool.submit(task, index, partial(tell, index)) for index in range(count)]
            waiting = set(futures)
            while waiting:
                finished, waiting = wait(waiting, _TELL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                progress(float(done.mean()))
            return [future.result() for future in futures]
        finally:
            stopped.set()


def kalman_filter(voltage: Floats, step: float, noise: float) -> Floats:
    """Filter each row as a random walk that is read with noise, for the ``correlation`` baseline.

    The paper gives no model for its filter. This is the local level model, with the estimate x and its variance P:

        K = (P + step) / (P + step + noise),    x ← x + K (v - x),    P ← K noise

    Args:
        voltage: The readings v, in V, (channels, times), with no gaps.
        step: The variance of the true voltage's change from one reading to the next, in V².
        noise: The variance of the meter's error, in V².
    """
    level = voltage.astype(np.float64)
    variance = noise
    for time in range(1, level.shape[1]):
        gain = (variance + step) / (variance + step + noise)
        level[:, time] = level[:, time - 1] + gain * (level[:, time] - level[:, time - 1])
        variance = gain * noise
    return level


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


def _by_k_means(features: Floats, clusters: int, anchors: Ints, settings: DCTCSettings) -> Clustering:
    centres = k_means(features, clusters, anchors, settings)
    return Clustering(soft_assignments(features, centres, "euclidean", settings.alpha), features, centres)


def _by_network(
    method: str, series: Floats, owner: Ints, anchors: Ints, settings: DCTCSettings, progress: Callable[[float], None]
) -> Clustering:
    from voltprint.papers.dctc.networks import train  # JAX takes a second to import.

    clusters = len(owner)
    start = partial(starting_centres, clusters=clusters, anchors=anchors, settings=settings)
    if method != "ae-kmeans":
        return train(series, owner, start, settings, progress, recurrent=method == "dtc")
    pretrained = train(series, owner, start, replace(settings, max_iterations=0), progress)
    assert pretrained.embedding is not None
    return replace(_by_k_means(pretrained.embedding, clusters, anchors, settings), training=pretrained.training)


def consensus(runs: Sequence[Clustering]) -> Clustering:
    """Average the memberships of several runs, and keep the rest of the first run.

    Each run's clusters are first renumbered so that as many series as possible agree with the first run.
    """
    first, choose = runs[0], np.eye(runs[0].membership.shape[1])
    orders = [linear_sum_assignment(choose[first.labels].T @ choose[run.labels], maximize=True)[1] for run in runs]
    matched = [run.membership[:, order] for run, order in zip(runs, orders, strict=True)]
    return replace(first, membership=np.mean(matched, axis=0))


def starting_centres(features: Floats, clusters: int, anchors: Ints, settings: DCTCSettings) -> Floats:
    """The centres with which joint training begins (section 3.2), as (clusters, features).

    Where each cluster has one anchor, or some have none, k-means finds the centres, starting from the anchors. Where
    the anchors are whole recorded groups, their means are used as they are, because k-means would pull a small
    transformer's centre over to one phase of a large one.
    """
    if settings.shape_start and settings.distance != "euclidean":
        features = shapes(features)
    anchored = anchor_means(features, anchors)
    if settings.anchored and len(anchored) == clusters < np.count_nonzero(anchors != UNKNOWN):
        return anchored
    return k_means(features, clusters, anchors, settings)


def k_means(features: Floats, clusters: int, anchors: Ints, settings: DCTCSettings) -> Floats:
    """The centres that minimise Σ ‖z - nearest centre‖² over the rows z of ``features``.

    With ``settings.anchored``, the clusters that have anchors start at their anchors' mean. The others start at random,
    and the best of ``settings.k_means_starts`` tries is kept.
    """
    given = anchor_means(features, anchors) if settings.anchored else features[:0]
    rng = np.random.default_rng(settings.seed)
    starts = [
        _k_means_plus_plus(features, given, clusters, rng)
        for _ in range(settings.k_means_starts if len(given) < clusters else 1)
    ]
    # One thread keeps the order of the sums, and so the result, the same from run to run.
    with _K_MEANS, threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Identical series leave a cluster empty, which is fine.
        fits = [KMeans(clusters, init=start, n_init=1).fit(features) for start in starts]
    return min(fits, key=lambda fit: fit.inertia_).cluster_centers_


def _k_means_plus_plus(features: Floats, given: Floats, clusters: int, rng: np.random.Generator) -> Floats:
    """``given``, and more centres drawn as in k-means++: the further a row is from all so far, the likelier."""
    centres = list(given) or [features[rng.integers(len(features))]]
    gap = np.full(len(features), np.inf)
    for index in range(clusters):
        if index == len(centres):
            centres.append(features[rng.choice(len(features), p=gap / gap.sum() if gap.any() else None)])
        gap = np.minimum(gap, ((features - centres[index]) ** 2).sum(axis=1))
    return np.array(centres)


def anchor_means(rows: Floats, anchors: Ints) -> Floats:
    """The mean of each cluster's anchors, in order, for the clusters that have any."""
    means = [rows[anchors == cluster].mean(axis=0) for cluster in np.unique(anchors[anchors != UNKNOWN])]
    return np.array(means, rows.dtype).reshape(-1, rows.shape[1])
