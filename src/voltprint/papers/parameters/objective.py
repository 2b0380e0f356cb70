"""What all three solvers maximise: the posterior of the unknowns under the node equations.

    log p(z) = -|A e(z)|² / 2 - Σ (v + 1) / 2 · ln(1 + zₖ² / v) + constant.

Here e holds the errors of the modelled voltages and powers, and A whitens them. Each zₖ is an unknown's distance from
its usual value, in tolerances, and has a Student's t prior with v = ``FREEDOM``.
"""

from copy import copy
from dataclasses import dataclass, fields

import numpy as np

from voltprint.impedance.loads import Loads
from voltprint.impedance.mv_fit import (
    POWER_FLOOR,
    VOLTAGE_FLOOR,
    Fit,
    power_scale,
)
from voltprint.impedance.mv_model import Reading
from voltprint.impedance.mv_prior import CENTRE, TOLERANCE
from voltprint.impedance.node_equations import Flow
from voltprint.numerics.arrays import Floats, Ints, median, spread
from voltprint.numerics.gauss_newton import OUTLIER, Likelihood, whitening_matrix

FEWEST = 5
"""A meter with fewer readings is left out."""
FREEDOM = 4
"""The degrees of freedom of the Student's t prior, whose tails let a booked value be grossly wrong."""
NUDGE = 0.1
"""The step of the finite differences, in tolerances."""
DRAWS = 2000


@dataclass(frozen=True)
class Solution:
    """What a solver found for one set of times."""

    values: Floats
    draws: Floats
    """From the posterior, or its normal approximation: (draws, unknowns)."""
    likelihood: Likelihood
    diagnostics: dict[str, float]


class Misfit:
    """The errors in every voltage, and in the power at the source and the primaries, for any values of the unknowns.

    A pilot fit settles what the solvers take as given: the taps, the faulty readings, and the weights.
    """

    def __init__(self, pilot: Fit) -> None:
        self.given, self.unknowns, self.taps, self.pilot = pilot.given, pilot.unknowns, pilot.taps, pilot.values
        self._like, voltage = pilot.errors()
        feeder, measured = self.given.feeder, self.given.measurements
        self._size = power_scale(self._like.power_va)
        # A power is only checked where the loads below it are measured.
        loads, checked = self.given.loads.measured.all(axis=0), np.zeros(voltage.shape, bool)
        checked[0], checked[feeder.primaries] = loads.all(axis=0), loads
        power = np.where(checked, (measured.power_va - self._like.power_va) / self._size, np.nan).reshape(
            -1, len(measured.times)
        )
        odd = np.abs(power - median(power, 1)[:, None]) > OUTLIER * np.maximum(spread(power), POWER_FLOOR)[:, None]
        wrong_load = (np.isnan(voltage) & ~np.isnan(measured.voltage_v)).any(axis=0)
        wrong_load &= pilot.power_spikes
        kept = np.vstack([~np.isnan(voltage), ~np.isnan(power) & ~odd]) & ~wrong_load
        self._rows = np.flatnonzero(kept.sum(axis=1) >= FEWEST)
        self._kept, self._voltages = kept[self._rows], int(np.sum(self._rows < len(voltage)))
        floor = np.where(self._rows < len(voltage), VOLTAGE_FLOOR, POWER_FLOOR)
        self._weights = whitening_matrix(self._errors(self._like), self._kept, floor)

    def __call__(self, values: Floats) -> Floats:
        """Solve the feeder, and give errors that are independent and of unit variance if `values` are right."""
        if not self.samples:
            return np.zeros(0)
        source_v = self._like.flow.sent_voltage[0]
        reading = self.given.read(self.unknowns.model(values), self.taps, source_v, self._like)
        return (self._weights @ self._errors(reading)).ravel()

    @property
    def samples(self) -> int:
        """The number of times."""
        return self._kept.shape[1]

    def at(self, times: Ints) -> "Misfit":
        """The same over some of the times."""
        part, like = copy(self), self._like
        part.given = given = copy(self.given)
        given.measurements = given.measurements.at(times)
        given.loads = Loads(*_columns(given.loads, times))
        given.loading, given.waves = given.loading[..., times], given.waves[..., times]
        part._like = Reading(like.voltage_v[:, times], like.power_va[..., times], Flow(*_columns(like.flow, times)))
        part._size, part._kept = self._size[..., times], self._kept[:, times]
        return part

    def _errors(self, reading: Reading) -> Floats:
        measured = self.given.measurements
        power = (measured.power_va - reading.power_va) / self._size
        errors = np.vstack([np.log(measured.voltage_v / reading.voltage_v), *power])[self._rows]
        errors[~self._kept] = 0
        # Only differences between meters count, as in equation 9: what they share is the source's true voltage.
        voltage, kept = errors[: self._voltages], self._kept[: self._voltages]
        voltage -= kept * voltage.sum(axis=0) / np.maximum(kept.sum(axis=0), 1)
        return errors


class Problem:
    """The likelihood of one set of times. A point holds each unknown's distance from its usual value, in tolerances."""

    def __init__(self, misfit: Misfit, earlier: Likelihood | None) -> None:
        self._misfit, kind, start = misfit, misfit.unknowns.kind, misfit.unknowns.start
        self.tolerance, self.usual = np.append(TOLERANCE, 1)[kind], start * np.exp(np.append(CENTRE, 0)[kind])
        self.books = (start - self.usual) / self.tolerance
        self.pilot = (misfit.pilot - self.usual) / self.tolerance
        self.earlier = earlier or Likelihood(np.zeros((len(kind), len(kind))), np.zeros(len(kind)))
        errors = self.errors(self.pilot)
        self._slopes = np.empty((len(kind), len(errors)))
        for row, nudge in zip(self._slopes, NUDGE * np.eye(len(kind)), strict=True):
            row[:] = (errors - self.errors(self.pilot + nudge)) / NUDGE
        self.information = self._slopes @ self._slopes.T + self.earlier.information
        """The information matrix at the pilot's values. The equations are nearly linear, so it serves throughout."""

    def values(self, point: Floats) -> Floats:
        """The values of ``Unknowns`` at a point."""
        return self.usual + self.tolerance * point

    def errors(self, point: Floats) -> Floats:
        """The whitened errors at a point, from one power flow."""
        return self._misfit(self.values(point))

    def log_likelihood(self, point: Floats) -> float:
        """Of these readings and any earlier ones, apart from a constant."""
        errors = self.errors(point)
        return self.earlier.log(point) - float(errors @ errors) / 2

    def gradient(self, point: Floats) -> Floats:
        """Of the log likelihood."""
        return self._slopes @ self.errors(point) + self.earlier.gradient(point)

    def likelihood(self, point: Floats) -> Likelihood:
        """The normal approximation about a point."""
        return Likelihood.about(point, self.information, self.gradient(point))

    def normal_solution(self, point: Floats, seed: int, diagnostics: dict[str, float]) -> Solution:
        """An optimiser's result, with Laplace's approximation for its uncertainty."""
        factor = np.linalg.cholesky(self.information + np.diag(np.minimum(prior_precision(point), 1)))
        noise = np.random.default_rng(seed).standard_normal((len(point), DRAWS))
        draws = point + np.linalg.solve(factor.T, noise).T
        return Solution(self.values(point), self.values(draws), self.likelihood(point), diagnostics)


def prior_precision(point: Floats) -> Floats:
    """The precision (v + 1) / (v + z²) of the normal priors that have the Student's t priors' gradient at a point."""
    return (FREEDOM + 1) / (FREEDOM + point**2)


def _columns(arrays: Loads | Flow, times: Ints) -> list[np.ndarray]:
    return [np.take(getattr(arrays, field.name), times, axis=-1) for field in fields(arrays)]
