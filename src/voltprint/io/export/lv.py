"""A reconstruction as a ``Grid``."""

from dataclasses import replace
from math import sqrt

import numpy as np

from voltprint.data.circuit import ACROSS, BETWEEN_LEGS, LEGS, PAIRED, Phasors
from voltprint.data.errors import InputError
from voltprint.data.lv_model import LvModel, LvNetwork
from voltprint.data.nodes import node_names
from voltprint.data.wording import examples
from voltprint.io.export.grid import Bus, CentreTapped, Grid, Line, Load, Source
from voltprint.parameters.lv.flow import solve

NOMINAL_V = ((90, 150, 208.0), (190, 265, 400.0), (265, 305, 480.0))
"""For a range of voltages to neutral, the usual line-to-line rating."""
THREE_WIRE_V = (127, 150, 230.0)
"""The same for a network whose loads are mostly between two phases, which comes first."""
LEG_V, PRIMARY_V = 120, 12_470.0
"""A centre-tapped transformer's ratings. The readings do not show its primary's, so that is the commonest one."""


def lv_grid(model: LvModel, name: str, notes: list[str]) -> Grid:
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
    return solve(circuit, network.phase, source_v, network.power_va[..., None], 20, read).voltage[:, 0].astype(complex)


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
