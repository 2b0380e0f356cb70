"""What a title, a channel or a file's name says that its numbers are."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise, permutations
from pathlib import PurePath

import numpy as np
import pandas as pd

from voltprint.io.tables import titles as aliases
from voltprint.io.tables.archives import Part
from voltprint.io.tables.cells import Coded, blank_if_missing, refuse, texts
from voltprint.io.tables.sources import Source
from voltprint.io.tables.table import Table
from voltprint.io.tables.titles import PHASE_SETS, UNIT_WORDS, UNITS, plain
from voltprint.model.notes import ErrorCode, InputError, examples
from voltprint.model.readings import CHANNELS, LINE_CHANNELS
from voltprint.model.supply import joined

PHASES = {label.lower() for labels in aliases.PHASE_SETS for label in labels}
TERMINALS = {joined(pair): pair for labels in aliases.PHASE_SETS for pair in permutations(labels, 2)}
"""For each label of a channel between two terminals, those of the terminals."""
PAIR_WORDS = {f"<{label}>": label for label in TERMINALS}
"""The word that replaces each such label while a title is read. The brackets keep it apart from real words."""
MEANINGS = {
    kind: {word: meaning for meaning, words in meanings.items() for word in words.split()}
    for kind, meanings in aliases.WORDS.items()
}
KNOWN = {*PHASES, *PAIR_WORDS, *UNIT_WORDS, *(word for words in MEANINGS.values() for word in words)}
OBIS = re.compile(r"(?<![\d.])(?:1[-.]\d[:.])?(\d{1,2})\.(\d{1,2})\.0(?:[.*]255)?(?![\d.])")
SIGNED = re.compile(r"(?<![^\W_])(?:([APQR])([+-])|([+-])([APQR]))(?![^\W_])")
WORD_AND_PHASE = re.compile(r"(.*?)(l[123]|[123abcrstyw])n?")
VOLTAGE_WORDS = ("v", "kv", *aliases.WORDS["quantity"]["voltage"].split())
TWO_TERMINALS = re.compile(
    rf"(?<=_)({'|'.join(VOLTAGE_WORDS)}|)(?:l([123])([123])|(l?[123]|[abcrstyw])(?:_|_to_|)(l?[123]|[abcrstyw]))(?=_)"
)
NAMES = {
    "p": "active power",
    "q": "reactive power",
    "s": "apparent power",
    "power_factor": "power factor",
}
FORMS = ("", "interval", "energy", "register")
"""In order of preference."""
USUAL_UNITS = {"p": "kW", "q": "kvar", "s": "kVA", "current": "A", "angle": "deg"}


UNNAMED_SHEET = re.compile(r"(sheet|tabelle|feuil|hoja|foglio|folha|planilha|blad|arkusz) ?\d*|data|readings", re.I)


ALL_CHANNELS = tuple(sorted((*CHANNELS, *LINE_CHANNELS)))
CHANNEL_OF = {"": ""} | {label: own for labels in PHASE_SETS for label, own in zip(labels, CHANNELS[1:], strict=True)}
LINE_OF = {
    joined(order): line
    for labels in PHASE_SETS
    for pair, line in zip(pairwise((*labels, labels[0])), LINE_CHANNELS, strict=True)
    for order in (pair, pair[::-1])
}
WHOLE_METER = {"total", "sum", *("".join(labels).lower() for labels in PHASE_SETS)}


@dataclass(frozen=True)
class Measure:
    """The quantity, phase and unit that a title states. A field that it does not state is blank."""

    quantity: str = ""
    phase: str = ""
    """In the title's spelling; one of ``TERMINALS`` if it is between two."""
    flow: str = ""
    statistic: str = ""
    form: str = ""
    """Blank for a rate; ``interval`` or ``register`` for an energy, or ``energy`` where it could be either."""
    unit: str = ""

    @property
    def usable(self) -> bool:
        """Whether a voltage or a power can be worked out from it."""
        return self.quantity not in ("", "s") and self.statistic != "extreme"

    @property
    def scale(self) -> float:
        """The size of its unit in ours."""
        return UNITS[self.unit][2] if self.unit else 1

    @property
    def taken_unit(self) -> str:
        """The unit, or the one that is assumed."""
        return self.unit or USUAL_UNITS.get(self.quantity, "") + ("h" if self.form else "")

    @property
    def key(self) -> str:
        """Its name in ``Samples.values``."""
        return key(self.quantity, self.flow, self.form)

    @property
    def rank(self) -> tuple[int, int]:
        """Of two measures of one thing, the lower is preferred."""
        return FORMS.index(self.form), ("mean", "", "snapshot").index(self.statistic)

    def __str__(self) -> str:
        name = NAMES.get(self.quantity, self.quantity)
        if self.form:
            name = name.replace("power", "energy") + {"interval": " per interval", "register": " register"}.get(
                self.form, ""
            )
        unit = f"({self.taken_unit})" if self.taken_unit else ""
        return " ".join(filter(None, (self.statistic, self.flow, name, self.phase, unit)))


def measures(titles: Iterable[str]) -> dict[str, Measure | None]:
    """Read the titles of one table together, each as ``measure`` does.

    The A of ``current_a`` and the W of ``P_W`` are units, unless another title has the same quantity on phase B.
    """
    found = {title: measure(title) for title in titles}
    lettered = {one.quantity for one in found.values() if one and one.phase == "B"}
    bracketed = any(re.search(r"[(\[]B[)\]]", title) for title in found)
    for title, one in found.items():
        if one and one.quantity in lettered and (bracketed or not re.search(r"[(\[][AW][)\]]", title)):
            found[title] = measure(title, lettered=True)
    return found


def measure(title: str, *, lettered: bool = False) -> Measure | None:
    """Read what a title states. The result is None if any word of it is unknown, or contradicts another.

    With ``lettered``, a lone A or W is a phase and not a unit.
    """
    words = _words(title)
    if words is None or not KNOWN.issuperset(words):
        return None
    stated = {kind: {known[word] for word in words if word in known} for kind, known in MEANINGS.items()}
    quantities = stated["quantity"]
    if quantities & {"q", "s"}:  # as in "reactive power"
        quantities -= {"p"}
    phases = [PAIR_WORDS.get(word, word) for word in words if word in PHASES or word in PAIR_WORDS]
    units = {UNIT_WORDS[word] for word in words if word in UNIT_WORDS and word not in PHASES}
    for letter, quantity in (("a", "current"), ("w", "p")):
        could_be_unit = letter in phases and not units and quantities <= {quantity}
        if could_be_unit and (len(phases) > 1 or not (lettered or "phase" in words or title.strip() in "Aa")):
            phases.remove(letter)
            units.add(letter.upper())
    if "kV" in units or "pu" in units:  # as in "V (kV)"
        units -= {"V"}
    measured = {UNITS[unit][0] for unit in units}
    quantities = measured if quantities == {"p"} and measured & {"q", "s"} else quantities | measured
    parts = [quantities, {phase.upper() for phase in phases}, stated["flow"], stated["statistic"], units]
    if any(len(part) > 1 for part in [*parts, stated["form"]]) or (not phases and {"n", "neutral"} & {*words}):
        return None
    quantity, phase, flow, statistic, unit = (next(iter(part), "") for part in parts)
    if quantity not in ("p", "q", "s"):
        return None if flow and quantity else Measure(quantity, phase, "", statistic, "", unit)
    energy = UNITS[unit][1] if unit else bool(stated["form"] or aliases.ENERGY_WORDS & {*words})
    if not flow and aliases.CONSUMPTION_WORDS & {*words} and "net" not in words:
        flow = "import"
    return Measure(quantity, phase, flow, statistic, next(iter(stated["form"]), "energy") if energy else "", unit)


def key(quantity: str, flow: str = "", form: str = "") -> str:
    """The name in ``Samples.values`` of a quantity in one direction and form."""
    return " ".join(filter(None, ({"p": "p_kw", "q": "q_kvar"}.get(quantity, quantity), flow, form)))


def stated_measure(name: str) -> str:
    """The words of a name such as ``power_kw_march`` that state a measure, if they do."""
    known = {*UNIT_WORDS, *MEANINGS["quantity"], *MEANINGS["flow"], *MEANINGS["form"]}
    words = " ".join(word for word in plain(name).split("_") if word in known and len(word) > 1)
    return words if (one := measure(words)) and one.usable else ""


def stem(source: Source) -> str:
    """The name of the sheet, member or file, without its ending. A frame has none."""
    if isinstance(source, pd.DataFrame):
        return ""
    part = Part.of(source)
    if part.sheet and not UNNAMED_SHEET.fullmatch(part.sheet):
        return part.sheet
    return PurePath(re.sub(r"\.gz$", "", part.member or part.path.name, flags=re.I)).stem


def channel_cells(table: Table, *, needed: bool) -> Coded:
    """Read each row's phase as the user spells it. It is blank for the whole meter, or if it is not ``needed``.

    Raises:
        InputError: A cell is not a phase or a pair of terminals.
    """
    column = "channel" if "channel" in table.data.column_names else "phase"
    if not needed:
        return Coded(np.array([""], object), np.zeros(len(table.data), np.int32))
    cells = texts(table, column).map(lambda text: text if (label := channel_label(text)) in LINE_OF else label)
    fix = f"if the column is something else, use --column {column}=type or =ignore"
    unknown = cells.where(lambda text: channel_label(text) not in CHANNEL_OF | LINE_OF)
    refuse(table, column, cells, unknown, f"is not a phase such as L1, A, R or L1-L2; {fix}")
    return cells


def channel_label(text: str) -> str:
    """The phase or the two terminals that a cell names; blank for the whole meter, and otherwise the text."""
    if not blank_if_missing(text) or plain(text) in WHOLE_METER:
        return ""
    one = measure(f"voltage {text}", lettered=True)
    if one and one.phase in LINE_OF and replace(one, unit=one.unit or "V") == Measure("voltage", one.phase, unit="V"):
        return one.phase
    one = measure(text, lettered=True)
    return one.phase if one and one.phase and not one.quantity else text


def spelling(written: set[str], voltages: set[str], name: str) -> tuple[dict[str, int], dict[str, str]]:
    """Settle which channel each of a source's labels means.

    Args:
        written: All the labels of phases, from its titles and its cells.
        voltages: Those of them that label a voltage.
        name: What to call the source in a message.

    Returns:
        Each label's place in ``ALL_CHANNELS``, and the user's word for each channel.

    Raises:
        InputError: B could be the second phase, as in A/B/C, or the third, as in R/Y/B.
    """
    labels = {text: channel_label(text) for text in written}
    letters = _terminals(labels.values())
    second, third = bool(letters & {"A", "C"}), bool(letters & {"R", "Y", "W"})
    if "B" in written and second == third:
        raise InputError(
            f"{name}: among phases {examples(sorted(written - {''}), 8)}, B could be the second (A/B/C) or the third "
            "(R/Y/B); write L1, L2 and L3, or name its column with --column TITLE=voltage_l2",
            ErrorCode.AMBIGUOUS,
        )
    ours = CHANNEL_OF | LINE_OF | {"B": "L2" if second else "L3"}
    used = (voltages & CHANNEL_OF.keys()) - {""} or _terminals(labels[text] for text in voltages) or letters
    sets = [own for own in PHASE_SETS if used and all(own[CHANNELS.index(ours[one]) - 1] == one for one in used)]
    names = dict(zip(CHANNELS[1:], sets[0], strict=True)) if sets else {}
    names |= {ours[labels[text]]: text for text in sorted(voltages) if labels[text] in LINE_OF}
    return {text: ALL_CHANNELS.index(ours[label]) for text, label in labels.items()}, names


def _words(title: str) -> list[str] | None:
    if code := OBIS.search(title):
        phase, quantity = divmod(int(code[1]), 20)
        what, how = aliases.OBIS_QUANTITIES.get(quantity), aliases.OBIS_PROCESSING.get(int(code[2]))
        if what is None or how is None or phase > 3:
            return None
        units = [word for word in plain(title).split("_") if word in UNIT_WORDS and word not in PHASES]
        watts = ["w"] if what.startswith("p ") and re.search(r"\bW\W*$", title) else []
        return [*what.split(), *how.split(), *([f"l{phase}"] if phase else []), *units, *watts]
    if "%" in title and "factor" not in title.lower() and "pf" not in title.lower():
        return None
    text = f"_{plain(re.sub('(?<=[a-z]{2})(?=[A-Z])', ' ', SIGNED.sub(_signed, title)))}_"
    for phrase, word in aliases.PHRASES.items():
        text = text.replace(f"_{phrase}_", f"_{word}_")
    words = [word for word in TWO_TERMINALS.sub(_pair, text).split("_") if word]
    powerless = not any(MEANINGS["quantity"].get(word) in ("p", "s") or word in MEANINGS["flow"] for word in words)
    return [part for word in words for part in (("v", "a") if word == "va" and powerless else _split(word))]


def _signed(match: re.Match[str]) -> str:
    """``A+`` and its kin, in words."""
    letter, sign = match[1] or match[4], match[2] or match[3]
    quantity = {"A": "energy", "P": "p", "Q": "q", "R": "q energy"}[letter]
    return f" {quantity} {'import' if sign == '+' else 'export'} "


def _pair(match: re.Match[str]) -> str:
    """Two terminals as one word. A pair such as ``AB`` or ``12`` may be anything, so it counts only in a voltage."""
    terminals = (f"L{match[2]}", f"L{match[3]}") if match[2] else (match[4].upper(), match[5].upper())
    label = joined(terminals)
    of_voltage = match[1] or any(word in VOLTAGE_WORDS for word in match.string.split("_"))
    is_id = label.isdecimal() and match.start() == 1 and not match[1]
    if label in TERMINALS and (label.startswith("L") or (of_voltage and not is_id)):
        return f"{match[1]}_<{label}>"
    return match[0]


def _split(word: str) -> tuple[str, ...]:
    """A word with a phase run on to it, as in ``ul1`` and ``van``, as two."""
    if word not in KNOWN and (match := WORD_AND_PHASE.fullmatch(word)) and (match[1] in KNOWN or match[2][0] == "l"):
        return tuple(filter(None, (match[1], match[2], "phase")))
    return (word,)


def _terminals(labels: Iterable[str]) -> set[str]:
    return {terminal for label in labels for terminal in TERMINALS.get(label, [label])} - {""}
