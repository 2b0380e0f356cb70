"""The MV power flow, against power-grid-model."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.impedance.mv_flow import mv_power_flow

feeders = given(seed=st.integers(0, 2**32), lines=st.integers(1, 12), zero_share=st.sampled_from([0, 0.3, 1]))
quick = settings(max_examples=25, deadline=None, derandomize=True)


@quick
@feeders
def test_sweep_matches_power_grid_model(random_feeder, seed, lines, zero_share):
    feeder, impedance, source_v, load_va, exact = random_feeder(seed, lines, zero_share)
    cold = mv_power_flow(feeder, impedance, source_v, load_va)
    warm = mv_power_flow(
        feeder, impedance, source_v, load_va, start=mv_power_flow(feeder, 1.2 * impedance, source_v, load_va)
    )
    for flow in (cold, warm):
        np.testing.assert_allclose(flow.voltage[lines:], exact.voltage_v[feeder.heads], atol=0.02)
        np.testing.assert_allclose(flow.sent_voltage[lines:], exact.voltage_v[feeder.primaries], atol=0.02)
        np.testing.assert_allclose(flow.sent_power[:, lines:], exact.power_va[:, feeder.primaries], atol=1)
        np.testing.assert_allclose(flow.source_power, exact.power_va[:, 0], atol=2)
