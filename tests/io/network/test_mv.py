from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from voltprint import calibrate, export
from voltprint.impedance.mv_flow import mv_power_flow
from voltprint.impedance.mv_model import TapChange, Taps
from voltprint.simulate import FeederSpec, simulate_feeder

STORED = Path(__file__).parents[2] / "api"
SPEC = FeederSpec(transformers=5, unmetered=1, days=4, interval_minutes=60, zero_impedance_share=0.3)


@pytest.fixture(scope="module")
def mv():
    return simulate_feeder(SPEC, seed=2)


def run(mv, readings, **options):
    return calibrate(readings, mv.records, (mv.lines, mv.transformers), **options)


@pytest.fixture(scope="module")
def result(mv):
    return run(mv, mv.readings)


def at_peak(one):
    given = one.fitted.estimates.value, one.peak.zone_v, one.peak.power_va
    return mv_power_flow(one.feeder, *(own[..., None] for own in given), steps_on=one.peak.steps_on[:, None])


def check(model, found):
    """The tool's voltage on each transformer's LV side, and its supply, are those of our own power flow."""
    books, supplied_va = model.books, 0
    lv_bus = dict(zip(books.transformers.id, books.buses.id[books.transformers.lv_bus], strict=True))
    for one in model.feeders:
        feeder, real = one.feeder, ~one.feeder.is_customer
        flow = at_peak(one)
        turns = feeder.hv_v / feeder.lv_v * (1 + one.fitted.taps.last / 100)
        theirs = np.array([found.voltage_v["bus", lv_bus[name], ""] for name in feeder.name[feeder.lines :][real]])
        assert theirs * 3**0.5 == pytest.approx(np.tile((flow.voltage[feeder.lines :] / turns[:, None])[real], 3), 1e-5)
        supplied_va += complex(*flow.source_power[:, 0])
    assert found.source_va == pytest.approx(supplied_va, rel=1e-4)


@pytest.fixture(scope="module")
def with_plant():
    plant = {"rings": 1, "open_ties": 1, "regulators": 1, "switched_capacitors": 1, "mv_generators": 1}
    made = simulate_feeder(replace(SPEC, transformers=10, days=2, sources=2, cable_share=0.5, **plant), seed=1)
    return calibrate(made.readings, made.records, made.network, regimes=False)


def test_further_plant_matches_ours(with_plant, tool, solved):
    check(with_plant.model, solved(export(with_plant, tool)))


def test_voltages_and_supply_match_ours(result, tool, solved):
    exported = export(result, tool)
    check(result.model, solved(exported))
    assert exported.notes == []


def test_last_taps_between_steps_and_zero_impedances(result, tool, solved):
    model, [one] = result.model, result.model.feeders
    taps = Taps(np.array([0, 1.3, -7.5, 0, -2.5]), (TapChange(0, model.end, 5.0),))
    value = one.fitted.estimates.value.copy()
    value[:, 0], value[1, 1], value[2:, -1], value[3, -2], value[2, -3] = 0, 0, 0, 0, 0
    fitted = replace(one.fitted, taps=taps, estimates=replace(one.fitted.estimates, value=value))
    books = replace(model.books, transformers=model.books.transformers.assign(tap_step_percent=[2.5, 2.5, 2.5, 0, 0]))
    model = replace(model, feeders=(replace(one, fitted=fitted),), books=books)
    check(model, solved(export(SimpleNamespace(model=model), tool)))


def test_the_peak_is_the_sources_and_includes_unmetered_load(mv, result):
    peak, meter = result.model.feeders[0].peak, mv.records.meter[mv.records.role == "source"].item()
    source = mv.readings[mv.readings.meter == meter].set_index("timestamp")
    assert source.p_kw[peak.at] > 0.98 * source.p_kw.max()
    assert peak.power_va[0].sum() == pytest.approx(1e3 * source.p_kw[peak.at], rel=0.04)
    assert peak.zone_v[0] == pytest.approx(source.voltage[peak.at], rel=0.01)
    assert (peak.power_va[0] > 0).all()


def test_an_update_keeps_the_higher_peak(mv):
    later = mv.readings.timestamp > mv.readings.timestamp.median()
    first, rest = run(mv, mv.readings[~later]), mv.readings[later]
    for scale in (0.5, 2):
        scaled = rest.assign(p_kw=rest.p_kw * scale, q_kvar=rest.q_kvar * scale)
        assert (run(mv, scaled, update=first).model.feeders[0].peak.at == first.model.feeders[0].peak.at) == (scale < 1)


def test_a_saved_calibration_exports_the_same(result, tool, tmp_path):
    result.save(tmp_path)
    assert export(tmp_path, tool).text == export(result, tool).text


@pytest.mark.parametrize("folder", ["stored_v1", "stored_lv_v1"])
def test_a_result_stored_in_format_1_still_solves(tool, solved, folder):
    exported = export(STORED / folder, tool)
    assert exported.counts["load"] > 0
    assert solved(exported).source_va.real > 0


def test_an_export_keeps_the_users_buses_and_lengths(mv, result):
    exported = export(result, "opendss")
    assert {*mv.lines.from_bus, *mv.lines.to_bus} <= set(exported.names.id[exported.names.kind == "bus"])
    line = mv.lines.sort_values("length_m").iloc[-1]
    [written] = [row for row in exported.text.splitlines() if row.startswith(f"New Line.{line.line.lower()} ")]
    assert f"length={line.length_m / 1e3:.10g} units=km" in written


def test_a_pandapower_network_keeps_its_names_places_ratings_and_couplers(mv, result, tool, solved):
    pp = pytest.importorskip("pandapower")
    net = pp.from_json_string(export(result, "pandapower").text)
    spare = pp.create_bus(net, net.bus.vn_kv[net.trafo.hv_bus[0]], "Mill Lane", geodata=(3.5, 51.25))
    pp.create_switch(net, net.trafo.hv_bus[0], spare, "b", name="coupler")
    net.trafo.loc[0, "hv_bus"], net.line["max_i_ka"] = spare, 0.2
    again = calibrate(mv.readings, mv.records, net)
    check(again.model, solved(export(again, tool)))
    back = pp.from_json_string(export(again, "pandapower").text)
    assert "[3.5, 51.25]" in back.bus.set_index("name").geo["Mill Lane"]
    assert (list(back.switch.name), set(back.line.max_i_ka)) == (["coupler"], {0.2})
