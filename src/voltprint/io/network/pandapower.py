"""pandapower networks, in and out. Reading needs only the tables, so it works without the package."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.io.network.exporting import (
    FREQUENCY_HZ,
    STIFF_VA,
    Names,
    Written,
    between_phases,
    in_three_phases,
    lines_for_export,
    name_table,
    per_unit_impedance,
    power_by_phase,
    source_pu,
    tap_changer,
    unique_names,
)
from voltprint.model.books import check_books, refuse_elements, transformer_columns
from voltprint.model.feeders import energised
from voltprint.model.network import NO_ROW, Network, elements
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.supply import THREE_PHASE
from voltprint.numerics.arrays import Floats, Ints

Net: TypeAlias = Mapping[str, pd.DataFrame]
"""A pandapower network, or just its tables."""

TABLES = ("bus", "bus_geodata", "line", "trafo", "switch", "shunt", "ext_grid")
UNSUPPORTED = ("trafo3w", "impedance")
HIGHEST_LV_V = 1000


def load_net(path: Path) -> Net:
    """The tables in a file from ``pandapower.to_json``. Nothing that the file names is imported."""
    if not path.is_file():
        raise InputError("no such file or folder", ErrorCode.UNREADABLE_FILE)
    try:
        net = json.loads(path.read_bytes())["_object"]
        net = json.loads(net) if isinstance(net, str) else net
        tables = {name: json.loads(net[name]["_object"]) for name in (*TABLES, *UNSUPPORTED) if name in net}
        return {name: pd.DataFrame(table["data"], table["index"], table["columns"]) for name, table in tables.items()}
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = "is neither a folder with lines.csv and transformers.csv nor a file from pandapower.to_json"
        raise InputError(cause, ErrorCode.UNREADABLE_FILE) from error


def read(net: Net, source_bus: str | None, notes: list[Note]) -> Network:
    """The net's buses, lines, transformers, switches and shunts at every voltage level, with one source.

    Args:
        net: The pandapower network.
        source_bus: The name of the bus at which the feeder starts, if that does not follow from the external grid.
        notes: Gains a note on what is not part of that feeder.

    Raises:
        InputError: A table is damaged, or an element is impossible or of a kind that is not modelled.
    """
    try:
        return _read(net, source_bus, notes)
    except InputError:
        raise
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        cause = f"a pandapower table or column is missing or damaged: {error}".splitlines()[0]
        raise InputError(cause, ErrorCode.MISSING_COLUMN) from error


def _read(net: Net, source_bus: str | None, notes: list[Note]) -> Network:
    for kind in UNSUPPORTED:
        if kind in net and (live := net[kind].in_service.astype(bool)).any():
            cause = "is in service, but only lines and two-winding transformers are modelled"
            raise InputError(f"{kind} {live.idxmax()} {cause}", ErrorCode.BAD_NETWORK)
    nameplates = _nameplates(net["trafo"])
    with np.errstate(all="ignore"):  # An impossible nameplate is refused below, if it is part of the feeder.
        transformers = transformer_columns(nameplates).assign(**_placed(net, "trafo", "hv_bus", "lv_bus"))
    network = Network(
        buses=_buses(net),
        lines=_lines(net),
        transformers=elements("transformers", transformers),
        switches=_switches(net),
        shunts=_shunts(net) if "shunt" in net else elements("shunts"),
    )
    source = _source(net, network, source_bus)
    network = replace(network, sources=elements("sources", {"id": ["source"], "bus": source}))
    own_lines, own_transformers = energised(network)
    kv = network.buses.nominal_v[source] / 1e3
    for noun, own in (("line", own_lines), ("transformer", own_transformers)):
        if left := int((~own).sum()):
            text = f"Left out {counted(left, noun)}: open, out of service or not at {kv:g} kV."
            notes.append(Note(text, NoteCode.NOT_USED))
    if (net["line"].c_nf_per_km[own_lines] > 0).any():
        notes.append(Note("Did not use the lines' capacitance.", NoteCode.NOT_USED))
    check_books(network.lines[own_lines].rename(columns={"id": "line"}), nameplates[own_transformers], np.array(True))
    return network


def _names(table: pd.DataFrame, prefix: str) -> pd.Series:
    """Each element's name, or its index where the name is blank or shared."""
    names = table["name"].astype("string").fillna("").str.strip().astype(object)
    return names.where((names != "") & ~names.duplicated(keep=False), [f"{prefix}{index}" for index in table.index])


def _placed(net: Net, kind: str, *ends: str) -> dict[str, pd.Series | Ints]:
    """The columns ``id`` and ``in_service`` of a table, and the rows of the buses at its `ends`."""
    table, names = net[kind], _names(net[kind], f"{kind} ")
    rows = {end: net["bus"].index.get_indexer(table[end]) for end in ends}
    refuse_elements(kind, names, {"is on a bus that does not exist": np.min([*rows.values()], axis=0) < 0})
    return {"id": names, "in_service": table.in_service.astype(bool), **rows}


def _buses(net: Net) -> pd.DataFrame:
    bus = net["bus"]
    if "bus_geodata" in net:  # pandapower 2
        x, y = net["bus_geodata"].reindex(bus.index, columns=["x", "y"]).to_numpy(float).T
    else:
        x, y = np.reshape([_point(geo) for geo in bus.get("geo", [None] * len(bus))], (-1, 2)).T
    columns = {"nominal_v": 1e3 * bus.vn_kv, "in_service": bus.in_service.astype(bool), "x": x, "y": y}
    return elements("buses", {"id": _names(bus, ""), **columns})


def _point(geo: Any) -> tuple[float, float]:
    """The coordinates of a GeoJSON point, given as text or parsed. Anything else has none."""
    with suppress(ValueError, KeyError, TypeError):
        x, y, *_ = (json.loads(geo) if isinstance(geo, str) else geo)["coordinates"]
        return float(x), float(y)
    return np.nan, np.nan


def _lines(net: Net) -> pd.DataFrame:
    """Lines in parallel become one."""
    line = net["line"]

    def optional(column: str, default: float = np.nan) -> Floats:
        return pd.to_numeric(line.get(column, default), errors="coerce")

    km = line.length_km / line.parallel
    columns = {
        "r_ohm": line.r_ohm_per_km * km,
        "x_ohm": line.x_ohm_per_km * km,
        "r0_ohm": optional("r0_ohm_per_km") * km,
        "x0_ohm": optional("x0_ohm_per_km") * km,
        "length_m": 1e3 * line.length_km,
        "rating_a": (1e3 * optional("max_i_ka") * optional("df", 1) * line.parallel).replace(np.inf, np.nan),
    }
    return elements("lines", _placed(net, "line", "from_bus", "to_bus") | columns)


def _nameplates(trafos: pd.DataFrame) -> pd.DataFrame:
    """The transformers with the columns of ``transformers.csv``. Those in parallel become one."""
    kva = 1e3 * trafos.sn_mva * trafos.parallel
    shifts_only = trafos.get("tap_changer_type", trafos.tap_side).isin(["Ideal"])
    step = trafos.tap_step_percent.astype(float).fillna(0).mask(shifts_only, 0)
    tap = (trafos.tap_pos.astype(float) - trafos.tap_neutral.astype(float)).fillna(0) * step
    on_lv = trafos.tap_side.isin(["lv"])  # More LV turns do what fewer HV turns would.
    return pd.DataFrame(
        {
            "transformer": _names(trafos, "trafo "),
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


def _switches(net: Net) -> pd.DataFrame:
    switch = net["switch"]
    others = {
        column: np.where(switch.et == kind[0], net[kind].index.get_indexer(switch.element), NO_ROW)
        for column, kind in (("other_bus", "bus"), ("line", "line"), ("transformer", "trafo"))
    }
    columns = {"bus": net["bus"].index.get_indexer(switch.bus), "closed": switch.closed.astype(bool), **others}
    return elements("switches", {"id": _names(switch, "switch "), **columns})


def _shunts(net: Net) -> pd.DataFrame:
    """A shunt that draws S in each step at the voltage U has the admittance G + jB = steps · S / U²."""
    shunt = net["shunt"]
    per_mva = shunt.step.astype(float) / shunt.vn_kv.astype(float).fillna(shunt.bus.map(net["bus"].vn_kv)) ** 2
    columns = {"g_siemens": shunt.p_mw * per_mva, "b_siemens": shunt.q_mvar * per_mva}
    return elements("shunts", _placed(net, "shunt", "bus") | columns)


def _source(net: Net, network: Network, named: str | None) -> int:
    """The bus named, or the external grid's, or the far side of the one substation transformer that it feeds."""
    names, node = network.buses.id, network.node
    if named is not None:
        if not (found := names == str(named)).any():
            raise InputError(f"no bus is called {str(named)!r}", ErrorCode.NO_MATCH)
        return found.idxmax()
    grids = [net["bus"].index.get_loc(bus) for bus in net["ext_grid"].query("in_service == True").bus.unique()]
    if len(grids) != 1:
        where = f"external grids at buses {examples(names[grids])}" if grids else "no external grid"
        raise InputError(f"has {where}; name the feeder's source with --source-bus", ErrorCode.AMBIGUOUS)
    lines, transformers = (network.tables[table][network.switched_in(table)] for table in ("lines", "transformers"))
    below = transformers.lv_bus[(node[transformers.hv_bus] == node[grids[0]]) & (transformers.lv_v > HIGHEST_LV_V)]
    if below.empty or node[grids[0]] in node[np.r_[lines.from_bus, lines.to_bus]]:
        return grids[0]
    if len(set(node[below])) > 1:
        cause = f"the external grid feeds buses {examples(names[below])}; name one with --source-bus"
        raise InputError(cause, ErrorCode.AMBIGUOUS)
    return below.iloc[0]


def write(network: Network) -> Written:
    """``network.json`` for a network from ``exportable``.

    Raises:
        InputError: pandapower is not installed.
    """
    try:
        pp = import_module("pandapower")
    except ImportError as error:
        raise InputError(
            f"exporting to pandapower needs that package ({error}); "
            'in Voltprint\'s folder, run: pip install ".[pandapower]"',
            ErrorCode.MISSING_PACKAGE,
        ) from error
    network, notes = in_three_phases(network, "pandapower")
    names, net = unique_names(network), pp.create_empty_network("voltprint", FREQUENCY_HZ, add_stdtypes=False)
    for add in (_add_buses, _add_lines, _add_transformers, _add_loads):
        add(pp, net, network, names)
    return Written("network.json", pp.to_json(net), name_table(network, names), notes)


def _add_buses(pp: Any, net: Any, network: Network, names: Names) -> None:
    """With their sources, switches and shunts."""
    buses = network.buses
    pp.create_buses(net, len(buses), buses.nominal_v.to_numpy() / 1e3, name=names["buses"])
    located = buses[np.isfinite(buses.x + buses.y)]
    points = zip(located.x, located.y, strict=True)
    net.bus.loc[located.index, "geo"] = [json.dumps({"coordinates": point, "type": "Point"}) for point in points]
    stiff = {"s_sc_max_mva": STIFF_VA / 1e6, "rx_max": 0.1, "x0x_max": 1.0, "r0x0_max": 0.1}
    for name, bus, pu in zip(names["sources"], network.sources.bus, source_pu(network), strict=True):
        pp.create_ext_grid(net, bus, pu, name=name, **stiff)
    for name, switch in zip(names["switches"], network.switches.itertuples(), strict=True):
        pp.create_switch(net, switch.bus, switch.other_bus, "b", name=name)
    for name, shunt in zip(names["shunts"], network.shunts.itertuples(), strict=True):
        mva = complex(shunt.g_siemens, shunt.b_siemens) * buses.nominal_v[shunt.bus] ** 2 / 1e6
        pp.create_shunt(net, shunt.bus, p_mw=mva.real, q_mvar=mva.imag, name=name)


def _add_lines(pp: Any, net: Any, network: Network, names: Names) -> None:
    lines = pd.DataFrame(lines_for_export(network))
    if len(lines):
        pp.create_lines_from_parameters(
            net,
            lines.from_bus.to_numpy(),
            lines.to_bus.to_numpy(),
            name=names["lines"],
            length_km=lines.km.to_numpy(),
            **{f"{ohm}_per_km": (lines[ohm] / lines.km).to_numpy() for ohm in ("r_ohm", "x_ohm", "r0_ohm", "x0_ohm")},
            c_nf_per_km=0.0,
            c0_nf_per_km=0.0,
            max_i_ka=lines.rating_a.to_numpy() / 1e3,
        )


def _add_transformers(pp: Any, net: Any, network: Network, names: Names) -> None:
    for name, one in zip(names["transformers"], network.transformers.itertuples(), strict=True):
        z_pu, (position, step_percent, limit) = per_unit_impedance(one), tap_changer(one)
        pp.create_transformer_from_parameters(
            net,
            one.hv_bus,
            one.lv_bus,
            name=name,
            sn_mva=one.kva / 1e3,
            vn_hv_kv=one.hv_v / 1e3,
            vn_lv_kv=one.lv_v / 1e3,
            vkr_percent=100 * z_pu.real,
            vk_percent=100 * abs(z_pu),
            pfe_kw=0.0,
            i0_percent=0.0,
            shift_degree=330,
            tap_changer_type="Ratio",
            tap_side="hv",
            tap_neutral=0,
            tap_min=-limit,
            tap_max=limit,
            tap_pos=position,
            tap_step_percent=step_percent,
        )


def _add_loads(pp: Any, net: Any, network: Network, names: Names) -> None:
    loads, each_mva = network.loads.assign(delta=between_phases(network)), power_by_phase(network, delta=True) / 1e6
    for name, load, by_phase in zip(names["loads"], loads.itertuples(), each_mva, strict=True):
        if load.phases == THREE_PHASE:
            pp.create_load(net, load.bus, load.p_w / 1e6, load.q_var / 1e6, name=name)
            continue
        powers: dict[str, float] = {}
        for letter, mva in zip("abc", by_phase, strict=True):
            powers |= {f"p_{letter}_mw": mva.real, f"q_{letter}_mvar": mva.imag}
        pp.create_asymmetric_load(net, load.bus, name=name, type="delta" if load.delta else "wye", **powers)
