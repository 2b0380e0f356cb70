"""The default calibration of an MV feeder, from cleaned measurements to estimates with their intervals."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from voltprint.impedance.mv_fit import Fit
from voltprint.impedance.mv_model import Conditions, Estimates, Fitted, Memory, Model, Taps, with_weather
from voltprint.impedance.mv_prior import REGIME, THERMAL, TOLERANCE, Unknowns, Warming
from voltprint.impedance.regime_test import calendar_regimes, find_regimes
from voltprint.impedance.regimes import Regimes
from voltprint.model.network import Feeder, Measurements
from voltprint.model.options import Progress, silent
from voltprint.numerics.arrays import Floats, on_one_thread
from voltprint.numerics.gauss_newton import Likelihood

LITTLE = 0.25
"""A value stays as booked if the readings have under this share of the books' precision, and also move it by under
this share of its tolerance."""
UNMODELLED = np.array([0.01, 0.005, 0.01, 0.005])
"""Relative error in R, X, G and B that no amount of data removes, as the thermal model is only approximate."""
UNMODELLED_BY_REGIMES = np.array([0.03, 0.01, 0.01, 0.005])
"""Regimes miss the heating within each of them."""
Z90 = 1.645
"""Half the width of a normal distribution's 90% interval, in standard deviations."""
HELD_BACK = 0.2
"""The last part of the record, on which regimes and the thermal term are compared."""
SHORTEST = pd.Timedelta(days=5)
"""A record too short to hold a day back gets the thermal term."""
STEP = "Fitting the feeder"


@on_one_thread
def calibrate_feeder(
    feeder: Feeder,
    measurements: Measurements,
    holidays: Collection[date] = (),
    *,
    regimes: bool | None = None,
    earlier: Fitted | None = None,
    progress: Progress = silent,
) -> Fitted:
    """Fit the impedances, taps and meter gains of a whole feeder.

    The taps are found first, and Gauss-Newton steps then fit the rest. R varies with temperature, either by a thermal
    term,

        R(t) = R₀ (1 + Σ aₖ (dₖ(t) - mean of dₖ)),

    where the dₖ are ``loads.DRIVERS``, or by one factor for each regime.

    Args:
        feeder: The network as booked.
        measurements: Cleaned readings, in volts, watts and vars.
        holidays: The dates that are not workdays, besides weekends.
        regimes: Whether R follows regimes. If None, the choice goes to whichever predicts held-back days better.
        earlier: This function's result on older readings of the same feeder and meters, which is then updated.
        progress: Called with the step's name and the share of it that is done.
    """
    progress(STEP, 0)
    given = Conditions(feeder, measurements)
    sets = earlier.regimes if earlier else None
    fit = _start(given, sets, holidays, Taps(earlier.taps.last if earlier else feeder.tap_percent), earlier)
    fit.find_taps(steps=2)
    progress(STEP, 0.3)
    fit.converge(6)
    progress(STEP, 0.6)
    times, diagnostics = measurements.times, dict[str, float]()
    if not earlier and regimes is None and times[-1] - times[0] >= SHORTEST:
        # OPTICS costs as much as half the fit, and finds much the same sets as the calendar, so those are tried first.
        regimes, diagnostics = _regimes_predict_better(
            fit, calendar_regimes(feeder, measurements, holidays, fit.taps), holidays
        )
        if regimes:
            sets = find_regimes(feeder, measurements, holidays, fit.taps)
            regimes, diagnostics = _regimes_predict_better(fit, sets, holidays)
    if not earlier:
        sets = (sets or find_regimes(feeder, measurements, holidays, fit.taps)) if regimes else None
        if sets:
            fit = _start(given, sets, holidays, fit.taps).resuming(fit)
            fit.converge(4)
    fitted = _finished(fit, sets, earlier)
    progress(STEP, 1)
    return replace(fitted, diagnostics={"resistance_follows": "regimes" if sets else "heat", **diagnostics})


def estimates(fit: Fit, warmth: Floats, regimes: bool) -> Estimates:
    """Each impedance for the record as a whole, with its 90% interval.

    Args:
        fit: A converged fit.
        warmth: Each branch's R over the model's, averaged over the record with its losses as weights.
        regimes: Whether R follows regimes, which leave more unmodelled than the thermal term does.
    """
    posterior, table, booked = fit.posterior, fit.unknowns.table, fit.given.feeder.booked
    kept = (posterior.informed < LITTLE) & (posterior.moved < LITTLE)

    informed = table(~kept) > 0
    scale = booked.copy()
    scale[0] *= np.where(informed[0], warmth, 1)
    value = np.where(informed, table(fit.values), 1) * scale
    quantiles = [table(posterior.quantile(share)) * scale for share in (0.05, 0.5, 0.95)]
    low, high = widened(quantiles, UNMODELLED_BY_REGIMES if regimes else UNMODELLED)
    far_off = table(posterior.beyond(np.maximum(0.3, 2.2 * TOLERANCE)))
    return Estimates(value, np.minimum(low, value), np.maximum(high, value), informed, far_off)


def widened(quantiles: Sequence[Floats], unmodelled: Floats) -> tuple[Floats, Floats]:
    """The ends of a 90% interval, with the error of the model itself added in quadrature.

    Args:
        quantiles: The posterior's 5%, 50% and 95% points, each as ``PARAMETERS`` by branch.
        unmodelled: The relative standard deviation to add, for each of ``PARAMETERS``.
    """
    low, middle, high = quantiles
    extra = Z90 * unmodelled[:, None] * middle
    return middle - np.hypot(middle - low, extra), middle + np.hypot(high - middle, extra)


def _start(
    given: Conditions, sets: Regimes | None, holidays: Collection[date], taps: Taps, earlier: Fitted | None = None
) -> Fit:
    feeder, warming = given.feeder, THERMAL
    if sets:
        given, warming = copy(given), Warming(0, (REGIME,) * sets.count)
        given.waves = np.eye(sets.count)[:, sets.assign(given.measurements, holidays)]
    if earlier:
        assert earlier.memory.usual_heat is not None
        patterns, usual, unmetered = earlier.models[0].patterns, earlier.memory.usual_heat, earlier.memory.unmetered
        likelihood = Likelihood(earlier.memory.information, earlier.memory.vector)
    else:
        heat, weight = _heat(given)
        patterns, usual, unmetered, likelihood = given.patterns(), heat / weight, given.loads.unmetered, None
    blank = replace(Model.booked(feeder), patterns=patterns, heating=np.zeros_like(usual), usual_heat=usual)
    return Fit(given, Unknowns(feeder, blank, given.measurements.meter != "", unmetered, warming), taps, likelihood)


def _regimes_predict_better(fit: Fit, sets: Regimes, holidays: Collection[date]) -> tuple[bool, dict[str, float]]:
    """Whether these sets beat the thermal term of `fit` on held-back days; and the two errors, as diagnostics."""
    if sets.count == 1:
        return False, {}
    thermal, regimes = map(_held_back_error, (fit, _start(fit.given, sets, holidays, fit.taps).resuming(fit)))
    return regimes < thermal, {"held_back_error_thermal": thermal, "held_back_error_regimes": regimes}


def _held_back_error(fit: Fit) -> float:
    """Mean voltage error on the last days, in volts at 10 kV, after fitting without them."""
    times = fit.given.measurements.times
    held = np.arange(len(times)) >= (1 - HELD_BACK) * len(times)
    trial = Fit(fit.given, fit.unknowns, fit.taps, ignored=held).resuming(fit)
    trial.converge(2)
    error = np.abs(trial.errors()[1][:, held])
    return float(1e4 * np.nanmean(error)) if not np.isnan(error).all() else 0.0


def _heat(given: Conditions) -> tuple[Floats, Floats]:
    """The drivers of each branch's temperature summed over the record by its losses, and the sum of those weights."""
    weight = given.loading[0] + 1e-12
    return np.vstack([(given.loading * weight).sum(axis=2), given.waves @ weight.T]), weight.sum(axis=1)


def _finished(fit: Fit, sets: Regimes | None, earlier: Fitted | None) -> Fitted:
    heat, weight = _heat(fit.given)
    taps, usual = fit.taps, fit.model.usual_heat
    if earlier:
        assert earlier.memory.heat is not None
        heat, weight = heat + earlier.memory.heat, weight + earlier.memory.weight
        taps = earlier.taps.followed_by(taps, fit.given.measurements.times[0])
    values = estimates(fit, 1 + np.sum(fit.model.heating * (heat / weight - usual), axis=0), sets is not None)
    model = with_weather(fit.given, fit.model, fit.taps, *fit.errors())
    unmetered = earlier.memory.unmetered if earlier else fit.given.loads.unmetered
    memory = Memory(fit.likelihood.information, fit.likelihood.vector, unmetered, weight, heat, usual)
    models = tuple(_in_regime(fit.given.feeder, model, number) for number in range(sets.count)) if sets else (model,)
    return Fitted(models, sets, taps, values, memory)


def _in_regime(feeder: Feeder, model: Model, number: int) -> Model:
    """The model with one regime's resistances as its constant ones."""
    impedance, none = model.impedance.copy(), Model.booked(feeder).heating
    impedance[0] *= 1 + model.heating[2 + number] - np.sum(model.heating * model.usual_heat, axis=0)
    return replace(model, impedance=impedance, heating=none, usual_heat=none)
