"""Place, ratings and outages as evidence; and each transformer's MV feeder."""

from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voltprint
from voltprint.simulate import AMERICAN, FEEDERS, RURAL, Changes, Faults, simulate_town
from voltprint.topology.evidence.transformers import Ratings
from voltprint.topology.inference import infer
from voltprint.topology.score import Trials
from voltprint.topology.settings import SETTINGS

POLES = replace(AMERICAN, transformers=60, homes=(1, 2), days=2, has_places=True, wrong_transformer_share=0.12)
NOISY = replace(FEEDERS, transformers=14, homes=(6, 14), substations=2, mv_feeders=3, small_mv_feeders=0, days=5)
ANSWER = ["transformer", "phase", "status"]


@cache
def town_of(spec):
    return simulate_town(spec, 3)


@cache
def placed():
    town = town_of(POLES)
    return voltprint.identify(town.readings, town.records, transformer_records=town.transformer_records)


def test_place_names_transformers_that_voltage_cannot(judged):
    town = town_of(POLES)
    without = judged(voltprint.identify(town.readings, town.records), town)
    assert (~judged(placed(), town).right).sum() <= (~without.right).sum() / 2 > 0


@settings(max_examples=3)
@given(scale=st.floats(0.01, 100), east=st.floats(-1e5, 1e5))
def test_the_unit_and_origin_of_positions_do_not_matter(scale, east):
    town = town_of(POLES)
    meters, units = (t.assign(x=scale * t.x + east, y=scale * t.y) for t in (town.records, town.transformer_records))
    result = voltprint.identify(town.readings, meters, transformer_records=units)
    pd.testing.assert_frame_equal(result.assignments[ANSWER], placed().assignments[ANSWER])


def test_shuffled_positions_change_nothing():
    town = town_of(POLES)
    shuffled = town.records.assign(**town.records[["x", "y"]].sample(frac=1, random_state=0).reset_index(drop=True))
    results = [
        voltprint.identify(town.readings, records, transformer_records=town.transformer_records).assignments
        for records in (shuffled, town.records.drop(columns=["x", "y"]))
    ]
    pd.testing.assert_frame_equal(*(result[ANSWER] for result in results))


def test_only_a_load_beyond_the_rating_counts_and_only_so_far():
    ratings = Ratings(demand=np.array([5.0, 20, 2000]), allowed=np.array([15.0, np.inf]), wrong=0.03)
    each = np.arange(3)
    light, over, absurd = ratings(Trials.of(0 * each, each, each, 0 * each))
    assert light == 0 > over > absurd == pytest.approx(np.log(0.03))
    assert not ratings(Trials.of(1 + each, each, each, 0 * each)).any()


def test_outages_settle_what_coarse_voltages_leave_open(judged):
    faults = Faults(transformer_outages=12, feeder_outages=2)
    town = town_of(
        replace(RURAL, transformers=16, days=2, interval_minutes=30, resolution_v=1, reports_power=False, faults=faults)
    )
    rows = judged(voltprint.identify(town.readings, town.records), town)
    with patch("voltprint.analysis.findings.infer", partial(infer, settings=replace(SETTINGS, without={"outages"}))):
        without = judged(voltprint.identify(town.readings, town.records), town)
    sure, before = ((r.transformer_confidence >= 0.98) & (r.transformer == r.transformer_true) for r in (rows, without))
    assert sure.sum() > before.sum()
    assert (rows.transformer == rows.transformer_true).sum() >= (without.transformer == without.transformer_true).sum()


def test_a_short_cut_that_only_some_meters_register_is_no_evidence():
    town = town_of(replace(RURAL, transformers=8, days=2, head_share=1, reports_power=False))
    cut = town.readings.meter.isin(town.truth.meter) & town.readings.timestamp.isin(
        town.readings.timestamp.unique()[20::30]
    )
    readings = town.readings.assign(voltage=town.readings.voltage.mask(cut, 0))
    results = [voltprint.identify(each, town.records).assignments for each in (readings, town.readings)]
    assert results[0].transformer.equals(results[1].transformer)


def test_wrong_feeders_are_corrected_a_transfer_is_dated_and_the_records_follow():
    town = town_of(replace(NOISY, wrong_mv_feeders=2, changes=Changes(mv_transfers=1)))
    units = town.transformer_records
    records = town.records.merge(units[["transformer", "mv_feeder", "substation"]], how="left")
    result = voltprint.identify(town.readings, records, transformer_records=units)
    found, true = result.transformers, town.transformer_truth
    assert found.mv_feeder.tolist() == true.mv_feeder.tolist()
    assert found.status.tolist() == np.where(units.mv_feeder == true.mv_feeder, "confirmed", "corrected").tolist()
    assert found.mv_feeder_before.tolist() == true.mv_feeder_before.tolist()
    assert (found.changed_at - true.changed_at).abs().max() <= pd.Timedelta("1h")
    written = result.corrected_records
    assert (written.transformer != records.transformer).any()
    assert written.mv_feeder.tolist() == written.transformer.map(true.set_index("transformer").mv_feeder).tolist()
    assert written.groupby("mv_feeder").substation.nunique().eq(1).all()


def test_every_transformer_has_a_row_with_its_customers_and_loading(command, tmp_path):
    town = town_of(POLES)
    units = pd.concat([town.transformer_records, pd.DataFrame({"transformer": ["spare"], "kva": [25.0]})])
    for name, table in (("readings", town.readings), ("meters", town.records), ("units", units)):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = ["--meters", tmp_path / "meters.csv", "--transformer-records", tmp_path / "units.csv"]
    assert command("identify", tmp_path / "readings.csv", *files, "--out", tmp_path / "out")[0] == 0
    table = pd.read_csv(tmp_path / "out" / "transformers.csv", index_col="transformer")
    assert table.loc["spare", ["status", "customers", "rated_kva"]].tolist() == ["unknown", 0, 25]
    assert table.customers.sum() == town.truth.meter.nunique()
    meter = placed().assignments.drop_duplicates("transformer", keep=False).iloc[0]
    own = town.readings[town.readings.meter == meter.meter]
    assert table.peak_kva[meter.transformer] == pytest.approx(
        np.hypot(own.p_kw, own.q_kvar).nlargest(2).min(), abs=0.06
    )
    assert table.loading_percent.dropna().between(0, 200).all()
