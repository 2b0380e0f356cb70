"""Public holidays, as listed dates or a country's calendar."""

from dataclasses import dataclass
from datetime import date

import pandas as pd

from voltprint.model.notes import ErrorCode, InputError


@dataclass(frozen=True)
class Holidays:
    """The days that count as holidays: those that are listed, and those in a country's calendar."""

    dates: tuple[str, ...] = ()
    """ISO dates, in order."""
    country: str = ""
    """A code such as ``DE``, or ``DE-BY`` with a region."""

    def plus(self, later: "Holidays") -> "Holidays":
        """The dates of both, and the later country."""
        return Holidays(tuple(sorted({*self.dates, *later.dates})), later.country or self.country)

    def around(self, times: pd.DatetimeIndex) -> frozenset[date]:
        """The listed dates, and the country's in the years that the times touch."""
        years = range(times[0].year - 1, times[-1].year + 1)  # midnight on 1 January ends an interval of the old year
        return frozenset(map(date.fromisoformat, self.dates)) | (
            in_country(self.country, years) if self.country else set()
        )


def in_country(code: str, years: range) -> set[date]:
    """A country's holidays in the ``years``, from the ``holidays`` package.

    Raises:
        InputError: The ``code`` is not that of a known country or region, such as ``DE`` or ``DE-BY``.
    """
    import holidays  # slow to import

    country, _, region = code.partition("-")
    try:
        return set(holidays.country_holidays(country, subdiv=region or None, years=years))
    except NotImplementedError as error:
        raise InputError(
            f"holidays {code!r}: no such file, nor a known country code such as DE or DE-BY", ErrorCode.BAD_OPTION
        ) from error
