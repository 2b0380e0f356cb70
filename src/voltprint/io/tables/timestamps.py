"""Read a column of dates and times, and place them in a time zone.

pandas does the parsing, but always by explicit formats: left to guess, it swaps day and month from one row to the next,
and reads ``GMT-0330`` as ahead of UTC. This module tidies the spellings for it, settles for a whole column whether the
day or the month comes first, and deals with 24:00 and with the hours that daylight saving skips and repeats.

Times are whole microseconds since 1970. A *wall* time is what a local clock shows, with no zone.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from voltprint.io.tables.cells import Coded, encode, refuse, spellings, texts, tolerate
from voltprint.io.tables.table import Table
from voltprint.model.notes import ErrorCode
from voltprint.model.options import DateOrder
from voltprint.numerics.arrays import Bools, Ints, Texts

SECOND = 1_000_000
DAY = 86_400 * SECOND
MISSING = np.iinfo(np.int64).min
"""Stands for a time that cannot be read, or an offset that is not given. It is the integer behind ``NaT``."""

DATE_FORMATS = {
    "any": ("%Y %m %d", "%Y%m%d", "%d m%m %Y", "%d m%m %y", "m%m %d %Y", "m%m %d %y", "%Y m%m %d"),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
"""The formats of a tidied date, by the order that they assume. Those under ``any`` show their own order.

In a tidied date, spaces separate the fields, and a month's name has become ``m`` and its number.
"""
FIRST_DAY, LAST_DAY = np.array(["1900-01-01", "2199-12-31"], "datetime64[us]").astype(np.int64)
SERIAL_DAYS = (25_569, 73_051)
"""A spreadsheet's serial numbers for the years 1970 to 2099."""
UNIX_SECONDS = (6e8, 4.2e9)
"""The years 1989 to 2103. The range is narrow enough that the size of a number shows its unit."""
MONTH_NAMES = (
    "january januar jänner enero janeiro janvier gennaio januari",
    "february februar febrero fevereiro février febbraio februari",
    "march märz mrz marzo março mars maart mrt",
    "april abril avril aprile",
    "may mai mayo maio maggio mei",
    "june juni junio junho juin giugno",
    "july juli julio julho juillet luglio",
    "august agosto août augustus",
    "september septiembre setembro septembre settembre",
    "october oktober octubre outubro octobre ottobre",
    "november noviembre novembro novembre",
    "december dezember diciembre dezembro décembre dicembre",
)
ISO = r"^(19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?$"
NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_WORD, _DAY, _GAP = r"[^\W\d_]{3,}", r"\d\d?(?:st|nd|rd|th)?", r"[-/., ]*"
DATE_THEN_TIME = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?:"
    r"((?:199\d|20\d\d)\d{4})(?:[t _-]?(\d\d.*))?"  # 202503141815
    r"|((?:\d{4}|\d\d?)[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d?)\.?"  # 14.03.2025
    rf"|(?:{_DAY}|\d{{4}}){_GAP}{_WORD}{_GAP}(?:\d{{4}}|\d\d?)"  # 14-Mar-2025
    rf"|{_WORD}{_GAP}{_DAY}[-/., ]+(?:\d{{4}}|\d\d))"  # March 14th, 2025
    r"(?:(?:t|,? at |,? - |[,_:]? ?)(?<!\d)(\d.*))?)"
)
"""Finds where a date ends and its time begins."""
TIME = re.compile(
    r"(\d\d?)(?:([:.h])?(\d\d)(?:(?(2)[:.])([0-5]\d|60)(?:[.,](\d+))?)?|(?= ?[ap]))"  # 18:15, 18h15, 181500
    r" ?(?:([ap])\.? ?m\.?)? ?(z|utc|gmt)?"
    r" ?(?:([+-])(0?\d|1[0-4]):?(00|30|45)?)?"  # only real offsets, so that 10:00-10:15 is refused
)
SERIES_COLUMNS = ("meter", "channel", "phase", "type", "unit")
"""Rows that agree in these columns follow one another in time."""


@dataclass(frozen=True)
class Timestamps:
    """A column's distinct instants and, for each row, an index into them."""

    microseconds: Ints
    """Since 1970: in UTC if there is a ``zone``."""
    codes: Ints
    zone: tzinfo | None
    readable: Bools
    """The needed rows that have an instant. The caller leaves out the others, which are already in the notes."""


@dataclass(frozen=True)
class Dates:
    """What each of some texts may mean as a date and time. All values are microseconds or ``MISSING``."""

    days: dict[str, Ints]
    """For each order in ``DATE_FORMATS``, the midnight at which the day begins if the text is read in that order."""
    clock: Ints
    """The time since that midnight."""
    offset: Ints
    """How far the clock is ahead of UTC."""

    @property
    def readable(self) -> Bools:
        """Whether each text is a date in at least one order."""
        return np.any([days != MISSING for days in self.days.values()], axis=0)

    def possible_days(self, position: int) -> dict[str, str]:
        """One text's day as ``YYYY-MM-DD``, for each order in which that day exists."""
        days = {order: int(own[position]) for order, own in self.days.items()}
        return {order: str(np.datetime64(day // DAY, "D")) for order, day in days.items() if day != MISSING}


def timestamps(
    table: Table,
    column: str,
    needed: Bools,
    *,
    time_column: str | None = None,
    zone: str | None = None,
    date_order: DateOrder | None = None,
) -> Timestamps:
    """Read a column as instants.

    Args:
        table: The table. The order of its rows tells apart the two passes of the hour that clocks repeat.
        column: The column of dates, with or without times.
        needed: The rows that must have an instant.
        time_column: The column that holds the time of day, if that is separate.
        zone: The name of the zone of times that have no offset, and of the result.
        date_order: Whether the day or the month comes first, if the user has said.

    Raises:
        InputError: More than a few times are unreadable, the order of day and month is ambiguous, or only some rows
            have a UTC offset.
    """
    if pa.types.is_timestamp(table.data[column].type) and time_column is None:
        stamps = _from_typed(table, column, needed)
    else:
        stamps = _from_text(table, column, needed, time_column, date_order)
    if zone is None:
        return stamps
    if stamps.zone is not None:
        return replace(stamps, zone=ZoneInfo(zone))
    return _localised(table, column, stamps, ZoneInfo(zone))


def calendar_days(table: Table, column: str, needed: Bools, date_order: DateOrder | None = None) -> np.ndarray:
    """Read the ``needed`` rows of a column as ``datetime64[D]``, whatever their time and offset.

    Raises:
        InputError: A cell is not a date, or the order of day and month is ambiguous and no ``date_order`` is given.
    """
    cells = spellings(table, column)
    wall = _wall_times(table, column, cells, needed, date_order, timed=False)[0][cells.codes]
    refuse(table, column, cells, (wall == MISSING) & needed, "is not a date; write it as 2025-03-31")
    return (wall[needed] // DAY).astype("datetime64[D]")


def common_zone(zones: Sequence[tzinfo | None]) -> tzinfo | None:
    """The zone that all share, or UTC where they differ, as offsets do across daylight saving."""
    return zones[0] if len({str(zone) for zone in zones}) == 1 else UTC


def parse_dates(cells: Sequence[str] | Texts) -> Dates:
    """Parse each text as a date, with or without a time, in every order of day, month and year. Nothing is refused."""
    halves = np.array([_date_and_time(text) for text in cells], object).reshape(-1, 2)
    (date_of, dates), (time_of, times) = map(pd.factorize, halves.T)
    tidied = np.array([_tidy_date(text) for text in dates], object)
    days = {order: _by_formats(tidied, formats)[date_of] for order, formats in DATE_FORMATS.items()}
    clock, offset = (own[time_of] for own in _parse_times(times))
    for own in days.values():
        own[clock == MISSING] = MISSING
    if len(rows := np.flatnonzero(halves[:, 0] == "")):
        wall, offset[rows] = _parse_numbers([cells[row].strip() for row in rows.tolist()])
        days["any"][rows], clock[rows] = np.where(wall == MISSING, MISSING, wall // DAY * DAY), wall % DAY
    return Dates(days, clock, offset)


def _date_and_time(text: str) -> tuple[str, str]:
    """The two halves of a text, in lower case. If it does not start with a date, both are blank."""
    text = " ".join(text.lower().split())
    if not text.isascii():  # pandas knows only ASCII digits
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    if not (match := DATE_THEN_TIME.fullmatch(text)):
        return "", ""
    time = match[2] or match[4] or "00"
    return match[1] or match[3], time + ":00" if len(time) == 2 and time.isdecimal() else time


def _tidy_date(text: str) -> str:
    fields = re.findall(rf"(\d+)(?:st|nd|rd|th)?|({_WORD})", text)
    return " ".join(digits or f"m{_month(word)}" for digits, word in fields)


def _month(word: str) -> int:
    """The one month whose name starts with the word in some language, or else zero."""
    months = [n for n, names in enumerate(MONTH_NAMES, 1) if any(name.startswith(word) for name in names.split())]
    return months[0] if len(months) == 1 else 0


def _by_formats(cells: Texts, formats: Sequence[str]) -> Ints:
    """Each tidied text by the first format that fits it."""
    found, named = np.full(len(cells), MISSING), np.array(["m" in text for text in cells], bool)
    for spelling in formats:
        if (left := (found == MISSING) & (cells != "") & (named == ("m%m" in spelling))).any():
            found[left] = _microseconds(pd.to_datetime(cells[left], format=spelling, errors="coerce", cache=False))
    return np.where((found >= FIRST_DAY) & (found <= LAST_DAY), found, MISSING)


def _microseconds(times: pd.DatetimeIndex) -> Ints:
    return times.as_unit("us").asi8


def _parse_times(cells: Iterable[str]) -> tuple[Ints, Ints]:
    """The time since midnight and the UTC offset of each lower-case time of day."""
    clocks, offsets = np.array([_tidy_time(text) for text in cells], object).reshape(-1, 2).T
    clock = _by_formats(clocks, ["%Y %j %H:%M:%S.%f"])
    offset = np.full(len(clock), MISSING)
    if (given := offsets != "").any():
        offset[given] = -_microseconds(pd.to_datetime("1970-01-01T00:00" + offsets[given], format="ISO8601", utc=True))
    return np.where(clock > DAY, MISSING, clock), offset


def _tidy_time(text: str) -> tuple[str, str]:
    """A time on the first day of 1970, or on the second for 24:00, and its offset. Either may be blank."""
    if not (match := TIME.fullmatch(text)) or (match[6] and int(match[1]) > 12):
        return "", ""
    hour, _, minute, second, fraction, half, utc, sign, hours_ahead, minutes_ahead = match.groups("")
    day, within = divmod(int(hour) % 12 + 12 * (half == "p") if half else int(hour), 24)
    offset = f"{sign}{hours_ahead:0>2}:{minutes_ahead:0>2}" if sign else "Z" if utc else ""
    return f"1970 {day + 1} {within}:{minute or 0}:{second or 0}.{fraction[:6] or 0}", offset


def _parse_numbers(cells: Sequence[str]) -> tuple[Ints, Ints]:
    """The time and offset of a spreadsheet's serial day, or of seconds or a finer unit since 1970 in UTC."""
    number = np.array([float(text.replace(",", ".")) if NUMBER.fullmatch(text) else np.nan for text in cells])
    wall, offset = np.full(len(cells), MISSING), np.full(len(cells), MISSING)
    if (rows := (number >= SERIAL_DAYS[0]) & (number < SERIAL_DAYS[1])).any():
        seconds = np.rint(number[rows] * 86_400).astype(np.int64)  # a fraction of a day falls just short or long
        wall[rows] = _microseconds(pd.to_datetime(seconds, unit="s", origin="1899-12-30"))
    for unit, per_second in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if (rows := (number >= UNIX_SECONDS[0] * per_second) & (number < UNIX_SECONDS[1] * per_second)).any():
            wall[rows], offset[rows] = _microseconds(pd.to_datetime(number[rows], unit=unit).round("us")), 0
    return wall, offset


def _parse_time_column(cells: Texts) -> tuple[Ints, Ints]:
    """As ``_parse_times``. A spreadsheet may also hold a time as a fraction of a day, or put it on a dummy date."""
    lowered = [" ".join(text.lower().split()) for text in cells]
    clock, offset = _parse_times(re.sub(r"^\d{4}-\d\d-\d\d[ t]", "", text) for text in lowered)
    for position, text in enumerate(lowered):
        if re.fullmatch(r"0|1|0[.,](\d|\d{3,}|25|75)", text):
            clock[position] = round(float(text.replace(",", ".")) * 86_400) * SECOND
        elif text in ("1899-12-31", "1900-01-01"):  # a spreadsheet's 24:00
            clock[position], offset[position] = DAY, MISSING
    return clock, offset


def _from_typed(table: Table, column: str, needed: Bools) -> Timestamps:
    values, codes = encode(table.data[column])
    blank = table.data[column].is_null().to_numpy(zero_copy_only=False) & needed
    tolerate(table, blank, lambda row: f"{column} is blank")
    microseconds = values.cast(pa.timestamp("us", values.type.tz), safe=False).cast(pa.int64()).fill_null(0)
    return Timestamps(microseconds.to_numpy(), codes, pd.DatetimeIndex(values[:0].to_pandas()).tz, needed & ~blank)


def _from_text(
    table: Table, column: str, needed: Bools, time_column: str | None, order: DateOrder | None
) -> Timestamps:
    cells = spellings(table, column)
    wall, offset = _wall_times(table, column, cells, needed, order, timed=time_column is not None)
    codes, cause = cells.codes, "is not a date and time; write it as 2025-03-31 14:15"
    needed = needed & ~refuse(table, column, cells, (wall == MISSING)[codes] & needed, cause, tolerable=True)
    if time_column is not None:
        times = spellings(table, time_column)
        clock, ahead = _parse_time_column(times.values)
        wrong, cause = (clock == MISSING)[times.codes] & needed, "is not a time of day; write it as 14:15"
        needed = needed & ~refuse(table, time_column, times, wrong, cause, tolerable=True)
        codes, pairs = pd.factorize(codes.astype(np.int64) * len(clock) + times.codes)
        day, time = np.divmod(pairs, len(clock))
        wall = np.where(
            (wall[day] == MISSING) | (clock[time] == MISSING), MISSING, wall[day] // DAY * DAY + clock[time]
        )
        offset = np.where(ahead[time] == MISSING, offset[day], ahead[time])
    zone = None
    if (zoned := offset != MISSING).any() and needed.any():
        cause = "differs from the first row in having a UTC offset or not; give one on every row or on none"
        mixed = (zoned[codes] != zoned[codes[needed.argmax()]]) & needed
        refuse(table, column, cells, mixed, cause, ErrorCode.CONTRADICTION)
        used = np.unique(offset[zoned & (np.bincount(codes[needed], minlength=len(wall)) > 0)])
        zone = common_zone([timezone(timedelta(microseconds=int(ahead))) for ahead in used]) if len(used) else None
    return Timestamps(np.where(wall == MISSING, 0, wall - np.where(zoned, offset, 0)), codes, zone, needed)


def _wall_times(
    table: Table, column: str, cells: Coded, needed: Bools, given: DateOrder | None, *, timed: bool
) -> tuple[Ints, Ints]:
    """The wall time and the offset of each distinct cell, with one order of day and month for the whole column."""
    wall, offset = np.full(len(cells.values), MISSING), np.full(len(cells.values), MISSING)
    iso = pc.match_substring_regex(pa.array(cells.values, pa.string()), ISO).to_numpy(zero_copy_only=False)
    wall[iso] = _microseconds(pd.to_datetime(cells.values[iso], format="ISO8601", errors="coerce"))
    rest = np.flatnonzero((wall == MISSING) & (cells.values != ""))
    if not len(rest):
        return wall, offset
    dates = parse_dates(cells.values[rest])
    day = dates.days["any"]
    if (unordered := dates.readable & (day == MISSING)).any():
        used = np.bincount(cells.codes[needed], minlength=len(wall))[rest] > 0
        timed = timed or any(len(np.unique(own[unordered])) > 1 for own in (dates.clock, dates.offset))
        order = given or _column_order(dates, unordered & used, timed)
        if order is None:
            cause = "could be day-first or month-first; write dates as 2025-03-31, or give --date-order dmy or mdy"
            unclear = np.isin(cells.codes, rest[dates.days["dmy"] != dates.days["mdy"]])
            refuse(table, column, cells, unclear & needed, cause, ErrorCode.AMBIGUOUS)
        if ((dates.days["dmy"] == MISSING) != (dates.days["mdy"] == MISSING))[unordered].all():
            _refuse_half_converted(table, column, cells)
        day = np.where(unordered, dates.days[order or "dmy"], day)
    read = day != MISSING
    wall[rest[read]], offset[rest[read]] = day[read] + dates.clock[read], dates.offset[read]
    return wall, offset


def _column_order(dates: Dates, rows: Bools, timed: bool) -> str | None:
    """The one order in which readings run on from day to day, or else in which most dates exist."""
    days = {order: own[rows & (own != MISSING)] for order, own in dates.days.items() if order != "any"}
    if timed:
        steps = {order: np.diff(np.unique(found)) for order, found in days.items()}
        running = [order for order, step in steps.items() if len(step) and (step == DAY).mean() >= 0.5]
        if len(running) == 1 and len(days[running[0]]) >= 0.9 * max(map(len, days.values())):
            return running[0]
    if len(days["dmy"]) == len(days["mdy"]):
        return None
    return "dmy" if len(days["dmy"]) > len(days["mdy"]) else "mdy"


def _refuse_half_converted(table: Table, column: str, cells: Coded) -> None:
    """A spreadsheet set for the other order turns days 1 to 12 into wrong dates, and leaves the rest as text."""
    dates = {text[:10] for text in cells.values if text[4:5] == text[7:8] == "-"}
    if len({date[5:7] for date in dates}) > 1 and all(date[8:] <= "12" for date in dates):
        cause = "may have had its day and month swapped by a spreadsheet, as others are still text; export it again"
        refuse(table, column, cells, cells.where(lambda text: text[:10] in dates), cause)


def _localised(table: Table, column: str, stamps: Timestamps, zone: tzinfo) -> Timestamps:
    """Wall times as instants in the zone. A row is unreadable if daylight saving leaves it no single instant."""
    wall, codes = stamps.microseconds, stamps.codes.copy()
    first, second = _in_utc(wall, zone, first=True), _in_utc(wall, zone, first=False)
    first, second = np.minimum(first, second), np.maximum(first, second)
    lost = (first == MISSING)[codes] & stamps.readable
    tolerate(table, lost, lambda row: f"{column} is in the hour that clocks skip in {zone}; check the time zone")
    if len(rows := np.flatnonzero((first != second)[codes] & stamps.readable)):
        if np.sign(np.diff(wall[codes[stamps.readable]])).sum() < 0:
            rows = rows[::-1]
        later, settled = _second_pass(wall[codes[rows]], _series(table, rows))
        codes[rows[later]] += len(wall)
        unsettled = np.zeros(len(codes), bool)
        unsettled[rows[~settled]] = True
        cause = (
            f"{column} is in the hour that clocks repeat in {zone}, "
            "and the order of the rows does not show whether it is the first or the second"
        )
        tolerate(table, unsettled, lambda row: cause, ErrorCode.AMBIGUOUS)
        lost |= unsettled
    both = np.concatenate([first, second])
    return Timestamps(np.where(both == MISSING, 0, both), codes, zone, stamps.readable & ~lost)


def _in_utc(wall: Ints, zone: tzinfo, *, first: bool) -> Ints:
    """The first or the second instant at which clocks show each time, or ``MISSING`` if they skip it."""

    def localised(times: Ints) -> Ints:
        index = pd.DatetimeIndex(times.astype("datetime64[us]"))
        return _microseconds(index.tz_localize(zone, ambiguous=np.full(len(times), first), nonexistent="NaT"))

    # An interval that ends just as the clocks go forward may be stamped with the old time.
    exact, before = localised(wall), localised(wall - 1)
    return np.where((exact == MISSING) & (before != MISSING), before + 1, exact)


def _second_pass(wall: Ints, series: Ints) -> tuple[Bools, Bools]:
    """For rows in the repeated hour, oldest first: which are in its second pass, and which the order settles."""
    second, settled = np.zeros(len(wall), bool), np.zeros(len(wall), bool)
    for rows in pd.Series(wall).groupby([series, wall // (30 * DAY)]).indices.values():
        times = wall[rows]
        if len(back := np.flatnonzero(np.diff(times) < 0)) == 1:
            second[rows[back[0] + 1 :]] = settled[rows] = True
            continue
        for time in np.unique(times):
            if len(same := rows[times == time]) % 2 == 0:
                second[same[len(same) // 2 :]] = settled[same] = True
    return second, settled


def _series(table: Table, rows: Ints) -> Ints:
    """For each of the rows, a number that it shares with those that agree with it in ``SERIES_COLUMNS``."""
    series = np.zeros(len(rows), np.int64)
    for column in SERIES_COLUMNS:
        cells = texts(table, column)
        series = series * len(cells.values) + cells.codes[rows]
    return series
