"""Identify the customers, and build a model of each transformer's cables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from voltprint.analysis.findings import Choice
from voltprint.api import identify as identification
from voltprint.api.identify import Identification, Placement, run
from voltprint.api.intake import Intake, Sources
from voltprint.api.solving import Job
from voltprint.io.network.stored import model_files
from voltprint.io.results.folder import ARRAYS, STRUCTURE
from voltprint.io.tables.sources import Source
from voltprint.model.network import LvModel
from voltprint.model.options import DateOrder, Moment, Progress, ReadingOptions, silent
from voltprint.report.identification import reconstruction_report

TABLES = ("impedances", "segments", "joints", "losses", "loading", "rephasing")
FILES = (*identification.FILES, *(f"{name}.csv" for name in TABLES), STRUCTURE, ARRAYS)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reconstruction(Identification):
    """An identification with each transformer's cables. Each table has the columns of the CSV file of its name."""

    impedances: pd.DataFrame
    segments: pd.DataFrame
    joints: pd.DataFrame
    losses: pd.DataFrame
    loading: pd.DataFrame
    rephasing: pd.DataFrame
    model: LvModel
    """What ``export`` writes."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables | {name: getattr(self, name) for name in TABLES}

    def _other_files(self) -> dict[str, str | bytes]:
        return {identification.REPORT: reconstruction_report(self._view()), **model_files(self.model)}


def reconstruct(
    readings: Sources,
    meters: Source | None = None,
    *,
    transformer_records: Source | None = None,
    timezone: str | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    scheduler: str | None = None,
    work: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Reconstruction:
    """Do all that ``identify`` does, then find each transformer's feeders, cables, impedances and losses.

    The arguments are those of ``identify``. Impedances need the customers' power as well as their voltage.

    Raises:
        InputError: The input or an option cannot be used.
    """
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    job = Job(Choice(), cables=True)
    return Reconstruction(**run(readings, meters, transformer_records, job, intake, Placement(scheduler, work)))
