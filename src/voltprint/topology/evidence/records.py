"""Records: each is a vote, worth what this grid's own error rate makes it, and several can be wrong together."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.numerics.grouped import commonest, firsts, members, numbered, sums
from voltprint.topology.evidence.transformers import Transformers
from voltprint.topology.known import Known
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings


@dataclass(frozen=True)
class Votes:
    """How many meters of each cluster name each transformer. A three-phase meter's channel counts a third."""

    cluster: Ints
    transformer: Ints
    meters: Floats

    @staticmethod
    def of(cluster: Ints, known: Known, voting: Bools) -> "Votes":
        rows = np.flatnonzero(voting & (known.transformer != UNKNOWN))
        pair = numbered(cluster[rows], known.transformer[rows])
        first = rows[firsts(pair)]
        return Votes(cluster[first], known.transformer[first], np.bincount(pair, known.share_of_meter[rows]))

    def against(self, trials: Trials) -> tuple[Ints, Ints]:
        """The votes for another transformer than the one they are tried on: each one's trial, and its row here."""
        entry, row = members(self.cluster, trials.cluster)
        wrong = self.transformer[row] != trials.name[trials.trial[entry]]
        return trials.trial[entry[wrong]], row[wrong]


def phase_votes(cluster: Ints, phase: Ints, odds: Floats) -> Floats:
    """For each cluster and phase, minus the log `odds` of all the channels that name another phase."""
    return -sums(cluster, ((phase[:, None] != np.arange(len(PHASES))) & (phase != UNKNOWN)[:, None]) * odds[:, None])


def log_odds(wrong: float, others: int) -> float:
    """Of a statement that is `wrong` with this chance, for what it names against any one of the `others`."""
    return float(np.log((1 - wrong) / wrong * max(others, 1)))


@dataclass(frozen=True)
class Records:
    """Σ over transformers of the log likelihood of their customers' records.

    The n records that name one wrong transformer are wrong one by one, with likelihood (ε / K)ⁿ, or together, as after
    a feeder's transfer, with likelihood η / (K n). Phase records are wrong one by one too, or all follow another
    lettering: that is common where a single-phase transformer's phase is recorded once for all its customers.
    """

    votes: Votes
    odds: float
    """Log odds of one record's transformer."""
    phases: Floats
    whole_poles: float
    """The share of single-phase transformers that are booked on a wrong phase."""
    transformers: Transformers
    settings: Settings

    @staticmethod
    def learn(
        cluster: Ints, known: Known, found: Supplies | None, transformers: Transformers, settings: Settings
    ) -> "Records":
        """The error rates are those against the supplies `found` for the channels so far, if any."""
        customer = ~known.head & ~known.verified

        def rate(recorded: Ints, answer: Ints, expected: float) -> float:
            given = (recorded != UNKNOWN) & (found is not None)
            wrong = np.sum(given & (recorded != answer)) + settings.prior_records * expected
            return float(np.clip(wrong / (given.sum() + settings.prior_records), settings.least_wrong, 0.45))

        answer = found or Supplies(known.transformer, known.phase)
        transformer = rate(known.transformer[customer], answer.transformer[customer], settings.wrong_transformer)
        phase = rate(known.phase[customer], answer.phase[customer], settings.wrong_phase)
        supply = answer.numbered()
        booked = commonest(supply, known.phase, (known.phase != UNKNOWN).astype(float))
        whole_poles = rate(booked, answer.phase[firsts(supply)], settings.wrong_phase)
        phases = phase_votes(cluster, known.phase, customer * log_odds(phase, len(PHASES) - 1))
        phases += phase_votes(cluster, known.terminal, customer * settings.terminal)
        odds = log_odds(transformer, transformers.nearby - 1)
        return Records(Votes.of(cluster, known, customer), odds, phases, whole_poles, transformers, settings)

    def __call__(self, trials: Trials) -> Floats:
        votes, settings = self.votes, self.settings
        trial, row = votes.against(trials)
        # Records that are wrong together fill their clusters. Those scattered among right ones are wrong one by one.
        leads = (votes.meters >= np.bincount(votes.cluster, votes.meters)[votes.cluster] / 2)[row]
        naming = -self.odds * np.bincount(trial, votes.meters[row] * ~leads, len(trials))
        trial, row = trial[leads], row[leads]
        crowd = numbered(trial, votes.transformer[row])
        first, meters = firsts(crowd), np.bincount(crowd, votes.meters[row])
        share = meters / np.bincount(votes.transformer, votes.meters)[votes.transformer[row[first]]]
        together = log_odds(settings.wrong_together, self.transformers.nearby - 1) + np.log(np.maximum(meters, 1))
        together += share**2 * (2 + meters) + settings.each_together * meters
        naming += np.bincount(trial[first], np.logaddexp(-meters * self.odds, -together), len(trials))
        # Whatever the grid is like, the phase of a transformer with one phase in use may have been recorded once.
        single = (0.3 + 0.7 * self.transformers.is_single_phase(trials)) * self.transformers.single_phase**2
        return naming + trials.lettered(self.phases, single * self.whole_poles + self.settings.wrong_lettering)
