"""Identify the customers, and build a model of each transformer's cables."""

import os
from collections.abc import Mapping

from voltprint.commands.intake import Intake, Sources
from voltprint.commands.running import Placement, run
from voltprint.commands.solving import Job
from voltprint.data.options import Progress, silent
from voltprint.data.reading_options import DateOrder, Moment, ReadingOptions
from voltprint.io.sources import Source
from voltprint.results.reconstruction import Reconstruction
from voltprint.topology.findings import Choice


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
