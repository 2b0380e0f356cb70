"""Write a network as power-grid-model's JSON input data, in which every element is known by a number."""

import json
from dataclasses import replace
from itertools import count
from typing import TypeAlias

from voltprint.io.network.exporting import (
    KINDS,
    STIFF_VA,
    Row,
    Written,
    between_phases,
    in_three_phases,
    lines_for_export,
    name_table,
    note_zero_sequence,
    per_unit_impedance,
    power_by_phase,
    source_pu,
    tap_changer,
    transformers_for_export,
)
from voltprint.model.network import Network, Phasors
from voltprint.model.notes import Note, NoteCode
from voltprint.model.supply import THREE_PHASE

DELTA, EARTHED_WYE, FROM_SIDE, CONSTANT_POWER = 2, 1, 0, 0
"""Values of power-grid-model's enumerations."""
DEFAULT_HZ = 50.0
"""The input data hold no frequency, and this is the one that power-grid-model assumes."""

Attributes: TypeAlias = dict[str, float | list[float]]


def write(network: Network) -> Written:
    """``network.json`` for a network from ``exportable``. Elements are numbered from 1, buses first."""
    network, notes = in_three_phases(network, "power-grid-model")
    notes += note_zero_sequence(network, "power-grid-model")
    if between_phases(network).any():
        exact = "these loads and voltages" if len(network.meters) else "balanced voltages"
        text = (
            "power-grid-model has no load between two phases, so each is written as the two loads to neutral "
            f"that draw the same current. That is exact for {exact}, and close for others."
        )
        notes.append(Note(text, NoteCode.APPROXIMATED))
    if network.frequency_hz != DEFAULT_HZ and network.lines.charging_siemens.any():
        text = (
            f"power-grid-model's data hold no frequency, so the capacitances are those that give the lines' "
            f"{network.frequency_hz:g} Hz charging at its default of {DEFAULT_HZ:g} Hz. Leave system_frequency at that."
        )
        notes.append(Note(text, NoteCode.CONVERTED))
    network, numbers = replace(network, frequency_hz=DEFAULT_HZ), count(1)
    ids = {table: [next(numbers) for _ in range(len(network.tables[table]))] for table in KINDS}
    sources = zip(network.sources.bus, source_pu(network), strict=True)
    loads = zip(network.loads.itertuples(), power_by_phase(network, delta=False), strict=True)
    described: dict[str, list[tuple[str, Attributes]]] = {
        "buses": [("node", {"u_rated": volts}) for volts in network.buses.nominal_v],
        "sources": [("source", _on(bus) | {"u_ref": pu, "sk": STIFF_VA}) for bus, pu in sources],
        "lines": [("line", _line(one)) for one in lines_for_export(network)],
        "transformers": [("transformer", _transformer(one)) for one in transformers_for_export(network)],
        "switches": [("link", _between(one.bus, one.other_bus, one.closed)) for one in network.switches.itertuples()],
        "shunts": [("shunt", _shunt(one)) for one in network.shunts.itertuples()],
        "loads": [_load(one, each) for one, each in loads],
    }
    data: dict[str, list[Attributes]] = {}
    for table, rows in described.items():
        for number, (component, attributes) in zip(ids[table], rows, strict=True):
            data.setdefault(component, []).append({"id": number, **attributes})
    dataset = {"version": "1.0", "type": "input", "is_batch": False, "attributes": {}, "data": data}
    names = name_table(network, {table: list(map(str, own)) for table, own in ids.items()})
    return Written("network.json", json.dumps(dataset, indent=1, allow_nan=False) + "\n", names, notes)


def _on(bus: int) -> Attributes:
    return {"node": bus + 1, "status": 1}


def _between(start: int, end: int, closed: bool = True) -> Attributes:
    return {"from_node": start + 1, "to_node": end + 1, "from_status": int(closed), "to_status": int(closed)}


def _line(line: Row) -> Attributes:
    series = {"r1": line.r_ohm, "x1": line.x_ohm, "r0": line.r0_ohm, "x0": line.x0_ohm}
    rating = {"i_n": line.rating_a} if line.rating_a > 0 else {}
    charging = {"c1": line.farad or 0, "tan1": 0, "c0": line.farad or 0, "tan0": 0}
    return {**_between(line.from_bus, line.to_bus, line.in_service), **series, **charging, **rating}


def _transformer(one: Row) -> Attributes:
    z_pu, (position, step_percent, limit) = per_unit_impedance(one), tap_changer(one)
    return _between(one.hv_bus, one.lv_bus) | {
        "u1": one.hv_v,
        "u2": one.lv_v,
        "sn": 1e3 * one.kva,
        "uk": abs(z_pu),
        "pk": 1e3 * one.kva * z_pu.real,
        "i0": 0,
        "p0": 0,
        "winding_from": EARTHED_WYE if one.regulator else DELTA,
        "winding_to": EARTHED_WYE,
        "clock": round(one.shift_deg / 30) or 12,
        "tap_side": FROM_SIDE,
        "tap_pos": position,
        "tap_min": -limit,
        "tap_max": limit,
        "tap_nom": 0,
        "tap_size": one.hv_v * step_percent / 100,
    }


def _shunt(shunt: Row) -> Attributes:
    """A shunt has no steps in power-grid-model, so it stands for those that are on."""
    steps, place = max(shunt.steps_on, 1), _on(shunt.bus) | {"status": int(shunt.steps_on > 0)}
    return place | {"g1": steps * shunt.g_siemens, "b1": -steps * shunt.b_siemens, "g0": 0, "b0": 0}


def _load(load: Row, by_phase_va: Phasors) -> tuple[str, Attributes]:
    place = _on(load.bus) | {"type": CONSTANT_POWER}
    if load.phases == THREE_PHASE:
        return "sym_load", place | {"p_specified": load.p_w, "q_specified": load.q_var}
    return "asym_load", place | {"p_specified": by_phase_va.real.tolist(), "q_specified": by_phase_va.imag.tolist()}
