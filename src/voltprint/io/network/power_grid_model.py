"""Write power-grid-model's JSON input data, in which every element is known by a number."""

import json
from typing import Any

from voltprint.io.network.elements import STIFF_VA, Element, Grid, Line, Load, Transformer, Written

DELTA, EARTHED_WYE, FROM_SIDE, CONSTANT_POWER = 2, 1, 0, 0


def write(grid: Grid) -> Written:
    grid, notes = grid.in_three_phases("power-grid-model")
    if any(load.between_phases for load in grid.loads):
        notes.append(
            "power-grid-model has no load between two phases, so each is written as the two loads to neutral "
            "that draw the same current. That is exact for these loads and voltages, and close for others."
        )
    ids = {one: number for number, one in enumerate(grid.elements, 1)}

    def on_bus(one: Any, **values: Any) -> dict[str, Any]:
        return {"id": ids[one], "node": ids[one.bus], "status": 1, **values}

    data = {
        "node": [{"id": ids[bus], "u_rated": bus.nominal_v} for bus in grid.buses],
        "source": [on_bus(one, u_ref=one.mean_pu, sk=STIFF_VA) for one in grid.sources],
        "line": [_line(one, ids) for one in grid.lines],
        "transformer": [_transformer(one, ids) for one in grid.transformers],
        "shunt": [on_bus(one, g1=one.siemens.real, b1=one.siemens.imag, g0=0, b0=0) for one in grid.shunts],
        "sym_load": [on_bus(one, **_power(one)) for one in grid.loads if one.phase is None],
        "asym_load": [on_bus(one, **_power(one)) for one in grid.loads if one.phase is not None],
    }
    data = {component: rows for component, rows in data.items() if rows}
    dataset = {"version": "1.0", "type": "input", "is_batch": False, "attributes": {}, "data": data}
    names = {one: str(number) for one, number in ids.items()}
    text = json.dumps(dataset, indent=1, allow_nan=False) + "\n"
    return Written("network.json", text, names, notes)


def _branch(number: int, start: int, end: int) -> dict[str, Any]:
    return {"id": number, "from_node": start, "to_node": end, "from_status": 1, "to_status": 1}


def _line(line: Line, ids: dict[Element, int]) -> dict[str, Any]:
    series = {"r1": line.z1_ohm.real, "x1": line.z1_ohm.imag, "r0": line.z0_ohm.real, "x0": line.z0_ohm.imag}
    return _branch(ids[line], ids[line.start], ids[line.end]) | series | {"c1": 0, "tan1": 0, "c0": 0, "tan0": 0}


def _transformer(one: Transformer, ids: dict[Element, int]) -> dict[str, Any]:
    return _branch(ids[one], ids[one.hv], ids[one.lv]) | {
        "u1": one.hv_v,
        "u2": one.lv.nominal_v,
        "sn": 1e3 * one.kva,
        "uk": abs(one.z_pu),
        "pk": 1e3 * one.kva * one.z_pu.real,
        "i0": 0,
        "p0": 0,
        "winding_from": DELTA,
        "winding_to": EARTHED_WYE,
        "clock": 11,
        "tap_side": FROM_SIDE,
        "tap_pos": one.tap_position,
        "tap_min": -one.tap_limit,
        "tap_max": one.tap_limit,
        "tap_nom": 0,
        "tap_size": one.hv_v * one.tap_step_percent / 100,
    }


def _power(load: Load) -> dict[str, Any]:
    if load.phase is None:
        return {"type": CONSTANT_POWER, "p_specified": load.power_va.real, "q_specified": load.power_va.imag}
    watts, vars_ = zip(*((power.real, power.imag) for power in load.lagging_order_va), strict=True)
    return {"type": CONSTANT_POWER, "p_specified": watts, "q_specified": vars_}
