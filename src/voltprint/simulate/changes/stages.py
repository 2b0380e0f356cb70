"""Solve a grid that changes, one unchanging stage at a time."""

import numpy as np

from voltprint.simulate.changes.events import Event, apply_event
from voltprint.simulate.demand import Demand
from voltprint.simulate.grid import Grid
from voltprint.simulate.power_flow import Flow, solve_flow
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.supply import Supply
from voltprint.simulate.voltage_control import Regulators

Stages = dict[int, Grid]
"""The grid from each interval on, in order of time."""


def list_stages(grid: Grid, events: list[Event]) -> Stages:
    stages = {0: grid}
    for event in events:
        stages[event.interval] = grid = apply_event(grid, event)
    return stages


def stage_steps(spec: TownSpec, stages: Stages) -> list[tuple[Grid, slice]]:
    """Each stage's grid, with the steps for which it holds."""
    edges = [interval * spec.steps_per_interval for interval in (*stages, spec.intervals)]
    return list(zip(stages.values(), map(slice, edges, edges[1:]), strict=True))


def solve_stages(spec: TownSpec, stages: Stages, demand: Demand, supply: Supply, regulators: Regulators) -> Flow:
    """The whole record's flow. Its points are those of the first stage."""
    flows = [
        solve_flow(grid, demand.during(steps), supply.during(steps), regulators)
        for grid, steps in stage_steps(spec, stages)
    ]
    tables = (np.vstack([getattr(flow, name) for flow in flows]) for name in ("voltage_v", "p_kw", "q_kvar"))
    return Flow(flows[0].points, *tables)
