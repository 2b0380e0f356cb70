"""What the models that are kept as tables share: an edit is a change to a few cells."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import pandas as pd

from voltprint.io.network.user_model import Wording
from voltprint.model.multiphase import EARTH, Edit, Load, Multiphase, Property, Terminal
from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.sequences import ABC as THREE_CONDUCTORS
from voltprint.model.supply import PAIRS, PHASES

DIGITS = 10
"""The significant digits of a new number: enough to keep its value, and too few to show a float's rounding."""


class Cell(NamedTuple):
    """A place in a model's tables."""

    table: str
    row: int
    """Counted from 0, whatever the index is."""
    column: str


Changes = dict[Cell, Any]
"""New values. The first is the one that names the edit."""
Tables = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TabularModel(ABC):
    """The part of ``UserModel`` that is the same for any model that is a set of tables."""

    name: str
    tables: Tables
    """With the edits made."""
    rows: Mapping[str, tuple[str, int]]
    """Each element's table and row, by its name."""
    booked: Multiphase
    """The model before any edit."""
    changed: Changes = field(default_factory=dict)
    loads: Mapping[str, Load] = field(default_factory=dict)
    """The loads that were moved. Tables do not hold the order of a load's parts, which ``solve`` has to keep."""

    @abstractmethod
    def _read(self) -> Multiphase:
        """The model in ``tables``."""

    @abstractmethod
    def _changes(self, edit: Edit, table: str, row: int) -> Changes:
        """The cells that make an edit to the element in this row, or none if the tables cannot hold it."""

    @cached_property
    def multiphase(self) -> Multiphase:
        """The model in the tables."""
        if not self.changed and not self.loads:
            return self.booked
        read = self._read()
        return replace(read, loads={**read.loads, **self.loads}, library=self.booked.library)

    def wording(self, edit: Edit) -> Wording:
        """The first cell that an edit would change."""
        changes = self._checked(edit)
        cell = next((cell for cell, value in changes.items() if not self._holds(cell, value)), next(iter(changes)))
        before, after = (self._shown(cell, value) for value in (self._value(cell), changes[cell]))
        return Wording(cell.column, before, after)

    def with_edits(self, edits: Sequence[Edit]) -> Self:
        """The model with these edits made, in order.

        Raises:
            InputError: An edit is of a kind that these tables cannot hold.
        """
        tables, changed, loads = dict(self.tables), dict(self.changed), dict(self.loads)
        model = replace(self, tables=tables, changed=changed, loads=loads)
        for edit in edits:
            for cell, value in model._checked(edit).items():
                if not model._holds(cell, value):
                    changed[cell] = value
                    tables[cell.table] = with_cell(tables[cell.table], cell, value)
            if isinstance(edit.value, Terminal) and edit.element in self.booked.loads:
                loads[edit.element] = replace(self.booked.loads[edit.element], terminal=edit.value)
        return model

    def _checked(self, edit: Edit) -> Changes:
        changes: Changes = {}
        turned = isinstance(edit.value, Terminal) and edit.value.conductors != THREE_CONDUCTORS
        if edit.element in self.rows and (edit.element in self.booked.loads or not turned):
            changes = self._changes(edit, *self.rows[edit.element])
        if not changes:
            cause = f"cannot hold {edit.value!r} as the {edit.property} of {edit.element!r}"
            raise InputError(f"{self.name}: {cause}", ErrorCode.BAD_NETWORK)
        return changes

    def _value(self, cell: Cell) -> Any:
        table = self.tables[cell.table]
        return table[cell.column].iloc[cell.row] if cell.column in table else None

    def _holds(self, cell: Cell, value: Any) -> bool:
        held = self._value(cell)
        return not pd.isna(held) and bool(held == value)

    def _shown(self, cell: Cell, value: Any) -> str | float:
        """A cell's value as ``model_changes.csv`` shows it."""
        if pd.isna(value) or isinstance(value, str) or pd.api.types.is_bool(value):
            return "" if pd.isna(value) else str(value)
        return float(value)

    def _scaled(self, table: str, row: int, columns: Iterable[str], factor: float) -> Changes:
        """Those of a row's cells that hold a number, multiplied by a factor."""
        values = {(cell := Cell(table, row, column)): self._value(cell) for column in columns}
        return {cell: rounded(value * factor) for cell, value in values.items() if not pd.isna(value)}

    def _parts(self, edit: Edit) -> tuple[list[str], list[str]]:
        """The phase or pair of each part of a load before and after an edit. It is blank if there is no such supply."""
        assert edit.property == Property.CONNECTION
        assert isinstance(edit.value, Terminal)
        load = self.loads.get(edit.element, self.booked.loads[edit.element])
        return supplies(load), supplies(replace(load, terminal=edit.value))


def supplies(load: Load) -> list[str]:
    """The phase or pair that each of a load's parts is on, or a blank if it is neither."""
    known = {frozenset(own): own for own in (*PHASES, *PAIRS)}
    letters = {EARTH: "", **dict(enumerate(PHASES, 1))}
    pairs = ("".join(letters.get(load.terminal.conductors[place], "?") for place in part) for part in load.across)
    return [known.get(frozenset(pair), "") for pair in pairs]


def rounded(value: float) -> float:
    """To ``DIGITS`` significant digits."""
    return float(f"{value:.{DIGITS}g}")


def with_cell(table: pd.DataFrame, cell: Cell, value: Any) -> pd.DataFrame:
    """A copy of the table with one new value. Its column keeps its type, unless that cannot hold the value."""
    before = table[cell.column] if cell.column in table else pd.Series(None, table.index, object)
    values = before.to_numpy(object, copy=True)
    values[cell.row] = value
    after = pd.Series(values, table.index, object)
    if pd.api.types.is_numeric_dtype(before) and not isinstance(value, str):
        after = after.astype("float64" if before.dtype.kind in "iu" and value % 1 else before.dtype)
    elif isinstance(before.dtype, pd.StringDtype):
        after = after.astype(before.dtype)
    return table.assign(**{cell.column: after})
