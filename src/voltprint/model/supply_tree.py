"""The way from the sources to every bus of a model, as its switches stand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from voltprint.model.feeders import HIGHEST_LV_V
from voltprint.model.multiphase import Element, Kind, Multiphase
from voltprint.model.supply import PHASES

PHASE_CONDUCTORS = (1, 2, 3)


class SupplyTree:
    """A breadth-first tree of the buses that have a supply. An element that closes a ring is not on it."""

    def __init__(self, model: Multiphase) -> None:
        self.model = model
        self.at: dict[str, list[Element]] = defaultdict(list)
        """The elements at each bus, open ones included."""
        for element in model.elements.values():
            for bus in dict.fromkeys(terminal.bus for terminal in element.terminals):
                self.at[bus].append(element)
        self.loads: dict[str, list[str]] = defaultdict(list)
        for load in model.loads.values():
            self.loads[load.terminal.bus].append(load.name)
        sources = [one for one in model.elements.values() if one.kind == Kind.SOURCE and one.closed]
        self.feeding: dict[str, Element] = {one.terminals[0].bus: one for one in sources}
        """The element through which each bus is reached. Buses come after their parents."""
        self.parent: dict[str, str] = {}
        self.children: dict[str, list[str]] = defaultdict(list)
        reached = list(self.feeding)
        for bus in reached:
            for element in self.at[bus]:
                for far, _ in element.terminals if element.closed else ():
                    if far not in self.feeding:
                        self.feeding[far], self.parent[far] = element, bus
                        self.children[bus].append(far)
                        reached.append(far)

    def above(self, bus: str) -> Iterator[str]:
        """The bus, and each one on its way to the source."""
        yield bus
        while bus in self.parent:
            yield (bus := self.parent[bus])

    def below(self, bus: str) -> list[str]:
        """The bus, and all that are fed through it."""
        buses = [bus]
        for own in buses:
            buses += self.children[own]
        return buses

    def supplier(self, bus: str, conductors: Sequence[int]) -> str:
        """As ``transformer``, but where several single-phase ones form a bank, the one that feeds these conductors."""
        name = self.transformer.get(bus, "")
        return next((self._banks[name, own] for own in conductors if (name, own) in self._banks), name)

    def is_lv(self, transformer: str) -> bool:
        """Whether what a transformer supplies is an LV network. The blank name stands for what lies above them all."""
        return bool(transformer) and transformer not in self.substations

    @cached_property
    def _banks(self) -> dict[tuple[str, int], str]:
        banks: dict[tuple[str, int], str] = {}
        for bus, parent in self.parent.items():
            for one in self.at[bus] if self.feeding[bus].kind == Kind.TRANSFORMER else ():
                if one.kind == Kind.TRANSFORMER and one.closed and parent in [own.bus for own in one.terminals]:
                    for conductor in (k for own in one.terminals if own.bus == bus for k in own.conductors):
                        if conductor in PHASE_CONDUCTORS:
                            banks.setdefault((self.feeding[bus].name, conductor), one.name)
        return banks

    def phase_name(self, bus: str, conductors: Sequence[int]) -> str:
        """What records call a supply across these conductors. Below a single-phase transformer it is the primary's."""
        name = self.supplier(bus, conductors)
        if name and (plate := self.model.elements[name].plate) and plate.phases == 1:
            primary = self.model.elements[name].terminals[plate.rated_v.index(max(plate.rated_v))]
            conductors = primary.conductors if not {*PHASE_CONDUCTORS} <= {*conductors} else conductors
        letters = "".join(PHASES[conductor - 1] for conductor in PHASE_CONDUCTORS if conductor in conductors)
        return "CA" if letters == "AC" else letters

    @cached_property
    def served(self) -> dict[str, int]:
        """How many loads are fed through each bus."""
        count = {bus: len(self.loads[bus]) for bus in self.feeding}
        for bus in reversed(self.parent):
            count[self.parent[bus]] += count[bus]
        return count

    @cached_property
    def transformer(self) -> dict[str, str]:
        """The name of the last transformer on the way to each bus, regulators aside. It is blank if there is none."""
        last: dict[str, str] = {}
        for bus, element in self.feeding.items():
            last[bus] = element.name if element.kind == Kind.TRANSFORMER else last.get(self.parent.get(bus, ""), "")
        return last

    @cached_property
    def substations(self) -> set[str]:
        """The transformers that feed other transformers, or MV feeders."""
        steps = {bus: self.feeding[bus] for bus in self.parent if self.feeding[bus].kind == Kind.TRANSFORMER}
        to_mv = {one.name for one in steps.values() if one.plate and min(one.plate.rated_v) > HIGHEST_LV_V}
        return (to_mv | {self.transformer[self.parent[bus]] for bus in steps}) - {""}

    @cached_property
    def phases(self) -> dict[str, tuple[int, ...]]:
        """The phase conductors that are brought to each bus. A centre-tapped winding's two legs count as such."""
        phases = {}
        for bus in self.feeding:
            parent = self.parent.get(bus)
            inward = [self.feeding[bus]] + [
                one for one in self.at[bus] if one.closed and one.terminals[0].bus == parent
            ]
            given = {
                conductor for one in inward for own in one.terminals if own.bus == bus for conductor in own.conductors
            }
            phases[bus] = tuple(conductor for conductor in PHASE_CONDUCTORS if conductor in given)
        return phases
