"""Step 3: what the MV system, and customers other than homes, do to the town."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.simulate.clock import STEPS_PER_DAY, hours, wander
from voltprint.simulate.grid import PHASES, Grid
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.voltage_control import switch_capacitors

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


def draw_supply(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> Supply:
    """Wandering source voltages, other customers whose load differs between phases, and the capacitors' switches.

    In per unit, a feeder's source is the set point + the town's wander + its substation's wander and tap + its own
    wander. The parts are independent, so two feeders correlate by the share of the variance that they have in common.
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


def _businesses(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The LV terminals with unmetered business load, and its kW, which roams from nothing to twice its mean.

    It is even over a transformer's phases, and so moves all of its homes together, and no one else's.
    """
    units = grid.transformers if spec.business_load_share else grid.transformers[:0]
    fed = np.array([[phase in own for phase in PHASES] for own in units["phase"]]).reshape(-1, 3)
    mean_kw = spec.business_load_share * units["rated_kva"].to_numpy() / fed.sum(axis=1)
    phase_kw = 2 * mean_kw * ndtr(wander(rng, spec.steps, len(units), 15))
    return units["lv_node"].to_numpy(), phase_kw[:, :, None] * fed


def substation_tap_pu(rng: np.random.Generator, steps: int, chance_per_step: float) -> Floats:
    """The substation's tap changer, which moves between the two positions around its set point."""
    moves = np.cumsum(rng.random(steps) < chance_per_step)
    return SUBSTATION_TAP_PU * ((moves + rng.integers(2)) % 2 - 0.5)
