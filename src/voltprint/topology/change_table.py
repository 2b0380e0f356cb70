"""Tell the moves that the method found as changes of connection, or as faults of a meter."""

import numpy as np
import pandas as pd

from voltprint.data.faults import Fault, Kind
from voltprint.data.spelling import Spelling
from voltprint.model.supply import Supplies
from voltprint.topology.assignments import Names
from voltprint.topology.inference import Inference

COLUMNS = ["meter", "channel", "changed_at", "transformer_before", "phase_before", "transformer_after", "phase_after"]
TOGETHER = pd.Timedelta(hours=12)
"""Three or more meters that go between the same two transformers within this time are a feeder's transfer."""


def changes(
    usable: pd.DataFrame, names: Names, inference: Inference, spelling: Spelling
) -> tuple[pd.DataFrame, list[Fault]]:
    """The rows of ``changes.csv``; and the swapped channels and doubted heads, which belong in ``quality.csv``."""
    moves = inference.moves
    moved = np.array([move.row for move in moves], int)
    rows = usable.iloc[moved].reset_index(drop=True)
    table = rows[["meter", "channel"]].assign(
        changed_at=pd.Series([move.at for move in moves], dtype=None if moves else object)
    )
    for side in ("before", "after"):
        transformer, phase = np.array([getattr(move, side) for move in moves], int).reshape(-1, 2).T
        table[f"transformer_{side}"], table[f"phase_{side}"] = (
            names(transformer),
            inference.connections(Supplies(transformer, phase), moved),
        )
    stayed = table.transformer_before == table.transformer_after
    swapped = (rows.role == "head") | (stayed & table.duplicated(["meter", "changed_at"], keep=False))
    faults = [
        Fault(row.meter, row.channel, Kind.SWAPPED, row.changed_at, None, 0, _swap(row.phase_before, row.phase_after))
        for row in spelling.table(table[swapped]).assign(channel=table.channel[swapped]).itertuples()
    ]
    faults += _doubted_heads(usable, inference)
    table = table[~swapped].sort_values(["changed_at", "meter", "channel"], ignore_index=True)
    return table[COLUMNS].assign(kind=[_kind(table, row) for row in table.itertuples()]).astype({"kind": str}), faults


def _doubted_heads(usable: pd.DataFrame, inference: Inference) -> list[Fault]:
    known, found = inference.known, inference.supplies
    moved = np.isin(np.arange(len(usable)), [move.row for move in inference.moves])
    misplaced = known.head & ~moved & (found.transformer != known.transformer)
    rotated = known.head & ~moved & ~misplaced & ~known.agrees_with(found)
    kinds = {
        Kind.MISPLACED_HEAD: (
            misplaced,
            "Its readings go with another transformer's customers, so it was not used to name a transformer.",
        ),
        Kind.ROTATED_HEAD: (
            rotated,
            "Its readings go with the customers of another phase, so it was not used to name a phase.",
        ),
    }
    return [
        Fault(row.meter, row.channel, kind, None, None, 0, action)
        for kind, (rows, action) in kinds.items()
        for row in usable[rows].itertuples()
    ]


def _swap(before: str, after: str) -> str:
    return f"It went from phase {before} to {after}; the two periods were judged apart."


def _kind(table: pd.DataFrame, row: tuple) -> str:
    _, _, _, at, before, _, after, _ = row
    if before == after:
        return "phase"
    alike = (table.transformer_before == before) & (table.transformer_after == after)
    return (
        "feeder transfer"
        if table.meter[alike & ((table.changed_at - at).abs() < TOGETHER)].nunique() >= 3
        else "transformer"
    )
