"""A table as it was loaded, with its columns found by their titles but its cells not yet interpreted."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pandas as pd
import pyarrow as pa

from voltprint.io.tables.titles import IGNORE, plain, rank
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples

# Text that already starts with apostrophes gets one more, so that no two ids share a guarded form.
# A signed number, such as a longitude, is no formula.
_SIGNS = r"[=+\-@\t\r]"
_RISKY = re.compile(rf"'*(?![+-][\d.,]+\Z){_SIGNS}")
RISKY_START = f"'*{_SIGNS}"
"""Text that does not start so is never changed. A whole column can be searched for this at once."""


FEW_SHARE = 0.02
FEW_IN_SMALL, SMALL_SHARE = 3, 0.1
"""Faults are few if they are within ``FEW_SHARE`` of the rows, or within both this count and this share."""


@dataclass
class Unreadable:
    """The count of one table's unreadable rows and cells, which keeps one note up to date."""

    notes: list[Note]
    count: int = 0
    first: str = ""
    note: Note | None = None

    def add(self, count: int, rows: int, first: InputError) -> None:
        """Add ``count`` faults that were found among ``rows`` rows. ``first`` is the error for the first of them.

        Raises:
            InputError: The faults are more than a few.
        """
        if count > max(FEW_SHARE * rows, min(FEW_IN_SMALL, SMALL_SHARE * rows)):
            raise first if count == 1 else InputError(f"{first} (and {count - 1:,} more of {rows:,} rows)", first.code)
        if self.note and self.note in self.notes:
            self.notes.remove(self.note)
        self.count += count
        self.first = self.first or str(first)
        what = "row or cell" if self.count == 1 else "rows or cells, of which this is the first"
        self.note = Note(f"{self.first}. Left out {self.count:,} unreadable {what}.", NoteCode.LEFT_OUT)
        self.notes.append(self.note)


@dataclass(frozen=True)
class Table:
    """The columns of one source, as Arrow arrays under the names that its layout gives them."""

    name: str
    data: pa.Table
    first_row: int = 1
    """The number that a user would give to the first row of data."""
    guarded: bool = False
    """Whether text may carry the mark that keeps a spreadsheet from running it."""
    skipped_rows: Sequence[int] = ()
    """In order, the numbers of the rows that held only spaces and are not in ``data``."""
    original: pd.DataFrame | None = None
    """Every column under its own title, where the layout keeps them all."""
    positions: Mapping[str, int] = field(default_factory=dict)
    """Where in ``original`` each of the layout's columns is."""

    unreadable: Unreadable | None = None
    """Where a few unreadable rows and cells are tallied. Without it, each is an error."""
    decimal_mark: str | None = "."
    """What the columns of numbers agree on, or else what the format implies, if anything."""

    def whole(self) -> tuple[pd.DataFrame, dict[str, str]]:
        """``original``, and the title there of each of the layout's columns."""
        assert self.original is not None
        return self.original, {column: self.original.columns[position] for column, position in self.positions.items()}

    def error(self, row: int, cause: str, code: ErrorCode = ErrorCode.BAD_VALUE) -> InputError:
        """An error with that ``cause`` and ``code``, which names a row of ``data`` as the user would number it."""
        number = row + self.first_row
        for skipped in self.skipped_rows:
            number += skipped <= number
        return InputError(f"{self.name}, row {number}: {cause}", code)


class Locator(Protocol):
    """Whatever finds columns in a header: a fixed ``Layout``, or the layout of a table of readings."""

    @property
    def numeric(self) -> Container[str]: ...

    @property
    def keeps_all(self) -> bool: ...

    def recognises(self, header: Sequence[str]) -> int: ...

    def locate(self, header: Sequence[str], place: str, notes: list[Note]) -> dict[str, int]: ...


@dataclass(frozen=True)
class Layout:
    """The columns that a kind of table has."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    numeric: tuple[str, ...] = ()
    keeps_all: bool = False
    """Whether the table will be written back, so that every column must be kept."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The user's title -> our name. These come before all aliases."""

    def recognises(self, header: Sequence[str]) -> int:
        """How many of the layout's columns are in ``header``."""
        return len(self.candidates(header))

    def locate(self, header: Sequence[str], place: str, notes: list[Note]) -> dict[str, int]:
        """Find each column's position in ``header``, under any of its titles. Messages begin with ``place``.

        Raises:
            InputError: A required column is missing, or two titles name one column equally well.
        """
        candidates = self.candidates(header)
        if missing := [column for column in self.required if column not in candidates]:
            raise missing_column(missing, header, place)
        found = {column: only(column, positions, header, place) for column, positions in candidates.items()}
        if not self.keeps_all:
            note_unused(header, found.values(), place, notes)
        return found

    def candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """For each column that ``header`` has, the positions of the titles that name it best."""
        given = [given_name(title, self.columns) for title in header]
        found: dict[str, list[int]] = {}
        for column in self.required + self.optional:
            taken = {position for positions in found.values() for position in positions}
            ranks = {
                position: rank(title, column) if name is None else -1 if plain(name) == column else None
                for position, (title, name) in enumerate(zip(header, given, strict=True))
                if position not in taken
            }
            if known := [number for number in ranks.values() if number is not None]:
                best = min(known)
                found[column] = [position for position, number in ranks.items() if number == best]
        return found


def given_name(title: str, columns: Mapping[str, str]) -> str | None:
    """The name that the user's ``columns`` give to a title, in any letter case and spacing, or else None."""
    if title in columns:
        return columns[title]
    letters = "".join(title.casefold().split())
    return next((name for own, name in columns.items() if "".join(own.casefold().split()) == letters), None)


def only(meaning: str, positions: Sequence[int], header: Sequence[str], place: str) -> int:
    """The single one of the ``positions`` in ``header`` that could have this ``meaning``.

    Raises:
        InputError: There are several.
    """
    titles = list(dict.fromkeys(header[position] for position in positions))
    if len(titles) > 1:
        raise InputError(
            f"{place}: {examples(titles)} could each be the {meaning}; "
            f"choose with --column TITLE=NAME, as in --column {titles[-1] + '=' + IGNORE!r}",
            ErrorCode.AMBIGUOUS,
        )
    if len(positions) > 1:
        raise InputError(f"{place}: column {examples(titles)} appears more than once", ErrorCode.AMBIGUOUS)
    return positions[0]


def missing_column(columns: Sequence[str], header: Sequence[str], place: str) -> InputError:
    """The error for ``columns`` that are not in ``header``. ``place`` names the file, and the row if there is one."""
    return InputError(
        f"{place}: missing column {examples(columns)}; found {examples(header, 8) or 'none'}; "
        f"name it with --column TITLE={columns[0]}",
        ErrorCode.MISSING_COLUMN,
    )


def note_unused(header: Sequence[str], used: Iterable[int], place: str, notes: list[Note]) -> list[str]:
    """Note the titles that are at none of the ``used`` positions, and return them."""
    positions = set(used)
    if unused := [title for position, title in enumerate(header) if position not in positions and title.strip()]:
        notes.append(Note(f"{place}: did not use column {examples(unused, 8)}.", NoteCode.NOT_USED))
    return unused


def guard(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it."""
    return "'" + text if _RISKY.match(text) else text


def unguard(text: str) -> str:
    """The text without the apostrophe that ``guard`` puts before it."""
    return text[1:] if text.startswith("'") and _RISKY.match(text) else text
