"""Where the clusters' centres start (section 3.2)."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from voltprint.data.arrays import Floats, Ints
from voltprint.model.supply import UNKNOWN
from voltprint.topology.paper.equations import shapes
from voltprint.topology.paper.settings import DCTCSettings


def starting_centres(features: Floats, clusters: int, anchors: Ints, settings: DCTCSettings) -> Floats:
    """(clusters, features): the centres with which joint training begins.

    ``anchors`` gives each row's cluster, or ``UNKNOWN``. Where each cluster has one anchor or some have none,
    k-means finds the centres, starting from the anchors. The means of whole groups are left as they are: k-means would
    pull a small transformer's centre over to one phase of a large one.
    """
    if settings.shape_start and settings.distance != "euclidean":
        features = shapes(features)
    anchored = anchor_means(features, anchors)
    if settings.anchored and len(anchored) == clusters < np.count_nonzero(anchors != UNKNOWN):
        return anchored
    return k_means(features, clusters, anchors, settings)


def anchor_means(rows: Floats, anchors: Ints) -> Floats:
    """The mean of each cluster's anchors, in order, for the clusters that have any."""
    means = [rows[anchors == cluster].mean(axis=0) for cluster in np.unique(anchors[anchors != UNKNOWN])]
    return np.array(means, rows.dtype).reshape(-1, rows.shape[1])


def k_means(features: Floats, clusters: int, anchors: Ints, settings: DCTCSettings) -> Floats:
    """The centres that k-means finds, starting from the anchors as far as they go if ``settings.anchored``."""
    given = anchor_means(features, anchors) if settings.anchored else features[:0]
    rng = np.random.default_rng(settings.seed)
    starts = [
        _spread(features, given, clusters, rng) for _ in range(settings.k_means_starts if len(given) < clusters else 1)
    ]
    # One thread keeps the order of the sums, and so the result, the same from run to run.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Identical series leave a cluster empty, which is fine.
        fits = [KMeans(clusters, init=start, n_init=1).fit(features) for start in starts]
    return min(fits, key=lambda fit: fit.inertia_).cluster_centers_


def _spread(features: Floats, given: Floats, clusters: int, rng: np.random.Generator) -> Floats:
    """``given``, and more centres drawn as in k-means++: the further a row is from all so far, the likelier."""
    centres = list(given) or [features[rng.integers(len(features))]]
    gap = np.full(len(features), np.inf)
    for index in range(clusters):
        if index == len(centres):
            centres.append(features[rng.choice(len(features), p=gap / gap.sum() if gap.any() else None)])
        gap = np.minimum(gap, ((features - centres[index]) ** 2).sum(axis=1))
    return np.array(centres)
