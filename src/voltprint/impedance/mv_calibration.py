"""The default calibration from end to end: the fit and its intervals."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from voltprint.impedance.loads import cleaned
from voltprint.impedance.mv_fit import TOLERANCE, Fit, Likelihood
from voltprint.impedance.mv_likelihood import REGIME, THERMAL, Unknowns, Warming
from voltprint.impedance.mv_model import Conditions, Estimates, Fitted, Model, Taps, with_weather
from voltprint.impedance.regime_test import find_regimes
from voltprint.impedance.regimes import Regimes
from voltprint.model.network import Feeder, Measurements
from voltprint.model.options import Progress, silent
from voltprint.numerics.arrays import Floats, on_one_thread

LITTLE = 0.25
"""Readings that say less of a value than this share of what the books say, and move it by less than this share
of its tolerance, leave it as booked."""
UNMODELLED = np.array([0.01, 0.005, 0.01, 0.005])
"""Relative error in R, X, G and B that no amount of data removes, as the thermal model is only approximate."""
UNMODELLED_BY_REGIMES = np.array([0.03, 0.01, 0.01, 0.005])
"""Regimes miss the heating within each of them."""
Z90 = 1.645


def estimates(fit: Fit, warmth: Floats, regimes: bool) -> Estimates:
    """`warmth` is each branch's R over the model's, averaged over the record by its losses."""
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
    """From the 5%, 50% and 95% points, the 90% interval with a further relative error in each of ``PARAMETERS``."""
    low, middle, high = quantiles
    extra = Z90 * unmodelled[:, None] * middle
    return middle - np.hypot(middle - low, extra), middle + np.hypot(high - middle, extra)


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
    """Fit the whole feeder. With `regimes` left as None, held-back days decide whether R follows regimes or heat.

    `earlier` is this function's result on the same feeder and meters, and older readings. It is updated.
    """
    progress(STEP, 0)
    given = Conditions(feeder, cleaned(feeder, measurements))
    sets = earlier.regimes if earlier else None
    fit = _start(given, sets, holidays, Taps(earlier.taps.last if earlier else feeder.tap_percent), earlier)
    fit.find_taps(steps=2)
    progress(STEP, 0.3)
    fit.converge(6)
    progress(STEP, 0.6)
    times, diagnostics = measurements.times, {}
    if not earlier and (regimes or (regimes is None and times[-1] - times[0] >= SHORTEST)):
        found = find_regimes(feeder, given.measurements, holidays, fit.taps)
        rival = _start(given, found, holidays, fit.taps).resuming(fit)
        if not regimes and found.count > 1:
            diagnostics = {
                f"held_back_error_{k}": _held_back_error(f) for k, f in (("thermal", fit), ("regimes", rival))
            }
            regimes = diagnostics["held_back_error_regimes"] < diagnostics["held_back_error_thermal"]
        if regimes:
            fit, sets = rival, found
            fit.converge(4)
    fitted = _finished(fit, sets, earlier)
    progress(STEP, 1)
    return replace(fitted, diagnostics={"resistance_follows": "regimes" if sets else "heat", **diagnostics})


def _start(
    given: Conditions, sets: Regimes | None, holidays: Collection[date], taps: Taps, earlier: Fitted | None = None
) -> Fit:
    feeder, warming = given.feeder, THERMAL
    if sets:
        given, warming = copy(given), Warming(0, (REGIME,) * sets.count)
        given.waves = np.eye(sets.count)[:, sets.assign(given.measurements, holidays)]
    if earlier:
        patterns, usual, unmetered = earlier.models[0].patterns, earlier.memory["usual"], earlier.memory["unmetered"]
        likelihood = Likelihood(earlier.memory["curvature"], earlier.memory["pull"])
    else:
        heat, weight = _heat(given)
        patterns, usual, unmetered, likelihood = given.patterns(), heat / weight, given.loads.unmetered, None
    blank = replace(Model.booked(feeder), patterns=patterns, heating=np.zeros_like(usual), usual_heat=usual)
    return Fit(given, Unknowns(feeder, blank, given.measurements.meter != "", unmetered, warming), taps, likelihood)


def _heat(given: Conditions) -> tuple[Floats, Floats]:
    """The drivers of each branch's temperature summed over the record by its losses, and the sum of those weights."""
    weight = given.loading[0] + 1e-12
    return np.vstack([(given.loading * weight).sum(axis=2), given.waves @ weight.T]), weight.sum(axis=1)


def _held_back_error(fit: Fit) -> float:
    """Mean voltage error on the last days, in volts at 10 kV, after fitting without them."""
    times = fit.given.measurements.times
    held = np.arange(len(times)) >= (1 - HELD_BACK) * len(times)
    trial = Fit(fit.given, fit.unknowns, fit.taps, ignored=held).resuming(fit)
    trial.converge(2)
    error = np.abs(trial.errors()[1][:, held])
    return float(1e4 * np.nanmean(error)) if not np.isnan(error).all() else 0.0


def _finished(fit: Fit, sets: Regimes | None, earlier: Fitted | None) -> Fitted:
    heat, weight = _heat(fit.given)
    taps, usual = fit.taps, fit.model.usual_heat
    if earlier:
        heat, weight = heat + earlier.memory["heat"], weight + earlier.memory["weight"]
        taps = earlier.taps.followed_by(taps, fit.given.measurements.times[0])
    values = estimates(fit, 1 + np.sum(fit.model.heating * (heat / weight - usual), axis=0), sets is not None)
    model = with_weather(fit.given, fit.model, fit.taps, *fit.errors())
    memory = {
        "curvature": fit.likelihood.curvature,
        "pull": fit.likelihood.pull,
        "usual": usual,
        "heat": heat,
        "weight": weight,
        "unmetered": earlier.memory["unmetered"] if earlier else fit.given.loads.unmetered,
    }
    models = tuple(_in_regime(fit.given.feeder, model, number) for number in range(sets.count)) if sets else (model,)
    return Fitted(models, sets, taps, values, memory=memory)


def _in_regime(feeder: Feeder, model: Model, number: int) -> Model:
    """The model with one regime's resistances as its constant ones."""
    impedance, none = model.impedance.copy(), Model.booked(feeder).heating
    impedance[0] *= 1 + model.heating[2 + number] - np.sum(model.heating * model.usual_heat, axis=0)
    return replace(model, impedance=impedance, heating=none, usual_heat=none)
