"""An MV feeder's fitted values, and what its meters would read under them.

A meter reads its gain times the true value, which comes from a power flow. In that flow each R follows temperature,

    R(t) = R₀ (1 + Σ aₖ (dₖ(t) - mean of dₖ)),

where the dₖ are ``loads.DRIVERS``. A head reads the voltage at the far end of its transformer over the turns ratio.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from voltprint.impedance import loads as heat
from voltprint.impedance.loads import PATTERNS, bridged, loads, patterns, shapes
from voltprint.impedance.node_equations import Flow, mv_power_flow
from voltprint.impedance.regimes import Regimes
from voltprint.model.holidays import Holidays
from voltprint.model.network import Feeder, Measurements, Network
from voltprint.model.notes import ErrorCode, InputError, examples
from voltprint.model.records import Installations
from voltprint.model.views import Peak, feeder_of, with_feeder
from voltprint.numerics.arrays import Bools, Floats, mean_or_zero
from voltprint.numerics.common_mode import common_mode
from voltprint.preprocess.feeder_meters import Metering
from voltprint.preprocess.values import spikes


@dataclass(frozen=True)
class Model:
    """One set of values for everything that a fit may change."""

    impedance: Floats
    """``PARAMETERS`` by branch."""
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

    def at(self, times: pd.DatetimeIndex) -> Floats:
        """Each tap at each time: (transformers, times)."""
        taps = np.tile(self.first[:, None], len(times))
        for change in self.changes:
            taps[change.transformer, times >= change.at] = change.percent
        return taps


@dataclass(frozen=True)
class Reading:
    """What the meters would read without noise, shaped as in ``Measurements``, and the state behind it."""

    voltage_v: Floats
    power_va: Floats
    flow: Flow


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
        self, model: Model, taps: Taps, source_v: Floats, like: Reading | None = None, warmer: Floats | None = None
    ) -> Reading:
        """Solve the feeder for the source's true voltage.

        `like`, from a similar model, saves sweeps. `warmer` is a further relative rise in every R at each time.
        """
        feeder, known, start = self.feeder, self.loads, like.flow if like else None
        impedance = model.impedance[..., None]
        if model.heating.any() or warmer is not None:
            impedance = np.repeat(impedance, len(source_v), axis=2)
            impedance[0] *= self.warmth(model) + (0 if warmer is None else warmer)
        load = known.guess / model.power_gain[:, feeder.heads, None]
        load += 1e3 * feeder.kva[:, None] * (model.unmetered @ self.shapes(model)) * ~known.measured
        if known.share.any():
            supplied = known.guess.sum(axis=1) + known.surplus + (1 - model.noise[:, None]) * known.flicker
            supplied /= model.power_gain[:, :1]
            for _ in range(1 if start else 3):  # The losses depend on the loads that they are used to find.
                losses = start.source_power - start.power[:, feeder.lines :].sum(axis=1) if start else 0
                load += known.share * (supplied - losses - load.sum(axis=1))[:, None]
                start = mv_power_flow(feeder, impedance, source_v, load, start)
            flow = start
        else:
            flow = mv_power_flow(feeder, impedance, source_v, load, start)
        assert flow is not None
        own = slice(feeder.lines, None)
        turns = (feeder.hv_v / feeder.lv_v)[:, None] * (1 + taps.at(self.measurements.times) / 100)
        voltage = np.vstack([source_v, flow.voltage[own] / turns, flow.sent_voltage[own]])
        power = np.concatenate([flow.source_power[:, None], flow.power[:, own], flow.sent_power[:, own]], axis=1)
        return Reading(voltage * model.voltage_gain[:, None], power * model.power_gain[..., None], flow)


@dataclass(frozen=True)
class Estimates:
    """Arrays of ``PARAMETERS`` by branch, for the record as a whole."""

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

    The paper's solvers keep the likelihood and the weights for each regime apart, along a first axis.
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
    effect = given.read(model, taps, reading.flow.sent_voltage[0], reading, warmer).voltage_v / reading.voltage_v - 1
    effect[np.isnan(residual)] = np.nan
    effect -= mean_or_zero(effect, 0)
    share = np.nansum(effect * (residual - np.nan_to_num(common_mode(residual)))) / (np.nansum(effect**2) + 1e-18)
    return replace(model, weather=np.clip([share], 0, 1))


def predict(feeder: Feeder, fitted: Fitted, measurements: Measurements, holidays: Collection[date] = ()) -> Floats:
    """Every meter's voltage, shaped like ``Measurements.voltage_v``; NaN at times with no source voltage."""
    given = Conditions(feeder, measurements)
    which = fitted.regimes.assign(measurements, holidays) if fitted.regimes else np.zeros(len(measurements.times), int)
    voltage = np.full(measurements.voltage_v.shape, np.nan)
    for number in np.unique(which):
        voltage[:, which == number] = voltages(given, fitted.models[number], fitted.taps)[:, which == number]
    return voltage


def voltages(given: Conditions, model: Model, taps: Taps) -> Floats:
    """The same under one model. A lone spike or gap in the source's voltage is bridged."""
    measured = given.measurements.voltage_v[0]
    steps = np.arange(len(measured))
    known = np.flatnonzero(~np.isnan(measured) & ~spikes(measured, 0.03 * measured, 5))
    if not len(known):
        return _levelled(given, model, taps)
    source_v = np.interp(steps, known, measured[known]) / model.voltage_gain[0]
    reading = given.read(model, taps, source_v)
    if model.weather.any():
        reading = given.read(model, taps, source_v, reading, model.weather * excess_losses(given, model, reading))
    return np.where(np.isin(steps, [known - 1, known, known + 1]), reading.voltage_v, np.nan)


def _levelled(given: Conditions, model: Model, taps: Taps) -> Floats:
    """With no source meter: the voltages whose common level best matches the other meters, where those report."""
    measured = given.measurements.voltage_v
    source_v = np.full(measured.shape[1], given.feeder.nominal_v)
    for _ in range(2):
        voltage = given.read(model, taps, source_v).voltage_v
        ratio = common_mode(measured / voltage)
        source_v = source_v * np.nan_to_num(ratio, nan=1)
    return voltage * ratio


SPIKE = 0.2
"""A lone reading that lifts the whole feeder's load by this share is not taken for its peak."""


def find_peak(feeder: Feeder, fitted: Fitted, measurements: Measurements, earlier: Peak | None = None) -> Peak:
    """The time at which the transformers deliver the most watts, or the `earlier` peak if that was higher."""
    given, model = Conditions(feeder, measurements), fitted.models[0]
    source_v, distance = bridged(voltages(given, model, fitted.taps)[0] / model.voltage_gain[0])
    source_v = np.where(np.isfinite(distance), source_v, feeder.nominal_v)
    load = given.read(model, fitted.taps, source_v).flow.power[:, feeder.lines :]
    total = load[0].sum(axis=0)
    time = int(np.argmax(np.where(spikes(total, SPIKE * np.abs(total), 5), -np.inf, total)))
    if earlier and earlier.power_va[0].sum() > total[time]:
        return earlier
    return Peak(measurements.times[time], float(source_v[time]), load[..., time].copy())


@dataclass(frozen=True)
class FeederModel:
    """A calibration: all that ``predict``, ``export`` and a later update need."""

    books: Network
    metering: Metering
    holidays: Holidays
    method: str
    fitted: Fitted
    start: pd.Timestamp
    """With ``end``, the period of all the readings behind it."""
    end: pd.Timestamp
    installations: Installations
    channel_names: dict[str, str]
    """How the user writes L1, L2 and L3."""
    peak: Peak
    """What ``export`` loads the feeder with."""

    @cached_property
    def feeder(self) -> Feeder:
        """The books as the arrays of the power flow."""
        return feeder_of(self.books)

    @property
    def network(self) -> Network:
        """The books with the estimates, the last taps, the meters and the peak's loads written in."""
        fitted = self.fitted
        return with_feeder(
            self.books, self.feeder, fitted.estimates.value, fitted.taps.last, self.metering.meter, self.peak
        )

    def on_same_clock(self, measurements: Measurements, name: str) -> Measurements:
        """New readings in the calibration's time zone, so that hours of the day and tap changes line up."""
        times, zone = measurements.times, self.end.tz
        if (times.tz is None) != (zone is None):
            has, had = ("no", "did") if times.tz is None else ("a", "did not")
            raise InputError(
                f"{name}: its timestamps have {has} time zone, but those of the calibration {had}",
                ErrorCode.WRONG_RESULT,
            )
        return measurements if zone is None else replace(measurements, times=times.tz_convert(zone))

    def check_update(self, feeder: Feeder, later: Measurements, method: str, regimes: bool | None, name: str) -> None:
        """Refuse to carry this calibration on with anything but later readings of the same feeder and meters."""
        if method != self.method:
            raise InputError(
                f"{name}: was made with method {self.method!r}, so method {method!r} cannot update it",
                ErrorCode.WRONG_RESULT,
            )
        if regimes is not None and regimes != (self.fitted.regimes is not None):
            raise InputError(
                f"{name}: was made {'without' if regimes else 'with'} regimes, and an update keeps that",
                ErrorCode.WRONG_RESULT,
            )
        old, new = _books(self.feeder), _books(feeder)
        shared = (element for element in old if element in new)
        if changed := sorted({*old} ^ {*new}) or [e for e in shared if not np.allclose(old[e], new[e], 1e-6, 0)]:
            raise InputError(
                f"{name}: was made with a different network, at {examples(changed)}; calibrate afresh",
                ErrorCode.WRONG_RESULT,
            )
        if moved := {*enumerate(self.metering.meter)} ^ {*enumerate(later.meter)}:
            meters = sorted({meter for _, meter in moved if meter})
            raise InputError(
                f"{name}: was made with different meters, at {examples(meters)}; calibrate afresh",
                ErrorCode.WRONG_RESULT,
            )
        if later.times[0] <= self.end:
            raise InputError(
                f"{name}: already holds readings up to {self.end}, and the new ones start at {later.times[0]}; "
                "give only later readings, so that none counts twice",
                ErrorCode.WRONG_RESULT,
            )


def _books(feeder: Feeder) -> dict[str, list[float]]:
    """Each element's place and booked values."""
    plates = np.stack([feeder.kva, feeder.hv_v, feeder.lv_v, feeder.tap_percent, feeder.tap_step_percent])
    values = np.vstack(
        [np.arange(len(feeder.name)), feeder.parent, feeder.booked, np.pad(plates, ((0, 0), (feeder.lines, 0)))]
    )
    return dict(zip(feeder.name, values.T.tolist(), strict=True))
