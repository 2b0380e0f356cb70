"""The MV simulator's further plant, and the faults of its books."""

from dataclasses import replace

import numpy as np
import opendssdirect as dss
import pandas as pd
import pytest

from voltprint.io.network.books import read_network
from voltprint.model.notes import InputError
from voltprint.simulate import FeederSpec, simulate_feeder
from voltprint.simulate.feeder_spec import PLANT

ERRORS = ("gain_error", "noise", "resolution", "gap_share", "spike", "zero_share")
PLAIN = FeederSpec(
    transformers=16,
    days=2,
    future_days=0,
    interval_minutes=60,
    primary_meters=True,
    thermal=False,
    **{name: 0 for name in vars(FeederSpec()) if any(error in name for error in ERRORS)},
)
KINDS = {"rings": 1, "open_ties": 2, "regulators": 2, "on_load_tap_changers": 3, "cable_share": 0.7}
KINDS |= {"fixed_capacitors": 1, "switched_capacitors": 2, "mv_customers": 1, "mv_generators": 2}
FULL = replace(PLAIN, **KINDS)
FAULTS = {"wrong_buses": 1, "wrong_feeders": 1, "swapped_heads": 1, "moved_open_points": 1, "unit_slips": 1}


def in_opendss(network):
    """The bus voltages, and the power into each line, from OpenDSS's own models of the plant."""
    kv, script = network.buses.nominal_v / 1e3, ["Clear", "Set DefaultBaseFrequency=50", "New Circuit.c enabled=no"]
    for row, one in network.sources.iterrows():
        script += [f"New Vsource.s{row} bus1=b{one.bus} basekv={one.a_v * 3**0.5 / 1e3} r1=0 r0=0 x1=1e-6 x0=1e-6"]
    for row, one in network.lines[network.lines.in_service].iterrows():
        z = f"r1={one.r_ohm} x1={one.x_ohm + 1e-6} r0=1 x0=1 b1={1e6 * one.charging_siemens} b0=0"
        script += [f"New Line.l{row} bus1=b{one.from_bus} bus2=b{one.to_bus} {z}"]
    for row, one in network.transformers.iterrows():
        turns, percent = 1 + one.tap_percent / 100, 1e5 * one.kva / one.hv_v**2
        core = turns**2 / complex(one.g_siemens, -one.b_siemens)
        script += [
            f"New Transformer.t{row} buses=[b{one.hv_bus} b{one.lv_bus}] kvs=[{one.hv_v / 1e3} {one.lv_v / 1e3}] "
            f"kvas=[{one.kva} {one.kva}] taps=[{turns} 1] %loadloss={percent * one.r_ohm} xhl={percent * one.x_ohm} "
            "ppm_antifloat=0",
            f"New Reactor.t{row} bus1=b{one.hv_bus} r={core.real} x={core.imag}",
        ]
    for row, one in network.shunts[network.shunts.steps_on > 0].iterrows():
        script += [f"New Capacitor.c{row} bus1=b{one.bus} kv=10 kvar={-1e5 * one.b_siemens * one.steps_on}"]
    for row, one in network.loads.iterrows():
        power = f"kw={one.p_w / 1e3} kvar={one.q_var / 1e3} vminpu=0.5 vmaxpu=2"
        script += [f"New Load.d{row} bus1=b{one.bus} kv={kv[one.bus]} {power}"]
    dss.Text.Commands([*script, "Set Tolerance=1e-9 MaxIterations=100", "Solve"])
    assert dss.Solution.Converged()
    volts, power = {}, {}
    for row, name in network.buses.id.items():
        dss.Circuit.SetActiveBus(f"b{row}")
        volts[name] = dss.Bus.VMagAngle()[0] * 3**0.5
    for line in dss.Lines:
        power[network.buses.id[network.lines.from_bus[int(line.Name()[1:])]]] = 3e3 * np.array(
            dss.CktElement.Powers()[:2]
        )
    return volts, power


@pytest.mark.parametrize(("sources", "feeders", "seed"), [(1, 1, 0), (1, 2, 1), (2, 1, 2), (2, 2, 3)])
def test_the_meters_read_what_opendss_solves(sources, feeders, seed):
    made = simulate_feeder(replace(FULL, sources=sources, feeders=feeders, **FAULTS), seed)
    volts, power = in_opendss(true := made.true_network)
    hv_bus = dict(zip(true.transformers.id, true.buses.id[true.transformers.hv_bus], strict=True))
    last = made.readings[made.readings.timestamp == made.readings.timestamp.max()].merge(made.records)
    assert (last.role == "source").sum() == sources * feeders
    for one in last.itertuples():
        unit = one.meter.split("-")[0]
        assert one.voltage == pytest.approx(
            volts[{"head": unit, "primary": hv_bus.get(unit)}.get(one.role, one.bus)], 1e-6
        )
        if one.role == "source":
            assert [1e3 * one.p_kw, 1e3 * one.q_kvar] == pytest.approx(power[one.bus], abs=20)


@pytest.fixture(scope="module")
def full():
    return simulate_feeder(FULL, 1)


def test_controls_hold_their_voltages_and_follow_the_vars(full):
    moves = (full.true_positions.diff()[1:] != 0).sum()
    assert (moves[["VR01", "C02", "C03"]] >= 2).all()
    assert moves["C01"] == 0
    on_load = full.transformers.transformer[full.transformers.tap_step_percent == 1.5]
    assert set(moves[moves > 0].filter(like="T").index) <= set(on_load)
    assert moves[on_load].sum() > 0
    assert (full.readings.voltage[full.readings.meter.isin(on_load + "-head")] / 400 - 1).abs().max() < 0.012
    assert full.readings.p_kw[full.readings.meter.isin(["G01", "G02"])].max() <= 0


def test_further_plant_leaves_the_feeder_alone(full):
    truth = simulate_feeder(PLAIN, 1).truth.query("parameter == 'x_ohm' and element < 'T'").set_index("element")
    assert full.truth.query("parameter == 'x_ohm'").set_index("element").value[truth.index].equals(truth.value)


@pytest.mark.parametrize("sources", [1, 2])
def test_the_tables_are_read_as_the_network(sources):
    made = simulate_feeder(replace(FULL, sources=sources, feeders=2))
    read = read_network((made.lines, made.transformers, made.capacitors), None, []).network
    for name, table in replace(read, loads=read_network(made.network, None, []).network.loads).tables.items():
        pd.testing.assert_frame_equal(table, made.network.tables[name])
    assert list(made.network.loads.id) == ["M01", "G01", "G02"]


def test_unbooked_plant_is_there_but_not_in_the_books(full):
    made, plain = simulate_feeder(replace(FULL, unbooked=PLANT), 1), simulate_feeder(PLAIN, 1)
    pd.testing.assert_frame_equal(made.lines.drop(columns="closed"), plain.lines)
    assert (len(made.network.transformers), len(made.network.shunts), len(made.network.loads)) == (16, 0, 0)
    assert (made.transformers.tap_step_percent == 0).sum() == 3
    assert "customer" not in set(made.records.role)
    np.testing.assert_array_equal(made.measurements.voltage_v[:-3], full.measurements.voltage_v[:-3])
    assert set(made.truth.element[made.truth.booked.isna()]) == {"RING01", "TIE01", "TIE02", "VR01", "VR02"}


@pytest.mark.parametrize("feeders", [1, 2])
def test_each_fault_is_as_listed(feeders):
    made = simulate_feeder(replace(PLAIN, feeders=feeders, open_ties=1, **FAULTS), 4)
    faults, true = made.faults.set_index("kind"), made.true_network
    units = made.transformers.assign(true=true.buses.id[true.transformers.hv_bus].to_numpy()).query("hv_bus != true")
    listed = faults.loc[["wrong_bus", "wrong_feeder"]].sort_values("element")
    assert units[["transformer", "hv_bus", "true"]].to_numpy().tolist() == listed.to_numpy().tolist()
    assert (faults.true["wrong_feeder"] == "elsewhere") == (feeders == 1)
    swapped = faults.loc["swapped_heads"]
    assert list(made.records.set_index("meter").transformer[swapped.element]) == list(swapped.booked)
    assert list(made.lines.line[~made.lines.closed]) == [faults.booked["moved_open_point"]]
    assert list(true.lines.id[~true.lines.in_service]) == [faults.true["moved_open_point"]]
    slipped = made.truth[made.truth.element == faults.element["unit_slip"]].iloc[1]
    assert slipped.booked / slipped.value == pytest.approx(float(faults.booked["unit_slip"]), rel=0.6)


def test_campaigns_lie_months_apart():
    made = simulate_feeder(replace(PLAIN, days=6, future_days=1, campaigns=3))
    steps = made.true_positions.index.to_series().diff().value_counts()
    assert steps.to_dict() == {pd.Timedelta(hours=1): 165, pd.Timedelta(days=60, hours=1): 2}


def test_a_feeder_of_300_transformers_has_a_usual_drop():
    voltage_v = simulate_feeder(replace(PLAIN, transformers=300, days=1), 1).measurements.voltage_v
    assert 0.02 < np.max(1 - voltage_v[301:] / voltage_v[0]) < 0.06


@pytest.mark.parametrize(
    "fields",
    [{"rings": 500}, {"regulators": 50}, {"swapped_heads": 9}, {"unbooked": "rings"}, {"moved_open_points": 1}],
)
def test_too_much_is_refused_by_name(fields):
    with pytest.raises(InputError, match=f"FeederSpec.{next(iter(fields))} "):
        simulate_feeder(replace(PLAIN, **fields))
