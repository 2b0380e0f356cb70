"""Write a network as a pandapower network's JSON file."""

import json
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from voltprint.io.network.exporting import (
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
    transformers_for_export,
    unique_names,
)
from voltprint.model.network import Network
from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.supply import THREE_PHASE

NO_MAGNETISING = 1e9
"""A ``mag0_percent`` that leaves the zero-sequence impedance as it is given."""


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
    hertz = int(network.frequency_hz) if float(network.frequency_hz).is_integer() else network.frequency_hz
    names, net = unique_names(network), pp.create_empty_network("voltprint", hertz, add_stdtypes=False)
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
        pp.create_switch(net, switch.bus, switch.other_bus, "b", closed=switch.closed, name=name)
    for name, shunt in zip(names["shunts"], network.shunts.itertuples(), strict=True):
        mva = complex(shunt.g_siemens, shunt.b_siemens) * buses.nominal_v[shunt.bus] ** 2 / 1e6
        pp.create_shunt(
            net, shunt.bus, p_mw=mva.real, q_mvar=mva.imag, name=name, step=shunt.steps_on, max_step=shunt.steps
        )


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
            **dict.fromkeys(("c_nf_per_km", "c0_nf_per_km"), (1e9 * lines.farad / lines.km).to_numpy()),
            in_service=lines.in_service.to_numpy(),
            max_i_ka=lines.rating_a.to_numpy() / 1e3,
        )


def _add_transformers(pp: Any, net: Any, network: Network, names: Names) -> None:
    zero_sequence = []
    for name, one in zip(names["transformers"], transformers_for_export(network), strict=True):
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
            shift_degree=round(one.shift_deg),
            tap_changer_type="Ratio",
            tap_side="hv",
            tap_neutral=0,
            tap_min=-limit,
            tap_max=limit,
            tap_pos=position,
            tap_step_percent=step_percent,
        )
        if one.vector_group:
            z0_pu = per_unit_impedance(one, zero_sequence=True)
            zero_sequence.append((one.vector_group, 100 * abs(z0_pu), 100 * z0_pu.real, NO_MAGNETISING, 0.0, 0.5))
    if zero_sequence:
        columns = ["vector_group", "vk0_percent", "vkr0_percent", "mag0_percent", "mag0_rx", "si0_hv_partial"]
        net.trafo[columns] = pd.DataFrame(zero_sequence, columns=columns)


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
