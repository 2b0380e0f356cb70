"""What a large run keeps on disk: the readings by channel, and the finished parts."""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from voltprint.io.readings.reader import Assembled
from voltprint.io.results.stored_model import model_files, read_model
from voltprint.model.network import Network
from voltprint.model.notes import Note, NoteCode
from voltprint.model.outcome import Outcome
from voltprint.model.readings import Samples
from voltprint.model.records import Records
from voltprint.numerics.arrays import Ints, occurring


@dataclass(frozen=True)
class Shelf:
    """One source, stored."""

    folder: Path
    zone: tzinfo | None


def shelve(source: Assembled, folder: Path) -> Shelf:
    """Store a source with each channel's readings together, so that a part can read just its own."""
    samples = source.samples
    channel_of = samples.channel_of.astype(np.min_scalar_type(len(samples.meter)))
    order = slice(None) if (channel_of[1:] >= channel_of[:-1]).all() else np.argsort(channel_of, kind="stable")
    arrays = {
        "meter": samples.meter.astype(str),
        "channel": samples.channel.astype(str),
        "by_phase": np.isin(samples.meter, source.by_phase)
        if len(source.by_phase)
        else np.zeros(len(samples.meter), bool),
        "start": np.searchsorted(channel_of[order], np.arange(len(samples.meter) + 1, dtype=channel_of.dtype)),
        "instants": samples.instants,
        "instant_of": samples.instant_of.astype(np.min_scalar_type(len(samples.instants)))[order],
        **{f"value_{number}": values[order] for number, values in enumerate(samples.values.values())},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, values in arrays.items():
        np.save(folder / name, values)
    about = [
        samples.name,
        list(samples.values),
        dict(samples.channel_names),
        source.layout,
        source.columns,
        source.ignored,
    ]
    (folder / "about.json").write_text(json.dumps(about), encoding="utf-8")
    return Shelf(folder, samples.zone)


def fetch(shelf: Shelf, channels: Ints) -> Assembled:
    """Some of a stored source's channels, given by their positions in ascending order."""

    def stored(name: str) -> np.ndarray:
        return np.asarray(np.load(shelf.folder / f"{name}.npy", mmap_mode="r"))

    name, quantities, channel_names, layout, columns, ignored = json.loads((shelf.folder / "about.json").read_bytes())
    start = stored("start")
    runs = np.split(channels, np.flatnonzero(np.diff(channels) > 1) + 1)
    spans = [slice(start[run[0]], start[run[-1] + 1]) for run in runs]

    def rows(name: str) -> np.ndarray:
        whole = stored(name)
        return np.concatenate([whole[span] for span in spans])

    meter, channel = (stored(name)[channels].astype(object) for name in ("meter", "channel"))
    channel_of = np.repeat(np.arange(len(channels), dtype=np.int32), start[channels + 1] - start[channels])
    instants, instant_of = stored("instants"), rows("instant_of").astype(np.int32)
    if not (used := occurring(instant_of, len(instants))).all():
        instant_of = (np.cumsum(used, dtype=np.int32) - 1).take(instant_of)
    values = {quantity: rows(f"value_{number}") for number, quantity in enumerate(quantities)}
    samples = Samples(name, meter, channel, instants[used], shelf.zone, channel_of, instant_of, values, channel_names)
    return Assembled(samples, layout, columns, ignored, meter[stored("by_phase")[channels]])


def digest(samples: Samples, records: Records, options: object) -> str:
    """A hash of all that a part's outcome depends on."""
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
    """Store a finished part. The folder appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=folder.parent))
    for name, table in outcome.tables.items():
        table.to_parquet(staging / f"{name}.parquet")
    about = json.dumps(
        [list(outcome.tables), [(note, note.code) for note in outcome.notes], outcome.period, outcome.channel_names]
    )
    for name, content in (model_files(outcome.network) | {"about.json": about}).items():
        (staging / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with suppress(OSError):  # Another worker got there first.
        staging.rename(folder)


def recall(folder: Path) -> Outcome | None:
    """The part, unless it was never finished or has been damaged."""
    with suppress(OSError, ValueError, pa.ArrowException):
        names, notes, period, channel_names = json.loads((folder / "about.json").read_bytes())
        tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in names}
        if isinstance(network := read_model(folder), Network):
            return Outcome(tables, [Note(text, NoteCode(code)) for text, code in notes], period, channel_names, network)
    return None
