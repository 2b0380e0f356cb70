"""The power flow of a model given conductor by conductor, with any rings, connections and voltage levels.

The elements' admittances add up to the nodal matrix Y, and each source is a Norton equivalent. With the voltages V₀ at
no load, and C the incidence of the loads' parts on the nodes, the flow is the fixed point of

    V = V₀ - Y⁻¹ Cᵀ conj(S / (C V)),

which is the current-injection method that OpenDSS uses. Y is factorised once, and serves every time.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from voltprint.model.multiphase import EARTH, Element, Multiphase, Terminal
from voltprint.model.network import Phasors
from voltprint.numerics.arrays import Floats

LEAKAGE_SIEMENS = 1e-8
"""From every node to earth, so that a dead or unearthed part has a solution. It draws one watt at 10 kV."""
DEAD_V = 5.0
"""A load with less than this across it at no load has no supply."""
COLLAPSED = 0.5
"""Below this share of its voltage at no load, a load turns into an impedance."""
TOLERANCE = 2e-6
ITERATIONS = 30


class Nodal:
    """A model's nodal equations. A node is one conductor at one bus, and earth is none."""

    def __init__(self, model: Multiphase) -> None:
        self.model = model
        self.node: dict[tuple[str, int], int] = {}
        rows, values, injected = [], [], []
        for element in model.elements.values():
            own = np.array(self._numbered(element.terminals))
            if element.closed:
                rows.append(own)
                values.append(element.admittance.ravel())
                if element.emf is not None:
                    injected.append((own, element.admittance[:, : len(element.emf)] @ element.emf))
        self._numbered(load.terminal for load in model.loads.values())
        count = len(self.node)
        # Earth is numbered -1, which is one more row that is then cut off.
        row, column = (
            np.concatenate([spread(own, len(own)) for own in rows]) % (count + 1) for spread in (np.repeat, np.tile)
        )
        matrix = sparse.csc_array((np.concatenate(values), (row, column)), (count + 1, count + 1))[:count, :count]
        matrix = sparse.csc_array(matrix + LEAKAGE_SIEMENS * sparse.eye_array(count))
        self._factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
        current = np.zeros(count + 1, complex)
        for own, amperes in injected:
            np.add.at(current, own, amperes)
        self.idle_v: Phasors = self.voltages(current[:-1])
        """Each node's voltage with no load."""

    def voltages(self, current: Phasors) -> Phasors:
        """Y⁻¹ I, for the amperes that are injected at each node."""
        return self._factors.solve(np.asarray(current, complex))

    def across(self, pairs: Sequence[tuple[Terminal, int, int]]) -> sparse.csr_array:
        """The matrix that gives the voltage between two places of each terminal. The place -1 is earth."""
        ends = [
            self.node.get((terminal.bus, terminal.conductors[place]), -1) if place >= 0 else -1
            for terminal, *places in pairs
            for place in places
        ]
        count = len(self.node) + 1
        entries = np.tile([1.0, -1.0], len(pairs)), (np.arange(len(ends)) // 2, np.array(ends, int) % count)
        return sparse.csr_array(entries, (len(pairs), count))[:, :-1]

    def nodes_of(self, element: Element) -> list[int]:
        """The node of each of an element's conductors, or -1 for earth."""
        return self._numbered(element.terminals)

    @cached_property
    def parts(self) -> sparse.csr_array:
        """C: the voltage across each part of each load."""
        return self.across([(load.terminal, *part) for load in self.model.loads.values() for part in load.across])

    def flow(self, power_va: Phasors, level: Floats, sizes: Floats | None = None) -> tuple[Phasors, Floats]:
        """Solve for each time.

        Args:
            power_va: What each part of each load draws: (parts, times).
            level: The sources' voltage over the booked one at each time.
            sizes: The volts across each part where they were measured, and NaN elsewhere. A load then draws the current
                that it really did, whatever is wrong with the model's voltage.

        Returns:
            The voltage of each node, (nodes, times); and the largest relative move of the last step at each time.
        """
        idle, parts = np.outer(self.idle_v, level), self.parts
        at_rest = np.abs(parts @ self.idle_v)[:, None]
        drawn, floor = np.where(at_rest > DEAD_V, power_va.conj(), 0), np.maximum(COLLAPSED * at_rest, 1)
        voltage, own, moved = idle, parts @ idle, np.zeros(len(level))
        for _ in range(ITERATIONS if sizes is None else 2):
            size = np.maximum(np.abs(own), floor)
            voltage = idle - self.voltages(
                parts.T @ (drawn * own / (size * (size if sizes is None else np.where(sizes > floor, sizes, size))))
            )
            before, own = own, parts @ voltage
            if (moved := np.max(np.abs(own - before) / floor, axis=0, initial=0)).max() < TOLERANCE:
                break
        return voltage, moved

    def _numbered(self, terminals: Iterable[Terminal]) -> list[int]:
        node = self.node
        return [
            -1 if conductor == EARTH else node.setdefault((bus, conductor), len(node))
            for bus, conductors in terminals
            for conductor in conductors
        ]


def multiphase_power_flow(model: Multiphase, power_va: Phasors, level: Floats) -> Floats:
    """The volts across each part of each load, with taps and capacitors as they are, or NaN at a time that has none.

    Args:
        model: The model.
        power_va: What each part of each load draws, in the order of its loads: (parts, times).
        level: The sources' voltage at each time, over the booked one.
    """
    nodal = Nodal(model)
    voltage, moved = nodal.flow(power_va, level)
    return np.where(moved < 100 * TOLERANCE, np.abs(nodal.parts @ voltage), np.nan)
