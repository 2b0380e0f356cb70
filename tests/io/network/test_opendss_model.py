"""Reading a utility's OpenDSS model: its physics, its files, and what must never be run."""

from pathlib import Path

import numpy as np
import opendssdirect
import pytest

from voltprint import ErrorCode, InputError, NoteCode
from voltprint.io.network.opendss_model import read_opendss
from voltprint.model.multiphase import EARTH, Edit, Kind, Property, Terminal

PLANT = """\
Clear
New object=Circuit.Mixed bus1=Top basekv=12.47 pu=1.0 angle=30
/* New Line.Hidden bus1=Top bus2=Nowhere
   still a comment */
New WireData.Wire rac=0.3 runits=km gmrac=0.6 gmrunits=cm radius=0.8 radunits=cm normamps=300
New LineGeometry.Arm nconds=4 nphases=3 reduce=y
~ cond=1 wire=Wire x=-1 h=10 units=m
~ cond=2 wire=Wire x=0 h=10
~ cond=3 wire=Wire x=1.2 h=10
~ cond=4 wire=Wire x=0 h=8
New LineCode.Drop nphases=2 r1=0.2 x1=0.03 r0=0.5 x0=0.1 units=kft
New Reactor.Limit bus1=Top bus2=Bar r=0 x=(1 2 /)
New Line.L12 Bar MID geometry=Arm length=6 units=km  // by position
New Transformer.Reg phases=3 buses=[mid Out] kvs=[12.47 12.47] kvas=[5000 5000] xhl=0.01 %loadloss=0.001
New RegControl.Reg transformer=Reg winding=2 vreg=124 band=1 ptratio=60
New Line.Ohms bus1=out bus2=End r1=0.3 x1=0.4 r0=0.9 x0=1.2 length=1
New Line.Twin like=Ohms bus1=Out bus2=End r1=0.3 enabled=no
New Line.Tie bus1=End bus2=Bar switch=yes
Open Line.Tie 2
New Capacitor.Bank bus1=End kv=12.47 kvar=300
New XfmrCode.Pole phases=1 windings=3 kvs=[7.2 .12 .12] kvas=[50 50 50] xhl=2 xht=2 xlt=1.4 %imag=0.5
New Transformer.Pole xfmrcode=Pole buses=[End.2 Leg.1.0 Leg.0.2]
New Line.Drop bus1=Leg.1.2 bus2=House.1.2 linecode=Drop length=0.1
New Transformer.Pad buses=[End Shop.1.2.3.4] conns=[d y] kvs=[12.47 0.48] kvas=[500 500] taps=[1 1.075]
~ wdg=2 rneut=0.5
New Load.Home bus1=House.1.2 phases=1 kv=0.24 kw=9 pf=0.9
New Load.Lamp bus1=House.2 phases=1 kv=0.12 kw=1
New Load.Shop bus1=Shop.1.2.3.4 kv=0.48 kw=100 kvar=20
New Load.Mill bus1=End conn=delta kv=12.47 kw=1500 kvar=500
New Load.Gone bus1=End kv=12.47 enabled=no
New Generator.Hydro bus1=End kv=12.47 kw=200 pf=1
New PVSystem.Roof bus1=Shop.1.4 phases=1 kv=0.277 pmpp=10 kva=12
New Storage.Cell bus1=Shop.2.4 phases=1 kv=0.277 kwrated=5 kva=5 state=discharging
Edit Load.Lamp kw=2
Load.Lamp.kvar=0.5
BatchEdit Load..* vminpu=0.7 vmaxpu=1.3
BatchEdit Generator..* vmaxpu=1.3
CalcV
SetBusXY bus=end x=3 y=4
Set tolerance=1e-8
"""
SMALL = "New Circuit.c bus1=a basekv=0.4\nNew Line.L bus1=a bus2=b\nNew Load.M bus1=b kv=0.4 kw=1\n"


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / next(iter(files))


def read(folder, text, notes=None, **others):
    return read_opendss(written(folder, {"Master.dss": text, **others}), [] if notes is None else notes)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    return read(tmp_path_factory.mktemp("plant"), PLANT)


def booked_va(model):
    return np.array([load.power_va / len(load.across) for load in model.loads.values() for _ in load.across])


def assembled(model, power_va):
    """The volts across each part and at each node, from the admittances alone."""
    numbers = {}

    def nodes(*terminals):
        return [0 if k == EARTH else numbers.setdefault((b, k), len(numbers) + 1) for b, own in terminals for k in own]

    closed = [(nodes(*one.terminals), one) for one in model.elements.values() if one.closed]
    admittance, fed = np.zeros((len(numbers) + 1,) * 2, complex), np.zeros(len(numbers) + 1, complex)
    for own, one in closed:
        np.add.at(admittance, np.ix_(own, own), one.admittance)
        if one.emf is not None:
            np.add.at(fed, own, one.admittance[:, : len(one.emf)] @ one.emf)
    start, end = np.array([np.take(nodes(x.terminal), part) for x in model.loads.values() for part in x.across]).T
    amps = fed
    for _ in range(50):
        volts = np.append(0, np.linalg.solve(admittance[1:, 1:], amps[1:]))
        amps, drawn = fed.copy(), np.conj(power_va / (volts[start] - volts[end]))
        np.add.at(amps, start, -drawn)
        np.add.at(amps, end, drawn)
    return abs(volts[start] - volts[end]), {f"{bus}.{k}".lower(): volts[n] for (bus, k), n in numbers.items()}


def test_the_admittances_give_the_engines_voltages(plant):
    opendssdirect.Text.Commands(
        ["set defaultbasefrequency=60", *PLANT.replace("/*", "!").replace(" still", "!").split("\n")]
    )
    opendssdirect.Text.Command("solve")
    theirs = np.array(opendssdirect.Circuit.AllBusVolts()).view(complex)
    ours = assembled(plant.multiphase, booked_va(plant.multiphase))[1]
    assert [ours[name] for name in opendssdirect.Circuit.AllNodeNames()] == pytest.approx(theirs, rel=1e-4, abs=1e-3)


def test_elements_keep_their_names_kinds_and_states(plant):
    model = plant.multiphase
    found = {name: (one.kind, one.closed) for name, one in model.elements.items()}
    assert "Line.Hidden" not in found
    assert found["Line.L12"] == (Kind.LINE, True)
    assert found["Line.Tie"] == found["Line.Twin"] == (Kind.SWITCH, False)
    assert [found[name][0] for name in ("Transformer.Reg", "Capacitor.Bank", "Reactor.Limit")] == [
        *(Kind.REGULATOR, Kind.CAPACITOR, Kind.OTHER)
    ]
    assert model.elements["Line.Twin"].admittance == pytest.approx(model.elements["Line.Ohms"].admittance)
    assert model.elements["Transformer.Reg"].terminals[0].bus == "MID"
    assert model.places == {"End": (3, 4)}


def test_lines_know_their_length_and_conductor(plant):
    elements, library = plant.multiphase.elements, plant.multiphase.library
    assert np.isnan(elements["Line.Ohms"].length_m)
    for name, code, metres in [("Line.L12", "LineGeometry.Arm", 6000), ("Line.Drop", "LineCode.Drop", 30.48)]:
        assert (elements[name].conductor, elements[name].length_m) == (code, pytest.approx(metres))
        assert elements[name].series[1] == pytest.approx(library[code] * metres)


def test_taps(plant):
    regulator, pole, pad = (plant.multiphase.elements[f"Transformer.{name}"].plate for name in ("Reg", "Pole", "Pad"))
    assert (regulator.tap_winding, regulator.tap_step, regulator.tap > 1.03) == (1, 0.00625, True)
    assert (pole.tap_winding, pole.tap_step, pole.tap_range) == (0, 0.025, (0.95, 1.05))
    assert (pad.tap_winding, pad.tap, pad.tap_range) == (1, 1.075, (0.95, 1.075))


def test_loads_and_generators(plant):
    loads = plant.multiphase.loads
    assert "Load.Gone" not in loads
    assert (loads["Load.Lamp"].terminal, loads["Load.Lamp"].power_va) == (Terminal("House", (2, 0)), 2000 + 500j)
    assert loads["Load.Mill"].across == ((0, 1), (1, 2), (2, 0))
    generated = [loads[name].power_va for name in ("Generator.Hydro", "PVSystem.Roof", "Storage.Cell")]
    assert generated == pytest.approx([-200e3, -10e3, -5e3], rel=0.01)


def test_solving_loads_each_part_apart_and_survives_a_collapse(tmp_path):
    shapes = "New LoadShape.s npts=1 mult=[9]\nBatchEdit Load..* model=2 yearly=s\nSet loadmult=3 controlmode=off\n"
    model = read(tmp_path, PLANT + shapes)
    power = booked_va(model.multiphase)
    power = power * np.random.default_rng(0).uniform(0, 1.5, len(power))
    volts = model.solve(np.column_stack([power, 500 * power, power, 0 * power, 0 * power]), np.array([1, 1, 1, 1, 1.1]))
    assert np.isnan(volts[:, 1]).all()
    for time in (0, 2):
        assert volts[:, time] == pytest.approx(assembled(model.multiphase, power)[0], rel=1e-5)
    assert volts[:, 4] == pytest.approx(1.1 * volts[:, 3], rel=1e-5)


def test_regulators_act_while_solving(plant):
    volts = plant.solve(np.tile(booked_va(plant.multiphase)[:, None], 2), np.array([0.98, 1.03]))
    assert volts[:, 0] == pytest.approx(volts[:, 1], rel=0.012)


def test_nothing_is_written_started_or_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opendssdirect.Text.Commands(["clear", "set defaultbasefrequency=60", "new circuit.users_own"])
    data_path = opendssdirect.Basic.DataPath()
    acting = """
        Set editor=nothing datap=sub recorder=yes demand=true tracec=yes log=yes querylog=yes
        New LoadShape.s npts=2 mult=[1 2] act=dblsave
        New TShape.t 2 1 [1 2]
        ~ minterval=5 sngsave
        New Generator.g bus1=b kv=0.4 kw=1 UserM=nothing.so deb=yes
        New Monitor.m Line.L 1 0 save
        New EnergyMeter.e Line.L 1 zonedump
        BatchEdit LoadShape..* action=sngsave
        LoadShape.s.action=dblsave
        var @what=dblsave
        Edit LoadShape.s action=@what
        Solve mode=yearly number=100000000
        sa circuit
        sh voltages
        exp voltages out.csv
        DOScmd echo
        cd sub
        Dump
    """
    model = read(tmp_path, "Set DefaultBaseFreq=50\n" + SMALL + acting, notes := [], **{"sub/keep": ""})
    model.solve(booked_va(model.multiphase)[:, None], np.ones(1))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["Master.dss", "keep", "sub"]
    assert not [c for c, _ in model.script.commands if any(word in c for word in ("save", "dump", "nothing", "trace"))]
    assert [note.code for note in notes] == [NoteCode.NOT_USED]
    assert "'set editor'" in notes[0]
    assert (Path.cwd(), opendssdirect.Basic.DataPath()) == (tmp_path, data_path)
    assert opendssdirect.Circuit.Name() == "users_own"
    opendssdirect.Text.Commands(["clear", "new circuit.next"])
    assert opendssdirect.Solution.Frequency() == read(tmp_path, SMALL).frequency_hz == 60


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("Redirect Lost.dss", ErrorCode.UNREADABLE_FILE, "Master.dss, line 4: the file 'Lost.dss'"),
        ("Compile master", ErrorCode.BAD_NETWORK, "line 4: Master.dss is already being read"),
        ("New Line.X bus1=a bus2=c linecode=lost", ErrorCode.BAD_NETWORK, "line 4: OpenDSS rejects.*lost"),
        ("New Line.X bus1=a colour=red", ErrorCode.BAD_NETWORK, "line 4: Line has no property 'colour'"),
        ("New Line.X phases=1e6", ErrorCode.BAD_NETWORK, "line 4: phases is 1e6"),
        ("New Cable.X", ErrorCode.BAD_NETWORK, "line 4: 'Cable.X'"),
        ("Frobnicate", ErrorCode.BAD_NETWORK, "line 4: 'Frobnicate'"),
        ("Vsource.source.frequency=50", ErrorCode.BAD_NETWORK, "line 1.*50 Hz in a 60 Hz circuit"),
        ("New Line.X\xa0a b", ErrorCode.BAD_NETWORK, "line 4: this has a no-break space"),
        ("Clear", ErrorCode.BAD_NETWORK, "has no 'New Circuit'"),
        (
            "New Line.X bus1=b bus2=c length=9\nNew Load.Big bus1=c kv=0.4 kw=900 vminpu=0 vlowpu=0 vmaxpu=99",
            ErrorCode.NO_SOLUTION,
            r"does not converge; look at Load.Big \(.*line 5\)",
        ),
        (
            "New Transformer.R buses=[b c] kvs=[.4 .4] wdg=2 numtaps=4\nNew RegControl.Hunt "
            "transformer=R winding=2 ptratio=2 vreg=119 band=0.1\n"
            "New RegControl.Other like=Hunt transformer=R vreg=108",
            ErrorCode.NO_SOLUTION,
            "controls do not settle; look at RegControl.(Hunt|Other)",
        ),
    ],
)
def test_refusals_name_the_place(tmp_path, line, code, words):
    with pytest.raises(InputError, match=words) as refusal:
        read(tmp_path, SMALL + line)
    assert refusal.value.code is code


def test_coordinates_that_cannot_be_read_are_noted(tmp_path):
    model = read(tmp_path, SMALL + "BusCoords xy.csv", notes := [], **{"xy.csv": "A,1,2\nb;3;4\nb,nan,4"})
    assert model.multiphase.places == {"a": (1, 2)}
    assert "'xy.csv, line 2', 'xy.csv, line 3'" in notes[0]


def test_an_element_with_no_bus_after_a_solve(tmp_path):
    assert "Line.Late" in read(tmp_path, SMALL + "Solve\nNew Line.Late\nSolve").multiphase.elements


@pytest.mark.parametrize("control", ["Fuse", "Recloser", "Relay", "SwtControl"])
def test_a_control_holds_its_switch_open(tmp_path, control):
    model = read(tmp_path, f"{SMALL}New {control}.c Line.L 1 action=open")
    assert not model.multiphase.elements["Line.L"].closed


def test_a_line_that_is_open_on_one_phase_is_used_as_it_is(tmp_path):
    line = read(tmp_path, SMALL + "Open Line.L 1 2", notes := []).multiphase.elements["Line.L"]
    assert (line.kind, line.closed, [note.code for note in notes]) == (Kind.OTHER, True, [NoteCode.ASSUMED])


@pytest.mark.parametrize("encoding", ["utf_8", "utf_8_sig", "cp1252", "utf_16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings_are_kept(tmp_path, encoding, ending):
    text = (SMALL + "New Line.Süd bus1=b bus2=Straße length=2 ! 50 mm²\n").replace("\n", ending)
    model = read(tmp_path, text.encode(encoding))
    assert model.multiphase.elements["Line.Süd"].terminals[1].bus == "Straße"
    edited = model.with_edits([Edit("Line.Süd", Property.LENGTH, 2.0), Edit("Line.Süd", Property.CLOSED, False)])
    expected = text.replace("length=2", "length=4") + "Open Line.Süd 1" + ending
    assert edited.contents() == {"Master.dss": expected.encode(encoding)}
    assert (tmp_path / "Master.dss").read_bytes() == text.encode(encoding)


def test_a_copy_holds_every_file_and_stands_alone(tmp_path):
    source, far = tmp_path / "source", written(tmp_path, {"far away/Codes.dss": "New LineCode.k units=km"})
    master = (
        SMALL + f'Redirect "{far}"\nRedirect PARTS\\shapes.DSS\nRedirect C:\\Old\\parts\\more.dss\nBusCoords xy.csv'
    )
    shapes = "New LoadShape.a npts=2 csvfile=a.csv\nNew LoadShape.b npts=2 mult=(file=..\\..\\data\\b.csv, col=2)"
    files = {"study/Master.dss": master, "study/parts/Shapes.dss": shapes, "study/parts/a.csv": "1\n2\n"}
    files |= {"study/parts/more.dss": "New Line.More b c k", "study/xy.csv": "B 1 2", "data/b.csv": "0,1\n0,2\n"}
    contents = read_opendss(written(source, files), []).contents()
    assert {name for name in contents if "external" not in name} == set(files)
    far.unlink()
    copy = read_opendss(written(tmp_path / "copy", contents), notes := [])
    assert (copy.contents(), notes, copy.multiphase.places) == (contents, [], {"b": (1, 2)})
    assert all(path.is_relative_to(tmp_path / "copy") for path in copy.files)


def test_compile_stays_in_its_folder_and_redirect_does_not(tmp_path):
    others = {"sub/one.dss": "", "two.dss": "New Line.Top b c", "sub/two.dss": "New Line.Sub b c"}
    for verb, name in [("Redirect", "Line.Top"), ("Compile", "Line.Sub")]:
        assert name in read(tmp_path, f"{SMALL}{verb} (sub/one.dss)\nRedirect two.dss", **others).multiphase.elements


def test_one_note_names_what_is_not_modelled(tmp_path):
    notes = []
    more = """\
New Isource.Push bus1=b amps=1
New Load.Rod bus1=b.1.2.3.4 kv=0.4 kw=1 rneut=5
New Load.Floating bus1=b.1.2.3.5 kv=0.4 kw=1
New Load.Solid bus1=b kv=0.4 kw=1 rneut=5
"""
    read(tmp_path, SMALL + more, notes)
    (note,) = [note for note in notes if "not modelled" in note]
    assert note.code is NoteCode.NOT_USED
    assert "Isource.Push" in note
    assert "Load.Rod" in note
    assert "Floating" not in note
    assert "Solid" not in note


@pytest.mark.parametrize("verb", ["Redirect", "BusCoords"])
@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf\r\n"])
def test_an_empty_file_is_named(tmp_path, verb, content):
    notes = []
    read(tmp_path, f"{SMALL}{verb} Lost.dss\n", notes, **{"Lost.dss": content})
    assert [note.code for note in notes if "empty" in note and "Lost.dss" in note] == [NoteCode.DOUBTFUL_INPUT]
