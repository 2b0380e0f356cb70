"""pandapower networks, in and out."""

import json
from collections.abc import Mapping
from importlib import import_module
from math import nan
from pathlib import Path
from typing import Any

import pandas as pd

from voltprint.io.network.elements import FREQUENCY_HZ, STIFF_VA, Bus, Element, Grid, Written, unique_names
from voltprint.model.books import refuse_elements
from voltprint.model.notes import InputError, Note, counted, examples

TABLES = ("bus", "line", "trafo", "switch", "ext_grid")
UNSUPPORTED = ("trafo3w", "impedance")
HIGHEST_LV_KV = 1


def load_net(path: Path) -> dict[str, pd.DataFrame]:
    """The tables in a file from ``pandapower.to_json``."""
    if not path.is_file():
        raise InputError("no such file or folder")
    try:
        net = json.loads(path.read_bytes())["_object"]
        net = json.loads(net) if isinstance(net, str) else net
        tables = {name: json.loads(net[name]["_object"]) for name in (*TABLES, *UNSUPPORTED) if name in net}
        return {name: pd.DataFrame(table["data"], table["index"], table["columns"]) for name, table in tables.items()}
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            "is neither a folder with lines.csv and transformers.csv nor a file from pandapower.to_json"
        ) from error


def net_tables(net: Mapping[str, Any], source: str | None, notes: list[Note]) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """The lines and transformers that are switched in at the source's voltage level, and the source's bus."""
    try:
        return _tables(net, source, notes)
    except InputError:
        raise
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"a pandapower table or column is missing or damaged: {error}".splitlines()[0]) from error


def _tables(net: Mapping[str, Any], source: str | None, notes: list[Note]) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    for kind in UNSUPPORTED:
        if kind in net and (live := net[kind].in_service.astype(bool)).any():
            raise InputError(
                f"{kind} {live.idxmax()} is in service, but only lines and two-winding transformers can be"
            )
    lines, trafos = _live(net, "line", ["from_bus", "to_bus"]), _live(net, "trafo", ["hv_bus", "lv_bus"])
    bus, kv = _joined_buses(net), net["bus"].vn_kv
    start = _source(net, source, bus, lines, trafos)
    own_lines = lines[lines.from_bus.map(kv) == kv[start]]
    own_trafos = trafos[trafos.hv_bus.map(kv) == kv[start]]
    for noun, kept, table in (("line", own_lines, net["line"]), ("transformer", own_trafos, net["trafo"])):
        if left := len(table) - len(kept):
            notes.append(f"Left out {counted(left, noun)}: open, out of service or not at {kv[start]:g} kV.")
    if (own_lines.c_nf_per_km > 0).any():
        notes.append("Did not use the lines' capacitance.")
    return _lines(own_lines, bus), _transformers(own_trafos, bus), bus[start]


def _names(table: pd.DataFrame, prefix: str) -> pd.Series:
    """Each element's name, or its index where the name is blank or shared."""
    names = table["name"].astype("string").fillna("").str.strip().astype(object)
    return names.where((names != "") & ~names.duplicated(keep=False), [f"{prefix}{index}" for index in table.index])


def _live(net: Mapping[str, Any], kind: str, ends: list[str]) -> pd.DataFrame:
    table, switch, bus = net[kind].assign(name=_names(net[kind], f"{kind} ")), net["switch"], net["bus"]
    refuse_elements(kind, table["name"], {"is on a bus that does not exist": ~table[ends].isin(bus.index).all(axis=1)})
    opened = switch.element[(switch.et == kind[0]) & ~switch.closed.astype(bool)]
    fed = table[ends].isin(bus.index[bus.in_service.astype(bool)]).all(axis=1)
    return table[table.in_service.astype(bool) & fed & ~table.index.isin(opened)]


def _joined_buses(net: Mapping[str, Any]) -> pd.Series:
    """Each bus's name, shared by buses that closed switches join."""
    names, switch, live = _names(net["bus"], ""), net["switch"], net["bus"].in_service
    closed = switch[(switch.et == "b") & switch.closed.astype(bool)]
    for one, other in zip(closed.bus, closed.element, strict=True):
        if live[one] and live[other]:
            names[names == names[other]] = names[one]
    return names


def _source(
    net: Mapping[str, Any], named: str | None, bus: pd.Series, lines: pd.DataFrame, trafos: pd.DataFrame
) -> int:
    """The bus named, or the external grid's, or the far side of the one substation transformer that it feeds."""
    names = _names(net["bus"], "")
    if named is not None:
        if not (found := names == str(named)).any():
            raise InputError(f"no bus is called {str(named)!r}")
        return found.idxmax()
    grids = net["ext_grid"].bus[net["ext_grid"].in_service.astype(bool)].unique()
    if len(grids) != 1:
        where = f"external grids at buses {examples(names[grids])}" if len(grids) else "no external grid"
        raise InputError(f"has {where}; name the feeder's source with --source-bus")
    below = trafos[(trafos.hv_bus.map(bus) == bus[grids[0]]) & (trafos.vn_lv_kv > HIGHEST_LV_KV)].lv_bus
    if below.empty or bus[grids[0]] in {*lines.from_bus.map(bus), *lines.to_bus.map(bus)}:
        return grids[0]
    if below.map(bus).nunique() > 1:
        raise InputError(f"the external grid feeds buses {examples(names[below])}; name one with --source-bus")
    return below.iloc[0]


def _lines(lines: pd.DataFrame, bus: pd.Series) -> pd.DataFrame:
    length = lines.length_km / lines.parallel
    return pd.DataFrame(
        {
            "line": lines["name"],
            "from_bus": lines.from_bus.map(bus),
            "to_bus": lines.to_bus.map(bus),
            "r_ohm": lines.r_ohm_per_km * length,
            "x_ohm": lines.x_ohm_per_km * length,
        }
    )


def _transformers(trafos: pd.DataFrame, bus: pd.Series) -> pd.DataFrame:
    kva = 1e3 * trafos.sn_mva * trafos.parallel
    step = (
        trafos.tap_step_percent.astype(float)
        .fillna(0)
        .mask(trafos.get("tap_changer_type", trafos.tap_side).isin(["Ideal"]), 0)
    )
    tap = (trafos.tap_pos.astype(float) - trafos.tap_neutral.astype(float)).fillna(0) * step
    on_lv = trafos.tap_side.isin(["lv"])  # More LV turns do what fewer HV turns would.
    return pd.DataFrame(
        {
            "transformer": trafos["name"],
            "hv_bus": trafos.hv_bus.map(bus),
            "kva": kva,
            "hv_kv": trafos.vn_hv_kv,
            "lv_kv": trafos.vn_lv_kv,
            "uk_percent": trafos.vk_percent,
            "load_loss_kw": trafos.vkr_percent / 100 * kva,
            "no_load_loss_kw": trafos.pfe_kw * trafos.parallel,
            # pandapower takes a no-load current that is too small for the loss as having no reactive part.
            "i0_percent": trafos.i0_percent.clip(lower=trafos.pfe_kw / trafos.sn_mva / 10),
            "tap_percent": tap.mask(on_lv, 1e4 / (100 + tap) - 100),
            "tap_step_percent": step.abs().mask(on_lv, step.abs() / (1 + tap / 100) ** 2),
        }
    )


def write(grid: Grid) -> Written:
    try:
        pp = import_module("pandapower")
    except ImportError as error:
        raise InputError(
            f"exporting to pandapower needs that package ({error}); "
            'in Voltprint\'s folder, run: pip install ".[pandapower]"'
        ) from error
    grid, notes = grid.in_three_phases("pandapower")
    names, net = unique_names(grid.elements), pp.create_empty_network("voltprint", FREQUENCY_HZ, add_stdtypes=False)
    at = {bus: number for number, bus in enumerate(grid.buses)}
    pp.create_buses(net, len(at), [bus.nominal_v / 1e3 for bus in at], name=[names[bus] for bus in at])
    stiff = {"s_sc_max_mva": STIFF_VA / 1e6, "rx_max": 0.1, "x0x_max": 1.0, "r0x0_max": 0.1}
    for source in grid.sources:
        pp.create_ext_grid(net, at[source.bus], source.mean_pu, name=names[source], **stiff)
    for add in (_add_lines, _add_transformers, _add_loads):
        add(pp, net, grid, at, names)
    return Written("network.json", pp.to_json(net), names, notes)


def _add_lines(pp: Any, net: Any, grid: Grid, at: dict[Bus, int], names: dict[Element, str]) -> None:
    if lines := grid.lines:
        pp.create_lines_from_parameters(
            net,
            [at[line.start] for line in lines],
            [at[line.end] for line in lines],
            name=[names[line] for line in lines],
            length_km=1.0,
            r_ohm_per_km=[line.z1_ohm.real for line in lines],
            x_ohm_per_km=[line.z1_ohm.imag for line in lines],
            r0_ohm_per_km=[line.z0_ohm.real for line in lines],
            x0_ohm_per_km=[line.z0_ohm.imag for line in lines],
            c_nf_per_km=0.0,
            c0_nf_per_km=0.0,
            max_i_ka=nan,
        )


def _add_transformers(pp: Any, net: Any, grid: Grid, at: dict[Bus, int], names: dict[Element, str]) -> None:
    for one in grid.transformers:
        pp.create_transformer_from_parameters(
            net,
            at[one.hv],
            at[one.lv],
            name=names[one],
            sn_mva=one.kva / 1e3,
            vn_hv_kv=one.hv_v / 1e3,
            vn_lv_kv=one.lv.nominal_v / 1e3,
            vkr_percent=100 * one.z_pu.real,
            vk_percent=100 * abs(one.z_pu),
            pfe_kw=0.0,
            i0_percent=0.0,
            shift_degree=330,
            tap_changer_type="Ratio",
            tap_side="hv",
            tap_neutral=0,
            tap_min=-one.tap_limit,
            tap_max=one.tap_limit,
            tap_pos=one.tap_position,
            tap_step_percent=one.tap_step_percent,
        )
    for shunt in grid.shunts:
        mva = shunt.siemens.conjugate() * shunt.bus.nominal_v**2 / 1e6
        pp.create_shunt(net, at[shunt.bus], p_mw=mva.real, q_mvar=mva.imag, name=names[shunt])


def _add_loads(pp: Any, net: Any, grid: Grid, at: dict[Bus, int], names: dict[Element, str]) -> None:
    for load in grid.loads:
        if load.phase is None:
            pp.create_load(net, at[load.bus], load.power_va.real / 1e6, load.power_va.imag / 1e6, name=names[load])
            continue
        powers: dict[str, float] = {}
        kind, each = ("delta", load.lagging_order_pairs_va) if load.between_phases else ("wye", load.lagging_order_va)
        for letter, power in zip("abc", each, strict=True):
            powers |= {f"p_{letter}_mw": power.real / 1e6, f"q_{letter}_mvar": power.imag / 1e6}
        pp.create_asymmetric_load(net, at[load.bus], name=names[load], type=kind, **powers)
