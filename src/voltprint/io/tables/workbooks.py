"""Read Excel workbooks: choose their sheets, and refuse those that would not fit in memory."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, BinaryIO

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from voltprint.io.tables import archives as limits
from voltprint.io.tables.archives import Part, entries, unpacking, unreadable
from voltprint.io.tables.cells import cell_text
from voltprint.io.tables.sheets import HEADER_ROWS, best_row, read_header, to_table
from voltprint.io.tables.table import Layout, Locator, Table, Unreadable
from voltprint.io.tables.timestamps import parse_dates
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples

CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,8})(\d{1,12})["']""")
SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s>/]")
SHARED_USE = re.compile(rb"""\st\s*=\s*["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,12})<""")


TIMES, RECORDS = Layout((), ("timestamp", "date", "time")), Layout((), ("transformer",))
HALF_SECOND = timedelta(milliseconds=500)


def read_workbook(part: Part, what: str, layout: Locator, notes: list[Note], tally: Unreadable | None) -> Table:
    """Read the layout's columns from the part's sheet, or else from the sheet that has most of them.

    Args:
        part: The workbook, or one sheet of it.
        what: The kind of table, such as ``meters``. A sheet of that name wins a tie.
        layout: Finds the columns in the header.
        notes: Receives what was skipped or assumed.
        tally: Counts unreadable cells. With None, each is an error.

    Raises:
        InputError: The workbook is damaged, empty or too large, a column is missing, or two sheets fit equally well.
    """
    with open_workbook(part) as book:
        if part.sheet is None and len(book.sheet_names) > 1:
            part = replace(part, sheet=_choose(book, part, what, layout, notes))
        sheet = book.get_sheet_by_name(part.sheet or book.sheet_names[0], load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    if not rows:
        raise InputError(f"{part}: the sheet is empty", ErrorCode.UNREADABLE_FILE)
    header = read_header([list(map(_text, row)) for row in rows[: HEADER_ROWS + 1]], str(part), layout, notes)
    rows = rows[header.first_row - 1 :]
    numeric = {position for name, position in header.found.items() if name in layout.numeric}
    positions = range(len(header.titles)) if layout.keeps_all else sorted({0, *header.found.values()})
    data = pa.table({str(at): _array([row[at] for row in rows], at in numeric) for at in positions})
    return to_table(Table(str(part), data, header.first_row, guarded=True, unreadable=tally), header, layout, notes)


def sheets_of_readings(part: Part, notes: list[Note]) -> list[Part]:
    """List the visible sheets that hold a series of dates, and name the others in ``notes``.

    If the workbook has only one sheet, or none with dates, the list holds just the workbook.

    Raises:
        InputError: The workbook is damaged or too large.
    """
    with open_workbook(part) as book:
        if len(book.sheet_names) == 1:
            return [part]
        dated = [name for name in _visible(book) if _is_series(_first_rows(book, name))]
        if dated and (skipped := [name for name in book.sheet_names if name not in dated]):
            notes.append(
                Note(
                    f"{part}: skipped sheet {examples(skipped)}, hidden or with no series of dates.", NoteCode.NOT_USED
                )
            )
    return [replace(part, sheet=name) for name in dated] or [part]


@contextmanager
def open_workbook(part: Part) -> Iterator[CalamineWorkbook]:
    """Open a workbook that is within the limits of size. A damaged one raises ``InputError``."""
    with part.open_seekable() as stream:
        if zipfile.is_zipfile(stream):
            _check_workbook(stream, str(part))
        stream.seek(0)
        try:
            with CalamineWorkbook.from_filelike(stream) as book:
                yield book
        except CalamineError as error:
            raise InputError(
                f"{unreadable(str(part), error)}; save it again as XLSX or CSV", ErrorCode.UNREADABLE_FILE
            ) from error


def _check_workbook(stream: BinaryIO, name: str) -> None:
    """Every cell up to a sheet's last row and column takes memory, and so does every use of a shared text."""
    listed = entries(stream, name, limits.WORKBOOK_BYTES)
    lengths: list[int] = []
    uses: Counter[bytes] = Counter()
    with unpacking(name), zipfile.ZipFile(stream) as archive:
        for entry in listed:
            if entry.filename.lower().endswith("sharedstrings.xml"):
                lengths = list(map(len, SHARED_TEXT.split(archive.read(entry))[1:]))
                continue
            height = width = 0
            for block in _blocks(archive, entry):
                uses.update(SHARED_USE.findall(block))
                if cells := CELL.findall(block):
                    columns, rows = map(set, zip(*cells, strict=True))
                    height, width = max(height, *map(int, rows)), max(width, *map(_column_number, columns))
                limits.check(name, height * width, limits.SHEET_CELLS, "cells up to its last row and column")
    text = sum(count * lengths[int(index)] for index, count in uses.items() if int(index) < len(lengths))
    limits.check(name, text, limits.WORKBOOK_BYTES, "bytes of text")


def _blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member's bytes, in blocks that overlap by more than a cell's address."""
    with archive.open(entry) as member:
        rest = b""
        while block := member.read(1 << 22):
            yield rest + block
            rest = block[-64:]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _visible(book: CalamineWorkbook) -> list[str]:
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def _first_rows(book: CalamineWorkbook, name: str) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return [list(map(_text, row)) for row in sheet.to_python(nrows=2 * HEADER_ROWS)]


def _is_series(rows: list[list[str]]) -> bool:
    """Whether some column is mostly dates, in a sheet that is not one of records."""
    if not best_row(rows, TIMES)[0][0] and best_row(rows, RECORDS)[0][0]:
        return False
    for column in list(zip(*rows, strict=True))[:20]:
        filled = [cell for cell in column if cell]
        if len(rows[0]) > 1 and parse_dates(filled).readable.sum() > len(filled) / 2:
            return True
    return False


def _choose(book: CalamineWorkbook, part: Part, what: str, layout: Locator, notes: list[Note]) -> str:
    scores = {name: best_row(_first_rows(book, name)[:HEADER_ROWS], layout)[0][0] for name in _visible(book)}
    best = [name for name, score in scores.items() if score == max(scores.values())] or book.sheet_names
    best = [name for name in best if name.lower() == what] or best
    if len(best) > 1 and scores.get(best[0]):
        raise InputError(
            f"{part}: sheets {examples(best)} could each hold the {what}; name the right one {what!r}",
            ErrorCode.AMBIGUOUS,
        )
    notes.append(Note(f"{part}: took the {what} from sheet {best[0]!r}, and from no other.", NoteCode.ASSUMED))
    return best[0]


def _array(cells: Sequence[Any], numeric: bool) -> pa.Array:
    if numeric and all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array(list(map(_text, cells)), pa.string())


def _text(cell: Any) -> str:
    if isinstance(cell, datetime):  # a spreadsheet's times are fractions of a day, and fall just short
        return str((cell + HALF_SECOND).replace(microsecond=0))
    return cell.value if isinstance(cell, CellError) else cell_text(cell)
