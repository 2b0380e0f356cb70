"""The default method from end to end: solve, cut the channels that moved, solve again, and weigh the answer."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from voltprint.data.arrays import TINY, Bools, Floats, Ints
from voltprint.data.options import Progress, silent
from voltprint.data.readings import Readings
from voltprint.data.threads import on_one_thread
from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.grouped import commonest, numbered, sums
from voltprint.topology.changes import Breaks, find_breaks
from voltprint.topology.confidence import Confidence, Posterior
from voltprint.topology.known import Known
from voltprint.topology.settings import SETTINGS, Settings
from voltprint.topology.signals import Signals, prepare
from voltprint.topology.solution import Solution, solve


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
    posterior: Posterior
    grouping: Posterior
    disputed: Bools
    """Field checks that the data strongly contradict. They stand in ``supplies``."""
    unsettled: Floats
    """The probability of a late transfer that is too faint to date."""
    rebooked: Floats
    """The probability that it has just moved to where its record has it."""
    moves: list[Move]
    doubt: Ints
    """Channels with the same number share their main doubt, so that a visit to one of them settles all."""
    decided_by: list[str]
    """The name of the term of the score that decided."""
    likeness: Floats
    """The correlation with the likest others on the same supply."""
    traces: Traces
    settings: Settings

    def sureness(self, supplies: Supplies) -> Sureness:
        """Of any method's answer."""
        known, blank = self.known, np.full(len(supplies), UNKNOWN)
        own = self._in_own_numbers(supplies)
        stated = np.bincount(own.transformer, known.phase != UNKNOWN)[own.transformer] > 0
        given = self.posterior.given(own.transformer)
        led = (given.max(axis=1) > 0.5 * given.sum(axis=1)) & (known.phase != UNKNOWN).any()
        lettered = stated | (np.bincount(own.transformer, led)[own.transformer] > 0)
        both = np.where(lettered, self.posterior.of_supplies(own), self.grouping.of_supplies(own))
        phase = np.where(lettered, self.posterior.of_supplies(Supplies(blank, own.phase)), both)
        parts = [self.posterior.of_supplies(Supplies(own.transformer, blank)), phase, both]
        # What a crew has checked is taken as true, or as just the likelier half where the data strongly disagree.
        trust = np.where(self.disputed, 0.5, known.verified & known.agrees_with(own))
        checked = [
            1,
            np.where(known.phase == UNKNOWN, phase, 1),
            np.where(known.phase == UNKNOWN, both / (parts[0] + TINY), 1),
        ]
        transformer, phase, both = (
            np.minimum(trust * sure + (1 - trust) * part * (1 - self.unsettled), self.settings.most)
            for sure, part in zip(checked, parts, strict=True)
        )
        return Sureness(transformer, phase, both, lettered)

    def _in_own_numbers(self, supplies: Supplies) -> Supplies:
        """A group with no name stands for the one here with which it shares most channels."""
        ours = commonest(
            numbered(supplies.transformer),
            self.supplies.transformer,
            self.supplies.transformer >= self.known.transformers,
        )
        unnamed = supplies.transformer >= self.known.transformers
        stand_in = np.maximum(ours[numbered(supplies.transformer)], self.known.transformers)
        return Supplies(np.where(unnamed, stand_in, supplies.transformer), supplies.phase)


@dataclass(frozen=True)
class Episodes:
    """Periods in each of which a channel stays where it is. Row k below the number of channels is channel k's latest."""

    channel: Ints
    start: Ints
    stop: Ints
    stale: Bools
    """Whether it follows a cable's transfer, so that its recorded transformer is no guide."""

    def cut(self, breaks: Breaks) -> tuple["Episodes", Ints]:
        """The episodes between the breaks, and for each the row of the one that it was cut from."""
        cut = (breaks.step > self.start) & (breaks.step < self.stop)
        start, stop = np.r_[np.where(cut, breaks.step, self.start), self.start[cut]], np.r_[self.stop, breaks.step[cut]]
        stale, whole = (
            np.r_[self.stale | (cut & breaks.transfer), self.stale[cut]],
            np.r_[: len(cut), np.flatnonzero(cut)],
        )
        return Episodes(self.channel[whole], start, stop, stale), whole

    def split(self, signals: Signals, known: Known) -> tuple[Signals, Known]:
        """A row for each. A record may speak of any, a head's of the longest, and a field check of that of its date."""
        steps, known = np.arange(len(signals.times)), known.take(self.channel)
        length, longest = self.stop - self.start, np.zeros(len(self.start), int)
        np.maximum.at(longest, self.channel, length)
        days = signals.times.tz_localize(None).normalize().to_numpy()
        after = (self.start == 0) | (known.checked_on > days[self.start])
        before = (self.stop == len(steps)) | (known.checked_on < days[self.stop - 1])
        head = known.head & (length == longest[self.channel])
        known = replace(
            known,
            meter=numbered(known.meter, self.start),
            head=head,
            verified=known.verified & after & before,
            transformer=np.where(self.stale & ~(known.verified & after & before), UNKNOWN, known.transformer),
            phase=np.where(known.head & ~head, UNKNOWN, known.phase),
        )
        return signals.take(
            self.channel, (steps >= (self.start + (self.start > 0))[:, None]) & (steps < self.stop[:, None])
        ), known


@on_one_thread
def infer(readings: Readings, known: Known, progress: Progress = silent, settings: Settings = SETTINGS) -> Inference:
    """Each channel's latest supply, how sure that is, and its moves."""
    progress("Comparing voltages", 0)
    signals = prepare(readings, settings)
    # Ties are broken by position, so positions are set by the readings and not by how the ids are spelt.
    order = np.argsort(np.einsum("it,it->i", signals.voltage, signals.voltage), kind="stable")
    names = np.array(list(dict.fromkeys([*known.transformer[order].tolist(), *range(known.transformers)])), int)
    names = names[names != UNKNOWN]
    ordered = known.take(order)
    ordered = replace(ordered, transformer=np.append(np.argsort(names), UNKNOWN)[ordered.transformer])
    episodes, solution, breaks = _follow(signals.take(order).dithered(), ordered, settings, progress)

    cluster, told = solution.clusters.of, solution.known
    recorded = Supplies(*(commonest(cluster, part, part != UNKNOWN) for part in (told.transformer, told.phase)))
    confidence = Confidence.of(solution, recorded)
    posterior, grouping = confidence.posterior.take(cluster), confidence.grouping.take(cluster)
    posterior, grouping = (
        table.or_else(told.recorded, solution.supplies.take(cluster), breaks.rebooked)
        for table in (posterior, grouping)
    )
    disputed = told.verified & (posterior.of_supplies(told.recorded) < settings.disputed)
    supplies = _decide(solution.supplies.take(cluster), posterior, told, settings)
    carried = (
        ~told.agrees_with(supplies)
        & (np.bincount(cluster)[cluster] > 1)
        & ~told.recorded.same_as(recorded.take(cluster))
    )

    back = np.argsort(order)
    names = np.r_[
        names, np.arange(known.transformers, max(posterior.transformer.max(), known.transformers) + 1), UNKNOWN
    ]
    supplies = Supplies(names[supplies.transformer], supplies.phase)
    posterior, grouping = (replace(table, transformer=names[table.transformer]) for table in (posterior, grouping))
    progress("Comparing voltages", 1)
    drop = solution.clusters.drop
    return Inference(
        supplies=supplies.take(back),
        known=replace(known, verified=told.verified[back]),
        posterior=posterior.take(back),
        grouping=grouping.take(back),
        disputed=disputed[back],
        unsettled=breaks.unsettled[back],
        rebooked=breaks.rebooked[back],
        moves=_moves(episodes, supplies, grouping, order, signals.times, settings),
        doubt=confidence.doubt[cluster[back]],
        decided_by=["voltage" if carried[row] else confidence.decided_by[cluster[row]] for row in back],
        likeness=solution.likeness()[back],
        traces=Traces(
            signals, _joined(solution.residual, episodes, back), None if drop is None else _joined(drop, episodes, back)
        ),
        settings=settings,
    )


def _follow(
    signals: Signals, known: Known, settings: Settings, progress: Progress
) -> tuple[Episodes, Solution, Breaks]:
    """Solve, and again for as long as new breaks show."""
    count, length = signals.seen.shape
    episodes = Episodes(np.arange(count), np.zeros(count, int), np.full(count, length), np.zeros(count, bool))
    solution = solve(signals, known, settings, progress)
    breaks = find_breaks(solution, settings)
    for _ in range(settings.rounds_of_breaks):
        finer, earlier = episodes.cut(breaks)
        if len(finer.channel) == len(episodes.channel):
            break
        start = solution.supplies.take(solution.clusters.of[earlier]), solution.background
        episodes, solution = finer, solve(*finer.split(signals, known), settings, progress, start)
        breaks = find_breaks(solution, settings)
    return episodes, solution, breaks


def _decide(found: Supplies, posterior: Posterior, known: Known, settings: Settings) -> Supplies:
    """What the search found; but a field check stands, a record does where it is about as likely, and a meter is whole."""
    transformer, phase, blank = found.transformer.copy(), found.phase.copy(), np.full(len(found), UNKNOWN)
    rows = np.arange(len(found))
    own, booked = (posterior.of_supplies(Supplies(each, blank)) for each in (transformer, known.transformer))
    stands = (known.transformer != UNKNOWN) & (
        known.verified | (booked > settings.record_stands ** (1 + (transformer >= known.transformers)) * own)
    )
    transformer[stands] = known.transformer[stands]
    phases = posterior.given(transformer)
    phase = np.where(
        transformer == found.transformer, phase, (phases + TINY * np.eye(len(PHASES))[phase]).argmax(axis=1)
    )
    stands = (known.phase != UNKNOWN) & (
        known.verified | (phases[rows, known.phase] > settings.record_stands * phases[rows, phase])
    )
    phase[stands] = known.phase[stands]

    channels, on_supply = np.bincount(known.meter), numbered(known.meter, transformer, phase)
    split = np.bincount(numbered(known.meter, transformer))[numbered(known.meter, transformer)] < channels[known.meter]
    for meter in np.unique(known.meter[split | (np.bincount(on_supply)[on_supply] > 1)]):
        own = np.flatnonzero(known.meter == meter)[: len(PHASES)]
        options, table = np.unique(transformer[own]), posterior.take(own)
        log = np.log([table.given(np.full(len(own), option)) + 1e-9 for option in options])
        joint = sum(log[:, k, ORDERS[:, k]] for k in range(len(own)))
        option, order = np.unravel_index(np.argmax(joint), (len(options), len(ORDERS)))
        transformer[own], phase[own] = options[option], ORDERS[order, : len(own)]
    return Supplies(transformer, phase)


def _moves(
    episodes: Episodes,
    supplies: Supplies,
    grouping: Posterior,
    order: Ints,
    times: pd.DatetimeIndex,
    settings: Settings,
) -> list[Move]:
    """Successive episodes of a channel that are each unlikely to be on the other's supply."""
    in_time = np.lexsort((episodes.start, episodes.channel))
    pairs = np.array([pair for pair in pairwise(in_time) if np.ptp(episodes.channel[list(pair)]) == 0], int).reshape(
        -1, 2
    )
    if not len(pairs):
        return []
    before, after = pairs.T
    stayed = grouping.take(before).of_supplies(supplies.take(after)) + grouping.take(after).of_supplies(
        supplies.take(before)
    )
    sides = [
        (int(transformer), int(phase)) for transformer, phase in zip(supplies.transformer, supplies.phase, strict=True)
    ]
    moves = [
        Move(int(order[episodes.channel[late]]), times[episodes.start[late]], sides[early], sides[late])
        for early, late in pairs[(stayed < settings.stayed) & ~supplies.take(before).same_as(supplies.take(after))]
    ]
    return sorted(moves, key=lambda move: (move.row, move.at))


def _joined(series: Floats, episodes: Episodes, rows: Ints) -> Floats:
    """The episodes' series, put end to end for each of the channels in `rows`."""
    return sums(np.argsort(rows)[episodes.channel], series)
