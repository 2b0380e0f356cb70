import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import OPTICS
from sklearn.metrics import adjusted_rand_score, silhouette_score

from voltprint.impedance.regimes import clusters, ordering, silhouette

SEEDS = st.integers(0, 10_000)


@settings(max_examples=10)
@given(SEEDS)
def test_ordering_agrees_with_scikit_learn(seed):
    points = np.random.default_rng(seed).normal(size=(40, 3))
    distance = cdist(points, points)
    order, reach, core = ordering(distance, 4)
    reference = OPTICS(min_samples=4, metric="precomputed").fit(distance)
    assert list(order) == list(reference.ordering_)
    assert reach == pytest.approx(reference.reachability_)
    assert core == pytest.approx(reference.core_distances_)


@settings(max_examples=20)
@given(SEEDS, st.integers(2, 12))
def test_silhouette_agrees_with_scikit_learn(seed, count):
    points, label = np.random.default_rng(seed).normal(size=(20, 2)), np.arange(20) % count
    assert silhouette(cdist(points, points), label) == pytest.approx(silhouette_score(points, label))


@settings(max_examples=10)
@given(SEEDS)
def test_clusters_of_uneven_density_are_found(seed):
    true = np.repeat(np.arange(3), 50)
    points = 10 * np.eye(3)[true] + np.array([0.05, 0.3, 0.8])[true, None] * np.random.default_rng(seed).normal(
        size=(150, 3)
    )
    assert adjusted_rand_score(true, clusters(cdist(points, points))) == 1


def test_identical_points_are_one_cluster():
    assert not clusters(np.zeros((30, 30))).any()
