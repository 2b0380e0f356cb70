import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from voltprint import InputError
from voltprint.io.network.books import read_holidays
from voltprint.io.tables.table import Table
from voltprint.io.tables.timestamps import timestamps


def read(cells, others=None, **options):
    table = Table("in.csv", pa.table({"timestamp": cells, **(others or {})}))
    stamps = timestamps(table, "timestamp", np.ones(len(cells), bool), **options)
    times = pd.DatetimeIndex(stamps.microseconds[stamps.codes].astype("datetime64[us]"))
    return list(times.tz_localize("UTC") if stamps.zone else times)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("14.03.25 18.15", "2025-03-14 18:15"),
        ("3/14/2025 12:15:00 AM", "2025-03-14 00:15"),
        ("Friday, March 14th, 2025 6:15 p.m.", "2025-03-14 18:15"),
        ("14MAR2025:18:15:00", "2025-03-14 18:15"),
        ("14. März 2025 18:15", "2025-03-14 18:15"),
        ("\uff11\uff14.03.2025 18:15", "2025-03-14 18:15"),
        ("2025-03-14 23:59:60", "2025-03-15"),
        ("2025-03-14 24:00", "2025-03-15"),
        ("202503141815", "2025-03-14 18:15"),
        ("2025031418", "2025-03-14 18:00"),
        ("20250314T181500Z", "2025-03-14 18:15Z"),
        ("2025/03/14 18:15 GMT-0330", "2025-03-14 21:45Z"),
        ("45730,7604166667", "2025-03-14 18:15"),
        (1741976100, "2025-03-14 18:15Z"),
        (1741976100000.0, "2025-03-14 18:15Z"),
    ],
)
def test_spellings(text, expected):
    assert read([text]) == [pd.Timestamp(expected)]


@pytest.mark.parametrize("text", ["1.76009E+12", "2025-02-30 10:00", "2025-03-14 25:00", "2025-03-14 10:00-10:15", "7"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(InputError, match=r"row 1: timestamp .* is not a date and time"):
        read([text])


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%y-%m-%d %H:%M"])
def test_days_that_follow_each_other_settle_the_order(spelling):
    times = pd.date_range("2025-03-04", periods=9, freq="6h")
    assert read(list(times.strftime(spelling))) == list(times)


def test_one_day_needs_the_order_given():
    cells = ["04/03/2025 10:00", "04/03/2025 11:00"]
    with pytest.raises(InputError, match="could be day-first or month-first"):
        read(cells)
    assert [read(cells, date_order=order)[0].month for order in ("dmy", "mdy")] == [3, 4]


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    with pytest.raises(InputError, match="day and month swapped"):
        read(["2025-11-03 10:00:00", "2025-12-03 10:00:00", "13/03/2025 10:00"])


def test_a_date_beside_a_time():
    found = read(["2025-03-14 00:00:00"] * 4, {"time": ["6:15 PM", "0.5", "0930", "24:00"]}, time_column="time")
    assert [f"{time:%d %H:%M}" for time in found] == ["14 18:15", "14 12:00", "14 09:30", "15 00:00"]


@pytest.mark.parametrize("step", ["15min", "h"])
@pytest.mark.parametrize("by", ["meter", "time"])
@pytest.mark.parametrize("ascending", [True, False])
def test_the_order_of_rows_settles_the_repeated_hour(step, by, ascending):
    times = pd.date_range("2025-10-25 22:00Z", "2025-10-26 04:00Z", freq=step)
    rows = pd.MultiIndex.from_product([["a", "b"], times], names=["meter", "time"]).to_frame(index=False)
    rows = rows.sort_values([by, "time"][: 1 + (by == "meter")], ascending=ascending)
    local = list(rows.time.dt.tz_convert("Europe/Madrid").dt.strftime("%Y-%m-%d %H:%M"))
    assert read(local, {"meter": list(rows.meter)}, zone="Europe/Madrid") == list(rows.time)


@pytest.mark.parametrize(("text", "cause"), [("2025-03-30 02:30", "skip"), ("2025-10-26 02:30", "repeat")])
def test_a_local_time_with_no_one_instant_is_not_guessed(text, cause):
    with pytest.raises(InputError, match=f"hour that clocks {cause}"):
        read([text], zone="Europe/Madrid")


def test_holidays_keep_their_day_and_are_not_taken_for_a_series():
    assert read_holidays(["25.12.2025", "06.01.2026", "2026-05-01T00:00+02:00"], []).dates == (
        "2025-12-25",
        "2026-01-06",
        "2026-05-01",
    )
    with pytest.raises(InputError, match="day-first or month-first"):
        read_holidays(["01/05/2025", "01/06/2025"], [])
