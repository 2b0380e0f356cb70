"""What the exporters share: the part of a network that is written, its names, and what a format cannot hold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count
from math import isclose, pi, sqrt
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.impedance.corrected import CorrectedModel
from voltprint.impedance.lv_flow import lv_power_flow
from voltprint.model.equivalent import network_from
from voltprint.model.feeders import energised
from voltprint.model.network import ACROSS, BETWEEN_LEGS, LEGS, NO_ROW, PAIRED, Network, Phasors, elements, phasors
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples
from voltprint.model.supply import CONNECTIONS, PAIRS, THREE_PHASE
from voltprint.model.views import LEG_V, PHASE_V, LoadedCircuit, circuits_of, rated_v
from voltprint.numerics.arrays import Floats, Ints

STIFF_VA = 1e12
"""The short-circuit power of a source, and of a branch that stands for no impedance."""
KINDS = {
    "buses": "bus",
    "sources": "source",
    "lines": "line",
    "transformers": "transformer",
    "switches": "switch",
    "shunts": "shunt",
    "loads": "load",
}
"""The tables that are exported, and what ``names.csv`` calls their elements."""

Names: TypeAlias = dict[str, list[str]]
"""For each table of ``KINDS``, what another tool calls each row."""
Row: TypeAlias = Any
"""One element of a network's table, as ``itertuples`` gives it."""


@dataclass(frozen=True)
class Written:
    """A network in one format."""

    file_name: str
    text: str
    names: pd.DataFrame
    """The rows of ``names.csv``."""
    notes: list[Note]


def exportable(network: Network, name: str, notes: list[Note]) -> Network:
    """The part of a network that was fitted, with no unknown value left in it. `name` is its name in an error."""
    if network.sources.empty:
        cause = "holds no cables to export, as no transformer's impedances could be found"
        raise InputError(f"{name}: {cause}", ErrorCode.WRONG_RESULT)
    if len(dead := network.sources.id[network.sources.a_v.isna()]):
        cause = f"has no voltage for the source of transformer {dead.iloc[0]!r}; run reconstruct again"
        raise InputError(f"{name}: {cause}", ErrorCode.WRONG_RESULT)
    return _energised_part(network) if _is_balanced(network) else _without_blanks(network, notes)


def whole_network(model: CorrectedModel, notes: list[Note]) -> Network:
    """A corrected model with MV and LV together, as at its peak. `notes` gains the approximations."""
    network = network_from(model.multiphase, model.frequency_hz, notes)
    sources = network.sources.assign(time=model.peak_at)
    sources[PHASE_V] *= model.peak_level
    return _with_core_shunts(replace(network, sources=sources))


def _is_balanced(network: Network) -> bool:
    """Whether it is modelled in positive sequence alone, as an MV feeder is."""
    return bool((network.loads.phases == THREE_PHASE).all())


def _energised_part(network: Network) -> Network:
    """What the sources feed, with the open points within it. An open line is written as out of service."""
    (closed, own_transformers), node, lines = energised(network), network.node, network.lines
    transformers = network.transformers[own_transformers]
    ends = np.r_[network.sources.bus, lines.from_bus[closed], lines.to_bus[closed], transformers.hv_bus]
    at_mv = np.isin(node, node[ends])
    network = replace(network, lines=lines.assign(in_service=closed)).only(
        buses=at_mv | np.isin(node, node[transformers.lv_bus]),
        lines=at_mv[lines.from_bus] & at_mv[lines.to_bus],
        transformers=own_transformers,
        switches=(network.switches.other_bus != NO_ROW).to_numpy(),
        shunts=network.shunts.in_service.to_numpy() & at_mv[network.shunts.bus],
    )
    lines = network.lines
    return _with_core_shunts(replace(network, lines=lines.fillna({"r0_ohm": lines.r_ohm, "x0_ohm": lines.x_ohm})))


def _with_core_shunts(network: Network) -> Network:
    """Each transformer's G and B as a shunt, which every tool models alike."""
    transformers, core = network.transformers, ["g_siemens", "b_siemens"]
    cores = transformers.assign(bus=transformers.hv_bus)
    cores[core] = cores[core].mul((1 + cores.tap_percent / 100) ** -2, axis=0)
    shunts = pd.concat([elements("shunts", cores), network.shunts])
    return replace(
        network,
        transformers=transformers.assign(g_siemens=0.0, b_siemens=0.0),
        shunts=shunts[(shunts[core] != 0).any(axis=1)].reset_index(drop=True),
    )


def _without_blanks(network: Network, notes: list[Note]) -> Network:
    circuits = [one for _, one in circuits_of(network)]
    if blank := [one.transformer for one in circuits if not np.isfinite(one.power_va).all()]:
        text = f"Some watts or vars at the peak of {examples(blank)} are unknown, and were written as zero."
        notes.append(Note(text, NoteCode.ASSUMED))
    if plain := [one.transformer for one in circuits if not np.nan_to_num(one.circuit.loop_ohm[1]).any()]:
        text = f"The cables of {examples(plain)} have resistance only, as their reactance is unknown."
        notes.append(Note(text, NoteCode.ASSUMED))
    lines = network.lines.fillna(dict.fromkeys(("r_ohm", "x_ohm", "r0_ohm", "x0_ohm"), 0))
    return replace(network, lines=lines, loads=network.loads.fillna({"p_w": 0, "q_var": 0}))


def unique_names(network: Network, spell: Callable[[str], str] = str) -> Names:
    """Each element's id and channel as `spell` writes them, numbered where two of a kind would share a name.

    An id that needs no change always keeps its name.
    """
    return {table: _unique(network.tables[table], spell) for table in KINDS}


def _unique(table: pd.DataFrame, spell: Callable[[str], str]) -> list[str]:
    ids, channels = table.id.tolist(), table.get("channel", [""] * len(table))
    wanted = [spell(f"{id_}_{channel}" if channel else id_) for id_, channel in zip(ids, channels, strict=True)]
    owners: dict[str, int] = {}
    for row in sorted(range(len(ids)), key=lambda row: wanted[row] != ids[row]):
        owners.setdefault(wanted[row], row)
    names, numbers = list(wanted), {stem: count(2) for stem in owners}
    for row, stem in enumerate(wanted):
        while owners.setdefault(names[row], row) != row:
            names[row] = f"{stem}_{next(numbers[stem])}"
    return names


def name_table(network: Network, names: Names) -> pd.DataFrame:
    """Each element's ``kind``, its ``id`` and ``channel`` as the user gave them, and its ``name`` in the export."""
    parts = [
        pd.DataFrame({"kind": kind, "id": own.id, "channel": own.get("channel", ""), "name": names[table]})
        for table, kind in KINDS.items()
        if len(own := network.tables[table])
    ]
    return pd.concat(parts, ignore_index=True)


def least_ohm(nominal_v: Floats) -> Floats:
    """The trace of reactance that stands for none, since the tools divide by a branch's reactance."""
    return nominal_v**2 / STIFF_VA


def lines_for_export(network: Network) -> Iterable[Row]:
    """The lines, each with at least a trace of reactance.

    Each also has ``km``, its length or else one, and ``farad``, the capacitance that gives its charging.
    """
    lines = network.lines
    least = least_ohm(network.buses.nominal_v.to_numpy()[lines.to_bus])
    traces = {name: lines[name].where(lines[name].abs() >= least, least) for name in ("x_ohm", "x0_ohm")}
    km = lines.length_m.where(lines.length_m > 0, 1e3) / 1e3
    farad = lines.charging_siemens / (2 * pi * network.frequency_hz)
    return lines.assign(km=km, farad=farad, **traces).itertuples()


def transformers_for_export(network: Network) -> Iterable[Row]:
    """The transformers, each with ``regulator``: whether it has two earthed stars. The others are Dyn.

    One with no vector group has them if it feeds further lines or transformers, so that it shifts no phase and a ring
    may close across it. Otherwise it is Dyn11.
    """
    lines, transformers, node = network.lines, network.transformers, network.node
    feeding = node[np.r_[lines.from_bus, lines.to_bus, transformers.hv_bus]]
    groups = transformers.vector_group
    stars = np.where(groups == "", np.isin(node[transformers.lv_bus], feeding), groups == "YNyn")
    shift_deg = transformers.shift_deg.where(transformers.shift_deg.notna(), np.where(stars, 0, 330))
    return transformers.assign(regulator=stars, shift_deg=shift_deg).itertuples()


def note_zero_sequence(network: Network, tool: str) -> list[Note]:
    """A note for a tool whose transformers have the same impedance in every sequence, if some here do not."""
    units = network.transformers
    gap = np.hypot(units.r0_ohm - units.r_ohm, units.x0_ohm - units.x_ohm) / np.hypot(units.r_ohm, units.x_ohm)
    if not len(own := units.id[gap > 0.01]):
        return []
    text = f"In {tool}, transformer {examples(own)} has its positive-sequence impedance in the zero sequence too."
    return [Note(text, NoteCode.APPROXIMATED)]


def per_unit_impedance(transformer: Row, zero_sequence: bool = False) -> complex:
    """A transformer's series impedance on its rating S and its tapped HV voltage, as all three tools expect it.

    z = (R + jX) · S / U², where R and X are those at the neutral tap, and U is the rated HV voltage.
    """
    r_ohm, x_ohm = (transformer.r0_ohm, transformer.x0_ohm) if zero_sequence else (transformer.r_ohm, transformer.x_ohm)
    ohm = complex(r_ohm, max(x_ohm, least_ohm(transformer.hv_v)))
    return ohm * 1e3 * transformer.kva / transformer.hv_v**2


def tap_changer(transformer: Row) -> tuple[int, float, int]:
    """The tap's position, the step in percent, and the number of positions on each side of nominal.

    A tap between the booked steps becomes one step of its own size.
    """
    percent, step = transformer.tap_percent, transformer.tap_step_percent
    if step > 0 and isclose(round(percent / step) * step, percent, abs_tol=1e-9):
        return round(percent / step), step, max(2, abs(round(percent / step)))
    return int(np.sign(percent)), abs(percent), 2


def source_pu(network: Network) -> list[float]:
    """The mean of each source's three voltages, over its bus's rating."""
    nominal_v = network.buses.nominal_v.to_numpy()[network.sources.bus]
    return (network.sources[PHASE_V].to_numpy().sum(axis=1) / sqrt(3) / nominal_v).tolist()


def in_three_phases(network: Network, tool: str) -> tuple[Network, list[Note]]:
    """The nearest network for a tool whose sources are balanced, whose phase b lags a, and that has no centre taps."""
    texts = []
    if len(tapped := network.transformers.id[network.transformers.phases != THREE_PHASE]):
        network = _as_two_wire(network)
        texts.append(
            f"{tool} has no centre-tapped transformer, so each split-phase network, such as {examples(tapped)}, "
            "is written as two wires on phase a, with the voltage between its legs. "
            "This gives the voltage of a 240 V meter, but not that of a 120 V meter."
        )
    volts = network.sources[PHASE_V].to_numpy()
    if (gap_v := np.abs(volts - volts.mean(axis=1, keepdims=True)).max()) >= 0.005:
        texts.append(
            f"A source in {tool} is balanced, so it has its three phases' mean voltage, "
            f"which is up to {gap_v:.2f} V from a phase's own."
        )
    if len(turned := network.sources.id[network.sources.rotation < 0]):
        texts.append(f"Phase B leads A at {examples(turned)}, so there B is written as {tool}'s phase c, and C as b.")
    return network, [Note(text, NoteCode.APPROXIMATED) for text in texts]


def _as_two_wire(network: Network) -> Network:
    """Each split-phase island as one phase and a neutral that have the voltage between its legs.

    The loop through both legs has the impedance 2 · Z1. A current I in one leg lowers the voltage between the legs as
    much as I / 2 in both would, so a 120 V load is replaced by the power that draws that current.
    """
    split = network.buses.split_phase.to_numpy()
    power_va = network.loads[["p_w", "q_var"]].to_numpy(copy=True)
    source_v, lines = network.sources[PHASE_V].to_numpy(copy=True), network.lines.copy()
    tapped = network.transformers[network.transformers.phases != THREE_PHASE]
    for source, (rows, one) in enumerate(circuits_of(network)):
        if one.circuit.split_phase:
            first, second = (_solved_v(one, leg) for leg in LEGS)
            on = [one.phase == BETWEEN_LEGS, one.phase == LEGS[0]]
            power = _complex(one.power_va) * (first - second) / np.select(on, [first - second, 2 * first], -2 * second)
            power_va[rows] = np.column_stack([power.real, power.imag])
            source_v[source] = one.source_v[list(LEGS)].sum()
    own, secondary = split[lines.to_bus], dict(zip(tapped.hv_bus, tapped.lv_bus, strict=True))
    lines.loc[own, ["r_ohm", "x_ohm", "r0_ohm", "x0_ohm"]] = np.tile(2 * lines.loc[own, ["r_ohm", "x_ohm"]], 2)
    sources = network.sources.assign(bus=[secondary.get(bus, bus) for bus in network.sources.bus])
    sources[PHASE_V] = source_v
    phases = network.loads.phases.mask(split[network.loads.bus], CONNECTIONS[0])
    loads = network.loads.assign(phases=phases, p_w=power_va[:, 0], q_var=power_va[:, 1])
    buses = network.buses.assign(nominal_v=network.buses.nominal_v.mask(split, rated_v(2 * LEG_V)), split_phase=False)
    network = replace(network, buses=buses, sources=sources, lines=lines, loads=loads)
    return network.only(buses=~buses.index.isin(tapped.hv_bus))


def power_by_phase(network: Network, delta: bool) -> Phasors:
    """Each load's power in VA on the phases a, b and c of a tool in which b always lags a: (loads, 3).

    Args:
        network: From ``in_three_phases``.
        delta: Whether the tool has loads between two phases. Such a load's power is then given on ab, bc and ca.
            Otherwise a load S between phases j and k becomes the two loads to neutral that draw the same current,
            S · Vj / (Vj - Vk) and -S · Vk / (Vj - Vk), with the voltages from a power flow. In a whole MV and LV
            network, they are taken as balanced.
    """
    power = _complex(network.loads[["p_w", "q_var"]].to_numpy().T)
    each = np.tile(power[:, None] / 3, 3)
    parts: list[tuple[Ints, Ints, LoadedCircuit | None]]
    rows: Ints = np.flatnonzero(network.loads.phases != THREE_PHASE)
    if len(rows) and len(network.meters):  # Only the cables from reconstruct have both.
        parts = [(rows, one.phase, one) for rows, one in circuits_of(network)]
    else:
        parts = [(rows, pd.Index(CONNECTIONS).get_indexer(network.loads.phases.iloc[rows]), None)]
    for rows, connection, one in parts:
        share, paired = ACROSS[connection].astype(complex), PAIRED[connection]
        order = np.arange(3) * (one.circuit.rotation if one else 1) % 3
        if paired.any() and not delta:
            across = share * (np.column_stack([_solved_v(one, phase) for phase in range(3)]) if one else phasors(1)[:3])
            share[paired] = (across / across.sum(axis=1, keepdims=True))[paired]
        share = share[:, order]
        if delta:  # The pairs ab, bc and ca are those that lack c, a and b.
            share[paired] = share[paired][:, [2, 0, 1]] == 0
        each[rows] = power[rows, None] * share
    return each


def between_phases(network: Network) -> pd.Series:
    """Which loads are between two phases."""
    return network.loads.phases.isin(PAIRS)


def _solved_v(one: LoadedCircuit, across: int) -> Phasors:
    """The voltage across one connection at each channel's meter, with the source balanced."""
    level = one.source_v[list(LEGS)] if one.circuit.split_phase else one.source_v
    source_v, read = level.mean() * np.abs(one.circuit.phasors)[:, None], np.full(len(one.phase), across)
    flow = lv_power_flow(one.circuit, one.phase, source_v, one.power_va[..., None], 20, read)
    return flow.voltage[:, 0].astype(complex)


def _complex(power_va: Floats) -> Phasors:
    return power_va[0] + 1j * power_va[1]
