"""A grid in terms that every format shares. Voltages are line to line unless named otherwise."""

from dataclasses import dataclass, field, replace
from math import sqrt

from voltprint.data.circuit import ACROSS, PAIRED
from voltprint.data.wording import examples

FREQUENCY_HZ = 50
"""Every format wants one. It changes no result, as impedances are in ohms and lines have no capacitance."""
STIFF_VA = 1e12
"""The short-circuit power of a source, and of a branch that stands for no impedance."""
PHASES = "ABC"


@dataclass(frozen=True, eq=False)
class Element:
    """Elements are equal only to themselves, whatever their ids."""

    id: str
    channel: str = field(default="", kw_only=True)

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True, eq=False)
class Bus(Element):
    nominal_v: float
    """√3 times the voltage to neutral, also on a split-phase bus."""
    phases: int = 3
    """Two stands for the legs of a split-phase supply."""

    @property
    def least_ohm(self) -> float:
        return self.nominal_v**2 / STIFF_VA

    def solvable(self, ohm: complex) -> complex:
        """The impedance with a trace of reactance if it has none, as the tools divide by it."""
        return ohm if abs(ohm.imag) >= self.least_ohm else complex(ohm.real, self.least_ohm)


@dataclass(frozen=True, eq=False)
class Source(Element):
    bus: Bus
    phase_v: tuple[float, ...]
    """Each phase to neutral."""
    rotation: int = 1
    """1 if phase B lags A, and -1 if it leads."""
    phase_deg: tuple[float, ...] = (0, 120, -120)
    """How far each phase is from A, in the order of rotation."""

    @property
    def mean_pu(self) -> float:
        return sum(self.phase_v) / sqrt(3) / self.bus.nominal_v


@dataclass(frozen=True, eq=False)
class Line(Element):
    start: Bus
    end: Bus
    z1_ohm: complex
    z0_ohm: complex


@dataclass(frozen=True, eq=False)
class Transformer(Element):
    """Dyn11, rated at its LV bus's voltage, tapped on the HV side. Its magnetising branch is a ``Shunt``."""

    hv: Bus
    lv: Bus
    kva: float
    hv_v: float
    z_pu: complex
    """On the rating and the tapped HV voltage."""
    tap_position: int
    tap_step_percent: float

    @property
    def tap_limit(self) -> int:
        """The number of positions on each side of nominal."""
        return max(2, abs(self.tap_position))


@dataclass(frozen=True, eq=False)
class CentreTapped(Element):
    """A single-phase transformer with no impedance, whose secondary gives two legs and an earthed neutral."""

    hv: Bus
    lv: Bus
    connection: int
    """What its primary is across: a row of ``ACROSS``."""

    @property
    def kind(self) -> str:
        return "transformer"


@dataclass(frozen=True, eq=False)
class Shunt(Element):
    bus: Bus
    siemens: complex
    """For one phase. An inductive shunt has a negative imaginary part."""


@dataclass(frozen=True, eq=False)
class Load(Element):
    """Constant power, drawn through one connection or evenly from all three phases."""

    source: Source
    bus: Bus
    power_va: complex
    phase: int | None = None
    """A row of ``ACROSS``."""
    to_neutral_va: tuple[complex, ...] = ()
    """For a load between two phases: the power on each phase that draws the same currents from a balanced source."""

    @property
    def between_phases(self) -> bool:
        return self.phase is not None and bool(PAIRED[self.phase])

    @property
    def lagging_order_va(self) -> list[complex]:
        """The power from each phase to neutral, in a tool whose second phase always lags the first."""
        if self.phase is None:
            return [self.power_va / 3] * 3
        own = self.to_neutral_va or [self.power_va * bool(on) for on in ACROSS[self.phase]]
        return [own[phase * self.source.rotation % 3] for phase in range(3)]

    @property
    def lagging_order_pairs_va(self) -> list[complex]:
        """The power between such a tool's first and second phases, its second and third, and its third and first."""
        assert self.phase is not None
        return [self.power_va * (not ACROSS[self.phase, lacking * self.source.rotation % 3]) for lacking in (2, 0, 1)]


@dataclass(frozen=True)
class Grid:
    buses: list[Bus] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    transformers: list[Transformer] = field(default_factory=list)
    shunts: list[Shunt] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    centre_tapped: list[CentreTapped] = field(default_factory=list)
    without_centre_taps: "Grid | None" = None
    """The nearest equivalent for a tool that has no centre-tapped transformer, if this grid has any."""

    @property
    def elements(self) -> list[Element]:
        branches = [*self.lines, *self.transformers, *self.centre_tapped]
        return [*self.buses, *self.sources, *branches, *self.shunts, *self.loads]

    def with_source_for_each_phase(self) -> "Grid":
        """Each source three times, with a phase's letter as its channel."""
        return replace(self, sources=[replace(one, channel=letter) for one in self.sources for letter in PHASES])

    def in_three_phases(self, tool: str) -> tuple["Grid", list[str]]:
        """The grid, and what changes, in a tool that has no centre taps, and balanced sources that turn one way."""
        grid, notes = self.without_centre_taps or self, []
        if self.centre_tapped:
            notes.append(
                f"{tool} has no centre-tapped transformer, so each split-phase network, as at "
                f"{examples(one.id for one in self.centre_tapped)}, is a two-wire one on phase a at the voltage "
                "between its legs. That holds for 240 V meters, while a 120 V meter's own voltage is not in the model."
            )
        gap_v = max(abs(volts - sum(one.phase_v) / 3) for one in grid.sources for volts in one.phase_v)
        if gap_v >= 0.005:
            notes.append(
                f"A source in {tool} is balanced, so it has its three phases' mean voltage, "
                f"which is up to {gap_v:.2f} V from a phase's own."
            )
        if turned := [one.id for one in grid.sources if one.rotation < 0]:
            notes.append(f"Phase B leads A at {examples(turned)}, so there B is {tool}'s phase c, and C is its b.")
        return grid, notes


@dataclass(frozen=True)
class Written:
    """A grid in one format."""

    file_name: str
    text: str
    names: dict[Element, str]
    notes: list[str]
