import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError, export, predict
from voltprint.impedance.lv_flow import CLOSURE, angles_deg, lv_power_flow
from voltprint.io.results.folder import write_folder
from voltprint.io.results.stored_model import model_files
from voltprint.model.network import ACROSS, Circuit
from voltprint.model.views import LoadedCircuit, network_of

STREET = LoadedCircuit(
    "T1",
    Circuit(
        parent=np.array([-1, 0, 0, 2, 2, -1]),
        loop_ohm=np.array([[0.1, 0.05, 0.0, 0.2, 0.08, 0.15], [0.04, 0.0, 0.0, 0.02, 0.01, 0.05]]),
        neutral_share=np.array([0.5, 0.3]),
        rotation=1,
        end=np.array([1, 3, 4, 4, 4, 5]),
    ),
    meter=np.array(["m1", "m2", "m3", "m3", "m3", "m4"], object),
    channel=np.array(["", "", "L1", "L2", "L3", ""], object),
    phase=np.array([0, 1, 2, 0, 1, 2]),
    at=pd.Timestamp("2025-01-06 18:00", tz="Europe/Oslo"),
    source_v=np.full(3, 246.0),
    power_va=np.array([[4e3, 19e3, 1e3, 0, 2e3, -6e3], [1e3, 4e3, -300, 0, 0, 0]]),
)


def exported(tool, *networks):
    return export(SimpleNamespace(model=network_of(networks)), tool)


def check(tool, solved, *networks):
    found = solved(exported(tool, *networks)).voltage_v
    for one in networks:
        own = tool == "opendss"
        source_v = one.source_v if own else np.full(3, one.source_v.mean())
        ours = np.abs(
            lv_power_flow(one.circuit, one.phase, source_v[:, None], one.power_va[..., None], 30).voltage[:, 0]
        )
        phase = one.phase if own or one.circuit.rotation == 1 else np.array([0, 2, 1])[one.phase]
        theirs = [found["load", *key][k] for *key, k in zip(one.meter, one.channel, phase, strict=True)]
        assert theirs == pytest.approx(ours, abs=0.002)


def test_voltages_match_ours_in_both_rotations_and_at_120_volts(tool, solved):
    turned = replace(STREET.circuit, rotation=-1)
    uneven_v, low_v = np.array([228.0, 233, 236]), np.full(3, 121.0)
    other = replace(STREET, transformer="T2", meter="b" + STREET.meter, circuit=turned, source_v=uneven_v)
    low = replace(STREET, transformer="T3", meter="c" + STREET.meter, source_v=low_v, power_va=STREET.power_va / 5)
    check(tool, solved, STREET, other, low)
    notes = " ".join(exported(tool, STREET, other).notes)
    assert ("4.33 V" in notes and "leads A at 'T2'" in notes) if tool != "opendss" else not notes


@settings(max_examples=6)
@given(seed=st.integers(0, 2**32 - 1), segments=st.integers(1, 30), rotation=st.sampled_from([1, -1]))
def test_random_circuits_match_ours(tool, solved, seed, segments, rotation):
    draw = np.random.default_rng(seed)
    ohm = draw.uniform(0, 0.06, (2, segments)) * (draw.random((2, segments)) < 0.7)
    circuit = Circuit(draw.integers(-1, np.arange(segments)), ohm, draw.random(2), rotation, np.arange(segments))
    network = replace(
        STREET,
        circuit=circuit,
        meter=np.array([f"{number:03}" for number in range(segments)], object),
        channel=np.full(segments, "", object),
        phase=draw.integers(3, size=segments),
        source_v=draw.uniform(220, 245, 3),
        power_va=draw.uniform(-1500, 3000, (2, segments)),
    )
    check(tool, solved, network)


@pytest.mark.parametrize("rotation", [1, -1])
def test_loads_between_phases_match_ours(tool, solved, rotation):
    circuit, phase = replace(STREET.circuit, rotation=rotation), np.array([5, 3, 2, 0, 1, 4])
    found = solved(exported(tool, replace(STREET, circuit=circuit, phase=phase))).voltage_v["load", "m2", ""]
    source_v, power_va = 246 * np.abs(circuit.phasors)[:, None], STREET.power_va[..., None]
    ours = [
        abs(lv_power_flow(circuit, phase, source_v, power_va, 30, np.full(6, own)).voltage[1, 0]) for own in range(3)
    ]
    assert found[[0, 1, 2] if tool == "opendss" or rotation == 1 else [0, 2, 1]] == pytest.approx(ours, abs=0.002)


def test_the_source_of_a_three_wire_network_has_its_line_voltages():
    line_v = np.array([226.0, 231, 238])
    source_v = np.r_[np.sqrt(CLOSURE @ line_v**2) / 3, line_v]
    network = replace(STREET, phase=np.full(6, 5), source_v=source_v[:3], source_deg=angles_deg(source_v))
    sources = re.findall(r"basekv=(\S+) pu=(\S+) angle=(\S+)", exported("opendss", network).text)
    kv, pu, degrees = np.array(sources, float).T
    assert np.abs(ACROSS[3:] @ (1e3 * kv * pu * np.exp(1j * np.radians(degrees)))) == pytest.approx(line_v, abs=1e-4)
    assert kv == pytest.approx(0.23 / 3**0.5)


@pytest.mark.parametrize("primary", [2, 4])
def test_a_split_phase_network_matches_ours(tool, solved, primary):
    circuit, phase = replace(STREET.circuit, split_phase=True), np.array([0, 5, 1, 5, 5, 5])
    power_va = STREET.power_va / 4
    network = replace(STREET, circuit=circuit, phase=phase, source_v=np.full(3, 122.0), power_va=power_va)
    result = exported(tool, replace(network, primary=primary))
    found = solved(result).voltage_v["load", "m2", ""]
    source_v = 122 * np.abs(circuit.phasors)[:, None]
    ours = [
        abs(lv_power_flow(circuit, phase, source_v, power_va[..., None], 30, np.full(6, k)).voltage[1, 0])
        for k in (0, 1, 5)
    ]
    if tool == "opendss":
        assert found == pytest.approx(ours[:2], abs=0.002)
    else:
        assert found[0] == pytest.approx(ours[2], abs=0.002)
        assert "no centre-tapped transformer" in result.notes[0]


def test_awkward_ids_stay_apart_and_run_nothing(tool, solved):
    first = np.array(["A.1", "a 1", "a_1", "a_1_2", "x\nClear\n!", "=1+1"], object)
    second = np.array(["电表", "水表", "y" * 300, "y" * 301, 'q" kw=900 //', "NaN"], object)
    one = replace(STREET, transformer="source", meter=first, channel=np.full(6, "", object))
    two = replace(one, transformer="Source", meter=second, power_va=one.power_va / 2)
    check(tool, solved, one, two, replace(STREET, transformer="source junction 1"))


def test_an_opendss_name_is_plain_and_a_plain_id_is_kept():
    network = replace(STREET, meter=np.array(["A.1", "a_1", "m", "m", "m", "a_1_2"], object))
    names = exported("opendss", network).names
    assert all(re.fullmatch("[a-z0-9_]+", name) for name in names.name)
    assert list(names.name[names.kind == "load"]) == ["a_1_3", "a_1", "m_l1", "m_l2", "m_l3", "a_1_2"]
    assert list(names.name[names.kind == "source"]) == ["t1_a", "t1_b", "t1_c"]
    assert list(names.id[names.kind == "line"])[:3] == ["T1 junction 1", "T1 meter A.1", "T1 junction 2"]


def test_unknown_values_are_filled_in_and_noted(tool, solved):
    blank = np.array([[1], [np.nan]])
    circuit = replace(STREET.circuit, loop_ohm=STREET.circuit.loop_ohm * blank)
    source_v = np.array([230, np.nan, 0])
    result = exported(tool, replace(STREET, circuit=circuit, power_va=STREET.power_va * blank, source_v=source_v))
    assert solved(result).voltage_v["bus", "T1", ""] == pytest.approx([230] * 3, abs=0.001)
    assert "written as zero" in result.notes[0]
    assert "resistance only" in result.notes[1]


def test_a_model_with_nothing_to_solve_is_refused():
    with pytest.raises(InputError, match="holds no cables"):
        exported("opendss")
    with pytest.raises(InputError, match="no voltage for the source of transformer 'T1'"):
        exported("opendss", replace(STREET, source_v=np.full(3, np.nan)))


def test_a_stored_reconstruction_exports_the_same_and_cannot_predict(tmp_path):
    write_folder(tmp_path, model_files(network_of([STREET])), {})
    result = export(tmp_path, "opendss")
    assert result.text == exported("opendss", STREET).text
    assert result.run["loads_at"] == {"T1": "2025-01-06T18:00:00+01:00"}
    with pytest.raises(InputError, match="was written by reconstruct"):
        predict(tmp_path, pd.DataFrame())
