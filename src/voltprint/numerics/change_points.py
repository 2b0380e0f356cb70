"""Change points: the moment at which a series stops following one model and starts to follow another.

Each search is a running sum, so it tries every moment in one pass. Time is the last axis.
"""

import numpy as np

from voltprint.numerics.arrays import Bools, Floats


def best_split(cost: Floats, allowed: Bools | None = None) -> int:
    """The most likely first step of the later model: the k that minimises cost[0] + ... + cost[k - 1].

    Args:
        cost: At each step, the misfit of the earlier model less that of the later one. If the misfits are negative
            log likelihoods, the result is the maximum-likelihood change point.
        allowed: Which steps may be the last of the earlier model. By default, all may.

    Returns:
        A number from 1 to the length of the series, or 0 if no step is allowed.
    """
    total = np.cumsum(cost)
    if allowed is None:
        return int(total.argmin()) + 1
    return int(np.where(allowed, total, np.inf).argmin()) + 1 if allowed.any() else 0


def median_split(cost: Floats) -> int:
    """As ``best_split`` for a `cost` in negative log likelihood, but the median of the posterior and not its peak.

    Where the two models fit a long stretch alike, the peak is anywhere in it, and the median is near its middle.
    """
    total = np.cumsum(cost, dtype=float)
    mass = np.cumsum(np.exp(total.min() - total))
    return int(np.searchsorted(mass, mass[-1] / 2)) + 1


def split_sums(values: Floats) -> Floats:
    """The sums before and after every split, from which a slope or a correlation on either side follows.

    Args:
        values: Of shape (..., steps).

    Returns:
        Of shape (..., 2, steps - 1). Entry k of the last axis is for the split after step k.
    """
    total = np.cumsum(values, axis=-1, dtype=float)
    return np.stack([total[..., :-1], total[..., -1:] - total[..., :-1]], axis=-2)


def cusum(gain: Floats) -> Floats:
    """At each step, the largest sum of a run of gains that ends there: S(t) = max(0, S(t - 1) + gain(t)).

    This is the cumulative sum of Page, "Continuous inspection schemes", Biometrika, 1954.
    """
    total = np.cumsum(gain, axis=-1)
    return total - np.minimum.accumulate(np.minimum(total, 0), axis=-1)


def best_span(gain: Floats) -> slice:
    """The run of steps whose gains have the largest sum, for a change that comes and then goes again."""
    sums = cusum(gain)
    end = int(sums.argmax()) + 1
    return slice(int(np.flatnonzero(np.r_[0, sums[:end]] == 0)[-1]), end)
