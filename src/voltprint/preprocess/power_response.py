"""How a meter's voltage answers its own load, which shows the sign, the size and the timing of its power.

From one reading to the next, the voltage falls by -ΔV / V = (R ΔP + X ΔQ) / V², apart from what the supply and other
loads do. R and X are positive for a generator as for a load, so export is no reason to doubt a sign.
"""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, by_meter, mean_or_zero, median, tally, unit
from voltprint.numerics.common_mode import common_mode
from voltprint.preprocess.clocks import CLEAR, lagged_products
from voltprint.preprocess.power_repairs import PowerRepairs, thinned, zeroed

NEIGHBOURS = 6
"""The number of other channels whose voltages stand for the supply's, in a close fit."""
CROWD = 64
"""About how many channels stand for it in a rough fit."""
STEPS_PER_SAMPLE = 2
"""Successive steps share a reading, so about this many count as one independent sample."""
FEWEST_STEPS = 24
"""A channel with fewer steps of both voltage and power shows nothing."""
LARGEST_STEP = 5
"""In a search for a lag, no step counts for more than this many times the mean size of the steps."""
LEAST_MATCH, LEAD = 0.25, 1.5
"""A lag needs this correlation, and this many times that of any lag that is not next to it."""


@dataclass(frozen=True)
class Response:
    """For some channels, the sums of products from which any fit of the voltage's fall to ΔP and ΔQ follows."""

    products: Floats
    """Of ΔP (kW), ΔQ (kvar) and the fall (per unit), each with each: (channels, 3, 3)."""
    count: Ints
    """The number of steps."""

    @classmethod
    def of(cls, p: Floats, q: Floats, fall: Floats) -> "Response":
        """From steps of shape (channels, times) that are NaN in gaps. They are used up. Without Q, the fit is to P."""
        gap = np.isnan(p) | np.isnan(fall)
        series = [zeroed(p, gap), zeroed(q, gap | np.isnan(q)), zeroed(fall, gap)]
        products = np.empty((len(p), 3, 3))
        for one, other in zip(*np.triu_indices(3), strict=True):
            products[:, one, other] = products[:, other, one] = np.einsum("it,it->i", series[one], series[other])
        count = gap.shape[1] - tally(gap, 1)
        return cls(products * (count >= FEWEST_STEPS)[:, None, None], count)

    def times(self, factor: Floats) -> "Response":
        """As it would be with P and Q multiplied by `factor`, of shape (2, channels)."""
        each = np.vstack([factor, np.ones(factor.shape[1])]).T
        return Response(self.products * each[:, :, None] * each[:, None, :], self.count)

    def along(self, weights: Floats) -> "Slope":
        """Fit fall = g (a ΔP + b ΔQ), for the `weights` a and b of shape (2, channels)."""
        square = np.einsum("ai,iab,bi->i", weights, self.products[:, :2, :2], weights) + TINY
        cross = np.einsum("ai,ia->i", weights, self.products[:, :2, 2])
        match = np.clip(cross / np.sqrt(np.abs(square) * self.products[:, 2, 2] + TINY**2), -0.9999, 0.9999)
        return Slope(cross / square, match, match * np.sqrt(self.count / STEPS_PER_SAMPLE / (1 - match**2)))


@dataclass(frozen=True)
class Slope:
    """A fit of each channel's fall to one mixture of its P and Q."""

    gain: Floats
    """The fall that is seen, over the one that the weights predict."""
    match: Floats
    """The correlation of the two."""
    score: Floats
    """The gain over its standard error."""

    def modest(self, reach: Floats) -> "Slope":
        """With each gain as near to one as it can be, if the true impedance is up to `reach` times the assumed one."""
        size = np.abs(self.gain)
        return replace(self, gain=np.sign(self.gain) * np.clip(1, size / reach, size))


class Falls:
    """Each channel's fall in voltage from one reading to the next, in per unit. NaN beside a gap."""

    def __init__(self, repairs: PowerRepairs, between: Bools) -> None:
        """A channel with no voltage, or one that reads `between` two terminals, gets the mean of its meter's."""
        voltage, self._repairs = repairs.log.voltage, repairs
        self.level_v = median(thinned(voltage), 1)
        self.own = (voltage[:, :-1] - voltage[:, 1:]) / self.level_v[:, None]
        if (pooled := (np.isnan(self.level_v) | between) & (np.bincount(repairs.meter)[repairs.meter] > 1)).any():
            seen, meter = ~np.isnan(self.own), repairs.meter
            count = by_meter(np.add, seen.astype(np.float32), meter)[meter[pooled]]
            total = by_meter(np.add, np.where(seen, self.own, 0), meter)[meter[pooled]]
            self.own[pooled] = total / np.where(count > 0, count, np.nan)
        self.local = self.own - common_mode(self.own[:: len(voltage) // CROWD + 1])
        """Less the fall that all share."""
        self._filled: Floats | None = None

    def rough(self) -> Response:
        """The response of the ``local`` fall. It is quick, but neighbours' loads may bias it."""
        return Response.of(self._repairs.steps(), self._repairs.steps(quantity=1), self.local.copy())

    def close(self, rows: Ints) -> Response:
        """The response of what the nearest other meters' voltages leave unexplained."""
        return Response.of(*self.unexplained(rows))

    def unexplained(self, rows: Ints, parts: int = 1) -> Floats:
        """ΔP, ΔQ and the fall, each less its least-squares fit to the neighbours' falls: (3, rows, times).

        Each of the ``parts`` of ``periods`` is fitted on its own.
        """
        series = np.stack([self._repairs.steps(rows), self._repairs.steps(rows, 1), self.own[rows]]).astype(float)
        periods = self.periods(parts)
        for own, near in zip(series.swapaxes(0, 1), self.nearest(rows), strict=True):
            used = ~np.isnan(own[0] + own[2]) & ~np.isnan(self.own[near]).all(axis=0)
            own[:, ~used] = np.nan
            for period in periods:
                then = period[used[period]]
                others, values = self.own[np.ix_(near, then)].astype(float), zeroed(own[:, then])
                others = np.where(np.isnan(others), mean_or_zero(others, 0), others)
                weights = np.linalg.lstsq(others @ others.T, others @ values.T, rcond=1e-9)[0]
                own[:, then] = values - weights.T @ others
        return series

    def periods(self, parts: int) -> list[Ints]:
        """The steps at which there are voltages, cut into so many equal parts."""
        return np.array_split(np.flatnonzero(~np.isnan(self.own).all(axis=0)), parts)

    def nearest(self, rows: Ints) -> list[Ints]:
        """For each row, the channels of other meters whose falls differ least from its own, the nearest first."""
        if self._filled is None:
            self._filled = zeroed(self.local.copy())
        filled, meter, count = self._filled, self._repairs.meter, tally(~np.isnan(self.local), 1)
        square = np.einsum("it,it->i", filled, filled) * count.max() / np.maximum(count, 1)
        distance = square - 2 * filled[rows] @ filled.T
        distance[(meter == meter[rows, None]) | (count <= count.max() / 2)] = np.inf
        order = np.argsort(distance, axis=1, kind="stable")[:, :NEIGHBOURS]
        return [near[np.isfinite(own[near])] for near, own in zip(order, distance, strict=True)]


def lag_matches(power: Floats, witness: Floats, reach: int) -> tuple[Floats, Floats]:
    """Each row's correlation with its witness when moved by -`reach` to `reach` steps, and its standard error."""
    count = np.minimum(tally(~np.isnan(power), 1), tally(~np.isnan(witness), 1))
    power, witness = (_clipped(own) for own in (power, witness))
    return lagged_products(power, witness, reach), np.sqrt(STEPS_PER_SAMPLE / np.maximum(count, 1))


def clear_lags(match: Floats, error: Floats, least: float = LEAST_MATCH) -> Ints:
    """For each row of ``lag_matches``, how much later its power belongs; zero unless one lag stands out.

    A lag must give twice the correlation of no lag. A voltage read at the end of an interval answers the mean power
    before and after it about equally, and is left alone.
    """
    reach, rows = match.shape[1] // 2, np.arange(len(match))
    best = np.abs(match).argmax(axis=1)
    peak, sign = np.abs(match[rows, best]), np.sign(match[rows, best])
    rival = np.where(np.abs(np.arange(match.shape[1]) - best[:, None]) > 2, np.abs(match), 0).max(axis=1)
    clear = peak > np.maximum.reduce([CLEAR * error, LEAD * rival, 2 * sign * match[:, reach]])
    # A step correlates negatively with the next, so a peak has troughs beside it that must not pass for peaks.
    clear &= peak > 1.2 * np.abs(match[:, reach])
    # A smooth load matches fairly well at many lags, but leaves far less unexplained at the right one.
    second = np.partition(np.abs(match), -2, axis=1)[:, -2]
    clear |= (peak > CLEAR * error) & (1 - second**2 > LEAD**2 * (1 - peak**2))
    return np.where(clear & (peak > least), best - reach, 0)


def _clipped(steps: Floats) -> Floats:
    """Scaled to length one and clipped, so that a dropout cannot hide a match."""
    steps = zeroed(steps.copy())
    limit = LARGEST_STEP * np.abs(steps).sum(axis=1, keepdims=True) / np.maximum(tally(steps != 0, 1, keepdims=True), 1)
    limit = limit.astype(steps.dtype)
    return unit(np.clip(steps, -limit, limit, out=steps))
