"""Show how the readings are understood, and what they can be used for."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from voltprint.api.intake import Intake, Sources, cleaned, enrol, spelling_of
from voltprint.io.readings.channels import having
from voltprint.io.readings.reader import Understanding
from voltprint.io.results.folder import write_folder
from voltprint.io.tables.csv import to_csv
from voltprint.io.tables.sources import Source, label
from voltprint.model.faults import fault_table
from voltprint.model.notes import InputError, Note, counted
from voltprint.model.options import DateOrder, Moment, Progress, ReadingOptions, silent
from voltprint.model.readings import Readings, Samples
from voltprint.model.records import Records
from voltprint.numerics.arrays import Bools, Floats, median
from voltprint.preprocess import time_grid
from voltprint.preprocess.feeder_meters import COMMANDS, feeder_obstacles
from voltprint.report.calibration import notebook_view

TABLES = ("files", "columns", "channels", "quality", "commands")


CHANNEL_COLUMNS = ["meter", "channel", "role", "recorded", "coverage", "median_v", "has_power"]


def inspect(
    readings: Sources,
    meters: Source | None = None,
    *,
    timezone: str | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    progress: Progress = silent,
) -> "Inspection":
    """Read the inputs as every other command would. A file that cannot be read is listed with its cause.

    Args:
        readings: Files, folders of them, or frames.
        meters: The records.
        timezone: The zone of timestamps that state none, such as ``Europe/Madrid``.
        start: The first day or time to use.
        end: The last day or time to use. A bare date includes that day.
        columns: What columns with unusual titles hold, as in ``{"U_eff": "voltage"}``.
        date_order: ``dmy`` or ``mdy``, where the dates leave it open.
        progress: Called with each step's name and the share of it that is done.

    Raises:
        InputError: An option cannot be used, or there is no file to look at.
    """
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)

    # Read whatever can be read.
    intake.find(readings, [meters])
    problems: dict[str, str] = {}
    samples, understood = _readable(intake, problems)
    records = _readable_records(intake, meters, problems)

    # Clean as the other commands would, to see what would stop each of them.
    channels, spelling = pd.DataFrame(columns=CHANNEL_COLUMNS), records.spelling
    obstacles = dict.fromkeys(COMMANDS, "No readings could be used.")
    if samples is not None:
        samples, records = intake.match(samples, records)
        spelling = spelling_of(samples, records)
        channels, obstacles = _try_cleaning(samples, records, intake)

    # Report.
    return Inspection(
        files=_file_table(understood, problems),
        columns=_column_table(understood, records),
        channels=spelling.table(channels),
        quality=spelling.table(fault_table(intake.faults)),
        commands=_command_table(obstacles),
        notes=list(dict.fromkeys(intake.notes)),
        run={"command": "inspect", "options": intake.given, "inputs": {"readings": intake.labels}},
        input_files=intake.files,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """How the inputs were understood."""

    files: pd.DataFrame
    """Each source's layout, size, period, interval and coverage, or its ``problem``."""
    columns: pd.DataFrame
    """Each column's meaning and unit."""
    channels: pd.DataFrame
    """Each channel's role, coverage and usual voltage."""
    quality: pd.DataFrame
    """The faults in the readings, and what ``identify`` would do about them."""
    commands: pd.DataFrame
    """Whether the data can support each command, and why."""
    notes: list[Note]
    """Whatever in the input was moved, merged, unmatched or left out."""
    run: dict[str, Any]
    """The options and inputs."""
    input_files: list[Path]
    """The files that were read, which ``save`` will not overwrite."""

    @property
    def problems(self) -> list[str]:
        """The error message for each file that could not be read."""
        return [problem for problem in self.files.problem if problem]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as CSV, and ``run.json``, in ``folder``. Only an earlier result's files are replaced.

        Raises:
            InputError: That would overwrite an input, a stored model or another of the user's files.
        """
        files = {f"{name}.csv": to_csv(getattr(self, name)) for name in TABLES}
        write_folder(Path(folder), files, {**self.run, "notes": self.notes}, self.input_files)

    def __repr__(self) -> str:
        supported = ", ".join(self.commands.command[self.commands.supported]) or "no command"
        return (
            f"<Inspection: {counted(len(self.files), 'file')}, {len(self.problems)} unreadable; "
            f"{counted(len(self.channels), 'channel')}, {counted(len(self.quality), 'fault')}; supports {supported}>"
        )

    def _repr_html_(self) -> str:
        return notebook_view(self, self.files, self.notes)


def _readable(intake: Intake, problems: dict[str, str]) -> tuple[Samples | None, list[Understanding]]:
    """Read all the sources that can be read. Each is tried alone only if they fail together."""
    with suppress(InputError):
        return _together(intake, intake.sources)
    # Alone, a file may rightly hold no voltage, or nothing in the chosen period.
    alone = replace(intake, options=replace(intake.options, start=None, end=None), notes=[])
    understood: list[Understanding] = []
    good = []
    for source in intake.sources:
        try:
            replace(alone, sources=[source]).samples(expect_voltage=False, understood=understood)
            good.append(source)
        except InputError as error:
            problems[label(source, "readings")] = str(error)
    try:
        return _together(intake, good) if good else (None, [])
    except InputError as error:
        problems["all files together"] = str(error)
        intake.notes += alone.notes
        return None, understood


def _together(intake: Intake, sources: list[Source]) -> tuple[Samples, list[Understanding]]:
    """Read the sources as one. An attempt that fails leaves no notes."""
    attempt = replace(intake, sources=sources, notes=[])
    understood: list[Understanding] = []
    samples = attempt.samples(understood=understood)
    intake.notes += attempt.notes
    return samples, understood


def _readable_records(intake: Intake, meters: Source | None, problems: dict[str, str]) -> Records:
    """The records, or empty ones if they cannot be read."""
    try:
        return intake.records(meters)
    except InputError as error:
        problems[label(meters, "meters")] = str(error)
        return Records.empty()


def _try_cleaning(samples: Samples, records: Records, intake: Intake) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table of channels as they were read, and what would stop each command."""
    obstacles = feeder_obstacles(samples, records)
    try:
        readings = intake.on_time_grid(samples)
    except InputError as error:
        return pd.DataFrame(columns=CHANNEL_COLUMNS), dict.fromkeys(COMMANDS, str(error))
    channels = _channel_table(readings, records)
    readings = cleaned(readings, records, intake)
    try:
        enrol(readings, samples.name, records, intake)
    except InputError as error:
        obstacles |= dict.fromkeys(("identify", "reconstruct"), str(error))
    return channels, obstacles


class _FileRow(NamedTuple):
    file: str
    layout: str = ""
    meters: int | None = None
    channels: int | None = None
    readings: int | None = None
    start: str | float = np.nan
    end: str | float = np.nan
    interval_minutes: float = np.nan
    coverage: float = np.nan
    problem: str = ""


def _file_table(understood: Sequence[Understanding], problems: Mapping[str, str]) -> pd.DataFrame:
    """A row for each source: what it holds, or why it cannot be read."""
    rows = [*map(_file_row, understood), *(_FileRow(name, problem=problem) for name, problem in problems.items())]
    table = pd.DataFrame(rows, columns=_FileRow._fields)
    return table.astype(dict.fromkeys(["meters", "channels", "readings"], "Int64"))


def _file_row(source: Understanding) -> _FileRow:
    samples = source.samples
    row = _FileRow(source.name, source.layout, len(set(samples.meter)), len(samples.meter), len(samples.channel_of))
    if not len(samples.instants):
        return row
    start, end = samples.times(samples.instants[[0, -1]])
    row = row._replace(start=start.isoformat(" "), end=end.isoformat(" "))
    try:
        step = time_grid.interval(samples)
    except InputError:  # A file with one time has no interval, but may be one of many.
        return row
    steps = round((samples.instants[-1] - samples.instants[0]) / step) + 1
    has_voltage = having(samples, samples.values["voltage"] > 0)[samples.channel_of]
    count = int(_has_reading(samples.values["voltage"], samples.values.get("p_kw"), has_voltage).sum())
    coverage = round(min(count / steps / len(samples.meter), 1), 3)
    return row._replace(interval_minutes=step / time_grid.MINUTE, coverage=coverage)


def _has_reading(voltage: Floats, p_kw: Floats | None, has_voltage: Bools) -> Bools:
    """The readings that count as coverage: those with a voltage or, on a channel that never has one, a power."""
    return voltage > 0 if p_kw is None else np.where(has_voltage, voltage > 0, ~np.isnan(p_kw))


def _column_table(understood: Sequence[Understanding], records: Records) -> pd.DataFrame:
    """What each column was taken for. The meaning is blank for one that is not used."""
    meanings = [(own.name, {**own.columns, **dict.fromkeys(own.ignored, "")}) for own in understood]
    if len(records.rows):
        used = {title: name for name, title in records.titles.items()}
        meanings.append((records.name, {str(title): used.get(title, "") for title in records.original}))
    rows = [(name, title, meaning) for name, columns in meanings for title, meaning in columns.items()]
    return pd.DataFrame(rows, columns=["file", "column", "meaning"], dtype=str)


def _channel_table(readings: Readings, records: Records) -> pd.DataFrame:
    """A row for each channel that was read, before any cleaning."""
    table, live = records.of(readings.keys), readings.voltage > 0
    return table.assign(
        recorded=table.meter.isin(records.table.meter),
        coverage=_has_reading(readings.voltage, readings.p_kw, np.reshape(live.any(axis=1), (-1, 1)))
        .mean(axis=1)
        .round(3),
        median_v=median(np.where(live, readings.voltage, np.nan), 1).astype(float).round(2),
        has_power=readings.p_kw is not None and ~np.isnan(readings.p_kw).all(axis=1),
    )[CHANNEL_COLUMNS]


def _command_table(obstacles: Mapping[str, str]) -> pd.DataFrame:
    rows = [(name, name not in obstacles, obstacles.get(name, fine)) for name, fine in COMMANDS.items()]
    return pd.DataFrame(rows, columns=["command", "supported", "reason"])
