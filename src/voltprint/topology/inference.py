"""The default method from end to end: whiten, solve, follow the moves, and weigh the answer."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import TINY, Bools, Floats, Ints
from voltprint.data.options import Progress, silent
from voltprint.data.readings import Readings
from voltprint.data.threads import on_one_thread
from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.grouped import commonest, numbered
from voltprint.topology.confidence import Confidence, Posterior
from voltprint.topology.episodes import Episodes, follow
from voltprint.topology.known import Known
from voltprint.topology.settings import SETTINGS, Settings
from voltprint.topology.signals import Signals, prepare


@dataclass(frozen=True)
class Move:
    row: int
    at: pd.Timestamp
    """The first reading on the new connection."""
    before: tuple[int, int]
    """Transformer and phase."""
    after: tuple[int, int]


@dataclass(frozen=True)
class Sureness:
    """The probability, for each channel, that an answer's transformer is right, its phase, and both."""

    transformer: Floats
    phase: Floats
    both: Floats
    lettered: Bools
    """Whether anything names its transformer's phases. If not, a phase is right if it groups the right channels."""


@dataclass(frozen=True)
class Traces:
    """The series that the terms of the score were worked out from, with a row for each channel."""

    signals: Signals
    local: Floats
    """The voltage with the background damped."""
    drop: Floats | None
    """The part of that which the channel's own load causes, if there are power readings."""


@dataclass(frozen=True)
class Inference:
    """Every array has one row for each channel, and speaks of its latest connection."""

    supplies: Supplies
    known: Known
    """What was known, less the field checks that a later move has outdated."""
    confidence: Confidence
    disputed: Bools
    """Field checks that the data strongly contradict. They stand in ``supplies``."""
    moves: list[Move]
    likeness: Floats
    """The correlation with the likest other channel on the same supply."""
    traces: Traces
    silent: bool
    """Whether the voltages say nothing, so that the answer rests on the records."""
    settings: Settings

    def sureness(self, supplies: Supplies) -> Sureness:
        """Of any method's answer."""
        known, posterior, blank = self.known, self.confidence.posterior, np.full(len(supplies), UNKNOWN)
        own, stated = self._in_own_numbers(supplies), known.phase != UNKNOWN
        given = posterior.given(own.transformer)
        led = (given.max(axis=1) > 0.5 * given.sum(axis=1)) & stated.any()
        # Where most transformers have letters, the rest keep theirs too, as a guess.
        usual = np.mean(np.bincount(own.transformer, stated)[own.transformer] > 0) >= 0.5
        lettered = (np.bincount(own.transformer, stated | led)[own.transformer] > 0) | usual
        transformer = given.sum(axis=1)
        by_letter = lettered | (own.transformer >= known.transformers)
        both = np.where(by_letter, posterior.of_supplies(own), self.confidence.grouping.of_supplies(own))
        phase = np.where(by_letter, posterior.of_supplies(Supplies(blank, own.phase)), both)
        # What a crew has checked is taken as true, or as just the likelier half where the data strongly disagree.
        trust = np.where(self.disputed, 0.5, known.verified & known.agrees_with(own))
        checked = np.where(stated, 1, both / (transformer + TINY))
        transformer, phase, both = (
            np.minimum(trust * sure + (1 - trust) * part, self.settings.most)
            for sure, part in ((1, transformer), (checked, phase), (checked, both))
        )
        return Sureness(transformer, phase, both, lettered)

    def _in_own_numbers(self, supplies: Supplies) -> Supplies:
        """A group with no name stands for the one here with which it shares most channels."""
        named, ours, group = self.known.transformers, self.supplies.transformer, numbered(supplies.transformer)
        stand_in = np.maximum(commonest(group, ours, ours >= named)[group], named)
        return Supplies(np.where(supplies.transformer >= named, stand_in, supplies.transformer), supplies.phase)


@on_one_thread
def infer(readings: Readings, known: Known, progress: Progress = silent, settings: Settings = SETTINGS) -> Inference:
    """Each channel's latest supply, how sure that is, and its moves."""
    progress("Comparing voltages", 0)
    signals = prepare(readings, settings)
    # Ties are broken by position, so positions are set by the readings and not by how the ids are spelt.
    order = np.argsort(np.einsum("it,it->i", signals.voltage, signals.voltage), kind="stable")
    ordered, names = known.take(order).in_order_of_mention()
    episodes, solution, breaks = follow(signals.take(order).dithered(), ordered, settings, progress)
    confidence, told = Confidence.of(solution, breaks, settings), solution.known
    supplies = _decide(solution.found, confidence.posterior, told, settings)
    disputed = told.verified & (confidence.posterior.of_supplies(told.recorded) < settings.disputed)
    progress("Comparing voltages", 1)

    back, clusters = np.argsort(order), solution.clusters
    names = np.r_[names, np.arange(len(names), confidence.posterior.transformer.max() + 1), UNKNOWN]
    supplies, confidence = Supplies(names[supplies.transformer], supplies.phase), confidence.renumbered(names)
    drop = None if clusters.drop is None else episodes.joined(clusters.drop, order)
    return Inference(
        supplies=supplies.take(back),
        known=replace(known, verified=told.verified[back]),
        confidence=confidence.take(back),
        disputed=disputed[back],
        moves=_moves(episodes, supplies, confidence.grouping, order, signals.times, settings),
        likeness=clusters.likeness(solution.supplies)[back],
        traces=Traces(signals, episodes.joined(clusters.residual, order), drop),
        silent=solution.model.silent,
        settings=settings,
    )


def _decide(found: Supplies, posterior: Posterior, known: Known, settings: Settings) -> Supplies:
    """What the search found; but a field check stands, and so does a record that is about as likely."""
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


def _moves(
    episodes: Episodes, found: Supplies, grouping: Posterior, row: Ints, times: pd.DatetimeIndex, settings: Settings
) -> list[Move]:
    """Successive episodes of a channel that are each unlikely to be on the other's supply."""
    before, after = episodes.successive()
    stayed = sum(grouping.take(one).of_supplies(found.take(other)) for one, other in ((before, after), (after, before)))
    moved = (stayed < settings.stayed) & ~found.take(before).same_as(found.take(after))
    supply = list(zip(found.transformer.tolist(), found.phase.tolist(), strict=True))
    moves = [
        Move(int(row[episodes.channel[late]]), times[episodes.start[late]], supply[early], supply[late])
        for early, late in zip(before[moved], after[moved], strict=True)
    ]
    return sorted(moves, key=lambda move: (move.row, move.at))
