"""Read what is on record about each transformer, and where it and the meters are."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from voltprint.io.records import place_names, read_phases, stated_count
from voltprint.io.tables.cells import blank_if_missing, numbers, refuse, texts
from voltprint.io.tables.sources import Source, load
from voltprint.io.tables.table import Layout, Table, given_name
from voltprint.io.tables.titles import UNIT_WORDS, UNITS, rank
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.records import PLANE, SINGLE_PHASE, UNKNOWN_TRANSFORMER, UPSTREAM, Records
from voltprint.model.supply import THREE_PHASE
from voltprint.numerics.arrays import Floats, Texts
from voltprint.preprocess.ids import as_recorded, commonest_spellings

AXES = {("longitude", "latitude"): (180, 90), ("x", "y"): (1e9, 1e9)}
"""The pairs of coordinates, the preferred one first, and how far each may be from zero."""


LAYOUT = Layout(required=("transformer",), optional=(*UPSTREAM, "feeder", "kva", "phases"), keeps_all=True)
RATING_UNIT = re.compile(r"\s*([km]va)", re.IGNORECASE)
COUNTS = {1: SINGLE_PHASE, 2: "", 3: THREE_PHASE}
"""Two phases may be one transformer between them, or a bank of two."""


def with_transformer_records(
    records: Records, source: Source | None, notes: list[Note], columns: Mapping[str, str]
) -> Records:
    """Add to the meters' records what is known of each transformer, and where everything is.

    Where the table gives no feeder or substation, a transformer has the one that most of its meters have.

    Args:
        records: The meters' records.
        source: The table of transformers, if there is one.
        notes: Receives the names that were joined or unmatched, and the coordinates that could not be used.
        columns: The user's names for unusual titles, from ``--column``.

    Returns:
        The records with their ``transformers``, rated in kVA, and their ``places``.

    Raises:
        InputError: The table holds only names, shares no transformer with the records, has a rating or phase that
            cannot be read, or contradicts itself.
    """
    # The meters' unusable coordinates are noted by read_locations, so not here too.
    places = list(_coordinates(records.original, records.rows.meter, records.name, []))
    if source is None:
        meters, _ = _in_one_spelling(records.rows, records.rows[:0], notes)
        transformers, (place, _) = _from_meters(meters), _in_one_plane(places, [])
    else:
        table = load(source, "transformer records", replace(LAYOUT, columns=columns), notes)
        meters, rows = _in_one_spelling(records.rows, _rows(table, records, notes, columns), notes)
        place, site = _in_one_plane(places, _sites(table, rows.transformer, notes))
        if places and place.empty:
            notes.append(
                Note(
                    f"{table.name}: its coordinates are of another kind than those of {records.name}, so did not use "
                    "distances; give latitude and longitude in both, or x and y in both.",
                    NoteCode.NOT_USED,
                )
            )
        transformers = _one_each(table, rows.join(site)).combine_first(_from_meters(meters))
    place = place.set_axis(pd.Index(meters.meter.array[place.index], dtype=str, name="meter"))
    place = place[~place.index.duplicated()].sort_index()
    return replace(records, rows=meters, transformers=_complete(transformers), places=place)


def read_locations(records: Records, notes: list[Note]) -> pd.DataFrame | None:
    """Read where each meter is, for the map. Coordinates that cannot be used go into ``notes``.

    Returns:
        ``meter`` with ``longitude`` and ``latitude`` in degrees, or else with ``x`` and ``y`` in the user's unit. None
            if no meter has both of a pair.
    """
    table = next(_coordinates(records.original, records.rows.meter, records.name, notes), None)
    return None if table is None else table.drop_duplicates("meter", ignore_index=True)


def _rows(table: Table, records: Records, notes: list[Note], columns: Mapping[str, str]) -> pd.DataFrame:
    """The table's cells, NaN where blank, with the transformers as the meters' records spell them."""
    names = texts(table, "transformer").map(blank_if_missing)
    feeder = "mv_feeder" if "mv_feeder" in table.positions else "feeder"
    rows = pd.DataFrame(
        {
            "mv_feeder": place_names(table, feeder).rows(),
            "substation": place_names(table, "substation").rows(),
            "kva": _ratings(table, columns),
            "phases": _phases(table, notes),
        }
    )
    rows = rows.mask(rows == "")
    refuse(table, "transformer", names, (names.rows() == "") & rows.notna().any(axis=1).to_numpy(), "")
    if not (listed := set(names.rows()) - {""}):
        raise InputError(f"{table.name}: has a header but no transformers", ErrorCode.NOT_ENOUGH_DATA)
    recorded = set(records.rows.transformer.unique()) - {""}
    spelt = as_recorded(listed, recorded)
    if recorded:
        _compare(table.name, set(spelt.values()), records.name, recorded, notes)
    return rows.assign(transformer=pd.Series(names.map(lambda name: spelt.get(name, "")).rows(), dtype=str))


def _compare(name: str, listed: set[str], other: str, recorded: set[str], notes: list[Note]) -> None:
    if not listed & recorded:
        raise InputError(
            f"{name}: none of its transformers ({examples(sorted(listed), 1)}) is in {other} "
            f"({examples(sorted(recorded), 1)}); if another column holds those names, "
            "name it with --column TITLE=transformer",
            ErrorCode.NO_MATCH,
        )
    if extra := sorted(listed - recorded):
        notes.append(
            Note(
                f"{name}: no meter is recorded on {counted(len(extra), 'transformer')}: {examples(extra)}.",
                NoteCode.UNMATCHED,
            )
        )
    if missing := sorted(recorded - listed):
        notes.append(
            Note(
                f"{name}: has no row for {counted(len(missing), 'recorded transformer')}: {examples(missing)}.",
                NoteCode.UNMATCHED,
            )
        )


def _ratings(table: Table, columns: Mapping[str, str]) -> Floats:
    """In kVA, from the unit in the cell or else in the title. Zero stands for an unknown rating."""
    cells, title = texts(table, "kva"), str(table.whole()[1].get("kva", ""))
    stated = RATING_UNIT.search(title) or RATING_UNIT.search(given_name(title, columns) or "")
    units = [found[1] if (found := RATING_UNIT.search(text) or stated) else "kva" for text in cells.values]
    size = np.array([UNITS[UNIT_WORDS[unit.lower()]][2] for unit in units])[cells.codes]
    if "kva" not in table.positions or any(map(RATING_UNIT.search, cells.values)):
        bare = cells.map(lambda text: RATING_UNIT.sub("", text, 1))
        table = replace(table, data=pa.table({"kva": pa.array(bare.rows(), pa.string())}))
    kva = numbers(table, "kva", "float64") * size
    refuse(table, "kva", cells, kva < 0, "is below zero")
    return np.where(kva > 0, kva, np.nan)


def _phases(table: Table, notes: list[Note]) -> Texts:
    """A bare 1, 2 or 3 counts the phases, unless others such as 12 or 123 show that digits name them."""
    cells = texts(table, "phases").map(lambda text: text.removesuffix(".0"))
    naming = any(re.fullmatch(r"[123](\W*[123])+", text) for text in cells.values)
    bare = {} if naming else {str(count): count for count in COUNTS}
    count = {text: bare.get(text) or stated_count(text) for text in cells.values}
    named, _ = read_phases(table, "phases", cells.map(lambda text: "" if count[text] else text), notes)
    return np.where(named.rows() != "", named.rows(), cells.map(lambda text: COUNTS.get(count[text], "")).rows())


def _one_each(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each transformer. Its rows may fill each other's blanks, but may not differ."""
    rows = rows[rows.transformer != ""]
    groups = rows.groupby("transformer")
    first = groups.transform("first")
    differs = rows[first.columns].notna() & (rows[first.columns] != first)
    if differs.any(axis=None):
        row = differs.any(axis=1).idxmax()
        column = "position" if (column := differs.loc[row].idxmax()) in PLANE else column
        raise table.error(
            row,
            f"transformer {examples([rows.transformer[row]])} is listed again with a different {column}",
            ErrorCode.CONTRADICTION,
        )
    return groups.first()


def _from_meters(rows: pd.DataFrame) -> pd.DataFrame:
    """The commonest of each of ``UPSTREAM`` among each transformer's meters. A tie settles nothing."""
    commonest = {}
    for column in UPSTREAM:
        known = rows.loc[(rows.transformer != "") & (rows[column] != ""), ["meter", "transformer", column]]
        votes = known.drop_duplicates().groupby(["transformer", column]).size()
        most = votes[votes == votes.groupby("transformer").transform("max")].index.to_frame(index=False)
        commonest[column] = most.drop_duplicates("transformer", keep=False).set_index("transformer")[column]
    return pd.DataFrame(commonest)


def _in_one_spelling(meters: pd.DataFrame, listed: pd.DataFrame, notes: list[Note]) -> list[pd.DataFrame]:
    """Both files' rows, with each feeder and substation written one way."""
    tables = [meters, listed]
    for column in UPSTREAM:
        if usual := commonest_spellings(pd.Series(np.concatenate([table[column] for table in tables]))):
            other, own = min(usual.items())
            notes.append(
                Note(
                    f"Joined the spellings of {column}, such as {examples([other])} for {examples([own])}.",
                    NoteCode.JOINED,
                )
            )
            tables = [table.replace({column: usual}) for table in tables]
    return tables


def _complete(known: pd.DataFrame) -> pd.DataFrame:
    """With every column, and its own kind of blank in each."""
    cells = known.reindex(columns=list(UNKNOWN_TRANSFORMER)).sort_index().astype(object)
    filled = cells.where(cells.notna(), pd.Series(UNKNOWN_TRANSFORMER), axis=1)
    return filled.astype({column: type(blank) for column, blank in UNKNOWN_TRANSFORMER.items()})


def _sites(table: Table, names: pd.Series, notes: list[Note]) -> list[pd.DataFrame]:
    original, titles = table.whole()
    sites = list(_coordinates(original, names, table.name, notes))
    if not sites and set(titles) == {"transformer"}:
        raise InputError(
            f"{table.name}: has no 'mv_feeder', 'substation', 'kva', 'phases' or coordinates; "
            f"found {examples(map(str, original), 8)}; name a column as in --column TITLE=mv_feeder",
            ErrorCode.MISSING_COLUMN,
        )
    return sites


def _coordinates(original: pd.DataFrame, ids: pd.Series, name: str, notes: list[Note]) -> Iterator[pd.DataFrame]:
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
                Note(
                    f"{name}: could not use the {' and '.join(axes)} of {counted(len(wrong), str(ids.name))}: "
                    f"{examples(wrong)}.",
                    NoteCode.NOT_USED,
                )
            )
        if (usable := (~blank & valid).to_numpy()).any():
            yield table[usable]


def _in_one_plane(first: Sequence[pd.DataFrame], second: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """``x`` and ``y`` from each of two inputs' ``_coordinates``. If they share no kind, the first gets none.

    Degrees of longitude are shrunk to the length of those of latitude.
    """
    kinds = [{tuple(table.columns[1:]): table.iloc[:, 1:] for table in tables} for tables in (first, second)]
    axes = max(AXES, key=lambda axes: (axes in kinds[1], axes in kinds[0]))
    tables = [own.get(axes, pd.DataFrame(columns=axes, dtype=float)).set_axis(PLANE, axis=1) for own in kinds]
    north = np.concatenate([table.y for table in tables])
    shrink = np.cos(np.radians(north.mean())) if "latitude" in axes and len(north) else 1
    return [table.assign(x=table.x * shrink) for table in tables]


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
