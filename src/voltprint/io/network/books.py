"""Read a feeder's books: its tables of lines and transformers, and its holidays."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.io.network import pandapower
from voltprint.io.tables.archives import Part
from voltprint.io.tables.cells import numbers, texts
from voltprint.io.tables.sources import WORKBOOKS, Source, label, load, named, paths, suffix
from voltprint.io.tables.table import Layout
from voltprint.io.tables.timestamps import calendar_days
from voltprint.model.books import LOSSES, NAMEPLATE, RATINGS, TAPS, to_network
from voltprint.model.holidays import Holidays, in_country
from voltprint.model.network import Feeder, Network
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode
from voltprint.model.options import DateOrder
from voltprint.model.views import feeder_of

NetworkSource: TypeAlias = str | os.PathLike[str] | tuple[Source, Source] | Mapping[str, Any]
HolidaySource: TypeAlias = Source | Iterable[date | str] | None

LINES = Layout(("line", "from_bus", "to_bus", "r_ohm", "x_ohm"), ("length_m",), numeric=("r_ohm", "x_ohm"))
TRANSFORMERS = Layout(("transformer", "hv_bus", *RATINGS, *LOSSES), TAPS, numeric=NAMEPLATE)
USUAL_TAPS = {"tap_percent": 0.0, "tap_step_percent": 2.5}
HOLIDAYS = Layout(required=("date",), optional=("name",))
COUNTRY = re.compile(r"[A-Za-z]{2,3}(-\w{1,3})?")


@dataclass(frozen=True)
class Books:
    """A network as the utility has it on record."""

    name: str
    """What to call it in a message."""
    network: Network
    feeder: Feeder
    """The part of the network that its source supplies."""
    files: list[Path]

    @property
    def source_bus(self) -> str:
        """The id of the bus at which the feeder starts."""
        return self.network.buses.id[self.network.sources.bus[0]]


def read_network(source: NetworkSource, source_bus: str | None, notes: list[Note]) -> Books:
    """Read a network from two tables or from pandapower.

    Args:
        source: A folder, archive or workbook with the tables of lines and transformers, those two as a pair of files or
            frames, or a pandapower network or its JSON file.
        source_bus: The bus at which the feeder starts, where the network leaves that open.
        notes: Gains a note on whatever was assumed or not used.

    Raises:
        InputError: The network cannot be read, or is not a radial feeder.
    """
    if isinstance(source, pd.DataFrame):
        raise InputError("the network needs two tables; give (lines, transformers)", ErrorCode.BAD_OPTION)
    if isinstance(source, tuple | list):
        name, files = f"{label(source[0], 'lines')} and {label(source[1], 'transformers')}", list(source)
    elif isinstance(source, Mapping):
        name, files = "the pandapower network", []
    else:
        name, files = str(Path(source)), _files(Path(source))
    if tabled := len(files) == 2:
        lines = _elements(files[0], "lines", LINES, notes)
        transformers = _elements(files[1], "transformers", TRANSFORMERS, notes)
    try:
        if tabled:
            network = to_network(lines, transformers, source_bus)
        else:
            net = source if isinstance(source, Mapping) else pandapower.load_net(Path(name))
            network = pandapower.read(net, source_bus, notes)
        return Books(name, network, feeder_of(network), paths(files))
    except InputError as error:
        raise InputError(f"{name}: {error}", error.code) from error


def _files(path: Path) -> list[Source]:
    """Where the lines and the transformers are; or the one file that is not a pair of tables."""
    if not path.is_dir():
        return [path, path] if suffix(path) in (".zip", *WORKBOOKS) else [path]
    files = [Part(file) for file in sorted(path.iterdir())]
    return [
        named([file for file in files if file.file_name.startswith(f"{what}.")], what, str(path))
        for what in ("lines", "transformers")
    ]


def _elements(source: Source, what: str, layout: Layout, notes: list[Note]) -> pd.DataFrame:
    """The table's rows, less the empty ones, with every cell that a fit needs filled."""
    table = load(source, what, layout, notes)
    given = [column for column in table.data.column_names if column in (*layout.required, *layout.numeric)]
    rows = pd.DataFrame(
        {
            column: numbers(table, column, "float64") if column in layout.numeric else texts(table, column).rows()
            for column in given
        }
    )
    blank = rows.isna() | (rows == "")
    for column in given:
        if (wrong := blank[column] & ~blank.all(axis=1)).any():
            raise table.error(wrong.idxmax(), f"{column} is blank")
    assumed = {
        column: value for column, value in USUAL_TAPS.items() if column in layout.optional and column not in given
    }
    for column, value in assumed.items():
        notes.append(Note(f"{table.name}: has no {column}, so took it as {value:g}.", NoteCode.ASSUMED))
    if "length_m" in layout.optional and "length_m" in table.data.column_names:
        try:
            rows["length_m"] = numbers(table, "length_m", "float64")
        except InputError as error:  # No fit needs the lengths, so a bad one is no reason to refuse the network.
            notes.append(Note(f"Did not use the lines' lengths: {error}.", NoteCode.NOT_USED))
    return rows[~blank.all(axis=1)].assign(**assumed)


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
