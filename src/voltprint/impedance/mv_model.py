"""An MV feeder's fitted values, and what its meters would read under them.

A meter reads its gain times the true value, which comes from a power flow. In that flow each R follows temperature,

    R(t) = R₀ (1 + Σ aₖ (dₖ(t) - mean of dₖ)),

where the dₖ are ``loads.DRIVERS``. A head reads the voltage at the far end of its transformer over the turns ratio.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pandas as pd

from voltprint.impedance import loads as heat
from voltprint.impedance.loads import PATTERNS, bridged, loads, patterns, shapes
from voltprint.impedance.mv_flow import Flow, mv_power_flow
from voltprint.impedance.regimes import Regimes
from voltprint.model.feeders import Peak
from voltprint.model.misfits import Misfit
from voltprint.model.network import Feeder, Measurements, by_tap
from voltprint.numerics.arrays import Bools, Floats, mean_or_zero
from voltprint.numerics.common_mode import common_mode
from voltprint.preprocess.values import spikes


@dataclass(frozen=True)
class Model:
    """One set of values for everything that a fit may change."""

    impedance: Floats
    """``PARAMETERS`` by branch, at the neutral tap."""
    voltage_gain: Floats
    """What each meter reads over the true value."""
    power_gain: Floats
    """The same for watts and vars: (2, meters)."""
    patterns: Floats
    """From ``loads.patterns``."""
    unmetered: Floats
    """How much of each of ``loads.shapes`` a transformer with no reading carries: (2, transformers, shapes)."""
    noise: Floats
    """The part of ``Loads.flicker`` that is no load at all, for watts and vars."""
    weather: Floats
    """One number: how much of the feeder's unexplained losses is a rise in R that the voltages show too."""
    heating: Floats
    """The relative rise in R for one unit of each of ``heat.DRIVERS``: (drivers, branches)."""
    usual_heat: Floats
    """The drivers' values at which R is as in ``impedance``."""
    uk_slope: Floats
    """The relative change in each transformer's percent impedance for one of its turns, about its last tap."""
    bank_size: Floats
    """Each capacitor's or reactor's admittance over the booked one."""
    regulation: Floats
    """For each regulator, the weights of ``_regulator_inputs`` that give its output in volts: (regulators, 4)."""
    fixed_steps: Floats
    """The steps that each bank had on throughout, or NaN if it was switched."""
    held_v: Floats
    """The voltage that an on-load tap changer holds each meter at, or NaN."""

    @staticmethod
    def booked(feeder: Feeder) -> "Model":
        """The books, with perfect meters and constant resistances."""
        count, heating = len(feeder.kva), np.zeros((len(heat.DRIVERS), len(feeder.name)))
        return Model(
            impedance=feeder.booked,
            voltage_gain=np.ones(1 + 2 * count),
            power_gain=np.ones((2, 1 + 2 * count)),
            patterns=np.zeros((2, PATTERNS, count)),
            unmetered=np.zeros((2, count, PATTERNS + 2)),
            noise=np.zeros(2),
            weather=np.zeros(1),
            heating=heating,
            usual_heat=heating,
            uk_slope=np.zeros(count),
            bank_size=np.ones(len(feeder.banks)),
            regulation=np.outer(feeder.zone_v[1:], [1, 0, 0, 0]),
            fixed_steps=np.full(len(feeder.banks), np.nan),
            held_v=np.full(1 + 2 * count, np.nan),
        )


@dataclass(frozen=True)
class TapChange:
    """A move of one transformer's tap, to `percent` HV turns above nominal."""

    transformer: int
    at: pd.Timestamp
    """The first time with the new tap."""
    percent: float


@dataclass(frozen=True)
class Taps:
    """Every transformer's tap through time."""

    first: Floats
    """Each transformer's tap in percent, before any change."""
    changes: tuple[TapChange, ...] = ()
    """In order of time."""

    @property
    def last(self) -> Floats:
        """Each tap at the end of the record."""
        last = self.first.copy()
        for change in self.changes:
            last[change.transformer] = change.percent
        return last

    def followed_by(self, later: "Taps", start: pd.Timestamp) -> "Taps":
        """These taps, and then those of a record that begins at `start`."""
        between = [TapChange(int(k), start, float(later.first[k])) for k in np.flatnonzero(later.first != self.last)]
        return Taps(self.first, (*self.changes, *between, *later.changes))

    def reset(self, transformers: list[int], percent: Floats) -> "Taps":
        """With these transformers at their entries of `percent` throughout."""
        first = np.where(np.isin(np.arange(len(percent)), transformers), percent, self.first)
        return Taps(first, tuple(change for change in self.changes if change.transformer not in transformers))

    def at(self, times: pd.DatetimeIndex) -> Floats:
        """Each tap at each time: (transformers, times)."""
        taps = np.tile(self.first[:, None], len(times))
        starts = times.searchsorted(pd.DatetimeIndex([change.at for change in self.changes], tz=times.tz))
        for change, start in zip(self.changes, starts, strict=True):
            taps[change.transformer, start:] = change.percent
        return taps


@dataclass(frozen=True)
class Reading:
    """What the meters would read without noise, shaped as in ``Measurements``, and the state behind it."""

    voltage_v: Floats
    power_va: Floats
    flow: Flow
    zone_v: Floats
    """The true voltage of the source and of each regulator's output: (zones, times)."""
    tapped: Floats
    """Each transformer's impedances over those at its neutral tap: (4, transformers, times or 1)."""


class Conditions:
    """The loads and heat on a feeder over some times: all that a model needs, worked out once for many models."""

    def __init__(self, feeder: Feeder, measurements: Measurements) -> None:
        self.feeder, self.measurements = feeder, measurements
        self.loads = loads(feeder, measurements)
        self.loading, self.waves = heat.drivers(feeder, measurements.times, self.loads.guess)

    def patterns(self) -> Floats:
        """The main patterns of the metered loads."""
        return patterns(self.feeder, self.loads)

    def shapes(self, model: Model) -> Floats:
        """The series that unmetered loads are blended from."""
        return shapes(self.feeder, self.loads, model.patterns)

    def warmth(self, model: Model) -> Floats:
        """R over its usual value: (branches, times)."""
        own = np.einsum("db,dbt->bt", model.heating[:2], self.loading) + model.heating[2:].T @ self.waves
        return np.maximum(1 + own - (model.heating * model.usual_heat).sum(axis=0)[:, None], 0.2)

    def read(
        self, model: Model, taps: Taps, zone_v: Floats, like: Reading | None = None, warmer: Floats | None = None
    ) -> Reading:
        """Solve the feeder, and work out what its meters would read.

        Args:
            model: The values to solve it with.
            taps: The transformers' taps.
            zone_v: The source's true voltage, and in further rows the regulators'. Those are nominal if left out.
            like: The reading of a similar model, which saves sweeps.
            warmer: A further relative rise in every R at each time.
        """
        feeder, known, start = self.feeder, self.loads, like.flow if like else None
        given, own = np.atleast_2d(zone_v), slice(feeder.lines, None)
        zone_v = np.vstack([given, np.outer(feeder.zone_v[len(given) :], np.ones(given.shape[1]))])
        tap = taps.at(self.measurements.times) if taps.changes else taps.first[:, None]
        tapped, warm = by_tap(tap), bool(model.heating.any() or warmer is not None)
        tapped[:2] *= 1 + model.uk_slope[:, None] * (tap - taps.last[:, None]) / 100
        impedance = np.repeat(model.impedance[..., None], given.shape[1] if warm else tap.shape[1], axis=2)
        impedance[:, own] *= tapped
        if warm:
            impedance[0] *= self.warmth(model) + (0 if warmer is None else warmer)
        load = known.guess / model.power_gain[:, feeder.heads, None]
        load += 1e3 * feeder.kva[:, None] * (model.unmetered @ self.shapes(model)) * ~known.measured
        supplied = known.guess.sum(axis=1) + known.banks_va + known.surplus + (1 - model.noise[:, None]) * known.flicker
        supplied /= model.power_gain[:, :1]
        # The losses depend on the loads that they are used to find.
        for _ in range(3 if known.share.any() and not start else 1):
            losses = start.source_power - start.power[:, own].sum(axis=1) if start else known.banks_va
            load += known.share * (supplied - losses - load.sum(axis=1))[:, None]
            start = flow = mv_power_flow(
                feeder, impedance, zone_v, load, start, known.steps_on * model.bank_size[:, None]
            )
        turns = (feeder.hv_v / feeder.lv_v)[:, None] * (1 + tap / 100)
        voltage = np.vstack([zone_v[0], flow.voltage[own] / turns, flow.sent_voltage[own]])
        power = np.concatenate([flow.source_power[:, None], flow.power[:, own], flow.sent_power[:, own]], axis=1)
        return Reading(voltage * model.voltage_gain[:, None], power * model.power_gain[..., None], flow, zone_v, tapped)


@dataclass(frozen=True)
class Estimates:
    """Arrays of ``PARAMETERS`` by branch, for the record as a whole and at the last taps."""

    value: Floats
    low: Floats
    """With ``high``, the 90% interval."""
    high: Floats
    informed: Bools
    """False where the readings say next to nothing, and ``value`` is the booked one."""
    far_off: Floats
    """The probability that the true value is further from the books than ordinary tolerance explains."""


@dataclass(frozen=True)
class Memory:
    """What stands in for the readings when a later run updates a calibration.

    The paper's solvers keep no likelihood, and their weights have a first axis for the regimes.
    """

    information: Floats
    """With ``vector``, the likelihood of the unknowns."""
    vector: Floats
    unmetered: Bools
    """The transformers whose load was among the unknowns."""
    weight: Floats
    """Each branch's squared loading, summed over the record."""
    heat: Floats | None = None
    """The drivers of its temperature, summed with those weights."""
    usual_heat: Floats | None = None
    """The drivers' values at which the unknowns give R."""


@dataclass(frozen=True)
class Fitted:
    """All that a method of calibration found."""

    models: tuple[Model, ...]
    """One for each set of regimes, or just one."""
    regimes: Regimes | None
    taps: Taps
    estimates: Estimates
    memory: Memory
    diagnostics: dict[str, float | str] = field(default_factory=dict)
    """Figures particular to the method, such as R-hat."""
    misfits: tuple[Misfit, ...] = ()


SPIKE = 0.2
"""A lone reading that lifts the whole feeder's load by this share is not taken for its peak."""
ON_LOAD_MOVES = 0.5
"""A tap that moves this often in a day is taken to be controlled."""
SPELL = pd.Timedelta(hours=36)
"""The losses are a small difference of large readings, so they are averaged over this long."""
MOST = 0.08
"""Twenty kelvins' worth of resistance. Anything beyond is unmetered load or a faulty meter, not weather."""


def excess_losses(given: Conditions, model: Model, reading: Reading) -> Floats:
    """The source's power beyond the model's, over the copper losses; zero unless every load is metered."""
    flow, times = reading.flow, given.measurements.times
    copper = model.impedance[0] @ ((flow.power**2).sum(axis=0) / flow.voltage**2)
    excess = (given.measurements.power_va[0, 0] - reading.power_va[0, 0]) / (copper + 1)
    excess[~given.loads.measured[0].all(axis=0)] = np.nan
    mean = pd.Series(np.clip(excess, -3 * MOST, 3 * MOST), times).rolling(SPELL, center=True, min_periods=8).mean()
    return mean.where(mean.abs() < MOST, 0).to_numpy()


def with_weather(given: Conditions, model: Model, taps: Taps, reading: Reading, residual: Floats) -> Model:
    """The model with the share of its excess losses that the voltage residuals bear out."""
    warmer = excess_losses(given, model, reading)
    if not warmer.any():
        return model
    effect = given.read(model, taps, reading.zone_v, reading, warmer).voltage_v / reading.voltage_v - 1
    effect[np.isnan(residual)] = np.nan
    effect -= mean_or_zero(effect, 0)
    share = np.nansum(effect * (residual - np.nan_to_num(common_mode(residual)))) / (np.nansum(effect**2) + 1e-18)
    return replace(model, weather=np.clip([share], 0, 1))


def with_controls(given: Conditions, model: Model, taps: Taps, reading: Reading) -> Model:
    """The model with what its regulators and on-load tap changers hold their voltages at, and its idle banks.

    A regulator's output is fitted as a + b P + c Q + d V, for the power through it and its input. That covers a fixed
    set point, line-drop compensation and a fixed ratio.
    """
    inputs, feeder, times = _regulator_inputs(given.feeder, reading.flow), given.feeder, given.measurements.times
    regulation = [np.linalg.lstsq(own.T, volts)[0] for own, volts in zip(inputs, reading.zone_v[1:], strict=True)]
    moves = np.bincount([change.transformer for change in taps.changes], minlength=len(feeder.kva))
    held_v = np.full(len(model.held_v), np.nan)
    on_load = moves > ON_LOAD_MOVES * max(len(np.unique(times.date)), 3)
    held_v[feeder.heads] = np.where(on_load, np.median(reading.voltage_v[feeder.heads], axis=1), np.nan)
    steps_on = given.loads.steps_on
    fixed = np.where(np.ptp(steps_on, axis=1) > 0, np.nan, steps_on[:, 0])
    return replace(model, regulation=np.reshape(regulation, (-1, 4)), fixed_steps=fixed, held_v=held_v)


def _regulator_inputs(feeder: Feeder, flow: Flow) -> Floats:
    """One, MW, Mvar and the input in kV for each regulator: (regulators, 4, times)."""
    own = list(feeder.regulators)
    return np.stack([np.ones_like(flow.voltage[own]), *flow.power[:, own] / 1e6, flow.voltage[own] / 1e3], axis=1)


def predict(
    feeder: Feeder, fitted: Fitted, measurements: Measurements, holidays: Collection[date] = (), *, seen: bool = False
) -> Floats:
    """Every meter's voltage, shaped like ``Measurements.voltage_v``.

    It is NaN at times with no source voltage, and for meters that were found not to be where the books have them.

    Args:
        feeder: The network as booked.
        fitted: Its calibration.
        measurements: Cleaned readings.
        holidays: The dates that are not workdays, besides weekends.
        seen: Whether these are the readings that were fitted, for which the regulators' and taps' moves are known.
    """
    banks = zip(feeder.banks, fitted.models[0].fixed_steps, strict=True)
    fixed = tuple(
        bank if np.isnan(steps) else replace(bank, steps_on=int(steps), switched=False) for bank, steps in banks
    )
    given = Conditions(replace(feeder, banks=fixed) if fixed else feeder, measurements)
    which = fitted.regimes.assign(measurements, holidays) if fitted.regimes else np.zeros(len(measurements.times), int)
    voltage = np.full(measurements.voltage_v.shape, np.nan)
    for number in np.unique(which):
        model = fitted.models[number]
        own = voltages(given, model, fitted.taps, seen=seen)
        held = ~np.isnan(model.held_v) & (not seen)
        own[held] = model.held_v[held, None] + 0 * own[held]
        voltage[:, which == number] = own[:, which == number]
    for misfit in (misfit for misfit in fitted.misfits if misfit.hides_level):
        voltage[misfit.meters(feeder) if misfit.branch >= 0 else slice(1, None)] = np.nan
    return voltage


def voltages(given: Conditions, model: Model, taps: Taps, *, seen: bool = False) -> Floats:
    """The same under one model. A lone spike or gap in the source's voltage is bridged."""
    reading, known = _solved(given, model, taps, seen)
    return np.where(known, reading.voltage_v, np.nan)


def _solved(given: Conditions, model: Model, taps: Taps, seen: bool) -> tuple[Reading, Bools]:
    """The reading, and the times at which it rests on a measured voltage.

    A zone with no meter at its start is levelled to match its other meters, if the readings were `seen`. Otherwise its
    regulator follows the model's rule.
    """
    feeder, measured = given.feeder, given.measurements.voltage_v
    source_v, distance = bridged(np.where(spikes(measured[0], 0.03 * measured[0], 5), np.nan, measured[0]))
    metered = bool(np.isfinite(distance[0]))
    reading = given.read(model, taps, source_v / model.voltage_gain[0] if metered else source_v + feeder.nominal_v)
    for _ in range(2 if feeder.regulators or not metered else 0):
        zone_v = reading.zone_v.copy()
        if not seen:
            zone_v[1:] = np.einsum("zk,zkt->zt", model.regulation, _regulator_inputs(feeder, reading.flow))
        for zone in range(metered, len(zone_v) if seen else 1):
            if (rows := feeder.meter_zone == zone).any():
                zone_v[zone] *= np.nan_to_num(common_mode(measured[rows] / reading.voltage_v[rows]), nan=1)
        reading = given.read(model, taps, zone_v, reading)
    if model.weather.any():
        warmer = model.weather * excess_losses(given, model, reading)
        reading = given.read(model, taps, reading.zone_v, reading, warmer)
    return reading, distance <= 1 if metered else np.asarray(~np.isnan(measured).all(axis=0))


def find_peak(feeder: Feeder, fitted: Fitted, measurements: Measurements, earlier: Peak | None = None) -> Peak:
    """The time at which the transformers deliver the most watts, or the `earlier` peak if that was higher."""
    given = Conditions(feeder, measurements)
    reading, known = _solved(given, fitted.models[0], fitted.taps, seen=True)
    load = reading.flow.power[:, feeder.lines :]
    total = load[0].sum(axis=0)
    time = int(np.argmax(np.where(spikes(total, SPIKE * np.abs(total), 5) | ~known, -np.inf, total)))
    if earlier and earlier.power_va[0].sum() > total[time]:
        return earlier
    zone_v = reading.zone_v[:, time].copy()
    return Peak(measurements.times[time], zone_v, load[..., time].copy(), given.loads.steps_on[:, time].copy())
