"""What the commands print: their progress while they run, and a summary when they end.

Each summary imports its own command's modules when it is called, so that no command loads the code of another.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

import typer

from voltprint.model.notes import Note, counted, examples
from voltprint.model.options import Progress

if TYPE_CHECKING:
    import pandas as pd

    from voltprint.api.calibrate import Calibration
    from voltprint.api.correct import Correction
    from voltprint.api.demo import Demo
    from voltprint.api.export import Export
    from voltprint.api.identify import Identification
    from voltprint.api.inspect import Inspection
    from voltprint.api.predict import Prediction
    from voltprint.api.reconstruct import Reconstruction


MOST_NOTES = 8
MOST_ALARMS = 3
ESTIMATES = {"voltage drops": "the voltage drops that were seen", "typical share": "a typical share of the energy"}
MOST_SUSPECTS = 3
MOST_FILES = 20
MOST_INSPECTION_NOTES = 20


SECONDS_BETWEEN_LINES = 5


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar that vanishes at the end on a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return

    from rich import console, progress

    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TimeElapsedColumn()
    describe = _describer()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        # A task that reaches its total stops its clock, and another step may follow.
        yield lambda step, done: bar.update(task, description=describe(step, done), completed=min(done, 0.999))


def _log_lines() -> Progress:
    last, describe = monotonic(), _describer()

    def show(step: str, done: float) -> None:
        nonlocal last
        text = describe(step, done)
        if monotonic() - last >= SECONDS_BETWEEN_LINES:
            last = monotonic()
            typer.echo(text, err=True)

    return show


def _describer() -> Callable[[str, float], str]:
    """Gives a step's name and share done and, once its pace is known, the time that it has left."""
    started = monotonic()

    def describe(step: str, done: float) -> str:
        nonlocal started
        started = started if done else monotonic()
        left = (monotonic() - started) * (1 - done) / done if done > 0.02 else 0
        remaining = f", about {left / 60:.0f} min left" if left > 90 else f", about {left:.0f} s left" * (left >= 2)
        return f"{step}: {done:.0%}{remaining}"

    return describe


def summarise_inspection(result: Inspection, folder: Path | None) -> None:
    """Print each file, then the faults, the notes and the commands."""
    import pandas as pd

    read = result.files[result.files.problem == ""]
    for file in read.head(MOST_FILES).itertuples():
        typer.echo(f"{file.file}\n  Layout    {file.layout}")
        _show_columns(result.columns[result.columns.file == file.file])
        channels, readings = counted(file.channels, "channel"), counted(file.readings, "reading")
        typer.echo(f"  Meters    {file.meters:,}, with {channels} and {readings}")
        if pd.notna(file.start):
            typer.echo(f"  Period    {file.start} to {file.end}")
        if pd.notna(file.coverage):
            typer.echo(f"  Interval  {file.interval_minutes:g} min, with a voltage above zero in {file.coverage:.0%}")
    if len(read) > MOST_FILES:
        typer.echo(f"And {counted(len(read) - MOST_FILES, 'more file')}.")
    for name, columns in result.columns[~result.columns.file.isin(read.file)].groupby("file"):
        typer.echo(f"{name}\n  Layout    records")
        _show_columns(columns)
    for file in result.files[result.files.problem != ""].itertuples():
        typer.echo(f"{file.file}\n  Unusable  {file.problem.removeprefix(file.file).lstrip(':, ')}")
    if len(result.channels):
        typer.echo("\nFaults" + ": none found." * result.quality.empty)
    for fault, rows in result.quality.groupby("fault", sort=False):
        meters = [meter for meter in rows.meter.unique() if meter]
        where = f"{counted(len(rows), 'channel')}: {examples(meters)}" if meters else "all meters"
        typer.echo(f"  {fault}: {where}")
    if result.notes:
        typer.echo("\nNotes\n  " + "\n  ".join(result.notes[:MOST_INSPECTION_NOTES]))
    if len(result.notes) > MOST_INSPECTION_NOTES:
        typer.echo(f"  And {counted(len(result.notes) - MOST_INSPECTION_NOTES, 'more note')}.")
    typer.echo("\nCommands")
    for row in result.commands.itertuples():
        typer.echo(f"  {row.command:<12}{'yes' if row.supported else 'no':<5}{row.reason}")
    typer.echo(f"\nThe full tables are in {folder}." if folder else "\nAdd --out DIR for the full tables.")


def _show_columns(columns: pd.DataFrame) -> None:
    """A line for each meaning, with the titles that have it."""
    for number, (meaning, own) in enumerate(columns.groupby("meaning", sort=False)):
        typer.echo(f"  {'' if number else 'Columns':<10}{meaning or 'not used'}: {examples(own.column, 6)}")


def summarise_identification(result: Identification, folder: Path, more: Sequence[str] = ()) -> None:
    """Print the alarms, the notes, the count of each status, any ``more`` lines, and where to look next."""
    from voltprint.api.identify import ASSIGNMENTS, REPORT
    from voltprint.model.outcome import STATUSES

    _show_alarms(result.alarms)
    _show_notes(result.notes, "The report")
    typer.echo(f"{counted(len(result.assignments), 'customer channel')}:")
    _show_counts(result.counts, STATUSES)
    faults = result.quality.fault
    feeders = result.transformers.transformer[result.transformers.status == "corrected"]
    found = [
        f"{counted(len(feeders), 'transformer')} on another MV feeder: {examples(feeders)} (transformers.csv)."
        * bool(len(feeders)),
        f"{counted(result.changes.meter.nunique(), 'meter')} moved (changes.csv)." * bool(len(result.changes)),
        f"{counted(len(faults), 'fault')} in the readings: {examples(faults.value_counts().index)} (quality.csv)."
        * bool(len(faults)),
        f"{counted(len(result.field_checks), 'visit')} to make (field_checks.csv)." * bool(len(result.field_checks)),
    ]
    for line in filter(None, [*found, *more]):
        typer.echo(line)
    if result.run["inputs"]["meters"] is None and "network" not in result.run["inputs"]:
        typer.echo("To name the groups, give your records, or just the transformers' own meters, with --meters.")
    typer.echo(f"Open {folder / REPORT} for what to do next. Every channel is in {folder / ASSIGNMENTS}.")


def summarise_correction(result: Correction, folder: Path) -> None:
    """Print the proof and the count of each kind of change, and then the summary of an identification."""
    from voltprint.io.results.folder import NETWORK
    from voltprint.report.correction import change_counts, verdict

    typer.echo(verdict(result.proof))
    changes = result.model_changes
    made = int(changes.applied.sum())
    typer.echo(f"{counted(made, 'change')} made, and {len(changes) - made:,} only listed (model_changes.csv).")
    for row in change_counts(changes).itertuples():
        typer.echo(f"{row.made:>9,} made {row.listed:>6,} listed  {row.property}")
    typer.echo(f"The {'corrected' if made else 'unchanged'} model is in {folder / NETWORK}.\n")
    summarise_identification(result, folder)


def summarise_reconstruction(result: Reconstruction, folder: Path) -> None:
    """The summary of an identification, with what was found of the cables."""
    placed, impedances = result.assignments[result.assignments.feeder != ""], result.impedances
    feeders = len(placed[["transformer", "feeder"]].drop_duplicates())
    lines = [
        f"{counted(feeders, 'feeder')} on {counted(placed.transformer.nunique(), 'transformer')}; "
        f"loop resistance for {counted(int(impedances.loop_r_ohm.count()), 'channel')}."
    ]
    lines += [
        f"  {counted(count, 'channel')}: {note}" for note, count in impedances.note.value_counts().items() if note
    ]
    losses = result.losses.dropna(subset="technical_loss_kwh")
    if len(losses):
        lines.append(f"The cables lost {losses.technical_loss_kwh.sum():,.0f} kWh in this period.")
    lines += [
        f"  On {counted(count, 'transformer')} that is an estimate from {ESTIMATES[basis]}."
        for basis, count in losses.loss_from.value_counts().items()
        if basis in ESTIMATES
    ]
    if len(result.rephasing):
        saved = result.rephasing.drop_duplicates("transformer").plan_saves_kwh.sum()
        lines.append(
            f"Moving {counted(len(result.rephasing), 'customer')} to another phase would save {saved:,.1f} kWh."
        )
    if len(alarms := result.losses.transformer[result.losses.alarm != ""]):
        lines.append(f"Unexplained energy on {counted(len(alarms), 'transformer')}: {examples(alarms)}.")
    if len(result.joints):
        lines.append(f"Possible loose joints at {examples(result.joints.meter.unique())}.")
    summarise_identification(result, folder, lines)


def summarise_calibration(result: Calibration, folder: Path) -> None:
    """Print the notes, the count of each status, the worst suspects, and where to look next."""
    from voltprint.analysis.parameters import PARAMETER_STATUSES
    from voltprint.api.identify import REPORT

    _show_notes(result.notes, "The report")
    typer.echo(
        f"{counted(len(result.parameters), 'parameter')} of the network from bus {result.run['options']['source_bus']}:"
    )
    _show_counts(result.counts, PARAMETER_STATUSES)
    for name, title in (("r_hat", "Largest R-hat"), ("ess", "Smallest effective sample size")):
        if (value := result.diagnostics.get(name)) is not None:
            typer.echo(f"{title}: {value:.4g}")
    if len(result.misfits):
        typer.echo(f"The model does not explain the readings at {counted(len(result.misfits), 'place')}:")
        for row in result.misfits.head(MOST_SUSPECTS).itertuples():
            typer.echo(f"  {row.element} ({row.cause}): {row.reason}")
    typer.echo(f"{counted(len(result.taps), 'tap change')} and {counted(len(result.suspects), 'suspect record')}.")
    for row in result.suspects.head(MOST_SUSPECTS).itertuples():
        typer.echo(f"  {row.element}: {row.reason}")
    typer.echo(f"Open {folder / REPORT} for the picture. Every value is in {folder / 'parameters.csv'}.")


def summarise_prediction(result: Prediction, folder: Path) -> None:
    """Print the notes, and what was written where."""
    from voltprint.api.predict import PREDICTED
    from voltprint.io.results.folder import MANIFEST

    _show_notes(result.notes, MANIFEST)
    table = result.predicted
    typer.echo(
        f"Predicted {counted(table.voltage.count(), 'voltage')} for {counted(table.meter.nunique(), 'meter')}, "
        f"from {table.timestamp.min()} to {table.timestamp.max()}, in {folder / PREDICTED}."
    )


def summarise_export(result: Export, folder: Path) -> None:
    """Print the notes, and what the model holds."""
    from voltprint.api.export import NAMES
    from voltprint.io.results.folder import MANIFEST

    _show_notes(result.notes, MANIFEST)
    kinds = ("line", "transformer", "load")
    parts = ", ".join(counted(count, kind) for kind, count in result.counts.items() if kind in kinds)
    typer.echo(f"Wrote {folder / result.file_name}: {parts}. {folder / NAMES} gives the id behind each name.")


def summarise_demo(run: Demo) -> None:
    """Print the summaries of the model, the town and the feeder, each with its proof or its score against the truth."""
    typer.echo(f"Planted errors in an OpenDSS model and simulated its meters, in {run.model_folder / 'input'}.\n")
    summarise_correction(run.correction, run.model_folder / "corrected")
    typer.echo(f"\nSimulated a town. Its files in {run.input_folder} show the input format.\n")
    summarise_identification(run.result, run.result_folder)
    _show_score("Share that is right, against the simulation's truth (phase and both: single-phase meters)", run.score)
    typer.echo(f"\nSimulated an MV feeder. Its files are in {run.feeder_folder / 'input'}.\n")
    summarise_calibration(run.calibration, run.feeder_folder / "calibration")
    _show_score("Errors against the simulation's truth (R and X: the median)", run.feeder_score)
    typer.echo("\nOn your own model: voltprint correct READINGS --network MODEL --out corrected")
    typer.echo("With no model:     voltprint identify READINGS --meters RECORDS --out result")


def _show_score(title: str, score: pd.DataFrame) -> None:
    typer.echo(f"\n{title}:\n" + score.to_string(float_format="{:.1%}".format, col_space=11))


def _show_alarms(alarms: pd.DataFrame) -> None:
    """Print every failing neutral and the gravest other alarms, each with what to do."""
    from voltprint.model.outcome import FAILING_NEUTRAL, foremost, headlines

    shown = foremost(alarms, MOST_ALARMS)
    for alarm, headline, action in zip(shown.alarm, headlines(shown), shown.action, strict=True):
        danger = alarm == FAILING_NEUTRAL
        typer.secho(f"{'DANGER' if danger else 'Alarm'}: {headline}\n  {action}", fg="red" if danger else None)
    if len(alarms):
        more = f", and {counted(len(alarms) - len(shown), 'more alarm')}" * (len(alarms) > len(shown))
        typer.echo(f"alarms.csv has the meters{more}.")


def _show_notes(notes: list[Note], elsewhere: str) -> None:
    """Print the first notes, and say where the rest are."""
    for note in notes[:MOST_NOTES]:
        typer.echo(f"Note: {note}", err=True)
    if len(notes) > MOST_NOTES:
        typer.echo(f"{elsewhere} has {counted(len(notes) - MOST_NOTES, 'more note')}.", err=True)


def _show_counts(counts: Mapping[str, int], meanings: Mapping[str, str]) -> None:
    for status, count in counts.items():
        typer.echo(f"{count:>9,} {status:<10} {meanings[status]}")
