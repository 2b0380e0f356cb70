"""Calibration with the plant that real feeders have, and with books that are wrong in more than their values."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from voltprint import InputError, calibrate, predict
from voltprint.impedance.mv_model import Conditions
from voltprint.preprocess.cleaning import clean_measurements
from voltprint.simulate import FeederSpec, simulate_feeder

SPEC = FeederSpec(transformers=12, days=4.5, future_days=1)


@cache
def solved(seed=1, **changes):
    case = simulate_feeder(replace(SPEC, **changes), seed)
    return case, calibrate(case.readings, case.records, case.network)


def judged(case, result):
    table = result.parameters.merge(case.truth[["element", "parameter", "value"]])
    return table.assign(held=table.value.between(table.low - 1e-9, table.high + 1e-9))


def assert_nothing_firm_is_wrong(case, result):
    firm = judged(case, result).query("status == 'identified'")
    taps, ohms = firm.query("parameter == 'tap_percent'"), firm.query("parameter != 'tap_percent'")
    assert taps.held.all()
    assert (ohms.held | ((ohms.estimate / ohms.value - 1).abs() < 0.3)).all()
    return len(ohms)


def later_error(case, result):
    found = predict(result, case.future_readings).predicted.pivot(index="timestamp", columns="meter", values="voltage")
    true = pd.DataFrame(case.true_future_v.T, case.future.times, case.future.meter)
    return np.abs(found / true[found.columns] - 1).to_numpy().mean()


@pytest.mark.parametrize(
    ("plant", "most_error"),
    [
        ({"rings": 2, "cable_share": 0.7}, 5e-4),
        ({"sources": 2, "feeders": 2, "open_ties": 1, "transformers": 20}, 5e-4),
        ({"regulators": 1, "on_load_tap_changers": 2}, 4e-3),
        ({"fixed_capacitors": 1, "switched_capacitors": 1}, 5e-4),
        ({"mv_customers": 1, "mv_generators": 2}, 5e-4),
        ({"campaigns": 3, "days": 6}, 5e-4),
        ({"tap_changes": 2}, 5e-4),
    ],
    ids=str,
)
def test_booked_plant_is_modelled_and_stored(plant, most_error, tmp_path):
    case, result = solved(**plant)
    assert result.misfits.empty
    assert assert_nothing_firm_is_wrong(case, result) >= SPEC.transformers
    assert judged(case, result).held.mean() > 0.8
    assert later_error(case, result) < most_error
    result.save(tmp_path)
    assert later_error(case, tmp_path) == later_error(case, result)


def test_source_meters_are_placed_by_their_readings():
    case, recorded = solved(sources=2, feeders=2, open_ties=1, transformers=20)
    found = calibrate(case.readings, case.records.drop(columns="bus"), case.network)
    assert len(found.model.feeders) == 4
    pd.testing.assert_frame_equal(found.parameters, recorded.parameters)


def test_a_feeder_with_no_readings_stays_as_booked():
    case, whole = solved(sources=2, feeders=2, open_ties=1, transformers=20)
    silent = whole.model.feeders[0]
    found = calibrate(case.readings[~case.readings.meter.isin(silent.metering.meter)], case.records, case.network)
    assert len(found.parameters) == len(whole.parameters)
    assert set(found.parameters.status[found.parameters.element.isin(silent.feeder.name)]) == {"booked"}
    assert assert_nothing_firm_is_wrong(case, found) > 12


def test_a_capacitors_switching_is_found():
    case, result = solved(fixed_capacitors=1, switched_capacitors=1)
    feeder = result.model.feeders[0].feeder
    found = Conditions(feeder, clean_measurements(feeder, case.measurements)).loads.steps_on
    true = case.true_positions[case.capacitors.capacitor].to_numpy().T[:, : found.shape[1]]
    assert np.ptp(true, axis=1).max() > 0
    assert np.mean(found.sum(axis=0) == true.sum(axis=0)) > 0.99


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"wrong_buses": 1}, "on another bus"),
        ({"wrong_feeders": 1}, "on another feeder"),
        ({"swapped_heads": 1}, "swapped heads"),
        ({"regulators": 1, "unbooked": ("regulators",)}, "unmodelled regulator or capacitor"),
        ({"mv_generators": 1, "unbooked": ("mv_generators",)}, "unmodelled load or generation"),
        ({"switched_capacitors": 1, "unbooked": ("capacitors",)}, "unmodelled load or generation"),
    ],
    ids=str,
)
def test_the_cause_of_a_misfit_is_named_and_no_nameplate_is_blamed(fault, cause, tmp_path):
    case, result = solved(gross_error_share=0, **fault)
    assert cause in set(result.misfits.cause)
    assert assert_nothing_firm_is_wrong(case, result) >= 8
    assert result.suspects.query("parameter != 'tap_percent'").empty
    if "unbooked" not in fault:
        true = set(case.faults.element.str.removesuffix("-head"))
        assert set(result.misfits.element[result.misfits.cause == cause]) == true
        assert "identified" not in set(result.parameters.status[result.parameters.element.isin(true)])
    result.save(tmp_path)
    assert cause in (tmp_path / "report.html").read_text()


def test_a_voltage_from_another_feeder_is_not_predicted():
    case, result = solved(gross_error_share=0, wrong_feeders=1)
    found = predict(result, case.future_readings)
    assert set(found.predicted.meter[found.predicted.voltage.isna()]) == {f"{case.faults.element.item()}-head"}
    assert any("misfits.csv" in note for note in found.notes)


def test_a_line_in_milliohms_is_named():
    case, _ = solved()
    lines = case.lines.copy()
    lines.loc[lines.r_ohm.idxmax(), ["r_ohm", "x_ohm"]] *= 1000
    with pytest.raises(InputError, match=f"line '{lines.line[lines.r_ohm.idxmax()]}' would drop .* not milliohms"):
        calibrate(case.readings, case.records, (lines, case.transformers))


def test_a_spur_is_not_blamed_for_its_transformer():
    case, clean = solved()
    sums = clean.parameters.query("parameter == 'r_ohm' and note.str.contains('only as a sum with .T')")
    spur = sums.loc[sums.booked.idxmax()]
    name = spur.note.split("'")[1]
    plates = case.transformers.set_index("transformer")
    plates.loc[name, ["kva", "load_loss_kw", "no_load_loss_kw"]] *= 2.5
    found = calibrate(case.readings, case.records, (case.lines, plates.reset_index()))
    assert "identified" not in set(found.parameters.query("note.str.contains('only as a sum')").status)
    assert spur.element not in set(found.suspects.element)
    assert name in set(found.suspects.element)
