"""The paper's calibration (figure 3): divide the times into sets, and solve the node equations of each set."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import date
from statistics import fmean
from typing import Literal, TypeAlias

import numpy as np

from voltprint.impedance.mv_model import Conditions, Fitted, Memory, Model, Taps
from voltprint.impedance.regime_test import find_regimes, read_under
from voltprint.model.network import Feeder, Measurements
from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.options import Progress, silent
from voltprint.numerics.arrays import TINY, Floats, on_one_thread
from voltprint.papers.parameters.elements import Sample, Solved, solve_elements
from voltprint.papers.parameters.estimates import Pooled
from voltprint.papers.parameters.ratios import read_taps, voltage_gains
from voltprint.papers.parameters.solvers import Search, least_squares, mcmc, smbo

Solver: TypeAlias = Literal["ls", "mcmc", "smbo"]
SOLVERS: dict[str, Search] = {"ls": least_squares, "mcmc": mcmc, "smbo": smbo}
MOST_TIMES = 3000
"""A larger set is solved on a sample of its times, which bounds the work."""
JOINED: dict[str, Callable[[list[float]], float]] = {"ess": min, "accepted": min, "trials": sum, "misfit_left": fmean}
"""How the equations' diagnostics are joined, where not by their maximum."""
STEP = "Fitting the feeder"


@on_one_thread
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
) -> Fitted:
    """Fit constant parameters to the whole record, or to each of its regimes.

    Args:
        feeder: The network as booked.
        measurements: Cleaned readings, in volts, watts and vars.
        holidays: The dates that are not workdays, besides weekends.
        method: The solver.
        regimes: Whether to fit each regime apart.
        earlier: This function's result on older readings of the same feeder and meters. It keeps its sets, whatever
            `regimes` says, and its values are averaged with the new ones by the losses of each record.
        seed: For the random draws.
        progress: Called with the step's name and the share of it that is done.

    Raises:
        InputError: The feeder has plant that the node equations do not describe.
    """
    if method not in SOLVERS:
        raise ValueError(f"The method must be one of {', '.join(SOLVERS)}, not {method!r}.")
    if not feeder.is_plain:
        raise InputError(
            f"method {method!r} solves only a radial feeder of lines and transformers, as in its paper, and this "
            "network has a ring, a regulator or a capacitor; use method 'auto'",
            ErrorCode.BAD_NETWORK,
        )
    progress(STEP, 0)
    given, times, books = Conditions(feeder, measurements), measurements.times, Model.booked(feeder)
    assumed = earlier.taps.last if earlier else feeder.tap_percent
    ratio, load = read_under(given, books, Taps(assumed))
    taps = read_taps(feeder, times, assumed, ratio, load)
    record = Sample(measurements, load, given.loading, taps.at(times))

    sets = earlier.regimes if earlier else find_regimes(feeder, measurements, holidays, taps) if regimes else None
    which = sets.assign(measurements, holidays) if sets else np.zeros(len(times), int)
    members = [np.flatnonzero(which == number) for number in range(sets.count if sets else 1)]
    losses = np.array([given.loading[0][:, own].sum(axis=1) for own in members])
    weight = losses + (earlier.memory.weight if earlier else 0)

    solved: dict[int, Solved] = {}
    models = list(earlier.models) if earlier else [books] * len(members)
    for number in np.unique(which).tolist():
        drawn = np.sort(np.random.default_rng(seed).permutation(members[number])[:MOST_TIMES])
        solved[number] = found = solve_elements(feeder, record.at(drawn), SOLVERS[method], seed)
        before = models[number]
        impedance = np.where(np.isfinite(found.deviation), found.factor * feeder.booked, before.impedance)
        ratio = read_under(given, replace(books, impedance=impedance), taps)[0][:, members[number]]
        gain = voltage_gains(ratio, before.voltage_gain)
        share, overall = _share(losses[number], weight[number]), _share(losses[number].sum(), weight[number].sum())
        models[number] = replace(
            books,
            impedance=before.impedance + share * (impedance - before.impedance),
            voltage_gain=before.voltage_gain + overall * (gain - before.voltage_gain),
        )
        progress(STEP, (number + 1) / len(members))

    pooled = Pooled.of_sets(list(solved.values()), losses[list(solved)])
    if earlier:
        known = Pooled.of_estimates(earlier.estimates, feeder.at_taps(earlier.taps.last))
        pooled = pooled.after(known, _share(losses.sum(axis=0), weight.sum(axis=0)))
        taps = earlier.taps.followed_by(taps, times[0])
    return Fitted(
        models=tuple(models),
        regimes=sets,
        taps=taps,
        estimates=pooled.estimates(feeder.at_taps(taps.last)),
        memory=Memory(information=np.zeros((0, 0)), vector=np.zeros(0), unmetered=given.loads.unmetered, weight=weight),
        diagnostics=_joined([one for found in solved.values() for one in found.diagnostics]),
    )


def _share(losses: Floats, total: Floats) -> Floats:
    """The new readings' weight in an update; one if there are no earlier ones."""
    return (losses + TINY) / (total + TINY)


def _joined(diagnostics: Sequence[dict[str, float]]) -> dict[str, float | str]:
    names = diagnostics[0] if diagnostics else ()
    return {"equations": len(diagnostics)} | {k: JOINED.get(k, max)([one[k] for one in diagnostics]) for k in names}
