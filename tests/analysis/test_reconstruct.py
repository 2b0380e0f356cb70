"""Cables, losses and plans on simulated towns, through the public function."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import voltprint
from voltprint.api.evaluate import ari
from voltprint.simulate import Changes, Faults, TownSpec, simulate_town

TOWN = TownSpec(transformers=3, homes=(25, 45), days=7, reports_power=True)


@cache
def solved(spec=TOWN, seed=0, without=()):
    town = simulate_town(spec, seed)
    return town, voltprint.reconstruct(town.readings.drop(columns=list(without)), town.records)


def loops(town, result):
    return result.impedances.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))


def error(rows, part):
    return (rows[f"loop_{part}_ohm"] / rows[f"loop_{part}_ohm_true"] - 1).abs().median()


def held(rows, part):
    rows = rows.dropna(subset=f"loop_{part}_ohm")
    return rows[f"loop_{part}_ohm_true"].between(rows[f"loop_{part}_low_ohm"], rows[f"loop_{part}_high_ohm"]).mean()


def feeder_ari(town, result):
    rows = result.assignments.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true")).query("feeder != ''")
    return ari(rows.feeder_true, rows.transformer + rows.feeder)


def test_feeders_and_loop_impedances():
    town, result = solved()
    rows = loops(town, result)
    assert feeder_ari(town, result) > 0.97
    assert error(rows, "r") < 0.015
    assert error(rows, "x") < 0.12
    assert held(rows, "r") > 0.85
    assert held(rows, "x") > 0.85
    assert set(rows.reference) == {"transformer terminals"}


def test_the_segments_form_a_tree_that_adds_up_to_the_loops():
    _, result = solved()
    segments = result.segments.set_index(["transformer", "to_node"])
    assert segments.index.is_unique
    for row in result.impedances.itertuples():
        node, total = f"meter {row.meter}", 0
        while node != row.reference:
            node, ohm = segments.loc[(row.transformer, node), ["from_node", "r_ohm"]]
            total += ohm
        assert total == pytest.approx(row.loop_r_ohm, abs=2e-4)


def test_phases_lettered_the_other_way_round():
    town, _ = solved()
    readings = town.readings.assign(channel=town.readings.channel.astype(str).replace({"L2": "L3", "L3": "L2"}))
    records = town.records.replace({"phase": {"B": "C", "C": "B"}})
    result = voltprint.reconstruct(readings, records)
    assert set(result.model.sources.rotation) == {-1}
    assert error(loops(town, result), "x") < 0.12


def test_without_vars_it_gives_resistance_alone():
    rows = loops(*solved(without=("q_kvar",)))
    assert rows.loop_x_ohm.isna().all()
    assert rows.note.str.contains("X is unknown").all()
    assert held(rows, "r") > 0.85


def test_with_voltage_alone_it_gives_feeders_only(tmp_path):
    town, result = solved(without=("p_kw", "q_kvar"))
    assert feeder_ari(town, result) > 0.9
    assert result.impedances.loop_r_ohm.isna().all()
    assert result.segments.empty
    result.save(tmp_path)
    assert "only feeders" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_without_heads_it_names_its_reference():
    town, result = solved(replace(TOWN, head_share=0))
    rows = loops(town, result).dropna(subset="loop_r_ohm")
    assert set(rows.reference) == {"first shared junction"}
    unseen = (rows.loop_r_ohm_true - rows.loop_r_ohm).groupby(rows.transformer).transform("median")
    assert ((rows.loop_r_ohm + unseen) / rows.loop_r_ohm_true - 1).abs().median() < 0.03
    assert result.losses.unexplained_kwh.isna().all()


def test_unmetered_load_widens_the_intervals():
    rows, clean = loops(*solved(replace(TOWN, reporting_share=0.6))), loops(*solved())
    width, usual = (((x.loop_r_high_ohm - x.loop_r_low_ohm) / x.loop_r_ohm).median() for x in (rows, clean))
    assert width > 1.5 * usual
    assert held(rows, "r") > 0.85


def test_faults_and_moves_do_no_harm():
    town, result = solved(
        replace(TOWN, faults=Faults.everything(), changes=Changes(phase_moves=1, transformer_moves=1))
    )
    assert error(loops(town, result), "r") < 0.025


@pytest.mark.parametrize("seed", range(3))
def test_losses_are_right_and_a_clean_town_raises_no_alarm(seed):
    town, result = solved(seed=seed)
    np.testing.assert_allclose(result.losses.technical_loss_kwh, town.losses.loss_kwh, rtol=0.1)
    assert (result.losses.alarm == "").all()
    assert result.joints.empty
    assert result.losses.unexplained_kwh.abs().sum() <= result.losses.unexplained_by_records_kwh.abs().sum()


def test_finds_a_theft():
    town, result = solved(replace(TOWN, thefts=1))
    (alarm,) = result.losses[result.losses.alarm != ""].itertuples()
    assert alarm.transformer == town.thefts.transformer[0]
    assert abs(alarm.unexplained_kwh - town.thefts.stolen_kwh[0]) < 1.5 * alarm.unexplained_margin_kwh
    assert result.joints.empty


def test_finds_a_bad_joint_and_dates_one_that_loosens():
    town, result = solved(replace(TOWN, bad_joints=1, changes=Changes(loosened_joints=1)))
    joints = town.joints.merge(result.joints, on="meter", how="outer")
    assert len(joints) == joints.own_r_ohm.count() == 2
    assert (pd.to_datetime(joints.risen_at) - joints.since).abs().max() < pd.Timedelta(days=1)
    assert list(joints.risen_at.isna()) == list(joints.since.isna())


def test_carrying_out_the_plan_gives_the_promised_gain():
    town, result = solved()
    after = simulate_town(
        TOWN, 0, rephased=dict(zip(result.rephasing.meter, result.rephasing.phase_after, strict=True))
    )
    plans = result.rephasing.drop_duplicates("transformer")
    assert len(plans)
    assert (town.losses.loss_kwh - after.losses.loss_kwh).sum() == pytest.approx(plans.plan_saves_kwh.sum(), rel=0.2)
    loading = (
        voltprint.reconstruct(after.readings, after.records).loading.groupby("transformer").unbalance_percent.first()
    )
    np.testing.assert_allclose(loading[plans.transformer], plans.unbalance_after_percent, atol=1)


def test_the_command_writes_every_table(tmp_path, command):
    town, _ = solved()
    town.readings.to_parquet(tmp_path / "readings.parquet")
    status, out, _ = command("reconstruct", tmp_path / "readings.parquet", "--out", tmp_path / "out")
    assert status == 0
    assert "feeders on" in out
    assert {"impedances.csv", "segments.csv", "losses.csv", "model.json"} < {
        path.name for path in (tmp_path / "out").iterdir()
    }


@pytest.mark.parametrize("kind", ["noise", "copies"])
def test_voltages_that_say_nothing_give_no_impedances_and_no_alarm(kind):
    town = simulate_town(TownSpec(transformers=3, homes=(3, 10), days=2, reports_power=True), 1)
    voltage = {
        "noise": np.random.default_rng(0).normal(230, 1, len(town.readings)),
        "copies": town.readings.groupby("timestamp").voltage.transform("first"),
    }
    result = voltprint.reconstruct(town.readings.assign(voltage=voltage[kind]), town.records)
    assert result.impedances.loop_r_ohm.isna().all()
    assert result.segments.empty
    assert set(result.losses.alarm) == {""}
