"""Exports of MV networks with rings, several sources, regulators, capacitors, charging and MV loads."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from voltprint import export
from voltprint.io.network.books import read_network
from voltprint.model.network import elements
from voltprint.simulate import FeederSpec, simulate_feeder

PLANT = {"rings": 1, "open_ties": 1, "regulators": 2, "cable_share": 0.7, "fixed_capacitors": 1}
PLANT |= {"switched_capacitors": 3, "mv_customers": 1, "mv_generators": 2, "on_load_tap_changers": 2}
EXACT = dict.fromkeys(("voltage_gain_error_percent", "voltage_noise_percent", "resolution_v", "gap_share"), 0)
SPEC = FeederSpec(sources=2, days=1, future_days=0, thermal=False, primary_meters=True, **PLANT, **EXACT)


@pytest.fixture(scope="module")
def made():
    return simulate_feeder(replace(SPEC, spike_share=0, zero_share=0), seed=0)


def exported(network, tool):
    return export(SimpleNamespace(model=network), tool)


def test_each_tool_solves_to_the_simulated_voltages(made, tool, solved):
    found, network = solved(exported(made.true_network, tool)), made.true_network
    assert (network.shunts.steps_on < network.shunts.steps).any()
    units = network.transformers[: SPEC.transformers]
    buses = network.buses.id[np.r_[network.sources.bus, units.lv_bus, units.hv_bus, network.loads.bus[len(units) :]]]
    theirs_v = np.array([found.voltage_v["bus", bus, ""] for bus in buses]) * 3**0.5
    assert theirs_v == pytest.approx(np.tile(made.measurements.voltage_v[:, -1:], 3), rel=1e-5)


def test_what_is_open_or_off_is_written_but_changes_nothing(made, tool, solved):
    network = made.true_network
    ring = network.lines.index[network.lines.id == "RING01"].item()
    ends = network.lines.loc[ring, ["from_bus", "to_bus"]].tolist()
    switches = {"id": ["cut", "coupler"], "bus": ends[0], "line": [ring, -1], "other_bus": [-1, ends[1]]}
    idle = elements("shunts", {"id": ["coil", "bank"], "bus": ends, "b_siemens": [0.01, -0.01], "steps_on": 0})
    opened = replace(
        network,
        switches=elements("switches", switches | {"closed": False}),
        shunts=pd.concat([network.shunts, idle], ignore_index=True),
    )
    written = exported(opened, tool)
    assert {"RING01", "TIE01", "coupler", "coil", "bank"} <= set(written.names.id)
    without = solved(exported(network.only(lines=network.lines.index != ring), tool))
    assert solved(written).source_va == pytest.approx(without.source_va, rel=1e-5)


def test_a_pandapower_export_comes_back_as_it_was(made, tmp_path):
    pytest.importorskip("pandapower")
    exported(network := made.true_network, "pandapower").save(tmp_path)
    back = read_network(tmp_path / "network.json", None, []).network
    assert list(back.sources.bus) == list(network.sources.bus)
    for name in ("transformers", "shunts", "loads"):
        pd.testing.assert_frame_equal(back.tables[name], network.tables[name], atol=1e-12)
    kept = ["r_ohm", "charging_siemens", "in_service"]
    pd.testing.assert_frame_equal(back.lines[kept], network.lines[kept], atol=1e-12)
