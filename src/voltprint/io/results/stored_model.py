"""A result's model on disk: a JSON document, with its numeric arrays in a NumPy archive beside it.

Every stored name is written out here, in ``stored_corrected`` or in ``network.COLUMNS``, so classes can be renamed
freely. docs/stored-model.md describes the format. Opening a model runs no pickle and builds nothing that the file
names.
"""

import json
from collections.abc import Mapping
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from voltprint.impedance.calibrated import FeederModel, NetworkModel
from voltprint.impedance.corrected import CorrectedModel
from voltprint.impedance.mv_model import Estimates, Fitted, Memory, Model, TapChange, Taps
from voltprint.impedance.regimes import Regimes
from voltprint.io.results.folder import ARRAYS, MANIFEST, STRUCTURE
from voltprint.io.results.migrations import Document, from_version_1, stored_network, stored_time, to_time
from voltprint.io.results.stored_corrected import corrected_from, stored_corrected
from voltprint.io.tables.sources import paths
from voltprint.model.feeders import Peak, part_of
from voltprint.model.holidays import Holidays
from voltprint.model.misfits import Cause, Misfit
from voltprint.model.network import COLUMNS, Network, elements
from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.records import Installations
from voltprint.preprocess.feeder_meters import Metering

FORMAT = "voltprint-model"
FORMAT_VERSION = 2

StoredModel: TypeAlias = NetworkModel | Network | CorrectedModel
"""What ``calibrate``, ``reconstruct`` and ``correct`` leave."""

STORED_AS: dict[type, dict[str, str]] = {
    Model: {
        "impedance": "impedance",
        "voltage_gain": "voltage_gain",
        "power_gain": "power_gain",
        "patterns": "load_patterns",
        "unmetered": "unmetered_load",
        "noise": "surplus_noise",
        "weather": "weather",
        "heating": "heating",
        "usual_heat": "usual_heat",
        "uk_slope": "uk_slope",
        "bank_size": "bank_size",
        "regulation": "regulation",
        "fixed_steps": "fixed_steps",
        "held_v": "held_v",
    },
    TapChange: {"transformer": "transformer", "at": "at", "percent": "percent"},
    Misfit: {"cause": "cause", "branch": "branch", "size": "size", "other": "other"},
    Peak: {
        "at": "at",
        "zone_v": "zone_v",
        "power_va": "power_va",
        "steps_on": "steps_on",
    },
    Regimes: {
        "usual_va": "usual_va",
        "peaks": "peak_hours",
        "middle": "middle",
        "half_range": "half_range",
        "centres": "centres",
        "set_of": "set_of",
        "axes": "axes",
    },
    Estimates: {"value": "value", "low": "low", "high": "high", "informed": "informed", "far_off": "far_off"},
    Memory: {
        "information": "information_matrix",
        "vector": "information_vector",
        "unmetered": "unmetered",
        "weight": "loss_weight",
        "heat": "heat",
        "usual_heat": "usual_heat",
    },
    Installations: {
        "multiplier": "multiplier",
        "voltage_multiplier": "voltage_multiplier",
        "service_point": "service_point",
        "repairs": "repairs",
    },
}
"""For the classes that hold only plain values and arrays: each attribute's name in the stored model."""


def model_files(model: StoredModel) -> dict[str, str | bytes]:
    """The content of ``model.json`` and ``model.npz``."""
    document: Document = {"network": None, "calibration": None}
    if isinstance(model, CorrectedModel):
        corrected = stored_corrected(model, _stored(model.installations))
        document |= {"frequency_hz": model.frequency_hz, "corrected": corrected}
    else:
        network = model.books if isinstance(model, NetworkModel) else model
        document |= {"network": stored_network(network), "frequency_hz": network.frequency_hz}
        document["calibration"] = _stored_calibration(model) if isinstance(model, NetworkModel) else None
    arrays: dict[str, Any] = {}
    tree, packed = _without_arrays(document, "model", arrays), BytesIO()
    np.savez(packed, **arrays)
    stamp = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": _digest(tree, packed.getvalue())}
    return {STRUCTURE: json.dumps({**stamp, "model": tree}, indent=1) + "\n", ARRAYS: packed.getvalue()}


def read_model(folder: Path, writers: str = "correct, reconstruct or calibrate") -> StoredModel:
    """The model in a result folder of any released format. An error names `writers` as the commands that make one.

    Raises:
        InputError: The folder holds no model, or one that is damaged or in a newer format.
    """
    if not (folder / STRUCTURE).is_file():
        cause = f"it has no {STRUCTURE}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder}: is not a folder written by {writers}, as {cause}", ErrorCode.WRONG_RESULT)
    try:
        stored = json.loads((folder / STRUCTURE).read_bytes())
        if stored["format"] == FORMAT and stored["format_version"] > FORMAT_VERSION:
            cause = f"is in format {stored['format_version']}, and this Voltprint reads up to {FORMAT_VERSION}"
            raise InputError(f"{folder}: {cause}; upgrade Voltprint", ErrorCode.WRONG_RESULT)
        packed = (folder / ARRAYS).read_bytes()
        if stored["sha256"] != _digest(stored["model"], packed):
            raise ValueError(f"{STRUCTURE} or {ARRAYS} has changed since it was written")
        with np.load(BytesIO(packed), allow_pickle=False) as arrays:
            document = _with_arrays(stored["model"], arrays)
        document = from_version_1(document) if stored["format_version"] == 1 else document
        if own := document.get("corrected"):
            return corrected_from(own, document["frequency_hz"], _built(Installations, own["installations"]))
        tables = {name: elements(name, document["network"][name]) for name in COLUMNS}
        network = Network(**tables, frequency_hz=document.get("frequency_hz", Network.frequency_hz))
        return _calibration(network, document["calibration"]) if document["calibration"] else network
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, BadZipFile) as error:
        cause = f"the model is damaged ({error}); run {writers} again"
        raise InputError(f"{folder}: {cause}", ErrorCode.WRONG_RESULT) from error


def read_calibration(folder: Path) -> NetworkModel:
    """The model in a folder that ``calibrate`` wrote."""
    model = read_model(folder, "calibrate")
    if not isinstance(model, NetworkModel):
        writer = "correct" if isinstance(model, CorrectedModel) else "reconstruct"
        cause = f"was written by {writer}, and only a folder written by calibrate will do here"
        raise InputError(f"{folder}: {cause}", ErrorCode.WRONG_RESULT)
    return model


def stored_files(folder: Path) -> list[Path]:
    """The files behind the model in a result folder, which a result made from it must not replace."""
    return paths(folder / name for name in (MANIFEST, STRUCTURE, ARRAYS))


def _stored_calibration(model: NetworkModel) -> Document:
    return {
        "method": model.method,
        "start": model.start,
        "end": model.end,
        "installations": _stored(model.installations),
        "channel_names": model.channel_names,
        "holidays": {"dates": list(model.holidays.dates), "country": model.holidays.country},
        "feeders": [_stored_feeder(part) for part in model.feeders],
    }


def _stored_feeder(part: FeederModel) -> Document:
    fitted = part.fitted
    return {
        "branches": part.feeder.name.tolist(),
        "meters": part.metering.meter.tolist(),
        "voltage_scale": part.metering.scale,
        "source_meter_counts_it": part.metering.counts_source,
        "estimates": _stored(fitted.estimates),
        "first_tap_percent": fitted.taps.first,
        "tap_changes": [_stored(change) for change in fitted.taps.changes],
        "models": [_stored(own) for own in fitted.models],
        "regimes": fitted.regimes and _stored(fitted.regimes),
        "memory": _stored(fitted.memory),
        "misfits": [_stored(misfit) for misfit in fitted.misfits],
        "peak": _stored(part.peak),
    }


def _calibration(books: Network, stored: Document) -> NetworkModel:
    return NetworkModel(
        books=books,
        feeders=tuple(_feeder(books, own) for own in stored["feeders"]),
        holidays=Holidays(tuple(stored["holidays"]["dates"]), stored["holidays"]["country"]),
        method=stored["method"],
        start=to_time(stored["start"]),
        end=to_time(stored["end"]),
        installations=_built(Installations, stored["installations"]),
        channel_names=stored["channel_names"],
    )


def _feeder(books: Network, stored: Document) -> FeederModel:
    fitted = Fitted(
        models=tuple(_built(Model, own) for own in stored["models"]),
        regimes=stored["regimes"] and _built(Regimes, stored["regimes"]),
        taps=Taps(stored["first_tap_percent"], tuple(_built(TapChange, own) for own in stored["tap_changes"])),
        estimates=_built(Estimates, stored["estimates"]),
        memory=_built(Memory, stored["memory"]),
        misfits=tuple(_built(Misfit, {**own, "cause": Cause(own["cause"])}) for own in stored["misfits"]),
    )
    metering = Metering(np.array(stored["meters"], object), stored["voltage_scale"], stored["source_meter_counts_it"])
    return FeederModel(part_of(books, stored["branches"]), metering, fitted, _built(Peak, stored["peak"]))


def _stored(value: object) -> Document:
    return {name: getattr(value, attribute) for attribute, name in STORED_AS[type(value)].items()}


def _built(kind: type, stored: Document) -> Any:
    return kind(
        **{own: to_time(stored[name]) if name == "at" else stored[name] for own, name in STORED_AS[kind].items()}
    )


def _digest(tree: Document, packed: bytes) -> str:
    return sha256(json.dumps(tree, sort_keys=True).encode() + packed).hexdigest()


def _without_arrays(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """The value as JSON data. Each array is moved to `arrays`, and only its name is left."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    if isinstance(value, pd.Timestamp):
        return stored_time(value)
    if isinstance(value, dict):
        return {key: _without_arrays(item, f"{path}.{key}", arrays) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_without_arrays(item, f"{path}.{number}", arrays) for number, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _with_arrays(node: Any, arrays: Mapping[str, Any]) -> Any:
    match node:
        case {"array": str(name)} if len(node) == 1 and name in arrays:
            return arrays[name]
        case dict():
            return {key: _with_arrays(item, arrays) for key, item in node.items()}
        case [dict(), *_]:
            return [_with_arrays(item, arrays) for item in node]
    return node
