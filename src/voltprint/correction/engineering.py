"""Turn fitted factors into the edits that an engineer would make, and leave alone what the data cannot tell.

A line gets another length, or a conductor from the model's own library, and a transformer a standard rating. Only a
change that is both clear and large enough to matter is made. The chosen ones are then refitted with all the rest as
booked.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import chdtr

from voltprint.correction.changes import SURE, Change
from voltprint.correction.impedances import FACTORS, TOLERANCE, UNMODELLED, Impedances, Section
from voltprint.impedance.mv_calibration import Z90
from voltprint.model.multiphase import STANDARD_KVA, Edit, Element, Kind, Multiphase, Property
from voltprint.model.notes import examples
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import Floats
from voltprint.numerics.gauss_newton import Likelihood

MATTERS = 1e-4
"""A change must move some voltage by this share of it, which is 0.02 V at 230 V."""
LISTED = 0.8
"""The confidence from which a change that is not made is still listed."""
OTHER_CONDUCTOR = 7.0
"""What another conductor must gain in χ² over another length."""
NO_CONDUCTOR = 16.0
"""The χ² from which a line's best conductor and length do not fit."""
OTHER_RATING = 0.22
"""How far, in log, a transformer's impedance must be from its nameplate's to be taken for another size."""


@dataclass(frozen=True)
class _Plan:
    """The edits for one section. The unknowns become ``start`` plus an amount of each of the ``free`` directions."""

    section: Section
    fixed: tuple[Edit, ...]
    start: Floats
    free: dict[Property, Floats]
    confidence: float
    effect: float


def impedance_changes(model: Multiphase, found: Impedances, unexplained: Collection[str]) -> list[Change]:
    """The changes to lengths, conductors, ratings and impedances.

    Args:
        model: The model with its booked impedances.
        found: Its fit.
        unexplained: The transformers whose meters the fit does not explain. Nothing that rests on them is changed.
    """
    if not found.sections:
        return []
    covariance = found.posterior.maximum()[1]
    covariance[np.diag_indices_from(covariance)] += UNMODELLED**2 / 2
    plans, stock = [], _stock(model)
    for section in found.sections:
        at = list(section.unknowns)
        if plan := _plan(model, stock, section, found.values[at], covariance[np.ix_(at, at)]):
            doubted = 2 * len(section.areas & {*unexplained}) >= len(section.areas)
            plans.append(plan if not doubted else replace(plan, confidence=plan.confidence / 2))
    made = _refitted(found, [plan for plan in plans if plan.confidence >= SURE])
    changes: list[Change] = []
    for plan in plans:
        at = list(plan.section.unknowns)
        directions = np.reshape(list(plan.free.values()), (-1, len(at))).T
        own = np.linalg.solve(covariance[np.ix_(at, at)], directions)
        spread = np.linalg.inv(directions.T @ own)
        alone, error = spread @ own.T @ (found.values[at] - plan.start), Z90 * np.sqrt(np.diag(spread))
        amounts = np.clip(made.get(plan.section.names, alone), alone - error, alone + error)
        changes += _changes(plan, amounts, alone - error, alone + error, plan.section.areas & {*unexplained})
    return changes


def _stock(model: Multiphase) -> dict[str, set[str]]:
    """For each line, the conductors that the model uses at its level, which is MV or LV."""
    tree, used = SupplyTree(model), {False: set[str](), True: set[str]()}
    stock = {}
    for line in (one for one in model.elements.values() if one.kind == Kind.LINE):
        stock[line.name] = used[tree.is_lv(tree.transformer.get(line.terminals[0].bus, ""))]
        stock[line.name].add(line.conductor)
    return stock


def _plan(
    model: Multiphase, stock: dict[str, set[str]], section: Section, values: Floats, covariance: Floats
) -> _Plan | None:
    precision, (reach_r, reach_x) = np.linalg.inv(covariance), section.reach
    confidence = float(chdtr(len(values), values @ precision @ values))
    effect = float(abs(values.sum()) * reach_r + abs(values[0]) * reach_x)
    if confidence < LISTED or effect < MATTERS:
        return None
    elements, start = [model.elements[name] for name in section.names], np.zeros(len(values))
    fixed: tuple[Edit, ...] = ()
    both, r_only, x_only = (np.array(own)[: len(values)] for own in ([1.0, 0], [0, 1.0], [1.0, -1]))

    def misfit(start: Floats, direction: Floats | None = None) -> float:
        """χ² at `start`, or at the best point along a direction from it."""
        gap = values - start
        along = 0 if direction is None else (direction @ precision @ gap) ** 2 / (direction @ precision @ direction)
        return float(gap @ precision @ gap - along)

    if section.kind == Kind.TRANSFORMER:
        kva = _rating(model, elements[0], 1 + values.sum(), 1 + values[0], section.reach)
        if kva and elements[0].plate:
            fixed, start = (Edit(elements[0].name, Property.KVA, kva),), (elements[0].plate.kva / kva - 1) * both
    coded = any(element.conductor for element in elements)
    if section.kind == Kind.LINE and (
        coded or (misfit(start, both) < OTHER_CONDUCTOR and all(one.length_m > 0 for one in elements))
    ):
        best = misfit(start, both) + (values[0] / TOLERANCE[Kind.LINE][0]) ** 2
        for name, r, x in _conductors(model, elements, stock[elements[0].name]) if len(values) == 2 else ():
            there, along = np.array([x - 1, r - x]), np.array([x, r - x])
            length = along @ precision @ (values - there) / (along @ precision @ along)
            if (cost := misfit(there, along) + (length / TOLERANCE[Kind.LINE][0]) ** 2 + OTHER_CONDUCTOR) < best:
                best, start = cost, there
                fixed = tuple(Edit(one.name, Property.CONDUCTOR, name) for one in elements if one.conductor != name)
        # If no conductor has the ratio of R to X that was found, any length would be wrong.
        along = start + both
        rest = values - start - along * (along @ precision @ (values - start)) / (along @ precision @ along)
        if misfit(start, along) > NO_CONDUCTOR and abs(rest.sum()) * reach_r + abs(rest[0]) * reach_x > effect / 2:
            confidence /= 2
        free = {Property.LENGTH: along}
    elif len(values) == 1:
        free = {Property.RESISTANCE: both}
    else:
        free = {Property.RESISTANCE: r_only * (1 + start[0]), Property.REACTANCE: x_only * (1 + start[0])}
        if min(costs := [misfit(start, direction) for direction in free.values()]) < Z90**2:
            free = dict([list(free.items())[int(np.argmin(costs))]])
    gap = values - start
    if fixed and (misfit(start) < 2 * Z90**2 or abs(gap.sum()) * reach_r + abs(gap[0]) * reach_x < MATTERS):
        free = {}
    return _Plan(section, fixed, start, free, confidence, effect)


def _rating(model: Multiphase, element: Element, r: float, x: float, reach: tuple[float, float]) -> float | None:
    """The standard rating that these factors on R and X point to, if that is not the booked one."""
    assert element.plate is not None
    factor = np.exp(np.average(np.log(np.clip([r, x], *FACTORS)), weights=np.add(reach, 1e-12)))
    alike = [one.plate.kva for one in model.elements.values() if one.plate and one.plate.phases == element.plate.phases]
    series = STANDARD_KVA["IEC"], STANDARD_KVA["ANSI" if element.plate.phases == 1 else "ANSI three-phase"]
    sizes = np.union1d(max(series, key=lambda sizes: np.isin(alike, sizes).sum()), alike)
    kva = sizes[np.abs(np.log(sizes * factor / element.plate.kva)).argmin()]
    together = min(abs(np.log(max(r, 0.1))), abs(np.log(max(x, 0.1)))) > OTHER_RATING / 2 and (r - 1) * (x - 1) > 0
    return float(kva) if abs(np.log(factor)) > OTHER_RATING and together and kva != element.plate.kva else None


def _conductors(model: Multiphase, lines: list[Element], stock: set[str]) -> Iterator[tuple[str, float, float]]:
    """The conductors in stock that these lines could all have instead, each with its factors on their R and X."""
    if not all(line.conductor in model.library and line.length_m > 0 for line in lines):
        return
    booked = [model.library[line.conductor] for line in lines]
    if len({own.shape for own in booked}) > 1:
        return
    own = np.average(booked, axis=0, weights=[line.length_m for line in lines])
    for name in sorted(stock & {*model.library}):
        ohm = model.library[name]
        if any(line.conductor != name for line in lines) and ohm.shape == own.shape and np.trace(own).imag > 0:
            r, x = np.trace(ohm).real / np.trace(own).real, np.trace(ohm).imag / np.trace(own).imag
            # The fit has kept the ratio of the mutual impedances to the others, so the conductor must have it too.
            if np.abs(ohm - r * own.real - 1j * x * own.imag).max() < 0.1 * np.abs(ohm).max():
                yield name, r, x


def _refitted(found: Impedances, plans: list[_Plan]) -> dict[tuple[str, ...], Floats]:
    """The amounts that fit best when only these plans are carried out."""
    start, entries = np.zeros(len(found.values)), []
    for plan in plans:
        start[list(plan.section.unknowns)] = plan.start
        entries += [(plan.section.unknowns, direction) for direction in plan.free.values()]
    if not entries:
        return {}
    rows, values = (np.concatenate(own) for own in zip(*entries, strict=True))
    columns = np.repeat(np.arange(len(entries)), [len(at) for at, _ in entries])
    free, posterior = sparse.csr_array((values, (columns, rows)), (len(entries), len(start))), found.posterior
    amounts = Likelihood(free @ (free @ posterior.information).T, free @ posterior.gradient(start)).moments()[0]
    ends = np.cumsum([len(plan.free) for plan in plans])
    return {plan.section.names: own for plan, own in zip(plans, np.split(amounts, ends[:-1]), strict=True)}


def _changes(plan: _Plan, amounts: Floats, low: Floats, high: Floats, unexplained: Collection[str]) -> Iterator[Change]:
    names = plan.section.names
    why = "The voltages beyond it fit this, and not the booked value."
    if len(names) > 1:
        why += f" Only the sum of {examples(names)} is seen, so all are changed alike."
    if unexplained and plan.confidence < LISTED:
        why += f" But the model does not explain the meters under {examples(sorted(unexplained))}."
    if plan.fixed:
        yield Change(plan.fixed, plan.confidence, plan.effect, why)
    for changed, *own in zip(plan.free, amounts, low, high, strict=True):
        factor, *interval = np.clip(1 + np.array(own), *FACTORS).tolist()
        for name in names:
            yield Change((Edit(name, changed, factor),), plan.confidence, plan.effect, why, (interval[0], interval[1]))
