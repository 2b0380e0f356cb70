"""``voltprint reconstruct``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import voltprint
from voltprint.cli import reading_options as reading
from voltprint.cli.scale_options import Scheduler, run_and_save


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
    from voltprint.cli.cable_summary import summarise_cables
    from voltprint.io.folder import check_folder
    from voltprint.results.reconstruction import FILES

    check_folder(out, FILES, filter(None, [*readings, meters, transformer_records]))  # before the long work
    options: dict[str, Any] = reading.keywords(timezone, start, end, columns, date_order) | {
        "transformer_records": transformer_records
    }
    run_and_save(
        partial(voltprint.reconstruct, readings, meters, scheduler=scheduler, **options), out, summarise_cables
    )
