import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.readings.reader import read_samples
from voltprint.io.records import read_records
from voltprint.io.tables.cells import numbers
from voltprint.io.tables.sources import load
from voltprint.io.tables.table import Layout, guard, unguard

CLEAN = "timestamp,meter,voltage,p_kw\n2025-03-04 10:00,007,230.5,1\n2025-03-04 10:15,Süd 2,231,2\n"
NUMBERS = Layout(("id", "x"), ("y",), numeric=("x", "y"))
RECORDS = "meter,role,transformer,phase\n"


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "in.csv").write_bytes(text.encode(encoding))
        return tmp_path / "in.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        "Meter export\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n  \n,,,\n"),
        CLEAN.replace("voltage,p_kw", "Voltage,P kW"),
        CLEAN.replace("Süd 2", "Süd\xa02"),
        CLEAN.replace("ü", "u\u0308"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN + "Total,,461.5,3\n\nExported by the head end\n",
        CLEAN.replace(",1\n", ",1\ntimestamp,meter,voltage,p_kw\n"),
        CLEAN.replace("\n", ",\n").replace("p_kw,", "p_kw"),
        CLEAN.replace("p_kw", "p_kw,"),
    ],
)
def test_ordinary_spellings_read_alike(file, text):
    samples = read_samples([file(text)], [])
    assert list(samples.meter) == ["007", "Süd 2"]
    assert list(samples.times(samples.instants)) == list(pd.date_range("2025-03-04 10:00", periods=2, freq="15min"))
    assert {name: list(values) for name, values in samples.values.items()} == {"voltage": [230.5, 231], "p_kw": [1, 2]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("2025-03-04", "04/03/2025"), "row 2: timestamp '04/03/2025 10:00'"),
        (CLEAN.replace("10:15", "10:15Z"), "row 3: .*UTC offset"),
        (CLEAN.replace("230.5", '"1,234"'), "row 2: voltage '1,234'"),
        (CLEAN.replace("\n", "\n \n").replace("231", "high"), "row 5: voltage 'high'"),
        (CLEAN.replace("007", "1.2E+11"), "row 2: meter '1.2E.11' is an id that a spreadsheet has rounded"),
        (CLEAN.split("\n")[0], "has a header but no readings"),
        (CLEAN.replace("007", ""), "row 2: meter is blank"),
        (CLEAN.replace(",231", ""), "row 3: has 3 cells, not 4"),
        (CLEAN.replace("p_kw", "voltage"), "'voltage' appears more than once"),
        (CLEAN.replace("p_kw", "remark").replace(",1\n", ',"open\n'), "row 2: .*quote"),
    ],
)
def test_doubtful_readings_are_refused_with_their_place(file, text, cause):
    with pytest.raises(InputError, match=rf"in\.csv.*{cause}"):
        read_samples([file(text)], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_other_encodings_give_the_same_ids(file, encoding):
    samples = read_samples([file(CLEAN.replace("Süd", "Peña à Crème"), encoding)], [])
    assert list(samples.meter) == ["007", "Peña à Crème 2"]


def test_unusual_utf8_is_not_taken_for_a_code_page(file):
    assert read_samples([file(CLEAN.replace("Süd", "✅ Буга"))], []).meter[1] == "✅ Буга 2"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1\xa0234,5", "\N{MINUS SIGN}0,125", "n/a"], [1234.5, -0.125, np.nan]),
        (["0.125", "1.250", ""], [0.125, 1.25, np.nan]),
    ],
)
def test_the_column_settles_its_marks(file, cells, expected):
    table = load(file("id;x\n" + "".join(f"a;{cell}\n" for cell in cells)), "lines", NUMBERS, [])
    np.testing.assert_array_equal(numbers(table, "x"), expected)


@pytest.mark.parametrize("text", ["id;x\na;1.234\n", "id;x\na;1,234\n", "id\tx\ty\na\t1.234\t0,5\n"])
def test_a_mark_that_could_separate_thousands_is_refused(file, text):
    with pytest.raises(InputError, match=r"row 2: x '1.234' could have a decimal mark or a thousands separator"):
        numbers(load(file(text), "lines", NUMBERS, []), "x")


def test_another_column_can_show_that_a_mark_is_decimal(file):
    assert list(numbers(load(file("id;x;y\na;1,250;0,5\n"), "lines", NUMBERS, []), "x")) == [1.25]


def test_a_few_unreadable_rows_are_counted_and_many_are_refused(file):
    rows = [f"{time},a,230" for time in pd.date_range("2025-03-01", periods=100, freq="h")]
    rows[10], rows[20], rows[30] = rows[10][:12], rows[20].replace("230", "#DIV/0!"), "soon,a,230"
    text, notes = "timestamp,meter,voltage\n" + "\n".join(rows), []
    samples = read_samples([file(text)], notes)
    assert len(samples.instants) == 97
    assert re.search(r"row 12: has 1 cell, not 3\. Left out 3 unreadable", " ".join(notes))
    with pytest.raises(InputError, match=r"row 2: voltage '#REF!' .*and 9 more"):
        read_samples([file(text.replace(",230", ",#REF!", 9))], [])
    with pytest.raises(InputError, match="row 52: voltage runs over several lines"):
        read_samples([file(text.replace(rows[50], rows[50].replace(",230", ',"230')))], [])


def test_a_row_of_units_is_applied(file):
    samples = read_samples([file("timestamp,meter,voltage,power\n,,[kV],[W]\n2025-03-04 10:00,a,0.25,1500\n")], [])
    assert (samples.values["voltage"][0], samples.values["p_kw"][0]) == pytest.approx((250, 1.5))


def test_a_row_of_units_is_not_the_header_of_a_wide_table(file):
    samples = read_samples([file("timestamp,01,02\n,V,V\n2025-03-04 10:00,230,231\n")], [])
    assert list(samples.meter) == ["01", "02"]


def test_offsets_that_change_with_daylight_saving_become_utc(file):
    text = "timestamp,meter,voltage\n2025-10-26T02:30+02:00,a,230\n2025-10-26T02:30+01:00,a,231\n"
    samples = read_samples([file(text)], [])
    assert list(samples.times(samples.instants)) == list(pd.date_range("2025-10-26 00:30Z", periods=2, freq="h"))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,,T1,A\na,,T2,A", "row 3: meter 'a' is listed again"),
        ("a,,T1,X", "row 2: phase 'X'"),
        ("a,boss,T1,A", "row 2: role 'boss'"),
        ("a,head,,ABC", "row 2: head meter 'a' has no transformer"),
    ],
)
def test_doubtful_records_are_refused_with_their_place(file, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_records(file(RECORDS + rows), [])


def test_a_mark_for_a_missing_transformer_is_not_a_name(file):
    notes = []
    records = read_records(file(RECORDS + "NA,,N/A,b\n"), notes)
    assert records.table[["meter", "transformer", "phase"]].to_numpy().tolist() == [["NA", "", "B"]]
    assert "'N/A'" in " ".join(notes)


@given(st.text("'=+-@\ta1", max_size=5))
def test_guarded_text_is_no_formula_and_comes_back(text):
    signed_number = text[:1] in "+-" and text[1:].replace(",", "0").replace(".", "0").isdecimal()
    assert signed_number or not guard(text).startswith(tuple("=+-@\t"))
    assert unguard(guard(text)) == text
