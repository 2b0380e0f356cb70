"""Voltage: clusters on one transformer feel each other's load, so what is left of their voltages moves together."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Floats
from voltprint.numerics.correlation import Correlations
from voltprint.topology.evidence.labelled import Observed
from voltprint.topology.evidence.links import Link, SamePhase
from voltprint.topology.score import Trials


@dataclass(frozen=True)
class Voltage:
    """Σ over clusters of the log likelihood ratio of their correlations with the earlier clusters of their transformer.

    On its own phase a cluster follows the others. On the other phases it follows at most one, often with the opposite
    sign, through a shared neutral.
    """

    same: SamePhase
    other: Link
    weight: float
    """Of the links on one phase. It is less than one where the shared impedance tells of the same links."""

    @staticmethod
    def learn(labelled: Observed, weight: float) -> "Voltage":
        clusters = labelled.clusters
        hardly_any_alike = len(clusters) > 0.75 * len(clusters.of)
        same = SamePhase.learn(Correlations.of(clusters.local, clusters.seen), labelled, suspect=hardly_any_alike)
        examples = same.found.value[labelled.examples.other_phase.of_one_kind(same.line_to_line).clusters]
        other = Link.learn(np.array(labelled.settings.other_phase), examples, 0, same.chance, labelled)
        other = other.below(same.link, labelled.settings.across_phases)
        return Voltage(same, Link.worthless() if same.silent else other, weight)

    def affinity(self) -> Floats:
        """For each two clusters, the log likelihood ratio of the likelier way to share a transformer."""
        either = Link(np.log(np.maximum(self.same.link.table, self.other.table)))
        return either(self.same.found.value, self.same.found.share)

    def __call__(self, trials: Trials) -> Floats:
        same, found = self.same(trials.same_phase), self.same.found
        pairs = trials.other_phase.of_one_kind(self.same.line_to_line)
        value, count = found.value[pairs.clusters], np.maximum(pairs.count, 1)
        odds = self.other(value, found.share[pairs.clusters])
        usual = np.minimum(odds, 1)
        opposed, alike = (pairs.most((odds - usual) * sign) for sign in (value <= 0, value > 0))
        # What a cluster shares with its own phase must not count again as a link with another.
        strongest = np.maximum(opposed, alike * np.exp(-np.maximum(same, 0))) / np.minimum(count, 3)
        other = np.log(pairs.total(usual) / count + strongest + (pairs.count == 0))
        return trials.total(self.weight * same + other)
