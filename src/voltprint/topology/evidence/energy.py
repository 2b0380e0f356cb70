"""Energy balance: what passes a head meter is its customers' load, its losses, and some load that no meter shows.

    P_head(t) = g · Σ_c share_c · P_c(t) + r(t)

A channel belongs where taking its load out leaves the smallest r. With normal r of unknown size, the term of the score
for one phase of a head, over T readings, is -(T / 2) log Σ r². It is a function of sums of series, so it has a search
of its own, which updates all channels' probabilities at once.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from scipy.special import logsumexp

from voltprint.data.arrays import TINY, Bools, Floats, Ints, unit
from voltprint.model.supply import ORDERS, PHASES, UNKNOWN, Supplies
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
        """From power with NaN for gaps. Sun and weather, which many homes share, are damped as background."""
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

    def shares(self) -> Floats:
        """``SHARES`` for each head, of shape (2, heads, ways, phases)."""
        return np.where(self.total_only[:, None, None], np.eye(len(PHASES), dtype=np.float32)[0], SHARES[:, None])

    def cut(self, rows: Ints, step: Ints) -> "Balance":
        """With these channels only from their `step` on, and what came before as further channels."""
        early, load = np.arange(self.load.shape[1]) < step[:, None], self.load.copy()
        load[rows] *= ~early
        meter = np.r_[self.meter, self.meter.max() + 1 + self.meter[rows]]
        between = np.r_[self.between, self.between[rows]]
        return replace(self, load=np.r_[load, self.load[rows] * early], between=between, meter=meter)


@dataclass(frozen=True)
class Allocation:
    """Where each channel's load is."""

    chance: Floats
    """Of shape (channels, heads, ways)."""
    elsewhere: Floats
    """The chance that it passes no head."""
    share: Floats
    """Its expected share in each phase of each head, of shape (channels, heads × phases)."""
    rest: Floats
    """r, of shape (heads × phases, times)."""
    weight: Floats
    """Of each reading of r, such that its weighted square is a log likelihood."""


def allocate(balance: Balance, prior: Floats, elsewhere: Floats, most: Floats) -> Allocation:
    """Mean-field updates: each channel's odds are its prior's times the likelihood, given the others' expected loads.

    Args:
        prior: The probability of each head and way for each channel.
        elsewhere: That of no head.
        most: The most that energy may add to, or take from, each channel's log odds.
    """
    settings, load = balance.settings, balance.load
    head, weight = (each.reshape(-1, load.shape[1]) for each in (balance.head, balance.weight))
    pattern, chance, readings = balance.shares()[balance.between.astype(int)], prior, np.count_nonzero(weight, axis=1)
    log_prior, log_elsewhere = np.log(prior + 1e-30), np.log(elsewhere + 1e-30)
    energy = load**2 @ weight.T
    for turn in range(settings.energy_rounds):
        share = np.einsum("chw,chwp->chp", chance, pattern).reshape(len(load), -1)
        rest = _unexplained(head, share.T @ load, weight)
        if turn in settings.energy_reweighed:
            weight = balance.weight.reshape(weight.shape) * _quietness(rest, weight > 0, settings)
            energy = load**2 @ weight.T
        product, left = load @ (weight * rest).T, np.sum(weight * rest**2, axis=1)
        # Loads are bursty, so unrelated ones match better than sampling alone would make them.
        scores = (product / np.sqrt(energy * left / np.maximum(readings, 1) + TINY))[(share < 0.1) & (energy > 0)]
        caution = settings.energy_caution * max(np.mean(np.minimum(scores**2, 25)) if len(scores) > 50 else 2, 1)
        left = left + share * (2 * product + share * energy)
        product += share * energy
        product, own, left = (x.reshape(len(load), -1, 1, len(PHASES)) for x in (product, energy, left + TINY))
        ratio = np.maximum(1 + pattern * (pattern * own - 2 * product) / left, 1e-4)
        log = np.einsum(
            "chwp,hp->chw", np.log(ratio), (readings / (-2 * caution)).astype(np.float32).reshape(-1, len(PHASES))
        )
        top = np.maximum(log.max(axis=(1, 2)), 0)
        floor = top - most
        log, outside = _whole_meters(
            np.maximum(log, floor[:, None, None]) + log_prior, np.maximum(floor, 0) + log_elsewhere, balance.meter
        )
        total = np.logaddexp(logsumexp(log, axis=(1, 2)), outside)
        new = np.exp(log - total[:, None, None], dtype=np.float32)
        if turn > max(settings.energy_reweighed) and np.abs(new - chance).max() < 0.02:
            break
        chance = chance + np.float32(0.6) * (new - chance)
    scale = readings / (caution * np.sum(weight * rest**2, axis=1) + TINY)
    return Allocation(new, np.exp(outside - total), share, rest, (weight * scale[:, None]).astype(np.float32))


def _unexplained(head: Floats, metered: Floats, weight: Floats) -> Floats:
    """r. The gain g allows for losses; or for a wrong ratio or sign, where the head clearly follows its customers."""
    product, theirs, own = (
        np.sum(weight * a * b, axis=1).reshape(-1, len(PHASES)).sum(axis=1)
        for a, b in ((head, metered), (metered, metered), (head, head))
    )
    gain = product / (theirs + TINY)
    misread = (product**2 > 0.3 * theirs * own) & (np.abs(np.log(np.maximum(gain, TINY))) > np.log(1.8))
    gain = np.where(misread, gain, np.clip(gain, 1, 1.1)).astype(np.float32)
    return (head / np.repeat(gain, len(PHASES))[:, None] - metered) * (weight > 0)


def _quietness(rest: Floats, seen: Bools, settings: Settings) -> Floats:
    """Weights for the hours in which the unmetered load is steady."""
    squared = rest**2 * seen
    usual = squared.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1, dtype=np.float32)
    return 1 / (uniform_filter1d(squared, settings.energy_span) / (usual + TINY) + np.float32(settings.energy_floor))


def _whole_meters(log: Floats, outside: Floats, meter: Ints) -> tuple[Floats, Floats]:
    """The log odds, once the channels of one meter must pass one head on different phases."""
    size = np.bincount(meter)
    for count in np.unique(size[(size > 1) & (size <= len(PHASES))]):
        rows = members(meter, np.flatnonzero(size == count))[1].reshape(-1, count)
        orders = np.unique(ORDERS[:, :count], axis=0)
        # Each channel repeats its meter's record, which counts once.
        joint = sum(log[rows[:, k]][..., orders[:, k]] for k in range(count))
        outside[rows] = outside[rows].sum(axis=1, keepdims=True)
        for k in range(count):
            log[rows[:, k], :, : len(PHASES)] = np.stack(
                [logsumexp(joint[..., orders[:, k] == phase], axis=2) for phase in range(len(PHASES))], axis=2
            )
        log[rows, :, -1] = -np.inf
    return log, outside


def breaks(balance: Balance, found: Allocation) -> tuple[Ints, Floats, Bools]:
    """For each channel, the step at which its load most likely left or joined the phase that it matches best.

    Also gives the log odds of that against its being there throughout or never, and whether it left.
    """
    load, rows = balance.load, np.arange(len(balance.load))
    energy = load**2 @ found.weight.T
    where = ((load @ (found.weight * found.rest).T + found.share * energy) / np.sqrt(energy + TINY)).argmax(axis=1)
    pattern = balance.shares()[balance.between.astype(int), where // len(PHASES), :, where % len(PHASES)]
    way = found.chance[rows, where // len(PHASES)] * (pattern > 0) + 1e-9 * pattern
    part, share = pattern[rows, way.argmax(axis=1), None], found.share[rows, where, None]
    gain = np.cumsum(found.weight[where] * part * load * (found.rest[where] + (share - part / 2) * load), axis=1)
    before, after = gain[:, :-1], gain[:, -1:] - gain[:, :-1]
    odds = np.minimum(np.abs(before), np.abs(after)) * (before * after < 0)
    step = odds.argmax(axis=1)
    step = np.where(before[rows, step] > 0, before.argmax(axis=1), before.argmin(axis=1))
    return step + 1, odds[rows, step], before[rows, step] > 0
