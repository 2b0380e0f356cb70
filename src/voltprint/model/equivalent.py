"""The nearest three-phase ``Network`` to a model that is given conductor by conductor.

A lateral or a transformer with fewer phases becomes a three-phase one with the same impedance in each phase. Its loads
stay on their own phases, so the phases that it gains carry nothing, and the voltages are kept.
"""

from collections import defaultdict
from math import sqrt
from typing import Any

import numpy as np
import pandas as pd

from voltprint.model.books import islands
from voltprint.model.equivalent_transformers import bank_for
from voltprint.model.multiphase import Element, Kind, Load, Multiphase
from voltprint.model.network import COLUMNS, NO_ROW, REFERS_TO, Network, Phasors, elements
from voltprint.model.notes import Note, NoteCode, examples
from voltprint.model.phasing import is_centre_tapped, is_shunt, source_phases, trace
from voltprint.model.sequences import SEQUENCES
from voltprint.model.supply import PAIRS, PHASES, THREE_PHASE

Values = dict[str, Any]
"""A row of one of the network's tables, with buses given by name."""

STIFF_VA = 1e11
"""A source with more short-circuit power than this is ideal."""
SWITCH_OHM = 2e-3
"""A switch with more than this is written as a line. OpenDSS gives its switches 1.4 mΩ."""
SMALL = 5e-4
"""A relative difference between a line's phases that is not worth a note."""
APPROXIMATIONS = {
    "dead": "What no source feeds is left out",
    "source": "A source's impedance is written as a line from a bus of its own",
    "unbalanced source": "A source's negative- and zero-sequence impedances are left out",
    "switch": "A switch's own impedance, of about a milliohm, is left out",
    "lateral": "A line with one or two phases is written with three, and the same impedance in each",
    "untransposed": "A line whose phases differ is written with their mean impedances",
    "neutral": "A neutral conductor is folded into the phases' impedances",
    "single-phase": "A single-phase transformer is written as three such units, which share its no-load loss",
    "centre tap": (
        "A centre-tapped secondary is written as two wires, with the voltage between its legs. This gives the voltage "
        "of a 240 V meter, but not that of a 120 V meter"
    ),
    "bank": "Branches on different phases between the same two buses are written as one, with their mean values",
    "windings": "A transformer with three windings is written as two, each from its primary",
    "vector group": "A transformer with an unearthed secondary, or an unusual phase shift, is written as Dyn or YNyn",
    "regulator": "A regulator is fixed at its position, and its control is not written",
    "shunt": "A capacitor or reactor with one or two phases is written as a balanced one of the same size",
    "delta load": "A load in delta is written as a balanced one",
}
SUMMED = ("g_siemens", "b_siemens", "charging_siemens")
"""What adds up when branches on different phases become one. Other numbers are averaged."""


def network_from(model: Multiphase, frequency_hz: float, notes: list[Note] | None = None) -> Network:
    """All that the sources feed, at every voltage level, with the open lines and switches within it.

    With the mean self and mutual impedances Zs and Zm of a line's phases, Z1 = Zs - Zm and Z0 = Zs + 2 Zm.
    ``bank_for`` gives the transformers. Ids are the names without their class.

    Args:
        model: The model. Its loads' powers become the network's.
        frequency_hz: The grid's frequency.
        notes: Gains a note for each kind of approximation, which names some of the elements.
    """
    made = _Equivalent(model)
    for element in model.elements.values():
        made.add(element)
    for load in model.loads.values():
        made.add_load(load)
    network = made.network(frequency_hz)
    if notes is not None:
        for kind, text in APPROXIMATIONS.items():
            if names := made.approximated[kind]:
                code = NoteCode.NOT_USED if kind == "dead" else NoteCode.APPROXIMATED
                notes.append(Note(f"{text}: {examples(dict.fromkeys(names))}.", code))
    return network


class _Equivalent:
    def __init__(self, model: Multiphase) -> None:
        self.model, self.phasing = model, trace(model)
        self.rows: dict[str, list[Values]] = {table: [] for table in COLUMNS}
        self.approximated: dict[str, list[str]] = defaultdict(list)
        self.buses = list(self.phasing.phase)
        self._groups: dict[tuple[Any, ...], list[tuple[set[int], list[Values]]]] = defaultdict(list)

    def add(self, element: Element) -> None:
        ends = [end for end in element.terminals if any(end.conductors)]
        fed = [bool(self.phasing.live(end)) for end in ends]
        if element.closed and element.emf is not None:
            self._source(element)
        elif element.emf is not None or (element.plate and element.name not in self.phasing.fed_at):
            self.approximated["dead"].append(element.name)
        elif element.plate:
            self._transformer(element)
        elif is_shunt(element):
            if any(fed):
                self._shunt(element)
            elif not all(end.bus in self.phasing.phase for end in ends):
                self.approximated["dead"].append(element.name)
        elif any(fed) and all(end.bus in self.phasing.phase for end in ends):
            self._line(element)
        else:
            self.approximated["dead"].append(element.name)

    def add_load(self, load: Load) -> None:
        bus, live = load.terminal.bus, self.phasing.live(load.terminal)
        parts = [{live[place] for place in part if place in live} for part in load.across]
        if bus in self.phasing.other_leg:
            parts = [own or {min(self.phasing.phase[bus].values())} for own in parts]
        if not all(parts):
            self.approximated["dead"].append(load.name)
            return
        names = [PHASES[min(own)] if len(own) == 1 else PAIRS[3 - sum(own)] for own in parts]
        if len(set(names)) == 3:
            self._note("delta load", load.name, names[0] in PAIRS)
            names = [THREE_PHASE]
        for phases in dict.fromkeys(names):
            power, channel = load.power_va * names.count(phases) / len(names), phases * (len(set(names)) > 1)
            own = {"channel": channel, "bus": bus, "phases": phases, "p_w": power.real, "q_var": power.imag}
            self.rows["loads"].append({"id": _id(load.name), **own})

    def network(self, frequency_hz: float) -> Network:
        regulated = {frozenset(key[1:3]) for key in self._groups if key[0] == "transformers"}
        for (table, *ends, _), groups in self._groups.items():
            for phases, rows in groups:
                # The jumper that takes the common phase past an open-delta regulator would short its equivalent.
                jumper = table != "transformers" and len(phases) < 3 and frozenset(ends) in regulated
                if table != "sources" and (len(rows) > 1 or jumper):
                    self.approximated["bank"] += [row["name"] for row in rows]
                if not jumper:
                    self.rows[table].append(_merged(rows))
        for source in self.rows["sources"]:
            self._behind_impedance(source)
        number, tables = {bus: row for row, bus in enumerate(self.buses)}, {}
        for table, rows in self.rows.items():
            frame = pd.DataFrame([COLUMNS[table] | row for row in rows], columns=list(COLUMNS[table]))
            ends = [column for column in frame.columns if column in REFERS_TO]
            numbered = {column: [number.get(bus, NO_ROW) for bus in frame[column]] for column in ends}
            tables[table] = elements(table, frame.assign(**numbered))
        x, y = np.reshape([self.model.places.get(bus, (np.nan, np.nan)) for bus in self.buses], (-1, 2)).T
        tables["buses"] = elements("buses", {"id": self.buses, "nominal_v": _nominal_v(len(x), tables), "x": x, "y": y})
        return Network(**tables, frequency_hz=frequency_hz)

    def _note(self, kind: str, name: str, applies: object = True) -> None:
        if applies:
            self.approximated[kind].append(name)

    def _branch(self, table: str, element: Element, ends: list[str], phases: set[int], values: Values) -> None:
        """Add a row, to be merged with any that joins the same buses on other phases."""
        groups = self._groups[(table, *sorted(ends), element.closed)]
        row = {"id": _id(element.name), "name": element.name, **values}
        for used, rows in groups:
            if not used & phases:
                used |= phases
                rows.append(row)
                return
        groups.append((phases, [row]))

    def _source(self, source: Element) -> None:
        assert source.emf is not None
        bus, phases, count = source.terminals[0].bus, source_phases(source), len(source.emf)
        ohm = np.linalg.inv(source.admittance[:count, :count])
        volts = {f"{'abc'[phase]}_v": abs(source.emf[place]) for place, phase in phases.items()}
        values = {"bus": bus, **volts, **_sequence_ohm(ohm, list(phases.values()))}
        self._branch("sources", source, [bus, bus], set(phases.values()), values)

    def _behind_impedance(self, source: Values) -> None:
        """Move a source to a bus of its own, if it has an impedance. A phase that it lacks gets the others' voltage."""
        volts = np.mean([source[name] for name in ("a_v", "b_v", "c_v") if name in source])
        source |= {name: volts for name in ("a_v", "b_v", "c_v") if name not in source}
        ohms, least = (
            {name: source.pop(name) for name in ("r_ohm", "x_ohm", "r0_ohm", "x0_ohm")},
            3 * volts**2 / STIFF_VA,
        )
        if abs(complex(ohms["r_ohm"], ohms["x_ohm"])) < least:
            self._note("unbalanced source", source["name"], abs(complex(ohms["r0_ohm"], ohms["x0_ohm"])) > least)
            return
        self._note("source", source["name"])
        own = f"{source['id']} emf"
        while own in self.buses:
            own += "'"
        self.buses.append(own)
        self.rows["lines"].append({"id": f"{source['id']} impedance", "from_bus": own, "to_bus": source["bus"], **ohms})
        source["bus"] = own

    def _line(self, line: Element) -> None:
        phasing, count = self.phasing, len(line.terminals[0].conductors)
        first = phasing.fed_at.get(line.name, int(not phasing.live(line.terminals[0])))
        near, far = line.terminals[first], line.terminals[1 - first]
        live, siemens = phasing.live(near), -line.admittance[:count, count:]
        places, others = list(live), [place for place in range(count) if place not in live]
        legs = [place for place in others if near.conductors[place] == phasing.other_leg.get(near.bus)]
        # The current comes back through the other leg, through a neutral that has no earth, or through earth.
        back = legs or [place for place in others if not phasing.is_earthed(far, place)]
        if back:
            loops = np.eye(count)[places] - np.eye(count)[back[0]]
            ohm = loops @ np.linalg.pinv(siemens) @ loops.T
        else:
            ohm = np.linalg.pinv(siemens[np.ix_(places, places)])
        shunt = 2 * (line.admittance[:count, :count] - siemens)[np.ix_(places, places)]
        values = _sequence_ohm(ohm, list(live.values()))
        start, end = (terminal.bus for terminal in line.terminals)
        if line.kind == Kind.SWITCH and abs(complex(values["r_ohm"], values["x_ohm"])) < SWITCH_OHM:
            self._note("switch", line.name, abs(ohm[0, 0]) > SWITCH_OHM / 10)
            values = {"bus": start, "other_bus": end, "closed": line.closed}
            self._branch("switches", line, [start, end], set(live.values()), values)
            return
        self._note("lateral", line.name, len(live) < 3)
        self._note("neutral", line.name, others and not legs)
        unequal = np.ptp(abs(ohm.diagonal())) + np.ptp([*abs(ohm[np.triu_indices(len(ohm), 1)])] or [0])
        self._note("untransposed", line.name, unequal > SMALL * abs(ohm[0, 0]))
        charging = max(_positive(shunt, list(live.values())).imag, 0) * len(live) / 3
        values |= {"charging_siemens": charging * (charging > 1e-12 * abs(siemens).max()), "in_service": line.closed}
        values |= {"length_m": line.length_m, "rating_a": line.rating_a, "conductor": _id(line.conductor)}
        self._branch("lines", line, [start, end], set(live.values()), {"from_bus": start, "to_bus": end, **values})

    def _shunt(self, shunt: Element) -> None:
        terminal = shunt.terminals[0]
        live = self.phasing.live(terminal)
        if not live:
            return
        places = list(live)
        siemens = _positive(shunt.admittance[np.ix_(places, places)], list(live.values())) * len(live) / 3
        self._note("shunt", shunt.name, len(live) < 3)
        g_siemens = siemens.real if siemens.real > 1e-9 * abs(siemens) else 0.0
        values = {"g_siemens": g_siemens, "b_siemens": -siemens.imag, "steps_on": int(shunt.closed)}
        self.rows["shunts"].append({"id": _id(shunt.name), "bus": terminal.bus, **values})

    def _transformer(self, unit: Element) -> None:
        assert unit.plate is not None
        first = self.phasing.fed_at[unit.name]
        centred, others = is_centre_tapped(unit) and first == 0, [k for k in range(len(unit.terminals)) if k != first]
        self._note("regulator", unit.name, unit.kind == Kind.REGULATOR)
        self._note("centre tap" if centred else "windings", unit.name, len(others) > 1)
        self._note("single-phase", unit.name, unit.plate.phases < 3)
        for second in others[:1] if centred else others:
            values, phases, exact_group = bank_for(unit, second, self.phasing)
            self._note("vector group", unit.name, not exact_group)
            self._branch("transformers", unit, [values["hv_bus"], values["lv_bus"]], phases, values)


def _id(name: str) -> str:
    return name.partition(".")[2] or name


def _positive(matrix: Phasors, phases: list[int]) -> complex:
    """Vᴴ M V / n, for the balanced unit phasors V of the matrix's n phases."""
    phasors = SEQUENCES[phases, 1]
    return complex(phasors.conj() @ matrix @ phasors / len(phases))


def _sequence_ohm(ohm: Phasors, phases: list[int]) -> Values:
    """The sequence impedances of a three-phase line with the same mean self and mutual impedances."""
    count, own = len(ohm), ohm.diagonal().mean()
    mutual = (ohm.sum() - ohm.trace()) / (count * (count - 1)) if count > 1 else 0
    positive, zero = _positive(ohm, phases) if len(set(phases)) == 3 else own - mutual, own + 2 * mutual
    return {"r_ohm": positive.real, "x_ohm": positive.imag, "r0_ohm": zero.real, "x0_ohm": zero.imag}


def _merged(rows: list[Values]) -> Values:
    merged: Values = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        own = [row[name] for row in rows if name in row]
        averaged = isinstance(own[0], float) and name != "shift_deg"
        merged[name] = sum(own) if name in SUMMED else sum(own) / len(own) if averaged else own[0]
    return merged


def _nominal_v(count: int, tables: dict[str, pd.DataFrame]) -> Any:
    """Each bus's rating: the median of the windings that lines join it to, or else its source's voltage."""
    lines, switches, units, sources = (tables[name] for name in ("lines", "switches", "transformers", "sources"))
    level = islands(count, np.r_[lines.from_bus, switches.bus], np.r_[lines.to_bus, switches.other_bus])
    rated = pd.Series(np.r_[units.hv_v, units.lv_v]).groupby(level[np.r_[units.hv_bus, units.lv_bus]]).median()
    return rated.combine_first((sqrt(3) * sources.a_v).groupby(level[sources.bus]).first()).reindex(level).to_numpy()
