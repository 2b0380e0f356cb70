"""A town's lines and cables: MV spans, LV mains, service cables, and the ties between LV networks."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.model.notes import ErrorCode, InputError
from voltprint.simulate.draws import uneven_split
from voltprint.simulate.grid import Grid
from voltprint.simulate.spec import TownSpec

MV_OHM_PER_KM = {"mv": 0.25 + 0.2j, "lateral": 0.9 + 0.4j}  # of one conductor, by the kind of node
SERVICE_X_OHM_PER_KM = 0.09
# Homes downstream from which a size is laid, and the Ω/km of its phase and neutral: 240, 150, 95, 50 mm² aluminium.
MAIN_SIZES = ((25, 0.125, 0.206), (10, 0.206, 0.32), (4, 0.32, 0.32), (0, 0.641, 0.641))
HOMES_PER_JUNCTION = 2.5
BRANCH_CHANCE = 0.25
MAIN_EVENNESS = 8


BUSBAR_LINK_M = 5.0
SHARED_BY_A_PAIR = ["mv_feeder", "zone", "secondary"]


@dataclass(frozen=True)
class Node:
    """One row of `Grid.nodes`."""

    parent: int
    kind: str
    transformer: str = ""
    feeder: str = ""
    length_m: float = 0.0
    phase_r_ohm: float = 0.0
    phase_x_ohm: float = 0.0
    neutral_r_ohm: float = 0.0
    neutral_x_ohm: float = 0.0
    loop_r_ohm: float = 0.0
    loop_x_ohm: float = 0.0
    geometry: str = ""
    capacitor_kvar: float = 0.0


class CableTree:
    """A radial network that is being laid, node by node. Each method returns the numbers of the nodes that it adds."""

    def __init__(self, spec: TownSpec, rng: np.random.Generator) -> None:
        self.nodes: list[Node] = []
        self._spec = spec
        self._rng = rng

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def add_mv_line(self, parent: int, kind: str, length_m: float) -> int:
        """Add a span of a trunk, whose `kind` is mv, or of a lateral."""
        z_ohm = MV_OHM_PER_KM[kind] * length_m / 1000
        ohms = (z_ohm.real, z_ohm.imag, z_ohm.real, z_ohm.imag)
        geometry = "crossarm" if kind == "mv" and self._spec.unequal_mv_lines else ""
        return self.add(Node(parent, kind, "", "", length_m, *ohms, geometry=geometry))

    def add_homes(self, terminals: int, homes: int) -> list[int]:
        """Connect homes to a transformer's LV terminals, over mains or by a service cable of their own."""
        direct = int(self._rng.binomial(homes, self._spec.direct_service_share))
        mains = math.ceil((homes - direct) / self._spec.homes_per_feeder)
        sizes = uneven_split(self._rng, homes - direct, mains, MAIN_EVENNESS) if mains else []
        names = (f"{self.nodes[terminals].transformer}-F{number + 1}" for number in range(mains + direct))
        services = [node for size in sizes for node in self._add_main(terminals, next(names), size)]
        return services + [self._add_service(terminals, name) for name in names]

    def _add_main(self, terminals: int, feeder: str, homes: int) -> list[int]:
        """A branching main that gets thinner as fewer homes lie beyond it."""
        spec, rng = self._spec, self._rng
        count = math.ceil(homes / HOMES_PER_JUNCTION)
        upstream = [-1] + [rng.integers(i) if rng.random() < BRANCH_CHANCE else i - 1 for i in range(1, count)]
        junction_of_home = np.append(np.arange(count), rng.integers(count, size=homes - count))
        beyond = np.bincount(junction_of_home)
        for i in range(count - 1, 0, -1):
            beyond[upstream[i]] += beyond[i]
        junctions: list[int] = []
        for i in range(count):
            parent, range_m = (junctions[upstream[i]], spec.span_m) if i else (terminals, spec.trunk_m)
            _, phase_r, neutral_r = next(size for size in MAIN_SIZES if beyond[i] >= size[0])
            x = spec.main_x_ohm_per_km
            junctions.append(self._add_cable(parent, "main", feeder, range_m, phase_r + 1j * x, neutral_r + 1j * x))
        return [self._add_service(junctions[i], feeder) for i in junction_of_home]

    def _add_service(self, parent: int, feeder: str) -> int:
        ohm_per_km = complex(self._spec.service_r_ohm_per_km, SERVICE_X_OHM_PER_KM)
        return self._add_cable(parent, "service", feeder, self._spec.service_m, ohm_per_km, ohm_per_km)

    def _add_cable(
        self,
        parent: int,
        kind: str,
        feeder: str,
        range_m: tuple[float, float],
        phase_ohm_per_km: complex,
        neutral_ohm_per_km: complex,
    ) -> int:
        above = self.nodes[parent]
        length_m = self._rng.uniform(*range_m)
        phase, neutral = phase_ohm_per_km * length_m / 1000, neutral_ohm_per_km * length_m / 1000
        loop = complex(above.loop_r_ohm, above.loop_x_ohm) + phase + neutral
        ohms = (phase.real, phase.imag, neutral.real, neutral.imag, loop.real, loop.imag)
        geometry = "flat" if kind == "main" and self._spec.unequal_mains else ""
        return self.add(Node(parent, kind, above.transformer, feeder, length_m, *ohms, geometry=geometry))


def tie_transformers(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> Grid:
    """Join the LV networks of as many pairs of transformers as the spec asks for.

    A parallel pair is joined at its busbars, and a tied pair at the far ends of its longest mains. Both units of a pair
    are put on one tap, so that little current circulates between them.
    """
    ties = []
    for kind in ["tied"] * spec.tied_pairs + ["parallel"] * spec.parallel_pairs:
        ends = _far_ends(grid) if kind == "tied" else grid.transformers.set_index("transformer")["lv_node"]
        one, other = _choose_pair(grid, ends.index, kind, rng)
        grid = _pair_up(grid, one, other, side_by_side=kind == "parallel")
        length_m, size = (rng.uniform(*spec.span_m), -1) if kind == "tied" else (BUSBAR_LINK_M, 0)
        _, phase_r, neutral_r = MAIN_SIZES[size]
        ohm = np.array([phase_r, spec.main_x_ohm_per_km, neutral_r, spec.main_x_ohm_per_km]) * length_m / 1000
        ties.append((kind, ends[one], ends[other], length_m, *ohm))
    return replace(grid, ties=pd.DataFrame(ties, columns=grid.ties.columns)) if ties else grid


def _far_ends(grid: Grid) -> pd.Series:
    """For each transformer with a main, the junction that has the highest loop resistance."""
    return grid.nodes.iloc[grid.nodes_of("main")].groupby("transformer")["loop_r_ohm"].idxmax()


def _choose_pair(grid: Grid, among: pd.Index, kind: str, rng: np.random.Generator) -> tuple[str, str]:
    """A free three-phase transformer and the nearest like it.

    Three-wire units among poles are passed over: the solver's stand-in for one would circulate zero-sequence current.
    """
    units = grid.transformers.set_index("transformer").loc[among]
    free = units.loc[
        (units["phase"] == "ABC") & (units["tied_with"] == "") & (units["vector_group"] != "YNy0"), SHARED_BY_A_PAIR
    ]
    free = free[free.duplicated(keep=False)]
    if free.empty:
        raise InputError(
            f"TownSpec.{kind}_pairs is too high: no MV feeder has two suitable transformers left", ErrorCode.BAD_OPTION
        )
    one = str(rng.choice(free.index))
    alike = free.index[(free == free.loc[one]).all(axis=1)]
    return one, next(name for name in grid.neighbours([one])[0] if name in alike)


def _pair_up(grid: Grid, one: str, other: str, *, side_by_side: bool) -> Grid:
    grid = grid.fed_beside(other, one) if side_by_side else grid
    units = grid.transformers.set_index("transformer")
    units.loc[[one, other], "tied_with"] = [other, one]
    units.loc[other, "tap_percent"] = units.loc[one, "tap_percent"]
    if side_by_side:
        units.loc[other, ["x_m", "y_m"]] = [units.loc[one, "x_m"] + BUSBAR_LINK_M, units.loc[one, "y_m"]]
    return replace(grid, transformers=units.reset_index())
