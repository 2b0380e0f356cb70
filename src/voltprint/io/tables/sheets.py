"""What surrounds a table in a CSV file or a worksheet: titles, a row of units, repeated headers and totals."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from voltprint.io.tables import archives as limits
from voltprint.io.tables.cells import agreed_mark, cell_text, encode, tidy
from voltprint.io.tables.table import Locator, Table, unguard
from voltprint.io.tables.timestamps import NUMBER, parse_dates
from voltprint.model.notes import Note, NoteCode, counted, examples

HEADER_ROWS = 60
FOOTER_ROWS = 12
SCORED_CELLS = 256
UNIT = re.compile(r"[km]?(v|a|wh?|varh?|vah?|ohms?|ω)|volts?|amps?|p\.?u\.?|%|°c?|deg|rad|k?m|hz", re.IGNORECASE)
NO_UNIT = re.compile(r"-*|units?:?|text|id|utc|local|[dmyhs]+([-/.: t]+[dmyhs]+)+", re.IGNORECASE)
TOTAL = re.compile(
    r"((grand|sub) ?)?(total[se]?|totaal|sum|summe|somme|suma|soma|gesamt|average|mean|count)( .*)?:?"
    r"|end of .*|\(?[\d,.]+ (rows?|records?)\b.*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Header:
    """The row of titles of a sheet, and the columns that were found in it."""

    titles: list[str]
    first_row: int
    """The number of the first row of data."""
    found: dict[str, int]
    """The position of each of the layout's columns."""


def read_header(rows: Sequence[Sequence[str]], name: str, layout: Locator, notes: list[Note]) -> Header:
    """Find the header among the first ``rows`` of the sheet called ``name``.

    A row of units below it becomes part of the titles. The rows that are skipped go into ``notes``.

    Raises:
        InputError: The sheet has too many columns, or the ``layout`` cannot find its columns.
    """
    _, at = best_row(rows[:HEADER_ROWS], layout)
    limits.check(name, len(rows[at]), limits.COLUMNS, "columns")
    titles = list(rows[at])
    named = [unguard(tidy(title)) for title in titles]
    units = _units(rows[at + 1]) if at + 1 < len(rows) else []
    for position, (title, unit) in enumerate(zip(named, units, strict=False)):
        if title and unit.lower() not in ("", "%", *re.split(r"[\W_]+", title.lower())):
            named[position] = f"{title} ({unit})"
    found = layout.locate(named, f"{name}, row {at + 1}", notes)
    if any(any(row) for row in rows[:at]):
        notes.append(Note(f"{name}: skipped the rows above the header in row {at + 1}.", NoteCode.NOT_USED))
    if units:
        notes.append(Note(f"{name}: took row {at + 2} as the columns' units.", NoteCode.ASSUMED))
    return Header(titles, at + 2 + bool(units), found)


def best_row(rows: Iterable[Sequence[str]], layout: Locator) -> tuple[tuple[int, ...], int]:
    """Find the row that is most like a header, and return its score and its position.

    The first number of the score is how many of the layout's columns the row names. Among equals, a row that does not
    start with a date wins, then the fuller row, then the earlier.
    """
    titles = [[unguard(tidy(cell)) for cell in row[:SCORED_CELLS]] for row in rows]
    if not titles:
        return (0,), 0
    known = [0 if at and _units(row) else layout.recognises(row) for at, row in enumerate(titles)]
    best = [at for at, count in enumerate(known) if count == max(known)]
    starts = ["" if NUMBER.fullmatch(cell) else cell for at in best for cell in [*titles[at], "", "", ""][:3]]
    dated = [three.any() for three in parse_dates(starts).readable.reshape(-1, 3)]
    filled = [sum(map(bool, titles[at])) for at in best]
    scores = [(max(known), not date and count > 1, count) for date, count in zip(dated, filled, strict=True)]
    return max(scores), best[scores.index(max(scores))]


def to_table(cells: Table, header: Header, layout: Locator, notes: list[Note]) -> Table:
    """Take the layout's columns from ``cells``, whose columns are named by position.

    Totals at the end and repeats of the ``header`` are left out, and counted in ``notes``.
    """
    data = cells.data
    extra = np.union1d(_repeated_headers(data, header), footer := _footer(data)).astype(np.int64)
    if footer:
        words = examples(next(filter(None, _row(data, row))) for row in footer)
        notes.append(Note(f"{cells.name}: skipped {counted(len(footer), 'closing row')}: {words}.", NoteCode.NOT_USED))
    if len(extra) > len(footer):
        notes.append(
            Note(
                f"{cells.name}: skipped {counted(len(extra) - len(footer), 'repeat')} of the header.", NoteCode.NOT_USED
            )
        )
    if len(extra):
        kept = np.ones(len(data), bool)
        kept[extra] = False
        rows = np.arange(len(data) + len(cells.skipped_rows)) + cells.first_row
        numbers = np.delete(rows, np.array(cells.skipped_rows, np.int64) - cells.first_row)[extra]
        cells = replace(cells, skipped_rows=sorted([*cells.skipped_rows, *numbers.tolist()]))
        data = data.filter(kept)
    columns = dict(zip(data.column_names, data.columns, strict=True))
    table = replace(cells, data=pa.table({name: columns[str(position)] for name, position in header.found.items()}))
    numeric = [columns[str(position)] for name, position in header.found.items() if name in layout.numeric]
    table = replace(table, decimal_mark=agreed_mark(numeric) or table.decimal_mark)
    if not layout.keeps_all:
        return table
    original = pd.DataFrame(
        {position: _as_typed(columns[str(position)]) for position in range(len(header.titles))}, dtype=object
    )
    titles = [unguard(title) for title in header.titles]
    return replace(table, original=original.set_axis(titles, axis=1), positions=header.found)


def is_closing(cells: Sequence[str], *, apart: bool) -> bool:
    """Whether a row at the end is a total or, if an empty row sets it ``apart``, a remark."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return bool(filled and (TOTAL.fullmatch(filled[0]) or (apart and len(filled) == 1 and " " in filled[0])))


def _units(row: Sequence[str]) -> list[str]:
    """Each column's unit or a blank, if the row holds nothing but units."""
    cells = [tidy(cell).strip("[]() ") for cell in row]
    units = ["" if NO_UNIT.fullmatch(cell) else cell for cell in cells]
    return units if any(units) and all(map(UNIT.fullmatch, filter(None, units))) else []


def _as_typed(column: pa.ChunkedArray) -> np.ndarray:
    """Each cell's text, without a guard against formulas."""
    values, codes = encode(column)
    return np.array([unguard(cell_text(cell)) for cell in values.to_pylist()], object)[codes]


def _row(data: pa.Table, row: int) -> list[str]:
    return [cell_text(column[row].as_py()).strip() for column in data.columns[:20]]


def _footer(data: pa.Table) -> list[int]:
    start = max(len(data) - FOOTER_ROWS, 0)
    rows = [_row(data, row) for row in range(start, len(data))]
    footer: list[int] = []
    for at, row in enumerate(rows):
        if is_closing(row, apart=bool(footer) or (at > 0 and not any(rows[at - 1]))):
            footer.append(start + at)
        elif any(row):
            footer = []
    return footer


def _repeated_headers(data: pa.Table, header: Header) -> list[int]:
    """The rows that repeat the header, as where files were joined."""
    positions = [at for at in header.found.values() if not pa.types.is_floating(data[str(at)].type)][:2]
    same = None
    for position in positions:
        column, title = data[str(position)], header.titles[position]
        if pa.types.is_dictionary(column.type) and not any(
            pc.any(pc.ends_with(chunk.dictionary, title)).as_py() for chunk in column.chunks
        ):
            return []
        equal = pc.is_in(column.cast(pa.string()), pa.array([title, "\ufeff" + title]))
        same = equal if same is None else pc.and_(same, equal)
    return [] if same is None else np.flatnonzero(same.to_numpy()).tolist()
