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
from voltprint.io.tables.timestamps import Timestamps, timestamps
from voltprint.io.tables.titles import IGNORE, UNIT_WORDS, UNITS, plain
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.options import ReadingOptions
from voltprint.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Measurement:
    """The values of one column that have one type and unit: in V, A, degrees, kW, kvar or kWh, and NaN where blank."""

    title: str
    """The column's title or, where there is a type column, the type."""
    column: Column
    measure: Measure
    given: bool
    """Whether the user named it."""
    kind: int
    """The number of its type and unit. Measurements of one kind have the same ``rows``."""
    rows: Ints | slice
    values: Floats


def read_measurements(
    table: Table, plan: Plan, stem: str, names: Mapping[str, str], notes: list[Note]
) -> list[Measurement]:
    """Read a measurement from each column of numbers, for each usable type and unit in it.

    Args:
        table: The loaded table.
        plan: What each column is for.
        stem: The name of the file or sheet, which may say what the numbers are.
        names: The user's names for titles and types, from ``--column``.
        notes: Receives the types that were not used, and any quantity that was assumed.

    Raises:
        InputError: A unit is unknown, no type is a voltage or a power, too many cells are not numbers, or the numbers
            do not look like the quantity that had to be assumed.
    """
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
    measurements = []
    unknown: dict[str, int] = {}
    for name, column in plan.columns.items():
        own = [meaning[describe(column.words, kind, unit)] for kind, unit, _ in kinds]
        values = _numbers(table, name, column, precise=any(one and one.form for one in own))
        for number, ((kind, unit, rows), one) in enumerate(zip(kinds, own, strict=True)):
            if one and one.usable:
                scaled = values[rows] if one.scale == 1 else values[rows] * one.scale
                title = kind or (column.words if column.meter or column.clock else plan.header[column.position])
                given = column.given or given_name(kind, names) is not None
                measurements.append(Measurement(title, column, one, given, number, rows, scaled))
            elif (filled := int((~np.isnan(values[rows])).sum())) and given_name(kind, names) != IGNORE:
                if not kind:
                    what = examples([unit or unstated])
                    raise InputError(
                        f"{table.name}: {what} is not a known unit or quantity for {examples([name])}",
                        ErrorCode.BAD_VALUE,
                    )
                label = f"{kind} ({unit})" if unit else kind
                unknown[label] = unknown.get(label, 0) + filled
    if unknown and not measurements:
        raise InputError(
            f"{table.name}: no type is a voltage or a power; found {examples(unknown, 8)}; "
            "name one with --column TYPE=voltage",
            ErrorCode.MISSING_COLUMN,
        )
    if unknown:
        notes.append(
            Note(
                f"{table.name}: did not use {counted(sum(unknown.values()), 'value')} of {examples(unknown, 8)}.",
                NoteCode.NOT_USED,
            )
        )
    if not any(one and one.quantity for one in stated.values()) and not any(kind or unit for kind, unit, _ in kinds):
        _check_assumed_quantity(table.name, measurements, names, notes)
    return measurements


def preferred(
    measurements: list[Measurement], channels: Callable[[Measurement], Ints], name: str, notes: list[Note]
) -> list[Measurement]:
    """Keep, for each channel, only the best measurement of each quantity.

    One that the user named is best. After that, a power comes before an energy, and a mean before a snapshot.

    Args:
        measurements: All those of one source.
        channels: Gives the number of the channel of each of a measurement's values.
        name: What to call the source in a message.
        notes: Receives the types that were passed over.

    Raises:
        InputError: Two are equally good, or a power beside an export could be either the import or the net.
    """
    _refuse_unclear_flow(measurements, name)
    slots: dict[object, dict[object, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for measurement in measurements:
        column, measure = measurement.column, measurement.measure
        slot = (column.meter, measure.quantity, measure.flow, measure.phase)
        slots[slot][plain(measurement.title), column.clock == "" and column.position, measure.rank].append(measurement)
    kept: list[Measurement] = []
    passed_over: list[str] = []
    for candidates in slots.values():
        rivals = sorted(candidates.values(), key=lambda rival: _rank(rival[0]))
        if len(rivals) == 1:
            kept += rivals[0]
            continue
        filled = [np.unique(np.concatenate([channels(m)[~np.isnan(m.values)] for m in rival])) for rival in rivals]
        for number, rival in enumerate(rivals):
            for better, own in zip(rivals[:number], filled, strict=False):
                if _rank(better[0]) == _rank(rival[0]) and np.isin(filled[number], own).any():
                    titles = [one[0].title or one[0].column.meter for one in (better, rival)]
                    only(str(rival[0].measure), [0, 1], titles, name)
            taken = np.concatenate([filled[0][:0], *filled[:number]])
            if number and np.isin(filled[number], taken).all():
                passed_over += [rival[0].title] if rival[0].title and isinstance(rival[0].rows, np.ndarray) else []
            else:
                kept += [replace(m, values=np.where(np.isin(channels(m), taken), np.nan, m.values)) for m in rival]
    if passed_over:
        notes.append(
            Note(
                f"{name}: did not use {examples(dict.fromkeys(passed_over), 8)}, "
                "as another type measures the same thing better.",
                NoteCode.NOT_USED,
            )
        )
    return kept


def read_times(table: Table, plan: Plan, needed: dict[str, Bools], options: ReadingOptions) -> dict[str, Timestamps]:
    """Read the table's timestamps, by the zone and the date order in ``options``.

    Where the ``plan`` has one row a day, ``needed`` gives the rows that have a reading at each time of day, such as
    ``00:30``. Otherwise its only key is blank. The result has the same keys.

    Raises:
        InputError: As for ``timestamps``.
    """
    column = "date" if "date" in plan.roles else "timestamp"
    utc = "utc" in plain(plan.header[plan.roles[column]]).split("_")
    zone = "UTC" if utc else options.timezone
    found = {}
    for clock, rows in needed.items():
        if rows.any():
            own = table
            if clock:
                kept = {name: table.data[name] for name in plan.roles}
                own = replace(table, data=pa.table(kept | {"time": pa.repeat(clock, len(rows))}))
            time = "time" if "time" in own.data.column_names else None
            stamps = timestamps(own, column, rows, time_column=time, zone=zone, date_order=options.date_order)
            found[clock] = replace(stamps, zone=options.zone or stamps.zone)
    unused = replace(next(iter(found.values())), readable=np.zeros(len(table.data), bool))
    return {clock: found.get(clock, unused) for clock in needed}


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
        raise InputError(f"{error}; {fix}", error.code) from None


def _check_assumed_quantity(
    name: str, measurements: list[Measurement], names: Mapping[str, str], notes: list[Note]
) -> None:
    if EVERY_COLUMN in names or not measurements:
        return
    taken = replace(measurements[0].measure, phase="")
    sample = [
        measurement.values
        for measurement in measurements[:: len(measurements) // 32 + 1]
        if (measurement.values > 0).any()
    ]
    if sample and are_steady(sample) != (taken.quantity == "voltage"):
        raise InputError(
            f"{name}: nothing says what its numbers are, and they do not look like {taken}; "
            "say so with --column '*=voltage' or '*=p_kw', or in the file's name",
            ErrorCode.AMBIGUOUS,
        )
    notes.append(Note(f"{name}: its titles name no quantity; took the numbers as {taken}.", NoteCode.ASSUMED))


def _rank(measurement: Measurement) -> tuple[int, ...]:
    return not measurement.given, *measurement.measure.rank


def _refuse_unclear_flow(measurements: list[Measurement], name: str) -> None:
    titles = {
        measurement.measure.flow: measurement.title
        for measurement in measurements
        if measurement.measure.quantity == "p"
    }
    if titles.keys() == {"", "export"} and "net" not in (title := plain(titles[""])) and title != "p_kw":
        raise InputError(
            f"{name}: beside {titles['export']!r}, {titles['']!r} could be the import or the net; "
            "say which with --column TITLE=NAME, using a name such as import_kw or net_kwh",
            ErrorCode.AMBIGUOUS,
        )
