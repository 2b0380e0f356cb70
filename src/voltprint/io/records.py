"""Read tables that give each meter's transformer and phase: records, field checks and earlier assignments."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from voltprint.io.readings.measures import channel_label
from voltprint.io.tables.cells import Coded, blank_if_missing, refuse, texts
from voltprint.io.tables.sources import Source, load
from voltprint.io.tables.table import Layout, Table
from voltprint.io.tables.timestamps import parse_dates
from voltprint.io.tables.titles import PHASE_SETS, plain
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import CHANNELS, LINE_CHANNELS
from voltprint.model.records import IN_NETWORK, INSTALLATION, KEY, UPSTREAM, Records
from voltprint.model.supply import PAIRS, THREE_PHASE, UNNAMED_PHASE, Spelling, joined, names_in
from voltprint.preprocess.ids import fillers, respellings, says_unknown

PHASE_NAME_SETS = (*PHASE_SETS, ("RED", "YELLOW", "BLUE"), ("RED", "WHITE", "BLUE"), ("BROWN", "BLACK", "GREY"))
ALL_THREE = re.compile(r"(3|THREE|TRI|POLY)(P|PH|PHASES?|F|~|Φ|Ø)|TRI|TRIPHASÉ|TRIF[AÁ]SIC[OA]|TRIFASE|DREIPHASIG")
ANY_ONE = re.compile(
    r"(1|SINGLE|MONO|SPLIT)(P|PH|PHASE|F|~|Φ|Ø)|SINGLE|MONO|MONOPHASÉ|MONOF[AÁ]SIC[OA]|MONOFASE|EINPHASIG"
)
ANY_TWO = re.compile(r"(2|TWO|BI)(P|PH|PHASES?|F|~|Φ|Ø)|BI|BIPHASÉ|BIF[AÁ]SIC[OA]|BIFASE|ZWEIPHASIG")
MOST_WITHOUT_A_TWO = 12
"""A column with more entries than this, all of them 1 or 3, probably counts phases and does not name them."""


YES = "yes"
NOT_VERIFIED = re.compile(r"|no|n|false|f|0|0\.0|nein|non|nee|não|falsch|faux|falso|0+[-./]0+[-./]0+[ 0:]*")
VERIFIED = re.compile(
    r"yes|y|true|t|x|1|1\.0|ok|verified|checked|ja|j|oui|s[iíì]m?|wahr|vrai|[✓✔]|(\d+[-./]\d+[-./]\d+).*"
)
"""A date may have a remark after it."""
ORDERS = ("dmy", "mdy")


LAYOUT = Layout(
    required=("meter",),
    optional=("transformer", *UPSTREAM, "phase", "role", "channel", "verified", *INSTALLATION, *IN_NETWORK),
    keeps_all=True,
)
ROLE_WORDS = {
    "customer": """consumer house household home residential domestic commercial industrial business prosumer load
        generator producer mv_customer mv_generator kunde haushalt client cliente klant""",
    "head": """transformer trafo tx dt distribution_transformer lv secondary lv_side lv_head feeder_head balance
        supervisor supervision totaliser totalizer""",
    "primary": "hv mv hv_side mv_side transformer_primary",
    "source": "slack infeed grid feeder_source busbar",
}
ROLES = {word: role for role, words in ROLE_WORDS.items() for word in (role, *words.split())}
CHANNEL_ON = dict(zip(("A", "B", "C", "AB", "BC", "CA"), (*CHANNELS[1:], *LINE_CHANNELS), strict=True))
RATIO = re.compile(r"([\d.,]+) ?[AV]?(?: ?[/:] ?([\d.,]+) ?[AV]?)?")
THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read_records(
    source: Source,
    notes: list[Note],
    what: str = "meters",
    columns: Mapping[str, str] | None = None,
    *,
    exact_names: bool = False,
) -> Records:
    """Read a table that gives each meter's transformer and phase.

    Args:
        source: A file or a frame.
        notes: Receives what was assumed, joined or taken as blank.
        what: The kind of table, such as ``meters`` or ``labels``. It picks a sheet or archive member, and names a
            frame.
        columns: The user's names for unusual titles, from ``--column``.
        exact_names: Keep transformer names as they are written, because they must match another input's. Only an
            ordinary blank such as ``n/a`` is then changed. A generated phase name such as ``unnamed A`` is read as its
            letter, where otherwise it is blank.

    Raises:
        InputError: The table has no meters or no column but the meter's, a cell cannot be understood, or two rows for
            one meter contradict each other.
    """
    table = load(source, what, replace(LAYOUT, columns=columns or {}), notes)
    original, titles = table.whole()
    if set(titles) == {"meter"}:
        raise InputError(
            f"{table.name}: missing column 'transformer' or 'phase'; found {examples(map(str, original), 8)}; "
            "name it with --column TITLE=transformer",
            ErrorCode.MISSING_COLUMN,
        )
    (phase, phases), (channel, channels) = _phases(table, notes, exact_names), _channels(table, notes)
    cells = {
        "meter": texts(table, "meter"),
        "channel": channel,
        "role": _roles(table),
        "transformer": _transformers(table, titles, notes),
        "phase": phase,
        "verified": _read_verified(table),
        "multiplier": _ratios(table, "multiplier"),
        "voltage_multiplier": _ratios(table, "voltage_multiplier"),
        "service_point": texts(table, "service_point").map(blank_if_missing),
        **{column: place_names(table, column) for column in UPSTREAM},
        **{column: texts(table, column).map(blank_if_missing) for column in IN_NETWORK},
    }
    rows = pd.DataFrame({name: own.rows() for name, own in cells.items()}, dtype=str)
    filled = (rows != "").any(axis=1)
    if not filled.any():
        raise InputError(f"{table.name}: has a header but no meters", ErrorCode.NOT_ENOUGH_DATA)
    rows = rows.replace({"role": {"": "customer"}})
    rows = rows.assign(transformer=_known_transformers(table.name, rows, notes, exact_names))
    if not exact_names:
        rows = rows.assign(transformer=_in_one_spelling(table.name, rows, notes))
        # The readings of a meter with one line channel have a blank channel.
        lone = rows.groupby("meter", sort=False).channel.transform("nunique") == 1
        rows = rows.assign(channel=rows.channel.mask(lone & rows.channel.isin(LINE_CHANNELS), ""))
    rows = rows.assign(verified=_latest_checks(rows))
    _refuse_contradictions(table, rows[filled].drop_duplicates())
    return Records(table.name, rows, original, titles, Spelling(phases, channels))


def read_phases(table: Table, column: str, cells: Coded, notes: list[Note]) -> tuple[Coded, dict[str, str]]:
    """Read a column of phases, which may use any one set of names, such as L1/L2/L3 or R/Y/B.

    Args:
        table: The table, which numbers the rows in a message.
        column: What to call the column.
        cells: Its text.
        notes: Receives the set that was assumed, where several fit.

    Returns:
        The cells as A, B, C, one of ``PAIRS``, ABC or blank; and the user's word for each of those.

    Raises:
        InputError: A cell is no phase, the column mixes two sets, or its digits may be counts of phases.
    """
    cells = cells.map(lambda text: "" if stated_count(text) in (1, 2) else blank_if_missing(text))
    counts = Counter({text: int(n) for text, n in zip(cells.values, np.bincount(cells.codes), strict=False) if n})
    written = [text for text, _ in counts.most_common() if text]
    if not written:
        return cells.map(lambda _: ""), {}
    unknown = cells.where(lambda text: text and not any(_meaning(text, names) for names in PHASE_NAME_SETS))
    refuse(table, column, cells, unknown, "is not one, two or all of A/B/C, L1/L2/L3, 1/2/3, R/S/T, R/Y/B or R/W/B")
    fitting = [names for names in PHASE_NAME_SETS if all(_meaning(text, names) for text in written)]
    if not fitting:
        main = max(PHASE_NAME_SETS, key=lambda names: sum(counts[text] for text in written if _meaning(text, names)))
        other = cells.where(lambda text: text and not _meaning(text, main))
        refuse(
            table,
            column,
            cells,
            other,
            f"is among others written {'/'.join(main)}; write them all one way",
            ErrorCode.CONTRADICTION,
        )
    names = PHASE_NAME_SETS[2] if PHASE_NAME_SETS[2] in fitting else fitting[0]
    meanings = {text: _meaning(text, names) for text in written}
    if names[0] == "1" and set(written) <= {"1", "3"} and counts["1"] + counts["3"] > MOST_WITHOUT_A_TWO:
        raise InputError(
            f"{table.name}: {column} is only ever {' or '.join(sorted(written))}, so it may count phases and not name "
            "them; write L1, L2, L3 or 3ph, or leave the column out with --column TITLE=ignore",
            ErrorCode.AMBIGUOUS,
        )
    if len(fitting) > 1 and set(meanings.values()) != {THREE_PHASE} and set(map(_core, written)) != {"A"}:
        notes.append(
            Note(f"{table.name}: took {column} {examples(written)} as written {'/'.join(names)}.", NoteCode.ASSUMED)
        )
    return cells.map(lambda text: meanings.get(text, "")), _words(meanings, names)


def stated_count(text: str) -> int:
    """The number of phases in a word such as ``1ph`` or ``three phase``; zero for any other text."""
    core = _core(text)
    return next((count for count, words in enumerate((ANY_ONE, ANY_TWO, ALL_THREE), 1) if words.fullmatch(core)), 0)


def place_names(table: Table, column: str) -> Coded:
    """A column of feeders or substations, blank where the cell says that it is not known."""
    return texts(table, column).map(lambda text: "" if says_unknown(text) else blank_if_missing(text))


def _transformers(table: Table, titles: dict[str, str], notes: list[Note]) -> Coded:
    """The transformers or, for want of them, the substations, whose title then stands for theirs."""
    column = "substation" if "substation" in titles and "transformer" not in titles else "transformer"
    if column == "substation":
        titles["transformer"] = titles[column]
        notes.append(
            Note(
                f"{table.name}: has no transformer column, so took {titles[column]!r} as the transformer.",
                NoteCode.ASSUMED,
            )
        )
    return texts(table, column)


def _known_transformers(name: str, rows: pd.DataFrame, notes: list[Note], exact_names: bool) -> pd.Series:
    """The transformers, blank where the cell is a placeholder."""
    names = [text for text in rows.transformer.unique() if text]
    words = [text for text in names if not blank_if_missing(text) or (says_unknown(text) and not exact_names)]
    passes = {} if exact_names else fillers(rows[~rows.transformer.isin(words)])
    marks = sorted([*words, *(text for text, real in passes.items() if not real)])
    if (marked := rows.transformer.isin(marks)).any():
        notes.append(
            Note(
                f"{name}: took transformer {examples(marks)} as blank in {counted(marked.sum(), 'row')}.",
                NoteCode.ASSUMED,
            )
        )
    if kept := [text for text, real in passes.items() if real]:
        notes.append(
            Note(
                f"{name}: took {examples(kept)} as a real transformer, as it fits the others' numbers; "
                "if it stands for an unknown one, leave those cells blank.",
                NoteCode.DOUBTFUL_INPUT,
            )
        )
    return rows.transformer.mask(marked, "")


def _in_one_spelling(name: str, rows: pd.DataFrame, notes: list[Note]) -> pd.Series:
    if not (usual := respellings(rows)):
        return rows.transformer
    other, own = min(usual.items())
    notes.append(
        Note(
            f"{name}: joined the spellings of {counted(len(set(usual.values())), 'transformer')}, "
            f"such as {examples([other])} for {examples([own])}.",
            NoteCode.JOINED,
        )
    )
    return rows.transformer.map(lambda text: usual.get(text, text))


def _phases(table: Table, notes: list[Note], unnamed: bool) -> tuple[Coded, dict[str, str]]:
    """A generated name from an earlier result is blank, unless the ``unnamed`` are wanted too."""
    cells = texts(table, "phase").map(
        lambda text: text.removeprefix(UNNAMED_PHASE) * (unnamed or not text.startswith(UNNAMED_PHASE))
    )
    return read_phases(table, "phase", cells, notes)


def _channels(table: Table, notes: list[Note]) -> tuple[Coded, dict[str, str]]:
    cells, words = read_phases(table, "channel", texts(table, "channel").map(channel_label), notes)
    names = {channel: words[phase] for phase, channel in CHANNEL_ON.items() if phase in words}
    return cells.map(lambda phase: CHANNEL_ON.get(phase, "")), names


def _roles(table: Table) -> Coded:
    cells = texts(table, "role").map(blank_if_missing)
    cells = cells.map(lambda text: ROLES.get(plain(text).removesuffix("_meter"), text))
    unknown = cells.where(lambda text: text and text not in ROLE_WORDS)
    refuse(table, "role", cells, unknown, f"is not {', '.join(ROLE_WORDS)} or blank")
    return cells


def _ratios(table: Table, column: str) -> Coded:
    """Each multiplier in one spelling; blank for one."""
    cells = texts(table, column).map(blank_if_missing)
    wrong = cells.where(lambda text: text and not _ratio(text))
    refuse(table, column, cells, wrong, "is not a number above zero with no thousands mark, or a ratio such as 200/5")
    return cells.map(lambda text: repr(ratio) if (ratio := _ratio(text)) not in (0, 1) else "")


def _ratio(text: str) -> float:
    """Zero for text that is not plainly a ratio."""
    match = RATIO.fullmatch(text)
    if not match or any(
        THOUSANDS.fullmatch(part) and ("," in part or part.endswith("00")) for part in match.groups("")
    ):
        return 0
    try:
        above, below = (float(part.replace(",", ".")) for part in match.groups("1"))
        return above / below
    except (ValueError, ZeroDivisionError):
        return 0


def _read_verified(table: Table) -> Coded:
    """The day of the check as ``YYYY-MM-DD``; ``yes`` for a check with no readable day; otherwise blank."""
    cells = texts(table, "verified").map(lambda text: blank_if_missing(text).casefold())
    days = _possible_days([text for text in cells.values if not NOT_VERIFIED.fullmatch(text)])
    unclear = cells.where(lambda text: text in days and not days[text] and not VERIFIED.fullmatch(text))
    refuse(table, "verified", cells, unclear, "is not yes, no, a date or blank")
    numeric = [own for own in days.values() if own.keys() & ORDERS]
    orders = [order for order in ORDERS if all(order in own for own in numeric)] or ORDERS

    def written(text: str) -> str:
        if text not in days:
            return ""
        # An old check is trusted less than a new one, so the earlier of two possible days is the safe one.
        readings = [day for order, day in days[text].items() if order in (*orders, "any")]
        return min(readings, default=YES)

    return cells.map(written)


def _possible_days(cells: list[str]) -> dict[str, dict[str, str]]:
    """Each cell's day in each order. There is none if its year could be first or last, as in 25-03-04."""
    without_remark = [match[1] or "" if (match := VERIFIED.fullmatch(text)) else "" for text in cells]
    whole, start = parse_dates(cells), parse_dates(without_remark)
    days = {text: whole.possible_days(at) or start.possible_days(at) for at, text in enumerate(cells)}
    return {text: {} if "ymd" in own and "-" in text[:3] else own for text, own in days.items()}


def _latest_checks(rows: pd.DataFrame) -> pd.Series:
    """The ``verified`` column, in which rows that differ only in the day of their check all have the latest."""
    checked = rows[rows.verified != ""]
    dated = checked.verified.mask(checked.verified == YES, "")
    same = [checked[name] for name in checked if name != "verified"]
    latest = dated.sort_values().groupby(same).transform("last")
    return latest.mask(latest == "", YES).reindex(rows.index, fill_value="")


def _refuse_contradictions(table: Table, rows: pd.DataFrame) -> None:
    meters = rows.groupby("meter")
    faults = {
        "meter is blank": rows.meter == "",
        "meter {} is listed again with different entries": rows.duplicated(KEY),
        **{
            f"meter {{}} is listed again with a different {name}": rows[name] != meters[name].transform("first")
            for name in ("role", *INSTALLATION)
        },
        "head meter {} has no transformer": (rows.role == "head") & (rows.transformer == ""),
    }
    for cause, wrong in faults.items():
        if wrong.any():
            code = ErrorCode.CONTRADICTION if "listed again" in cause else ErrorCode.BAD_VALUE
            raise table.error(wrong.idxmax(), cause.format(examples([rows.meter[wrong.idxmax()]])), code)


def _core(text: str) -> str:
    """In capitals, without punctuation or the word for phase."""
    bare = re.sub(r"^(PHASE|FASE)S\b|\b(AND|TO)\b|[\s,;/+&_\N{EN DASH}-]|\.0?$", "", normalize("NFKC", text).upper())
    return re.sub(r"^(PHASE|FASE|PH)(?=.)|(?:(?<=^[A-Z])|(?<=^[A-Z]{2}))PHASE$", "", bare)


def _meaning(text: str, names: Sequence[str]) -> str:
    """The phase, pair or ABC; blank if the text is not written with these names. A final neutral is passed over."""
    if stated_count(text) == len(THREE_PHASE):
        return THREE_PHASE
    core = re.sub(r"(?<=\d)(?=\d)", "L" * text.upper().startswith("L"), _core(text))  # as in L12
    found = re.findall("|".join(names), core)
    if "".join(found) not in (core, core.removesuffix("N")):
        return ""
    return next(
        (phase for phase in (*THREE_PHASE, *PAIRS, THREE_PHASE) if sorted(found) == sorted(names_in(phase, names))), ""
    )


def _words(meanings: dict[str, str], names: Sequence[str]) -> dict[str, str]:
    """Each phase's and pair's commonest spelling. One that is never written follows the pattern of another."""
    words = {phase: text for text, phase in reversed(meanings.items())}
    if not (colours := len(names[0]) > 2):
        words |= {
            phase: text.upper() for phase, text in words.items() if re.fullmatch(f"({'|'.join(names)})+", text.upper())
        }
    one, two = (next((words[phase] for phase in kind if phase in words), "") for kind in (THREE_PHASE, PAIRS))
    written = _written(one, 1, names) or _written(two, 2, names)
    name = written[1] if written else ""
    cased = list(map(str.lower if name.islower() else str.title if colours and name.istitle() else str.upper, names))
    for phase in (*THREE_PHASE, *PAIRS):
        words.setdefault(phase, _like(two if phase in PAIRS else one, names_in(phase, cased), names))
    return {THREE_PHASE: ("/" if colours else "").join(names), **words}


def _written(sample: str, count: int, names: Sequence[str]) -> re.Match[str] | None:
    """Find where ``count`` of the ``names`` stand together in the sample. Each is a group of the match."""
    together = r"[\W_]*".join([f"({'|'.join(names)})"] * count)
    return re.search(rf"(?<![^\W_]){together}(?=N?\b)", sample, re.IGNORECASE)


def _like(sample: str, wanted: Sequence[str], names: Sequence[str]) -> str:
    """The ``wanted`` names, written in the pattern of the sample."""
    if not (found := _written(sample, len(wanted), names)):
        return joined(wanted)
    return (
        sample[: found.start()] + sample[found.end(1) : found.start(len(wanted))].join(wanted) + sample[found.end() :]
    )
