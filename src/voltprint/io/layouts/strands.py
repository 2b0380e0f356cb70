"""Read a table's numbers as strands: the values of one measure, from one column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from voltprint.data.arrays import Floats, Ints
from voltprint.data.errors import InputError
from voltprint.data.wording import counted, examples
from voltprint.io.aliases import IGNORE, UNIT_WORDS, UNITS
from voltprint.io.cells import blank_if_missing, numbers, texts
from voltprint.io.layouts.header import EVERY_COLUMN, Column, Plan
from voltprint.io.layouts.levels import are_steady
from voltprint.io.layouts.measures import Measure, measure, measures
from voltprint.io.layouts.stems import stated_measure
from voltprint.io.table import Table, given_name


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


def read_strands(table: Table, plan: Plan, stem: str, names: Mapping[str, str], notes: list[str]) -> list[Strand]:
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


def _say_what_was_assumed(name: str, strands: list[Strand], names: Mapping[str, str], notes: list[str]) -> None:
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
