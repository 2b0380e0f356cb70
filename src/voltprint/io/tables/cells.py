"""Interpret a table's columns as text or as numbers, and refuse the cells that cannot be read."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voltprint.io.tables.table import Table, unguard
from voltprint.model.notes import ErrorCode, examples
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts

_GAP = r"[ '\x{2019}\x{a0}\x{202f}]"


OTHER_MARK = {".": ",", ",": "."}


BLANKS = (
    "",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    "\\n",
    "?",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "unknown",
)
"""What people and programs write for a missing value, in lower case."""
IDS = (
    "meter",
    "transformer",
    "service_point",
    "line",
    "from_bus",
    "to_bus",
    "hv_bus",
    "lv_bus",
    "bus",
    "load",
    "capacitor",
)
ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
"""What a spreadsheet leaves of a long id."""
INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = (
        rf"\d+|[1-9]\d{{0,2}}((\{thousands}\d{{3}})+|({_GAP}\d{{3}})+)|[1-9]\d?(\{thousands}\d\d)+\{thousands}\d{{3}}"
    )
    return rf"^[+-]?(({whole})(\{decimal}\d*)?|\{decimal}\d+)([eE][+-]?\d+)?$"


NUMBER_PATTERNS = {mark: _number_pattern(mark, other) for mark, other in OTHER_MARK.items()}


@dataclass(frozen=True)
class Coded:
    """A text column as its distinct values and, for each row, an index into them."""

    values: Texts
    codes: Ints

    def map(self, change: Callable[[str], str]) -> "Coded":
        """The column with each value changed, and its values sorted."""
        values, codes = np.unique(np.array([change(value) for value in self.values], object), return_inverse=True)
        if len(values) == 1:
            return Coded(values, np.zeros(len(self.codes), np.int32))
        return Coded(values, codes.astype(np.int32).take(self.codes))

    def where(self, test: Callable[[str], object]) -> Bools:
        """For each row, whether its value passes."""
        passes = np.array([bool(test(value)) for value in self.values], bool)
        return passes.take(self.codes) if passes.any() else np.zeros(len(self.codes), bool)

    def rows(self) -> Texts:
        """Each row's value."""
        return self.values[self.codes]


def texts(table: Table, column: str) -> Coded:
    """Read a column as tidy text, with its distinct values sorted. An absent column is all blank.

    Raises:
        InputError: A cell holds a line break or a hidden character, or is an id that a spreadsheet has rounded.
    """
    cells = spellings(table, column).map((lambda text: unguard(tidy(text))) if table.guarded else tidy)
    if not all(text.isprintable() for text in cells.values):
        wrong = cells.where(lambda text: not text.isprintable())
        refuse(table, column, cells, wrong, "holds a line break or hidden character")
    if column in IDS and any(map(ROUNDED.fullmatch, cells.values)):
        cause = "is an id that a spreadsheet has rounded; export it again with the column as text"
        refuse(table, column, cells, cells.where(ROUNDED.fullmatch), cause)
    return cells


def spellings(table: Table, column: str) -> Coded:
    """The column as text, with no checks. An absent column is all blank."""
    if column not in table.data.column_names:
        return Coded(np.array([""], object), np.zeros(len(table.data), np.int32))
    values, codes = encode(table.data[column])
    if pa.types.is_floating(values.type) or pa.types.is_duration(values.type):
        words = pa.array([cell_text(value) for value in values.to_pylist()])
    else:
        words = pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(""))
    return Coded(words.to_numpy(zero_copy_only=False), codes)


def numbers(table: Table, column: str, precision: str = "float32") -> Floats:
    """Read a column as floats of the given ``precision``, with NaN where a cell is blank or was tolerated.

    Raises:
        InputError: A mark could be either the decimal mark or a thousands separator, or more cells are not numbers than
            ``tolerate`` allows.
    """
    cells = table.data[column]
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        values = cells.cast(precision, safe=False).to_numpy()
    else:
        values = _parsed(table, column, precision)
    if (infinite := np.isinf(values)).any():
        tolerate(table, infinite, lambda row: f"{column} is infinite or too large to be a reading")
        return np.where(infinite, np.nan, values)
    return values


def refuse(
    table: Table,
    column: str,
    cells: Coded,
    wrong: Bools,
    cause: str,
    code: ErrorCode = ErrorCode.BAD_VALUE,
    *,
    tolerable: bool = False,
) -> Bools:
    """Raise an error that quotes the first wrong cell, if there is one.

    Args:
        table: The table, which numbers the rows.
        column: What to call the column.
        cells: Its text.
        wrong: The rows that cannot be used.
        cause: What is wrong, worded to follow the cell, as in "is not a date".
        code: The error's code.
        tolerable: Whether a few such rows may be left out of a table of readings instead.

    Returns:
        ``wrong``, so that the caller can leave those rows out.
    """

    def describe(row: int) -> str:
        text = cells.values[cells.codes[row]]
        return f"{column} {examples([text])} {cause}" if text else f"{column} is blank"

    if not tolerable and wrong.any():
        raise table.error(int(wrong.argmax()), describe(int(wrong.argmax())), code)
    if wrong.any() and (swallowing := wrong & cells.where(lambda text: "\n" in text or "\r" in text)).any():
        raise table.error(
            int(swallowing.argmax()),
            f"{column} runs over several lines; is a quote not closed?",
            ErrorCode.UNREADABLE_FILE,
        )
    tolerate(table, wrong, describe, code)
    return wrong


def tolerate(table: Table, wrong: Bools, describe: Callable[[int], str], code: ErrorCode = ErrorCode.BAD_VALUE) -> None:
    """Count the ``wrong`` rows in the notes, if they are few and the table holds readings.

    Raises:
        InputError: Otherwise. ``describe`` is given the first wrong row, and returns the cause.
    """
    if wrong.any():
        error = table.error(row := int(wrong.argmax()), describe(row), code)
        if table.unreadable is None:
            raise error
        table.unreadable.add(int(wrong.sum()), len(wrong), error)


def encode(column: pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """A column's distinct values, the last of them null, and each row's index into them."""
    coded = pc.dictionary_encode(column).combine_chunks()
    values = pa.concat_arrays([coded.dictionary, pa.nulls(1, coded.dictionary.type)])
    return values, coded.indices.cast(pa.int32()).fill_null(len(values) - 1).to_numpy()


def cell_text(value: object) -> str:
    """A typed cell as text. A whole number has no ".0", unless it is too long to be exact."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:.15e}" if abs(value) >= 1e15 else f"{value:.0f}" if value.is_integer() else repr(value)
    if isinstance(value, timedelta):
        seconds = round(value.total_seconds())
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return str(value)


def tidy(text: str) -> str:
    """The text without surrounding spaces, and spelled one way where two spellings look the same."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(INVISIBLE).replace("\N{NO-BREAK SPACE}", " ")).strip()


def blank_if_missing(text: str) -> str:
    """The text, or a blank if it is one of the ``BLANKS`` that stand for a missing value."""
    return "" if text.lower() in BLANKS else text


def agreed_mark(columns: Sequence[pa.ChunkedArray]) -> str | None:
    """The decimal mark that the first rows of the first columns use, or None if they differ or show none."""
    marks = {_decimal_mark(cells[:2000]) for cells in columns[:20] if pa.types.is_string(cells.type)} - {None}
    return marks.pop() if len(marks) == 1 else None


def _parsed(table: Table, column: str, precision: str) -> Floats:
    written = table.data[column].cast(pa.string())
    if mark := table.decimal_mark:
        with suppress(pa.ArrowInvalid):
            return _cast_quickly(written, mark, precision).to_numpy()

    distinct, codes = encode(written)
    cells = pc.replace_substring(pc.utf8_trim_whitespace(distinct), "\N{MINUS SIGN}", "-")
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(BLANKS)), None, cells)
    shown = Coded(cells.fill_null("").to_numpy(zero_copy_only=False), codes)
    if not (mark := _decimal_mark(cells)):  # only the column itself can show a thousands separator
        mark = table.decimal_mark
        doubtful = pc.and_(_fits(cells, "."), _fits(cells, ","))
        doubtful = pc.and_(doubtful, pc.match_substring_regex(cells, f"[{OTHER_MARK[mark] if mark else '.,'}]"))
        cause = "could have a decimal mark or a thousands separator; write it with no thousands separator"
        refuse(
            table,
            column,
            shown,
            _flags(doubtful, False)[codes],
            f"{cause}, or with another number of decimals",
            ErrorCode.AMBIGUOUS,
        )
    fitting = _fits(cells, mark := mark or ".")
    cause = f"is not a number with a decimal {'point' if mark == '.' else 'comma'} and no unit"
    refuse(table, column, shown, ~_flags(fitting, True)[codes], cause, tolerable=True)
    return (
        _without_grouping(pc.if_else(fitting, cells, None), mark).cast(precision).to_numpy(zero_copy_only=False)[codes]
    )


def _fits(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Whether each cell is a number with that decimal mark."""
    return pc.match_substring_regex(cells, NUMBER_PATTERNS[mark])


def _decimal_mark(cells: pa.ChunkedArray) -> str | None:
    """The decimal mark with which more of the cells are numbers, or None for a tie."""
    point, comma = (pc.sum(_fits(cells, mark)).as_py() or 0 for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def _cast_quickly(cells: pa.ChunkedArray, mark: str, precision: str) -> pa.ChunkedArray:
    """Convert cells that are empty or have no mark but the decimal one. Any other raises ``ArrowInvalid``."""
    if pc.any(empty := pc.equal(pc.binary_length(cells), 0)).as_py():
        cells = pc.if_else(empty, None, cells)
    chunks = cells.chunks if mark == "." else map(_swap_marks, cells.chunks)
    return pa.chunked_array([chunk.cast(precision) for chunk in chunks], precision)


def _swap_marks(cells: pa.Array) -> pa.Array:
    *layout, text = cells.buffers()
    swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(cells.type, len(cells), [*layout, swapped], offset=cells.offset)


def _without_grouping(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """The numbers with a decimal point and no thousands separators."""
    return pc.replace_substring(pc.replace_substring_regex(cells, rf"\{OTHER_MARK[mark]}|{_GAP}", ""), ",", ".")


def _flags(flags: pa.Array, blank: bool) -> Bools:
    return flags.fill_null(blank).to_numpy(zero_copy_only=False)
