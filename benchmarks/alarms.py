"""Planted failing neutrals found, and false alarms, on small simulated towns of mixed kinds.

Each town is run with one failing neutral and without it. Usage: alarms.py [FIRST_SEED [TOWNS]]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import voltprint
from voltprint.simulate import DEMO, FEEDERS, SPLIT_PHASE, FailingNeutral, Faults, Town, TownSpec, simulate_town

SMALL = replace(DEMO, transformers=3, homes=(12, 45), days=5, three_phase_share=0.15)
NOISY = {name: own for name, own in vars(FEEDERS).items() if "wander" in name or name == "business_load_share"}
KINDS = {
    "heads, power": replace(SMALL, head_share=1, bad_joints=1),
    "voltage only": replace(SMALL, head_share=0, reports_power=False),
    "no records": replace(SMALL, head_share=0, reports_power=False, has_records=False),
    "long overhead mains, much PV": replace(
        SMALL, trunk_m=(150.0, 350.0), main_x_ohm_per_km=0.28, unequal_mains=True, pv_share=0.45, homes=(12, 30)
    ),
    "noisy supply, snapshots": replace(SMALL, **NOISY, mv_feeders=2, snapshot_share=0.5, reporting_share=0.7),
    "faulty meters, whole volts": replace(
        SMALL,
        interval_minutes=30,
        days=8,
        resolution_v=1.0,
        gap_share=0.04,
        faults=Faults(spikes=3, small_spikes=2, outages=2, transformer_outages=1, stuck=1, scaled=2, clock_offsets=1),
    ),
    "split phase": replace(
        SPLIT_PHASE, transformers=14, three_phase_transformers=1, leg_meter_share=0.6, days=5, half_voltage_share=0.1
    ),
}
PLACES = ("main", "star point", "service")
OHMS = (0.3, 1.0, 3.0, 10.0, 300.0)
TIMINGS = ("always", "from a date", "on and off")


def planted(number: int) -> tuple[str, TownSpec]:
    """The kind and spec of a town. Any 105 in a row hold each kind with each place and each resistance."""
    kind = list(KINDS)[number % len(KINDS)]
    timing = TIMINGS[np.random.default_rng(number).integers(len(TIMINGS))]
    fault = FailingNeutral(place=PLACES[number % len(PLACES)], ohm=OHMS[number % len(OHMS)], timing=timing)
    return kind, replace(KINDS[kind], failing_neutrals=(fault,))


def run(town: Town, cables: bool) -> tuple[pd.DataFrame, dict[str, int]]:
    """The alarms for failing neutrals, and the counts of what such a fault must not cause."""
    result = (voltprint.reconstruct if cables else voltprint.identify)(town.readings, town.records)
    rows = result.assignments.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))
    firm = rows[rows.status.isin(["confirmed", "corrected", "filled"])]
    wrong = (firm.transformer != firm.transformer_true) | (firm.phase.str.len() == 1) & (firm.phase != firm.phase_true)
    listed = result.quality[result.quality.fault.isin(["spike", "scaled"])]
    counts = {
        "firm wrong": int(wrong.sum()),
        "moves": len(result.changes),
        "spikes or scales": len(set(listed.meter) - set(town.faults.meter)),
    }
    if cables:
        counts["joints"] = len(set(result.joints.meter) - set(town.joints.meter))
        counts["thefts"] = int((result.losses.alarm != "").sum())
    return result.alarms[result.alarms.alarm == "failing neutral"], counts


def trial(seed: int) -> dict[str, object]:
    kind, spec = planted(seed)
    sound_spec = replace(spec, failing_neutrals=())
    town, sound = simulate_town(spec, seed), simulate_town(sound_spec, seed)
    # Unmetered businesses rightly raise an alarm for unexplained energy.
    cables = spec.reports_power and not spec.business_load_share
    (alarms, counts), (false, before) = run(town, cables), run(sound, cables=False)
    fault, beyond = town.neutrals.iloc[0], set(town.neutrals.meter)
    right = alarms[[bool(beyond & set(meters.split(", "))) for meters in alarms.meters]] if len(alarms) else alarms
    named = {meter for meters in right.meters for meter in meters.split(", ")}
    own = town.readings.meter.isin(beyond)
    row = {
        **{"seed": seed, "kind": kind, "place": fault.place, "ohm": fault.ohm, "timing": fault.timing},
        "shift %": 100 * (town.readings.voltage / sound.readings.voltage - 1)[own].abs().max(),
        "found": len(right) > 0,
        "false": len(false) + len(alarms) - len(right),
    }
    if len(right):
        row |= {"one alarm": len(right) == 1, "beyond": len(beyond), "named": len(named & beyond)}
        row |= {"others named": len(named - beyond), **counts, **{f"{name}, sound": n for name, n in before.items()}}
        if spec.has_records:
            row["transformer"] = right.transformer.iloc[0] == fault.transformer
        if pd.notna(fault.since):
            row["hours off"] = abs(right.since.min() - fault.since) / pd.Timedelta(hours=1)
    return row


def main(first: int = 2000, towns: int = 105) -> pd.DataFrame:
    table = pd.DataFrame(map(trial, range(first, first + towns)))
    table["shift"] = pd.cut(table["shift %"], [0, 5, 10, np.inf])
    for by in (["ohm", "place"], "shift", "kind"):
        print(table.groupby(by, observed=True).found.agg(["sum", "size"]), end="\n\n")
    print("Missed:", table.loc[~table.found, :"shift %"].round(1).to_string(index=False), sep="\n")
    print(f"\nFalse alarms in {2 * towns} runs: {table['false'].sum()}. Where the fault was found:")
    totals = table.loc[:, "one alarm":].drop(columns=["hours off", "shift"])
    print(totals.astype(float).agg(["sum", "count"]).T.astype(int))
    print(f"Dated to a day: {(table['hours off'] <= 24).sum()} of {table['hours off'].count()}")
    print(f"Median hours off: {table['hours off'].median():.1f}")
    return table


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
