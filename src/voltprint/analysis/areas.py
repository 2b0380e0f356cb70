"""Split the identified channels by transformer."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from voltprint.data.circuit import Area
from voltprint.data.faults import Kind
from voltprint.data.readings import Readings
from voltprint.data.records import KEY
from voltprint.model.supply import PHASES
from voltprint.topology.findings import Findings


def placed(channels: pd.DataFrame, found: Findings) -> pd.DataFrame:
    """The roster's channels that have a row of readings, each where it was found, or else where it is recorded.

    Adds ``recorded`` (the transformer on record), ``confidence``, ``number`` (the phase, or -1), ``since`` (when it
    came to where it is) and ``left`` (the transformer before that). Heads that cannot be believed are left out.
    """
    table = channels[(channels.row >= 0) & (channels.continued_by == "")].reset_index(drop=True)
    answer = table[KEY].merge(found.assignments, on=KEY, how="left")
    moved = table[KEY].merge(found.changes.drop_duplicates(KEY, keep="last"), on=KEY, how="left")
    swapped = {(f.meter, f.channel): f.first for f in found.faults if f.kind == Kind.SWAPPED}
    answered = answer.transformer.fillna("") != ""
    table = table.assign(
        recorded=table.transformer,
        transformer=answer.transformer.where(answered, table.transformer),
        number=pd.Index(PHASES).get_indexer(answer.phase.where(answered, table.own_phase)),
        confidence=answer.confidence.fillna(0),
        since=[swapped.get((row.meter, row.channel), row.changed_at) for row in moved.itertuples()],
        left=moved.transformer_before.where(moved.transformer_before.notna(), ""),
    )
    doubted = {
        fault.meter for fault in found.faults if fault.kind in (Kind.SWAPPED, Kind.MISPLACED_HEAD, Kind.ROTATED_HEAD)
    }
    return table[(table.role != "head") | ~table.meter.isin(doubted)]


def areas(grid: Readings, table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Area]]:
    """Each transformer's usable customer channels, as rows of ``table`` and as readings."""
    heads = dict(list(table[(table.role == "head") & (table.number >= 0)].groupby("transformer")))
    for name, rows in table[(table.role == "customer") & (table.unusable == "")].groupby("transformer"):
        voltage, power = _series(grid, rows)
        for position in np.flatnonzero(rows.since.notna()):
            earlier = grid.times < rows.since.iloc[position]
            voltage[position, earlier], power[:, position, earlier] = np.nan, 0 * power[:, position, earlier]
        blank = np.full((3, len(grid.times)), np.nan, np.float32)
        meter, channel = rows.meter.to_numpy(object), rows.channel.to_numpy(object)
        area = Area(
            name, meter, channel, rows.number.to_numpy(), voltage, power, blank.copy(), np.stack([blank, blank])
        )
        if name in heads:
            own = heads[name].drop_duplicates("number")
            area.head_v[own.number], area.head_va[:, own.number] = _series(grid, own)
        yield rows, area


def _series(grid: Readings, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    own = grid.take(rows.row.to_numpy())
    absent = np.full_like(own.voltage, np.nan)
    return own.voltage, 1e3 * np.stack([absent if power is None else power for power in (own.p_kw, own.q_kvar)])
