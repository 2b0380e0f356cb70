"""Transformers that run in parallel, or whose LV networks are tied together. Both feed the same customers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from voltprint.data.arrays import Ints, unit
from voltprint.model.supply import UNKNOWN, Supplies
from voltprint.numerics.grouped import commonest, members, numbered, sums, totals
from voltprint.topology.by_energy import Flows
from voltprint.topology.confidence import Answer, Posterior
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings


@dataclass(frozen=True)
class Ties:
    """For each named transformer, the lowest number among those that it is joined with, itself included."""

    parallel: Ints
    """Of those whose heads show that they share all their load."""
    tied: Ints
    """Of those, and of any that only seem to be joined."""

    @staticmethod
    def find(found: Supplies, known: Known, flows: Flows | None, settings: Settings) -> "Ties":
        """Three signs: heads with one load curve; heads that each lack what the other has too much of; and a
        transformer whose customers, and head if it has one, all have the voltages of one other.
        """
        alike, opposed = _by_heads(flows, known.transformers, settings) if flows else (np.zeros((2, 0), int),) * 2
        pairs = np.c_[alike, opposed, _absorbed(found, known, settings)]
        return Ties(_lowest(alike, known.transformers), _lowest(pairs, known.transformers))

    @property
    def groups(self) -> list[Ints]:
        return [np.flatnonzero(self.tied == first) for first in np.flatnonzero(np.bincount(self.tied) > 1)]

    def applied(self, answer: Answer, known: Known) -> Answer:
        """No record is corrected within a tie. One that names a transformer in parallel with the right one is right."""
        if not self.groups:
            return answer
        beyond = np.arange(known.transformers, answer.confidence.posterior.transformer.max() + 1)
        parallel, tied = (np.r_[each, beyond, UNKNOWN] for each in (self.parallel, self.tied))

        def shared(posterior: Posterior) -> Posterior:
            row, name = members(tied + 1, tied[posterior.transformer] + 1)
            name, own = np.where(name == len(tied) - 1, UNKNOWN, name), posterior.transformer[row]
            record = known.transformer[posterior.of[row]]
            agrees, inside = parallel[record] == parallel[own], tied[record] == tied[own]
            weight = np.where(agrees, name == record, ~inside | (name == record) | (name == own))
            weight = weight / np.bincount(row, weight)[row]
            return Posterior.from_odds(posterior.of[row], name, posterior.phases[row] * weight[:, None])

        found, confidence = answer.supplies, answer.confidence
        transformer = np.where(tied[found.transformer] == tied[known.transformer], known.transformer, found.transformer)
        return replace(
            answer,
            supplies=replace(found, transformer=transformer),
            confidence=replace(
                confidence, posterior=shared(confidence.posterior), grouping=shared(confidence.grouping)
            ),
            moves=[
                move
                for move in answer.moves
                if move.before[0] == move.after[0] or tied[move.before[0]] != tied[move.after[0]]
            ],
        )


def _by_heads(flows: Flows, named: int, settings: Settings) -> tuple[Ints, Ints]:
    """Pairs of transformers whose heads are alike, and pairs whose unexplained power is large and opposite."""
    names, head = np.unique(flows.heads.transformer, return_inverse=True)
    found = flows.allocation
    whole, rest = sums(head, found.balance.head.reshape(found.rest.shape)), sums(head, found.rest)
    # A transfer also leaves opposite remainders, but only in the span that holds it.
    spans = [rest[:, span] for span in found.balance.spans]
    flow = np.median([-part @ part.T / part.shape[1] for part in spans], axis=0)
    alike, opposed = unit(whole) @ unit(whole).T, np.median([-unit(part) @ unit(part).T for part in spans], axis=0)
    size = np.mean(whole**2, axis=1)
    large = flow > settings.tie_flow * np.minimum(size[:, None], size)
    usable = np.triu(np.outer(names < named, names < named), 1)
    return (
        names[np.array(np.nonzero(usable & (alike > settings.parallel_heads)))],
        names[np.array(np.nonzero(usable & large & (opposed > settings.opposed_heads)))],
    )


def _absorbed(found: Supplies, known: Known, settings: Settings) -> Ints:
    """Pairs of transformers, of which the first has lost nearly all that is booked to it to the second."""
    rows = np.flatnonzero(known.transformer != UNKNOWN)
    if not len(rows):
        return np.zeros((2, 0), int)
    booked, went, weight = known.transformer[rows], found.transformer[rows], known.share_of_meter[rows]
    weight = weight * np.where(known.head[rows], settings.crowd - 1, 1)
    names, group = np.unique(booked), numbered(booked)
    taker, meters = commonest(group, went, weight), np.bincount(group, weight)
    lost = np.bincount(group, weight * (went == taker[group])) >= np.maximum(0.7 * meters, settings.crowd - 0.01)
    kept = totals(found.transformer, known.share_of_meter, found.transformer.max() + known.transformers + 1)
    own = totals(went, weight * (went == booked), len(kept))
    tied = lost & (taker != names) & (kept[names] < 0.3 * meters) & (own[taker] > 0)
    return np.stack([names[tied], taker[tied]])


def _lowest(pairs: Ints, count: int) -> Ints:
    group = connected_components(sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count)))[1]
    return np.unique(group, return_index=True)[1][group]
