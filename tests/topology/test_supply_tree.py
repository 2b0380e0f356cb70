"""Noisy MV feeders, regulators, laterals, and meters of two kinds."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voltprint
from voltprint.simulate import FEEDERS, LATERALS, SCATTERED, TownSpec, simulate_town

FIRM = ["confirmed", "corrected", "filled"]
POLES = replace(
    LATERALS, transformers=45, homes=(1, 8), laterals=6, three_phase_transformers=0, three_phase_share=0, days=3
)


@cache
def quiet_town():
    town = simulate_town(TownSpec(transformers=6, homes=(6, 30), days=4, head_share=0), 2)
    return town, voltprint.identify(town.readings, town.records).assignments


@settings(max_examples=6)
@given(seed=st.integers(0, 2**16), feeders=st.integers(1, 6), volts=st.sampled_from([0.5, 2, 4]))
def test_shared_supply_noise_changes_no_firm_answer(seed, feeders, volts):
    (town, before), rng = quiet_town(), np.random.default_rng(seed)
    step = pd.factorize(town.readings.timestamp, sort=True)[0]
    transformer = pd.factorize(town.readings.meter.astype(str).map(town.truth.groupby("meter").transformer.first()))[0]
    noise = rng.normal(0, volts / 2, (feeders + 1, step.max() + 1))
    supply = noise[rng.integers(feeders, size=6)[transformer], step] + noise[-1, step]
    noisy = town.readings.assign(voltage=town.readings.voltage * (1 + supply / 230))
    after = voltprint.identify(noisy, town.records).assignments
    firm = before.status.isin(FIRM)
    assert firm.mean() > 0.95
    assert after[firm][["transformer", "phase"]].equals(before[firm][["transformer", "phase"]])
    assert after.status.isin(FIRM).mean() > 0.9


def test_neighbours_on_a_noisy_feeder_stay_apart(identified):
    _, _, rows = identified(
        replace(FEEDERS, transformers=8, homes=(10, 40), substations=2, mv_feeders=4, small_mv_feeders=2, days=4)
    )
    assert (rows.transformer == rows.transformer_true).all()
    assert rows.status.isin(FIRM).mean() > 0.85
    assert rows.right[rows.status.isin(FIRM)].all()


def test_means_do_not_group_by_their_kind_and_need_no_phases(identified):
    town, result, rows = identified(replace(SCATTERED, transformers=10, mv_feeders=4, small_mv_feeders=1, days=4))
    right, misbooked = rows.transformer == rows.transformer_true, rows.recorded_transformer != rows.transformer_true
    assert right.mean() >= 0.97
    assert right[rows.status.isin(FIRM)].all()
    assert (rows.status[misbooked] == "corrected").mean() >= 0.7
    assert set(rows.phase) == {"unnamed A", "unnamed B", "unnamed C"}
    assert result.corrected_records.phase.equals(town.records.phase)
    assert voltprint.evaluate(result, town.truth).ari["both"] > 0.9


@pytest.mark.parametrize("power", [True, False])
def test_a_pole_transformer_has_one_phase_even_where_a_whole_lateral_is_misbooked(identified, power):
    _, _, rows = identified(replace(POLES, wrong_laterals=2, wrong_phase_share=0.03, reports_power=power))
    assert (rows.recorded_phase.isin(list("ABC")) & (rows.recorded_phase != rows.phase_true)).mean() > 0.1
    assert (rows.phase == rows.phase_true).mean() >= 0.99
    assert (rows[rows.status.isin(FIRM)].groupby("transformer").phase.nunique() == 1).all()
    assert rows.evidence[rows.status == "corrected"].str.contains("MV phase").any()


def test_phases_are_found_where_most_of_one_phase_is_booked_on_another():
    town = simulate_town(replace(LATERALS, wrong_laterals=2, wrong_phase_share=0.03, reports_power=False), 402)
    rows = voltprint.identify(town.readings, town.records).assignments.query("channel == ''")
    true = rows.meter.map(town.truth.groupby("meter").phase.first())
    assert rows.recorded_phase.eq(true).groupby(true).mean().min() < 0.5
    assert (rows.phase == true).mean() >= 0.98


def test_a_sure_phase_is_applied_although_the_transformer_is_in_doubt():
    town = simulate_town(
        replace(POLES, homes=(1, 1), wrong_transformer_share=0, wrong_phase_share=0, blank_phase_share=0), 0
    )
    records = town.records.copy()
    twin = records[records.phase == records.phase[0]].iloc[1]
    records.loc[0, ["transformer", "phase"]] = twin.transformer, next(own for own in "ABC" if own != twin.phase)
    result = voltprint.identify(town.readings, records)
    row = result.assignments.set_index("meter").loc[records.meter[0]]
    assert (row.status, row.phase) == ("uncertain", twin.phase)
    assert row.transformer_confidence < 0.9 < 0.98 < row.phase_confidence
    assert "the phase is sure, but the transformer is in doubt" in row.evidence
    assert list(result.corrected_records.loc[0, ["transformer", "phase"]]) == [twin.transformer, twin.phase]
