"""Decide what changes, and when."""

from functools import partial

import numpy as np
import pandas as pd

from voltprint.data.arrays import Texts
from voltprint.data.errors import InputError
from voltprint.simulate.changes.events import Change, Event
from voltprint.simulate.draws import partway, pick_count
from voltprint.simulate.grid import Grid, phases_like
from voltprint.simulate.spec import TownSpec


def plan_events(spec: TownSpec, grid: Grid, points: pd.DataFrame, rng: np.random.Generator) -> list[Event]:
    """The changes in order of time. They fall on the reporting homes among `points`, so that the readings show them."""
    when = partial(partway, rng, spec.intervals)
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
        Event(Change.FEEDER_TRANSFER, name, when(), units["lv_node"][_taker(grid, feeders["first"][name])])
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


def homes_touched(grid: Grid, events: list[Event]) -> list[str]:
    """The meters that the events name, and those on the feeders that they name."""
    subjects = [event.subject for event in events]
    homes = grid.channels.join(grid.nodes["feeder"], on="node")
    return list(homes.loc[homes["meter"].isin(subjects) | homes["feeder"].isin(subjects), "meter"])


def _neighbours_alike(grid: Grid, transformer: str) -> Texts:
    """The others with the same kind of secondary, nearest first. A home cannot move to another kind."""
    secondary = grid.transformers.set_index("transformer")["secondary"]
    others = grid.neighbours([transformer])[0]
    return others[secondary[others] == secondary[transformer]]


def _taker(grid: Grid, giver: str) -> str:
    """The nearest transformer with at least half the giver's rating, or else the largest."""
    rated_kva = grid.transformers.set_index("transformer")["rated_kva"]
    others = _neighbours_alike(grid, giver)
    return str(others[np.minimum(rated_kva[others].to_numpy(), rated_kva[giver] / 2).argmax()])


def _mv_host(grid: Grid, transformer: str, moving: list[str]) -> int:
    """The LV terminals of the nearest transformer that stands on the trunk of another MV feeder, and stays there."""
    units = grid.transformers.set_index("transformer")
    others = units.loc[grid.neighbours([transformer])[0]].drop(moving, errors="ignore")
    hosts = others[(others["mv_feeder"] != units["mv_feeder"][transformer]) & (others["lateral"] == "")]
    if hosts.empty:
        raise InputError(f"Changes.mv_transfers leaves no transformer on another MV trunk for {transformer} to join")
    return int(hosts["lv_node"].iloc[0])


def _junction(grid: Grid, leaving: str, transferred: list[str], rng: np.random.Generator) -> int:
    """A place on the nearest transformer: on a main that stays with it, or else on its terminals."""
    nodes = grid.nodes[(grid.nodes["transformer"] == _neighbours_alike(grid, leaving)[0])]
    mains = nodes.index[(nodes["kind"] == "main") & ~nodes["feeder"].isin(transferred)]
    return int(rng.choice(mains if len(mains) else nodes.index[nodes["kind"] == "terminals"]))
