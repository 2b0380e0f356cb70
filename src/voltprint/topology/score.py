"""The one objective: the log probability of a labelling, as a sum of evidence terms.

Every term is itself a sum over transformers, and depends only on which clusters a transformer feeds, on which phases,
and under which name. So a term scores a batch of *trial* transformers, and the gain of any move is a difference of a
few such scores.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from voltprint.model.supply import ORDERS, PHASES, Supplies
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.grouped import highest, spans, totals

LARGEST, LATEST = 32, 8
"""A cluster is paired with this many of its transformer's first clusters, and this many just before it."""


@dataclass(frozen=True)
class Pairs:
    """Pairs of clusters on one trial transformer."""

    later: Ints
    """The entry of the cluster that comes later in the clusters' order, and so is the one to be explained."""
    earlier: Ints
    clusters: tuple[Ints, Ints]
    """The two clusters themselves, to index a matrix with."""
    entries: int

    def total(self, values: Floats | None = None) -> Floats:
        """For each entry, the sum of `values` over its pairs with earlier clusters; or else their number."""
        return totals(self.later, values, self.entries)

    def most(self, values: Floats) -> Floats:
        """For each entry, the largest of `values` over those pairs, or zero."""
        return highest(self.later, values, self.entries)

    def of_one_kind(self, kind: Bools) -> "Pairs":
        """Those whose two clusters are alike in this."""
        if not kind.any():
            return self
        rows = np.flatnonzero(kind[self.clusters[0]] == kind[self.clusters[1]])
        return Pairs(
            self.later[rows], self.earlier[rows], (self.clusters[0][rows], self.clusters[1][rows]), self.entries
        )

    @cached_property
    def count(self) -> Floats:
        """For each entry, its number of pairs with earlier clusters."""
        return self.total()


@dataclass(frozen=True)
class Trials:
    """Transformers as they might be. There is one *entry* for each cluster on each, in order of trial and cluster."""

    name: Ints
    """Each trial's transformer number."""
    trial: Ints
    cluster: Ints
    phase: Ints

    @staticmethod
    def of(name: Ints, trial: Ints, cluster: Ints, phase: Ints) -> "Trials":
        """From entries in any order."""
        order = np.argsort(trial * (cluster.max(initial=0) + 1) + cluster, kind="stable")
        return Trials(name, trial[order], cluster[order], phase[order])

    @staticmethod
    def in_place(supplies: Supplies, count: int = 0) -> "Trials":
        """The transformers of a labelling, by their numbers; at least `count` of them."""
        names = np.arange(max(supplies.transformer.max() + 1, count))
        return Trials.of(names, supplies.transformer, np.arange(len(supplies)), supplies.phase)

    def __len__(self) -> int:
        return len(self.name)

    def total(self, values: Floats | Bools) -> Floats:
        """The sum over each trial's entries."""
        return totals(self.trial, values, len(self))

    def by_phase(self, values: Floats | None = None) -> Floats:
        """The sum over each trial's entries on each phase, or else their number, of shape (phases, trials)."""
        return totals(self._supply, values, len(self) * len(PHASES)).reshape(len(PHASES), -1)

    def lettered(self, votes: Floats, slip: Floats | float, repeated: bool = False) -> Floats:
        """Log likelihood of `votes` for each cluster's phase, which may all follow another lettering of the phases.

        log[(1 - slip) L(as labelled) + slip · mean of L(each other order)], where log L is the sum of the votes.

        Args:
            votes: Log likelihoods, of shape (clusters, phases).
            slip: The chance of another lettering, for all trials or for each.
            repeated: Whether the clusters on one phase repeat each other, so that n votes count as √n.
        """
        table = np.stack([self.by_phase(column[self.cluster]) for column in votes.T], axis=1)
        table = table / np.sqrt(np.maximum(self.by_phase(), 1))[:, None] if repeated else table
        each = sum(table[phase, ORDERS[:, phase]] for phase in range(len(PHASES)))
        top = np.max(each, axis=0)
        odds = np.exp((each - top).astype(np.float32))
        return top + np.log((1 - slip) * odds[0] + slip * odds[1:].mean(axis=0) + 1e-30)

    @cached_property
    def size(self) -> Ints:
        """How many clusters each trial has."""
        return np.bincount(self.trial, minlength=len(self))

    @cached_property
    def same_phase(self) -> Pairs:
        """The pairs of clusters that are on one phase of one trial transformer."""
        return self._pairs[0]

    @cached_property
    def other_phase(self) -> Pairs:
        """The pairs that are on two phases of one."""
        return self._pairs[1]

    @cached_property
    def _supply(self) -> Ints:
        return self.phase * len(self) + self.trial

    @cached_property
    def _pairs(self) -> list[Pairs]:
        entry = np.arange(len(self.trial))
        start = (np.cumsum(self.size) - self.size)[self.trial]
        count = np.minimum(entry - start, LARGEST + LATEST)
        later, earlier = spans(start, count)
        earlier += (
            (entry - start - count)[later] * (earlier - start[later] >= LARGEST)
            if count.max(initial=0) > LARGEST
            else 0
        )
        same = self.phase[later] == self.phase[earlier]
        chosen = ((later[rows], earlier[rows]) for rows in (np.flatnonzero(same), np.flatnonzero(~same)))
        return [Pairs(a, b, (self.cluster[a], self.cluster[b]), len(start)) for a, b in chosen]


class Term(Protocol):
    """One kind of evidence."""

    def __call__(self, trials: Trials) -> Floats:
        """Its log likelihood for each trial transformer, which is zero for one that feeds nobody."""


@dataclass(frozen=True)
class Score:
    """The log probability of a labelling, up to a constant: Σ over transformers and terms of the term's value."""

    terms: Mapping[str, Term]

    def __call__(self, trials: Trials) -> Floats:
        return sum((term(trials) for term in self.terms.values()), np.zeros(len(trials)))

    def of(self, supplies: Supplies) -> float:
        """The score of any labelling of the clusters."""
        return float(self(Trials.in_place(supplies)).sum())
