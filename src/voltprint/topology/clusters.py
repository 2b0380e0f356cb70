"""Clusters: channels so alike that they share a cable and a phase beyond reasonable doubt.

They are what the search labels. A channel about which there is any doubt is a cluster by itself, so that the score
decides on it, and not this module.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from voltprint.data.arrays import TINY, Floats, Ints, unit
from voltprint.model.supply import UNKNOWN, Supplies
from voltprint.numerics.grouped import best, commonest, members, numbered, sums
from voltprint.topology.background import Background
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals


@dataclass(frozen=True)
class Clusters:
    """Each array but ``of`` has a row for each cluster, the largest first, and a column for each time."""

    of: Ints
    """Each channel's cluster."""
    stretch: Ints
    """Each channel's part of that, which is no more than one cable even where the transformer is small."""
    seen: Floats
    """One where any of its channels has a reading, else zero."""
    local: Floats
    """Its voltage with the background damped, of length one."""
    busbar: Floats
    """Its voltage less the drop that its own current causes: the nearest it comes to its transformer. Not damped."""
    drop: Floats | None
    """For each channel, the drop that its own metered load causes, if there are power readings."""

    def __len__(self) -> int:
        return len(self.seen)


def cut_tree(distance: Floats, heights: list[float]) -> list[Ints]:
    """The groups, numbered from 0, that average linkage has formed at each height."""
    if len(distance) < 2:
        return [np.zeros(len(distance), int) for _ in heights]
    tree = linkage(np.maximum(squareform(distance, checks=False), 0), "average")
    return [fcluster(tree, height, "distance") - 1 for height in heights]


def group(
    residual: Floats, overlap: Floats, known: Known, found: Supplies | None, settings: Settings
) -> tuple[Ints, Ints]:
    """Each channel's cluster and stretch.

    Args:
        residual: The channels' voltages with the background damped, of length one.
        overlap: The number of times that each two channels share.
    """
    count = np.sqrt(np.diag(overlap))
    shared = np.maximum(overlap, 1)
    correlation = np.minimum(residual @ residual.T * np.outer(count, count) / shared, 1)
    needed = np.maximum(np.tanh(settings.beyond_chance / np.sqrt(shared)), settings.alike)
    distance = 2 - correlation / needed
    distance[(known.meter[:, None] == known.meter) | (known.head[:, None] & known.head)] = 1e6
    levels = np.array([settings.one_cable, settings.alike, settings.akin])
    stretch, cluster, kin = cut_tree(distance, list(2 - levels / settings.alike))

    # Only a crowd may carry a channel along against its record, or with no record, and only if no rival comes close.
    alone, dissent, vouched = np.arange(len(cluster)), np.zeros(len(cluster), bool), np.ones(len(cluster), bool)
    for record in (known.transformer, known.phase):
        same = numbered(cluster, record)
        votes = np.bincount(same, record != UNKNOWN)[same]
        leader = best(cluster, votes)[cluster]
        vouched &= (record == record[leader]) & (record != UNKNOWN)
        differs = (record != record[leader]) & (record != UNKNOWN)
        dissent |= differs & ((votes[leader] < settings.crowd * votes) | known.head | known.verified)
    if found:
        supply, (own, others) = commonest(cluster, found.numbered()), correlations_with(residual, cluster)
        rival = np.where(supply[cluster, None] == supply, 0, others).max(axis=1)
        close = ~vouched & (np.arctanh(own) - np.arctanh(rival) < settings.beyond_chance / np.maximum(count, 1))
    else:
        close = np.zeros(len(cluster), bool)
    cluster = numbered(cluster, np.where(dissent | close, alone, -1))

    # Clusters that are only akin are joined if their records agree too.
    transformer, phase = (commonest(cluster, record, record != UNKNOWN) for record in (known.transformer, known.phase))
    if found:
        phase = np.where(phase == UNKNOWN, commonest(cluster, found.phase), phase)
    apart = (transformer == UNKNOWN) | (phase == UNKNOWN) | (np.bincount(cluster, close) > 0)
    keys = (transformer, phase, np.where(apart, np.arange(len(apart)), -1))
    cluster = _largest_first(numbered(kin, *(key[cluster] for key in keys)))
    return cluster, numbered(cluster, stretch)


def correlations_with(residual: Floats, cluster: Ints) -> tuple[Floats, Floats]:
    """Each channel's correlation with the rest of its own cluster; and with each cluster, which is zero for its own."""
    total, rows = sums(cluster, residual), np.arange(len(cluster))
    product, energy = residual @ total.T, np.einsum("ct,ct->c", total, total)
    own = product[rows, cluster]
    own = (own - 1) / np.sqrt(np.maximum(energy[cluster] - 2 * own + 1, 1e-4)) * (np.bincount(cluster)[cluster] > 1)
    product[rows, cluster] = 0
    return np.clip(own, 0, 0.999), np.clip(product / np.sqrt(energy + np.float32(TINY)), 0, 0.999)


def _largest_first(cluster: Ints) -> Ints:
    first = np.unique(cluster, return_index=True)[1]
    return np.argsort(np.lexsort((first, -np.bincount(cluster))))[cluster]


def summarise(
    signals: Signals, residual: Floats, cluster: Ints, stretch: Ints, known: Known, background: Background
) -> Clusters:
    """The series of each cluster, from `signals` whose gaps have been filled.

    Differences between a cluster's channels, like its customers' power, show its own current and nothing from upstream.
    Taking their fit out of its mean voltage leaves the voltage above its cable.
    """
    count = sums(cluster, signals.seen.astype(np.float32))
    seen, size = np.minimum(count, 1), np.bincount(cluster)
    # Where none of its channels has a reading, what stands in for them keeps the series whole.
    counted = signals.seen | (count == 0)[cluster]
    mean = sums(cluster, signals.voltage * counted) / np.where(count > 0, count, size[:, None]).astype(np.float32)
    damped = background.damped(mean) * seen
    drop, loads = None, np.zeros((len(size), 0, mean.shape[1]), np.float32)
    if signals.power.size:
        power = signals.power * ~known.head[:, None]
        drop = _ridge_fit(residual, power.transpose(1, 0, 2))
        loads = np.stack([sums(cluster, each) for each in (drop, *power)], axis=1)
    root, busbar = mean.copy(), mean.copy()
    for channels in np.unique(size):
        own = np.flatnonzero(size == channels)
        rows = members(cluster, own)[1].reshape(len(own), channels)[:, : channels * (channels > 1)]
        currents = (signals.voltage[rows] - mean[own, None]) * signals.seen[rows]
        root[own] = busbar[own] = mean[own] - _ridge_fit(damped[own], currents)
        if drop is not None:
            busbar[own] = mean[own] - _ridge_fit(damped[own], np.hstack([currents, loads[own]]))
    return Clusters(cluster, stretch, seen, unit(unit(damped) + unit(background.damped(root) * seen)), busbar, drop)


def _ridge_fit(target: Floats, regressors: Floats) -> Floats:
    """The fit of each row of `target` (rows, times) on its own `regressors` (rows, regressors, times)."""
    gram = (regressors @ regressors.transpose(0, 2, 1)).astype(float)
    diagonal = np.arange(gram.shape[1])
    gram[:, diagonal, diagonal] = gram[:, diagonal, diagonal] * (1.01 + 2 * len(diagonal) / target.shape[1]) + TINY
    weights = np.linalg.solve(gram, regressors @ target[..., None]).astype(np.float32)
    return (weights.transpose(0, 2, 1) @ regressors)[:, 0]
