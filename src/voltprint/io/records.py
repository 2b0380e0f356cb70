"""Read tables that give each meter's transformer and phase: records, field checks and earlier assignments."""

import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from voltprint.data.errors import InputError
from voltprint.data.readings import CHANNELS, LINE_CHANNELS
from voltprint.data.records import INSTALLATION, KEY, UPSTREAM, Records
from voltprint.data.spelling import UNNAMED_PHASE, Spelling
from voltprint.data.transformer_names import fillers, respellings, says_unknown
from voltprint.data.wording import counted, examples
from voltprint.io.aliases import plain
from voltprint.io.cells import Coded, blank_if_missing, refuse, texts
from voltprint.io.layouts.phases import channel_label
from voltprint.io.phases import read_phases
from voltprint.io.sources import Source, load
from voltprint.io.table import Layout, Table
from voltprint.io.verified import latest_checks, read_verified

LAYOUT = Layout(
    required=("meter",),
    optional=("transformer", *UPSTREAM, "phase", "role", "channel", "verified", *INSTALLATION),
    keeps_all=True,
)
ROLE_WORDS = {
    "customer": """consumer house household home residential domestic commercial industrial business prosumer load
        kunde haushalt client cliente klant""",
    "head": """transformer trafo tx dt distribution_transformer lv secondary lv_side lv_head feeder_head balance
        supervisor supervision totaliser totalizer""",
    "primary": "hv mv hv_side mv_side transformer_primary",
    "source": "slack infeed grid feeder_source",
}
ROLES = {word: role for role, words in ROLE_WORDS.items() for word in (role, *words.split())}
CHANNEL_ON = dict(zip(("A", "B", "C", "AB", "BC", "CA"), (*CHANNELS[1:], *LINE_CHANNELS), strict=True))
RATIO = re.compile(r"([\d.,]+) ?[AV]?(?: ?[/:] ?([\d.,]+) ?[AV]?)?")
THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read_records(
    source: Source,
    notes: list[str],
    what: str = "meters",
    columns: Mapping[str, str] | None = None,
    *,
    exact_names: bool = False,
) -> Records:
    """The source's rows, sorted, with exact repeats merged. Rows that contradict each other are refused.

    ``exact_names`` is for transformer names that must match another input's: only an ordinary blank is changed.
    A phase with a generated name is then its letter, and otherwise a blank.
    """
    table = load(source, what, replace(LAYOUT, columns=columns or {}), notes)
    original, titles = table.whole()
    if set(titles) == {"meter"}:
        raise InputError(
            f"{table.name}: missing column 'transformer' or 'phase'; found {examples(map(str, original), 8)}; "
            "name it with --column TITLE=transformer"
        )
    (phase, phases), (channel, channels) = _phases(table, notes, exact_names), _channels(table, notes)
    cells = {
        "meter": texts(table, "meter"),
        "channel": channel,
        "role": _roles(table),
        "transformer": _transformers(table, titles, notes),
        "phase": phase,
        "verified": read_verified(table),
        "multiplier": _ratios(table, "multiplier"),
        "voltage_multiplier": _ratios(table, "voltage_multiplier"),
        "service_point": texts(table, "service_point").map(blank_if_missing),
        **{column: place_names(table, column) for column in UPSTREAM},
    }
    rows = pd.DataFrame({name: own.rows() for name, own in cells.items()}, dtype=str)
    filled = (rows != "").any(axis=1)
    if not filled.any():
        raise InputError(f"{table.name}: has a header but no meters")
    rows = rows.replace({"role": {"": "customer"}})
    rows = rows.assign(transformer=_known_transformers(table.name, rows, notes, exact_names))
    if not exact_names:
        rows = rows.assign(transformer=_in_one_spelling(table.name, rows, notes))
        # The readings of a meter with one line channel have a blank channel.
        lone = rows.groupby("meter", sort=False).channel.transform("nunique") == 1
        rows = rows.assign(channel=rows.channel.mask(lone & rows.channel.isin(LINE_CHANNELS), ""))
    rows = rows.assign(verified=latest_checks(rows))
    _check(table, rows[filled].drop_duplicates())
    return Records(table.name, rows, original, titles, Spelling(phases, channels))


def place_names(table: Table, column: str) -> Coded:
    """A column of feeders or substations, blank where the cell says that it is not known."""
    return texts(table, column).map(lambda text: "" if says_unknown(text) else blank_if_missing(text))


def _transformers(table: Table, titles: dict[str, str], notes: list[str]) -> Coded:
    """The transformers or, for want of them, the substations, whose title then stands for theirs."""
    column = "substation" if "substation" in titles and "transformer" not in titles else "transformer"
    if column == "substation":
        titles["transformer"] = titles[column]
        notes.append(f"{table.name}: has no transformer column, so took {titles[column]!r} as the transformer.")
    return texts(table, column)


def _known_transformers(name: str, rows: pd.DataFrame, notes: list[str], exact_names: bool) -> pd.Series:
    """The transformers, blank where the cell is a placeholder."""
    names = [text for text in rows.transformer.unique() if text]
    words = [text for text in names if not blank_if_missing(text) or (says_unknown(text) and not exact_names)]
    passes = {} if exact_names else fillers(rows[~rows.transformer.isin(words)])
    marks = sorted([*words, *(text for text, real in passes.items() if not real)])
    if (marked := rows.transformer.isin(marks)).any():
        notes.append(f"{name}: took transformer {examples(marks)} as blank in {counted(marked.sum(), 'row')}.")
    if kept := [text for text, real in passes.items() if real]:
        notes.append(
            f"{name}: took {examples(kept)} as a real transformer, as it fits the others' numbers; "
            "if it stands for an unknown one, leave those cells blank."
        )
    return rows.transformer.mask(marked, "")


def _in_one_spelling(name: str, rows: pd.DataFrame, notes: list[str]) -> pd.Series:
    if not (usual := respellings(rows)):
        return rows.transformer
    other, own = min(usual.items())
    notes.append(
        f"{name}: joined the spellings of {counted(len(set(usual.values())), 'transformer')}, "
        f"such as {examples([other])} for {examples([own])}."
    )
    return rows.transformer.map(lambda text: usual.get(text, text))


def _phases(table: Table, notes: list[str], unnamed: bool) -> tuple[Coded, dict[str, str]]:
    """A generated name from an earlier result is blank, unless the ``unnamed`` are wanted too."""
    cells = texts(table, "phase").map(
        lambda text: text.removeprefix(UNNAMED_PHASE) * (unnamed or not text.startswith(UNNAMED_PHASE))
    )
    return read_phases(table, "phase", cells, notes)


def _channels(table: Table, notes: list[str]) -> tuple[Coded, dict[str, str]]:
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


def _check(table: Table, rows: pd.DataFrame) -> None:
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
            raise table.error(wrong.idxmax(), cause.format(examples([rows.meter[wrong.idxmax()]])))
