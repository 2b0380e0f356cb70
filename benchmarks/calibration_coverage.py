"""How right the default calibration is on fresh simulated networks with real plant, wrong books and long records."""

import argparse
from dataclasses import replace
from time import process_time

import numpy as np
import pandas as pd

import voltprint
from voltprint.simulate import MV_FEEDER, MV_PAPER, MV_SEASONS, FeederSpec, simulate_feeder

BASE = FeederSpec(transformers=16, days=10, future_days=2)
KINDS = {
    "both sides metered": MV_PAPER,
    "some unmetered": replace(MV_FEEDER, transformers=24, days=14),
    "a year": MV_SEASONS,
    "campaigns": replace(BASE, days=8, campaigns=4),
    "rings and cables": replace(BASE, rings=2, cable_share=0.7),
    "two sources, four feeders": replace(BASE, transformers=24, sources=2, feeders=2, open_ties=2),
    "regulator and on-load taps": replace(BASE, regulators=1, on_load_tap_changers=3),
    "capacitors": replace(BASE, fixed_capacitors=1, switched_capacitors=2),
    "MV customers and generators": replace(BASE, mv_customers=2, mv_generators=2, unmetered_mv_share=0.25),
    "unbooked ring": replace(BASE, rings=1, unbooked=("rings",)),
    "unbooked regulator": replace(BASE, regulators=1, unbooked=("regulators",)),
    "unbooked on-load tap": replace(BASE, on_load_tap_changers=1, unbooked=("on_load_tap_changers",)),
    "unbooked capacitor": replace(BASE, switched_capacitors=1, unbooked=("capacitors",)),
    "unbooked generator": replace(BASE, mv_generators=1, unbooked=("mv_generators",)),
    "wrong bus": replace(BASE, wrong_buses=1),
    "wrong feeder": replace(BASE, wrong_feeders=1),
    "swapped heads": replace(BASE, swapped_heads=1),
    "moved open point": replace(BASE, feeders=2, open_ties=1, moved_open_points=1),
    "unit slip": replace(BASE, unit_slips=1),
}


def figures(spec: FeederSpec, seed: int) -> dict[str, float | str]:
    case = simulate_feeder(spec, seed)
    started = process_time()
    try:
        result = voltprint.calibrate(case.readings, case.records, case.network, holidays=case.holidays)
    except voltprint.InputError as error:
        return {"causes": f"refused ({error.code})"}
    seconds = process_time() - started
    table = result.parameters.merge(case.truth[["element", "parameter", "value"]])
    taps = table.query("parameter == 'tap_percent' and status == 'identified'")
    table = table.query("parameter != 'tap_percent' and value > 0 and booked > 0")
    held, sure = table.value.between(table.low, table.high), table.status == "identified"
    error = (table.estimate / table.value - 1).abs()
    blamed = result.suspects.query("parameter != 'tap_percent'").merge(table[["element", "parameter", "value"]])
    predicted = voltprint.predict(result, case.future_readings).predicted
    true = pd.DataFrame(case.true_future_v.T, case.future.times, case.future.meter)
    predicted = predicted.pivot(index="timestamp", columns="meter", values="voltage")
    return {
        "held %": 100 * held.mean(),
        "identified %": 100 * sure.mean(),
        "of those held %": 100 * held[sure].mean(),
        "their error %": 100 * error[sure].median(),
        "far off": int((sure & ~held & (error > 0.3)).sum()),
        "wrong taps": int(((taps.estimate - taps.value).abs() > 0.1).sum()),
        "blamed wrongly": int((np.abs(np.log(blamed.value / blamed.booked)) < 0.15).sum()),
        "later V in 10 kV": 1e4 * np.nanmean(np.abs(predicted / true[predicted.columns] - 1)),
        "seconds": seconds,
        "causes": ", ".join(dict.fromkeys(result.misfits.cause)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help="words in the names of the kinds to run; all by default")
    parser.add_argument("--networks", type=int, default=3, help="how many of each kind")
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.networks)
    kinds = [kind for kind in KINDS if any(word in kind for word in options.kinds or [""])]
    runs = pd.DataFrame([{"kind": kind, **figures(KINDS[kind], seed)} for kind in kinds for seed in seeds])
    print(runs.to_string(index=False, float_format="{:.1f}".format))
    print(runs.groupby("kind", sort=False).mean(numeric_only=True).to_string(float_format="{:.1f}".format))
    print(runs.describe().loc[["mean", "min", "max"]].to_string(float_format="{:.1f}".format))


if __name__ == "__main__":
    main()
