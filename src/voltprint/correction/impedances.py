"""Fit the impedances of a model's lines and transformers to the customers' voltages, MV and LV together.

Each element has a factor 1 + a on its impedance, as a wrong length or rating gives, and a further b on its R alone. A
change dZ in an element that carries the currents J acts as a voltage dZ J in series with it, so a channel w moves by

    dv = Re(w Y⁻¹ Aᵀ Z⁻¹ dZ J),

where Y is the nodal matrix, and A and Z are the element's incidence and impedance. One solve with Y gives this for
every element at once. It is a fixed pattern of channels times a series in time, which keeps the normal equations small.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from voltprint.correction.residuals import Observed, Residuals
from voltprint.model.multiphase import Kind, Multiphase
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints
from voltprint.numerics.common_mode import leading_eigenvectors, whiten
from voltprint.numerics.gauss_newton import Likelihood

TOLERANCE = {Kind.LINE: (0.17, 0.1), Kind.TRANSFORMER: (0.08, 0.12)}
"""The scale of the Student's t priors on a and b, as for an MV feeder's books."""
FREEDOM = 3
"""Their degrees of freedom, whose tails let a booked value be grossly wrong."""
SLIGHT = 2e-5
"""A factor is not fitted if its tolerance moves no voltage by this share."""
FAINT = 0.03
"""A channel that an element moves by under this share of the most is taken not to see it."""
UNMODELLED = 0.01
"""Relative error that no amount of data removes, from the meters' gains for power and from temperature."""
FACTORS = (0.1, 10.0)


@dataclass(frozen=True)
class Section:
    """A transformer, or some lines in series with no load between them, of which only the sum can be seen."""

    names: tuple[str, ...]
    kind: Kind
    unknowns: tuple[int, ...]
    """The places of a and, if it is fitted, of b."""
    reach: tuple[float, float]
    """The root mean square of the largest relative drop that its R causes at a meter, and of that from its X."""
    areas: frozenset[str]
    """The transformers whose channels see it."""


@dataclass(frozen=True)
class Impedances:
    """A fit."""

    sections: list[Section]
    values: Floats
    posterior: Likelihood
    """With the prior as the normal one that has its gradient at ``values``."""
    tolerance: Floats

    @property
    def factors(self) -> dict[str, tuple[float, float]]:
        """Each element's factors on R and on X."""
        return factors_of(self.sections, self.values)

    def surprise(self, names: Set[str]) -> float:
        """Minus the log of the prior at the values of these elements."""
        at = [unknown for section in self.sections if section.names[0] in names for unknown in section.unknowns]
        return float((FREEDOM + 1) / 2 * np.log1p((self.values / self.tolerance)[at] ** 2 / FREEDOM).sum())


def factors_of(sections: list[Section], values: Floats) -> dict[str, tuple[float, float]]:
    """Each element's factors on R and on X, for some values of the unknowns."""
    return {
        name: (float(np.clip(1 + own.sum(), *FACTORS)), float(np.clip(1 + own[0], *FACTORS)))
        for section in sections
        for own in [values[list(section.unknowns)]]
        for name in section.names
    }


def with_factors(model: Multiphase, factors: Mapping[str, tuple[float, float]]) -> Multiphase:
    """The model with these factors on its elements' R and X."""
    scaled = {name: model.elements[name].scaled(*own) for name, own in factors.items()}
    return replace(model, elements={**model.elements, **scaled})


def fit_impedances(
    model: Multiphase, now: Residuals, start: Mapping[str, tuple[float, float]], services: bool
) -> Impedances:
    """Take one Gauss-Newton step. The loads' currents are measured, so the problem is nearly linear.

    Args:
        model: The model with its booked impedances.
        now: The residuals of that model with the factors `start`.
        start: Factors on R and X by element, which are one for the rest.
        services: Whether to fit the lines that feed a single load.
    """
    sections, terms = _linearised(model, now, services)
    tolerance = np.array([own for one in sections for own in TOLERANCE[one.kind][: len(one.unknowns)]])
    point = np.zeros(len(tolerance))
    for one in sections:
        r, x = start.get(one.names[0], (1, 1))
        point[list(one.unknowns)] = (x - 1, r - x) if len(one.unknowns) == 2 else (r - 1,)
    likelihood = Likelihood.about(point, *_normal_equations(now, terms, len(point)))
    values: Floats = point
    variance = tolerance**2 * (not start)
    for _ in range(3):  # Expectation-maximisation, with the Student's t as a normal prior of unknown variance.
        posterior = likelihood.with_prior((FREEDOM + 1) / (FREEDOM * tolerance**2 + values**2 + variance))
        values, variance = posterior.moments()
    return Impedances(sections, values, posterior, tolerance)


def refitted(
    model: Multiphase, observed: Observed, steps: int, start: Impedances | None = None, *, services: bool = True
) -> tuple[Impedances, Residuals]:
    """A fit after some steps, and what it leaves unexplained."""
    factors = start.factors if start else {}
    now = Residuals(with_factors(model, factors), observed)
    for _ in range(steps):
        found = fit_impedances(model, now, factors, services)
        now = Residuals(with_factors(model, factors := found.factors), observed)
    return found, now


@dataclass(frozen=True)
class _Terms:
    """A unit change in unknown ``entry[k]`` moves the channels by effect[:, k] ⊗ series[k]."""

    entry: Ints
    effect: sparse.csc_array
    series: Floats


def _series_of(tree: SupplyTree, upstream: frozenset[str], services: bool) -> Iterator[list[str]]:
    """The lines and transformers that carry load, with lines that carry just the same loads together."""
    model, top, groups = tree.model, dict[str, str](), defaultdict(list)
    for bus, parent in tree.parent.items():
        passes = tree.served[bus] == tree.served[parent] and tree.feeding[parent].kind in (Kind.LINE, Kind.SWITCH)
        alone = sum(one.closed for one in tree.at[parent]) == 2
        top[bus] = top.get(parent, bus) if passes and alone and tree.feeding[bus].kind != Kind.TRANSFORMER else bus
    feeds = {element.name: bus for bus, element in tree.feeding.items()}
    for element in model.elements.values():
        if element.kind in TOLERANCE and element.closed and element.name not in upstream:
            bus = feeds.get(element.name, "")
            # A service is a cable of its own kind, whose error says nothing of the main before it.
            service = element.kind == Kind.LINE and bus != "" and not tree.children[bus] and tree.served[bus] == 1
            main = element.kind == Kind.LINE and bus != "" and not service
            if services or not service:
                groups[top[bus] if main else (element.name,)].append(element.name)
    yield from groups.values()


def _linearised(model: Multiphase, now: Residuals, services: bool) -> tuple[list[Section], _Terms]:
    nodal, heard = now.nodal, now.heard
    transfer = np.zeros((len(nodal.node) + 1, len(heard)), complex)
    transfer[:-1] = nodal.voltages(now.reading.T.toarray() * heard)
    voltage = np.vstack([now.voltage, np.zeros(now.voltage.shape[1])])
    sections: list[Section] = []
    entry, rows, effects, series, count = [], [], [], [], 0
    for names in _series_of(now.tree, now.observed.upstream, services) if now.observed.counted.any() else ():
        own, reach = [], np.zeros(2)
        for name in names:
            element, booked = now.model.elements[name], model.elements[name].series[1]
            nodes, (incidence, ohm) = nodal.nodes_of(element), element.series
            through = np.linalg.solve(ohm, incidence)
            seen, current = through @ transfer[nodes], through @ voltage[nodes]
            size = np.abs(seen).max(axis=0)
            if size.max() * np.abs(booked).max() * np.abs(current).max() < SLIGHT:
                continue
            # Channels on one phase all see the same, so a few combinations of the conductors are enough.
            at = np.flatnonzero(size > FAINT * size.max())
            effect = np.hstack([seen.real[:, at].T, -seen.imag[:, at].T])
            strength, axes = np.linalg.eigh(effect.T @ effect)
            axes = axes[:, strength > FAINT**2 * strength[-1]]
            effect, weights = effect @ axes, axes[: len(ohm)].T - 1j * axes[len(ohm) :].T
            drops = (np.stack([weights @ booked.real, 1j * weights @ booked.imag]) @ current).real
            reach += [np.sqrt(np.max(np.sum(effect @ (x @ x.T) * effect, axis=1)) / x.shape[1]) for x in drops]
            own.append((at, effect, drops))
        kind = model.elements[names[0]].kind
        # Where X causes next to none of the drop, a and b are one thing.
        fitted = int(reach.sum() * TOLERANCE[kind][0] > SLIGHT) * (
            1 + (reach[1] * TOLERANCE[kind][1] > SLIGHT or kind != Kind.LINE)
        )
        if fitted:
            areas = frozenset(now.area[own[0][0]])
            sections.append(
                Section(tuple(names), kind, tuple(range(count, count + fitted)), (reach[0], reach[1]), areas)
            )
            for at, effect, (r, x) in own:
                for unknown, drop in enumerate((r + x, r)[:fitted], count):
                    entry += [unknown] * len(drop)
                    rows += [at] * len(drop)
                    effects += list(effect.T)
                    series += list(drop)
            count += fitted
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csc_array(
        (np.concatenate([[], *effects]), np.concatenate([starts[:0], *rows]), starts), (len(heard), len(entry))
    )
    return sections, _Terms(np.array(entry, int), matrix, np.reshape(series, (len(entry), voltage.shape[1])))


def _normal_equations(now: Residuals, terms: _Terms, count: int) -> tuple[Floats, Floats]:
    """JᵀWJ and JᵀWr, where W allows for the movements, for errors that last, and for those that neighbours share."""
    left: Floats = now.left / now.noise[:, None]
    seen = now.seen
    memory = (
        float(np.clip(np.median(np.mean(left[now.heard, 1:] * left[now.heard, :-1], axis=1)), 0, 0.95))
        if now.heard.any()
        else 0
    )
    both = seen[:, 1:] & seen[:, :-1]
    left, share = whiten(now.left, memory) * both, both.mean(axis=1) + TINY
    noise = np.maximum(np.sqrt(np.mean(left**2, axis=1) / share), np.sqrt(1 - memory**2) * now.noise / 2)
    weight = np.sqrt(share) / (noise * np.sqrt(_redundancy(left / noise[:, None], now.area, now.heard)))
    left *= (weight / share)[:, None]
    effect, series = sparse.csc_array(sparse.diags_array(weight) @ terms.effect), whiten(terms.series, memory)
    series -= series.mean(axis=1, keepdims=True)
    patterns = now.patterns * weight[:, None]
    patterns = np.linalg.solve(np.linalg.cholesky(patterns.T @ patterns + np.eye(patterns.shape[1])), patterns.T)
    left -= patterns.T @ (patterns @ left)
    summing = sparse.csr_array((np.ones(len(series)), (terms.entry, np.arange(len(series)))), (count, len(series)))
    gradient = summing @ np.einsum("kt,kt->k", effect.T @ left, series)
    information, by_row = np.zeros((count, count)), sparse.csr_array(effect)
    # Most terms are seen under one transformer alone, so they go in small blocks, each with the terms that it meets.
    order = np.lexsort(
        (
            np.unique(now.area, return_inverse=True)[1][effect.indices[effect.indptr[:-1] % max(effect.nnz, 1)]],
            np.diff(effect.indptr) > 100,
        )
    )
    for block in np.array_split(order, len(order) // 300 + 1) if len(order) else ():
        own = effect[:, block]
        at = np.unique(own.indices)
        others = by_row[at]
        met = np.unique(others.indices)
        product = (own[at].toarray().T @ others[:, met].toarray()) * (series[block] @ series[met].T)
        first, second = np.unique(terms.entry[block]), np.unique(terms.entry[met])
        information[np.ix_(first, second)] += summing[first][:, block] @ (summing[second][:, met] @ product.T).T
    for pattern in (effect.T @ patterns.T).T:
        moved = summing @ (series * pattern[:, None])
        information -= moved @ moved.T
    return information, gradient


def _redundancy(left: Floats, area: np.ndarray, heard: Bools) -> Floats:
    """How many channels under each transformer are worth one, because load that no meter shows moves them together."""
    redundancy = np.ones(len(left))
    for name in np.unique(area[heard]):
        if len(rows := np.flatnonzero(heard & (area == name))) > 1:
            largest = leading_eigenvectors(left[rows] @ left[rows].T / left.shape[1], 4)[0][0]
            redundancy[rows] = max(largest / (1 + np.sqrt(len(rows) / left.shape[1])) ** 2, 1)
    return redundancy
