"""Confidence: the odds, under the score, of every move that the search did not take."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Floats, Ints
from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.grouped import best, firsts, members, numbered, sums
from voltprint.topology.search import Moves
from voltprint.topology.solution import Solution


@dataclass(frozen=True)
class Posterior:
    """The probability of each supply for each cluster or channel, with a row for each transformer that it may be on."""

    of: Ints
    """Whose row it is, in rising order."""
    transformer: Ints
    """``UNKNOWN`` for all those that were not tried."""
    phases: Floats
    """The probability of this transformer with each phase."""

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

    def or_else(self, stated: Supplies, found: Supplies, chance: Floats) -> "Posterior":
        """With this `chance` each is on the `stated` supply instead, and as `found` in whatever that leaves open."""
        rows = np.flatnonzero(chance)
        transformer = np.where(stated.transformer == UNKNOWN, found.transformer, stated.transformer)[rows]
        phase = np.where(stated.phase == UNKNOWN, found.phase, stated.phase)[rows]
        phases = np.r_[self.phases * (1 - chance[self.of, None]), np.eye(len(PHASES))[phase] * chance[rows, None]]
        return Posterior.of_entries(np.r_[self.of, rows], np.r_[self.transformer, transformer], phases)

    @staticmethod
    def of_entries(of: Ints, transformer: Ints, odds: Floats) -> "Posterior":
        """From `odds` by phase, in any order and with repeats."""
        row = numbered(of, transformer)
        first, odds = firsts(row), sums(row, odds)
        return Posterior(
            of[first], transformer[first], odds / np.bincount(of[first], odds.sum(axis=1))[of[first], None]
        )

    def runner_up(self, supplies: Supplies) -> Supplies:
        """The likeliest supplies other than these."""
        others = self.phases * (self.transformer != UNKNOWN)[:, None]
        own = np.flatnonzero(self.transformer == supplies.transformer[self.of])
        others[own, supplies.phase[self.of[own]]] = -1
        row = best(self.of, others.max(axis=1))
        return Supplies(self.transformer[row], others[row].argmax(axis=1))


@dataclass(frozen=True)
class Confidence:
    """For each cluster."""

    posterior: Posterior
    grouping: Posterior
    """The same without the doubt about the letters of a whole transformer."""
    doubt: Ints
    """Shared by the clusters whose main doubt is one move, so that one visit settles them all."""
    decided_by: list[str]
    """The term that speaks most against the cluster's record if that is overruled, or else against the best rival."""

    @staticmethod
    def of(solution: Solution, recorded: Supplies) -> "Confidence":
        moves, terms = Moves.around(solution.supplies, solution.near), solution.score.terms
        gains = moves.gains(*terms.values())
        gain = gains.sum(axis=0)
        odds = np.exp(np.minimum(gain, 0)) * moves.stands_for
        supplies, count = moves.supplies, len(moves.supplies)
        lettering = np.tile(np.eye(len(PHASES)), (moves.fresh + 2, 1, 1))
        whole = moves.relettering
        np.add.at(
            lettering, moves.source[whole], odds[whole, None, None] * np.eye(len(PHASES))[ORDERS[moves.order[whole]]]
        )
        # A whole transformer that joins another is tried in every order, so it must be weighed in every order here too.
        ways = lettering[:, 0].sum(axis=1)
        odds = np.where(
            (moves.blocks.share[moves.block] == 1) & ~whole & ~moves.exchange, odds / ways[moves.source], odds
        )

        move, cluster, after = moves.moved()
        shifted = np.flatnonzero(~after.same_as(supplies.take(cluster)))
        move, cluster, after = move[shifted], cluster[shifted], after.take(shifted)
        kept = ~whole[move]
        of = np.r_[np.arange(count), cluster[kept]]
        transformer = np.r_[
            supplies.transformer, np.where(moves.stands_for[move] > 1, UNKNOWN, after.transformer)[kept]
        ]
        weight = np.r_[np.ones(count), odds[move[kept]]][:, None]
        grouping = Posterior.of_entries(
            of, transformer, np.eye(len(PHASES))[np.r_[supplies.phase, after.phase[kept]]] * weight
        )
        lettered = np.einsum("rp,rpq->rq", grouping.phases, (lettering / ways[:, None, None])[grouping.transformer])

        main = best(cluster, odds[move])
        # One visit names a block's transformer, but only one of its phases.
        phase = np.where(after.transformer[main] == supplies.transformer, 1 + supplies.phase, 0)
        back = recorded.take(cluster).allows(after) & ~recorded.allows(supplies)[cluster]
        rival = move[best(cluster, gain[move] + 1e6 * back)]
        names = list(terms)
        return Confidence(
            Posterior(grouping.of, grouping.transformer, lettered),
            grouping,
            numbered(moves.block[move[main]], phase),
            [names[term] for term in gains[:, rival].argmin(axis=0)],
        )
