import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.readings.reader import read_samples
from voltprint.preprocess.time_grid import on_time_grid


def series(meter, start="2025-03-01", periods=48, freq="15min"):
    times = pd.date_range(start, periods=periods, freq=freq)
    return pd.DataFrame({"timestamp": times, "meter": meter, "voltage": 200.0 + np.arange(periods)})


def grid(*frames):
    notes = []
    return on_time_grid(read_samples(frames, notes), notes), " ".join(notes)


@settings(max_examples=15)
@given(seed=st.integers(0, 999), minutes=st.sampled_from([5, 10, 15, 30, 60]))
def test_slightly_late_or_early_readings_land_on_their_time(seed, minutes):
    exact = pd.concat([series(meter, freq=f"{minutes}min") for meter in "abc"], ignore_index=True)
    jitter = pd.to_timedelta(np.random.default_rng(seed).integers(-20, 21, len(exact)), "s")
    readings, _ = grid(exact.assign(timestamp=exact.timestamp + jitter))
    assert list(readings.times) == list(exact.timestamp[:48])
    np.testing.assert_array_equal(readings.voltage.ravel(), exact.voltage)


def test_a_faster_meter_is_averaged():
    readings, notes = grid(series("a"), series("b"), series("c", periods=142, freq="5min"))
    np.testing.assert_array_equal(readings.voltage[2, 1:3], [202, 205])  # over the interval that ends then
    assert "at other times" in notes


def test_two_campaigns_are_both_kept():
    readings, notes = grid(series("a", periods=672), series("a", "2025-08-01", periods=672))
    assert np.isfinite(readings.voltage).sum() == 2 * 672
    assert not notes


def test_a_meter_whose_clock_was_reset_is_left_out():
    readings, notes = grid(*(series(meter) for meter in "abcd"), series("e", "1970-01-01"))
    assert readings.voltage.shape == (5, 48)
    assert np.isnan(readings.voltage[4]).all()
    assert "48 readings" in notes


def test_three_phases_without_a_channel_column_are_refused():
    with pytest.raises(InputError, match="'channel' column"):
        grid(*(series("a").assign(voltage=volts) for volts in (229.0, 230.0, 231.0)))
