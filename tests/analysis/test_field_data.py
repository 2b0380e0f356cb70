"""Cables, alarms and plans where the readings are not what the plain model takes them for."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import voltprint
from voltprint.analysis import cables
from voltprint.simulate import TownSpec, simulate_town

RIGHT_RECORDS = {"wrong_transformer_share": 0, "wrong_phase_share": 0, "blank_phase_share": 0}
TOWN = TownSpec(transformers=1, homes=(22, 26), days=8, reports_power=True, **RIGHT_RECORDS)
POWER = ["p_kw", "q_kvar"]


@cache
def town_of(**changes):
    return simulate_town(replace(TOWN, **changes), 3)


def reconstructed(town, readings=None):
    return voltprint.reconstruct(town.readings if readings is None else readings, town.records)


def ratios(town, result, part):
    rows = result.impedances.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))
    return (rows[f"loop_{part}_ohm"] / rows[f"loop_{part}_ohm_true"]).groupby(rows.phase).median()


def test_each_phase_of_an_overhead_line_gets_its_own_loop():
    town = town_of(unequal_mains=True, main_x_ohm_per_km=0.3)
    result = reconstructed(town)
    np.testing.assert_allclose(ratios(town, result, "r"), 1, atol=0.02)
    np.testing.assert_allclose(ratios(town, result, "x"), 1, atol=0.08)
    assert not result.impedances.note.str.contains("snapshots").any()


@pytest.mark.parametrize(("snapshot_share", "head_share"), [(1, 1), (0.5, 1), (1, 0)])
def test_snapshots_beside_mean_power_leave_the_resistance_unbiased(snapshot_share, head_share):
    town = town_of(snapshot_share=snapshot_share, head_share=head_share, interval_minutes=30, days=14)
    result = reconstructed(town)
    assert result.impedances.note.str.contains("snapshots").mean() > 0.8
    assert ratios(town, result, "r").mean() == pytest.approx(1, abs=0.06)
    assert result.joints.empty


def test_a_voltage_that_the_model_does_not_explain_gets_no_impedance():
    town = town_of()
    readings, meter = town.readings.copy(), town.truth.meter[town.truth.channel == ""].iloc[0]
    own = readings.meter == meter
    readings.loc[own, "voltage"] += np.random.default_rng(0).uniform(-3, 3, own.sum()).astype(readings.voltage.dtype)
    blank = reconstructed(town, readings).impedances.query("loop_r_ohm.isna()")
    assert list(blank.meter) == [meter]
    assert "held-back days" in blank.note.iloc[0]


def test_silences_between_campaigns_are_not_hours_of_energy():
    town = town_of()
    later = town.readings.timestamp >= town.readings.timestamp.min() + pd.Timedelta(days=4)
    spread = town.readings.assign(timestamp=town.readings.timestamp + later * pd.Timedelta(days=28))
    (row,) = reconstructed(town, spread).losses.itertuples()
    assert (row.hours, row.alarm) == (pytest.approx(8 * 24, abs=0.5), "")
    assert row.technical_loss_kwh == pytest.approx(town.losses.loss_kwh[0], rel=0.1)


def test_a_theft_names_its_meter_which_gets_no_impedance():
    town = town_of(thefts=1)
    result, meter = reconstructed(town), town.thefts.meter[0]
    assert "theft" in result.losses.alarm[0]
    assert meter in result.losses.note[0]
    assert result.impedances.loop_r_ohm[result.impedances.meter == meter].isna().all()


def test_with_no_head_a_theft_is_not_taken_for_a_joint():
    town = town_of(thefts=1)
    result = reconstructed(town, town.readings[~town.readings.meter.isin(town.grid.heads.meter)])
    assert result.joints.empty
    assert result.impedances.loop_r_ohm[result.impedances.meter == town.thefts.meter[0]].isna().all()


def test_customers_who_do_not_report_are_no_thieves_and_allow_no_plan():
    result = reconstructed(town_of(homes=(44, 48), reporting_share=0.5, pv_share=0.4))
    assert list(result.losses.alarm) == ["load that no meter shows"]
    assert result.rephasing.empty


def test_customers_on_record_with_no_readings_raise_no_alarm():
    town = town_of()
    gone = town.truth.meter.drop_duplicates()[:5]
    (row,) = reconstructed(town, town.readings[~town.readings.meter.isin(gone)]).losses.itertuples()
    assert row.alarm == ""
    assert "5 customers" in row.note


@pytest.mark.parametrize("ratio", [0.8, 1.25])
def test_a_head_with_a_wrong_ratio_is_named_and_nobody_is_blamed(ratio):
    town = town_of(gap_share=0)
    readings = town.readings.copy()
    readings.loc[readings.meter.isin(town.grid.heads.meter), POWER] *= ratio
    assert reconstructed(town, readings).losses.alarm[0] == "a wrong ratio at the head"


def test_generation_that_no_meter_counts_shows_by_day_alone():
    town = town_of()
    readings = town.readings.copy()
    sun_kw = 1.5 * np.maximum(np.cos((readings.timestamp.dt.hour - 12) * np.pi / 12), 0).astype(readings.p_kw.dtype)
    readings["p_kw"] -= sun_kw * readings.meter.isin(town.grid.heads.meter)
    assert list(reconstructed(town, readings).losses.alarm) == ["unmetered generation"]


def test_a_fit_that_cannot_be_solved_leaves_a_note(monkeypatch):
    monkeypatch.setattr(cables, "fit", lambda *_: np.linalg.cholesky(-np.eye(2)))
    assert reconstructed(town_of()).impedances.note.str.contains("too alike").all()
