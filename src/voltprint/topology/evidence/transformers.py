"""What transformers are like on this grid: how many clusters one feeds, and whether it has one phase or three."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Bools, Floats
from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.topology.clusters import Clusters
from voltprint.topology.known import Known
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings


@dataclass(frozen=True)
class Transformers:
    """The prior of a labelling: Σ over the transformers in use of log α + log P(their clusters' phases).

    With K transformers for M clusters, α = K² / (M - K) is the odds of a new transformer against any given one. A
    transformer is single-phase with probability ρ, so P = ρ / 3 · [all on one phase] + (1 - ρ) / 3ⁿ for n clusters.
    """

    count: int
    """K."""
    nearby: int
    channels: Floats
    named: int
    opening: float
    """log α."""
    single_phase: float
    """ρ."""
    on_record: Bools
    """Whether any record or head of each cluster names a transformer."""
    settings: Settings

    @staticmethod
    def learn(
        clusters: Clusters, supplies: Supplies, known: Known, trusted: bool, settings: Settings
    ) -> "Transformers":
        trials = Trials.in_place(supplies)
        on_phase = trials.by_phase()
        size = on_phase.sum(axis=0)
        in_use = np.count_nonzero(size) if trusted else np.sqrt(len(clusters))
        count = int(max(known.transformers, in_use, 2))
        nearby = min(count, settings.nearby)
        opening = np.log(nearby * count / max(len(clusters) - count, 0.05 * count))
        # Count channels, and allow for wrong labels, since a transformer with a single cluster may hold many of them.
        channels = trials.by_phase(np.bincount(clusters.of)[trials.cluster].astype(float))[:, size > 0]
        slip = 0.005 if trusted else settings.wrong_phase * 0.75
        log = channels * np.log(3 * (1 - 2 * slip)) + (channels.sum(axis=0) - channels) * np.log(3 * slip)
        odds, share = np.exp(np.minimum(log, 30)).mean(axis=0), 0.5
        odds[channels.sum(axis=0) == 1] = settings.lone_home
        for _ in range(50 * bool(trusted or (known.phase != UNKNOWN).any())):
            share = (np.sum(share * odds / (share * odds + 1 - share)) + 0.5) / (len(odds) + 2.5)
        on_record = np.bincount(clusters.of, known.transformer != UNKNOWN) > 0
        return Transformers(
            count,
            nearby,
            np.bincount(clusters.of).astype(float),
            known.transformers,
            opening,
            share,
            on_record,
            settings,
        )

    def __call__(self, trials: Trials) -> Floats:
        single, whole = self._kinds(trials)
        recorded = trials.total(self.on_record[trials.cluster]) > 0
        # A name that only wrong records bear is rare, and so is a transformer of which nothing is on record.
        named = -np.log(max(self.nearby * self.settings.deserted, 1))
        unnamed = np.where(recorded | (self.named == 0), 0, np.log(self.settings.unrecorded))
        in_use = np.bincount(trials.trial, minlength=len(trials)) > 0
        return in_use * (
            self.opening + np.logaddexp(single, whole) + np.where(trials.name < self.named, named, unnamed)
        )

    def is_single_phase(self, trials: Trials) -> Floats:
        """The probability of that, for each trial."""
        single, whole = self._kinds(trials, self.channels[trials.cluster])
        return np.exp(single - np.logaddexp(single, whole))

    def _kinds(self, trials: Trials, weight: Floats | None = None) -> tuple[Floats, Floats]:
        on_phase = trials.by_phase(weight)
        size = on_phase.sum(axis=0)
        single = np.where(on_phase.max(axis=0) == size, np.log(self.single_phase / len(PHASES)), -np.inf)
        return single, np.log(1 - self.single_phase) - size * np.log(len(PHASES))
