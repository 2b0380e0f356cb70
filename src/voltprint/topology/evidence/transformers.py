"""What transformers are like on this grid: how many clusters one feeds, its phases, and what it can carry."""

from dataclasses import dataclass

import numpy as np

from voltprint.model.supply import PHASES, UNKNOWN
from voltprint.numerics.arrays import TINY, Bools, Floats
from voltprint.numerics.grouped import totals
from voltprint.topology.evidence.labelled import Labelled, Observed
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
    own_single_phase: Floats
    """The same for each named transformer, whose own record may say; and last for one with no name."""
    channels: Floats
    """In each cluster."""
    on_record: Bools
    """Whether any record or head of each cluster names a transformer."""

    @staticmethod
    def learn(labelled: Labelled) -> "Transformers":
        """Take K, M and ρ from the present labels."""
        known, cluster, settings, count = labelled.known, labelled.cluster, labelled.settings, labelled.transformers
        opening = np.log(labelled.nearby * count / max(len(labelled.supplies) - count, 0.05 * count))
        # A name that only wrong records bear is rare, and so is a transformer of which nothing is on record.
        named = opening - np.log(max(labelled.nearby * settings.deserted, 1))
        unrecorded = opening + np.log(settings.unrecorded) * (known.transformers > 0)
        channels, on_record = np.bincount(cluster).astype(float), np.bincount(cluster, known.transformer != UNKNOWN) > 0
        usual, stated = labelled.single_phase, np.append(known.sites.single_phase, np.nan)
        own = np.where(np.isnan(stated), usual, np.abs(stated - settings.wrong_nameplate))
        return Transformers(known.transformers, (named, opening, unrecorded), usual, own, channels, on_record)

    def __call__(self, trials: Trials) -> Floats:
        recorded = trials.total(self.on_record[trials.cluster]) > 0
        opening = np.array(self.opening)[np.where(trials.name < self.named, 0, 2 - recorded)]
        return (trials.size > 0) * (opening + np.logaddexp(*self._kinds(trials, trials.by_phase())))

    def is_single_phase(self, trials: Trials) -> Floats:
        """The probability of that, for each trial."""
        single, whole = self._kinds(trials, trials.by_phase(self.channels[trials.cluster]))
        return np.exp(single - np.logaddexp(single, whole))

    def _kinds(self, trials: Trials, on_phase: Floats) -> tuple[Floats, Floats]:
        """The two parts of P, as logarithms, for these counts by phase."""
        size, chance = on_phase.sum(axis=0), self.own_single_phase.take(trials.name, mode="clip")
        single = np.log(chance) + (np.minimum(size, MOST_COUNTED) - 1) * np.log(len(PHASES))
        return np.where(on_phase.max(axis=0) == size, single, -np.inf), np.log(1 - chance)


@dataclass(frozen=True)
class Ratings:
    """Σ over transformers of log(u + (1 - u) · exp(-8 log² x)), where the load is x > 1 times what the rating allows.

    A rating allows ``overload`` times the loading that nine in ten transformers here stay under, or times itself if
    that is more. It is wrong with chance u. A light load says nothing.
    """

    demand: Floats
    """Each cluster's."""
    allowed: Floats
    """For each named transformer, and last for one with no name."""
    wrong: float

    @staticmethod
    def learn(labelled: Observed) -> "Ratings | None":
        """Without power readings every meter counts alike, and only the other transformers show what is usual."""
        known, settings, signals = labelled.known, labelled.settings, labelled.signals
        rated = known.sites.kva > 0
        if not rated.any():
            return None
        metered = signals.peak_kw is not None
        each = known.share_of_meter if signals.peak_kw is None else signals.peak_kw
        demand = totals(labelled.cluster, each * ~known.head)
        loading = (totals(labelled.supplies.transformer, demand, len(rated))[: len(rated)] / known.sites.kva)[rated]
        usual = max(np.quantile(loading, 0.9, method="higher"), float(metered), TINY)
        allowed = np.append(np.where(rated, settings.overload * usual * known.sites.kva, np.inf), np.inf)
        return Ratings(demand, allowed, settings.wrong_nameplate)

    def __call__(self, trials: Trials) -> Floats:
        over = np.maximum(trials.total(self.demand[trials.cluster]) / self.allowed.take(trials.name, mode="clip"), 1)
        return np.log(self.wrong + (1 - self.wrong) * np.exp(-8 * np.log(over) ** 2))
