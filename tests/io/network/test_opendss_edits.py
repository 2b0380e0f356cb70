"""Edits change an OpenDSS model's own text as little as they can, and mean what ``Multiphase.edited`` means."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.io.network.opendss_model import read_opendss
from voltprint.model.multiphase import Edit, Kind, Property, Terminal

HEAD = """\
New Circuit.c bus1=a basekv=11
New LineCode.Km r1=0.3 x1=0.35 r0=0.9 x0=1.1 units=km
New LineCode.Kft rmatrix=[.2|.05 .2|.05 .05 .2] xmatrix=[.3|.1 .3|.1 .1 .3] units=kft
New WireData.W rac=0.3 runits=km gmrac=0.6 gmrunits=cm radius=0.8 radunits=cm
New LineGeometry.Arm nconds=3 nphases=3 cond=1 wire=W x=-1 h=9 units=m cond=2 wire=W x=0 h=9 cond=3 wire=W x=1 h=9
New XfmrCode.Unit kvs=[11 0.4] conns=[delta wye] kvas=[200 200] xhl=4 %loadloss=1.2
"""
TRANSFORMER = "New Transformer.T buses=[a b] kvs=[11 0.4]"
SWITCHES = "New Line.S bus1=a bus2=b switch=y\nNew Line.T bus1=a bus2=b switch=y"
LENGTH, TAP, KVA, CLOSED = Property.LENGTH, Property.TAP, Property.KVA, Property.CLOSED
SWAP = [("Line.S", CLOSED, False), ("Line.T", CLOSED, True)]


def model_of(folder, text):
    (folder / "Master.dss").write_bytes(text.encode())
    return read_opendss(folder / "Master.dss", [])


@pytest.mark.parametrize(
    ("before", "edits", "after"),
    [
        ("New Line.L a b Km  120 units=m ! was 100", [("Line.L", LENGTH, 1.23456)], ("120", "148.1")),
        ("New Line.L a b len=1\nEdit Line.L Length = (1 2 +)", [("Line.L", LENGTH, 2.0)], ("(1 2 +)", "6")),
        ("New Line.L a b Km // short", [("Line.L", LENGTH, 0.5)], ("Km", "Km length=0.5")),
        ("New Line.L a b Km 2", [("Line.L", Property.CONDUCTOR, "LineCode.Kft")], ("Km 2", "Kft 2 units=km")),
        (
            "New Line.L a b Km 2 units=km\nNew LineCode.Late units=km\n~ r1=1",
            [("Line.L", Property.CONDUCTOR, "LineCode.Late")],
            ("r1=1", "r1=1\nEdit Line.L linecode=Late units=km"),
        ),
        (
            "New Line.L a b r1=.2 x1=.3 r0=.6",
            [("Line.L", Property.RESISTANCE, 1.5)],
            (".2 x1=.3 r0=.6", "0.3 x1=.3 r0=0.9"),
        ),
        (
            "New Line.L a b length=2\nNew Line.M like=L bus1=b\n~ bus2=c",
            [("Line.L", LENGTH, 2.0)],
            ("bus2=c", "bus2=c\nEdit Line.L length=4"),
        ),
        ("New Line.L a b\nBatchEdit Line..* length=2", [("Line.L", LENGTH, 2.0)], ("=2", "=2\nEdit Line.L length=4")),
        ("New Load.M 1 'A.1' kv=6", [("Load.M", Property.CONNECTION, Terminal("a", (3, 0)))], ("A.1", "A.3")),
        (f"{TRANSFORMER} taps=(1.0, 1)", [("Transformer.T", TAP, 1.025)], ("(1.0,", "(1.025,")),
        (f"{TRANSFORMER}\n~ xhl=4 ! plate", [("Transformer.T", TAP, 0.975)], ("xhl=4", "xhl=4 wdg=1 tap=0.975")),
        (f"{TRANSFORMER} wdg=1 kVA=25 wdg=2 kVA=25", [("Transformer.T", KVA, 37.5)], ("=25", "=37.5")),
        ("New Transformer.T xfmrcode=Unit buses=[a b]", [("Transformer.T", KVA, 315.0)], ("b]", "b] kvas=[315 315]")),
        (f"{SWITCHES}\nopen Line.T term=2", SWAP, ("open Line.T term=2", "close Line.T term=2\nopen Line.S term=2")),
        (f"{SWITCHES}\nClose Line.S 1\nOPEN Line.T 1", SWAP, ("Close Line.S 1\nOPEN", "Open Line.S 1\nCLOSE")),
        (
            f"{SWITCHES} Enabled=False",
            SWAP,
            (f"{SWITCHES} Enabled=False", SWITCHES.replace("\n", " enabled=no\n") + " Enabled=True"),
        ),
        (SWITCHES, SWAP[:1], ("\nNew Line.T", "\nOpen Line.S 1\nNew Line.T")),
        (f"{SWITCHES}\nNew SwtControl.c Line.S 1 Normal=Close", SWAP[:1], ("Close", "Open")),
    ],
)
def test_the_least_change(tmp_path, before, edits, after):
    edited = model_of(tmp_path, HEAD + before).with_edits([Edit(*edit) for edit in edits])
    assert edited.contents()["Master.dss"].decode() == HEAD + before.replace(*after)


def test_wording(tmp_path):
    model = model_of(tmp_path, f"{HEAD}{TRANSFORMER} xhl=4 %loadloss=1\nNew Line.L a.1.2.3 c Km 2")
    edits = [("Transformer.T", Property.REACTANCE, 1.1), ("Transformer.T", Property.RESISTANCE, 0.5)]
    edits += [("Line.L", Property.CONDUCTOR, "LineGeometry.Arm"), ("Line.L", CLOSED, False), ("Line.L", LENGTH, 1.0)]
    edits += [("Line.L", Property.CONNECTION, Terminal("b", (1, 2, 3)))]
    assert [tuple(model.wording(Edit(*edit))) for edit in edits] == [
        *(("xhl", 4, 4.4), ("%loadloss", 1, 0.5), ("geometry", "Km", "Arm")),
        *(("state", "closed", "open"), ("length", 2, 2), ("bus1", "a.1.2.3", "b.1.2.3")),
    ]
    with pytest.raises(ValueError, match="does not suit"):
        model.wording(Edit("Line.L", TAP, 1.0))


LINES = [
    *("linecode=Km length=1.5", "linecode=Kft length=800 units=m", "units=ft length=900 linecode=Km"),
    *("geometry=Arm length=(1_2_/) units=km", "r1=0.2 x1=0.3 r0=0.5 x0=0.9", "r1=0.2 length=3 units=km"),
    "rmatrix=(.4|.1,.4|.1,.1,.4) xmatrix=[.5|.2,.5|.2,.2,.5] length=2 units=mi",
    *("linecode=Km r1=0.5 length=2", "linecode=Kft xmatrix=[.5|.2,.5|.2,.2,.5]", "linecode=Km len=@far", "like=L0"),
]
TRANSFORMERS = [
    "buses=[{0},{1}] conns=[d,y] kvs=[11,0.4] kvas=[100,100] taps=[1.025,1] xhl=4 %loadloss=1.4",
    "wdg=1 bus={0} conn=d kv=11 kva=50 %r=0.7 wdg=2 bus={1} kv=0.4 kva=50 %r=(1.4_2_/) tap=1.05 x12=3",
    "xfmrcode=Unit buses=({0},{1})",
    "buses='{0},{1}' kvs=[11,0.4] %rs=[0.5,0.6] xscarray=[5] numtaps=8",
    "phases=1 windings=3 buses=[{0}.2,{1}.1.0,{1}.0.2] kvs=[6.35,.12,.12] kvas=[25,25,25] "
    "%loadloss=1 xhl=2 xht=2 xlt=1.4",
    "like=T0 buses=[{0},{1}]",
]
OPENINGS = [
    *("", "Open Line.{0} 1", "Close Line.{0} 1", "Edit Line.{0} enabled=f", "Disable Line.{0}"),
    *("New SwtControl.{0} switchedobj=Line.{0} action=o", "New SwtControl.{0} Line.{0} normal=c state=c"),
    *(
        "New Fuse.{0} Line.{0} ratedcurrent=900 action=open",
        "Open Line.{0} 1\nOpen Line.{0} 2",
        "New SwtControl.{0} Line.{0}",
    ),
]


def script(rng):
    """One network, written in a random style."""

    def statement(name, words):
        text = f"New {name}"
        for word in words.split():
            breaks = [" ", " ", ", ", "\t", "  ! note=1\n~ ", "\n\nmore ", f"\nEdit {name} ", f"\n{name}."]
            word = rng.choice([str, str, str.upper])(word).replace("_", " ")
            gap = rng.choice(breaks)
            text += gap + word.replace("=", rng.choice(["=", "=", " = "]))
        return text + rng.choice(["", " ", " // end", "!x"])

    lines = [HEAD, "var @far=2.5"]
    for k in range(4):
        lines.append(
            statement(f"Line.L{k}", f"{rng.choice(LINES[: None if k else -1])} bus1={'abcd'[k]} bus2={'bcde'[k]}")
        )
        lines.append(
            statement(f"Transformer.T{k}", rng.choice(TRANSFORMERS[: None if k else -1]).format("bcde"[k], f"v{k}"))
        )
        lines.append(statement(f"Load.M{k}", f"phases=1 bus1=v{k}{rng.choice(['', '.1', '.2.0'])} kv=0.23 kw=1"))
    for name in ("S0", "S1"):
        lines += [statement(f"Line.{name}", f"bus1=e bus2={name} switch=yes"), rng.choice(OPENINGS).format(name)]
    lines.append(rng.choice(["", "BatchEdit Line.L[12] length=0.7", "BatchEdit Transformer..* xhl=2.5", "Solve"]))
    return "\n".join(lines).replace("\n", rng.choice(["\n", "\r\n"]))


def any_edit(rng, model):
    name, factor = rng.choice([*model.elements, *model.loads][1:]), rng.uniform(0.5, 2)
    if name in model.loads:
        return Edit(
            name,
            Property.CONNECTION,
            Terminal(rng.choice(list(model.loads.values())).terminal.bus, (rng.choice([1, 2]), 0)),
        )
    one = model.elements[name]
    choices = [(Property.RESISTANCE, factor), (Property.REACTANCE, factor)]
    choices += [(Property.CONNECTION, Terminal("a", one.terminals[0].conductors))]
    if one.plate:
        choices += [(TAP, rng.choice([0.95, 0.975, 1.025])), (KVA, rng.choice([37.5, 160.0]))]
    else:
        choices += [(LENGTH, factor), *[(CLOSED, not one.closed)] * (4 if one.kind is Kind.SWITCH else 1)]
    if np.isfinite(one.length_m):
        choices += [(Property.CONDUCTOR, rng.choice(list(model.library)))]
    return Edit(name, *rng.choice(choices))


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6))
def test_reading_the_edited_files_gives_the_edited_model(tmp_path_factory, seed):
    rng = random.Random(seed)
    model = model_of(tmp_path_factory.mktemp("styles"), script(rng))
    edits = [any_edit(rng, model.multiphase) for _ in range(rng.randint(1, 20))]
    edited = model.with_edits(edits)
    text, found, meant = edited.contents()["Master.dss"].decode(), edited.multiphase, model.multiphase.edited(edits)
    again = model_of(tmp_path_factory.mktemp("styles"), text).multiphase
    assert all((one.admittance == again.elements[name].admittance).all() for name, one in found.elements.items())
    assert found.loads == meant.loads
    for name, one in meant.elements.items():
        other = found.elements[name]
        assert (other.terminals, other.closed) == (one.terminals, one.closed)
        assert other.length_m == pytest.approx(one.length_m, rel=1e-3, nan_ok=True)
        series = np.s_[:, :] if one.plate else np.s_[:3, 3:]
        assert abs(other.admittance - one.admittance)[series].max() < 2e-3 * abs(one.admittance).max()
    assert text.splitlines()[:6] == HEAD.splitlines()
    assert all(model.wording(edit).property for edit in edits)
