"""Identify each customer's transformer and phase: read, clean, infer, and leave the writing to the result."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from voltprint.analysis.alarms import alarmed_channels, alarms
from voltprint.analysis.findings import Choice, Findings, find
from voltprint.api.intake import Intake, Sources, cleaned, enrol, spelling_of
from voltprint.api.runs import Job, Placement, Run, run_whole_or_in_parts
from voltprint.io.results.folder import removing_stale, to_geojson, write_folder
from voltprint.io.tables.csv import to_csv
from voltprint.io.tables.sources import Source
from voltprint.io.transformer_records import read_locations
from voltprint.model.faults import fault_table
from voltprint.model.notes import Note
from voltprint.model.options import DateOrder, Method, Moment, Progress, ReadingOptions, silent
from voltprint.model.outcome import PART_SHARE, Outcome, Period, alarm_table, capped, count_statuses, picture_table
from voltprint.model.readings import Readings, Samples
from voltprint.model.records import Records
from voltprint.model.supply import PAIRS, PHASES
from voltprint.preprocess.neutral import find_failing_neutrals, undated_meters, without_swings
from voltprint.report.identification import IdentificationView, identification_report, notebook_view
from voltprint.report.pictures import pictures
from voltprint.topology.assignments import corrected_records, published
from voltprint.topology.mv_feeders import transformer_table

if TYPE_CHECKING:
    from voltprint.papers.dctc.settings import DCTCSettings


ASSIGNMENTS = "assignments.csv"
REPORT = "report.html"
GEOJSON = "customers.geojson"
TABLES = ("alarms", "assignments", "changes", "corrected_records", "field_checks", "quality", "transformers")
FILES = (*(f"{name}.csv" for name in TABLES), REPORT, GEOJSON)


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
) -> "Identification":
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
    job = Job(identify_part, Choice(method, transformers, settings))
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    # Read the records. The readings are read all at once, or part by part if there are many.
    records = intake.open(readings, meters, transformer_records)
    run = run_whole_or_in_parts(job, records, intake, Placement(scheduler, work))
    # Apply the answers to the records. Nothing is written until the result's `save` is called.
    return Identification.of(run, "identify")


def identify_part(samples: Samples, records: Records, job: Job, intake: Intake) -> Outcome:
    """Clean and infer, for as many readings as fit in memory: a whole small run, or one part of a large one."""
    return identified_part(samples, records, job, intake).outcome


@dataclass(frozen=True)
class IdentifiedPart:
    """One part's outcome, and what ``reconstruct`` goes on from."""

    outcome: Outcome
    readings: Readings
    channels: pd.DataFrame
    found: Findings
    distorted: set[str]
    """The meters whose voltages a failing neutral distorts throughout."""


def identified_part(samples: Samples, records: Records, job: Job, intake: Intake) -> IdentifiedPart:
    """The steps of ``identify_part``."""
    # preprocess/: put the readings on a time grid, and look for failing neutrals before they are taken for spikes.
    read = intake.on_time_grid(samples)
    neutrals = find_failing_neutrals(read)
    distorted = undated_meters(read, neutrals)
    # Mend the readings' faults, and match each channel with its record.
    readings = cleaned(without_swings(read, neutrals), records, intake)
    channels = enrol(readings, samples.name, records, intake)
    read = replace(read, p_kw=None, q_kvar=None)  # Frees their memory.
    # topology/: find the supplies that score best under the one model, and how sure each of them is.
    spelling = spelling_of(samples, records)
    found = find(readings, channels, records, job.choice, intake.progress, spelling, job.part, distorted)
    # analysis/: list the channels that are beyond a failing neutral, or outside their voltage band.
    alarmed = alarmed_channels(read, readings, neutrals, channels, found, intake.faults)
    outcome = _outcome_of(found, alarmed, readings, samples, job, intake)
    return IdentifiedPart(outcome, readings, channels, found, distorted)


def _outcome_of(
    found: Findings, alarmed: pd.DataFrame, readings: Readings, samples: Samples, job: Job, intake: Intake
) -> Outcome:
    """What one part found, as tables that can be joined to those of the other parts."""
    tables = {
        "alarmed": alarmed,
        "assignments": found.assignments,
        "changes": found.changes,
        "field_checks": found.field_checks,
        "transformers": found.transformers,
        "quality": fault_table([*intake.faults, *found.faults]),
        "pictures": capped(pictures(readings, found), PART_SHARE if job.part else 1),
    }
    first, second, last = readings.times[[0, 1, -1]]
    period = Period(
        start=first.isoformat(), end=last.isoformat(), interval_minutes=(second - first).total_seconds() / 60
    )
    return Outcome(tables, [*found.notes, *intake.notes], period, dict(samples.channel_names))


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
    """Whatever in the input was moved, merged, unmatched or left out. Each note is a string with a ``code``."""
    run: dict[str, Any]
    """The options, inputs, period and timings, as ``run.json`` holds them."""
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
    alarms: pd.DataFrame = field(default_factory=alarm_table)
    """Failing neutrals, and over- and undervoltage, gravest first."""

    @staticmethod
    def of(run: Run, command: str) -> "Identification":
        """The result of a finished run, with phases and channels as the user spells them."""
        found, records, notes = run.outcome.tables, run.records, [*run.notes]
        units, spelling = transformer_table(found["transformers"], records), run.spelling
        return Identification(
            assignments=spelling.table(published(found["assignments"])),
            changes=run.table("changes"),
            corrected_records=corrected_records(records, found["assignments"], units, spelling),
            field_checks=run.table("field_checks"),
            quality=run.table("quality"),
            transformers=units,
            locations=read_locations(records, notes),
            pictures=run.table("pictures"),
            notes=notes,
            run=run.description(command),
            input_files=run.intake.files,
            phases=tuple(map(spelling.phase, PHASES)),
            pairs=tuple(map(spelling.phase, PAIRS)),
            alarms=alarms(found["alarmed"]),
        )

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
        alarmed = f"{len(self.alarms)} in .alarms; " * bool(len(self.alarms))
        return f"<{type(self).__name__}: {alarmed}{counts}; {len(self.notes)} in .notes>"

    def _repr_html_(self) -> str:
        return notebook_view(self.assignments, self.notes, self.alarms)
