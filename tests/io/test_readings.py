import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.readings.reader import read_samples
from voltprint.preprocess.time_grid import on_time_grid

TIMES = pd.date_range("2025-03-01 00:15", periods=30, freq="15min")


def long_table(voltage, meters):
    rows = [
        (time, meter, v) for meter, row in zip(meters, voltage, strict=True) for time, v in zip(TIMES, row, strict=True)
    ]
    return pd.DataFrame(rows, columns=["timestamp", "meter", "voltage"]).dropna()


def read(*sources):
    notes = []
    return on_time_grid(read_samples(sources, notes), notes), notes


@settings(max_examples=15)
@given(seed=st.integers(0, 999), suffix=st.sampled_from(["csv", "parquet"]), parts=st.integers(1, 3))
def test_reads_back_what_was_written(tmp_path_factory, seed, suffix, parts):
    rng = np.random.default_rng(seed)
    voltage = rng.normal(230, 3, (3, len(TIMES))).round(1).astype("float32")
    voltage[1:][rng.random((2, len(TIMES))) < 0.2] = np.nan
    table, folder = (
        long_table(voltage, ["001", "01", "1"]).sample(frac=1, random_state=seed),
        tmp_path_factory.mktemp("in"),
    )
    for part in range(parts):
        getattr(table[part::parts], f"to_{suffix}")(folder / f"{part}.{suffix}", index=False)
    readings, _ = read(*folder.iterdir())
    assert list(readings.meter) == ["001", "01", "1"]
    assert list(readings.times) == list(TIMES)
    np.testing.assert_array_equal(readings.voltage, voltage)


def test_a_stray_timestamp_does_not_stretch_the_grid():
    table = long_table(np.full((2, len(TIMES)), 230.0), "ab")
    table.loc[3, "timestamp"] = pd.Timestamp("1970-01-01")
    readings, notes = read(table)
    assert list(readings.times) == list(TIMES)
    assert "1970" in " ".join(notes)


def test_repeats_count_once_and_conflicts_are_reported():
    table = long_table(np.full((2, len(TIMES)), 230.0), "ab")
    readings, notes = read(pd.concat([table, table[:1], table[1:2].assign(voltage=240.0)]))
    np.testing.assert_array_equal(readings.voltage[0, :3], [230, np.nan, 230])
    assert "1 repeated row" in " ".join(notes)
    assert "2 readings that differ" in " ".join(notes)


def test_times_keep_their_zone():
    table = long_table(np.full((2, len(TIMES)), 230.0), "ab")
    readings, _ = read(table.assign(timestamp=table.timestamp.dt.tz_localize("Europe/Madrid")))
    assert readings.times[0].isoformat() == "2025-03-01T00:15:00+01:00"


def test_a_bad_cell_is_named_with_its_row(tmp_path):
    (tmp_path / "r.csv").write_text("timestamp,meter,voltage\n2025-01-01 00:15,a,230\n2025-01-01 00:30,a,high\n")
    with pytest.raises(InputError, match=r"r\.csv, row 3: voltage 'high'"):
        read(tmp_path / "r.csv")
