"""Weighted least squares by the Gauss-Newton method, and the weights that real measurement errors call for.

A model predicts readings f(x) from unknowns x. About a point x₀ it is nearly linear, with residuals r = y - f(x₀) and
Jacobian J. If the errors are normal with precision W, the log likelihood is quadratic in x:

    log L(x) = hᵀx - xᵀHx / 2 + constant,    H = JᵀWJ,    h = JᵀWr + Hx₀.

H is the information matrix and h the information vector. One Gauss-Newton step adds a normal prior to them and moves
to the maximum. Every impedance fit takes its steps with ``Likelihood``, and they differ only in f and in the prior.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.fft import dct, idct
from scipy.linalg import LinAlgError, cho_solve, cholesky, eigh, null_space, solve_triangular
from scipy.linalg.lapack import dtrtri
from scipy.sparse.linalg import LinearOperator, cg

from voltprint.numerics.arrays import Bools, Floats, Ints, median, spread

OUTLIER = 6
"""Standard deviations beyond which a residual is a fault in the reading."""
NARROWEST = 20
"""The fewest cosines in a band of frequencies."""
RIDGE = 0.05
"""Added to the variance of each combination of errors, as a share of one meter's, so that none is fully trusted."""


@dataclass(frozen=True)
class Likelihood:
    """A quadratic log likelihood, hᵀx - xᵀHx / 2: all that some readings, or a normal prior, say of the unknowns.

    Those of independent readings add up, which is how a later run updates an earlier one without its readings.
    """

    information: Floats
    """The information matrix H."""
    vector: Floats
    """The information vector h."""

    @staticmethod
    def about(point: Floats, information: Floats, gradient: Floats) -> "Likelihood":
        """From the information matrix JᵀWJ and the gradient JᵀWr at the point where the model was linearised."""
        return Likelihood(information, gradient + information @ point)

    def __add__(self, other: "Likelihood") -> "Likelihood":
        return Likelihood(self.information + other.information, self.vector + other.vector)

    def with_prior(self, precision: Floats, vector: Floats | float = 0.0) -> "Likelihood":
        """With an independent normal prior on each unknown, given as 1 / σ² and mean / σ²."""
        information = self.information.copy()
        information[np.diag_indices_from(information)] += precision
        return Likelihood(information, self.vector + vector)

    def only(self, free: Bools) -> "Likelihood":
        """For the `free` unknowns, with the others held at zero."""
        return Likelihood(self.information[np.ix_(free, free)], self.vector[free])

    def log(self, point: Floats) -> float:
        """Its value at a point."""
        return float(self.vector @ point - point @ self.information @ point / 2)

    def gradient(self, point: Floats) -> Floats:
        """Its gradient at a point, h - Hx."""
        return self.vector - self.information @ point

    def maximum(self) -> tuple[Floats, Floats]:
        """Where a Gauss-Newton step lands, H⁻¹h, and the covariance H⁻¹ of that estimate."""
        factor = _root(self.information), True
        return cho_solve(factor, self.vector), cho_solve(factor, np.eye(len(self.vector)))

    def moments(self) -> tuple[Floats, Floats]:
        """As ``maximum``, with only the variances, which takes a third of the work."""
        if not len(self.vector):
            return self.vector, self.vector
        inverse = dtrtri(_root(self.information), lower=True, overwrite_c=True)[0]
        return inverse.T @ (inverse @ self.vector), np.einsum("ij,ij->j", inverse, inverse)

    def marginal(self, kept: Bools, others: Bools) -> tuple["Likelihood", Callable[[Floats], Floats]]:
        """For the `kept` unknowns, whatever the `others` are. Those have a standard normal prior.

        With A for the others and B for the kept, the information is the Schur complement H_BB - H_BA (H_AA + 1)⁻¹ H_AB.

        Returns:
            The likelihood, and a function that gives the others' most likely values from those of the kept.
        """
        if not others.any():
            return self.only(kept), lambda _: np.zeros(0)
        root = _root(self.only(others).information + np.eye(others.sum()))
        coupled = solve_triangular(root, self.information[np.ix_(others, kept)], lower=True, check_finite=False)
        pulled, own = solve_triangular(root, self.vector[others], lower=True), self.only(kept)
        marginal = Likelihood(own.information - coupled.T @ coupled, own.vector - coupled.T @ pulled)
        return marginal, lambda values: solve_triangular(root.T, pulled - coupled @ values)


def _root(matrix: Floats) -> Floats:
    """The lower Cholesky factor. Where rounding has left the matrix just short of definite, its diagonal is raised."""
    for ridge in (0, 1e-12, 1e-9, 1e-6, 1e-3):
        with suppress(LinAlgError):
            raised = matrix + np.diag(ridge * np.abs(np.diag(matrix))) if ridge else matrix
            return cholesky(raised.T, lower=True, check_finite=False)  # LAPACK takes the transpose without reordering.
    raise LinAlgError("the information matrix is not positive definite")


@dataclass(frozen=True)
class Sensitivities:
    """A Jacobian in factors: a unit change in unknown ``entry[k]`` moves the readings by effect[:, k] ⊗ series[k].

    To first order, an impedance moves a fixed pattern of meters in step with one current. Keeping the pattern and the
    time series apart, and never forming their product, is what makes the fits fast.
    """

    entry: Ints
    effect: Floats
    """Of shape (meters, terms)."""
    series: Floats
    """Of shape (terms, times)."""
    whole: Floats | None = None
    """The few further terms that do not factor, of shape (terms, meters, times). Their entries come last."""


def outliers(residual: Floats, floor: float) -> Bools:
    """The residuals that lie over ``OUTLIER`` robust standard deviations from their meter's median.

    Args:
        residual: Of shape (meters, times), with NaN for gaps.
        floor: The least standard deviation, in the residuals' unit. Nor is any taken below half the usual meter's.
    """
    own = spread(residual)
    scale = np.maximum(own, np.maximum(floor, 0.5 * np.nan_to_num(median(own, 0))))
    return np.abs(residual - median(residual, 1)[:, None]) > OUTLIER * scale[:, None]


def normal_equations(terms: Sensitivities, residual: Floats, floor: float, free_common: bool) -> tuple[Floats, Floats]:
    """The information matrix JᵀWJ and the gradient JᵀWr, with the precision W estimated from the residuals.

    Unmetered load and weather leave errors that several meters share and that last for hours. To treat them as
    independent would give intervals that are far too narrow. So the residuals go through a discrete cosine transform,
    whose coefficients are nearly independent, and each band of frequencies gets its own covariance between meters.

    Args:
        terms: The Jacobian.
        residual: Measured less modelled readings, of shape (meters, times), with NaN for gaps.
        floor: The least standard deviation of a reading, in the residuals' unit.
        free_common: Whether to ignore the common mode of the residuals, because the supply's voltage is unknown.

    Returns:
        Arrays with one row for each of the terms.
    """
    missing = np.isnan(residual)
    basis = null_space(np.ones((1, len(residual)))) if free_common else np.eye(len(residual))
    offset = np.nanmean(residual, axis=1, keepdims=True)  # A gain not yet fitted is no noise.
    residual = np.nan_to_num(residual - offset)
    noise = np.sum(np.diff(residual) ** 2, axis=1) / 2 / np.maximum(np.sum(~missing, axis=1), 1) + floor**2
    for _ in range(2 if missing.any() else 1):
        bands = _bands(dct(residual, norm="ortho"), basis, noise)
        residual = _imputed(residual, missing, bands)
    heard = (terms.effect != 0).T.astype(np.float32) @ ~missing > 0
    level = np.mean(terms.series, axis=1, keepdims=True, where=heard)
    series = dct(np.where(heard, terms.series, level), norm="ortho", overwrite_x=True)
    spectrum = dct(residual + offset, norm="ortho")
    whole = np.zeros((0, *residual.shape)) if terms.whole is None else terms.whole
    # The residuals go along as one more such term, whose products with the others are the gradient.
    whole = np.concatenate([dct(whole, norm="ortho"), spectrum[None]])
    information, beside = np.zeros((len(series), len(series))), np.zeros((len(series) + len(whole), len(whole)))
    for band, root in bands:
        effect, own, weighted = root @ terms.effect, series[:, band], root @ whole[..., band]
        product = effect.T @ effect
        product *= own @ own.T
        information += product
        beside[: len(series)] += np.stack([np.einsum("kt,kt->k", effect.T @ one, own) for one in weighted], axis=1)
        beside[len(series) :] += np.tensordot(weighted, weighted, ((1, 2), (1, 2)))
    if terms.whole is not None:
        information = np.block([[information, beside[: len(series), :-1]], [beside[:-1, :-1].T]])
    return information, beside[:-1, -1]


def _bands(spectrum: Floats, basis: Floats, noise: Floats) -> list[tuple[slice, Floats]]:
    """Each band with the root R of its precision RᵀR, fastest first.

    A band is like the one before, except where it clearly is not.
    """
    edges = [spectrum.shape[1]]
    while edges[-1] // 3 >= NARROWEST:
        edges.append(edges[-1] // 3)
    covariance = (basis.T * noise) @ basis
    bands: list[tuple[slice, Floats]] = []
    for high, low in pairwise([*edges, 0]):
        part = basis.T @ spectrum[:, low:high]
        values, vectors = eigh(part @ part.T / (high - low), covariance)
        chance = np.sqrt(len(values) / (high - low))
        ordinary = values < (1 + chance) ** 2
        if bands:
            values[ordinary] = max(values[ordinary].mean(), 1) if ordinary.any() else 1
        else:
            values = np.maximum(values, 0.02) if chance < 0.3 else np.where(ordinary, 1, values)
        directions = covariance @ vectors
        covariance = (directions * values) @ directions.T
        bands.append((slice(low, high), (vectors / np.sqrt(values)).T @ basis.T))
    return bands


def _imputed(residual: Floats, missing: Bools, bands: list[tuple[slice, Floats]]) -> Floats:
    """The residuals with each gap at its most likely value, where it pulls the fit in no direction."""

    def weighted(values: Floats) -> Floats:
        spectrum = dct(values, norm="ortho")
        for band, root in bands:
            spectrum[:, band] = root.T @ (root @ spectrum[:, band])
        return idct(spectrum, norm="ortho")[missing]

    def placed(values: Floats) -> Floats:
        full = np.zeros_like(residual)
        full[missing] = values
        return full

    count = int(missing.sum())
    if not count:
        return residual
    operator = LinearOperator((count, count), lambda values: weighted(placed(values)), dtype=float)
    return residual + placed(cg(operator, -weighted(residual), rtol=1e-2, maxiter=15)[0])
