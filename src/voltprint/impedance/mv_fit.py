"""Fit one model to a whole feeder, by Gauss-Newton steps under the books' prior."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.ndimage import median_filter

from voltprint.impedance.loads import spikes, spread
from voltprint.impedance.mv_likelihood import Kind, Terms, Unknowns, information, power_terms, voltage_terms
from voltprint.impedance.mv_model import Conditions, Model, Reading, TapChange, Taps
from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Bools, Floats, Ints, median

HELD = pd.Timedelta(days=1)
"""The window of the running median. A tap must be held for over half of it to count."""


def find_taps(feeder: Feeder, times: pd.DatetimeIndex, taps: Taps, ratio: Floats) -> Taps:
    """The taps that best explain `ratio`: each meter's reading over its voltage under `taps`, (meters, times).

    What all meters share at one time is taken to be the source's voltage.
    """
    step = np.where(feeder.tap_step_percent > 0, feeder.tap_step_percent, np.inf)[:, None]
    turns = (100 + taps.at(times)) / ratio[feeder.heads]
    untapped = np.delete(ratio, feeder.heads, axis=0)
    if np.isnan(untapped).all():  # With no meter on the HV side, most taps are taken to be as booked.
        untapped = (100 + feeder.tap_percent[:, None]) / turns
    steps = (turns * median(untapped, 0) - 100 - feeder.tap_percent[:, None]) / step
    window = max(int(HELD / (times[1:] - times[:-1]).median()), 9) | 1
    levels = {}
    for number in np.flatnonzero(np.sum(~np.isnan(steps), axis=1) >= 3):
        known = np.flatnonzero(~np.isnan(steps[number]))
        smooth = median_filter(steps[number, known], min(window, len(known) - 1 | 1), mode="mirror")
        levels[number] = known, smooth, np.quantile(smooth, 0.5, method="nearest")
    usual = np.array([level for *_, level in levels.values()])
    # An error in the reference meter shifts every head by the same part of a step.
    shared = np.angle(np.exp(2j * np.pi * usual).sum() + 1) / (2 * np.pi)
    first, changes = taps.first.copy(), []
    for number, (known, smooth, level) in levels.items():
        position = np.round(level - shared) + _held(smooth - level)
        percent = feeder.tap_percent[number] + position * feeder.tap_step_percent[number]
        first[number] = percent[0]
        for k in (np.flatnonzero(np.diff(position)) + 1).tolist():
            near = slice(max(k - window // 2, 0), k + window // 2)
            read = steps[number, known[near]] - level + np.round(level - shared)
            cost = np.cumsum(np.abs(read - position[k - 1]) - np.abs(read - position[k]))
            at = known[min(near.start + int(cost.argmin()) + 1, len(known) - 1)]
            changes.append(TapChange(int(number), times[at], float(percent[k])))
    return Taps(first, tuple(sorted(changes, key=lambda change: change.at)))


def _held(steps: Floats) -> Floats:
    """The nearest whole step, which only changes once the series has come close to another."""
    whole = np.round(steps)
    clear = np.flatnonzero(np.abs(steps - whole) < 0.25)
    return whole[clear[np.maximum(np.searchsorted(clear, np.arange(len(steps)), "right") - 1, 0)]]


# Combine the readings' likelihood with what the books are worth, by expectation propagation.
#
# The voltages are nearly linear in the impedances, so the likelihood is close to normal. The priors are not: a booked
# value is usually right to within its tolerance, and now and then grossly wrong.

TOLERANCE = np.array([0.2, 0.2, 0.12, 0.07, 0.2, 0.3, 0.003, 0.007])
"""For each ``Kind``, the usual standard deviation of the logarithm of true over booked."""
CENTRE = np.array([0, 0, -0.12, 0, 0, 0, 0, 0])
"""Its mean. A nameplate gives R at 75 degrees Celsius, and most transformers run cooler."""
GROSS = np.array([0.8, 0.8, 0.7, 0.7, 0.7, 0.7, 0.03, 0.1])
"""Its typical size, either way, where the record is of the wrong conductor or size, or the meter is faulty."""
GROSS_SHARE = np.array([0.06, 0.02, 0.06, 0.06, 0.06, 0.06, 0.02, 0.02])
LENGTH = 0.7
"""The correlation of a line's errors in R and X, since a wrong length scales both."""
WORTH = 12
"""How many of this feeder's own elements it takes to weigh as much as those expectations."""
DAMPING = 0.3
GRID = np.linspace(-5, 5, 61)


class Posterior:
    """A normal approximation to the unknowns, and each factor's own skewed distribution."""

    def __init__(self, kind: Ints, start: Floats, line_pairs: Ints) -> None:
        """`line_pairs` holds the unknowns for R and for X of each line that has both: (2, lines)."""
        self._line_pairs = line_pairs
        self._length = np.zeros(line_pairs.shape[1]), np.ones(line_pairs.shape[1])
        self.factors = np.flatnonzero(kind != Kind.OTHER)
        self._kind = kind[self.factors]
        self._centre, self._tolerance = CENTRE.astype(float), TOLERANCE.copy()
        self.mean, self.covariance = start.copy(), np.eye(len(kind))
        self._precision = np.ones(len(kind))
        self._precision[self.factors] = TOLERANCE[self._kind] ** -2
        self._shift = self._precision * start
        self._loose = kind == Kind.VOLTAGE_GAIN

    def update(self, curvature: Floats, pull: Floats, rounds: int, taps_known: bool = True) -> None:
        """Take the log likelihood ``pull @ x - x @ curvature @ x / 2``."""
        if not taps_known:
            scale = np.where(self._loose, 0.01, 1)
            return self._solve(curvature, pull, self._precision * scale, self._shift * scale)
        own = self.factors
        for _ in range(rounds):
            self._solve(curvature, pull, self._precision, self._shift)
            variance = np.diag(self.covariance)[own]
            precision = np.maximum(1 / variance - self._precision[own], 1e-9)
            shift = self.mean[own] / variance - self._shift[own]
            self._tilt(precision, shift)
            mean = np.sum(self.weight * self.points, axis=1)
            variance = np.sum(self.weight * (self.points - mean[:, None]) ** 2, axis=1)
            matched = np.maximum(1 / variance - precision, 0.5 * GROSS[self._kind] ** -2)
            self._shift[own] += DAMPING * (mean * (matched + precision) - shift - self._shift[own])
            self._precision[own] += DAMPING * (matched - self._precision[own])
        return self._solve(curvature, pull, self._precision, self._shift)

    def adopt(self, other: "Posterior") -> None:
        """Start from what another fit has found of the same factors."""
        own = self.factors
        self._precision[own], self._shift[own], self.mean[own] = (
            other._precision[own],
            other._shift[own],
            other.mean[own],
        )
        self._centre, self._tolerance = other._centre.copy(), other._tolerance.copy()
        self._length = other._length

    def quantile(self, share: float) -> Floats:
        below = np.cumsum(self.weight, axis=1) - self.weight / 2
        return np.array([np.interp(share, *row) for row in zip(below, self.points, strict=True)])

    def beyond(self, log_ratio: Floats) -> Floats:
        """The probability that each factor is further from what is usual than the ratio given for its kind."""
        usual = np.minimum(np.abs(np.log(self.points)), np.abs(np.log(self.points) - self._centre[self._kind, None]))
        return np.sum(self.weight * (usual > log_ratio[self._kind, None]), axis=1)

    def _solve(self, curvature: Floats, pull: Floats, precision: Floats, shift: Floats) -> None:
        factor = cho_factor(curvature + np.diag(precision))
        self.covariance = cho_solve(factor, np.eye(len(pull)))
        self.mean = cho_solve(factor, pull + shift)

    def _tilt(self, precision: Floats, shift: Floats) -> None:
        """Each factor's exact prior times what everything else says of it, on a grid; and the priors refitted."""
        kind, own = self._kind, self.factors
        centre, tolerance, gross = self._centre[kind, None], self._tolerance[kind, None], GROSS[kind, None]
        r, x = self._line_pairs
        centre[x, 0] += LENGTH * self._length[0] * tolerance[x, 0]
        tolerance[x, 0] *= np.sqrt(1 - LENGTH**2 * (1 - self._length[1]))
        near = self.mean[own, None] + 1.5 * np.sqrt(np.diag(self.covariance))[own, None] * GRID
        points = np.hstack([np.exp(centre + tolerance * GRID), np.exp(centre + 0.8 * gross * GRID), near])
        self.points = points = np.sort(np.maximum(points, 0.01), axis=1)
        log = np.log(points) - centre
        ordinary = (1 - GROSS_SHARE[kind, None]) * np.exp(-0.5 * (log / tolerance) ** 2) / tolerance
        wrong = np.exp(-2 * (log / gross - 1) ** 2) + np.exp(-2 * (log / gross + 1) ** 2)
        prior = ordinary + GROSS_SHARE[kind, None] * wrong / gross + 1e-300
        offset = points - self.mean[own, None]
        evidence = offset * (shift - precision * self.mean[own])[:, None] - 0.5 * precision[:, None] * offset**2
        weight = evidence + np.log(prior / points) + np.log(np.gradient(points, axis=1) + 1e-300)
        weight = np.exp(weight - weight.max(axis=1, keepdims=True))
        self.weight = weight / weight.sum(axis=1, keepdims=True)
        self.informed = precision * tolerance[:, 0] ** 2
        """What the readings say of each factor, as a multiple of what the books do."""
        self.moved = np.abs(np.sum(self.weight * np.log(points), axis=1) - self._centre[kind]) / self._tolerance[kind]
        """How far they move it, in tolerances."""

        usual = self.weight * ordinary / prior
        moments = [np.sum(usual * (log / tolerance) ** k, axis=1) for k in range(3)]
        # What each line's R says of its length, in tolerances. A wrong conductor says nothing.
        self._length = moments[1][r], np.clip(moments[2][r] + 1 - moments[0][r] - moments[1][r] ** 2, 0, 1)
        count, first, second = (np.bincount(kind, moments[k], len(GROSS)) * self._tolerance**k for k in range(3))
        self._tolerance = np.sqrt((second + WORTH * TOLERANCE**2) / (count + WORTH))
        # Only a transformer's temperature is shared by a whole kind: other errors have no preferred direction.
        shared = Kind.TRANSFORMER_R
        self._centre[shared] += (first[shared] + 2 * (CENTRE[shared] - self._centre[shared])) / (count[shared] + 2)


OUTLIER = 6
"""Standard deviations beyond which a residual is a fault in the reading."""
VOLTAGE_FLOOR = 2e-5
"""No voltage is trusted more closely than this share of its value, and no power than ``POWER_FLOOR``."""
POWER_FLOOR = 2e-4


@dataclass(frozen=True)
class Likelihood:
    """``pull @ x - x @ curvature @ x / 2``: all that some readings say about the unknowns."""

    curvature: Floats
    pull: Floats


class Fit:
    def __init__(
        self,
        given: Conditions,
        unknowns: Unknowns,
        taps: Taps,
        earlier: Likelihood | None = None,
        ignored: Bools | None = None,
    ) -> None:
        """`earlier` stands for older readings, and the times that are `ignored` are left out of the fit."""
        self.given, self.unknowns, self.taps, self._earlier = given, unknowns, taps, earlier
        self.posterior = Posterior(unknowns.kind, unknowns.start, unknowns.line_pairs)
        if earlier:
            self.posterior.update(earlier.curvature, earlier.pull, 8)
        self.values = self.posterior.mean
        self._used = np.ones(len(given.measurements.times), bool) if ignored is None else ~ignored
        self._jumpy = spikes(given.measurements.power_va).any(axis=(0, 1))
        self._source_v = np.full(len(given.measurements.times), given.feeder.nominal_v)
        self._reading: Reading | None = None

    @property
    def model(self) -> Model:
        return self.unknowns.model(self.values)

    def resuming(self, other: "Fit") -> "Fit":
        """This fit, started from where another of the same feeder and times has got to."""
        self.posterior.adopt(other.posterior)
        self.values = other.values if other.unknowns is self.unknowns else self.posterior.mean
        self._source_v, self._reading = other._source_v, other._reading
        return self

    def errors(self) -> tuple[Reading, Floats]:
        """What the meters would read, and the relative voltage residuals with faulty readings as NaN."""
        reading, residual = self._residual()
        return reading, np.where(outliers(residual, VOLTAGE_FLOOR), np.nan, residual)

    def find_taps(self, steps: int) -> None:
        """Step with the meters' gains left loose, and turn whole steps of gain into taps."""
        given, gains = self.given, self.unknowns.kind == Kind.VOLTAGE_GAIN
        for turn in range(steps + 1):
            if turn:
                self.step(taps_known=False)
            ratio = (1 + self._residual()[1]) * self.model.voltage_gain[:, None]
            self.taps = find_taps(given.feeder, given.measurements.times, self.taps, ratio)
            self.values = np.where(gains, 1, self.values)

    def converge(self, most: int) -> None:
        for _ in range(most):
            if self.step() < 0.3:
                break

    def step(self, taps_known: bool = True) -> float:
        """Move to the best values under the linearised model; say how far that was in standard deviations."""
        reading, residual = self._residual()
        curvature, gradient = np.zeros_like(self.posterior.covariance), np.zeros_like(self.values)
        for terms, errors, floor, free_common in [self._voltages(reading, residual), *self._powers(reading)]:
            if len(terms.entry):
                own_curvature, own_gradient = information(terms, errors, floor, free_common)
                chosen = self.unknowns.map[terms.entry].T
                curvature += chosen @ (chosen @ own_curvature).T
                gradient += chosen @ own_gradient
        pull = gradient + curvature @ self.values
        if self._earlier:
            curvature, pull = curvature + self._earlier.curvature, pull + self._earlier.pull
        self.likelihood = Likelihood(curvature, pull)
        self.posterior.update(curvature, pull, 5, taps_known)
        before, factors = self.values, self.unknowns.kind != Kind.OTHER
        self.values = np.where(factors, np.clip(self.posterior.mean, 0.02, 20), self.posterior.mean)
        return float(np.max(np.abs(self.values - before) / np.sqrt(np.diag(self.posterior.covariance))))

    def _residual(self) -> tuple[Reading, Floats]:
        """Measured over modelled voltage, less one, with the source's true voltage set by all meters together."""
        for _ in range(4):
            self._reading = reading = self.given.read(self.model, self.taps, self._source_v, self._reading)
            residual = self.given.measurements.voltage_v / reading.voltage_v - 1
            level = np.nan_to_num(median(residual, 1))[:, None]
            common = np.nan_to_num(median(residual - level + np.median(level[level != 0].tolist() or 0), 0))
            self._source_v = self._source_v * (1 + common)
            if np.quantile(np.abs(common), 0.95) < 1e-3:
                break
        return reading, residual - common

    def _voltages(self, reading: Reading, residual: Floats) -> tuple[Terms, Floats, float, bool]:
        outlier = outliers(residual, VOLTAGE_FLOOR)
        # An odd voltage beside an odd power may be the power's fault, and a wrong power has great leverage.
        kept = self._used & ~(outlier.any(axis=0) & self._jumpy)
        residual = np.where(outlier, np.nan, residual)[:, kept]
        rows = np.sum(~np.isnan(residual), axis=1) >= 3
        wanted = (np.diff(self.unknowns.map.indptr) > 0) & (rows.sum() > 1)
        terms = voltage_terms(self.given, self.model, reading, self.unknowns.entry, wanted)
        heard = terms.effect[rows].any(axis=0)
        terms = Terms(terms.entry[heard], terms.effect[rows][:, heard], terms.series[heard][:, kept])
        return terms, residual[rows], VOLTAGE_FLOOR, True

    def _powers(self, reading: Reading) -> list[tuple[Terms, Floats, float, bool]]:
        """The balance of power between each meter on the HV side and the heads below it, where all of them report."""
        feeder, measured = self.given.feeder, self.given.measurements.power_va
        branches = np.arange(len(feeder.name))
        below = {0: branches} | {
            feeder.primaries.start + k: own[None] for k, own in enumerate(branches[feeder.lines :])
        }
        blocks: list[tuple[Terms, Floats, float, bool]] = []
        for (meter, own), kind in ((pair, kind) for pair in below.items() for kind in range(2)):
            kept = self._used & ~np.isnan(measured[kind, meter])
            kept &= self.given.loads.measured[:, own[own >= feeder.lines] - feeder.lines].all(axis=(0, 1))
            if kept.sum() < 10:
                continue
            size = power_scale(reading.power_va[kind, meter])
            residual = np.where(kept, measured[kind, meter] - reading.power_va[kind, meter], np.nan) / size
            kept &= ~outliers(residual[None], POWER_FLOOR)[0]
            terms = power_terms(reading, kind, meter, own, feeder.lines, self.unknowns.entry)
            blocks.append(
                (replace(terms, series=(terms.series / size)[:, kept]), residual[None, kept], POWER_FLOOR, False)
            )
        return blocks


def power_scale(power_va: Floats) -> Floats:
    """What an error in each power is relative to: its size, but never much less than the series' mean size."""
    size = np.abs(power_va)
    return np.hypot(size, 0.3 * size.mean(axis=-1, keepdims=True)) + 1


def outliers(residual: Floats, floor: float) -> Bools:
    scale = np.maximum(spread(residual), np.maximum(floor, 0.5 * np.nan_to_num(median(spread(residual), 0))))
    return np.abs(residual - median(residual, 1)[:, None]) > OUTLIER * scale[:, None]
