"""Read what is on record about each transformer, and where it and the meters are."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from voltprint.data.arrays import Floats, Texts
from voltprint.data.errors import InputError
from voltprint.data.records import PLANE, SINGLE_PHASE, UNKNOWN_TRANSFORMER, UPSTREAM, Records
from voltprint.data.spelling import THREE_PHASE
from voltprint.data.transformer_names import as_recorded
from voltprint.data.wording import counted, examples
from voltprint.io.aliases import UNIT_WORDS, UNITS
from voltprint.io.cells import blank_if_missing, numbers, refuse, texts
from voltprint.io.locations import coordinates, in_one_plane
from voltprint.io.phases import read_phases, stated_count
from voltprint.io.records import place_names
from voltprint.io.sources import Source, load
from voltprint.io.table import Layout, Table, given_name

LAYOUT = Layout(required=("transformer",), optional=(*UPSTREAM, "feeder", "kva", "phases"), keeps_all=True)
RATING_UNIT = re.compile(r"\s*([km]va)", re.IGNORECASE)
COUNTS = {1: SINGLE_PHASE, 2: "", 3: THREE_PHASE}
"""Two phases may be one transformer between them, or a bank of two."""


def with_transformer_records(
    records: Records, source: Source | None, notes: list[str], columns: Mapping[str, str]
) -> Records:
    """The records with their ``transformers`` and ``places``.

    Where the ``source`` gives no feeder or substation, a transformer has the one that most of its meters have.
    """
    # The writing of the map reports the meters' unusable coordinates.
    places = list(coordinates(records.original, records.rows.meter, records.name, []))
    transformers = _from_meters(records.rows)
    if source is None:
        places = in_one_plane(places[:1]) if places else []
    else:
        table = load(source, "transformer records", replace(LAYOUT, columns=columns), notes)
        rows = _rows(table, records, notes, columns)
        sites = list(coordinates(table.whole()[0], rows.transformer, table.name, notes))
        if not sites and set(table.positions) == {"transformer"}:
            raise InputError(
                f"{table.name}: has no 'mv_feeder', 'substation', 'kva', 'phases' or coordinates; "
                f"found {examples(map(str, table.whole()[0]), 8)}; name a column with --column TITLE=mv_feeder"
            )
        places, sites = _alike(places, sites, f"{records.name} and {table.name}", notes)
        rows = rows.join(sites[0][PLANE]) if sites else rows
        transformers = _one_each(table, rows).combine_first(transformers)
    blanks = UNKNOWN_TRANSFORMER
    transformers = transformers.reindex(columns=list(blanks)).astype(records.transformers.dtypes.map(_holder))
    return replace(
        records,
        transformers=transformers.fillna({name: "" for name in blanks if blanks[name] == ""})
        .astype(records.transformers.dtypes)
        .sort_index(),
        places=places[0].drop_duplicates("meter").set_index("meter").sort_index() if places else records.places,
    )


def _holder(kind: object) -> type:
    return float if kind == np.float64 else object


def _from_meters(rows: pd.DataFrame) -> pd.DataFrame:
    """The commonest of each of ``UPSTREAM`` among each transformer's meters. A tie settles nothing."""
    commonest = {}
    for column in UPSTREAM:
        known = rows.loc[(rows.transformer != "") & (rows[column] != ""), ["meter", "transformer", column]]
        votes = known.drop_duplicates().groupby(["transformer", column]).size()
        most = votes[votes == votes.groupby("transformer").transform("max")].index.to_frame(index=False)
        commonest[column] = most.drop_duplicates("transformer", keep=False).set_index("transformer")[column]
    return pd.DataFrame(commonest)


def _rows(table: Table, records: Records, notes: list[str], columns: Mapping[str, str]) -> pd.DataFrame:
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
        raise InputError(f"{table.name}: has a header but no transformers")
    recorded = set(records.rows.transformer.unique()) - {""}
    spelt = as_recorded(listed, recorded)
    if recorded:
        _compare(table.name, set(spelt.values()), records.name, recorded, notes)
    return rows.assign(transformer=pd.Series(names.map(lambda name: spelt.get(name, "")).rows(), dtype=str))


def _compare(name: str, listed: set[str], other: str, recorded: set[str], notes: list[str]) -> None:
    if not listed & recorded:
        raise InputError(
            f"{name}: none of its transformers ({examples(sorted(listed), 1)}) is in {other} "
            f"({examples(sorted(recorded), 1)}); if another column holds those names, "
            "name it with --column TITLE=transformer"
        )
    if extra := sorted(listed - recorded):
        notes.append(f"{name}: no meter is recorded on {counted(len(extra), 'transformer')}: {examples(extra)}.")
    if missing := sorted(recorded - listed):
        notes.append(f"{name}: has no row for {counted(len(missing), 'recorded transformer')}: {examples(missing)}.")


def _ratings(table: Table, columns: Mapping[str, str]) -> Floats:
    """In kVA, from the unit in the cell or else in the title. Zero stands for an unknown rating."""
    cells, title = texts(table, "kva"), str(table.whole()[1].get("kva", ""))
    stated = RATING_UNIT.search(title) or RATING_UNIT.search(given_name(title, columns) or "")
    units = [found[1] if (found := RATING_UNIT.search(text) or stated) else "kva" for text in cells.values]
    size = np.array([UNITS[UNIT_WORDS[unit.lower()]][2] for unit in units])[cells.codes]
    if (
        "kva" not in table.positions
        or pa.types.is_string(table.data["kva"].type)
        or pa.types.is_large_string(table.data["kva"].type)
    ):
        bare = cells.map(lambda text: RATING_UNIT.sub("", text, 1))
        table = replace(table, data=pa.table({"kva": pa.array(bare.rows(), pa.string())}))
    kva = numbers(table, "kva", "float64") * size
    refuse(table, "kva", cells, kva < 0, "is below zero")
    return np.where(kva > 0, kva, np.nan)


def _phases(table: Table, notes: list[str]) -> Texts:
    """A bare 1, 2 or 3 counts the phases, unless others such as 12 or 123 show that digits name them."""
    cells = texts(table, "phases").map(lambda text: text.removesuffix(".0"))
    naming = any(re.fullmatch(r"[123](\W*[123])+", text) for text in cells.values)
    bare = {} if naming else {str(count): count for count in COUNTS}
    count = {text: bare.get(text) or stated_count(text) for text in cells.values}
    named, _ = read_phases(table, "phases", cells.map(lambda text: "" if count[text] else text), notes)
    return np.where(named.rows() != "", named.rows(), cells.map(lambda text: COUNTS.get(count[text], "")).rows())


def _alike(
    places: list[pd.DataFrame], sites: list[pd.DataFrame], names: str, notes: list[str]
) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    """Of the meters' and the transformers' kinds of coordinates, at most one each, in one plane."""
    for own in places:
        for other in sites:
            if own.columns[-1] == other.columns[-1]:
                own, other = in_one_plane([own, other])
                return [own], [other]
    if places and sites:
        notes.append(f"{names} have different kinds of coordinates, so did not use the distances between them.")
        places = []
    return (in_one_plane(places[:1]) if places else []), (in_one_plane(sites[:1]) if sites else [])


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
            row, f"transformer {examples([rows.transformer[row]])} is listed again with a different {column}"
        )
    return groups.first()
