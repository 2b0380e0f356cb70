"""Changes of connection: the moments at which a meter, or a whole cable, stops moving with its neighbours.

A break is only a suspicion. The episodes on either side of it are labelled apart, and it is a move if their labels
differ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from voltprint.model.options import Progress
from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, median, unit
from voltprint.numerics.change_points import best_split, split_sums
from voltprint.numerics.correlation import cut_tree, fisher
from voltprint.numerics.grouped import best, firsts, numbered, sums
from voltprint.topology.evidence.meters import shared_meters
from voltprint.topology.known import Known
from voltprint.topology.search import Blocks
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals, centred
from voltprint.topology.solution import Solution, label_channels

SPANS = 24
SHORT = np.array([6, 9, 14, 20, 30])
"""Breaks are also looked for this many readings from either end."""
ALONE = 0.75
"""What a lost link is worth where no gained one shows."""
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
    """The probability that its cable has been transferred lately, although no break is clear enough to date."""
    rebooked: Floats
    """The probability that it has just moved to where its overruled record has it."""

    @staticmethod
    def none(count: int) -> "Breaks":
        """No break, and no doubt, for so many channels."""
        return Breaks(np.zeros(count, int), np.zeros(count, bool), np.zeros(count), np.zeros(count))

    def take(self, rows: Ints) -> "Breaks":
        """Those of some channels."""
        return Breaks(self.step[rows], self.transfer[rows], self.unsettled[rows], self.rebooked[rows])

    def only(self, wanted: Bools) -> "Breaks":
        """With none on the channels that are not `wanted`."""
        return Breaks(self.step * wanted, self.transfer & wanted, self.unsettled * wanted, self.rebooked * wanted)

    def or_else(self, other: "Breaks") -> "Breaks":
        """These, and the other's where these have none."""
        own = self.step > 0
        step, transfer = np.where(own, self.step, other.step), np.where(own, self.transfer, other.transfer)
        return Breaks(step, transfer, np.maximum(self.unsettled, other.unsettled), self.rebooked)


def find_breaks(solution: Solution, settings: Settings) -> Breaks:
    """Find when single meters, or else their whole cables, stopped moving with their neighbours.

    At each of some moments, a series' correlations r with its company before and after are compared by Fisher's z:

        (artanh r₁ - artanh r₂) / √(1 / (n₁ - 2) + 1 / (n₂ - 2))

    where n counts the readings on each side. A break needs one link to be lost and, as a rule, another to be gained.
    """
    known, signals = solution.known, solution.signals
    if len(signals.times) < FEWEST_READINGS:
        return Breaks.none(len(known.head))
    series = _squashed(solution.clusters.residual, signals.seen)
    cables = Cables.of(series, solution)
    found = solution.found.take(firsts(cables.stretch))
    shared = _of_cables(cables, found, settings)
    # A cable that was linked with two transformers in turn may have drawn them together. One that had two MV supplies
    # in turn fits no background, and is left with neither. Both show against the company that the records give it.
    booked = replace(known.recorded.commonest(cables.stretch).filled_from(found), phase=found.phase)
    if np.any(~booked.same_as(found) & (np.bincount(cables.stretch) > 1)):
        undamped = unit(sums(cables.stretch, signals.voltage - signals.common * signals.seen))
        for view in (cables, replace(cables, series=_squashed(undamped, cables.series != 0))):
            shared = shared.or_else(replace(_of_cables(view, booked, settings), unsettled=shared.unsettled))
    return _of_meters(series, solution, settings).or_else(shared.only(~known.head))


@dataclass(frozen=True)
class Cables:
    """Stretches of one phase of one cable, finer than clusters; and the ways in which they may make cables."""

    stretch: Ints
    """Each channel's."""
    channels: Floats
    """Each channel's local voltage."""
    series: Floats
    """Each stretch's."""
    partitions: list[Ints]

    @staticmethod
    def of(channels: Floats, solution: Solution) -> "Cables":
        """Sum the `channels`' local voltages by stretch, and group those that may be the phases of one cable."""
        stretch = solution.clusters.stretch
        series, phase = unit(sums(stretch, channels)), solution.found.phase[firsts(stretch)]
        alike = series @ series.T
        # The phases of one cable move against each other through its neutral, or share a meter.
        alike = np.where(phase[:, None] == phase, alike, 0.2 - alike)
        alike[shared_meters(stretch, solution.known)[0]] += 1
        return Cables(stretch, channels, series, cut_tree(alike, [0.5, 0.38, 0.26]))


def _of_meters(series: Floats, solution: Solution, settings: Settings) -> Breaks:
    """Channels whose correlation with their own company falls at some moment, while that with another supply rises."""
    known, seen, stretch = solution.known, solution.signals.seen, solution.clusters.stretch
    found = solution.found.take(firsts(stretch))
    supply, totals = found.numbered(), sums(stretch, series)
    company = _company(series, totals, stretch, supply) * seen
    moments, fall = _falls(series, company, None, settings)
    breaks = Breaks.none(len(series))
    for row, late in zip(*np.nonzero(fall.max(axis=2) > settings.clear_break), strict=True):
        moment = moments[fall[row, late].argmax()]
        rise = _rises(series[[row]], seen[[row]], totals, moment, late)[0] * (supply != supply[stretch[row]])
        if rise.max() > settings.clear_break or fall[row, late].max() > 2 * settings.clear_break:
            cost = _cost_of_waiting(series[row], seen[row], [company[row], totals[rise.argmax()]], moment, late)
            breaks.step[(known.meter == known.meter[row]) & (breaks.step == 0)] = _cheapest(cost, seen[row])
    # A record that is overruled may be newer than nearly all the readings, so a little evidence for it raises a doubt.
    overruled = ~known.agrees_with(found.take(stretch)) & ~known.head
    for row in np.flatnonzero(overruled & (fall[:, 1].max(axis=1) > settings.faint_break)):
        recorded = totals[known.recorded.take(np.full(len(supply), row)).allows(found)]
        breaks.rebooked[row] = min(_chance(ALONE * fall[row, 1].max(), settings.recent_move), 0.3)
        for moment in np.argsort(-fall[row, 1])[:3]:
            rise = _rises(series[[row]], seen[[row]], recorded, moments[moment], True).max(initial=0)
            chance = _chance(_clear(fall[row, 1, moment], rise), settings.recent_move)
            breaks.rebooked[row] = max(breaks.rebooked[row], chance)
    return breaks


def _clear(lost: float, gained: float) -> float:
    """The standard errors of a lost and a gained link together. Both must show: those who stayed lose a link too."""
    return (min(lost, 2 * gained) + min(gained, 2 * lost)) / np.sqrt(2)


def _chance(clear: float, prior: float) -> float:
    """The probability of a change with these `prior` odds, which shows with this many standard errors."""
    return float(expit(clear**2 / 2 + np.log(prior)))


def _company(series: Floats, totals: Floats, stretch: Ints, supply: Ints) -> Floats:
    """For each channel, the rest of its stretch; or if it is alone, the likest stretch on its supply, if any."""
    size = np.bincount(stretch)
    company = (totals[stretch] - series) * (size[stretch] > 1)[:, None]
    alone = np.flatnonzero((size[stretch] == 1) & (np.bincount(supply)[supply[stretch]] > 1))
    mates = (supply[stretch[alone], None] == supply) & (stretch[alone, None] != np.arange(len(supply)))
    company[alone] = totals[np.where(mates, series[alone] @ unit(totals).T, -np.inf).argmax(axis=1)]
    return company


@dataclass(frozen=True)
class Suspicion:
    """That some stretches went from one transformer to another."""

    stretches: Ints
    ends: tuple[int, int]
    """The transformer that they are labelled with, and the other."""
    moment: int
    late: bool
    """Whether they are with the other after that moment, or before."""
    lost: float
    """The fall of the one link, in standard errors."""
    gained: float
    series: list[tuple[Floats, list[Floats]]]
    """For each phase, its series and its company at the two ends."""

    @property
    def clear(self) -> float:
        """The standard errors of the lost and the gained link together."""
        return _clear(self.lost, self.gained)

    def step(self) -> int:
        """The first step after the transfer, at the best split between the two companies."""
        cost = sum(_cost_of_waiting(own, own != 0, company, self.moment, self.late) for own, company in self.series)
        return _cheapest(np.asarray(cost), np.any([own != 0 for own, _ in self.series], axis=0))


def _of_cables(cables: Cables, supplies: Supplies, settings: Settings) -> Breaks:
    """The channels' breaks, given the `supplies` of the stretches: one transfer for each transformer at most."""
    breaks, dated = Breaks.none(len(supplies)), list[tuple[Suspicion, int]]()
    for each in sorted(_suspicions(cables, supplies, settings), key=lambda each: -each.clear):
        rivals = [(other, step) for other, step in dated if set(other.ends) & set(each.ends)]
        near = [pair for pair in rivals if abs(pair[1] - each.moment) < 2 * cables.series.shape[1] / SPANS]
        rest = [step for other, step in near if (other.ends, other.late) == (each.ends, each.late)]
        if rest and each.clear > settings.clear_transfer - 2 and not breaks.step[each.stretches].any():
            breaks.step[each.stretches] = rest[0]
        elif not rivals and each.clear > settings.clear_transfer:
            dated.append((each, each.step()))
            breaks.step[each.stretches] = dated[-1][1]
        else:
            doubt = each.late * _chance(max(each.clear, ALONE * each.lost * (not rivals)), settings.unseen_move)
            breaks.unsettled[each.stretches] = np.maximum(breaks.unsettled[each.stretches], doubt)
            continue
        breaks.transfer[each.stretches] = each.ends[0] != each.ends[1]
    breaks = breaks.take(cables.stretch)
    # On a small transformer a stretch can hold channels that went and channels that stayed. Once the moment is known,
    # each channel shows by itself whether it gained the other transformer's company.
    for each, step in dated:
        here, there = (supplies.transformer == end for end in each.ends)
        rows = np.flatnonzero(here[cables.stretch] & (breaks.step == 0) & (each.ends[0] != each.ends[1]))
        company = sums(supplies.phase[there], cables.series[there])
        rise = _rises(cables.channels[rows], cables.channels[rows] != 0, company, step, each.late)
        went = rows[rise.max(axis=1) > settings.clear_transfer - 2]
        breaks.step[went], breaks.transfer[went] = step, True
    return breaks


def _suspicions(cables: Cables, supplies: Supplies, settings: Settings) -> Iterator[Suspicion]:
    """One for each block of stretches whose link with the rest of its transformer falls at all.

    A transferred cable's customers stay as alike as ever. Only its weak link with the rest of a transformer falls, and
    that with another transformer rises. Both are pooled over its phases.
    """
    supply, blocks = supplies.numbered(), Blocks.of(supplies, cables.partitions)
    block, stretch = blocks.clusters(supplies, np.arange(len(blocks.source)))
    part = numbered(block, supplies.phase[stretch])
    in_company = np.flatnonzero(np.bincount(part)[part] < np.bincount(supply)[supply[stretch]])
    if not len(in_company):
        return
    part = numbered(part[in_company])
    lead, totals = in_company[firsts(part)], sums(supply, cables.series)
    own = sums(part, cables.series, rows=stretch[in_company])
    company, pool = (totals[supply[stretch[lead]]] - own) * (own != 0), numbered(block[lead])
    moments, fall = _falls(unit(own), unit(company), pool, settings)
    fall[..., (moments < SHORT[-1]) | (moments > own.shape[1] - SHORT[-1])] = 0
    number = np.full((supplies.transformer.max() + 1, len(PHASES)), len(totals))
    number[supplies.transformer, supplies.phase] = supply
    totals = np.pad(totals, ((0, 1), (0, 0)))  # The last row is the silence of a phase that feeds nobody.
    for suspect, late in zip(*np.nonzero(fall.max(axis=2) > settings.faint_break), strict=True):
        moment, rows = moments[fall[suspect, late].argmax()], np.flatnonzero(pool == suspect)
        here = supplies.take(stretch[lead[rows]])
        rise = _rises(own[rows], own[rows] != 0, totals, moment, late)
        rise[np.arange(len(rows)), supply[stretch[lead[rows]]]] = 0
        pooled = rise[np.arange(len(rows)), number[:, ORDERS[:, here.phase]]].sum(axis=2) / np.sqrt(len(rows))
        other, order = np.unravel_index(pooled.argmax(), pooled.shape)
        joined = totals[number[other, ORDERS[order, here.phase]]]
        series = [(own[row], [company[row], there]) for row, there in zip(rows, joined, strict=True)]
        ends, inside = (int(here.transformer[0]), int(other)), stretch[block == block[lead[rows[0]]]]
        yield Suspicion(inside, ends, moment, bool(late), fall[suspect, late].max(), pooled.max(), series)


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
    product, mine, theirs, count = split_sums(np.asarray(within))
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
        own = centred(series[:, side], seen[:, side])
        found.append(fisher(unit(own) @ others[:, side].T / np.sqrt(energy + TINY)))
        variance += 1 / np.maximum(seen[:, side].sum(axis=1, keepdims=True) - 2, 1e-3)
    return (found[0] - np.maximum(found[1], 0)) / np.sqrt(variance)


def _cost_of_waiting(series: Floats, seen: Bools, company: list[Floats], about: int, late: bool) -> Floats:
    """At each step, how much worse the earlier company explains the series than the later one does.

    The first of `company` is the usual one, which is the earlier if the break is `late`.
    """
    costs = []
    for mate, side in zip(company[:: 1 if late else -1], (slice(about), slice(about, None)), strict=True):
        heard = mate * seen
        error = np.abs(series - heard * max(float(heard[side] @ series[side] / (heard[side] @ heard[side] + TINY)), 0))
        scale = error[side].sum() / max(seen[side].sum(), 1) + 1e-9
        costs.append((error / scale + np.log(scale)) * seen)
    return costs[0] - costs[1]


def _cheapest(cost: Floats, seen: Bools) -> int:
    """The first step after the best moment to stop waiting, with some readings left on either side."""
    count = np.cumsum(seen)
    inside = (count >= SHORT[0]) & (count <= count[-1] - SHORT[0])
    return best_split(cost, inside)


def _squashed(series: Floats, seen: Bools) -> Floats:
    """Series between -1 and 1, so that a few large events do not make a correlation come and go."""
    usual = np.abs(series).sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1, dtype=np.float32)
    return np.tanh(series / (2 * usual + np.float32(TINY)))


@dataclass(frozen=True)
class Move:
    """A channel's change from one supply to another."""

    row: int
    at: pd.Timestamp
    """The first reading on the new connection."""
    before: tuple[int, int]
    """Transformer and phase."""
    after: tuple[int, int]


@dataclass(frozen=True)
class Episodes:
    """Periods in each of which a channel stays where it is. Row k below the number of channels is channel k's last."""

    channel: Ints
    start: Ints
    stop: Ints
    stale: Bools
    """Whether it follows a cable's transfer, so that its recorded transformer is a poor guide."""

    def cut(self, breaks: Breaks) -> tuple["Episodes", Ints]:
        """The episodes between the breaks, and for each the row of the one that it was cut from."""
        cut = (breaks.step > self.start) & (breaks.step < self.stop)
        start, stop = np.r_[np.where(cut, breaks.step, self.start), self.start[cut]], np.r_[self.stop, breaks.step[cut]]
        whole = np.r_[np.arange(len(cut)), np.flatnonzero(cut)]
        stale = np.r_[self.stale | (cut & breaks.transfer), self.stale[cut]]
        return Episodes(self.channel[whole], start, stop, stale), whole

    def split(self, signals: Signals, known: Known) -> tuple[Signals, Known]:
        """A row for each. A record may speak of any, a head's of the longest, and a field check of that of its date."""
        steps, known = np.arange(len(signals.times)), known.take(self.channel)
        head = known.head & np.isin(np.arange(len(self.start)), best(self.channel, self.stop - self.start))
        days = signals.times.tz_localize(None).normalize().to_numpy()
        verified = known.verified & ((self.start == 0) | (known.checked_on > days[self.start]))
        verified &= (self.stop == len(steps)) | (known.checked_on < days[self.stop - 1])
        # A transferred cable's records are stale together, so they count as one.
        cable = numbered(known.transformer, self.start * self.stale)
        repeats = self.stale & ~verified & (np.arange(len(cable)) != firsts(cable)[cable])
        known = replace(
            known,
            meter=numbered(known.meter, self.start),
            head=head,
            verified=verified,
            transformer=np.where(repeats, UNKNOWN, known.transformer),
            phase=np.where(known.head & ~head, UNKNOWN, known.phase),
        )
        first = self.start + (self.start > 0)  # The step across a move belongs to neither side.
        return signals.take(self.channel, (steps >= first[:, None]) & (steps < self.stop[:, None])), known

    def successive(self) -> tuple[Ints, Ints]:
        """Each episode that has a next one, and that next one."""
        in_time = np.lexsort((self.start, self.channel))
        goes_on = np.flatnonzero(np.diff(self.channel[in_time]) == 0)
        return in_time[goes_on], in_time[goes_on + 1]

    def joined(self, series: Floats, position: Ints) -> Floats:
        """The episodes' series put end to end, with each channel's in the row given by its `position`."""
        return sums(position[self.channel], series)


def follow(signals: Signals, known: Known, settings: Settings, progress: Progress) -> tuple[Episodes, Solution, Breaks]:
    """Solve, and again for as long as new breaks show. Gives the episodes, their solution and the breaks still open."""
    count, length = signals.seen.shape
    episodes = Episodes(np.arange(count), np.zeros(count, int), np.full(count, length), np.zeros(count, bool))
    solution = label_channels(signals, known, settings, progress)
    breaks = find_breaks(solution, settings)
    for _ in range(settings.rounds_of_breaks):
        finer, earlier = episodes.cut(breaks)
        if len(finer.channel) == len(episodes.channel):
            break
        start = solution.found.take(earlier), solution.background
        episodes, solution = finer, label_channels(*finer.split(signals, known), settings, progress, start)
        breaks = find_breaks(solution, settings)
    return episodes, solution, breaks
