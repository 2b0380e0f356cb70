"""Solve a model in pandapower itself. The net is built anew from plain tables, so nothing of the user's is run."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from voltprint.io.network.cell_edits import supplies
from voltprint.io.network.pandapower_net import Net
from voltprint.io.network.pandapower_taps import CHANGERS, changer_type, column
from voltprint.io.network.pandapower_whole import DELTA_PAIRS, names_of
from voltprint.model.multiphase import Load
from voltprint.model.network import ACROSS, Phasors
from voltprint.model.supply import CONNECTIONS, PHASES
from voltprint.numerics.arrays import Floats

PLANT = ("bus", "line", "trafo", "switch", "shunt", "ext_grid")
CHARACTERISTICS = ("trafo_characteristic_table", "shunt_characteristic_table")
ZERO_SEQUENCE = {
    "line": ("r0_ohm_per_km", "x0_ohm_per_km", "c0_nf_per_km"),
    "trafo": ("vk0_percent", "vkr0_percent", "mag0_percent", "mag0_rx", "si0_hv_partial"),
    "ext_grid": ("s_sc_max_mva", "rx_max", "x0x_max", "r0x0_max"),
}
"""The numbers that ``runpp_3ph`` needs, beyond those of ``runpp``."""


class PandapowerFlow:
    """A net with the model's plant, and its loads at constant power."""

    def __init__(self, tables: Net, loads: Mapping[str, Load]) -> None:
        """Build it.

        Raises:
            ImportError: pandapower is not installed.
        """
        self._pp = pp = import_module("pandapower")
        with _quietly():
            net = pp.create_empty_network(
                f_hz=tables.get("f_hz", 50), sn_mva=tables.get("sn_mva", 1), add_stdtypes=False
            )
            for name in (*PLANT, *CHARACTERISTICS):
                if name in tables and len(tables[name]):
                    net[name] = _typed(tables[name], net.get(name, pd.DataFrame()))
            for tap in CHANGERS:
                if f"{tap}_phase_shifter" in net.trafo:  # pandapower 2
                    net.trafo[f"{tap}_changer_type"] = changer_type(net.trafo, tap)
            if "gen" in tables:
                for slack in tables["gen"][column(tables["gen"], "slack", 0) != 0].itertuples():
                    pp.create_ext_grid(net, slack.bus, slack.vm_pu, in_service=slack.in_service)
        self._net, self._booked_pu = net, net.ext_grid.vm_pu.to_numpy(float)
        parts = [(load.terminal.bus, own, len(load.across)) for load in loads.values() for own in supplies(load)]
        buses, across, sizes = (list(own) for own in zip(*parts, strict=True)) if parts else ([], [], [])
        self._row = pd.Index(names_of(tables, "bus")).get_indexer(buses)
        self._across = ACROSS[pd.Index(CONNECTIONS).get_indexer(across)]
        self._phase = np.array([(PHASES + DELTA_PAIRS).index(own) % 3 for own in across], int)
        self._load = np.repeat(np.arange(len(loads)), [len(load.across) for load in loads.values()])
        self._three_phase = all(size == 3 for size in sizes)
        first = np.unique(self._load, return_index=True)[1]
        self._placed = {
            "bus": net.bus.index[self._row[first]].to_numpy(),
            "type": np.where(self._across[first].sum(axis=1) == 0, "delta", "wye"),
            "scaling": 1.0,
            "in_service": True,
        }
        self._empty = {name: net[name] for name in ("load", "asymmetric_load")}
        known = (column(net[name], own).notna().all() for name, columns in ZERO_SEQUENCE.items() for own in columns)
        self.unbalanced = all(known) and self._solves(unbalanced=True)
        """Whether ``runpp_3ph`` can solve it."""
        self.usable = self.unbalanced or (self._three_phase and self._solves(unbalanced=False))
        """Whether pandapower can solve it with its loads on their phases."""

    def solve(self, power_va: Phasors, level: Floats) -> Floats:
        """As ``UserModel.solve``. It is ``runpp`` if the loads are balanced, or if that is all that the net allows."""
        by_phase = np.zeros((len(self._placed["bus"]), 3, len(level)), complex)
        np.add.at(by_phase, (self._load, self._phase), power_va / 1e6)
        balanced = self._three_phase and (not self.unbalanced or np.allclose(by_phase, by_phase[:, :1], 1e-9, 0))
        volts = np.full(power_va.shape, np.nan)
        for time, own in enumerate(level):
            try:
                volts[:, time] = self._volts(by_phase[..., time], own, not balanced)
            except (self._pp.LoadflowNotConverged, np.linalg.LinAlgError):
                continue
        return volts

    def _solves(self, unbalanced: bool) -> bool:
        try:
            volts = self._volts(np.zeros((len(self._placed["bus"]), 3), complex), 1.0, unbalanced)
        except Exception:  # pandapower refuses a net with errors of many kinds.
            return False
        return bool(np.isfinite(volts).all())

    def _volts(self, power_mva: Phasors, level: float, unbalanced: bool) -> Floats:
        net, total = self._net, power_mva.sum(axis=1)
        kind, columns = "load", {"p_mw": total.real, "q_mvar": total.imag}
        if unbalanced:
            kind, columns = "asymmetric_load", {}
            for phase, own in zip("abc", power_mva.T, strict=True):
                columns |= {f"p_{phase}_mw": own.real, f"q_{phase}_mvar": own.imag}
        net.update(self._empty)
        net[kind] = pd.DataFrame({**dict.fromkeys(self._empty[kind], 0.0), **self._placed, **columns})
        net.ext_grid["vm_pu"] = self._booked_pu * level
        with _quietly():
            if unbalanced:
                self._pp.runpp_3ph(net, numba=False)
                found = net.res_bus_3ph.reindex(net.bus.index)
                size, angle = (
                    found[[name.format(one) for one in "abc"]].to_numpy() for name in ("vm_{}_pu", "va_{}_degree")
                )
            else:
                self._pp.runpp(net, numba=False)
                size, angle = net.res_bus.vm_pu.reindex(net.bus.index).to_numpy()[:, None], np.array([0, -120, 120])
        phasors = size * np.exp(1j * np.deg2rad(angle)) * net.bus.vn_kv.to_numpy()[:, None] * 1e3 / np.sqrt(3)
        volts = np.abs((phasors[self._row] * self._across).sum(axis=1))
        # pandapower gives NaN for a bus with no supply, and runpp_3ph also for all buses where it breaks down.
        return np.nan_to_num(volts) if np.isfinite(volts).any() else volts


def _typed(table: pd.DataFrame, empty: pd.DataFrame) -> pd.DataFrame:
    """A copy with pandapower's own types, which JSON does not keep, and with no column of objects other than text."""
    columns: dict[str, Any] = {}
    for name, cells in table.drop(columns=["name", "geo"], errors="ignore").items():
        kind = empty[name].dtype.kind if name in empty else "O"
        if kind == "b" or str(name).endswith("dependency_table"):
            columns[name] = column(table, name, 0) != 0
        elif cells.map(lambda cell: isinstance(cell, str)).any() or (name in empty and kind == "O"):
            columns[name] = cells.astype(object).map(lambda cell: cell if isinstance(cell, str) else None)
        else:
            columns[name] = column(table, name).astype("int64" if kind in "iu" and cells.notna().all() else float)
    return pd.DataFrame(columns, table.index).assign(name=None)


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield
