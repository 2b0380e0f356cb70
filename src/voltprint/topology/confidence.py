"""Confidence: the odds, under the score, of every move that the search did not take."""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.data.arrays import Floats, Ints, Texts
from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.grouped import best, firsts, highest, members, numbered, sums
from voltprint.topology.changes import Breaks
from voltprint.topology.known import Known
from voltprint.topology.search import Moves
from voltprint.topology.settings import Settings
from voltprint.topology.solution import Solution

ONE_PHASE = np.eye(len(PHASES))


@dataclass(frozen=True)
class Posterior:
    """The probability of each supply for each cluster or channel, with a row for each transformer that it may be on."""

    of: Ints
    """Whose row it is, in rising order."""
    transformer: Ints
    """``UNKNOWN`` for all those that were not tried."""
    phases: Floats
    """The probability of this transformer with each phase."""

    @staticmethod
    def from_odds(of: Ints, transformer: Ints, odds: Floats) -> "Posterior":
        """From rows of `odds` by phase, in any order and with repeats."""
        row = numbered(of, transformer)
        of, transformer, odds = of[firsts(row)], transformer[firsts(row)], sums(row, odds)
        return Posterior(of, transformer, odds / np.bincount(of, odds.sum(axis=1))[of, None])

    def take(self, rows: Ints) -> "Posterior":
        which, row = members(self.of, rows)
        return Posterior(which, self.transformer[row], self.phases[row])

    def given(self, transformer: Ints) -> Floats:
        """The probability of each phase together with the given transformer, or with any where that is ``UNKNOWN``."""
        wanted = transformer[self.of]
        return sums(self.of, self.phases, (wanted == self.transformer) | (wanted == UNKNOWN))

    def of_supplies(self, supplies: Supplies) -> Floats:
        """The probability of all that `supplies` states: an ``UNKNOWN`` transformer or phase may be any."""
        phases = self.given(supplies.transformer)
        return np.where(supplies.phase == UNKNOWN, phases.sum(axis=1), phases[np.arange(len(phases)), supplies.phase])

    def or_else(self, supplies: Supplies, chance: Floats) -> "Posterior":
        """With this `chance`, each is on the given supply instead."""
        rows = np.flatnonzero(chance)
        odds = np.r_[self.phases * (1 - chance[self.of, None]), ONE_PHASE[supplies.phase[rows]] * chance[rows, None]]
        return Posterior.from_odds(np.r_[self.of, rows], np.r_[self.transformer, supplies.transformer[rows]], odds)

    def runner_up(self, supplies: Supplies) -> Supplies:
        """The likeliest supplies other than these."""
        others = self.phases * (self.transformer != UNKNOWN)[:, None]
        own = np.flatnonzero(self.transformer == supplies.transformer[self.of])
        others[own, supplies.phase[self.of[own]]] = -1
        row = best(self.of, others.max(axis=1))
        return Supplies(self.transformer[row], others[row].argmax(axis=1))


@dataclass(frozen=True)
class Confidence:
    """For each channel."""

    posterior: Posterior
    grouping: Posterior
    """The same without the doubt about the letters of a whole transformer."""
    doubt: Ints
    """Shared by the channels whose main doubt is one move, so that one visit settles them all."""
    decided_by: Texts
    """The term that speaks most against the channel's record if that is overruled, or else against the best rival."""
    unsettled: Floats
    """The probability, counted in the posterior, of a late move that is too faint to date."""

    @staticmethod
    def of(solution: Solution, breaks: Breaks, settings: Settings) -> "Confidence":
        """P(label) ∝ Σ exp(gain) over the moves that give the label, and 1 for the label that was found."""
        known, cluster, found, terms = solution.known, solution.clusters.of, solution.found, solution.model.score.terms
        moves = Moves.around(solution.supplies, solution.model.near)
        gains = moves.gains(*terms.values())
        gain = gains.sum(axis=0)
        odds, lettering = _with_lettering(moves, np.exp(np.minimum(gain, 0)) * moves.stands_for)

        move, shifted, after = moves.moved()
        changed = np.flatnonzero(~after.same_as(solution.supplies.take(shifted)))
        move, shifted, after = move[changed], shifted[changed], after.take(changed)
        grouping = Posterior.from_odds(
            np.r_[np.arange(len(solution.supplies)), shifted],
            np.r_[solution.supplies.transformer, np.where(moves.stands_for[move] > 1, UNKNOWN, after.transformer)],
            np.r_[ONE_PHASE[solution.supplies.phase], ONE_PHASE[after.phase] * (odds * ~moves.relettering)[move, None]],
        ).take(cluster)
        posterior = replace(grouping, phases=np.einsum("rp,rpq->rq", grouping.phases, lettering[grouping.transformer]))
        # What no single move can reach: a name with no sure holder, a late move, and a model that does not hold.
        recorded, unknown = known.recorded.filled_from(found), np.full(len(found), UNKNOWN)
        others = [
            (replace(recorded, phase=found.phase), _vacancy(grouping, found, known)),
            (recorded, breaks.rebooked),
            (
                replace(found, transformer=unknown),
                np.maximum(breaks.unsettled, solution.model.silent * settings.unexplained),
            ),
        ]
        for supplies, chance in others:
            posterior, grouping = posterior.or_else(supplies, chance), grouping.or_else(supplies, chance)

        main = best(shifted, odds[move])
        # One visit names a block's transformer, but only one of its phases.
        phase = np.where(after.transformer[main] == solution.supplies.transformer, 1 + solution.supplies.phase, 0)
        doubt = numbered(moves.block[move[main]], phase)[cluster]
        booked = known.recorded.commonest(cluster)
        back = booked.take(shifted).allows(after) & ~booked.allows(solution.supplies)[shifted]
        rival = move[best(shifted, gain[move] + 1e6 * back)]
        decided_by = np.array(list(terms), object)[gains[:, rival].argmin(axis=0)][cluster]
        # A channel whose record differs from its cluster's was carried along by its voltage.
        decided_by[~known.agrees_with(found) & ~known.agrees_with(booked.take(cluster))] = "voltage"
        return Confidence(posterior, grouping, doubt, decided_by, breaks.rebooked + breaks.unsettled)

    def take(self, rows: Ints) -> "Confidence":
        posterior, grouping = self.posterior.take(rows), self.grouping.take(rows)
        return Confidence(posterior, grouping, self.doubt[rows], self.decided_by[rows], self.unsettled[rows])

    def renumbered(self, transformer: Ints) -> "Confidence":
        """With each transformer under its number in this array."""
        tables = (self.posterior, self.grouping)
        posterior, grouping = (replace(table, transformer=transformer[table.transformer]) for table in tables)
        return replace(self, posterior=posterior, grouping=grouping)


def _vacancy(posterior: Posterior, found: Supplies, known: Known) -> Floats:
    """For a channel on an unnamed transformer, the chance that nobody else is on the one that it is booked to."""
    sure = posterior.given(found.transformer).sum(axis=1)
    held = highest(found.transformer, sure, found.transformer.max() + known.transformers + 1)
    displaced = (found.transformer >= known.transformers) & (known.transformer != UNKNOWN)
    return np.clip(1 - held[known.transformer], 0, 0.5) * displaced


def _with_lettering(moves: Moves, odds: Floats) -> tuple[Floats, Floats]:
    """The odds of the moves; and for each transformer, the probability that each phase bears each letter.

    The letters of a whole transformer are in doubt apart from who is on it. The last row is for any untried one.
    """
    lettering, whole = np.tile(ONE_PHASE, (moves.fresh + 2, 1, 1)), moves.relettering
    np.add.at(lettering, moves.source[whole], odds[whole, None, None] * ONE_PHASE[ORDERS[moves.order[whole]]])
    ways = lettering[:, 0].sum(axis=1)
    # A whole transformer that joins another is tried in every order, so it is weighed against every order here too.
    joins = (moves.blocks.share[moves.block] == 1) & ~whole & ~moves.exchange
    return np.where(joins, odds / ways[moves.source], odds), lettering / ways[:, None, None]
