import numpy as np
import pytest

from voltprint.papers.dctc.equations import centre, fullest_times, interpolate, scale
from voltprint.papers.dctc.methods import kalman_filter, noise_variances


def test_gaps_are_filled_linearly_and_ends_held():
    series = np.array([[np.nan, 1, np.nan, np.nan, 4, np.nan]])
    assert interpolate(series).tolist() == [[1, 1, 2, 3, 4, 4]]
    assert interpolate(series, np.array([2, 3])).tolist() == [[2, 3]]


def test_scaling_is_per_timestamp():
    series = np.array([[230.0, 240, 5], [231, 220, 5], [234, 230, 5]])
    assert scale(series).tolist() == [[0, 1, 0], [0.25, 0, 0], [1, 0.5, 0]]


def test_centring_removes_the_shared_pattern_and_the_levels():
    own = np.array([[1, -1, 0], [-1, 1, 0]])
    assert centre(own + np.array([3.0, 9, 4]) + np.array([[5], [1]])) == pytest.approx(own)


def test_the_stretches_kept_cover_every_channel():
    series = np.ones((5, 960))
    series[0, :864] = series[1:3, 864:] = np.nan  # Only the last day, the emptiest, has the first channel.
    assert fullest_times(series, 192).tolist() == [*range(96), *range(864, 960)]
    assert len(fullest_times(series, None)) == 960


def test_kalman_filter():
    # With both variances 1, the gains are 2/3 and then 5/8.
    assert kalman_filter(np.array([[0.0, 3, 10]]), 1, 1)[0] == pytest.approx([0, 2, 7])


def test_noise_variances_are_recovered():
    rng = np.random.default_rng(0)
    voltage = rng.normal(0, 0.5, (30, 2000)).cumsum(axis=1) + rng.normal(0, 0.3, (30, 2000))
    assert noise_variances(voltage) == pytest.approx((0.25, 0.09), rel=0.1)
