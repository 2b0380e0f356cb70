"""A utility's own model conductor by conductor, MV and LV together, and the edits that can be made to it.

``Network`` holds sequence impedances, which cannot describe a single-phase lateral, a line's geometry or a
centre-tapped transformer. Here each element is its primitive admittance matrix, which can describe any of them.
``correct`` works on this view, whatever tool the model came from.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voltprint.model.network import Phasors
from voltprint.numerics.arrays import Floats

EARTH = 0
"""The number of the conductor that is earthed. Phases A, B and C are 1, 2 and 3, and a neutral of its own is 4."""
STANDARD_KVA = {
    "IEC": (10, 16, 25, 30, 50, 63, 80, 100, 125, 160, 200, 250, 315, 400, 500, 630, 800, 1000, 1250, 1600, 2000, 2500),
    "ANSI": (5, 10, 15, 25, 37.5, 50, 75, 100, 167, 250, 333, 500),
    "ANSI three-phase": (15, 30, 45, 75, 112.5, 150, 225, 300, 500, 750, 1000, 1500, 2000, 2500),
}
"""The usual ratings of distribution transformers."""


class Kind(StrEnum):
    """What an element is."""

    SOURCE = "source"
    LINE = "line"
    SWITCH = "switch"
    TRANSFORMER = "transformer"
    REGULATOR = "regulator"
    """A transformer whose tap a controller moves."""
    CAPACITOR = "capacitor"
    OTHER = "other"
    """Anything else with an admittance, such as a reactor. It is used as it is."""


class Terminal(NamedTuple):
    """One end of an element."""

    bus: str
    conductors: tuple[int, ...]
    """The conductor of that bus to which each of the element's own is joined."""


@dataclass(frozen=True)
class Nameplate:
    """What is known of a transformer besides its admittance. Its terminals are its windings."""

    kva: float
    phases: int
    rated_v: tuple[float, ...]
    """Of each winding: between phases if it has three, and otherwise across the winding."""
    delta: tuple[bool, ...]
    tap: float = 1.0
    """The turns of ``tap_winding`` over their nominal number."""
    tap_winding: int = 0
    tap_step: float = 0.025
    """Zero if it has no taps."""
    tap_range: tuple[float, float] = (0.9, 1.1)


@dataclass(frozen=True, eq=False)
class Element:
    """Anything with an admittance."""

    name: str
    """The user's id, after its class where the tool has classes, as in ``Line.L12``. No two are the same."""
    kind: Kind
    terminals: tuple[Terminal, ...]
    admittance: Phasors
    """In siemens when it is closed, for all its terminals' conductors in order, earthed ones included."""
    closed: bool = True
    """False if it is open at any terminal, or out of service."""
    emf: Phasors | None = None
    """A source's voltage with no load, for each conductor of its first terminal."""
    plate: Nameplate | None = None
    length_m: float = np.nan
    """NaN where the model gives a line's ohms for its whole length, and no real length."""
    conductor: str = ""
    """A line's entry in the library. Blank if it has ohms of its own."""
    rating_a: float = np.nan

    @cached_property
    def series(self) -> tuple[Floats, Phasors]:
        """The real incidence A and the impedance Z of its series part, whose admittance is Aᵀ Z⁻¹ A.

        A line has A = [1, -1]. A transformer's A holds its connection and turns. It is found as the leading
        eigenvectors of the admittance in per unit, beside which the magnetising branch is thousands of times smaller.
        """
        if self.plate is None:
            count = len(self.terminals[0].conductors)
            return np.hstack([np.eye(count), -np.eye(count)]), -np.linalg.inv(self.admittance[:count, count:])
        volts = self._by_winding(self.plate.rated_v)
        per_unit = self.admittance * np.outer(volts, volts)
        leading = np.linalg.eigh(per_unit.real - per_unit.imag)[1][:, -self.plate.phases * (len(self.terminals) - 1) :]
        return leading.T / volts * volts[0], np.linalg.inv(leading.T @ per_unit @ leading) * volts[0] ** 2

    def with_ohm(self, ohm: Phasors) -> "Element":
        """With another series impedance."""
        incidence, before = self.series
        change = incidence.T @ (np.linalg.inv(ohm) - np.linalg.inv(before)) @ incidence
        changed = replace(self, admittance=self.admittance + change)
        changed.__dict__["series"] = incidence, ohm
        return changed

    def scaled(self, resistance: float, reactance: float) -> "Element":
        """With its series R and X multiplied by these factors."""
        ohm = self.series[1]
        return self.with_ohm(resistance * ohm.real + 1j * reactance * ohm.imag)

    def at_tap(self, tap: float) -> "Element":
        """With its tapped winding at so many times the nominal turns."""
        assert self.plate is not None
        own = np.arange(len(self.terminals)) == self.plate.tap_winding
        ratio = self._by_winding(np.where(own, self.plate.tap / tap, 1))
        return replace(self, admittance=self.admittance * np.outer(ratio, ratio), plate=replace(self.plate, tap=tap))

    def _by_winding(self, values: Iterable[float]) -> Floats:
        return np.repeat(list(values), [len(terminal.conductors) for terminal in self.terminals])


@dataclass(frozen=True)
class Load:
    """A customer or a generator, which draws constant power in one or more equal parts."""

    name: str
    terminal: Terminal
    across: tuple[tuple[int, int], ...]
    """For each part, the two places in the terminal's conductors that it is between.

    A load to neutral on conductors (2, 0) has ((0, 1),). One on (1, 2, 3, 0) has ((0, 3), (1, 3), (2, 3)).
    """
    power_va: complex
    """As booked, for all its parts together. A generator's is negative."""


class Property(StrEnum):
    """What an edit changes."""

    CONNECTION = "connection"
    """The value is the new ``Terminal``, of an element or a load."""
    CLOSED = "closed"
    TAP = "tap"
    """The value is the new ``Nameplate.tap``."""
    KVA = "kva"
    """The new rating. The impedances stay the same in percent."""
    CONDUCTOR = "conductor"
    """The name of another entry in the library."""
    LENGTH = "length"
    """A factor on the length."""
    RESISTANCE = "resistance"
    """A factor on the series R of a transformer, or of a line with ohms of its own."""
    REACTANCE = "reactance"


class Edit(NamedTuple):
    """One change to an element or a load."""

    element: str
    property: Property
    value: Terminal | bool | float | str
    terminal: int = 0
    """Which terminal a new connection is for."""


@dataclass(frozen=True, eq=False)
class Multiphase:
    """A whole model."""

    elements: Mapping[str, Element]
    """By name."""
    loads: Mapping[str, Load]
    """By name, which has the same form as an element's and is none of theirs. Those out of service are left out."""
    places: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The coordinates of the buses that have them."""
    library: Mapping[str, Phasors] = field(default_factory=dict)
    """The series impedance of one metre of each conductor that a line can be given, in ohms."""

    def edited(self, edits: Iterable[Edit]) -> "Multiphase":
        """The model after these edits, made in order. A line's capacitance is left as it was."""
        elements, loads = dict(self.elements), dict(self.loads)
        for edit in edits:
            if edit.element in loads:
                assert isinstance(edit.value, Terminal)
                loads[edit.element] = replace(loads[edit.element], terminal=edit.value)
            else:
                elements[edit.element] = self._edited(elements[edit.element], edit)
        return replace(self, elements=elements, loads=loads)

    def _edited(self, element: Element, edit: Edit) -> Element:
        match edit.property, edit.value:
            case Property.CONNECTION, Terminal() as terminal:
                terminals = tuple(terminal if k == edit.terminal else own for k, own in enumerate(element.terminals))
                return replace(element, terminals=terminals)
            case Property.CLOSED, bool(closed):
                return replace(element, closed=closed)
            case Property.TAP, float(tap):
                return element.at_tap(tap)
            case Property.KVA, float(kva) if element.plate:
                admittance = element.admittance * kva / element.plate.kva
                return replace(element, admittance=admittance, plate=replace(element.plate, kva=kva))
            case Property.CONDUCTOR, str(name):
                return replace(element.with_ohm(self.library[name] * element.length_m), conductor=name)
            case Property.LENGTH, float(factor):
                return replace(element.scaled(factor, factor), length_m=element.length_m * factor)
            case Property.RESISTANCE, float(factor):
                return element.scaled(factor, 1)
            case Property.REACTANCE, float(factor):
                return element.scaled(1, factor)
        raise ValueError(f"{edit} does not suit a {element.kind}")


def plain_name(name: str) -> str:
    """An element's name without its class."""
    return name.split(".", 1)[-1]
