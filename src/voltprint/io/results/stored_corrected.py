"""A corrected model as part of the stored model's document. docs/stored-model.md describes each name."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from voltprint.impedance.corrected import Channels, CorrectedModel
from voltprint.io.results.migrations import Document
from voltprint.model.multiphase import Element, Kind, Load, Multiphase, Nameplate, Terminal
from voltprint.model.records import Installations


def stored_corrected(model: CorrectedModel, installations: Document) -> Document:
    """The model, with its `installations` already in their stored form."""
    channels, multiphase = model.channels, model.multiphase
    return {
        "elements": _stored_elements(list(multiphase.elements.values())),
        "loads": _stored_loads(list(multiphase.loads.values())),
        "places": {"bus": list(multiphase.places), "xy": np.array(list(multiphase.places.values()), float)},
        "library": {"name": list(multiphase.library), "ohm_per_m": _packed(multiphase.library.values(), complex)},
        "peak_at": model.peak_at,
        "peak_level": float(model.peak_level),
        "channels": {
            "meter": channels.meter.tolist(),
            "channel": channels.channel.tolist(),
            "holder": channels.holder.tolist(),
            "terminal": channels.terminal,
            "reads": channels.reads,
            "draws": channels.draws,
        },
        "gain": model.gain,
        "usual_va": model.usual_va,
        "installations": installations,
    }


def corrected_from(stored: Document, frequency_hz: float, installations: Installations) -> CorrectedModel:
    """The inverse of ``stored_corrected``."""
    places, library, channels = stored["places"], stored["library"], stored["channels"]
    multiphase = Multiphase(
        elements={element.name: element for element in _elements(stored["elements"])},
        loads={load.name: load for load in _loads(stored["loads"])},
        places={bus: (x, y) for bus, (x, y) in zip(places["bus"], places["xy"].tolist(), strict=True)},
        library=dict(zip(library["name"], map(_square, _unpacked(library["ohm_per_m"])), strict=True)),
    )
    return CorrectedModel(
        multiphase=multiphase,
        frequency_hz=frequency_hz,
        peak_at=stored["peak_at"],
        peak_level=stored["peak_level"],
        channels=Channels(
            meter=np.array(channels["meter"], object),
            channel=np.array(channels["channel"], object),
            holder=np.array(channels["holder"], object),
            terminal=channels["terminal"],
            reads=channels["reads"],
            draws=channels["draws"],
        ),
        gain=stored["gain"],
        usual_va=stored["usual_va"],
        installations=installations,
    )


def _stored_elements(elements: Sequence[Element]) -> Document:
    plates = [one.plate for one in elements if one.plate]
    return {
        "name": [one.name for one in elements],
        "kind": [one.kind.value for one in elements],
        "closed": np.array([one.closed for one in elements], bool),
        "length_m": np.array([one.length_m for one in elements], float),
        "conductor": [one.conductor for one in elements],
        "rating_a": np.array([one.rating_a for one in elements], float),
        "terminal_count": np.array([len(one.terminals) for one in elements], int),
        "terminals": _stored_terminals([terminal for one in elements for terminal in one.terminals]),
        "admittance": _packed((one.admittance for one in elements), complex),
        "emf": _packed((() if one.emf is None else one.emf for one in elements), complex),
        "nameplates": {
            "element": np.flatnonzero([one.plate is not None for one in elements]),
            "kva": np.array([one.kva for one in plates], float),
            "phases": np.array([one.phases for one in plates], int),
            "rated_v": _packed((one.rated_v for one in plates), float),
            "delta": _packed((one.delta for one in plates), bool),
            "tap": np.array([one.tap for one in plates], float),
            "tap_winding": np.array([one.tap_winding for one in plates], int),
            "tap_step": np.array([one.tap_step for one in plates], float),
            "tap_range": np.array([one.tap_range for one in plates], float),
        },
    }


def _elements(stored: Document) -> Iterable[Element]:
    own, terminals = stored["nameplates"], iter(_terminals(stored["terminals"]))
    rated_v, delta = _unpacked(own["rated_v"]), _unpacked(own["delta"])
    plates = {
        element: Nameplate(
            kva=float(own["kva"][row]),
            phases=int(own["phases"][row]),
            rated_v=tuple(rated_v[row].tolist()),
            delta=tuple(delta[row].tolist()),
            tap=float(own["tap"][row]),
            tap_winding=int(own["tap_winding"][row]),
            tap_step=float(own["tap_step"][row]),
            tap_range=tuple(own["tap_range"][row].tolist()),
        )
        for row, element in enumerate(own["element"].tolist())
    }
    admittance, emf = _unpacked(stored["admittance"]), _unpacked(stored["emf"])
    for row, name in enumerate(stored["name"]):
        yield Element(
            name=name,
            kind=Kind(stored["kind"][row]),
            terminals=tuple(next(terminals) for _ in range(stored["terminal_count"][row])),
            admittance=_square(admittance[row]),
            closed=bool(stored["closed"][row]),
            emf=emf[row] if len(emf[row]) else None,
            plate=plates.get(row),
            length_m=float(stored["length_m"][row]),
            conductor=stored["conductor"][row],
            rating_a=float(stored["rating_a"][row]),
        )


def _stored_loads(loads: Sequence[Load]) -> Document:
    return {
        "name": [one.name for one in loads],
        "terminals": _stored_terminals([one.terminal for one in loads]),
        "across": _packed((one.across for one in loads), int),
        "power_va": np.array([one.power_va for one in loads], complex),
    }


def _loads(stored: Document) -> Iterable[Load]:
    across = (tuple(map(tuple, own.reshape(-1, 2).tolist())) for own in _unpacked(stored["across"]))
    return map(Load, stored["name"], _terminals(stored["terminals"]), across, stored["power_va"].tolist())


def _stored_terminals(terminals: Sequence[Terminal]) -> Document:
    return {"bus": [one.bus for one in terminals], "conductors": _packed((one.conductors for one in terminals), int)}


def _terminals(stored: Document) -> list[Terminal]:
    return list(map(Terminal, stored["bus"], (tuple(own.tolist()) for own in _unpacked(stored["conductors"]))))


def _packed(arrays: Iterable[Any], kind: type) -> Document:
    """Arrays of any sizes as one, row by row, since an archive with a member for each would be slow."""
    flat = [np.ravel(own) for own in arrays]
    return {"sizes": np.array(list(map(len, flat)), int), "values": np.concatenate([[], *flat]).astype(kind)}


def _unpacked(stored: Document) -> list[np.ndarray]:
    return np.split(stored["values"], np.cumsum(stored["sizes"]))[:-1]


def _square(values: np.ndarray) -> np.ndarray:
    return values.reshape(round(len(values) ** 0.5), -1)
