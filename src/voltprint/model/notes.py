"""What Voltprint tells its user: errors and notes, each with a code that a program can test."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Self


class ErrorCode(StrEnum):
    """Why an input was refused."""

    BAD_OPTION = "bad_option"
    """An option or argument has a value that cannot be used."""
    UNREADABLE_FILE = "unreadable_file"
    """A file is missing, empty or damaged, or is not in a known format or encoding."""
    TOO_LARGE = "too_large"
    """An input is past a stated limit."""
    MISSING_COLUMN = "missing_column"
    """A column or table that is needed was not found."""
    AMBIGUOUS = "ambiguous"
    """The input can be read in more than one way. The message names the option that settles it."""
    BAD_VALUE = "bad_value"
    """A cell holds something that it cannot."""
    CONTRADICTION = "contradiction"
    """Two rows or files contradict each other."""
    NO_MATCH = "no_match"
    """The ids or names in one input are not those in another."""
    NOT_ENOUGH_DATA = "not_enough_data"
    """The readings are too few, or lack a meter or a quantity that is needed."""
    BAD_NETWORK = "bad_network"
    """The network is impossible, or has plant that is not modelled."""
    WRONG_RESULT = "wrong_result"
    """An earlier result is damaged, is of the wrong kind, or does not fit this run."""
    WOULD_OVERWRITE = "would_overwrite"
    """Writing the result would destroy a file."""
    MISSING_PACKAGE = "missing_package"
    """An optional package, or a Dask scheduler, is not there."""
    NO_SOLUTION = "no_solution"
    """A fit or a power flow did not converge."""


class NoteCode(StrEnum):
    """What a note is about."""

    ASSUMED = "assumed"
    """Something that the input does not state was taken for granted."""
    CONVERTED = "converted"
    """Values were worked out from others, or scaled, shared or moved in time."""
    JOINED = "joined"
    """Ids, names, rows or series were taken as one."""
    NOT_USED = "not_used"
    """A file, column or element was passed over."""
    LEFT_OUT = "left_out"
    """Some readings could not be used."""
    UNMATCHED = "unmatched"
    """Some meters or transformers are in only one of the inputs."""
    DOUBTFUL_INPUT = "doubtful_input"
    """The input may not mean what it was taken to mean."""
    WEAK_EVIDENCE = "weak_evidence"
    """The data cannot settle part of the answer."""
    DISPUTED_CHECK = "disputed_check"
    """The readings contradict a field check."""
    TIED = "tied"
    """Some transformers seem to be tied together."""
    APPROXIMATED = "approximated"
    """An export differs from the model, because its format lacks something."""
    PART_FAILED = "part_failed"
    """A part of a large run failed."""


class InputError(ValueError):
    """The input or an option cannot be used. The message is one line that names the file, the place and the cause."""

    code: ErrorCode

    def __init__(self, message: str, code: ErrorCode) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type[Self], tuple[str, ErrorCode]]:
        return type(self), (str(self), self.code)


class Note(str):
    """A sentence on something that was skipped, merged or assumed. It is a string, with a ``code``."""

    code: NoteCode

    def __new__(cls, text: str, code: NoteCode) -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note

    def __reduce__(self) -> tuple[type[Self], tuple[str, NoteCode]]:
        return type(self), (str(self), self.code)


def counted(number: int, noun: str) -> str:
    """As in "1 meter" and "1,200 meters"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def examples(names: Iterable[str], limit: int = 3) -> str:
    """The first few names, quoted and kept to one short line."""
    names = list(names)
    shown = ", ".join(repr(name if len(name) <= 60 else name[:60] + "...") for name in names[:limit])
    return shown + (f" and {len(names) - limit:,} more" if len(names) > limit else "")
