"""Write a pandapower network, through pandapower itself, so that the file has the installed version's layout."""

from importlib import import_module
from math import nan
from typing import Any

from voltprint.data.errors import InputError
from voltprint.io.export.grid import FREQUENCY_HZ, STIFF_VA, Bus, Element, Grid, Written
from voltprint.io.export.names import unique_names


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
