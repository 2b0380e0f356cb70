"""Describe a `Grid` to power-grid-model."""

import itertools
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

from voltprint.data.arrays import Bools, Ints
from voltprint.simulate.conductors import circuit_ohm
from voltprint.simulate.grid import MV_LINE_V, REGULATOR_STEP_PU, REGULATOR_STEPS, Grid, Phasors

SHORT_CIRCUIT_VA = 150e6
REGULATOR_VA, REGULATOR_UK = 10e6, 0.002  # 0.02 Ω, as an autotransformer has hardly any impedance
CLOSED_OHM, OPEN_OHM = 1e-3, 1e7
IN_SERVICE = {"from_status": 1, "to_status": 1}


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


def regulator_ids(grid: Grid) -> Ints:
    """The model's ids for the transformers that stand for the regulators' phases, regulator by regulator."""
    count = 3 * len(grid.nodes_of("regulator"))
    return (len(grid.nodes) + count + len(grid.transformers) + np.arange(count)).astype(np.int32)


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
