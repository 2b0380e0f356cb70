"""Shared impedance: a customer's load lowers a neighbour's voltage by as much impedance as the two have in common.

    ΔV_i = -Σ_j (R_ij ΔP_j + X_ij ΔQ_j) / V

R_ij and X_ij hold at least the transformer's own if i and j are on one supply, and next to nothing if not. Unlike a
voltage, a load owes nothing to the supply, so this evidence is not misled by what is left of the background.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voltprint.data.arrays import Floats
from voltprint.model.supply import Supplies
from voltprint.numerics.grouped import sums
from voltprint.topology.background import Background
from voltprint.topology.clusters import Clusters
from voltprint.topology.evidence.links import SAME_PHASE, Link, fisher
from voltprint.topology.evidence.voltage import POOL, Correlations
from voltprint.topology.score import Pairs, Trials
from voltprint.topology.settings import Settings


@dataclass(frozen=True)
class SharedImpedance:
    """Σ over clusters of the log likelihood ratio of how their busbar voltages and the earlier clusters' drops follow
    each other. A cluster's own drop carries the sign and scale of its power, so neither needs to be right.
    """

    series: tuple[Floats, Floats, Floats]
    """Each cluster's damped busbar voltage, its own drop, and where it has readings."""
    correlations: Correlations
    link: Link
    weight: float

    @cached_property
    def odds(self):
        return np.exp(self.link(fisher(self.correlations.value), self.correlations.share))

    @staticmethod
    def learn(
        clusters: Clusters,
        drops: Floats,
        background: Background,
        supplies: Supplies,
        trusted: bool,
        transformers: int,
        settings: Settings,
    ) -> "SharedImpedance":
        # A cluster with no power of its own, such as a head, shows its drop in its voltage.
        drop = sums(clusters.of, drops)
        drop = np.where(drop.any(axis=1, keepdims=True), drop, clusters.local)
        series = background.damped(clusters.busbar) * clusters.seen, drop, clusters.seen
        found, pairs = Correlations.of(*series), Trials.in_place(supplies).same_phase
        chance = found.chance(supplies if trusted else None, series[0].shape[1], transformers, settings)
        link = Link.learn(
            SAME_PHASE,
            _pooled(found, pairs)[pairs.count > 0],
            settings.strays * len(clusters),
            chance,
            settings,
            rising=True,
        )
        return SharedImpedance(series, found, link, settings.impedance_weight)

    def __call__(self, trials: Trials) -> Floats:
        pairs = trials.same_phase
        evidence = self.link(_pooled(self.correlations, pairs), pairs.mean(self.correlations.share))
        evidence = np.log(POOL * np.exp(evidence) + (1 - POOL) * pairs.total(self.odds[pairs.clusters]) + 1e-30)
        return self.weight * trials.total(evidence * (pairs.count > 0))


def _pooled(found: Correlations, pairs: Pairs) -> Floats:
    return fisher(pairs.mean(found.value) * np.sqrt(pairs.count))
