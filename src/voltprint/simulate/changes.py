"""Changes to a town's grid, before the record starts or partway through it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

import numpy as np
import pandas as pd

from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Bools, Texts
from voltprint.simulate.demand import Demand
from voltprint.simulate.draws import interval_of_change, pick_count
from voltprint.simulate.grid import NEUTRAL, TAP_STEP_PERCENT, Grid, phase_of, phases_like
from voltprint.simulate.power_flow import Flow, solve_flow
from voltprint.simulate.spec import Changes, TownSpec
from voltprint.simulate.supply import Regulators, Supply

LOOP = ["loop_r_ohm", "loop_x_ohm"]


Stages = dict[int, Grid]
"""The grid from each interval on, in order of time."""


class Change(StrEnum):
    """The values of `kind` in `Town.changes`. Failing neutrals are in `Town.neutrals` instead."""

    PHASE_MOVE = "phase move"
    TRANSFORMER_MOVE = "transformer move"
    FEEDER_TRANSFER = "feeder transfer"
    NEW_PV = "new pv"
    TAP_CHANGE = "tap change"
    LOOSENED_JOINT = "loosened joint"
    MV_TRANSFER = "mv transfer"
    NEUTRAL = "failing neutral"


@dataclass(frozen=True)
class Event:
    """From `interval` on, `subject` (a meter, feeder or transformer) hangs on `to_node`, or is on `to_phase`.

    A loosened joint adds `extra_ohm` to the phase conductor of the meter's service cable, or half to each of two.
    In an MV transfer, `to_node` is the LV terminals of the transformer whose MV node the subject comes to share.
    A failing neutral has `extra_ohm` from then on, in the neutral that leads to `to_node`.
    """

    kind: Change
    subject: str
    interval: int
    to_node: int = -1
    to_phase: str = ""
    extra_ohm: float = 0.0


def plan_events(spec: TownSpec, grid: Grid, points: pd.DataFrame, rng: np.random.Generator) -> list[Event]:
    """The changes in order of time. They fall on the reporting homes among `points`, so that the readings show them."""
    if spec.changes == Changes():
        return []
    when = partial(interval_of_change, rng, spec.intervals)
    homes = points[points["role"] == "customer"].drop_duplicates("meter").set_index("meter")
    homes = homes.join(grid.nodes["feeder"], on="node")
    units = grid.transformers.set_index("transformer")

    def pick(name: str, among: pd.Index, what: str) -> list[str]:
        return pick_count(rng, list(among), getattr(spec.changes, name), f"Changes.{name}", what)

    # Among pole transformers, a three-phase home stays where it is, as the next transformer may have one phase.
    # So does every home of a transformer that is the only one with its kind of secondary.
    alone = ~homes["transformer"].map(units["secondary"].duplicated(keep=False))
    staying = homes[((homes["channel"] != "") & spec.pole_transformers) | alone]
    fixed = grid.nodes["feeder"][grid.channels.query("channel != ''")["node"]] if spec.pole_transformers else []
    mains = set(grid.nodes["feeder"].iloc[grid.nodes_of("main")]) - set(fixed) - grid.tied_feeders
    on_mains = homes[homes["feeder"].isin(mains) & ~alone]
    feeders = on_mains.groupby("feeder")["transformer"].agg(["first", "size"])
    transferred = pick("feeder_transfers", feeders.index[feeders["size"] > 1], "mains with several reporting homes")
    events = [
        Event(
            Change.FEEDER_TRANSFER, name, when(), units["lv_node"][_receiving_transformer(grid, feeders["first"][name])]
        )
        for name in transferred
    ]

    homes = homes[~homes["feeder"].isin(transferred)]
    for meter in pick("phase_moves", homes.index[homes["channel"] == ""], "single-phase homes"):
        to_phase = str(
            rng.choice([phase for phase in phases_like(homes["phase"][meter]) if phase != homes["phase"][meter]])
        )
        events.append(Event(Change.PHASE_MOVE, meter, when(), to_phase=to_phase))

    homes = homes[~homes.index.isin([event.subject for event in events])]
    for meter in pick("transformer_moves", homes.index.drop(staying.index), "homes"):
        to_node = _junction(grid, homes["transformer"][meter], transferred, rng)
        events.append(Event(Change.TRANSFORMER_MOVE, meter, when(), to_node))

    homes = homes[~homes.index.isin([event.subject for event in events])]
    events += [Event(Change.NEW_PV, meter, when()) for meter in pick("new_pv_systems", homes.index, "homes")]
    untied = units[units["tied_with"] == ""]
    events += [Event(Change.TAP_CHANGE, name, when()) for name in pick("tap_changes", untied.index, "transformers")]

    homes = homes[~homes.index.isin([event.subject for event in events])]
    for meter in pick("loosened_joints", homes.index[homes["channel"] == ""], "single-phase homes"):
        events.append(Event(Change.LOOSENED_JOINT, meter, when(), extra_ohm=spec.bad_joint_ohm))

    free = untied.index[untied["phase"] == "ABC"]
    moving = pick("mv_transfers", free, "three-phase transformers")
    events += [Event(Change.MV_TRANSFER, name, when(), _mv_host(grid, name, moving)) for name in moving]
    return sorted(events, key=lambda event: event.interval)


def _receiving_transformer(grid: Grid, former: str) -> str:
    """The nearest transformer with at least half the rating of the `former` one, or else the largest."""
    rated_kva = grid.transformers.set_index("transformer")["rated_kva"]
    others = _neighbours_alike(grid, former)
    return str(others[np.minimum(rated_kva[others].to_numpy(), rated_kva[former] / 2).argmax()])


def _neighbours_alike(grid: Grid, transformer: str) -> Texts:
    """The others with the same kind of secondary, nearest first. A home cannot move to another kind."""
    secondary = grid.transformers.set_index("transformer")["secondary"]
    others = grid.neighbours([transformer])[0]
    return others[secondary[others] == secondary[transformer]]


def _junction(grid: Grid, leaving: str, transferred: list[str], rng: np.random.Generator) -> int:
    """A place on the nearest transformer: on a main that stays with it, or else on its terminals."""
    nodes = grid.nodes[(grid.nodes["transformer"] == _neighbours_alike(grid, leaving)[0])]
    mains = nodes.index[(nodes["kind"] == "main") & ~nodes["feeder"].isin(transferred)]
    return int(rng.choice(mains if len(mains) else nodes.index[nodes["kind"] == "terminals"]))


def _mv_host(grid: Grid, transformer: str, moving: list[str]) -> int:
    """The LV terminals of the nearest transformer that stands on the trunk of another MV feeder, and stays there."""
    units = grid.transformers.set_index("transformer")
    others = units.loc[grid.neighbours([transformer])[0]].drop(moving, errors="ignore")
    hosts = others[(others["mv_feeder"] != units["mv_feeder"][transformer]) & (others["lateral"] == "")]
    if hosts.empty:
        raise InputError(
            f"Changes.mv_transfers leaves no transformer on another MV trunk for {transformer} to join",
            ErrorCode.BAD_OPTION,
        )
    return int(hosts["lv_node"].iloc[0])


def plan_bad_joints(spec: TownSpec, points: pd.DataFrame, spared: list[str], rng: np.random.Generator) -> list[Event]:
    """Joints that are loose from the first interval, at the single-phase homes of `points` that are not `spared`."""
    homes = points.loc[(points["channel"] == "") & ~points["meter"].isin(spared), "meter"]
    meters = pick_count(rng, list(homes), spec.bad_joints, "TownSpec.bad_joints", "single-phase homes")
    return [Event(Change.LOOSENED_JOINT, meter, 0, extra_ohm=spec.bad_joint_ohm) for meter in meters]


def homes_touched(grid: Grid, events: list[Event]) -> list[str]:
    """The meters that the events name, and those on the feeders that they name."""
    subjects = [event.subject for event in events]
    homes = grid.channels.join(grid.nodes["feeder"], on="node")
    return list(homes.loc[homes["meter"].isin(subjects) | homes["feeder"].isin(subjects), "meter"])


def rephase(grid: Grid, phases: Mapping[str, str]) -> Grid:
    """The grid with each of these single-phase meters on its given phase."""
    homes = grid.channels[grid.channels["channel"] == ""].set_index("meter")
    feeding = homes["transformer"].map(grid.transformers.set_index("transformer")["phase"])
    for meter, phase in phases.items():
        if meter not in homes.index:
            raise InputError(
                f"Cannot re-phase {meter!r}: the town has no single-phase home of that name", ErrorCode.NO_MATCH
            )
        offered = phases_like(homes["phase"][meter]) if feeding[meter] == "ABC" else (feeding[meter],)
        if phase not in offered:
            raise InputError(
                f"Cannot put {meter} on phase {phase!r}: its transformer has {', '.join(offered)}", ErrorCode.BAD_OPTION
            )
        grid = apply_event(grid, Event(Change.PHASE_MOVE, meter, 0, to_phase=phase))
    return grid


def list_stages(grid: Grid, events: list[Event]) -> Stages:
    """Apply the events, which are in order of time, and give the grid from each one's interval on."""
    stages = {0: grid}
    for event in events:
        stages[event.interval] = grid = apply_event(grid, event)
    return stages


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
        case Change.NEUTRAL:
            ohms = grid.failing_neutrals | {event.to_node: event.extra_ohm}
            return replace(grid, failing_neutrals={node: ohm for node, ohm in ohms.items() if ohm})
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


def solve_stages(spec: TownSpec, stages: Stages, demand: Demand, supply: Supply, regulators: Regulators) -> Flow:
    """The whole record's flow. Its points are those of the first stage."""
    flows = [
        solve_flow(grid, demand.during(steps), supply.during(steps), regulators)
        for grid, steps in stage_steps(spec, stages)
    ]
    tables = (np.vstack([getattr(flow, name) for flow in flows]) for name in ("voltage_v", "p_kw", "q_kvar"))
    return Flow(flows[0].points, *tables)


def stage_steps(spec: TownSpec, stages: Stages) -> list[tuple[Grid, slice]]:
    """Each stage's grid, with the steps for which it holds."""
    edges = [interval * spec.steps_per_interval for interval in (*stages, spec.intervals)]
    return list(zip(stages.values(), map(slice, edges, edges[1:]), strict=True))


def joints_table(spec: TownSpec, events: list[Event]) -> pd.DataFrame:
    """A row for each joint among the events. `since` is blank for one that was bad from the start."""
    rows = [
        (event.subject, event.extra_ohm, spec.interval_end(event.interval) if event.interval else pd.NaT)
        for event in events
        if event.kind == Change.LOOSENED_JOINT
    ]
    joints = pd.DataFrame(rows, columns=["meter", "extra_ohm", "since"])
    return joints.astype({"extra_ohm": "float64", "since": "datetime64[ns]"}).sort_values("meter", ignore_index=True)
