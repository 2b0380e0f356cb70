"""Read a pandapower network. That needs only its tables, so it works without the package."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.io.network.pandapower_taps import column, looked_up, note_idle_taps, read_transformers
from voltprint.model.books import (
    LEVEL_TOLERANCE,
    SourceBus,
    check_books,
    check_levels,
    islands,
    named_buses,
    refuse_elements,
    sources_at,
)
from voltprint.model.feeders import HIGHEST_LV_V, energised
from voltprint.model.network import NO_ROW, Network, by_tap, elements
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples
from voltprint.numerics.arrays import Bools, Ints

Net: TypeAlias = Mapping[str, Any]
"""A pandapower network, or just its ``TABLES`` and ``SETTINGS``."""

LOADS = {"load": 1, "sgen": -1, "gen": -1, "storage": 1}
"""The tables that become loads, with the sign of their power."""
LINKS = {"trafo3w": ("hv_bus", "mv_bus", "lv_bus"), "impedance": ("from_bus", "to_bus")}
"""The branches that are not modelled, and so may only be above a source."""
UNUSED = ("motor", "ward", "xward", "asymmetric_load", "asymmetric_sgen", "svc", "ssc")
TABLES = (
    *("bus", "bus_geodata", "line", "trafo", "switch", "shunt", "ext_grid", *LOADS, *LINKS, *UNUSED),
    *("trafo_characteristic_table", "shunt_characteristic_table", "dcline", "tcsc", "vsc", "controller"),
)
SETTINGS = ("f_hz", "sn_mva", "std_types")
HIGHEST_MV_V = 52_000
"""The upper limit of MV switchgear in IEC 62271-200."""


def load_net(path: Path) -> Net:
    """The tables in a file from ``pandapower.to_json``. Nothing that the file names is imported."""
    if not path.is_file():
        raise InputError("no such file or folder", ErrorCode.UNREADABLE_FILE)
    try:
        net = json.loads(path.read_bytes(), object_hook=_plain_number)["_object"]
        net = json.loads(net, object_hook=_plain_number) if isinstance(net, str) else net
        tables = {name: json.loads(net[name]["_object"]) for name in TABLES if name in net}
        frames = {name: pd.DataFrame(table["data"], table["index"], table["columns"]) for name, table in tables.items()}
        return frames | {name: net[name] for name in SETTINGS if name in net}
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = "is neither a folder with lines.csv and transformers.csv nor a file from pandapower.to_json"
        raise InputError(cause, ErrorCode.UNREADABLE_FILE) from error


def _plain_number(node: dict[str, Any]) -> Any:
    """pandapower writes a NumPy number as an object that names its class."""
    if node.get("_module") == "numpy" and str(node.get("_class")).startswith(("int", "uint", "float")):
        return float(node["_object"])
    return node


def read(net: Net, source_bus: SourceBus, notes: list[Note]) -> Network:
    """The net's buses, lines, transformers, switches, shunts and loads at every voltage level, with its MV sources.

    Args:
        net: The pandapower network.
        source_bus: The names of the buses that are fed from above, if they do not follow from the external grids.
        notes: Gains a note on what is assumed or not used.

    Raises:
        InputError: A table is damaged, or an element is impossible or of a kind that is not modelled.
    """
    with as_input_errors():
        return _read(net, source_bus, notes)


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Turn what a missing or damaged table raises into an ``InputError``."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        cause = f"a pandapower table or column is missing or damaged: {error}".splitlines()[0]
        raise InputError(cause, ErrorCode.MISSING_COLUMN) from error


def plant_of(net: Net) -> tuple[Network, pd.DataFrame]:
    """The buses, lines, transformers, switches and shunts, row for row, and the transformers' nameplates."""
    names = row_names(net["trafo"], "trafo ")
    nameplates, transformers = read_transformers(net["trafo"], names, net.get("trafo_characteristic_table"))
    network = Network(
        buses=_buses(net),
        lines=_lines(net),
        transformers=elements("transformers", transformers.assign(**placed(net, "trafo", "hv_bus", "lv_bus"))),
        switches=_switches(net),
        shunts=_shunts(net) if "shunt" in net else elements("shunts"),
        frequency_hz=float(net.get("f_hz", 50)),
    )
    return network, nameplates


def _read(net: Net, source_bus: SourceBus, notes: list[Note]) -> Network:
    network, nameplates = plant_of(net)
    network, names = replace(network, loads=_loads(net)), nameplates.transformer
    network = replace(network, sources=sources_at(network.buses, _sources(net, network, source_bus)))
    own_lines, own_transformers = energised(network)
    lines, transformers = network.lines[own_lines], network.transformers[own_transformers]
    ends = np.r_[network.sources.bus, lines.from_bus, lines.to_bus, transformers.hv_bus]
    _check_unmodelled(net, network, np.isin(network.node, network.node[ends]), notes)
    check_books(
        lines.rename(columns={"id": "line"}), nameplates[own_transformers], transformers.lv_v.to_numpy() > HIGHEST_LV_V
    )
    check_levels(transformers, network.buses.nominal_v.to_numpy())
    note_idle_taps(net["trafo"][own_transformers], names[own_transformers], notes)
    return _with_idle_cables(_with_cores(network))


def row_names(table: pd.DataFrame, prefix: str) -> pd.Series:
    """Each element's name, or its index where the name is blank or shared."""
    names = table["name"].astype("string").fillna("").str.strip().astype(object)
    return names.where((names != "") & ~names.duplicated(keep=False), [f"{prefix}{index}" for index in table.index])


def placed(net: Net, kind: str, *ends: str) -> dict[str, pd.Series | Ints]:
    """The columns ``id`` and ``in_service`` of a table, and the rows of the buses at its `ends`."""
    table, names = net[kind], row_names(net[kind], f"{kind} ")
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
    return elements("buses", {"id": row_names(bus, ""), **columns})


def _point(geo: Any) -> tuple[float, float]:
    """The coordinates of a GeoJSON point, given as text or parsed. Anything else has none."""
    with suppress(ValueError, KeyError, TypeError):
        x, y, *_ = (json.loads(geo) if isinstance(geo, str) else geo)["coordinates"]
        return float(x), float(y)
    return np.nan, np.nan


def in_service(net: Net, kind: str) -> pd.DataFrame:
    """The rows of a table that are in service. A table that is absent has none."""
    return net[kind][net[kind].in_service.astype(bool)] if kind in net else pd.DataFrame(columns=["name", "bus"])


def _lines(net: Net) -> pd.DataFrame:
    """Lines in parallel become one. A capacitance C for each km gives the charging 2π · f · C · length."""
    line = net["line"]
    km, farad = line.length_km / line.parallel, 1e-9 * column(line, "c_nf_per_km", 0) * line.length_km * line.parallel
    columns = {
        "r_ohm": line.r_ohm_per_km * km,
        "x_ohm": line.x_ohm_per_km * km,
        "r0_ohm": column(line, "r0_ohm_per_km") * km,
        "x0_ohm": column(line, "x0_ohm_per_km") * km,
        "charging_siemens": 2 * np.pi * float(net.get("f_hz", 50)) * farad,
        "length_m": 1e3 * line.length_km,
        "rating_a": (1e3 * column(line, "max_i_ka") * column(line, "df", 1) * line.parallel).replace(np.inf, np.nan),
    }
    return elements("lines", placed(net, "line", "from_bus", "to_bus") | columns)


def _switches(net: Net) -> pd.DataFrame:
    switch = net["switch"]
    others = {
        end: np.where(switch.et == kind[0], net[kind].index.get_indexer(switch.element), NO_ROW)
        for end, kind in (("other_bus", "bus"), ("line", "line"), ("transformer", "trafo"))
    }
    columns = {"bus": net["bus"].index.get_indexer(switch.bus), "closed": switch.closed.astype(bool), **others}
    return elements("switches", {"id": row_names(switch, "switch "), **columns})


def _shunts(net: Net) -> pd.DataFrame:
    """A step that draws S at the voltage U has G + jB = S / U². A tabulated S is shared by the steps that are on."""
    shunt, powers = net["shunt"], ["p_mw", "q_mvar"]
    step, kv = column(shunt, "step", 1), column(shunt, "vn_kv").fillna(shunt.bus.map(net["bus"].vn_kv))
    tabulated = step.where((column(shunt, "step_dependency_table", 0) != 0) & (step > 0))
    mva = looked_up(shunt, tabulated, net.get("shunt_characteristic_table"), powers).div(step, axis=0)
    g_siemens, b_siemens = (mva[name].fillna(column(shunt, name, 0)) / kv**2 for name in powers)
    steps = {"steps": np.maximum(column(shunt, "max_step", 1), step), "steps_on": step}
    return elements("shunts", placed(net, "shunt", "bus") | {"g_siemens": g_siemens, "b_siemens": b_siemens, **steps})


def _loads(net: Net) -> pd.DataFrame:
    """Those in service, each with its scaling. A generator that holds its voltage states no vars, and gets none."""
    parts = [elements("loads")]
    for kind in LOADS:
        if kind in net:
            table, place = net[kind], placed(net, kind, "bus")
            per_mw = 1e6 * LOADS[kind] * column(table, "scaling", 1)
            power = {"p_w": per_mw * column(table, "p_mw", 0), "q_var": per_mw * column(table, "q_mvar", 0)}
            parts.append(elements("loads", place | power)[np.asarray(place["in_service"])])
    return pd.concat(parts, ignore_index=True)


def _with_cores(network: Network) -> Network:
    """Give a transformer with no G or B those of the shunt of its name on its HV bus, where ``export`` puts them."""
    units, shunts, core = network.transformers.copy(), network.shunts, ["g_siemens", "b_siemens"]
    bare = units.assign(node=network.node[units.hv_bus], unit=units.index)[(units[core] == 0).all(axis=1)]
    fixed = shunts.assign(node=network.node[shunts.bus], shunt=shunts.index).query(
        "in_service and steps == steps_on == 1"
    )
    pairs = fixed.merge(bare[["id", "node", "unit", "tap_percent"]], on=["id", "node"])
    units.loc[pairs.unit, core] = pairs[core].to_numpy() / by_tap(pairs.tap_percent.to_numpy())[2:].T
    return replace(network, transformers=units).only(shunts=~shunts.index.isin(pairs.shunt))


def _with_idle_cables(network: Network) -> Network:
    """A cable that is open at one end still draws its charging at the other. It goes out of service, for a shunt."""
    lines, opened = network.lines, network.switches[~network.switches.closed]
    cut = {*zip(opened.line, opened.bus, strict=True)}
    at_start, at_end = (
        network.buses.in_service.to_numpy()[ends] & np.array([end not in cut for end in ends.items()], bool)
        for ends in (lines.from_bus, lines.to_bus)
    )
    idle = lines.in_service & (at_start != at_end) & (lines.charging_siemens > 0)
    bus = lines.from_bus.where(at_start, lines.to_bus)
    shunts = elements("shunts", {"id": lines.id + " charging", "bus": bus, "b_siemens": -lines.charging_siemens})[idle]
    lines = lines.assign(in_service=lines.in_service & ~idle)
    return replace(network, lines=lines, shunts=pd.concat([network.shunts, shunts], ignore_index=True))


def _terminals(net: Net, kind: str) -> dict[str, list[int]]:
    """The rows of the buses of each of the ``LINKS`` in service, by its name, less those behind an open switch."""
    table, opened = in_service(net, kind), net["switch"].query("et == 't3' and closed == False")
    cut = {*zip(opened.element, opened.bus, strict=True)} if kind == "trafo3w" else set()
    return {
        name: [net["bus"].index.get_loc(bus) for bus in table.loc[index, list(LINKS[kind])] if (index, bus) not in cut]
        for index, name in row_names(table, f"{kind} ").items()
    }


def _sources(net: Net, network: Network, named: SourceBus) -> Ints:
    """The buses named, or else those at which the supply from the external grids reaches MV lines or transformers.

    The supply is followed down through all that is above MV, and through a substation that has no lines of its own.
    """
    names, nominal_v = network.buses.id, network.buses.nominal_v.to_numpy()
    if named is not None:
        wanted = named_buses(named, {*names})
        if unknown := [name for name in wanted if name not in {*names}]:
            raise InputError(f"no bus is called {examples(unknown)}", ErrorCode.NO_MATCH)
        return np.array([(names == name).idxmax() for name in wanted])
    slack = in_service(net, "gen").pipe(lambda gen: gen[column(gen, "slack", 0) != 0])
    entries = [net["bus"].index.get_loc(bus) for bus in (*in_service(net, "ext_grid").bus, *slack.bus)]
    lines, units = (network.tables[table][network.switched_in(table)] for table in ("lines", "transformers"))
    zone = islands(len(names), np.r_[lines.from_bus, names.index], np.r_[lines.to_bus, network.node])
    steps_down = (units.lv_v > HIGHEST_LV_V) & (units.lv_v < (1 - LEVEL_TOLERANCE) * units.hv_v)
    links = [
        *units[steps_down][["hv_bus", "lv_bus"]].to_numpy(),
        *(own for kind in LINKS for own in _terminals(net, kind).values()),
    ]
    distributes = {*zone[lines.from_bus], *zone[units.hv_bus[~steps_down]]}
    leads_on = distributes | {*zone[units.hv_bus]} | {zone[own[0]] for own in links if len(own)}
    entries, found = [bus for bus in entries if network.buses.in_service[bus]], dict[int, int]()
    for entry in entries:
        ends = [bus for own in links if zone[entry] in zone[own] for bus in own if zone[bus] != zone[entry]]
        below = [bus for bus in ends if HIGHEST_LV_V < nominal_v[bus] <= nominal_v[entry] and zone[bus] in leads_on]
        if below and (nominal_v[entry] > HIGHEST_MV_V or zone[entry] not in distributes):
            entries += [bus for bus in dict.fromkeys(below) if bus not in entries]
        elif zone[entry] in leads_on:
            found.setdefault(network.node[entry], entry)
    if not found:
        cause = "has no external grid that feeds a line or transformer; name the source with --source-bus"
        raise InputError(cause, ErrorCode.AMBIGUOUS)
    return np.array(list(found.values()))


def _check_unmodelled(net: Net, network: Network, fed: Bools, notes: list[Note]) -> None:
    """Refuse a branch of ``LINKS`` below a source, and note the ``UNUSED`` plant on the MV buses that are `fed`."""
    below = fed & ~np.isin(network.node, network.node[network.sources.bus])
    for kind in LINKS:
        for name, buses in _terminals(net, kind).items():
            if below[buses].any() or (kind == "trafo3w" and fed[buses[:1]].any() and not fed[buses[1:]].any()):
                cause = "is in service below a source, where only lines and two-winding transformers are modelled"
                raise InputError(f"{kind} {name!r} {cause}", ErrorCode.BAD_NETWORK)
    for kind in UNUSED:
        table = in_service(net, kind)
        if len(own := row_names(table, f"{kind} ")[fed[net["bus"].index.get_indexer(table.bus)]]):
            notes.append(Note(f"Did not use {kind} {examples(own)}, as that kind is not modelled.", NoteCode.NOT_USED))
