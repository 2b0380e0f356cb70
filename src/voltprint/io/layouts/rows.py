"""Make, join and merge the rows of ``Samples``."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Ints, Texts, occurring
from voltprint.data.errors import InputError
from voltprint.data.samples import Samples
from voltprint.data.wording import counted
from voltprint.io.timestamps import common_zone


def stack(blocks: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    """The blocks' values end to end, NaN where a block lacks a quantity."""
    blanks = [np.broadcast_to(np.float32(np.nan), len(next(iter(block.values())))) for block in blocks]
    return {
        name: end_to_end([block.get(name, blank) for block, blank in zip(blocks, blanks, strict=True)])
        for name in dict.fromkeys(name for block in blocks for name in block)
    }


def end_to_end(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The arrays as one, without copying a lone one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def positions(ordered: Ints, values: Ints) -> Ints:
    """Where each value is in ``ordered``."""
    return np.searchsorted(ordered, values).astype(np.int32)


def join(parts: Sequence[Samples]) -> Samples:
    """The rows of several sources."""
    if len(parts) == 1:
        return parts[0]
    zoned = {part.zone is not None: part.name for part in parts}
    if len(zoned) > 1:
        raise InputError(
            f"{zoned[False]}: its timestamps have no time zone, but those of {zoned[True]} do; give --timezone"
        )
    instants = np.unique(np.concatenate([part.instants for part in parts]))
    meter, channel, number = _numbered(
        np.concatenate([part.meter for part in parts]), np.concatenate([part.channel for part in parts])
    )
    numbers = np.split(number, np.cumsum([len(part.meter) for part in parts[:-1]]))
    spellings = sorted({spelt for part in parts for spelt in part.channel_names.items()})
    joined = Samples(
        name=f"{parts[0].name} and {counted(len(parts) - 1, 'other source')}",
        meter=meter,
        channel=channel,
        instants=instants,
        zone=common_zone([part.zone for part in parts]),
        channel_of=np.concatenate([own.take(part.channel_of) for part, own in zip(parts, numbers, strict=True)]),
        instant_of=np.concatenate([_among(instants, part) for part in parts]),
        values=stack([part.values for part in parts]),
        channel_names=dict(spellings) if len(dict(spellings)) == len(spellings) else {},
    )
    return merge(joined) if len({frozenset(part.values) for part in parts}) > 1 else joined


def _among(instants: Ints, part: Samples) -> Ints:
    """Each row's place in ``instants``, which hold all of the part's own."""
    same = len(instants) == len(part.instants)
    return part.instant_of if same else positions(instants, part.instants).take(part.instant_of)


def relabel(samples: Samples, channel: Texts) -> Samples:
    """The samples with new names for their channels, sorted, and with those of one name made one."""
    meter, channel, number = _numbered(samples.meter, channel)
    return replace(samples, meter=meter, channel=channel, channel_of=number.take(samples.channel_of))


def _numbered(meter: Texts, channel: Texts) -> tuple[Texts, Texts, Ints]:
    """The distinct channels, sorted, and each given one's place among them."""
    keys = list(zip(meter, channel, strict=True))
    number = {key: position for position, key in enumerate(sorted(set(keys)))}
    meter, channel = np.array(list(number), object).T
    return meter, channel, np.array([number[key] for key in keys], np.int32)


def merge(samples: Samples) -> Samples:
    """Put the quantities of one channel and time in one row. A quantity given twice stays in two."""
    stamp = samples.channel_of.astype(np.int64) * len(samples.instants) + samples.instant_of
    filled = {name: np.flatnonzero(~np.isnan(values)) for name, values in samples.values.items()}
    turns = {name: turn(stamp[rows]) for name, rows in filled.items()}
    depth = 1 + max(int(own.max(initial=0)) for own in turns.values())
    keys = [stamp[rows] * depth + turns[name] for name, rows in filled.items()]
    row_of, distinct = pd.factorize(np.concatenate(keys))
    values = {}
    for (name, rows), own in zip(filled.items(), np.split(row_of, np.cumsum([*map(len, keys)])), strict=False):
        values[name] = np.full(len(distinct), np.nan, samples.values[name].dtype)
        values[name][own] = samples.values[name][rows]
    channel_of, instant_of = (part.astype(np.int32) for part in np.divmod(distinct // depth, len(samples.instants)))
    return replace(samples, channel_of=channel_of, instant_of=instant_of, values=values)


def turn(keys: Ints) -> Ints:
    """For each key, how often it has come before."""
    order = np.argsort(keys, kind="stable")
    ordered, turns = keys[order], np.zeros(len(keys), np.int64)
    if (again := ordered[1:] == ordered[:-1]).any():
        place = np.arange(len(keys))
        turns[order] = place - np.maximum.accumulate(np.where(np.append(False, again), 0, place))
    return turns


def having(samples: Samples, rows: Bools) -> Bools:
    """For each channel, whether any of the ``rows`` is its own."""
    return occurring(samples.channel_of[rows], len(samples.meter))


def per_meter(samples: Samples, channels: Bools) -> Ints:
    """For each channel, how many of the ``channels`` its meter has."""
    meter = pd.factorize(samples.meter)[0]
    return np.bincount(meter[channels], minlength=len(meter))[meter]
