"""The solved voltages and powers against circuit laws worked out by hand."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from voltprint.model.notes import InputError
from voltprint.simulate import TownSpec, simulate_town
from voltprint.simulate.demand import Demand
from voltprint.simulate.layout import lay_out_grid
from voltprint.simulate.power_flow import solve_flow
from voltprint.simulate.supply import Supply

EXACT = TownSpec(
    transformers=2,
    homes=(12, 20),
    days=1,
    interval_minutes=5,
    reports_power=True,
    gain_error_percent=0,
    noise_v=0,
    resolution_v=0,
    gap_share=0,
)
POLES = replace(EXACT, transformers=6, homes=(2, 5), pole_transformers=True, three_phase_share=0)


@cache
def grid_of(spec):
    return lay_out_grid(spec, np.random.default_rng(1))


def one_home_on(spec, p_kw, q_kvar):
    """A grid at 1 pu, solved with no load and then with the first channel's load alone."""
    grid = grid_of(spec)
    switch = np.zeros((2, len(grid.channels)))
    switch[1, 0] = 1
    nothing = np.zeros((2, 0, 3))
    supply = Supply(np.ones((2, 1)), np.array([], dtype=int), nothing, nothing, np.zeros((2, 0), bool))
    flow = solve_flow(grid, Demand(p_kw * switch, q_kvar * switch), supply)
    return grid, flow.points.assign(idle_v=flow.voltage_v[0], loaded_v=flow.voltage_v[1], p_kw=flow.p_kw[1])


@pytest.mark.parametrize("spec", [EXACT, POLES])
@pytest.mark.parametrize(("p_kw", "q_kvar"), [(5, 0), (0, 4), (-3, 1)])
def test_drop_and_loss_follow_the_true_loop_impedance(spec, p_kw, q_kvar):
    grid, points = one_home_on(spec, p_kw, q_kvar)
    home = points.iloc[0]
    head = points.query("role == 'head' and transformer == @home.transformer and phase == @home.phase").iloc[0]
    loop_ohm = complex(*grid.nodes.loc[home.node, ["loop_r_ohm", "loop_x_ohm"]])
    current_a = 1000 * complex(p_kw, -q_kvar) / home.loaded_v
    assert head.loaded_v == pytest.approx(abs(home.loaded_v + loop_ohm * current_a), abs=0.003)
    assert head.p_kw - p_kw == pytest.approx(abs(current_a) ** 2 * loop_ohm.real / 1000, abs=0.001)


def test_unequal_mains_give_each_phase_its_own_loop_reactance():
    """In a row A, B, C, N, the loop of A is three times as wide as that of C: X differs by 2 f μ0 ln 3 a kilometre."""
    spec = replace(EXACT, transformers=1, homes=(1, 1), days=0.01, trunk_m=(500, 500), unequal_mains=True)
    towns = [simulate_town(spec, rephased={"M01": phase}) for phase in "AC"]
    assert towns[0].truth.loop_x_ohm[0] - towns[1].truth.loop_x_ohm[0] == pytest.approx(0.069, abs=1e-4)
    for town in towns:
        true, at_home = town.truth.iloc[0], town.readings.query("meter == 'M01'").iloc[0]
        head = town.readings[town.readings.channel == {"A": "L1", "C": "L3"}[true.phase]].iloc[0]
        drop_v = complex(true.loop_r_ohm, true.loop_x_ohm) * complex(at_home.p_kw, -at_home.q_kvar) / at_home.voltage
        assert head.voltage == pytest.approx(abs(at_home.voltage + 1000 * drop_v), abs=0.004)


@pytest.mark.parametrize("unequal", [False, True])
def test_only_unequal_mv_lines_unbalance_a_balanced_load(unequal):
    """Currents I_j induce j f μ0 Σ I_j ln d_ij volts a kilometre in wire i, the neutral included."""
    spec = replace(POLES, transformers=1, three_phase_transformers=1, mv_span_m=(2000, 2000), unequal_mv_lines=unequal)
    grid = grid_of(spec)
    idle, load_kw = np.zeros((1, len(grid.channels))), np.full((1, 1, 3), 400.0)
    supply = Supply(np.ones((1, 1)), grid.nodes_of("mv"), load_kw, 0 * load_kw, np.zeros((1, 0), bool))
    head_v = solve_flow(grid, Demand(idle, idle), supply).voltage_v[0, -3:]
    mv_v = 10_000 / np.sqrt(3)
    phasor = np.exp(-2j * np.pi / 3 * np.arange(3))
    distance_m = np.array([[1, 0.75, 2.1], [0.75, 1, 1.35], [2.1, 1.35, 1], [1.697, 1.282, 1.5]])
    induced_v = 2 * 0.0628j * np.log(distance_m) @ phasor * 400e3 / mv_v
    lift_v = ((induced_v[:3] - induced_v[3]) / phasor).real
    lift_v -= lift_v.mean()
    np.testing.assert_allclose(head_v - head_v.mean(), unequal * lift_v * 230 / mv_v, atol=0.02)


def test_business_load_passes_the_head_but_is_no_loss():
    plain, busy = (simulate_town(replace(EXACT, business_load_share=share)) for share in (0, 0.2))
    added_kw = (busy.readings.p_kw - plain.readings.p_kw).sum() / EXACT.intervals
    assert added_kw == pytest.approx(0.2 * busy.grid.transformers.rated_kva.sum(), rel=0.15)
    np.testing.assert_allclose(busy.losses.loss_kwh, plain.losses.loss_kwh, rtol=0.08)


def test_the_neutral_lifts_the_other_phases_of_a_feeder():
    grid, points = one_home_on(replace(EXACT, trunk_m=(200, 200)), 5, 0)
    points = points.join(grid.nodes["feeder"], on="node")
    neighbours = points[points.feeder == points.feeder[0]]
    rises = neighbours.loaded_v > neighbours.idle_v
    assert rises.any()
    assert rises.equals(neighbours.phase != points.phase[0])


def test_idle_voltage_follows_the_tap():
    grid, points = one_home_on(replace(EXACT, off_nominal_tap_share=1), 1, 0)
    tap_percent = points.transformer.map(grid.transformers.set_index("transformer").tap_percent)
    assert (tap_percent.abs() == 2.5).all()
    np.testing.assert_allclose(points.idle_v, 230 / (1 + tap_percent / 100), atol=0.01)


def test_a_pole_transformer_sags_by_its_own_rating():
    grid, points = one_home_on(POLES, 5, 0)
    unit = grid.transformers.set_index("transformer").loc[points.transformer[0]]
    head = points.query("role == 'head' and transformer == @unit.name").iloc[0]
    assert 100 * (1 - head.loaded_v / head.idle_v) == pytest.approx(unit.ukr_percent * 5 / unit.rated_kva, rel=0.15)


@pytest.mark.parametrize("spec", [EXACT, POLES])
def test_heads_supply_the_homes_plus_small_losses(spec):
    town = simulate_town(spec, seed=2)
    readings = town.readings.astype({"meter": str}).merge(town.records[["meter", "role"]])
    homes = town.truth.drop_duplicates("meter").set_index("meter").transformer
    heads = town.records.query("role == 'head'").set_index("meter").transformer
    readings["transformer"] = readings.meter.map({**homes, **heads})
    power_kw = readings.pivot_table("p_kw", ["transformer", "timestamp"], "role", aggfunc="sum")
    loss_kw = power_kw["head"] - power_kw["customer"]
    assert loss_kw.min() > -0.01  # rounding to whole watts
    assert 0.001 < loss_kw.sum() / power_kw["head"].sum() < 0.05


def test_an_overloaded_grid_is_refused():
    with pytest.raises(InputError, match="cannot carry its load"):
        simulate_town(replace(EXACT, days=0.02, trunk_m=(90_000, 90_000), demand_scale=20))
