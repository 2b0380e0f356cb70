"""Interpret a table's columns as text or numbers. A cell that is plainly neither is refused."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voltprint.io.tables.table import Table, unguard
from voltprint.model.notes import examples
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts

_GAP = r"[ '\x{2019}\x{a0}\x{202f}]"


def _pattern(decimal: str, thousands: str) -> str:
    whole = (
        rf"\d+|[1-9]\d{{0,2}}((\{thousands}\d{{3}})+|({_GAP}\d{{3}})+)|[1-9]\d?(\{thousands}\d\d)+\{thousands}\d{{3}}"
    )
    return rf"^[+-]?(({whole})(\{decimal}\d*)?|\{decimal}\d+)([eE][+-]?\d+)?$"


OTHER = {".": ",", ",": "."}
PATTERNS = {mark: _pattern(mark, other) for mark, other in OTHER.items()}


def fits(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Whether each cell is a number with that decimal mark."""
    return pc.match_substring_regex(cells, PATTERNS[mark])


def decimal_mark(cells: pa.ChunkedArray) -> str | None:
    """The mark that more cells need, if one is."""
    point, comma = (pc.sum(fits(cells, mark)).as_py() or 0 for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def agreed_mark(columns: Sequence[pa.ChunkedArray]) -> str | None:
    """The one decimal mark that the first rows of the first columns show."""
    marks = {decimal_mark(cells[:2000]) for cells in columns[:20] if pa.types.is_string(cells.type)} - {None}
    return marks.pop() if len(marks) == 1 else None


def cast(cells: pa.ChunkedArray, mark: str, precision: str) -> pa.ChunkedArray:
    """Quickly, cells that are empty or have no mark but the decimal one. Any other raises ``ArrowInvalid``."""
    if pc.any(empty := pc.equal(pc.binary_length(cells), 0)).as_py():
        cells = pc.if_else(empty, None, cells)
    chunks = cells.chunks if mark == "." else map(_swap_marks, cells.chunks)
    return pa.chunked_array([chunk.cast(precision) for chunk in chunks], precision)


def _swap_marks(cells: pa.Array) -> pa.Array:
    *layout, text = cells.buffers()
    swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(cells.type, len(cells), [*layout, swapped], offset=cells.offset)


def plain(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Numbers with that decimal mark, as Arrow reads them."""
    return pc.replace_substring(pc.replace_substring_regex(cells, rf"\{OTHER[mark]}|{_GAP}", ""), ",", ".")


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
IDS = ("meter", "transformer", "service_point", "line", "from_bus", "to_bus", "hv_bus")
ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
"""What a spreadsheet leaves of a long id."""
INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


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


def encode(column: pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """A column's distinct values, the last of them null, and each row's index into them."""
    coded = pc.dictionary_encode(column).combine_chunks()
    values = pa.concat_arrays([coded.dictionary, pa.nulls(1, coded.dictionary.type)])
    return values, coded.indices.cast(pa.int32()).fill_null(len(values) - 1).to_numpy()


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


def texts(table: Table, column: str) -> Coded:
    """The column's tidy text. An absent column is all blank."""
    cells = spellings(table, column).map((lambda text: unguard(tidy(text))) if table.guarded else tidy)
    if not all(text.isprintable() for text in cells.values):
        wrong = cells.where(lambda text: not text.isprintable())
        refuse(table, column, cells, wrong, "holds a line break or hidden character")
    if column in IDS and any(map(ROUNDED.fullmatch, cells.values)):
        cause = "is an id that a spreadsheet has rounded; export it again with the column as text"
        refuse(table, column, cells, cells.where(ROUNDED.fullmatch), cause)
    return cells


def blank_if_missing(text: str) -> str:
    """The text, unless it stands for a missing value."""
    return "" if text.lower() in BLANKS else text


def choices(table: Table, column: str, allowed: Collection[str]) -> Coded:
    """A column whose cells are blank or, in any letter case, one of ``allowed``."""
    spelling = {word.lower(): word for word in allowed}
    cells = texts(table, column).map(lambda text: spelling.get(text.lower(), blank_if_missing(text)))
    wrong = cells.where(lambda text: text and text not in allowed)
    refuse(table, column, cells, wrong, f"is not {', '.join(allowed)} or blank")
    return cells


def refuse(table: Table, column: str, cells: Coded, wrong: Bools, cause: str, *, excusable: bool = False) -> Bools:
    """Raise for the first of the ``wrong`` rows, unless they are ``excusable`` and can be excused. Return them."""

    def describe(row: int) -> str:
        text = cells.values[cells.codes[row]]
        return f"{column} {examples([text])} {cause}" if text else f"{column} is blank"

    if not excusable and wrong.any():
        raise table.error(int(wrong.argmax()), describe(int(wrong.argmax())))
    if wrong.any() and (swallowing := wrong & cells.where(lambda text: "\n" in text or "\r" in text)).any():
        raise table.error(int(swallowing.argmax()), f"{column} runs over several lines; is a quote not closed?")
    excuse(table, wrong, describe)
    return wrong


def excuse(table: Table, wrong: Bools, describe: Callable[[int], str]) -> None:
    """Note the ``wrong`` rows if they are few and the table holds readings; otherwise raise for the first."""
    if wrong.any():
        error = table.error(row := int(wrong.argmax()), describe(row))
        if table.unreadable is None:
            raise error
        table.unreadable.add(int(wrong.sum()), len(wrong), error)


def numbers(table: Table, column: str, precision: str = "float32") -> Floats:
    """The column as floats, NaN where blank or excused."""
    cells = table.data[column]
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        values = cells.cast(precision, safe=False).to_numpy()
    else:
        values = _parsed(table, column, precision)
    if (infinite := np.isinf(values)).any():
        excuse(table, infinite, lambda row: f"{column} is infinite or too large to be a reading")
        return np.where(infinite, np.nan, values)
    return values


def _parsed(table: Table, column: str, precision: str) -> Floats:
    written = table.data[column].cast(pa.string())
    if mark := table.decimal_mark:
        with suppress(pa.ArrowInvalid):
            return cast(written, mark, precision).to_numpy()

    distinct, codes = encode(written)
    cells = pc.replace_substring(pc.utf8_trim_whitespace(distinct), "\N{MINUS SIGN}", "-")
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(BLANKS)), None, cells)
    shown = Coded(cells.fill_null("").to_numpy(zero_copy_only=False), codes)
    if not (mark := decimal_mark(cells)):  # only the column itself can show a thousands separator
        mark = table.decimal_mark
        doubtful = pc.and_(fits(cells, "."), fits(cells, ","))
        doubtful = pc.and_(doubtful, pc.match_substring_regex(cells, f"[{OTHER[mark] if mark else '.,'}]"))
        cause = "could have a decimal mark or a thousands separator; write it with no thousands separator"
        refuse(table, column, shown, _flags(doubtful, False)[codes], f"{cause}, or with another number of decimals")
    fitting = fits(cells, mark := mark or ".")
    cause = f"is not a number with a decimal {'point' if mark == '.' else 'comma'} and no unit"
    refuse(table, column, shown, ~_flags(fitting, True)[codes], cause, excusable=True)
    return plain(pc.if_else(fitting, cells, None), mark).cast(precision).to_numpy(zero_copy_only=False)[codes]


def _flags(flags: pa.Array, blank: bool) -> Bools:
    return flags.fill_null(blank).to_numpy(zero_copy_only=False)
