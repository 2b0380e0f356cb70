"""Follow each conductor of a model out from its sources, to learn every load's transformer and phase."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from voltprint.model.multiphase import EARTH, Element, Kind, Load, Multiphase, Terminal

PAIRS = {"AC": "CA"}
"""The usual name of a pair of phases, where it is not in alphabetical order."""


class Supplied(NamedTuple):
    """What feeds one conductor of a bus."""

    phase: str
    """Beyond a single-phase transformer, that of its primary."""
    transformer: str


class Tracing:
    """A model's closed elements as a tree. Where they form a loop, the shortest way from a source counts."""

    def __init__(self, model: Multiphase) -> None:
        self.model = model
        self.at: dict[str, list[tuple[Element, int]]] = defaultdict(list)
        """Each bus's elements, open ones too, with the number of their terminal there."""
        self.loads_at: dict[str, list[Load]] = defaultdict(list)
        self.live: dict[str, dict[int, Supplied]] = defaultdict(dict)
        """Each bus's phase conductors."""
        self.feeds: dict[str, dict[str, str]] = defaultdict(dict)
        """For each bus, the elements that feed it, each with the bus that it comes from."""
        for load in model.loads.values():
            self.loads_at[load.terminal.bus].append(load)
        for element in model.elements.values():
            for end, terminal in enumerate(element.terminals):
                self.at[terminal.bus].append((element, end))
            if element.kind is Kind.SOURCE and element.closed:
                bus, conductors = element.terminals[0]
                self.live[bus] |= {k: Supplied("ABC"[k - 1], "") for k in conductors if 1 <= k <= 3}
        waiting = deque(self.live)
        while waiting:
            bus = waiting.popleft()
            for element, end in self.at[bus]:
                for other, conductor, supplied in self._through(element, end) if element.closed else ():
                    if conductor != EARTH and other != bus and conductor not in self.live[other]:
                        self.live[other][conductor] = supplied
                        self.feeds[other][element.name] = bus
                        waiting.append(other)

    def _through(self, element: Element, end: int) -> Iterator[tuple[str, int, Supplied]]:
        near = [self.live[element.terminals[end].bus].get(k) for k in element.terminals[end].conductors]
        if not any(near):
            return
        transformer = element.name if element.kind is Kind.TRANSFORMER else ""
        for bus, conductors in element.terminals:
            if element.kind is Kind.TRANSFORMER and element.plate and element.plate.phases == 1:
                phase = _joined(near)
                yield from ((bus, k, Supplied(phase, transformer)) for k in conductors if k <= 3)
            else:
                pairs = zip(conductors, near, strict=False)
                yield from ((bus, k, Supplied(s.phase, transformer or s.transformer)) for k, s in pairs if s)

    def supplied(self, load: Load) -> list[Supplied | None]:
        """What feeds each part of a load, or None if nothing does."""
        ends = [self.live[load.terminal.bus].get(k) for k in load.terminal.conductors]
        parts = [[end for end in (ends[first], ends[second]) if end] for first, second in load.across]
        return [Supplied(_joined(list(part)), part[0].transformer) if part else None for part in parts]

    def transformer(self, load: Load) -> str:
        return next((part.transformer for part in self.supplied(load) if part), "")

    def upstream(self, bus: str) -> Iterator[tuple[Element, str]]:
        """The elements from a bus back to its source, each with the bus that feeds it."""
        while self.feeds.get(bus):
            name, bus = next(iter(self.feeds[bus].items()))
            yield self.model.elements[name], bus

    def beyond(self, element: Element) -> list[str]:
        """The buses that an element feeds directly."""
        return [
            bus for bus in dict.fromkeys(t.bus for t in element.terminals) if element.name in self.feeds.get(bus, {})
        ]

    def place(self, bus: str) -> tuple[float, float] | None:
        """The coordinates of a bus, or of the nearest one upstream that has them."""
        if bus in self.model.places:
            return self.model.places[bus]
        return next((self.model.places[above] for _, above in self.upstream(bus) if above in self.model.places), None)

    def phase_conductors(self, terminal: Terminal) -> list[int]:
        return [k for k in terminal.conductors if k in self.live[terminal.bus]]


def _joined(ends: list[Supplied | None]) -> str:
    letters = "".join(sorted({letter for end in ends if end for letter in end.phase}))
    return PAIRS.get(letters, letters)
