"""One change, and the grid that it leaves."""

from dataclasses import dataclass, replace
from enum import StrEnum

import pandas as pd

from voltprint.data.arrays import Bools
from voltprint.simulate.grid import NEUTRAL, TAP_STEP_PERCENT, Grid, phase_of

LOOP = ["loop_r_ohm", "loop_x_ohm"]


class Change(StrEnum):
    PHASE_MOVE = "phase move"
    TRANSFORMER_MOVE = "transformer move"
    FEEDER_TRANSFER = "feeder transfer"
    NEW_PV = "new pv"
    TAP_CHANGE = "tap change"
    LOOSENED_JOINT = "loosened joint"
    MV_TRANSFER = "mv transfer"


@dataclass(frozen=True)
class Event:
    """From `interval` on, `subject` (a meter, feeder or transformer) hangs on `to_node`, or is on `to_phase`.

    A loosened joint adds `extra_ohm` to the phase conductor of the meter's service cable, or half to each of two.
    In an MV transfer, `to_node` is the LV terminals of the transformer whose MV node the subject comes to share.
    """

    kind: Change
    subject: str
    interval: int
    to_node: int = -1
    to_phase: str = ""
    extra_ohm: float = 0.0


def apply_event(grid: Grid, event: Event) -> Grid:
    """The grid after the event. Nodes and channels keep their rows."""
    own = grid.channels["meter"] == event.subject
    match event.kind:
        case Change.PHASE_MOVE:
            channels = grid.channels.copy()
            moved = own & (channels["phase"] != event.to_phase)
            channels.loc[moved, ["phase", "across"]] = event.to_phase, (event.to_phase + NEUTRAL)[:2]
            return replace(grid, channels=channels)
        case Change.TRANSFORMER_MOVE:
            return _reconnect(grid, grid.nodes.index.isin(grid.channels.loc[own, "node"]), event)
        case Change.FEEDER_TRANSFER:
            return _reconnect(grid, (grid.nodes["feeder"] == event.subject).to_numpy(), event)
        case Change.MV_TRANSFER:
            return _transfer(grid, event)
        case Change.TAP_CHANGE:
            return _step_tap(grid, event.subject)
        case Change.LOOSENED_JOINT:
            nodes, home = grid.nodes.copy(), grid.channels[own].iloc[0]
            conductors = 1 if NEUTRAL in home["across"] else 2
            nodes.loc[[home["node"]], ["phase_r_ohm", "loop_r_ohm"]] += event.extra_ohm / conductors
            return replace(grid, nodes=nodes)
        case Change.NEW_PV:
            return grid


def _reconnect(grid: Grid, branch: Bools, event: Event) -> Grid:
    """Hang a branch on another node. On a transformer's terminals it is a feeder of its own, with a new name."""
    nodes, channels = grid.nodes.copy(), grid.channels.copy()
    root = int(branch.argmax())
    host = nodes.iloc[event.to_node]
    loop_ohm = nodes[LOOP].to_numpy()
    nodes.loc[branch, LOOP] = loop_ohm[branch] + loop_ohm[event.to_node] - loop_ohm[nodes["parent"].iloc[root]]
    nodes.loc[root, "parent"] = event.to_node
    nodes.loc[branch, "transformer"] = host["transformer"]
    nodes.loc[branch, "feeder"] = host["feeder"] or f"{host['transformer']}-from-{event.subject}"

    moved = branch[channels["node"].to_numpy()]
    channels.loc[moved, "transformer"] = host["transformer"]
    unit = grid.transformers.set_index("transformer").loc[host["transformer"]]
    if unit["phase"] == "ABC":
        channels.loc[moved, "phase"] = channels.loc[moved, "across"].map(phase_of)
    else:
        channels.loc[moved, "phase"] = unit["phase"]
        if unit["secondary"] == "star":
            channels.loc[moved, "across"] = unit["phase"][0] + NEUTRAL
    return replace(grid, nodes=nodes, channels=channels)


def _transfer(grid: Grid, event: Event) -> Grid:
    units = grid.transformers
    return grid.fed_beside(event.subject, units.loc[units["lv_node"] == event.to_node, "transformer"].iloc[0])


def _step_tap(grid: Grid, transformer: str) -> Grid:
    """One step: back to nominal, or from nominal to a lower LV voltage."""
    tap_percent = grid.transformers["tap_percent"]
    stepped: pd.Series = TAP_STEP_PERCENT * (tap_percent == 0)
    changed = tap_percent.mask(grid.transformers["transformer"] == transformer, stepped)
    return replace(grid, transformers=grid.transformers.assign(tap_percent=changed))
