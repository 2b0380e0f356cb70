"""Bring a stored model of an earlier format up to the present one, and the plain forms that all formats share."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.model.network import PARAMETERS, Circuit, Network, elements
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
    fitted, memory = old["fitted"], old["fitted"]["memory"]
    renamed = {"patterns": "load_patterns", "unmetered": "unmetered_load", "noise": "surplus_noise"}
    calibration = {
        **{
            name: old[name] for name in ("method", "start", "end", "installations", "channel_names", "holidays", "peak")
        },
        "meters": old["metering"]["meter"],
        "voltage_scale": old["metering"]["scale"],
        "estimates": fitted["estimates"],
        "first_tap_percent": fitted["taps"]["first"],
        "tap_changes": fitted["taps"]["changes"],
        "models": [{renamed.get(name, name): value for name, value in own.items()} for own in fitted["models"]],
        "regimes": fitted["regimes"] and {**fitted["regimes"], "peak_hours": fitted["regimes"]["peaks"]},
        "memory": {
            "information_matrix": memory["curvature"],
            "information_vector": memory["pull"],
            "unmetered": memory["unmetered"],
            "loss_weight": memory.get("weight", memory.get("losses")),
            "heat": memory.get("heat"),
            "usual_heat": memory.get("usual"),
        },
    }
    return {"network": stored_network(_books(old["feeder"])), "calibration": calibration}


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
