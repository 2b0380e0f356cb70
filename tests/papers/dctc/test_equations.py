from math import log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from voltprint.papers.dctc import equations

FEATURES = np.array([[1.0, 2, 3]])
CENTRES = np.array([[2.0, 4, 6], [3, 2, 1], [1, 3, 2]])  # r = 1, -1 and 1/2
METRICS = ["correlation", "one-sided", "signed", "euclidean"]


def test_reconstruction_error_sums_over_time():
    assert equations.reconstruction_errors(np.array([[1, 2], [0, 0]]), np.array([[0, 0], [0, 3]])).tolist() == [5, 9]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("correlation", [0, 0, sqrt(3) / 2]),
        ("one-sided", [0, sqrt(2), sqrt(3) / 2]),
        ("signed", [0, 2, 1]),
        ("euclidean", [sqrt(14), sqrt(8), sqrt(2)]),
    ],
)
def test_distances(metric, expected):
    assert equations.distances(FEATURES, CENTRES, metric)[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("alpha", "kernel"), [(1, [1, 1 / 3, 1 / 2]), (3, [1, 9 / 25, 9 / 16])])
def test_soft_assignments_at_distances_0_2_and_1(alpha, kernel):
    q = equations.soft_assignments(FEATURES, CENTRES, "signed", alpha)
    assert q[0] == pytest.approx(np.divide(kernel, sum(kernel)), abs=1e-5)


def test_target_distribution():
    # f = (5/4, 3/4), so q²/f has the rows (9/20, 1/12) and (1/5, 1/3).
    p = equations.target_distribution(np.array([[3 / 4, 1 / 4], [1 / 2, 1 / 2]]))
    assert p == pytest.approx(np.array([[27 / 32, 5 / 32], [3 / 8, 5 / 8]]))


def test_clustering_and_joint_loss():
    found = equations.divergences(np.array([[1, 0], [0.5, 0.5]]), np.array([[0.5, 0.5], [0.25, 0.75]]))
    assert found == pytest.approx([log(2), log(4 / 3) / 2])
    assert equations.joint_loss(2.0, 30.0, 0.1) == pytest.approx(5)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(float, (7, 5), elements=st.integers(-9, 9)), st.sampled_from(METRICS))
def test_q_and_p_are_distributions_even_for_flat_or_equal_rows(rows, metric):
    q = equations.soft_assignments(rows, rows[:3], metric, 1.0)
    p = equations.target_distribution(q)
    assert np.all(q > 0)
    assert np.stack([p, q]).sum(axis=2) == pytest.approx(1)
    assert np.all(equations.divergences(p, q) > -1e-9)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 999), st.floats(0.1, 10), st.floats(-250, 250))
def test_correlation_is_pearsons_whatever_the_gain_and_level(seed, gain, level):
    rows = np.random.default_rng(seed).normal(size=(4, 9))
    assert equations.correlations(gain * rows + level, rows) == pytest.approx(np.corrcoef(rows))
