"""Find a failing neutral from the voltages as they were read, before cleaning takes its swings for spikes.

A resistance R in the neutral shifts the star point of all the loads beyond it by R Iₙ. Phase k then reads

    Vₖ ≈ Eₖ - R Re(Iₙ exp(-jθₖ))

and the three shifts add up to zero, as do those of two legs. So the phases swing against each other while their mean
holds. A sound cable does that too, but its phase conductors also lower the mean. With independent loads on the phases,

    swing / movement of the mean = √2 (1 + 1.5 Rₙ / Rₚ)

which is 3.5 where the neutral is as thick as a phase, and grows without bound as it fails. A loose joint in a phase,
and a faulty meter, move one phase alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.ndimage import convolve1d

from voltprint.model.readings import Readings
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, median, tally, unit
from voltprint.numerics.change_points import split_sums
from voltprint.numerics.common_mode import SAMPLE, common_mode, per_unit
from voltprint.preprocess.values import rough_levels

EVENTS = 8
"""How many steps must show a swing. Fewer could be a few spikes, or two channels that were swapped."""
LEAST_SWING = 0.015
"""As a share of the voltage. Unbalance on the MV side also leaves the mean alone, but is smaller than this."""
SIGNS = ((LEAST_SWING, 10, 0), (0.075, 6.5, 0), (0.12, 0, 0), (LEAST_SWING, 6.5, 2.5), (0.04, 4.5, 2.5))
"""Each is enough for an alarm: the least ``opposed``, ``ratio`` and ``growth`` of a ``Swing``.

They lie above what sound networks reach, simulated and measured: a ratio of 8, opposed steps of 5% at a ratio of 6.5
and of 8% at any ratio, and a growth of 2."""
GARBLED = 4
"""The ratio that the channels of one meter need in any case. Random values on all of them give about 3."""
DATED = 2
"""The growth from which the start of a fault is dated."""
MOST_CANDIDATES, MOST_TRIALS = 500, 8
"""The channels with the largest steps among which sets are sought, and the sets of each size that are then tested."""
UNRELATED = 0.2
"""A channel that correlates less than this with a swing can stand for the supply."""
BEYOND = 0.55
"""A channel that has this share of a phase's swing is beyond the fault. One before it has the sound cable's share."""
OPEN = 0.25
"""From this swing on the shifts no longer add up, so it is enough that the phases explain a quarter of a channel."""
LAGS = range(-3, 4)
"""The intervals by which the clock of a meter beyond the fault may be wrong."""


@dataclass(frozen=True)
class NeutralFault:
    """One failing neutral, and the channels beyond it."""

    rows: Ints
    """In the readings in which it was found."""
    onset: int
    """The first time that may show it, or 0 if the first day does."""
    last: int
    """The last time with a large swing."""
    swing: float
    """The size of its large steps, as a share of the voltage."""
    level_v: float
    """The mean of the phases' median voltages."""
    lowest_v: Floats
    """With ``highest_v``, each channel's extreme from the onset on, power cuts and spikes aside. NaN if it has none."""
    highest_v: Floats


@dataclass(frozen=True)
class Swing:
    """How two or three channels step against each other. Sizes are shares of the voltage."""

    rows: Ints
    spread: Floats
    """At each step, the standard deviation of the channels' steps; zero in a gap."""
    opposed: float
    """What one channel rose while another fell as far, at ``EVENTS`` steps or more."""
    ratio: float
    """The spread over the step of the channels' mean, less the supply's part. Large swings weigh most."""
    growth: float
    """The r.m.s. spread from step ``onset`` on, over that before."""
    onset: int


class _Steps:
    """Every channel's steps from one reading to the next, over its level."""

    def __init__(self, readings: Readings) -> None:
        self.readings = readings
        self.per_day = max(int(86_400 / (readings.times[1] - readings.times[0]).total_seconds()), EVENTS)
        live = np.where(readings.voltage > 0, readings.voltage, np.nan)
        self.level = rough_levels(live)
        decades = np.log10(self.level / median(self.level, 0))
        self.scale = 10 ** np.where(np.abs(decades) > 0.7, np.round(decades), 0)
        """What a wrong unit has multiplied each channel by."""
        self.local = np.diff(live)
        self.local /= self.level[:, None]
        self.common = np.nan_to_num(common_mode(self.local, sampled=True))
        self.local -= self.common
        """Less the common mode. NaN in a gap."""
        self.level /= self.scale
        self.size = self._sizes()
        """The ``EVENTS``-th largest local step, or zero if that is under ``LEAST_SWING``."""
        every = len(live) // SAMPLE + 1
        self.sample = unit(np.clip(np.nan_to_num(self.local[::every]), -2 * LEAST_SWING, 2 * LEAST_SWING))

    def _sizes(self) -> Floats:
        steps, size = np.abs(self.local), np.zeros(len(self.local), np.float32)
        busy = tally(steps > LEAST_SWING, 1) >= EVENTS
        size[busy] = np.partition(np.fmax(steps[busy], 0), -EVENTS, axis=1)[:, -EVENTS]
        return size

    def clipped(self, rows: Ints) -> Floats:
        """Local steps in volts, zero in a gap, and none larger than the channel's ``size``."""
        steps, size = self.local[rows], self.size[rows, None]
        steps[np.isnan(steps)] = 0
        return np.clip(steps, -size, size, out=steps) * self.level[rows, None]

    def whole(self, rows: Ints) -> Floats:
        """Steps with the common mode left in, over the channels' mean level."""
        return (self.local[rows] + self.common) * (self.level[rows] / self.level[rows].mean())[:, None]

    def volts(self, rows: Ints) -> Floats:
        """Readings above zero, in the unit of the other meters."""
        voltage = self.readings.voltage[rows]
        return np.where(voltage > 0, voltage, np.nan) / self.scale[rows, None]


def find_failing_neutrals(readings: Readings) -> list[NeutralFault]:
    """Find each group of channels that shares a failing neutral. It needs no records, heads or power.

    Args:
        readings: On a time grid, in volts, and not yet cleaned.
    """
    if len(readings.times) <= 3 * EVENTS:
        return []
    steps = _Steps(readings)
    faults: list[NeutralFault] = []
    free = steps.size > 0
    while swing := next(filter(lambda one: _is_fault(one, readings), _swings(steps, np.flatnonzero(free))), None):
        rows = _beyond(steps, swing)
        for earlier in faults:
            rows = np.setdiff1d(rows, earlier.rows)
        faults.append(_described(steps, swing, rows))
        free[rows] = False
    return faults


def without_swings(readings: Readings, faults: list[NeutralFault]) -> Readings:
    """The readings as cleaning and inference should see them. Power is kept.

    Where a fault has an onset, the voltages beyond it are blank from then on. Otherwise nothing would be left to place
    those meters by, so what they do not share with the supply is scaled down to the size of ``LEAST_SWING``. Such
    voltages give a best guess at a meter's place, and are of no use for impedances.
    """
    if not faults:
        return readings
    voltage = np.where(readings.voltage > 0, readings.voltage, np.nan)
    sound = np.delete(voltage, np.concatenate([fault.rows for fault in faults]), axis=0)
    supply = np.nan_to_num(common_mode(per_unit(sound), sampled=True), nan=1) if len(sound) else 1
    for fault in faults:
        own = (per_unit(voltage[fault.rows]) - supply) * min(LEAST_SWING / fault.swing, 1)
        if fault.onset:
            voltage[fault.rows, fault.onset :] = np.nan
        else:
            voltage[fault.rows] = fault.level_v * (supply + own)
    voltage[readings.voltage <= 0] = 0
    return replace(readings, voltage=voltage)


def undated_meters(readings: Readings, faults: list[NeutralFault]) -> set[str]:
    """The meters with no voltages from before their fault, which ``without_swings`` scales down."""
    return {meter for fault in faults if not fault.onset for meter in readings.meter[fault.rows]}


def _is_fault(swing: Swing, readings: Readings) -> bool:
    if len(set(readings.meter[swing.rows])) == 1 and swing.ratio < GARBLED:
        return False
    return bool((np.array([swing.opposed, swing.ratio, swing.growth]) >= SIGNS).all(axis=1).any())


def _swings(steps: _Steps, rows: Ints) -> Iterator[Swing]:
    """The sets of three, and then of two, whose sums hold best for the size of their steps. No two share a channel."""
    if len(rows) < 2:
        return
    largest = rows[np.argsort(-steps.size[rows], kind="stable")[:MOST_CANDIDATES]]
    series = steps.clipped(largest)
    gram, meter = series @ series.T, steps.readings.meter[rows]
    for count in (3, 2):
        # A meter's own channels are tried however many others have larger steps.
        own = rows[np.flatnonzero(meter[: 1 - count] == meter[count - 1 :])[:, None] + np.arange(count)]
        own_series = steps.clipped(own.ravel()).reshape(len(own), count, series.shape[1])
        found = _partners(gram, count)
        sets = np.vstack([largest[found], own])
        grams = np.vstack([gram[found[:, :, None], found[:, None, :]], own_series @ own_series.swapaxes(1, 2)])
        power = np.einsum("sii->si", grams)
        left = grams.sum(axis=(1, 2)) / (power.sum(axis=1) + TINY)
        # Channels with no link leave as much as they have, and each phase beyond a fault has a good share of the swing.
        fit = (left < 0.8) & (power.min(axis=1) > 0.1 * power.max(axis=1))
        for a, b in combinations(range(3), 2) if count == 3 else ():  # Two legs need no third channel.
            fit &= left < 1 + 2 * grams[:, a, b] / (power[:, a] + power[:, b] + TINY)
        likely = np.flatnonzero(fit)
        tried: set[int] = set()
        for one in sets[likely[np.argsort(left[likely] / steps.size[sets[likely]].min(axis=1), kind="stable")]]:
            if len(tried) < count * MOST_TRIALS and len(set(one.tolist()) - tried) == count:
                tried.update(one.tolist())
                yield from _measured(steps, one)


def _partners(gram: Floats, count: int) -> Ints:
    """For each series, a set of `count` that holds it, and whose sum has little variance."""
    first, power = np.arange(len(gram)), np.diag(gram)

    def completing(*others: Ints) -> Ints:
        added = power + 2 * sum(gram[other] for other in others)
        added[first, others] = np.inf
        return added.argmin(axis=1)

    if count == 2:
        return np.column_stack([first, completing(first)])
    third = completing(first, (gram / np.sqrt(power + TINY)).argmin(axis=1))
    return np.column_stack([first, completing(first, third), third])


def _measured(steps: _Steps, rows: Ints) -> Iterator[Swing]:
    """The swing of these channels, unless it is too small for any of the ``SIGNS``."""
    whole = steps.whole(rows)
    seen = ~np.isnan(whole.sum(axis=0))
    whole[:, ~seen] = 0
    opposed = _large(np.minimum(whole.max(axis=0), -whole.min(axis=0)))
    if opposed < LEAST_SWING:
        return
    mean, spread = whole.mean(axis=0), whole.std(axis=0)
    top = _large(spread)
    spread = np.minimum(spread, top)
    moved = np.abs(mean - _supply_part(steps, mean, np.clip(whole - mean, -2 * top, 2 * top), seen))
    # A spike on one channel moves the mean by about as much as the spread, and must not hide a fault.
    ratio = np.sum(spread**3) / (spread**2 @ np.minimum(moved, top / 3) + TINY)
    yield Swing(rows, spread, opposed, float(ratio), *_growth(spread, seen, steps.per_day))


def _large(values: Floats) -> float:
    return float(np.partition(values, -EVENTS)[-EVENTS])


def _supply_part(steps: _Steps, mean: Floats, swings: Floats, seen: Bools) -> Floats:
    """What the common mode, and the three likest channels that do not share the `swings`, explain of the `mean`."""
    far = np.abs(steps.sample @ unit(swings).T).max(axis=1) < UNRELATED
    basis, target = [steps.common * seen], np.clip(mean, -0.04, 0.04)
    while True:
        series = np.array(basis, float)
        part = np.linalg.lstsq(series @ series.T, series @ target, rcond=None)[0] @ series
        if len(basis) > min(3, far.sum()):
            return part
        basis.append(steps.sample[np.argmax(np.abs(steps.sample @ (target - part).astype(np.float32)) * far)] * seen)


def _growth(spread: Floats, seen: Bools, per_day: int) -> tuple[float, int]:
    """The likeliest rise in the variance of the steps, with a day before it and half a day after; and its step."""
    count, energy = split_sums(np.array([seen, spread**2]))
    variance = (energy + TINY) / np.maximum(count, 1)
    allowed = (count[0] >= EVENTS) & (count[1] >= EVENTS) & (variance[1] > variance[0])
    if not allowed.any():
        return 1.0, 0
    step = int(np.where(allowed, np.sum(count * np.log(variance), axis=0), np.inf).argmin())
    if count[0, step] < 0.9 * per_day:  # One quiet night is no sign of a sound neutral.
        return 1.0, 0
    # Nor is one busy evening a sign of a fault, so a shorter time after the step counts as half a day.
    after = energy[1, step] / max(count[1, step], per_day / 2)
    return float(np.sqrt(after / variance[0, step])), step + 1


def _beyond(steps: _Steps, swing: Swing) -> Ints:
    """The channels that follow a phase of the swing at its largest steps, and the other channels of their meters."""
    whole, count = steps.whole(swing.rows), steps.local.shape[1]
    # Most of a small town may be beyond the fault, and then the mean of three phases shows the supply better.
    rest = steps.common - np.nan_to_num(whole.mean(axis=0)) if len(whole) == 3 else 0

    def changes(rows: Ints) -> Floats:
        """Over three intervals, in which a snapshot and a mean change much alike."""
        return convolve1d(steps.local[rows] + rest, np.ones(3), axis=1, mode="constant")

    phases = changes(swing.rows)
    phases[:, np.isnan(phases).any(axis=0)] = 0
    if len(phases) == 2 and np.linalg.norm(phases.sum(axis=0)) > 0.4 * np.linalg.norm(phases[0]):
        phases = np.vstack([phases, -phases.sum(axis=0)])  # The phase that the pair lacks.
    top = swing.spread.max()
    busy, found = np.flatnonzero(steps.size > BEYOND**2 * top), np.zeros(len(steps.size), bool)
    series, opposed = changes(busy), np.minimum(phases.max(axis=0), -phases.min(axis=0))
    for phase in phases:
        events = np.argsort(-np.minimum(np.abs(phase), 3 * opposed), kind="stable")[: 3 * EVENTS]
        for lag in LAGS:
            share = series[:, np.clip(events + lag, 0, count - 1)] / (phase[events] + TINY)
            agree = tally(share > BEYOND / 2, 1) >= (0.9 if lag else 0.7) * np.maximum(
                tally(~np.isnan(share), 1), EVENTS
            )
            found[busy] |= agree & (median(share, 1) > BEYOND)
    if top > OPEN:
        basis = np.linalg.qr(phases.T)[0]
        found[busy] |= np.sum((unit(np.nan_to_num(series)) @ basis) ** 2, axis=1) > 0.25
    found[swing.rows] = True
    meter = steps.readings.meter
    return np.flatnonzero(np.isin(meter, meter[found]) & ~np.isnan(steps.level))


def _described(steps: _Steps, swing: Swing, rows: Ints) -> NeutralFault:
    onset = max(swing.onset - LAGS[-1], 1) if swing.growth >= DATED else 0
    level_v = float(steps.level[swing.rows].mean())
    phases, volts = steps.volts(swing.rows)[:, onset:], steps.volts(rows)[:, onset:]
    # The mean rises a little with a large swing. Any more, and one of the phases has a spike or a power cut.
    holds = np.abs(phases.mean(axis=0) - level_v) < 0.05 * level_v + 0.3 * phases.std(axis=0)
    near = np.abs(volts[:, None] - phases).min(axis=1) < 0.05 * level_v + 0.7 * phases.std(axis=0)
    if len(phases) == 2:
        near |= np.abs(volts - (3 * level_v - phases.sum(axis=0))) < 0.1 * level_v
    volts = np.where(holds & near, volts, np.nan)
    last = int(np.flatnonzero(swing.spread > swing.spread.max() / 2)[-1]) + 1
    size = float(steps.size[swing.rows].max())
    return NeutralFault(rows, onset, last, size, level_v, np.fmin.reduce(volts, 1), np.fmax.reduce(volts, 1))
