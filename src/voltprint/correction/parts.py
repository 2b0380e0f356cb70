"""Cut a large model into parts that can be corrected apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from scipy.cluster.hierarchy import DisjointSet

from voltprint.model.multiphase import Kind, Multiphase
from voltprint.model.supply_tree import SupplyTree

MOST_LOADS = 2000
"""The work on a part grows faster than its size, so parts have at most about this many loads."""


@dataclass(frozen=True)
class Part:
    """Some feeders, with the way to them from their sources."""

    model: Multiphase
    upstream: frozenset[str]
    """The elements on that way, which also feed other parts."""


def parts_of(tree: SupplyTree) -> Iterator[Part]:
    """The whole model if it is small. Otherwise its largest subtrees that fit, with those that a switch joins together.

    Subtrees from one bus are packed into one part up to half that size, so that customers can move between them.
    """
    model = tree.model
    if len(model.loads) <= MOST_LOADS:
        yield Part(model, frozenset())
        return
    # An LV network is never cut, and the sources always are.
    trunk = {
        bus
        for bus, name in tree.transformer.items()
        if bus not in tree.parent or (tree.served[bus] > MOST_LOADS and not tree.is_lv(name))
    }
    tops = [bus for bus in tree.parent if bus not in trunk and tree.parent[bus] in trunk]
    top_of = {bus: top for top in tops for bus in tree.below(top)}
    groups = DisjointSet(tops)

    def size(top: str) -> int:
        return sum(tree.served[own] for own in groups.subset(top))

    for element in sorted(model.elements.values(), key=lambda one: not one.closed):
        ends = sorted({top_of[bus] for bus, _ in element.terminals if bus in top_of})
        if len(ends) == 2 and (element.closed or size(ends[0]) + size(ends[1]) <= 2 * MOST_LOADS):
            groups.merge(*ends)
    for before, top in pairwise(tops):
        if not groups.connected(before, top) and size(before) + size(top) <= MOST_LOADS / 2:
            groups.merge(before, top)
    spare = {name for bus in trunk for name in tree.loads[bus]} | {
        name for name, load in model.loads.items() if load.terminal.bus not in tree.feeding
    }
    for number, group in enumerate(sorted(map(sorted, groups.subsets()))):
        own = {bus for top in group for bus in tree.below(top)}
        way = trunk if number == 0 and spare else {bus for top in group for bus in tree.above(tree.parent[top])}
        buses = own | way
        elements = {
            name: one
            for name, one in model.elements.items()
            if all(bus in buses for bus, _ in one.terminals if bus in tree.feeding) and one.terminals[0].bus in buses
        }
        loads = {
            name: one for name, one in model.loads.items() if one.terminal.bus in own or (number == 0 and name in spare)
        }
        upstream = frozenset(
            name
            for name, one in elements.items()
            if one.kind != Kind.CAPACITOR and all(bus in way for bus, _ in one.terminals)
        )
        yield Part(replace(model, elements=elements, loads=loads), upstream)
