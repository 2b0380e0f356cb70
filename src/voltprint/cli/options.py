"""What the commands share: the options for readings and large runs, and the display of progress."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from voltprint.model.notes import InputError
from voltprint.model.options import DateOrder, Progress

if TYPE_CHECKING:
    from voltprint.api.identify import Identification


Records = Annotated[Path | None, typer.Option(metavar="FILE", help="The records: meter, role, transformer, phase.")]
TransformerRecords = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Each transformer's MV feeder, kVA, phases and coordinates.")
]
Readings = Annotated[
    list[Path], typer.Argument(help="Files or folders of readings: CSV, Excel or Parquet, long or wide.")
]
Timezone = Annotated[
    str | None, typer.Option("--timezone", metavar="ZONE", help="The zone of local timestamps, as Europe/Madrid.")
]
Start = Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first day or time to use.")]
End = Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last day or time to use.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="TITLE=NAME", help="What a column holds, as U_eff=voltage. Repeatable."),
]
Order = Annotated[DateOrder | None, typer.Option("--date-order", help="Day or month first in all the files.")]


def keywords(
    timezone: str | None, start: str | None, end: str | None, columns: list[str] | None, date_order: DateOrder | None
) -> dict[str, Any]:
    """The options as the Python functions take them."""
    names: dict[str, str] = {}
    for given in columns or []:
        title, _, name = (part.strip() for part in given.rpartition("="))
        if not (title and name):
            raise InputError(f"--column needs TITLE=NAME, as in U_eff=voltage; got {given!r}")
        if names.setdefault(title, name) != name:
            raise InputError(f"--column gives {title!r} two names, {names[title]!r} and {name!r}")
    return {"timezone": timezone, "start": start, "end": end, "columns": names, "date_order": date_order}


SECONDS_BETWEEN_LINES = 5


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar that vanishes at the end on a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        yield _lines()
        return

    from rich import console, progress

    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TimeElapsedColumn()
    describe = _describer()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        # A task that reaches its total stops its clock, and another step may follow.
        yield lambda step, done: bar.update(task, description=describe(step, done), completed=min(done, 0.999))


def _lines() -> Progress:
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


Result = TypeVar("Result", bound="Identification")
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers see the same input and output folders."),
]
WORK = ".voltprint-work"


def run_and_save(command: Callable[..., Result], out: Path, summarise: Callable[[Result, Path], None]) -> None:
    """Finished parts stay in the output folder until all have succeeded, so that running again resumes."""
    with showing_progress() as progress:
        result = command(work=out / WORK, progress=progress)
        progress("Writing", 0)
        result.save(out)
    summarise(result, out)
    if failed := result.run["parts"]["failed"]:
        typer.echo(
            f"Error: {failed} of {result.run['parts']['count']} parts failed; run again to retry only those.", err=True
        )
        raise typer.Exit(1)
    with suppress(FileNotFoundError):
        shutil.rmtree(out / WORK)
