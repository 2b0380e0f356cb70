"""The tables of lines, transformers, capacitors and loads as the model that ``correct`` reads, edits and solves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import hypot, sqrt
from pathlib import Path
from typing import Any

from voltprint.impedance.multiphase_flow import multiphase_power_flow
from voltprint.io.network.books import LAYOUTS, USUAL_TAPS, NetworkSource, rows_in, tables_in
from voltprint.io.network.cell_edits import Cell, Changes, Tables, TabularModel, rounded
from voltprint.io.network.csv_cells import Sheet, sheet_of
from voltprint.io.records import read_phases
from voltprint.io.tables.cells import texts
from voltprint.io.tables.sources import load, paths
from voltprint.io.tables.table import Table
from voltprint.io.tables.titles import SWITCH_STATES, plain
from voltprint.model.books import SourceBus, to_network
from voltprint.model.multiphase import Edit, Multiphase, Property, Terminal
from voltprint.model.network import Network, Phasors
from voltprint.model.notes import ErrorCode, InputError, Note
from voltprint.model.sequences import balanced_v, multiphase_of, note_assumed
from voltprint.model.supply import PHASES, THREE_PHASE
from voltprint.numerics.arrays import Floats

ID = {"lines": "line", "transformers": "transformer", "capacitors": "capacitor", "loads": "load"}
"""Each table's column of names, which is also the class in its elements' names."""
ENDS = {"lines": ("from_bus", "to_bus"), "transformers": ("hv_bus", "lv_bus"), "capacitors": ("bus",)}
RESISTANCES, REACTANCES = ("r_ohm", "r0_ohm"), ("x_ohm", "x0_ohm")
STATES = (("yes", "no"), ("closed", "open"), ("true", "false"), ("1", "0"), ("y", "n"), ("on", "off"), ("ja", "nein"))
"""The words for closed and open that go together."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TableModel(TabularModel):
    """A ``UserModel`` for the tables."""

    files: list[Path]
    sheets: Mapping[str, Sheet]
    sources: list[str]
    words: Mapping[Any, str]
    """How the user writes each phase, and whether a line is closed."""
    tool: str = "Voltprint"
    frequency_hz: float = Network.frequency_hz
    """The tables state none, and their ohms and siemens need none."""

    def contents(self) -> dict[str, bytes]:
        """Each table as CSV."""
        files: dict[str, bytes] = {}
        for what, sheet in self.sheets.items():
            index = self.tables[what].index
            cells = {
                (index[cell.row], cell.column): self._shown(cell, value)
                for cell, value in self.changed.items()
                if cell.table == what
            }
            name = f"{what}/{sheet.file_name}" if sheet.file_name in files else sheet.file_name
            files[name] = sheet.with_cells(cells, USUAL_TAPS)
        return files

    def solve(self, power_va: Phasors, level: Floats) -> Floats:
        """As ``UserModel.solve``, by ``multiphase_power_flow``."""
        return multiphase_power_flow(self.multiphase, power_va, level)

    def _read(self) -> Multiphase:
        return multiphase_of(_network(self.tables, self.sources, []))

    def _shown(self, cell: Cell, value: Any) -> str | float:
        if cell.column == "closed":
            return self.words[bool(value) or value is None]
        if cell.column == "phase":
            return self.words.get(value, value or "")
        return super()._shown(cell, value)

    def _changes(self, edit: Edit, table: str, row: int) -> Changes:
        def cells(**values: Any) -> Changes:
            return {Cell(table, row, name): value for name, value in values.items()}

        own = self.tables[table].iloc[row]
        match table, edit.property, edit.value:
            case "loads", Property.CONNECTION, Terminal(bus):
                before, after = self._parts(edit)
                if sorted(after) == sorted(before):
                    return cells(bus=bus)
                return cells(bus=bus, phase=after[0]) if len(after) == 1 and after[0] else {}
            case _, Property.CONNECTION, Terminal(bus):
                return cells(**{ENDS[table][edit.terminal]: bus}) | self._declared(bus)
            case "lines", Property.CLOSED, bool(closed):
                return cells(closed=closed)
            case "capacitors", Property.CLOSED, bool(closed):
                steps, on = (own.get(name, float("nan")) for name in ("steps", "steps_on"))
                return cells(steps_on=float(on if on > 0 else steps if steps > 0 else 1) if closed else 0.0)
            case "lines", Property.LENGTH, float(factor):
                return self._scaled(table, row, ["length_m", *RESISTANCES, *REACTANCES, "b_siemens"], factor)
            case "lines", Property.RESISTANCE, float(factor):
                return self._scaled(table, row, RESISTANCES, factor)
            case "lines", Property.REACTANCE, float(factor):
                return self._scaled(table, row, REACTANCES, factor)
            case "transformers", Property.TAP, float(tap):
                return cells(tap_percent=round(100 * (tap - 1), 8) + 0.0)
            case "transformers", Property.KVA, float(kva):
                return self._scaled(table, row, ["kva", "load_loss_kw", "no_load_loss_kw"], kva / own.kva)
            case "transformers", Property.RESISTANCE | Property.REACTANCE, float(factor):
                ur = 100 * own.load_loss_kw / own.kva
                ux = sqrt(max(own.uk_percent**2 - ur**2, 0))
                if edit.property == Property.REACTANCE:
                    return cells(uk_percent=rounded(hypot(ur, factor * ux)))
                return cells(
                    load_loss_kw=rounded(factor * own.load_loss_kw), uk_percent=rounded(hypot(factor * ur, ux))
                )
        return {}

    def _declared(self, bus: str) -> Changes:
        """A bus that is only named after its transformer has to be that one's ``lv_bus`` before a line can reach it."""
        rows = (
            self.rows[own.name][1] for own in self.booked.elements.values() if own.plate and own.terminals[1].bus == bus
        )
        return {Cell("transformers", row, "lv_bus"): bus for row in rows}


def read_tables(source: NetworkSource, notes: list[Note], source_bus: SourceBus = None) -> TableModel:
    """Read the tables with MV and LV together. Each source is ideal, at its bus's rated voltage.

    Args:
        source: A folder, archive or workbook, or a tuple (lines, transformers, capacitors or None, loads).
        notes: Gains a note on whatever is assumed or not used.
        source_bus: The buses that are fed from above, where the lines' directions leave that open.

    Raises:
        InputError: A table is missing or cannot be read, or the network is impossible.
    """
    name, files = tables_in(source, ["capacitors", "loads"])
    if "loads" not in files:
        cause = "has no table of loads; give loads.csv, with each load and its bus"
        raise InputError(f"{name}: {cause}", ErrorCode.MISSING_COLUMN)
    layouts = {what: replace(LAYOUTS[what], keeps_all=True) for what in files}
    loaded = {what: load(file, what, layouts[what], notes) for what, file in files.items()}
    tables = {what: rows_in(table, what, notes) for what, table in loaded.items()}
    try:
        network = _network(tables, source_bus, notes)
    except InputError as error:
        raise InputError(f"{name}: {error}", error.code) from error
    note_assumed(network, name, notes)
    phases = read_phases(loaded["loads"], "phase", texts(loaded["loads"], "phase"), [])[1]
    return TableModel(
        name=name,
        tables=tables,
        rows={f"{ID[what]}.{id_}": (what, row) for what in tables for row, id_ in enumerate(tables[what][ID[what]])},
        booked=multiphase_of(network),
        files=paths(files.values()),
        sheets={what: sheet_of(files[what], table, what, layouts[what]) for what, table in loaded.items()},
        sources=network.buses.id[network.sources.bus].tolist(),
        words={**{phase: phase for phase in (*PHASES, THREE_PHASE)}, **phases, **_states(loaded["lines"])},
    )


def _network(tables: Tables, source_bus: SourceBus, notes: list[Note]) -> Network:
    """The tables' network, with each element's class before its name."""
    network = to_network(
        tables["lines"], tables["transformers"], source_bus, tables.get("capacitors"), notes, tables["loads"]
    )
    at_sources = network.buses.loc[network.sources.bus]
    sources = network.sources.assign(
        id="source." + at_sources.id.to_numpy(), **balanced_v(at_sources.nominal_v.to_numpy())
    )
    return replace(
        network,
        sources=sources,
        lines=network.lines.assign(id="line." + network.lines.id),
        transformers=network.transformers.assign(id="transformer." + network.transformers.id),
        shunts=network.shunts.assign(id="capacitor." + network.shunts.id),
        loads=network.loads.assign(id="load." + network.loads.id),
    )


def _states(lines: Table) -> dict[bool, str]:
    """The user's words for closed and open. Where they write only one, the other is its usual opposite."""
    used = {SWITCH_STATES[plain(word)]: word for word in texts(lines, "closed").values if plain(word) in SWITCH_STATES}
    closed, opened = next((pair for pair in STATES if {*pair} & {*map(plain, used.values())}), STATES[0])
    return {True: closed, False: opened} | used
