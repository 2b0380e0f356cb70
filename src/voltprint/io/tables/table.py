"""The columns of one source, found by name but not yet interpreted."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pandas as pd
import pyarrow as pa

from voltprint.io.tables.titles import IGNORE, plain, rank
from voltprint.model.notes import InputError, Note, examples

# Text that already starts with apostrophes gets one more, so that no two ids share a guarded form.
# A signed number, such as a longitude, is no formula.
_SIGNS = r"[=+\-@\t\r]"
_RISKY = re.compile(rf"'*(?![+-][\d.,]+\Z){_SIGNS}")
RISKY_START = f"'*{_SIGNS}"
"""Text that does not start so is never changed. A whole column can be searched for this at once."""


def guard(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it."""
    return "'" + text if _RISKY.match(text) else text


def unguard(text: str) -> str:
    """The inverse of ``guard``."""
    return text[1:] if text.startswith("'") and _RISKY.match(text) else text


FEW_SHARE = 0.02
FEW_IN_SMALL, SMALL_SHARE = 3, 0.1


@dataclass
class Unreadable:
    """The tally for one table."""

    notes: list[Note]
    count: int = 0
    first: str = ""
    note: str = ""

    def add(self, count: int, rows: int, first: InputError) -> None:
        """Note ``count`` faults in as many ``rows``, or raise if they are more than a few."""
        if count > max(FEW_SHARE * rows, min(FEW_IN_SMALL, SMALL_SHARE * rows)):
            raise first if count == 1 else InputError(f"{first} (and {count - 1:,} more of {rows:,} rows)")
        if self.note in self.notes:
            self.notes.remove(self.note)
        self.count += count
        self.first = self.first or str(first)
        what = "row or cell" if self.count == 1 else "rows or cells, of which this is the first"
        self.note = f"{self.first}. Left out {self.count:,} unreadable {what}."
        self.notes.append(self.note)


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
        """Each column's position in ``header``, under any of its titles."""
        candidates = self.candidates(header)
        if missing := [column for column in self.required if column not in candidates]:
            raise InputError(
                f"{place}: missing column {examples(missing)}; found {examples(header, 8) or 'none'}; "
                f"name it with --column TITLE={missing[0]}"
            )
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
    """The name that the user gave to a title, whatever its letter case and spacing."""
    if title in columns:
        return columns[title]
    letters = "".join(title.casefold().split())
    return next((name for own, name in columns.items() if "".join(own.casefold().split()) == letters), None)


def only(meaning: str, positions: Sequence[int], header: Sequence[str], place: str) -> int:
    """The one position that has a meaning. Several are an error."""
    titles = list(dict.fromkeys(header[position] for position in positions))
    if len(titles) > 1:
        raise InputError(
            f"{place}: {examples(titles)} could each be the {meaning}; "
            f"choose with --column TITLE=NAME, as in --column {titles[-1] + '=' + IGNORE!r}"
        )
    if len(positions) > 1:
        raise InputError(f"{place}: column {examples(titles)} appears more than once")
    return positions[0]


def note_unused(header: Sequence[str], used: Iterable[int], place: str, notes: list[Note]) -> list[str]:
    """Note the titles that are at none of the ``used`` positions, and return them."""
    positions = set(used)
    if unused := [title for position, title in enumerate(header) if position not in positions and title.strip()]:
        notes.append(f"{place}: did not use column {examples(unused, 8)}.")
    return unused


class Locator(Protocol):
    """What reading a source needs of a layout."""

    @property
    def numeric(self) -> Container[str]: ...

    @property
    def keeps_all(self) -> bool: ...

    def recognises(self, header: Sequence[str]) -> int: ...

    def locate(self, header: Sequence[str], place: str, notes: list[Note]) -> dict[str, int]: ...


@dataclass(frozen=True)
class Table:
    """Arrow columns under their ``Layout`` names."""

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

    def error(self, row: int, cause: str) -> InputError:
        """An error that points at a row of ``data``."""
        number = row + self.first_row
        for skipped in self.skipped_rows:
            number += skipped <= number
        return InputError(f"{self.name}, row {number}: {cause}")
