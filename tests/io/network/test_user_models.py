"""pandapower networks and the tables, as the models that `correct` reads, edits and solves."""

import copy
import json
import sys

import numpy as np
import pandas as pd
import pytest

from voltprint.impedance.multiphase_flow import multiphase_power_flow
from voltprint.io.network.any_model import read_user_model
from voltprint.io.network.books import read_network
from voltprint.model.multiphase import Edit, Kind, Property, Terminal
from voltprint.model.notes import ErrorCode, InputError, NoteCode

ONE = np.ones(1)
TABLES = {
    "lines": """line,from_bus,to_bus,r_ohm,x_ohm,r0_ohm,x0_ohm,length_m,closed,remark
M1,src,m1,0.50,0.40,,,1500,closed,"Main, north"
M2,m1,m2,0.3,0.2,,,,closed,
tie,src,m2,0.3,0.2,,,900,open,Süd

a1,a,a1,0.02,0.008,0.08,0.03,100,,
a2,a2,a1,0.03,0.01,0.12,0.04,150,,
b1,b,b1,0.02,0.008,0.08,0.03,100,,
""",
    "transformers": """transformer,hv_bus,lv_bus,kva,hv_kv,lv_kv,uk_percent,load_loss_kw,no_load_loss_kw,i0_percent
T2,m2,b,250,10,0.4,4,3.2,0.4,0.5
T1,m1,a,400,10,0.4,4,4.6,0.6,0.5
T3,m2,,100,10,0.4,4,1.7,0.2,0.5
""",
    "capacitors": "capacitor,bus,kvar\nC1,m1,150\n",
    "loads": "load,bus,phase,p_kw,q_kvar\n007,a1,L1,4.5,1\n008,a2,L2,3,\n009,b1,,20,5\n010,T3,L1-L2,2,0\n",
}


@pytest.fixture(scope="module")
def pp():
    return pytest.importorskip("pandapower")


@pytest.fixture(scope="module")
def small(pp):
    """Every kind of switch, load and vector group that `runpp_3ph` can solve."""
    net = pp.create_empty_network(f_hz=60)
    for index, (name, kv) in enumerate([("s", 20), ("m", 20), ("m", 20), (None, 20), ("3", 0.4), ("a", 0.4)]):
        pp.create_bus(net, kv, name, index=index)
    pp.create_buses(net, 4, 0.4, index=[10, 11, 12, 13], geodata=[(1, 2)] * 4)
    pp.create_ext_grid(net, 0, 1.02, 10, s_sc_max_mva=80, rx_max=0.3, x0x_max=2, r0x0_max=0.2)
    for start, end, km in [(0, 1, 2), (2, 3, 1), (0, 3, 3)]:
        pp.create_line(net, start, end, km, "NA2XS2Y 1x95 RM/25 12/20 kV")
    for start, end, kind in [(4, 5, "NAYY 4x150 SE"), (10, 11, "NAYY 4x50 SE"), (12, 13, "NAYY 4x50 SE")]:
        pp.create_line(net, start, end, 0.1, kind, name=f"to {end}", parallel=1 + (end == 13))
    net.line[["r0_ohm_per_km", "x0_ohm_per_km", "c0_nf_per_km"]] = net.line.iloc[:, 5:8].to_numpy() * [3, 4, 0.5]
    for hv, lv in [(1, 4), (3, 10), (3, 12)]:
        pp.create_transformer(net, hv, lv, "0.4 MVA 20/0.4 kV", tap_pos=1)
    zero = {"vk0_percent": 5.0, "vkr0_percent": 1.0, "mag0_percent": [1e4, 1e6, 100], "mag0_rx": 0.1}
    groups = {"vector_group": ["Dyn", "YNyn", "Yzn"], "shift_degree": [150, 0, 330], "tap_side": ["hv", "lv", "hv"]}
    net.trafo = net.trafo.assign(**zero, **groups, si0_hv_partial=0.9)
    for bus, element, kind, closed in [(1, 2, "b", True), (3, 2, "l", False), (2, 1, "l", True), (4, 0, "t", True)]:
        pp.create_switch(net, bus, element, kind, closed)
    pp.create_shunt(net, 3, -0.1)
    pp.create_load(net, 5, 0.03, 0.01, name="shop", scaling=0.5)
    pp.create_load(net, 5, 1, in_service=False)
    pp.create_sgen(net, 11, 0.01, name="shop")
    for bus, powers in [(5, (0.02, 0, 0)), (11, (0, 0.01, 0)), (13, (0.01, 0, 0.01))]:
        pp.create_asymmetric_load(net, bus, *powers, *np.divide(powers, 4))
    pp.create_asymmetric_load(net, 5, 0, 0, 0.01, type="delta")
    pp.create_asymmetric_sgen(net, 13, 0, 0.004, 0)
    net["survey"] = {"by": "Zoë"}
    return net


@pytest.fixture(scope="module")
def nets(pp, small, tmp_path_factory):
    """Each net's file."""
    import pandapower.networks as examples

    folder = tmp_path_factory.mktemp("nets")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys.modules[examples.mv_oberrhein.__module__], "runpp", lambda *_, **__: None)
        made = {"oberrhein": examples.mv_oberrhein(), "substations": examples.mv_oberrhein(include_substations=True)}
    made |= {"cigre": examples.create_cigre_network_lv(), "european": examples.ieee_european_lv_asymmetric()}
    for name, net in (made | {"small": small}).items():
        pp.to_json(net, str(folder / f"{name}.json"))
    return {name: folder / f"{name}.json" for name in [*made, "small"]}


def written(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def tables(tmp_path):
    return written(tmp_path / "tables", {f"{name}.csv": text.encode() for name, text in TABLES.items()})


def booked(model):
    return np.array([[load.power_va / len(load.across)] for load in model.loads.values() for _ in load.across])


def random_edits(model, random):
    """Two of each kind that the model allows. They may leave it with no sense as a grid."""
    edits, by_kind = [], {kind: [own for own in model.elements.values() if own.kind == kind] for kind in Kind}

    def some(among):
        return [among[row] for row in random.permutation(len(among))[:2]]

    for element in some(by_kind[Kind.SWITCH]) + some(by_kind[Kind.LINE]) + by_kind[Kind.CAPACITOR]:
        edits.append(Edit(element.name, Property.CLOSED, not element.closed))
    for line in some([own for own in by_kind[Kind.LINE] if own.conductor]):
        edits.append(Edit(line.name, Property.CONDUCTOR, str(random.choice(list(model.library)))))
    for line in some(by_kind[Kind.LINE]):
        for what in (Property.LENGTH, Property.RESISTANCE, Property.REACTANCE):
            edits.append(Edit(line.name, what, random.uniform(0.5, 2)))
    for unit in some(by_kind[Kind.TRANSFORMER]):
        if unit.plate.tap_step:
            edits.append(Edit(unit.name, Property.TAP, 1 + unit.plate.tap_step * int(random.integers(-2, 3))))
        edits.append(Edit(unit.name, Property.KVA, 1.6 * unit.plate.kva))
        edits += [
            Edit(unit.name, what, random.uniform(0.8, 1.25)) for what in (Property.RESISTANCE, Property.REACTANCE)
        ]
    loads = list(model.loads.values())
    for load in some([own for own in loads if len(own.across) < 3]) + some(loads):
        turn = int(random.integers(3)) * (len(load.across) < 3)
        conductors = tuple(own and (own + turn - 1) % 3 + 1 for own in load.terminal.conductors)
        edits.append(Edit(load.name, Property.CONNECTION, Terminal(some(loads)[0].terminal.bus, conductors)))
    return edits


def assert_alike(found, wanted):
    assert found.elements.keys() == wanted.elements.keys()
    for name, own in wanted.elements.items():
        other = found.elements[name]
        assert (other.kind, other.terminals, other.closed) == (own.kind, own.terminals, own.closed), name
        # A line's charging and a transformer's magnetising branch do not follow an edit exactly.
        assert np.abs(other.admittance - own.admittance).max() < 0.02 * np.abs(own.admittance).max(), name
        if own.kind == Kind.LINE:
            assert np.abs(other.series[1] - own.series[1]).max() < 1e-6 * np.abs(own.series[1]).max(), name
        if own.plate:
            assert (other.plate.kva, other.plate.tap) == pytest.approx((own.plate.kva, own.plate.tap)), name
            positive = np.kron(np.eye(2), np.exp(-2j * np.pi / 3 * np.arange(3)))
            both = [positive.conj() @ one.admittance @ positive.T for one in (other, own)]
            np.testing.assert_allclose(*both, rtol=1e-3, err_msg=name)

    def described(load):
        parts = {frozenset(load.terminal.conductors[place] for place in part) for part in load.across}
        return load.terminal.bus, parts, round(load.power_va.real), round(load.power_va.imag)

    assert list(map(described, found.loads.values())) == list(map(described, wanted.loads.values()))


@pytest.mark.parametrize("name", ["oberrhein", "substations", "cigre", "european", "small"])
def test_a_net_gives_pandapowers_voltages_and_reads_back_as_edited(nets, name, tmp_path):
    before = nets[name].read_bytes()
    model = read_user_model(nets[name], [])
    power_va, level = booked(model.multiphase), 1.01 * ONE
    assert model.tool == "pandapower"
    own = multiphase_power_flow(model.multiphase, power_va, level)
    np.testing.assert_allclose(own, model.solve(power_va, level), rtol=2e-5)
    edits = random_edits(model.multiphase, np.random.default_rng(len(name)))
    edited = model.with_edits(edits)
    again = read_user_model(written(tmp_path, edited.contents()) / nets[name].name, [])
    assert_alike(again.multiphase, model.multiphase.edited(edits))
    assert_alike(edited.multiphase, again.multiphase)
    assert model.contents() == {nets[name].name: before} == {nets[name].name: nets[name].read_bytes()}


def test_the_voltages_are_those_of_the_users_own_net(pp, small):
    net = copy.deepcopy(small)
    pp.runpp_3ph(net, numba=False)
    model = read_user_model(small, []).multiphase
    assert model.loads["load.shop"].power_va == pytest.approx(15e3 + 5e3j)
    volts = multiphase_power_flow(model, booked(model), ONE)[:3, 0]
    np.testing.assert_allclose(volts / 400 * 3**0.5, net.res_bus_3ph.loc[5, ["vm_a_pu", "vm_b_pu", "vm_c_pu"]], 2e-5)


def test_names_kinds_and_notes(nets):
    model = read_user_model(nets["small"], []).multiphase
    assert model.elements["line.to 5"].terminals == (Terminal("3", (1, 2, 3)), Terminal("a", (1, 2, 3)))
    assert [end.bus for end in model.elements["switch.1"].terminals] == ["#3", "switch.1"]
    assert (model.elements["line.2"].kind, model.elements["switch.1"].closed) == (Kind.LINE, False)
    assert [model.elements[f"line.to {bus}"].conductor for bus in (11, 13)] == ["NAYY 4x50 SE", ""]
    assert model.loads["asymmetric_load.1"].terminal == Terminal("11", (2, 0))
    assert model.loads["sgen.shop"].power_va == pytest.approx(-1e4)
    read_user_model(nets["cigre"], notes := [])
    assert {note.code for note in notes} == {NoteCode.ASSUMED}
    assert "for 37 lines" in notes[0]


def test_only_the_needed_characters_of_the_file_change(nets):
    model = read_user_model(nets["small"], [])
    edits = [Edit("line.to 5", Property.LENGTH, 1.25), Edit("trafo.0", Property.TAP, 0.95)]
    [before], [after] = (own.contents().values() for own in (model, model.with_edits(edits)))
    differing = [(a, b) for a, b in zip(before.split(b","), after.split(b","), strict=True) if a != b]
    assert [(float(a), float(b)) for a, b in differing] == [(0.1, 0.125), (1, -2)]
    assert list(map(model.wording, edits)) == [("length_km", 0.1, 0.125), ("tap_pos", 1, -2)]
    moves = [Edit("asymmetric_load.1", Property.CONNECTION, Terminal(bus, (k, 0))) for bus, k in [("a", 2), ("11", 3)]]
    assert list(map(model.wording, moves)) == [("bus", "11", "a"), ("phase", "b", "c")]


def test_a_net_in_memory_is_left_alone_and_comes_back_with_its_types(pp, small):
    before, model = pp.to_json(small), read_user_model(small, [])
    edited = model.with_edits([*random_edits(model.multiphase, np.random.default_rng(0))])
    edited.solve(booked(edited.multiphase), ONE)
    assert pp.to_json(small) == before
    assert edited.frequency_hz == 60
    for net in (edited.net, pp.from_json_string(edited.contents()["network.json"].decode())):
        assert net.survey == small.survey
        for name in ("bus", "line", "trafo", "switch", "asymmetric_load"):
            assert net[name].index.equals(small[name].index)
            assert net[name].dtypes.equals(small[name].dtypes)
        assert not net.line.length_km.equals(small.line.length_km)


def test_a_line_takes_its_switch_to_another_bus(nets):
    model = read_user_model(nets["small"], [])
    moved = model.with_edits([Edit("line.1", Property.CONNECTION, Terminal("1", (1, 2, 3)))]).multiphase
    assert moved.elements["switch.2"].terminals[0].bus == "1"
    with pytest.raises(InputError, match=r"small\.json: cannot hold .* connection of 'line\.1'"):
        model.with_edits([Edit("line.1", Property.CONNECTION, Terminal("1", (2, 3, 1)))])


def test_a_file_is_plain_data_and_needs_no_pandapower(nets, tmp_path, monkeypatch):
    document = json.loads(nets["small"].read_bytes())
    named = {"_module": "no_such_module", "_class": "Control", "_object": "{}"}
    table = {"columns": ["object", "in_service"], "index": [0], "data": [[named, True]]}
    document["_object"]["controller"]["_object"] = json.dumps(table)
    (path := tmp_path / "net.json").write_text(json.dumps(document), encoding="utf-8")
    model = read_user_model(path, notes := [])
    volts = model.solve(booked(model.multiphase), ONE)
    assert any("controllers are kept but not run" in note for note in notes)
    monkeypatch.setitem(sys.modules, "pandapower", None)
    model = read_user_model(path, []).with_edits([Edit("switch.1", Property.CLOSED, False)])
    assert model.tool == "Voltprint, as pandapower is not installed"
    np.testing.assert_allclose(model.solve(booked(model.multiphase), ONE), volts, 2e-5)
    assert b"no_such_module" in model.with_edits([Edit("switch.1", Property.CLOSED, True)]).contents()["net.json"]


def test_a_time_that_does_not_converge_is_blank_and_missing_data_are_named(small):
    net = copy.deepcopy(small)
    net.line = net.line.drop(columns="r0_ohm_per_km")
    assert "cannot solve" in read_user_model(net, []).tool
    net.asymmetric_load, net.asymmetric_sgen = net.asymmetric_load[:0], net.asymmetric_sgen[:0]
    model = read_user_model(net, [])
    volts = model.solve(booked(model.multiphase) * [1, 1e4], np.ones(2))
    assert (model.tool, np.isnan(volts).all(axis=0).tolist()) == ("pandapower", [False, True])
    net.ext_grid["in_service"] = False
    with pytest.raises(InputError, match="the pandapower network: has no external grid"):
        read_user_model(net, [])


@pytest.mark.parametrize("seed", range(2))
def test_tables_read_back_as_edited(tables, tmp_path, seed):
    model = read_user_model(tables, [])
    edits = random_edits(model.multiphase, np.random.default_rng(seed))
    again = read_user_model(written(tmp_path / "new", model.with_edits(edits).contents()), [], "src")
    assert_alike(again.multiphase, model.multiphase.edited(edits))
    assert_alike(model.with_edits(edits).multiphase, again.multiphase)


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("cp1252", "\n"), ("utf-16", "\r\n")])
def test_tables_keep_their_dialect(tmp_path, encoding, ending):
    def saved(texts):
        german = {name: text.replace(",", ";").replace(".", ",").replace("\n", ending) for name, text in texts.items()}
        return {f"{name}.csv": f"Netz Süd{ending}{text}".encode(encoding) for name, text in german.items()}

    model = read_user_model(written(tmp_path, saved(TABLES)), [])
    edits = [
        Edit("line.tie", Property.CLOSED, True),
        Edit("line.a2", Property.RESISTANCE, 1.5),
        Edit("transformer.T1", Property.TAP, 0.975),
        Edit("load.007", Property.CONNECTION, Terminal("b1", (3, 0))),
    ]
    taps = zip(TABLES["transformers"].splitlines(), ["tap_percent", 0, -2.5, 0], strict=True)
    wanted = TABLES | {
        "lines": TABLES["lines"].replace("open", "closed").replace("0.03,0.01,0.12", "0.045,0.01,0.18"),
        "transformers": "".join(f"{line},{tap}\n" for line, tap in taps),
        "loads": TABLES["loads"].replace("007,a1,L1", "007,b1,L3"),
    }
    assert model.with_edits(edits).contents() == saved(wanted)
    assert [model.wording(edit) for edit in edits[::2]] == [("closed", "open", "closed"), ("tap_percent", 0, -2.5)]


def test_a_workbook_and_frames_come_back_as_csv(tables, tmp_path):
    frames = {name: pd.read_csv(tables / f"{name}.csv", dtype={"load": str}) for name in TABLES}
    with pd.ExcelWriter(tmp_path / "net.xlsx") as book:
        for name, frame in frames.items():
            frame.to_excel(book, sheet_name=name, index=False)
    edits = [Edit("line.b1", Property.LENGTH, 2.0)]
    wanted = read_user_model(tables, []).multiphase.edited(edits)
    for source in (tmp_path / "net.xlsx", tuple(frames.values())):
        folder = written(tmp_path / "new", read_user_model(source, []).with_edits(edits).contents())
        assert_alike(read_user_model(folder, []).multiphase, wanted)


def test_calibrate_reads_the_mv_part_of_such_tables(tables):
    books = read_network(tables, None, notes := [])
    assert books.source_bus == "src"
    assert any("left out 4 lines" in note for note in notes)


@pytest.mark.parametrize(
    ("loads", "message", "code"),
    [
        ("load,bus\nx,nowhere\n", "load 'x' is on bus 'nowhere', which no line reaches", ErrorCode.BAD_NETWORK),
        ("load,bus\nx,a1\nx,a2\n", "load 'x' is listed twice", ErrorCode.BAD_NETWORK),
        ("load,bus,phase\nx,a1,Q\n", r"loads\.csv, row 2: phase 'Q'", ErrorCode.BAD_VALUE),
        (None, "has no table of loads", ErrorCode.MISSING_COLUMN),
    ],
)
def test_bad_loads_are_named(tables, loads, message, code):
    (tables / "loads.csv").write_text(loads, encoding="utf-8") if loads else (tables / "loads.csv").unlink()
    with pytest.raises(InputError, match=message) as raised:
        read_user_model(tables, [])
    assert raised.value.code == code


def test_what_is_no_model_is_refused(tables):
    for path, message in [(tables / "lines.csv", "holds no one model"), (tables / "none.dss", "no such file")]:
        with pytest.raises(InputError, match=message):
            read_user_model(path, [])
