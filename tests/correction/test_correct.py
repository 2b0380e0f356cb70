from dataclasses import replace

import numpy as np
import pandapower.networks
import pandas as pd
import pytest

import voltprint
from voltprint.correction import parts
from voltprint.correction.residuals import Observed, Residuals
from voltprint.correction.switches import find_switches
from voltprint.impedance.corrected import UNUSED, Channels
from voltprint.impedance.multiphase_flow import multiphase_power_flow
from voltprint.io.network.any_model import read_user_model
from voltprint.model.multiphase import Edit, Property
from voltprint.model.supply_tree import SupplyTree
from voltprint.simulate import MISBOOKED, ModelSpec, simulate_model, write_example_model

RIGHT = ModelSpec(days=3)
WRONG = replace(MISBOOKED, days=3, wrong_laterals=0)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return read_user_model(write_example_model(tmp_path_factory.mktemp("true")), [])


@pytest.fixture(scope="module")
def misbooked(example, tmp_path_factory):
    made = simulate_model(example, WRONG, seed=2)
    return made, made.save(tmp_path_factory.mktemp("given"))


def connections(model):
    tree = SupplyTree(model.multiphase)
    return {
        name: (tree.supplier(*one.terminal), tree.phase_name(*one.terminal)) for name, one in tree.model.loads.items()
    }


def settings(model):
    elements = model.multiphase.elements
    return {name: (one.closed, round(one.plate.tap, 4) if one.plate else None) for name, one in elements.items()}


def test_planted_errors_are_put_right(example, misbooked):
    made, master = misbooked
    result = voltprint.correct(made.readings, network=master)
    assert connections(made.booked) != connections(example)
    assert connections(result.network) == connections(example)
    assert settings(result.network) == settings(example)
    assert result.proof.after.varying_v < result.proof.before.varying_v / 2
    fitted = result.model_changes.query("applied and property == 'length'").merge(
        made.errors, on=["element", "property"]
    )
    assert fitted.true.astype(float).between(fitted.low, fitted.high).mean() > 0.8


def test_a_right_model_keeps_its_connections_switches_and_taps(example, tmp_path):
    made = simulate_model(example, RIGHT, seed=3)
    result = voltprint.correct(made.readings, network=made.save(tmp_path))
    assert connections(result.network) == connections(example)
    assert settings(result.network) == settings(example)
    assert result.model_changes.applied.sum() <= 3


def test_nothing_is_changed_if_the_held_back_days_favour_the_old_model(misbooked):
    made, master = misbooked
    as_booked = simulate_model(made.booked, RIGHT, seed=2).readings
    since = made.readings.timestamp.quantile(0.8)
    readings = pd.concat([made.readings[made.readings.timestamp < since], as_booked[as_booked.timestamp >= since]])
    result = voltprint.correct(readings, network=master)
    assert len(result.model_changes)
    assert not result.model_changes.applied.any()
    assert result.network.contents() == made.booked.contents()
    assert any("nothing was changed" in str(note) for note in result.notes)


def test_without_power_only_connections_and_taps_change(example, misbooked):
    made, master = misbooked
    result = voltprint.correct(made.readings.drop(columns=["p_kw", "q_kvar"]), network=master)
    assert {*result.model_changes.query("applied").property} <= {"bus1", "bus2", "tap"}
    true, booked, found = (connections(model) for model in (example, made.booked, result.network))
    still_wrong = {name for name in true if found[name] != true[name]}
    assert still_wrong < {name for name in true if booked[name] != true[name]}


def test_a_load_with_no_meter_and_a_meter_with_no_load_are_named(example, misbooked):
    made, master = misbooked
    result = voltprint.correct(made.readings.astype({"meter": str}).replace({"meter": {"M007": "X1"}}), network=master)
    notes = [str(note) for note in result.notes]
    assert any("no load" in note and "X1" in note for note in notes)
    assert any("No meter" in note and "M007" in note for note in notes)
    assert connections(result.network)["Load.M007"] == connections(made.booked)["Load.M007"]


def test_meters_that_match_no_load_are_refused(misbooked):
    made, master = misbooked
    with pytest.raises(voltprint.InputError, match="column 'load'"):
        voltprint.correct(made.readings.assign(meter="X" + made.readings.meter.astype(str)), network=master)


@pytest.mark.parametrize("most", [20, 45, 100])
def test_parts_hold_every_load_once_and_keep_it_supplied(example, monkeypatch, most):
    monkeypatch.setattr(parts, "MOST_LOADS", most)
    whole = SupplyTree(example.multiphase)
    trees = [SupplyTree(part.model) for part in parts.parts_of(whole)]
    assert sorted(name for tree in trees for name in tree.model.loads) == sorted(whole.model.loads)
    for tree in trees:
        assert all(tree.supplier(*one.terminal) == whole.supplier(*one.terminal) for one in tree.model.loads.values())


def test_a_model_in_small_parts_is_improved_and_no_right_tap_is_spoiled(example, misbooked, monkeypatch):
    made, master = misbooked
    monkeypatch.setattr(parts, "MOST_LOADS", 70)
    result = voltprint.correct(made.readings, network=master)
    assert result.run["parts"]["count"] > 1
    assert len(result.assignments) == len(made.truth)
    assert result.proof.after.varying_v < result.proof.before.varying_v / 2
    true, booked, found = (settings(model) for model in (example, made.booked, result.network))
    assert all(found[name] in (true[name], booked[name]) for name in true)


@pytest.mark.filterwarnings("ignore:tap_dependency_table")
def test_an_open_point_between_two_substations_is_found_at_either_end_of_its_line():
    true = read_user_model(pandapower.networks.mv_oberrhein(), []).multiphase
    booked = true.edited([Edit(f"switch.Switch {k}", Property.CLOSED, k == 34) for k in (34, 35)])
    rng, names = np.random.default_rng(0), np.array([name for name in true.loads if name.startswith("load")], object)
    true, booked = (replace(one, loads={name: one.loads[name] for name in names}) for one in (true, booked))
    power = rng.uniform(2e4, 2e5, (len(names), 100)) * (1 + 0.3j)
    volts = multiphase_power_flow(true, np.repeat(power / 3, 3, axis=0), rng.normal(1, 0.005, 100))[::3]
    reads = np.full((len(names), 3, 2), UNUSED)
    reads[:, 0] = true.loads[names[0]].across[0]
    blank, draws = np.full(len(names), "", object), np.ones((len(names), 3), bool)
    channels = Channels(names, blank, names, np.zeros(len(names), int), reads, draws)
    observed = Observed(channels, volts * rng.normal(1, 1e-4, volts.shape), power)
    [change] = find_switches(booked, observed)
    assert change.applied
    assert "Switch 33" in change.evidence
    assert "Switch 34" in change.evidence
    assert np.median(Residuals(booked.edited(change.edits), observed).noise) < 1.2e-4
    assert find_switches(true, observed) == []


def test_a_pandapower_net_keeps_its_tables_indexes_and_names():
    true = read_user_model(pandapower.networks.create_cigre_network_lv(), [])
    booked = true.with_edits([Edit("line.Line R3-R4", Property.LENGTH, 3.0)])
    rng, times = np.random.default_rng(0), pd.date_range("2025-03-01", periods=80, freq="15min")
    loads = true.multiphase.loads
    power = np.array([[one.power_va] for one in loads.values()]) * rng.uniform(0.1, 0.6, (len(loads), 80))
    volts = multiphase_power_flow(true.multiphase, np.repeat(power / 3, 3, axis=0), rng.normal(1, 0.005, 80))[::3]
    columns = {
        "voltage": volts + rng.normal(0, 0.05, volts.shape),
        "p_kw": power.real / 1e3,
        "q_kvar": power.imag / 1e3,
    }
    index = pd.MultiIndex.from_product([true.net.load.name, times], names=["meter", "timestamp"])
    readings = pd.DataFrame({name: own.ravel() for name, own in columns.items()}, index).reset_index()
    net = voltprint.correct(readings, network=booked.net).network.net
    assert np.allclose(net.line.length_km, true.net.line.length_km, rtol=0.1)
    for name in ("bus", "load", "trafo", "switch"):
        pd.testing.assert_frame_equal(net[name], true.net[name])
    assert net.line.name.equals(true.net.line.name)
