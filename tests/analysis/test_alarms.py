"""Alarms for failing neutrals, and for over- and undervoltage."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import voltprint
from voltprint.analysis.voltage_limits import bands
from voltprint.cli.summaries import summarise_identification
from voltprint.fleet import splitting
from voltprint.fleet.workers import Workers
from voltprint.simulate import SPLIT_PHASE, FailingNeutral, TownSpec, simulate_town

SPEC = TownSpec(transformers=2, homes=(16, 22), days=3, reports_power=True)
SPLIT = replace(SPLIT_PHASE, transformers=8, three_phase_transformers=1, leg_meter_share=0.6, days=2)


def failing(spec=SPEC, seed=1, **fault):
    return simulate_town(replace(spec, failing_neutrals=(FailingNeutral(**fault),)), seed)


def named(alarm):
    return set(alarm.meters.split(", "))


@pytest.fixture(scope="module")
def sound():
    return simulate_town(SPEC, 1)


def test_a_failing_neutral_is_one_alarm_and_nothing_else(sound, tmp_path, capsys):
    town = failing(ohm=3)
    result, beyond = voltprint.reconstruct(town.readings, town.records), set(town.neutrals.meter)
    (alarm,) = result.alarms.itertuples()
    assert (alarm.alarm, alarm.transformer, named(alarm)) == ("failing neutral", town.neutrals.transformer[0], beyond)
    volts = town.readings.voltage[town.readings.meter.isin(beyond)]
    assert (alarm.lowest_v, alarm.highest_v) == pytest.approx((volts.min(), volts.max()), abs=3)
    assert result.quality.empty
    assert result.joints.empty
    assert result.changes.empty
    assert (result.losses.alarm == "").all()
    assert set(result.assignments.status[result.assignments.meter.isin(beyond)]) == {"uncertain"}
    rows = result.impedances.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))
    assert rows.loop_r_ohm[rows.meter.isin(beyond)].isna().all()
    assert (rows.loop_r_ohm / rows.loop_r_ohm_true - 1).abs().median() < 0.1

    summarise_identification(result, tmp_path)
    assert capsys.readouterr().out.startswith(f"DANGER: Failing neutral on {alarm.transformer}")
    assert result._repr_html_().index("Failing neutral") < result._repr_html_().index("confirmed")


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        (SPEC, {"place": "star point", "ohm": 300}),
        (replace(SPEC, head_share=0, has_records=False, reports_power=False), {"place": "service", "ohm": 10}),
        (SPLIT, {"place": "service", "ohm": 3}),
    ],
)
def test_it_is_found_wherever_it_is(spec, fault):
    town = failing(spec, **fault)
    result = voltprint.identify(town.readings, town.records)
    (alarm,) = result.alarms.query("alarm == 'failing neutral'").itertuples()
    assert named(alarm) == set(town.neutrals.meter)
    assert alarm.cause == ("at the transformer" if fault["place"] == "star point" else "in or near one service")
    assert result.quality.empty


def test_it_is_dated_and_the_earlier_readings_still_place_its_meters():
    town = failing(replace(SPEC, days=6), ohm=3, timing="on and off")
    result = voltprint.identify(town.readings, town.records)
    assert abs(result.alarms.since[0] - town.neutrals.since[0]) < pd.Timedelta(hours=6)
    rows = result.assignments.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))
    assert (rows.phase == rows.phase_true).all()
    assert (rows.status != "uncertain")[rows.meter.isin(town.neutrals.meter)].mean() > 0.8
    assert result.changes.empty


def test_it_is_one_alarm_in_a_run_of_several_parts_without_records(monkeypatch):
    monkeypatch.setattr(splitting, "MOST_CHANNELS", 150)
    monkeypatch.setattr(Workers, "each", lambda _, step, do, tasks: enumerate(do(*task) for task in tasks))
    spec = TownSpec(transformers=4, homes=(28, 36), days=2, three_phase_share=0)
    town, other = failing(spec, 0, place="star point", ohm=300), simulate_town(spec, 1).readings
    result = voltprint.identify(pd.concat([town.readings, other.assign(meter="x" + other.meter.astype(str))]))
    assert result.run["parts"]["count"] > 1
    (alarm,) = result.alarms.itertuples()
    assert named(alarm) == set(town.neutrals.meter)


def test_long_cables_and_a_loose_joint_are_no_failing_neutral():
    town = simulate_town(replace(SPEC, trunk_m=(300.0, 400.0), bad_joints=2, bad_joint_ohm=1.2), 1)
    result = voltprint.identify(town.readings, town.records)
    assert set(result.alarms.alarm) == {"undervoltage"}
    assert set().union(*map(named, result.alarms.itertuples())) == set(town.readings.query("voltage < 207").meter)
    assert result.quality.empty  # The homes' own load bears their dips out.


def test_a_surge_that_neighbours_share_is_an_alarm_and_a_lone_one_is_a_spike_with_its_value(sound):
    readings, times = sound.readings.drop(columns=["p_kw", "q_kvar"]), SPEC.interval_ends
    surged = set(sound.truth.query("transformer == 'T01' and phase == 'A' and channel == ''").meter)
    lone = sound.truth.query("transformer == 'T02' and channel == ''").meter.iloc[0]
    readings.loc[readings.meter.isin(surged) & (readings.timestamp == times[50]), "voltage"] *= 1.35
    readings.loc[(readings.meter == lone) & (readings.timestamp == times[90]), "voltage"] = 333.3
    result = voltprint.identify(readings, sound.records)
    (alarm,) = result.alarms.itertuples()
    assert (alarm.alarm, alarm.transformer, alarm.since, named(alarm)) == ("overvoltage", "T01", times[50], surged)
    assert result.quality[["meter", "fault", "action"]].to_numpy().tolist() == [
        [lone, "spike", "Left those readings out. They read 333.3 V."]
    ]


def test_alarms_are_grouped_by_transformer_and_cause_and_the_gravest_is_first(sound):
    readings = sound.readings.copy()
    high, low = (sound.truth.query("transformer == 'T01' and channel == ''").meter.iloc[k] for k in (0, 1))
    whole = {*sound.truth.query("transformer == 'T02'").meter, "T02-head"}
    readings.loc[readings.meter == high, "voltage"] *= 1.15
    readings.loc[readings.meter == low, "voltage"] *= 0.7
    readings.loc[readings.meter.isin(whole), "voltage"] *= 0.86
    alarms = voltprint.identify(readings, sound.records).alarms
    assert alarms[["alarm", "transformer", "cause", "meter_count"]].to_numpy().tolist() == [
        ["undervoltage", "T01", "one meter, all the time", 1],
        ["overvoltage", "T01", "one meter, all the time", 1],
        ["undervoltage", "T02", "the whole transformer", len(whole)],
    ]


def test_a_120_volt_meter_that_reads_15_percent_high_is_not_rescaled():
    town = simulate_town(replace(SPLIT, leg_meter_share=0, half_voltage_share=0.2), 1)
    level = town.readings.query("channel == ''").groupby("meter", observed=True).voltage.median()
    meter = level.index[level < 130][0]
    town.readings.loc[town.readings.meter == meter, "voltage"] *= 1.15
    result = voltprint.identify(town.readings, town.records)
    assert "scaled" not in set(result.quality.fault)
    assert result.alarms[["alarm", "meters"]].iloc[0].tolist() == ["overvoltage", meter]


@pytest.mark.parametrize(
    ("levels", "band"),
    [
        ([236] * 9, (230, 207, 253)),
        ([404, *[236] * 9], (400, 360, 440)),
        ([221] * 9, (220, 198, 242)),
        ([276, *[241] * 9, *[120] * 3], (240, 220, 254)),
        ([121] * 9, (120, 110, 127)),
        ([11_000, *[236] * 9], (np.nan,) * 3),
    ],
)
def test_the_band_follows_the_supply(levels, band):
    np.testing.assert_allclose(bands(np.array(levels, float))[0], band)
