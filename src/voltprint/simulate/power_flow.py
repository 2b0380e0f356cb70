"""Step 4: solve all three phases at every step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from power_grid_model import CalculationMethod, ComponentType, PowerGridModel
from power_grid_model.errors import PowerGridError  # type: ignore[attr-defined]

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.data.errors import InputError
from voltprint.simulate.clock import STEPS_PER_DAY
from voltprint.simulate.demand import Demand
from voltprint.simulate.grid import PHASES, TERMINALS, Grid, phase_numbers
from voltprint.simulate.model import build_model, regulator_ids
from voltprint.simulate.supply import Supply
from voltprint.simulate.voltage_control import Regulators

TOLERANCE_PU = 1e-5
BATCH_STEPS = 2 * STEPS_PER_DAY  # bounds the solver's memory
TAP_ROUNDS = 12  # bounds the power flows in one step, should relays hunt


@dataclass(frozen=True, eq=False)
class Flow:
    """Exact values, as steps by `points`, at every place where a meter could be.

    points: `meter`, `channel`, `role`, `transformer`, `phase`, `node`; the homes' channels, then the heads'.
    """

    points: pd.DataFrame
    voltage_v: Floats
    p_kw: Floats
    q_kvar: Floats

    def at(self, kept: Bools) -> "Flow":
        """The flow at some of the points."""
        points = self.points[kept].reset_index(drop=True)
        return Flow(points, self.voltage_v[:, kept], self.p_kw[:, kept], self.q_kvar[:, kept])


def list_points(grid: Grid) -> pd.DataFrame:
    """The `Flow.points` of a grid."""
    return pd.concat([grid.channels.assign(role="customer"), _head_points(grid)], ignore_index=True)


def solve_flow(grid: Grid, demand: Demand, supply: Supply, regulators: Regulators | None = None) -> Flow:
    """Phase-to-neutral voltage and power at every home and at every transformer's LV terminals.

    The `regulators` carry on from the taps that they hold. Without them, every regulator stays on its neutral tap.
    """
    points = list_points(grid)
    heads = points[points["role"] == "head"]
    point_node, point_phase = points["node"].to_numpy(), phase_numbers(points["phase"])
    head_unit = pd.Index(grid.transformers["transformer"]).get_indexer(heads["transformer"])
    head_phase = phase_numbers(heads["phase"])
    load, home_nodes = pd.factorize(grid.channels["node"].to_numpy())
    load_phase = phase_numbers(grid.channels["phase"])
    model = build_model(grid, np.append(home_nodes, supply.other_nodes))

    def loads(homes: Floats, others: Floats) -> Floats:
        """From kilo-units by channel to the solver's units by load and phase."""
        by_phase = np.zeros((len(homes), len(home_nodes), 3))
        by_phase[:, load, load_phase] = homes
        return 1000 * np.concatenate([by_phase, others], axis=1)

    voltage_v, head_kw, head_kvar = [], [], []
    for start in range(0, len(demand.p_kw), BATCH_STEPS):
        batch = slice(start, start + BATCH_STEPS)
        update: dict[ComponentType, Any] = {
            ComponentType.source: {"u_ref": np.ascontiguousarray(supply.source_pu[batch])},
            ComponentType.asym_load: {
                "p_specified": loads(demand.p_kw[batch], supply.other_kw[batch]),
                "q_specified": loads(demand.q_kvar[batch], supply.other_kvar[batch]),
            },
        }
        if len(grid.capacitor_nodes):
            update[ComponentType.shunt] = {"status": supply.capacitors_closed[batch].astype(np.int8)}
        if regulators and len(regulators.nodes):
            result = _solve_in_turn(model, update, regulators, regulator_ids(grid))
        else:
            result = _solve(model, update)
        voltage_v.append(result[ComponentType.node]["u"][:, point_node, point_phase])
        head_kw.append(result[ComponentType.transformer]["p_to"][:, head_unit, head_phase] / -1000)
        head_kvar.append(result[ComponentType.transformer]["q_to"][:, head_unit, head_phase] / -1000)
    return Flow(
        points,
        np.vstack(voltage_v),
        np.hstack([demand.p_kw, np.vstack(head_kw)]),
        np.hstack([demand.q_kvar, np.vstack(head_kvar)]),
    )


def _head_points(grid: Grid) -> pd.DataFrame:
    rows = [
        (f"{unit.transformer}-head", terminal, "head", unit.transformer, phase, unit.lv_node)
        for unit in grid.transformers.itertuples()
        for terminal, phase in zip(TERMINALS, PHASES, strict=True)
        if phase in unit.phase
    ]
    return pd.DataFrame(rows, columns=["meter", "channel", "role", "transformer", "phase", "node"])


def _solve_in_turn(model: PowerGridModel, update: Any, regulators: Regulators, ids: Ints) -> Any:
    """As `_solve`, but one step after another, each solved again until the regulators have come to rest."""

    def set_taps() -> None:
        model.update(update_data={ComponentType.transformer: {"id": ids, "tap_pos": regulators.taps.ravel()}})

    set_taps()
    results = []
    for step in range(len(update[ComponentType.source]["u_ref"])):
        model.update(update_data={kind: {name: table[step] for name, table in update[kind].items()} for kind in update})
        result = _solve(model)
        for _ in range(TAP_ROUNDS):
            if not regulators.react(result[ComponentType.node]["u"]):
                break
            set_taps()
            result = _solve(model)
        regulators.end_step()
        results.append(result)
    return {kind: {name: np.stack([r[kind][name] for r in results]) for name in result[kind]} for kind in result}


def _solve(model: PowerGridModel, update: Any = None) -> Any:
    """Solve each step of `update`, or without one, the model as it stands."""
    try:
        return model.calculate_power_flow(
            symmetric=False,
            calculation_method=CalculationMethod.iterative_current,
            error_tolerance=TOLERANCE_PU,
            max_iterations=100,
            update_data=update,
            output_component_types={ComponentType.node: ["u"], ComponentType.transformer: ["p_to", "q_to"]},
        )
    except PowerGridError as error:
        raise InputError(
            "The simulated grid cannot carry its load: shorten its cables, or lower its homes or demand_scale"
        ) from error
