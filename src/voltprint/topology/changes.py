"""Changes of connection: the moments at which a meter, or a whole cable, leaves the company that it kept.

A break is only a suspicion. The periods on either side are labelled apart, and it is a move if their labels differ.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from voltprint.data.arrays import TINY, Bools, Floats, Ints, median, unit
from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.grouped import commonest, firsts, numbered, sums
from voltprint.topology.clusters import cut_tree
from voltprint.topology.evidence.links import fisher
from voltprint.topology.evidence.meters import shared_meters
from voltprint.topology.search import Blocks
from voltprint.topology.settings import Settings
from voltprint.topology.solution import Solution

SPANS = 24
SHORT = np.array([6, 9, 14, 20, 30])
"""Breaks are also looked for this many readings from either end."""
FEWEST_READINGS = 90
"""In a shorter record, none is looked for."""


@dataclass(frozen=True)
class Breaks:
    """For each channel."""

    step: Ints
    """The first step after its break, or zero."""
    transfer: Bools
    """Whether its whole cable broke, after which all the cable's records are stale together."""
    unsettled: Floats
    """The probability that its cable has been transferred although no break is clear enough to date."""


def find_breaks(solution: Solution, settings: Settings) -> Breaks:
    count = len(solution.residual)
    if len(solution.signals.times) < FEWEST_READINGS:
        return Breaks(np.zeros(count, int), np.zeros(count, bool), np.zeros(count))
    known, seen, found = solution.known, solution.signals.seen, solution.supplies.take(solution.clusters.of)
    series = _squashed(solution.residual, seen)
    own = _of_meters(series, solution, settings)
    cables = Cables.of(series, solution)
    shared, unsettled = _of_cables(cables, found.take(firsts(cables.of_channel)), settings)
    # A cable that was linked with two transformers in turn may have drawn them together, or been left with neither.
    booked = commonest(cables.of_channel, known.transformer, known.transformer != UNKNOWN)
    found = found.take(firsts(cables.of_channel))
    booked = Supplies(np.where(booked == UNKNOWN, found.transformer, booked), found.phase)
    if np.any(~booked.same_as(found) & (np.bincount(cables.of_channel) > 1)):
        shared = np.where(shared > 0, shared, _of_cables(cables, booked, settings)[0])
    shared, unsettled = (part[cables.of_channel] * ~known.head for part in (shared, unsettled))
    return Breaks(np.where(own > 0, own, shared), (own == 0) & (shared > 0), unsettled)


@dataclass(frozen=True)
class Cables:
    """Stretches of one phase of one cable, which are finer than clusters; and the ways in which they may make cables."""

    of_channel: Ints
    series: Floats
    partitions: list[Ints]

    @staticmethod
    def of(series: Floats, solution: Solution) -> "Cables":
        stretch = solution.clusters.stretch
        total, first = unit(sums(stretch, series)), firsts(stretch)
        phase, alike = solution.supplies.phase[solution.clusters.of[first]], total @ total.T
        # The phases of one cable move against each other through its neutral, or share a meter.
        alike = np.where(phase[:, None] == phase, alike, 0.2 - alike + (shared_meters(stretch, solution.known) > 0))
        return Cables(stretch, total, cut_tree(1 - alike, [0.5, 0.62, 0.74]))


def _of_meters(series: Floats, solution: Solution, settings: Settings) -> Ints:
    """Channels whose correlation with their own company falls at some moment, while that with another supply rises."""
    known, seen, cluster = solution.known, solution.signals.seen, solution.clusters.of
    supply = solution.supplies.numbered()
    totals = sums(cluster, series)
    company = _company(series, totals, solution) * seen
    moments, fall = _falls(series, company, None, settings)
    # A record that is overruled may be newer than nearly all the readings, so a little evidence for it is enough.
    overruled = ~known.agrees_with(solution.supplies.take(cluster)) & ~known.head
    needed = np.where(overruled[:, None] & (np.arange(2) == 1), settings.recent_break, settings.clear_break)
    steps = np.zeros(len(series), int)
    for row, late in zip(*np.nonzero(fall.max(axis=2) > needed), strict=True):
        moment, clear = moments[fall[row, late].argmax()], fall[row, late].max()
        rise = _rises(series[[row]], seen[[row]], totals, moment, late)[0] * (supply != supply[cluster[row]])
        if clear < settings.clear_break:
            rise *= known.recorded.take(np.full(len(supply), row)).allows(solution.supplies)
        if rise.max() > needed[row, late] or clear > 2 * settings.clear_break:
            cost = _cost_of_waiting(series[row], seen[row], [company[row], totals[rise.argmax()]], moment, late)
            steps[(known.meter == known.meter[row]) & (steps == 0)] = _cheapest(cost, seen[row])
    return steps


def _company(series: Floats, totals: Floats, solution: Solution) -> Floats:
    """For each channel, the rest of its cluster; or if it is alone, the likest cluster on its supply, if any."""
    cluster, supply = solution.clusters.of, solution.supplies.numbered()
    size = np.bincount(cluster)
    company = (totals[cluster] - series) * (size[cluster] > 1)[:, None]
    alone = np.flatnonzero((size[cluster] == 1) & (np.bincount(supply)[supply[cluster]] > 1))
    alike = np.where(supply[cluster[alone], None] == supply, solution.near.affinity[cluster[alone]], -np.inf)
    company[alone] = totals[alike.argmax(axis=1)]
    return company


def _of_cables(cables: Cables, supplies: Supplies, settings: Settings) -> tuple[Ints, Floats]:
    """For each cluster, the step of its cable's break, and the probability of a late one that is too faint to date.

    A transferred cable's customers stay as alike as ever. Only its weak link with the rest of a transformer falls, and
    that with another transformer rises. Both are pooled over its phases.
    """
    series, seen, supply = cables.series, cables.series != 0, supplies.numbered()
    steps, unsettled = np.zeros(len(supplies), int), np.zeros(len(supplies))
    blocks = Blocks.of(supplies, cables.partitions)
    block, cluster = blocks.clusters(supplies, np.arange(len(blocks.source)))
    part = numbered(block, supplies.phase[cluster])
    kept = np.bincount(part)[part] < np.bincount(supply)[supply[cluster]]
    if not kept.any():
        return steps, unsettled
    totals, first = sums(supply, series), firsts(supply)
    part = numbered(part[kept])
    lead = np.flatnonzero(kept)[firsts(part)]
    own = sums(part, series, rows=cluster[kept])
    company = (totals[supply[cluster[lead]]] - own) * (own != 0)
    owner = numbered(block[lead])
    moments, fall = _falls(unit(own), unit(company), owner, settings)
    fall[..., (moments < SHORT[-1]) | (moments > series.shape[1] - SHORT[-1])] = 0

    suspects = []
    for number, late in zip(*np.nonzero(fall.max(axis=2) > settings.faint_break), strict=True):
        moment, rows = moments[fall[number, late].argmax()], np.flatnonzero(owner == number)
        rise = np.zeros((len(rows), supplies.transformer.max() + 1, len(PHASES)))
        rise[:, supplies.transformer[first], supplies.phase[first]] = _rises(
            own[rows], own[rows] != 0, totals, moment, late
        )
        rise[:, blocks.source[block[lead[rows[0]]]]] = 0
        phase = supplies.phase[cluster[lead[rows]]]
        pooled = sum(rise[k][:, ORDERS[:, phase[k]]] for k in range(len(rows))) / np.sqrt(len(rows))
        target, order = np.unravel_index(np.argmax(pooled), np.shape(pooled))
        lost, gained = fall[number, late].max(), np.max(pooled)
        # Those who stayed lose a link too, but gain none.
        clear = (min(lost, 2 * gained) + min(gained, 2 * lost)) / np.sqrt(2)
        suspects.append((-clear, -lost, number, late, moment, target, order))
    involved = set[int]()
    for clear, lost, number, late, moment, target, order in sorted(suspects):
        rows = np.flatnonzero(owner == number)
        inside = cluster[block == block[lead[rows[0]]]]
        if (ends := {int(supplies.transformer[inside[0]]), int(target)}) & involved:
            continue
        if -clear < settings.clear_transfer:
            unsettled[inside] = np.maximum(
                unsettled[inside], late * expit(max(clear**2, lost**2) / 2 + np.log(settings.unseen_move))
            )
            continue
        involved |= ends
        cost = np.zeros(series.shape[1])
        for row in rows:
            joined = (supplies.transformer == target) & (
                supplies.phase == ORDERS[order, supplies.phase[cluster[lead[row]]]]
            )
            cost += _cost_of_waiting(own[row], own[row] != 0, [company[row], series[joined].sum(axis=0)], moment, late)
        steps[inside] = _cheapest(cost, seen[inside].any(axis=0))
    return steps, unsettled


def _falls(series: Floats, company: Floats, pool: Ints | None, settings: Settings) -> tuple[Ints, Floats]:
    """Some moments; and by how many standard errors each row's correlation with its company is lower on either side.

    The result has the shape (rows, before and after, moments). Rows with one number in `pool` count as one.
    """
    length = series.shape[1]
    edges = np.unique(np.r_[np.linspace(0, length, min(SPANS, length // 12) + 1).astype(int), SHORT, length - SHORT])
    spans = np.eye(len(edges) - 1, dtype=np.float32)[np.repeat(np.arange(len(edges) - 1), np.diff(edges))]
    both = (company != 0).astype(np.float32)
    within = [x @ spans for x in (series * company, series**2 * both, company**2, both)]
    product, mine, theirs, count = within = within if pool is None else [sums(pool, x) for x in within]
    each, chance = fisher(product / np.sqrt(mine * theirs + TINY)), 1 / np.where(count > 4, count - 2, np.nan)
    total = np.cumsum(within, axis=2, dtype=float)
    product, mine, theirs, count = np.stack([total[..., :-1], total[..., -1:] - total[..., :-1]], axis=2)
    r = product / np.sqrt(np.maximum(mine * theirs, TINY))
    # Sun and habits make a correlation vary by more than sampling would. Successive spans show by how much.
    scatter = np.nan_to_num(median(np.diff(each) ** 2 / (chance[:, 1:] + chance[:, :-1]), 1)) / 0.455
    error = np.sqrt(np.maximum(scatter, 1)[:, None] * np.sum(1 / np.maximum(count - 2, 1e-3), axis=1))
    fallen = (r < settings.left_after_break * r[:, ::-1]) & (count >= SHORT[0]) & (count[:, ::-1] >= SHORT[-1])
    return edges[1:-1], fallen * (fisher(r[:, ::-1]) - fisher(r)) / error[:, None]


def _rises(series: Floats, seen: Bools, others: Floats, moment: int, late: bool) -> Floats:
    """By how many standard errors each row correlates more with each of the `others` on one side of a moment."""
    found, variance = [], np.zeros((len(series), 1))
    for side in (slice(moment), slice(moment, None))[:: -1 if late else 1]:
        energy = seen[:, side].astype(np.float32) @ (others[:, side] ** 2).T
        found.append(fisher(unit(series[:, side]) @ others[:, side].T / np.sqrt(energy + TINY)))
        variance += 1 / np.maximum(seen[:, side].sum(axis=1, keepdims=True) - 2, 1e-3)
    return (found[0] - np.maximum(found[1], 0)) / np.sqrt(variance)


def _cost_of_waiting(series: Floats, seen: Bools, company: list[Floats], about: int, late: bool) -> Floats:
    """At each step, how much worse the earlier company explains the series than the later one does.

    The first of `company` is the usual one, which is the earlier if the break is `late`.
    """
    costs = []
    for mate, side in zip(company[:: 1 if late else -1], (slice(about), slice(about, None)), strict=True):
        heard = mate * seen
        error = np.abs(series - heard * max(heard[side] @ series[side] / (heard[side] @ heard[side] + TINY), 0))
        scale = error[side].sum() / max(seen[side].sum(), 1) + 1e-9
        costs.append((error / scale + np.log(scale)) * seen)
    return costs[0] - costs[1]


def _cheapest(cost: Floats, seen: Bools) -> int:
    """The first step after the best moment to stop waiting, with some readings left on either side."""
    count = np.cumsum(seen)
    inside = (count >= SHORT[0]) & (count <= count[-1] - SHORT[0])
    return int(np.where(inside, np.cumsum(cost), np.inf).argmin()) + 1 if inside.any() else 0


def _squashed(series: Floats, seen: Bools) -> Floats:
    """Series between -1 and 1, so that a few large events do not make a correlation come and go."""
    usual = np.abs(series).sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1, dtype=np.float32)
    return np.tanh(series / (2 * usual + np.float32(TINY)))
