"""Find which meters share a supply, from short summaries of their voltages."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from voltprint.model.readings import Readings
from voltprint.numerics.arrays import Floats, Ints, unit
from voltprint.numerics.common_mode import clipped_steps
from voltprint.numerics.grouped import best, commonest

WIDTH = 1009
"""A longer record is folded onto this many steps, which keeps correlations. It is prime, so days do not line up."""
ALIKE = 0.5


@dataclass(frozen=True)
class Sketch:
    """The channels of one part, in clusters that move alike."""

    meter: Ints
    """Each channel's meter, by its number in the run."""
    cluster: Ints
    series: Floats
    """Each cluster's voltage steps, of length one, in half precision."""


def sketch(readings: Readings, meter: Ints) -> Sketch:
    """Summarise one batch of channels, so that it can be compared with every other batch.

    Each channel's voltage steps are folded onto ``WIDTH`` values, which keeps correlations apart from some added noise.
    Channels that correlate above ``ALIKE`` once their shared supply is taken out are summed to one series.

    Args:
        readings: The batch, in volts.
        meter: Each channel's meter, by its number in the whole run.
    """
    step = readings.times[1] - readings.times[0]
    start = readings.times[0].value // step.value % WIDTH
    voltage = np.where(readings.voltage > 0, readings.voltage, np.nan)
    steps = np.pad(clipped_steps(voltage), ((0, 0), (start, -(start + len(readings.times)) % WIDTH)))
    series = unit(steps.reshape(len(steps), -1, WIDTH).sum(axis=1))
    local = without(series, supply(series))
    alike = local @ local.T > ALIKE
    cluster = np.full(len(series), -1)
    for leader in np.argsort(-alike.sum(axis=1), kind="stable"):
        if cluster[leader] < 0:
            cluster[alike[leader] & (cluster < 0)] = cluster[leader] = leader
    cluster = np.unique(cluster, return_inverse=True)[1]
    members = (cluster == np.arange(cluster.max() + 1)[:, None]).astype(np.float32)
    return Sketch(meter, cluster, unit(members @ series).astype(np.float16))


def supply(series: Floats) -> Floats:
    """What the rows share, of length one."""
    return unit(series.sum(axis=0, dtype=np.float32))


def without(series: Floats, shared: Floats) -> Floats:
    """What is left of each row beside `shared`, of length one."""
    return unit(series - np.outer(series @ shared, shared))


LINKED = 0.3
"""The correlation from which two clusters are on one supply. Unrelated ones reach about 0.2 over two weeks."""
FAINT = 0.15
"""A group too small to be a part goes where it has at least this correlation."""
SHARED_RECORDS = 0.25
"""A group joins another if this share of its channels is on record with transformers that are mostly in the other."""
FEW_CHANNELS = 10
"""Fewer show no supply of their own, and may join a part that is full."""
CHANNELS_PER_LANDMARK = 40
"""Clusters are not compared in all pairs, but with landmarks: about one for this many channels."""
MOST_LANDMARKS = 20_000
LINKS = 6
"""How many of each cluster's links are kept."""
BLOCK = 1000


class _Groups:
    """The clusters that have been joined so far."""

    def __init__(self, size: Ints) -> None:
        self._sets, self._size = DisjointSet(range(len(size))), size.tolist()

    def join(self, pairs: Ints, most: float = np.inf, under: float = np.inf) -> bool:
        """Join pairs in turn, where the smaller has `under` so many channels. Whether `most` kept any apart."""
        refused = False
        for pair in zip(*pairs.T.tolist(), strict=True):
            one, other = self._sets[pair[0]], self._sets[pair[1]]
            if one == other or (smaller := min(self._size[one], self._size[other])) >= under:
                continue
            if (total := self._size[one] + self._size[other]) > most and smaller >= FEW_CHANNELS:
                refused = True
            else:
                self._sets.merge(one, other)
                self._size[self._sets[one]] = total
        return refused

    def numbers(self) -> Ints:
        """Each cluster's group, by the number of one of its clusters."""
        return np.array([self._sets[cluster] for cluster in range(len(self._size))], int)


def supplies(sketches: list[Sketch], holder: Ints, fewest: int, most: int) -> tuple[Ints, bool]:
    """A number for each meter's supply, or -1 if it shows none; and whether a supply of over `most` channels was cut.

    A supply is a chain of clusters that each move like the next, so it holds together across phases and regulators,
    though its two ends may share nothing. `holder` is the same for the meters of one recorded transformer.
    """
    counts = [len(sketch.series) for sketch in sketches]
    batch, first = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    series, meter = np.concatenate([s.series for s in sketches]), np.concatenate([s.meter for s in sketches])
    cluster = np.concatenate([start + sketch.cluster for sketch, start in zip(sketches, first, strict=True)])
    size = np.bincount(cluster, minlength=len(series))

    firm, faint = _links(series, size, batch)
    groups = _Groups(size)
    groups.join(firm)
    whole = groups.numbers()
    if cut := len(oversized := np.flatnonzero(np.bincount(whole, size) > most)) > 0:
        # The supply is a tree: without what all of them share, its branches come apart.
        for number in oversized:
            _remove_shared(series, size, np.flatnonzero(whole == number))
        groups = _Groups(size)
        groups.join(firm[~np.isin(whole[firm[:, 0]], oversized)])
        groups.join(_links(series, size, batch)[0], most)
    cut |= groups.join(_ties_by_record(groups.numbers()[cluster], holder[meter]), most)
    groups.join(firm, most, under=most / 4)
    groups.join(faint, most, under=fewest)

    group = groups.numbers()
    shown = (np.bincount(group, size)[group] >= FEW_CHANNELS)[cluster]
    return majority(meter[shown], group[cluster[shown]], len(holder)), cut


def majority(key: Ints, value: Ints, count: int) -> Ints:
    """For each of `count` keys, the value that it has most often, the highest in a tie; or -1 if it has none."""
    found, falling = np.full(count, -1), np.argsort(-value)
    found[np.unique(key)] = commonest(key[falling], value[falling])
    return found


def _remove_shared(series: Floats, size: Ints, rows: Ints) -> None:
    blocks = _blocks(rows)
    shared = unit(np.sum([size[block].astype(np.float32) @ series[block] for block in blocks], axis=0))
    for block in blocks:
        series[block] = without(series[block].astype(np.float32), shared)


def _blocks(rows: Ints) -> list[Ints]:
    return np.array_split(rows, len(rows) // BLOCK + 1)


def _links(series: Floats, size: Ints, batch: Ints) -> tuple[Ints, Ints]:
    """The pairs of clusters that are ``LINKED``, and those whose link is only ``FAINT``; strongest first.

    The landmarks are first the largest clusters of each batch. They may miss a small zone, or hide its link to the next
    behind its links to itself, so the largest cluster of each group that they give is a landmark in a second round.
    """
    count = min(size.sum() // CHANNELS_PER_LANDMARK + 50, MOST_LANDMARKS)
    in_batch = np.lexsort((-size, batch))
    place = np.arange(len(size)) - np.searchsorted(batch, batch)
    pairs, strength = _nearest(series, in_batch[np.argsort(place, kind="stable")[:count]], np.arange(len(size)))
    groups = _Groups(size)
    groups.join(pairs[strength > LINKED])
    group = groups.numbers()
    largest = best(group, size)
    more = _nearest(
        series, largest[np.argsort(-np.bincount(group, size)[group[largest]], kind="stable")[:count]], group
    )
    pairs, strength = np.concatenate([pairs, more[0]]), np.concatenate([strength, more[1]])
    ordered, firm = pairs[np.argsort(-strength, kind="stable")], np.count_nonzero(strength > LINKED)
    return ordered[:firm], ordered[firm:]


def _nearest(series: Floats, landmarks: Ints, group: Ints) -> tuple[Ints, Floats]:
    """Each cluster paired with its likest landmarks outside its own group, and their correlations."""
    theirs, pairs, strength = series[landmarks].astype(np.float32), [], []
    for block in _blocks(np.arange(len(series))):
        alike = series[block].astype(np.float32) @ theirs.T
        alike[group[block, None] == group[landmarks]] = 0
        columns = np.argpartition(-alike, min(LINKS, len(landmarks)) - 1, axis=1)[:, :LINKS]
        likest = np.take_along_axis(alike, columns, axis=1)
        pairs.append(np.column_stack([block[np.nonzero(likest > FAINT)[0]], landmarks[columns[likest > FAINT]]]))
        strength.append(likest[likest > FAINT])
    return np.concatenate(pairs), np.concatenate(strength)


def _ties_by_record(group: Ints, holder: Ints) -> Ints:
    """Each group with the one other, if any, that has many of its transformers. The arrays are by channel."""
    size = np.bincount(group)
    by_size = np.argsort(size, kind="stable")
    partner = by_size[majority(holder, np.argsort(by_size)[group], holder.max() + 1)[holder]]
    apart = partner != group
    usual = majority(group[apart], partner[apart], len(size))
    tied = np.bincount(group, partner == usual[group]) > SHARED_RECORDS * size
    return np.column_stack([np.flatnonzero(tied), usual[tied]])
