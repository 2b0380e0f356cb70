import numpy as np
import pandas as pd
import pytest

import voltprint


def test_meters_without_usable_readings_are_unknown(small_town):
    dead = small_town.truth.meter[small_town.truth.channel == ""].iloc[0]
    readings = small_town.readings.assign(voltage=lambda table: table.voltage.mask(table.meter == dead, 0))
    absent = pd.DataFrame([{"meter": "absent", "role": "customer", "transformer": "T01", "phase": "ABC"}])
    found = voltprint.identify(readings, pd.concat([small_town.records, absent])).assignments
    unknown = found[found.status == "unknown"]
    assert sorted(unknown.meter) == sorted([dead, *["absent"] * 3])
    assert (unknown[["transformer", "phase"]] == "").all(axis=None)


def test_statuses_say_how_the_answer_compares_with_the_record(small_town):
    truth = small_town.truth[small_town.truth.channel == ""].set_index("meter")
    right, wrong, blank = truth.index[:3]
    records = small_town.records.set_index("meter")
    records.update(truth[["transformer", "phase"]])
    records.loc[wrong, "phase"] = "B" if truth.phase[wrong] == "A" else "A"
    records.loc[blank, "phase"] = ""
    found = voltprint.identify(small_town.readings, records).assignments.set_index("meter")
    assert found.status[[right, wrong, blank]].tolist() == ["confirmed", "corrected", "filled"]


def test_ids_stay_text_in_the_csv_and_the_report(small_town, tmp_path):
    names = dict(zip(small_town.truth.meter.unique(), ["=1+1", "</script><b>x</b>", "007"], strict=False))
    readings, records, truth = (
        table.assign(meter=table.meter.astype(str).replace(names))
        for table in (small_town.readings, small_town.records, small_town.truth)
    )
    voltprint.identify(readings, records).save(tmp_path)
    written = (tmp_path / "assignments.csv").read_text()
    assert "\n'=1+1," in written
    assert "\n007," in written
    assert "<b>x" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    score = voltprint.evaluate(tmp_path / "assignments.csv", truth)
    assert score.channels["both"] == len(truth)
    assert score.exact["both"] == 1


@pytest.mark.parametrize("method", ["correlation", "pca-kmeans"])
def test_other_methods_get_the_default_models_confidence(small_town, method):
    found = voltprint.identify(small_town.readings, small_town.records, method=method).assignments
    right = (found.transformer == small_town.truth.transformer) & (found.phase == small_town.truth.phase)
    assert (found.confidence[right] > 0.9).all()
    assert (found.confidence[~right] < 0.1).all()


def test_evaluate_ignores_the_groups_names_except_in_exact():
    found = pd.DataFrame({"meter": list("abcd"), "transformer": ["X", "X", "Y", ""], "phase": list("AABB")})
    labels = pd.DataFrame({"meter": list("abcd"), "transformer": ["Y", "Y", "X", "X"], "phase": ["A", "A", "B", ""]})
    score = voltprint.evaluate(found, labels)
    np.testing.assert_allclose(score.loc["transformer", ["channels", "exact", "acc"]], [4, 0, 0.75])
    np.testing.assert_allclose(score.loc["phase"], [3, 1, 1, 1, 1])
