"""The tree upstream: clusters on one transformer have one substation, MV feeder, regulator and lateral above them."""

from dataclasses import dataclass

import numpy as np

from voltprint.numerics.arrays import TINY, Floats, Ints
from voltprint.topology.evidence.labelled import Observed
from voltprint.topology.score import Trials

CLASSES = 80
"""Distances are tabulated in this many classes, four to each factor of e."""


@dataclass(frozen=True)
class Upstream:
    """Σ over clusters of log min(1, k S₁(d) / S₀(d)), for the nearest earlier cluster on their transformer.

    The difference of two voltages holds only the branches between them, so on one transformer it holds no background.
    d is the energy of its background over that of the two local parts. S₁ is the share of pairs on one transformer
    that are further apart than that, and S₀ the share of all pairs. Being near is no evidence, as neighbours are too.
    """

    distance: Ints
    """The class of d for each two clusters."""
    same_phase: Floats
    """The likelihood ratio of each class."""
    other_phase: Floats

    @staticmethod
    def learn(labelled: Observed) -> "Upstream":
        """Measure d for every two clusters, and S₁ and S₀ from the present labels."""
        busbar, settings = labelled.clusters.busbar, labelled.settings
        place = busbar @ labelled.background.movements
        local = np.maximum(np.einsum("ct,ct->c", busbar, busbar) - np.sum(place**2, axis=1), TINY)
        place -= place.mean(axis=0)
        length = np.sum(place**2, axis=1)
        apart = (length[:, None] + length - 2 * place @ place.T) / (local[:, None] + local)
        distance = np.clip(4 * np.log(np.maximum(apart, 1e-9)) + CLASSES // 2, 0, CLASSES - 1).astype(np.uint8)
        gappy = labelled.clusters.seen.mean(axis=1) < 0.5  # Their background is mostly a guess.
        distance[gappy] = distance[:, gappy] = 0

        def beyond(classes: Ints) -> Floats:
            count = np.bincount(classes.ravel(), minlength=CLASSES)[::-1].cumsum()[::-1]
            return (count + 1) / (count[0] + 1) + settings.far_apart

        anywhere = beyond(distance[labelled.sample])
        tables = (
            np.minimum.accumulate(np.minimum(settings.near_enough * beyond(distance[pairs.clusters]) / anywhere, 1))
            for pairs in (labelled.examples.same_phase, labelled.examples.other_phase)
        )
        return Upstream(distance, *tables)

    def __call__(self, trials: Trials) -> Floats:
        along, across = trials.same_phase, trials.other_phase
        same = along.most(self.same_phase[self.distance[along.clusters]])
        other = across.most(self.other_phase[self.distance[across.clusters]])
        return trials.total(np.log(np.where(along.count > 0, same, np.where(across.count > 0, other, 1))))
