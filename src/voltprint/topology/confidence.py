"""Confidence: the odds, under the score, of every move that the search did not take."""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import TINY, Floats, Ints, Texts
from voltprint.numerics.grouped import best, firsts, highest, members, numbered, sums
from voltprint.topology.changes import Breaks, Move
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.known import Known
from voltprint.topology.search import Moves
from voltprint.topology.settings import Settings
from voltprint.topology.solution import Model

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

    @staticmethod
    def certain(supplies: Supplies) -> "Posterior":
        """With each row surely on its supply."""
        return Posterior(np.arange(len(supplies)), supplies.transformer, ONE_PHASE[supplies.phase])

    @staticmethod
    def of_records(known: Known, nearness: Floats | None, settings: Settings) -> "Posterior":
        """For channels of which there is only a record, and perhaps the odds of each transformer by its `nearness`."""
        rows, nearby = np.arange(len(known.meter)), min(max(known.transformers, 2), settings.nearby)

        def wrong(usual: float, stated: Ints, blank: float) -> Floats:
            sure = np.select([known.verified, known.head], [settings.wrong_check, settings.wrong_head], usual)
            return np.where(stated == UNKNOWN, blank, sure)

        transformer = wrong(settings.wrong_transformer, known.transformer, 1)
        phase = wrong(settings.wrong_phase, known.phase, 2 / 3)[:, None]
        phases = np.where(ONE_PHASE[known.phase], 1 - phase, phase / 2)
        names, odds = np.c_[known.transformer, np.full(len(rows), UNKNOWN)], np.c_[1 - transformer, transformer]
        if nearness is not None:
            nearest = np.argsort(-nearness, axis=1)[:, :3]
            names, odds = np.c_[names, nearest], np.c_[odds, np.outer(transformer / nearby, np.ones(nearest.shape[1]))]
            odds *= np.take_along_axis(np.c_[nearness, nearness.min(axis=1)], names, axis=1)
        return Posterior.from_odds(
            np.repeat(rows, names.shape[1]), names.ravel(), (odds[..., None] * phases[:, None]).reshape(-1, len(PHASES))
        )

    def joined(self, other: "Posterior") -> "Posterior":
        """These, and then the others."""
        of = np.r_[self.of, other.of + self.of.max(initial=-1) + 1]
        return Posterior(of, np.r_[self.transformer, other.transformer], np.r_[self.phases, other.phases])

    def updated(self, rows: Ints, other: "Posterior") -> "Posterior":
        """With the others in place of these `rows`."""
        count = self.of.max(initial=-1) + 1
        return self.joined(other).take(_spliced(np.arange(count), rows, count + np.arange(len(rows))))

    def likeliest(self) -> Supplies:
        """The likeliest transformer that was tried, if any, with its likeliest phase."""
        row = best(self.of, np.where(self.transformer == UNKNOWN, -1, self.phases.sum(axis=1)))
        return Supplies(self.transformer[row], self.phases[row].argmax(axis=1))

    def take(self, rows: Ints) -> "Posterior":
        """The probabilities of some rows, in that order. A row may be taken more than once."""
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
    def of(labelled: Labelled, model: Model, breaks: Breaks) -> "Confidence":
        """Weigh the labels against every move that the search could make from them.

            P(a channel's supply) ∝ Σ exp(gain of each move that puts it there)

        The supply that was found counts 1. This is the posterior probability, if the moves cover the likely labellings.

        Args:
            labelled: The clusters with their final labels.
            model: The score, and the moves that are worth trying.
            breaks: The doubts about late moves, which no labelling can express.
        """
        known, cluster, labels, terms = labelled.known, labelled.cluster, labelled.supplies, model.score.terms
        found, moves = labels.take(cluster), Moves.around(labels, model.near)
        gains = moves.gains(*terms.values())
        gain = gains.sum(axis=0)
        odds, lettering = _with_lettering(moves, np.exp(np.minimum(gain, 0)) * moves.stands_for)

        move, shifted, after = moves.moved()
        changed = np.flatnonzero(~after.same_as(labels.take(shifted)))
        move, shifted, after = move[changed], shifted[changed], after.take(changed)
        grouping = Posterior.from_odds(
            np.r_[np.arange(len(labels)), shifted],
            np.r_[labels.transformer, np.where(moves.stands_for[move] > 1, UNKNOWN, after.transformer)],
            np.r_[ONE_PHASE[labels.phase], ONE_PHASE[after.phase] * (odds * ~moves.relettering)[move, None]],
        ).take(cluster)
        posterior = replace(grouping, phases=np.einsum("rp,rpq->rq", grouping.phases, lettering[grouping.transformer]))
        # What no single move can reach: a name with no sure holder, a late move, and a model that does not hold.
        recorded, unknown = known.recorded.filled_from(found), np.full(len(found), UNKNOWN)
        others = [
            (replace(recorded, phase=found.phase), _vacancy(grouping, found, known)),
            (recorded, breaks.rebooked),
            (
                replace(found, transformer=unknown),
                np.maximum(breaks.unsettled, model.silent * labelled.settings.unexplained),
            ),
        ]
        for supplies, chance in others:
            posterior, grouping = posterior.or_else(supplies, chance), grouping.or_else(supplies, chance)

        main = best(shifted, odds[move])
        # One visit names a block's transformer, but only one of its phases.
        phase = np.where(after.transformer[main] == labels.transformer, 1 + labels.phase, 0)
        doubt = numbered(moves.block[move[main]], phase)[cluster]
        booked = known.recorded.commonest(cluster)
        back = booked.take(shifted).allows(after) & ~booked.allows(labels)[shifted]
        rival = move[best(shifted, gain[move] + 1e6 * back)]
        decided_by = np.array(list(terms), object)[gains[:, rival].argmin(axis=0)][cluster]
        # A channel whose record differs from its cluster's was carried along by its voltage.
        decided_by[~known.agrees_with(found) & ~known.agrees_with(booked.take(cluster))] = "voltage"
        return Confidence(posterior, grouping, doubt, decided_by, breaks.rebooked + breaks.unsettled)

    @staticmethod
    def plain(posterior: Posterior, decided_by: str, unsettled: Floats | float = 0) -> "Confidence":
        """Of channels that are each in doubt by themselves."""
        count = posterior.of.max(initial=-1) + 1
        return Confidence(
            posterior, posterior, np.arange(count), np.full(count, decided_by, object), np.zeros(count) + unsettled
        )

    def updated(self, rows: Ints, other: "Confidence") -> "Confidence":
        """With the others in place of these `rows`."""
        return Confidence(
            self.posterior.updated(rows, other.posterior),
            self.grouping.updated(rows, other.grouping),
            _spliced(self.doubt, rows, other.doubt + self.doubt.max() + 1),
            _spliced(self.decided_by, rows, other.decided_by),
            _spliced(self.unsettled, rows, other.unsettled),
        )

    def take(self, rows: Ints) -> "Confidence":
        """That of some channels."""
        posterior, grouping = self.posterior.take(rows), self.grouping.take(rows)
        return Confidence(posterior, grouping, self.doubt[rows], self.decided_by[rows], self.unsettled[rows])

    def renumbered(self, transformer: Ints) -> "Confidence":
        """With each transformer under its number in this array."""
        posterior, grouping = (
            Posterior.from_odds(table.of, transformer[table.transformer], table.phases)
            for table in (self.posterior, self.grouping)
        )
        return replace(self, posterior=posterior, grouping=grouping)


@dataclass(frozen=True)
class Answer:
    """Each channel's latest supply, how sure that is, and its moves."""

    supplies: Supplies
    confidence: Confidence
    moves: list[Move]
    three_phase: Floats
    """The probability that a channel with no voltage is the total of all three phases."""

    def take(self, rows: Ints) -> "Answer":
        """Some channels, with no moves."""
        return Answer(self.supplies.take(rows), self.confidence.take(rows), [], self.three_phase[rows])

    def updated(self, rows: Ints, other: "Answer") -> "Answer":
        """With the other answer, and its moves, for these `rows`."""
        if not len(rows):
            return self
        own, theirs = self.supplies, other.supplies
        supplies = Supplies(
            _spliced(own.transformer, rows, theirs.transformer), _spliced(own.phase, rows, theirs.phase)
        )
        moves = [*self.moves, *(replace(move, row=int(rows[move.row])) for move in other.moves)]
        three_phase = _spliced(self.three_phase, rows, other.three_phase)
        return Answer(supplies, self.confidence.updated(rows, other.confidence), moves, three_phase)

    def renumbered(self, transformer: Ints) -> "Answer":
        """With each transformer under its number in this array."""

        def end(supply: tuple[int, int]) -> tuple[int, int]:
            return int(transformer[supply[0]]), supply[1]

        supplies = replace(self.supplies, transformer=transformer[self.supplies.transformer])
        moves = [replace(move, before=end(move.before), after=end(move.after)) for move in self.moves]
        return Answer(supplies, self.confidence.renumbered(transformer), moves, self.three_phase)


def _spliced(values: np.ndarray, rows: Ints, new: np.ndarray) -> np.ndarray:
    values = values.copy()
    values[rows] = new
    return values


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


def decide(found: Supplies, posterior: Posterior, known: Known, settings: Settings) -> Supplies:
    """What the search `found`, except that a field check stands, and so does a record that is about as likely.

    A meter's channels end on one transformer and on different phases.
    """
    rows, blank = np.arange(len(found)), np.full(len(found), UNKNOWN)
    own, booked = (posterior.of_supplies(Supplies(each, blank)) for each in (found.transformer, known.transformer))
    # A generated name is of less use than a real one, so it must lead by more.
    needed = settings.record_stands ** (1 + (found.transformer >= known.transformers))
    stands = (known.transformer != UNKNOWN) & (known.verified | (booked > needed * own))
    transformer = np.where(stands, known.transformer, found.transformer)
    phases = posterior.given(transformer) + TINY * np.eye(len(PHASES))[found.phase]
    phase = np.where(transformer == found.transformer, found.phase, phases.argmax(axis=1))
    stands = known.verified | (phases[rows, known.phase] > settings.record_stands * phases[rows, phase])
    return _whole_meters(transformer, np.where(stands & (known.phase != UNKNOWN), known.phase, phase), posterior, known)


def _whole_meters(transformer: Ints, phase: Ints, posterior: Posterior, known: Known) -> Supplies:
    """The same, but with each meter on one transformer and its channels on different phases."""
    together, on_supply = numbered(known.meter, transformer), numbered(known.meter, transformer, phase)
    split = np.bincount(together)[together] < np.bincount(known.meter)[known.meter]
    for meter in np.unique(known.meter[split | (np.bincount(on_supply)[on_supply] > 1)]):
        own = np.flatnonzero(known.meter == meter)[: len(PHASES)]
        options, table = np.unique(transformer[own]), posterior.take(own)
        log = np.log([table.given(np.full(len(own), option)) + 1e-9 for option in options])
        joint = log[:, np.arange(len(own)), ORDERS[:, : len(own)]].sum(axis=2)
        option, order = np.unravel_index(joint.argmax(), joint.shape)
        transformer[own], phase[own] = options[option], ORDERS[order, : len(own)]
    return Supplies(transformer, phase)
