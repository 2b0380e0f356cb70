"""A result's model on disk: a JSON document, with its numeric arrays in a NumPy archive beside it.

Every stored name is written out here or in ``network.COLUMNS``, so classes can be renamed freely. docs/stored-model.md
describes the format. Opening a model runs no pickle and builds nothing that the file names.
"""

import json
from collections.abc import Mapping
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from voltprint.impedance.mv_model import Estimates, FeederModel, Fitted, Memory, Model, TapChange, Taps
from voltprint.impedance.regimes import Regimes
from voltprint.io.results.folder import ARRAYS, MANIFEST, STRUCTURE
from voltprint.io.results.migrations import Document, from_version_1, stored_network, stored_time, to_time
from voltprint.io.tables.sources import paths
from voltprint.model.holidays import Holidays
from voltprint.model.network import COLUMNS, Network, elements
from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.records import Installations
from voltprint.model.views import Peak
from voltprint.preprocess.feeder_meters import Metering

FORMAT = "voltprint-model"
FORMAT_VERSION = 2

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
    },
}
"""For the classes that hold only plain values and arrays: each attribute's name in the stored model."""


def model_files(model: FeederModel | Network) -> dict[str, str | bytes]:
    """The content of ``model.json`` and ``model.npz``."""
    network, calibration = (
        (model.books, _stored_calibration(model)) if isinstance(model, FeederModel) else (model, None)
    )
    document = {"network": stored_network(network), "calibration": calibration}
    arrays: dict[str, Any] = {}
    tree, packed = _without_arrays(document, "model", arrays), BytesIO()
    np.savez_compressed(packed, **arrays)
    stamp = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": _digest(tree, packed.getvalue())}
    return {STRUCTURE: json.dumps({**stamp, "model": tree}, indent=1) + "\n", ARRAYS: packed.getvalue()}


def read_model(folder: Path, writers: str = "reconstruct or calibrate") -> FeederModel | Network:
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
        network = Network(**{name: elements(name, document["network"][name]) for name in COLUMNS})
        return _calibration(network, document["calibration"]) if document["calibration"] else network
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, BadZipFile) as error:
        cause = f"the model is damaged ({error}); run {writers} again"
        raise InputError(f"{folder}: {cause}", ErrorCode.WRONG_RESULT) from error


def read_calibration(folder: Path) -> FeederModel:
    """The model in a folder that ``calibrate`` wrote."""
    model = read_model(folder, "calibrate")
    if not isinstance(model, FeederModel):
        cause = "was written by reconstruct, and only a folder written by calibrate will do here"
        raise InputError(f"{folder}: {cause}", ErrorCode.WRONG_RESULT)
    return model


def stored_files(folder: Path) -> list[Path]:
    """The files behind the model in a result folder, which a result made from it must not replace."""
    return paths(folder / name for name in (MANIFEST, STRUCTURE, ARRAYS))


def _stored_calibration(model: FeederModel) -> Document:
    fitted, peak = model.fitted, model.peak
    return {
        "method": model.method,
        "start": stored_time(model.start),
        "end": stored_time(model.end),
        "meters": model.metering.meter.tolist(),
        "voltage_scale": model.metering.scale,
        "installations": _stored(model.installations),
        "channel_names": model.channel_names,
        "holidays": {"dates": list(model.holidays.dates), "country": model.holidays.country},
        "estimates": _stored(fitted.estimates),
        "first_tap_percent": fitted.taps.first,
        "tap_changes": [
            {"transformer": change.transformer, "at": stored_time(change.at), "percent": change.percent}
            for change in fitted.taps.changes
        ],
        "models": [_stored(own) for own in fitted.models],
        "regimes": fitted.regimes and _stored(fitted.regimes),
        "memory": _stored(fitted.memory),
        "peak": {"at": stored_time(peak.at), "source_v": peak.source_v, "power_va": peak.power_va},
    }


def _calibration(books: Network, stored: Document) -> FeederModel:
    changes = (TapChange(one["transformer"], to_time(one["at"]), one["percent"]) for one in stored["tap_changes"])
    fitted = Fitted(
        models=tuple(_built(Model, own) for own in stored["models"]),
        regimes=stored["regimes"] and _built(Regimes, stored["regimes"]),
        taps=Taps(stored["first_tap_percent"], tuple(changes)),
        estimates=_built(Estimates, stored["estimates"]),
        memory=_built(Memory, stored["memory"]),
    )
    return FeederModel(
        books=books,
        metering=Metering(np.array(stored["meters"], object), stored["voltage_scale"]),
        holidays=Holidays(tuple(stored["holidays"]["dates"]), stored["holidays"]["country"]),
        method=stored["method"],
        fitted=fitted,
        start=to_time(stored["start"]),
        end=to_time(stored["end"]),
        installations=_built(Installations, stored["installations"]),
        channel_names=stored["channel_names"],
        peak=Peak(to_time(stored["peak"]["at"]), stored["peak"]["source_v"], stored["peak"]["power_va"]),
    )


def _stored(value: object) -> Document:
    return {name: getattr(value, attribute) for attribute, name in STORED_AS[type(value)].items()}


def _built(kind: type, stored: Document) -> Any:
    return kind(**{attribute: stored[name] for attribute, name in STORED_AS[kind].items()})


def _digest(tree: Document, packed: bytes) -> str:
    return sha256(json.dumps(tree, sort_keys=True).encode() + packed).hexdigest()


def _without_arrays(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """The value as JSON data. Each array is moved to `arrays`, and only its name is left."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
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
