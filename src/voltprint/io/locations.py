"""Where the records say that each meter or transformer is."""

from collections.abc import Iterator, Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd

from voltprint.data.records import PLANE, Records
from voltprint.data.wording import counted, examples
from voltprint.io.aliases import rank
from voltprint.io.cells import blank_if_missing

AXES = {("longitude", "latitude"): (180, 90), ("x", "y"): (1e9, 1e9)}
"""The pairs of coordinates, the preferred one first, and how far each may be from zero."""


def read_locations(records: Records, notes: list[str]) -> pd.DataFrame | None:
    """``meter`` and one pair of ``AXES``, for each meter that has both; None if no meter has."""
    table = next(coordinates(records.original, records.rows.meter, records.name, notes), None)
    return None if table is None else table.drop_duplicates("meter", ignore_index=True)


def in_one_plane(first: Sequence[pd.DataFrame], second: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """``x`` and ``y`` from each of two inputs' ``coordinates``. If they share no kind, the first gets none.

    Degrees of longitude are shrunk to the length of those of latitude.
    """
    kinds = [{tuple(table.columns[1:]): table.iloc[:, 1:] for table in tables} for tables in (first, second)]
    axes = max(AXES, key=lambda axes: (axes in kinds[1], axes in kinds[0]))
    tables = [own.get(axes, pd.DataFrame(columns=axes, dtype=float)).set_axis(PLANE, axis=1) for own in kinds]
    north = np.concatenate([table.y for table in tables])
    shrink = np.cos(np.radians(north.mean())) if "latitude" in axes and len(north) else 1
    return [table.assign(x=table.x * shrink) for table in tables]


def coordinates(original: pd.DataFrame, ids: pd.Series, name: str, notes: list[str]) -> Iterator[pd.DataFrame]:
    """For each pair of ``AXES`` that a user's table fills, the ``ids`` and that pair in the rows that have both."""
    titles = [str(title) for title in original.columns]
    for axes, limits in AXES.items():
        columns = [_column(titles, axis) for axis in axes]
        if None in columns:
            continue
        cells = [original.iloc[:, column].astype(object).map(_text) for column in columns]
        east, north = map(_numbers, cells)
        # Many systems write 0, 0 for a place that was never surveyed.
        blank = (cells[0] == "") | (cells[1] == "") | ((east == 0) & (north == 0))
        valid = (east.abs() <= limits[0]) & (north.abs() <= limits[1])
        table = pd.DataFrame({ids.name: ids.array, axes[0]: east.to_numpy(), axes[1]: north.to_numpy()})
        if len(wrong := ids[(~blank & ~valid).to_numpy()].unique()):
            notes.append(
                f"{name}: could not use the {' and '.join(axes)} of {counted(len(wrong), str(ids.name))}: "
                f"{examples(wrong)}."
            )
        if (usable := (~blank & valid).to_numpy()).any():
            yield table[usable]


def _column(titles: list[str], axis: str) -> int | None:
    ranked = [(order, position) for position, title in enumerate(titles) if (order := rank(title, axis)) is not None]
    return min(ranked)[1] if ranked else None


def _text(cell: object) -> str:
    text = "" if pd.isna(cell) else normalize("NFKC", str(cell))
    return blank_if_missing(text.replace("\N{MINUS SIGN}", "-").strip())


def _numbers(cells: pd.Series) -> pd.Series:
    """The last point or comma is the decimal mark, as a coordinate is seldom whole and may have three decimals."""
    plain = cells.astype(object).str.replace(r"\s|[.,'](?=.*[.,])", "", regex=True).str.replace(",", ".")
    return pd.to_numeric(plain, errors="coerce").astype(float)
