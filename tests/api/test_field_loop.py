"""Visits, verified records, and the records written back."""

from dataclasses import replace

import pandas as pd

import voltprint
from voltprint.simulate import TownSpec, simulate_town

TOWN = TownSpec(transformers=3, homes=(15, 25), days=4, three_phase_share=0)


def checked(town, meters):
    return town.truth[town.truth.meter.isin(meters)][["meter", "transformer", "phase"]].assign(verified="yes")


def test_a_few_visits_name_a_whole_town():
    town = simulate_town(replace(TOWN, head_share=0, has_records=False), 0)
    visits = voltprint.identify(town.readings).field_checks
    assert len(visits) <= 12
    assert visits.expected_errors.is_monotonic_decreasing
    assert visits.settles_channels.sum() == len(town.truth)
    found = voltprint.identify(town.readings, checked(town, visits.meter)).assignments
    assert found[["transformer", "phase"]].equals(town.truth[["transformer", "phase"]].astype(found.phase.dtype))
    assert (found.status != "uncertain").mean() > 0.95


def test_a_verified_row_stands_and_a_strong_disagreement_is_reported(tmp_path):
    town = simulate_town(TOWN, 0)
    meter, true = town.truth.meter[0], town.truth.transformer[0]
    other = next(name for name in town.truth.transformer if name != true)
    records = town.records.assign(verified="").set_index("meter")
    records.loc[meter, ["transformer", "phase", "verified"]] = other, "A", "2025-01-31"
    result = voltprint.identify(town.readings, records)
    found = result.assignments.set_index("meter")
    assert list(found.loc[meter, ["transformer", "phase", "status"]]) == [other, "A", "uncertain"]
    assert list(found.transformer[1:]) == list(town.truth.transformer[1:])
    assert result.field_checks.meter[0] == meter
    result.save(tmp_path)
    assert "strongly disagree" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_records_come_back_in_the_users_own_form(tmp_path):
    town = simulate_town(replace(TOWN, three_phase_share=0.2), 0)
    records = town.records.sample(frac=1, random_state=0).rename(columns=str.upper).reset_index(drop=True)
    records.insert(0, "Street", "1, High St")
    records["Longitude"], records["Plot"] = "-1.50", "007"
    records[1:].to_csv(tmp_path / "gis.csv", index=False)
    voltprint.identify(town.readings, tmp_path / "gis.csv").save(tmp_path / "out")
    written = pd.read_csv(tmp_path / "out" / "corrected_records.csv", dtype=str, keep_default_na=False)
    untouched = ["Street", "METER", "ROLE", "Longitude", "Plot"]
    assert list(written) == list(records)
    assert written[untouched][:-1].to_numpy().tolist() == records[untouched][1:].to_numpy().tolist()
    assert written.METER.iloc[-1] == records.METER[0]
    again = voltprint.identify(town.readings, tmp_path / "out" / "corrected_records.csv")
    assert (again.assignments.status == "confirmed").all()


def test_records_from_parquet_keep_their_columns(small_town, tmp_path):
    small_town.records.assign(kva=50).to_parquet(tmp_path / "gis.parquet")
    written = voltprint.identify(small_town.readings, tmp_path / "gis.parquet").corrected_records
    assert list(written.kva) == [50] * len(small_town.records)
