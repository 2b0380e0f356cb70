"""The arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

import typer

from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.options import DateOrder, Method

if TYPE_CHECKING:
    from voltprint.papers.dctc.settings import DCTCSettings

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
Readings = Annotated[
    list[Path], typer.Argument(help="Files or folders of readings: CSV, Excel or Parquet, long or wide.")
]
Records = Annotated[Path | None, typer.Option(metavar="FILE", help="The records: meter, role, transformer, phase.")]
TransformerRecords = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Each transformer's MV feeder, kVA, phases and coordinates.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers see the same input and output folders."),
]
SourceBus = Annotated[
    str | None, typer.Option(metavar="BUS", help="The bus that is fed from above, or several with commas between.")
]
AsPublished = Annotated[
    bool, typer.Option("--as-published", help="Run DCTC or a baseline as its paper does, without the additions.")
]
Distance = Annotated[
    Literal["correlation", "signed", "euclidean"] | None,
    typer.Option(help="How dctc and dtc compare series. By default correlation, as in the paper."),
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


def dctc_settings(method: Method, as_published: bool, distance: Distance) -> "DCTCSettings | None":
    """The settings that ``--as-published`` and ``--distance`` ask for, or None if neither is given.

    Raises:
        InputError: The method would ignore one of them.
    """
    if distance and method not in ("dctc", "dtc"):
        raise InputError(f"--distance is for --method dctc or dtc, not {method}", ErrorCode.BAD_OPTION)
    if as_published and method == "auto":
        raise InputError("--as-published is for --method dctc or one of its baselines, not auto", ErrorCode.BAD_OPTION)
    if not (as_published or distance):
        return None

    from voltprint.papers.dctc.settings import DCTCSettings

    settings = DCTCSettings.as_published() if as_published else DCTCSettings()
    return replace(settings, distance=distance) if distance else settings


class ReadingKeywords(TypedDict):
    """The options on how files are read, as the Python functions take them."""

    timezone: str | None
    start: str | None
    end: str | None
    columns: dict[str, str]
    date_order: DateOrder | None


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options on how files are read, in the place of its parameter ``reading``.

    Typer makes an option of each parameter in a signature, so this rewrites the signature. The command receives the
    options together, as ``ReadingKeywords``.
    """
    shared = inspect.signature(_reading_keywords).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        reading = _reading_keywords(**{name: given.pop(name) for name in shared})
        command(reading=reading, **given)

    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += shared.values() if parameter.name == "reading" else [parameter]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def _reading_keywords(
    *,
    timezone: Timezone = None,
    start: Start = None,
    end: End = None,
    columns: Columns = None,
    date_order: Order = None,
) -> ReadingKeywords:
    names: dict[str, str] = {}
    for given in columns or []:
        title, _, name = (part.strip() for part in given.rpartition("="))
        if not (title and name):
            raise InputError(f"--column needs TITLE=NAME, as in U_eff=voltage; got {given!r}", ErrorCode.BAD_OPTION)
        if names.setdefault(title, name) != name:
            raise InputError(f"--column gives {title!r} two names, {names[title]!r} and {name!r}", ErrorCode.BAD_OPTION)
    return {"timezone": timezone, "start": start, "end": end, "columns": names, "date_order": date_order}
