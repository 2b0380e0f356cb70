"""The default method from end to end: count each kind of evidence, follow the moves, and weigh the answer."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from voltprint.data.arrays import TINY, Bools, Floats, Ints, Texts
from voltprint.data.options import Progress, silent
from voltprint.data.readings import Readings
from voltprint.data.spelling import THREE_PHASE
from voltprint.data.threads import on_one_thread
from voltprint.model.supply import CONNECTIONS, ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.grouped import commonest, numbered, totals
from voltprint.topology.background import Background
from voltprint.topology.by_energy import Flows, by_energy
from voltprint.topology.confidence import Answer, Confidence, Posterior
from voltprint.topology.episodes import Episodes, Move, follow
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.evidence.place import distance_odds
from voltprint.topology.known import Known
from voltprint.topology.settings import SETTINGS, Settings
from voltprint.topology.signals import ALL, Signals, prepare
from voltprint.topology.systems import between_phases
from voltprint.topology.ties import Ties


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
    """What the voltages showed, with a row for each channel that has one."""

    rows: Ints
    """Those channels."""
    signals: Signals
    local: Floats
    """The voltage with the background damped."""
    drop: Floats | None
    """The part of that which the channel's own load causes, if there are power readings."""
    likeness: Floats
    """The correlation with the likest other channel on the same supply."""
    outdated: Bools
    """Whether it has no field check that holds for its latest connection."""
    silent: bool
    """Whether the voltages say nothing, so that the answer rests on the records."""

    def beside_common(self, channels: int) -> Floats:
        """The voltages less the common mode, with zeros for the rest of so many `channels`."""
        voltage, signals = np.zeros((channels, len(self.signals.times)), np.float32), self.signals
        voltage[self.rows] = Background.of_common_mode(signals.common).damped(
            signals.voltage - signals.common * signals.seen
        )
        return voltage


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
    between: Floats
    """For each transformer, the probability that its customers are between two phases."""
    three_phase: Floats
    """The probability that a channel with no voltage is the total of all three phases."""
    ties: Ties
    voiceless: Bools
    """Whether no voltage of the channel's was compared."""
    traces: Traces | None
    flows: Flows | None
    settings: Settings

    @property
    def likeness(self) -> Floats:
        """The correlation of each channel's voltage with the likest other on the same supply, or zero."""
        rows, likeness = (self.traces.rows, self.traces.likeness) if self.traces else (np.zeros(0, int), None)
        return totals(rows, likeness, len(self.supplies))

    def connections(self, supplies: Supplies, rows: Ints | slice = ALL) -> Texts:
        """The names of the phases of these `rows`, were they on these `supplies`: A, or AB, or ABC, and so on."""
        between = self.known.line_to_line[rows] | (self.between.take(supplies.transformer, mode="clip") > 0.5)
        names = np.array(CONNECTIONS, object)[supplies.phase + len(PHASES) * between]
        return np.select([self.three_phase[rows] > 0.5, self.phaseless[rows]], [THREE_PHASE, ""], names).astype(object)

    @cached_property
    def phaseless(self) -> Bools:
        """The channels with no voltage, of whose phase neither a record nor a head says anything."""
        phases = self.confidence.posterior.given(np.full(len(self.supplies), UNKNOWN))
        return self.voiceless & (np.ptp(phases, axis=1) < 0.01)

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
        # Both are also wrong if the channel is between phases, or on all three, and is not said to be; or the reverse.
        between = np.where(known.line_to_line, 1, self.between.take(own.transformer, mode="clip"))
        whole, kind = self.three_phase > 0.5, np.maximum(between, 1 - between)
        phase = np.where(whole, self.three_phase, phase * kind * (1 - self.three_phase * 2 / 3))
        both = np.where(whole, self.three_phase * transformer, both * kind * (1 - self.three_phase * 2 / 3))
        both = np.where(self.phaseless & ~lettered, transformer, both)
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
    """Start from the records, and count the voltages, then the energy balance, and then any ties."""
    voiceless = ~(readings.voltage > 0).any(axis=1) | (known.head & known.total)
    answer, traces = _by_records(known, voiceless, settings), None
    if (~voiceless & ~known.head).any() and len(np.unique(known.meter[~voiceless])) > 1:
        rows = np.flatnonzero(~voiceless)
        heard, traces = _by_voltage(
            readings.take(rows) if voiceless.any() else readings, known, rows, progress, settings
        )
        answer = answer.updated(rows, heard) if voiceless.any() else heard
        known = replace(known, verified=known.verified & ~np.isin(np.arange(len(voiceless)), rows[traces.outdated]))
    else:
        voiceless[:] = True

    def balanced(leader: Ints) -> tuple[Answer, Flows | None]:
        if "energy" in settings.without:
            return answer, None
        return by_energy(readings, answer, known, voiceless, leader, settings)

    final, flows = balanced(np.arange(known.transformers))
    ties = Ties.find(answer.supplies, known, flows, settings)
    if ties.groups and flows:
        final, flows = balanced(ties.tied if voiceless[~known.head].any() else ties.parallel)
    final = ties.applied(final, known)
    posterior = final.confidence.posterior
    supplies = _decide(final.supplies, posterior, known, settings)
    voltage = None if traces is None or (known.pair != 1).all() else traces.beside_common(len(supplies))
    return Inference(
        supplies=supplies,
        known=known,
        confidence=final.confidence,
        disputed=known.verified & (posterior.of_supplies(known.recorded) < settings.disputed),
        moves=sorted(final.moves, key=lambda move: (move.row, move.at)),
        between=between_phases(known, supplies, settings, voltage),
        three_phase=np.where(known.head, known.total, final.three_phase),
        ties=ties,
        voiceless=voiceless,
        traces=traces,
        flows=flows,
        settings=settings,
    )


def _by_records(known: Known, voiceless: Bools, settings: Settings) -> Answer:
    """What is known of each channel before any reading. One with no record is on a transformer with no name."""
    nearby = min(max(known.transformers, 2), settings.nearby)
    placed = (voiceless & ~known.head).any() and "place" not in settings.without
    posterior = Posterior.of_records(
        known, distance_odds(known, known.transformer, nearby, settings) if placed else None, settings
    )
    nameless = Supplies(np.full(len(voiceless), known.transformers), np.zeros(len(voiceless), int))
    posterior = posterior.or_else(nameless, TINY * (known.transformer == UNKNOWN))
    return Answer(posterior.likeliest(), Confidence.plain(posterior, "records"), [], 1.0 * (known.total & voiceless))


def _by_voltage(
    readings: Readings, known: Known, rows: Ints, progress: Progress, settings: Settings
) -> tuple[Answer, Traces]:
    """For these `rows` of what is `known`, which are those of the `readings`."""
    progress("Comparing voltages", 0)
    signals = prepare(readings, settings)
    # Ties are broken by position, so positions are set by the readings and not by how the ids are spelt.
    order = np.argsort(np.einsum("it,it->i", signals.voltage, signals.voltage), kind="stable")
    ordered, names = known.take(rows[order]).in_order_of_mention()
    episodes, solution, breaks = follow(signals.take(order).dithered(), ordered, settings, progress)
    told, clusters = solution.known, solution.clusters
    confidence = Confidence.of(Labelled(clusters.of, solution.supplies, True, told, settings), solution.model, breaks)
    supplies = _decide(solution.found, confidence.posterior, told, settings)
    progress("Comparing voltages", 1)

    back = np.argsort(order)
    moves = _moves(episodes, supplies, confidence.grouping, order, signals.times, settings)
    answer = Answer(supplies.take(back), confidence.take(back), moves, np.zeros(len(rows)))
    traces = Traces(
        rows=rows,
        signals=signals,
        local=episodes.joined(clusters.residual, order),
        drop=None if clusters.drop is None else episodes.joined(clusters.drop, order),
        likeness=clusters.likeness(solution.supplies)[back],
        outdated=~told.verified[back],
        silent=solution.model.silent,
    )
    return answer.renumbered(
        np.r_[names, np.arange(len(names), confidence.posterior.transformer.max() + 1), UNKNOWN]
    ), traces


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
    return [
        Move(int(row[episodes.channel[late]]), times[episodes.start[late]], supply[early], supply[late])
        for early, late in zip(before[moved], after[moved], strict=True)
    ]
