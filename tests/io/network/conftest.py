"""Load an exported folder in the real tool and solve it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from voltprint.io.tables.table import unguard


@dataclass
class Solved:
    voltage_v: dict
    """By kind (bus or load), id and channel: the three voltages to neutral at the element's bus."""
    source_va: complex


def in_opendss(folder):
    import opendssdirect as dss

    dss.Basic.AllowChangeDir(False)
    dss.Text.Command(f'Redirect "{folder / "Master.dss"}"')
    assert dss.Solution.Converged()
    volts, supplied = {}, 0

    def at(bus):
        dss.Circuit.SetActiveBus(bus.split(".")[0])
        assert 0.5 < dss.Bus.puVmagAngle()[0] < 1.5
        return np.array(dss.Bus.VMagAngle()[::2])[np.argsort(dss.Bus.Nodes())]

    for bus in dss.Circuit.AllBusNames():
        volts["bus", bus] = at(bus)
    for load in dss.Loads:
        name = load.Name()
        volts["load", name] = at(dss.CktElement.BusNames()[0])
    for _ in dss.Vsources:
        supplied -= 1e3 * complex(*dss.CktElement.Powers()[:2])
    return volts, supplied


def in_pandapower(folder):
    pp = pytest.importorskip("pandapower")
    net = pp.from_json(str(folder / "network.json"))
    pp.runpp(net, numba=False)
    pu, loads = net.res_bus[["vm_pu"] * 3], net.load
    supplied = 1e6 * complex(*net.res_ext_grid.sum())
    if len(net.asymmetric_load):
        pp.runpp_3ph(net, numba=False)
        pu, loads = (
            net.res_bus_3ph[["vm_a_pu", "vm_b_pu", "vm_c_pu"]],
            pd.concat([net.load[["name", "bus"]], net.asymmetric_load[["name", "bus"]]]),
        )
    at = pu.to_numpy() * net.bus.vn_kv.to_numpy()[:, None] * 1e3 / 3**0.5
    volts = {("bus", name): row for name, row in zip(net.bus.name, at, strict=True)}
    return volts | {("load", name): at[bus] for name, bus in zip(loads.name, loads.bus, strict=True)}, supplied


def in_power_grid_model(folder):
    from power_grid_model import CalculationType, PowerGridModel
    from power_grid_model.utils import json_deserialize_from_file
    from power_grid_model.validation import assert_valid_input_data

    data = json_deserialize_from_file(folder / "network.json")
    assert_valid_input_data(data, CalculationType.power_flow, symmetric=False)
    model = PowerGridModel(data)
    source = model.calculate_power_flow()["source"]
    nodes = model.calculate_power_flow(symmetric=False)["node"]
    volts = {("bus", str(node["id"])): node["u"] for node in nodes}
    for load in (*data.get("sym_load", []), *data.get("asym_load", [])):
        volts["load", str(load["id"])] = volts["bus", str(load["node"])]
    return volts, complex(source["p"].sum(), source["q"].sum())


TOOLS = {"opendss": in_opendss, "pandapower": in_pandapower, "power-grid-model": in_power_grid_model}


@pytest.fixture(scope="session", params=TOOLS)
def tool(request):
    if request.param == "pandapower":
        pytest.importorskip("pandapower")
    return request.param


@pytest.fixture(scope="session")
def solved(tool, tmp_path_factory):
    """Saves an export, solves it, and finds the elements through names.csv as a user would."""

    def run(exported):
        exported.save(folder := tmp_path_factory.mktemp("export"))
        volts, supplied = TOOLS[tool](folder)
        names = pd.read_csv(folder / "names.csv", dtype=str, keep_default_na=False).map(unguard)
        assert not names.duplicated(["kind", "name"]).any()
        rows = names[names.kind.isin(["bus", "load"])].itertuples(index=False)
        found = {(kind, id_, channel): volts.pop((kind, name)) for kind, id_, channel, name in rows}
        assert not volts
        return Solved(found, supplied)

    return run
