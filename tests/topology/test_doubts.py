"""Heads, field checks and records that are wrong, old or newer than the readings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import voltprint
from voltprint.simulate import Changes, TownSpec, simulate_town

FIRM = ["confirmed", "corrected", "filled"]
TOWN = TownSpec(
    transformers=4,
    homes=(20, 35),
    days=6,
    three_phase_share=0,
    wrong_transformer_share=0,
    wrong_phase_share=0,
    blank_phase_share=0,
)


@pytest.fixture(scope="module")
def town():
    return simulate_town(TOWN, 1)


@pytest.fixture(scope="module")
def moved():
    """A town in which three meters changed phase."""
    return simulate_town(replace(TOWN, changes=Changes(phase_moves=3)), 1)


def test_a_rotated_head_is_reported_and_relabels_nobody(judged, town):
    readings = town.readings.astype({"channel": str})
    head = readings.meter == "T02-head"
    readings.loc[head, "channel"] = readings.channel[head].map({"L1": "L2", "L2": "L3", "L3": "L1"})
    result = voltprint.identify(readings, town.records)
    assert judged(result, town).right.all()
    assert set(result.quality.query("fault == 'head wired in another order'").meter) == {"T02-head"}


def test_swapped_heads_are_reported_and_rename_nobody(town):
    records = town.records.set_index("meter")
    records.loc[["T01-head", "T03-head"], "transformer"] = "T03", "T01"
    result = voltprint.identify(town.readings, records)
    assert (result.assignments.status == "confirmed").all()
    assert set(result.quality.query("fault == 'head on another transformer'").meter) == {"T01-head", "T03-head"}


@pytest.mark.parametrize("hours", [5, 12])
def test_a_move_in_the_last_hours_is_not_corrected_back(judged, moved, hours):
    mover = moved.truth.dropna(subset="changed_at").sort_values("changed_at").iloc[-1]
    readings = moved.readings[moved.readings.timestamp < mover.changed_at + pd.Timedelta(hours=hours)]
    records = moved.records.assign(phase=moved.records.phase.mask(moved.records.meter == mover.meter, mover.phase))
    row = judged(voltprint.identify(readings, records), moved).set_index("meter").loc[mover.meter]
    assert row.phase == mover.phase
    assert row.status in ("confirmed", "uncertain")


def test_a_check_from_before_a_move_does_not_hide_it(judged, moved):
    movers = moved.truth.dropna(subset="changed_at").meter
    day = str(moved.readings.timestamp.min().date())
    result = voltprint.identify(
        moved.readings, moved.records.assign(verified=np.where(moved.records.meter.isin(movers), day, ""))
    )
    rows = judged(result, moved).set_index("meter").loc[movers]
    assert rows.right.all()
    assert (rows.status == "corrected").all()
    assert set(result.changes.meter) == set(movers)


@pytest.mark.parametrize("seed", range(3))
def test_the_transfer_of_a_small_cable_leaves_no_firm_wrong_answer(judged, seed):
    town = simulate_town(replace(TOWN, homes_per_feeder=6, head_share=0, changes=Changes(feeder_transfers=1)), seed)
    rows = judged(voltprint.identify(town.readings, town.records), town)
    assert rows.changed_at.notna().sum() >= 2
    assert rows.right[rows.status.isin(FIRM)].all()


def test_a_crowd_of_records_is_not_overruled_by_one_correlation(judged, town):
    """Two transformers share a disturbance on one phase, and nothing else does."""
    shared = town.truth.query("transformer in ('T01', 'T02') and phase == 'A'").meter
    step = pd.factorize(town.readings.timestamp, sort=True)[0]
    flicker = np.random.default_rng(0).normal(0, 2, step.max() + 1)[step] * town.readings.meter.isin(shared)
    readings = town.readings.assign(voltage=town.readings.voltage + flicker)
    customers = town.records.query("role == 'customer'")
    assert judged(voltprint.identify(readings[readings.meter.isin(customers.meter)], customers), town).right.all()


def test_voltages_that_show_no_links_are_set_aside_with_a_note(judged, town):
    noise = np.random.default_rng(0).normal(230, 1, len(town.readings))
    result = voltprint.identify(town.readings.assign(voltage=noise), town.records)
    assert judged(result, town).right.all()
    assert (result.assignments.status == "uncertain").all()
    assert any("the voltages were not used" in note for note in result.notes)


@pytest.mark.parametrize("volts", [0.7, 2, 6])
def test_coarse_meters_never_make_it_worse_than_the_records(judged, volts):
    town = simulate_town(TownSpec(transformers=3, homes=(35, 50), days=4, head_share=0, three_phase_share=0), 4)
    noise = np.random.default_rng(0).normal(0, volts, len(town.readings))
    rows = judged(voltprint.identify(town.readings.assign(voltage=town.readings.voltage + noise), town.records), town)
    booked = (rows.recorded_transformer == rows.transformer_true) & (rows.recorded_phase == rows.phase_true)
    assert rows.right.sum() >= booked.sum()
    assert rows.right[rows.status == "corrected"].all()


def test_customers_booked_to_a_neighbour_of_an_unrecorded_transformer_are_not_confirmed(judged):
    town = simulate_town(replace(TOWN, head_share=0, unrecorded_transformers=1, unrecorded_blank_share=0), 0)
    rows = judged(voltprint.identify(town.readings, town.records), town)
    unrecorded = ~rows.transformer_true.isin(town.records.transformer)
    assert unrecorded.sum() >= 20
    assert rows.right[rows.status.isin(FIRM)].all()


def test_the_energy_balance_does_not_take_back_a_move_of_the_last_hours():
    town = simulate_town(replace(TOWN, reports_power=True), 1)
    homes = town.truth[town.truth.transformer == "T01"].drop_duplicates("phase")
    mover, neighbour = homes.iloc[0], homes.iloc[1]
    readings, records = town.readings.copy(), town.records.copy()
    late = (readings.meter == mover.meter) & (readings.timestamp > readings.timestamp.max() - pd.Timedelta("5h"))
    borrowed = readings[readings.meter == neighbour.meter].set_index("timestamp").voltage
    readings.loc[late, "voltage"] = readings.timestamp[late].map(borrowed)
    records.loc[records.meter == mover.meter, "phase"] = neighbour.phase
    [answer] = voltprint.identify(readings, records).assignments.query("meter == @mover.meter").itertuples()
    assert answer.phase == neighbour.phase or answer.status == "uncertain"
