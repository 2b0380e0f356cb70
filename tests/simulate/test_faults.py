from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from voltprint.model.notes import InputError
from voltprint.simulate import Faults, TownSpec, simulate_town

CLEAN = TownSpec(
    transformers=2, homes=(16, 16), three_phase_share=0.3, days=4, reports_power=True, gap_share=0, noise_v=0
)
FAULTS = replace(Faults.everything(), scaled=3, transformer_outages=0)
TINY = replace(CLEAN, homes=(4, 4), days=1)
MINUTE = pd.Timedelta(minutes=1)


def series(town, meter, channel):
    readings = town.readings
    return readings[(readings.meter == meter) & (readings.channel == channel)].set_index("timestamp").voltage


@pytest.fixture(scope="module")
def clean():
    return simulate_town(CLEAN)


@pytest.fixture(scope="module")
def faulty():
    return simulate_town(replace(CLEAN, faults=FAULTS))


@pytest.fixture
def planted(clean, faulty):
    """For one cause: each fault's row, the voltage as read, and the voltage without the fault."""

    def find(cause):
        rows = list(faulty.faults[faulty.faults.cause == cause].itertuples())
        assert len({row.meter for row in rows}) == getattr(FAULTS, cause)
        return [(row, series(faulty, row.meter, row.channel), series(clean, row.meter, row.channel)) for row in rows]

    return find


def test_other_meters_are_untouched_and_the_truth_names_the_rest(clean, faulty):
    sound = [town.readings[~town.readings.meter.isin(faulty.faults.meter)] for town in (clean, faulty)]
    pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in sound), check_exact=True)
    named = faulty.truth.query("fault != ''")[["meter", "channel", "fault"]]
    assert named.to_numpy().tolist() == faulty.faults[["meter", "channel", "kind"]].to_numpy().tolist()
    assert clean.faults.empty


@pytest.mark.parametrize(("cause", "low", "high"), [("spikes", 0.2, 1), ("small_spikes", 0.05, 0.2)])
def test_spikes(planted, cause, low, high):
    for _, read, true in planted(cause):
        error = (read / true - 1).abs()[read != true]
        assert len(error) == 3
        assert error.between(low, high).all()


def test_an_outage_reads_zero(planted):
    for row, read, true in planted("outages"):
        assert read.equals(true.mask(true.index.to_series().between(row.first, row.last), 0))
        assert (read == 0).sum() >= 4


def test_a_zero_channel(planted):
    [(_, read, _)] = planted("zero_channels")
    assert set(read) == {0}


def test_a_value_is_stuck_for_days(planted):
    for row, read, true in planted("stuck"):
        assert read[row.first : row.last].tolist() == [true[row.first]] * 2 * 96
        assert read.drop(read[row.first : row.last].index).nunique() > 10


def test_a_dead_meter(planted, faulty):
    for row, read, _ in planted("dead"):
        assert read.nunique() == 1
        assert not faulty.readings.p_kw[faulty.readings.meter == row.meter].any()


def test_whole_volts(planted):
    for _, read, true in planted("whole_volts"):
        assert read.equals(true.round())


def test_scaled_meters(planted):
    assert {round(row.amount, 2) for row, _, _ in planted("scaled")} == {10, 100, 1.73}
    for row, read, true in planted("scaled"):
        assert np.allclose(read, row.amount * true, atol=0.06)


@pytest.mark.parametrize(
    ("cause", "low", "high"), [("clock_offsets", 15, 45), ("time_zones", 60, 480), ("months_off", 86_400, 432_000)]
)
def test_wrong_clocks(planted, cause, low, high):
    for row, read, true in planted(cause):
        assert low <= abs(row.amount) <= high
        assert read.equals(true.shift(freq=row.amount * MINUTE))


def test_a_frozen_clock(planted):
    for _, read, true in planted("frozen_clocks"):
        assert read.index.nunique() == 1
        assert read.tolist() == true.tolist()


@pytest.mark.parametrize(("cause", "minutes"), [("longer_intervals", {30, 60}), ("shorter_intervals", {5})])
def test_other_intervals(planted, cause, minutes):
    for row, read, true in planted(cause):
        assert set(read.index.diff()[1:] / MINUTE) == {row.amount} <= minutes
        hourly = [voltage.resample("h", closed="right").mean() for voltage in (read, true)]
        assert (hourly[0] - hourly[1]).std() < 0.1


def test_a_meter_polled_at_its_own_minute(planted):
    for row, read, true in planted("own_minute"):
        assert set(read.index.minute % 15) == {row.amount} != {0}
        between = np.interp(read.index.asi8, true.index.asi8, true)
        assert np.std(read - between) < 0.5 * true.diff().std()


def test_swapped_channels(planted, faulty, clean):
    (one, read, true), (other, other_read, other_true) = planted("swapped_channels")
    assert read.equals(true.where(true.index < one.first, other_true))
    assert other_read.equals(other_true.where(true.index < one.first, true))
    moved = faulty.truth.dropna(subset="changed_at")
    assert moved.channel.tolist() == [one.channel, other.channel]
    assert set(moved.changed_at) == {one.first}
    assert moved.phase_before.tolist() == clean.truth.phase[moved.index].tolist() == moved.phase.tolist()[::-1]


def test_a_transformers_outage_darkens_its_meters_by_their_own_clocks():
    town = simulate_town(replace(TINY, faults=Faults(transformer_outages=1, time_zones=8)))
    cut = town.faults.query("cause == 'transformer_outages'")
    [name] = set(town.truth.transformer[town.truth.meter.isin(cut.meter)])
    dark = town.readings.query("voltage == 0").groupby("meter", observed=True).timestamp.min()
    assert set(dark.index) == set(cut.meter) == {*town.truth.meter[town.truth.transformer == name], f"{name}-head"}
    ahead = town.faults.query("cause == 'time_zones'").groupby("meter").amount.first()
    assert all(first - ahead.get(meter, 0) * MINUTE == cut["first"].iloc[0] for meter, first in dark.items())


def test_faults_on_heads():
    town = simulate_town(replace(TINY, faults=Faults(on_heads=True, dead=1, swapped_channels=1)))
    assert set(town.faults.meter) == {"T01-head", "T02-head"}
    assert set(town.truth.fault) == {""}
    assert series(town, town.faults.query("kind == 'dead'").meter.iloc[0], "L2").nunique() == 1


@pytest.mark.parametrize(("start", "readings_at_two"), [(date(2025, 3, 30), 0), (date(2025, 10, 26), 8)])
def test_daylight_saving(start, readings_at_two):
    town = simulate_town(replace(TINY, start=start, faults=Faults(daylight_saving=True, ignore_daylight_saving=2)))
    assert town.faults.meter.nunique() == 2
    for row in town.truth.itertuples():
        read = series(town, row.meter, row.channel)
        assert len(read) == 96
        assert (read.index.hour == 2).sum() == (4 if row.fault == "daylight saving" else readings_at_two)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"faults": Faults(daylight_saving=True)}, "TownSpec.start"),
        ({"faults": Faults(daylight_saving=True), "time_zone": "Nowhere"}, "TownSpec.time_zone"),
        ({"faults": Faults(shorter_intervals=1), "interval_minutes": 5}, "TownSpec.interval_minutes"),
        ({"faults": Faults(dead=9)}, "Faults.dead is 9, but the town has only 8"),
        ({"faults": None}, "TownSpec.faults"),
    ],
)
def test_impossible_faults_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        simulate_town(replace(TINY, **change))
