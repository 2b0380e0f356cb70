"""The impedance of four conductors whose spacing is unequal."""

import numpy as np

from voltprint.data.arrays import Floats, Ints
from voltprint.simulate.grid import Grid, Phasors

X_OHM_PER_KM_PER_LOG = 0.0628  # f μ0 at 50 Hz
# The positions of A, B, C and the neutral in metres, as across + j up.
POSITIONS_M = {
    "flat": np.array([0.0, 0.3, 0.6, 0.9]),  # open LV wires in a row
    "crossarm": np.array([0.0, 0.75, 2.1, 1.2 - 1.2j]),  # MV phases on one arm, with the neutral below
}
# The current in each conductor for 1 A on each phase. All of it returns in the neutral.
CIRCUITS = np.vstack([np.eye(3), -np.ones(3)])


def spacing_x_ohm_per_km(geometry: str) -> Floats:
    """What the spacing adds to the 3 by 3 reactance matrix of the phase-to-neutral circuits, in Ω/km.

    Conductors i and j, d_ij apart, have the mutual reactance m_ij = f μ0 ln(D / d_ij), where D is the geometric mean
    of the six distances. These are Carson's equations less their common term, which cancels with no earth current.
    Circuits i and j then share m_ij - m_in - m_jn, with m_ii = 0.
    """
    position_m = POSITIONS_M[geometry]
    apart = ~np.eye(4, dtype=bool)
    log_distance = np.log(np.abs(position_m[:, None] - position_m)[apart])
    mutual = np.zeros((4, 4))
    mutual[apart] = X_OHM_PER_KM_PER_LOG * (log_distance.mean() - log_distance)
    return CIRCUITS.T @ mutual @ CIRCUITS


def circuit_ohm(grid: Grid, nodes: Ints) -> Phasors:
    """For the cable to each node, the matrix in Ω of drop = Z current: Z_ij = δ_ij Z_phase + Z_neutral + j X_ij."""
    cables = grid.nodes.iloc[nodes]
    phase, neutral = (
        (cables[f"{wire}_r_ohm"] + 1j * cables[f"{wire}_x_ohm"]).to_numpy()[:, None, None]
        for wire in ("phase", "neutral")
    )
    return phase * np.eye(3) + neutral + 1j * _spacing_x_ohm(grid)[nodes]


def loop_ohm(grid: Grid, nodes: Ints, first: Ints, second: Ints) -> Phasors:
    """The loop impedance in Ω from the LV terminals to each node, out on one conductor and back on another.

    A `second` of -1 is the neutral. Between two phases, the loop is Z_ii + Z_jj - 2 Z_ij.
    """
    cables = grid.nodes.iloc[nodes]
    spacing_ohm = _along_cables(grid, nodes, _spacing_x_ohm(grid))
    z_ohm = _along_cables(grid, nodes, circuit_ohm(grid, grid.nodes.index.to_numpy()))
    row = np.arange(len(nodes))
    to_neutral = cables["loop_r_ohm"] + 1j * (cables["loop_x_ohm"] + spacing_ohm[row, first, first])
    between_phases = z_ohm[row, first, first] + z_ohm[row, second, second] - 2 * z_ohm[row, first, second]
    return np.where(second < 0, to_neutral, between_phases)


def _along_cables(grid: Grid, nodes: Ints, matrices: np.ndarray) -> np.ndarray:
    """The sum of the cables' matrices from each node up to its LV terminals."""
    parent, is_cable = grid.nodes["parent"].to_numpy(), grid.nodes["kind"].isin(["main", "service"]).to_numpy()
    total = np.zeros_like(matrices[nodes])
    while is_cable[nodes].any():
        total += matrices[nodes]
        nodes = np.where(is_cable[nodes], parent[nodes], nodes)
    return total


def _spacing_x_ohm(grid: Grid) -> Floats:
    """The added matrix of every node's cable, which is zero where the conductors are spaced alike."""
    per_km = np.zeros((len(grid.nodes), 3, 3))
    for geometry in POSITIONS_M:
        per_km[grid.nodes["geometry"] == geometry] = spacing_x_ohm_per_km(geometry)
    return per_km * grid.nodes["length_m"].to_numpy()[:, None, None] / 1000
