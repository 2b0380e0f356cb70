"""The result of ``identify``."""

import os
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from voltprint.data.pictures import picture_table
from voltprint.data.spelling import PAIRS
from voltprint.data.statuses import count_statuses
from voltprint.io.csv import to_csv
from voltprint.io.folder import write_folder
from voltprint.io.geojson import to_geojson
from voltprint.io.stale import removing_stale
from voltprint.report.identification import IdentificationView, notebook_view, report

ASSIGNMENTS = "assignments.csv"
REPORT = "report.html"
GEOJSON = "customers.geojson"
TABLES = ("assignments", "changes", "corrected_records", "field_checks", "quality", "transformers")
FILES = (*(f"{name}.csv" for name in TABLES), REPORT, GEOJSON)


@dataclass(frozen=True, eq=False, repr=False)
class Identification:
    """Each customer's transformer and phase, and how they compare with the records."""

    assignments: pd.DataFrame
    """One row for each customer channel, with the columns of ``assignments.csv``."""
    changes: pd.DataFrame
    """The moves to another phase or transformer, and when they happened."""
    corrected_records: pd.DataFrame
    """The user's records with every sure part of an answer applied."""
    field_checks: pd.DataFrame
    """The meters worth a visit, most useful first."""
    quality: pd.DataFrame
    """The faults found in the readings, and what was done about them."""
    notes: list[str]
    """Whatever in the input was moved, merged, unmatched or left out."""
    run: dict[str, Any]
    """The options, inputs, period and timings."""
    input_files: list[Path]
    """The files that were read, which ``save`` will not overwrite."""
    phases: tuple[str, ...] = ("A", "B", "C")
    """The three phases as the records write them."""
    locations: pd.DataFrame | None = None
    """``meter`` with ``longitude`` and ``latitude``, or with ``x`` and ``y``, where the records give them."""
    pictures: pd.DataFrame = field(default_factory=picture_table)
    """What the report draws beyond the tables. Its form may change in any version."""
    _: KW_ONLY
    transformers: pd.DataFrame
    """One row for each transformer: its MV feeder, customers, phases and loading."""
    pairs: tuple[str, ...] = PAIRS
    """BC, CA and AB as the records write them."""

    @property
    def counts(self) -> dict[str, int]:
        """How many channels have each status."""
        return count_statuses(self.assignments)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, under the name of its CSV file."""
        return {name: getattr(self, name) for name in TABLES}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as CSV, ``report.html`` and ``run.json``, replacing only an earlier result's files.

        Where the records have coordinates, ``customers.geojson`` is written too.
        """
        files = {f"{name}.csv": to_csv(table) for name, table in self.tables.items()} | self._other_files()
        if self.locations is not None:
            files[GEOJSON] = to_geojson(self.assignments, self.locations)
        run = {**self.run, "counts": self.counts, "notes": self.notes}
        with removing_stale(Path(folder, GEOJSON), self.input_files):
            write_folder(Path(folder), files, run, self.input_files)

    def _view(self) -> IdentificationView:
        return IdentificationView(
            self.tables, self.pictures, self.locations, self.notes, self.run, (*self.phases, *self.pairs)
        )

    def _other_files(self) -> dict[str, str | bytes]:
        return {REPORT: report(self._view())}

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        return f"<{type(self).__name__}: {counts}; {len(self.notes)} in .notes>"

    def _repr_html_(self) -> str:
        return notebook_view(self.assignments, self.notes)
