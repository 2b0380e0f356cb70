"""Refusals and notes carry the codes that a program would test for."""

import pytest

from voltprint import InputError
from voltprint.io.readings.reader import read_samples
from voltprint.io.records import read_records
from voltprint.model.notes import ErrorCode, NoteCode
from voltprint.model.options import ReadingOptions

HEADER = "timestamp,meter,voltage\n"
ROWS = "".join(f"2025-03-14 10:{minute:02},a,230\n" for minute in range(30))


def written(folder, text, name="in.csv"):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", ErrorCode.UNREADABLE_FILE),
        ("<?xml version='1.0'?><Report IdRpt='S02'/>", ErrorCode.UNREADABLE_FILE),
        (HEADER, ErrorCode.NOT_ENOUGH_DATA),
        ("meter,voltage\na,230\n", ErrorCode.MISSING_COLUMN),
        (HEADER + "04/03/2025 10:00,a,230\n", ErrorCode.AMBIGUOUS),
        ("timestamp;meter;voltage\n2025-03-14 10:00;a;1.234\n", ErrorCode.AMBIGUOUS),
        (HEADER + ROWS.replace("230", "high"), ErrorCode.BAD_VALUE),
        (HEADER + ROWS.replace("230", "230,1"), ErrorCode.UNREADABLE_FILE),
    ],
)
def test_refused_readings(tmp_path, text, code):
    with pytest.raises(InputError) as refusal:
        read_samples([written(tmp_path, text)], [])
    assert refusal.value.code is code


def test_records_that_contradict_each_other(tmp_path):
    with pytest.raises(InputError) as refusal:
        read_records(written(tmp_path, "meter,transformer\na,T1\na,T2\n"), [])
    assert refusal.value.code is ErrorCode.CONTRADICTION


def test_an_unknown_zone():
    with pytest.raises(InputError) as refusal:
        ReadingOptions(timezone="Mars/Olympus")
    assert refusal.value.code is ErrorCode.BAD_OPTION


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("March export\n" + HEADER + ROWS, [NoteCode.NOT_USED]),
        (HEADER + ROWS + "soon,a,230\n", [NoteCode.LEFT_OUT]),
        ("timestamp,meter,energy\n" + ROWS, [NoteCode.ASSUMED, NoteCode.CONVERTED]),
    ],
)
def test_notes_on_readings(tmp_path, text, codes):
    read_samples([written(tmp_path, text)], notes := [])
    assert [note.code for note in notes] == codes


def test_a_note_that_stands_for_many_keeps_its_code(tmp_path):
    files = [written(tmp_path, "March export\n" + HEADER + ROWS, f"{number}.csv") for number in range(4)]
    read_samples(files, notes := [])
    assert [(note.code, note.endswith("in 3 other sources.")) for note in notes] == [(NoteCode.NOT_USED, True)]
