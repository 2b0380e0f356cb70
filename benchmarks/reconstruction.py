"""How right ``reconstruct`` is on fresh simulated towns of mixed kinds: impedances, alarms, joints and re-phasing."""

import argparse
from dataclasses import dataclass, replace
from time import process_time

import numpy as np
import pandas as pd

import voltprint
from voltprint.api.evaluate import ari
from voltprint.simulate import SPLIT_PHASE, Changes, Town, TownSpec, simulate_town

KEY = ["meter", "channel"]
TOWN = TownSpec(transformers=3, homes=(15, 45), days=14, reports_power=True)


@dataclass(frozen=True)
class Kind:
    spec: TownSpec
    towns: int = 2
    campaigns: bool = False
    """Whether to keep only three days in every four weeks."""
    head_ratio: float = 1
    """A factor on the first head's power."""


KINDS = {
    "Four-wire": Kind(TOWN),
    "Unequal cables": Kind(replace(TOWN, unequal_mains=True)),
    "Unequal overhead lines": Kind(replace(TOWN, unequal_mains=True, main_x_ohm_per_km=0.3, trunk_m=(10, 180))),
    "Three-wire, 3 x 230 V": Kind(replace(TOWN, delta_share=1, trunk_m=(10, 150))),
    "Channels between phases": Kind(replace(TOWN, three_phase_share=0.3, line_to_line_share=0.5)),
    "Split phase": Kind(replace(SPLIT_PHASE, transformers=16, three_phase_transformers=1, head_share=1, days=14)),
    "Transformers in parallel": Kind(replace(TOWN, parallel_pairs=1)),
    "70% with voltage": Kind(replace(TOWN, voltage_share=0.7)),
    "Hourly snapshots": Kind(replace(TOWN, interval_minutes=60, snapshot_share=1, days=21)),
    "Half-hourly, half snapshots": Kind(replace(TOWN, interval_minutes=30, snapshot_share=0.5)),
    "Snapshots, no heads": Kind(replace(TOWN, snapshot_share=1, head_share=0)),
    "No heads": Kind(replace(TOWN, head_share=0)),
    "Half reporting": Kind(replace(TOWN, homes=(30, 70), reporting_share=0.5)),
    "Half reporting, no heads": Kind(replace(TOWN, homes=(30, 70), reporting_share=0.5, head_share=0), 3),
    "90% reporting, a theft": Kind(replace(TOWN, reporting_share=0.9, pv_share=0.4, thefts=1)),
    "Thefts and joints": Kind(replace(TOWN, thefts=2, bad_joints=2, changes=Changes(loosened_joints=2))),
    "Gaps, a head 20% high": Kind(replace(TOWN, gap_share=0.05), head_ratio=1.2),
    "Campaigns": Kind(replace(TOWN, transformers=2, homes=(15, 30), days=87, interval_minutes=30), 1, campaigns=True),
    "A year": Kind(replace(TOWN, transformers=2, homes=(12, 24), days=365, interval_minutes=60), 1),
}


def readings_of(kind: Kind, town: Town) -> pd.DataFrame:
    readings = town.readings.copy()
    readings.loc[readings.meter == town.grid.heads.meter.iloc[0], ["p_kw", "q_kvar"]] *= kind.head_ratio
    day = (readings.timestamp - readings.timestamp.min()).dt.days
    return readings[day % 28 < 3] if kind.campaigns else readings


def unseen_ohm(town: Town) -> pd.DataFrame:
    """For each transformer, the loop impedance of the first junction that all its reporting meters share."""
    nodes, found = town.grid.nodes, {}
    for name, own in town.grid.channels[town.grid.channels.meter.isin(town.truth.meter)].groupby("transformer"):
        ways = []
        for node in own.node.unique():
            ways.append([node])
            while nodes.kind[ways[-1][-1]] != "terminals":
                ways[-1].append(nodes.parent[ways[-1][-1]])
        found[name] = nodes.loc[max(set(ways[0]).intersection(*ways)), ["loop_r_ohm", "loop_x_ohm"]]
    return pd.DataFrame(found).T.astype(float)


def loops(town: Town, impedances: pd.DataFrame) -> pd.DataFrame:
    """Each given loop's relative error and whether its interval holds, from the reference point that it names."""
    rows = impedances.merge(town.truth, on=KEY, suffixes=("", "_true"))
    unseen = unseen_ohm(town).loc[rows.transformer_true].reset_index(drop=True)
    found = {}
    for part in "rx":
        name = f"loop_{part}_ohm"
        true = rows[f"{name}_true"] - unseen[name] * (rows.reference == "first shared junction")
        held = true.between(rows[f"loop_{part}_low_ohm"], rows[f"loop_{part}_high_ohm"])
        found[f"{part}_error"] = (rows[name] / true - 1).abs()
        found[f"{part}_held"] = held.astype(float).where(rows[name].notna())
    return pd.DataFrame(found).assign(given=rows.loop_r_ohm.notna())


def counts(kind: Kind, seed: int, town: Town, tables: dict[str, pd.DataFrame]) -> dict[str, float]:
    """Alarms, joints and plans against the truth. Each plan is carried out in the simulator."""
    losses, joints, moves = tables["losses"].set_index("transformer"), tables["joints"].meter, tables["rephasing"]
    accused = set(losses.index[losses.alarm.str.contains("theft|generation")])
    area = town.transformer_truth.set_index("transformer").tied_with
    area = pd.Series([min(name, other or name) for name, other in area.items()], area.index)
    true_kwh = town.losses.set_index("transformer").loss_kwh.groupby(area).sum()
    promised = saved = moves.groupby("transformer").plan_saves_kwh.first()
    share = losses.hours.max() / 24 / kind.spec.days
    if len(moves):
        after = simulate_town(kind.spec, seed, dict(zip(moves.meter, moves.phase_after, strict=True)))
        saved = (true_kwh - after.losses.set_index("transformer").loss_kwh.groupby(area).sum())[promised.index] * share
    return {
        "losses": (losses.technical_loss_kwh / true_kwh / share).median(),
        "thefts": len(town.thefts),
        "thefts found": len(accused & set(town.thefts.transformer)),
        "false alarms": len(accused - set(town.thefts.transformer)),
        "joints": len(town.joints),
        "joints found": town.joints.meter.isin(joints).sum(),
        "false joints": (~joints.isin(town.joints.meter)).sum(),
        "plans": len(promised),
        "harmful plans": (saved <= 0).sum(),
        "promised kWh": promised.sum(),
        "saved kWh": saved.sum(),
    }


def feeder_ari(town: Town, assignments: pd.DataFrame) -> float:
    rows = assignments.merge(town.truth, on=KEY, suffixes=("", "_true")).query("feeder != ''")
    return ari(rows.feeder_true, rows.transformer + rows.feeder)


def summary(channels: pd.DataFrame) -> pd.Series:
    medians, means = channels[["r_error", "x_error"]].median(), channels[["given", "r_held", "x_held"]].mean()
    return pd.concat([medians, means, pd.Series({"held": np.nanmean(channels[["r_held", "x_held"]])})])


def report(channels: pd.DataFrame, towns: pd.DataFrame) -> None:
    by_town = channels.groupby(["kind", "seed"], sort=False).apply(summary, include_groups=False)
    by_kind = channels.groupby("kind", sort=False).apply(summary, include_groups=False)
    by_kind = by_kind.join(towns.groupby("kind")[["feeder ARI", "losses"]].mean()).join(
        towns.groupby("kind").plans.sum()
    )
    print(by_town.sort_values("held").head(6), by_kind, summary(channels), sep="\n\n")
    print(f"{len(towns)} towns", towns.drop(columns=["kind", "seed", "losses", "feeder ARI"]).sum(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help="the beginnings of some kinds' names; all by default")
    parser.add_argument("--seed", type=int, default=2000, help="the first town's; each later town takes the next")
    args = parser.parse_args()
    channels, towns = [], []
    listed = [(name, kind) for name, kind in KINDS.items() for _ in range(kind.towns)]
    for seed, (name, kind) in enumerate(listed, args.seed):
        if name.startswith(tuple(args.kinds or [""])):
            town, started = simulate_town(kind.spec, seed), process_time()
            result = voltprint.reconstruct(readings_of(kind, town), town.records)
            own = {"CPU seconds": process_time() - started, "feeder ARI": feeder_ari(town, result.assignments)}
            channels.append(loops(town, result.impedances).assign(kind=name, seed=seed))
            towns.append({"kind": name, "seed": seed} | own | counts(kind, seed, town, result.tables))
    with pd.option_context("display.float_format", "{:.3f}".format, "display.width", 200, "display.max_columns", 20):
        report(pd.concat(channels), pd.DataFrame(towns))


if __name__ == "__main__":
    main()
