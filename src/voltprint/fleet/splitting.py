"""Choose the parts: by substation, then by which transformers share a supply, then by where each meter fits."""

import numpy as np
import pandas as pd

from voltprint.fleet.supplies import Sketch, majority, supplies, without
from voltprint.numerics.arrays import Bools, Floats, Ints, unit

MOST_CHANNELS = 4000
"""In one part. The default method compares every two channels of a part."""
FEWEST_CHANNELS = 100
"""Smaller groups share a part."""
CANDIDATES = 8
"""How many other parts each cluster is tried in."""
ZONES = 12
"""How many of a part's largest clusters stand for it in that choice."""
BETTER = 0.8
"""A cluster moves to a part that leaves less than this share of what its own part leaves unexplained."""


def packed(group: Ints, size: Ints, most: float) -> Ints:
    """Number the parts when the groups, in order and unbroken, fill parts of about `most` channels."""
    total = np.bincount(group, size)
    return np.unique(((np.cumsum(total) - total) // most)[group], return_inverse=True)[1]


def holders(transformer: Ints) -> Ints:
    """Each meter's recorded transformer, or a number of its own where that is -1."""
    return np.where(transformer >= 0, transformer, transformer.max() + 1 + np.arange(len(transformer)))


def by_records(substation: Ints, holder: Ints, size: Ints) -> tuple[Ints, Bools]:
    """Each meter's first part, and whether that was chosen with no regard to supply. `size` counts its channels."""
    # A transformer's meters stay together, in the substation that most of them name.
    substation = majority(holder, substation, holder.max() + 1)[holder]
    whole = np.bincount(substation, size)[substation] <= MOST_CHANNELS
    part = substation.copy()
    if not whole.all():
        group = np.unique([substation[~whole], holder[~whole]], axis=1, return_inverse=True)[1]
        part[~whole] = substation.max() + 1 + packed(group, size[~whole], MOST_CHANNELS / 4)
    return gathered(part, size), ~whole


def gathered(part: Ints, size: Ints) -> Ints:
    """The parts numbered from 0, with the small ones put together."""
    small = np.bincount(part, size)[part] < FEWEST_CHANNELS
    if small.any():
        part = part.copy()
        if size[small].sum() < FEWEST_CHANNELS and not small.all():
            total = np.bincount(part, size)
            part[small] = np.where(total < FEWEST_CHANNELS, np.inf, total).argmin()
        else:
            share = size[small].sum() / np.ceil(4 * size[small].sum() / MOST_CHANNELS + 1e-9)
            part[small] = part.max() + 1 + packed(part[small], size[small], share + 1)
    return np.unique(part, return_inverse=True)[1]


def by_supply(sketches: list[Sketch], holder: Ints, fixed: Bools, wanted: Bools) -> tuple[Ints, bool]:
    """Parts for the `wanted` meters, from the sketches that hold them; and whether a supply had to be cut.

    A meter goes to its own supply, whatever its record. It stays with its recorded transformer if it is `fixed` or
    shows no supply, or if one was cut, since the first sketches are too coarse to place meters within a supply.
    """
    own, cut = supplies(sketches, holder, FEWEST_CHANNELS, MOST_CHANNELS)
    shown = own >= 0
    recorded = majority(holder[shown], own[shown], holder.max() + 1)
    # Where a whole transformer shows none, the best guess is that of the next in the order of their names.
    recorded = pd.Series(recorded).where(recorded >= 0).bfill().ffill().fillna(0).to_numpy(int)
    return np.where(shown & ~fixed & (not cut), own, recorded[holder])[wanted], cut


def relocated(sketches: list[Sketch], part: Ints, fixed: Bools) -> Ints:
    """The parts after each cluster has gone where it fits best, so that one booked across a split is still found.

    There is a sketch for each part. A cluster with a `fixed` meter stays; the others only follow larger ones.
    """
    shared = np.stack([unit(np.bincount(s.cluster).astype(np.float32) @ s.series) for s in sketches])
    # A zone behind a regulator may share nothing with the rest of its part, so the largest clusters speak too.
    marks = [
        np.vstack([own, s.series[np.argsort(-np.bincount(s.cluster), kind="stable")[:ZONES]]])
        for own, s in zip(shared, sketches, strict=True)
    ]
    landmarks, starts = np.concatenate(marks), np.cumsum([0, *map(len, marks[:-1])])
    rank = [np.bincount(s.cluster, 1 + 1e6 * fixed[s.meter]) + 1e-6 * number for number, s in enumerate(sketches)]

    def unexplained(series: Floats, ranks: Floats, there: int, itself: bool = False) -> Floats:
        link = without(series, shared[there]) @ without(sketches[there].series.astype(np.float32), shared[there]).T
        link *= ~np.eye(len(link), dtype=bool) if itself else rank[there] > ranks[:, None]
        return (1 - np.maximum(series @ shared[there], 0) ** 2) * (1 - link.max(axis=1, initial=0) ** 2)

    best = [BETTER * unexplained(s.series.astype(np.float32), rank[k], k, itself=True) for k, s in enumerate(sketches)]
    home = [np.full(len(sketch.series), number) for number, sketch in enumerate(sketches)]
    asking: list[list[tuple[int, Ints]]] = [[] for _ in sketches]
    for number, sketch in enumerate(sketches):
        fit = np.maximum.reduceat(sketch.series.astype(np.float32) @ landmarks.T, starts, axis=1)
        # Whatever shares next to nothing with a part is not in it.
        hopeful = (fit >= np.sort(fit, axis=1)[:, -min(CANDIDATES, len(shared)), None]) & (fit > 0.1)
        hopeful[:, number], hopeful[rank[number] > 1e6] = False, False
        for there in np.flatnonzero(hopeful.any(axis=0)).tolist():
            asking[there].append((number, np.flatnonzero(hopeful[:, there])))
    for there, askers in enumerate(asking):
        if askers:
            series = np.concatenate([sketches[number].series[rows] for number, rows in askers], dtype=np.float32)
            left = unexplained(series, np.concatenate([rank[number][rows] for number, rows in askers]), there)
            for (number, rows), own in zip(
                askers, np.split(left, np.cumsum([len(r) for _, r in askers])), strict=False
            ):
                better = own < best[number][rows]
                best[number][rows[better]], home[number][rows[better]] = own[better], there
    part = part.copy()
    for number, sketch in enumerate(sketches):
        leaving = home[number][sketch.cluster] != number
        part[sketch.meter[leaving]] = home[number][sketch.cluster[leaving]]
    return part
