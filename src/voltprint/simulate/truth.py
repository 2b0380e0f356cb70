"""The tables of answers."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools
from voltprint.data.faults import Kind
from voltprint.simulate.changes.events import Change, Event
from voltprint.simulate.changes.stages import Stages
from voltprint.simulate.conductors import loop_ohm
from voltprint.simulate.grid import conductor_numbers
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
    on_leg = latest["by_leg"] & latest["across"].isin(["1N", "2N"])
    across = latest["across"].mask(on_leg, "12")
    z_ohm = loop_ohm(grid, latest["node"].to_numpy(), conductor_numbers(across, 0), conductor_numbers(across, 1))
    connections = latest.join(grid.nodes["feeder"], on="node").assign(
        loop_r_ohm=z_ohm.real,
        loop_x_ohm=z_ohm.imag,
        changed_at=changed_at,
        **before,
        on_leg=on_leg,
        tied_with=latest["transformer"].map(grid.transformers.set_index("transformer")["tied_with"]),
    )
    return connections[metered].drop(columns=["node", "across", "by_leg"]).reset_index(drop=True)


def truth_table(connections: pd.DataFrame, faults: pd.DataFrame) -> pd.DataFrame:
    """The customers' channels, with their gravest fault. Swapped channels end on each other's phase.

    The two legs of a split-phase meter are one supply, and so one row with a blank channel.
    """
    by_leg = connections.loc[connections["on_leg"], "meter"]
    connections, faults = (
        table.assign(channel=table["channel"].mask(table["meter"].isin(by_leg), "")) for table in (connections, faults)
    )
    customers = connections[connections["role"] == "customer"].drop_duplicates(KEY)
    truth = customers.drop(columns=["role", "on_leg", "tied_with"]).set_index(KEY).assign(fault="")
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
