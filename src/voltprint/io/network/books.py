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

from voltprint.io.network.pandapower import load_net, net_tables
from voltprint.io.tables.archives import Part
from voltprint.io.tables.cells import numbers, texts
from voltprint.io.tables.sources import WORKBOOKS, Source, label, load, named, paths, suffix
from voltprint.io.tables.table import Layout
from voltprint.io.tables.timestamps import calendar_days
from voltprint.model.books import LOSSES, NAMEPLATE, RATINGS, TAPS, find_source, to_feeder
from voltprint.model.holidays import Holidays, in_country
from voltprint.model.network import Feeder
from voltprint.model.notes import InputError, Note
from voltprint.model.options import DateOrder

NetworkSource: TypeAlias = str | os.PathLike[str] | tuple[Source, Source] | Mapping[str, Any]

LINES = Layout(("line", "from_bus", "to_bus", "r_ohm", "x_ohm"), ("length_m",), numeric=("r_ohm", "x_ohm"))
TRANSFORMERS = Layout(("transformer", "hv_bus", *RATINGS, *LOSSES), TAPS, numeric=NAMEPLATE)
USUAL_TAPS = {"tap_percent": 0.0, "tap_step_percent": 2.5}


@dataclass(frozen=True)
class Network:
    name: str
    """What to call the network in a message."""
    feeder: Feeder
    source_bus: str
    files: list[Path]


def read_network(source: NetworkSource, source_bus: str | None, notes: list[Note]) -> Network:
    """The feeder that the source describes."""
    if isinstance(source, pd.DataFrame):
        raise InputError("the network needs two tables; give (lines, transformers)")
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
        if not tabled:
            net = source if isinstance(source, Mapping) else load_net(Path(name))
            lines, transformers, source_bus = net_tables(net, source_bus, notes)
        feeder = to_feeder(lines, transformers, source_bus)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    return Network(name, feeder, find_source(lines, transformers, source_bus), paths(files))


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
    """The table's rows, less the empty ones, with every cell filled."""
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
    notes += [f"{table.name}: has no {column}, so took it as {value:g}." for column, value in assumed.items()]
    return rows[~blank.all(axis=1)].assign(**assumed)


HolidaySource: TypeAlias = Source | Iterable[date | str] | None

LAYOUT = Layout(required=("date",), optional=("name",))
COUNTRY = re.compile(r"[A-Za-z]{2,3}(-\w{1,3})?")


def read_holidays(source: HolidaySource, notes: list[Note], date_order: DateOrder | None = None) -> Holidays:
    """A file's name wins over a country code that is spelled the same."""
    if source is None:
        return Holidays()
    if isinstance(source, str) and COUNTRY.fullmatch(source) and not Path(source).is_file():
        in_country(source.upper(), range(0))
        return Holidays(country=source.upper())
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        source = pd.DataFrame({"date": [str(day) for day in source]}, dtype=object)
    table = load(source, "holidays", LAYOUT, notes)
    given = texts(table, "date").where(bool)
    return Holidays(tuple(np.unique(calendar_days(table, "date", given, date_order)).astype(str).tolist()))
