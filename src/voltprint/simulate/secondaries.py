"""Solve the pole transformers that power-grid-model lacks: centre-tapped ones, and those between two MV phases."""

import numpy as np
import pandas as pd
from scipy import sparse

from voltprint.data.errors import InputError
from voltprint.simulate.conductors import circuit_ohm
from voltprint.simulate.grid import MV_LINE_V, NEUTRAL, Grid, Phasors, conductor_rows
from voltprint.simulate.loads import Loads

OVERLOADED = "The simulated grid cannot carry its load: shorten its cables, or lower its homes or demand_scale"
TOLERANCE_V = 1e-3
MAX_SWEEPS = 100
# The currents in the two legs, drawn outwards, as they add up in the primary winding.
OPPOSED = np.array([[1, -1, 0], [-1, 1, 0], [0, 0, 0]])


class Secondaries:
    """A backward/forward sweep of the LV networks of `Grid.swept`, as sparse matrices over all the grid's conductors.

    With the ideal transformers T and the impedance matrix Z of their windings and cables, the LV voltages are
    U = T U_mv - Z I, and the MV conductors give the currents Tᵀ I.
    """

    def __init__(self, grid: Grid) -> None:
        units, nodes = grid.swept, grid.swept_nodes
        self.terminals = conductor_rows(units["lv_node"].to_numpy())
        self._rows = conductor_rows(nodes)
        self._upstream = sparse.kron(_paths(grid), sparse.eye_array(3), "csr")
        self._turns = self._upstream @ _ideal_transformers(grid)
        branch_ohm = np.zeros((len(grid.nodes), 3, 3), complex)
        branch_ohm[nodes] = circuit_ohm(grid, nodes)
        branch_ohm[units["lv_node"]] = _winding_ohm(units)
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
        raise InputError(OVERLOADED)

    def primary_ka(self, current_ka: Phasors) -> Phasors:
        """What the transformers draw from each MV conductor, for the currents that the loads draw."""
        return self._turns.T @ current_ka

    def terminal_ka(self, current_ka: Phasors) -> Phasors:
        """What leaves the transformers on each conductor of `terminals`."""
        return self._upstream[:, self.terminals].T @ current_ka


def _paths(grid: Grid) -> sparse.csr_array:
    """Nodes by nodes: 1 where the column lies on the way from a swept node up to its terminals, both included."""
    parent, inner = grid.nodes["parent"].to_numpy(), (grid.nodes["kind"] != "terminals").to_numpy()
    rows, columns = [grid.swept_nodes], [grid.swept_nodes]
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


def _winding_ohm(units: pd.DataFrame) -> Phasors:
    """Each transformer's 3 by 3 impedance matrix at its LV terminals.

    A centre-tapped unit has interlaced windings: in per unit, 0.5 R + j 0.8 X in the primary, and R + j 0.4 X in each
    half of the secondary. A load across both legs then sees R + j X.
    """
    base_ohm = units["phase_v"] ** 2 / (1000 * units["rated_kva"])
    r, z = ((base_ohm * units[name] / 100).to_numpy()[:, None, None] for name in ("ukr_percent", "uk_percent"))
    x = np.sqrt(z**2 - r**2)
    centre_tapped = ((0.5 * r + 0.8j * x) * OPPOSED + (r + 0.4j * x) * np.eye(3)) / 4
    return np.where((units["secondary"] == "split").to_numpy()[:, None, None], centre_tapped, (r + 1j * x) * np.eye(3))
