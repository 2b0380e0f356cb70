"""Identify a network in the two stages of section 4.3: first the transformers, and then each transformer's phases.

Heads and records give the clusters their names. Throughout, ``recorded`` is each channel's recorded transformer or
phase, or ``UNKNOWN``, and ``head`` marks the channels of head meters.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.papers.dctc.equations import fullest_times, interpolate
from voltprint.papers.dctc.methods import METHODS, cluster_around_heads
from voltprint.papers.dctc.settings import DCTCSettings, PaperResult, Stage
from voltprint.topology.known import Known


def assign(
    voltage: Floats,
    known: Known,
    method: str,
    *,
    transformers: int | None = None,
    settings: DCTCSettings | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> PaperResult:
    """Find each channel's transformer and phase by DCTC or one of its baselines.

    Args:
        voltage: In V, (channels, times) on a regular grid, with NaN in gaps. Every channel needs some readings.
        known: The heads, the records, and the meter that each channel belongs to.
        method: One of ``METHODS``.
        transformers: The number of clusters in the first stage. By default, as many as heads and records name.
        settings: By default, the paper's settings with every addition.
        progress: Is told what is being done, and the share of the whole work that is finished.
    """
    settings = settings or DCTCSettings()
    count = _transformer_count(known, method, transformers)
    voltage = interpolate(voltage, fullest_times(voltage, settings.max_readings))
    stages: list[Stage] = []
    finished = 0  # Every channel passes through two stages.

    def run(transformer: int | None, rows: Ints, clusters: int) -> Ints:
        """The transformer of each of ``rows`` or, given their ``transformer``, the phase."""
        nonlocal finished
        first = transformer is None

        def tell(done: float) -> None:
            if progress:
                step = "Finding transformers" if first else "Finding phases"
                progress(step, (finished + done * len(rows)) / (2 * len(voltage)))

        recorded, head = (known.transformer if first else known.phase)[rows], known.head[rows]
        anchors = choose_anchors(recorded, head, clusters)
        spare = known.transformers if first else 0
        if clusters == 1 or (method == "correlation" and anchors.max() < 1):
            labels: Ints = np.zeros(len(rows), np.int_)
            names = name_clusters(labels, 1, recorded, head, spare)
        else:
            found = cluster_around_heads(method, voltage[rows], clusters, anchors, head, settings, tell)
            tie = one_cluster_per_meter if first else one_cluster_per_channel
            labels = tie(found.membership, known.meter[rows]) if settings.tie_meters else found.labels
            if method == "correlation" or (settings.anchored and anchors.max() + 1 == clusters):
                labels = np.where(head & (anchors != UNKNOWN), anchors, labels)
            names = name_clusters(labels, found.membership.shape[1], recorded, head, spare)
            stages.append(Stage(transformer, rows, names, found))
        tell(1.0)
        finished += len(rows)
        return np.where(head & (recorded != UNKNOWN), recorded, names[labels])  # A head keeps its record.

    transformer = run(None, np.arange(len(voltage)), count)
    phase = np.empty_like(transformer)
    for group in np.unique(transformer):
        rows = np.flatnonzero(transformer == group)
        phase[rows] = run(int(group), rows, _phase_count(known.phase[rows], known.meter[rows]))
    return PaperResult(Supplies(transformer, phase), tuple(stages))


def _transformer_count(known: Known, method: str, asked: int | None) -> int:
    """K for the first stage, once it is clear that the method can work."""
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}: choose from {', '.join(METHODS)}.", ErrorCode.BAD_OPTION)
    named = len(np.unique(known.transformer[known.transformer != UNKNOWN]))
    if method == "correlation" and not named:
        raise InputError(
            "Method correlation needs head meters or recorded transformers to compare with; found none.",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    if method == "correlation" and (known.phase == UNKNOWN).all():
        raise InputError(
            "Method correlation needs head meters or recorded phases to compare with; found none.",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    if asked is None and not named:
        raise InputError(
            f"Method {method} needs the number of transformers: give it, or head meters, or records.",
            ErrorCode.BAD_OPTION,
        )
    if asked is None:
        return named
    if not 1 <= asked <= len(known.meter):
        raise InputError(
            f"The number of transformers must be from 1 to the {len(known.meter)} channels, not {asked}.",
            ErrorCode.BAD_OPTION,
        )
    if method == "correlation" and asked > named:
        raise InputError(
            f"Method correlation finds only the {named} transformers that heads or records name.", ErrorCode.BAD_OPTION
        )
    return asked


def choose_anchors(recorded: Ints, head: Bools, clusters: int) -> Ints:
    """For each row that stands for a name, a cluster numbered from 0; ``UNKNOWN`` for the others.

    A name's head stands for it, or failing that its recorded members. If there are more names than clusters, those with
    heads come first, and then those with the most members.
    """
    anchors = np.full(len(recorded), UNKNOWN)
    names, votes = _votes(recorded, head, np.zeros_like(anchors), 1)
    for cluster, name in enumerate(np.sort(names[np.argsort(-votes[0], kind="stable")[:clusters]])):
        members = recorded == name
        anchors[members & head if (members & head).any() else members] = cluster
    return anchors


def _votes(recorded: Ints, head: Bools, labels: Ints, clusters: int) -> tuple[Ints, Floats]:
    """The names in use, and each cluster's votes for each. One head channel outweighs all the records."""
    named = recorded != UNKNOWN
    names, column = np.unique(recorded[named], return_inverse=True)
    votes = np.zeros((clusters, len(names)))
    np.add.at(votes, (labels[named], column), np.where(head[named], len(recorded), 1))
    return names, votes


def name_clusters(labels: Ints, clusters: int, recorded: Ints, head: Bools, first_spare: int) -> Ints:
    """A different name for each cluster, so as to agree with the most heads and then with the most records.

    Clusters that nothing names take the unused numbers from ``first_spare`` up, the largest cluster first.
    """
    names, votes = _votes(recorded, head, labels, clusters)
    rows, columns = linear_sum_assignment(votes, maximize=True)
    backed = votes[rows, columns] > 0
    result = np.full(clusters, UNKNOWN)
    result[rows[backed]] = names[columns[backed]]
    by_size = np.argsort(-np.bincount(labels, minlength=clusters), kind="stable")
    nameless = by_size[result[by_size] == UNKNOWN]
    result[nameless] = np.setdiff1d(first_spare + np.arange(clusters), result)[: len(nameless)]
    return result


def one_cluster_per_meter(membership: Floats, meter: Ints) -> Ints:
    """Each row's cluster, with all of a meter's channels in the one that suits them best in sum."""
    totals = np.zeros((meter.max() + 1, membership.shape[1]))
    np.add.at(totals, meter, membership)
    return totals.argmax(axis=1)[meter]


def one_cluster_per_channel(membership: Floats, meter: Ints) -> Ints:
    """Each row's cluster, with a meter's channels in different ones as far as the clusters go."""
    labels = membership.argmax(axis=1)
    for shared in np.flatnonzero(np.bincount(meter) > 1):
        rows = np.flatnonzero(meter == shared)
        placed, clusters = linear_sum_assignment(membership[rows], maximize=True)
        labels[rows[placed]] = clusters
    return labels


def _phase_count(recorded: Ints, meter: Ints) -> int:
    """K for one transformer's phases. It is three, unless there are fewer channels or their records name fewer phases.

    The records count only if most of the channels have one.
    """
    named = recorded[recorded != UNKNOWN]
    count = len(np.unique(named)) if 2 * len(named) > len(recorded) else len(recorded)
    return min(max(count, int(np.bincount(meter).max())), len(PHASES))
