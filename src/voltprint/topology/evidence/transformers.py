"""What transformers are like on this grid: how many clusters one feeds, and whether it has one phase or three."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Bools, Floats
from voltprint.model.supply import PHASES, UNKNOWN
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.score import Trials

MOST_COUNTED = 5
"""More clusters than this say no more of a transformer's kind, or a large one would be worth splitting by phase."""


@dataclass(frozen=True)
class Transformers:
    """The prior of a labelling: Σ over the transformers in use of log α + log P(their clusters' phases).

    With K transformers for M clusters, and m of them nearby, α = m K / (M - K) is the odds of a transformer of its own
    against a given nearby one. A transformer is single-phase with probability ρ, so for n clusters
    P = ρ · 3ⁿ⁻¹ · [all on one phase] + (1 - ρ), against phases drawn at random; n stops at ``MOST_COUNTED``.
    """

    named: int
    """How many transformers have a name."""
    opening: tuple[float, float, float]
    """log α for one with a name; one whose customers' records all name others; and one of which nothing is recorded."""
    single_phase: float
    """ρ."""
    channels: Floats
    """In each cluster."""
    on_record: Bools
    """Whether any record or head of each cluster names a transformer."""

    @staticmethod
    def learn(labelled: Labelled) -> "Transformers":
        known, cluster, settings, count = labelled.known, labelled.clusters.of, labelled.settings, labelled.transformers
        opening = np.log(labelled.nearby * count / max(len(labelled.clusters) - count, 0.05 * count))
        # A name that only wrong records bear is rare, and so is a transformer of which nothing is on record.
        named = opening - np.log(max(labelled.nearby * settings.deserted, 1))
        unrecorded = opening + np.log(settings.unrecorded) * (known.transformers > 0)
        channels, on_record = np.bincount(cluster).astype(float), np.bincount(cluster, known.transformer != UNKNOWN) > 0
        return Transformers(
            known.transformers, (named, opening, unrecorded), labelled.single_phase, channels, on_record
        )

    def __call__(self, trials: Trials) -> Floats:
        recorded = trials.total(self.on_record[trials.cluster]) > 0
        opening = np.array(self.opening)[np.where(trials.name < self.named, 0, 2 - recorded)]
        return (trials.size > 0) * (opening + np.logaddexp(*self._kinds(trials.by_phase())))

    def is_single_phase(self, trials: Trials) -> Floats:
        """The probability of that, for each trial."""
        single, whole = self._kinds(trials.by_phase(self.channels[trials.cluster]))
        return np.exp(single - np.logaddexp(single, whole))

    def _kinds(self, on_phase: Floats) -> tuple[Floats, float]:
        """The two parts of P, as logarithms, for these counts by phase."""
        size = on_phase.sum(axis=0)
        single = np.log(self.single_phase) + (np.minimum(size, MOST_COUNTED) - 1) * np.log(len(PHASES))
        return np.where(on_phase.max(axis=0) == size, single, -np.inf), np.log(1 - self.single_phase)
