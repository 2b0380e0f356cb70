"""What many series share: the common mode, the filter that whitens them, and their principal components.

Every meter's voltage is the supply's voltage less the drops on the way to it. The supply's part, the common mode, is
usually the larger, and says nothing about where a meter is connected, so most methods begin by estimating it.

Series have one row for each channel and one column for each time. A gap is NaN unless a function says otherwise.
"""

import numpy as np

from voltprint.numerics.arrays import TINY, Bools, Floats, mean_or_zero, median, tally, unit

SAMPLE = 200
"""About how many channels are enough to give a median."""


def per_unit(voltage: Floats) -> Floats:
    """Each voltage over its channel's median, which takes out the meter's gain and its nominal voltage."""
    return voltage / median(voltage, 1)[:, None]


def common_mode(series: Floats, *, sampled: bool = False) -> Floats:
    """The movement that all channels share: c(t) = median over i of xᵢ(t).

    Args:
        series: On one scale, such as per unit.
        sampled: Whether to use only about ``SAMPLE`` evenly spaced channels, which is much faster.

    Returns:
        One value for each time, and NaN where no channel has a reading.
    """
    return median(series[:: len(series) // SAMPLE + 1] if sampled else series, 0)


def winsorised_common_mode(series: Floats, seen: Bools) -> Floats:
    """The common mode as a mean in which no channel counts for more than three mean deviations from the median.

    c(t) = m(t) + mean over i of clip(xᵢ(t) - m(t), ±3 d(t)), where m is the median and d is the mean of |xᵢ - m|.
    The median alone would follow whichever large group of channels lies in the middle, and subtracting it would leave
    that group no signal of its own.

    Args:
        series: Whitened series that are zero in their gaps.
        seen: Where they have a reading. Each time needs at least one.
    """
    count = seen.sum(axis=0, dtype=np.float32)
    some = np.argsort(np.einsum("it,it->i", series, series), kind="stable")[:: len(seen) // SAMPLE + 1]
    middle = np.nan_to_num(common_mode(np.where(seen[some], series[some], np.nan)))
    apart = (series - middle) * seen
    reach = 3 * np.abs(apart).sum(axis=0) / count
    return middle + np.clip(apart, -reach, reach).sum(axis=0) / count


def local_steps(series: Floats) -> Floats:
    """Each channel's steps from one reading to the next, less the common mode of those steps."""
    steps = np.diff(series)
    return steps - common_mode(steps, sampled=True)


def quietness(series: Floats) -> Floats:
    """Weights for a mean that gives the supply's voltage: 1 / v², where v is the variance of a channel's local steps.

    The quietest channels are those nearest to the transformer. A plain mean would carry the busiest cable's load.

    Args:
        series: Voltages in per unit.

    Returns:
        One weight for each channel. The largest is one.
    """
    noise = mean_or_zero(local_steps(series) ** 2, 1)
    noise = np.where(noise > 0, noise, np.inf)
    return (noise.min() / noise) ** 2 + TINY if np.isfinite(noise).any() else np.ones_like(noise)


def quietest_blend(series: Floats, common: Floats) -> Floats:
    """The weighted mean of some channels that has the least variance about the common mode.

    The weights are w = C⁻¹1 / (1ᵀC⁻¹1), where C is the covariance of the channels less the common mode. Load adds
    variance along a cable, so the blend is close to the voltage of the busbar that the channels share.

    Args:
        series: Whitened series that are zero in their gaps.
        common: Their common mode.
    """
    local = series - common
    gram = (local @ local.T).astype(float)
    weight = np.linalg.solve(gram + np.diag(0.02 * np.diag(gram) + TINY), np.ones(len(series)))
    return common + weight / weight.sum() @ local


def whiten(series: Floats, memory: float) -> Floats:
    """Take out what each reading owes to the one before: x(t) = s(t) - a s(t - 1). The result is one time shorter.

    Voltage and load drift slowly, so two unrelated series often correlate by chance. The filter leaves a first-order
    autoregression with independent samples, whose correlations have the usual sampling error.

    Args:
        series: Of any shape, with time last.
        memory: The coefficient a. One gives plain differences, and zero leaves the series as they are.
    """
    return series[..., 1:] - np.float32(memory) * series[..., :-1]


def clipped_steps(voltage: Floats) -> Floats:
    """Each channel's steps, scaled to length one and clipped at three standard deviations, for robust correlations.

    The result has the shape of `voltage`. It is zero at the first time, and wherever either reading is missing.
    """
    change = np.zeros_like(voltage)
    np.subtract(voltage[:, 1:], voltage[:, :-1], out=change[:, 1:])
    change[np.isnan(change)] = 0
    change = unit(change)
    limit = 3 / np.sqrt(np.maximum(tally(change != 0, 1, keepdims=True), 1)).astype(np.float32)
    return np.clip(change, -limit, limit, out=change)


def principal_components(points: Floats, count: int) -> tuple[Floats, Floats]:
    """Principal component analysis, by scikit-learn: the directions in which some points vary most.

    Args:
        points: Of shape (points, features), with no gaps.
        count: How many components are wanted. Fewer are given if there are fewer points or features.

    Returns:
        The scores, (points, components), and the axes, (components, features), whose largest entries are positive.
    """
    from sklearn.decomposition import PCA  # Importing it takes most of a second.

    analysis = PCA(min(count, *points.shape), svd_solver="full")
    with np.errstate(invalid="ignore", divide="ignore"):  # Identical points have no variance to share out.
        return analysis.fit_transform(points), analysis.components_


def leading_eigenvectors(matrix: Floats, count: int, *, exact: bool = False) -> tuple[Floats, Floats]:
    """The principal components of a matrix of covariances or correlations that is already at hand.

    A large matrix is first reduced by three rounds of randomised subspace iteration (Halko, Martinsson and Tropp,
    "Finding structure with randomness", SIAM Review, 2011).

    Args:
        matrix: Symmetric.
        count: How many are needed. A small matrix gives all that it has.
        exact: Whether to decompose the whole matrix, however large it is.

    Returns:
        The eigenvalues, largest first, and their vectors as columns.
    """
    basis = np.eye(len(matrix), dtype=np.float32)
    if len(matrix) > 3 * count and not exact:
        basis = np.random.default_rng(0).standard_normal((len(matrix), count), np.float32)
        for _ in range(3):
            basis = np.linalg.qr(matrix @ basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    return values[::-1], basis @ vectors[:, ::-1]
