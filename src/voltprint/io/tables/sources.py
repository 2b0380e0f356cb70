"""Turn what the user names (files, folders, archives, workbooks and frames) into tables."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from voltprint.io.results.folder import results_in
from voltprint.io.tables import archives as limits
from voltprint.io.tables.archives import Part, hidden, members, unreadable
from voltprint.io.tables.cells import cell_text
from voltprint.io.tables.csv import read_csv
from voltprint.io.tables.table import Locator, Table, Unreadable
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples

PIECE_ROWS = 4_000_000


Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm", ".xls")
TABLES = (".csv", ".tsv", ".txt", *PARQUET, *WORKBOOKS)


def expand(sources: Source | Iterable[Source], others: Sequence[Source | None], notes: list[Note]) -> list[Source]:
    """List one source for each frame, file, archive member and sheet of readings.

    Args:
        sources: What the user gave as readings.
        others: The run's other inputs, which are not readings even if they lie in a folder of them.
        notes: Receives the files and sheets that were skipped.

    Raises:
        InputError: Nothing was given, a folder or archive holds no data, or an archive is inside another.
    """
    listed = [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else list(sources)
    if not listed:
        raise InputError("no readings were given", ErrorCode.BAD_OPTION)
    expanded: list[Source] = []
    for source in listed:
        if isinstance(source, pd.DataFrame):
            expanded.append(source)
        elif Path(source).is_dir():
            files = _data(source, _files(Path(source), set(paths(others))), notes)
            expanded += [part for file in files for part in _parts(file, notes)]
        else:
            expanded += _parts(Part.of(source), notes)
    return expanded


def load(source: Source, what: str, layout: Locator, notes: list[Note]) -> Table:
    """Load one source as a table. A file is read as CSV unless its ending says otherwise.

    Args:
        source: A file, a part of one, or a frame.
        what: The kind of table, such as ``meters``. Only ``readings`` may have a few unreadable cells.
        layout: Finds the columns in the header.
        notes: Receives what was skipped or assumed.

    Raises:
        InputError: The source cannot be read, is past a limit, or lacks a column that the layout needs.
    """
    name, tally = label(source, what), Unreadable(notes) if what == "readings" else None
    try:
        if isinstance(source, pd.DataFrame):
            return replace(_read_frame(source, name, layout, notes), unreadable=tally)
        part = Part.of(source)
        if part.suffix == ".zip" and part.member is None:
            part = named(_data(part, members(part.path), notes), what, name)
        if part.suffix in PARQUET:
            return replace(_read_parquet(part, layout, notes), unreadable=tally)
        if part.suffix in WORKBOOKS:
            from voltprint.io.tables.workbooks import read_workbook

            return read_workbook(part, what, layout, notes, tally)
        return read_csv(part, layout, notes, tally)
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise InputError(
            f"{name}: changes its encoding near {near!r}; save it as 'CSV UTF-8'", ErrorCode.UNREADABLE_FILE
        ) from error
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise unreadable(name, error) from error


def in_pieces(sources: Iterable[Source]) -> list[Source]:
    """Give the sources absolute paths, for workers in other folders, and cut large Parquet files into pieces.

    Raises:
        InputError: A Parquet file cannot be read.
    """
    found: list[Source] = []
    for source in sources:
        if isinstance(source, pd.DataFrame):
            found.append(source)
            continue
        part = replace(Part.of(source), path=Path(source).resolve())
        try:
            found += _pieces(part) if part.suffix in PARQUET and part.member is None else [part]
        except (OSError, pa.ArrowException) as error:
            raise unreadable(str(part), error) from error
    return found


def named(parts: list[Part], what: str, place: str) -> Part:
    """Choose the table among ``parts`` that is called ``what``, or else the only one.

    Raises:
        InputError: There is no single such table. The message begins with ``place``.
    """
    found = [part for part in parts if part.suffix in TABLES and Path(part.file_name).name.split(".")[0] == what]
    if len(found := found or parts) != 1:
        names = examples(part.member or part.path.name for part in found) or "nothing"
        raise InputError(
            f"{place}: should hold one file of {what}, such as {what}.csv; found {names}", ErrorCode.UNREADABLE_FILE
        )
    return found[0]


def label(source: Source, what: str) -> str:
    """What to call a source in a message. A frame is named after ``what`` it holds."""
    return f"the {what} frame" if isinstance(source, pd.DataFrame) else str(Part.of(source))


def suffix(source: Source) -> str:
    """The ending that tells a source's format, in lower case and without ``.gz``. A frame has none."""
    return "" if isinstance(source, pd.DataFrame) else Part.of(source).suffix


def paths(sources: Iterable[Source | None]) -> list[Path]:
    """The absolute paths of those sources that are files."""
    return list(dict.fromkeys(Path(one).resolve() for one in sources if isinstance(one, str | os.PathLike)))


def size_on_disk(sources: Iterable[Source]) -> int:
    """The bytes of those sources that are files."""
    return sum(path.stat().st_size for path in paths(sources) if path.is_file())


def open_binary(source: Source) -> BinaryIO:
    """The unpacked bytes of a file or archive member, to be read once from the start."""
    return Part.of(source).open()


def _parts(part: Part, notes: list[Note]) -> list[Part]:
    if part.suffix == ".zip":
        if part.member is not None:
            raise InputError(
                f"{part}: is an archive inside an archive; unpack the outer one first", ErrorCode.UNREADABLE_FILE
            )
        return [inner for member in _data(part, members(part.path), notes) for inner in _parts(member, notes)]
    if part.suffix in WORKBOOKS and part.sheet is None:
        from voltprint.io.tables.workbooks import sheets_of_readings

        return sheets_of_readings(part, notes)
    return [part]


def _files(folder: Path, others: set[Path]) -> list[Part]:
    files = [
        path for path in sorted(folder.rglob("*")) if path.is_file() and not hidden(path.relative_to(folder).parts)
    ]
    results = {result for parent in {path.parent for path in files} for result in results_in(parent)}
    return [Part(path) for path in files if path not in results and path.resolve() not in others]


def _data(container: str | os.PathLike[str], parts: list[Part], notes: list[Note]) -> list[Part]:
    """Those files of a folder or archive that hold data. The others are noted."""
    data, skipped = [], []
    for part in parts:
        if part.suffix in (*TABLES, ".xml", ".zip") and not (part.suffix == ".txt" and _is_prose(part)):
            data.append(part)
        else:
            skipped.append(part.member or part.path.name)
    if not data:
        raise InputError(f"{Path(container)}: holds no CSV, Excel, Parquet or XML data", ErrorCode.UNREADABLE_FILE)
    if skipped:
        notes.append(
            Note(
                f"{Path(container)}: skipped {counted(len(skipped), 'file')} with no table: {examples(skipped)}.",
                NoteCode.NOT_USED,
            )
        )
    return data


def _is_prose(part: Part) -> bool:
    """Whether most of the first lines lack a number beside a separator."""
    with part.open() as stream:
        lines = [line for line in stream.read(1 << 16).replace(b"\0", b"").splitlines() if line.strip()]
    return sum(bool(re.search(rb'[,;\t|]"?-?\d', line)) for line in lines) < max(len(lines) / 2, 1)


def _pieces(part: Part) -> list[Part]:
    """The file as runs of row groups, each small enough for one worker."""
    with part.open_seekable() as stream:
        about = pyarrow.parquet.ParquetFile(stream).metadata
    step = max(PIECE_ROWS * about.num_row_groups // max(about.num_rows, 1), 1)
    starts = range(0, about.num_row_groups, step)
    return [replace(part, row_groups=range(start, min(start + step, about.num_row_groups))) for start in starts] or [
        part
    ]


def _read_parquet(part: Part, layout: Locator, notes: list[Note]) -> Table:
    """The layout's columns, with text left dictionary-encoded."""
    name = str(part)
    with part.open_seekable() as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        header = file.schema_arrow.names
        if not layout.keeps_all:  # pandas stores an unnamed index last, but shows it first
            header.sort(key=lambda title: title != "__index_level_0__")
        limits.check(name, len(header), limits.COLUMNS, "columns")
        found = layout.locate(header, name, notes)
        limits.check(name, file.metadata.num_rows * len(found), limits.PARQUET_CELLS, "cells")
        titles = [header[position] for position in found.values()]
        coded = [title for column, title in zip(found, titles, strict=True) if column not in layout.numeric]
        groups = part.row_groups or range(file.num_row_groups)
        reader = pyarrow.parquet.ParquetFile(stream, read_dictionary=coded)
        data = reader.read_row_groups(groups, list(dict.fromkeys(titles)))
        first_row = 1 + sum(file.metadata.row_group(number).num_rows for number in range(groups.start))
        original = file.read().to_pandas(ignore_metadata=True) if layout.keeps_all else None
    return Table(name, data.select(titles).rename_columns(list(found)), first_row, original=original, positions=found)


def _read_frame(frame: pd.DataFrame, name: str, layout: Locator, notes: list[Note]) -> Table:
    """The layout's columns, from the frame's columns or index. Rows are counted from 0, as by ``iloc``."""
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    elif isinstance(frame.index, pd.DatetimeIndex) and not layout.keeps_all and not _has_times(frame, layout):
        frame = frame.reset_index(names="timestamp")
    found = layout.locate([cell_text(title) for title in frame.columns], name, notes)
    columns = {column: frame.iloc[:, position] for column, position in found.items()}
    arrays = {column: _array(cells) for column, cells in columns.items()}
    return Table(name, pa.table(arrays), first_row=0, original=frame.reset_index(drop=True), positions=found)


def _has_times(frame: pd.DataFrame, layout: Locator) -> bool:
    titles = [cell_text(title) for title in frame.columns]
    return layout.recognises(["timestamp", *titles]) <= layout.recognises(titles)


def _array(cells: pd.Series) -> pa.Array:
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.dtype.kind != "O":
        return pa.array(cells, from_pandas=True).dictionary_decode()
    if cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
        cells = cells.map(cell_text, na_action="ignore")
    return pa.array(cells.astype("string") if cells.dtype == object else cells, from_pandas=True)
