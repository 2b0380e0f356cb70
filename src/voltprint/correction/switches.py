"""Find which switches are really open.

A radial network stays radial if one open switch is closed and another on the ring that this makes is opened. Each such
exchange is solved, as is each ring left closed and each closed ring opened. The best few are then refitted, since wrong
impedances can look like another path, and one is kept only if it still explains the voltages clearly better.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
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
MOST_PASSES = 20


def find_switches(model: Multiphase, observed: Observed) -> list[Change]:
    """The exchanges that explain the voltages better, in the order in which they were found."""
    observed, changes = observed.at(slice(-TIMES, None)), list[Change]()
    done: set[str] = set()
    for _ in range(MOST_PASSES):
        zones = [zone for zone in _zones(SupplyTree(model)) if not zone.buses & done]
        found = list(_best_in_each(Residuals(model, observed), zones)) if zones else []
        changes += [change for change in found if change]
        done.update(*(zone.buses for zone, one in zip(zones, found, strict=True) if not (one and one.applied)))
        if not (edits := [edit for change in found if change and change.applied for edit in change.edits]):
            break
        model = model.edited(edits)
    return changes


class _Zone(NamedTuple):
    """Some rings that meet, with all that they feed. Zones hardly affect each other, so one refit tests them all."""

    buses: set[str]
    exchanges: list[list[tuple[Edit, ...]]]


def _zones(tree: SupplyTree) -> list[_Zone]:
    joined, rings = DisjointSet(tree.feeding), []
    for element, sides in _rings(tree):
        buses = [bus for side in sides if side for bus in tree.below(side[-1])]
        for bus in buses:
            joined.merge(buses[0], bus)
        rings.append((buses[0], list(_exchanges(tree, element, sides))))
    zones: dict[str, _Zone] = {}
    for bus, exchanges in (ring for ring in rings if ring[1]):
        zones.setdefault(joined[bus], _Zone(joined.subset(bus), [])).exchanges.extend(exchanges)
    return list(zones.values())


def _best_in_each(now: Residuals, zones: list[_Zone]) -> Iterator[Change | None]:
    model, observed, promising = now.model, now.observed, []
    for zone in zones:
        own = [max((_Screened(_gains(now, one), one, alike) for one in alike), key=_total) for alike in zone.exchanges]
        promising.append([one for one in sorted(own, key=_total, reverse=True)[:REFITTED] if _total(one) > PROMISING])
    trials = [[edit for one in rank if one for edit in one.edits] for rank in zip_longest(*promising)]
    fits = [refitted(model.edited(edits), observed, 1, services=False) for edits in [[], *trials] if trials]
    at = [terminal.bus for terminal in observed.channels.terminals(model)]
    for zone, own in zip(zones, promising, strict=True):
        supplies = np.unique(now.supply[[bus in zone.buses for bus in at]])
        names = {now.tree.feeding[bus].name for bus in zone.buses}
        scores = [
            SUPPLY_WORTH * fits[0][1].gains(after)[supplies].sum()
            + (fits[0][0].surprise(names) - found.surprise(names) + OTHER_STATE)
            for found, after in fits[1 : len(own) + 1]
        ]
        if max(scores, default=0) <= 0:
            yield None
            continue
        best = own[int(np.argmax(scores))]
        rivals = [
            0,
            *(k for k, one in zip(scores, own, strict=True) if one is not best and {*one.edits} & {*best.edits}),
        ]
        effect = float(now.noise[now.heard].max())
        yield Change(best.edits, float(expit(max(scores) - max(rivals))), effect, _evidence(best))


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


def _rings(tree: SupplyTree) -> Iterator[tuple[Element, list[list[str]]]]:
    """The elements that close a ring, or would. A bank of transformers or a twin line is not one."""
    on_tree = {element.name for element in tree.feeding.values()}
    for element in tree.model.elements.values():
        buses = {terminal.bus for terminal in element.terminals}
        if element.name not in on_tree and len(buses) == 2 and all(bus in tree.feeding for bus in buses):
            sides = ring_through(tree, element)
            if sum(map(len, sides)) > 1:
                yield element, sides


def _exchanges(tree: SupplyTree, tie: Element, sides: list[list[str]]) -> Iterator[list[tuple[Edit, ...]]]:
    """The other states of a ring. Those with no load between their open switches come together."""
    closing = () if tie.closed else (Edit(tie.name, Property.CLOSED, True),)
    alike: dict[int, list[tuple[Edit, ...]]] = defaultdict(list)
    for sign, side in zip((1, -1), sides, strict=True):
        for bus in (bus for bus in side if tree.feeding[bus].kind == Kind.SWITCH):
            alike[sign * tree.served[bus]].append((*closing, Edit(tree.feeding[bus].name, Property.CLOSED, False)))
    if tie.closed:
        alike[0] += [(Edit(tie.name, Property.CLOSED, False),)] * (tie.kind == Kind.SWITCH)
        yield from filter(None, alike.values())
    elif tie.kind == Kind.SWITCH:
        yield [closing]
        yield from (own for moved, own in alike.items() if moved)
