"""How right the default calibration is, and how often its 90% intervals hold, on fresh simulated feeders."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.impedance.mv_calibration import calibrate_feeder
from voltprint.impedance.mv_model import predict
from voltprint.simulate import MV_FEEDER, MV_PAPER, MV_SEASONS, FeederSpec, simulate_feeder

KINDS = {
    "both sides metered": MV_PAPER,
    "LV only, some unmetered": replace(MV_FEEDER, transformers=24),
    "a year, taps change": MV_SEASONS,
}


def figures(spec: FeederSpec, seed: int) -> dict[str, float]:
    case = simulate_feeder(spec, seed)
    feeder, true = case.feeder, case.true_impedance
    fitted = calibrate_feeder(feeder, case.measurements, case.holidays)
    found, real = fitted.estimates, true > 0
    held = (found.low <= true) & (true <= found.high)
    narrow = real & (found.high - found.low <= 0.3 * found.value)
    metered = case.measurements.meter[feeder.heads] != ""
    own = feeder.lines + np.flatnonzero(metered)
    transformers = np.median(np.abs(found.value[:2, own] / true[:2, own] - 1), axis=1)
    paths = feeder.meter_path[feeder.primaries].T
    paths = np.median(np.abs(found.value[:2] @ paths / np.maximum(true[:2] @ paths, 1e-9) - 1), axis=1)
    voltage = predict(feeder, fitted, case.future, case.holidays)
    return {
        "intervals that hold, %": 100 * held[real].mean(),
        "the same for identified, %": 100 * held[narrow].mean(),
        "identified, %": 100 * narrow[real].mean(),
        "mean error of all estimates, %": 100 * np.abs(np.log(found.value[real] / true[real])).mean(),
        "the same for the books, %": 100 * np.abs(np.log(feeder.booked[real] / true[real])).mean(),
        "transformer R error, %": 100 * transformers[0],
        "transformer X error, %": 100 * transformers[1],
        "path R error, %": 100 * paths[0],
        "path X error, %": 100 * paths[1],
        "taps right, %": 100 * np.mean((fitted.taps.last == case.true_tap_percent)[metered]),
        "later voltage error, V in 10 kV": 1e4 * np.nanmean(np.abs(voltage / case.true_future_v - 1)[1:]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--feeders", type=int, default=8, help="how many of each kind")
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.feeders)
    runs = {kind: pd.DataFrame([figures(spec, seed) for seed in seeds]) for kind, spec in KINDS.items()}
    every = pd.concat(runs.values())
    table = pd.DataFrame({kind: run.mean() for kind, run in runs.items()} | {"all": every.mean()})
    print(table.assign(lowest=every.min(), highest=every.max()).to_string(float_format="{:.1f}".format))
    better = every["mean error of all estimates, %"] < every["the same for the books, %"]
    print(f"Better than the books on {better.sum()} of {len(every)} feeders.")


if __name__ == "__main__":
    main()
