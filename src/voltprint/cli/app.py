"""The ``voltprint`` program. Each command calls the Python function of the same name, and prints a summary.

The library is imported only when a command runs, so that help appears at once.
"""

import io
import shutil
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

import voltprint
from voltprint.cli import summaries
from voltprint.cli.options import (
    AsPublished,
    Distance,
    Out,
    ReadingKeywords,
    Readings,
    Records,
    Scheduler,
    SourceBus,
    TransformerRecords,
    dctc_settings,
    with_reading_options,
)
from voltprint.cli.summaries import showing_progress
from voltprint.model.notes import ErrorCode, InputError, counted
from voltprint.model.options import CalibrationMethod, ExportFormat, Method

WORK = ".voltprint-work"
"""The folder, inside the output folder, that holds the finished parts of a large run."""

Saved = TypeVar("Saved", bound="voltprint.Identification | voltprint.Calibration | voltprint.Prediction")
Identified = TypeVar("Identified", bound="voltprint.Identification")


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 on success, 2 for bad input or usage, and 1 otherwise."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A letter that the console cannot show is then printed as its code point, as on standard error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="voltprint")
    except (InputError, OSError, MemoryError) as error:
        typer.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as stop:
        sys.exit(stop.code if stop.code in (0, 2) else 1)  # Typer gives 130 for an interrupt


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"voltprint {version('voltprint')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Correct a network model, and find each customer's transformer and phase, from meter readings.

    Start with: voltprint demo
    """


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the files.")] = Path("voltprint-demo"),
) -> None:
    """Try it on a simulated model, town and feeder with wrong records.

    \b
    Example:
    voltprint demo --out voltprint-demo
    """
    with showing_progress() as progress:
        run = voltprint.demo(out, progress=progress)
    summaries.summarise_demo(run)


@app.command()
@with_reading_options
def inspect(
    readings: Readings,
    meters: Annotated[Path | None, typer.Option(metavar="FILE", help="The records, to check against them.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder for the full tables.")] = None,
    *,
    reading: ReadingKeywords,
) -> None:
    """Show how files are read, and what they can support.

    \b
    Example:
    voltprint inspect exports --meters meters.xlsx
    """
    with showing_progress() as progress:
        result = voltprint.inspect(readings, meters, progress=progress, **reading)
    if out:
        result.save(out)
    summaries.summarise_inspection(result, out)
    if problems := result.problems:
        others = f" (and {counted(len(problems) - 1, 'other file')})" * (len(problems) > 1)
        raise InputError(problems[0] + others, ErrorCode.UNREADABLE_FILE)


@app.command()
@with_reading_options
def correct(
    readings: Readings,
    network: Annotated[
        Path, typer.Option(metavar="MODEL", help="An OpenDSS master file, pandapower JSON, or a folder of tables.")
    ],
    out: Out,
    meters: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The records: meter, role, load, transformer, phase.")
    ] = None,
    transformer_records: TransformerRecords = None,
    source_bus: SourceBus = None,
    *,
    reading: ReadingKeywords,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
) -> None:
    """Correct your own network model, and prove the result.

    \b
    Example:
    voltprint correct readings.csv --network Master.dss --out corrected
    """
    from voltprint.api.correct import FILES
    from voltprint.io.results.folder import NETWORK

    _check_out(out, (*FILES, NETWORK), *readings, meters, network, transformer_records)
    command = partial(voltprint.correct, readings, meters, network, transformer_records=transformer_records, **reading)
    command = partial(command, source_bus=source_bus, scheduler=scheduler)
    summaries.summarise_correction(_run_and_save(command, out), out)


@app.command()
@with_reading_options
def identify(
    readings: Readings,
    out: Out,
    meters: Records = None,
    transformer_records: TransformerRecords = None,
    method: Annotated[Method, typer.Option(help="The default, or DCTC or one of its baselines.")] = "auto",
    transformers: Annotated[
        int | None, typer.Option(metavar="K", help="How many transformers a method other than auto looks for.")
    ] = None,
    *,
    as_published: AsPublished = False,
    distance: Distance = None,
    reading: ReadingKeywords,
    scheduler: Scheduler = None,
) -> None:
    """Find each customer's transformer and phase.

    \b
    Example:
    voltprint identify readings.csv --meters meters.csv --out result
    """
    from voltprint.api.identify import FILES

    settings = dctc_settings(method, as_published, distance)
    _check_out(out, FILES, *readings, meters, transformer_records)
    command = partial(voltprint.identify, readings, meters, transformer_records=transformer_records, **reading)
    command = partial(command, method=method, transformers=transformers, settings=settings, scheduler=scheduler)
    _run_resumably(command, out, summaries.summarise_identification)


@app.command()
@with_reading_options
def reconstruct(
    readings: Readings,
    out: Out,
    meters: Records = None,
    transformer_records: TransformerRecords = None,
    *,
    reading: ReadingKeywords,
    scheduler: Scheduler = None,
) -> None:
    """Identify, then find the cables, impedances and losses.

    \b
    Example:
    voltprint reconstruct readings.csv --meters meters.csv --out reconstruction
    """
    from voltprint.api.reconstruct import FILES

    _check_out(out, FILES, *readings, meters, transformer_records)
    command = partial(voltprint.reconstruct, readings, meters, transformer_records=transformer_records, **reading)
    _run_resumably(partial(command, scheduler=scheduler), out, summaries.summarise_reconstruction)


@app.command()
@with_reading_options
def calibrate(
    readings: Readings,
    meters: Annotated[Path, typer.Option(metavar="FILE", help="The records: meter, role, transformer.")],
    network: Annotated[
        Path, typer.Option(metavar="DIR|FILE", help="A folder with lines.csv and transformers.csv, or pandapower JSON.")
    ],
    out: Out,
    method: Annotated[CalibrationMethod, typer.Option(help="The default, or one of the paper's solvers.")] = "auto",
    regimes: Annotated[
        bool | None, typer.Option(help="Fit each operating regime apart. By default auto decides; the others do not.")
    ] = None,
    holidays: Annotated[
        str | None, typer.Option(metavar="FILE|COUNTRY", help="A table with a date column, or a code such as DE.")
    ] = None,
    source_bus: SourceBus = None,
    update: Annotated[
        Path | None, typer.Option(metavar="EARLIER_DIR", help="Carry on an earlier calibration with later readings.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="For the random draws of the paper's solvers.")] = 0,
    *,
    reading: ReadingKeywords,
) -> None:
    """Find a feeder's impedances and taps.

    \b
    Example:
    voltprint calibrate readings.csv --meters meters.csv --network network --out calibration
    """
    from voltprint.api.calibrate import FILES
    from voltprint.io.results.folder import MANIFEST

    _check_out(out, FILES, *readings, meters, network, update / MANIFEST if update else None)
    command = partial(voltprint.calibrate, readings, meters, network, method=method, regimes=regimes, **reading)
    command = partial(command, holidays=holidays, source_bus=source_bus, update=update, seed=seed)
    summaries.summarise_calibration(_run_and_save(command, out), out)


@app.command()
@with_reading_options
def predict(
    result: Annotated[Path, typer.Argument(help="A folder that correct or calibrate wrote.")],
    readings: Annotated[list[Path], typer.Argument(help="The loads and the source's voltage: files or folders.")],
    out: Out,
    holidays: Annotated[
        str | None, typer.Option(metavar="FILE|COUNTRY", help="Holidays that the calibration was not given.")
    ] = None,
    *,
    reading: ReadingKeywords,
) -> None:
    """Predict the meters' voltages from later loads.

    \b
    Example:
    voltprint predict calibration next-week.csv --out prediction
    """
    command = partial(voltprint.predict, result, readings, holidays=holidays, **reading)
    summaries.summarise_prediction(_run_and_save(command, out), out)


@app.command()
def export(
    result: Annotated[Path, typer.Argument(help="A folder that correct, reconstruct or calibrate wrote.")],
    to: Annotated[ExportFormat, typer.Option(help="The tool that is to read the model.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model.")],
) -> None:
    """Write a grid model for another power-flow tool.

    \b
    Example:
    voltprint export reconstruction --to opendss --out model
    """
    exported = voltprint.export(result, to)
    exported.save(out)
    summaries.summarise_export(exported, out)


def _check_out(out: Path, names: Collection[str], *inputs: Path | None) -> None:
    """Refuse an output folder that cannot take the result, before the long work starts."""
    from voltprint.io.results.folder import check_folder

    check_folder(out, names, filter(None, inputs))


def _run_and_save(command: Callable[..., Saved], out: Path) -> Saved:
    with showing_progress() as progress:
        result = command(progress=progress)
        progress("Writing", 0)
        result.save(out)
    return result


def _run_resumably(
    command: Callable[..., Identified], out: Path, summarise: Callable[[Identified, Path], None]
) -> None:
    """Finished parts stay in the output folder until all have succeeded, so that running again resumes."""
    result = _run_and_save(partial(command, work=out / WORK), out)
    summarise(result, out)
    parts = result.run["parts"]
    if parts["failed"]:
        typer.echo(
            f"Error: {parts['failed']} of {parts['count']} parts failed; run again to retry only those.", err=True
        )
        raise typer.Exit(1)
    with suppress(FileNotFoundError):
        shutil.rmtree(out / WORK)
