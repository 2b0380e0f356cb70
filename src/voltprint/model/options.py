"""The options that the command line and the Python functions share. This loads no numerical library."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Literal, TypeAlias, get_args
from zoneinfo import ZoneInfo

from voltprint.model.notes import ErrorCode, InputError

Method: TypeAlias = Literal["auto", "dctc", "dtc", "ae-kmeans", "pca-kmeans", "correlation"]
CalibrationMethod: TypeAlias = Literal["auto", "ls", "mcmc", "smbo"]
ExportFormat: TypeAlias = Literal["opendss", "pandapower", "power-grid-model"]

Progress: TypeAlias = Callable[[str, float], None]
"""Called with the name of the current step and the share of it that is done, from 0 to 1."""


def silent(step: str, done: float) -> None:
    """The ``Progress`` that shows nothing."""


DateOrder: TypeAlias = Literal["dmy", "mdy"]
Moment: TypeAlias = str | date | datetime
BARE_DATE = re.compile(r"\d{4}-?\d\d-?\d\d")


@dataclass(frozen=True)
class ReadingOptions:
    """How to read the readings. A file with usual titles and unambiguous dates needs none of these.

    Raises:
        InputError: A column name is blank, the zone, a date or the date order is not valid, or the start is after the
            end.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    """The user's title -> our name, as in ``{"U_eff": "voltage_l1"}``. The name ``ignore`` leaves a column out."""
    timezone: str | None = None
    """The zone of timestamps that state none, such as ``Europe/Madrid``."""
    start: Moment | None = None
    """The first day or time to use."""
    end: Moment | None = None
    """The last day or time to use. A bare date includes that day."""
    date_order: DateOrder | None = None
    """Whether the day or the month comes first, where the dates leave it open."""

    def __post_init__(self) -> None:
        for title, name in self.columns.items():
            if not (isinstance(title, str) and isinstance(name, str) and title.strip() and name.strip()):
                raise InputError(
                    f"--column needs TITLE=NAME, as in U_eff=voltage; got {title!r}={name!r}", ErrorCode.BAD_OPTION
                )
        if self.date_order not in (None, *get_args(DateOrder)):
            raise InputError(
                f"--date-order must be dmy (day first) or mdy (month first); got {self.date_order!r}",
                ErrorCode.BAD_OPTION,
            )
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (KeyError, ValueError, OSError, TypeError):
                raise InputError(
                    f"--timezone {self.timezone!r} is not a zone's name, such as Europe/Madrid", ErrorCode.BAD_OPTION
                ) from None
        first, last = self.period
        if first and last and (first.tzinfo is None) == (last.tzinfo is None) and first > last:
            raise InputError(f"--from {self.start} is after --to {self.end}", ErrorCode.BAD_OPTION)

    @property
    def zone(self) -> ZoneInfo | None:
        """The zone that ``timezone`` names."""
        return None if self.timezone is None else ZoneInfo(self.timezone)

    @property
    def period(self) -> tuple[datetime | None, datetime | None]:
        """The first and the last time to keep."""
        return _moment(self.start, "--from", timedelta()), _moment(self.end, "--to", timedelta(1, 0, -1))


def _moment(given: Moment | None, option: str, into_day: timedelta) -> datetime | None:
    if isinstance(given, str):
        text = given.strip()
        try:
            given = date.fromisoformat(text) if BARE_DATE.fullmatch(text) else datetime.fromisoformat(text)
        except ValueError:
            raise InputError(
                f"{option} {text!r} is not a date such as 2025-03-31 or '2025-03-31 14:15'", ErrorCode.BAD_OPTION
            ) from None
    if given is None or isinstance(given, datetime):
        return given
    if not isinstance(given, date):
        raise InputError(f"{option} {given!r} is not a date", ErrorCode.BAD_OPTION)
    return datetime.combine(given, time()) + into_day


NO_OPTIONS = ReadingOptions()
