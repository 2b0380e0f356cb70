"""What a correlation between clusters is worth, as learnt from the grid at hand.

A measured correlation, as Fisher's z, is the true one plus sampling error. True correlations are drawn from a mixture
of ``LEVELS``, whose weights depend on how the clusters are related. The evidence is the ratio of two such mixtures.
"""

from dataclasses import dataclass

import numpy as np

from voltprint.numerics.arrays import Bools, Floats
from voltprint.numerics.correlation import Correlations, fisher
from voltprint.topology.evidence.labelled import Observed
from voltprint.topology.score import Pairs

LEVELS = np.array([-1.2, -0.7, -0.45, -0.3, -0.2, -0.12, -0.06, 0, 0.06, 0.12, 0.2, 0.3, 0.45, 0.7, 1.2, 2.2])
WIDTH = 0.25
"""Each level stands for a range of true correlations, with this standard deviation as a share of it."""
MEASURED = np.linspace(-2, 3, 501)
STEPS = 4096
"""The evidence is tabulated for this many steps of the correlation from 0 to 1,"""
SHARES = 2.0 ** -np.arange(0, 8.5, 0.5)
"""and for these shares of the record's readings."""
_ROW = np.abs(np.log(np.arange(0.5, 513) / 512)[:, None] - np.log(SHARES)).argmin(axis=1) * (2 * STEPS + 1)


@dataclass(frozen=True)
class Chance:
    """How nearby clusters on different transformers correlate."""

    readings: float
    """How many independent readings the whole record is worth."""
    weights: Floats

    @staticmethod
    def learn(found: Correlations, labelled: Observed) -> "Chance":
        """From the pairs that a search has labelled apart; or as expected, before there has been one.

        Most are not correlated at all. Neighbours on a lateral are, and their correlations are taken to thin out
        exponentially. That tail is fitted where it is well filled, so it does not learn from wrong labels.
        """
        settings, transformer, rows = labelled.settings, labelled.supplies.transformer, labelled.sample
        apart = (transformer[rows, None] != transformer) & (found.share[rows] > 0.5) & labelled.searched
        measured, readings, inflation = fisher(found.value[rows][apart]), labelled.clusters.seen.shape[1], 1.0
        if len(measured) >= 25:
            some = slice(None, None, len(measured) // 20_000 + 1)
            low, high = np.quantile((measured * np.sqrt(found.share[rows][apart] * readings))[some], [0.25, 0.75])
            inflation = np.clip((high - low) / 1.349, 1, 2)
        effective = max(readings - 3, 1) / inflation**2

        times, scales = (x.ravel() for x in np.meshgrid(np.geomspace(0.25, 16, 7), np.geomspace(0.015, 0.2, 16)))
        tails = _normal(np.gradient(LEVELS) * np.exp(-np.abs(LEVELS) / scales[:, None]) * np.where(LEVELS < 0, 0.3, 1))
        linked = np.minimum(times * min(settings.neighbours / labelled.transformers, 0.3), 0.9)[:, None]
        mislabelled = _normal(_normal(np.array(settings.same_phase)) + _normal(np.array(settings.other_phase)))
        options = linked * tails + (1 - linked) * (LEVELS == 0)
        options += settings.wrong_transformer * mislabelled / labelled.transformers
        fit = np.log(options @ _kernel(effective)) @ _histogram(measured)
        best = np.argmax(fit - np.log(times) ** 2 / 2 - np.log(scales / settings.neighbour_link) ** 2 / (2 * 0.3**2))
        # All the links between neighbours lie among the few transformers that are nearby.
        near = min(linked[best, 0] * labelled.transformers / labelled.nearby, 0.9)
        floor = settings.stray_link * mislabelled * np.exp(-2 * np.abs(LEVELS)) / labelled.nearby
        return Chance(effective, _normal(near * tails[best] + (1 - near) * (LEVELS == 0) + floor))


@dataclass(frozen=True)
class Link:
    """The likelihood ratio of a correlation, for one relation against chance."""

    table: Floats
    """For each of the ``SHARES``, and each correlation from -1 to 1."""

    @staticmethod
    def learn(expected: Floats, examples: Floats, strays: float, chance: Chance, labelled: Observed) -> "Link":
        """Fit the mixture to the pairs that are labelled with this relation, by expectation-maximisation.

            L(z) = Σₖ wₖ N(z; zₖ, 1 / n + (0.25 zₖ)²) / p(z | chance)

        Here z is Fisher's z of a correlation over n readings, zₖ are the ``LEVELS``, and wₖ are the fitted weights.

        Args:
            expected: The prior's weight at each level. It is worth ``prior_examples`` examples.
            examples: The correlations of the labelled pairs, from -1 to 1.
            strays: How many of those are thought to be labelled wrongly.
            chance: How clusters on different transformers correlate.
            labelled: For the number of readings and the settings.
        """
        settings, kernel, counts = labelled.settings, _kernel(chance.readings), _histogram(fisher(examples))
        weights, wrong = _normal(expected), min(strays / max(len(examples), 1), 0.9)
        for _ in range(8):
            density = ((1 - wrong) * weights + wrong * chance.weights) @ kernel
            weights = (1 - wrong) * weights * (kernel @ (counts / density))
            weights = _normal(weights + settings.prior_examples * _normal(expected))
        log = np.stack([np.log((weights @ k) / (chance.weights @ k)) for k in map(_kernel, chance.readings * SHARES)])
        # With few readings, the background and the labels have been fitted to them too.
        log /= 1 + (settings.few_readings / (labelled.clusters.seen.shape[1] * SHARES[:, None])) ** 2
        steps = fisher(np.linspace(-1, 1, 2 * STEPS + 1))
        return Link(np.exp([np.interp(steps, MEASURED, row) for row in log], dtype=np.float32))

    @staticmethod
    def worthless() -> "Link":
        """A likelihood ratio of one for every correlation."""
        return Link(np.ones((len(SHARES), 2 * STEPS + 1), np.float32))

    def rising(self) -> "Link":
        """The same, but with a higher correlation never weaker evidence."""
        below, above = self.table[:, STEPS::-1], self.table[:, STEPS:]
        return Link(np.c_[np.minimum.accumulate(below, axis=1)[:, :0:-1], np.maximum.accumulate(above, axis=1)])

    def below(self, other: "Link", log_odds: float) -> "Link":
        """The same, but with a clear positive correlation at least so much weaker evidence than under the other."""
        table = self.table.copy()
        most = np.maximum(other.table[:, STEPS:] * np.exp(-log_odds), np.exp(2))
        table[:, STEPS:] = np.minimum(table[:, STEPS:], most)
        return Link(table)

    def __call__(self, correlation: Floats, share: Floats) -> Floats:
        """For correlations from -1 to 1, each over this `share` of the record."""
        return self.table.take(_ROW.take((512 * share).astype(np.intp)) + (STEPS * correlation + STEPS).astype(np.intp))


@dataclass(frozen=True)
class SamePhase:
    """The evidence of correlations that clusters share a transformer and a phase."""

    found: Correlations
    chance: Chance
    link: Link
    line_to_line: Bools
    """The clusters that read between phases among others that do not. Only clusters of one kind are compared."""
    silent: bool
    """Whether clusters that are labelled alike correlate hardly more than others, so that the model does not hold."""

    @staticmethod
    def learn(found: Correlations, labelled: Observed, suspect: bool) -> "SamePhase":
        """The correlations can be found silent only if they are `suspect`."""
        settings, line, chance = labelled.settings, labelled.line_to_line, Chance.learn(found, labelled)
        pairs = labelled.examples.same_phase.of_one_kind(line)
        each = found.value[pairs.clusters]
        examples = _pooled(each, pairs)[pairs.count > 0]
        expected, strays = np.array(settings.same_phase), settings.strays * len(labelled.clusters)
        expected *= np.where(LEVELS < 0.2, 1 - labelled.single_phase * (1 - settings.weak_on_poles), 1)
        kernel = _kernel(chance.readings)
        fit = np.log((_normal(expected) + chance.weights) @ kernel / (2 * chance.weights @ kernel))
        if suspect and len(examples) > max(10 * strays, 5) and fit @ _histogram(fisher(each)) < 0:
            return SamePhase(found, chance, Link.worthless(), line, True)
        return SamePhase(found, chance, Link.learn(expected, examples, strays, chance, labelled).rising(), line, False)

    def __call__(self, pairs: Pairs) -> Floats:
        """For each entry, log ½ (L(sum of the earlier) + mean min(Lₚ, 1) + Σ max(Lₚ - 1, 0)); zero if it is the first.

        A cluster follows either all the earlier ones on its phase a little, or any one of them, p. It is explained
        once, so links are not counted many times over. Unrelated members take nothing from a link, and add none.
        """
        pairs = pairs.of_one_kind(self.line_to_line)
        value, share = self.found.value[pairs.clusters], self.found.share[pairs.clusters]
        pooled = self.link(_pooled(value, pairs), pairs.total(share) / np.maximum(pairs.count, 1))
        odds = self.link(value, share)
        usual = np.minimum(odds, 1)
        any_one = pairs.total(usual) / np.maximum(pairs.count, 1) + pairs.total(odds - usual)
        return np.log((pooled + any_one) / 2) * (pairs.count > 0)


def _pooled(value: Floats, pairs: Pairs) -> Floats:
    """Each entry's correlation with the sum of the earlier ones, from the `value` of each pair's."""
    product = pairs.total(value)
    energy = pairs.total((1 + 2 * product)[pairs.earlier])
    return np.clip(product / np.sqrt(np.maximum(energy, 1)), -1, 1)


def _normal(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)


def _kernel(readings: float) -> Floats:
    """The density of each measured value at each true level."""
    variance = (1 / readings + (WIDTH * LEVELS) ** 2)[:, None]
    return np.exp(np.maximum(-((MEASURED - LEVELS[:, None]) ** 2) / (2 * variance), -60)) / np.sqrt(variance)


def _histogram(measured: Floats) -> Floats:
    cell = (measured - float(MEASURED[0])) / float(MEASURED[1] - MEASURED[0]) + 0.5
    return np.bincount(cell.astype(np.intp), minlength=len(MEASURED)).astype(float)
