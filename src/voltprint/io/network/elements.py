"""A network in the terms that every export format shares."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from math import isclose, sqrt

import numpy as np
import pandas as pd

from voltprint.impedance.lv_flow import lv_power_flow
from voltprint.impedance.mv_model import FeederModel
from voltprint.model.network import ACROSS, BETWEEN_LEGS, LEGS, PAIRED, LvModel, LvNetwork, Phasors, node_names
from voltprint.model.notes import InputError, Note, examples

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
    notes: list[Note]


def unique_names(elements: list[Element], spell: Callable[[str], str] = str) -> dict[Element, str]:
    """Each id and channel as `spell` writes them, numbered where two elements of a kind would share a name.

    An id that needs no change always keeps its name.
    """
    wanted = {one: spell(f"{one.id}_{one.channel}" if one.channel else one.id) for one in elements}
    owners: dict[tuple[str, str], Element] = {}
    for one in sorted(elements, key=lambda one: wanted[one] != one.id):
        owners.setdefault((one.kind, wanted[one]), one)
    names, numbers = dict(wanted), {key: count(2) for key in owners}
    for one, stem in wanted.items():
        while owners.setdefault((one.kind, names[one]), one) is not one:
            names[one] = f"{stem}_{next(numbers[one.kind, stem])}"
    return names


def name_table(names: dict[Element, str]) -> pd.DataFrame:
    rows = [(one.kind, one.id, one.channel, name) for one, name in names.items()]
    return pd.DataFrame(rows, columns=["kind", "id", "channel", "name"])


def mv_grid(model: FeederModel) -> Grid:
    """The feeder with its fitted values and last taps. A bus has the id of the branch that feeds it."""
    feeder, peak, values = model.feeder, model.peak, model.fitted.estimates.value.T.tolist()
    root = Bus("source", feeder.nominal_v)
    source = Source("source", root, (peak.source_v / sqrt(3),) * 3)
    ends = [Bus(name, feeder.nominal_v) for name in feeder.name[: feeder.lines]]
    starts = [root if parent < 0 else ends[parent] for parent in feeder.parent]
    grid = Grid([root, *ends], [source])
    for start, end, (r, x, _, _) in zip(starts, ends, values, strict=False):
        ohm = end.solvable(complex(r, x))
        grid.lines.append(Line(end.id, start, end, ohm, ohm))
    for number, tap in enumerate(model.fitted.taps.last.tolist()):
        branch = feeder.lines + number
        name, hv, (r, x, g, b) = feeder.name[branch], starts[branch], values[branch]
        kva, hv_v, lv = float(feeder.kva[number]), float(feeder.hv_v[number]), Bus(name, float(feeder.lv_v[number]))
        z_pu = hv.solvable(complex(r, x)) * 1e3 * kva / (hv_v * (1 + tap / 100)) ** 2
        position, step = _tap(tap, float(feeder.tap_step_percent[number]))
        grid.buses.append(lv)
        grid.transformers.append(Transformer(name, hv, lv, kva, hv_v, z_pu, position, step))
        if g or b:
            grid.shunts.append(Shunt(name, hv, complex(g, -b)))
        grid.loads.append(Load(name, source, lv, complex(*peak.power_va[:, number])))
    return grid


def _tap(percent: float, step: float) -> tuple[int, float]:
    """A whole position and its step. A tap between the booked steps becomes one step of its own size."""
    if step > 0 and isclose(round(percent / step) * step, percent, abs_tol=1e-9):
        return round(percent / step), step
    return int(np.sign(percent)), abs(percent)


NOMINAL_V = ((90, 150, 208.0), (190, 265, 400.0), (265, 305, 480.0))
"""For a range of voltages to neutral, the usual line-to-line rating."""
THREE_WIRE_V = (127, 150, 230.0)
"""The same for a network whose loads are mostly between two phases, which comes first."""
LEG_V, PRIMARY_V = 120, 12_470.0
"""A centre-tapped transformer's ratings. The readings do not show its primary's, so that is the commonest one."""


def lv_grid(model: LvModel, name: str, notes: list[Note]) -> Grid:
    """Every network, each with a source of its own. `name` is what to call the model in an error."""
    if not model.networks:
        raise InputError(f"{name}: holds no cables to export, as no transformer's impedances could be found")
    networks = [_without_blanks(one, name) for one in model.networks]
    grid = _grid(networks)
    if grid.centre_tapped:
        grid = replace(grid, without_centre_taps=_grid([_two_wire(one) for one in networks]))
    if blank := [one.transformer for one in model.networks if not np.isfinite(one.power_va).all()]:
        notes.append(f"Some watts or vars at the peak of {examples(blank)} are unknown, and were written as zero.")
    if plain := [one.transformer for one in model.networks if not np.nan_to_num(one.circuit.loop_ohm[1]).any()]:
        notes.append(f"The cables of {examples(plain)} have resistance only, as their reactance is unknown.")
    return grid


def _without_blanks(network: LvNetwork, name: str) -> LvNetwork:
    circuit, known = network.circuit, network.source_v > 0
    if not known.any():
        cause = f"has no voltage for the source of transformer {network.transformer!r}"
        raise InputError(f"{name}: {cause}; run reconstruct again")
    ohm, share = np.nan_to_num(circuit.loop_ohm), np.nan_to_num(circuit.neutral_share)
    return replace(
        network,
        circuit=replace(circuit, loop_ohm=ohm, neutral_share=share),
        source_v=np.where(known, network.source_v, network.source_v[known].mean()),
        power_va=np.nan_to_num(network.power_va),
    )


def _grid(networks: list[LvNetwork]) -> Grid:
    grid = Grid()
    for network in networks:
        circuit = network.circuit
        source, root = (_add_centre_tap if circuit.split_phase else _add_source)(grid, network)
        ends = [replace(root, id=f"{network.transformer} {node}") for node in node_names(circuit, network.meter)]
        grid.buses.extend(ends)
        for end, parent, ohm in zip(ends, circuit.parent, circuit.loop_ohm.T, strict=True):
            loop, mutual = complex(*ohm), complex(*ohm * circuit.neutral_share)
            start = root if parent < 0 else ends[parent]
            grid.lines.append(Line(end.id, start, end, end.solvable(loop - mutual), end.solvable(loop + 2 * mutual)))
        to_neutral = _to_neutral_va(network) if PAIRED[network.phase].any() and not circuit.split_phase else None
        for row, phase in enumerate(network.phase.tolist()):
            place, power = ends[circuit.end[row]], complex(*network.power_va[:, row])
            each = tuple(to_neutral[row].tolist()) if to_neutral is not None and PAIRED[phase] else ()
            grid.loads.append(Load(network.meter[row], source, place, power, phase, each, channel=network.channel[row]))
    return grid


def _add_source(grid: Grid, network: LvNetwork) -> tuple[Source, Bus]:
    usual_v, ratings = float(network.source_v.mean()), [THREE_WIRE_V] * int(PAIRED[network.phase].mean() > 0.5)
    nominal_v = next((rated for low, high, rated in (*ratings, *NOMINAL_V) if low <= usual_v < high), usual_v * sqrt(3))
    root = Bus(network.transformer, nominal_v)
    source = Source(network.transformer, root, tuple(network.source_v.tolist()), network.circuit.rotation)
    if network.source_deg is not None:
        source = replace(source, phase_deg=tuple(network.source_deg.tolist()))
    grid.buses.append(root)
    grid.sources.append(source)
    return source, root


def _add_centre_tap(grid: Grid, network: LvNetwork) -> tuple[Source, Bus]:
    """The transformer, and a source on its primary that gives the legs their voltage."""
    name, pu = network.transformer, float(network.source_v[list(LEGS)].mean()) / LEG_V
    primary, root = Bus(f"{name} primary", PRIMARY_V), Bus(name, LEG_V * sqrt(3), phases=2)
    source = Source(name, primary, (pu * PRIMARY_V / sqrt(3),) * 3)
    grid.buses.extend([primary, root])
    grid.sources.append(source)
    grid.centre_tapped.append(CentreTapped(name, primary, root, network.primary))
    return source, root


def _solved_v(network: LvNetwork, across: int) -> Phasors:
    """The voltage across one connection at each channel's meter, with the source balanced."""
    circuit = network.circuit
    level = network.source_v[list(LEGS)] if circuit.split_phase else network.source_v
    source_v, read = level.mean() * np.abs(circuit.phasors)[:, None], np.full(len(network.phase), across)
    return (
        lv_power_flow(circuit, network.phase, source_v, network.power_va[..., None], 20, read)
        .voltage[:, 0]
        .astype(complex)
    )


def _to_neutral_va(network: LvNetwork) -> Phasors:
    """The power from each phase to neutral that draws the same currents as each channel: (channels, 3)."""
    each = ACROSS[network.phase] * np.column_stack([_solved_v(network, phase) for phase in range(3)])
    return (network.power_va[0] + 1j * network.power_va[1])[:, None] * each / each.sum(axis=1, keepdims=True)


def _two_wire(network: LvNetwork) -> LvNetwork:
    """A split-phase network as one phase and a neutral that have the voltage between its legs. Others stay as they are.

    A leg's current drops as much between the legs as half of it would if drawn through both.
    """
    circuit = network.circuit
    if not circuit.split_phase:
        return network
    first, second = (_solved_v(network, leg) for leg in LEGS)
    own = np.select([network.phase == BETWEEN_LEGS, network.phase == LEGS[0]], [first - second, 2 * first], -2 * second)
    power = (network.power_va[0] + 1j * network.power_va[1]) * (first - second) / own
    loop_ohm = 2 * (1 - circuit.neutral_share[:, None]) * circuit.loop_ohm
    return replace(
        network,
        circuit=replace(circuit, loop_ohm=loop_ohm, neutral_share=np.zeros(2), rotation=1, split_phase=False),
        phase=np.zeros_like(network.phase),
        source_v=np.full(3, network.source_v[list(LEGS)].sum()),
        power_va=np.stack([power.real, power.imag]),
    )
