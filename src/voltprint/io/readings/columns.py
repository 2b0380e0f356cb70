"""Read a table's columns of numbers and times, and choose between two that measure the same thing."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from voltprint.io.readings.channels import are_steady
from voltprint.io.readings.layout import EVERY_COLUMN, Column, Plan
from voltprint.io.readings.measures import Measure, measure, measures, stated_measure
from voltprint.io.tables.cells import blank_if_missing, numbers, texts
from voltprint.io.tables.table import Table, given_name, only
from voltprint.io.tables.timestamps import Stamps, timestamps
from voltprint.io.tables.titles import IGNORE, UNIT_WORDS, UNITS, plain
from voltprint.model.notes import InputError, Note, counted, examples
from voltprint.model.options import ReadingOptions
from voltprint.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Strand:
    """Values in our units, NaN where blank."""

    title: str
    """The column's title or, where there is a type column, the type."""
    column: Column
    measure: Measure
    given: bool
    kind: int
    """Strands of one kind have the same ``rows``."""
    rows: Ints | slice
    values: Floats


def read_strands(table: Table, plan: Plan, stem: str, names: Mapping[str, str], notes: list[Note]) -> list[Strand]:
    """A strand for each column of numbers, and each type and unit in it, that is of use."""
    kinds = _kinds(table)
    stated = {column.words: measure(column.words) for column in plan.columns.values()}
    unstated = "" if "type" in plan.roles else names.get(EVERY_COLUMN) or stated_measure(stem)

    def describe(words: str, kind: str, unit: str) -> str:
        own = stated[words]
        if own is None or not own.quantity:
            what = given_name(kind, names) or kind or unstated or ("" if unit else "voltage")
            return f"{what} {words} ({unit})"
        fits = unit.lower() in UNIT_WORDS and UNITS[UNIT_WORDS[unit.lower()]][0] == own.quantity
        return f"{words} ({unit})" if fits or len(stated) == 1 else words

    meaning = measures(describe(words, kind, unit) for words in stated for kind, unit, _ in kinds)
    strands = []
    unknown: dict[str, int] = {}
    for name, column in plan.columns.items():
        own = [meaning[describe(column.words, kind, unit)] for kind, unit, _ in kinds]
        values = _numbers(table, name, column, precise=any(one and one.form for one in own))
        for number, ((kind, unit, rows), one) in enumerate(zip(kinds, own, strict=True)):
            if one and one.usable:
                scaled = values[rows] if one.scale == 1 else values[rows] * one.scale
                title = kind or (column.words if column.meter or column.clock else plan.header[column.position])
                given = column.given or given_name(kind, names) is not None
                strands.append(Strand(title, column, one, given, number, rows, scaled))
            elif (filled := int((~np.isnan(values[rows])).sum())) and given_name(kind, names) != IGNORE:
                if not kind:
                    what = examples([unit or unstated])
                    raise InputError(f"{table.name}: {what} is not a known unit or quantity for {examples([name])}")
                label = f"{kind} ({unit})" if unit else kind
                unknown[label] = unknown.get(label, 0) + filled
    if unknown and not strands:
        raise InputError(
            f"{table.name}: no type is a voltage or a power; found {examples(unknown, 8)}; "
            "name one with --column TYPE=voltage"
        )
    if unknown:
        notes.append(f"{table.name}: did not use {counted(sum(unknown.values()), 'value')} of {examples(unknown, 8)}.")
    if not any(one and one.quantity for one in stated.values()) and not any(kind or unit for kind, unit, _ in kinds):
        _say_what_was_assumed(table.name, strands, names, notes)
    return strands


def _kinds(table: Table) -> list[tuple[str, str, Ints | slice]]:
    """Each pair of type and unit, with its rows."""
    if not {"type", "unit"} & {*table.data.column_names}:
        return [("", "", slice(None))]
    kinds, units = texts(table, "type"), texts(table, "unit").map(blank_if_missing)
    pair = kinds.codes.astype(np.int64) * len(units.values) + units.codes
    order = np.argsort(pair, kind="stable")
    groups = [rows for rows in np.split(order, np.flatnonzero(np.diff(pair[order])) + 1) if len(rows)]
    typed = "type" in table.data.column_names
    blank = "(blank)" if typed else ""
    return [(kinds.values[kinds.codes[at[0]]] or blank, units.values[units.codes[at[0]]], at) for at in groups]


def _numbers(table: Table, name: str, column: Column, precise: bool) -> Floats:
    """A register needs all its digits, as only the last few change."""
    try:
        return numbers(table, name, "float64" if precise else "float32")
    except InputError as error:
        if not column.meter:
            raise
        fix = "if that column is not one meter's readings, name it with --column TITLE=meter or TITLE=ignore"
        raise InputError(f"{error}; {fix}") from None


def _say_what_was_assumed(name: str, strands: list[Strand], names: Mapping[str, str], notes: list[Note]) -> None:
    if EVERY_COLUMN in names or not strands:
        return
    taken = replace(strands[0].measure, phase="")
    sample = [strand.values for strand in strands[:: len(strands) // 32 + 1] if (strand.values > 0).any()]
    if sample and are_steady(sample) != (taken.quantity == "voltage"):
        raise InputError(
            f"{name}: nothing says what its numbers are, and they do not look like {taken}; "
            "say so with --column '*=voltage' or '*=p_kw', or in the file's name"
        )
    notes.append(f"{name}: its titles name no quantity; took the numbers as {taken}.")


def preferred(strands: list[Strand], channels: Callable[[Strand], Ints], name: str, notes: list[Note]) -> list[Strand]:
    """The strands, with each channel left only its best of each quantity. Two that are as good are an error.

    What the user named is best; then a power before an energy, and a mean before a snapshot.
    """
    _refuse_unclear_flow(strands, name)
    slots: dict[object, dict[object, list[Strand]]] = defaultdict(lambda: defaultdict(list))
    for strand in strands:
        column, measure = strand.column, strand.measure
        slot = (column.meter, measure.quantity, measure.flow, measure.phase)
        slots[slot][plain(strand.title), column.clock == "" and column.position, measure.rank].append(strand)
    kept: list[Strand] = []
    passed_over: list[str] = []
    for candidates in slots.values():
        rivals = sorted(candidates.values(), key=lambda rival: _rank(rival[0]))
        if len(rivals) == 1:
            kept += rivals[0]
            continue
        filled = [np.unique(np.concatenate([channels(s)[~np.isnan(s.values)] for s in rival])) for rival in rivals]
        for number, rival in enumerate(rivals):
            for better, own in zip(rivals[:number], filled, strict=False):
                if _rank(better[0]) == _rank(rival[0]) and np.isin(filled[number], own).any():
                    titles = [one[0].title or one[0].column.meter for one in (better, rival)]
                    only(str(rival[0].measure), [0, 1], titles, name)
            taken = np.concatenate([filled[0][:0], *filled[:number]])
            if number and np.isin(filled[number], taken).all():
                passed_over += [rival[0].title] if rival[0].title and isinstance(rival[0].rows, np.ndarray) else []
            else:
                kept += [replace(s, values=np.where(np.isin(channels(s), taken), np.nan, s.values)) for s in rival]
    if passed_over:
        notes.append(f"{name}: did not use {examples(dict.fromkeys(passed_over), 8)}, having a better measure of it.")
    return kept


def _rank(strand: Strand) -> tuple[int, ...]:
    return not strand.given, *strand.measure.rank


def _refuse_unclear_flow(strands: list[Strand], name: str) -> None:
    titles = {strand.measure.flow: strand.title for strand in strands if strand.measure.quantity == "p"}
    if titles.keys() == {"", "export"} and "net" not in (title := plain(titles[""])) and title != "p_kw":
        raise InputError(
            f"{name}: beside {titles['export']!r}, {titles['']!r} could be the import or the net; "
            "say which with --column TITLE=NAME, using a name such as import_kw or net_kwh"
        )


def read_times(table: Table, plan: Plan, needed: dict[str, Bools], options: ReadingOptions) -> dict[str, Stamps]:
    """The ``needed`` rows' times, for each time of day that a title gives, or else under a blank one."""
    column = "date" if "date" in plan.roles else "timestamp"
    utc = "utc" in plain(plan.header[plan.roles[column]]).split("_")
    zone = "UTC" if utc else options.timezone
    series = _series(table) if options.timezone and not utc else None
    found = {}
    for clock, rows in needed.items():
        if rows.any():
            own = table
            if clock:
                own = replace(table, data=pa.table({column: table.data[column], "time": pa.repeat(clock, len(rows))}))
            time = "time" if "time" in own.data.column_names else None
            stamps = timestamps(
                own, column, rows, time_column=time, zone=zone, date_order=options.date_order, series=series
            )
            found[clock] = replace(stamps, zone=options.zone or stamps.zone)
    unused = replace(next(iter(found.values())), readable=np.zeros(len(table.data), bool))
    return {clock: found.get(clock, unused) for clock in needed}


def _series(table: Table) -> Ints:
    """A number for each row, the same in the rows that follow one another in time."""
    series = np.zeros(len(table.data), np.int64)
    for role in {"meter", "channel", "phase", "type", "unit"} & {*table.data.column_names}:
        cells = texts(table, role)
        series = series * len(cells.values) + cells.codes
    return series
