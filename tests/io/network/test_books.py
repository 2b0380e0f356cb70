import json
from datetime import date
from shutil import make_archive

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.network.books import read_holidays, read_network
from voltprint.model.books import to_feeder
from voltprint.model.feeders import feeder_of

LINES = pd.DataFrame(
    [("L1", "S", "A", 0.5, 0.4), ("L2", "A", "B", 0.0, 0.0), ("L3", "A", "C", 0.2, 0.1), ("L4", "C", "D", 0.3, 0.2)],
    columns=["line", "from_bus", "to_bus", "r_ohm", "x_ohm"],
)
PLATE = {"kva": 400, "hv_kv": 10, "lv_kv": 0.4, "uk_percent": 5, "load_loss_kw": 12, "no_load_loss_kw": 1.2}
TRANSFORMERS = pd.DataFrame(
    {"transformer": ["T1", "T2"], "hv_bus": ["B", "D"], "i0_percent": 0.5, "tap_percent": 0, "tap_step_percent": 2.5}
).assign(**PLATE)


def with_line(*row):
    return pd.concat([LINES, pd.DataFrame([(*row, 0.1, 0.1)], columns=LINES.columns)])


def test_nameplate_becomes_ohms_and_siemens():
    assert to_feeder(LINES, TRANSFORMERS).booked[:, -1] == pytest.approx([7.5, 10, 1.2e-5, 1.6e-5])


@settings(max_examples=20)
@given(st.permutations(range(4)), st.lists(st.booleans(), min_size=4, max_size=4))
def test_order_and_direction_do_not_matter(order, flip):
    start, end = np.where(flip, [LINES.to_bus, LINES.from_bus], [LINES.from_bus, LINES.to_bus])
    feeder = to_feeder(LINES.assign(from_bus=start, to_bus=end).iloc[order], TRANSFORMERS[::-1], "S")
    assert list(feeder.name) == ["L1", "L2", "L3", "L4", "T1", "T2"]
    assert list(feeder.parent) == [-1, 0, 0, 2, 1, 3]
    assert list(feeder.booked[0, :4]) == [0.5, 0, 0.2, 0.3]


@pytest.mark.parametrize(
    ("lines", "transformers", "source", "message"),
    [
        (with_line("L5", "D", "S"), TRANSFORMERS, None, "a line leads to every bus"),
        (with_line("L5", "D", "D"), TRANSFORMERS, None, "'L5' starts and ends at the same bus"),
        (with_line("L5", "X", "D"), TRANSFORMERS, None, "'S', 'X', so the source is ambiguous"),
        (with_line("L5", "X", "Y"), TRANSFORMERS, None, "'L5' is on an island"),
        (LINES.drop(2), TRANSFORMERS, "S", "'L4' is on an island.*add the missing line"),
        (LINES.assign(closed=["yes", "", "maybe", "no"]), TRANSFORMERS, None, "row 2: closed 'maybe' is not yes"),
        (LINES.assign(b_siemens=[0, 94, 0, 0]), TRANSFORMERS, None, "'L2' has b_siemens over"),
        (LINES, TRANSFORMERS.assign(lv_kv=[0.4, 10]), None, "'T2' needs hv_kv above lv_kv, or an lv_bus"),
        (LINES, TRANSFORMERS.assign(hv_kv=[10, 20]), None, "far from the other transformers'"),
        (LINES, TRANSFORMERS, " , ", "the source bus is blank"),
        (with_line("L5", "X", "Y"), TRANSFORMERS, "S", "'L5' is on an island"),
        (with_line("T1", "D", "E"), TRANSFORMERS, None, "'T1' is used for more than one"),
        (LINES, TRANSFORMERS, "Z", "'Z' is on no line"),
        (LINES.assign(r_ohm=[1, 1, -1, 1]), TRANSFORMERS, None, "'L3' needs r_ohm"),
        (LINES.assign(x_ohm=[1, None, 1, 1]), TRANSFORMERS, None, "row 1: x_ohm is blank"),
        (LINES, TRANSFORMERS.assign(hv_bus=["B", "Q"]), None, "'T2' is on bus 'Q'"),
        (LINES, TRANSFORMERS.assign(load_loss_kw=[12, 12000]), None, "'T2' has more load_loss_kw"),
        (LINES, TRANSFORMERS.assign(kva=[0, 400]), None, "'T1' needs kva above zero"),
    ],
)
def test_errors_name_the_element(lines, transformers, source, message):
    with pytest.raises(InputError, match=message):
        read_network((lines, transformers), source, [])


def read(*tables, source_bus=None):
    books = read_network(tables, source_bus, notes := [])
    return books.network, books.source_bus, " ".join(notes)


def test_rings_open_points_and_charging():
    lines = with_line("L5", "B", "C").assign(closed=["Ja", None, "1", "closed", "OPEN"], b_siemens=[1e-4, *[None] * 4])
    network, source, _ = read(lines, TRANSFORMERS)
    assert (source, list(network.switched_in("lines"))) == ("S", [True] * 4 + [False])
    assert list(network.lines.charging_siemens) == [1e-4, 0, 0, 0, 0]
    assert read(lines.assign(closed=True), TRANSFORMERS)[0].switched_in("lines").all()


def test_a_transformer_between_two_mv_levels():
    step_up = TRANSFORMERS[:1].assign(transformer="R", hv_bus="A", lv_bus="C", lv_kv=20)
    network, source, _ = read(LINES.drop(2), pd.concat([TRANSFORMERS.assign(hv_kv=[10, 20]), step_up]))
    rated = dict(zip(network.buses.id, network.buses.nominal_v / 1e3, strict=True))
    assert (source, rated) == ("S", {"S": 10, "A": 10, "B": 10, "C": 20, "D": 20, "T1": 0.4, "T2": 0.4})
    assert list(network.buses.id[network.transformers.lv_bus]) == ["C", "T1", "T2"]


def test_each_island_has_a_source_unless_an_open_line_leads_to_it():
    _, sources, notes = read(LINES.drop(2), TRANSFORMERS)
    assert sources == "C, S"
    assert "the line that feeds it is missing" in notes
    _, sources, notes = read(LINES.assign(closed=[1, 1, 0, 1]), TRANSFORMERS)
    assert sources == "S"
    assert "left out 1 transformer, open, out of service, or not fed at MV by a source: 'T2'" in notes
    coupled = with_line("L5", "S", "C").assign(closed=[1, 1, 0, 1, 0])
    assert read(coupled, TRANSFORMERS)[1] == "C, S"


@pytest.mark.parametrize("named", ["Mill, north,C", " Mill, north , C", ["Mill, north", "C"]])
def test_several_sources_may_be_named(named):
    network, _, notes = read(LINES.drop(2).replace("S", "Mill, north"), TRANSFORMERS, source_bus=named)
    assert (list(network.sources.id), notes) == (["Mill, north", "C"], "")


BANKS = pd.DataFrame({"capacitor": ["C1", "C2"], "bus": ["A", "D"], "kvar": [600, -100], "steps": [3, None]})


def test_capacitors_from_a_frame_a_folder_an_archive_or_a_workbook(tmp_path):
    tables = {"lines": LINES, "transformers": TRANSFORMERS, "capacitors": BANKS}
    (folder := tmp_path / "net").mkdir()
    with pd.ExcelWriter(tmp_path / "net.xlsx") as book:
        for name, table in tables.items():
            table.to_csv(folder / f"{name}.csv", index=False)
            table.to_excel(book, sheet_name=name.title(), index=False)
    for source in (tuple(tables.values()), folder, make_archive(folder, "zip", folder), tmp_path / "net.xlsx"):
        shunts = read_network(source, None, []).network.shunts
        assert shunts[["b_siemens", "steps", "steps_on"]].to_numpy().ravel() == pytest.approx([-2e-3, 3, 3, 1e-3, 1, 1])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"bus": ["A", "Q"]}, "'C2' is on bus 'Q'"),
        ({"kvar": 0}, "'C1' needs a kvar"),
        ({"steps": 1.5}, "'C1' needs a whole number of steps"),
        ({"steps_on": 2}, "'C2' needs a whole number as steps_on"),
    ],
)
def test_an_impossible_capacitor_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        read(LINES, TRANSFORMERS, BANKS.assign(**cells))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_pandapower_net_and_its_file(tmp_path):
    pp = pytest.importorskip("pandapower")
    net = pp.create_empty_network()
    hv, s, a, joined, lv = (pp.create_bus(net, kv) for kv in (110, 10, 10, 10, 0.4))
    pp.create_ext_grid(net, hv)
    pp.create_transformer(net, hv, s, "25 MVA 110/10 kV")
    for more in ({"parallel": 2, "name": "main"}, {"in_service": False}, {}):
        last = pp.create_line_from_parameters(net, a, s, 2, 0.5, 0.4, 0, 1, **more)
    pp.create_switch(net, a, last, "l", closed=False)
    pp.create_switch(net, a, joined, "b")
    tap = {"tap_side": "lv", "tap_neutral": 3, "tap_pos": 4, "tap_step_percent": 2.5, "tap_changer_type": "Ratio"}
    pp.create_transformer_from_parameters(net, joined, lv, 0.4, 10, 0.4, 3, 5, 1.2, 0.5, parallel=2, name="T", **tap)
    stored = json.loads(pp.to_json(net))
    stored["_object"]["line"]["_module"] = "no_such_module"  # never imported
    (tmp_path / "net.json").write_text(json.dumps(stored))
    for source in (net, tmp_path / "net.json"):
        feeder = feeder_of(read_network(source, None, []).network)
        assert list(feeder.name) == ["main", "T"]
        assert feeder.booked.T.ravel() == pytest.approx(
            [0.5, 0.4, 0, 0, 3.75 * 1.025**2, 5 * 1.025**2, 2.4e-5 / 1.025**2, 3.2e-5 / 1.025**2]
        )
        assert feeder.tap_percent == pytest.approx([100 / 1.025 - 100])


@pytest.mark.parametrize("content", [b"\x80\x04.", b"[]", b'{"_object": {}}'])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "net.json").write_bytes(content)
    with pytest.raises(InputError, match=r"net\.json: "):
        read_network(tmp_path / "net.json", None, [])


def test_holidays_from_a_country_dates_or_a_file(tmp_path):
    times, unity = pd.date_range("2025-10-01", periods=2), date(2025, 10, 3)
    (tmp_path / "days.csv").write_text("date\n2025-10-03\n\n")
    assert unity in read_holidays("de", []).around(times)
    for source in ([unity], tmp_path / "days.csv", pd.DataFrame({"date": pd.to_datetime([unity])})):
        assert read_holidays(source, []).around(times) == {unity}
    with pytest.raises(InputError, match="country code"):
        read_holidays("XQ", [])
    with pytest.raises(InputError, match="date"):
        read_holidays(["03/10/2025"], [])
