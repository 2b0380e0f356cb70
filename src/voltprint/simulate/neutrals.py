"""Failing neutrals: where and when they are planted, and what they do to the voltages beyond them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from voltprint.numerics.arrays import TINY, Ints
from voltprint.simulate.circuit import Loads, paths_up, winding_ohm
from voltprint.simulate.draws import interval_of_change, pick_count
from voltprint.simulate.grid import NEUTRAL, Grid, Phasors, circuit_ohm, conductor_rows
from voltprint.simulate.spec import FailingNeutral, TownSpec

KINDS = {"main": "main", "star point": "terminals", "service": "service"}
"""The kind of node whose neutral is fed through the fault."""
SPELLS = 3
"""How often a fault that is on and off comes on."""


@dataclass(frozen=True)
class PlantedNeutral:
    """A fault in the neutral that leads to `node`. It comes on at the first of its `switches`, and off at the next."""

    fault: FailingNeutral
    node: int
    switches: tuple[int, ...]

    def ohms(self) -> list[tuple[int, float]]:
        """Each interval at which the resistance changes, and its value from then on."""
        return [(interval, 0.0 if k % 2 else self.fault.ohm) for k, interval in enumerate(self.switches)]


def plan_neutrals(spec: TownSpec, grid: Grid, points: pd.DataFrame, rng: np.random.Generator) -> list[PlantedNeutral]:
    """Each fault on its own transformer, at a place beyond which the metered `points` read two phases or both legs."""
    planted: list[PlantedNeutral] = []
    if not spec.failing_neutrals:
        return planted
    read = points[(points["role"] == "customer") & points["across"].str.endswith(NEUTRAL)]
    beyond = paths_up(grid, np.unique(read["node"]))[read["node"].to_numpy()].toarray() > 0
    conductors = pd.DataFrame(beyond).groupby(read["across"].to_numpy()).any().sum().to_numpy()
    untied = grid.transformers.query("tied_with == ''")["transformer"]
    nodes = grid.nodes[(conductors > 1) & grid.nodes["transformer"].isin(untied)]
    for fault in spec.failing_neutrals:
        names = [str(node) for node in nodes.index[nodes["kind"] == KINDS[fault.place]]]
        node = int(pick_count(rng, names, 1, f"The count of failing neutrals in a {fault.place}", "places")[0])
        nodes = nodes[nodes["transformer"] != nodes["transformer"][node]]
        switches = [0 if fault.timing == "always" else interval_of_change(rng, spec.intervals)]
        if fault.timing == "on and off":
            shares = np.cumsum(rng.dirichlet([4] * 2 * SPELLS))[:-1]
            switches += (switches[0] + np.ceil(shares * (spec.intervals - 1 - switches[0]))).astype(int).tolist()
        planted.append(PlantedNeutral(fault, node, tuple(dict.fromkeys(switches))))
    return planted


def nodes_beyond(grid: Grid, node: int) -> Ints:
    """The node, and all that it feeds."""
    own = np.flatnonzero(grid.nodes["transformer"] == grid.nodes["transformer"][node])
    return np.flatnonzero(paths_up(grid, own)[:, [node]].toarray())


def shift_neutral(grid: Grid, node: int, loads: Loads, volts: Phasors, kva: Phasors) -> None:
    """Add the effect of a resistance R in the neutral that leads to `node`, in place, to the sound grid's solution.

    Loads of constant power have no solution once R is large. So each load beyond the fault becomes the admittance
    y = (|P| - j Q) / |U|² that it had on the sound grid, and the other loads keep their currents. With I the currents
    on the sound grid, the changes in the loads' voltages and currents follow from

        ΔU = -Z ΔI - R b bᵀ (I + ΔI),    ΔI = y ΔU

    where Z holds the impedances that each two loads share from the transformer's winding on, and b is 1 for a load that
    returns its current in the neutral. The MV voltage is held.

    Args:
        grid: The network, with R in Ω among its `failing_neutrals`.
        node: The first node beyond the fault.
        loads: All the town's loads.
        volts: Each conductor's voltage to its own node's neutral, as conductors by steps.
        kva: What a home takes from each conductor, or a transformer's terminals give to it.
    """
    unit = grid.transformers[grid.transformers["transformer"] == grid.nodes["transformer"][node]]
    own = np.flatnonzero(grid.nodes["transformer"] == unit["transformer"].iloc[0])
    rows, terminals = conductor_rows(own), np.repeat(own == unit["lv_node"].iloc[0], 3)
    branch_ohm = circuit_ohm(grid, own)
    branch_ohm[terminals[::3]] = winding_ohm(unit)
    upstream = sparse.kron(paths_up(grid, own)[own][:, own], sparse.eye_array(3), "csr")
    beyond = np.repeat(np.isin(own, nodes_beyond(grid, node)), 3).astype(float)

    hit = np.flatnonzero(abs(loads.incidence[:, rows]) @ beyond)
    across = loads.incidence[hit][:, rows].toarray()
    shared_ohm = upstream @ (sparse.block_diag(branch_ohm, "csr") @ (upstream.T @ across.T))
    fault_ohm = grid.failing_neutrals[node] * np.outer(beyond, across @ beyond)
    load_v, load_va = across @ volts[rows], 1000 * loads.kva[hit]
    current_a = np.conj(load_va / load_v)
    siemens = (np.abs(load_va.real) - 1j * load_va.imag) / np.abs(load_v) ** 2
    matrices = np.eye(len(hit)) + across @ (shared_ohm + fault_ohm) * siemens.T[:, None, :]
    change_a = siemens * np.linalg.solve(matrices, -(across @ fault_ohm @ current_a).T[..., None])[..., 0].T

    drawn_a = across.T @ change_a
    drawn_a[terminals] = drawn_a.reshape(len(own), 3, -1).sum(axis=0)
    before_ka = np.conj(kva[rows] / (volts[rows] + TINY))
    volts[rows] -= shared_ohm @ change_a + fault_ohm @ (current_a + change_a)
    kva[rows] = volts[rows] * np.conj(before_ka + drawn_a / 1000)


def neutrals_table(spec: TownSpec, grid: Grid, points: pd.DataFrame, planted: list[PlantedNeutral]) -> pd.DataFrame:
    """A row for each of the metered `points`' meters that lies beyond a fault, and reads to the neutral."""
    read = points[points["across"].str.endswith(NEUTRAL)]
    rows = [
        (
            grid.nodes["transformer"][one.node],
            *(one.fault.place, one.fault.ohm, one.fault.timing),
            spec.interval_end(one.switches[0]) if one.switches[0] else pd.NaT,
            meter,
        )
        for one in planted
        for meter in read["meter"][read["node"].isin(nodes_beyond(grid, one.node))].unique()
    ]
    table = pd.DataFrame(rows, columns=["transformer", "place", "ohm", "timing", "since", "meter"])
    return table.astype({"ohm": "float64", "since": "datetime64[ns]"})
