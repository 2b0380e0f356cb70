"""A corrected model is stored, and is exported to each tool as one MV and LV model."""

from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest

import voltprint
from voltprint.impedance.corrected import UNUSED, Channels, CorrectedModel
from voltprint.impedance.multiphase_flow import multiphase_power_flow
from voltprint.io.network.any_model import read_user_model
from voltprint.io.results.stored_model import model_files, read_calibration, read_model
from voltprint.model.equivalent import network_from
from voltprint.model.notes import ErrorCode, InputError, NoteCode
from voltprint.model.records import Installations

SCRIPT = """
New Circuit.mixed bus1=src basekv=12.47 pu=1.02 r1=0.1 x1=0.9 r0=0.3 x0=2
New Line.main bus1=src bus2=a r1=0.3 x1=0.6 r0=0.8 x0=1.9 c1=10 c0=10 length=2 units=km
New Transformer.ra phases=1 buses=[a.1 b.1] kvs=[7.2 7.2] kvas=[900 900] xhl=0.1 %loadloss=0.01 taps=[1 1.0125]
New Transformer.rb like=ra buses=[a.2 b.2]
New Transformer.rc like=ra buses=[a.3 b.3]
New Line.switch bus1=b bus2=c switch=yes
New Line.tie bus1=b bus2=c r1=1 x1=1 enabled=no
New Line.spur bus1=c bus2=nowhere enabled=no
New Capacitor.bank bus1=c kv=12.47 kvar=300
New Line.lateral phases=1 bus1=c.2 bus2=d.2 rmatrix=[0.9] xmatrix=[0.8] cmatrix=[0] length=1 units=km
New Transformer.pole phases=1 buses=[d.2 p.1] kvs=[7.2 0.24] kvas=[25 25] xhl=2 %loadloss=1.4 taps=[0.975 1]
New Line.drop phases=1 bus1=p.1 bus2=home.1 rmatrix=[0.8] xmatrix=[0.2] length=0.05 units=km
New Load.home phases=1 bus1=home.1 kv=0.24 kw=12 kvar=3
New Transformer.paired phases=1 buses=[c.3.1 q.1.0] kvs=[12.47 0.24] kvas=[50 50] xhl=2 %loadloss=1.2
New Load.barn phases=1 bus1=q.1 kv=0.24 kw=30 kvar=8
New Transformer.centre phases=1 windings=3 buses=[c.3 s.1.0 s.0.2] kvs=[7.2 0.12 0.12] kvas=[50 50 50]
~ %rs=[0.6 1.2 1.2] xhl=2.04 xht=2.04 xlt=1.36 %imag=0.5 %noloadloss=0.2
New Line.triplex phases=2 bus1=s.1.2 bus2=t.1.2 rmatrix=[1.3|0.4 1.3] xmatrix=[0.5|0.4 0.5] length=0.03 units=km
New Load.ranch phases=1 bus1=t.1.2 kv=0.24 kw=20 kvar=5
New Transformer.kiosk buses=[c k] conns=[delta wye] kvs=[12.47 0.4] kvas=[250 250] xhl=4 %loadloss=1.2
New Line.cable phases=4 bus1=k.1.2.3.0 bus2=m.1.2.3.4 length=0.1 units=km cmatrix=[0|0 0|0 0 0|0 0 0 0]
~ rmatrix=[0.3|0.05 0.3|0.05 0.05 0.3|0.05 0.05 0.05 0.3] xmatrix=[0.8|0.7 0.8|0.7 0.7 0.8|0.7 0.7 0.7 0.8]
New Load.flat phases=1 bus1=m.3.4 kv=0.23 kw=20 kvar=4
New Load.shop bus1=m.1.2.3.4 kv=0.4 kw=30 kvar=10
New Generator.roof phases=1 bus1=m.1.4 kv=0.23 kw=5 kvar=0
Set VoltageBases=[12.47 0.4157 0.4 0.208]
CalcVoltageBases
"""
PHASES = {"home": "B", "barn": "C", "ranch": "C", "flat": "C", "shop": "ABC", "roof": "A"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    (folder / "Feeder.dss").write_text(SCRIPT, encoding="utf-8")
    (folder / "Spare.dss").write_text("! New Circuit.old\n", encoding="utf-8")
    read = read_user_model(folder, [])
    texts = [np.array([text], object) for text in ("=007", "", "Load.home")]
    channels = Channels(*texts, np.zeros(1, int), np.array([[[0, 1]] + [[UNUSED] * 2] * 2]), np.eye(1, 3, dtype=bool))
    multiphase = replace(read.multiphase, places={"a": (1.0, 2.0)}, library={"bare": np.eye(2) * (1 + 2j)})
    peak = "2026-01-05T18:00:00", 1.01
    return CorrectedModel(multiphase, 60.0, *peak, channels, np.ones(1), np.ones(8) * 1j, Installations({"=007": 40.0}))


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrected")
    for name, content in model_files(model).items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def test_it_is_stored_whole(model, folder):
    def plain(value):
        if hasattr(value, "__dataclass_fields__"):
            return {own.name: plain(getattr(value, own.name)) for own in fields(value)}
        return [(key, plain(own)) for key, own in value.items()] if isinstance(value, dict) else value

    np.testing.assert_equal(plain(read_model(folder)), plain(model))
    with pytest.raises(InputError, match="was written by correct") as raised:
        read_calibration(folder)
    assert raised.value.code == ErrorCode.WRONG_RESULT


def test_each_tool_gives_the_models_voltages(model, folder, tool, solved):
    loads = model.multiphase.loads.values()
    power_va = np.array([[load.power_va / len(load.across)] for load in loads for _ in load.across])
    wanted = multiphase_power_flow(model.multiphase, power_va, np.array([model.peak_level]))[:, 0]
    exported = voltprint.export(folder, tool)
    volts = solved(exported).voltage_v
    names = [(load.name.partition(".")[2], load.terminal.bus) for load in loads]
    found = [volts["bus", bus, ""]["ABC".index(phase)] for name, bus in names for phase in PHASES[name]]
    np.testing.assert_allclose(found, wanted, atol=0.05)
    assert exported.run["loads_at"] == {"source": model.peak_at}
    assert exported.text == voltprint.export(SimpleNamespace(model=model), tool).text
    assert {"opendss": "Frequency=60", "pandapower": '"f_hz": 60'}.get(tool, "") in exported.text


def test_each_approximation_is_noted(model):
    network = network_from(model.multiphase, 60, notes := [])
    assert dict(zip(network.loads.id, network.loads.phases, strict=True)) == PHASES
    groups = {"ra": "YNyn", "pole": "YNyn", "paired": "Dyn", "centre": "YNyn", "kiosk": "Dyn"}
    assert dict(zip(network.transformers.id, network.transformers.vector_group, strict=True)) == groups
    assert network.transformers.set_index("id").tap_percent["pole"] == -2.5
    assert not network.lines.set_index("id").in_service["tie"]
    named = ["spur", "source", "switch", "lateral", "cable", "ra", "centre", "ra"]
    assert [note.split("'.")[0].rpartition(": ")[2].split("'")[1].partition(".")[2] for note in notes] == named
    assert [note.code for note in notes] == [NoteCode.NOT_USED] + [NoteCode.APPROXIMATED] * 7


def test_a_folder_with_two_masters_is_refused(tmp_path):
    for name in ("North.dss", "South.dss"):
        (tmp_path / name).write_text("New Circuit.one\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"which of 'North\.dss', 'South\.dss' is the master"):
        read_user_model(tmp_path, [])
