"""The power flow against OpenDSS, which is given real neutrals, delta loads and centre-tapped windings."""

from dataclasses import replace

import numpy as np
import opendssdirect as dss
import pytest

from voltprint.simulate import SPLIT_PHASE, FailingNeutral, TownSpec
from voltprint.simulate.circuit import list_loads, load_kva
from voltprint.simulate.demand import draw_demand
from voltprint.simulate.layout import lay_out_grid
from voltprint.simulate.neutrals import nodes_beyond, plan_neutrals
from voltprint.simulate.power_flow import list_points, solve_flow
from voltprint.simulate.supply import draw_supply

SMALL = TownSpec(transformers=4, homes=(8, 20), three_phase_share=0.3, days=0.8, business_load_share=0.1)
SPLIT = replace(SPLIT_PHASE, transformers=8, three_phase_transformers=2, days=0.8, two_phase_pole_share=0.5)
TOWNS = {
    "delta": replace(SMALL, delta_share=0.75, tied_pairs=1),
    "line to line": replace(SMALL, line_to_line_share=0.5, parallel_pairs=1, tied_pairs=1),
    "two-phase poles": replace(SMALL, pole_transformers=True, three_phase_share=0, two_phase_pole_share=0.5),
    "split phase": replace(SPLIT, half_voltage_share=0.2, leg_meter_share=0.4, business_load_share=0.1),
}
WIRE = {"A": 1, "B": 2, "C": 3, "1": 1, "2": 2, "N": 4}


def bus(grid, node, conductors):
    """Each LV network's neutral is earthed once, at a transformer. On the MV side it is part of the lines' matrices."""
    earthed = grid.nodes.kind[node] not in ("main", "service") and node not in grid.failing_neutrals
    earthed &= grid.nodes.transformer[node] not in set(grid.nodes.transformer[grid.ties.to_node])
    return f"n{node}." + ".".join(str(0 if earthed and name == "N" else WIRE[name]) for name in conductors)


def cable(grid, name, start, end, row):
    phase, neutral = complex(row.phase_r_ohm, row.phase_x_ohm), complex(row.neutral_r_ohm, row.neutral_x_ohm)
    neutral += grid.failing_neutrals.get(end, 0)
    wires, z = ("ABC", phase * np.eye(3) + neutral) if row.kind == "mv" else ("ABCN", np.diag([phase] * 3 + [neutral]))
    if grid.nodes.transformer[end] in set(grid.transformers.query("secondary == 'delta'").transformer):
        wires, z = "ABC", phase * np.eye(3)
    r, x, c = ("|".join(" ".join(map(str, line)) for line in part) for part in (z.real, z.imag, 0 * z.real))
    ends = f"bus1={bus(grid, start, wires)} bus2={bus(grid, end, wires)}"
    return f"new line.{name} phases={len(wires)} {ends} length=1 rmatrix=[{r}] xmatrix=[{x}] cmatrix=[{c}]"


def transformer(grid, unit):
    r, x = unit.ukr_percent, np.sqrt(unit.uk_percent**2 - unit.ukr_percent**2)
    mv, lv, kv, high_kv = f"n{unit.mv_node}", f"n{unit.lv_node}", unit.phase_v / 1000, 10 + unit.tap_percent / 10
    if unit.phase == "ABC":
        primary = "delta leadlag=lead" if unit.vector_group[0] == "D" else "wye"
        lv = bus(replace(grid, failing_neutrals={}), unit.lv_node, "ABCN")
        shape = f"phases=3 buses=[{mv} {lv}] kvs=[{high_kv} {kv * 3**0.5}] wdg=1 conn={primary}"
    else:
        mv = bus(grid, unit.mv_node, (unit.phase + "N")[:2])
        high_kv /= 3**0.5 if len(unit.phase) == 1 else 1
        shape = f"phases=1 buses=[{mv} {lv}.{WIRE[unit.phase[0]]}.0] kvs=[{high_kv} {kv}]"
    impedance = f"xhl={x} %loadloss={r}"
    if unit.secondary == "split":
        shape = f"phases=1 windings=3 buses=[{mv} {lv}.1.0 {lv}.0.2] kvs=[{high_kv} {kv / 2} {kv / 2}]"
        impedance = f"xhl={1.2 * x} xht={1.2 * x} xlt={0.8 * x} %rs=[{r / 2} {r} {r}]"
    ratings = " ".join([str(unit.rated_kva)] * (3 if unit.secondary == "split" else 2))
    return f"new transformer.{unit.transformer} {shape} kvas=[{ratings}] {impedance}"


def solve_in_opendss(grid, demand, supply, more=()):
    r, x = np.array([0.15, 1]) * 10_000**2 / 150e6 / np.hypot(0.15, 1)
    lines = grid.nodes[grid.nodes.kind.isin(["mv", "main", "service"])]
    script = [
        "clear",
        f"new circuit.town bus1=n0 basekv=10 pu={supply.source_pu[0, 0]} r1={r} x1={x} r0={r} x0={x}",
        *(cable(grid, f"c{row.Index}", row.parent, row.Index, row) for row in lines.itertuples()),
        *(cable(grid, f"t{row.Index}", row.from_node, row.to_node, row) for row in grid.ties.itertuples()),
        *(transformer(grid, unit) for unit in grid.transformers.itertuples()),
    ]
    for load, kva in zip(list_loads(grid, demand, supply).itertuples(), load_kva(demand, supply)[:, 0], strict=True):
        kv = 0.23 if grid.nodes.transformer[load.node] else 5.8
        place = f"phases=1 bus1={bus(grid, load.node, load.across)} kv={kv} vminpu=0.1 vlowpu=0.05 vmaxpu=2"
        script.append(f"new load.l{load.Index} {place} kw={kva.real} kvar={kva.imag}")
    for command in [*script, *more, "set tolerance=1e-8 maxiterations=200", "solve"]:
        dss.Text.Command(command)
    assert dss.Solution.Converged()
    return dict(zip(dss.Circuit.AllNodeNames(), np.array(dss.Circuit.AllBusVolts()).view(complex), strict=True))


@pytest.mark.parametrize("spec", TOWNS.values(), ids=TOWNS)
def test_voltages_and_head_powers_match_at_the_evening_peak(spec):
    rng = np.random.default_rng(2)
    grid, evening = lay_out_grid(spec, rng), slice(-1, None)
    demand, supply = draw_demand(spec, grid, rng).during(evening), draw_supply(spec, grid, rng).during(evening)
    flow = solve_flow(grid, demand, supply)
    volts = solve_in_opendss(grid, demand, supply)

    def to_earth(node, conductor):
        return 0 if (name := bus(grid, node, conductor)).endswith(".0") else volts[name]

    expected_v = [abs(to_earth(p.node, p.across[0]) - to_earth(p.node, p.across[1])) for p in flow.points.itertuples()]
    np.testing.assert_allclose(flow.voltage_v[0], expected_v, atol=0.01)
    for name in grid.transformers.transformer:
        dss.Circuit.SetActiveElement(f"transformer.{name}")
        secondary_kw = -sum(dss.CktElement.TotalPowers()[2::2])
        assert flow.p_kw[0, flow.points.meter == f"{name}-head"].sum() == pytest.approx(secondary_kw, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "place", "ohm"),
    [
        ("star", "main", 1),
        ("star", "star point", 0.3),
        ("star", "service", 500),
        ("split", "service", 2),
    ],
)
def test_a_failing_neutral_matches_an_explicit_one_with_loads_of_constant_impedance(kind, place, ohm):
    spec = SMALL if kind == "star" else replace(SPLIT, leg_meter_share=1, half_voltage_share=0, network_meter_share=0)
    spec = replace(spec, pv_share=0, failing_neutrals=(FailingNeutral(place=place, ohm=ohm),))
    rng = np.random.default_rng(2)
    sound, evening = lay_out_grid(spec, rng), slice(-1, None)
    demand, supply = draw_demand(spec, sound, rng).during(evening), draw_supply(spec, sound, rng).during(evening)
    node = plan_neutrals(spec, sound, list_points(sound), rng)[0].node
    grid = replace(sound, failing_neutrals={node: ohm})

    def across(grid, volts, rows):
        ends = [[bus(grid, row.node, wire) for wire in row.across] for row in rows.itertuples()]
        return np.array([abs(volts.get(first, 0) - volts.get(second, 0)) for first, second in ends])

    loads = list_loads(grid, demand, supply)
    loads = loads[loads.node.isin(nodes_beyond(grid, node))]
    sound_v = across(sound, solve_in_opendss(sound, demand, supply), loads)
    more = [f"edit load.l{k} model=2 kv={volts / 1000}" for k, volts in zip(loads.index, sound_v, strict=True)]
    more += [f"new reactor.star phases=1 bus1=n{node}.4 bus2=n{node}.0 r={ohm} x=0"] * (place == "star point")
    flow = solve_flow(grid, demand, supply)
    expected_v = across(grid, solve_in_opendss(grid, demand, supply, more), flow.points)
    assert np.abs(flow.voltage_v - solve_flow(sound, demand, supply).voltage_v).max() > 0.5
    np.testing.assert_allclose(flow.voltage_v[0], expected_v, atol=0.05)
