"""The default method from end to end: count each kind of evidence in turn, and say how sure the answer is."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voltprint.model.options import Progress, silent
from voltprint.model.readings import Readings
from voltprint.model.supply import CONNECTIONS, PHASES, THREE_PHASE, UNKNOWN, Supplies
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, Texts, on_one_thread
from voltprint.numerics.grouped import commonest, numbered, totals
from voltprint.topology.by_energy import Flows, by_energy
from voltprint.topology.by_voltage import Traces, by_voltage
from voltprint.topology.changes import Move
from voltprint.topology.confidence import Answer, Confidence, Posterior, decide
from voltprint.topology.evidence.place import distance_odds
from voltprint.topology.known import Known
from voltprint.topology.settings import SETTINGS, Settings
from voltprint.topology.signals import ALL
from voltprint.topology.systems import Systems, has_both_systems, has_three_wire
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
    no_voltage: Bools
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
        return self.no_voltage & (np.ptp(phases, axis=1) < 0.01)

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
    """Find each channel's supply: start from the records, then count the voltages, the energy balance and any ties.

    The answer is the labelling z with the highest score

        S(z) = Σ over transformers Σ over terms  term(its clusters, their phases, its name)

    which is its log probability up to a constant. Each term is a module of ``evidence``.

    Args:
        readings: The usable channels, cleaned. Voltages are in volts, and powers in kW and kvar.
        known: What is on record for each of them.
        progress: Called with each step's name and the share of it that is done.
        settings: The method's constants.
    """
    settings = settings.for_three_wire() if has_three_wire(known) else settings
    no_voltage = ~(readings.voltage > 0).any(axis=1) | (known.head & known.total)
    answer, traces = _by_records(known, no_voltage, settings), None
    if (~no_voltage & ~known.head).any() and len(np.unique(known.meter[~no_voltage])) > 1:
        rows = np.flatnonzero(~no_voltage)
        heard, traces = by_voltage(
            readings.take(rows) if no_voltage.any() else readings, known, rows, progress, settings
        )
        answer = answer.updated(rows, heard) if no_voltage.any() else heard
        known = replace(known, verified=known.verified & ~np.isin(np.arange(len(no_voltage)), rows[traces.outdated]))
    else:
        no_voltage[:] = True

    final, flows = by_energy(readings, answer, known, no_voltage, settings)
    if (ties := Ties.find(answer, known, traces, flows, settings)).groups:
        pooled = no_voltage & ~known.head & bool(flows)
        if pooled.any():
            rows = np.flatnonzero(pooled)
            together, flows = by_energy(readings, *ties.merged(answer, known), no_voltage, settings)
            final = replace(answer.updated(rows, together.take(rows)), moves=together.moves)
        final = ties.applied(final, known, pooled)
    posterior = final.confidence.posterior
    supplies, voltage, rows = decide(final.supplies, posterior, known, settings), None, np.zeros(len(no_voltage), int)
    if traces and has_both_systems(known):
        voltage, rows[traces.rows] = np.pad(traces.less_common(traces.busbar), ((1, 0), (0, 0))), 1 + traces.cluster
    return Inference(
        supplies=supplies,
        known=known,
        confidence=final.confidence,
        disputed=known.verified & (posterior.of_supplies(known.recorded) < settings.disputed),
        moves=sorted(final.moves, key=lambda move: (move.row, move.at)),
        between=Systems.find(known, supplies, settings, voltage, rows).between,
        three_phase=np.where(known.head, known.total, final.three_phase),
        ties=ties,
        no_voltage=no_voltage,
        traces=traces,
        flows=flows,
        settings=settings,
    )


def _by_records(known: Known, no_voltage: Bools, settings: Settings) -> Answer:
    """What is known of each channel before any reading. One with no record is on a transformer with no name."""
    nearby = min(max(known.transformers, 2), settings.nearby)
    placed = (no_voltage & ~known.head).any() and "place" not in settings.without
    posterior = Posterior.of_records(
        known, distance_odds(known, known.transformer, nearby, settings) if placed else None, settings
    )
    nameless = Supplies(np.full(len(no_voltage), known.transformers), np.zeros(len(no_voltage), int))
    posterior = posterior.or_else(nameless, TINY * (known.transformer == UNKNOWN))
    return Answer(posterior.likeliest(), Confidence.plain(posterior, "records"), [], 1.0 * (known.total & no_voltage))
