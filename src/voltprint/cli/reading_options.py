"""The arguments of every command that takes readings."""

from pathlib import Path
from typing import Annotated, Any

import typer

from voltprint.data.errors import InputError
from voltprint.data.reading_options import DateOrder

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
