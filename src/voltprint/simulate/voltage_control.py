"""Step-voltage regulators and switched capacitor banks."""

import copy
from typing import Self

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.simulate.clock import STEPS_PER_DAY, hours
from voltprint.simulate.grid import MV_LINE_V, PHASES, REGULATOR_STEP_PU, REGULATOR_STEPS, Grid
from voltprint.simulate.spec import TownSpec

CLOSING_HOUR, OPENING_HOUR = (6.0, 16.0), (19.0, 23.0)
SWITCHING_SPREAD_HOURS = 0.5


class Regulators:
    """The relays of a town's regulators, one for each phase, which keep their taps from one step to the next.

    A regulator's output is V_out = V_in (1 + 0.00625 tap), for a tap from -16 to 16. A relay moves when V_out is
    more than half of the dead band from the set point, and stops as soon as it is back inside.
    """

    def __init__(self, spec: TownSpec, grid: Grid) -> None:
        self.nodes = grid.nodes_of("regulator")
        self.taps = np.zeros((len(self.nodes), 3), np.int8)
        self.history: list[Ints] = []
        self._set_point_pu = spec.source_set_point_pu
        self._half_band_pu = spec.regulator_band_percent / 200
        self._feeder = np.searchsorted(grid.nodes_of("source"), self.nodes)

    def react(self, node_v: Floats) -> bool:
        """Move the taps, given every node's phase-to-neutral volts, and say whether any moved.

        Time delays are graded: a relay waits while one nearer to the source is moving on its feeder and phase.
        """
        error_pu = node_v[self.nodes] * np.sqrt(3) / MV_LINE_V - self._set_point_pu
        steps = np.ceil(np.maximum(np.abs(error_pu) - self._half_band_pu, 0) / REGULATOR_STEP_PU)
        wanted = np.clip(self.taps - np.sign(error_pu) * steps, -REGULATOR_STEPS, REGULATOR_STEPS)
        moving = wanted != self.taps
        if not moving.any():
            return False
        upstream = np.tril(self._feeder[:, None] == self._feeder, -1)
        self.taps = np.where(upstream @ moving, self.taps, wanted).astype(np.int8)
        return True

    def trial(self) -> Self:
        """A copy to solve with, whose moves leave these relays as they are."""
        relays = copy.copy(self)
        relays.history = []
        return relays

    def end_step(self) -> None:
        self.history.append(self.taps.astype(int))


def switch_capacitors(rng: np.random.Generator, steps: int, banks: int) -> Bools:
    """Whether each bank is closed, as steps by banks. It closes by day and opens in the evening, near its own hours."""
    day, hour = np.arange(steps) // STEPS_PER_DAY, hours(steps)[:, None] % 24
    closing, opening = (
        rng.normal(rng.uniform(*usual, banks), SWITCHING_SPREAD_HOURS, (day[-1] + 1, banks))[day]
        for usual in (CLOSING_HOUR, OPENING_HOUR)
    )
    return (closing <= hour) & (hour < opening)


def controls_table(spec: TownSpec, grid: Grid, regulators: Regulators, closed: Bools) -> pd.DataFrame:
    """The position of every regulator's phase and every bank, at the end of each interval."""
    devices = pd.DataFrame(
        [("regulator", node, phase) for node in regulators.nodes for phase in PHASES]
        + [("capacitor", node, "ABC") for node in grid.capacitor_nodes],
        columns=["kind", "node", "phase"],
    )
    taps = np.array(regulators.history, int).reshape(spec.steps, regulators.taps.size)
    positions = np.hstack([taps, closed])[spec.steps_per_interval - 1 :: spec.steps_per_interval]
    ends = pd.date_range(spec.interval_end(0), spec.interval_end(spec.intervals - 1), spec.intervals)
    return devices.merge(pd.DataFrame({"timestamp": ends}), how="cross").assign(position=positions.T.ravel())
