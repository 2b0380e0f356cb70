"""Heads and field checks: statements about one meter that are far better than a record, but can be wrong or old."""

from dataclasses import dataclass

import numpy as np

from voltprint.model.supply import PHASES
from voltprint.numerics.arrays import Floats
from voltprint.numerics.grouped import totals
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.evidence.records import Votes, log_odds, phase_votes
from voltprint.topology.score import Trials


@dataclass(frozen=True)
class Heads:
    """Σ over heads and field checks of the log likelihood of what they say.

    A head is on another transformer than its record says with chance ``wrong_head``, and its terminals are in another
    order with the same chance. A field check is wrong with chance ``wrong_check``.
    """

    naming: tuple[tuple[Votes, float], ...]
    """The heads' and the checks' transformers, each with the log odds of one."""
    terminals: Floats
    checked_phases: Floats
    slip: float

    @staticmethod
    def learn(labelled: Labelled) -> "Heads | None":
        """The term, or None if there is neither a head nor a field check."""
        known, cluster, settings = labelled.known, labelled.cluster, labelled.settings
        if not (known.head | known.verified).any():
            return None
        kinds = ((known.head, settings.wrong_head), (known.verified, settings.wrong_check))
        sure = log_odds(settings.wrong_check, len(PHASES))
        return Heads(
            tuple((Votes.of(cluster, known, rows), log_odds(wrong, labelled.nearby)) for rows, wrong in kinds),
            phase_votes(cluster, known.phase, known.head * 2 * sure),
            phase_votes(cluster, known.phase, known.verified * sure),
            settings.wrong_head,
        )

    def __call__(self, trials: Trials) -> Floats:
        score = trials.lettered(self.terminals, self.slip)
        score += trials.total(self.checked_phases[trials.cluster, trials.phase])
        for votes, odds in self.naming:
            trial, row = votes.against(trials)
            score -= odds * np.bincount(trial, votes.meters[row], len(trials))
        return score


@dataclass(frozen=True)
class OneHead:
    """Σ over transformers of the log odds against each head beyond the first.

    Voltages show whether two heads are on one transformer. Where there are none, this keeps them apart.
    """

    heads: Floats
    """In each cluster, where a channel counts its share of its meter."""
    odds: float

    @staticmethod
    def learn(labelled: Labelled) -> "OneHead":
        """Count the heads in each cluster."""
        known = labelled.known
        heads = totals(labelled.cluster, known.head * known.share_of_meter)
        return OneHead(heads, 3 * log_odds(labelled.settings.wrong_check, labelled.nearby))

    def __call__(self, trials: Trials) -> Floats:
        return -self.odds * np.maximum(trials.total(self.heads[trials.cluster]) - 1, 0)
