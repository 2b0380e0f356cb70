"""The true grid of a simulated town."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import Ints, Texts

PHASES = ("A", "B", "C")
TERMINALS = ("L1", "L2", "L3")
MV_LINE_V = 10_000.0
TAP_STEP_PERCENT = 2.5
REGULATOR_STEP_PU = 0.00625
REGULATOR_STEPS = 16  # up, and as many down


@dataclass(frozen=True, eq=False)
class Grid:
    """A radial MV and LV network. A node's number is its row in `nodes`, and a parent comes before its children.

    nodes: `parent` (-1 at a source), `kind` (source, mv, regulator, lateral, terminals, main, service),
        `transformer`, `feeder`; the cable from the parent as `length_m`, `phase_r_ohm`, `phase_x_ohm`,
        `neutral_r_ohm`, `neutral_x_ohm` and `geometry` (flat, crossarm, or blank for equal spacing); `loop_r_ohm`,
        `loop_x_ohm` from the LV terminals, at equal spacing; and the `capacitor_kvar` of a bank on the node.
        A transformer feeds a `terminals` node, and a regulator a `regulator` node, with no cable.
    transformers: `transformer`, `mv_node`, `lv_node`, `phase` (ABC, or a pole transformer's one phase), `rated_kva`,
        `uk_percent`, `ukr_percent`, `tap_percent`, the position `x_m`, `y_m`, `vector_group`, and its supply:
        `substation`, `mv_feeder`, `zone` (the node of the nearest regulator upstream, or else of the source) and
        `lateral` (blank on a trunk).
    channels: every phase of every home, reporting or not: `meter`, `channel`, `transformer`, `phase`, `node`.
    """

    nodes: pd.DataFrame
    transformers: pd.DataFrame
    channels: pd.DataFrame
    nominal_v: float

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


def phase_numbers(phases: pd.Series) -> Ints:
    """A, B, C as 0, 1, 2."""
    return pd.Index(PHASES).get_indexer(phases)
