"""Search for the labelling with the highest score, by moving blocks of clusters. The score only ever rises."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from voltprint.model.supply import ORDERS, UNKNOWN, Supplies
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.grouped import firsts, members, numbered
from voltprint.topology.score import LARGEST, Score, Term, Trials

LEAST_GAIN = 1e-3
"""Smaller gains may be rounding errors."""
BATCH = 1_000_000
"""About how many pairs of clusters are scored at once."""


@dataclass(frozen=True)
class Neighbourhood:
    """Which moves are worth trying. It depends on the readings and the records, and not on the labels."""

    partitions: list[Ints]
    """Ways to divide the clusters into sets that may move together, such as the phases of one cable."""
    affinity: Floats
    """For each two clusters, the log odds that speak for their being on one transformer."""
    recorded: Ints
    """For each cluster, some transformers that its records name, or ``UNKNOWN``."""
    named: int
    """How many transformers have a name."""
    nearby: int
    """Among how many transformers a cluster could be, for all that is known before its voltage."""

    def likest(self, transformer: Ints) -> Ints:
        """For each cluster, the two other transformers that it is most drawn to, or ``UNKNOWN``."""
        pull, rows, found = self.affinity.copy(), np.arange(len(transformer)), [transformer]
        for _ in range(2):
            pull[members(transformer, np.maximum(found[-1], 0))] = -np.inf
            likest = pull.argmax(axis=1)
            found.append(np.where(pull[rows, likest] > 0, transformer[likest], UNKNOWN))
        return np.stack(found[1:], axis=1)


@dataclass(frozen=True)
class Blocks:
    """Sets of clusters, each within one transformer."""

    holds: Ints
    """For each way of dividing the clusters, each one's block: of shape (ways, clusters)."""
    way: Ints
    """Each block's row in that."""
    source: Ints
    """Each block's transformer."""
    share: Floats
    """The share of its transformer's clusters that it holds."""

    @staticmethod
    def of(supplies: Supplies, partitions: list[Ints]) -> "Blocks":
        """Each cluster, each supply, each transformer, and each transformer's part of each set of the `partitions`."""
        count = len(supplies)
        divisions = [np.arange(count), supplies.phase, np.zeros(count, int), *partitions]
        parts = [numbered(supplies.transformer, division) for division in divisions]
        parts += [numbered(supplies.transformer, supplies.phase, division) for division in partitions[:1]]
        # Equal blocks are found by the sum of a random whole number for each member.
        marks = np.random.default_rng(0).integers(1, 2**36, count).astype(float)
        keys = np.stack([np.bincount(part, marks)[part] for part in parts])
        _, first, holds = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        way, member = np.divmod(first, count)
        source, holds = supplies.transformer[member], holds.reshape(keys.shape)
        size = np.bincount(holds[way[holds] == np.arange(len(parts))[:, None]])
        return Blocks(holds, way, source, size / np.bincount(supplies.transformer)[source])

    def clusters(self, supplies: Supplies, block: Ints) -> tuple[Ints, Ints]:
        """The clusters of each of these blocks, as positions in `block` and clusters."""
        which, cluster = members(supplies.transformer, self.source[block])
        inside = self.has(block[which], cluster)
        return which[inside], cluster[inside]

    def has(self, block: Ints, cluster: Ints) -> Bools:
        """Whether each of these blocks holds the cluster beside it."""
        return self.holds[self.way[block], cluster] == block


@dataclass(frozen=True)
class Moves:
    """Each move takes one block to a transformer, which may be its own, and letters its phases anew."""

    supplies: Supplies
    """The labelling that they start from."""
    blocks: Blocks
    block: Ints
    target: Ints
    """``fresh`` for a transformer that is not in use and has no name."""
    order: Ints
    """A row of ``ORDERS``."""
    exchange: Bools
    """Whether the target's clusters take the block's place: two whole transformers exchange names."""
    stands_for: Floats
    """How many moves it counts as. One move to an arbitrary transformer stands for all those that are not tried."""
    fresh: int

    @staticmethod
    def around(supplies: Supplies, near: Neighbourhood, changed: Ints | None = None) -> "Moves":
        """The moves worth trying; or only those from or to the transformers that have `changed`."""
        blocks, fresh = Blocks.of(supplies, near.partitions), max(supplies.transformer.max() + 1, near.named)
        every, in_use = np.arange(len(blocks.source)), np.unique(supplies.transformer)
        block, cluster = blocks.clusters(supplies, every)
        wishes = np.hstack([near.likest(supplies.transformer), near.recorded])[cluster]
        whole, nameless = blocks.share == 1, blocks.source >= near.named
        arbitrary = in_use[(np.searchsorted(in_use, blocks.source) + len(in_use) // 2) % len(in_use)]
        groups = [
            (np.repeat(block, wishes.shape[1]), wishes.ravel()),
            (every, blocks.source),
            (every, np.where(whole & nameless, UNKNOWN, fresh)),
            (every, arbitrary),
        ]
        owner, target = (np.concatenate(column) for column in zip(*groups, strict=True))
        kept = firsts(numbered(owner, target))
        kept = kept[target[kept] != UNKNOWN]
        untried = np.maximum(min(len(in_use), near.nearby) + 2 - np.bincount(owner[kept]), 1)
        stands_for = np.where(kept >= len(owner) - len(every), untried[owner[kept]], 1)
        owner, target = owner[kept], target[kept]
        if changed is not None:
            wanted = np.isin(blocks.source[owner], changed) | np.isin(target, changed)
            owner, target, stands_for = owner[wanted], target[wanted], stands_for[wanted]

        # Two orders that differ only in a phase that the block lacks are one move.
        held = np.zeros((len(every), ORDERS.shape[1]), int)
        np.add.at(held, (block, supplies.phase[cluster]), 1)
        present = held > 0
        effect = present @ ((ORDERS + 1) * 4 ** np.arange(ORDERS.shape[1])).T
        distinct = (effect[:, :, None] == effect[:, None, :]).argmax(axis=2) == np.arange(len(ORDERS))
        allowed = np.hstack([distinct[owner], np.zeros((len(owner), 1), bool)])
        home = target == blocks.source[owner]
        # Nor is it worth giving whole supplies letters that are free: that only letters their transformer anew.
        on_phase = np.zeros((fresh, ORDERS.shape[1]), int)
        np.add.at(on_phase, (supplies.transformer, supplies.phase), 1)
        rest = on_phase[blocks.source] > held
        free = ~np.any(present[:, None] & (rest[:, ORDERS] | rest[:, None]), axis=2) & ~whole[:, None]
        allowed[home, :-1] &= ~free[owner[home]] & (np.arange(len(ORDERS)) > 0)
        allowed[:, -1] = whole[owner] & ~home & np.isin(target, in_use) & (target < near.named) & (stands_for == 1)
        exchanges = np.flatnonzero(allowed[:, -1])
        ends = np.sort([blocks.source[owner[exchanges]], target[exchanges]], axis=0)
        allowed[np.delete(exchanges, firsts(numbered(*ends))), -1] = False
        row, column = np.nonzero(allowed)
        exchange = column == len(ORDERS)
        return Moves(supplies, blocks, owner[row], target[row], column * ~exchange, exchange, stands_for[row], fresh)

    def __len__(self) -> int:
        return len(self.block)

    @property
    def source(self) -> Ints:
        """The transformer that each move takes its block from."""
        return self.blocks.source[self.block]

    @property
    def relettering(self) -> Bools:
        """The moves that only letter a whole transformer's phases anew."""
        return (self.blocks.share[self.block] == 1) & (self.target == self.source)

    def take(self, rows: Ints | Bools) -> "Moves":
        """Some of the moves."""
        fields = ("block", "target", "order", "exchange", "stands_for")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def moved(self) -> tuple[Ints, Ints, Supplies]:
        """For each cluster that each move shifts: the move, the cluster and its new supply."""
        move, cluster = self.blocks.clusters(self.supplies, self.block)
        exchanges = np.flatnonzero(self.exchange)
        which, displaced = members(self.supplies.transformer, self.target[exchanges])
        back, phase = exchanges[which], self.supplies.phase
        after = Supplies(
            np.r_[self.target[move], self.source[back]],
            np.r_[ORDERS[self.order[move], phase[cluster]], phase[displaced]],
        )
        return np.r_[move, back], np.r_[cluster, displaced], after

    def trials(self) -> tuple[Trials, Ints]:
        """Each move's target as it would be, then the sources as they would be; and each move's source among those."""
        supplies, count = self.supplies, len(self)
        move, cluster, after = self.moved()
        # Moves of one block leave the same behind, unless they are exchanges.
        left = numbered(self.block, np.where(self.exchange, self.target, UNKNOWN))
        first = firsts(left)
        names = np.r_[self.target, self.source[first]]
        trial, stayer = members(supplies.transformer, names)
        own = np.r_[np.arange(count), first][trial]
        stays = ~self.blocks.has(self.block[own], stayer) & ~self.exchange[own]
        arrival = np.where(after.transformer == self.target[move], move, count + left[move])
        entries = ((arrival, trial[stays]), (cluster, stayer[stays]), (after.phase, supplies.phase[stayer[stays]]))
        return Trials.of(names, *map(np.concatenate, entries)), count + left

    def gains(self, *scores: Term) -> Floats:
        """By how much each move would raise each score, of shape (scores, moves)."""
        present, gains = Trials.in_place(self.supplies, self.fresh + 1), np.empty((len(scores), len(self)))
        before, size = [score(present) for score in scores], present.size[self.source] + present.size[self.target]
        batch = np.cumsum(size * np.minimum(size, LARGEST)) // BATCH
        for rows in np.split(np.arange(len(self)), np.flatnonzero(np.diff(batch)) + 1):
            moves = self.take(rows)
            trials, left = moves.trials()
            for gain, score, now in zip(gains, scores, before, strict=True):
                then = score(trials)
                gain[rows] = then[: len(rows)] - now[moves.target]
                gain[rows] += (moves.target != moves.source) * (then[left] - now[moves.source])
        return gains

    def applied(self) -> Supplies:
        """The labelling after all these moves, which must not share a cluster."""
        move, cluster, after = self.moved()
        transformer, phase = self.supplies.transformer.copy(), self.supplies.phase.copy()
        new = np.cumsum(self.target == self.fresh) - 1
        transformer[cluster] = np.where(after.transformer == self.fresh, self.fresh + new[move], after.transformer)
        phase[cluster] = after.phase
        return Supplies(transformer, phase)


def climb(score: Score, supplies: Supplies, near: Neighbourhood) -> Iterator[Supplies]:
    """Yield the start, and then labellings with ever higher scores, until no move gains.

    Each round scores the moves that touch a changed transformer, and takes the best that do not conflict. There are
    finitely many labellings and the score only rises, so the search ends.

    Args:
        score: The objective.
        supplies: Each cluster's label at the start.
        near: Which moves are worth trying.
    """
    yield supplies
    changed = None
    while True:
        moves = Moves.around(supplies, near, changed)
        [gain] = moves.gains(score)
        ranked = np.argsort(-gain.round(4), kind="stable")[: np.count_nonzero(gain > LEAST_GAIN)]
        if not len(ranked):
            return
        # The gains of moves between different transformers add up exactly. Small moves nearly always add up too.
        safe, bold = (ranked[_compatible(moves.take(ranked), small)] for small in (0, 0.34))
        after = moves.take(bold).applied()
        if len(bold) <= len(safe) or score.of(after) - score.of(supplies) < gain[safe].sum():
            after = moves.take(safe).applied()
        shifted = ~after.same_as(supplies)
        changed = np.r_[moves.source[ranked], supplies.transformer[shifted], after.transformer[shifted]]
        supplies = after
        yield supplies


def _compatible(moves: Moves, small: float) -> list[int]:
    """The earliest moves that share no cluster, and share a transformer only if they shift a `small` share of it."""
    move, cluster, _ = moves.moved()
    order = np.argsort(move, kind="stable")
    clusters = np.split(cluster[order], np.cumsum(np.bincount(move))[:-1])
    size = np.bincount(moves.supplies.transformer, minlength=moves.fresh + 1).tolist()
    taken: set[int] = set()
    lost: dict[int, float] = {}
    chosen = []
    for number, (source, target, own) in enumerate(
        zip(moves.source.tolist(), moves.target.tolist(), clusters, strict=True)
    ):
        ends = {source, target} - {moves.fresh}
        if ends & lost.keys() and (
            not small
            or any(lost.get(end, 0) > small for end in ends)
            or (source in lost and len(own) > small * size[source])
            or not taken.isdisjoint(own.tolist())
            or moves.exchange[number]
        ):
            continue
        chosen.append(number)
        taken.update(own.tolist())
        for end in ends:
            shifts = end == source or moves.exchange[number]
            lost[end] = max(lost.get(end, 0), len(own) / size[end] if shifts else 0)
    return chosen
