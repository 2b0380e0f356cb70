"""One answer for channels that each stay where they are: learn the model, raise its score, and repeat."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from voltprint.model.options import Progress, silent
from voltprint.model.supply import UNKNOWN, Supplies
from voltprint.numerics.arrays import Floats, Ints
from voltprint.numerics.correlation import cut_tree
from voltprint.numerics.grouped import commonest, firsts, numbered
from voltprint.topology.background import Background
from voltprint.topology.clusters import Clusters
from voltprint.topology.evidence.heads import Heads, OneHead
from voltprint.topology.evidence.impedance import SharedImpedance
from voltprint.topology.evidence.labelled import Labelled, Observed
from voltprint.topology.evidence.meters import Meters
from voltprint.topology.evidence.mv_phase import MvPhase
from voltprint.topology.evidence.outages import Outages
from voltprint.topology.evidence.place import Place
from voltprint.topology.evidence.records import Records
from voltprint.topology.evidence.transformers import Ratings, Transformers
from voltprint.topology.evidence.upstream import Upstream
from voltprint.topology.evidence.voltage import LineToLine, Voltage
from voltprint.topology.known import Known
from voltprint.topology.score import Score, Term
from voltprint.topology.search import Neighbourhood, climb
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals


@dataclass(frozen=True)
class Model:
    """The score as it was learnt from one set of labels, and the moves that are worth trying under it."""

    score: Score
    near: Neighbourhood
    silent: bool
    """Whether the voltages show no link even between customers who are recorded together, and so count for nothing."""

    @staticmethod
    def learn(labelled: Observed) -> "Model":
        """The score, with each term learnt from the present labels; and the moves that are worth trying under it."""
        without, known = labelled.settings.without, labelled.known
        impedance = None if "impedance" in without else SharedImpedance.learn(labelled)
        voltage = Voltage.learn(labelled, 1 - impedance.weight if impedance else 1)
        prior, heads, meters = Transformers.learn(labelled), Heads.learn(labelled), Meters.learn(labelled)
        # A record that names a pair says nothing of which phase a channel to neutral is on, nor the reverse.
        fits = (known.pair == UNKNOWN) | (known.pair == labelled.between[labelled.cluster])
        records = Records.learn(
            replace(labelled, known=replace(known, phase=np.where(fits, known.phase, UNKNOWN))), prior
        )
        line = LineToLine.learn(labelled, voltage.same)
        place = None if "place" in without else Place.learn(labelled)
        stated = records.phases + heads.terminals + heads.checked_phases if heads else records.phases
        terms: dict[str, Term | None] = {
            "voltage": voltage,
            "line_to_line": line,
            "impedance": impedance,
            "upstream": Upstream.learn(labelled),
            "mv_phase": None if "mv_phase" in without else MvPhase.learn(labelled, prior, stated),
            "outages": Outages.learn(labelled),
            "place": place,
            "ratings": Ratings.learn(labelled),
            "records": records,
            "heads": heads,
            "meters": meters,
            "transformers": prior,
        }
        without |= {"voltage", "line_to_line", "upstream"} if voltage.same.silent else set()
        score = Score({name: term for name, term in terms.items() if term and name not in without})
        affinity = np.maximum(voltage.affinity(), line.affinity()) if line else voltage.affinity()
        near = _neighbourhood(labelled, affinity + meters.ties if meters else affinity, voltage.same.found.value)
        near = replace(near, recorded=np.c_[near.recorded, place.nearest(3)]) if place else near
        return Model(score, near, voltage.same.silent)

    @staticmethod
    def of_records(labelled: Labelled) -> "Model":
        """The terms that name clusters, for clusters that have no voltage."""
        prior, meters = Transformers.learn(labelled), Meters.learn(labelled)
        terms = {"records": Records.learn(labelled, prior), "heads": Heads.learn(labelled), "meters": meters}
        ties = meters.ties if meters else np.zeros((len(labelled.supplies),) * 2)
        score = Score(
            {name: term for name, term in terms.items() if term}
            | {"transformers": prior, "one_head": OneHead.learn(labelled)}
        )
        return Model(score, _neighbourhood(labelled, ties, np.zeros_like(ties)), False)


@dataclass(frozen=True)
class Solution:
    """The labels of channels that each stay where they are, with all that they were found from."""

    signals: Signals
    known: Known
    background: Background
    clusters: Clusters
    model: Model
    supplies: Supplies
    """Of the clusters."""

    @property
    def found(self) -> Supplies:
        """Of the channels."""
        return self.supplies.take(self.clusters.of)


def label_channels(
    signals: Signals,
    known: Known,
    settings: Settings,
    progress: Progress = silent,
    start: tuple[Supplies, Background] | None = None,
) -> Solution:
    """Learn the model from the labels and search for better labels, in turn, until they settle.

    Args:
        signals: The whitened voltages and powers.
        known: What is on record.
        settings: The method's constants.
        progress: Called with the share of the passes that is done.
        start: The channels' supplies and the background from an earlier solution, in place of the records.
    """
    found, background = start or (None, _first_background(signals, known, settings))
    for turn in range(min(bool(start), settings.passes - 1), settings.passes):
        progress("Comparing voltages", turn / settings.passes)
        clusters = Clusters.find(signals, known, background, found, settings)
        first = found.commonest(clusters.of) if found else _as_recorded(clusters.of, known)
        labelled = Observed(clusters.of, first, bool(found), known, settings, clusters, background, signals)
        model = Model.learn(labelled)
        [supplies] = deque(climb(model.score, first, model.near), 1)
        solution = Solution(signals, known, background, clusters, model, supplies)
        if turn + 1 == settings.passes or (found and np.mean(~solution.found.same_as(found)) <= settings.settled):
            break
        found, supplies = solution.found, supplies.beside_neutral(labelled.line_to_line)
        background = Background.from_clusters(clusters.busbar, supplies, known.crowds(clusters.of), settings)
    return solution


def _first_background(signals: Signals, known: Known, settings: Settings) -> Background:
    """From the records; or, if most lack a transformer or a phase, as if every cluster were on a transformer alone.

    That damps too much, but a supply that is left in pieces is joined later, and two that are joined stay so.
    """
    background, named = Background.from_records(signals, known, settings), known.transformer != UNKNOWN
    if np.mean(named & (known.phase != UNKNOWN)) >= 0.5:
        return background
    # Where records will hold a transformer's pieces together, and no meters keep its phases apart, finer ones do.
    fine = replace(settings, alike=settings.first_alike, akin=settings.first_alike)
    clusters = Clusters.find(
        signals, known, background, None, fine if np.mean(named & (known.share_of_meter == 1)) >= 0.5 else settings
    )
    apart = Supplies(np.arange(len(clusters)), np.zeros(len(clusters), int))
    return Background.from_clusters(clusters.busbar, apart, known.crowds(clusters.of), settings)


def _as_recorded(cluster: Ints, known: Known) -> Supplies:
    """Each cluster where most of its records put it, or else on a transformer of its own."""
    weight = 1 + 2.0 * known.head
    transformer = np.where(known.transformer == UNKNOWN, known.transformers + known.meter, known.transformer)
    phase = np.where(known.phase == UNKNOWN, np.maximum(known.terminal, 0), known.phase)
    transformer = commonest(cluster, transformer, weight * (known.transformer != UNKNOWN))
    unnamed = transformer >= known.transformers
    transformer[unnamed] = known.transformers + numbered(transformer[unnamed])
    return Supplies(transformer, commonest(cluster, phase, weight * (known.phase != UNKNOWN)))


def _neighbourhood(labelled: Labelled, affinity: Floats, alike: Floats) -> Neighbourhood:
    """Clusters move together if they are linked, are `alike` in sign too, are recorded together, or share a meter."""
    known, cluster, settings = labelled.known, labelled.cluster, labelled.settings
    cables = cut_tree(np.maximum(affinity, 0), [np.log(labelled.nearby) + odds for odds in settings.block_odds])
    phases = cut_tree(alike, list(settings.block_correlations))
    recorded = [
        commonest(cluster, np.where(rows, known.transformer, UNKNOWN), rows & (known.transformer != UNKNOWN))
        for rows in (~known.head, known.head | known.verified)
    ]
    chains = [connected_components(affinity > np.log(labelled.nearby) + odds)[1] for odds in settings.chain_odds]
    partitions = [*cables, *chains, *phases, recorded[0], known.meter[firsts(cluster)]]
    partitions += [labelled.line_to_line.astype(int)] * bool(labelled.line_to_line.any())
    return Neighbourhood(partitions, affinity, np.stack(recorded, axis=1), known.transformers, labelled.nearby)
