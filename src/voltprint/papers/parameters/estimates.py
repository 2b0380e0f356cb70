"""From the solved sets to one value for each parameter, with its interval and whether the readings fix it.

The paper reports neither intervals nor values for the whole record. Here the sets are averaged with their losses as
weights w, and a value θ, as a factor on the booked one, has the variance

    σ² = Σ w² σₛ² + θ² (u² + g²) + b τ².

σₛ is what the readings and the search leave in one set, u is ``UNMODELLED``, g is the share of the power that was
guessed, and b is the part of the books' variance τ² that remains in a value seen only in a sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from voltprint.impedance.mv_model import Estimates
from voltprint.numerics.arrays import TINY, Bools, Floats
from voltprint.papers.parameters.elements import Solved

Z90 = float(ndtri(0.95))
"""Half the width of a normal distribution's 90% interval, in standard deviations."""
TOLERANCE = 0.3
"""τ, the standard deviation of the logarithm of true over booked. The readings must do better to fix a value."""
CLEARLY = 4
"""Or else they must contradict the books by this many standard deviations."""
MOST_BORROWED = 0.1
"""The largest b of a value that is fixed. One of two branches must then make three quarters of their drop."""
UNMODELLED = np.array([0.025, 0.01, 0.02, 0.01])[:, None]
"""Relative error in R, X, G and B that no amount of data removes, from the weather and the power meters' gains."""


@dataclass(frozen=True)
class Pooled:
    """Factors on the booked values for a whole record, as ``PARAMETERS`` by branch."""

    factor: Floats
    deviation: Floats
    fixed: Bools
    """Where false, the other two mean nothing."""
    floor: Floats
    """The part of ``deviation`` that more readings would not lessen."""

    @staticmethod
    def of_sets(sets: Sequence[Solved], losses: Floats) -> "Pooled":
        """The mean over the sets in which each value was solved. `losses` is of shape (sets, branches)."""
        deviations = np.array([one.deviation for one in sets])
        solved = np.isfinite(deviations)
        weight = solved * (losses[:, None] + TINY)
        weight /= np.maximum(weight.sum(axis=0), TINY)
        each = np.array([(one.factor, one.guessed, one.borrowed) for one in sets])
        factor, guessed, borrowed = np.sum(weight[:, None] * each, axis=0)
        floor = np.sqrt(factor**2 * (UNMODELLED**2 + guessed**2) + borrowed * TOLERANCE**2)
        deviation = np.sqrt(np.sum((weight * np.where(solved, deviations, 0)) ** 2, axis=0) + floor**2)
        telling = (deviation < TOLERANCE) | (np.abs(factor - 1) > CLEARLY * deviation)
        return Pooled(factor, deviation, solved.any(axis=0) & (borrowed <= MOST_BORROWED) & telling, floor)

    @staticmethod
    def of_estimates(estimates: Estimates, booked: Floats) -> "Pooled":
        """What an earlier result says. `booked` is at its last taps."""
        factor, high = (own / np.maximum(booked, TINY) for own in (estimates.value, estimates.high))
        return Pooled(factor, (high - factor) / Z90, estimates.informed, np.zeros_like(factor))

    def after(self, earlier: "Pooled", share: Floats) -> "Pooled":
        """This record and an earlier one together, where `share` is this one's part of each branch's losses."""
        new = np.where(self.fixed & earlier.fixed, share, self.fixed)
        # The two records have their floor in common, so averaging does not shrink it.
        shared = 2 * new * (1 - new) * self.floor * np.minimum(self.floor, earlier.deviation)
        deviation = np.sqrt((new * self.deviation) ** 2 + ((1 - new) * earlier.deviation) ** 2 + shared)
        return Pooled(new * self.factor + (1 - new) * earlier.factor, deviation, self.fixed | earlier.fixed, self.floor)

    def estimates(self, booked: Floats) -> Estimates:
        """In ohms and siemens. A value that is not fixed stays as `booked`, with the books' own interval."""
        informed, deviation = self.fixed & (booked > 0), np.maximum(self.deviation, TINY)
        least, most = np.exp(Z90 * TOLERANCE * np.array([-1, 1]))
        low = np.where(informed, np.maximum(self.factor - Z90 * deviation, 0), least)
        high = np.where(informed, self.factor + Z90 * deviation, most)
        far_off = ndtr((least - self.factor) / deviation) + ndtr((self.factor - most) / deviation)
        value = np.where(informed, self.factor, 1)
        return Estimates(value * booked, low * booked, high * booked, informed, far_off * informed)
