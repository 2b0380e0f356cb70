"""Decide from its titles how a table of readings is laid out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from voltprint.io.readings.measures import measure, measures
from voltprint.io.tables.table import Layout, given_name, missing_column, only
from voltprint.io.tables.titles import COLUMNS, IGNORE, plain, rank
from voltprint.model.notes import ErrorCode, InputError, Note

ROLES = ("meter", "timestamp", "date", "time", "channel", "phase", "type", "unit")
"""The columns that say what the numbers beside them are."""
INDEX_TITLES = ("", "unnamed_0", "index", "index_level_0")
"""What pandas calls an index that has no name."""
CLOCK = re.compile(r"(\d{1,2}):(\d\d)(:00)?")
FEWEST_CLOCKS = 4
NUMBERED = re.compile(r"[A-Za-z_ ]*(\d{1,3})")
INTERVALS_A_DAY = (24, 48, 96, 144, 288)
DAY_MINUTES = 1440
FEWEST_NUMBERED = 20
MOST_UNKNOWN_COLUMNS = 8
EVERY_COLUMN = "*"
"""The title by which ``--column`` says what all the meters' or times' columns hold."""


@dataclass(frozen=True)
class Column:
    """A column of numbers."""

    position: int
    words: str
    """What its title says of the measure, if anything."""
    meter: str = ""
    """The id that its title gives, in a table with one column a meter."""
    clock: str = ""
    """The time of day that its title gives, as ``HH:MM``, in a table with one row a day."""
    given: bool = False
    """Whether the user named it."""


@dataclass(frozen=True)
class Plan:
    """What each column of a table is for."""

    layout: str
    header: Sequence[str]
    roles: dict[str, int]
    """The position of each of the ``ROLES`` that the table has."""
    columns: dict[str, Column]
    """The columns of numbers, under their names in the ``Table``."""
    unknown_columns: dict[str, int]
    """In a table with no voltage, the positions of the unknown columns that might hold it, by name."""


@dataclass
class ReadingsLayout:
    """Finds any number of columns of readings, and keeps the plan for them."""

    columns: Mapping[str, str]
    keeps_all: bool = False
    numeric: set[str] = field(default_factory=set)
    plan: Plan = field(init=False)

    def recognises(self, header: Sequence[str]) -> int:
        """How many of the titles are known."""
        roles = self._roles(header)
        stated = sum(bool(one and one.quantity) for one in map(measure, self._named(header)[:64])) if roles else 0
        indexed = len(header) > 1 and plain(header[0]) in INDEX_TITLES and all(header[1:])
        return len(roles) + stated + indexed if len(header) > 1 else 0

    def locate(self, header: Sequence[str], place: str, notes: list[Note]) -> dict[str, int]:
        """Find the position in ``header`` of each column to read, and keep the ``plan``.

        Raises:
            InputError: ``--column`` gives an unknown name, the times or the readings are missing, or two titles could
                have one role. The message begins with ``place``.
        """
        candidates = self._roles(header)
        taken = {position for positions in candidates.values() for position in positions}
        titles = {
            position: title
            for position, title in enumerate(self._named(header))
            if position not in taken and plain(title) not in (*INDEX_TITLES, IGNORE)
        }
        given = {position for position in titles if given_name(header[position], self.columns)}
        for position in given:
            if measure(titles[position]) is None and plain(titles[position]) not in COLUMNS:
                raise InputError(
                    f"{place}: --column {header[position]}={titles[position]} gives an unknown name; "
                    "use one such as meter, timestamp, voltage, voltage_l1, p_kw or ignore",
                    ErrorCode.BAD_OPTION,
                )
        layout, columns = _value_columns(titles, candidates)
        if not columns and "meter" in candidates and not {"timestamp", "date", "time"} & set(candidates):
            raise InputError(
                f"{place}: has no times or voltages; if it holds the records, give it with --meters",
                ErrorCode.MISSING_COLUMN,
            )
        if not columns:
            raise missing_column(["voltage"], header, place)
        if all((one := measure(column.words)) and one.quantity for column in columns):
            candidates.pop("type", None)
        if "channel" in candidates:
            candidates.pop("phase", None)
        times = self._time_roles(header, candidates, place)
        others = {role: at for role, at in candidates.items() if role not in ("timestamp", "date", "time")}
        roles = {role: only(role, positions, header, place) for role, positions in (times | others).items()}
        named: dict[str, Column] = {}
        for column in columns:
            name = header[column.position].strip()
            if name in ROLES or name in named or name.isdecimal():
                name = f"{name} (column {column.position + 1})"
            named[name] = replace(column, given=column.position in given)
        self.numeric.update(named)
        unknown_columns = _unknown_columns(titles, columns)
        self.plan = Plan(layout, header, roles, named, unknown_columns)
        return roles | unknown_columns | {name: column.position for name, column in named.items()}

    def _named(self, header: Sequence[str]) -> list[str]:
        return [given_name(title, self.columns) or title.strip() for title in header]

    def _roles(self, header: Sequence[str]) -> dict[str, list[int]]:
        return Layout((), ROLES, columns=self.columns).candidates(header)

    def _time_roles(self, header: Sequence[str], found: dict[str, list[int]], place: str) -> dict[str, list[int]]:
        """Choose the columns that give the time.

        Separate date and time columns are preferred to a timestamp, which spreadsheets often ruin. Columns titled only
        "day" or "hour" are not.
        """
        titles = {role: header[positions[0]] for role, positions in found.items()}
        if "date" in found and "time" in found:
            rough = any(rank(titles[role], role) == 2 for role in ("date", "time"))
            if "timestamp" not in found or not (rough or given_name(titles["timestamp"], self.columns)):
                return {"date": found["date"], "time": found["time"]}
        for role in ("timestamp", "time", "date"):
            if role in found:
                return {"timestamp": found[role]}
        if header and plain(header[0]) in INDEX_TITLES:
            return {"timestamp": [0]}
        raise missing_column(["timestamp"], header, place)


def _value_columns(titles: dict[int, str], roles: Mapping[str, object]) -> tuple[str, list[Column]]:
    """The layout's name and its columns of numbers, from the titles that have no role."""
    if clocks := _clocks(titles, dated="date" in roles and "time" not in roles):
        return "one row a day", [Column(position, "", clock=clock) for position, clock in clocks.items()]
    meaning = measures(titles.values())
    known = {position: one for position, title in titles.items() if (one := meaning[title])}
    numbered = len(known) < len(titles) and all(re.fullmatch(r"\w?\d+", title) for title in titles.values())
    if not numbered or ("meter" in roles and len(titles) < FEWEST_NUMBERED):  # P1 to P40 are not phases
        stated = [at for at, one in known.items() if one.usable and (len(titles[at]) > 1 or titles[at] in "VUIPQvuipq")]
        bare = [at for at, one in known.items() if one.phase and not one.quantity and one.statistic != "extreme"]
        bare = [at for at in bare if "meter" in roles or len(titles[at]) > 1]
        values = [position for position, title in titles.items() if rank(title, "value") is not None]
        if "type" in roles and values:
            return "one row a reading", [Column(position, "") for position in values]
        if not any(known[position].quantity == "voltage" for position in stated):
            stated += bare
        if stated:
            layout = "one column a phase" if any(known[position].phase for position in stated) else "long"
            return layout, [Column(position, titles[position]) for position in stated]
        if values:
            return "one row a reading", [Column(position, "") for position in values]
    return "one column a meter", [] if "meter" in roles else _meter_columns(titles)


def _clocks(titles: dict[int, str], *, dated: bool) -> dict[int, str]:
    """The time of day of each column, if the titles are times or number a day's intervals from 1."""
    written = {position: match for position, title in titles.items() if (match := CLOCK.fullmatch(title))}
    numbers = {position: int(match[1]) for position, title in titles.items() if (match := NUMBERED.fullmatch(title))}
    if len(written) >= FEWEST_CLOCKS:
        minutes = {position: 60 * int(match[1]) + int(match[2]) for position, match in written.items()}
        first, second, *_, last = minutes
        if minutes[last] == 0 and minutes[first] < minutes[second]:
            minutes[last] = DAY_MINUTES
    elif dated and len(numbers) in INTERVALS_A_DAY and sorted(numbers.values()) == list(range(1, len(numbers) + 1)):
        minutes = {position: number * DAY_MINUTES // len(numbers) for position, number in numbers.items()}
    else:
        return {}
    return {position: f"{minute // 60:02}:{minute % 60:02}" for position, minute in minutes.items()}


def _meter_columns(titles: dict[int, str]) -> list[Column]:
    """Read each title as a meter's id, which words such as ``L1 voltage`` may follow.

    A quantity is split off only if every title has one, and a bare phase only if the same id has another column.
    """
    split = {position: _id_and_words(title) for position, title in titles.items()}
    all_stated = all(words and (one := measure(words)) and one.quantity for _, words in split.values())
    count = Counter(meter for meter, _ in split.values())
    return [
        Column(position, words, meter)
        if all_stated or (count[meter] > 1 and re.fullmatch(r"(L[123][\W_]*){1,2}", words, re.IGNORECASE))
        else Column(position, "", titles[position])
        for position, (meter, words) in split.items()
    ]


def _id_and_words(title: str) -> tuple[str, str]:
    for gap in re.finditer(r"(?<=[^\W_])[\W_]+", title):
        words = title[gap.end() :]
        starts_as_id = re.match(r"\d(?![\d.:-])|([A-C]|[A-CR-TWY]{2})[\W_]", words, re.IGNORECASE)
        if not starts_as_id and (one := measure(words)) and (one.quantity or one.phase.startswith("L")):
            return title[: gap.start()], words
    return title, ""


def _unknown_columns(titles: dict[int, str], columns: list[Column]) -> dict[str, int]:
    stated = (measure(column.words) for column in columns)
    if not all(one and one.quantity not in ("", "voltage") for one in stated):
        return {}
    unknown = [position for position, title in titles.items() if measure(title) is None and not columns[0].meter]
    return {f"column {position + 1}": position for position in unknown[:MOST_UNKNOWN_COLUMNS]}
