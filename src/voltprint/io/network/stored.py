"""A result's model as JSON and NumPy arrays. Loading builds only the classes listed here, and runs no pickle."""

import json
from dataclasses import fields, is_dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from voltprint.impedance.mv_model import Estimates, FeederModel, Fitted, Model, Peak, TapChange, Taps
from voltprint.impedance.regimes import Regimes
from voltprint.io.results.folder import ARRAYS, MANIFEST, STRUCTURE
from voltprint.io.tables.sources import paths
from voltprint.model.holidays import Holidays
from voltprint.model.network import Circuit, Feeder, LvModel, LvNetwork
from voltprint.model.notes import InputError
from voltprint.model.records import Installations
from voltprint.preprocess.feeder_meters import Metering

FORMAT = "voltprint-model"
FORMAT_VERSION = 1
CLASSES = {
    kind.__name__: kind
    for kind in (
        FeederModel,
        Feeder,
        Metering,
        Installations,
        Holidays,
        Fitted,
        Estimates,
        Model,
        Taps,
        TapChange,
        Regimes,
        Peak,
        LvModel,
        LvNetwork,
        Circuit,
    )
}


def model_files(model: FeederModel | LvModel) -> dict[str, str | bytes]:
    """The content of the two files."""
    arrays: dict[str, Any] = {}
    tree, packed = _encode(model, "model", arrays), BytesIO()
    np.savez_compressed(packed, **arrays)
    stamp = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": _digest(tree, packed.getvalue())}
    return {STRUCTURE: json.dumps({**stamp, "model": tree}, indent=1) + "\n", ARRAYS: packed.getvalue()}


def stored_files(folder: Path) -> list[Path]:
    """The files behind the model in a result folder, which a result made from it must not replace."""
    return paths(folder / name for name in (MANIFEST, STRUCTURE, ARRAYS))


def read_model(folder: Path) -> FeederModel:
    """The model in a folder that ``calibrate`` wrote."""
    model = read_any_model(folder, "calibrate")
    if not isinstance(model, FeederModel):
        raise InputError(f"{folder}: was written by reconstruct, and only a folder written by calibrate will do here")
    return model


def read_any_model(folder: Path, writers: str = "reconstruct or calibrate") -> FeederModel | LvModel:
    """The model in a result folder. An error names `writers` as the commands that make one."""
    if not (folder / STRUCTURE).is_file():
        cause = f"it has no {STRUCTURE}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder}: is not a folder written by {writers}, as {cause}")
    try:
        stored = json.loads((folder / STRUCTURE).read_bytes())
        if stored["format"] == FORMAT and stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder}: is in format {stored['format_version']}, and this Voltprint reads up to "
                f"{FORMAT_VERSION}; upgrade Voltprint"
            )
        packed = (folder / ARRAYS).read_bytes()
        if stored["sha256"] != _digest(stored["model"], packed):
            raise ValueError(f"{STRUCTURE} or {ARRAYS} has changed since it was written")
        with np.load(BytesIO(packed), allow_pickle=False) as arrays:
            model = _decode(stored["model"], arrays)
        if not isinstance(model, FeederModel | LvModel):
            raise ValueError(f"{STRUCTURE} holds no network")
        return model
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, BadZipFile) as error:
        raise InputError(f"{folder}: the model is damaged ({error}); run {writers} again") from error


def _digest(tree: Any, packed: bytes) -> str:
    return sha256(json.dumps(tree, sort_keys=True).encode() + packed).hexdigest()


def _encode(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """The value as JSON data, with its numeric arrays moved to ``arrays``."""
    if is_dataclass(value):
        own = {
            field.name: _encode(getattr(value, field.name), f"{path}.{field.name}", arrays) for field in fields(value)
        }
        return {"class": type(value).__name__, "fields": own}
    match value:
        case np.ndarray() if value.dtype == object:
            return {"texts": value.tolist()}
        case np.ndarray():
            arrays[path] = value
            return {"array": path}
        case pd.Timestamp():
            return {"time": value.isoformat(), "zone": getattr(value.tz, "key", getattr(value.tz, "zone", None))}
        case dict():
            return {"mapping": {key: _encode(item, f"{path}.{key}", arrays) for key, item in value.items()}}
        case tuple():
            return [_encode(item, f"{path}.{number}", arrays) for number, item in enumerate(value)]
        case np.generic():
            return _encode(value.item(), path, arrays)
        case float() if not np.isfinite(value):
            return {"number": str(value)}
    return value


def _decode(node: Any, arrays: Any) -> Any:
    match node:
        case {"class": name, "fields": own}:
            return CLASSES[name](**{key: _decode(item, arrays) for key, item in own.items()})
        case {"texts": texts}:
            return np.array(texts, object)
        case {"array": name}:
            return arrays[name]
        case {"time": time, "zone": zone}:
            return pd.Timestamp(time).tz_convert(zone) if zone else pd.Timestamp(time)
        case {"mapping": items}:
            return {key: _decode(item, arrays) for key, item in items.items()}
        case {"number": text}:
            return float(text)
        case list():
            return tuple(_decode(item, arrays) for item in node)
    return node
