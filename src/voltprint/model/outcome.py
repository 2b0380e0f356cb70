"""What a run, or one part of it, found: tables that can be put end to end."""

import base64
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from voltprint.model.faults import RANK
from voltprint.model.network import Network
from voltprint.model.notes import Note, counted
from voltprint.numerics.arrays import Floats

STATUSES = {
    "confirmed": "The data agree with the record.",
    "corrected": "The data contradict the record.",
    "filled": "The data supply what the record left blank.",
    "uncertain": "A best guess that needs a field check.",
    "unknown": "No usable readings.",
}


def count_statuses(assignments: pd.DataFrame) -> dict[str, int]:
    """How many channels have each status."""
    return {status: int((assignments.status == status).sum()) for status in STATUSES}


FAILING_NEUTRAL = "failing neutral"
ALARM_COLUMNS = [
    *("alarm", "transformer", "cause", "meter_count", "since", "last_seen", "lowest_v", "highest_v"),
    *("action", "evidence", "meters"),
]


def alarm_table() -> pd.DataFrame:
    """``alarms.csv`` with no rows."""
    return pd.DataFrame(columns=ALARM_COLUMNS)


def headlines(alarms: pd.DataFrame) -> list[str]:
    """For each alarm, a sentence that says what, where and since when."""
    return [
        f"{row['alarm'].capitalize()}{f' on {name}' if (name := row['transformer']) else ''} ({row['cause']}): "
        f"{counted(row['meter_count'], 'meter')} at {row['lowest_v']:.0f} to {row['highest_v']:.0f} V "
        f"since {row['since']:%Y-%m-%d %H:%M}."
        for row in alarms.to_dict("records")
    ]


def foremost(alarms: pd.DataFrame, most: int) -> pd.DataFrame:
    """Every failing neutral, and then the gravest other alarms until there are so many."""
    return alarms.head(max(int((alarms.alarm == FAILING_NEUTRAL).sum()), most))


MOST_BYTES = {"evidence": 4_000_000, "similarity": 2_500_000, "learning": 1_500_000}
"""Of each kind of picture in one report."""
PART_SHARE = 0.1
"""How much of that one part of a large run may fill."""
STEPS = 127
"""A packed value is a signed byte from ``-STEPS`` to ``STEPS``, or one below that if it is missing."""


class Picture(NamedTuple):
    """One drawing of the report, for a channel or for a transformer."""

    kind: str
    meter: str
    channel: str
    transformer: str
    urgency: float
    """The most urgent are kept when there is no room for all."""
    drawing: dict[str, Any]
    """Fit for JSON. A phase is an index into ``CONNECTIONS``, as only the report knows the user's words."""


def picture_table(pictures: Iterable[Picture] = ()) -> pd.DataFrame:
    """The pictures, with each drawing as JSON text."""
    rows = [(*picture[:-1], json.dumps(picture.drawing, separators=(",", ":"))) for picture in pictures]
    return pd.DataFrame(rows, columns=Picture._fields).astype(dict.fromkeys(Picture._fields, str) | {"urgency": float})


def capped(table: pd.DataFrame, share: float = 1) -> pd.DataFrame:
    """Most urgent first. A picture for which there is no room keeps its row, with a blank drawing."""
    table = table.sort_values("urgency", ascending=False, kind="stable", ignore_index=True)
    fits = table.drawing.str.len().groupby(table.kind).cumsum() <= share * table.kind.map(MOST_BYTES).astype(float)
    return table.assign(drawing=table.drawing.where(fits, ""))


def packed(values: Floats) -> str:
    """Values from -1 to 1, or NaN, as one byte each in Base64."""
    steps = np.rint(np.clip(values, -1, 1) * STEPS)
    return base64.b64encode(np.where(np.isnan(steps), -STEPS - 1, steps).astype(np.int8).tobytes()).decode()


ORDER = {
    "assignments": ["meter", "channel"],
    "changes": ["changed_at", "meter", "channel"],
    "quality": ["fault", "meter", "channel"],
    "field_checks": ["expected_errors"],
    "pictures": ["meter", "channel", "transformer"],
}
"""Any other table is by transformer."""
MOST_NOTES = 40


class Period(TypedDict):
    """The first and last reading as ISO times, and the interval between readings."""

    start: str
    end: str
    interval_minutes: float


@dataclass(frozen=True)
class Outcome:
    """What one part of a run found, or all its parts together."""

    tables: dict[str, pd.DataFrame]
    """With phases and channels not yet in the user's spelling, except in sentences."""
    notes: list[Note]
    period: Period | None = None
    """None for a part that failed."""
    channel_names: dict[str, str] = field(default_factory=dict)
    network: Network = field(default_factory=Network)
    """The cables that were reconstructed."""


def merged(parts: Sequence[Outcome]) -> Outcome:
    """The parts' tables end to end and in order, with their notes, over the period that they cover together."""
    tables = {}
    for name in dict.fromkeys(name for part in parts for name in part.tables):
        own = [part.tables[name] for part in parts if name in part.tables]
        filled = [table for table in own if len(table)] or own[:1]
        if name == "quality":  # A part whose faults all hold throughout has no times, and so no type for them.
            filled = [table.dropna(axis=1, how="all") if len(table) else table for table in filled]
        table = pd.concat(filled, ignore_index=True)
        table = table.reindex(columns=own[0].columns) if name == "quality" else table
        table = table.drop_duplicates(["meter", "channel", "fault", "first"]) if name == "quality" else table
        tables[name] = table.sort_values(ORDER.get(name, ["transformer"]), key=_rank, kind="stable", ignore_index=True)
    if "pictures" in tables:
        tables["pictures"] = capped(tables["pictures"])
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [
            Note(f"The other parts have {counted(len(notes) - MOST_NOTES, 'more note')}.", notes[MOST_NOTES].code)
        ]
    periods = [part.period for part in parts if part.period]
    starts, ends = [own["start"] for own in periods], [own["end"] for own in periods]
    return Outcome(
        tables,
        notes,
        {**periods[0], "start": min(starts), "end": max(ends)} if periods else None,
        next((part.channel_names for part in parts if part.channel_names), {}),
        Network.joined(part.network for part in parts),
    )


def _rank(column: pd.Series) -> pd.Series:
    if column.name == "fault":
        return column.map(RANK)
    return -column if column.name == "expected_errors" else column
