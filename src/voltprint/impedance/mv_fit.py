"""Fit one model to a whole MV feeder: its impedances, its taps and its meters' gains.

The residual of meter m at time t is its measured voltage over the modelled one, less one. To first order,

    Vₘ / V₀ = gₘ / nₘ · (1 - Σ (R P + X Q) / U²),

where V₀ is the source's voltage, gₘ the meter's gain and nₘ the turns ratio, and the sum is over the branches between
the source and the meter. V₀ is unknown at each time, so only the differences between meters count. Where every load
below a meter is measured, its power less theirs also gives the losses, R I² + G U² and X I² + B U².

The model itself is the full power flow. This linear form gives the Jacobian for the Gauss-Newton steps.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from voltprint.impedance.mv_model import Conditions, Model, Reading, TapChange, Taps
from voltprint.impedance.mv_prior import Kind, Posterior, Unknowns
from voltprint.impedance.node_equations import mv_power_flow
from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Bools, Floats, Ints, median
from voltprint.numerics.change_points import best_split
from voltprint.numerics.common_mode import common_mode
from voltprint.numerics.gauss_newton import Likelihood, Sensitivities, normal_equations, outliers
from voltprint.preprocess.values import spikes

HELD = pd.Timedelta(days=1)
"""The window of the running median. A tap must be held for over half of it to count."""
VOLTAGE_FLOOR = 2e-5
"""No voltage is trusted more closely than this share of its value, and no power than ``POWER_FLOOR``."""
POWER_FLOOR = 2e-4


class Fit:
    """The state of a fit. ``values`` holds the unknowns, and ``posterior`` their uncertainty."""

    def __init__(
        self,
        given: Conditions,
        unknowns: Unknowns,
        taps: Taps,
        earlier: Likelihood | None = None,
        ignored: Bools | None = None,
    ) -> None:
        """Start from the books, or from an earlier fit.

        Args:
            given: The cleaned measurements, with their loads.
            unknowns: What is fitted.
            taps: The taps to start from.
            earlier: The likelihood of older readings, which is added to that of these.
            ignored: Times to leave out of the fit.
        """
        self.given, self.unknowns, self.taps, self._earlier = given, unknowns, taps, earlier
        self.posterior = Posterior(unknowns.kind, unknowns.start, unknowns.line_pairs)
        if earlier:
            self.posterior.update(earlier, 8)
        self.values = self.posterior.mean
        self._used = np.ones(len(given.measurements.times), bool) if ignored is None else ~ignored
        self._source_v = np.full(len(given.measurements.times), given.feeder.nominal_v)
        self._reading: Reading | None = None

    @property
    def model(self) -> Model:
        """The model at the present values."""
        return self.unknowns.model(self.values)

    @cached_property
    def power_spikes(self) -> Bools:
        """The times at which some meter's power stands far from its readings around them."""
        return np.asarray(spikes(self.given.measurements.power_va).any(axis=(0, 1)))

    def resuming(self, other: "Fit") -> "Fit":
        """This fit, started from where another of the same feeder and times has got to."""
        self.posterior.adopt(other.posterior)
        self.values = other.values if other.unknowns is self.unknowns else self.posterior.mean
        self._source_v, self._reading, self.power_spikes = other._source_v, other._reading, other.power_spikes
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
        """Take up to `most` steps, until no unknown moves by more than 0.3 standard deviations."""
        for _ in range(most):
            if self.step() < 0.3:
                break

    def step(self, taps_known: bool = True) -> float:
        """Take one Gauss-Newton step, and return the largest move of an unknown in standard deviations."""
        reading, residual = self._residual()
        information, gradient = np.zeros_like(self.posterior.covariance), np.zeros_like(self.values)
        for terms, errors, floor, free_common in [self._voltages(reading, residual), *self._powers(reading)]:
            if len(terms.entry):
                own_information, own_gradient = normal_equations(terms, errors, floor, free_common)
                chosen = self.unknowns.map[terms.entry].T
                information += chosen @ (chosen @ own_information).T
                gradient += chosen @ own_gradient
        self.likelihood = Likelihood.about(self.values, information, gradient)
        if self._earlier:
            self.likelihood += self._earlier
        self.posterior.update(self.likelihood, 5, taps_known)
        before, factors = self.values, self.unknowns.kind != Kind.OTHER
        self.values = np.where(factors, np.clip(self.posterior.mean, 0.02, 20), self.posterior.mean)
        return float(np.max(np.abs(self.values - before) / np.sqrt(np.diag(self.posterior.covariance))))

    def _residual(self) -> tuple[Reading, Floats]:
        """Measured over modelled voltage, less one, with the source's true voltage set by all meters together."""
        for _ in range(4):
            self._reading = reading = self.given.read(self.model, self.taps, self._source_v, self._reading)
            residual = self.given.measurements.voltage_v / reading.voltage_v - 1
            level = np.nan_to_num(median(residual, 1))[:, None]
            common = np.nan_to_num(common_mode(residual - level + np.median(level[level != 0].tolist() or 0)))
            self._source_v = self._source_v * (1 + common)
            if np.quantile(np.abs(common), 0.95) < 1e-3:
                break
        return reading, residual - common

    def _voltages(self, reading: Reading, residual: Floats) -> tuple[Sensitivities, Floats, float, bool]:
        outlier = outliers(residual, VOLTAGE_FLOOR)
        # An odd voltage beside an odd power may be the power's fault, and a wrong power has great leverage.
        kept = self._used & ~(outlier.any(axis=0) & self.power_spikes)
        residual = np.where(outlier, np.nan, residual)[:, kept]
        rows = np.sum(~np.isnan(residual), axis=1) >= 3
        wanted = (np.diff(self.unknowns.map.indptr) > 0) & (rows.sum() > 1)
        terms = voltage_terms(self.given, self.model, reading, self.unknowns.entry, wanted)
        heard = terms.effect[rows].any(axis=0)
        terms = Sensitivities(terms.entry[heard], terms.effect[rows][:, heard], terms.series[heard][:, kept])
        return terms, residual[rows], VOLTAGE_FLOOR, True

    def _powers(self, reading: Reading) -> list[tuple[Sensitivities, Floats, float, bool]]:
        """The balance of power between each meter on the HV side and the heads below it, where all of them report."""
        feeder, measured = self.given.feeder, self.given.measurements.power_va
        branches = np.arange(len(feeder.name))
        below = {0: branches} | {
            feeder.primaries.start + k: own[None] for k, own in enumerate(branches[feeder.lines :])
        }
        blocks: list[tuple[Sensitivities, Floats, float, bool]] = []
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


def find_taps(feeder: Feeder, times: pd.DatetimeIndex, taps: Taps, ratio: Floats) -> Taps:
    """Find each transformer's tap position, and the times at which it changed.

    A head reads in inverse proportion to the turns, so the tap that explains a reading is

        tap(t) = (100 + assumed tap) · c(t) / ratio(t) - 100,

    in percent, where c is the common mode of the meters on the HV side. Its running median over a day is rounded to
    whole steps. Each change is then dated at the split with the least absolute error.

    Args:
        feeder: The network, for its booked taps and their steps.
        times: The times of the readings.
        taps: The taps that were assumed.
        ratio: Each meter's voltage over the modelled one, of shape (meters, times).
    """
    step = np.where(feeder.tap_step_percent > 0, feeder.tap_step_percent, np.inf)[:, None]
    turns = (100 + taps.at(times)) / ratio[feeder.heads]
    untapped = np.delete(ratio, feeder.heads, axis=0)
    if np.isnan(untapped).all():  # With no meter on the HV side, most taps are taken to be as booked.
        untapped = (100 + feeder.tap_percent[:, None]) / turns
    steps = (turns * common_mode(untapped) - 100 - feeder.tap_percent[:, None]) / step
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
            split = best_split(np.abs(read - position[k - 1]) - np.abs(read - position[k]))
            at = known[min(near.start + split, len(known) - 1)]
            changes.append(TapChange(int(number), times[at], float(percent[k])))
    return Taps(first, tuple(sorted(changes, key=lambda change: change.at)))


def _held(steps: Floats) -> Floats:
    """The nearest whole step, which only changes once the series has come close to another."""
    whole = np.round(steps)
    clear = np.flatnonzero(np.abs(steps - whole) < 0.25)
    return whole[clear[np.maximum(np.searchsorted(clear, np.arange(len(steps)), "right") - 1, 0)]]


def voltage_terms(
    given: Conditions, model: Model, reading: Reading, entry: dict[str, Ints], wanted: Bools
) -> Sensitivities:
    """The Jacobian of every meter's relative voltage.

    One ohm of R in a branch lowers each meter beyond it by P / U², and one ohm of X by Q / U².

    Args:
        given: The measurements, with their loads.
        model: The model about which to linearise.
        reading: Its power flow.
        entry: ``Unknowns.entry``.
        wanted: Which entries of the model need a term.
    """
    feeder, flow, known = given.feeder, reading.flow, given.loads
    level = flow.voltage.mean(axis=1)
    own = slice(feeder.lines, None)
    metered = np.concatenate([[level.max()], level[own], flow.sent_voltage[own].mean(axis=1)])
    drop = -feeder.meter_path * level / metered[:, None]
    p, q = flow.power / flow.voltage**2
    parts = [
        (entry["impedance"][0], drop, p * given.warmth(model)),
        (entry["impedance"][1], drop, q),
        (entry["voltage_gain"], np.diag(1 / model.voltage_gain), np.ones_like(reading.voltage_v)),
    ]
    for driver, series in enumerate([*given.loading, *given.waves]):
        if wanted[entry["heating"][driver]].any():
            warmer = model.impedance[0, :, None] * (series - model.usual_heat[driver, :, None])
            parts.append((entry["heating"][driver], drop, p * warmer))
    shapes = given.shapes(model)
    for kind, (loaded, surplus) in enumerate(_load_effects(given, model, reading)):
        gain = entry["power_gain"][kind]
        parts.append((gain[feeder.heads], loaded, -flow.power[kind, own]))
        parts.append((gain[:1], surplus, -flow.source_power[kind, None]))
        parts.append((entry["noise"][[kind]], surplus, -known.flicker[[kind]]))
        for shape, entries in zip(shapes[kind], entry["unmetered"][kind].T, strict=True):
            parts.append((entries, loaded * 1e3 * feeder.kva, shape * ~known.measured[kind]))
    return _joined(parts, wanted)


def power_terms(
    reading: Reading, kind: int, meter: int, below: Ints, lines: int, entry: dict[str, Ints]
) -> Sensitivities:
    """The Jacobian of the power at the source or at a primary meter, in watts or vars.

    One ohm in a branch adds its I² = (P² + Q²) / U² to the losses, and one siemens in a transformer adds U².

    Args:
        reading: The power flow about which to linearise.
        kind: 0 for watts, and 1 for vars.
        meter: The meter's row in ``Measurements``.
        below: The branches that are fed through it.
        lines: The number of lines in the feeder.
        entry: ``Unknowns.entry``.
    """
    flow, transformers = reading.flow, below[below >= lines]
    entries = [
        entry["impedance"][kind, below],
        entry["impedance"][2 + kind, transformers],
        entry["power_gain"][kind, 1 + transformers - lines],
        entry["power_gain"][kind, [meter]],
    ]
    series = [
        (flow.power[:, below] ** 2).sum(axis=0) / flow.voltage[below] ** 2,
        flow.sent_voltage[transformers] ** 2,
        -flow.power[kind, transformers],
        reading.power_va[kind, [meter]],
    ]
    return Sensitivities(np.concatenate(entries), np.ones((1, sum(map(len, entries)))), np.vstack(series))


def power_scale(power_va: Floats) -> Floats:
    """What an error in each power is relative to: its size, but never much less than the series' mean size."""
    size = np.abs(power_va)
    return np.hypot(size, 0.3 * size.mean(axis=-1, keepdims=True)) + 1


def _joined(parts: list[tuple[Ints, Floats, Floats]], wanted: Bools) -> Sensitivities:
    keep = [wanted[entry] & effect.any(axis=0) for entry, effect, _ in parts]
    return Sensitivities(
        np.concatenate([entry[k] for (entry, _, _), k in zip(parts, keep, strict=True)]),
        np.hstack([effect[:, k] for (_, effect, _), k in zip(parts, keep, strict=True)]),
        np.vstack([series[k] for (_, _, series), k in zip(parts, keep, strict=True)]),
    )


def _load_effects(given: Conditions, model: Model, reading: Reading) -> list[tuple[Floats, Floats]]:
    """For watts, then vars: how the voltages move with one more on each transformer, and on the source's meter.

    Where the source's power is measured, more load on one transformer means less on the unmetered ones. The two
    effects nearly cancel, so they come from the full equations, by nudging each load about its mean.
    """
    feeder, flow = given.feeder, reading.flow
    count, own = len(feeder.kva), slice(feeder.lines, None)
    nudge = 10 * np.tile(feeder.kva, 2)
    nudges = np.pad(np.diag(nudge), ((0, 0), (0, 1))).reshape(2, count, -1)
    source_v = np.full(2 * count + 1, flow.sent_voltage[0].mean())
    moved = mv_power_flow(
        feeder, model.impedance[..., None], source_v, flow.power[:, own].mean(axis=2, keepdims=True) + nudges
    )
    voltages = np.log(np.vstack([source_v, moved.voltage[own], moved.sent_voltage[own]]))
    voltage, supply = ((x[:, :-1] - x[:, -1:]) / nudge for x in (voltages, moved.source_power))
    share = given.loads.share.mean(axis=2)
    shared = (np.eye(2)[:, None] * share[..., None]).reshape(-1, 2)
    surplus = voltage @ shared @ np.linalg.pinv(supply @ shared) * share.sum(axis=1)
    loaded = voltage - surplus @ supply
    return [(loaded[:, kind * count : (kind + 1) * count], surplus[:, [kind]]) for kind in range(2)]
