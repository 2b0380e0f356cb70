"""The balance of power: a meter upstream steps by the sum of the steps of the meters that it feeds.

Steps are compared and not levels, because losses and unmetered loads change little with any one meter's steps.
"""

from dataclasses import dataclass

import numpy as np

from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, tally, unit
from voltprint.numerics.grouped import sums
from voltprint.preprocess.clocks import CLEAR, furthest
from voltprint.preprocess.power_repairs import PowerRepairs, only_one, zeroed
from voltprint.preprocess.power_response import FEWEST_STEPS, STEPS_PER_SAMPLE, clear_lags, lag_matches

TOLERANCE = 0.06
"""The share by which losses and two meters' gains may move a ratio."""
MARGIN = 2.5
"""The standard errors on either side of a ratio within which its true value is looked for."""
OUTLIER = 4
"""A step whose misfit is this many times the root mean square is left out, as it is most likely beside a gap."""
LEAST_EXPLAINED = 0.5
"""The share of its children's variance that a parent must explain before the balance is believed."""
TOO_SMALL, TOO_LARGE = 2.5, 0.05
"""A parent is wrong if its children's steps are over, or under, this many times its own.

Unmetered load can make a parent several times larger than its children, but not smaller."""
SOUND = 0.08
"""The share of the variance that a sound balance leaves. Losing one of three like phases would leave a ninth."""
BALANCES = "it then balances the meter upstream"
ALIKE = 0.95
"""Phases whose steps correlate this well cannot be told apart in one fit."""


@dataclass(frozen=True)
class Family:
    """The channels of one meter, and those of the meters next downstream."""

    parent: Ints
    children: Ints


@dataclass(frozen=True)
class Ratio:
    """The factor by which some channels' power must be multiplied to keep a balance."""

    rows: Ints
    value: float
    error: float
    """The standard error of ``value``."""
    explained: float = 1.0
    """The share of the variance that the fit explains, where both sides of the balance may be incomplete."""

    @property
    def clear(self) -> bool:
        """Whether its sign is certain."""
        return abs(self.value) > CLEAR * self.error

    @property
    def bounds(self) -> tuple[float, float]:
        """Of its size. Children that are missing from the sum lower it by about the share that is unexplained."""
        size, margin = abs(self.value), MARGIN * self.error + TOLERANCE * abs(self.value)
        return size - margin, (size + margin) / (1 - max(1 - self.explained, 0) ** 0.5)

    def among(self, factors: tuple[float, ...]) -> float | None:
        """The only one of the `factors` that it can be, with its sign."""
        size = only_one(factors, *self.bounds) if self.clear else None
        return size and float(np.copysign(size, self.value))

    def factor(self, repairs: PowerRepairs) -> float | None:
        """The only usual factor that it can be. Power that is too large is likelier in a wrong unit than not."""
        return (self.among((1, *repairs.units)) if abs(self.value) < 1 else None) or self.among((1, *repairs.ratios))


@dataclass(frozen=True)
class Survey:
    """What a quick look at a family shows."""

    sound: bool
    """Whether the parent balances its children so well that it needs no closer look."""
    p_factor: Floats
    """For each child, the factor that it alone would need to keep the balance; one unless that is clear."""
    q_factor: Floats


def families(meter: Ints, parent: Ints, counts: Bools) -> list[Family]:
    """Each meter that counts power, with those whose `parent` is its number in `meter`."""
    found = []
    for number in np.unique(parent[counts & (parent >= 0)]):
        if len(rows := np.flatnonzero(counts & (meter == number))):
            found.append(Family(rows, np.flatnonzero(counts & (parent == number))))
    return found


def total_steps(repairs: PowerRepairs, rows: Ints, quantity: int = 0) -> Floats:
    """The sum of the channels' steps. NaN where under half of them have one."""
    steps = repairs.steps(rows, quantity)
    missing = np.isnan(steps)
    return np.where(2 * tally(missing, 0) < max(len(rows), 1), zeroed(steps, missing).sum(axis=0), np.nan)


def parent_ratios(repairs: PowerRepairs, family: Family, doubted: Bools, quantity: int = 0) -> list[Ratio]:
    """Fit the sum of the trusted children to the parent's channels. Each `doubted` child gets a free coefficient.

    Returns:
        One ratio for the whole parent, or one for each channel if they differ. None if the balance is not believed.
    """
    trusted, others = (family.children[doubted[family.children] == which] for which in (False, True))
    target, own = total_steps(repairs, trusted, quantity), repairs.steps(family.parent, quantity).astype(float)
    free = zeroed(repairs.steps(others, quantity))
    target[np.isnan(own).any(axis=0)] = np.nan
    own = zeroed(own)
    if len(own) > 1 and np.abs(unit(own) @ unit(own).T).min() > ALIKE:
        values, errors, shares = zip(*(_fit(target / len(own), row[None], free) for row in own), strict=True)
        value, error, explained = np.concatenate(values), np.concatenate(errors), min(shares)
    else:
        value, error, explained = _fit(target, own, free)
    if explained < LEAST_EXPLAINED:
        return []
    if len(own) > 1 and _agree(value, error, 2):
        value, error, explained = _fit(target, own.sum(axis=0, keepdims=True), free)
        return [Ratio(family.parent, value[0], error[0], explained)] if explained >= LEAST_EXPLAINED else []
    return [Ratio(family.parent[[k]], value[k], error[k], explained) for k in range(len(own))]


def check_parent(repairs: PowerRepairs, family: Family, doubted: Bools) -> None:
    """Mend the timing, the sign and the scale of a parent's power by its children's, or leave it out."""
    why = "it then balances the meters that it feeds"
    ratios = parent_ratios(repairs, family, doubted)
    if not ratios or any(ratio.value < 0 or ratio.explained < ALIKE**2 for ratio in ratios):
        trusted = total_steps(repairs, family.children[~doubted[family.children]])
        if lag := balance_lag(repairs, family.parent, trusted):
            repairs.shift(family.parent, lag, why)
            ratios = parent_ratios(repairs, family, doubted)
    before = repairs.factor[0].copy()
    for ratio in (ratio for ratio in ratios if ratio.clear):
        size, sign = abs(ratio.value), float(np.sign(ratio.value))
        if ratio.bounds[0] < TOO_SMALL and ratio.bounds[1] > TOO_LARGE:
            if sign < 0:
                repairs.multiply(ratio.rows, sign, sign, why)
        elif factor := ratio.factor(repairs):
            repairs.multiply(ratio.rows, factor, factor, why)
        else:
            cause = f"the meters that it feeds show about {size:.2g} times as much, and no one ratio fits"
            needed = before * ratio.value
            for each in (each for each in ratios if each.clear):
                needed[each.rows] = before[each.rows] * each.value
            repairs.keep_roughly(family.parent, (needed / repairs.factor[0])[family.parent])
            repairs.leave_out(family.parent, cause)
            return
    for ratio in parent_ratios(repairs, family, doubted, 1) if ratios else ():
        if ratio.clear and ratio.value < 0:
            repairs.multiply(ratio.rows, 1, -1, why)


def child_ratios(repairs: PowerRepairs, family: Family, doubted: Bools, quantity: int = 0) -> list[Ratio]:
    """Fit the parent to its `doubted` children and to the sum of the rest. A meter has one ratio if it can."""
    trusted, rows = (family.children[doubted[family.children] == which] for which in (False, True))
    if not len(rows):
        return []
    target, own = total_steps(repairs, family.parent, quantity), zeroed(repairs.steps(rows, quantity))
    rest = zeroed(total_steps(repairs, trusted, quantity))[None]
    value, error, _ = _fit(target, own, rest)
    group = np.arange(len(rows))
    for meter in np.unique(repairs.meter[rows]):
        if _agree(value[same := repairs.meter[rows] == meter], error[same], 1.3):
            group[same] = same.argmax()
    group = np.unique(group, return_inverse=True)[1]
    if group.max() + 1 < len(rows):
        value, error, _ = _fit(target, sums(group, own), rest)
    return [Ratio(rows[group == k], value[k], error[k]) for k in range(len(value))]


def survey(repairs: PowerRepairs, family: Family) -> Survey:
    """A quick look at a family, in P and in Q, with one simple regression for each channel."""
    sound, factors = True, []
    for quantity in (0, 1):
        parent, children = (repairs.steps(rows, quantity) for rows in (family.parent, family.children))
        unheard = np.isnan(parent).any(axis=0)
        parent, children = zeroed(parent), zeroed(children)
        parent[:, unheard] = children[:, unheard] = 0
        total, upstream = children.sum(axis=0), parent.sum(axis=0)
        rest, square = upstream - total, np.einsum("it,it->i", children, children) + TINY
        misfit = float(rest @ rest)
        sound &= not upstream.any() or (
            misfit < SOUND * min(upstream @ upstream, total @ total) and (parent @ total >= 0).all()
        )
        slope, error = children @ rest / square, np.sqrt(STEPS_PER_SAMPLE * misfit / max((~unheard).sum(), 1) / square)
        factors.append(1 + slope * (np.abs(slope) > CLEAR * error))
    return Survey(bool(sound), *factors)


def mend_reactive_signs(repairs: PowerRepairs, family: Family, doubted: Bools) -> None:
    """Reverse the Q of each `doubted` child that keeps the balance only with the other sign."""
    for ratio in child_ratios(repairs, family, doubted, 1):
        if ratio.among((1,)) == -1:
            repairs.multiply(ratio.rows, 1, -1, BALANCES)


def balance_lag(repairs: PowerRepairs, rows: Ints, witness: Floats) -> int:
    """How much later the channels' total power belongs, to match the steps of a `witness`."""
    matches = lag_matches(total_steps(repairs, rows)[None], witness[None], furthest(repairs.log.readings.times))
    return int(clear_lags(*matches, least=LEAST_EXPLAINED)[0])


def _agree(value: Floats, error: Floats, factor: float) -> bool:
    """Whether all the ratios may be within a `factor` of the most certain one."""
    surest = value[np.argmax(np.abs(value) / error)]
    low, high = sorted((surest / factor, surest * factor))
    return bool(np.all((value + OUTLIER * error > low) & (value - OUTLIER * error < high)))


def _fit(target: Floats, own: Floats, free: Floats) -> tuple[Floats, Floats, float]:
    """Least squares of `target` on the rows of `own` and `free`, without outliers.

    Returns:
        The coefficients of `own`, their standard errors, and the share that they explain of what `free` leaves.
    """
    seen = ~np.isnan(target)
    target, columns, count = (
        target[seen].astype(float),
        np.vstack([own, free]).compress(seen, 1).astype(float),
        len(own),
    )
    if len(target) < FEWEST_STEPS + 2 * len(columns) or not target.any():
        return np.zeros(count), np.full(count, np.inf), 0.0
    length = np.sqrt(np.einsum("it,it->i", columns, columns)) + TINY
    columns /= length[:, None]
    for last in (False, True):
        gram, cross = columns @ columns.T + 1e-9 * np.eye(len(columns)), columns @ target
        inverse = np.linalg.inv(gram)
        misfit = target - inverse @ cross @ columns
        if not last:
            usual = misfit**2 <= OUTLIER**2 * np.mean(misfit**2)
            target, columns = target[usual], columns.compress(usual, 1)
    left = target @ target - cross[count:] @ np.linalg.solve(gram[count:, count:], cross[count:])
    variance = STEPS_PER_SAMPLE * (misfit @ misfit + 1e-9 * target @ target) / (len(target) - len(columns))
    value, error = inverse @ cross / length, np.sqrt(variance * np.diag(inverse)) / length
    return value[:count], error[:count] + TINY, float(1 - misfit @ misfit / (left + TINY))
