"""Interpret a column of dates and times, and place them in a time zone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from voltprint.io.tables.cells import Coded, encode, excuse, refuse, spellings
from voltprint.io.tables.table import Table
from voltprint.model.notes import InputError
from voltprint.model.options import DateOrder
from voltprint.numerics.arrays import Bools, Ints

SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = date(1970, 1, 1)
EXCEL_EPOCH = 25_569
"""The serial number of 1 January 1970."""
SERIALS = (25_569, 73_051)
YEARS = range(1900, 2200)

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
WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
CLOCK = re.compile(
    r"(\d\d?)(?:[:.h](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?|(\d\d)(\d\d(?:\.\d+)?)?|(?= ?[ap]))"
    r" ?(?:([ap])\.? ?m\.?)? ?(z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?"
)
_WORD, _GAP, _REST = r"([^\W\d_]{3,})", r"[-/., ]*", r"(?:(?:t|,? at |,? - |[,_:]? ?)(?<!\d)(\d.*))?"
NUMERIC = re.compile(rf"(\d{{4}}|\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{{4}}|\d\d?)\.?{_REST}")
COMPACT = re.compile(r"(199\d|20\d\d)(\d\d)(\d\d)(?:[t _-]?(\d\d.*))?")
NAMED = {
    "dmy": re.compile(rf"(\d\d?)(?:st|nd|rd|th)?{_GAP}{_WORD}{_GAP}(\d{{4}}|\d\d){_REST}"),
    "mdy": re.compile(rf"{_WORD}{_GAP}(\d\d?)(?:st|nd|rd|th)?[-/., ]+(\d{{4}}|\d\d){_REST}"),
    "ymd": re.compile(rf"(\d{{4}}){_GAP}{_WORD}{_GAP}(\d\d?){_REST}"),
}
NUMBER = re.compile(r"\d+(?:[.,]\d+)?")


class Clock(NamedTuple):
    microseconds: int
    """Since midnight."""
    offset: int | None = None
    """Microseconds ahead of UTC."""


class Spelling(NamedTuple):
    days: dict[str, int]
    """Days since 1970 for each order in which the date exists, such as ``dmy``; or for ``any``, if it is plain."""
    clock: Clock


def parse(text: str) -> Spelling | None:
    """What a date, with or without a time, may mean."""
    text = WEEKDAY.sub("", " ".join(text.lower().split()))
    if match := COMPACT.fullmatch(text):
        days = _days(match.group(1, 2, 3), "ymd")
    elif NUMBER.fullmatch(text):
        return _from_number(float(text.replace(",", ".")))
    elif match := NUMERIC.fullmatch(text):
        days = _days(match.group(1, 2, 3), "ymd" if len(match[1]) == 4 else None)
    else:
        for order, pattern in NAMED.items():
            if match := pattern.fullmatch(text):
                days = _days(match.group(1, 2, 3), order)
                break
        else:
            return None
    time = match[4] or "00"
    clock = _clock(time + ":00" if len(time) == 2 and time.isdecimal() else time)
    return Spelling(days, clock) if days and clock else None


def parse_time(text: str) -> Clock | None:
    """A time of day in a column of its own, which a spreadsheet may hold as a share of a day or on a dummy date."""
    text = " ".join(text.lower().split())
    if NUMBER.fullmatch(text) and re.fullmatch(r"0|1|0[.,](\d|\d{3,}|25|75)", text):
        return Clock(round(float(text.replace(",", ".")) * 86_400) * SECOND)
    if re.fullmatch(r"(1899-12-31|1900-01-01)", text):  # a spreadsheet's 24:00
        return Clock(DAY)
    return _clock(re.sub(r"^\d{4}-\d\d-\d\d[ t]", "", text))


@lru_cache(maxsize=4096)
def _days(fields: tuple[str, ...], order: str | None) -> dict[str, int]:
    days = {}
    for tried in [order] if order else ["dmy", "mdy", "ymd"]:
        year, month, day = (fields[tried.index(letter)] for letter in "ymd")
        century = 0 if len(year) != 2 else 2000 if int(year) < 69 else 1900
        try:
            found = date(century + int(year), int(month) if month.isdecimal() else _month(month), int(day))
        except ValueError:
            continue
        if found.year in YEARS:
            days["any" if order else tried] = (found - EPOCH) // timedelta(days=1)
    return days


def _month(word: str) -> int:
    months = [n for n, names in enumerate(MONTH_NAMES, 1) if any(name.startswith(word) for name in names.split())]
    return months[0] if len(months) == 1 else 0


@lru_cache(maxsize=4096)
def _clock(text: str) -> Clock | None:
    if not (match := CLOCK.fullmatch(text)):
        return None
    hour, minute = int(match[1]), int(match[2] or match[4] or 0)
    second = float((match[3] or match[5] or "0").replace(",", "."))
    half, utc, sign, hours_ahead, minutes_ahead = match.group(6, 7, 8, 9, 10)
    if minute > 59 or second >= 61 or (half and hour > 12) or (sign and int(hours_ahead) > 14):
        return None
    if minutes_ahead not in (None, "00", "30", "45"):  # a span such as 10:00-10:15
        return None
    hour = hour % 12 + 12 * (half == "p") if half else hour
    microseconds = round((hour * 3600 + minute * 60 + second) * SECOND)
    ahead = (int(sign + hours_ahead) * 60 + int(sign + (minutes_ahead or "0"))) * 60 * SECOND if sign else 0
    return Clock(microseconds, ahead if sign or utc else None) if microseconds <= DAY else None


def _from_number(number: float) -> Spelling | None:
    """A spreadsheet's serial day, or seconds or finer since 1970. Their ranges do not overlap."""
    if SERIALS[0] <= number < SERIALS[1]:
        day, rest = divmod(round((number - EXCEL_EPOCH) * 86_400) * SECOND, DAY)
        return Spelling({"any": day}, Clock(rest))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 6e8 <= number / per_second < 4.2e9:
            day, rest = divmod(round(number * (SECOND / per_second)), DAY)
            return Spelling({"any": day}, Clock(rest, 0))
    return None


NEVER = np.iinfo(np.int64).min


def find_zone(zone: str | tzinfo) -> tzinfo:
    """The zone of that name."""
    try:
        return ZoneInfo(zone) if isinstance(zone, str) else zone
    except (KeyError, ValueError, OSError) as error:
        raise InputError(f"time zone {zone!r} is not known; give a name such as 'Europe/Madrid'") from error


def in_utc(wall: Ints, zone: tzinfo, *, first: bool) -> Ints:
    """The first or the second instant at which clocks show each time, or ``NEVER`` if they skip it."""

    def localised(times: Ints) -> Ints:
        index = pd.DatetimeIndex(times.astype("datetime64[us]"))
        return index.tz_localize(zone, ambiguous=np.full(len(times), first), nonexistent="NaT").as_unit("us").asi8

    # An interval that ends just as the clocks go forward may be stamped with the old time.
    exact, before = localised(wall), localised(wall - 1)
    return np.where((exact == NEVER) & (before != NEVER), before + 1, exact)


def second_pass(wall: Ints, series: Ints) -> tuple[Bools, Bools]:
    """For rows in the repeated hour, oldest first: which are in its second pass, and for which the order tells."""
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


NAIVE = NEVER
"""The offset of a time that has none."""
PLAIN = r"^(19|20)\d\d-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?$"


@dataclass(frozen=True)
class Stamps:
    """A column's instants and, for each row, an index into them."""

    microseconds: Ints
    """Since 1970: in UTC if there is a ``zone``."""
    codes: Ints
    zone: tzinfo | None
    readable: Bools
    """The needed rows that have an instant. The caller leaves out the others, which are already in the notes."""


def timestamps(
    table: Table,
    column: str,
    needed: Bools,
    *,
    time_column: str | None = None,
    zone: str | tzinfo | None = None,
    date_order: DateOrder | None = None,
    series: Ints | None = None,
) -> Stamps:
    """The column's instants. Only the ``needed`` rows must have one.

    ``zone`` is that of times with no offset, and of the result. The hour that it repeats is settled by the order of
    the rows in each ``series``: by default, of each meter and channel.
    """
    if pa.types.is_timestamp(table.data[column].type) and time_column is None:
        stamps = _typed(table, column, needed)
    else:
        stamps = _written(table, column, needed, time_column, date_order)
    if zone is None:
        return stamps
    if stamps.zone is not None:
        return replace(stamps, zone=find_zone(zone))
    return _localised(table, column, stamps, find_zone(zone), series)


def calendar_days(table: Table, column: str, needed: Bools, date_order: DateOrder | None = None) -> np.ndarray:
    """The date that each ``needed`` row shows, whatever its time and offset."""
    cells = spellings(table, column)
    wall = _dates(table, column, cells, needed, date_order, timed=False)[0][cells.codes]
    refuse(table, column, cells, (wall == NEVER) & needed, "is not a date; write it as 2025-03-31")
    return (wall[needed] // DAY).astype("datetime64[D]")


def common_zone(zones: Sequence[tzinfo | None]) -> tzinfo | None:
    """The zone that all share, or UTC where they differ, as offsets do across daylight saving."""
    return zones[0] if len({str(zone) for zone in zones}) == 1 else UTC


def _typed(table: Table, column: str, needed: Bools) -> Stamps:
    values, codes = encode(table.data[column])
    blank = table.data[column].is_null().to_numpy(zero_copy_only=False) & needed
    excuse(table, blank, lambda row: f"{column} is blank")
    microseconds = values.cast(pa.timestamp("us", values.type.tz), safe=False).cast(pa.int64()).fill_null(0)
    return Stamps(microseconds.to_numpy(), codes, pd.DatetimeIndex(values[:0].to_pandas()).tz, needed & ~blank)


def _written(table: Table, column: str, needed: Bools, time_column: str | None, order: DateOrder | None) -> Stamps:
    cells = spellings(table, column)
    wall, offset = _dates(table, column, cells, needed, order, timed=time_column is not None)
    codes, cause = cells.codes, "is not a date and time; write it as 2025-03-31 14:15"
    needed = needed & ~refuse(table, column, cells, (wall == NEVER)[codes] & needed, cause, excusable=True)
    if time_column is not None:
        times = spellings(table, time_column)
        clock, ahead = _arrays([parse_time(text) for text in times.values])
        wrong, cause = (clock == NEVER)[times.codes] & needed, "is not a time of day; write it as 14:15"
        needed = needed & ~refuse(table, time_column, times, wrong, cause, excusable=True)
        codes, pairs = pd.factorize(codes.astype(np.int64) * len(clock) + times.codes)
        day, time = np.divmod(pairs, len(clock))
        wall = np.where((wall[day] == NEVER) | (clock[time] == NEVER), NEVER, wall[day] // DAY * DAY + clock[time])
        offset = np.where(ahead[time] == NAIVE, offset[day], ahead[time])
    zone = None
    if (zoned := offset != NAIVE).any() and needed.any():
        cause = "differs from the first row in having a UTC offset or not; give one on every row or on none"
        refuse(table, column, cells, (zoned[codes] != zoned[codes[needed.argmax()]]) & needed, cause)
        used = np.unique(offset[zoned & (np.bincount(codes[needed], minlength=len(wall)) > 0)])
        zone = common_zone([timezone(timedelta(microseconds=int(ahead))) for ahead in used]) if len(used) else None
    return Stamps(np.where(wall == NEVER, 0, wall - np.where(zoned, offset, 0)), codes, zone, needed)


def _dates(
    table: Table, column: str, cells: Coded, needed: Bools, given: DateOrder | None, *, timed: bool
) -> tuple[Ints, Ints]:
    """The clock time and the offset of each distinct value."""
    wall, offset = np.full(len(cells.values), NEVER), np.full(len(cells.values), NAIVE)
    plain = pc.match_substring_regex(pa.array(cells.values, pa.string()), PLAIN).to_numpy(zero_copy_only=False)
    quick = pd.to_datetime(cells.values[plain], format="ISO8601", errors="coerce")
    wall[plain] = quick.as_unit("us").asi8
    rest = np.flatnonzero(wall == NEVER)
    parsed = [parse(text) for text in cells.values[rest]]
    order = "dmy"
    if open_ := {code: one for code, one in zip(rest, parsed, strict=True) if one and "any" not in one.days}:
        used = np.bincount(cells.codes[needed], minlength=len(wall)) > 0
        timed = timed or len({one.clock for one in open_.values()}) > 1
        found = given or _order([one for code, one in open_.items() if used[code]], timed)
        if found is None:
            cause = "could be day-first or month-first; write dates as 2025-03-31, or give --date-order dmy or mdy"
            unclear = [code for code, one in open_.items() if one.days.get("dmy") != one.days.get("mdy")]
            refuse(table, column, cells, np.isin(cells.codes, unclear) & needed, cause)
        order = found or order
        _refuse_half_converted(table, column, cells, list(open_.values()))
    wall[rest], offset[rest] = _arrays([_resolved(one, order) for one in parsed])
    return wall, offset


def _order(dates: list[Spelling], timed: bool) -> str | None:
    """The one order in which readings run on from day to day, or else in which most dates exist."""
    days = {order: [one.days[order] for one in dates if order in one.days] for order in ("dmy", "mdy", "ymd")}
    if timed:
        steps = {order: np.diff(np.unique(found)) for order, found in days.items()}
        running = [order for order, step in steps.items() if len(step) and (step == 1).mean() >= 0.5]
        if len(running) == 1 and len(days[running[0]]) >= 0.9 * max(map(len, days.values())):
            return running[0]
    if len(days["dmy"]) == len(days["mdy"]):
        return None
    return "dmy" if len(days["dmy"]) > len(days["mdy"]) else "mdy"


def _refuse_half_converted(table: Table, column: str, cells: Coded, written: list[Spelling]) -> None:
    """A spreadsheet set for the other order turns days 1 to 12 into wrong dates, and leaves the rest as text."""
    if all(len(one.days.keys() & {"dmy", "mdy"}) == 1 for one in written):
        dates = {text[:10] for text in cells.values if text[4:5] == text[7:8] == "-"}
        if len({date[5:7] for date in dates}) > 1 and all(date[8:] <= "12" for date in dates):
            cause = "may have had its day and month swapped by a spreadsheet, as others are still text; export it again"
            refuse(table, column, cells, cells.where(lambda text: text[:10] in dates), cause)


def _resolved(one: Spelling | None, order: str) -> Clock | None:
    day = one.days.get("any", one.days.get(order)) if one else None
    return Clock(day * DAY + one.clock.microseconds, one.clock.offset) if one and day is not None else None


def _arrays(clocks: list[Clock | None]) -> tuple[Ints, Ints]:
    return (
        np.array([clock.microseconds if clock else NEVER for clock in clocks], np.int64),
        np.array([clock.offset if clock and clock.offset is not None else NAIVE for clock in clocks], np.int64),
    )


def _localised(table: Table, column: str, stamps: Stamps, zone: tzinfo, series: Ints | None) -> Stamps:
    wall, codes = stamps.microseconds, stamps.codes.copy()
    first, second = in_utc(wall, zone, first=True), in_utc(wall, zone, first=False)
    first, second = np.minimum(first, second), np.maximum(first, second)
    lost = (first == NEVER)[codes] & stamps.readable
    excuse(table, lost, lambda row: f"{column} is in the hour that clocks skip in {zone}; check the time zone")
    if len(rows := np.flatnonzero((first != second)[codes] & stamps.readable)):
        if np.sign(np.diff(wall[codes[stamps.readable]])).sum() < 0:
            rows = rows[::-1]
        later, settled = second_pass(wall[codes[rows]], _series(table, rows) if series is None else series[rows])
        codes[rows[later]] += len(wall)
        unsettled = np.zeros(len(codes), bool)
        unsettled[rows[~settled]] = True
        cause = f"{column} is in the hour that clocks repeat in {zone}, and the rows do not tell in which pass"
        excuse(table, unsettled, lambda row: cause)
        lost |= unsettled
    both = np.concatenate([first, second])
    return Stamps(np.where(both == NEVER, 0, both), codes, zone, stamps.readable & ~lost)


def _series(table: Table, rows: Ints) -> Ints:
    key = np.zeros(len(rows), np.int64)
    for column in {"meter", "channel"} & set(table.data.column_names):
        values, codes = encode(table.data[column].take(rows))
        key = key * len(values) + codes
    return key
