"""A town's unbalanced three-phase power flow, at every five-minute step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from power_grid_model import CalculationMethod, ComponentType, PowerGridModel
from power_grid_model.errors import PowerGridError  # type: ignore[attr-defined]

from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.simulate.circuit import OVERLOADED, Loads, Secondaries, build_model, list_loads, load_kva, regulator_ids
from voltprint.simulate.demand import Demand
from voltprint.simulate.draws import STEPS_PER_DAY
from voltprint.simulate.grid import NEUTRAL, PHASES, TERMINALS, Grid, Phasors, conductor_rows
from voltprint.simulate.neutrals import shift_neutral
from voltprint.simulate.supply import Regulators, Supply

TOLERANCE_PU = 1e-5
BATCH_STEPS = 2 * STEPS_PER_DAY
BATCH_NODE_STEPS = 1_000_000  # bounds the solver's memory
ROUNDS, DELTA_ROUNDS = 2, 3  # solutions for loads that are not in star, which bring them within 0.01 V
TAP_ROUNDS = 12  # bounds the power flows in one step, should relays hunt


@dataclass(frozen=True, eq=False)
class Flow:
    """Exact values, as steps by `points`, at every place where a meter could be.

    points: the columns of `Grid.all_channels`; the homes' channels, then the heads'.
    """

    points: pd.DataFrame
    voltage_v: Floats
    p_kw: Floats
    q_kvar: Floats

    def at(self, kept: Bools) -> "Flow":
        """The flow at some of the points."""
        points = self.points[kept].reset_index(drop=True)
        return Flow(points, self.voltage_v[:, kept], self.p_kw[:, kept], self.q_kvar[:, kept])


def solve_flow(grid: Grid, demand: Demand, supply: Supply, regulators: Regulators | None = None) -> Flow:
    """Solve for the voltage and power at every home and at every transformer's LV terminals.

    Loads draw constant power. power-grid-model's asymmetric power flow solves the network, with the neutral folded in
    as Z0 = Z_phase + 3 Z_neutral. Loads between phases are iterated, and `Secondaries` solves the pole transformers
    that are centre-tapped or lie between two phases. The voltages agree with OpenDSS to 0.01 V.

    A meter's only channel carries all its power. Where it has several, each carries the power of its first conductor.

    Args:
        grid: The network.
        demand: The homes' load at each step, in kW and kvar.
        supply: The source voltages in per unit, the other load, and the capacitors' switches, at the same steps.
        regulators: The relays, which carry on from the taps that they hold. Without them, every regulator stays on its
            neutral tap.

    Raises:
        InputError: If the grid cannot carry its load.
    """
    points = list_points(grid)
    across = grid.incidence(points["node"], points["across"])
    alone = ~points["meter"].duplicated(keep=False)
    through = abs(grid.incidence(points["node"], points["across"].where(alone, points["across"].str[0] + NEUTRAL)))
    solver = _CoupledSolver(grid, list_loads(grid, demand, supply))
    size = int(np.clip(BATCH_NODE_STEPS // len(grid.nodes), 1, BATCH_STEPS))
    voltage_v, p_kw, q_kvar = (np.empty((len(demand.p_kw), len(points))) for _ in range(3))
    for start in range(0, len(demand.p_kw), size):
        batch = slice(start, start + size)
        volts, kva = solver.solve_batch(demand.during(batch), supply.during(batch), regulators)
        kva = (through @ kva).T
        voltage_v[batch], p_kw[batch], q_kvar[batch] = np.abs(across @ volts).T, kva.real, kva.imag
    return Flow(points, voltage_v, p_kw, q_kvar)


def list_points(grid: Grid) -> pd.DataFrame:
    """The `Flow.points` of a grid. A meter that reads by leg has L1 and L2, each to the neutral."""
    channels = grid.all_channels
    points = channels.loc[channels.index.repeat(1 + channels["by_leg"])].reset_index(drop=True)
    legs = points[points["by_leg"]]
    conductor = [pair[i % 2] for i, pair in enumerate(legs["across"])]
    points.loc[legs.index, "channel"] = [TERMINALS[i % 2] for i in range(len(legs))]
    points.loc[legs.index, "across"] = [name + NEUTRAL for name in conductor]
    points.loc[legs.index, "phase"] = [c if c in PHASES else p for c, p in zip(conductor, legs["phase"], strict=True)]
    return points


class _CoupledSolver:
    """power-grid-model, which knows only loads from a phase to the neutral, coupled to the sweep of `Secondaries`.

    Any other load enters as the power U I* that it takes from each conductor. That depends a little on the voltages,
    so it is worked out at their rated values first, and again after each solution.
    """

    def __init__(self, grid: Grid, loads: pd.DataFrame) -> None:
        self._grid = grid
        self._incidence = grid.incidence(loads["node"], loads["across"])
        self._all_in_star = grid.swept.empty and loads["across"].str.endswith(NEUTRAL).all()
        to_neutral = self._all_in_star and grid.all_channels["across"].str.endswith(NEUTRAL).all()
        self._needs_angles = bool(grid.failing_neutrals) or not to_neutral
        load_nodes = pd.unique(np.append(loads["node"][~loads["node"].isin(grid.swept_nodes)], grid.swept["mv_node"]))
        self._load_rows = conductor_rows(load_nodes)
        self._model = build_model(grid, load_nodes)

    @cached_property
    def _secondaries(self) -> Secondaries:
        return Secondaries(self._grid)

    def solve_batch(self, demand: Demand, supply: Supply, regulators: Regulators | None) -> tuple[Phasors, Phasors]:
        """As conductors by steps: the volts, and the kVA that a home takes or that a transformer's terminals give."""
        loads = Loads(self._incidence, load_kva(demand, supply))
        volts, kva = self._solve_sound(loads, supply, regulators)
        for node in self._grid.failing_neutrals:
            shift_neutral(self._grid, node, loads, volts, kva)
        return volts, kva

    def _solve_sound(self, loads: Loads, supply: Supply, regulators: Regulators | None) -> tuple[Phasors, Phasors]:
        terminals = conductor_rows(self._grid.transformers["lv_node"].to_numpy())
        if self._all_in_star:
            kva = loads.incidence.T @ loads.kva
            volts, kva[terminals] = self._solve_in_star(kva, supply, regulators)
            return volts, kva

        secondaries = self._secondaries
        rated_v = np.outer(self._grid.phase_v, np.exp(-2j * np.pi / 3 * np.arange(3))).reshape(-1, 1)
        volts = secondaries.at_no_load(rated_v)
        has_delta = (self._grid.transformers["secondary"] == "delta").any()
        for rounds_left in reversed(range(DELTA_ROUNDS if has_delta else ROUNDS)):
            current_ka = loads.current_ka(volts)
            kva = volts * np.conj(current_ka + secondaries.primary_ka(current_ka))
            relays = regulators.trial() if regulators and rounds_left else regulators
            volts, terminal_kva = self._solve_in_star(kva, supply, relays)
            volts = secondaries.sweep(volts, loads)
        current_ka = loads.current_ka(volts)
        kva = volts * np.conj(current_ka)
        kva[terminals] = terminal_kva
        kva[secondaries.terminals] = volts[secondaries.terminals] * np.conj(secondaries.terminal_ka(current_ka))
        return volts, kva

    def _solve_in_star(self, kva: Phasors, supply: Supply, regulators: Regulators | None) -> tuple[Phasors, Phasors]:
        """The conductors' volts and the terminals' kVA. The volts are mere magnitudes unless angles matter."""
        grid, steps = self._grid, kva.shape[1]
        load_va = 1000 * kva[self._load_rows].T.reshape(steps, -1, 3)
        update: dict[ComponentType, Any] = {
            ComponentType.source: {"u_ref": np.ascontiguousarray(supply.source_pu)},
            ComponentType.asym_load: {"p_specified": load_va.real.copy(), "q_specified": load_va.imag.copy()},
        }
        if len(grid.capacitor_nodes):
            update[ComponentType.shunt] = {"status": supply.capacitors_closed.astype(np.int8)}
        if regulators and len(regulators.nodes):
            result = _run_with_regulators(self._model, update, regulators, regulator_ids(grid))
        else:
            result = _run_power_flow(self._model, update)
        nodes, units = result[ComponentType.node], result[ComponentType.transformer]
        volts = nodes["u"] * np.exp(1j * nodes["u_angle"]) if self._needs_angles else nodes["u"]
        given_kva = units["p_to"] / -1000 + 1j * (units["q_to"] / -1000)
        return (
            np.ascontiguousarray(volts[:, : len(grid.nodes)].reshape(steps, -1).T),
            given_kva[:, : len(grid.transformers)].reshape(steps, -1).T,
        )


def _run_with_regulators(model: PowerGridModel, update: Any, regulators: Regulators, ids: Ints) -> Any:
    """As `_run_power_flow`, but one step after another, each solved again until the regulators have come to rest."""

    def set_taps() -> None:
        model.update(update_data={ComponentType.transformer: {"id": ids, "tap_pos": regulators.taps.ravel()}})

    set_taps()
    results = []
    for step in range(len(update[ComponentType.source]["u_ref"])):
        model.update(update_data={kind: {name: table[step] for name, table in update[kind].items()} for kind in update})
        result = _run_power_flow(model)
        for _ in range(TAP_ROUNDS):
            if not regulators.react(result[ComponentType.node]["u"]):
                break
            set_taps()
            result = _run_power_flow(model)
        regulators.end_step()
        results.append(result)
    return {kind: {name: np.stack([r[kind][name] for r in results]) for name in result[kind]} for kind in result}


def _run_power_flow(model: PowerGridModel, update: Any = None) -> Any:
    """Solve each step of `update`, or without one, the model as it stands."""
    try:
        return model.calculate_power_flow(
            symmetric=False,
            calculation_method=CalculationMethod.iterative_current,
            error_tolerance=TOLERANCE_PU,
            max_iterations=100,
            update_data=update,
            output_component_types={ComponentType.node: ["u", "u_angle"], ComponentType.transformer: ["p_to", "q_to"]},
        )
    except PowerGridError as error:
        raise InputError(OVERLOADED, ErrorCode.NO_SOLUTION) from error
