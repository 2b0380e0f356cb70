"""Change cells in a user's table, and keep its separator, decimal mark, encoding, line endings and all other text."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from voltprint.io.tables.archives import Part, members
from voltprint.io.tables.csv import read_start, to_csv
from voltprint.io.tables.sources import PARQUET, WORKBOOKS, Source
from voltprint.io.tables.table import Layout, Table, guard


@dataclass(frozen=True)
class Sheet:
    """A table as CSV text. Records are counted from 0, and a line break within quotes does not end one."""

    file_name: str
    content: bytes
    encoding: str
    separator: str
    decimal_mark: str
    header: int
    """The record that holds the titles."""
    width: int
    """The number of cells up to the last title."""
    positions: Mapping[str, int]
    """Where each of the layout's columns is."""
    records: list[int]
    """The record of each row of the table."""

    def with_cells(self, cells: Mapping[tuple[int, str], str | float], usual: Mapping[str, str | float]) -> bytes:
        """The content with new values in some cells.

        Args:
            cells: By the row of the table and the layout's name for the column.
            usual: For a column that has to be added, what its other rows hold. They are blank otherwise.
        """
        if not cells:
            return self.content
        records, positions, data = self._split(), dict(self.positions), set(self.records)
        added = [column for column in dict.fromkeys(column for _, column in cells) if column not in positions]
        for at, column in enumerate(added, self.width):
            positions[column] = at
            for number, (own, _) in enumerate(records[self.header :], self.header):
                if len(own) >= at:
                    filled = number in data and any(cell.strip(' "') for cell in own)
                    value = column if number == self.header else usual.get(column, "") if filled else ""
                    own.insert(at, self._written(value, ""))
        for (row, column), value in cells.items():
            own = records[self.records[row]][0]
            own[positions[column]] = self._written(value, own[positions[column]])
        return "".join(self.separator.join(own) + ending for own, ending in records).encode(self.encoding)

    def _split(self) -> list[tuple[list[str], str]]:
        """Each record's cells as they are written, and its line ending."""
        mark = re.escape(self.separator)
        cell = re.compile(rf'((?:\ufeff?"(?:[^"]|"")*")?[^{mark}\r\n]*)({mark}|\r\n|\r|\n|\Z)')
        records, own = [], []
        for text, end in cell.findall(self.content.decode(self.encoding)):
            own.append(text)
            if end != self.separator:
                records.append((own, end))
                own = []
        return records

    def _written(self, value: str | float, before: str) -> str:
        """A value in the manner of the cell that it replaces."""
        if isinstance(value, str):
            text = guard(value)
        else:
            text = np.format_float_positional(value, trim="-").replace(".", self.decimal_mark)
        if before.startswith('"') or self.separator in text or '"' in text:
            return '"' + text.replace('"', '""') + '"'
        return before[: len(before) - len(before.lstrip())] * bool(before.strip()) + text


def sheet_of(source: Source, table: Table, what: str, layout: Layout) -> Sheet:
    """The text behind a table that was loaded with all its columns. What is not CSV becomes ``<what>.csv``."""
    part = None if isinstance(source, pd.DataFrame) else Part.of(source)
    if part and part.suffix == ".zip" and part.member is None:
        part = next(one for one in members(part.path) if table.name.startswith(str(one)))
    frame, _ = table.whole()
    rows = np.arange(len(frame))
    if part is None or part.suffix in (*PARQUET, *WORKBOOKS):
        content = to_csv(frame).encode()
        return Sheet(f"{what}.csv", content, "utf_8", ",", ".", 0, frame.shape[1], table.positions, (rows + 1).tolist())
    dialect, header, _ = read_start(part, layout, [])
    with part.open() as stream:
        content = stream.read()
    encoding = dialect.encoding
    if encoding == "utf_16":  # With the byte order stated, the mark is kept as a character.
        encoding += "_be" if content.startswith(codecs.BOM_UTF16_BE) else "_le"
    skipped = np.array(table.skipped_rows, int) - table.first_row
    records = np.delete(np.arange(len(rows) + len(skipped)), skipped) + table.first_row - 1
    file_name = re.sub(r"(?i)\.gz$", "", PurePosixPath((part.member or part.path.name).replace("\\", "/")).name)
    width = max(at + 1 for at, title in enumerate(header.titles) if title.strip())
    sheet = Sheet(
        file_name,
        content,
        encoding,
        dialect.separator,
        table.decimal_mark or ",",
        header.first_row - 2,
        width,
        table.positions,
        records.tolist(),
    )
    # The record above the data is a row of units, if it lacks the last title.
    last = sheet._split()[sheet.header][0]
    titled = len(last) >= width and header.titles[width - 1].strip() in last[width - 1].replace('""', '"')
    return sheet if titled else replace(sheet, header=sheet.header - 1)
