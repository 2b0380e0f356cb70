"""The town as an electric circuit: its power-grid-model model, its loads, and the secondaries that the model lacks."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from power_grid_model import (
    BranchSide,
    ComponentType,
    DatasetType,
    LoadGenType,
    PowerGridModel,
    WindingType,
    initialize_array,
)
from scipy import sparse

from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Bools, Ints
from voltprint.simulate.demand import Demand
from voltprint.simulate.grid import (
    MV_LINE_V,
    NEUTRAL,
    PAIR_FROM,
    PHASES,
    REGULATOR_STEP_PU,
    REGULATOR_STEPS,
    Grid,
    Phasors,
    circuit_ohm,
    conductor_rows,
)
from voltprint.simulate.supply import Supply

SHORT_CIRCUIT_VA = 150e6
REGULATOR_VA, REGULATOR_UK = 10e6, 0.002  # 0.02 Ω, as an autotransformer has hardly any impedance
CLOSED_OHM, OPEN_OHM = 1e-3, 1e7
IN_SERVICE = {"from_status": 1, "to_status": 1}


OVERLOADED = "The simulated grid cannot carry its load: shorten its cables, or lower its homes or demand_scale"
TOLERANCE_V = 1e-3
MAX_SWEEPS = 100
# The currents in the two legs, drawn outwards, as they add up in the primary winding.
OPPOSED = np.array([[1, -1, 0], [-1, 1, 0], [0, 0, 0]])


def build_model(grid: Grid, load_nodes: Ints) -> PowerGridModel:
    """A model with one empty load on each of `load_nodes`. Every component keeps the order of the grid's rows.

    The solver taps all three phases of a transformer together. So a regulator is three transformers in parallel, each
    with an inner node from which only one phase leads on. They come after the grid's own nodes and transformers.
    The cables of `Grid.swept` are left out.
    """
    nodes = grid.nodes
    ties = grid.ties.rename(columns={"from_node": "parent"}).set_index("to_node")
    cables = nodes[nodes["kind"].isin(["mv", "lateral", "main", "service"]) & ~nodes.index.isin(grid.swept_nodes)]
    unequal = cables[cables["geometry"] != ""]
    equal = cables.drop(unequal.index)
    regulated = nodes.iloc[np.repeat(grid.nodes_of("regulator"), 3)]
    inner = len(nodes) + np.arange(len(regulated))
    one_phase_ohm = np.eye(3) * np.where(np.eye(3), CLOSED_OHM, OPEN_OHM)[np.arange(len(inner)) % 3, None]
    rated_v = np.where(nodes["transformer"] == "", MV_LINE_V, np.sqrt(3) * grid.phase_v)
    components = {
        ComponentType.node: {"u_rated": np.append(rated_v, np.full(len(inner), MV_LINE_V))},
        ComponentType.transformer: pd.concat([_transformers(grid), _regulators(regulated["parent"], inner)]),
        ComponentType.line: _lines(pd.concat([equal, ties]) if len(ties) else equal),
        ComponentType.asym_line: _unequal_lines(
            np.append(unequal["parent"], inner),
            np.append(unequal.index, regulated.index),
            np.concatenate([circuit_ohm(grid, unequal.index.to_numpy()), one_phase_ohm]),
        ),
        ComponentType.shunt: _capacitors(nodes.iloc[grid.capacitor_nodes]),
        ComponentType.source: {
            "node": grid.nodes_of("source"),
            "status": 1,
            "u_ref": 1.0,
            "sk": SHORT_CIRCUIT_VA,
            "rx_ratio": 0.15,
        },
        ComponentType.asym_load: {
            "node": load_nodes,
            "status": 1,
            "type": LoadGenType.const_power,
            "p_specified": 0.0,
            "q_specified": 0.0,
        },
    }
    return assemble({component: dict(columns) for component, columns in components.items() if len(columns)})


def _transformers(grid: Grid) -> pd.DataFrame:
    """A pole transformer is one phase of a YNyn0 bank, whose phases do not affect each other.

    A secondary without a neutral is given one, which loads between phases leave without current.
    """
    units = grid.transformers
    rated_va = 1000 * units["rated_kva"] * np.where(units["phase"] == "ABC", 1, 3)
    return _windings(
        units["vector_group"].str.startswith("D").to_numpy(),
        from_node=units["mv_node"],
        to_node=units["lv_node"],
        u1=MV_LINE_V * (1 + units["tap_percent"] / 100),
        u2=np.sqrt(3) * units["phase_v"],
        sn=rated_va,
        uk=units["uk_percent"] / 100,
        pk=rated_va * units["ukr_percent"] / 100,
    )


def _windings(delta: Bools | bool, **columns: Any) -> pd.DataFrame:
    """Dyn11 transformers where `delta` holds and otherwise YNyn0, with no iron loss and by default no tap changer."""
    defaults = {
        "winding_from": np.where(delta, WindingType.delta, WindingType.wye_n),
        "winding_to": WindingType.wye_n,
        "clock": np.where(delta, 11, 0),
        "tap_side": BranchSide.from_side,
        **dict.fromkeys(["i0", "p0", "tap_pos", "tap_min", "tap_max", "tap_nom", "tap_size"], 0),
    }
    return pd.DataFrame(defaults | IN_SERVICE | columns)


def _regulators(from_node: pd.Series, to_node: Ints) -> pd.DataFrame:
    return _windings(
        False,
        from_node=from_node.to_numpy(),
        to_node=to_node,
        u1=MV_LINE_V,
        u2=MV_LINE_V,
        sn=REGULATOR_VA,
        uk=REGULATOR_UK,
        pk=0.0,
        tap_side=BranchSide.to_side,
        tap_min=-REGULATOR_STEPS,
        tap_max=REGULATOR_STEPS,
        tap_size=REGULATOR_STEP_PU * MV_LINE_V,
    )


def _lines(cables: pd.DataFrame) -> pd.DataFrame:
    """The neutral carries three times the zero-sequence current, so Z0 = Z_phase + 3 Z_neutral.

    A lateral is such a line with load on one phase only, so its loop is Z_phase + Z_neutral.
    """
    columns = {
        "from_node": cables["parent"],
        "to_node": cables.index,
        "r1": cables["phase_r_ohm"],
        "x1": cables["phase_x_ohm"],
        "r0": cables["phase_r_ohm"] + 3 * cables["neutral_r_ohm"],
        "x0": cables["phase_x_ohm"] + 3 * cables["neutral_x_ohm"],
    }
    return pd.DataFrame(columns | IN_SERVICE | dict.fromkeys(["c1", "tan1", "c0", "tan0"], 0.0))


def _unequal_lines(from_node: Ints, to_node: Ints, z_ohm: Phasors) -> pd.DataFrame:
    """Lines given by their 3 by 3 impedance matrices, in Ω."""
    columns: dict[str, Any] = {"from_node": from_node, "to_node": to_node, "c0": 0.0, "c1": 0.0}
    for i, j in zip(*np.tril_indices(3), strict=True):
        pair = "abc"[i] + "abc"[j]
        columns |= {f"r_{pair}": z_ohm[:, i, j].real, f"x_{pair}": z_ohm[:, i, j].imag}
    return pd.DataFrame(columns | IN_SERVICE)


def _capacitors(banks: pd.DataFrame) -> pd.DataFrame:
    """Banks in earthed star, with the susceptance B = Q / U² in siemens."""
    siemens = 1000 * banks["capacitor_kvar"] / MV_LINE_V**2
    return pd.DataFrame({"node": banks.index, "status": 1, "g1": 0.0, "g0": 0.0, "b1": siemens, "b0": siemens})


def assemble(components: dict[ComponentType, Any]) -> PowerGridModel:
    """A model from each component's columns, with ids given in order."""
    ids = itertools.count()  # nodes come first, so that a node's id is its number
    arrays = {}
    for component, columns in components.items():
        array = initialize_array(DatasetType.input, component, max(np.size(values) for values in columns.values()))
        array["id"] = list(itertools.islice(ids, len(array)))
        for name, values in columns.items():
            array[name] = values
        arrays[component] = array
    return PowerGridModel(arrays)


def regulator_ids(grid: Grid) -> Ints:
    """The model's ids for the transformers that stand for the regulators' phases, regulator by regulator."""
    count = 3 * len(grid.nodes_of("regulator"))
    return (len(grid.nodes) + count + len(grid.transformers) + np.arange(count)).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Loads:
    """Constant-power loads: their `Grid.incidence`, and their complex power in kVA as loads by steps."""

    incidence: sparse.csr_array
    kva: Phasors

    def current_ka(self, volts: Phasors) -> Phasors:
        """What the loads draw from each conductor of each node. One between two conductors draws I = (S / U)*."""
        return self.incidence.T @ np.conj(self.kva / (self.incidence @ volts))


def list_loads(grid: Grid, demand: Demand, supply: Supply) -> pd.DataFrame:
    """The `node` of each row of `load_kva`, and the conductors that it is `across`.

    A three-phase home's loads are in star, whatever its meter reads. They are in delta where there is no neutral, and
    so are its large appliances on 120/208 V.
    """
    homes, units = grid.channels, grid.transformers.set_index("transformer")
    first, second, single = homes["across"].str[0], homes["across"].str[1], homes["channel"] == ""
    in_star = ~single & (homes["transformer"].map(units["secondary"]) == "star")
    if demand.leg_kva is None:
        circuits = [homes["across"].mask(in_star, first + NEUTRAL)]
    else:
        other_leg = second.where(single & (second != NEUTRAL), first)
        circuits = [homes["across"].mask(in_star, first.map(PAIR_FROM)), first + NEUTRAL, other_leg + NEUTRAL]
    parts = [homes[["node"]].assign(across=across) for across in circuits]

    node = np.repeat(supply.other_nodes, 3)
    phase = pd.Series(np.resize(PHASES, len(node)), dtype=object)
    unit = grid.nodes["transformer"].iloc[node].reset_index(drop=True)
    across = (phase + NEUTRAL).mask(unit.map(units["secondary"]) == "delta", phase.map(PAIR_FROM))
    whole_secondary = unit.map(grid.heads.groupby("transformer")["across"].first())
    across = across.mask(unit.isin(grid.swept["transformer"]), whole_secondary)
    return pd.concat([*parts, pd.DataFrame({"node": node, "across": across})], ignore_index=True)


def load_kva(demand: Demand, supply: Supply) -> Phasors:
    """Loads by steps: the homes, their 120 V appliances on either leg if there are any, and the other customers."""
    homes = [demand.p_kw + 1j * demand.q_kvar]
    if demand.leg_kva is not None:
        homes = [homes[0] - demand.leg_kva.sum(axis=2), demand.leg_kva[:, :, 0], demand.leg_kva[:, :, 1]]
    others = (supply.other_kw + 1j * supply.other_kvar).reshape(len(demand.p_kw), -1)
    return np.ascontiguousarray(np.hstack([*homes, others]).T)


class Secondaries:
    """The LV networks of `Grid.swept`, which power-grid-model cannot hold, solved by a backward/forward sweep.

    Let T be the ideal transformers' ratios, and Z the impedance matrix of their windings and cables, in Ω. Loads of
    constant power S draw the currents I, and these two lines are repeated until U settles:

        I = (S / U)*
        U = T U_mv - Z I

    The MV conductors then give the currents Tᵀ I. All are sparse matrices over the conductors of the whole grid.
    """

    def __init__(self, grid: Grid) -> None:
        units, nodes = grid.swept, grid.swept_nodes
        self.terminals = conductor_rows(units["lv_node"].to_numpy())
        self._rows = conductor_rows(nodes)
        self._upstream = sparse.kron(paths_up(grid, nodes), sparse.eye_array(3), "csr")
        self._turns = self._upstream @ _ideal_transformers(grid)
        branch_ohm = np.zeros((len(grid.nodes), 3, 3), complex)
        branch_ohm[nodes] = circuit_ohm(grid, nodes)
        branch_ohm[units["lv_node"]] = winding_ohm(units)
        order = np.arange(len(branch_ohm) + 1)
        self._branch_ohm = sparse.bsr_array((branch_ohm, order[:-1], order)).tocsr()
        self._branch_ohm.eliminate_zeros()

    def at_no_load(self, volts: Phasors) -> Phasors:
        """`volts`, as conductors by steps, with the secondaries at their open-circuit voltages."""
        idle = volts.copy()
        idle[self._rows] = self._turns[self._rows] @ volts
        return idle

    def sweep(self, volts: Phasors, loads: Loads) -> Phasors:
        """`volts` with the secondaries solved for its MV voltages."""
        if not len(self._rows):
            return volts
        idle = self.at_no_load(volts)
        own = np.flatnonzero(abs(loads.incidence[:, self._rows]).sum(axis=1))
        across, kva = loads.incidence[own], loads.kva[own]
        paths = across @ self._upstream
        ohm = 1000 * self._branch_ohm @ paths.T
        idle_v = load_v = across @ idle
        for _ in range(MAX_SWEEPS):
            branch_v = ohm @ np.conj(kva / load_v)
            earlier_v, load_v = load_v, idle_v - paths @ branch_v
            if np.abs(load_v - earlier_v).max(initial=0) < TOLERANCE_V:
                return idle - self._upstream @ branch_v
        raise InputError(OVERLOADED, ErrorCode.NO_SOLUTION)

    def primary_ka(self, current_ka: Phasors) -> Phasors:
        """What the transformers draw from each MV conductor, for the currents that the loads draw."""
        return self._turns.T @ current_ka

    def terminal_ka(self, current_ka: Phasors) -> Phasors:
        """What leaves the transformers on each conductor of `terminals`."""
        return self._upstream[:, self.terminals].T @ current_ka


def paths_up(grid: Grid, nodes: Ints) -> sparse.csr_array:
    """Nodes by nodes: 1 where the column lies on the way from one of `nodes` to its LV terminals, ends included."""
    parent, inner = grid.nodes["parent"].to_numpy(), (grid.nodes["kind"] != "terminals").to_numpy()
    rows, columns = [nodes], [nodes]
    while (climbing := inner[columns[-1]]).any():
        rows.append(rows[-1][climbing])
        columns.append(parent[columns[-1][climbing]])
    row, column = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_array((np.ones(len(row)), (row, column)), (len(parent), len(parent)))


def _ideal_transformers(grid: Grid) -> sparse.csr_array:
    """From the MV conductors' voltages to those of the LV terminals. Each leg has half of the secondary's turns."""
    units = grid.swept
    two_phase, split = units["phase"].str.len() == 2, units["secondary"] == "split"
    primary = grid.incidence(units["mv_node"], units["phase"].where(two_phase, units["phase"] + NEUTRAL))
    secondary = grid.incidence(units["lv_node"], (units["phase"].str[0] + NEUTRAL).mask(split, "12"))
    primary_v = MV_LINE_V / np.where(two_phase, 1, np.sqrt(3)) * (1 + units["tap_percent"] / 100)
    ratio = (units["phase_v"] / np.where(split, 2, 1) / primary_v).to_numpy()
    return secondary.T @ primary.multiply(ratio[:, None]).tocsr()


def winding_ohm(units: pd.DataFrame) -> Phasors:
    """Each transformer's 3 by 3 impedance matrix at its LV terminals.

    A centre-tapped unit has interlaced windings: in per unit, 0.5 R + j 0.8 X in the primary, and R + j 0.4 X in each
    half of the secondary. A load across both legs then sees R + j X.
    """
    base_ohm = units["phase_v"] ** 2 / (1000 * units["rated_kva"]) * np.where(units["phase"] == "ABC", 3, 1)
    r, z = ((base_ohm * units[name] / 100).to_numpy()[:, None, None] for name in ("ukr_percent", "uk_percent"))
    x = np.sqrt(z**2 - r**2)
    centre_tapped = ((0.5 * r + 0.8j * x) * OPPOSED + (r + 0.4j * x) * np.eye(3)) / 4
    return np.where((units["secondary"] == "split").to_numpy()[:, None, None], centre_tapped, (r + 1j * x) * np.eye(3))
