import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from voltprint import InputError, calibrate, export, predict
from voltprint.analysis.parameters import parameter_table, suspect_table
from voltprint.io.results.folder import write_folder
from voltprint.io.results.stored_model import model_files, read_model
from voltprint.simulate import FeederSpec, simulate_feeder

STORED = Path(__file__).parent / "stored_v1"


@pytest.fixture(scope="module")
def mv():
    spec = FeederSpec(transformers=4, unmetered=1, days=4, future_days=1, interval_minutes=30, gross_error_share=0)
    return simulate_feeder(spec, seed=1)


def run(mv, **changes):
    given = {"readings": mv.readings, "meters": mv.records, "network": (mv.lines, mv.transformers)}
    return calibrate(**{**given, **changes})


@pytest.fixture(scope="module")
def result(mv):
    return run(mv)


def heads(mv):
    return mv.records[mv.records.role == "head"]


def error(mv, table):
    true = pd.DataFrame(mv.true_future_v.T, mv.future.times, mv.future.meter)
    found = table.pivot(index="timestamp", columns="meter", values="voltage")
    return np.abs(found.to_numpy() / true[found.columns].to_numpy() - 1).mean()


def three_channels(readings):
    own = readings.assign(voltage=readings.voltage / 3**0.5, p_kw=readings.p_kw / 3, q_kvar=readings.q_kvar / 3)
    return pd.concat(own.assign(channel=f"L{k + 2}", voltage=own.voltage * (1 + k / 100)) for k in (-1, 0, 1))


def test_tables_match_the_truth(mv, result):
    table = result.parameters.merge(mv.truth[["element", "parameter", "value"]], validate="1:1")
    assert len(table) == len(mv.truth)
    assert table.value.between(table.low, table.high).mean() > 0.75
    taps = table[table.parameter == "tap_percent"]
    metered = taps.element.isin(heads(mv).transformer)
    assert (taps.estimate == taps.value)[metered].all()
    assert list(taps.status[~metered]) == ["booked"]
    assert (table.estimate == table.booked)[table.status == "booked"].all()
    assert table.note.str.contains("only as a sum").any()
    assert "<table" in result._repr_html_()


def test_a_wrong_rating_is_named(mv, result):
    table, name = parameter_table(result.model), heads(mv).transformer.iloc[0]
    wrong = (table.element == name) & table.parameter.isin(["r_ohm", "x_ohm"])
    kva = mv.transformers.set_index("transformer").kva[name]
    table = table.assign(estimate=table.booked.mask(wrong, table.booked * kva / 2000), far_off=wrong * 0.8)
    found = suspect_table(result.model, table).query("parameter != 'tap_percent'")
    assert list(found.element) == [name, name]
    assert found.reason.str.contains("about 2000 kVA").all()


def test_a_tap_is_weak_where_the_gain_is_near_half_a_step(result):
    [part] = result.model.feeders
    fitted = part.fitted
    models = tuple(replace(own, voltage_gain=np.full_like(own.voltage_gain, 1.011)) for own in fitted.models)
    table = parameter_table(replace(result.model, feeders=(replace(part, fitted=replace(fitted, models=models)),)))
    taps = table.query("parameter == 'tap_percent' and status != 'booked'")
    assert list(zip(taps.status, taps.high - taps.low, strict=True)) == [("weak", 5)] * 3


def test_channels_to_neutral_come_back_as_given(mv, result):
    other = run(mv, readings=three_channels(mv.readings))
    assert other.parameters.estimate.to_numpy() == pytest.approx(result.parameters.estimate.to_numpy(), rel=0.02)
    table = predict(other, three_channels(mv.future_readings)).predicted
    third = table[table.channel == "L3"]
    assert error(mv, third.assign(voltage=third.voltage * 3**0.5 / 1.01)) < 1e-3


def test_predictions_keep_each_meters_timestamps(mv, result):
    future, late = mv.future_readings.copy(), heads(mv).meter.iloc[0]
    future.loc[future.meter == late, "timestamp"] += pd.Timedelta(seconds=7)
    merged = future[future.meter.isin(heads(mv).meter)].merge(
        predict(result, future).predicted, "left", ["timestamp", "meter"]
    )
    assert merged.voltage_y.notna().all()


@pytest.mark.parametrize(("method", "regimes"), [("auto", True), ("ls", False)])
def test_commands_round_trip(mv, tmp_path, monkeypatch, command, method, regimes):
    monkeypatch.chdir(tmp_path)
    tables = {"r": mv.readings, "m": mv.records, "f": mv.future_readings, "lines": mv.lines}
    for name, table in {**tables, "transformers": mv.transformers}.items():
        table.to_csv(f"{name}.csv", index=False)
    words = f"calibrate r.csv --meters m.csv --network . --holidays DE --out c --method {method}".split()
    assert command(*words, *["--regimes"] * regimes)[0] == 0
    assert pd.read_csv("c/regimes.csv").empty != regimes
    assert command("predict", "c", "f.csv", "--out", "p")[0] == 0
    assert error(mv, pd.read_parquet("p/predicted.parquet")) < 1e-3
    assert command("predict", "c", "f.csv", "--out", "c")[0] == 2


def test_update_takes_only_later_readings_of_the_same_feeder(mv, tmp_path):
    zoned = mv.readings.assign(timestamp=mv.readings.timestamp.dt.tz_localize("Europe/Berlin"))
    early = zoned.timestamp < zoned.timestamp.median()
    run(mv, readings=zoned[early]).save(tmp_path)
    later = {"readings": zoned[~early], "update": tmp_path}
    updated = run(mv, **later)
    assert (updated.model.start, updated.model.end) == (zoned.timestamp.min(), zoned.timestamp.max())
    assert np.log(updated.parameters.estimate / run(mv).parameters.estimate).abs().median() < 0.05
    refused = {
        "none counts twice": {"readings": zoned},
        "no time zone": {"readings": mv.readings[~early]},
        "method 'ls'": {"method": "ls"},
        "different meters": {"meters": mv.records.drop(heads(mv).index[0])},
        "different network": {"network": (mv.lines.assign(r_ohm=mv.lines.r_ohm * 2), mv.transformers)},
    }
    for message, change in refused.items():
        with pytest.raises(InputError, match=message):
            run(mv, **{**later, **change})


def test_bad_input_is_named(mv):
    readings, records, head = mv.readings, mv.records, heads(mv).iloc[:1]
    refused = {
        "'T99', which is not in": {"meters": pd.concat([records, head.assign(meter="m", transformer="T99")])},
        "is the second on transformer": {"meters": pd.concat([records, head.assign(meter="m")])},
        "no head or primary meter has q_kvar": {"readings": readings.drop(columns="q_kvar")},
        "at least 24": {"readings": readings[readings.timestamp < mv.measurements.times[10]]},
        "in volts": {"readings": readings.assign(voltage=readings.voltage / 1000)},
        "no voltage on L2": {"readings": three_channels(readings).query("channel != 'L2'")},
    }
    for message, change in refused.items():
        with pytest.raises(InputError, match=message):
            run(mv, **change)


def test_power_in_watts_is_mended_here_and_in_later_readings(mv, result, tmp_path):
    def in_watts(table):
        return table.assign(p_kw=table.p_kw * 1000, q_kvar=table.q_kvar * 1000)

    found = run(mv, readings=in_watts(mv.readings))
    assert found.parameters.estimate.to_numpy() == pytest.approx(result.parameters.estimate.to_numpy(), rel=0.02)
    assert len(found.quality) > len(result.quality)
    found.save(tmp_path)
    for later in (in_watts(mv.future_readings), mv.future_readings):
        assert error(mv, predict(tmp_path, later).predicted) < 1e-3


def test_only_predict_needs_the_source(mv, result, tmp_path):
    sourceless = run(mv, meters=heads(mv))
    sourceless.save(tmp_path)
    assert sourceless.counts["identified"] > 0
    with pytest.raises(InputError, match="no source meter"):
        predict(tmp_path, mv.future_readings)
    with pytest.raises(InputError, match="no voltage for the source"):
        predict(result, mv.future_readings.assign(voltage=np.nan))


def test_a_silent_meter_is_noted(mv):
    silent = heads(mv).meter.iloc[0]
    found = run(mv, readings=mv.readings[mv.readings.meter != silent])
    assert any(silent in note for note in found.notes)
    assert predict(found, mv.future_readings).predicted.voltage.notna().all()


def test_a_format_1_folder_still_predicts_the_same():
    found = predict(STORED, STORED / "future.csv").predicted
    assert found.voltage.to_numpy() == pytest.approx(pd.read_csv(STORED / "expected.csv").voltage, rel=1e-4)


def test_a_format_1_folder_is_the_same_once_saved_again(tmp_path):
    write_folder(tmp_path, model_files(read_model(STORED)), {})
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == 2
    old, new = (predict(folder, STORED / "future.csv").predicted for folder in (STORED, tmp_path))
    pd.testing.assert_frame_equal(old, new)
    assert export(tmp_path, "opendss").text == export(STORED, "opendss").text


def test_a_stored_model_names_no_class(result, tmp_path):
    result.save(tmp_path)
    assert not re.search(r'"class"|FeederModel|Fitted', (tmp_path / "model.json").read_text())
    assert json.loads((tmp_path / "run.json").read_text())["note_codes"] == [note.code for note in result.notes]


def test_a_damaged_or_newer_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a folder written by calibrate"):
        predict(tmp_path, STORED / "future.csv")
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.npz").write_bytes((STORED / "model.npz").read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        predict(tmp_path, STORED / "future.csv")
    (tmp_path / "model.json").write_text(json.dumps({"format": "voltprint-model", "format_version": 3}))
    with pytest.raises(InputError, match="upgrade"):
        predict(tmp_path, STORED / "future.csv")
