from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.analysis import rephasing
from voltprint.impedance.lv_conductors import PATTERNS, UnequalCircuit, matrices_ohm, pattern_ohm
from voltprint.impedance.lv_flow import losses_w, lv_power_flow
from voltprint.impedance.lv_likelihood import Unknowns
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

    planned, twice = phase.copy(), np.tile(current, 2)
    for move in rephasing.plan(circuit, phase, np.ones(4, bool), twice, np.zeros(4), np.arange(40) >= 20):
        planned[move.row] = move.phase
    assert total(planned) == pytest.approx(min(map(total, product(range(3), repeat=4))), abs=1e-3)


def test_a_plan_must_survive_unmetered_load_and_the_held_back_days():
    circuit = Circuit(np.array([-1, 0, 0, 0, 0]), np.full((2, 5), 0.1), np.full(2, 0.5), 1, np.arange(1, 5))
    phase, later, steady = np.array([0, 0, 1, 2]), np.arange(40) >= 20, np.ones((4, 40), complex)
    uneven = steady * np.array([[10], [10], [1], [1]])

    def plan(current, unknown):
        return rephasing.plan(circuit, phase, np.ones(4, bool), current, np.full(4, unknown), later)

    assert plan(uneven, 0)
    assert not plan(uneven, 1)
    assert not plan(np.where(later, steady * np.array([[5], [5], [10], [10]]), uneven), 0)


def test_the_patterns_span_a_line_of_any_geometry():
    """Carson's equations for A, B, C and a thin neutral on a crossarm, with the neutral folded in."""
    metres = np.array([0, 0.4, 1.1, 1.5])
    z = np.diag([0.3, 0.3, 0.3, 0.5]) + 0.049 + 0.063j * np.log(930 / np.maximum(abs(metres - metres[:, None]), 0.004))
    folded = z[:3, :3] - z[:3, 3:] - z[3:, :3] + z[3, 3]
    basis = np.hstack([PATTERNS.real.reshape(8, 9), PATTERNS.imag.reshape(8, 9)]).T
    weights = np.linalg.lstsq(basis, np.r_[folded.real.flat, folded.imag.flat])[0]
    ohm = weights[:, None]
    circuit = UnequalCircuit(np.array([-1]), ohm[:2], np.full(2, 0.5), 1, np.zeros(1, int), own_ohm=ohm[2:])
    np.testing.assert_allclose(matrices_ohm(circuit)[0], folded, atol=1e-6)


def test_the_slope_of_the_impedances_is_their_derivative():
    rng = np.random.default_rng(0)
    circuit = UnequalCircuit(np.array([-1, 0, 1, 1, 0]), np.ones((2, 5)), np.full(2, 0.5), 1, np.arange(2, 5))
    unknowns = Unknowns(circuit, np.array([0, 1]))
    values = rng.uniform(0.05, 0.3, len(unknowns.values))
    here, step = Unknowns(unknowns.circuit_at(values), unknowns.shared), 1e-6 * rng.normal(size=len(values))
    change = pattern_ohm(here.circuit_at(values + step)) - pattern_ohm(here.circuit)
    np.testing.assert_allclose(here.slope @ step, change.ravel(), atol=1e-10)
