"""Voltage: clusters on one transformer feel each other's load, so what is left of their voltages moves together."""

from dataclasses import dataclass

import numpy as np

from voltprint.model.supply import PHASES
from voltprint.numerics.arrays import TINY, Bools, Floats
from voltprint.numerics.correlation import Correlations
from voltprint.numerics.grouped import highest, totals
from voltprint.topology.evidence.labelled import Observed
from voltprint.topology.evidence.links import Link, SamePhase
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings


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
        """Learn from the grid what a correlation is worth, on one phase and across two.

        Args:
            labelled: The clusters, their labels so far, and their voltages.
            weight: The share of a link's evidence that this term carries, from 0 to 1.
        """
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


ANGLES = np.radians([0, 20, 40, 58])
"""The values of θ, which are taken to be equally likely."""
_TURN = 2 * np.pi / 3 * (np.arange(3) - np.arange(3)[:, None])
PATTERNS = -np.cos(_TURN[:, None] - np.array([1, -1])[:, None, None, None] * -ANGLES[:, None])
"""How a pair correlates with the three phases, once what they share is damped: (sequences, pairs, angles, phases)."""


@dataclass(frozen=True)
class LineToLine:
    """The evidence of channels that read between two phases, among others that read to neutral.

    A load on phase p, behind an impedance of angle θ, moves the pair that lacks phase k in proportion to

        1/2 - cos(120° (p - k) - θ)

    On a resistive cable AB therefore follows A and B alike, and nearer to the transformer it follows one of them more.
    The sign of θ is reversed if B leads A.

    The strongest link with a cluster to neutral, of either sign, speaks for the transformer. It counts half, because
    links between such clusters say the same. The pattern of the links over the three phases speaks for the pair. The n
    clusters of one transformer repeat each other's pattern, so they count as √n.
    """

    same: SamePhase
    link: Link
    line_to_line: Bools
    size: Floats
    settings: Settings

    @staticmethod
    def learn(labelled: Observed, same: SamePhase) -> "LineToLine | None":
        """None unless there are clusters of both kinds."""
        line, settings = labelled.line_to_line, labelled.settings
        if line.all() or not line.any():
            return None
        link = Link.learn(np.array(settings.same_phase), np.zeros(0), 0, same.chance, labelled).rising()
        return LineToLine(same, link, line, np.sqrt(np.bincount(labelled.cluster)), settings)

    def affinity(self) -> Floats:
        """For each two clusters of different kinds, the log likelihood ratio of their sharing a transformer."""
        mixed = self.line_to_line[:, None] != self.line_to_line
        return np.log(self.link(np.abs(self.same.found.value), self.same.found.share)) * mixed

    def __call__(self, trials: Trials) -> Floats:
        line, found, settings = self.line_to_line[trials.cluster], self.same.found, self.settings
        along, across = trials.same_phase, trials.other_phase
        later, earlier = np.r_[along.later, across.later], np.r_[along.earlier, across.earlier]
        mixed = line[later] != line[earlier]
        own, star = (np.where(line[later], a, b)[mixed] for a, b in ((later, earlier), (earlier, later)))
        entries, own = np.unique(own, return_inverse=True)
        pairs = trials.cluster[entries[own]], trials.cluster[star]
        value = found.value[pairs]
        link = np.log(highest(own, self.link(np.abs(value), found.share[pairs]), len(entries)))

        # The weights do not add up to one on a phase that shows nothing, which then says nothing.
        cell, weight = len(PHASES) * own + trials.phase[star], np.abs(value) * self.size[pairs[1]]
        total, shown = (
            totals(cell, x, len(entries) * len(PHASES)).reshape(-1, len(PHASES)) for x in (weight * value, weight)
        )
        seen, mean = shown > 0, total / (shown + TINY)
        top = np.abs(mean).max(axis=1, keepdims=True, initial=0)
        misfit = np.sum(
            seen[:, None, None, None] * ((mean / (top + TINY))[:, None, None, None] - PATTERNS) ** 2, axis=4
        )
        sharpness = np.minimum(top / settings.alike, 1)[..., None, None] ** 2 / (2 * settings.line_scatter**2)
        chance = (
            np.exp(-sharpness * (misfit - misfit.min(axis=(1, 2, 3), keepdims=True, initial=np.inf))).mean(axis=3)
            + 1e-4
        )
        chance = chance[np.arange(len(entries)), :, trials.phase[entries]] / chance.mean(axis=(1, 2))[:, None]
        trial = trials.trial[entries]
        repeats = np.sqrt(np.maximum(totals(trial, None, len(trials)), 1))
        usual, other = (totals(trial, np.log(each), len(trials)) / repeats for each in chance.T)
        pattern = np.logaddexp(usual + np.log1p(-settings.reverse_sequence), other + np.log(settings.reverse_sequence))
        return totals(trial, link, len(trials)) / 2 + pattern
