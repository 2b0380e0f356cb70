"""One answer for channels that each stay where they are: learn the model, raise its score, and repeat."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from voltprint.data.arrays import Floats, Ints, unit
from voltprint.data.options import Progress, silent
from voltprint.model.supply import UNKNOWN, Supplies
from voltprint.numerics.grouped import commonest, firsts, numbered
from voltprint.topology.background import Background
from voltprint.topology.clusters import Clusters, correlations_with, cut_tree, group, summarise
from voltprint.topology.evidence.heads import Heads
from voltprint.topology.evidence.impedance import SharedImpedance
from voltprint.topology.evidence.meters import Meters
from voltprint.topology.evidence.mv_phase import MvPhase
from voltprint.topology.evidence.records import Records
from voltprint.topology.evidence.transformers import Transformers
from voltprint.topology.evidence.upstream import Upstream
from voltprint.topology.evidence.voltage import Voltage
from voltprint.topology.known import Known
from voltprint.topology.score import Score, Term
from voltprint.topology.search import Neighbourhood, climb
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals

CABLES = (8, 3, 0)
"""Log odds, beyond those against any one transformer, at which linked clusters are tried as one block."""


@dataclass(frozen=True)
class Solution:
    signals: Signals
    known: Known
    background: Background
    residual: Floats
    """Each channel's voltage with the background damped."""
    clusters: Clusters
    score: Score
    near: Neighbourhood
    supplies: Supplies
    """Of the clusters."""

    def likeness(self) -> Floats:
        """Each channel's correlation with the likest cluster on its supply, or with the rest of its own."""
        cluster, supply = self.clusters.of, self.supplies.numbered()
        own, others = correlations_with(unit(self.residual), cluster)
        return np.maximum(own, np.where(supply[cluster, None] == supply, others, 0).max(axis=1))


def solve(
    signals: Signals,
    known: Known,
    settings: Settings,
    progress: Progress = silent,
    start: tuple[Supplies, Background] | None = None,
) -> Solution:
    """The labels show the background and what each kind of evidence is worth, and those in turn give better labels.

    Args:
        start: The channels' supplies and the background from an earlier solution, in place of the records.
    """
    seen = signals.seen.astype(np.float32)
    overlap = seen @ seen.T
    found, background = start or (None, Background.from_records(signals, known, settings))
    if not start and np.mean((known.transformer != UNKNOWN) & (known.phase != UNKNOWN)) < 0.5:
        clusters = _clusters(signals, overlap, known, None, background, settings)[1]
        apart = Supplies(np.arange(len(clusters)), np.zeros(len(clusters), int))
        background = Background.from_clusters(clusters.busbar, apart, clusters.of, known, settings)
    for turn in range(bool(start), settings.passes):
        progress("Comparing voltages", turn / settings.passes)
        residual, clusters = _clusters(signals, overlap, known, found, background, settings)
        cluster = clusters.of
        supplies = _start(cluster, known, found)
        score, near = _model(signals, clusters, supplies, known, found, background, settings)
        [supplies] = deque(climb(score, supplies, near), 1)
        before, found = found, supplies.take(cluster)
        if turn + 1 == settings.passes or (before and found.same_as(before).all()):
            break
        background = Background.from_clusters(clusters.busbar, supplies, cluster, known, settings)
    return Solution(signals, known, background, residual, clusters, score, near, supplies)


def _clusters(
    signals: Signals, overlap: Floats, known: Known, found: Supplies | None, background: Background, settings: Settings
) -> tuple[Floats, Clusters]:
    """The channels' voltages with the background damped, and the clusters that these show."""
    filled = background.filled(signals)
    residual = background.damped(filled) * signals.seen
    groups = group(unit(residual), overlap, known, found, settings)
    return residual, summarise(replace(signals, voltage=filled), residual, *groups, known, background)


def _start(cluster: Ints, known: Known, found: Supplies | None) -> Supplies:
    """Each cluster where most of its channels were found, or else recorded, or else on a transformer of its own."""
    if found:
        return Supplies(commonest(cluster, found.transformer), commonest(cluster, found.phase))
    weight = 1 + 2.0 * known.head
    transformer = np.where(known.transformer == UNKNOWN, known.transformers + known.meter, known.transformer)
    phase = np.where(known.phase == UNKNOWN, np.maximum(known.terminal, 0), known.phase)
    transformer = commonest(cluster, transformer, weight * (known.transformer != UNKNOWN))
    unnamed = transformer >= known.transformers
    transformer[unnamed] = known.transformers + numbered(transformer[unnamed])
    return Supplies(transformer, commonest(cluster, phase, weight * (known.phase != UNKNOWN)))


def _model(
    signals: Signals,
    clusters: Clusters,
    supplies: Supplies,
    known: Known,
    found: Supplies | None,
    background: Background,
    settings: Settings,
) -> tuple[Score, Neighbourhood]:
    """The score, with each term learnt from the present labels; and the moves that are worth trying under it."""
    searched, cluster = found is not None, clusters.of
    prior = Transformers.learn(clusters, supplies, known, searched, settings)
    records = Records.learn(cluster, known, found, prior, settings)
    heads, meters = (term.of(cluster, known, prior.nearby, settings) for term in (Heads, Meters))
    loaded = clusters.drop is not None and "impedance" not in settings.without
    weight = 1 - settings.impedance_weight * loaded
    # Before the first search, a cluster with no recorded phase has an arbitrary one, from which nothing can be learnt.
    guessed = (np.bincount(cluster, known.phase != UNKNOWN) == 0) & (not searched)
    taught = replace(supplies, transformer=numbered(supplies.transformer, np.cumsum(guessed) * guessed))
    voltage = Voltage.learn(clusters, taught, searched, prior.count, weight, settings)
    terms: dict[str, Term] = {"voltage": voltage, "records": records, "transformers": prior}
    terms["upstream"] = Upstream.learn(clusters.busbar, background, taught, settings)
    if clusters.drop is not None:
        terms["impedance"] = SharedImpedance.learn(
            clusters, clusters.drop, background, taught, searched, prior.count, settings
        )
    if known.head.any() or known.verified.any():
        terms["heads"] = heads
    if meters.ties.any():
        terms["meters"] = meters
    if (known.phase != UNKNOWN).any():
        busbar = Background.of_common_mode(signals.common).damped(clusters.busbar)
        stated = records.phases + heads.terminals + heads.checked_phases
        terms["mv_phase"] = MvPhase.learn(busbar, supplies, searched, stated, prior, settings)

    affinity = np.log(np.maximum(voltage.same_odds, voltage.other_odds)) + meters.ties
    np.fill_diagonal(affinity, -np.inf)
    named = known.transformer != UNKNOWN
    recorded = [
        commonest(cluster, np.where(rows, known.transformer, UNKNOWN), rows & named)
        for rows in (~known.head, known.head | known.verified)
    ]
    cables = cut_tree(40 - np.clip(affinity, 0, 40), [40 - np.log(prior.nearby) - odds for odds in CABLES])
    phases = cut_tree(1 - voltage.correlations.value, [0.93, 0.85])
    partitions = [*cables, *phases, recorded[0], known.meter[firsts(cluster)]]
    near = Neighbourhood(partitions, affinity, np.stack(recorded, axis=1), known.transformers, prior.nearby)
    return Score({name: term for name, term in terms.items() if name not in settings.without}), near
