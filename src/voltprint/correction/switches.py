"""Find which switches are really open.

A radial network stays radial if one open switch is closed and another on the ring that this makes is opened. Each such
exchange is solved, as is each ring left closed and each closed ring opened. The best few are then refitted, since wrong
impedances can look like another path, and one is kept only if it still explains the voltages clearly better.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

from voltprint.correction.changes import Change
from voltprint.correction.impedances import refitted
from voltprint.correction.residuals import SUPPLY_WORTH, Observed, Residuals
from voltprint.model.multiphase import Edit, Element, Kind, Multiphase, Property
from voltprint.model.notes import examples
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import Floats

TIMES = 300
"""How many readings the candidates are compared on."""
REFITTED = 3
PROMISING = 2.0
"""The least log likelihood that a candidate must gain before it is refitted."""
OTHER_STATE = -5.0
"""The log prior of one exchange against the booked state."""
MOST_CHANGES = 20


def find_switches(model: Multiphase, observed: Observed) -> list[Change]:
    """The exchanges that explain the voltages better, in the order in which they were found."""
    observed, changes = observed.at(slice(-TIMES, None)), list[Change]()
    while len(changes) < MOST_CHANGES and (exchanges := list(_exchanges(SupplyTree(model)))):
        now, fitted, scored = Residuals(model, observed), None, []
        screened = [max((_Screened(_gains(now, one), one, alike) for one in alike), key=_total) for alike in exchanges]
        for one in sorted(screened, key=_total, reverse=True)[:REFITTED]:
            if _total(one) > PROMISING:
                fitted = fitted or refitted(model, observed, 1, services=False)
                found, after = refitted(model.edited(one.edits), observed, 1, services=False)
                gain = SUPPLY_WORTH * fitted[1].gains(after).sum()
                scored.append((gain + fitted[0].surprise - found.surprise + OTHER_STATE, one))
        if not scored or max(score for score, _ in scored) < 0:
            break
        score, best = max(scored, key=lambda one: one[0])
        rivals = [0, *(own for own, one in scored if one is not best and {*one.edits} & {*best.edits})]
        effect = float(now.noise[now.heard].max())
        changes.append(Change(best.edits, float(expit(score - max(rivals))), effect, _evidence(best)))
        if not changes[-1].applied:
            break
        model = model.edited(best.edits)
    return changes


class _Screened(NamedTuple):
    gains: Floats
    edits: tuple[Edit, ...]
    alike: list[tuple[Edit, ...]]
    """All the exchanges that feed every load the same way as this one."""


def _total(one: _Screened) -> float:
    return SUPPLY_WORTH * float(one.gains.sum())


def _evidence(best: _Screened) -> str:
    states = " and ".join(f"{edit.element} {'closed' if edit.value else 'open'}" for edit in best.edits)
    text = f"With {states}, up to {1 - np.exp(-best.gains.max()):.0%} less of the voltage on one supply is unexplained."
    if others := [own[-1].element for own in best.alike if own != best.edits]:
        text += f" The open one may instead be {examples(others)}, as no load lies between them."
    return text


def _gains(now: Residuals, edits: tuple[Edit, ...]) -> Floats:
    """What these edits gain, with the loads' currents as they are.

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
    effect = now.reading @ response @ np.linalg.pinv(block_diag(*ohms) + across @ response)
    return now.gains_from(-effect, across @ now.voltage)


def ring_through(tree: SupplyTree, element: Element) -> list[list[str]]:
    """The buses of the ring that an element off the tree closes, from each of its two ends upwards."""
    first, second = (list(tree.above(terminal.bus)) for terminal in element.terminals[:2])
    return [[bus for bus in own if bus not in other] for own, other in ((first, {*second}), (second, {*first}))]


def _exchanges(tree: SupplyTree) -> Iterator[list[tuple[Edit, ...]]]:
    """The other states of each ring. Those with no load between their open switches come together."""
    on_tree = {element.name for element in tree.feeding.values()}
    for element in tree.model.elements.values():
        buses, switch = [terminal.bus for terminal in element.terminals], element.kind == Kind.SWITCH
        if element.name in on_tree or len({*buses}) != 2 or not all(bus in tree.feeding for bus in buses):
            continue
        sides = ring_through(tree, element)
        closing = () if element.closed else (Edit(element.name, Property.CLOSED, True),)
        alike: dict[int, list[tuple[Edit, ...]]] = defaultdict(list)
        for sign, side in zip((1, -1), sides, strict=True):
            for bus in (bus for bus in side if tree.feeding[bus].kind == Kind.SWITCH):
                alike[sign * tree.served[bus]].append((*closing, Edit(tree.feeding[bus].name, Property.CLOSED, False)))
        if element.closed and sum(map(len, sides)) > 1:
            alike[0] += [(Edit(element.name, Property.CLOSED, False),)] * switch
            yield from filter(None, alike.values())
        elif closing and switch:
            yield [closing]
            yield from (own for moved, own in alike.items() if moved)
