"""The unknowns of an MV feeder's fit, what the books say of them, and their posterior once the readings are added.

Most unknowns are factors on a booked value. The books are usually right to within a tolerance s, and now and then
grossly wrong, so the prior on z = ln(factor) is a mixture:

    p(z) = (1 - w) N(z; m, s²) + (w / 2) [N(z; m + g, g² / 4) + N(z; m - g, g² / 4)].

The constants m, s, g and w are ``CENTRE``, ``TOLERANCE``, ``GROSS`` and ``GROSS_SHARE``.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from voltprint.impedance.mv_model import Conditions, Model
from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.gauss_newton import Likelihood

FIELDS = ("impedance", "voltage_gain", "power_gain", "unmetered", "noise", "heating", "uk_slope", "bank_size")
"""The arrays of a ``Model`` that a fit changes."""
REGIME = 0.05
"""The prior standard deviation of one regime's R about the whole record's."""
SOURCE_GAIN = 0.005
"""The prior standard deviation of the source's gain for power, where no other meter can check it."""
REACTIVE_GAIN = 0.002
"""The prior standard deviation of a meter's gain for vars about its gain for watts."""
UK_SLOPE = 1.0
"""The prior standard deviation of ``Model.uk_slope``. Grid tools take it as zero, but it depends on the winding."""
BANK_SIZE = 0.06
"""The same for a bank's size. IEC 60871 allows a capacitor to be from 5% under its rating to 10% over."""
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

    def __init__(self, feeder: Feeder, blank: Model, given: Conditions, unmetered: Bools, warming: Warming) -> None:
        """List the unknowns of one feeder.

        Args:
            feeder: The network as booked.
            blank: The model that the unknowns change.
            given: The readings, which show what meters there are, and the feeder as it is fitted.
            unmetered: Which transformers have no readings of their load.
            warming: How far R may follow each driver of temperature.
        """
        self.blank, meters = blank, given.measurements.meter != ""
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
        heats = np.abs(feeder.path[transformers]).T @ feeder.kva / feeder.kva.sum()
        heats[transformers] = 1
        heats[np.abs(heats) < 1e-9] = 0
        heating, first = self.entry["heating"], len(columns)
        for group in (lines, transformers):
            scales = [warming.load * heats[group]] * 2 + [np.full_like(heats[group], wave) for wave in warming.waves]
            columns += [(Kind.OTHER, heating[k, group], scale) for k, scale in enumerate(scales) if scale.any()]
        shared = range(first, len(columns))
        each(Kind.OTHER, heating[0], 0.4 * warming.load * heats * (feeder.booked[0] > 0))
        each(Kind.OTHER, self.entry["uk_slope"], UK_SLOPE)
        each(Kind.OTHER, self.entry["bank_size"], BANK_SIZE)

        kinds, rows, weights = zip(*columns, strict=True)
        self.kind = np.array(kinds)
        place = np.concatenate(rows), np.repeat(np.arange(len(kinds)), list(map(len, rows)))
        self.map = sparse.csr_array((np.concatenate(weights), place), shape=(ends[-1], len(kinds)))
        self.start = 1.0 * (self.kind != Kind.OTHER)
        self.shared = np.flatnonzero(np.isin(np.arange(len(kinds)), shared))
        """The unknowns for the warming of all lines together, and of all transformers."""
        self.minor = np.zeros(len(kinds), bool)
        """The lesser parts of sums, whose priors are held as they are."""
        self.minor[: len(self.impedances)] = minor_parts(given.feeder, given.measurements.heard).ravel()[
            self.impedances
        ]

    def table(self, values: Floats) -> Floats:
        """A figure for each unknown that scales an impedance, as ``PARAMETERS`` by branch; zero elsewhere."""
        full = np.zeros(self.blank.impedance.size)
        full[self.impedances] = values[: len(self.impedances)]
        return full.reshape(self.blank.impedance.shape)

    def model(self, values: Floats) -> Model:
        """The model for these values of the unknowns."""
        change = self.map @ (values - self.start)
        return replace(self.blank, **{name: getattr(self.blank, name) + change[self.entry[name]] for name in FIELDS})


def sums(feeder: Feeder, heard: Bools) -> list[tuple[int, Ints]]:
    """The groups of values of which the readings show only the sum, each as a row of ``PARAMETERS`` and its branches.

    For R and X these are branches that carry the same loads with no voltage meter between them. G and B show only in
    the losses, which are one sum for all transformers with no primary meter.

    Args:
        feeder: The network as booked.
        heard: Which rows of ``Measurements`` have a voltage.
    """
    seen_by = feeder.meter_path[heard].round(6)
    signature = np.vstack([feeder.path[feeder.lines :].round(6), seen_by]).T
    # Around a ring, branches in series may point either way.
    signature *= np.sign(signature[np.arange(len(signature)), (signature != 0).argmax(axis=1)])[:, None]
    alike = defaultdict(list)
    for branch in np.flatnonzero(feeder.booked[:2].any(axis=0) & seen_by.any(axis=0)):
        alike[(signature[branch] + 0.0).tobytes()].append(branch)
    cores = feeder.lines + np.flatnonzero(~heard[feeder.primaries] & ~feeder.is_customer)
    groups = [(row, np.array(group)) for group in alike.values() for row in (0, 1)] + [(2, cores), (3, cores)]
    return [(row, group) for row, group in groups if len(group) > 1]


def minor_parts(feeder: Feeder, heard: Bools) -> Bools:
    """Which values are under half of one of the ``sums`` by the books, as ``PARAMETERS`` by branch.

    If a transformer and its spur are far from the books together, the spur would have to be many times off to explain
    it. Expectation propagation can still settle on that, so it is not given the choice.
    """
    minor = np.zeros(feeder.booked.shape, bool)
    for row, group in sums(feeder, heard):
        booked = feeder.booked[row, group]
        minor[row, group] = booked < min(booked.sum() / 2, booked.max())
    return minor


class Posterior:
    """A normal approximation to the posterior of all unknowns, and each factor's own skewed distribution.

    The voltages are nearly linear in the impedances, so the likelihood is close to normal, but the priors are not.
    Expectation propagation replaces each prior by the normal one that gives the same posterior mean and variance
    (Minka, "Expectation propagation for approximate Bayesian inference", UAI, 2001). The tolerances are refitted on the
    way, so that a feeder with good books is held more closely to them.
    """

    def __init__(self, unknowns: Unknowns) -> None:
        kind, self._line_pairs = unknowns.kind, unknowns.line_pairs
        self._length = np.zeros(self._line_pairs.shape[1]), np.ones(self._line_pairs.shape[1])
        self.factors = np.flatnonzero(kind != Kind.OTHER)
        self._kind, self._free = kind[self.factors], ~unknowns.minor[self.factors]
        self._centre, self._tolerance = CENTRE.astype(float), TOLERANCE.copy()
        self.mean: Floats = unknowns.start.copy()
        self.variance: Floats = TOLERANCE[self._kind] ** 2
        """Of each factor."""
        self._precision = 1 / (self.variance + ~self._free * GROSS_SHARE[self._kind] * GROSS[self._kind] ** 2)
        self._shift = self._precision.copy()

    def update(self, likelihood: Likelihood, rounds: int, taps_known: bool = True) -> None:
        """Combine a likelihood with the priors.

        Args:
            likelihood: What the readings say.
            rounds: How many rounds of expectation propagation to run.
            taps_known: If not, the meters' voltage gains get ten times their tolerance, so that they can absorb a wrong
                tap.
        """
        own, heard = self.factors, np.diag(likelihood.information) > 0
        factor = np.isin(np.arange(len(heard)), own)
        marginal, others = likelihood.marginal(heard & factor, heard & ~factor)
        scale = np.where((not taps_known) & (self._kind == Kind.VOLTAGE_GAIN), 0.01, 1)
        self.mean = np.zeros(len(heard))
        for turn in range(rounds + 1):
            if turn:
                self._refit_priors()
            precision, shift = self._precision * scale, self._shift * scale
            mean, self.variance, told = shift / precision, 1 / precision, heard[own]
            mean[told], self.variance[told] = marginal.with_prior(precision[told], shift[told]).moments()
            self.mean[own] = mean
        self.mean[heard & ~factor] = others(self.mean[heard & factor])

    def _refit_priors(self) -> None:
        """Move each normal prior towards the one that gives its factor the same mean and variance as the exact one."""
        precision = np.maximum(1 / self.variance - self._precision, 1e-9)
        shift = self.mean[self.factors] / self.variance - self._shift
        self._tilt(precision, shift)
        mean = np.sum(self.weight * self.points, axis=1)
        variance = np.sum(self.weight * (self.points - mean[:, None]) ** 2, axis=1) + 1e-18
        matched = np.maximum(1 / variance - precision, 0.5 * GROSS[self._kind] ** -2)
        self._shift += DAMPING * self._free * (mean * (matched + precision) - shift - self._shift)
        self._precision += DAMPING * self._free * (matched - self._precision)

    def adopt(self, other: "Posterior") -> None:
        """Start from what another fit has found of the same factors."""
        free = self._free & other._free
        self._precision[free], self._shift[free] = other._precision[free], other._shift[free]
        self.mean[self.factors] = other.mean[other.factors]
        self._centre, self._tolerance = other._centre.copy(), other._tolerance.copy()
        self._length = other._length

    def quantile(self, share: float) -> Floats:
        """The value below which each factor lies with the probability `share`."""
        below = np.cumsum(self.weight, axis=1) - self.weight / 2
        exact = [np.interp(share, *row) for row in zip(below, self.points, strict=True)]
        mean = np.maximum(self.mean[self.factors], 0.02)
        return np.where(self._free, exact, mean * np.exp(ndtri(share) * np.minimum(np.sqrt(self.variance) / mean, 1)))

    def beyond(self, log_ratio: Floats) -> Floats:
        """The probability that each factor is further from what is usual than the ratio given for its kind."""
        usual = np.minimum(np.abs(np.log(self.points)), np.abs(np.log(self.points) - self._centre[self._kind, None]))
        return self._free * np.sum(self.weight * (usual > log_ratio[self._kind, None]), axis=1)

    def _tilt(self, precision: Floats, shift: Floats) -> None:
        """Each factor's exact prior times what everything else says of it, at some points; and the priors refitted."""
        kind, own = self._kind, self.factors
        centre, tolerance, gross = self._centre[kind, None], self._tolerance[kind, None], GROSS[kind, None]
        r, x = self._line_pairs
        centre[x, 0] += LENGTH * self._length[0] * tolerance[x, 0]
        tolerance[x, 0] *= np.sqrt(1 - LENGTH**2 * (1 - self._length[1]))
        near = self.mean[own, None] + 1.5 * np.sqrt(self.variance)[:, None] * NODES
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
        self.moved[~self._free] = (np.abs(self.mean[own] - 1) / self._tolerance[kind])[~self._free]

        usual = self.weight * ordinary / prior * self._free[:, None]
        moments = [np.sum(usual * (log / tolerance) ** k, axis=1) for k in range(3)]
        # What each line's R says of its length, in tolerances. A wrong conductor says nothing.
        self._length = moments[1][r], np.clip(moments[2][r] + 1 - moments[0][r] - moments[1][r] ** 2, 0, 1)
        count, first, second = (np.bincount(kind, moments[k], len(GROSS)) * self._tolerance**k for k in range(3))
        self._tolerance = np.sqrt((second + WORTH * TOLERANCE**2) / (count + WORTH))
        # Only a transformer's temperature is shared by a whole kind: other errors have no preferred direction.
        shared = Kind.TRANSFORMER_R
        self._centre[shared] += (first[shared] + 2 * (CENTRE[shared] - self._centre[shared])) / (count[shared] + 2)
