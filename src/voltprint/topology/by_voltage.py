"""Place the channels that have a voltage: whiten, solve, follow the moves, and weigh the answer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from voltprint.model.options import Progress
from voltprint.model.readings import Readings
from voltprint.model.supply import UNKNOWN, Supplies
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.topology.background import Background
from voltprint.topology.changes import Episodes, Move, follow
from voltprint.topology.confidence import Answer, Confidence, Posterior, decide
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals, prepare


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
    cluster: Ints
    busbar: Floats
    """Each channel's cluster, and each cluster's voltage above its own cable."""
    likeness: Floats
    """The correlation with the likest other channel on the same supply."""
    outdated: Bools
    """Whether it has no field check that holds for its latest connection."""
    silent: bool
    """Whether the voltages say nothing, so that the answer rests on the records."""

    def less_common(self, series: Floats) -> Floats:
        """Whitened `series` without the voltage that all channels share."""
        return Background.of_common_mode(self.signals.common).damped(series)


def by_voltage(
    readings: Readings, known: Known, rows: Ints, progress: Progress, settings: Settings
) -> tuple[Answer, Traces]:
    """Place channels by their voltages, and date their moves.

    Args:
        readings: The channels that have a voltage, in volts, with their power in kW and kvar if there is any.
        known: What is on record for all the channels of the run.
        rows: Which of those the `readings` hold.
        progress: Called with the share of the work that is done.
        settings: The method's constants.

    Returns:
        The answer for each of the `rows`, and the series that it was worked out from.
    """
    progress("Comparing voltages", 0)
    signals = prepare(readings, settings)
    # Ties are broken by position, so positions are set by the readings and not by how the ids are spelt.
    order = np.argsort(np.einsum("it,it->i", signals.voltage, signals.voltage), kind="stable")
    ordered, names = known.take(rows[order]).in_order_of_mention()
    episodes, solution, breaks = follow(signals.take(order).dithered(), ordered, settings, progress)
    told, clusters = solution.known, solution.clusters
    confidence = Confidence.of(Labelled(clusters.of, solution.supplies, True, told, settings), solution.model, breaks)
    supplies = decide(solution.found, confidence.posterior, told, settings)
    progress("Comparing voltages", 1)

    back = np.argsort(order)
    moves = _moves(episodes, supplies, confidence.grouping, order, signals.times, settings)
    answer = Answer(supplies.take(back), confidence.take(back), moves, np.zeros(len(rows)))
    traces = Traces(
        rows=rows,
        signals=signals,
        local=episodes.joined(clusters.residual, order),
        drop=None if clusters.drop is None else episodes.joined(clusters.drop, order),
        cluster=clusters.of[back],
        busbar=clusters.busbar,
        likeness=clusters.likeness(solution.supplies)[back],
        outdated=~told.verified[back],
        silent=solution.model.silent,
    )
    return answer.renumbered(
        np.r_[names, np.arange(len(names), confidence.posterior.transformer.max() + 1), UNKNOWN]
    ), traces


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
