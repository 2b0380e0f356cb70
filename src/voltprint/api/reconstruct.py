"""Identify the customers, and build a model of each transformer's cables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.analysis.alarms import without_echoes
from voltprint.analysis.findings import Choice
from voltprint.api import identify as identification
from voltprint.api.identify import Identification, identified_part
from voltprint.api.intake import Intake, Sources
from voltprint.api.runs import Job, Placement, run_whole_or_in_parts
from voltprint.io.results.folder import ARRAYS, STRUCTURE
from voltprint.io.results.stored_model import model_files
from voltprint.io.tables.sources import Source
from voltprint.model.network import Network
from voltprint.model.options import DateOrder, Moment, Progress, ReadingOptions, silent
from voltprint.model.outcome import Outcome
from voltprint.model.readings import Samples
from voltprint.model.records import KEY, Records
from voltprint.report.identification import reconstruction_report

TABLES = ("impedances", "segments", "joints", "losses", "loading", "rephasing")
FILES = (*identification.FILES, *(f"{name}.csv" for name in TABLES), STRUCTURE, ARRAYS)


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
) -> "Reconstruction":
    """Do all that ``identify`` does, then find each transformer's feeders, cables, impedances and losses.

    The arguments are those of ``identify``. Impedances need the customers' power as well as their voltage.

    Raises:
        InputError: The input or an option cannot be used.
    """
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    records = intake.open(readings, meters, transformer_records)
    run = run_whole_or_in_parts(Job(reconstruct_part, Choice()), records, intake, Placement(scheduler, work))
    identified = Identification.of(run, "reconstruct")
    # A part that failed has no feeders.
    identified = replace(identified, assignments=identified.assignments.fillna({"feeder": ""}))
    network = run.outcome.network.located(identified.locations)
    return Reconstruction(**vars(identified), **{name: run.table(name) for name in TABLES}, model=network)


def reconstruct_part(samples: Samples, records: Records, job: Job, intake: Intake) -> Outcome:
    """Clean and identify as ``identify_part`` does, and then fit each transformer's cables."""
    from voltprint.analysis.reconstruction import reconstruct_cables  # slow to import

    part = identified_part(samples, records, job, intake)
    outcome, readings, found = part.outcome, part.readings, part.found
    # Beyond a failing neutral the voltages follow no cable, but the power still loads the cables before it.
    readings.voltage[pd.Index(readings.meter).isin(part.distorted)] = np.nan
    cabling = reconstruct_cables(readings, part.channels, found, intake.progress)
    tables = outcome.tables | without_echoes(cabling.tables, outcome.tables["alarmed"])
    tables["assignments"] = found.assignments.merge(tables.pop("feeders"), on=KEY, how="left")
    return replace(outcome, tables=tables, network=cabling.network)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reconstruction(Identification):
    """An identification with each transformer's cables. Each table has the columns of the CSV file of its name."""

    impedances: pd.DataFrame
    segments: pd.DataFrame
    joints: pd.DataFrame
    losses: pd.DataFrame
    loading: pd.DataFrame
    rephasing: pd.DataFrame
    model: Network
    """What ``export`` writes."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, under the name of its CSV file."""
        return super().tables | {name: getattr(self, name) for name in TABLES}

    def _other_files(self) -> dict[str, str | bytes]:
        return {identification.REPORT: reconstruction_report(self._view()), **model_files(self.model)}
