"""Customers with energy and no voltage, placed against the heads' energy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voltprint
from voltprint.simulate import ENERGY, Changes, simulate_town

TOWN = replace(ENERGY, transformers=4, homes=(15, 30), days=14)
FIRM = ["confirmed", "corrected", "filled"]


@cache
def town_with(**changes):
    return simulate_town(replace(TOWN, **changes), 1)


@pytest.fixture
def placed(judged):
    def place(town, readings=None, records=None):
        result = voltprint.identify(
            *(new if new is not None else old for new, old in ((readings, town.readings), (records, town.records)))
        )
        return result, judged(result, town)

    return place


def of_head(town, number=0):
    return town.readings.meter == town.records.query("role == 'head'").meter.iloc[number]


@pytest.mark.parametrize("changes", [{}, {"has_records": False}, {"voltage_share": 0.2}, {"delta_share": 1.0}], ids=str)
def test_customers_are_placed(placed, changes):
    _, rows = placed(town_with(**changes))
    between_phases = "delta_share" in changes  # Such a load shows in two of a head's channels, and in each by half.
    assert rows.right.mean() >= (0.95 if between_phases else 0.99)
    assert rows.status.isin(FIRM).mean() > (0.85 if between_phases else 0.9)
    assert rows.right[rows.status.isin(FIRM)].all()


def test_no_voltage_is_needed_at_all(placed):
    town = town_with()
    _, rows = placed(town, town.readings[["timestamp", "meter", "channel", "p_kw"]])
    assert rows.right.all()
    assert rows.evidence[rows.status == "corrected"].str.startswith("Its load shows").all()


def test_a_heads_total_gives_the_transformer_and_leaves_the_phase(placed):
    town = town_with(head_totals=True)
    result, rows = placed(town)
    assert (rows.transformer == rows.transformer_true).all()
    assert (rows.transformer_confidence > 0.98).all()
    assert set(rows.status) == {"uncertain"}
    assert result.corrected_records.phase.tolist() == town.records.phase.tolist()
    _, rows = placed(town, records=town.records.assign(phase=town.records.phase.where(town.records.role == "head", "")))
    assert rows.status.isin(FIRM).all()
    assert set(rows.phase[rows.channel == ""]) == {""}


def test_a_three_phase_total_is_on_all_three(placed):
    town = town_with()
    whole = town.readings.meter.isin(town.truth.meter[town.truth.channel != ""])
    totals = town.readings[whole].groupby(["meter", "timestamp"], observed=True, as_index=False).p_kw.sum()
    result, _ = placed(town, pd.concat([town.readings[~whole], totals.assign(channel="")]))
    rows = result.assignments[result.assignments.meter.isin(totals.meter)]
    assert set(rows.phase) == {"ABC"}
    assert rows.transformer.tolist() == town.truth.query("channel == 'L1'").transformer.tolist()


@settings(max_examples=5)
@given(head=st.integers(0, 3), factor=st.sampled_from([-1, 1 / 40, 0.6, 1.5, 1000]), late=st.integers(-2, 2))
def test_a_heads_wrong_ratio_sign_or_clock_changes_no_firm_answer(judged, head, factor, late):
    town = town_with()
    readings, own = town.readings.drop(columns="voltage"), of_head(town, head)
    readings.loc[own, "p_kw"] *= factor
    readings.loc[own, "timestamp"] += late * pd.Timedelta("30min")
    result = voltprint.identify(readings, town.records)
    rows = judged(result, town)
    assert rows.right[rows.status.isin(FIRM)].all()
    assert rows.status.isin(FIRM).mean() > 0.9
    # The checks of the power move a head's clock where they can, and the balance moves it otherwise.
    moved = set(result.quality.query("fault == 'power offset in time'").meter)
    assert moved <= set(readings.meter[own])
    assert bool(moved) + any("stamped at other times" in note for note in result.notes) == bool(late)


def test_a_head_with_an_unknown_ratio_places_its_customers_and_is_listed(placed):
    town = town_with()
    readings = town.readings.drop(columns="voltage")
    readings.loc[of_head(town), "p_kw"] /= 40
    result, rows = placed(town, readings)
    assert rows.right.all()
    assert result.quality.action.str.contains("no one ratio fits").sum() == 3


def test_swapped_heads_are_found_by_their_customers_records(placed):
    town = town_with()
    records, heads = town.records.copy(), town.records.index[town.records.role == "head"][:2]
    records.loc[heads, "transformer"] = records.transformer[heads[::-1]].to_numpy()
    result, rows = placed(town, records=records)
    assert rows.right.all()
    assert set(result.quality.query("fault == 'head on another transformer'").meter) == set(records.meter[heads])


def test_moves_and_a_transfer_are_dated(placed):
    town = town_with(changes=Changes(phase_moves=2, feeder_transfers=1))
    result, rows = placed(town)
    moves = result.changes.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))
    assert rows.right[rows.status.isin(FIRM)].all()
    assert len(moves) >= 0.7 * town.truth.changed_at.notna().sum()
    assert (np.abs(moves.changed_at - moves.changed_at_true) <= pd.Timedelta("1D")).all()


def test_without_its_head_a_customer_rests_on_its_record(placed):
    town = town_with()
    name = town.records.query("role == 'head'").transformer.iloc[0]
    _, rows = placed(town, town.readings[~of_head(town)])
    assert set(rows.status[rows.transformer_true == name]) == {"uncertain"}
    assert rows.right[rows.transformer_true != name].all()


def test_energy_with_no_heads_is_refused():
    town = town_with()
    with pytest.raises(voltprint.InputError, match="energy of meters with the role head"):
        voltprint.identify(town.readings[town.readings.meter.isin(town.truth.meter)], town.records)
