"""The unknowns of an MV feeder's fit, what the books say of them, and their posterior once the readings are added.

Most unknowns are factors on a booked value. The books are usually right to within a tolerance s, and now and then
grossly wrong, so the prior on z = ln(factor) is a mixture:

    p(z) = (1 - w) N(z; m, s²) + (w / 2) [N(z; m + g, g² / 4) + N(z; m - g, g² / 4)].

The constants m, s, g and w are ``CENTRE``, ``TOLERANCE``, ``GROSS`` and ``GROSS_SHARE``.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from scipy import sparse

from voltprint.impedance.mv_model import Model
from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.gauss_newton import Likelihood

FIELDS = ("impedance", "voltage_gain", "power_gain", "unmetered", "noise", "heating")
"""The arrays of a ``Model`` that a fit changes."""
REGIME = 0.05
"""The prior standard deviation of one regime's R about the whole record's."""
SOURCE_GAIN = 0.005
"""The prior standard deviation of the source's gain for power, where no other meter can check it."""
REACTIVE_GAIN = 0.002
"""The prior standard deviation of a meter's gain for vars about its gain for watts."""
UNMETERED = 0.5
"""The prior standard deviation of each shape's part in an unmetered load."""
TOLERANCE = np.array([0.2, 0.2, 0.12, 0.07, 0.2, 0.3, 0.003, 0.007])
"""For each ``Kind``, the usual standard deviation of the logarithm of true over booked."""
CENTRE = np.array([0, 0, -0.12, 0, 0, 0, 0, 0])
"""Its mean. A nameplate gives R at 75 degrees Celsius, and most transformers run cooler."""
GROSS = np.array([0.8, 0.8, 0.7, 0.7, 0.7, 0.7, 0.03, 0.1])
"""Its typical size, either way, where the record is of the wrong conductor or size, or the meter is faulty."""
GROSS_SHARE = np.array([0.06, 0.02, 0.06, 0.06, 0.06, 0.06, 0.02, 0.02])
"""How often that happens."""
LENGTH = 0.7
"""The correlation of a line's errors in R and X, since a wrong length scales both."""
WORTH = 12
"""How many of this feeder's own elements it takes to weigh as much as those expectations."""
DAMPING = 0.3
"""The share of each update of expectation propagation that is taken."""
NODES = np.linspace(-5, 5, 61)
"""Where a distribution is evaluated, in standard deviations."""


class Kind(IntEnum):
    """Unknowns of one kind share a prior. All but ``OTHER`` are factors on the booked value, or on a true reading."""

    LINE_R = 0
    LINE_X = 1
    TRANSFORMER_R = 2
    TRANSFORMER_X = 3
    TRANSFORMER_G = 4
    TRANSFORMER_B = 5
    VOLTAGE_GAIN = 6
    POWER_GAIN = 7
    OTHER = 8
    """Normal about zero, in units of its prior standard deviation."""


@dataclass(frozen=True)
class Warming:
    """Prior standard deviations of the relative change in R for one unit of a driver."""

    load: float
    waves: tuple[float, ...]


THERMAL = Warming(0.15, (0.04, 0.04, 0.02, 0.02))
"""Copper gains 0.4% a kelvin: tens of kelvins at full load, about ten over the year and five over the day."""


class Unknowns:
    """A linear map from the unknowns to the entries of a model's ``FIELDS``, laid end to end."""

    def __init__(self, feeder: Feeder, blank: Model, meters: Bools, unmetered: Bools, warming: Warming) -> None:
        """List the unknowns of one feeder.

        Args:
            feeder: The network as booked.
            blank: The model that the unknowns change.
            meters: Which rows of ``Measurements`` have a meter.
            unmetered: Which transformers have no readings of their load.
            warming: How far R may follow each driver of temperature.
        """
        self.blank = blank
        ends = np.cumsum([getattr(blank, name).size for name in FIELDS])
        self.entry: dict[str, Ints] = {
            name: np.arange(end - getattr(blank, name).size, end).reshape(getattr(blank, name).shape)
            for name, end in zip(FIELDS, ends, strict=True)
        }
        """Where each entry of a field lies."""
        columns: list[tuple[Kind, Ints, Floats]] = []

        def each(kind: Kind, entries: Ints, weight: Floats | float) -> None:
            weights = np.broadcast_to(weight, entries.shape).ravel()
            columns.extend((kind, entries.ravel()[[k]], weights[[k]]) for k in np.flatnonzero(weights > 0))

        lines, transformers = slice(feeder.lines), slice(feeder.lines, None)
        for row in range(2):
            each(Kind(Kind.LINE_R + row), self.entry["impedance"][row, lines], feeder.booked[row, lines])
        for row in range(4):
            entries = self.entry["impedance"][row, transformers]
            each(Kind(Kind.TRANSFORMER_R + row), entries, feeder.booked[row, transformers])
        self.impedances = np.array([entries[0] for _, entries, _ in columns], int)
        """The entries of ``impedance`` that the first unknowns scale."""
        both = self.entry["impedance"][:2, lines][:, (feeder.booked[:2, lines] > 0).all(axis=0)]
        self.line_pairs = np.argmax(both[..., None] == self.impedances, axis=2)
        each(Kind.VOLTAGE_GAIN, self.entry["voltage_gain"][meters], 1)
        # Where some load is unmetered, nothing can check the source's power, and a free gain would only soak up misfit.
        checked = meters & ((np.arange(len(meters)) > 0) | ~unmetered.any())
        columns += [(Kind.POWER_GAIN, pair, np.ones(2)) for pair in self.entry["power_gain"][:, checked].T]
        columns += [
            (Kind.OTHER, pair, np.full(2, SOURCE_GAIN)) for pair in self.entry["power_gain"][:, meters & ~checked].T
        ]
        each(Kind.OTHER, self.entry["power_gain"][1, meters], REACTIVE_GAIN)
        each(Kind.OTHER, self.entry["unmetered"][:, unmetered], UNMETERED)
        each(Kind.OTHER, self.entry["noise"], 0.5 * unmetered.any())
        # A spur that feeds a small part of the feeder stays cold, however loaded its transformers are.
        heats = feeder.path[transformers].T @ feeder.kva / feeder.kva.sum()
        heats[transformers] = 1
        heating = self.entry["heating"]
        for group in (lines, transformers):
            scales = [warming.load * heats[group]] * 2 + [np.full_like(heats[group], wave) for wave in warming.waves]
            columns += [(Kind.OTHER, heating[k, group], scale) for k, scale in enumerate(scales) if scale.any()]
        each(Kind.OTHER, heating[0], 0.4 * warming.load * heats * (feeder.booked[0] > 0))

        kinds, rows, weights = zip(*columns, strict=True)
        self.kind = np.array(kinds)
        place = np.concatenate(rows), np.repeat(np.arange(len(kinds)), list(map(len, rows)))
        self.map = sparse.csr_array((np.concatenate(weights), place), shape=(ends[-1], len(kinds)))
        self.start = 1.0 * (self.kind != Kind.OTHER)

    def table(self, values: Floats) -> Floats:
        """A figure for each unknown that scales an impedance, as ``PARAMETERS`` by branch; zero elsewhere."""
        full = np.zeros(self.blank.impedance.size)
        full[self.impedances] = values[: len(self.impedances)]
        return full.reshape(self.blank.impedance.shape)

    def model(self, values: Floats) -> Model:
        """The model for these values of the unknowns."""
        change = self.map @ (values - self.start)
        return replace(self.blank, **{name: getattr(self.blank, name) + change[self.entry[name]] for name in FIELDS})


class Posterior:
    """A normal approximation to the posterior of all unknowns, and each factor's own skewed distribution.

    The voltages are nearly linear in the impedances, so the likelihood is close to normal, but the priors are not.
    Expectation propagation replaces each prior by the normal one that gives the same posterior mean and variance
    (Minka, "Expectation propagation for approximate Bayesian inference", UAI, 2001). The tolerances are refitted on the
    way, so that a feeder with good books is held more closely to them.
    """

    def __init__(self, kind: Ints, start: Floats, line_pairs: Ints) -> None:
        """`line_pairs` holds the unknowns for R and for X of each line that has both: (2, lines)."""
        self._line_pairs = line_pairs
        self._length = np.zeros(line_pairs.shape[1]), np.ones(line_pairs.shape[1])
        self.factors = np.flatnonzero(kind != Kind.OTHER)
        self._kind = kind[self.factors]
        self._centre, self._tolerance = CENTRE.astype(float), TOLERANCE.copy()
        self.mean = start.copy()
        self.covariance: Floats = np.eye(len(kind))
        self._precision = np.ones(len(kind))
        self._precision[self.factors] = TOLERANCE[self._kind] ** -2
        self._shift = self._precision * start
        self._loose = kind == Kind.VOLTAGE_GAIN

    def update(self, likelihood: Likelihood, rounds: int, taps_known: bool = True) -> None:
        """Combine a likelihood with the priors.

        Args:
            likelihood: What the readings say.
            rounds: How many rounds of expectation propagation to run.
            taps_known: If not, the meters' voltage gains get ten times their tolerance, so that they can absorb a wrong
                tap.
        """
        if not taps_known:
            scale = np.where(self._loose, 0.01, 1)
            return self._combine(likelihood, self._precision * scale, self._shift * scale)
        own = self.factors
        for _ in range(rounds):
            self._combine(likelihood, self._precision, self._shift)
            variance = np.diag(self.covariance)[own]
            precision = np.maximum(1 / variance - self._precision[own], 1e-9)
            shift = self.mean[own] / variance - self._shift[own]
            self._tilt(precision, shift)
            mean = np.sum(self.weight * self.points, axis=1)
            variance = np.sum(self.weight * (self.points - mean[:, None]) ** 2, axis=1)
            matched = np.maximum(1 / variance - precision, 0.5 * GROSS[self._kind] ** -2)
            self._shift[own] += DAMPING * (mean * (matched + precision) - shift - self._shift[own])
            self._precision[own] += DAMPING * (matched - self._precision[own])
        return self._combine(likelihood, self._precision, self._shift)

    def adopt(self, other: "Posterior") -> None:
        """Start from what another fit has found of the same factors."""
        own = self.factors
        self._precision[own], self._shift[own], self.mean[own] = (
            other._precision[own],
            other._shift[own],
            other.mean[own],
        )
        self._centre, self._tolerance = other._centre.copy(), other._tolerance.copy()
        self._length = other._length

    def quantile(self, share: float) -> Floats:
        """The value below which each factor lies with the probability `share`."""
        below = np.cumsum(self.weight, axis=1) - self.weight / 2
        return np.array([np.interp(share, *row) for row in zip(below, self.points, strict=True)])

    def beyond(self, log_ratio: Floats) -> Floats:
        """The probability that each factor is further from what is usual than the ratio given for its kind."""
        usual = np.minimum(np.abs(np.log(self.points)), np.abs(np.log(self.points) - self._centre[self._kind, None]))
        return np.sum(self.weight * (usual > log_ratio[self._kind, None]), axis=1)

    def _combine(self, likelihood: Likelihood, precision: Floats, shift: Floats) -> None:
        self.mean, self.covariance = likelihood.with_prior(precision, shift).maximum()

    def _tilt(self, precision: Floats, shift: Floats) -> None:
        """Each factor's exact prior times what everything else says of it, at some points; and the priors refitted."""
        kind, own = self._kind, self.factors
        centre, tolerance, gross = self._centre[kind, None], self._tolerance[kind, None], GROSS[kind, None]
        r, x = self._line_pairs
        centre[x, 0] += LENGTH * self._length[0] * tolerance[x, 0]
        tolerance[x, 0] *= np.sqrt(1 - LENGTH**2 * (1 - self._length[1]))
        near = self.mean[own, None] + 1.5 * np.sqrt(np.diag(self.covariance))[own, None] * NODES
        points = np.hstack([np.exp(centre + tolerance * NODES), np.exp(centre + 0.8 * gross * NODES), near])
        self.points = points = np.sort(np.maximum(points, 0.01), axis=1)
        log = np.log(points) - centre
        ordinary = (1 - GROSS_SHARE[kind, None]) * np.exp(-0.5 * (log / tolerance) ** 2) / tolerance
        wrong = np.exp(-2 * (log / gross - 1) ** 2) + np.exp(-2 * (log / gross + 1) ** 2)
        prior = ordinary + GROSS_SHARE[kind, None] * wrong / gross + 1e-300
        offset = points - self.mean[own, None]
        evidence = offset * (shift - precision * self.mean[own])[:, None] - 0.5 * precision[:, None] * offset**2
        weight = evidence + np.log(prior / points) + np.log(np.gradient(points, axis=1) + 1e-300)
        weight = np.exp(weight - weight.max(axis=1, keepdims=True))
        self.weight = weight / weight.sum(axis=1, keepdims=True)
        self.informed = precision * tolerance[:, 0] ** 2
        """What the readings say of each factor, as a multiple of what the books do."""
        self.moved = np.abs(np.sum(self.weight * np.log(points), axis=1) - self._centre[kind]) / self._tolerance[kind]
        """How far they move it, in tolerances."""

        usual = self.weight * ordinary / prior
        moments = [np.sum(usual * (log / tolerance) ** k, axis=1) for k in range(3)]
        # What each line's R says of its length, in tolerances. A wrong conductor says nothing.
        self._length = moments[1][r], np.clip(moments[2][r] + 1 - moments[0][r] - moments[1][r] ** 2, 0, 1)
        count, first, second = (np.bincount(kind, moments[k], len(GROSS)) * self._tolerance**k for k in range(3))
        self._tolerance = np.sqrt((second + WORTH * TOLERANCE**2) / (count + WORTH))
        # Only a transformer's temperature is shared by a whole kind: other errors have no preferred direction.
        shared = Kind.TRANSFORMER_R
        self._centre[shared] += (first[shared] + 2 * (CENTRE[shared] - self._centre[shared])) / (count[shared] + 2)
