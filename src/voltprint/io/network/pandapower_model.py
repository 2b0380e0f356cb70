"""A pandapower network as the model that ``correct`` reads, edits and solves."""

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from math import hypot, sqrt
from pathlib import Path
from typing import Any

import pandas as pd

from voltprint.impedance.multiphase_flow import multiphase_power_flow
from voltprint.io.network.cell_edits import Cell, Changes, TabularModel, rounded, with_cell
from voltprint.io.network.pandapower_flow import PandapowerFlow
from voltprint.io.network.pandapower_json import with_cells
from voltprint.io.network.pandapower_net import SETTINGS, TABLES, Net, as_input_errors, load_net
from voltprint.io.network.pandapower_taps import changers
from voltprint.io.network.pandapower_whole import (
    DELTA_PAIRS,
    OHMS,
    UNBALANCED,
    conductors_of,
    names_of,
    read_whole,
    rows_of,
)
from voltprint.io.network.user_model import Wording
from voltprint.model.multiphase import Edit, Multiphase, Property, Terminal
from voltprint.model.network import Phasors
from voltprint.model.notes import InputError, Note
from voltprint.model.sequences import USUAL_R0, USUAL_X0
from voltprint.model.supply import PHASES
from voltprint.numerics.arrays import Floats

ENDS = {"line": ("from_bus", "to_bus"), "trafo": ("hv_bus", "lv_bus"), "switch": ("bus", "element")}
FROM_TYPE = ("c_nf_per_km", "c0_nf_per_km", "g_us_per_km", "g0_us_per_km", "max_i_ka", "type", "alpha")
"""What a line takes from its type besides its ohms, where both have it."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PandapowerModel(TabularModel):
    """A ``UserModel`` for a file from ``pandapower.to_json``, or for a net in memory."""

    files: list[Path]
    file_name: str
    original: bytes | Net
    """The file's content, or a copy of the net."""
    conductors: pd.DataFrame

    @property
    def frequency_hz(self) -> float:
        """The net's ``f_hz``."""
        return float(self.tables.get("f_hz", 50))

    @property
    def tool(self) -> str:
        """``pandapower``, or else why Voltprint's own power flow stands in for it."""
        return f"Voltprint, as {self._flow}" if isinstance(self._flow, str) else "pandapower"

    @property
    def net(self) -> Any:
        """A new copy of the net that was given in memory, with the edits made. None if it was given as a file."""
        if isinstance(self.original, bytes):
            return None
        net: Any = deepcopy(self.original)
        for cell, value in self.changed.items():
            net[cell.table] = with_cell(net[cell.table], cell, value)
        return net

    def contents(self) -> dict[str, bytes]:
        """The JSON file. That of a net in memory is written by pandapower."""
        if isinstance(self.original, bytes):
            return {self.file_name: with_cells(self.original, self.changed)}
        pp, net = import_module("pandapower"), self.net
        if not isinstance(net, pp.pandapowerNet):
            tables, net = net, pp.create_empty_network(add_stdtypes=False)
            net.update(tables)
        return {self.file_name: pp.to_json(net).encode()}

    def solve(self, power_va: Phasors, level: Floats) -> Floats:
        """As ``UserModel.solve``, but with no controller acting."""
        if isinstance(self._flow, str):
            return multiphase_power_flow(self.multiphase, power_va, level)
        return self._flow.solve(power_va, level)

    def wording(self, edit: Edit) -> Wording:
        """The first cell that an edit would change. A load's phase, which is not one cell, is given as ``phase``."""
        if edit.element in self.booked.loads:
            before, after = (", ".join(own).lower() for own in self._parts(edit))
            if before != after and (first := super().wording(edit)):
                if first.property != "bus" or first.before == first.after:
                    return Wording("phase", before, after)
                return Wording("bus and phase", f"{first.before} {before}", f"{first.after} {after}")
        return super().wording(edit)

    @cached_property
    def _flow(self) -> PandapowerFlow | str:
        """The net in pandapower, or why there is none."""
        try:
            flow = PandapowerFlow(self.tables, self.multiphase.loads)
        except ImportError:
            return "pandapower is not installed"
        return flow if flow.usable else "pandapower cannot solve this net with its loads on their phases"

    @cached_property
    def _bus_index(self) -> dict[str, Any]:
        """The index of each bus, by name. The bus behind a switch has that of the switch's own."""
        behind = zip(names_of(self.tables, "switch"), self.tables["switch"].bus.tolist(), strict=True)
        return dict(behind) | dict(zip(names_of(self.tables, "bus"), self.tables["bus"].index.tolist(), strict=True))

    def _read(self) -> Multiphase:
        return read_whole(self.tables, self.conductors, self.name)

    def _shown(self, cell: Cell, value: Any) -> str | float:
        if cell.column.endswith("bus") or cell.column == "element":
            return str(names_of(self.tables, "bus")[value])
        return super()._shown(cell, value)

    def _changes(self, edit: Edit, table: str, row: int) -> Changes:
        def cells(**values: Any) -> Changes:
            return {Cell(table, row, name): value for name, value in values.items() if name in self.tables[table]}

        own = self.tables[table].iloc[row]
        match table, edit.property, edit.value:
            case _, Property.CONNECTION, Terminal(bus) if bus in self._bus_index:
                if edit.element in self.booked.loads:
                    phases = self._rephased(edit, table, own)
                    return {} if phases is None else cells(bus=self._bus_index[bus], **phases)
                return self._reconnected(table, row, edit.terminal, self._bus_index[bus])
            case "switch", Property.CLOSED, bool(closed):
                return cells(closed=closed)
            case "shunt", Property.CLOSED, True if own.get("step") == 0:
                return cells(step=int(own.get("max_step", 1)), in_service=True)
            case _, Property.CLOSED, bool(closed):
                return cells(in_service=closed)
            case "line", Property.LENGTH, float(factor):
                return self._scaled(table, row, ["length_km"], factor)
            case "line", Property.RESISTANCE | Property.REACTANCE, float(factor):
                return self._scaled(table, row, OHMS[edit.property == Property.REACTANCE :: 2], factor)
            case "line", Property.CONDUCTOR, str(name) if name in self.conductors.index and "std_type" in own:
                return cells(std_type=name, **self._of_type(name, own), parallel=1)
            case "trafo", Property.TAP, float(tap):
                [changer] = changers(self.tables[table].iloc[[row]], self.tables.get("trafo_characteristic_table"))
                return cells(**changer.cells_for(tap))
            case "trafo", Property.KVA, float(kva):
                return self._scaled(table, row, ["sn_mva", "pfe_kw"], kva / (1e3 * own.sn_mva * own.parallel))
            case "trafo", Property.RESISTANCE, float(factor):
                return self._short_circuit(row, factor, 1)
            case "trafo", Property.REACTANCE, float(factor):
                return self._short_circuit(row, 1, factor)
        return {}

    def _rephased(self, edit: Edit, table: str, load: pd.Series) -> dict[str, Any] | None:
        """The cells that put each part's power on its new phase, or None if pandapower has no such load."""
        before, after = self._parts(edit)
        if not (set(after) <= set(PHASES) or set(after) <= set(DELTA_PAIRS)) or len(set(after)) < len(after):
            return None
        cells: dict[str, Any] = {}
        if table in UNBALANCED:
            old, new = (["abc"[(PHASES + DELTA_PAIRS).index(one) % 3] for one in own] for own in (before, after))
            moved = dict(zip(new, old, strict=True))
            for name in ("p_{}_mw", "q_{}_mvar"):
                for phase in dict.fromkeys(old + new):
                    cells[name.format(phase)] = float(load[name.format(moved[phase])]) if phase in moved else 0.0
        if len(before[0]) != len(after[0]):
            cells["type"] = "wye" if after[0] in PHASES else "delta"
        return cells

    def _reconnected(self, table: str, row: int, terminal: int, bus: int) -> Changes:
        """An end on another bus. The switches at that end of a branch go with it."""
        own, switch = self.tables[table].iloc[row], self.tables["switch"]
        if table == "switch" and own.et != "b":
            return {}
        end = ENDS.get(table, ("bus", "bus"))[terminal]
        changes: Changes = {Cell(table, row, end): bus}
        if table in ("line", "trafo"):
            at_end = (switch.et == table[0]) & (switch.element == own.name) & (switch.bus == own[end])
            changes |= {Cell("switch", int(one), "bus"): bus for one in at_end.to_numpy().nonzero()[0]}
        return changes

    def _of_type(self, name: str, line: pd.Series) -> dict[str, Any]:
        """A type's values for those of a line's cells that are filled."""
        ohms, given = self.conductors.loc[name], self.tables["std_types"]["line"][name]
        ohms = ohms.fillna({OHMS[2]: rounded(USUAL_R0 * ohms[OHMS[0]]), OHMS[3]: rounded(USUAL_X0 * ohms[OHMS[1]])})
        values = ohms.to_dict() | {
            own: given[own] for own in FROM_TYPE if isinstance(given.get(own), str | int | float)
        }
        return {own: value for own, value in values.items() if not pd.isna(line.get(own))}

    def _short_circuit(self, row: int, resistance: float, reactance: float) -> Changes:
        """vkr' = resistance · vkr and vk'² = vkr'² + reactance² · (vk² - vkr²), in each place that states them."""
        trafo, places = self.tables["trafo"].iloc[row], [("trafo", row, "vk"), ("trafo", row, "vk0")]
        name = "trafo_characteristic_table"
        if name in self.tables and not pd.isna(tabulated := trafo.get("tap_dependency_table")) and tabulated:
            key = trafo.id_characteristic_table
            if (self.tables["trafo"].id_characteristic_table == key).sum() > 1:
                return {}
            places += [
                (name, int(one), "vk") for one in (self.tables[name].id_characteristic == key).to_numpy().nonzero()[0]
            ]
        changes: Changes = {}
        for table, at, stem in places:
            whole, real = (Cell(table, at, f"{own}_percent") for own in (stem, stem.replace("vk", "vkr")))
            vk, vkr = (self._value(cell) for cell in (whole, real))
            if not pd.isna(vk) and not pd.isna(vkr) and vk > 0:
                changes |= {real: rounded(resistance * vkr)} if resistance != 1 else {}
                changes[whole] = rounded(hypot(resistance * vkr, reactance * sqrt(max(vk**2 - vkr**2, 0))))
        return changes


def read_pandapower(source: str | os.PathLike[str] | Net, notes: list[Note]) -> PandapowerModel:
    """Read a pandapower network with all its voltage levels. Nothing that a file names is imported or run.

    Args:
        source: A file from ``pandapower.to_json``, or a net, which is copied and never changed.
        notes: Gains a note on whatever is assumed or not used.

    Raises:
        InputError: The net cannot be read, is impossible, or has plant that is not modelled.
    """
    path = None if isinstance(source, Mapping) else Path(source)
    name = str(path or "the pandapower network")
    try:
        with as_input_errors():
            net = deepcopy(source) if isinstance(source, Mapping) else load_net(Path(source))
            tables = {own: net[own] for own in (*TABLES, *SETTINGS) if own in net}
            conductors = conductors_of(tables)
            booked = read_whole(tables, conductors, name, notes)
    except InputError as error:
        raise InputError(f"{name}: {error}", error.code) from error
    return PandapowerModel(
        name=name,
        tables=tables,
        rows=rows_of(tables),
        booked=booked,
        files=[path.resolve()] if path else [],
        file_name=path.name if path else "network.json",
        original=path.read_bytes() if path else net,
        conductors=conductors,
    )
