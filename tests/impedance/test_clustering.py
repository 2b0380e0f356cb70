import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from voltprint.impedance.regimes import clusters

SEEDS = st.integers(0, 10_000)


@settings(max_examples=5)
@given(SEEDS)
def test_clusters_of_uneven_density_are_found(seed):
    true = np.repeat(np.arange(3), 50)
    points = 10 * np.eye(3)[true] + np.array([0.05, 0.3, 0.8])[true, None] * np.random.default_rng(seed).normal(
        size=(150, 3)
    )
    assert adjusted_rand_score(true, clusters(points)) == 1


def test_identical_points_are_one_cluster():
    assert not clusters(np.zeros((30, 30))).any()
