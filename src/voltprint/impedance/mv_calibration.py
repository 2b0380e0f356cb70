"""The default calibration of an MV feeder, from cleaned measurements to estimates with their intervals."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import replace
from datetime import date
from itertools import count

import numpy as np
import pandas as pd

from voltprint.impedance.goodness_of_fit import (
    allowing_for,
    implausible,
    out_of_place,
    refuse_impossible_drops,
    unexplained,
    unmetered_plant,
)
from voltprint.impedance.mv_fit import Fit
from voltprint.impedance.mv_model import Conditions, Estimates, Fitted, Memory, Model, Taps, with_controls, with_weather
from voltprint.impedance.mv_prior import REGIME, THERMAL, TOLERANCE, Unknowns, Warming
from voltprint.impedance.regime_test import calendar_regimes, find_regimes
from voltprint.impedance.regimes import Regimes
from voltprint.model.misfits import APART, IMPLAUSIBLE, LARGE, Cause, Misfit, in_doubt
from voltprint.model.network import Feeder, Measurements
from voltprint.model.options import Progress, silent
from voltprint.numerics.arrays import Bools, Floats, mean_or_zero, on_one_thread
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
"""The last part of the record, on which the fit is tested, and regimes are compared with the thermal term."""
SHORTEST = pd.Timedelta(days=5)
"""A record too short to hold a day back gets the thermal term."""
MOST_COMPARED = 100
"""So does a feeder with more transformers than this, on which the comparison would double the time."""
MOST_TURNS = 8
"""How often the fit starts again without something that is out of place."""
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
    booked = Conditions(feeder, measurements)
    refuse_impossible_drops(booked)
    sets, misfits = (earlier.regimes, [*earlier.misfits]) if earlier else (None, [])
    misfits += [] if Cause.UNMETERED_PLANT in [misfit.cause for misfit in misfits] else unmetered_plant(booked)
    fit = _placed(booked, misfits, lambda given, hidden: _start(feeder, given, hidden, sets, holidays, earlier))
    fit.converge(4)
    progress(STEP, 0.6)
    times, diagnostics = measurements.times, dict[str, float]()
    held = np.arange(len(times)) >= (1 - HELD_BACK) * len(times)
    trial = _without(fit, held)
    misfits += [one for one in unexplained(trial, held) if one.branch not in [misfit.branch for misfit in misfits]]
    simple = not misfits and not feeder.regulators and len(feeder.kva) <= MOST_COMPARED
    if not earlier and regimes is None and simple and times[-1] - times[0] >= SHORTEST:
        # OPTICS costs as much as half the fit, and finds much the same sets as the calendar, so those are tried first.
        for find in (calendar_regimes, find_regimes):
            sets = find(feeder, measurements, holidays, fit.taps)
            regimes, diagnostics = _regimes_predict_better(fit, trial, held, sets, holidays)
            if not regimes:
                break
    if not earlier:
        sets = (sets or find_regimes(feeder, measurements, holidays, fit.taps)) if regimes else None
        if sets:
            fit = _start(feeder, fit.given, fit.hidden, sets, holidays).resuming(fit)
            fit.converge(4)
    fitted = _finished(fit, sets, earlier, feeder, misfits)
    progress(STEP, 1)
    return replace(fitted, diagnostics={"resistance_follows": "regimes" if sets else "heat", **diagnostics})


def _placed(booked: Conditions, misfits: list[Misfit], start: Callable[[Conditions, Floats], Fit]) -> Fit:
    """A rough fit with its taps, started again without each thing that is out of place, which `misfits` gains."""
    found = None
    for turn in count():
        # A small misfit spoils the impedances near it, but its meters still show the taps.
        large = [one for one in misfits if one.size > LARGE or one.cause not in APART]
        if found is None or any(one.size > LARGE for one in found):
            fit = start(*allowing_for(booked, large))
            fit.find_taps(steps=2)
        if large != misfits:
            taps, fit = fit.taps, start(*allowing_for(booked, misfits))
            fit.taps = taps
        fit.converge(2)
        if turn == MOST_TURNS or not (found := out_of_place(fit)):
            break
        misfits += found
    # Two heads that look swapped are only called so where the rest of the feeder is as the books have it.
    swaps = [one for one in misfits if one.cause == Cause.SWAPPED_HEADS and one.other is not None]
    if any(one.cause == Cause.OPEN_POINT for one in misfits):
        parent = booked.feeder.parent
        misfits[:] = [
            replace(one, cause=Cause.OTHER_BUS, other=int(parent[one.other])) if one in swaps else one
            for one in misfits
        ]
    else:
        fit.taps = fit.taps.reset([one.branch - booked.feeder.lines for one in swaps], booked.feeder.tap_percent)
    return fit


def estimates(fit: Fit, warmth: Floats, regimes: bool) -> Estimates:
    """Each impedance for the record as a whole, with its 90% interval.

    Args:
        fit: A converged fit.
        warmth: Each branch's R over the model's, averaged over the record with its losses as weights.
        regimes: Whether R follows regimes, which leave more unmodelled than the thermal term does.
    """
    posterior, table = fit.posterior, fit.unknowns.table
    kept = (posterior.informed < LITTLE) & (posterior.moved < LITTLE)

    informed = table(~kept) > 0
    scale = fit.given.feeder.at_taps(fit.taps.last)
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
    feeder: Feeder,
    given: Conditions,
    hidden: Floats,
    sets: Regimes | None,
    holidays: Collection[date],
    earlier: Fitted | None = None,
) -> Fit:
    warming = THERMAL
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
    unknowns = Unknowns(feeder, blank, given, unmetered, warming)
    return Fit(given, unknowns, Taps(earlier.taps.last if earlier else feeder.tap_percent), likelihood, hidden=hidden)


def _without(fit: Fit, held: Bools) -> Fit:
    """The fit as it would be without the `held` times. The problem is nearly linear, so one step gets there."""
    trial = Fit(fit.given, fit.unknowns, fit.taps, fit.earlier, held, fit.hidden).resuming(fit)
    trial.step(0)
    return trial


def _regimes_predict_better(
    fit: Fit, trial: Fit, held: Bools, sets: Regimes, holidays: Collection[date]
) -> tuple[bool, dict[str, float]]:
    """Whether these sets beat the thermal term on the `held` times; and the two errors in 10 kV, as diagnostics."""
    if sets.count == 1:
        return False, {}
    other = _without(_start(fit.given.feeder, fit.given, fit.hidden, sets, holidays).resuming(fit), held)
    thermal, regimes = (
        1e4 * float(mean_or_zero(np.abs(one.errors()[1][:, held]).ravel(), 0)) for one in (trial, other)
    )
    return regimes < thermal, {"held_back_error_thermal": thermal, "held_back_error_regimes": regimes}


def _heat(given: Conditions) -> tuple[Floats, Floats]:
    """The drivers of each branch's temperature summed over the record by its losses, and the sum of those weights."""
    weight = given.loading[0] + 1e-12
    return np.vstack([(given.loading * weight).sum(axis=2), given.waves @ weight.T]), weight.sum(axis=1)


def _finished(fit: Fit, sets: Regimes | None, earlier: Fitted | None, feeder: Feeder, misfits: list[Misfit]) -> Fitted:
    heat, weight = _heat(fit.given)
    taps, usual = fit.taps, fit.model.usual_heat
    if earlier:
        assert earlier.memory.heat is not None
        heat, weight = heat + earlier.memory.heat, weight + earlier.memory.weight
        taps = earlier.taps.followed_by(taps, fit.given.measurements.times[0])
    values = estimates(fit, 1 + np.sum(fit.model.heating * (heat / weight - usual), axis=0), sets is not None)
    booked = feeder.at_taps(taps.last)
    heard, misfits = fit.given.measurements.heard, [misfit for misfit in misfits if misfit.cause not in IMPLAUSIBLE]
    blamed = in_doubt(feeder, misfits, heard)
    misfits += [slip for slip in implausible(feeder, values, booked) if slip.branch not in blamed]
    values = _distrusted(values, booked, in_doubt(feeder, misfits, heard))
    reading, residual = fit.errors()
    model = with_controls(fit.given, with_weather(fit.given, fit.model, fit.taps, reading, residual), fit.taps, reading)
    model = replace(model, regulation=model.regulation[: len(feeder.regulators)])
    unmetered = earlier.memory.unmetered if earlier else fit.given.loads.unmetered
    memory = Memory(fit.likelihood.information, fit.likelihood.vector, unmetered, weight, heat, usual)
    models = tuple(_in_regime(fit.given.feeder, model, number) for number in range(sets.count)) if sets else (model,)
    return Fitted(models, sets, taps, values, memory, misfits=tuple(misfits))


def _distrusted(values: Estimates, booked: Floats, blamed: dict[int, Misfit]) -> Estimates:
    """The estimates with those in doubt widened, and set back to the books unless they still fit better."""
    doubted = np.isin(np.arange(booked.shape[1]), list(blamed))
    kept = [k for k, misfit in blamed.items() if misfit.cause in (Cause.UNEXPLAINED, Cause.UNIT) and misfit.branch >= 0]
    informed = values.informed & (~doubted | np.isin(np.arange(booked.shape[1]), kept))
    value = np.where(informed, values.value, booked)
    reach = np.where(doubted, np.exp(Z90 * TOLERANCE[0]), 1)
    low, high = np.minimum(values.low, value / reach), np.maximum(values.high, value * reach)
    return Estimates(value, low, high, informed, values.far_off * ~doubted)


def _in_regime(feeder: Feeder, model: Model, number: int) -> Model:
    """The model with one regime's resistances as its constant ones."""
    impedance, none = model.impedance.copy(), Model.booked(feeder).heating
    impedance[0] *= 1 + model.heating[2 + number] - np.sum(model.heating * model.usual_heat, axis=0)
    return replace(model, impedance=impedance, heating=none, usual_heat=none)
