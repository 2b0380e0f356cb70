"""``voltprint identify``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import voltprint
from voltprint.cli import reading_options as reading
from voltprint.cli.scale_options import Scheduler, run_and_save
from voltprint.data.options import Method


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
    from voltprint.cli.summary import summarise
    from voltprint.io.folder import check_folder
    from voltprint.results.identification import FILES

    check_folder(out, FILES, filter(None, [*readings, meters, transformer_records]))  # before the long work
    options: dict[str, Any] = {"method": method, "transformers": transformers, "scheduler": scheduler}
    options |= reading.keywords(timezone, start, end, columns, date_order) | {
        "transformer_records": transformer_records
    }
    run_and_save(partial(voltprint.identify, readings, meters, **options), out, summarise)
