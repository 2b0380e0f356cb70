"""The report and the notebook view of an identification."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from voltprint.data.pictures import MOST_BYTES
from voltprint.data.spelling import UNNAMED_PHASE
from voltprint.data.statuses import STATUSES, count_statuses
from voltprint.report.columns import by_column
from voltprint.report.pages import render

MOST_URGENT_FIRST = ("corrected", "uncertain", "filled", "unknown", "confirmed")
NOTEBOOK_ROWS = 10
MOST_ROWS = 60_000
"""In the page's table, the most urgent first."""
MOST_TRANSFORMERS = 2000
"""In the page, those with most corrected and uncertain channels first."""
MOST_MOVES = 5000
FEEDER_COLUMNS = ["transformer", "status", "recorded_mv_feeder", "mv_feeder", "confidence", "evidence"]


@dataclass(frozen=True)
class IdentificationView:
    tables: dict[str, pd.DataFrame]
    """Under the names of their CSV files."""
    pictures: pd.DataFrame
    locations: pd.DataFrame | None
    notes: list[str]
    run: dict[str, Any]
    phases: tuple[str, ...]
    """The user's word for each of the ``CONNECTIONS``."""


def report(view: IdentificationView) -> str:
    """One page that needs no other file and no network."""
    return render("identification.html", **contents(view))


def contents(view: IdentificationView) -> dict[str, Any]:
    """What the page's template shows."""
    assignments, quality, changes = (view.tables[name] for name in ("assignments", "quality", "changes"))
    rows, tallies = _by_urgency(assignments).head(MOST_ROWS), _by_transformer(assignments, view.phases)
    units, found = view.tables["transformers"], set(assignments.phase) - {""}
    left_out = view.pictures.kind[view.pictures.drawing == ""]
    return {
        "counts": count_statuses(assignments),
        "meanings": STATUSES,
        "meters": assignments.meter.nunique(),
        "transformer_count": len(tallies),
        "transformers": list(tallies.head(MOST_TRANSFORMERS).itertuples(name=None)),
        "phases": view.phases,
        "in_use": [k for k in range(len(view.phases)) if tallies[k].any()],
        "phases_found": [*(own for own in view.phases if own in found), *sorted(found - {*view.phases})],
        "transferred": int(units.status.isin(["corrected", "filled"]).sum()),
        "feeders": _by_urgency(units[units.status != "unknown"])[FEEDER_COLUMNS],
        "ties": units.loc[units.tied_with != "", ["transformer", "tied_with", "customers"]],
        "rows": by_column(rows),
        "row_count": len(rows),
        "moves": by_column(changes.tail(MOST_MOVES).astype({"changed_at": str})),
        "pictures": {kind: _drawings(view.pictures[view.pictures.kind == kind]) for kind in MOST_BYTES},
        "left_out": {kind: int((left_out == kind).sum()) for kind in MOST_BYTES},
        "places": _places(view.locations, rows),
        "visits": view.tables["field_checks"],
        "changes": changes,
        "faulty": quality.meter[quality.meter != ""].nunique(),
        "faults": quality.groupby("fault", sort=False, as_index=False).agg(
            channels=("meter", "size"), for_example=("meter", "first"), what_was_done=("action", "first")
        ),
        "notes": view.notes,
        "run": view.run,
    }


def notebook_view(assignments: pd.DataFrame, notes: list[str]) -> str:
    """The counts, the notes and the rows that most need attention."""
    return render(
        "notebook.html",
        counts=count_statuses(assignments),
        notes=notes,
        table=_by_urgency(assignments).head(NOTEBOOK_ROWS).to_html(index=False, na_rep="", border=0),
    )


def _by_urgency(assignments: pd.DataFrame) -> pd.DataFrame:
    return assignments.sort_values("status", key=lambda status: status.map(MOST_URGENT_FIRST.index), kind="stable")


def _by_transformer(assignments: pd.DataFrame, phases: tuple[str, ...]) -> pd.DataFrame:
    """Each one's channels on each phase and pair, and in all; then its corrected and uncertain ones, for the order."""
    placed = assignments[assignments.transformer != ""]
    marks = [
        *(placed.phase.isin([own, UNNAMED_PHASE + own]) for own in phases),
        placed.transformer != "",
        *(placed.status == own for own in MOST_URGENT_FIRST[:2]),
    ]
    tallies = pd.DataFrame(dict(enumerate(marks))).groupby(placed.transformer).sum()
    return tallies.loc[tallies.iloc[:, -2:].sum(axis=1).sort_values(ascending=False, kind="stable").index]


def _drawings(pictures: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {"key": [row.meter, row.channel] if row.meter else [row.transformer], **json.loads(row.drawing)}
        for row in pictures[pictures.drawing != ""].itertuples()
    ]


def _places(locations: pd.DataFrame | None, rows: pd.DataFrame) -> dict[str, Any] | None:
    """The coordinates of the page's rows, in their order; None if none has any."""
    if locations is None or not rows.meter.isin(locations.meter).any():
        return None
    degrees = "latitude" in locations
    points = locations.set_index("meter").reindex(rows.meter).set_axis(["x", "y"], axis=1).round(6)
    return {"degrees": degrees, "points": by_column(points)}
