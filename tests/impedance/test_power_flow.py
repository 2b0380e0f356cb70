"""The MV power flow, against power-grid-model."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.impedance.mv_flow import mv_power_flow
from voltprint.model.network import Feeder
from voltprint.simulate.feeder import solve_feeder

TIMES = 4
feeders = given(seed=st.integers(0, 2**32), lines=st.integers(1, 12), zero_share=st.sampled_from([0, 0.3, 1]))
quick = settings(max_examples=25, deadline=None, derandomize=True)


def random_case(seed, lines, zero_share):
    """Any tree, with idle lines, shared buses, transformers at the source and power that flows both ways."""
    rng = np.random.default_rng(seed)
    units = rng.integers(1, 7)
    parent = np.r_[rng.integers(-1, np.arange(lines)), rng.integers(-1, lines, units)]
    impedance = np.zeros((4, lines + units))
    impedance[:2, :lines] = rng.uniform(0.05, 1, (2, lines)) * (rng.random(lines) >= zero_share)
    impedance[:, lines:] = np.array([[3], [10], [7e-6], [4e-5]]) * rng.uniform(0.5, 2, (4, units))
    nameplates = (np.full(units, value) for value in (400.0, 1e4, 400.0, 0.0, 2.5))
    feeder = Feeder(np.arange(lines + units).astype(str), parent, impedance, *nameplates)
    varying = np.repeat(impedance[..., None], TIMES, axis=2)
    varying[0] *= rng.uniform(0.8, 1.2, varying.shape[1:])
    source_v, load_va = rng.uniform(9800, 10600, TIMES), rng.uniform(-1e5, 3e5, (2, units, TIMES))
    return feeder, varying, source_v, load_va, solve_feeder(feeder, impedance, varying[0], source_v, load_va)


@quick
@feeders
def test_sweep_matches_power_grid_model(seed, lines, zero_share):
    feeder, impedance, source_v, load_va, exact = random_case(seed, lines, zero_share)
    cold = mv_power_flow(feeder, impedance, source_v, load_va)
    warm = mv_power_flow(
        feeder, impedance, source_v, load_va, start=mv_power_flow(feeder, 1.2 * impedance, source_v, load_va)
    )
    for flow in (cold, warm):
        np.testing.assert_allclose(flow.voltage[lines:], exact.voltage_v[feeder.heads], atol=0.02)
        np.testing.assert_allclose(flow.sent_voltage[lines:], exact.voltage_v[feeder.primaries], atol=0.02)
        np.testing.assert_allclose(flow.sent_power[:, lines:], exact.power_va[:, feeder.primaries], atol=1)
        np.testing.assert_allclose(flow.source_power, exact.power_va[:, 0], atol=2)
