"""The reports of an identification and of a reconstruction, and their notebook view."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from voltprint.model.notes import Note
from voltprint.model.outcome import FAILING_NEUTRAL, MOST_BYTES, STATUSES, count_statuses, foremost, headlines
from voltprint.model.supply import THREE_PHASE, UNNAMED_PHASE
from voltprint.report.pages import by_column, render, title_of

MOST_URGENT_FIRST = ("corrected", "uncertain", "filled", "unknown", "confirmed")
NOTEBOOK_ROWS = 10
MOST_ALARMS = 3
"""Spelled out at the top. Every failing neutral is, however many there are."""
MOST_ROWS = 60_000
"""In the page's table, the most urgent first."""
MOST_TRANSFORMERS = 2000
"""In the page, those with most corrected and uncertain channels first."""
MOST_MOVES = 5000
FEEDER_COLUMNS = ["transformer", "status", "recorded_mv_feeder", "mv_feeder", "confidence", "evidence"]


@dataclass(frozen=True)
class IdentificationView:
    """What the report of an identification is made from."""

    tables: dict[str, pd.DataFrame]
    """Under the names of their CSV files."""
    pictures: pd.DataFrame
    locations: pd.DataFrame | None
    notes: list[Note]
    run: dict[str, Any]
    phases: tuple[str, ...]
    """The user's word for each of the ``CONNECTIONS``."""


def identification_report(view: IdentificationView) -> str:
    """One page that needs no other file and no network."""
    return render("identification.html", **contents(view))


def contents(view: IdentificationView) -> dict[str, Any]:
    """What the page's template shows."""
    assignments, quality, changes = (view.tables[name] for name in ("assignments", "quality", "changes"))
    rows, tallies = _by_urgency(assignments).head(MOST_ROWS), _by_transformer(assignments, view.phases)
    units, found = view.tables["transformers"], set(assignments.phase) - {""}
    left_out = view.pictures.kind[view.pictures.drawing == ""]
    return {
        **_alarms(view.tables["alarms"]),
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


def notebook_view(assignments: pd.DataFrame, notes: list[Note], alarms: pd.DataFrame) -> str:
    """The alarms, the counts, the notes and the rows that most need attention."""
    return render(
        "notebook.html",
        **_alarms(alarms),
        counts=count_statuses(assignments),
        notes=notes,
        table=_by_urgency(assignments).head(NOTEBOOK_ROWS).to_html(index=False, na_rep="", border=0),
    )


def _alarms(alarms: pd.DataFrame) -> dict[str, Any]:
    """The foremost alarms, each with its headline; and a table of the others."""
    first = foremost(alarms, MOST_ALARMS)
    return {
        "first_alarms": first.assign(headline=headlines(first), danger=first.alarm == FAILING_NEUTRAL).to_dict(
            "records"
        ),
        "other_alarms": alarms[len(first) :].drop(columns=["evidence", "meters"]),
    }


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


MOST_SEGMENTS = 30_000
"""In the page, those of the transformers with the highest losses first."""


def reconstruction_report(view: IdentificationView) -> str:
    """One page that needs no other file and no network."""
    tables, page = view.tables, contents(view)
    losses = tables["losses"].sort_values("technical_loss_kwh", ascending=False)
    ties = _ties(pd.concat([tables[name][["transformer", "tied_with"]] for name in ("losses", "segments")]))
    listed = [ties.get(name, [name])[0] for name, *_ in page["transformers"]]
    sizes = tables["segments"].transformer.value_counts()
    in_order = sizes.reindex(losses.transformer[losses.transformer.isin(listed)]).dropna()
    drawn = in_order.index[in_order.cumsum() <= MOST_SEGMENTS]
    single_phase = tables["assignments"].drop_duplicates("meter", keep=False).set_index("meter").phase
    single_phase = single_phase[single_phase != THREE_PHASE]
    segments = _of(tables["segments"], drawn).drop(columns=["x_ohm", "tied_with"])
    shown = {name: _of(tables[name], listed) for name in ("losses", "loading", "rephasing")}
    return render(
        "reconstruction.html",
        **page,
        cables={
            "segments": by_column(segments.assign(phase=segments.meter.map(single_phase).fillna(""))),
            **{name: by_column(table) for name, table in shown.items()},
            "ties": ties,
            "titles": {name: [(column, title_of(column)) for column in table][1:] for name, table in shown.items()},
        },
        trees_left_out=len(sizes) - len(drawn),
        losses=_without_blank_ties(losses),
        tied=bool(ties),
        alarms=losses[losses.alarm != ""],
        joints=tables["joints"][["meter", "channel", "transformer", "reason"]],
        plans=_without_blank_ties(tables["rephasing"].drop_duplicates("transformer")),
        rephased=len(tables["rephasing"]),
        limits=tables["impedances"].note[lambda note: note != ""].value_counts().to_dict(),
    )


def _ties(table: pd.DataFrame) -> dict[str, list[str]]:
    """For each tied transformer, all in its group. The tables hold the group under the first."""
    rows = table[table.tied_with != ""].drop_duplicates()
    groups = [[first, *others.split(", ")] for first, others in rows.itertuples(index=False)]
    return {name: group for group in groups for name in group}


def _without_blank_ties(table: pd.DataFrame) -> pd.DataFrame:
    """With ``tied_with`` beside the transformer, or left out if it says nothing."""
    rest = table.drop(columns="tied_with")
    if (table.tied_with != "").any():
        rest.insert(1, "tied_with", table.tied_with)
    return rest


def _of(table: pd.DataFrame, transformers: pd.Index | list[str]) -> pd.DataFrame:
    return table[table.transformer.isin(transformers)]
