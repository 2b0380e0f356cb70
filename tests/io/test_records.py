import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.records import read_records
from voltprint.preprocess.ids import same_but_for_zeros

SPELLINGS = [
    ("A", "B", "C", "ABC"),
    ("L1", "L2", "L3", "L1L2L3"),
    ("1", "2", "3", "123"),
    ("R", "S", "T", "R-S-T"),
    ("R", "Y", "B", "3ph"),
    ("R", "W", "B", "RWB"),
    ("Red", "Yellow", "Blue", "Three phase"),
    ("Phase A", "Phase B", "Phase C", "ABCN"),
]


def records(notes=None, **columns):
    table = pd.DataFrame(columns)
    return read_records(table.assign(meter=[f"m{row}" for row in table.index]), [] if notes is None else notes)


@settings(max_examples=40)
@given(st.sampled_from(SPELLINGS), st.lists(st.integers(0, 3), max_size=8))
def test_phases_are_read_and_given_back_in_any_spelling(words, more):
    numbers = [0, 1, *more]
    read = records(phase=[words[number] for number in numbers])
    assert list(read.rows.phase) == [("A", "B", "C", "ABC")[number] for number in numbers]
    assert [read.spelling.phase(phase) for phase in "ABC"] == list(words[:3])
    assert list(read.spelling.table(read.rows).phase) == list(read.original.phase)


@pytest.mark.parametrize(("others", "phase"), [(["C"], "B"), (["y"], "C"), (["RWB"], "C"), (["R"], "C"), ([], "B")])
def test_b_is_settled_by_the_other_phases_and_noted_if_they_leave_it_open(others, phase):
    notes = []
    assert records(notes, phase=["B", *others]).rows.phase[0] == phase
    assert bool(notes) == (others in (["R"], []))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"phase": ["A", "C", "Y"]}, "row 2: phase 'Y' is among others written A/B/C"),
        ({"phase": ["AA"]}, "row 0: phase 'AA' is not one, two or all"),
        ({"phase": [1, 1, 3] * 5}, "may count phases"),
        ({"role": ["boss"]}, "role 'boss' is not"),
        ({"multiplier": ["0"]}, "above zero"),
        ({"multiplier": ["1,000"]}, "thousands"),
        ({"address": ["1 High St"]}, "missing column 'transformer' or 'phase'"),
    ],
)
def test_unclear_records_are_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        records(**columns)


def test_usual_words_for_roles_and_ratios():
    read = records(role=["Household", "Transformer meter", "HV"], transformer="T", multiplier=["", "200/5", "2,5"])
    assert list(read.rows.role) == ["customer", "head", "primary"]
    assert read.installations.multiplier == {"m1": 40, "m2": 2.5}


def test_ids_match_without_their_zeros_only_if_no_third_id_could():
    notes = []
    matched = same_but_for_zeros(
        ["7", "8", "9", "09", "a", "5"], ["007", "08", "008", "009", "0a", "5"], "meter", notes
    )
    assert matched == {"7": "007"}
    assert "'09', '8', '9'" in notes[1]


@pytest.mark.parametrize("mark", ["0", "000", "0.0", "9999", "-1", "UNKNOWN", "TBD", "t.b.d.", "?", "???", "-", "n/a"])
@pytest.mark.parametrize("others", [["T1", "T2"], ["4711", "5120"], []])
def test_a_placeholder_is_a_blank(mark, others):
    notes = []
    assert list(records(notes, transformer=[mark, *others]).rows.transformer) == ["", *others]
    assert notes == [f"the meters frame: took transformer {mark!r} as blank in 1 row."]


@pytest.mark.parametrize(
    ("columns", "first"),
    [
        ({"transformer": ["0", "1", "2"]}, "0"),
        ({"transformer": [0, 1, 2]}, "0"),
        ({"transformer": ["000", "001", "002"]}, "000"),
        ({"transformer": ["0", "10", "20", "30"]}, "0"),
        ({"transformer": ["999", "998", "1000"]}, "999"),
        ({"transformer": ["T0000", "T0451"]}, "T0000"),
        ({"transformer": ["0", "0", "T2"], "role": ["", "head", ""]}, "0"),
        ({"transformer": ["0", "000", "T2"], "role": ["", "head", ""]}, "0"),
        ({"transformer": ["000", "1", "2"]}, ""),
        ({"transformer": ["9999", "1", "2"]}, ""),
        ({"transformer": ["0"] * 40 + ["1", "2"] * 5}, ""),
        ({"transformer": ["0", "1", "2"] * 5, "phase": ["", "A", "B"] * 5}, ""),
        ({"transformer": [*"012345"], "role": ["", *["head"] * 5]}, ""),
    ],
)
def test_a_number_is_a_transformer_if_it_is_like_the_others(columns, first):
    assert records(**columns).rows.transformer[0] == first


@pytest.mark.parametrize(
    ("heads", "customers", "read"),
    [
        (["T-01"], ["t1", "T01", "T01", "T 01", "T10"], ["T01"] * 5 + ["T10"]),
        ([], ["Main St. 4", "MAIN ST 4", "MAIN ST 4", "Main St 5"], ["MAIN ST 4"] * 3 + ["Main St 5"]),
        ([], ["1-12", "11-2", "112", "01/12", "1-12"], ["1-12", "11-2", "112", "1-12", "1-12"]),
        (["T1", "T01"], ["T1", "T01", "t-01", "T001"], ["T1", "T01", "T1", "T01", "T01", "T001"]),
        ([], ["काली", "कोली"], ["काली", "कोली"]),
    ],
)
def test_spellings_of_one_transformer_are_joined(heads, customers, read):
    notes, names = [], [*heads, *customers]
    found = records(notes, transformer=names, role=["head"] * len(heads) + [""] * len(customers))
    assert list(found.rows.transformer) == read
    assert list(found.original.transformer) == names
    assert len(notes) == (read != names)


def test_exact_names_stay_as_written():
    table = pd.DataFrame({"meter": [*"abcde"], "transformer": ["T1", "T01", "0", "TBC", "?"]})
    assert list(read_records(table, [], exact_names=True).rows.transformer) == ["T1", "T01", "0", "TBC", ""]


@pytest.mark.parametrize(
    ("cells", "read"),
    [
        (["Yes", "no", "", "1", "0", "0000-00-00"], ["yes", "", "", "yes", "", ""]),
        (["2025-03-04", "2025-03-04 10:15", "4 March 2025", "45720", "2025-03-04 by JB"], ["2025-03-04"] * 5),
        (["03/04/2025", "25/04/2025", "x"], ["2025-04-03", "2025-04-25", "yes"]),
        (["04/03/2025", "04/25/2025"], ["2025-04-03", "2025-04-25"]),
        (["03/04/2025", "04/03/25"], ["2025-03-04", "2025-03-04"]),
        (["25/04/2025", "04/26/2025", "04/03/2025"], ["2025-04-25", "2025-04-26", "2025-03-04"]),
        (["31/31/2025", "25-03-04"], ["yes", "yes"]),
        (pd.to_datetime(["2025-03-04", None]), ["2025-03-04", ""]),
    ],
)
def test_a_field_check_keeps_its_date(cells, read):
    assert list(records(transformer="T", verified=cells).rows.verified) == read


def test_a_meter_checked_twice_has_the_later_date():
    table = pd.DataFrame({"meter": "a", "transformer": ["T1", "t1", "T1"], "verified": ["2025-03-04", "y", "1/1/2024"]})
    assert read_records(table, []).table.to_numpy().tolist() == [["a", "", "customer", "T1", "", "2025-03-04"]]
