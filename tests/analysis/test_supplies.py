"""Cables, balances and exports on each kind of supply, on simulated towns with right records."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import opendssdirect as dss
import pandas as pd
import pytest

import voltprint
from voltprint.analysis.areas import connected
from voltprint.model.supply import CONNECTIONS
from voltprint.model.views import circuits_of
from voltprint.simulate import SPLIT_PHASE, TownSpec, simulate_town

KEY = ["meter", "channel"]
TOWN = TownSpec(transformers=2, homes=(18, 28), days=4, reports_power=True)
RIGHT_RECORDS = {"wrong_transformer_share": 0, "wrong_phase_share": 0, "blank_phase_share": 0}
SUPPLIES = {
    "three-wire": replace(TOWN, delta_share=1, trunk_m=(10, 120)),
    "line to line": replace(TOWN, three_phase_share=0.3, line_to_line_share=0.6),
    "split phase": replace(
        SPLIT_PHASE,
        transformers=9,
        homes=(4, 8),
        three_phase_transformers=0,
        network_meter_share=0,
        three_phase_share=0,
        half_voltage_share=0.25,
        head_share=1,
        days=4,
        reports_power=True,
    ),
}


@cache
def solved(spec, seed=1):
    town = simulate_town(replace(spec, **RIGHT_RECORDS), seed)
    return town, voltprint.reconstruct(town.readings, town.records)


def loops(town, result):
    rows = result.impedances.merge(town.truth, on=KEY, suffixes=("", "_true"))
    held = rows.loop_r_ohm_true.between(rows.loop_r_low_ohm, rows.loop_r_high_ohm)
    return rows.assign(error=(rows.loop_r_ohm / rows.loop_r_ohm_true - 1).abs(), held=held)


def opendss_volts(result):
    """The voltage across each load of the export, by meter and channel."""
    exported = voltprint.export(result, "opendss")
    for line in exported.text.splitlines():
        dss.Text.Command(line)
    volts = {}
    for load in exported.names.query("kind == 'load'").itertuples():
        dss.Loads.Name(load.name)
        volts[load.id, load.channel] = abs(np.subtract(*np.array(dss.CktElement.Voltages()).view(complex)))
    return volts


@pytest.mark.parametrize("supply", SUPPLIES)
def test_loops_and_losses_with_no_false_alarm(supply):
    town, result = solved(SUPPLIES[supply])
    rows = loops(town, result)
    assert rows.loop_r_ohm.notna().mean() > 0.9
    assert rows.error.median() < (0.05 if supply == "split phase" else 0.025)
    assert rows.held.mean() > 0.75
    assert result.losses.technical_loss_kwh.sum() == pytest.approx(town.losses.loss_kwh.sum(), rel=0.25)
    assert result.joints.empty
    assert set(result.losses.alarm) == {""}


@pytest.mark.parametrize("supply", SUPPLIES)
def test_opendss_gives_the_voltages_that_the_meters_read_at_the_peak(supply):
    town, result = solved(SUPPLIES[supply])
    read = town.readings.astype(dict.fromkeys(KEY, str)).set_index([*KEY, "timestamp"]).voltage.to_dict()
    modelled = opendss_volts(result)
    errors = [
        modelled[meter, ""] / read[meter, "", network.at] - 1
        for _, network in circuits_of(result.model)
        for meter in network.meter
        if (meter, "", network.at) in read
    ]
    assert len(errors) > 20
    assert np.max(np.abs(errors)) < 0.015
    assert np.median(np.abs(errors)) < 0.003
    assert ("windings=3" in voltprint.export(result, "opendss").text) == (supply == "split phase")


def test_pairs_lettered_the_other_way_round_with_no_three_phase_meter():
    town = simulate_town(replace(SUPPLIES["three-wire"], three_phase_share=0, head_share=0, **RIGHT_RECORDS), 1)
    result = voltprint.reconstruct(town.readings, town.records.replace({"phase": {"AB": "CA", "CA": "AB"}}))
    assert set(result.model.sources.rotation) == {-1}


def test_pairs_move_to_pairs_and_the_plan_keeps_its_promise():
    town, result = solved(SUPPLIES["three-wire"])
    moves = dict(zip(result.rephasing.meter, result.rephasing.phase_after, strict=True))
    assert moves
    assert set(moves.values()) <= {"AB", "BC", "CA"}
    after = simulate_town(replace(SUPPLIES["three-wire"], **RIGHT_RECORDS), 1, rephased=moves)
    promised = result.rephasing.drop_duplicates("transformer").plan_saves_kwh.sum()
    assert (town.losses.loss_kwh - after.losses.loss_kwh).sum() == pytest.approx(promised, rel=0.25)


def test_parallel_transformers_are_one_area(tmp_path):
    town, result = solved(replace(TOWN, parallel_pairs=1))
    assert result.losses[["transformer", "tied_with", "alarm"]].to_numpy().tolist() == [["T01", "T02", ""]]
    assert loops(town, result).error.median() < 0.02
    result.save(tmp_path)
    assert "Tied transformers share one balance" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_meshed_network_gets_a_balance_and_no_cables():
    _, result = solved(replace(TOWN, tied_pairs=1))
    assert result.losses[["tied_with", "alarm"]].to_numpy().tolist() == [["T02", ""]]
    assert result.impedances.note.str.contains("is tied").all()
    assert result.segments.empty
    assert result.rephasing.empty


@pytest.mark.parametrize(("share", "basis"), [(0.7, "cables"), (0.3, "voltage drops"), (0, "typical share")])
def test_customers_with_energy_alone_are_counted_and_a_theft_shows(share, basis):
    town, result = solved(replace(TOWN, voltage_share=share, thefts=1))
    assert set(result.losses.loss_from) == {basis}
    assert list(result.losses.transformer[result.losses.alarm != ""]) == list(town.thefts.transformer)
    assert result.loading.channels.sum() == len(town.truth)
    assert result.impedances.note.str.contains("reports no voltage").mean() == pytest.approx(1 - share, abs=0.2)


@pytest.mark.parametrize(
    ("channels", "phases", "drawn"),
    [
        (["L1-L2", "L2-L3", "L3-L1"], ["AB", "BC", "CA"], ["A", "B", "C"]),
        (["L1", "L2", "L3"], ["BC", "AB", "CA"], ["C", "B", "A"]),
        (["L1-L2", "L3-L1"], ["CA", "BC"], ["C", "B"]),
        (["L1-L2"], ["CA"], ["CA"]),
        (["L1", "L2"], ["C", "A"], ["C", "A"]),
        ([""], ["ABC"], ["A", "B", "C"]),
    ],
)
def test_what_each_channel_of_a_meter_draws_from(channels, phases, drawn):
    table = pd.DataFrame({"meter": "m", "channel": channels, "phase": phases, "area": "T", "unusable": "", "row": 0})
    grid = SimpleNamespace(voltage=np.full((1, 4), 400.0), p_kw=None)
    found = connected(grid, table.assign(number=pd.Index(CONNECTIONS).get_indexer(phases)))
    assert [CONNECTIONS[number] for number in found.drawn] == drawn
