"""The true grid of a simulated town, and the impedance of its conductors."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from voltprint.numerics.arrays import Floats, Ints, Texts

PHASES = ("A", "B", "C")
PAIR_FROM = {"A": "AB", "B": "BC", "C": "CA"}
NEUTRAL = "N"
CONDUCTORS = {"A": 0, "B": 1, "C": 2, "1": 0, "2": 1}  # 1 and 2 are the legs of a centre-tapped secondary
TERMINALS = ("L1", "L2", "L3")
MV_LINE_V = 10_000.0
TAP_STEP_PERCENT = 2.5
REGULATOR_STEP_PU = 0.00625
REGULATOR_STEPS = 16  # up, and as many down
CABLE_OHMS = ["phase_r_ohm", "phase_x_ohm", "neutral_r_ohm", "neutral_x_ohm"]

Phasors = NDArray[np.complex128]


X_OHM_PER_KM_PER_LOG = 0.0628  # f μ0 at 50 Hz
# The positions of A, B, C and the neutral in metres, as across + j up.
POSITIONS_M = {
    "flat": np.array([0.0, 0.3, 0.6, 0.9]),  # open LV wires in a row
    "crossarm": np.array([0.0, 0.75, 2.1, 1.2 - 1.2j]),  # MV phases on one arm, with the neutral below
}
# The current in each conductor for 1 A on each phase. All of it returns in the neutral.
CIRCUITS = np.vstack([np.eye(3), -np.ones(3)])


@dataclass(frozen=True, eq=False)
class Grid:
    """The true MV and LV network of a town. It is radial, apart from its ties.

    Attributes:
        nodes: One row for each node, after its parent's. A node's number is its row. It has its `parent` (-1 at a
            source), `kind` (source, mv, regulator, lateral, terminals, main or service), `transformer` and `feeder`.
            The cable from the parent has `length_m`, `phase_r_ohm`, `phase_x_ohm`, `neutral_r_ohm`, `neutral_x_ohm` and
            `geometry` (flat, crossarm, or blank for equal spacing). `loop_r_ohm` and `loop_x_ohm` are from the LV
            terminals, at equal spacing, and `capacitor_kvar` is the size of a bank on the node. A transformer feeds a
            `terminals` node, and a regulator a `regulator` node, with no cable.
        transformers: `transformer`, `mv_node`, `lv_node`, `phase` (ABC, or a pole's one or two), `rated_kva`,
            `uk_percent`, `ukr_percent`, `tap_percent`, `vector_group`, and the position `x_m`, `y_m`. Its supply is
            its `substation`, `mv_feeder`, `zone` (the node of the nearest regulator upstream, or else of the source)
            and `lateral` (blank on a trunk). `secondary` is star, delta (no neutral) or split (centre-tapped).
            `phase_v` is the rated voltage to the star point, or across a pole's whole secondary. `tied_with` names a
            transformer, or is blank.
        channels: Every supply of every home, whether it reports or not: `meter`, `channel`, `transformer`, `phase` and
            `node`. `across` gives its two conductors, from A, B, C, the legs 1 and 2, and N. `by_leg` is true if its
            meter reads each leg apart.
        heads: The same for every transformer's LV terminals.
        nominal_v: As in the spec.
        ties: The cables between two LV networks: `kind` (parallel or tied), `from_node`, `to_node`, `length_m`, and the
            same four impedances as in `nodes`.
        failing_neutrals: The extra resistance in Ω in the neutral that leads to each of some nodes. The nodes' own
            impedances leave it out.
    """

    nodes: pd.DataFrame
    transformers: pd.DataFrame
    channels: pd.DataFrame
    heads: pd.DataFrame
    nominal_v: float
    ties: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["kind", "from_node", "to_node", "length_m", *CABLE_OHMS])
    )
    failing_neutrals: dict[int, float] = field(default_factory=dict)

    @property
    def all_channels(self) -> pd.DataFrame:
        """The homes' channels and then the heads', each with its `role`."""
        return pd.concat([self.channels.assign(role="customer"), self.heads.assign(role="head")], ignore_index=True)

    @property
    def swept(self) -> pd.DataFrame:
        """The transformers that `Secondaries` solves: centre-tapped ones, and those between two MV phases."""
        units = self.transformers
        return units[(units["secondary"] == "split") | (units["phase"].str.len() == 2)]

    @property
    def swept_nodes(self) -> Ints:
        return np.flatnonzero(self.nodes["transformer"].isin(self.swept["transformer"]))

    @property
    def tied_feeders(self) -> set[str]:
        """The LV feeders that end in a tie."""
        return set(self.nodes["feeder"].iloc[[*self.ties["from_node"], *self.ties["to_node"]]]) - {""}

    @property
    def phase_v(self) -> Floats:
        """Each node's rated voltage to the star point."""
        lv_v = self.nodes["transformer"].map(self.transformers.set_index("transformer")["phase_v"])
        return lv_v.fillna(MV_LINE_V / np.sqrt(3)).to_numpy()

    def incidence(self, nodes: pd.Series, across: pd.Series) -> sparse.csr_array:
        """A row for each pair of conductors, with 1 on the first and -1 on the second unless that is the neutral.

        The columns are the three conductors of each node in turn. Their voltages are taken to the node's neutral.
        """
        ends = np.column_stack([conductor_numbers(across, end) for end in (0, 1)])
        row, end = np.nonzero(ends >= 0)
        column = 3 * nodes.to_numpy(int)[row] + ends[row, end]
        return sparse.csr_array((1.0 - 2 * end, (row, column)), (len(ends), 3 * len(self.nodes)))

    def nodes_of(self, kind: str) -> Ints:
        """The numbers of the nodes of one kind."""
        return self.nodes.index[self.nodes["kind"] == kind].to_numpy()

    @property
    def capacitor_nodes(self) -> Ints:
        return np.flatnonzero(self.nodes["capacitor_kvar"])

    def neighbours(self, transformers: list[str]) -> Texts:
        """For each of `transformers`, a row with the names of all the others, nearest first."""
        names = pd.Index(self.transformers["transformer"])
        position_m = (self.transformers["x_m"] + 1j * self.transformers["y_m"]).to_numpy()
        distance_m = np.abs(position_m[names.get_indexer(pd.Index(transformers)), None] - position_m)
        return names.to_numpy()[np.argsort(distance_m, axis=1)[:, 1:]]

    def fed_beside(self, transformer: str, host: str) -> "Grid":
        """The grid with a transformer on the same MV node as `host`."""
        nodes, units = self.nodes.copy(), self.transformers.set_index("transformer")
        for column in ("mv_node", "substation", "mv_feeder", "zone"):
            units.loc[transformer, column] = units.loc[host, column]
        nodes.loc[units.loc[transformer, "lv_node"], "parent"] = units.loc[host, "mv_node"]
        return replace(self, nodes=nodes, transformers=units.reset_index())


def conductor_numbers(across: pd.Series, end: int = 0) -> Ints:
    """The first or second conductor of each pair, as 0, 1 or 2. The neutral is -1."""
    return np.array([CONDUCTORS.get(pair[end], -1) for pair in across], int)


def conductor_rows(nodes: Ints) -> Ints:
    """Where the nodes' conductors stand among the columns of `Grid.incidence`."""
    return (3 * nodes[:, None] + np.arange(3)).ravel()


def phase_of(across: str) -> str:
    """The name of the supply across two conductors of a three-phase network: A for AN, and CA for AC."""
    return next((pair for pair in PAIR_FROM.values() if set(pair) == set(across)), across[0])


def phases_like(phase: str) -> tuple[str, ...]:
    """The three supplies of the same kind as this one: the phases, or the pairs."""
    return PHASES if phase in PHASES else tuple(PAIR_FROM.values())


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
    """The impedance matrix Z of the cable to each of `nodes`, in Ω, as nodes by 3 by 3.

    The phase currents I, which all return in the neutral, drop the phase-to-neutral voltages by Z I, where

        Z_ij = δ_ij Z_phase + Z_neutral + j X_ij

    and X is what unequal spacing adds: see `spacing_x_ohm_per_km`.
    """
    cables = grid.nodes.iloc[nodes]
    phase, neutral = (
        (cables[f"{wire}_r_ohm"] + 1j * cables[f"{wire}_x_ohm"]).to_numpy()[:, None, None]
        for wire in ("phase", "neutral")
    )
    return phase * np.eye(3) + neutral + 1j * _spacing_x_ohm(grid)[nodes]


def _spacing_x_ohm(grid: Grid) -> Floats:
    """The added matrix of every node's cable, which is zero where the conductors are spaced alike."""
    per_km = np.zeros((len(grid.nodes), 3, 3))
    for geometry in POSITIONS_M:
        per_km[grid.nodes["geometry"] == geometry] = spacing_x_ohm_per_km(geometry)
    return per_km * grid.nodes["length_m"].to_numpy()[:, None, None] / 1000


def loop_ohm(grid: Grid, nodes: Ints, first: Ints, second: Ints) -> Phasors:
    """The loop impedance in Ω from the LV terminals to each of `nodes`, out on one conductor and back on another.

    With Z the sum of the cables' `circuit_ohm` along the way, a loop through the neutral is Z_ii, and one between two
    phases is Z_ii + Z_jj - 2 Z_ij. `first` and `second` are the conductors i and j, as `conductor_numbers` gives them.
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
