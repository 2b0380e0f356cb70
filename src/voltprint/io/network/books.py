"""Read a network's books: its tables of lines, transformers, capacitors and loads, and its holidays."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.io.network import pandapower_net
from voltprint.io.records import read_phases
from voltprint.io.tables.archives import Part, members
from voltprint.io.tables.cells import blank_if_missing, numbers, refuse, texts
from voltprint.io.tables.sources import TABLES, WORKBOOKS, Source, label, load, named, paths, suffix
from voltprint.io.tables.table import Layout, Table
from voltprint.io.tables.timestamps import calendar_days
from voltprint.io.tables.titles import SWITCH_STATES, plain
from voltprint.model.books import LOSSES, NAMEPLATE, RATINGS, TAPS, SourceBus, to_network
from voltprint.model.feeders import energised, feeders_of
from voltprint.model.holidays import Holidays, in_country
from voltprint.model.network import Network
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.options import DateOrder
from voltprint.numerics.arrays import Bools

NetworkSource: TypeAlias = str | os.PathLike[str] | tuple[Source | None, ...] | Mapping[str, Any] | Network
HolidaySource: TypeAlias = Source | Iterable[date | str] | None

LAYOUTS = {
    "lines": Layout(
        ("line", "from_bus", "to_bus", "r_ohm", "x_ohm"),
        ("length_m", "closed", "b_siemens", "r0_ohm", "x0_ohm"),
        numeric=("r_ohm", "x_ohm", "b_siemens"),
    ),
    "transformers": Layout(("transformer", "hv_bus", *RATINGS, *LOSSES), (*TAPS, "lv_bus"), numeric=NAMEPLATE),
    "capacitors": Layout(("capacitor", "bus", "kvar"), ("steps", "steps_on"), numeric=("kvar", "steps", "steps_on")),
    "loads": Layout(("load", "bus"), ("phase", "p_kw", "q_kvar"), numeric=("p_kw", "q_kvar")),
}
NEEDED = ("lines", "transformers")
DISPENSABLE = {"length_m": "lengths", "r0_ohm": "r0_ohm", "x0_ohm": "x0_ohm"}
"""The lines' columns that a calibration can do without, so that a bad cell is no reason to refuse the network."""
USUAL_TAPS = {"tap_percent": 0.0, "tap_step_percent": 2.5}
HOLIDAYS = Layout(required=("date",), optional=("name",))
COUNTRY = re.compile(r"[A-Za-z]{2,3}(-\w{1,3})?")


@dataclass(frozen=True)
class Books:
    """A network as the utility has it on record."""

    name: str
    """What to call it in a message."""
    network: Network
    files: list[Path]

    @property
    def source_bus(self) -> str:
        """The ids of the buses that are fed from above, with commas between them."""
        return ", ".join(self.network.buses.id[self.network.sources.bus])


def read_network(source: NetworkSource, source_bus: SourceBus, notes: list[Note]) -> Books:
    """Read a network from tables or from pandapower.

    Args:
        source: A folder, archive or workbook with the tables of lines, transformers and any capacitors; those as a
            tuple of files or frames; a pandapower network or its JSON file; or a ``Network``, which has its sources.
        source_bus: The buses that are fed from above, where the network leaves that open.
        notes: Gains a note on whatever was assumed or not used.

    Raises:
        InputError: The network cannot be read, is impossible, or has plant that is not modelled.
    """
    name, files = tables_in(source, ["capacitors"])
    tables = {what: rows_in(load(file, what, LAYOUTS[what], notes), what, notes) for what, file in files.items()}
    try:
        if tables:
            network = to_network(tables["lines"], tables["transformers"], source_bus, tables.get("capacitors"), notes)
        elif isinstance(source, Network):
            network = source
        else:
            net = source if isinstance(source, Mapping) else pandapower_net.load_net(Path(name))
            network = pandapower_net.read(net, source_bus, notes)
        feeders_of(network)
    except InputError as error:
        raise InputError(f"{name}: {error}", error.code) from error
    _note_dead(name, network, notes)
    return Books(name, network, paths(files.values() or [source if isinstance(source, str | os.PathLike) else None]))


def _note_dead(name: str, network: Network, notes: list[Note]) -> None:
    for noun, table, fed in zip(("line", "transformer"), ("lines", "transformers"), energised(network), strict=True):
        if len(left := network.tables[table].id[~fed]):
            cause = "open, out of service, or not fed at MV by a source"
            text = f"{name}: left out {counted(len(left), noun)}, {cause}: {examples(left)}."
            notes.append(Note(text, NoteCode.NOT_USED))


def tables_in(source: NetworkSource, optional: Sequence[str]) -> tuple[str, dict[str, Source]]:
    """What to call the network, and where its ``NEEDED`` tables and any `optional` ones are. Empty if it is not tables.

    Raises:
        InputError: A table that is needed is missing.
    """
    if isinstance(source, tuple | list) and len(source) in (2, 3, 4) and all(one is not None for one in source[:2]):
        given = zip(LAYOUTS, source, strict=False)
        tables = {what: table for what, table in given if table is not None and what in (*NEEDED, *optional)}
        *most, last = (label(table, what) for what, table in tables.items())
        return f"{', '.join(most)} and {last}", tables
    if isinstance(source, pd.DataFrame | tuple | list):
        cause = "the network needs two tables; give (lines, transformers), with any capacitors as a third"
        raise InputError(cause, ErrorCode.BAD_OPTION)
    if isinstance(source, Mapping | Network):
        return "the network" if isinstance(source, Network) else "the pandapower network", {}
    if not (path := Path(source)).is_dir():
        if suffix(path) not in (".zip", *WORKBOOKS):
            return str(path), {}
        inside = _inside(Part(path))
        found = {what: [part for name, part in inside if name == what] for what in optional}
        parts: dict[str, Source] = {what: named(own, what, str(path)) for what, own in found.items() if own}
        return str(path), {**dict.fromkeys(NEEDED, path), **parts}
    files = [Part(file) for file in sorted(path.iterdir())]
    found = {what: [file for file in files if file.file_name.startswith(f"{what}.")] for what in (*NEEDED, *optional)}
    return str(path), {what: named(own, what, str(path)) for what, own in found.items() if own or what in NEEDED}


def _inside(part: Part) -> list[tuple[str, Part]]:
    """The members of an archive or the sheets of a workbook, each with its plain name."""
    if part.suffix == ".zip":
        return [(Path(one.file_name).name.split(".")[0], one) for one in members(part.path) if one.suffix in TABLES]
    from voltprint.io.tables.workbooks import open_workbook

    with open_workbook(part) as book:
        return [(plain(sheet), replace(part, sheet=sheet)) for sheet in book.sheet_names]


def rows_in(table: Table, what: str, notes: list[Note]) -> pd.DataFrame:
    """The rows of one of the ``LAYOUTS``, less the empty ones, with every cell that a fit needs filled.

    Raises:
        InputError: A cell is blank or cannot be read.
    """
    layout = LAYOUTS[what]
    given = [column for column in table.data.column_names if column not in (*DISPENSABLE, "closed")]
    rows = pd.DataFrame(
        {
            column: numbers(table, column, "float64") if column in layout.numeric else texts(table, column).rows()
            for column in given
        }
    )
    blank = rows.isna() | (rows == "")
    for column in given:
        if column in (*layout.required, *TAPS) and (wrong := blank[column] & ~blank.all(axis=1)).any():
            raise table.error(wrong.idxmax(), f"{column} is blank")
    assumed = {
        column: value for column, value in USUAL_TAPS.items() if column in layout.optional and column not in given
    }
    for column, value in assumed.items():
        notes.append(Note(f"{table.name}: has no {column}, so took it as {value:g}.", NoteCode.ASSUMED))
    if "lv_bus" in given:
        rows["lv_bus"] = rows.lv_bus.map(blank_if_missing)
    if "closed" in table.data.column_names:
        rows["closed"] = _closed(table)
    if "phase" in given:
        rows["phase"] = read_phases(table, "phase", texts(table, "phase"), notes)[0].rows()
    for column in (column for column in DISPENSABLE if column in table.data.column_names):
        try:
            rows[column] = numbers(table, column, "float64")
        except InputError as error:
            notes.append(Note(f"Did not use the lines' {DISPENSABLE[column]}: {error}.", NoteCode.NOT_USED))
    return rows[~blank.all(axis=1)].assign(**assumed)


def _closed(table: Table) -> Bools:
    """Which lines are closed. A blank cell stands for yes."""
    cells = texts(table, "closed").map(blank_if_missing)
    unknown = cells.where(lambda text: text and plain(text) not in SWITCH_STATES)
    refuse(table, "closed", cells, unknown, "is not yes, no, closed, open or blank")
    return cells.where(lambda text: not text or SWITCH_STATES[plain(text)])


def read_holidays(source: HolidaySource, notes: list[Note], date_order: DateOrder | None = None) -> Holidays:
    """Holidays from a table with a ``date`` column, from the dates themselves, or from a country code such as ``DE``.

    A file's name wins over a country code that is spelled the same.
    """
    if source is None:
        return Holidays()
    if isinstance(source, str) and COUNTRY.fullmatch(source) and not Path(source).is_file():
        in_country(source.upper(), range(0))
        return Holidays(country=source.upper())
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        source = pd.DataFrame({"date": [str(day) for day in source]}, dtype=object)
    table = load(source, "holidays", HOLIDAYS, notes)
    given = texts(table, "date").where(bool)
    return Holidays(tuple(np.unique(calendar_days(table, "date", given, date_order)).astype(str).tolist()))
