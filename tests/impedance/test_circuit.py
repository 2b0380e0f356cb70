from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.analysis import rephasing
from voltprint.impedance.lv_flow import losses_w, lv_power_flow
from voltprint.model.network import Circuit


def test_one_load_by_ohms_law():
    """10 A through a loop of 0.2 ohm drops 2 V, and lifts the neutral under the idle phases by 1 V."""
    circuit = Circuit(np.array([-1]), np.array([[0.2], [0]]), np.full(2, 0.5), 1, np.zeros(2, int))
    power = np.array([[[2280.0], [0]], [[0], [0]]])
    flow = lv_power_flow(circuit, np.array([0, 1]), np.full((3, 1), 230.0), power)
    np.testing.assert_allclose(np.abs(flow.voltage[:, 0]), [228, np.sqrt(230**2 + 230 + 1)], atol=1e-3)
    assert losses_w(circuit, flow)[0] == pytest.approx(20, rel=1e-3)


@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_the_plan_is_the_best_of_all_for_a_few_homes(seed):
    rng = np.random.default_rng(seed)
    circuit = Circuit(np.array([-1, 0, 0, 0, 0]), rng.uniform(0.02, 0.2, (2, 5)), np.full(2, 0.5), 1, np.arange(1, 5))
    current, phase = rng.uniform(2, 12, (4, 1)) + rng.random((4, 20)) + 0j, np.zeros(4, int)

    def cost(chosen):
        on = np.stack([current[np.array(chosen) == own].sum(axis=0) for own in range(3)])
        trunk = np.sum(np.abs(on) ** 2, axis=0) + np.abs(circuit.phasors[:3] @ on) ** 2
        services = circuit.loop_ohm[0, 1:] @ np.abs(current) ** 2
        return np.mean((circuit.loop_ohm[0, 0] + rephasing.TRANSFORMER_OHM) * trunk / 2 + services)

    def total(chosen):
        return cost(chosen) / cost(phase) + rephasing.WORTH_A_VISIT * np.count_nonzero(chosen)

    planned = phase.copy()
    for move in rephasing.plan(circuit, phase, np.ones(4, bool), current):
        planned[move.row] = move.phase
    assert total(planned) == pytest.approx(min(map(total, product(range(3), repeat=4))), abs=1e-3)
