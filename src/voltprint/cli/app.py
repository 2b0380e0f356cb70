"""The ``voltprint`` program: its commands and exit codes."""

import io
import sys
from typing import Annotated

import typer

from voltprint.cli.commands import calibrate, demo, export, identify, inspect, predict, reconstruct
from voltprint.model.notes import InputError


def escape_what_cannot_be_shown() -> None:
    """Such a letter is then printed as its code point, as Python already does on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo)
app.command()(inspect)
app.command()(identify)
app.command()(reconstruct)
app.command()(calibrate)
app.command()(predict)
app.command()(export)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"voltprint {version('voltprint')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find each customer's transformer and phase, and a feeder's impedances, from meter readings.

    Start with: voltprint demo
    """


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 on success, 2 for bad input or usage, and 1 otherwise."""
    escape_what_cannot_be_shown()
    try:
        app(arguments, prog_name="voltprint")
    except (InputError, OSError, MemoryError) as error:
        typer.echo(f"Error: {str(error) or 'out of memory'}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as stop:
        sys.exit(stop.code if stop.code in (0, 2) else 1)  # Typer gives 130 for an interrupt
