"""Networks from pandapower, held against its own power flow."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.network.books import read_network
from voltprint.model.feeders import energised

pp = pytest.importorskip("pandapower")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
EMPTY = pp.create_empty_network()


def assert_solves_as_runpp(net, network):
    """Solve the nodal equations of what was read, from runpp's voltages at the sources.

    pandapower's pi model has half of a transformer's G and B on each side, and so has this.
    """
    pp.runpp(net, numba=False, trafo_model="pi", tolerance_mva=1e-10)
    theirs_v, node = 1e3 * (net.res_bus.vm_pu * net.bus.vn_kv).to_numpy(), network.node
    own_lines, own_transformers = energised(network)
    y = np.zeros((len(node), len(node)), complex)

    def add(ends, ohm, shunt, ratio=1.0):
        y[np.ix_(node[ends], node[ends])] += (
            np.outer([1, -ratio], [1, -ratio]) / ohm + np.diag([1, ratio**2]) * shunt / 2
        )

    for one in network.lines[own_lines].itertuples():
        add([one.from_bus, one.to_bus], complex(one.r_ohm, one.x_ohm), 1j * one.charging_siemens)
    for one in network.transformers[own_transformers].itertuples():
        turns = 1 + one.tap_percent / 100
        ohm, core = complex(one.r_ohm, one.x_ohm) * turns**2, complex(one.g_siemens, -one.b_siemens) / turns**2
        add([one.hv_bus, one.lv_bus], ohm, core, turns * one.hv_v / one.lv_v)
    sources = node[network.sources.bus]
    free = np.setdiff1d(np.flatnonzero(y.diagonal()), sources)
    for one in network.shunts[network.shunts.in_service].itertuples():
        y[node[one.bus], node[one.bus]] += one.steps_on * complex(one.g_siemens, -one.b_siemens)
    load_va = np.zeros(len(node), complex)
    np.add.at(load_va, node[network.loads.bus], (network.loads.p_w + 1j * network.loads.q_var).to_numpy())
    np.add.at(load_va, node[net.bus.index.get_indexer(net.gen.bus)], -1e6j * net.res_gen.q_mvar.to_numpy())
    ours_v, z = theirs_v[free].astype(complex), np.linalg.inv(y[np.ix_(free, free)])
    for _ in range(30):
        ours_v = -z @ (np.conj(load_va[free] / ours_v) + y[np.ix_(free, sources)] @ theirs_v[sources])
    np.testing.assert_allclose(np.abs(ours_v), theirs_v[free], rtol=1e-7)


def small_net(f_hz=50):
    net = deepcopy(EMPTY)
    net.f_hz = f_hz
    pp.create_buses(net, 4, 20, name=["S", "A", "B", "C"])
    pp.create_lines_from_parameters(net, [0, 1, 2, 1], [1, 2, 3, 3], [2, 3, 1, 4], 0.3, 0.2, 250, 0.4)
    pp.create_transformer_from_parameters(net, 2, pp.create_bus(net, 0.4), 0.4, 20, 0.4, 1.2, 4, 0.9, 0.4, name="T")
    return net


def random_net(seed):
    """A ring, and a transformer for each kind of tap changer."""
    rng = np.random.default_rng(seed)
    net = small_net(rng.choice([50.0, 60.0]).item())
    pp.create_ext_grid(net, 0, rng.uniform(1, 1.04))
    net.line["parallel"] = rng.integers(1, 4, 4)
    pp.create_switch(net, rng.choice([1, 3]), 3, "l", closed=rng.random() < 0.5)
    kinds = [None, "Ratio", "Ratio", "Symmetrical", "Ideal", "Tabular", "Tabular"]
    count = len(kinds)
    lv = pp.create_buses(net, count, 0.4)
    plate = (0.63, 20.5, 0.41, 1.1, 6, 1.2, 0.5)
    units = pp.create_transformers_from_parameters(net, rng.integers(4, size=count), lv, *plate)
    given = {"parallel": rng.integers(1, 3, count), "tap_dependency_table": [False] * 6 + [True]}
    for tap, kind in (("tap", kinds), ("tap2", rng.permutation(kinds))):
        given |= {
            f"{tap}_changer_type": kind,
            f"{tap}_side": rng.choice(["hv", "lv", None], count, p=[0.4, 0.4, 0.2]),
            f"{tap}_neutral": 1.0,
            f"{tap}_pos": rng.integers(-1, 4, count).astype(float),
            f"{tap}_step_percent": rng.uniform(-2.5, 2.5, count),
            f"{tap}_step_degree": np.where(np.equal(kind, "Ideal"), np.nan, rng.choice([np.nan, 30, 90, 180], count)),
        }
    added = net.trafo.loc[units].assign(**given, id_characteristic_table=pd.array([None] * 6 + [4], "Int64"))
    net.trafo = pd.concat([net.trafo.drop(units), added])
    characteristic = {"id_characteristic": 4, "step": np.arange(-1, 4), "angle_deg": 0.0}
    for name, middle in (("voltage_ratio", 1), ("vk_percent", 5), ("vkr_percent", 1)):
        characteristic[name] = middle * rng.uniform(0.95, 1.05, 5)
    net["trafo_characteristic_table"] = pd.DataFrame(characteristic)
    pp.create_loads(net, lv, rng.uniform(0.1, 0.5, count), 0.1, scaling=0.9)
    pp.create_shunt(net, 2, -0.3, 0.002, vn_kv=21, step=int(rng.integers(4)), max_step=3)
    pp.create_load(net, 1, 1.0, 0.3, scaling=rng.random())
    pp.create_load(net, 1, 5.0, in_service=False)
    pp.create_sgen(net, 2, 2.0, -0.2, scaling=rng.random())
    pp.create_storage(net, 3, -0.5, 1, 0.1, scaling=rng.random())
    pp.create_gen(net, 3, 1.0, net.ext_grid.vm_pu[0], scaling=rng.random())
    return net


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_every_tap_changer_and_load_solves_as_in_runpp(seed):
    net = random_net(seed)
    assert_solves_as_runpp(net, read_network(net, None, []).network)


def test_a_file_is_read_as_its_net(tmp_path):
    pp.to_json(net := random_net(0), str(tmp_path / "net.json"))
    stored, held = (read_network(source, None, notes := []).network for source in (tmp_path / "net.json", net))
    for name, table in held.tables.items():
        pd.testing.assert_frame_equal(table, stored.tables[name])
    assert list(held.shunts.steps[:1]) == [3]
    assert list(held.transformers.tap_step_percent[[1, 5]]) == pytest.approx([abs(net.trafo.tap_step_percent[1]), 0])
    net.trafo.loc[7, "tap_pos"] = 9
    with pytest.raises(InputError, match="'trafo 7' has no row for its tap_pos"):
        read_network(net, None, notes)


def test_a_tap_without_effect_is_noted():
    pp.create_ext_grid(net := small_net(), 0)
    net.trafo[["tap_pos", "tap_neutral", "tap_step_percent"]] = 2.0, 0.0, 2.5
    assert read_network(net, None, notes := []).network.transformers.tap_percent[0] == 0
    assert "tap of transformer 'T' as neutral" in notes[0]


def test_oberrhein_has_two_sources():
    net = pytest.importorskip("pandapower.networks").mv_oberrhein(include_substations=True)
    books = read_network(net, None, [])
    assert sorted(net.bus.index[books.network.sources.bus]) == sorted(net.trafo.lv_bus[net.trafo.vn_hv_kv == 110])
    assert energised(books.network)[1].sum() == len(net.trafo) - 2
    assert_solves_as_runpp(net, books.network)
    one = read_network(net, books.source_bus.split(", ")[0], notes := []).network
    assert 0 < energised(one)[1].sum() < len(net.trafo) - 2
    assert "not fed at MV by a source" in notes[0]


def test_a_spur_behind_an_open_switch_is_left_out():
    pp.create_ext_grid(net := small_net(), 0)
    near, far = pp.create_buses(net, 2, 20)
    pp.create_lines_from_parameters(net, [3, near], [near, far], 1, 0.3, 0.2, 250, 0.4, name=["cut", "spur"])
    pp.create_switch(net, 3, 4, "l", closed=False)
    pp.create_transformer(net, far, pp.create_bus(net, 0.4), "0.4 MVA 20/0.4 kV", name="dead")
    assert_solves_as_runpp(net, read_network(net, None, notes := []).network)
    assert [note.split(": ")[-1] for note in notes] == ["'cut', 'spur'.", "'dead'."]


def test_unmodelled_branches_may_be_above_the_source_but_not_below():
    net = small_net()
    grid, far, hv, tertiary = pp.create_buses(net, 4, [110, 110, 110, 10])
    pp.create_ext_grid(net, grid)
    pp.create_impedance(net, grid, far, 0.01, 0.05, 100)
    pp.create_line_from_parameters(net, far, hv, 10, 0.1, 0.4, 10, 0.6)
    pp.create_transformer3w(net, hv, 0, tertiary, "63/25/38 MVA 110/20/10 kV")
    for named in (None, "S"):
        books = read_network(net, named, [])
        assert books.source_bus == "S"
    assert_solves_as_runpp(net, books.network)
    pp.create_impedance(net, 1, 2, 0.01, 0.05, 10, name="coil")
    with pytest.raises(InputError, match="impedance 'coil' is in service below a source"):
        read_network(net, None, [])
