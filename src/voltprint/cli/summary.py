"""The closing summary of a run."""

from collections.abc import Sequence
from pathlib import Path

import typer

from voltprint.data.statuses import STATUSES
from voltprint.data.wording import counted, examples
from voltprint.results.identification import ASSIGNMENTS, REPORT, Identification

MOST_NOTES = 8


def show_notes(notes: list[str], elsewhere: str) -> None:
    """Print the first notes, and say where the rest are."""
    for note in notes[:MOST_NOTES]:
        typer.echo(f"Note: {note}", err=True)
    if len(notes) > MOST_NOTES:
        typer.echo(f"{elsewhere} has {counted(len(notes) - MOST_NOTES, 'more note')}.", err=True)


def summarise(result: Identification, folder: Path, more: Sequence[str] = ()) -> None:
    """Print the notes, the count of each status, any ``more`` lines, and where to look next."""
    show_notes(result.notes, "The report")
    typer.echo(f"{counted(len(result.assignments), 'customer channel')}:")
    for status, count in result.counts.items():
        typer.echo(f"{count:>9,} {status:<10} {STATUSES[status]}")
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
    if result.run["inputs"]["meters"] is None:
        typer.echo("To name the groups, give your records, or just the transformers' own meters, with --meters.")
    typer.echo(f"Open {folder / REPORT} for what to do next. Every channel is in {folder / ASSIGNMENTS}.")
