"""The finished parts of a long run, each under a digest of all that it was made from."""

import json
import tempfile
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from voltprint.data.lv_model import LvModel
from voltprint.data.outcome import Outcome
from voltprint.data.records import Records
from voltprint.data.samples import Samples
from voltprint.io.model import model_files, read_any_model


def digest(samples: Samples, records: Records, options: object) -> str:
    words = [version("voltprint"), options, *samples.meter, *samples.channel, samples.zone, samples.channel_names]
    tables = records.rows, records.transformers.reset_index(), records.places.reset_index()
    cells = [table.to_numpy().tolist() for table in tables]
    summary = sha256(repr([*words, *samples.values, records.spelling, cells]).encode())
    starts = np.flatnonzero(np.r_[True, samples.channel_of[1:] != samples.channel_of[:-1]])
    places = starts, samples.channel_of[starts], samples.instant_of.astype(np.min_scalar_type(len(samples.instants)))
    for values in (samples.instants, *places, *samples.values.values()):
        summary.update(np.ascontiguousarray(values).data)
    return summary.hexdigest()


def keep(outcome: Outcome, folder: Path) -> None:
    """The folder appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=folder.parent))
    for name, table in outcome.tables.items():
        table.to_parquet(staging / f"{name}.parquet")
    about = json.dumps([list(outcome.tables), outcome.notes, outcome.period, outcome.channel_names])
    for name, content in (model_files(outcome.model) | {"about.json": about}).items():
        (staging / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with suppress(OSError):  # Another worker got there first.
        staging.rename(folder)


def recall(folder: Path) -> Outcome | None:
    """The part, unless it was never finished or has been damaged."""
    with suppress(OSError, ValueError, pa.ArrowException):
        names, notes, period, channel_names = json.loads((folder / "about.json").read_bytes())
        tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in names}
        if isinstance(model := read_any_model(folder), LvModel):
            return Outcome(tables, notes, period, channel_names, model)
    return None
