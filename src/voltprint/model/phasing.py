"""Follow the three phases from the sources through a model, whose conductors may have any numbers at each bus."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from voltprint.model.multiphase import EARTH, Element, Multiphase, Terminal

SAME_LEVEL = 1.25
"""A transformer whose ratio is within this factor of one is a regulator."""


@dataclass
class Phasing:
    """What the sources reach through closed elements."""

    phase: dict[str, dict[int, int]] = field(default_factory=dict)
    """For each bus that is fed, the phase of each live conductor: 0, 1 or 2.

    A single-phase secondary has one live conductor. The other end of its winding counts as the neutral.
    """
    other_leg: dict[str, int] = field(default_factory=dict)
    """For each bus on a centre-tapped secondary, the conductor at the far end of the two half windings."""
    fed_at: dict[str, int] = field(default_factory=dict)
    """For each branch, the terminal that the supply reaches first."""
    earthed: set[tuple[str, int]] = field(default_factory=set)
    """The conductors that have an earthing element of their own."""

    def live(self, terminal: Terminal) -> dict[int, int]:
        """The phase at each place of a terminal that has one."""
        own = self.phase.get(terminal.bus, {})
        return {place: own[conductor] for place, conductor in enumerate(terminal.conductors) if conductor in own}

    def is_earthed(self, terminal: Terminal, place: int) -> bool:
        """Whether the conductor at a place is joined to earth at that bus."""
        return terminal.conductors[place] == EARTH or (terminal.bus, terminal.conductors[place]) in self.earthed


def is_shunt(element: Element) -> bool:
    """Whether all its terminals are at one bus or at earth."""
    return len({end.bus for end in element.terminals if any(end.conductors)}) < 2


def is_line_regulator(element: Element) -> bool:
    """Whether it is a transformer that keeps the voltage level."""
    assert element.plate is not None
    return max(element.plate.rated_v) < SAME_LEVEL * min(element.plate.rated_v)


def leading(phases: set[int]) -> int:
    """A for AB, B for BC and C for CA, as on the secondary of a Dyn11 transformer; or the only phase."""
    return next((own for own in phases if (own + 1) % 3 in phases), min(phases))


def source_phases(source: Element) -> dict[int, int]:
    """The phase of each place of a source's first terminal. They are numbered so that each lags the one before."""
    assert source.emf is not None
    first = (source.terminals[0].conductors[0] - 1) % 3
    lags = np.round(np.angle(source.emf[0] * source.emf.conj()) * 3 / (2 * np.pi)).astype(int)
    return dict(enumerate(((first + lags) % 3).tolist()))


def trace(model: Multiphase) -> Phasing:
    """Walk out from the sources. A bus is visited again whenever another phase reaches it."""
    found, waiting = Phasing(), deque[str]()
    branches: dict[str, list[tuple[Element, int]]] = defaultdict(list)

    def reach(terminal: Terminal, phases: dict[int, int]) -> None:
        for place, phase in phases.items():
            conductor = terminal.conductors[place]
            if conductor != EARTH and conductor not in found.phase.setdefault(terminal.bus, {}):
                found.phase[terminal.bus][conductor] = phase
                waiting.append(terminal.bus)

    for element in (element for element in model.elements.values() if element.closed):
        if element.emf is not None:
            reach(element.terminals[0], source_phases(element))
        elif not is_shunt(element):
            for number, terminal in enumerate(element.terminals):
                branches[terminal.bus].append((element, number))
        elif len((first := element.terminals[0]).conductors) == 1:
            found.earthed.add((first.bus, first.conductors[0]))
    while waiting:
        for element, number in branches[bus := waiting.popleft()]:
            if not (live := found.live(element.terminals[number])):
                continue
            if found.fed_at.setdefault(element.name, number) != number and element.plate:
                continue
            far = [terminal for other, terminal in enumerate(element.terminals) if other != number]
            if element.plate is None:
                reach(far[0], live)
                if (leg := found.other_leg.get(bus)) in (near := element.terminals[number].conductors):
                    found.other_leg.setdefault(far[0].bus, far[0].conductors[near.index(leg)])
            elif element.plate.phases > 1 or is_line_regulator(element):
                for terminal in far:
                    reach(terminal, {place: phase for place, phase in live.items() if place < 3})
            else:
                phase = leading(set(live.values()))
                for terminal in far[:1] if is_centre_tapped(element) else far:
                    reach(terminal, {int(terminal.conductors[0] == EARTH): phase})
                if is_centre_tapped(element):
                    legs = [own for own in far[1].conductors if own not in far[0].conductors]
                    found.other_leg.setdefault(far[1].bus, (legs or far[1].conductors)[0])
    return found


def is_centre_tapped(element: Element) -> bool:
    """Whether it is a single-phase transformer with two more windings at one bus."""
    ends = element.terminals
    return element.plate is not None and element.plate.phases == 1 and len(ends) == 3 and ends[1].bus == ends[2].bus
