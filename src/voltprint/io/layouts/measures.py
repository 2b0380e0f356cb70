"""What a title such as ``PHASE_A_INST._VOLTAGE (V)``, ``Ia`` or ``1-0:32.7.0`` says that its numbers are."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations

from voltprint.data.spelling import joined
from voltprint.io import aliases
from voltprint.io.aliases import UNIT_WORDS, UNITS, plain

PHASES = {label.lower() for labels in aliases.PHASE_SETS for label in labels}
TERMINALS = {joined(pair): pair for labels in aliases.PHASE_SETS for pair in permutations(labels, 2)}
"""For each label of a channel between two terminals, those of the terminals."""
PAIR_WORDS = {f"<{label}>": label for label in TERMINALS}
"""The word that stands for each in a title, and that no title can hold by itself."""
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


@dataclass(frozen=True)
class Measure:
    """A blank field is one that the title does not state."""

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
        """Whether a voltage or a power can be had from it."""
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


def key(quantity: str, flow: str = "", form: str = "") -> str:
    """The name in ``Samples.values`` of a quantity in one direction and form."""
    return " ".join(filter(None, ({"p": "p_kw", "q": "q_kvar"}.get(quantity, quantity), flow, form)))


def measures(titles: Iterable[str]) -> dict[str, Measure | None]:
    """Each title's measure. The A of ``current_a`` and the W of ``P_W`` are units unless a phase B is beside them."""
    found = {title: measure(title) for title in titles}
    lettered = {one.quantity for one in found.values() if one and one.phase == "B"}
    bracketed = any(re.search(r"[(\[]B[)\]]", title) for title in found)
    for title, one in found.items():
        if one and one.quantity in lettered and (bracketed or not re.search(r"[(\[][AW][)\]]", title)):
            found[title] = measure(title, lettered=True)
    return found


def measure(title: str, *, lettered: bool = False) -> Measure | None:
    """What the title states; None if any word of it is unknown, or contradicts another."""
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
    """Two terminals as one word. Other than as in ``L1-L2`` they may be anything, so only a voltage has them."""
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
