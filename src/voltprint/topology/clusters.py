"""Clusters: channels so alike that they share a transformer and a phase beyond reasonable doubt.

They are what the search labels. A channel about which there is any doubt is a cluster by itself, so that the score
decides on it, and not this module.
"""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, unit
from voltprint.numerics.correlation import Correlations, cut_tree, fisher
from voltprint.numerics.grouped import best, commonest, firsts, highest, members, numbered, sums
from voltprint.topology.background import Background
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals

NEVER = -1e6
"""The likeness of two channels that cannot be in one cluster."""


@dataclass(frozen=True)
class Clusters:
    """The first five arrays have a row for each channel, and the rest for each cluster, the largest first."""

    of: Ints
    """Each channel's cluster."""
    stretch: Ints
    """Its part of that, which is no more than one cable even where the transformer is small."""
    residual: Floats
    """Its voltage with the background damped."""
    drop: Floats | None
    """The part of that which its own metered load causes, if there are power readings."""
    alike: Floats
    """Its correlation with every other channel."""
    seen: Bools
    """Whether any of the cluster's channels has a reading, at each time."""
    local: Floats
    """The cluster's voltage with the background damped, of length one."""
    busbar: Floats
    """Its voltage less the drop that its own current causes: the nearest it comes to its transformer. Not damped."""

    @staticmethod
    def find(
        signals: Signals, known: Known, background: Background, found: Supplies | None, settings: Settings
    ) -> "Clusters":
        """Group the channels by average linkage on the correlations of their local voltages.

        Args:
            signals: The whitened voltages and powers.
            known: What is on record. A few records can keep a channel out of a cluster.
            background: The shared movements, which are damped first.
            found: The channels' labels so far, if there has been a search.
            settings: The method's constants.
        """
        filled = _less_own_mean(background.filled(signals), known, background, settings)
        residual = background.damped(filled)
        residual *= signals.seen
        alike = Correlations.of(residual, signals.seen)
        cluster, stretch = _group(alike, signals.seen.shape[1], known, found, settings)
        power = signals.power * ~known.head[:, None]
        drop = _ridge_fit(residual, power.transpose(1, 0, 2)) if len(power) else None
        loads = [] if drop is None else [sums(cluster, each) for each in (drop, *power)]
        series = _series(filled, signals.seen, cluster, loads, background)
        return Clusters(cluster, stretch, residual, drop, alike.value, *series)

    def __len__(self) -> int:
        return len(self.seen)

    def likeness(self, supplies: Supplies) -> Floats:
        """Each channel's correlation with the likest other on its supply, given the clusters' `supplies`."""
        supply = supplies.numbered()[self.of]
        row, mate = members(supply, supply)
        return highest(row, self.alike[row, mate] * (row != mate), len(supply))


def _less_own_mean(voltage: Floats, known: Known, background: Background, settings: Settings) -> Floats:
    """The voltages; if most are from three-phase meters, less most of the local part that a meter's three share.

    What the background leaves of the supply, and any error in when a meter samples, is the same on all three. It would
    count three times as a link, while the differences between the phases are local whatever the kind of meter.
    """
    rows = np.flatnonzero(np.bincount(known.meter)[known.meter] == len(PHASES))
    if len(rows) > len(voltage) / 2:
        meter = numbered(known.meter[rows])
        voltage[rows] -= settings.own_mean * background.damped(sums(meter, voltage[rows]) / len(PHASES))[meter]
    return voltage


def _group(
    alike: Correlations, readings: int, known: Known, found: Supplies | None, settings: Settings
) -> tuple[Ints, Ints]:
    """Each channel's cluster and stretch, by average linkage.

    A meter's channels stay apart, and so do heads, and channels between phases from those to neutral.
    """
    likeness = alike.value.copy()
    # With few readings in common, it takes a higher correlation to be as far beyond chance.
    short = alike.share < (settings.beyond_chance / np.arctanh(settings.alike)) ** 2 / readings
    likeness[short] *= settings.alike / np.tanh(settings.beyond_chance / np.sqrt(alike.share[short] * readings))
    likeness[members(known.meter, known.meter)] = NEVER
    likeness[np.ix_(known.head, known.head)] = NEVER
    for one, other in ((known.line_to_line, ~known.line_to_line), (~known.line_to_line, known.line_to_line)):
        likeness[np.ix_(one, other)] = NEVER
    faint = np.clip(settings.faint / np.sqrt(readings), 0.04, settings.akin)
    stretch, cluster, kin, far = cut_tree(likeness, [settings.one_cable, settings.alike, settings.akin, faint])

    overruled, vouched = _against_records(cluster, numbered(cluster, stretch), known, settings)
    close = np.zeros(len(cluster), bool)
    if found:
        rows = np.flatnonzero(~vouched)
        lead = _lead_over_rival(alike.value, rows, cluster, commonest(cluster, found.numbered()))
        close[rows] = lead * np.sqrt(np.diag(alike.share)[rows] ** 0.5 * readings) < settings.beyond_chance
    cluster = numbered(cluster, np.where(overruled | close, np.arange(len(cluster)), -1))

    # Clusters that are only akin are joined if they have the record that most of their kin have.
    booked = known.recorded.commonest(cluster).take(cluster)
    if found:
        booked = replace(booked, phase=booked.filled_from(found.commonest(cluster).take(cluster)).phase)
    whole = (booked.transformer != UNKNOWN) & (booked.phase != UNKNOWN)
    joins = whole & booked.same_as(booked.commonest(kin).take(kin)) & ~close & ~overruled
    cluster = numbered(kin, np.where(joins, -1, cluster))
    # So are lone channels that are only faintly alike, if they are many and no record speaks against it.
    joins = (
        (np.bincount(cluster)[cluster] == 1) & known.agrees_with(booked.commonest(far).take(far)) & ~close & ~overruled
    )
    joins &= ~known.head & ~known.verified & (np.bincount(far, joins)[far] >= settings.many)
    cluster = numbered(far, np.where(joins, -1, cluster))

    first = firsts(cluster)
    cluster = np.argsort(np.lexsort((first, known.meter[first], -np.bincount(cluster))))[cluster]
    return cluster, numbered(cluster, stretch)


def _against_records(cluster: Ints, stretch: Ints, known: Known, settings: Settings) -> tuple[Bools, Bools]:
    """The channels that their cluster may not carry along; and those whose whole record agrees with their cluster's.

    Only a crowd may carry a channel against its record, and not if most of a stretch has that record too. None
    may carry a head or a field check.
    """
    overruled, vouched = np.zeros(len(cluster), bool), np.ones(len(cluster), bool)
    for record in (known.transformer, known.phase):
        same = numbered(cluster, record)
        votes = np.bincount(same, record != UNKNOWN)[same]
        leader = best(cluster, votes)[cluster]
        vouched &= (record == record[leader]) & (record != UNKNOWN)
        differs = (record != record[leader]) & (record != UNKNOWN)
        nearest = numbered(stretch, record)
        backed = 2 * np.bincount(nearest)[nearest] > np.maximum(np.bincount(stretch)[stretch], 3)
        overruled |= differs & ((votes[leader] < settings.crowd * votes) | backed | known.head | known.verified)
    return overruled, vouched


def _lead_over_rival(alike: Floats, rows: Ints, cluster: Ints, supply: Ints) -> Floats:
    """By how much some channels follow the rest of their cluster better than any cluster on another `supply`, in z."""
    total, own = sums(cluster, alike), cluster[rows]
    energy = np.bincount(cluster, total[cluster, np.arange(len(cluster))])
    mates = total[own, rows] - alike[rows, rows]
    mates /= np.sqrt(np.maximum(energy[own] - 2 * mates - alike[rows, rows], 1e-4))
    others = total[:, rows] / np.sqrt(np.maximum(energy, 1e-4))[:, None] * (supply[:, None] != supply[own])
    return fisher(mates) - fisher(others.max(axis=0))


def _series(
    voltage: Floats, seen: Bools, cluster: Ints, loads: list[Floats], background: Background
) -> tuple[Bools, Floats, Floats]:
    """Each cluster's ``seen``, ``local`` and ``busbar``, from the channels' voltages with their gaps filled.

    Differences between a cluster's channels, like its `loads`, show its own current and nothing from upstream. Taking
    their fit out of its mean voltage leaves the voltage above its cable.
    """
    count, size = sums(cluster, seen.astype(np.float32)), np.bincount(cluster)
    heard = count > 0
    # Where none of its channels has a reading, what stands in for them keeps the series whole.
    mean = sums(cluster, voltage * (seen | ~heard[cluster])) / np.where(heard, count, size[:, None].astype(np.float32))
    damped = background.damped(mean) * heard
    local, busbar = unit(damped), mean.copy()
    for channels in np.unique(size):
        own = np.flatnonzero(size == channels)
        rows = members(cluster, own)[1].reshape(len(own), channels)[:, : channels * (channels > 1)]
        currents = (voltage[rows] - mean[own, None]) * seen[rows]
        if channels > 1:
            busbar[own] -= _ridge_fit(damped[own], currents)
            local[own] = unit(local[own] + unit(background.damped(busbar[own]) * heard[own]))
        if loads:
            busbar[own] = mean[own] - _ridge_fit(damped[own], np.hstack([currents, *(x[own, None] for x in loads)]))
    return heard, local, busbar


def _ridge_fit(target: Floats, regressors: Floats) -> Floats:
    """The fit of each row of `target` (rows, times) on its own `regressors` (rows, regressors, times)."""
    gram = (regressors @ regressors.transpose(0, 2, 1)).astype(float)
    diagonal = np.arange(gram.shape[1])
    gram[:, diagonal, diagonal] = gram[:, diagonal, diagonal] * (1.01 + 2 * len(diagonal) / target.shape[1]) + TINY
    weights = np.linalg.solve(gram, regressors @ target[..., None]).astype(np.float32)
    return (weights.transpose(0, 2, 1) @ regressors)[:, 0]
