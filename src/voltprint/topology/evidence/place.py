"""Place: a customer is usually on one of the nearest transformers."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from voltprint.model.supply import UNKNOWN
from voltprint.numerics.arrays import TINY, Floats, Ints
from voltprint.numerics.grouped import sums
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.known import Known
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings

SCALES = 2.0 ** np.arange(-1.5, 3, 0.5)
"""The values of s that are tried, in medians of the distance to a channel's own transformer,"""
POWERS = (1.5, 2.5, 4, 8)
"""those of n,"""
WRONG = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1])
"""and those of w."""


def distance_odds(known: Known, transformer: Ints, nearby: int, settings: Settings) -> Floats | None:
    """For each channel and named transformer, (1 - w) m P + w; or None if positions say nothing.

    P ∝ (1 + d² / s²)^-n over the transformers at distance d, m is the number `nearby`, and w is the share of wrong
    positions. s, n and w are those that best explain each channel's present `transformer`, so any unit will do.
    """
    sited = np.flatnonzero(~np.isnan(known.sites.position).any(axis=1))
    rows = np.flatnonzero(~np.isnan(known.position).any(axis=1))
    examples = np.isin(transformer[rows], sited) & ~known.head[rows]
    if len(sited) < 2 or examples.sum() < settings.many:
        return None
    distance, nearest = KDTree(known.sites.position[sited]).query(known.position[rows], min(len(sited), 2 * nearby))
    own = np.hypot(*(known.position[rows] - known.sites.position[np.minimum(transformer[rows], sited[-1])]).T)[examples]
    # Many records give a customer the position of its recorded transformer, which is then no evidence of its own.
    if np.mean(own == 0) > 0.5:
        return None
    usual, far = np.median(own), 3 * np.quantile(own[own < 10 * np.median(own)], 0.9)

    def chances(scale: float, power: float) -> tuple[Floats, Floats]:
        """Of the nearest transformers, and of the examples' own. Some chance is left for one with no position."""
        near, mine, rest = ((1 + (each / (scale * usual)) ** 2) ** -power for each in (distance, own, far))
        total = near.sum(axis=1) + rest + TINY
        return near / total[:, None], mine / total[examples] * (own <= 1.001 * distance[examples, -1])

    shapes = list(product(SCALES, POWERS))
    fits = [
        np.log(np.outer(1 - WRONG, chances(*shape)[1]) + WRONG[:, None] / len(sited)).sum(axis=1) for shape in shapes
    ]
    shape, wrong = np.unravel_index(np.argmax(fits), np.shape(fits))
    if np.max(fits) - fits[0][-1] < settings.place_shown:
        return None
    odds = np.ones((len(transformer), known.transformers), np.float32)
    odds[np.ix_(rows, sited)] = WRONG[wrong]
    odds[rows[:, None], sited[nearest]] += (1 - WRONG[wrong]) * nearby * chances(*shapes[shape])[0]
    return odds


@dataclass(frozen=True)
class Place:
    """Σ over transformers of log((1 - u) Π odds + u), where u is the chance that the transformer's position is wrong.

    A cluster's odds are the geometric mean of its channels' ``distance_odds``, since neighbours repeat each other.
    """

    votes: Floats
    """Log odds, of shape (clusters, named transformers + 1). The last is for one with no name."""
    misplaced: float

    @staticmethod
    def learn(labelled: Labelled) -> "Place | None":
        """The term, or None if the positions are missing or explain the labels no better than chance."""
        known, cluster = labelled.known, labelled.cluster
        odds = distance_odds(known, labelled.supplies.transformer[cluster], labelled.nearby, labelled.settings)
        if odds is None:
            return None
        votes = sums(cluster, np.log(odds), 1 / np.bincount(cluster)[cluster])
        return Place(np.pad(votes, ((0, 0), (0, 1))), min(float(odds.min()), 0.5))

    def nearest(self, count: int) -> Ints:
        """For each cluster, so many of the likeliest transformers, or ``UNKNOWN``."""
        likeliest = np.argsort(-self.votes[:, :-1], axis=1)[:, :count]
        return np.where(np.take_along_axis(self.votes, likeliest, axis=1) > self.votes.min() + 0.1, likeliest, UNKNOWN)

    def __call__(self, trials: Trials) -> Floats:
        name = np.minimum(trials.name, self.votes.shape[1] - 1)
        total = trials.total(self.votes[trials.cluster, name[trials.trial]])
        return np.logaddexp(total + np.log1p(-self.misplaced), np.log(self.misplaced))
