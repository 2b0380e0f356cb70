"""Voltage: clusters on one transformer feel each other's load, so what is left of their voltages moves together."""

import os
from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Floats, unit
from voltprint.model.supply import Supplies
from voltprint.topology.clusters import Clusters
from voltprint.topology.evidence.links import OTHER_PHASE, SAME_PHASE, Chance, Link, fisher
from voltprint.topology.score import Pairs, Trials
from voltprint.topology.settings import Settings

POOL = float(os.environ.get("POOL", 0.5))
MOST_ROWS = 300
"""Chance is learnt from the pairs of about this many clusters."""


@dataclass(frozen=True)
class Correlations:
    """Between each two clusters."""

    value: Floats
    share: Floats
    """The share of the whole record at which both have a reading."""

    @staticmethod
    def of(first: Floats, second: Floats, seen: Floats, span: slice = slice(None)) -> "Correlations":
        """Of each cluster's `first` series with each one's `second`, both ways round, over a `span` of the times."""
        part, a = seen[:, span], unit(first[:, span])
        overlap = np.maximum(part @ part.T, 1e-3)
        count = np.sqrt(np.diag(overlap))
        product = a @ (a if second is first else unit(second[:, span])).T
        product = product if second is first else (product + product.T) / np.float32(np.sqrt(2))
        return Correlations(np.clip(product * np.outer(count, count) / overlap, -1, 1), overlap / seen.shape[1])

    def chance(self, supplies: Supplies | None, readings: int, transformers: int, settings: Settings) -> Chance:
        """As the pairs on different transformers show it; or as expected, before there are `supplies` to go by."""
        rows = slice(None, None, len(self.value) // MOST_ROWS + 1)
        apart = supplies.transformer[rows, None] != supplies.transformer if supplies else slice(0)
        measured, share = (matrix[rows][apart].ravel() for matrix in (self.value, self.share))
        return Chance.learn(fisher(measured), share, readings, transformers, settings)


@dataclass(frozen=True)
class Voltage:
    """Σ over clusters of the log likelihood ratio of their correlations with the earlier clusters of their transformer.

    Each cluster is explained once, so a large transformer's links are not counted many times over. On its own phase, a
    cluster follows either the sum of the earlier ones or any one of them. On the other phases it follows any one, often
    with the opposite sign, through a shared neutral.
    """

    clusters: Clusters
    correlations: Correlations
    same: Link
    other: Link
    weight: float
    """Of the links on one phase. Less than one where the shared impedance tells of the same links."""
    same_odds: Floats
    other_odds: Floats

    @staticmethod
    def learn(
        clusters: Clusters, supplies: Supplies, trusted: bool, transformers: int, weight: float, settings: Settings
    ) -> "Voltage":
        found, trials = Correlations.of(clusters.local, clusters.local, clusters.seen), Trials.in_place(supplies)
        chance = found.chance(supplies if trusted else None, clusters.seen.shape[1], transformers, settings)
        along, across = trials.same_phase, trials.other_phase
        same = Link.learn(
            SAME_PHASE,
            _pooled(found, along)[along.count > 0],
            settings.strays * len(clusters),
            chance,
            settings,
            rising=True,
        )
        other = Link.learn(OTHER_PHASE, fisher(found.value[across.clusters]), 0, chance, settings)
        return Voltage._of(clusters, found, same, other, weight)

    @staticmethod
    def _of(clusters: Clusters, found: Correlations, same: Link, other: Link, weight: float) -> "Voltage":
        measured = fisher(found.value)
        return Voltage(
            clusters, found, same, other, weight, *(np.exp(link(measured, found.share)) for link in (same, other))
        )

    def __call__(self, trials: Trials) -> Floats:
        along = trials.same_phase
        pooled = np.exp(self.same(_pooled(self.correlations, along), along.mean(self.correlations.share)))
        same = np.where(
            along.count > 0, np.log(POOL * pooled + (1 - POOL) * along.total(self.same_odds[along.clusters]) + 1e-30), 0
        )
        across = trials.other_phase
        odds = self.other_odds[across.clusters]
        count, usual = np.maximum(across.count, 1), np.minimum(odds, 1)
        excess, positive = (
            (odds - usual) / np.minimum(count, 3)[across.later],
            self.correlations.value[across.clusters] > 0,
        )
        # What a cluster shares with its own phase must not count again as a link with another.
        excess = np.maximum(
            across.most(excess * ~positive), across.most(excess * positive) * np.exp(-np.maximum(same, 0))
        )
        return trials.total(self.weight * same + np.log(across.total(usual) / count + excess + (across.count == 0)))


def _pooled(found: Correlations, pairs: Pairs) -> Floats:
    """Fisher's z between each entry and the sum of the earlier ones."""
    product = pairs.total(found.value[pairs.clusters])
    energy = pairs.total((1 + 2 * product)[pairs.earlier])
    return fisher(product / np.sqrt(np.maximum(energy, 1)))
