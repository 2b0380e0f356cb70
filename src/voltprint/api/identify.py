"""Identify each customer's transformer and phase."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from voltprint.analysis.findings import Choice
from voltprint.api.intake import Intake, Sources
from voltprint.api.solving import Job, identify_part
from voltprint.fleet import splitting
from voltprint.io.results.folder import removing_stale, to_geojson, write_folder
from voltprint.io.tables.csv import to_csv
from voltprint.io.tables.sources import Source, label, size_on_disk
from voltprint.io.transformer_records import read_locations, with_transformer_records
from voltprint.model.notes import InputError, Note
from voltprint.model.options import DateOrder, Method, Moment, Progress, ReadingOptions, silent
from voltprint.model.outcome import Outcome, count_statuses, picture_table
from voltprint.model.records import Records
from voltprint.model.supply import PAIRS, PHASES
from voltprint.report.identification import IdentificationView, identification_report, notebook_view
from voltprint.topology.assignments import corrected_records, published
from voltprint.topology.mv_feeders import transformer_table

if TYPE_CHECKING:
    from voltprint.papers.dctc.settings import DCTCSettings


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
    notes: list[Note]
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
        return {REPORT: identification_report(self._view())}

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        return f"<{type(self).__name__}: {counts}; {len(self.notes)} in .notes>"

    def _repr_html_(self) -> str:
        return notebook_view(self.assignments, self.notes)


MOST_BYTES = 40 << 20
"""Files larger than this together are read by the workers."""


@dataclass(frozen=True)
class Placement:
    """Where a large run is done."""

    scheduler: str | None = None
    work: str | os.PathLike[str] | None = None


def run(
    readings: Sources, meters: Source | None, transformers: Source | None, job: Job, intake: Intake, place: Placement
) -> dict[str, Any]:
    """The fields of an ``Identification``, and for the cables those of a ``Reconstruction``."""
    started = perf_counter()
    intake.find(readings, [meters, transformers])
    records = with_transformer_records(intake.records(meters), transformers, intake.notes, intake.options.columns)
    outcome, records, parts = _outcome(records, job, intake, place)
    spelling = records.spelling.with_channels(outcome.channel_names)
    notes = [*outcome.notes] if parts["count"] == 1 else [*intake.notes, *outcome.notes]
    locations = read_locations(records, notes)
    units = transformer_table(outcome.tables["transformers"], records)
    tables = outcome.tables | {"assignments": published(outcome.tables["assignments"]), "transformers": units}
    details = {
        "command": "reconstruct" if job.cables else "identify",
        "options": {**asdict(job.choice), **intake.given},
        "inputs": {"readings": intake.labels, "meters": None if meters is None else records.name}
        | ({} if transformers is None else {"transformer_records": label(transformers, "transformer records")}),
        "period": outcome.period,
        "parts": parts,
        "seconds": {"total": round(perf_counter() - started, 3)},
    }
    return {
        **{name: spelling.table(table) for name, table in tables.items()},
        **({"model": outcome.model} if job.cables else {}),
        "corrected_records": corrected_records(records, outcome.tables["assignments"], units, spelling),
        "locations": locations,
        "notes": notes,
        "run": details,
        "input_files": intake.files,
        "phases": tuple(map(spelling.phase, PHASES)),
        "pairs": tuple(map(spelling.phase, PAIRS)),
    }


def _outcome(records: Records, job: Job, intake: Intake, place: Placement) -> tuple[Outcome, Records, dict[str, int]]:
    """Also the records under the readings' ids, and the tally of parts."""
    samples = None if place.scheduler or size_on_disk(intake.sources) > MOST_BYTES else intake.samples()
    whole = job.choice.transformers is not None  # A count of transformers cannot be shared out.
    if samples is None or (len(samples.meter) > splitting.MOST_CHANNELS and not whole):
        from voltprint.api import in_parts
        from voltprint.api import in_parts as part_tasks
        from voltprint.fleet.workers import workers

        with ExitStack() as stack:
            work = Path(place.work or stack.enter_context(TemporaryDirectory(prefix="voltprint-"))).resolve()
            shelves = work / "voltprint-readings"
            stack.callback(shutil.rmtree, shelves, ignore_errors=True)
            pool = stack.enter_context(workers(place.scheduler, intake.progress))
            stored = (
                in_parts.store_samples(samples, shelves) if samples else in_parts.store_sources(intake, pool, shelves)
            )
            samples = None
            if len(stored.channels) > splitting.MOST_CHANNELS and not whole:
                outcome, parts = in_parts.solve_in_parts(stored, records, job, intake, pool, work / "voltprint-parts")
                return outcome, intake.with_read_ids(records, stored.channels.meter), parts
            samples = part_tasks.gather(stored.holdings(np.zeros(len(stored.channels), int))[0], intake)
    samples, records = intake.match(samples, records)
    return identify_part(samples, records, job, intake), records, {"count": 1, "resumed": 0, "failed": 0}


def identify(
    readings: Sources,
    meters: Source | None = None,
    *,
    transformer_records: Source | None = None,
    method: Method = "auto",
    transformers: int | None = None,
    settings: "DCTCSettings | None" = None,
    timezone: str | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    scheduler: str | None = None,
    work: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Identification:
    """Find the transformer and phase of every customer channel.

    ``timezone``, ``start``, ``end``, ``columns`` and ``date_order`` say how to read the inputs, as for ``inspect``.

    Args:
        readings: Files, folders of them, or frames, with each meter's voltage, or else its energy, over time.
        meters: The records, with ``meter``, ``transformer`` and, where known, ``phase`` and ``role``.
        transformer_records: A table with ``transformer`` and any of ``mv_feeder``, ``substation``, ``kva``, ``phases``
            and coordinates.
        method: ``auto``, or ``dctc`` or one of its baselines.
        transformers: How many transformers a method other than ``auto`` looks for. By default, as many as recorded.
        settings: The network and its training, for a method other than ``auto``.
        scheduler: The address of a Dask scheduler. By default, a large run uses this machine's cores.
        work: A folder in which a large run keeps its finished parts, so that it can be resumed. By default, a
            temporary one. Dask's workers must see it.
        progress: Called with each step's name and the share of it that is done.

    Raises:
        InputError: The input or an option cannot be used.
    """
    _check_options(method, transformers, settings)
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    job = Job(Choice(method, transformers, settings))
    return Identification(**run(readings, meters, transformer_records, job, intake, Placement(scheduler, work)))


def _check_options(method: Method, transformers: int | None, settings: "DCTCSettings | None") -> None:
    if method not in get_args(Method):
        raise InputError(f"method {method!r} is not one of {', '.join(get_args(Method))}")
    if method == "auto" and (transformers is not None or settings is not None):
        raise InputError(
            "method 'auto' takes no transformer count or settings; leave them out or choose another method"
        )
    if transformers is not None and transformers < 1:
        raise InputError(f"the number of transformers must be at least 1, not {transformers}")
