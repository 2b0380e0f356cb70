"""Records: each is a vote, worth what this grid's own error rate makes it, and several can be wrong together."""

from dataclasses import dataclass

import numpy as np

from voltprint.model.supply import PHASES, UNKNOWN
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.grouped import firsts, members, numbered, sums, totals
from voltprint.topology.evidence.labelled import Labelled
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
        """Count the records of the channels that are `voting`, given each channel's `cluster`."""
        rows = np.flatnonzero(voting & (known.transformer != UNKNOWN))
        pair = numbered(cluster[rows], known.transformer[rows])
        first = rows[firsts(pair)]
        return Votes(cluster[first], known.transformer[first], totals(pair, known.share_of_meter[rows]))

    def against(self, trials: Trials) -> tuple[Ints, Ints]:
        """The votes for another transformer than the one they are tried on: each one's trial, and its row here."""
        entry, row = members(self.cluster, trials.cluster)
        wrong = self.transformer[row] != trials.name[trials.trial[entry]]
        return trials.trial[entry[wrong]], row[wrong]


def phase_votes(cluster: Ints, phase: Ints, odds: Floats) -> Floats:
    """For each cluster and phase, minus the log `odds` of all the channels that name another phase."""
    return -sums(cluster, ((phase[:, None] != np.arange(len(PHASES))) & (phase != UNKNOWN)[:, None]) * odds[:, None])


def log_odds(wrong: float, options: int) -> float:
    """Of a statement that is `wrong` with this chance, for what it names against any one of the other `options`."""
    return float(np.log((1 - wrong) / wrong * max(options - 1, 1)))


@dataclass(frozen=True)
class Records:
    """Σ over transformers of the log likelihood of their customers' records.

    The n records that name one wrong transformer are wrong one by one, at a cost of n log((1 - ε) m / ε) for m nearby
    transformers; or together, as after a cable's transfer, at a cost that grows far more slowly with n unless they are
    most of that transformer's records, and slower still if they are on a transformer that no record names. All of a
    transformer's records being wrong costs more again.

    Phase records are wrong one by one too, or all follow another lettering, which is common where a single-phase
    transformer's phase is recorded once for all its customers.
    """

    votes: Votes
    odds: float
    """Log odds of one record's transformer."""
    together: float
    """Log odds against a cable's records being wrong together."""
    split_off: float
    """The same for a cable on a transformer that no record names."""
    phases: Floats
    whole_poles: float
    """The share of transformers that are booked on a wrong phase, as far as this is a grid of single-phase ones."""
    prior: Transformers
    settings: Settings

    @staticmethod
    def learn(labelled: Labelled, prior: Transformers) -> "Records":
        """The error rates are those against the labels, once there has been a search."""
        known, cluster, settings = labelled.known, labelled.cluster, labelled.settings
        voting, found = ~known.head & ~known.verified, labelled.supplies.take(cluster)

        def rate(recorded: Ints, answer: Ints, expected: float) -> float:
            given = (recorded != UNKNOWN) & labelled.searched
            wrong = np.sum(given & (recorded != answer)) + settings.prior_examples * expected
            return float(np.clip(wrong / (given.sum() + settings.prior_examples), *settings.wrong_at_least_and_most))

        transformer = rate(known.transformer[voting], found.transformer[voting], settings.wrong_transformer)
        phase = rate(known.phase[voting], found.phase[voting], settings.wrong_phase)
        supply = found.numbered()
        whole_poles = rate(known.recorded.commonest(supply).phase, found.phase[firsts(supply)], settings.wrong_phase)
        phases = phase_votes(cluster, known.phase, voting * log_odds(phase, len(PHASES)))
        phases += phase_votes(cluster, known.terminal, ~known.head * settings.terminal)
        # The first background is poor, and a cable that is split off by mistake would be damped as if it were apart.
        split_off = settings.split_off if labelled.searched else settings.wrong_together**2
        odds = [log_odds(wrong, labelled.nearby) for wrong in (transformer, settings.wrong_together, split_off)]
        votes = Votes.of(cluster, known, voting)
        return Records(votes, odds[0], odds[1], odds[2], phases, whole_poles * prior.single_phase**2, prior, settings)

    def __call__(self, trials: Trials) -> Floats:
        among_poles = self.settings.lettering_among_poles
        slip = self.whole_poles * (among_poles + (1 - among_poles) * self.prior.is_single_phase(trials))
        return self._naming(trials) + trials.lettered(self.phases, slip + self.settings.wrong_lettering)

    def _naming(self, trials: Trials) -> Floats:
        votes = self.votes
        trial, row = votes.against(trials)
        # Records that are wrong together fill their clusters. Those scattered among right ones are wrong one by one.
        leads = (votes.meters >= np.bincount(votes.cluster, votes.meters)[votes.cluster] / 2)[row]
        scattered = np.bincount(trial, votes.meters[row] * ~leads, len(trials))
        trial, row = trial[leads], row[leads]
        crowd = numbered(trial, votes.transformer[row])
        first, meters = firsts(crowd), np.bincount(crowd, votes.meters[row])
        share = meters / np.bincount(votes.transformer, votes.meters)[votes.transformer[row[first]]]
        # A cable that went to a transformer which the records do not know yet is the commoner case.
        named = trials.name[trial[first]] < self.prior.named
        size = np.log(np.maximum(meters, 1))
        transferred = self.together + size + self.settings.each_together * meters + share**2 * (2 + meters)
        together = np.where(named, transferred, self.split_off + size)
        deserted = self.settings.all_wrong * share**4 * (meters > 1.5)
        crowds = np.bincount(trial[first], np.logaddexp(-meters * self.odds, -together) - deserted, len(trials))
        return crowds - self.odds * scattered
