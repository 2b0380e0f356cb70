"""Turn edits to a model into the changes that an engineer would make to its OpenDSS files."""

from collections.abc import Sequence
from functools import cached_property
from math import pi, prod

import numpy as np

from voltprint.io.network.opendss_circuit import METRES, REACTANCES, Circuit
from voltprint.io.network.opendss_definition import CODES, LAYOUTS, MATRICES, SEQUENCE_OHMS, Definition
from voltprint.io.network.opendss_files import Patch
from voltprint.io.network.opendss_script import Script
from voltprint.io.network.opendss_switches import Switches
from voltprint.io.network.opendss_syntax import Word, is_yes
from voltprint.io.network.user_model import Wording
from voltprint.model.multiphase import EARTH, Edit, Element, Kind, Load, Multiphase, Property, Terminal
from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Floats

DIGITS = 4
EXACT_DIGITS = 7
"""For taps and ratings, which are chosen and not estimated. One step of a regulator is 1.00625."""
TOLERANCE = 0.01
"""How far an admittance may be from what was meant, once the numbers are rounded."""
FACTORS = (Property.LENGTH, Property.RESISTANCE, Property.REACTANCE)
BY_SEQUENCE = (*SEQUENCE_OHMS, "c1", "c0", "b1", "b0", "switch")
BY_MATRIX = (*MATRICES, "cmatrix")


class Editor:
    """Works out the changes to one model's files."""

    def __init__(self, script: Script, circuit: Circuit) -> None:
        self.script, self.circuit, self.model = script, circuit, circuit.multiphase

    @cached_property
    def switches(self) -> Switches:
        return Switches(self.script, self.circuit)

    def wording(self, edit: Edit) -> Wording:
        return _Change(self, edit.element, [edit]).wordings[0]

    def patches(self, edits: Sequence[Edit]) -> list[Patch]:
        """Where a statement gains both words and a line after it, the words come first."""
        by_element: dict[str, list[Edit]] = {}
        for edit in edits:
            by_element.setdefault(edit.element, []).append(edit)
        patches = [patch for name, own in by_element.items() for patch in _Change(self, name, own).patches()]
        return sorted(patches, key=lambda patch: patch.text[:1] in "\r\n")

    def check(self, edits: Sequence[Edit], found: Multiphase) -> None:
        """Refuse a model that was read again if any element is not as these edits meant it to be."""
        meant = self.model.edited(edits)
        wrong = [name for name, load in meant.loads.items() if not _same_place(load, found.loads.get(name))]
        wrong += [name for name, one in meant.elements.items() if not _same(one, found.elements.get(name))]
        if wrong:
            where = self.script.place(wrong[0].lower())
            raise InputError(f"{where}: is written in a way that cannot be edited safely", ErrorCode.BAD_NETWORK)


def _nodes(terminals: Sequence[Terminal]) -> list[tuple[str, int] | None]:
    return [None if node == EARTH else (bus.lower(), node) for bus, nodes in terminals for node in nodes]


def _same_place(meant: Load, found: Load | None) -> bool:
    return found is not None and _nodes([meant.terminal]) == _nodes([found.terminal])


def _same(meant: Element, found: Element | None) -> bool:
    if meant.kind is Kind.OTHER or found is None:
        return found is not None
    if _nodes(meant.terminals) != _nodes(found.terminals):
        return False
    if meant.kind in (Kind.REGULATOR, Kind.CAPACITOR):
        return True  # their controls may answer the edits
    count = len(meant.terminals[0].conductors)
    series = np.s_[:, :] if meant.plate else np.s_[:count, count:]  # a line's capacitance may follow its length
    apart = abs(meant.admittance - found.admittance)[series].max()
    return meant.closed == found.closed and bool(apart <= TOLERANCE * abs(meant.admittance).max())


def written(number: float, digits: int = DIGITS) -> str:
    """With so many significant digits, and no exponent or trailing zero."""
    return np.format_float_positional(number, precision=digits, fractional=False, trim="-")


class _Change:
    """All the edits to one element, folded so that each value is written once."""

    def __init__(self, editor: Editor, name: str, edits: list[Edit]) -> None:
        self.circuit, self.key = editor.circuit, name.lower()
        self.before = editor.model.elements.get(name) or editor.model.loads[name]
        self.plate = self.before.plate if isinstance(self.before, Element) else None
        self.text = Definition(editor.script, self.key, len(self.plate.rated_v) if self.plate else 0)
        self.values = self.circuit.values.get(self.key, {})
        self.wordings: list[Wording] = []
        self.elsewhere: list[Patch] = []
        self.unit, self.lost_units = self.circuit.units.get(self.key, "none"), False
        if any(edit.property is Property.CONDUCTOR for edit in edits):
            last = max(k for k, edit in enumerate(edits) if edit.property is Property.CONDUCTOR)
            edits = [edit for k, edit in enumerate(edits) if k > last or edit.property not in FACTORS[1:]]
        final = {(edit.property, edit.terminal): edit.value for edit in edits}
        factors = {
            p: prod(float(e.value) for e in edits if e.property is p and isinstance(e.value, float)) for p in FACTORS
        }
        for (what, terminal), value in final.items():
            match what, value, self.before:
                case Property.CONNECTION, Terminal() as place, _:
                    self._connect(terminal, place)
                case Property.CLOSED, bool(closed), Element() as element:
                    self._move(editor.switches, element, closed)
                case Property.TAP, float(tap), Element() if self.plate:
                    self._tap(tap, self.plate.tap_winding)
                case Property.KVA, float(kva), Element() if self.plate:
                    self._rating(kva / self.plate.kva)
                case Property.CONDUCTOR, str(code), Element() as line if code in editor.model.library:
                    factors[Property.LENGTH] *= self._conductor(line, code)
                case (Property.RESISTANCE | Property.REACTANCE, float(), Element()) if self.plate:
                    self._windings(what is Property.RESISTANCE, factors[what])
                case _, float(), Element() if what in FACTORS and "length" in self.values:
                    pass
                case _:
                    raise ValueError(f"{what}={value!r} does not suit {name}")
        if "length" in self.values:
            self._line(editor.model, edits, factors)

    def patches(self) -> list[Patch]:
        return self.text.patches() + self.elsewhere

    def _connect(self, end: int, place: Terminal) -> None:
        before = self.before.terminals[end] if isinstance(self.before, Element) else self.before.terminal
        slot = f"bus{end}" if self.plate else f"bus{end + 1}"
        source = self.text.source(slot)
        said = source.word.text if source and source.word else _bus(before, 0, self._phases)
        bus = said.partition(".")[0] if place.bus.lower() == before.bus.lower() else place.bus
        after = _bus(Terminal(bus, place.conductors), said.count("."), self._phases)
        self.text.set(slot, after, f"wdg={end + 1} bus" if self.plate else slot)
        self.wordings.append(Wording(f"wdg={end + 1} bus" if self.plate else slot, said, after))

    @property
    def _phases(self) -> int:
        if isinstance(self.before, Load):
            return len(self.before.across)
        return self.plate.phases if self.plate else len(self.before.terminals[0].conductors)

    def _move(self, switches: Switches, element: Element, closed: bool) -> None:
        if closed == element.closed:
            self.wordings.append(Wording("state", *["closed" if closed else "open"] * 2))
        else:
            wording, self.elsewhere = switches.move(self.text, closed)
            self.wordings.append(wording)

    def _tap(self, tap: float, winding: int) -> None:
        text = written(tap, EXACT_DIGITS)
        self.text.set(f"tap{winding}", text, f"wdg={winding + 1} tap")
        self.wordings.append(Wording("tap", self.values[f"tap{winding}"], float(text)))

    def _scale(self, slot: str, factor: float, digits: int = DIGITS) -> None:
        """Multiply one number, whether or not the script gives it."""
        word, source = self.text.word(slot), self.text.source(slot)
        name = source.setting.name if word and source else slot
        before = word and word.number
        before = self.values[slot] * (2 if name == "%loadloss" else 1) if before is None else before
        after = written(before * factor, digits)
        if float(after) != before and factor != 1:
            self.text.set(slot, after, slot)
            self.lost_units |= not word and slot in SEQUENCE_OHMS
        self.wordings.append(Wording(name, before, float(after)))

    def _scale_windings(self, name: str, factor: float, digits: int = DIGITS) -> None:
        """Multiply a value of every winding. If any is not the transformer's own, all are written as one array."""
        slots = [f"{name}{k}" for k in range(self.text.windings)]
        if all(map(self.text.word, slots)):
            for slot in slots:
                self._scale(slot, factor, digits)
        else:
            after = [written(self.values[slot] * factor, digits) for slot in slots]
            self.text.add(f"{name}s=[{' '.join(after)}]", *slots)
            self.wordings.append(Wording(f"{name}s", self.values[slots[0]], float(after[0])))

    def _rating(self, factor: float) -> None:
        # One winding's kva also sets the others', so an earlier one has no effect, but should not be left to mislead.
        for slot in ("kva0", "normhkva", "emerghkva"):
            for source in self.text.sources.get(slot, []):
                number = source.word and source.word.number
                if (
                    source.word
                    and number
                    and number == self.values.get(slot, number)
                    and self.text.is_own(slot, source)
                ):
                    digits = EXACT_DIGITS if slot == "kva0" else DIGITS
                    self.text.replace(source.setting.step, source.word.inner, written(number * factor, digits))
        self._scale_windings("kva", factor, EXACT_DIGITS)

    def _windings(self, is_resistance: bool, factor: float) -> None:
        if is_resistance:
            self._scale_windings("%r", factor)
        else:
            for slot in REACTANCES[: 1 if self.text.windings == 2 else 3]:
                self._scale(slot, factor)

    def _impedance_from(self) -> str:
        """The last property that settles how a line's impedance is given."""
        names = (*BY_SEQUENCE, *BY_MATRIX, *CODES, *LAYOUTS, "like")
        given = [s.name for s in self.text.history if s.name in names and (s.name != "switch" or is_yes(s.value))]
        return given[-1] if given else "r1"

    def _conductor(self, line: Element, code: str) -> float:
        """Give a line another code or geometry. The result is the factor on its length, if its unit must change."""
        kind, _, name = code.partition(".")
        wanted, given = "linecode" if kind.lower() == "linecode" else "geometry", self._impedance_from()
        setting = self.text.sources[given][-1].setting if given in CODES and self.text.word(given) else None
        label = setting and setting.written and setting.written.name
        defined = max(
            (s.step for s in self.text.script.history[code.lower()] if s.name == "named"), key=lambda s: s.order
        )
        if setting and setting.step.order > defined.order and (given == wanted or label):
            self.text.set(given, name, given)
            if label and given != wanted:
                self.text.replace(setting.step, label, wanted)
        else:
            self.text.add(f"{wanted}={name}", given, *SEQUENCE_OHMS, after=defined)
            self.text.remove(*CODES, *SEQUENCE_OHMS, "c1", "c0", *BY_MATRIX)  # the engine would mix them with the code
            self.lost_units = True
        self.wordings.append(Wording(wanted, line.conductor.partition(".")[2], name))
        own, theirs = self.unit, self.circuit.units[code.lower()]
        if own != theirs and not self.circuit.values.get(code.lower(), {}).get("own_units", True):
            self.unit, self.lost_units = theirs, True
            return METRES[own] / METRES[theirs]
        self.lost_units |= own != theirs and not self.values["own_units"]
        return 1.0

    def _line(self, model: Multiphase, edits: list[Edit], factors: dict[Property, float]) -> None:
        assert isinstance(self.before, Element)
        asked = {edit.property for edit in edits}
        if Property.LENGTH in asked or factors[Property.LENGTH] != 1:
            self._scale("length", factors[Property.LENGTH])
        parts = {"rx"[k]: factors[what] for k, what in enumerate(FACTORS[1:]) if what in asked}
        given = "linecode" if Property.CONDUCTOR in asked else self._impedance_from()
        if parts and given in BY_SEQUENCE:
            for part, factor in parts.items():
                self._scale(f"{part}1", factor)
                if self._phases > 1 or self.text.word(f"{part}0"):
                    self._scale(f"{part}0", factor)
        elif parts and given in BY_MATRIX and all(self._entries(part) for part in parts):
            for part, factor in parts.items():
                self._scale_matrix(part, factor)
        elif parts:
            after = Multiphase({self.before.name: self.before}, {}, library=model.library).edited(edits)
            self._own_matrices(after.elements[self.before.name], factors[Property.LENGTH], parts)
        if self.lost_units and self.unit != "none":
            self.text.add(f"units={self.unit}", "units")  # the engine forgets them whenever ohms are given

    def _entries(self, part: str) -> list[Word]:
        word = self.text.word(f"{part}matrix")
        return word.items if word and all(item.number is not None for item in word.items) else []

    def _scale_matrix(self, part: str, factor: float) -> None:
        slot, entries = f"{part}matrix", self._entries(part)
        numbers = [entry.number or 0.0 for entry in entries]
        for entry, number in zip(entries, numbers, strict=True):
            self.text.replace(self.text.sources[slot][-1].setting.step, entry, written(number * factor))
        self.wordings.append(Wording(slot, numbers[0], float(written(numbers[0] * factor))))

    def _own_matrices(self, after: Element, longer: float, parts: dict[str, float]) -> None:
        """Give a line matrices of its own, in place of a code that it shares."""
        assert isinstance(self.before, Element)
        count, length = self._phases, self.values["length"]
        ohm = after.series[1] / (length * longer)
        siemens = 2 * (self.before.admittance[:count, :count] + self.before.admittance[:count, count:]).imag / length
        nanofarad = np.round(1e9 * siemens / (2 * pi * self.circuit.frequency_hz), 9)
        matrices = {"r": ohm.real, "x": ohm.imag, "c": nanofarad}
        words = " ".join(f"{part}matrix=[{_triangle(matrix)}]" for part, matrix in matrices.items())
        self.text.add(words, *SEQUENCE_OHMS, *BY_MATRIX, "like")
        self.lost_units = True
        for part, factor in parts.items():
            first = matrices[part][0, 0]
            self.wordings.append(Wording(f"{part}matrix", float(written(first / factor)), float(written(first))))


def _triangle(matrix: Floats) -> str:
    return " | ".join(" ".join(map(written, row[: k + 1])) for k, row in enumerate(matrix))


def _bus(terminal: Terminal, least: int, phases: int) -> str:
    """A bus with at least so many of its nodes, and all up to the last that is not the engine's default."""
    usual = [k + 1 if k < phases else EARTH for k in range(len(terminal.conductors))]
    unusual = [
        k + 1 for k, (node, default) in enumerate(zip(terminal.conductors, usual, strict=True)) if node != default
    ]
    count = max(least, phases, *unusual) if unusual else least
    return ".".join([terminal.bus, *map(str, terminal.conductors[:count])])
