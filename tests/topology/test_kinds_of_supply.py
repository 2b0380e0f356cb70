"""Supplies between two phases, split phase, ties, and supplies that fit nothing."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voltprint
from voltprint.model.supply import CONNECTIONS, ORDERS, PHASES
from voltprint.simulate import AMERICAN, DELTA, LINE_TO_LINE, SPLIT_PHASE, TownSpec, simulate_town

SMALL = {"transformers": 4, "homes": (20, 35), "days": 4}
TOWNS = {
    "three-wire": replace(DELTA, **SMALL),
    "three-wire beside four-wire": replace(DELTA, **SMALL, delta_share=0.5, names_line_channels=False),
    "line-to-line meters": replace(LINE_TO_LINE, **SMALL),
    "line-to-line meters and heads alone": replace(LINE_TO_LINE, **SMALL, head_share=1, has_records=False),
    "split phase": replace(SPLIT_PHASE, transformers=30, three_phase_transformers=2, two_phase_pole_share=0, days=4),
    "poles between phases": replace(AMERICAN, transformers=30, two_phase_pole_share=1, days=4),
}
FIRM = ["confirmed", "corrected", "filled"]


@cache
def solved(spec):
    town = simulate_town(spec, 2)
    return town, voltprint.identify(town.readings, town.records)


@pytest.mark.parametrize("kind", TOWNS)
def test_nearly_all_are_right_and_no_firm_answer_is_wrong(kind, judged):
    town, result = solved(TOWNS[kind])
    rows = judged(result, town)
    assert len(rows) == len(town.truth) == len(result.assignments)
    assert rows.right.mean() >= 0.96
    assert rows.status.isin(FIRM).mean() > 0.8
    assert rows.right[rows.status.isin(FIRM)].all()
    assert not result.quality.fault.isin(["scaled", "head wired in another order"]).any()


def test_pairs_are_written_back_in_the_users_spelling():
    town, plain = solved(TOWNS["three-wire"])
    words = {"AB": "L1-L2", "BC": "L2-L3", "CA": "L3-L1", "ABC": "L1-L2-L3"}
    result = voltprint.identify(town.readings, town.records.replace({"phase": words}))
    assert result.assignments.phase.tolist() == plain.assignments.phase.map(words).tolist()
    assert result.corrected_records.phase.tolist() == plain.corrected_records.phase.replace(words).tolist()
    assert set(result.transformers.phases) == {"L1-L2, L2-L3, L3-L1"}


def test_a_split_phase_meter_with_a_record_for_each_leg_has_both_corrected():
    town, plain = solved(TOWNS["split phase"])
    legs = town.readings.groupby("meter", observed=True).channel.nunique().loc[lambda count: count == 2].index
    corrected = plain.assignments.query("status == 'corrected' and channel == ''").meter
    meter = corrected[corrected.isin(legs)].iloc[0]
    own = town.records.meter == meter
    records = pd.concat(
        [town.records[~own].assign(channel=""), *(town.records[own].assign(channel=c) for c in ("L1", "L2"))]
    )
    result = voltprint.identify(town.readings, records)
    answer = result.assignments.query("meter == @meter")
    assert answer[["channel", "status"]].to_numpy().tolist() == [["", "corrected"]]
    written = result.corrected_records.query("meter == @meter")[["transformer", "phase"]]
    assert written.to_numpy().tolist() == 2 * answer[["transformer", "phase"]].to_numpy().tolist()


@settings(max_examples=6)
@given(order=st.sampled_from(ORDERS.tolist()), pair=st.sampled_from(CONNECTIONS[3:]))
def test_a_pair_is_relettered_as_the_phase_that_it_lacks(order, pair):
    letters = {PHASES[order[PHASES.index(letter)]] for letter in pair}
    assert set(CONNECTIONS[3 + order[CONNECTIONS.index(pair) - 3]]) == letters


@pytest.mark.parametrize("factors", [{"L1": 1, "L2": 3**0.5, "L3": 1}, {"": 0.7}], ids=["high leg", "160 V"])
def test_a_meter_that_fits_no_known_supply_gets_no_answer_and_says_why(small_town, factors):
    readings = small_town.readings.copy()
    meter = readings.meter[readings.channel.isin(factors) & readings.meter.isin(small_town.truth.meter)].iloc[0]
    readings["voltage"] *= np.where(readings.meter == meter, readings.channel.astype(str).map(factors), 1)
    result = voltprint.identify(readings, small_town.records)
    own = result.assignments.meter == meter
    assert set(result.assignments.status[own]) == {"unknown"}
    assert result.assignments.evidence[own].str.contains("fits no known supply").all()
    assert "unknown" not in set(result.assignments.status[~own])


@pytest.mark.parametrize("tie", ["parallel_pairs", "tied_pairs"])
@pytest.mark.parametrize("metered", [True, False], ids=["heads and power", "voltage alone"])
def test_tied_transformers_are_reported_and_no_record_is_corrected_between_them(tie, metered):
    town, result = solved(TownSpec(**SMALL | {"days": 7, tie: 1}, head_share=float(metered), reports_power=metered))
    assert result.transformers.tied_with.tolist() == town.transformer_truth.tied_with.tolist()
    tied = town.transformer_truth.query("tied_with != ''").transformer
    rows = result.assignments[result.assignments[["transformer", "recorded_transformer"]].isin([*tied]).all(axis=1)]
    assert (rows.transformer == rows.recorded_transformer).all()
    assert any("tied together" in note for note in result.notes)
