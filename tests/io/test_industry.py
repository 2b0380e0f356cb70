import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voltprint
from voltprint import InputError
from voltprint.io.readings.industry import read_industry


def s14(meters, kind="S14"):
    def reading(stamp, *volts):
        return f'<S14 Fh="{stamp}" Bc="00" ' + " ".join(f'V{n + 1}="{v}"' for n, v in enumerate(volts)) + "/>"

    body = "".join(f'<Cnt Id="{id}">{"".join(reading(*row) for row in rows)}</Cnt>\n' for id, rows in meters.items())
    return f'<Report IdRpt="{kind}"><Cnc Id="C1">\n{body}</Cnc></Report>'


def stream(suffix, unit, values, flag="A", nmi="0123456789"):
    header = f"200,{nmi},E1B1V1,,{suffix},,S1,{unit},{1440 // len(values)},\n"
    return f"{header}300,20250301,{','.join(map(str, values))},{flag},,,20250302010000,\n"


def nem12(*streams):
    return "100,NEM12,202503020100,MDP,DNSP\n" + "".join(streams) + "900\n"


def read(folder, text, notes=None, **options):
    (folder / "export").write_text(text)
    table = read_industry(folder / "export", [] if notes is None else notes, **options)
    return table and table.data.to_pandas()


def test_other_sources_are_passed_over(tmp_path):
    assert read(tmp_path, "timestamp,meter,voltage\n2025-01-01,100,230\n") is None
    assert read_industry(pd.DataFrame(), []) is None


def test_unused_phases_make_a_single_phase_meter(tmp_path):
    noon, one, notes = "20250110120000000W", "20250110130000000W", []
    meters = {"007": [(noon, 0, 231, 0), (one, 0, 0, 0)], "b": [(noon, 1, 2, 3), ("FFFFFFFFFFFFFF000W", 1, 2, 3)]}
    rows = read(tmp_path, s14({**meters, "silent": []}), notes)
    assert rows[["meter", "channel", "voltage"]].to_numpy().tolist() == [
        *(["007", "", volts] for volts in (231, 0)),
        *(["b", f"L{n}", n] for n in (1, 2, 3)),
    ]
    assert "'silent'" in notes[0]
    assert "left out 1 reading" in notes[1]


@pytest.mark.parametrize(("zone", "first"), [(None, "2025-10-26 00:00Z"), ("Europe/Lisbon", "2025-10-26 01:00Z")])
def test_the_season_flag_tells_the_repeated_hour_apart(tmp_path, zone, first):
    rows = read(tmp_path, s14({"a": [(f"20251026020000000{flag}", 230, 0, 0) for flag in "SW"]}), timezone=zone)
    assert list(rows.timestamp) == list(pd.date_range(first, periods=2, freq="h"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE r [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><Report IdRpt="S14">&b;</Report>', "has a DTD"),
        ('<Report IdRpt="S14">' + "<a>" * 100, "nested"),
        pytest.param('<Report IdRpt="S14"><Cnc Id="' + "a" * 3_000_000, "runs on", id="endless"),
        (s14({}, "S02"), "only the PRIME voltage profile"),
        (s14({"a": [("20250110120000000W", 230, 0, 0)]})[:-5], "line 3: is not complete, valid XML"),
        (s14({"a": [("20250110120000000W", "x", 0, 0)]}), "line 2: V1 'x' is not a number"),
        ("100,NEM13,202503020100,MDP,DNSP\n900\n", "ask for NEM12"),
        (nem12("300,20250301,1\n"), "not valid NEM12"),
        (nem12(stream("V1", "V", [230] * 48), stream("V1", "V", [231] * 48)), "two different values"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([48, 96, 288]), st.sampled_from([("kWh", 1), ("WH", 1000)]))
def test_nem12_gives_volts_and_net_power_at_the_end_of_each_interval(tmp_path_factory, seed, count, unit):
    volts, taken, given_back = np.random.default_rng(seed).integers(1, 250, (3, count))
    streams = stream("E1", unit[0], taken * unit[1]), stream("B1", "kWh", given_back), stream("V1", "V", volts)
    rows = read(tmp_path_factory.mktemp("nem"), nem12(*streams))
    assert rows.timestamp.iloc[-1] == pd.Timestamp("2025-03-02 00:00+10:00")
    assert set(zip(rows.meter, rows.channel, strict=True)) == {("0123456789", "")}
    np.testing.assert_allclose(rows.voltage, volts)
    np.testing.assert_allclose(rows.p_kw, (taken - given_back) * count / 24, atol=1e-6)


def test_nem12_values_that_were_not_measured_are_blank_and_counted(tmp_path):
    events, notes = "400,1,10,N,,\n400,11,40,A,,\n400,41,48,S14,1,\n", []
    rows = read(tmp_path, nem12(stream("V1", "V", [230] * 48, "V") + events, "300,20250302,1,2,A\n"), notes)
    assert list(np.flatnonzero(rows.voltage.notna())) == list(range(10, 40))
    assert "1 flaw" in notes[0]
    assert "18 values flagged as not measured (10 N, 8 S)" in notes[1]


def test_packed_nem12_with_three_phases_goes_through_identify(tmp_path):
    rng = np.random.default_rng(0)
    phases = rng.normal(230, 2, (3, 288)).round(1)
    streams = [stream(f"V{n + 1}", "V", volts) for n, volts in enumerate(phases)] + [stream("E1", "kWh", [1] * 288)]
    streams += [stream("V1", "V", phases[n % 3] + rng.normal(0, 0.1, 288), nmi=f"N00000000{n}") for n in range(6)]
    (tmp_path / "nem.csv.gz").write_bytes(gzip.compress(nem12(*streams).encode()))
    table = voltprint.identify(tmp_path / "nem.csv.gz").assignments
    assert list(table.channel) == ["L1", "L2", "L3", *[""] * 6]
    assert list(table.phase[3:]) == list(table.phase[:3]) * 2
