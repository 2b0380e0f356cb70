"""Energy balance: what passes a head meter is its customers' load, its losses, and some load that no meter shows.

    P_head(t) = g · Σ_c share_c · P_c(t) + r(t)

A channel belongs where taking its load out leaves the smallest r. The term of the score is -Σ r² / 2s², over each
phase of each head, with s learnt for each span of the record. It is a function of sums of series, so it has a search of
its own, which updates all channels' probabilities at once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, unit
from voltprint.numerics.change_points import median_split
from voltprint.numerics.grouped import members
from voltprint.topology.background import Background
from voltprint.topology.settings import Settings
from voltprint.topology.signals import whitened

THIRDS = np.full((1, len(PHASES)), 1 / len(PHASES))
SHARES = np.stack([np.r_[np.eye(len(PHASES)), THIRDS], np.r_[(1 - np.eye(len(PHASES))) / 2, THIRDS]]).astype(np.float32)
"""The share of a load that each phase carries, of shape (to neutral or between phases, ways to be connected, phases).

The fourth way is on all three phases.
"""
WAYS = SHARES.shape[1]
SPANS = np.array([1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6, 11 / 12, 23 / 24])
"""Where in the record a load may move, before its moment is looked for."""
SHORTEST = 24
"""Readings in the first or last span."""
FURTHEST = 12
"""The most readings by which a head's clock may differ from its customers'."""
FEW = 2.5
"""With so few customers, a head's gain cannot be told from their shares in it."""
SUREST = 30
"""The most log odds that one span gives."""
ERROR_CODE = 30
"""A reading this many times a channel's 99th percentile, and over this many kW, is no load."""


@dataclass(frozen=True)
class Balance:
    """Whitened power, which is zero where there is no reading."""

    load: Floats
    """The customers', of shape (channels, times)."""
    between: Bools
    """Whether each is drawn between two phases."""
    meter: Ints
    head: Floats
    """Of shape (heads, phases, times). A head with only a total has it on its first phase."""
    weight: Floats
    """Of each of those readings."""
    total_only: Bools
    """For each head."""
    settings: Settings

    @staticmethod
    def of(
        times: pd.DatetimeIndex,
        load_kw: Floats,
        between: Bools,
        meter: Ints,
        head_kw: Floats,
        total_only: Bools,
        settings: Settings,
    ) -> "Balance":
        """Whiten the power as voltages are whitened. Sun and weather, which many homes share, are damped as background.

        Args:
            times: The end of each interval.
            load_kw: The customers' mean power, of shape (channels, times), with NaN for gaps.
            between: Whether each channel draws between two phases.
            meter: Each channel's meter, by number.
            head_kw: The heads' mean power, of shape (heads, phases, times).
            total_only: Whether each head gives only a total.
            settings: The method's constants.
        """
        power = np.r_[load_kw, head_kw.reshape(-1, len(times))]
        size = np.sort(np.abs(np.nan_to_num(power)), axis=1)[:, int(0.99 * (len(times) - 1))]
        power[np.abs(power) > ERROR_CODE * np.maximum(size, 1)[:, None]] = np.nan
        seen = ~np.isnan(power[:, 1:] + power[:, :-1])
        series = whitened(power, seen, times[1:], settings)
        some = series[: len(load_kw)][:: len(load_kw) // 300 + 1]
        apart = Supplies(np.arange(len(some)), np.zeros(len(some), int))
        series = Background.from_clusters(some, apart, np.full(len(some), UNKNOWN), settings).damped(series) * seen
        load, head = np.split(series, [len(load_kw)])
        busy = np.mean(unit(load) ** 2, axis=0)
        weight = (seen[len(load) :] / (busy / (busy.mean() + TINY) + 0.2)).astype(np.float32)
        shape = (*head_kw.shape[:2], -1)
        return Balance(load, between, meter, head.reshape(shape), weight.reshape(shape), total_only, settings)

    @cached_property
    def spans(self) -> list[slice]:
        """The periods within which a load stays where it is. The last ones are short, so that a late move shows."""
        length = self.load.shape[1]
        edges = (length * SPANS).astype(int)
        edges = np.r_[0, edges[(edges >= SHORTEST) & (edges <= length - SHORTEST)], length]
        return [slice(*ends) for ends in pairwise(edges.tolist())]

    def shares(self, chance: Floats) -> Floats:
        """The share of each load in each phase of each head, from the `chance` of each head and way."""
        share = chance @ SHARES[self.between.astype(int)]
        share[:, self.total_only] = chance[:, self.total_only].sum(axis=2, keepdims=True) * np.eye(len(PHASES))[0]
        return share.reshape(len(chance), -1)

    def aligned(self, prior: Floats) -> tuple["Balance", Ints]:
        """With each head moved in time to where it clearly follows its expected customers best; and by how much."""
        expected = prior.sum(axis=2).T @ self.load
        lags = np.arange(-min(FURTHEST, expected.shape[1] // 8), min(FURTHEST, expected.shape[1] // 8) + 1)
        total, expected = unit(self.head.sum(axis=1)), unit(expected)
        match = np.abs([np.einsum("ht,ht->h", np.roll(total, -lag, axis=1), expected) for lag in lags])
        least = np.maximum(1.6 * match[len(lags) // 2], self.settings.beyond_chance / np.sqrt(total.shape[1]))
        lag = lags[match.argmax(axis=0)] * (match.max(axis=0) > least)
        source = np.arange(total.shape[1]) + lag[:, None, None]
        head, weight = (np.take_along_axis(x, source % total.shape[1], axis=2) for x in (self.head, self.weight))
        return replace(self, head=head, weight=weight * (source >= 0) * (source < total.shape[1])), lag

    def log_likelihood(self, product: Floats, energy: Floats) -> Floats:
        """Σ over a head's phases of share · `product` - share² · `energy` / 2, for each load, head and way."""
        product, energy = (each.reshape(len(each), -1, len(PHASES)) for each in (product, energy))
        shares = SHARES[self.between.astype(int)].transpose(0, 2, 1)
        log = product @ shares - energy @ (shares**2 / 2)
        # A load on all three phases is seldom even. Its best split counts, less the price of choosing that.
        split = np.maximum(product, 0) / (energy + TINY)
        split /= split.sum(axis=2, keepdims=True) + TINY
        uneven = np.sum(split * (product - split * energy / 2), axis=2) - 2 - np.log1p(energy.max(axis=2))
        log[..., -1] = np.where(split.any(axis=2), np.maximum(log[..., -1], uneven), log[..., -1])
        log[:, self.total_only] = (product - energy / 2)[:, self.total_only, :1]
        return log


@dataclass(frozen=True)
class Allocation:
    """Where each channel's load is, in each span."""

    balance: Balance
    lag: Ints
    """By how many readings each head was stamped later than its customers."""
    chance: Floats
    """Of shape (spans, channels, heads, ways). What is left of one is the chance that it passes no head."""
    elsewhere: Floats
    """That chance in the last span."""
    rest: Floats
    """r, of shape (3 · heads, times)."""
    weight: Floats
    """One over the variance of each reading of r."""

    def shares(self, rows: Ints) -> Floats:
        """Of these loads in each phase of each head at each time, as they were taken out of r."""
        own = replace(self.balance, between=self.balance.between[rows])
        lengths = [span.stop - span.start for span in self.balance.spans]
        return np.repeat(np.stack([own.shares(chance[rows]) for chance in self.chance], axis=2), lengths, axis=2)

    def moment_of_move(self, rows: Ints) -> int:
        """The step from which these loads, which moved together, are better off at their end than at their start."""
        shares, load = self.shares(rows), self.balance.load[rows]
        without = self.rest + np.einsum("cbt,ct->bt", shares, load)
        early, late = (np.sum(self.weight * (without - shares[..., end].T @ load) ** 2, axis=0) for end in (0, -1))
        return median_split((early - late)[:-1] / 2)


def allocate(balance: Balance, prior: Floats, elsewhere: Floats, three_phase: Floats) -> Allocation:
    """Mean-field updates: each load's odds are its prior's times the likelihood, given the others' expected loads.

    Args:
        prior: The probability of each head and way for each channel.
        elsewhere: That of no head.
        three_phase: That of the fourth way, wherever the channel is.
    """
    balance, lag = balance.aligned(prior)
    settings, load, spans = balance.settings, balance.load, balance.spans
    head, given = (each.reshape(-1, load.shape[1]) for each in (balance.head, balance.weight))
    ways = np.c_[np.outer(1 - three_phase, THIRDS), three_phase].astype(np.float32)[:, None] / (prior.shape[1] + 1)
    chance, squared = np.stack([prior] * len(spans)), load**2
    for turn in range(settings.energy_rounds):
        shares = [balance.shares(each) for each in chance]
        metered = np.hstack([share.T @ load[:, span] for share, span in zip(shares, spans, strict=True)])
        # At first the wrong records make every gain look low.
        rest = _unexplained(
            head, metered, given, np.sum(shares[-1] ** 2, axis=0), 1.8 if turn < settings.energy_loose else 1.25
        )
        if turn < settings.energy_loose + 2:
            quiet = given * _quietness(rest, given > 0, settings)
            energies = [squared[:, span] @ quiet[:, span].T for span in spans]
        weight, log = np.empty_like(quiet), np.empty_like(chance)
        for k, (span, share, energy) in enumerate(zip(spans, shares, energies, strict=True)):
            own, left = quiet[:, span], rest[:, span]
            unsure = np.sum(share * (1 - share) * energy, axis=0)
            precision = np.count_nonzero(own, axis=1) / (np.sum(own * left**2, axis=1) + unsure + TINY)
            precision = (precision / settings.energy_caution).astype(np.float32)
            weight[:, span] = own * precision[:, None]
            log[k] = balance.log_likelihood(
                (load[:, span] @ (own * left).T + share * energy) * precision, energy * precision
            )
        # A transferred cable's loads each gain little by moving alone, so moving is cheap at first.
        rate = settings.energy_move if turn >= settings.energy_loose else 0.2
        new, outside = _smoothed(log, prior, elsewhere, ways, rate / len(spans), balance.meter)
        if turn > settings.energy_loose and np.abs(new - chance).max() < 0.05:
            break
        chance += np.float32(0.7) * (new - chance)
    return Allocation(balance, lag, new, outside, rest, weight)


def _unexplained(head: Floats, metered: Floats, weight: Floats, customers: Floats, tolerance: float) -> Floats:
    """r. The gain g allows for losses, or for a wrong ratio or sign.

    It is taken for wrong where a phase clearly follows its customers, with a gain beyond this `tolerance`. A phase with
    too few `customers` to tell has the gain of its head as a whole.
    """
    products = (head, metered), (metered, metered), (head, head)
    moments = np.array([*(np.sum(weight * a * b, axis=1) for a, b in products), customers])
    whole = np.repeat(moments.reshape(len(moments), -1, len(PHASES)).sum(axis=2), len(PHASES), axis=1)
    gain = np.clip(whole[0] / (whole[1] + TINY), 1, 1.1)
    for product, theirs, own, count in (whole, moments):
        fitted = product / (theirs + TINY)
        wrong = (fitted < gain / tolerance) | (fitted > gain * tolerance)
        gain = np.where(wrong & (count > FEW) & (product**2 > 0.3 * theirs * own), fitted, gain)
    return (head / gain[:, None].astype(np.float32) - metered) * (weight > 0)


def _quietness(rest: Floats, seen: Bools, settings: Settings) -> Floats:
    """Weights for the hours in which the unmetered load is steady."""
    squared = rest**2 * seen
    usual = squared.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1, dtype=np.float32)
    return 1 / (uniform_filter1d(squared, settings.energy_span) / (usual + TINY) + np.float32(settings.energy_floor))


def _smoothed(
    log: Floats, prior: Floats, elsewhere: Floats, anywhere: Floats, rate: float, meter: Ints
) -> tuple[Floats, Floats]:
    """The chances in each span, and that of no head in the last, by the forward-backward algorithm.

    Between two spans a load goes `anywhere` with chance `rate`. The record may speak of the start or of the end.
    """
    shape = log.shape
    log = _with_other_channels(log, meter).reshape(*shape[:2], -1)
    log = np.concatenate([log, np.zeros((*shape[:2], 1), np.float32)], axis=2)
    odds = np.exp(np.maximum(log - log.max(axis=2, keepdims=True), -SUREST))
    record = np.sqrt(np.c_[prior.reshape(shape[1], -1), elsewhere], dtype=np.float32)
    jump = np.c_[np.broadcast_to(anywhere, shape[1:]).reshape(shape[1], -1), np.full(shape[1], 1 / (shape[2] + 1))]
    jump = (rate * jump).astype(np.float32)

    def normal(values: Floats) -> Floats:
        return values / values.sum(axis=-1, keepdims=True)

    chance, later = np.empty_like(odds), record
    for k in range(len(odds)):
        chance[k] = normal((chance[k - 1] + jump if k else record) * odds[k])
    for k in reversed(range(len(odds))):
        chance[k], later = normal(chance[k] * later), normal(later * odds[k])
        later += np.sum(later * jump, axis=1, keepdims=True)
    return chance[..., :-1].reshape(shape), chance[-1, :, -1]


def _with_other_channels(log: Floats, meter: Ints) -> Floats:
    """Each channel's log likelihood together with its meter's others, which pass the same head on other phases."""
    size = np.bincount(meter)
    for count in np.unique(size[(size > 1) & (size <= len(PHASES))]):
        rows = members(meter, np.flatnonzero(size == count))[1].reshape(-1, count)
        orders = np.unique(ORDERS[:, :count], axis=0)
        joint = np.sum([log[:, rows[:, k]][..., orders[:, k]] for k in range(count)], axis=0)
        for k, phase in np.ndindex(count, len(PHASES)):
            log[:, rows[:, k], :, phase] = joint[..., orders[:, k] == phase].max(axis=3).swapaxes(0, 1)
    return log
