import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from voltprint.papers.parameters.solvers import effective_size, r_hat


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.floats(0, 0.8))
def test_effective_size_matches_theory_for_autoregressive_chains(seed, memory):
    chains = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(4, 4000, 1)), axis=1)
    assert effective_size(chains)[0] == pytest.approx(16_000 * (1 - memory) / (1 + memory), rel=0.3)
    assert r_hat(chains)[0] == pytest.approx(1, abs=0.02)


def test_r_hat_shows_a_stray_chain_and_a_shared_drift():
    chains = np.random.default_rng(0).normal(size=(4, 500, 2))
    chains[0, :, 0] += 3
    chains[..., 1] += np.linspace(0, 5, 500)
    assert (r_hat(chains) > 1.2).all()
    assert (effective_size(chains) < 50).all()
