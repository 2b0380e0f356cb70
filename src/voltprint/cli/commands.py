"""The commands. Each imports the library only when it runs, so that help is quick."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import voltprint
from voltprint.cli import options as reading
from voltprint.cli.options import Scheduler, run_and_save, showing_progress
from voltprint.model.notes import InputError, counted
from voltprint.model.options import CalibrationMethod, ExportFormat, Method


def inspect(
    readings: reading.Readings,
    meters: Annotated[Path | None, typer.Option(metavar="FILE", help="The records, to check against them.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder for the full tables.")] = None,
    timezone: reading.Timezone = None,
    start: reading.Start = None,
    end: reading.End = None,
    columns: reading.Columns = None,
    date_order: reading.Order = None,
) -> None:
    """Show how files are read, and what they can support.

    \b
    Example:
    voltprint inspect exports --meters meters.xlsx
    """
    from voltprint.cli.summaries import summarise_inspection

    options = reading.keywords(timezone, start, end, columns, date_order)
    with showing_progress() as progress:
        result = voltprint.inspect(readings, meters, progress=progress, **options)
    if out:
        result.save(out)
    summarise_inspection(result, out)
    if problems := result.problems:
        raise InputError(problems[0] + (f" (and {counted(len(problems) - 1, 'other file')})" * (len(problems) > 1)))


def identify(
    readings: reading.Readings,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    meters: reading.Records = None,
    transformer_records: reading.TransformerRecords = None,
    method: Annotated[Method, typer.Option(help="The default, or DCTC or one of its baselines.")] = "auto",
    transformers: Annotated[
        int | None, typer.Option(metavar="K", help="How many transformers a method other than auto looks for.")
    ] = None,
    timezone: reading.Timezone = None,
    start: reading.Start = None,
    end: reading.End = None,
    columns: reading.Columns = None,
    date_order: reading.Order = None,
    scheduler: Scheduler = None,
) -> None:
    """Find each customer's transformer and phase.

    \b
    Example:
    voltprint identify readings.csv --meters meters.csv --out result
    """
    from voltprint.api.identify import FILES
    from voltprint.cli.summaries import summarise
    from voltprint.io.results.folder import check_folder

    check_folder(out, FILES, filter(None, [*readings, meters, transformer_records]))  # before the long work
    options: dict[str, Any] = {"method": method, "transformers": transformers, "scheduler": scheduler}
    options |= reading.keywords(timezone, start, end, columns, date_order) | {
        "transformer_records": transformer_records
    }
    run_and_save(partial(voltprint.identify, readings, meters, **options), out, summarise)


def reconstruct(
    readings: reading.Readings,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    meters: reading.Records = None,
    transformer_records: reading.TransformerRecords = None,
    timezone: reading.Timezone = None,
    start: reading.Start = None,
    end: reading.End = None,
    columns: reading.Columns = None,
    date_order: reading.Order = None,
    scheduler: Scheduler = None,
) -> None:
    """Identify, then find the cables, impedances and losses.

    \b
    Example:
    voltprint reconstruct readings.csv --meters meters.csv --out reconstruction
    """
    from voltprint.api.reconstruct import FILES
    from voltprint.cli.summaries import summarise_cables
    from voltprint.io.results.folder import check_folder

    check_folder(out, FILES, filter(None, [*readings, meters, transformer_records]))  # before the long work
    options: dict[str, Any] = reading.keywords(timezone, start, end, columns, date_order) | {
        "transformer_records": transformer_records
    }
    run_and_save(
        partial(voltprint.reconstruct, readings, meters, scheduler=scheduler, **options), out, summarise_cables
    )


def calibrate(
    readings: reading.Readings,
    meters: Annotated[Path, typer.Option(metavar="FILE", help="The records: meter, role, transformer.")],
    network: Annotated[
        Path, typer.Option(metavar="DIR|FILE", help="A folder with lines.csv and transformers.csv, or pandapower JSON.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    method: Annotated[CalibrationMethod, typer.Option(help="The default, or one of the paper's solvers.")] = "auto",
    regimes: Annotated[
        bool | None, typer.Option(help="Fit each operating regime apart. By default auto decides; the others do not.")
    ] = None,
    holidays: Annotated[
        str | None, typer.Option(metavar="FILE|COUNTRY", help="A table with a date column, or a code such as DE.")
    ] = None,
    source_bus: Annotated[
        str | None, typer.Option(metavar="BUS", help="Where the feeder starts, if the network leaves that open.")
    ] = None,
    update: Annotated[
        Path | None, typer.Option(metavar="EARLIER_DIR", help="Carry on an earlier calibration with later readings.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="For the random draws of the paper's solvers.")] = 0,
    timezone: reading.Timezone = None,
    start: reading.Start = None,
    end: reading.End = None,
    columns: reading.Columns = None,
    date_order: reading.Order = None,
) -> None:
    """Find a feeder's impedances and taps.

    \b
    Example:
    voltprint calibrate readings.csv --meters meters.csv --network network --out calibration
    """
    from voltprint.api.calibrate import FILES
    from voltprint.cli.summaries import summarise_calibration
    from voltprint.io.results.folder import MANIFEST, check_folder

    check_folder(out, FILES, [*readings, meters, network, *([update / MANIFEST] if update else [])])  # before the work
    with showing_progress() as progress:
        result = voltprint.calibrate(
            readings,
            meters,
            network,
            method=method,
            regimes=regimes,
            holidays=holidays,
            source_bus=source_bus,
            update=update,
            seed=seed,
            progress=progress,
            **reading.keywords(timezone, start, end, columns, date_order),
        )
        progress("Writing", 0)
        result.save(out)
    summarise_calibration(result, out)


def predict(
    calibration: Annotated[Path, typer.Argument(help="A folder that calibrate wrote.")],
    readings: Annotated[list[Path], typer.Argument(help="The loads and the source's voltage: files or folders.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    holidays: Annotated[
        str | None, typer.Option(metavar="FILE|COUNTRY", help="Holidays that the calibration was not given.")
    ] = None,
    timezone: reading.Timezone = None,
    start: reading.Start = None,
    end: reading.End = None,
    columns: reading.Columns = None,
    date_order: reading.Order = None,
) -> None:
    """Predict a calibrated feeder's voltages.

    \b
    Example:
    voltprint predict calibration next-week.csv --out prediction
    """
    from voltprint.cli.summaries import summarise_prediction

    with showing_progress() as progress:
        result = voltprint.predict(
            calibration,
            readings,
            holidays=holidays,
            progress=progress,
            **reading.keywords(timezone, start, end, columns, date_order),
        )
        result.save(out)
    summarise_prediction(result, out)


def export(
    result: Annotated[Path, typer.Argument(help="A folder that reconstruct or calibrate wrote.")],
    to: Annotated[ExportFormat, typer.Option(help="The tool that is to read the model.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model.")],
) -> None:
    """Write a grid model for another power-flow tool.

    \b
    Example:
    voltprint export reconstruction --to opendss --out model
    """
    from voltprint.api.export import NAMES
    from voltprint.cli.summaries import show_notes
    from voltprint.io.results.folder import MANIFEST
    from voltprint.model.notes import counted

    exported = voltprint.export(result, to)
    exported.save(out)
    show_notes(exported.notes, MANIFEST)
    kinds = ("line", "transformer", "load")
    parts = ", ".join(counted(count, kind) for kind, count in exported.counts.items() if kind in kinds)
    typer.echo(f"Wrote {out / exported.file_name}: {parts}. {out / NAMES} gives the id behind each name.")


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the files.")] = Path("voltprint-demo"),
) -> None:
    """Try it on a simulated town and MV feeder with wrong records.

    \b
    Example:
    voltprint demo --out voltprint-demo
    """
    from voltprint.cli.summaries import summarise, summarise_calibration

    with showing_progress() as progress:
        run = voltprint.demo(out, progress=progress)
    typer.echo(f"Simulated a town. Its files in {run.input_folder} show the input format.\n")
    summarise(run.result, run.result_folder)
    typer.echo("\nShare that is right, against the simulation's truth (phase and both: single-phase meters):")
    typer.echo(run.score.to_string(float_format="{:.1%}".format, col_space=11))
    typer.echo(f"\nSimulated an MV feeder. Its files are in {run.feeder_folder / 'input'}.\n")
    summarise_calibration(run.calibration, run.feeder_folder / "calibration")
    typer.echo("\nErrors against the simulation's truth (R and X: the median):")
    typer.echo(run.feeder_score.to_string(float_format="{:.1%}".format, col_space=11))
    typer.echo("\nOn your own files: voltprint identify READINGS --meters RECORDS --out result")
