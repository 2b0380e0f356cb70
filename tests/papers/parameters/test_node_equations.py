"""The node equations, against hand-worked values and power-grid-model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.model.network import Feeder
from voltprint.papers.parameters.equations import drop, mismatch, sending_power, sending_voltage
from voltprint.simulate.feeder import solve_feeder

feeders = given(seed=st.integers(0, 2**32), lines=st.integers(1, 12), zero_share=st.sampled_from([0, 0.3, 1]))
quick = settings(max_examples=25, deadline=None, derandomize=True)


def test_hand_worked_branch():
    # 400 kW and 300 kvar at 10 kV through 4 + 8j ohms: S/U is 50 A, and the drops are 400 V along and 200 V across.
    branch = (4e5, 3e5, 1e4, 4.0, 8.0)
    assert drop(*branch) == pytest.approx((400, 200))
    assert sending_voltage(*branch) == pytest.approx(10401.9229)
    # The series losses are 10 kW and 20 kvar. The shunt sees 10,400² + 200² = 108.2 kV².
    sent = sending_power(*branch[:3], sending_voltage(*branch), np.array([4, 8, 1e-5, 5e-5]))
    assert sent == pytest.approx((411_082, 325_410))
    assert mismatch((0, 0, 10500, 1, 1), branch) == pytest.approx(98.0771, abs=1e-4)


@quick
@feeders
def test_transformer_equations_match_power_grid_model(random_feeder, seed, lines, zero_share):
    feeder, impedance, _, load_va, exact = random_feeder(seed, lines, zero_share)
    own, head_v, primary_v = impedance[:, lines:], exact.voltage_v[feeder.heads], exact.voltage_v[feeder.primaries]
    np.testing.assert_allclose(sending_voltage(*load_va, head_v, *own[:2]), primary_v, atol=1e-3)
    sent_va = sending_power(*load_va, head_v, primary_v, own)
    np.testing.assert_allclose(sent_va, exact.power_va[:, feeder.primaries], atol=0.1)


def test_mismatch_vanishes_only_with_the_true_line():
    # One transformer is at the source, and the other is at the end of a line that starts there.
    impedance = np.array([[0.8, 3, 5], [0.6, 10, 15], [0, 7e-6, 5e-6], [0, 4e-5, 3e-5]])
    feeder = Feeder(np.array(["L", "near", "far"]), np.array([-1, -1, 0]), impedance, *np.ones((5, 2)))
    load_va = np.array([[[2e5], [3e5]], [[5e4], [1e5]]])
    exact = solve_feeder(feeder, impedance, impedance[0, :, None], np.array([10300.0]), load_va)
    near_head, far_primary = (np.r_[exact.power_va[:, row, 0], exact.voltage_v[row]] for row in (1, 4))
    assert mismatch((*far_primary, 0.8, 0.6), (*near_head, 3, 10)) == pytest.approx(0, abs=1e-3)
    assert mismatch((*far_primary, 1.6, 0.6), (*near_head, 3, 10)) == pytest.approx(0.8 * 3e5 / 10270, rel=0.03)
