"""DCTC for any array of time series."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from voltprint.data.arrays import Floats, Ints
from voltprint.data.errors import InputError
from voltprint.model.supply import UNKNOWN
from voltprint.topology.paper.methods import cluster
from voltprint.topology.paper.prepare import interpolate
from voltprint.topology.paper.results import Clustering
from voltprint.topology.paper.settings import DCTCSettings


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
