"""Shared impedance: a customer's load lowers a neighbour's voltage by as much impedance as the two have in common.

    ΔVᵢ = -Σⱼ (Rᵢⱼ ΔPⱼ + Xᵢⱼ ΔQⱼ) / V

Rᵢⱼ and Xᵢⱼ hold at least the transformer's own if i and j are on one supply, and next to nothing if not. Unlike a
voltage, a load owes nothing to the supply, so this evidence is not misled by what is left of the background.
"""

from dataclasses import dataclass

import numpy as np

from voltprint.numerics.arrays import Floats
from voltprint.numerics.correlation import Correlations
from voltprint.numerics.grouped import sums
from voltprint.topology.evidence.labelled import Observed
from voltprint.topology.evidence.links import SamePhase
from voltprint.topology.score import Trials


@dataclass(frozen=True)
class SharedImpedance:
    """Σ over clusters of the log likelihood ratio of how their busbar voltages follow the others' own drops.

    A channel's own drop is the fit of its voltage on its power, so the sign and scale of the power need not be right.
    """

    same: SamePhase
    weight: float

    @staticmethod
    def learn(labelled: Observed) -> "SharedImpedance | None":
        """None without power readings, or if they show no link even where there must be one."""
        clusters = labelled.clusters
        if clusters.drop is None:
            return None
        drop = sums(clusters.of, clusters.drop)
        # A cluster with no power of its own, such as a head, shows its drop in its voltage.
        drop = np.where(drop.any(axis=1, keepdims=True), drop, clusters.local)
        busbar = labelled.background.damped(clusters.busbar) * clusters.seen
        same = SamePhase.learn(Correlations.of(busbar, clusters.seen, drop), labelled, suspect=True)
        return None if same.silent else SharedImpedance(same, labelled.settings.impedance_weight)

    def __call__(self, trials: Trials) -> Floats:
        return self.weight * trials.total(self.same(trials.same_phase))
