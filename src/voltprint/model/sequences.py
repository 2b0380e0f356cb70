"""Symmetrical components, and a ``Network`` of sequence impedances written out conductor by conductor."""

import re
from collections.abc import Iterator, Mapping
from math import sqrt
from typing import Any, TypeAlias

import numpy as np

from voltprint.model.feeders import HIGHEST_LV_V
from voltprint.model.multiphase import EARTH, Element, Kind, Load, Multiphase, Nameplate, Terminal
from voltprint.model.network import NO_ROW, Network, Phasors
from voltprint.model.notes import Note, NoteCode, counted, examples
from voltprint.model.supply import PHASES, THREE_PHASE

Row: TypeAlias = Any
"""One element of a network's table, as ``itertuples`` gives it."""

SWITCH_VA = 1e14
"""The short-circuit power of a switch or an ideal source. A feeder may pass through a hundred switches."""
ABC = (1, 2, 3)
SEQUENCES = np.exp(-2j * np.pi / 3 * np.outer(range(3), range(3)))
"""The phasors of A, B and C, in columns for the zero, the positive and the negative sequence."""
USUAL_R0, USUAL_X0 = 4.0, 3.0
"""R0 / R1 and X0 / X1 of a line that states neither: those of a four-core cable whose neutral is like its phases."""
UNEARTHED = 100.0
"""The zero-sequence impedance to earth of an LV winding with no neutral, over its Z1. It stands for infinity."""
USUAL_TAP_PERCENT = 10.0
VECTOR_GROUP = re.compile(r"(d|yn?|zn?)(d|yn?|zn?)\d*", re.IGNORECASE)


def in_phases(zero: complex, positive: complex, negative: complex | None = None) -> Phasors:
    """The 3 by 3 matrix F diag(zero, positive, negative) F⁻¹, where F is ``SEQUENCES``."""
    if negative is None:
        return positive * np.eye(3, dtype=complex) + (zero - positive) / 3
    return SEQUENCES * [zero, positive, negative] @ SEQUENCES.conj() / 3


def line_ohm(r_ohm: float, x_ohm: float, r0_ohm: float, x0_ohm: float) -> Phasors:
    """A transposed line's impedance matrix, with the usual zero-sequence values where they are NaN."""
    r0_ohm = USUAL_R0 * r_ohm if np.isnan(r0_ohm) else r0_ohm
    x0_ohm = USUAL_X0 * x_ohm if np.isnan(x0_ohm) else x0_ohm
    return in_phases(complex(r0_ohm, x0_ohm), complex(r_ohm, x_ohm))


def windings_of(vector_group: str) -> tuple[str, str] | None:
    """The HV and the LV connection in lower case, as ``d`` and ``yn`` for Dyn5, or None if it is no vector group."""
    match = VECTOR_GROUP.fullmatch(vector_group.strip())
    return (match[1].lower(), match[2].lower()) if match else None


def multiphase_of(network: Network, library: Mapping[str, Phasors] | None = None) -> Multiphase:
    """The network with three conductors everywhere, and the neutral folded in.

    Ids become the names, so no two may be the same. A switch at a line or transformer gets a bus behind it, which has
    its name. What is on a bus that is out of service is left out, but a line with one such end keeps its charging.
    Rows of ``loads`` with one id are the parts of one load.

    Args:
        network: Its sources need their voltages.
        library: Becomes ``Multiphase.library``.
    """
    buses = list(network.buses.itertuples())
    switches, behind = _switches(network, buses)
    made = [_source(one, buses[one.bus]) for one in network.sources.itertuples() if buses[one.bus].in_service]
    for line in network.lines.itertuples():
        ends = buses[line.from_bus], buses[line.to_bus]
        if any(bus.in_service for bus in ends):
            names = [behind.get((line.id, bus.Index), bus.id) if bus.in_service else line.id for bus in ends]
            made.append(_line(line, names, ends[0].nominal_v))
    for unit in network.transformers.itertuples():
        ends = buses[unit.hv_bus], buses[unit.lv_bus]
        if all(bus.in_service for bus in ends):
            made.append(_transformer(unit, [behind.get((unit.id, bus.Index), bus.id) for bus in ends]))
    made += [_shunt(one, buses[one.bus]) for one in network.shunts.itertuples() if buses[one.bus].in_service]
    return Multiphase(
        elements={element.name: element for element in made + switches},
        loads={load.name: load for load in _loads(network, buses)},
        places={bus.id: (bus.x, bus.y) for bus in buses if np.isfinite(bus.x + bus.y)},
        library=library or {},
    )


def note_assumed(network: Network, name: str, notes: list[Note]) -> None:
    """Note the zero-sequence data that ``multiphase_of`` assumes for the network called `name`."""
    lines, units = network.lines, network.transformers
    usual = {
        f"took R0 as {USUAL_R0:g} R and X0 as {USUAL_X0:g} X": (
            "line",
            lines.id[np.isnan(lines.r0_ohm + lines.x0_ohm)],
        ),
        "took the vector group as Dyn, or as YNyn for a regulator": (
            "transformer",
            units.id[np.array([windings_of(group) is None for group in units.vector_group], bool)],
        ),
        "took Z0 as Z": ("transformer", units.id[np.isnan(units.r0_ohm + units.x0_ohm)]),
    }
    for assumption, (noun, ids) in usual.items():
        if len(ids):
            text = f"{name}: {assumption}, where that is not given, for {counted(len(ids), noun)}: {examples(ids)}."
            notes.append(Note(text, NoteCode.ASSUMED))


def _between(ohm: Phasors) -> Phasors:
    siemens = np.linalg.inv(ohm)
    return np.kron([[1, -1], [-1, 1]], siemens)


def _least_ohm(nominal_v: float) -> complex:
    return (1 + 1j) * nominal_v**2 / SWITCH_VA


def _source(source: Row, bus: Row) -> Element:
    least = _least_ohm(bus.nominal_v)
    ohm = in_phases(
        complex(source.r0_ohm, source.x0_ohm) or least, least, complex(source.r2_ohm, source.x2_ohm) or least
    )
    degrees = source.a_deg - source.rotation * np.array([0, source.b_deg, source.c_deg])
    emf = np.array([source.a_v, source.b_v, source.c_v]) * np.exp(1j * np.deg2rad(degrees))
    return Element(
        source.id, Kind.SOURCE, (Terminal(bus.id, ABC), Terminal(bus.id, (EARTH,) * 3)), _between(ohm), emf=emf
    )


def _switches(network: Network, buses: list[Row]) -> tuple[list[Element], dict[tuple[str, int], str]]:
    """The switches, and the bus behind them for each branch's id and the row of its own bus."""
    made, behind = [], dict[tuple[str, int], str]()
    branches = {"line": network.lines.id.tolist(), "transformer": network.transformers.id.tolist()}
    for switch in network.switches.itertuples():
        if switch.bus == NO_ROW or not (bus := buses[switch.bus]).in_service:
            continue
        if at := [ids[getattr(switch, kind)] for kind, ids in branches.items() if getattr(switch, kind) != NO_ROW]:
            ends = behind.get((at[0], switch.bus), bus.id), switch.id
            behind[at[0], switch.bus] = switch.id
        elif switch.other_bus not in (NO_ROW, switch.bus) and buses[switch.other_bus].in_service:
            ends = bus.id, buses[switch.other_bus].id
        else:
            continue
        ohm = complex(switch.r_ohm, switch.x_ohm) or _least_ohm(bus.nominal_v)
        terminals = tuple(Terminal(end, ABC) for end in ends)
        made.append(Element(switch.id, Kind.SWITCH, terminals, _between(in_phases(ohm, ohm)), switch.closed))
    return made, behind


def _line(line: Row, ends: list[str], nominal_v: float) -> Element:
    """A pi section. A line with no impedance is a switch."""
    terminals, least = tuple(Terminal(end, ABC) for end in ends), _least_ohm(nominal_v)
    ohm = line_ohm(line.r_ohm, line.x_ohm, line.r0_ohm, line.x0_ohm)
    kind = Kind.LINE if line.r_ohm or line.x_ohm else Kind.SWITCH
    if kind == Kind.SWITCH or abs(ohm.sum()) < abs(least) * 1e-6:
        ohm = ohm + in_phases(least, least if kind == Kind.SWITCH else 0)
    charging0 = line.charging_siemens if np.isnan(line.charging0_siemens) else line.charging0_siemens
    shunt = in_phases(1j * charging0, complex(line.leakage_siemens, line.charging_siemens))
    known = {"length_m": line.length_m if line.length_m > 0 else np.nan, "rating_a": line.rating_a}
    admittance = _between(ohm) + np.kron(np.eye(2), shunt / 2)
    return Element(line.id, kind, terminals, admittance, line.in_service, conductor=line.conductor, **known)


def _tee(hv_ohm: complex, lv_ohm: complex, core_siemens: complex) -> Phasors:
    """The admittance matrix of a T section."""
    matrix = np.array([[1 + lv_ohm * core_siemens, -1], [-1, 1 + hv_ohm * core_siemens]])
    return matrix / (hv_ohm + lv_ohm + hv_ohm * lv_ohm * core_siemens)


def _zero_sequence(unit: Row, hv: str, lv: str) -> Phasors:
    """The T with each end joined to its bus if that winding is earthed, shorted if it is a delta, and else open."""
    ohm = complex(unit.r_ohm, unit.x_ohm)
    leakage = ohm if np.isnan(unit.r0_ohm + unit.x0_ohm) else complex(unit.r0_ohm, unit.x0_ohm)
    core = complex(unit.rm0_ohm, unit.xm0_ohm)
    core_siemens = 1 / core if abs(core) > 0 else 0
    tee, earthed = _tee(unit.hv_share * leakage, (1 - unit.hv_share) * leakage, core_siemens), np.zeros((2, 2), complex)
    if hv == lv == "yn":
        return tee
    for side, (own, other) in enumerate([(hv, lv), (lv, hv)]):
        if own.endswith("n"):
            # With no magnetising impedance given, a zigzag or a star is taken to have just its Z0.
            opened = (
                1 / (core + leakage * (1 - unit.hv_share if side else unit.hv_share)) if core_siemens else 1 / leakage
            )
            earthed[side, side] = tee[side, side] if other == "d" else opened
    earthed[1, 1] = earthed[1, 1] or 1 / (UNEARTHED * ohm)
    return earthed


def _transformer(unit: Row, ends: list[str]) -> Element:
    """A T section behind an ideal transformer, whose phase shift is opposite in the negative sequence."""
    regulates = unit.lv_v > HIGHEST_LV_V and unit.hv_v < 2 * unit.lv_v and not unit.shift_deg % 60 > 0
    hv, lv = windings_of(unit.vector_group) or (("yn", "yn") if regulates else ("d", "yn"))
    shift_deg = (0 if hv == "yn" else 330) if np.isnan(unit.shift_deg) else unit.shift_deg
    half, tap = complex(unit.r_ohm, unit.x_ohm) / 2, 1 + unit.tap_percent / 100
    lag = np.exp(-1j * np.deg2rad(shift_deg))
    positive = _tee(half, half, complex(unit.g_siemens, -unit.b_siemens)) * [[1, 1 / lag], [lag, 1]]
    zero, turns = _zero_sequence(unit, hv, lv), np.repeat([1 / tap, unit.hv_v / unit.lv_v], 3)
    blocks = [[in_phases(zero[j, k], positive[j, k], positive[k, j]) for k in (0, 1)] for j in (0, 1)]
    reach = max(USUAL_TAP_PERCENT, abs(unit.tap_percent)) / 100
    plate = Nameplate(
        unit.kva,
        3,
        (unit.hv_v, unit.lv_v),
        (hv == "d", lv == "d"),
        tap,
        tap_step=unit.tap_step_percent / 100,
        tap_range=(1 - reach, 1 + reach) if unit.tap_step_percent else (tap, tap),
    )
    terminals, admittance = tuple(Terminal(end, ABC) for end in ends), np.block(blocks) * np.outer(turns, turns)
    return Element(unit.id, Kind.TRANSFORMER, terminals, admittance, unit.in_service, plate=plate)


def _shunt(shunt: Row, bus: Row) -> Element:
    """An unearthed bank with the steps that are on. With none on, it is open, and has them all."""
    siemens = complex(shunt.g_siemens, -shunt.b_siemens) * (shunt.steps_on or shunt.steps)
    kind, closed = Kind.CAPACITOR if shunt.b_siemens < 0 else Kind.OTHER, shunt.in_service and shunt.steps_on > 0
    return Element(shunt.id, kind, (Terminal(bus.id, ABC),), in_phases(0, siemens), closed)


def _loads(network: Network, buses: list[Row]) -> Iterator[Load]:
    rows: dict[str, list[Row]] = {}
    for row in network.loads.itertuples():
        if buses[row.bus].in_service:
            rows.setdefault(row.id, []).append(row)
    for name, own in rows.items():
        parts = [part for row in own for part in (PHASES if row.phases == THREE_PHASE else [row.phases])]
        pairs = [[*(1 + PHASES.index(letter) for letter in part), EARTH][:2] for part in parts]
        used = list(dict.fromkeys(conductor for pair in pairs for conductor in pair))
        conductors = tuple(sorted(used, key=lambda conductor: conductor == EARTH))
        across = tuple((conductors.index(first), conductors.index(second)) for first, second in pairs)
        power_va = sum(complex(row.p_w, row.q_var) for row in own)
        yield Load(name, Terminal(buses[own[0].bus].id, conductors), across, complex(power_va))


def balanced_v(nominal_v: Any) -> dict[str, Any]:
    """The columns of ``Network.sources`` for a balanced voltage, given in volts between phases."""
    return dict.fromkeys(("a_v", "b_v", "c_v"), nominal_v / sqrt(3))
