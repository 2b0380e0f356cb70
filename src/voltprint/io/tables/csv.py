"""Read CSV files in any common encoding and dialect, and write them so that a spreadsheet can open them safely."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from voltprint.io.tables.archives import Part
from voltprint.io.tables.sheets import FOOTER_ROWS, HEADER_ROWS, Header, best_row, is_closing, read_header, to_table
from voltprint.io.tables.table import RISKY_START, Locator, Table, Unreadable, guard
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples

SAMPLE_BYTES = 1 << 18
BYTE_ENCODINGS = ["utf_8", "cp1252"]
"""A few ids are too little text to tell code pages apart, so Windows-1252 is the only one."""
UTF_16 = ["utf_16", "utf_16_le", "utf_16_be"]


SEPARATORS = ",;\t|"
HEADER_CHARACTERS = 1 << 23
BLOCK_BYTES = 1 << 22
ODD_ROWS = 1_000_000
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class Dialect:
    encoding: str
    separator: str
    width: int
    """The number of cells in a row of data."""
    block_bytes: int
    has_rows: bool


def read_csv(part: Part, layout: Locator, notes: list[Note], unreadable: Unreadable | None) -> Table:
    """Read the layout's columns as text, so that nothing is guessed about ids, dates or numbers.

    Args:
        part: The file or archive member.
        layout: Finds the columns in the header.
        notes: Receives what was skipped or assumed.
        unreadable: Counts the rows with a wrong number of cells. With None, each such row is an error.

    Raises:
        InputError: The file is empty or is not text, a column is missing, a quote is not closed, or too many rows are
            malformed.
    """
    dialect, header, lines_above = read_start(part, layout, notes)
    last = dialect.width - 1
    types = dict.fromkeys(range(dialect.width) if layout.keeps_all else [0, last], pa.string())
    types |= dict.fromkeys(range(len(header.titles), dialect.width), pa.string())
    types |= {at: pa.string() if name in layout.numeric else CODED_TEXT for name, at in header.found.items()}
    schema = pa.schema({str(position): types[position] for position in sorted(types)})
    data, odd = _parse(part, dialect, lines_above, schema) if dialect.has_rows else (schema.empty_table(), [])
    shift = header.first_row - 1 - lines_above
    cells = Table(
        str(part),
        data,
        first_row=header.first_row,
        guarded=True,
        skipped_rows=[row.number + shift for row in odd],
        unreadable=unreadable,
        decimal_mark="." if dialect.separator in ",\t|" else None,
    )
    _report_odd_rows(cells, [row.text for row in odd], dialect, notes)
    for position in range(len(header.titles), dialect.width):
        if (row := pc.index(pc.not_equal(pc.utf8_trim_whitespace(data[str(position)]), ""), True).as_py()) >= 0:
            raise cells.error(row, "has more cells than the header", ErrorCode.UNREADABLE_FILE)
    if last not in header.found.values():  # no later step checks this column for an open quote
        whole_row = rf"[\r\n](.*{re.escape(dialect.separator)}){{{min(last, 999)}}}"
        if (row := pc.index(pc.match_substring_regex(data[str(last)], whole_row), True).as_py()) >= 0:
            raise cells.error(row, "a quote in the last column is not closed", ErrorCode.UNREADABLE_FILE)
    return to_table(cells, header, layout, notes)


def to_csv(frame: pd.DataFrame) -> str:
    """The frame as CSV text that is safe to open in a spreadsheet."""
    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    for column in safe.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        cells = safe[column]
        if pd.api.types.infer_dtype(cells) != "string" or cells.astype(str).str.match(RISKY_START).any():
            safe[column] = cells.astype(object).map(lambda cell: guard(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(index=False, header=[guard(str(title)) for title in frame.columns], lineterminator="\n")


def read_start(part: Part, layout: Locator, notes: list[Note]) -> tuple[Dialect, Header, int]:
    """How the file is written, its header, and the number of lines above its data."""
    encoding = _find_encoding(part)
    with io.TextIOWrapper(part.open(), encoding, "replace", newline="") as stream:
        lines: list[str] = []
        size = 0
        while len(lines) < 2 * HEADER_ROWS and (line := stream.readline(HEADER_CHARACTERS - size)):
            lines.append(line.lstrip("\ufeff"))
            size += len(line)
    if not any(line.strip() for line in lines):
        raise InputError(f"{part}: the file is empty", ErrorCode.UNREADABLE_FILE)
    if any("\0" in line for line in lines):
        raise InputError(f"{part}: is not text; save it as 'CSV UTF-8', XLSX or Parquet", ErrorCode.UNREADABLE_FILE)
    if stated := re.fullmatch(r'"?sep=(.)"?[,;]*\s*', lines[0], re.IGNORECASE | re.ASCII):
        lines[0] = "\n"
    marks = stated[1] if stated else [mark for mark in SEPARATORS if any(mark in line for line in lines)] or ","
    split = {mark: _rows(lines, mark) for mark in marks}
    separator = max(split, key=lambda mark: best_row([row for row, _ in split[mark][:HEADER_ROWS]], layout)[0])
    if not (rows := [row for row, _ in split[separator]]):
        raise InputError(f"{part}: does not start with a table", ErrorCode.UNREADABLE_FILE)
    header = read_header(rows, str(part), layout, notes)
    if encoding.startswith("cp"):
        notes.append(Note(f"{part}: is not Unicode; read it as Western European (Windows-1252).", NoteCode.ASSUMED))

    # Some programs end each row with a separator but not the header, or the reverse.
    named = max([at + 1 for at, title in enumerate(header.titles) if title.strip()] + [*header.found.values()])
    widths = Counter(len(row) for row in rows[header.first_row - 1 :] if len(row) >= named and not any(row[named:]))
    width = max([len(header.titles), *widths], key=lambda number: widths[number])
    header = Header(header.titles[:width], header.first_row, header.found)
    block_bytes = max(BLOCK_BYTES, 500 * min(max(map(len, lines)), 1 << 18))
    lines_above = split[separator][header.first_row - 2][1]
    return Dialect(encoding, separator, width, block_bytes, len(lines) > lines_above), header, lines_above


def _find_encoding(part: Part) -> str:
    """The encoding of the first block that is more than ASCII."""
    with part.open() as stream:
        while (block := stream.read(SAMPLE_BYTES)) and block.isascii() and b"\0" not in block:
            pass
        while block and block[-1] > 127 and len(block) < 2 * SAMPLE_BYTES and (more := stream.read(2)):
            block += more  # to the end of a character
    if not block:
        return "utf_8"
    from charset_normalizer import from_bytes

    # Ids are not prose, so no text is too odd, and bytes that are valid UTF-8 are UTF-8.
    known = UTF_16 + BYTE_ENCODINGS if b"\0" in block else BYTE_ENCODINGS
    matches = from_bytes(block, threshold=100, cp_isolation=known, preemptive_behaviour=False)
    if not matches:
        raise InputError(
            f"{part}: is not text in a known encoding; save it as 'CSV UTF-8', XLSX or Parquet",
            ErrorCode.UNREADABLE_FILE,
        )
    return matches[0].encoding if b"\0" in block else min((match.encoding for match in matches), key=known.index)


def _rows(lines: list[str], separator: str) -> list[tuple[list[str], int]]:
    """The rows, each with the number of the line on which it ends."""
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):
        for row in reader:
            rows.append((row, reader.line_num))
    return rows


def _parse(
    part: Part, dialect: Dialect, lines_above: int, schema: pa.Schema
) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    """The schema's columns, and the rows that have another number of cells."""
    odd: list[pyarrow.csv.InvalidRow] = []
    direct = part.member is None and not part.file_name.endswith(".gz") and dialect.encoding == "utf_8"

    def keep(row: pyarrow.csv.InvalidRow) -> str:
        odd.append(row)
        return "skip" if len(odd) <= ODD_ROWS else "error"

    def read(threads: bool) -> pa.Table:
        with pa.OSFile(str(part.path)) if threads else part.open() as stream:
            return pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=threads,
                    block_size=dialect.block_bytes,
                    skip_rows=lines_above,
                    column_names=[str(position) for position in range(dialect.width)],
                    encoding="utf8" if threads else dialect.encoding.replace("utf_8", "utf_8_sig"),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.separator,
                    ignore_empty_lines=False,
                    newlines_in_values=True,
                    invalid_row_handler=None if threads else keep,
                ),
                pyarrow.csv.ConvertOptions(include_columns=schema.names, column_types=schema),
            )

    # Only on one thread, and with empty lines kept, does Arrow number rows as a spreadsheet does.
    if direct:
        with suppress(pa.ArrowInvalid):
            return read(threads=True), []
    return read(threads=False), odd


def _report_odd_rows(cells: Table, texts: list[str], dialect: Dialect, notes: list[Note]) -> None:
    """Pass over empty rows, comments and closing remarks. Any other row of the wrong width is unreadable."""
    rows = len(cells.data) + len(texts)
    malformed, remarks = [], []
    for number, text in zip(cells.skipped_rows, texts, strict=True):
        if not text.strip(dialect.separator + ' \t"\x1a'):
            continue
        row = next(iter(_rows([text], dialect.separator)), ([text], 0))[0]
        at_end = number >= cells.first_row + rows - FOOTER_ROWS
        if text.startswith("# ") or (at_end and is_closing(row, apart=not text[0].isdigit())):
            remarks.append(text)
        else:
            swallowed = text.count("\n") if text.count('"') else 0
            cause = "a quote is not closed" if swallowed else f"has {counted(len(row), 'cell')}, not {dialect.width}"
            malformed.append(error := InputError(f"{cells.name}, row {number}: {cause}", ErrorCode.UNREADABLE_FILE))
            if swallowed or cells.unreadable is None:
                raise error
    if remarks:
        notes.append(
            Note(f"{cells.name}: skipped {counted(len(remarks), 'remark')}: {examples(remarks)}.", NoteCode.NOT_USED)
        )
    if malformed and cells.unreadable:
        cells.unreadable.add(len(malformed), rows, malformed[0])
