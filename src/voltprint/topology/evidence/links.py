"""What a correlation between clusters is worth, as learnt from the grid at hand.

A measured correlation, as Fisher's z, is the true one plus sampling error. True correlations are drawn from a mixture
of ``LEVELS``, whose weights depend on how the clusters are related. The evidence is the ratio of two such mixtures.
"""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Floats
from voltprint.topology.settings import Settings

LEVELS = np.array([-1.2, -0.7, -0.45, -0.3, -0.2, -0.12, -0.06, 0, 0.06, 0.12, 0.2, 0.3, 0.45, 0.7, 1.2, 2.2])
WIDTH = 0.25
"""Each level stands for a range of true correlations, with this standard deviation as a share of it."""
STEP = 0.01
MEASURED = np.arange(-2, 3, STEP)
SHARES = 2.0 ** -np.arange(0, 8.5, 0.5)
"""The shares of the record's readings for which the evidence is tabulated."""

SAME_PHASE = np.array([1e-5, 3e-5, 1e-4, 5e-4, 2e-3, 0.02, 0.1, 1, 3, 9, 16, 20, 20, 16, 9, 4])
OTHER_PHASE = np.array([0.2, 2, 6, 7, 7, 8, 12, 40, 8, 4, 3, 2, 1, 0.3, 0.03, 3e-3])


@dataclass(frozen=True)
class Chance:
    """How clusters on different transformers correlate."""

    readings: int
    effective: float
    """How many independent readings those are worth."""
    weights: Floats

    @staticmethod
    def learn(measured: Floats, share: Floats, readings: int, transformers: int, settings: Settings) -> "Chance":
        """From pairs that are labelled apart, each with its `share` of the record's `readings`.

        Most are not correlated at all. Neighbours on a lateral are, and their correlations are taken to thin out
        exponentially. That tail is fitted where it is well filled, so it does not learn from wrong labels.
        """
        whole = share > 0.5
        measured, share = measured[whole], share[whole]
        inflation = 1.0
        if len(measured) >= 25:
            standard = measured * np.sqrt(share * readings)
            inflation = np.clip(np.subtract(*np.quantile(standard, [0.75, 0.25])) / 1.349, 1, 2)
        effective = max(readings - 3, 1) / inflation**2
        neighbours = min(4 / transformers, 0.3)
        parts, scales = (x.ravel() for x in np.meshgrid(np.geomspace(0.25, 16, 7), np.geomspace(0.015, 0.2, 16)))
        tails = np.gradient(LEVELS) * np.exp(-np.abs(LEVELS) / scales[:, None]) * np.where(LEVELS < 0, 0.3, 1)
        part = np.minimum(parts * neighbours, 0.9)[:, None]
        options = part * tails / tails.sum(axis=1, keepdims=True) + (1 - part) * (LEVELS == 0)
        strays = _normal(_normal(SAME_PHASE) + _normal(OTHER_PHASE)) / transformers
        fit = np.log((options + 0.05 * strays) @ _kernel(effective)) @ _histogram(measured)
        fit -= np.log(parts) ** 2 / 2 + np.log(scales / 0.045) ** 2 / (2 * 0.3**2)
        closer = max(transformers / settings.nearby, 1)
        best = fit.argmax()
        near = min(part[best, 0] * closer, 0.9)
        floor = settings.stray_link * strays * closer * np.exp(-2 * np.abs(LEVELS))
        return Chance(readings, effective, _normal(near * _normal(tails[best]) + (1 - near) * (LEVELS == 0) + floor))


@dataclass(frozen=True)
class Link:
    """The log likelihood ratio of a correlation, for one relation against chance."""

    table: Floats
    """Of shape (``SHARES``, ``MEASURED``)."""

    @staticmethod
    def learn(
        expected: Floats, measured: Floats, strays: float, chance: Chance, settings: Settings, rising: bool = False
    ) -> "Link":
        """The mixture that is `expected`, moved towards what was `measured` on pairs that are labelled so.

        Args:
            strays: How many of those pairs are thought to be labelled wrongly.
            rising: Whether a higher correlation is never weaker evidence.
        """
        kernel, counts, weights = _kernel(chance.effective), _histogram(measured), _normal(expected)
        wrong = min(strays / max(len(measured), 1), 0.9)
        for _ in range(8):
            explained = (
                (1 - wrong)
                * weights
                * (kernel @ (counts / (((1 - wrong) * weights + wrong * chance.weights) @ kernel)))
            )
            weights = _normal(explained + settings.prior_records * _normal(expected))
        readings = chance.readings * SHARES
        table = np.stack(
            [
                np.log((weights @ kernel) / (chance.weights @ kernel))
                for kernel in map(_kernel, chance.effective * SHARES)
            ]
        )
        if rising:
            zero = np.searchsorted(MEASURED, 0)
            table[:, zero:] = np.maximum.accumulate(table[:, zero:], axis=1)
            table[:, zero::-1] = np.minimum.accumulate(table[:, zero::-1], axis=1)
        # With few readings, the background and the labels have been fitted to them too.
        return Link((table / (1 + (settings.few_readings / readings[:, None]) ** 2)).astype(np.float32))

    def __call__(self, measured: Floats, share: Floats) -> Floats:
        row = np.minimum(0.5 - 2 * np.log2(np.clip(share, 1e-6, 1)), len(SHARES) - 1).astype(np.intp)
        position = np.clip((measured - float(MEASURED[0])) / STEP, 0, len(MEASURED) - 1.001)
        column = position.astype(np.intp)
        cell = row * len(MEASURED) + column
        low = self.table.take(cell)
        return low + (self.table.take(cell + 1) - low) * (position - column).astype(np.float32)


def fisher(correlation: Floats) -> Floats:
    return np.arctanh(np.clip(correlation, -0.96, 0.99))


def _normal(weights: Floats) -> Floats:
    return weights / weights.sum()


def _kernel(readings: float) -> Floats:
    """The density of each measured value at each true level."""
    variance = (1 / readings + (WIDTH * LEVELS) ** 2)[:, None]
    return np.exp(np.maximum(-((MEASURED - LEVELS[:, None]) ** 2) / (2 * variance), -60)) / np.sqrt(variance)


def _histogram(measured: Floats) -> Floats:
    cell = np.clip((measured - MEASURED[0]) / STEP + 0.5, 0, len(MEASURED) - 1).astype(int)
    return np.bincount(cell, minlength=len(MEASURED)).astype(float)
