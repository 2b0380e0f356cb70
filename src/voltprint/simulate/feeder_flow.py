"""The balanced power flow of a simulated MV network, on power-grid-model."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from power_grid_model import CalculationMethod, ComponentType, LoadGenType
from power_grid_model.errors import PowerGridError  # type: ignore[attr-defined]

from voltprint.model.books import islands
from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.simulate.circuit import assemble
from voltprint.simulate.grid import MV_LINE_V

BATCH_TIMES = 100
SHORT_CIRCUIT_VA = 1e13  # Stiff enough to hold the source's voltage to a few millivolts.
TOLERANCE_PU = 1e-9


@dataclass(frozen=True, eq=False)
class Equivalent:
    """A network's equivalent circuit, with every bus referred to the MV level through its transformer's rated ratio.

    A branch is an ideal transformer of 1 + tap to 1, then G and B, then R and X with half its charging at each end. So
    its ohms, as seen from its start, go with (1 + tap)². Arrays of two dimensions have a column for each time.
    """

    buses: int
    start: Ints
    end: Ints
    closed: Bools
    values: Floats
    """R and X in Ω, and G and B in S, by branches. This R only tells which branches have no impedance."""
    charging_siemens: Floats
    r_ohm: Floats
    tap_percent: Floats
    source_bus: Ints
    source_v: Floats
    """Line to line."""
    load_bus: Ints
    load_va: Floats
    """W and var, of shape (2, loads, times)."""
    capacitor_bus: Ints
    capacitor_siemens: Floats
    """ωC of the steps that are on."""


@dataclass(frozen=True, eq=False)
class Flow:
    """Exact values, each with a column for each time. A branch with no impedance shows no power or current."""

    voltage_v: Floats
    """By bus, line to line."""
    sent_va: Floats
    """The W and var that enter each branch at its start: (2, branches, times)."""
    current_a: Floats
    """At each branch's end."""
    source_va: Floats
    """(2, sources, times)."""


def solve(circuit: Equivalent) -> Flow:
    """Solve the power flow once for each time.

    The solver's batch updates cannot change an impedance, so a batch here is one model that holds a separate copy of
    the network for each time.

    Raises:
        InputError: The network cannot carry its load.
    """
    batches = (slice(start, start + BATCH_TIMES) for start in range(0, circuit.source_v.shape[1], BATCH_TIMES))
    parts = [_solve_batch(circuit, at) for at in batches]
    return Flow(*(np.concatenate([getattr(part, own.name) for part in parts], axis=-1) for own in fields(Flow)))


def _solve_batch(circuit: Equivalent, at: slice) -> Flow:
    jumper, times = circuit.closed & ~np.any(circuit.values[:2] != 0, axis=0), circuit.source_v[:, at].shape[1]
    node = islands(circuit.buses, circuit.start[jumper], circuit.end[jumper])
    real, nodes = circuit.closed & (node[circuit.start] != node[circuit.end]), node.max() + 1

    def copies(buses: Ints) -> Ints:
        return (nodes * np.arange(times)[:, None] + node[buses]).ravel()

    def in_turn(values: Floats) -> Floats:
        return values.T.ravel()

    turns = 1 + circuit.tap_percent[:, at] / 100
    core_g, core_b = circuit.values[2:, :, None] / turns**2
    magnetised, capacitor_b = np.any(circuit.values[2:] != 0, axis=0), circuit.capacitor_siemens[:, at]
    components = {
        ComponentType.node: {"u_rated": np.full(nodes * times, MV_LINE_V)},
        ComponentType.generic_branch: {
            "from_node": copies(circuit.start[real]),
            "to_node": copies(circuit.end[real]),
            "r1": in_turn(circuit.r_ohm[real, at]),
            "x1": np.tile(circuit.values[1, real], times),
            "b1": np.tile(circuit.charging_siemens[real], times),
            "k": in_turn(turns[real]),
            **dict.fromkeys(["from_status", "to_status"], 1),
            **dict.fromkeys(["g1", "theta"], 0.0),
        },
        ComponentType.shunt: {
            "node": copies(np.r_[circuit.start[magnetised], circuit.capacitor_bus]),
            "status": 1,
            "g1": in_turn(np.vstack([core_g[magnetised], np.zeros_like(capacitor_b)])),
            "b1": in_turn(np.vstack([-core_b[magnetised], capacitor_b])),
        },
        ComponentType.source: {
            "node": copies(circuit.source_bus),
            "status": 1,
            "u_ref": in_turn(circuit.source_v[:, at]) / MV_LINE_V,
            "sk": SHORT_CIRCUIT_VA,
        },
        ComponentType.sym_load: {
            "node": copies(circuit.load_bus),
            "status": 1,
            "type": LoadGenType.const_power,
            "p_specified": in_turn(circuit.load_va[0, :, at]),
            "q_specified": in_turn(circuit.load_va[1, :, at]),
        },
    }
    result = _calculate(components)

    def read(component: ComponentType, *names: str) -> Floats:
        return np.stack([result[component][name].reshape(times, -1).T for name in names])

    voltage_v, carried = read(ComponentType.node, "u")[0, node], np.zeros((3, *turns.shape))
    carried[:, real] = read(ComponentType.generic_branch, "p_from", "q_from", "i_to")
    sent_va = carried[:2] + np.stack([core_g, core_b]) * voltage_v[circuit.start] ** 2
    return Flow(voltage_v, sent_va, carried[2], read(ComponentType.source, "p", "q"))


def _calculate(components: dict[ComponentType, Any]) -> Any:
    try:
        return assemble(components).calculate_power_flow(
            calculation_method=CalculationMethod.iterative_current,
            error_tolerance=TOLERANCE_PU,
            max_iterations=100,
            output_component_types={
                ComponentType.node: ["u"],
                ComponentType.generic_branch: ["p_from", "q_from", "i_to"],
                ComponentType.source: ["p", "q"],
            },
        )
    except PowerGridError as error:
        raise InputError(
            "The simulated feeder cannot carry its load: lower the scatter of its impedances", ErrorCode.NO_SOLUTION
        ) from error
