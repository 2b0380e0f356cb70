"""The command line."""

from voltprint.cli.app import main

__all__ = ["main"]
