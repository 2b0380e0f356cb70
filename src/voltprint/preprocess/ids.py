"""Match the ids of meters and the names of transformers between inputs that spell them differently."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from voltprint.model.notes import Note, NoteCode, counted, examples
from voltprint.model.readings import Samples

UNKNOWN_WORDS = re.compile(
    r"|tb[acd]|unk(nown)?|na|nan|nil|none|null|missing|blank|empty|pending|dummy|default|xxx+"
    r"|(un|not)(assigned|defined|specified|mapped|known|set|found|available|applicable|recorded)|no(data|transformer)"
    r"|tobe(determined|confirmed|assigned)|unbekannt|desconocido|desconhecido|inconnu|sconosciuto|onbekend"
)
"""The words that say "not known", in lower case and without spaces or punctuation."""
FILLER = re.compile(r"(0+|9{2,}|-0*1|-9+)(?:[.,]0+)?")
"""Numbers that are typed into a field that may not stay empty."""
NEIGHBOURS = 3
"""A number belongs to a series that comes this close to it."""
OVERSIZED = 3
"""A filler with this many times the customers of the largest transformer is not one of them."""


def same_but_for_zeros(ids: Iterable[str], others: Iterable[str], what: str, notes: list[Note]) -> dict[str, str]:
    """Match ids that differ only in their leading zeros, which spreadsheets drop.

    Args:
        ids: The ids to look for.
        others: The ids of another input.
        what: What the ids are of, such as "meter", for the notes.
        notes: Gains a note on what was matched, and one on what was too ambiguous to match.

    Returns:
        For each of `ids` that is not in `others`, the one there with the same number, if no third id has that number.
    """
    ids, others = _distinct(ids), _distinct(others)
    if not any(name.isdecimal() for name in ids - others):
        return {}
    own, other = _by_number(ids), _by_number(others)
    apart = [(own[number], other[number]) for number in sorted(own.keys() & other) if not own[number] <= other[number]]
    matched = {min(mine): min(theirs) for mine, theirs in apart if len(mine) == len(theirs) == 1}
    if matched:
        first, second = min(matched.items())
        count = counted(len(matched), f"{what} id")
        notes.append(
            Note(f"Matched {count} with and without leading zeros, such as {first!r} and {second!r}.", NoteCode.JOINED)
        )
    if unclear := sorted(name for mine, theirs in apart for name in mine - theirs - matched.keys()):
        notes.append(
            Note(
                f"Did not match {what} {examples(unclear)}: several ids differ only in their leading zeros.",
                NoteCode.UNMATCHED,
            )
        )
    return matched


def rejoined(samples: Samples, recorded: Iterable[str], notes: list[Note]) -> Samples:
    """One meter for an id that some files have with its zeros and some without.

    Two ids are two meters if the records list both, or if they ever give different voltages for one time.
    """
    listed = _distinct(recorded)
    pairs = [sorted(ids, key=len) for ids in _by_number(samples.meter).values() if len(ids) == 2 and not ids <= listed]
    if not (fuller := {short: long for short, long in pairs if not short.startswith("0")}):
        return samples
    both = renamed(samples.take(np.isin(samples.meter, [*fuller, *fuller.values()])), fuller)
    volts = pd.Series(both.values["voltage"]).groupby([both.channel_of, both.instant_of])
    differ = (volts.max() > volts.min()).groupby(level=0).any()
    distinct = set(both.meter[differ.index[differ]])
    if same := {short: long for short, long in fuller.items() if long not in distinct}:
        count = counted(len(same), "meter")
        notes.append(
            Note(
                f"Joined the readings of {count} written with and without leading zeros: {examples(same)}.",
                NoteCode.JOINED,
            )
        )
    return renamed(samples, same)


def renamed(samples: Samples, names: Mapping[str, str]) -> Samples:
    """The samples with some meters under other ids. Channels that then have one name are one."""
    if not names:
        return samples
    keys = pd.MultiIndex.from_arrays([[names.get(own, own) for own in samples.meter], samples.channel])
    position, distinct = keys.factorize(sort=True)
    meter, channel = (distinct.get_level_values(level).to_numpy(object) for level in (0, 1))
    return replace(samples, meter=meter, channel=channel, channel_of=position.astype(np.int32)[samples.channel_of])


def says_unknown(name: str) -> bool:
    """Whether the name is a word such as ``TBD`` or ``n/a``, or only punctuation."""
    return bool(UNKNOWN_WORDS.fullmatch(_bare(name)))


def fillers(rows: pd.DataFrame) -> dict[str, bool]:
    """Find names such as ``0`` or ``9999`` that may stand for "not known", and say whether each is a real transformer.

    A name with a meter of its own is never in doubt. Another is real if it continues the numbering of the other
    transformers, and its records look like theirs.

    Args:
        rows: The records, with ``meter``, ``role``, ``transformer`` and ``phase``.
    """
    names = set(rows.transformer.unique()) - {""}
    if not (suspects := {name for name in names if FILLER.fullmatch(name)}):
        return {}
    metered = set(rows.transformer[rows.role != "customer"])
    suspects -= {name for name in suspects for own in metered & suspects if float(_number(own)) == float(_number(name))}
    others, customers = names - suspects, rows[rows.role == "customer"]
    size = customers.groupby("transformer").meter.nunique()
    phased = (customers.phase != "").groupby(customers.transformer).mean()
    usual = size.index.isin(others)

    def like_the_others(name: str) -> bool:
        oversized = size[name] > OVERSIZED * max(size[usual].to_numpy().max(initial=0), 10)
        alone_without_phases = size[name] >= 5 and phased[name] == 0 and phased[usual].median() > 0.5
        alone_without_meter = len(others) >= 5 and others <= metered
        return not (oversized or alone_without_phases or alone_without_meter)

    return {name: _in_series(name, others) and like_the_others(name) for name in sorted(suspects)}


def respellings(rows: pd.DataFrame) -> dict[str, str]:
    """For each name that is another spelling of a transformer, the one that most of its customers' records use."""
    if not (groups := [names for names in _alike(set(rows.transformer.unique()) - {""}).values() if len(names) > 1]):
        return {}
    headed = set(rows[rows.role == "head"].drop_duplicates("meter").transformer)
    customers = Counter(rows[rows.role == "customer"].drop_duplicates(["meter", "transformer"]).transformer)
    usual: dict[str, str] = {}
    for names in (own for group in groups for own in _apart_by_heads(group, headed)):
        commonest = max(names, key=lambda name: (customers[name], name in headed))
        usual |= {name: commonest for name in names if name != commonest}
    return usual


def commonest_spellings(names: pd.Series) -> dict[str, str]:
    """For each of the names of feeders or substations that is another spelling of one, the commonest."""
    counts = Counter(names[names != ""].dropna().tolist())
    usual = {name: max(group, key=counts.__getitem__) for group in _alike(counts).values() for name in group}
    return {name: own for name, own in usual.items() if name != own}


def as_recorded(names: Iterable[str], recorded: Collection[str]) -> dict[str, str]:
    """For each of another input's ``names``, the one of the ``recorded`` that it spells, or else itself."""
    alike = _alike(recorded)
    return {name: _nearest(name, alike.get(_essence(name), [])) for name in names}


def _distinct(ids: Iterable[str]) -> set[str]:
    return set(ids.tolist() if isinstance(ids, pd.Series) else ids)  # A series is slow to walk through.


def _by_number(ids: Iterable[str]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for name in ids:
        if name.isdecimal():
            groups[name.lstrip("0")].add(name)
    return groups


def _number(filler: str) -> str:
    return re.split("[.,]", filler)[0]


def _in_series(filler: str, others: set[str]) -> bool:
    """Whether a nearby number, or the next in an even series, is a name that is written in the same way."""
    if (digits := _number(filler)).startswith("-"):
        return False
    numbers = sorted({int(name) for name in others if name.isdecimal() and len(name) < 20})
    gaps = Counter(after - before for before, after in pairwise(numbers))
    steps = [*range(1, NEIGHBOURS + 1), *(gap for gap, count in gaps.items() if count >= max(len(numbers) / 2, 2))]
    near = (int(digits) + sign * step for step in steps for sign in (1, -1))
    width = len(digits) * digits.startswith("0")
    return any(f"{number:0{width}}{filler.removeprefix(digits)}" in others for number in near)


def _alike(names: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    alike = defaultdict(list)
    for name in sorted(names):
        alike[_essence(name)].append(name)
    return alike


def _nearest(name: str, spellings: Collection[str]) -> str:
    """The only one of the spellings, or the only one that has the name's zeros, or else the name."""
    nearest = [other for other in spellings if len(spellings) == 1 or _bare(other) == _bare(name)]
    return nearest[0] if len(nearest) == 1 else name


def _apart_by_heads(names: list[str], headed: set[str]) -> list[list[str]]:
    """Spellings with a head each are different transformers. Another goes with the only one that has its zeros."""
    if len(heads := headed.intersection(names)) < 2:
        return [names]
    groups = defaultdict(list)
    for name in names:
        groups[_nearest(name, heads)].append(name)
    return list(groups.values())


def _essence(name: str) -> tuple[str, ...]:
    """The name's words and numbers, without leading zeros. Punctuation only keeps two numbers apart."""
    pieces = re.split(r"(\d+)", unicodedata.normalize("NFKC", name))
    return tuple(piece.lstrip("0") if place % 2 else _bare(piece) for place, piece in enumerate(pieces))


def _bare(text: str) -> str:
    text = text.casefold()
    return text if text.isalnum() else "".join(sign for sign in text if unicodedata.category(sign)[0] not in "PZ")
