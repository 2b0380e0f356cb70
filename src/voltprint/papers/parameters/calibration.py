"""The parameter-identification paper's calibration: find the taps and the sets, solve each set, and pool them.

The paper is "A Data Preprocessing Based on Cluster and Testing of Parameter Identification Method in Power Distribution
Network", Energies 15(21), 8007, 2022.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from voltprint.impedance.mv_calibration import LITTLE, widened
from voltprint.impedance.mv_fit import Fit
from voltprint.impedance.mv_model import Conditions, Estimates, Fitted, Memory, Model, Taps
from voltprint.impedance.mv_prior import CENTRE, TOLERANCE, Kind, Unknowns, Warming
from voltprint.impedance.regime_test import find_regimes
from voltprint.model.network import Feeder, Measurements
from voltprint.model.options import Progress, silent
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.gauss_newton import Likelihood
from voltprint.papers.parameters.objective import Misfit, Problem, Solution, prior_precision
from voltprint.papers.parameters.solvers import least_squares, mcmc, smbo

UNMODELLED = np.array([0.025, 0.005, 0.01, 0.005])
"""Relative error in R, X, G and B that no amount of data removes, as R is not constant even within a set."""
LEAST = 0.02
"""No value is reported below this share of the booked one."""
Solver: TypeAlias = Literal["ls", "mcmc", "smbo"]
Each: TypeAlias = Callable[
    [str, Callable[..., Solution], Sequence[tuple[Any, ...]]], Iterator[tuple[int, Solution | Exception]]
]
"""Runs a function on each task of a named step, and yields each task's number with its result or its error."""
MOST_STATES = 150_000
"""Branches times samples in one set's fit. A larger set is sampled, which bounds the time and memory."""
FEWEST_SAMPLES = 200
"""However large the feeder, a set keeps this many."""
WORST = {"ess": min, "accepted": min}
"""How the sets' diagnostics are joined, where not by their maximum."""
STEP = "Fitting the feeder"


def calibrate_as_published(
    feeder: Feeder,
    measurements: Measurements,
    holidays: Collection[date] = (),
    *,
    method: Solver,
    regimes: bool = False,
    earlier: Fitted | None = None,
    seed: int = 0,
    progress: Progress = silent,
    each: Each | None = None,
) -> Fitted:
    """Fit constant parameters to the whole record, or to each of its regimes.

    Args:
        feeder: The network as booked.
        measurements: Cleaned readings, in volts, watts and vars.
        holidays: The dates that are not workdays, besides weekends.
        method: The solver.
        regimes: Whether to fit each regime apart.
        earlier: This function's result on older readings of the same feeder and meters, which is then updated. It keeps
            its sets, whatever `regimes` says.
        seed: For the random draws.
        progress: Called with the step's name and the share of it that is done.
        each: Solves the sets in parallel, as ``Workers.each`` does. Without it they are solved in turn.
    """
    if method not in get_args(Solver):
        raise ValueError(f"The method must be one of {', '.join(get_args(Solver))}, not {method!r}.")
    progress(STEP, 0)
    given = Conditions(feeder, measurements)
    unmetered = earlier.memory.unmetered > 0 if earlier else given.loads.unmetered
    pilot = _pilot(given, unmetered, earlier)
    sets = earlier.regimes if earlier else None
    if regimes and not earlier:
        sets = find_regimes(feeder, given.measurements, holidays, pilot.taps)
    which = sets.assign(given.measurements, holidays) if sets else np.zeros(len(measurements.times), int)
    members = [np.flatnonzero(which == number) for number in range(sets.count if sets else 1)]
    progress(STEP, 0.2)

    misfit, solved = Misfit(pilot), {}
    tasks = [
        (method, misfit.at(_sampled(feeder, times, seed)), _remembered(earlier, number), seed)
        for number, times in enumerate(members)
    ]
    in_turn = enumerate(_solved(*task) for task in tasks)
    for number, result in each("Solving the sets", _solved, tasks) if each and len(tasks) > 1 else in_turn:
        if isinstance(result, Exception):
            raise result
        solved[number] = result
    solutions = [solved[number] for number in range(len(tasks))]
    progress(STEP, 1)

    losses = np.array([given.loading[0][:, times].sum(axis=1) + 1e-12 for times in members])
    memory = Memory(
        information=np.array([solution.likelihood.information for solution in solutions]),
        vector=np.array([solution.likelihood.vector for solution in solutions]),
        unmetered=unmetered,
        weight=losses + (earlier.memory.weight if earlier else 0),
    )
    least = np.where(pilot.unknowns.kind == Kind.OTHER, -np.inf, LEAST)
    return Fitted(
        models=tuple(pilot.unknowns.model(np.maximum(solution.values, least)) for solution in solutions),
        regimes=sets,
        taps=earlier.taps.followed_by(pilot.taps, measurements.times[0]) if earlier else pilot.taps,
        estimates=estimates(pilot.unknowns, solutions, memory.weight),
        diagnostics={k: WORST.get(k, max)(s.diagnostics[k] for s in solutions) for k in solutions[0].diagnostics},
        memory=memory,
    )


def estimates(unknowns: Unknowns, solutions: Sequence[Solution], losses: Floats) -> Estimates:
    """Each impedance for the record as a whole: the mean over the sets, with their losses as weights.

    The sets' quantiles are averaged, not their variances, because the sets share their prior and their meters' faults.

    Args:
        unknowns: What was fitted.
        solutions: One for each set.
        losses: Each branch's squared loading, summed over each set: (sets, branches).
    """
    booked, entries, table = unknowns.blank.impedance, unknowns.impedances, unknowns.table
    count, kind = len(entries), unknowns.kind[: len(entries)]
    weight = (losses / losses.sum(axis=0))[:, entries % booked.shape[1]]
    tolerance, usual = TOLERANCE[kind], np.exp(CENTRE[kind])

    value = np.sum(weight * [solution.values[:count] for solution in solutions], axis=0)
    draws = np.sum(weight[:, None] * [np.sort(solution.draws[:, :count], axis=0) for solution in solutions], axis=0)
    draws, moved = np.maximum(draws, LEAST), (value - usual) / tolerance
    precision = np.ones(len(unknowns.kind))
    precision[:count] = prior_precision(moved)
    information = sum(solution.likelihood.information for solution in solutions)
    evidence = (1 / np.diag(np.linalg.inv(information + np.diag(precision))) - precision)[:count]
    informed = table((evidence >= LITTLE) | (np.abs(moved) >= LITTLE)) > 0
    estimate = np.where(informed, table(np.maximum(value, LEAST)), 1) * booked
    quantiles = [table(factors) * booked for factors in np.quantile(draws, [0.05, 0.5, 0.95], axis=0)]
    low, high = widened(quantiles, UNMODELLED)
    distance = np.minimum(np.abs(np.log(draws)), np.abs(np.log(draws / usual)))
    far_off = table(np.mean(distance > np.maximum(0.3, 2.2 * tolerance), axis=0))
    return Estimates(estimate, np.minimum(np.maximum(low, 0), estimate), np.maximum(high, estimate), informed, far_off)


def _pilot(given: Conditions, unmetered: Bools, earlier: Fitted | None) -> Fit:
    """A rough fit of the whole record, which finds the taps and shows how noisy the readings are."""
    feeder = given.feeder
    blank = replace(Model.booked(feeder), patterns=earlier.models[0].patterns if earlier else given.patterns())
    unknowns = Unknowns(feeder, blank, given.measurements.meter != "", unmetered, Warming(0, ()))
    pilot = Fit(given, unknowns, Taps(earlier.taps.last if earlier else feeder.tap_percent))
    pilot.find_taps(steps=2)
    pilot.converge(3)
    return pilot


def _sampled(feeder: Feeder, times: Ints, seed: int) -> Ints:
    most = max(MOST_STATES // len(feeder.name), FEWEST_SAMPLES)
    return np.sort(np.random.default_rng(seed).permutation(times)[:most])


def _remembered(earlier: Fitted | None, number: int) -> Likelihood | None:
    return Likelihood(earlier.memory.information[number], earlier.memory.vector[number]) if earlier else None


def _solved(method: Solver, misfit: Misfit, earlier: Likelihood | None, seed: int) -> Solution:
    solver = {"ls": least_squares, "mcmc": mcmc, "smbo": smbo}[method]
    with threadpool_limits(1):  # The sets share the cores, and sums must not depend on how many there are.
        return solver(Problem(misfit, earlier), seed)
