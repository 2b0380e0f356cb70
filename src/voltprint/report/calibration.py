"""The report of a calibration, and its notebook view."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from voltprint.model.notes import Note
from voltprint.numerics.arrays import Floats, Ints, median
from voltprint.report.pages import by_column, render

MOST_POINTS = 1500
"""For each chart; more would not show."""
MOST_VALUES = 300_000
WILD = 0.05
"""A reading this far from the calibrated voltage is a spike or an outage."""


@dataclass(frozen=True)
class CalibrationView:
    """What the report of a calibration is made from."""

    parameters: pd.DataFrame
    suspects: pd.DataFrame
    taps: pd.DataFrame
    misfits: pd.DataFrame
    regimes: pd.DataFrame
    times: pd.DatetimeIndex
    meters: list[str]
    measured_v: Floats
    """Of shape (meters, times), like the next two."""
    before_v: Floats
    """By the books."""
    after_v: Floats
    regime_points: Floats | None
    """Each time in two principal components."""
    regime_of: Ints | None
    notes: list[Note]
    run: dict[str, Any]


def errors_percent(view: CalibrationView) -> tuple[Floats, Floats]:
    """Modelled less measured voltage, by the books and as calibrated; NaN where the reading is missing or wild."""
    measured = np.where(np.abs(view.measured_v - view.after_v) < WILD * view.after_v, view.measured_v, np.nan)
    return 100 * (view.before_v / measured - 1), 100 * (view.after_v / measured - 1)


def calibration_report(view: CalibrationView) -> str:
    """One page that needs no other file and no network."""
    before, after = errors_percent(view)
    compared = ~np.isnan(before + after)
    shown = slice(-min(MOST_POINTS, MOST_VALUES // max(len(view.meters), 1)), None)
    worst_first = np.argsort(-np.nan_to_num(median(np.abs(before), 1)))
    series = {"measured": np.where(compared, view.measured_v, np.nan), "before": view.before_v, "after": view.after_v}
    charts = {
        "times": list(view.times[shown].strftime("%Y-%m-%d %H:%M")),
        "meters": [
            {"name": view.meters[row]} | {name: _listed(volts[row, shown], 1) for name, volts in series.items()}
            for row in worst_first
        ],
        "errors": {"before": _histogram(before[compared]), "after": _histogram(after[compared])},
        "parameters": _intervals(view.parameters),
        "regimes": _regimes(view),
    }
    return render(
        "calibration.html",
        view=view,
        charts=charts,
        rows=by_column(view.parameters),
        error=[np.abs(errors[compared]).mean() for errors in (before, after)] if compared.any() else None,
        counts={status: int((view.parameters.status == status).sum()) for status in ("identified", "weak", "booked")},
    )


def _listed(values: Floats, digits: int) -> list[float | None]:
    return [None if np.isnan(value) else value for value in np.round(values.astype(float), digits).tolist()]


def _histogram(errors: Floats) -> dict[str, list[float | None]]:
    reach = np.quantile(np.abs(errors), 0.995) if len(errors) else 1
    counts, edges = np.histogram(errors, 60, (-reach, reach))
    return {"x": _listed((edges[1:] + edges[:-1]) / 2, 5), "y": _listed(100 * counts / max(len(errors), 1), 3)}


def _intervals(parameters: pd.DataFrame) -> list[tuple[str, dict[str, list[Any]]]]:
    """For each kind of parameter, its estimates and intervals in percent of the booked value."""
    transformers = parameters.element[parameters.parameter == "tap_percent"]
    rows = parameters[(parameters.parameter != "tap_percent") & (parameters.booked > 0)]
    kind = (
        rows.element.isin(transformers).map({True: "Transformer ", False: "Line "}) + rows.parameter.str[0].str.upper()
    )
    relative = rows.assign(**{name: (100 * rows[name] / rows.booked).round(2) for name in ("estimate", "low", "high")})
    columns = ["element", "estimate", "low", "high", "status"]
    return [(name, part[columns].to_dict("list")) for name, part in relative.groupby(kind, sort=False)]


def _regimes(view: CalibrationView) -> list[dict[str, list[float | None]]]:
    if view.regime_points is None or view.regime_of is None:
        return []
    chosen = np.random.default_rng(0).permutation(len(view.regime_of))[:MOST_POINTS]
    points, regime = view.regime_points[chosen], view.regime_of[chosen]
    return [
        {"x": _listed(points[regime == number, 0], 3), "y": _listed(points[regime == number, 1], 3)}
        for number in range(regime.max() + 1)
    ]


def notebook_view(result: object, table: pd.DataFrame, notes: list[Note]) -> str:
    """The result's one-line summary, the table's first rows, and the notes."""
    with pd.option_context("display.max_colwidth", None):
        rows = table.head(10).to_html(index=False)
    return f"<p>{escape(repr(result)[1:-1])}</p>{rows}" + "".join(f"<p>Note: {escape(note)}</p>" for note in notes)
