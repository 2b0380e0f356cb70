"""Bring a stored model of an earlier format up to the present one, and the plain forms that all formats share."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.model.network import PARAMETERS, Circuit, Network, by_tap, elements
from voltprint.model.views import LoadedCircuit, network_of

Document: TypeAlias = dict[str, Any]
"""Part of a stored model: JSON data, with NumPy arrays among its values."""


def stored_network(network: Network) -> Document:
    """Each table's columns: text as lists, and numbers as arrays."""
    return {
        name: {column: own.tolist() if own.dtype.kind == "O" else own.to_numpy() for column, own in table.items()}
        for name, table in network.tables.items()
    }


def stored_time(time: pd.Timestamp) -> Document:
    """An ISO time, and the name of its zone if it has one."""
    return {"time": time.isoformat(), "zone": getattr(time.tz, "key", getattr(time.tz, "zone", None))}


def to_time(stored: Document) -> pd.Timestamp:
    """The inverse of ``stored_time``."""
    time = pd.Timestamp(stored["time"])
    return time.tz_convert(stored["zone"]) if stored["zone"] else time


def from_version_1(tree: Document) -> Document:
    """Format 2 from format 1, which held the fields of that version's classes, and a feeder with no buses."""
    old = _unwrapped(tree)
    if tree["class"] == "LvModel":
        return {"network": stored_network(network_of(map(_circuit, old["networks"]))), "calibration": None}
    shared = {name: old[name] for name in ("method", "start", "end", "channel_names", "holidays")}
    shared["installations"] = {**old["installations"], "repairs": {}}
    return {"network": stored_network(_books(old["feeder"])), "calibration": {**shared, "feeders": [_feeder(old)]}}


def _feeder(old: Document) -> Document:
    """Format 1 had a transformer's ohms at its last tap, where they are now at the neutral one."""
    fitted, memory, booked = old["fitted"], old["fitted"]["memory"], old["feeder"]["booked"]
    taps, meters = fitted["taps"]["first"].copy(), len(old["metering"]["meter"])
    for change in fitted["taps"]["changes"]:
        taps[change["transformer"]] = change["percent"]
    lines = booked.shape[1] - len(taps)
    tapped = np.hstack([np.ones((len(PARAMETERS), lines)), by_tap(taps)])
    # The unknowns begin with a factor for each value that is not booked as zero: the lines', and then the others.
    factors = np.r_[tapped[:2, :lines][booked[:2, :lines] > 0], tapped[:, lines:][booked[:, lines:] > 0]]
    factors = np.pad(factors, (0, memory["pull"].shape[-1] - len(factors)), constant_values=1)
    # They now end with one more for each transformer, of which the old readings say nothing.
    regimes, more = [(0, 0)] * (memory["pull"].ndim - 1), (0, len(taps))
    renamed = {"patterns": "load_patterns", "unmetered": "unmetered_load", "noise": "surplus_noise"}
    added = {
        "fixed_steps": np.zeros(0),
        "bank_size": np.zeros(0),
        "uk_slope": np.zeros(len(taps)),
        "regulation": np.zeros((0, 4)),
        "held_v": np.full(meters, np.nan),
    }
    return {
        "branches": old["feeder"]["name"],
        "meters": old["metering"]["meter"],
        "voltage_scale": old["metering"]["scale"],
        "source_meter_counts_it": True,
        "estimates": fitted["estimates"],
        "first_tap_percent": fitted["taps"]["first"],
        "tap_changes": fitted["taps"]["changes"],
        "models": [
            {renamed.get(name, name): value for name, value in own.items()}
            | added
            | {"impedance": own["impedance"] / tapped}
            for own in fitted["models"]
        ],
        "regimes": fitted["regimes"] and {**fitted["regimes"], "peak_hours": fitted["regimes"]["peaks"]},
        "memory": {
            "information_matrix": np.pad(memory["curvature"] * np.outer(factors, factors), [*regimes, more, more]),
            "information_vector": np.pad(memory["pull"] * factors, [*regimes, more]),
            "unmetered": memory["unmetered"],
            "loss_weight": memory.get("weight", memory.get("losses")),
            "heat": memory.get("heat"),
            "usual_heat": memory.get("usual"),
        },
        "misfits": [],
        "peak": {
            **old["peak"],
            "zone_v": np.array([old["peak"]["source_v"]]),
            "steps_on": np.zeros(0),
        },
    }


def _unwrapped(node: Any) -> Any:
    """Format 1's nodes as plain values. Times keep their form."""
    match node:
        case {"class": _, "fields": items} | {"mapping": items}:
            return {key: _unwrapped(item) for key, item in items.items()}
        case {"texts": texts}:
            return texts
        case {"number": text}:
            return float(text)
        case list():
            return [_unwrapped(item) for item in node]
    return node


def _circuit(old: Document) -> LoadedCircuit:
    own = old["circuit"]
    return LoadedCircuit(
        old["transformer"],
        Circuit(own["parent"], own["loop_ohm"], own["neutral_share"], own["rotation"], own["end"]),
        *(np.array(old["meter"], object), np.array(old["channel"], object), old["phase"]),
        *(to_time(old["peak_at"]), old["source_v"], old["power_va"]),
    )


def _books(old: Document) -> Network:
    """Format 1 kept no bus names, so each bus is named after the branch that feeds it."""
    names, lines = old["name"], len(old["name"]) - len(old["kva"])
    start, end = old["parent"] + 1, np.arange(len(names)) + 1
    branches = pd.DataFrame({"id": names, **dict(zip(PARAMETERS, old["booked"], strict=True))})
    plates = {name: old[name] for name in ("kva", "hv_v", "lv_v", "tap_percent", "tap_step_percent")}
    nominal_v = np.r_[np.full(lines + 1, np.median(old["hv_v"])), old["lv_v"]]
    return Network(
        buses=elements("buses", {"id": ["source", *names], "nominal_v": nominal_v}),
        sources=elements("sources", {"id": ["source"], "bus": 0}),
        lines=elements("lines", branches.assign(from_bus=start, to_bus=end)[:lines]),
        transformers=elements("transformers", branches.assign(hv_bus=start, lv_bus=end)[lines:].assign(**plates)),
    )
