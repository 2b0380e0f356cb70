"""Readings kept on disk by channel, so that a worker loads only its own meters, however the sources were cut."""

import json
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

import numpy as np

from voltprint.data.arrays import Ints, occurring
from voltprint.data.samples import Samples
from voltprint.io.layouts.assembly import Assembled


@dataclass(frozen=True)
class Shelf:
    """One source, stored."""

    folder: Path
    zone: tzinfo | None


def shelve(source: Assembled, folder: Path) -> Shelf:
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
