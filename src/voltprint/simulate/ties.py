"""Join the LV networks of neighbouring transformers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.data.errors import InputError
from voltprint.simulate.cables import MAIN_SIZES
from voltprint.simulate.grid import Grid
from voltprint.simulate.spec import TownSpec

BUSBAR_LINK_M = 5.0
ALIKE = ["mv_feeder", "zone", "secondary"]


def tie_transformers(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> Grid:
    """Put pairs on one tap, and join their busbars or the far ends of their longest mains."""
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
    free = units.loc[(units["phase"] == "ABC") & (units["tied_with"] == "") & (units["vector_group"] != "YNy0"), ALIKE]
    free = free[free.duplicated(keep=False)]
    if free.empty:
        raise InputError(f"TownSpec.{kind}_pairs is too high: no MV feeder has two suitable transformers left")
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
