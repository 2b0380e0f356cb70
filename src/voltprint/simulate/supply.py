"""The MV supply: source voltages, regulators, capacitor banks, and the load of customers other than homes."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.simulate.draws import STEPS_PER_DAY, hours, wander
from voltprint.simulate.grid import MV_LINE_V, PHASES, REGULATOR_STEP_PU, REGULATOR_STEPS, Grid
from voltprint.simulate.spec import TownSpec

CLOSING_HOUR, OPENING_HOUR = (6.0, 16.0), (19.0, 23.0)
SWITCHING_SPREAD_HOURS = 0.5


SUBSTATION_TAP_PU = 0.0125
OTHER_LOAD_KW = 900.0  # on each MV feeder
OTHER_LOAD_SITES = 4
OTHER_KVAR_PER_KW = 0.35
BUSINESS_KVAR_PER_KW = 0.75  # motors, at a power factor of 0.8


@dataclass(frozen=True, eq=False)
class Supply:
    """All that acts on the grid at each step, apart from its homes.

    source_pu: the voltage behind each MV feeder's source, as steps by sources.
    other_kw, other_kvar: unmetered load on MV nodes and LV terminals, as steps by `other_nodes` by phases.
    capacitors_closed: steps by `Grid.capacitor_nodes`.
    """

    source_pu: Floats
    other_nodes: Ints
    other_kw: Floats
    other_kvar: Floats
    capacitors_closed: Bools

    def during(self, steps: slice) -> "Supply":
        loads = self.other_kw[steps], self.other_kvar[steps]
        return Supply(self.source_pu[steps], self.other_nodes, *loads, self.capacitors_closed[steps])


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


def draw_supply(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> Supply:
    """Draw the source voltages, the unmetered load, and the times at which capacitor banks switch.

    In per unit, the voltage behind MV feeder f of substation s is

        u[f] = set point + the town's wander + the wander of s + the tap of s + the wander of f

    The parts are independent, so two feeders correlate by the share of the variance that they have in common. Unmetered
    MV load differs between the phases, which makes them wander apart. Business load sets apart the transformers on one
    feeder.
    """
    steps = spec.steps
    for_substations, for_capacitors, for_businesses = rng.spawn(3)
    shared = wander(rng, steps, 1, 40) + 0.6 * wander(rng, steps, 1, 600)
    own = wander(rng, steps, spec.mv_feeders, 40)
    wander_pu = (spec.source_wander_percent * shared / np.hypot(1, 0.6) + spec.mv_feeder_wander_percent * own) / 100
    substation_pu = np.column_stack(
        [substation_tap_pu(rng, steps, spec.tap_steps_per_day / STEPS_PER_DAY) for _ in range(spec.substations)]
    )
    substation_pu += spec.substation_wander_percent / 100 * wander(for_substations, steps, spec.substations, 40)
    source_pu = spec.source_set_point_pu + wander_pu + substation_pu[:, spec.substation_of]

    mv_nodes = grid.nodes_of("mv")
    sites = min(len(mv_nodes), OTHER_LOAD_SITES * spec.mv_feeders)
    daily = 1 + 0.3 * np.cos(2 * np.pi * (hours(steps)[:, None] - rng.uniform(12, 19, sites)) / 24)
    site_kw = OTHER_LOAD_KW * spec.mv_feeders / sites * daily * np.exp(0.15 * wander(rng, steps, sites, 60))
    uneven = wander(rng, steps, 3 * sites, 30).reshape(steps, sites, 3) + rng.standard_normal((sites, 3))
    other_kw = site_kw[:, :, None] / 3 + spec.mv_unbalance_kw * np.sqrt(spec.mv_feeders / sites) * uneven
    business_nodes, business_kw = _businesses(spec, grid, for_businesses)
    return Supply(
        source_pu,
        np.append(rng.choice(mv_nodes, sites, replace=False), business_nodes),
        np.hstack([other_kw, business_kw]),
        np.hstack([OTHER_KVAR_PER_KW * other_kw, BUSINESS_KVAR_PER_KW * business_kw]),
        switch_capacitors(for_capacitors, steps, len(grid.capacitor_nodes)),
    )


def substation_tap_pu(rng: np.random.Generator, steps: int, chance_per_step: float) -> Floats:
    """The substation's tap changer, which moves between the two positions around its set point."""
    moves = np.cumsum(rng.random(steps) < chance_per_step)
    return SUBSTATION_TAP_PU * ((moves + rng.integers(2)) % 2 - 0.5)


def _businesses(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The LV terminals with unmetered business load, and its kW, which roams from nothing to twice its mean.

    It is even over a transformer's phases, and so moves all of its homes together, and no one else's.
    """
    units = grid.transformers if spec.business_load_share else grid.transformers[:0]
    fed = np.array([[phase in own for phase in PHASES] for own in units["phase"]]).reshape(-1, 3)
    mean_kw = spec.business_load_share * units["rated_kva"].to_numpy() / fed.sum(axis=1)
    phase_kw = 2 * mean_kw * ndtr(wander(rng, spec.steps, len(units), 15))
    return units["lv_node"].to_numpy(), phase_kw[:, :, None] * fed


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
    return devices.merge(pd.DataFrame({"timestamp": spec.interval_ends}), how="cross").assign(
        position=positions.T.ravel()
    )
