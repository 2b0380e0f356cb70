"""A pandapower network as a whole, from its external grids to its LV loads, with what ``runpp_3ph`` needs of it."""

from collections.abc import Mapping
from dataclasses import replace
from math import sqrt
from typing import Any

import numpy as np
import pandas as pd

from voltprint.io.network.pandapower_net import LINKS, LOADS, Net, in_service, placed, plant_of, row_names
from voltprint.io.network.pandapower_taps import changers, column, note_idle_taps, text_column
from voltprint.model.books import check_books, refuse_elements
from voltprint.model.multiphase import Multiphase
from voltprint.model.network import Network, Phasors, elements
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples
from voltprint.model.sequences import balanced_v, line_ohm, multiphase_of, note_assumed, windings_of
from voltprint.model.supply import PHASES

UNBALANCED = {"asymmetric_load": 1, "asymmetric_sgen": -1}
"""The tables with a power for each phase, and its sign."""
DELTA_PAIRS = ("AB", "BC", "CA")
"""What the columns for a, b and c are across, in a load whose ``type`` is ``delta``."""
NAMED = ("ext_grid", "line", "trafo", "switch", "shunt", *LOADS, *UNBALANCED)
REFUSED = (*LINKS, "dcline", "tcsc")
IGNORED = ("motor", "ward", "xward", "svc", "ssc", "vsc")
OHMS = ("r_ohm_per_km", "x_ohm_per_km", "r0_ohm_per_km", "x0_ohm_per_km")
SAME_CONDUCTOR = 1e-4
"""How close a line's ohms must be to its type's. Some nets have passed through single precision."""
VOLTAGE_FACTOR = 1.1
"""IEC 60909's c, with which ``runpp_3ph`` turns an external grid's short-circuit power into ohms."""
SWITCH_RX = 2.0
"""The R / X that pandapower gives a switch's ``z_ohm``."""
ZIGZAG = 2 / sqrt(3)


def names_of(net: Net, kind: str) -> pd.Series:
    """What each row of a table is called: its name, or its index where that is blank or shared, after the table's."""
    names = row_names(net[kind], "")
    while (taken := names.duplicated(keep=False)).any():  # An index is also another row's name.
        own = taken & (names == net[kind].index.astype(str)) & (names != text_column(net[kind], "name").str.strip())
        names = names.mask(own if own.any() else names.duplicated(), "#" + names)
    return names if kind == "bus" else f"{kind}." + names


def rows_of(net: Net) -> dict[str, tuple[str, int]]:
    """Each element's table and row, by its name."""
    return {name: (kind, row) for kind in NAMED if kind in net for row, name in enumerate(names_of(net, kind))}


def conductors_of(net: Net) -> pd.DataFrame:
    """The ``OHMS`` of each line type. Where it has none for the zero sequence, they are those of its lines, if any."""
    types, line = net.get("std_types", {}).get("line", {}), net["line"]
    given = pd.DataFrame.from_dict({name: own for name, own in types.items() if isinstance(own, Mapping)}, "index")
    table = pd.DataFrame({name: column(given, name) for name in OHMS})
    table = table[(table[list(OHMS[:2])] >= 0).all(axis=1) & (table[OHMS[0]] + table[OHMS[1]] > 0)]
    alike = _has_ohms_of(line, table)
    used = pd.DataFrame({name: column(line, name) for name in OHMS})[alike]
    return table.fillna(used.groupby(text_column(line, "std_type")[alike]).median())


def read_whole(net: Net, conductors: pd.DataFrame, name: str, notes: list[Note] | None = None) -> Multiphase:
    """The net conductor by conductor.

    Args:
        net: The pandapower network.
        conductors: From ``conductors_of``.
        name: What to call the net in a note.
        notes: If given, the net is checked, and this gains a note on what is assumed or not used.

    Raises:
        InputError: An element is impossible, or is of a kind that is not modelled.
    """
    network, nameplates = plant_of(net)
    ids = {table: names_of(net, kind).to_numpy() for table, kind in (("buses", "bus"), ("switches", "switch"))}
    switch_ohm = column(net["switch"], "z_ohm", 0).where(net["switch"].et == "b", 0).to_numpy() / np.hypot(1, SWITCH_RX)
    network = replace(
        network,
        buses=network.buses.assign(id=ids["buses"]),
        sources=_sources(net, network),
        lines=_lines(net, network.lines, conductors),
        transformers=_transformers(net, network.transformers, nameplates),
        switches=network.switches.assign(id=ids["switches"], r_ohm=SWITCH_RX * switch_ohm, x_ohm=switch_ohm),
        shunts=network.shunts.assign(id=names_of(net, "shunt").to_numpy()) if "shunt" in net else network.shunts,
        loads=pd.concat([_loads(net, kind) for kind in (*LOADS, *UNBALANCED)], ignore_index=True),
    )
    if notes is not None:
        _check(net, network, nameplates, name, notes)
    library: dict[str, Phasors] = {own[0]: line_ohm(*own[1:]) / 1e3 for own in conductors.itertuples()}
    model = multiphase_of(network, library)
    tapped = dict(model.elements)
    taps = changers(net["trafo"], net.get("trafo_characteristic_table"))
    for unit, changer in zip(network.transformers.id, taps, strict=True):
        if unit in tapped and (plate := tapped[unit].plate):
            tapped[unit] = replace(tapped[unit], plate=changer.on(plate))
    return replace(model, elements=tapped)


def _check(net: Net, network: Network, nameplates: pd.DataFrame, name: str, notes: list[Note]) -> None:
    for kind in REFUSED:
        table = in_service(net, kind)
        cause = "is in service, and only lines and two-winding transformers can be corrected"
        refuse_elements(kind, row_names(table, ""), {cause: np.ones(len(table), bool)})
    if not network.buses.in_service[network.sources.bus].any():
        raise InputError("has no external grid in service", ErrorCode.BAD_NETWORK)
    if not all(0 < float(net.get(own, 1)) < np.inf for own in ("f_hz", "sn_mva")):
        raise InputError("needs f_hz and sn_mva above zero", ErrorCode.BAD_NETWORK)
    refuse_elements("bus", network.buses.id, {"needs vn_kv above zero": ~(network.buses.nominal_v > 0)})
    lines = network.lines.rename(columns={"id": "line"})
    plates = nameplates.assign(transformer=network.transformers.id.to_numpy())
    check_books(lines, plates, np.ones(len(plates), bool), needs_transformer=False)
    for kind in IGNORED:
        if len(own := row_names(in_service(net, kind), "")):
            text = f"{name}: did not use {kind} {examples(own)}, as that kind is not modelled."
            notes.append(Note(text, NoteCode.NOT_USED))
    if "gen" in net and len(own := names_of(net, "gen")[_drawing(net["gen"])]):
        text = f"{name}: took {examples(own)} as constant power, which does not hold a voltage."
        notes.append(Note(text, NoteCode.ASSUMED))
    if len(in_service(net, "controller")):
        text = f"{name}: its controllers are kept but not run, so taps and powers are as in its tables."
        notes.append(Note(text, NoteCode.NOT_USED))
    note_idle_taps(net["trafo"], names_of(net, "trafo"), notes)
    note_assumed(network, name, notes)


def _drawing(table: pd.DataFrame) -> pd.Series:
    """Which rows of a table of loads or generators are in service, and are not the slack."""
    return table.in_service.astype(bool) & (column(table, "slack", 0) == 0)


def _sources(net: Net, network: Network) -> pd.DataFrame:
    """Each holds its positive-sequence voltage. In the others it has Z = c · U² / S, if it states its fault power S."""
    parts = [elements("sources")]
    for kind in ("ext_grid", "gen"):
        if kind in net:
            table, bus = net[kind], placed(net, kind, "bus")["bus"]
            nominal_v, rx = network.buses.nominal_v.to_numpy()[bus], column(table, "rx_max", 0.1)
            fault_va = 1e6 * column(table, "s_sc_max_mva").where(lambda mva: mva > 0, np.inf)
            x_ohm = VOLTAGE_FACTOR * nominal_v**2 / fault_va / np.hypot(1, rx)
            x0_ohm = x_ohm * column(table, "x0x_max", 1)
            columns = {
                **{"id": names_of(net, kind), "bus": bus, "a_deg": column(table, "va_degree", 0)},
                **{"r2_ohm": rx * x_ohm, "x2_ohm": x_ohm, "x0_ohm": x0_ohm},
                **{"r0_ohm": x0_ohm * column(table, "r0x0_max", 0.1)},
                **balanced_v(nominal_v * column(table, "vm_pu", 1)),
            }
            slack = column(table, "slack", 0) != 0 if kind == "gen" else True
            parts.append(elements("sources", columns)[(table.in_service.astype(bool) & slack).to_numpy()])
    return pd.concat(parts, ignore_index=True)


def _has_ohms_of(line: pd.DataFrame, conductors: pd.DataFrame) -> Any:
    """Which lines have the positive-sequence ohms of their type."""
    typed = conductors.reindex(text_column(line, "std_type"))
    return np.all([np.isclose(column(line, name), typed[name], SAME_CONDUCTOR, 0) for name in OHMS[:2]], axis=0)


def _lines(net: Net, lines: pd.DataFrame, conductors: pd.DataFrame) -> pd.DataFrame:
    """A line with no zero-sequence ohms has its type's ratio of them to the positive-sequence ones."""
    line, types = net["line"], text_column(net["line"], "std_type")
    typed, km = conductors.reindex(types).reset_index(drop=True), (line.length_km * line.parallel).to_numpy(float)
    zero = {
        f"{part}0_ohm": lines[f"{part}0_ohm"].fillna(
            lines[f"{part}_ohm"] * typed[f"{part}0_ohm_per_km"] / typed[f"{part}_ohm_per_km"]
        )
        for part in "rx"
    }
    return lines.assign(
        id=names_of(net, "line").to_numpy(),
        conductor=types.where(_has_ohms_of(line, conductors) & (line.parallel == 1), "").to_numpy(),
        charging0_siemens=2e-9 * np.pi * float(net.get("f_hz", 50)) * column(line, "c0_nf_per_km").to_numpy() * km,
        leakage_siemens=1e-6 * column(line, "g_us_per_km", 0).to_numpy() * km,
        **zero,
    )


def _transformers(net: Net, units: pd.DataFrame, nameplates: pd.DataFrame) -> pd.DataFrame:
    """A zero in ``vk0_percent`` or ``vkr0_percent`` stands for the positive-sequence value, as in pandapower."""
    trafo = net["trafo"].reset_index(drop=True)
    groups = text_column(trafo, "vector_group")
    percent_ohm = np.hypot(units.r_ohm, units.x_ohm) / nameplates.uk_percent.to_numpy()
    # This is what runpp_3ph makes of a zigzag winding.
    percent_ohm /= np.where([windings_of(one) == ("y", "zn") for one in groups], ZIGZAG * net.get("sn_mva", 1), 1)
    z0, r0 = (
        percent_ohm * column(trafo, f"{name}0_percent").mask(lambda own: own == 0, column(trafo, f"{name}_percent"))
        for name in ("vk", "vkr")
    )
    rx = column(trafo, "mag0_rx", 0)
    core_x = z0 * column(trafo, "mag0_percent") / 100 / np.hypot(1, rx)
    return units.assign(
        id=names_of(net, "trafo").to_numpy(),
        vector_group=groups,
        shift_deg=column(trafo, "shift_degree", 0),
        r0_ohm=r0,
        x0_ohm=np.sqrt((z0**2 - r0**2).clip(lower=0)),
        hv_share=column(trafo, "si0_hv_partial", 0.5),
        rm0_ohm=rx * core_x,
        xm0_ohm=core_x,
    )


def _loads(net: Net, kind: str) -> pd.DataFrame:
    """A row for each part. An asymmetric load has the parts that have some power, or all three if none has."""
    if kind not in net or not len(table := net[kind]):
        return elements("loads")
    if kind in UNBALANCED:
        p_mw, q_mvar = (
            np.column_stack([column(table, name.format(phase), 0) for phase in "abc"])
            for name in ("p_{}_mw", "q_{}_mvar")
        )
        used = (p_mw != 0) | (q_mvar != 0)
        used |= ~used.any(axis=1, keepdims=True)
    else:
        p_mw, q_mvar = (np.tile(column(table, name, 0).to_numpy()[:, None] / 3, 3) for name in ("p_mw", "q_mvar"))
        used = np.ones_like(p_mw, bool)
    row, part = np.nonzero(used & _drawing(table).to_numpy()[:, None])
    per_mw = 1e6 * (LOADS | UNBALANCED)[kind] * column(table, "scaling", 1).to_numpy()[row]
    delta = (text_column(table, "type") == "delta").to_numpy()[row]
    columns = {
        "id": names_of(net, kind).to_numpy()[row],
        "bus": np.asarray(placed(net, kind, "bus")["bus"])[row],
        "phases": np.where(delta, np.array(DELTA_PAIRS, object)[part], np.array(PHASES, object)[part]),
    }
    return elements("loads", {**columns, "p_w": per_mw * p_mw[row, part], "q_var": per_mw * q_mvar[row, part]})
