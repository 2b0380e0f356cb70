"""The five methods behind one signature: each clusters a set of gap-free voltage series."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.model.supply import UNKNOWN
from voltprint.topology.paper.centres import anchor_means, k_means
from voltprint.topology.paper.correlation import kalman_filter, noise_variances
from voltprint.topology.paper.equations import correlations, soft_assignments
from voltprint.topology.paper.prepare import centre, scale
from voltprint.topology.paper.results import Clustering
from voltprint.topology.paper.settings import DCTCSettings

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
    from voltprint.topology.paper.training import train  # JAX takes a second to import.

    if method != "ae-kmeans":
        return train(series, clusters, anchors, settings, progress, recurrent=method == "dtc")
    pretrained = train(series, clusters, anchors, replace(settings, max_iterations=0), progress)
    assert pretrained.embedding is not None
    return replace(_by_k_means(pretrained.embedding, clusters, anchors, settings), training=pretrained.training)
