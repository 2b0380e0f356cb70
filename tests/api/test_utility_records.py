"""Records as utilities keep them give the answer that plain ones give."""

import numpy as np
import pandas as pd
import pytest

import voltprint
from voltprint.api.intake import Intake, enrol
from voltprint.model.options import NO_OPTIONS, silent
from voltprint.simulate import MV_DEMO, TownSpec, simulate_feeder, simulate_town

ANSWER = ["meter", "channel", "transformer", "phase"]


@pytest.fixture(scope="module")
def town(small_town):
    text = {"meter": str, "channel": object}
    return small_town.readings.astype(text), small_town.records.astype(object).fillna("")


@pytest.fixture(scope="module")
def plain(town):
    return voltprint.identify(*town)


def a_home(records):
    return records.meter[(records.role == "customer") & records.phase.isin(list("ABC"))].iloc[0]


def replace_meter(readings, records, old, gain=1.0, overlap=0):
    """A meter called "new" takes over half way."""
    own, times = readings.meter == old, np.sort(readings.timestamp.unique())
    new = readings[own & (readings.timestamp >= times[len(times) // 2 - overlap])]
    new = new.assign(meter="new", voltage=new.voltage * gain)
    records = pd.concat([records, records[records.meter == old].assign(meter="new")], ignore_index=True)
    records = records.assign(service_point=np.where(records.meter.isin([old, "new"]), "P1", ""))
    return pd.concat([readings[~own | (readings.timestamp < times[len(times) // 2])], new]), records


def test_phases_and_channels_come_back_in_the_users_spelling(town, plain, tmp_path):
    readings, records = town
    phases, channels = {"A": "R", "B": "Y", "C": "B", "ABC": "RYB"}, {"L1": "1", "L2": "2", "L3": "3"}
    result = voltprint.identify(readings.replace({"channel": channels}), records.replace({"phase": phases}))
    spelled = {"phase": phases, "recorded_phase": phases, "channel": channels}
    pd.testing.assert_frame_equal(result.assignments, plain.assignments.replace(spelled))
    pd.testing.assert_frame_equal(result.corrected_records, plain.corrected_records.replace({"phase": phases}))
    result.save(tmp_path)
    assert "<th>Phase Y</th>" in (tmp_path / "report.html").read_text("utf-8")
    assert voltprint.evaluate(tmp_path / "assignments.csv", plain.assignments).exact.min() == 1


@pytest.mark.parametrize("stripped", [0, 1])
def test_ids_that_lost_their_zeros_in_one_input_are_matched(town, plain, stripped):
    ids = {meter: f"{number + 1:05}" for number, meter in enumerate(sorted(town[1].meter))}
    inputs = [table.assign(meter=table.meter.map(ids)) for table in town]
    inputs[stripped] = inputs[stripped].assign(meter=inputs[stripped].meter.astype(int))
    result = voltprint.identify(*inputs)
    pd.testing.assert_frame_equal(result.assignments[ANSWER], plain.assignments.replace({"meter": ids})[ANSWER])
    assert list(result.corrected_records.meter) == list(inputs[1].meter)
    assert any("leading zeros" in note for note in result.notes)


def test_an_id_that_lost_its_zeros_in_one_file_of_readings_is_one_meter(town):
    first, second = town[0].meter.unique()[-2:]
    readings = town[0].replace({"meter": {first: "007"}})
    late = readings.timestamp > readings.timestamp.median()
    seen = voltprint.inspect([readings[~late], readings[late].replace({"meter": {"007": "7"}})])
    pd.testing.assert_frame_equal(seen.channels, voltprint.inspect(readings).channels)
    assert any("Joined the readings of 1 meter" in note for note in seen.notes)
    assert {"7", "007"} <= set(voltprint.inspect(readings.replace({"meter": {second: "7"}})).channels.meter)


def test_ids_that_look_like_formulas_or_markup_stay_text(town, tmp_path):
    ids = dict(zip(town[1].meter[town[1].role == "customer"], ["=1+1", "<b>x</b>"], strict=False))
    readings, records = (table.replace({"meter": ids}) for table in town)
    result, seen = voltprint.identify(readings, records), voltprint.inspect(readings, records[:3])
    result.save(tmp_path)
    seen.save(tmp_path / "seen")
    for name in ("assignments.csv", "corrected_records.csv", "seen/channels.csv"):
        assert "'=1+1" in (tmp_path / name).read_text("utf-8")
    assert "<b>x" not in (tmp_path / "report.html").read_text("utf-8") + result._repr_html_() + seen._repr_html_()
    assert voltprint.inspect(readings, tmp_path / "corrected_records.csv").channels.recorded.all()


def test_records_of_phases_alone_are_corrected_and_gain_no_made_up_transformer():
    town = simulate_town(TownSpec(transformers=2, homes=(10, 14), days=7, three_phase_share=0.2), seed=1)
    truth = town.truth[town.truth.channel.fillna("") == ""]
    records = truth[["meter", "phase"]].astype(str).reset_index(drop=True)
    wrong = records.assign(phase=[{"A": "B", "B": "C", "C": "A"}[records.phase[0]], *records.phase[1:]])
    result = voltprint.identify(town.readings, wrong)
    table = result.assignments.set_index("meter").loc[records.meter]
    assert list(table.phase) == list(records.phase)
    assert list(result.corrected_records) == ["meter", "phase"]
    assert table.status.iloc[0] == "corrected"


def enrolled(readings, meters):
    """The grid, the roster and the notes."""
    intake = Intake(NO_OPTIONS, silent)
    intake.find(readings, [meters])
    samples, records = intake.match(intake.samples(), intake.records(meters))
    grid = intake.on_time_grid(samples)
    return grid, enrol(grid, samples.name, records, intake), intake.notes


def test_a_replaced_meter_continues_its_predecessors_series(town, plain):
    old = a_home(town[1])
    readings, records = replace_meter(*town, old, gain=1.01)
    grid, whole = enrolled(readings, records)[0], enrolled(*town)[0]
    np.testing.assert_allclose(grid.voltage[grid.meter == "new"], 1.01 * whole.voltage[whole.meter == old], 3e-3)
    records.loc[records.meter == "new", ["transformer", "phase"]] = ""
    result = voltprint.identify(readings, records)
    table, before = result.assignments.set_index("meter"), plain.assignments.set_index("meter").loc[old]
    assert set(table.loc[[old, "new"], ANSWER[2:]].itertuples(index=False)) == {(before.transformer, before.phase)}
    assert list(table.status[[old, "new"]]) == [before.status, "filled"]
    assert table.evidence[old].startswith("Replaced by meter new")
    assert result.changes.empty


def test_meters_that_overlap_at_one_point_stay_separate(town):
    _, channels, notes = enrolled(*replace_meter(*town, a_home(town[1]), overlap=20))
    assert set(channels.continued_by) == {""}
    assert any("Kept apart" in note and "'P1'" in note for note in notes)


def test_a_feeder_behind_instrument_transformers_with_a_replaced_head_and_stripped_zeros(tmp_path):
    feeder = simulate_feeder(MV_DEMO, seed=0)
    network, records = (feeder.lines, feeder.transformers), feeder.records.astype(object)
    readings, future = (table.astype({"meter": str}) for table in (feeder.readings, feeder.future_readings))
    head = records.meter[records.role == "head"].iloc[0]
    expected = voltprint.predict(voltprint.calibrate(readings, records, network, regimes=False), future).predicted

    def secondary(table):
        return table.assign(voltage=table.voltage / 4, p_kw=table.p_kw / 160, q_kvar=table.q_kvar / 160)

    readings, records = replace_meter(secondary(readings), records.assign(ct_ratio="200/5", vt_ratio=4), head)
    numbers = {name: str(number) for number, name in enumerate(feeder.transformers.transformer)}
    records = records.assign(transformer=records.transformer.map(numbers))
    network = feeder.lines, feeder.transformers.assign(transformer=["00" + number for number in numbers.values()])
    voltprint.calibrate(readings, records, network, regimes=False).save(tmp_path)
    found = voltprint.predict(tmp_path, secondary(future).replace({"meter": {head: "new"}})).predicted
    assert list(found.meter) == list(expected.meter.replace(head, "new"))
    np.testing.assert_allclose(found.voltage * 4, expected.voltage, 3e-3)
