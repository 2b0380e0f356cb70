"""Voltages that are read at one instant, beside powers that are means over the interval.

Such a voltage follows the load of its instant, of which the interval's mean holds only a part. A regression on that
mean gives too low an impedance. The fit is unbiased again if each mean is replaced by the load that is expected at the
instant, given the means around it, because what is left is then unrelated to the regressor:

    P̂(t) = Σₖ hₖ P̄(t + k),    Σₖ hₖ = 1.

The network is nearly linear, so the same weights h bring any mean voltages of a mixed fleet to that instant too.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import correlate1d

from voltprint.impedance.lv_flow import Demand, demand
from voltprint.model.network import Area
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, mean_or_zero

LAGS = np.arange(-2, 3)
"""The intervals k around each reading that are weighed."""
LEAST_LEAD = 0.1
"""The least lead that marks a snapshot. One at the interval's end leads by about 0.5, and a mean by 0."""
USUAL_LEAD = (0.52, 0.06)
"""What is expected of a snapshot's lead, and its spread: an instant or a short mean at the interval's end or start."""
CLEAR = 4
"""Standard errors by which a lead must differ from zero."""
APART = 0.2
"""The difference in lead from which a transformer's meters are of two kinds."""


def at_the_snapshots(area: Area, load: Demand, drop_v: Floats) -> tuple[Area, Demand]:
    """The area and its loads as they are expected to be at the instant of its snapshots. With none, they are unchanged.

    The supply's voltage tells which meters lead the others, and each kind's lead on its own drops tells whether it
    takes snapshots.

    Args:
        area: The transformer's channels.
        load: From ``lv_flow.demand``.
        drop_v: Each channel's drop from the source, by a fit that took every voltage for a mean.
    """
    count = len(area.phase)
    voltage, connection = np.vstack([area.voltage_v, area.head_v]), np.r_[area.phase, np.arange(len(area.head_v))]
    steps, drops = np.diff(voltage), np.diff(np.vstack([drop_v, np.zeros_like(area.head_v)]))
    read = np.mean(~np.isnan(steps), axis=1) > 0.1
    early = _leading(steps, drops, read)
    kinds = [kind for kind in (read & ~early, early) if kind.any()]
    leads = [_lead_on_drops(steps[kind], drops[kind], connection[kind]) for kind in kinds]
    if len(kinds) == 2 and leads[0][0] >= -abs(leads[1][0]):
        # Of two kinds, one takes snapshots: the earlier at the interval's end, unless the later is seen to lag.
        kinds, leads = kinds[1:], [leads[1] if leads[1][0] > 0 else USUAL_LEAD]
    if not kinds or not leads[0][0]:
        return area, load
    (lead, error), means = leads[0], read & ~kinds[0]
    weights = _weights(load.power_va[0], lead)
    voltage[means] = correlate1d(voltage[means], weights, mode="nearest")
    power_va = np.where(np.isnan(area.power_va), np.nan, correlate1d(load.power_va, weights, mode="nearest"))
    head_va = correlate1d(area.head_va, weights, mode="nearest")
    area = replace(area, voltage_v=voltage[:count], head_v=voltage[count:], power_va=power_va, head_va=head_va)
    return area, replace(demand(area), lead_error=error)


def _shifted(series: Floats) -> Floats:
    """The series at each of the ``LAGS``, along a new first axis."""
    return np.stack([np.roll(series, -lag, axis=-1) for lag in LAGS])


def _lead(weights: Floats) -> Floats:
    """How far weights over the ``LAGS`` lean to later intervals: (h₁ - h₋₁) / (h₋₁ + h₀ + h₁)."""
    before, now, after = weights[1:-1]
    return (after - before) / np.maximum(before + now + after, TINY)


def _leading(steps: Floats, drops: Floats, read: Bools) -> Bools:
    """The earlier of two kinds of meter, or none if there is one kind.

    Each meter's steps are regressed on the supply's and on those of its own drop, at each of the ``LAGS``. Its leads on
    the supply are split where that leaves the least variance.
    """
    early = np.zeros(len(steps), bool)
    if read.sum() < 2:
        return early
    steps, drops = steps[read], drops[read]
    supply, lead = _shifted(mean_or_zero(steps + drops, 0)), np.zeros(len(steps))
    for row, (own, drop) in enumerate(zip(steps, drops, strict=True)):
        causes = np.vstack([supply, _shifted(drop)]).astype(float) * ~np.isnan(own)
        gram = causes @ causes.T + 1e-6 * np.eye(len(causes))
        lead[row] = np.clip(_lead(np.linalg.solve(gram, causes @ np.nan_to_num(own))[: len(LAGS)]), -1, 1)
    ordered, below = np.sort(lead), np.arange(1, len(lead))
    low, high = np.cumsum(ordered)[:-1] / below, np.cumsum(ordered[::-1])[-2::-1] / below[::-1]
    split = int(np.argmax(below * below[::-1] * (high - low) ** 2))
    scatter = np.r_[ordered[: split + 1] - low[split], ordered[split + 1 :] - high[split]].std()
    if high[split] - low[split] > max(APART, CLEAR * scatter, CLEAR * 2 / np.sqrt(steps.shape[1])):
        early[read] = lead > ordered[split]
    return early


def _lead_on_drops(steps: Floats, drops: Floats, connection: Ints) -> tuple[float, float]:
    """The lead of some meters' voltages on their modelled drops, and its standard error; zeros for means.

    Both are taken less the mean of their connection, which leaves out the supply and the day's common rhythm. A
    lead counts if it is clear, or if it is fairly so and nearer to ``USUAL_LEAD`` than to zero. It is then drawn
    towards that.
    """
    drop, own = np.zeros((2, *steps.shape))
    for each in np.unique(connection):
        rows = connection == each
        drop[rows], own[rows] = mean_or_zero(steps[rows], 0) - steps[rows], drops[rows] - drops[rows].mean(axis=0)
    seen = ~np.isnan(drop)
    causes, drop = _shifted(own)[:, seen], drop[seen]
    inverse = np.linalg.pinv(causes @ causes.T, hermitian=True)
    weights = inverse @ (causes @ drop)
    # The errors are largest when the load is, and meters share them, so they are summed at each time.
    lead, size = float(np.clip(_lead(weights), -1, 1)), max(weights[1:-1].sum(), TINY)
    contrast = (inverse[3] - inverse[1] - lead * inverse[1:-1].sum(axis=0)) @ causes / size
    error = float(np.linalg.norm(np.bincount(np.nonzero(seen)[1], contrast * (drop - weights @ causes))))
    usual, spread = USUAL_LEAD
    if abs(lead) <= min(max(CLEAR * error, LEAST_LEAD), max(CLEAR * error / 2, usual / 2)) or size <= TINY:
        return 0.0, 0.0
    trust = spread**2 / (spread**2 + error**2)
    return trust * lead + (1 - trust) * float(np.sign(lead)) * usual, error * trust**0.5 + TINY


def _weights(power_w: Floats, lead: float) -> Floats:
    """The weights h that have this lead, by kriging.

    The energy used in a time u is taken to have a variance F(u) = |u|^β, where β is 1 for a load with no memory and 3
    for a random walk. It follows from how the loads' changes grow from one interval to two. Two means k intervals
    apart then have the covariance F(k + 1) - 2 F(k) + F(k - 1), and a mean and the load at a time τ from its middle
    have F'(τ + ½) - F'(τ - ½).
    """

    def between_means(lag: Ints | int, beta: Floats) -> Floats:
        return np.abs(lag + 1) ** beta - 2 * np.abs(lag) ** beta + np.abs(lag - 1) ** beta

    betas = np.arange(1.025, 3, 0.05)
    one, two = (np.mean((power_w[:, lag:] - power_w[:, :-lag]) ** 2) for lag in (1, 2))
    growth = (2 - between_means(2, betas)) / (2 - between_means(1, betas))
    beta = betas[np.argmin(np.abs(growth * one - two))]
    apart = np.linspace(-0.5, 0.5, 201) - LAGS[:, None] + np.array([0.5, -0.5])[:, None, None]
    to_instant = np.subtract(*beta * np.sign(apart) * np.abs(apart) ** (beta - 1))
    system = np.pad(between_means(LAGS[:, None] - LAGS, beta), (0, 1), constant_values=1)
    system[-1, -1] = 0
    weights = np.linalg.solve(system, np.pad(to_instant, ((0, 1), (0, 0)), constant_values=1))[:-1]
    return weights[:, np.argmin(np.abs(_lead(weights) - lead))]
