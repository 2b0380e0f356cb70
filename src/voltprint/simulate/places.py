"""Give a town's meters coordinates, by laying its cables out on the ground."""

import numpy as np
import pandas as pd

from voltprint.simulate.draws import pick_share
from voltprint.simulate.grid import Grid

ORIGIN = (5.0, 52.0)
"""The longitude and latitude of the town's source."""
METRES_PER_DEGREE = 111_320
BEND = 0.45
"""The standard deviation, in radians, of a main's turn at a junction."""


def place_homes(grid: Grid, seed: int = 0) -> pd.DataFrame:
    """Each home's `meter`, `latitude` and `longitude`. Mains wander outwards, and services leave them sideways."""
    homes = _home_positions(grid, np.random.default_rng(seed))
    longitude = ORIGIN[0] + homes["x"] / METRES_PER_DEGREE / np.cos(np.radians(ORIGIN[1]))
    latitude = ORIGIN[1] + homes["y"] / METRES_PER_DEGREE
    return homes[["meter"]].assign(latitude=latitude.round(6), longitude=longitude.round(6))


def add_places(records: pd.DataFrame, grid: Grid, wrong_share: float, rng: np.random.Generator) -> pd.DataFrame:
    """The records with each customer's `x` and `y`, in metres east and north of the source."""
    homes = _home_positions(grid, rng)
    booked = misplace(homes[homes["meter"].isin(records["meter"])], wrong_share, rng)
    return records.merge(booked, on="meter", how="left")


def misplace(table: pd.DataFrame, share: float, rng: np.random.Generator) -> pd.DataFrame:
    """Give a share of the rows the `x` and `y` of another row. All are rounded to 0.1 m."""
    count = len(table)
    shift = pick_share(rng, count, share) * rng.integers(1, max(count, 2), count)
    x, y = table[["x", "y"]].to_numpy()[(np.arange(count) + shift) % count].round(1).T
    return table.assign(x=x, y=y)


def _home_positions(grid: Grid, rng: np.random.Generator) -> pd.DataFrame:
    position, heading = np.zeros(len(grid.nodes), complex), rng.uniform(0, 2 * np.pi, len(grid.nodes))
    position[grid.transformers.lv_node] = grid.transformers.x_m + 1j * grid.transformers.y_m
    kinds = grid.nodes.kind.to_numpy()
    for node, (parent, length_m) in enumerate(zip(grid.nodes.parent, grid.nodes.length_m, strict=True)):
        if kinds[node] not in ("main", "service"):
            continue
        if kinds[parent] == "main":
            sideways = rng.choice([-1, 1]) * np.pi / 2 * (kinds[node] == "service")
            heading[node] = heading[parent] + sideways + rng.normal(0, BEND)
        position[node] = position[parent] + length_m * np.exp(1j * heading[node])
    homes = grid.channels.drop_duplicates("meter")
    return homes[["meter"]].assign(x=position[homes.node].real, y=position[homes.node].imag)
