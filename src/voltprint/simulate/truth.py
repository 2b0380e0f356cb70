"""The tables of answers."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools
from voltprint.data.faults import Kind
from voltprint.simulate.changes.events import LOOP, Change, Event
from voltprint.simulate.changes.stages import Stages
from voltprint.simulate.conductors import loop_spacing_x_ohm
from voltprint.simulate.grid import phase_numbers
from voltprint.simulate.power_flow import list_points
from voltprint.simulate.spec import TownSpec

KEY = ["meter", "channel"]
PLACE = ["transformer", "phase"]


def trace_connections(spec: TownSpec, stages: Stages, metered: Bools) -> pd.DataFrame:
    """Each metered point's latest connection, heads included, and if it moved, when and from where."""
    first = latest = list_points(stages[0])
    changed_at = pd.Series(pd.NaT, first.index, "datetime64[ns]")
    for interval, grid in stages.items():
        earlier, latest = latest, list_points(grid)
        changed_at[(earlier[PLACE] != latest[PLACE]).any(axis=1)] = spec.interval_end(interval)
    before = {f"{name}_before": first[name].where(changed_at.notna(), "") for name in PLACE}
    connections = latest.join(grid.nodes[["feeder", *LOOP]], on="node").assign(changed_at=changed_at, **before)
    connections["loop_x_ohm"] += loop_spacing_x_ohm(grid, latest["node"].to_numpy(), phase_numbers(latest["phase"]))
    return connections[metered].drop(columns="node").reset_index(drop=True)


def truth_table(connections: pd.DataFrame, faults: pd.DataFrame) -> pd.DataFrame:
    """The customers' channels, with their gravest fault. Swapped channels end on each other's phase."""
    truth = connections[connections["role"] == "customer"].drop(columns="role").set_index(KEY).assign(fault="")
    for kind in reversed(Kind):
        truth.loc[truth.index.isin(faults[faults["kind"] == kind].set_index(KEY).index), "fault"] = kind.value
    for _, swap in faults[faults["kind"] == Kind.SWAPPED].groupby("meter"):
        pair = truth.index.isin(swap.set_index(KEY).index)
        truth.loc[pair, [f"{name}_before" for name in PLACE]] = truth.loc[pair, PLACE].to_numpy()
        truth.loc[pair, "phase"] = truth.loc[pair, "phase"].to_numpy()[::-1]
        truth.loc[pair, "changed_at"] = swap["first"].iloc[0]
    return truth.reset_index()


def transformer_truth_table(spec: TownSpec, stages: Stages, events: list[Event]) -> pd.DataFrame:
    """Each transformer's latest MV feeder, and if it was transferred, when and from where."""
    first, last = stages[0].transformers, stages[max(stages)].transformers
    transfers = changes_table(spec, [event for event in events if event.kind == Change.MV_TRANSFER])
    changed_at = transfers.set_index("subject")["changed_at"].reindex(first["transformer"]).to_numpy()
    return last[["transformer", "mv_feeder"]].assign(
        changed_at=changed_at,
        mv_feeder_before=first["mv_feeder"].where(~np.isnat(changed_at), ""),
        tied_with=last["tied_with"],
    )


def changes_table(spec: TownSpec, events: list[Event]) -> pd.DataFrame:
    rows = [(event.kind.value, event.subject, spec.interval_end(event.interval)) for event in events]
    return pd.DataFrame(rows, columns=["kind", "subject", "changed_at"]).astype({"changed_at": "datetime64[ns]"})
