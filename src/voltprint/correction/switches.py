"""Find which switches are really open.

A radial network stays radial if one open switch is closed and another on the ring that this makes is opened. Each such
exchange is solved, as is each ring left closed and each closed ring opened. The best few are then refitted, since wrong
impedances can look like another path, and one is kept only if it still explains the voltages clearly better.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

from voltprint.correction.changes import Change
from voltprint.correction.impedances import refitted
from voltprint.correction.residuals import FLOOR, Observed, Residuals
from voltprint.model.multiphase import Edit, Kind, Multiphase, Property
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import Floats

TIMES = 300
"""How many readings the candidates are compared on."""
REFITTED = 2
PROMISING = 0.1
"""A candidate is refitted if it makes the whole better, and some transformer's residual by this share."""
WORTH = 60
"""How many independent readings each transformer's voltage counts as, as a model's errors are the same on every day."""
OTHER_STATE = -5.0
"""The log prior of one exchange against the booked state."""
MOST_CHANGES = 20


def find_switches(model: Multiphase, observed: Observed) -> list[Change]:
    """The exchanges that explain the voltages better, in the order in which they were found."""
    observed, changes = observed.at(slice(-TIMES, None)), list[Change]()
    while len(changes) < MOST_CHANGES and (exchanges := list(_exchanges(SupplyTree(model)))):
        now, fitted, scored = Residuals(model, observed), None, []
        gains = [_gains(now, _after(now, edits)) for edits in exchanges]
        for k in np.argsort([-gain.sum() for gain in gains])[:REFITTED]:
            if gains[k].sum() > 0 and gains[k].max() > PROMISING:
                fitted = fitted or refitted(model, observed, 1, services=False)
                found, after = refitted(model.edited(exchanges[k]), observed, 1, services=False)
                gain = _gains(fitted[1], after.left).sum()
                scored.append((WORTH * gain + fitted[0].surprise - found.surprise + OTHER_STATE, k))
        if not scored or (best := max(scored, key=lambda one: one[0]))[0] < 0:
            break
        score, k = best
        runner_up = max([0, *(one[0] for one in scored if one is not best and {*exchanges[one[1]]} & {*exchanges[k]})])
        evidence = (
            f"With {' and '.join(f'{edit.element} {_state(edit)}' for edit in exchanges[k])}, up to "
            f"{1 - np.exp(-gains[k].max()):.0%} less of a transformer's voltage is unexplained."
        )
        changes.append(
            Change(exchanges[k], float(expit(score - runner_up)), float(now.noise[now.heard].max()), evidence)
        )
        if not changes[-1].applied:
            break
        model = model.edited(exchanges[k])
    return changes


def _state(edit: Edit) -> str:
    return "closed" if edit.value else "open"


def _after(now: Residuals, edits: tuple[Edit, ...]) -> Floats:
    """The residuals after these edits, with the loads' currents as they are.

    The switches add Aᵀ Z⁻¹ A to Y, with a minus sign for one that opens. By Woodbury's identity the voltages then move
    by -Y⁻¹ Aᵀ (Z + A Y⁻¹ Aᵀ)⁻¹ A V, which needs no new power flow.
    """
    nodal, rows, ohms = now.nodal, [], []
    for edit in edits:
        element = now.model.elements[edit.element]
        incidence, ohm = element.series
        rows.append(np.zeros((len(ohm), len(nodal.node) + 1)))
        np.add.at(rows[-1].T, nodal.nodes_of(element), incidence.T)
        ohms.append(ohm if edit.value else -ohm)
    across = sparse.csr_array(np.vstack(rows)[:, :-1])
    response = nodal.voltages(across.T.toarray())
    moved = (
        now.reading @ response @ np.linalg.pinv(block_diag(*ohms) + across @ response) @ (across @ now.voltage)
    ).real
    moved -= moved.mean(axis=1, keepdims=True)
    weighted = now.patterns.T / now.noise**2
    moved -= now.patterns @ np.linalg.solve(weighted @ now.patterns + np.eye(len(weighted)), weighted @ moved)
    return now.left + moved * now.seen


def _gains(before: Residuals, after: Floats) -> Floats:
    """For each transformer, the log of the ratio of what is unexplained of its meters' summed voltage."""
    area = np.unique(before.area, return_inverse=True)[1]
    summing = sparse.csr_array((1.0 * before.heard, (area, np.arange(len(area)))))
    return np.log((np.std(summing @ before.left, axis=1) + FLOOR) / (np.std(summing @ after, axis=1) + FLOOR))


def _exchanges(tree: SupplyTree) -> Iterator[tuple[Edit, ...]]:
    on_tree = {element.name for element in tree.feeding.values()}
    for element in tree.model.elements.values():
        buses = [terminal.bus for terminal in element.terminals]
        if element.name in on_tree or len({*buses}) != 2 or not all(bus in tree.feeding for bus in buses):
            continue
        first, second = (list(tree.above(bus)) for bus in buses[:2])
        ring = [tree.feeding[bus] for bus in (*first, *second) if (bus in first) != (bus in second)]
        others = [Edit(one.name, Property.CLOSED, False) for one in ring if one.kind == Kind.SWITCH]
        if element.closed and len(ring) > 1:
            yield from (
                (edit,)
                for edit in others + [Edit(element.name, Property.CLOSED, False)] * (element.kind == Kind.SWITCH)
            )
        elif not element.closed and element.kind == Kind.SWITCH:
            closing = Edit(element.name, Property.CLOSED, True)
            yield (closing,)
            yield from ((closing, edit) for edit in others)
