"""How right ``reconstruct`` is on fresh simulated towns: impedances, losses, alarms and re-phasing."""

import argparse
from dataclasses import replace

import pandas as pd

import voltprint
from voltprint.api.evaluate import ari
from voltprint.simulate import DEMO, Changes, simulate_town

TOWN = replace(DEMO, days=14, head_share=1)


def figures(seed: int) -> dict[str, float]:
    town = simulate_town(TOWN, seed)
    result = voltprint.reconstruct(town.readings, town.records)
    rows = result.impedances.merge(result.assignments).merge(
        town.truth, on=["meter", "channel"], suffixes=("", "_true")
    )
    found = {"feeder ARI": ari(rows.feeder_true, rows.transformer + rows.feeder)}
    for part in "rx":
        true, low, high = (rows[f"loop_{part}_{end}"] for end in ("ohm_true", "low_ohm", "high_ohm"))
        found[f"loop {part.upper()}: median error"] = (rows[f"loop_{part}_ohm"] / true - 1).abs().median()
        found[f"loop {part.upper()}: intervals that hold"] = true.between(low, high).mean()
    found["worst transformer's error in losses"] = (
        (result.losses.technical_loss_kwh / town.losses.loss_kwh - 1).abs().max()
    )
    found["false alarms"] = (result.losses.alarm != "").sum() + len(result.joints)

    moved = simulate_town(TOWN, seed, dict(zip(result.rephasing.meter, result.rephasing.phase_after, strict=True)))
    promised = result.rephasing.drop_duplicates("transformer").plan_saves_kwh.sum()
    found["re-phasing: real over promised gain"] = (town.losses.loss_kwh - moved.losses.loss_kwh).sum() / promised

    bad = simulate_town(replace(TOWN, thefts=2, bad_joints=2, changes=Changes(loosened_joints=2)), seed)
    result = voltprint.reconstruct(bad.readings, bad.records)
    found["thefts found"] = bad.thefts.transformer.isin(result.losses.transformer[result.losses.alarm != ""]).mean()
    found["bad joints found"] = bad.joints.meter.isin(result.joints.meter).mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--towns", type=int, default=6)
    runs = pd.DataFrame([figures(100 + seed) for seed in range(parser.parse_args().towns)])
    print(runs.agg(["mean", "min", "max"]).T.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
