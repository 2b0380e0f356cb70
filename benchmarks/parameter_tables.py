"""Print the parameter-identification paper's tables 1 and 2 for simulated feeders, and the default method's row.

uv run python benchmarks/parameter_tables.py [--seeds 3] [--methods ls mcmc smbo auto] [--heads-only]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from time import process_time

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN
from sklearn.metrics import silhouette_score

from voltprint.impedance.mv_calibration import calibrate_feeder
from voltprint.impedance.mv_model import predict
from voltprint.impedance.regime_test import find_clusters
from voltprint.papers.parameters.calibration import calibrate_as_published
from voltprint.preprocess.cleaning import clean_measurements
from voltprint.simulate import MV_PAPER, SimulatedFeeder, simulate_feeder

METHODS = ["ls", "mcmc", "smbo", "auto"]
RADII = np.linspace(0.1, 2, 20)


def clusterings(case: SimulatedFeeder) -> Iterator[dict]:
    """Table 1. The paper gives no settings for DBSCAN, so it runs with scikit-learn's, and with its best radius."""
    measurements = case.measurements
    found = find_clusters(measurements, case.holidays)
    features = np.nan_to_num(found.features(measurements, case.holidays))

    def row(name: str, label: np.ndarray) -> dict:
        score = silhouette_score(features, label) if len(set(label)) > 1 else np.nan
        return {"Algorithm": name, "Clusters": label.max() + 1, "Silhouette": score}

    yield row("DBSCAN, radius 0.5, 5 points", DBSCAN().fit_predict(features))
    tuned = (DBSCAN(radius, min_samples=len(features) // 10).fit_predict(features) for radius in RADII)
    rows = [row("DBSCAN, best radius, n/10 points", label) for label in tuned]
    yield max(rows, key=lambda one: np.nan_to_num(one["Silhouette"], nan=-1))
    yield row("OPTICS, n/10 points", found.cluster(measurements, case.holidays))


def simulated(seed: int, primary_meters: bool) -> SimulatedFeeder:
    """A feeder in the paper's setting, with its readings cleaned as the commands clean them."""
    case = simulate_feeder(replace(MV_PAPER, primary_meters=primary_meters), seed)
    measurements, future = (clean_measurements(case.feeder, own) for own in (case.measurements, case.future))
    return replace(case, measurements=measurements, future=future)


def errors(case: SimulatedFeeder, method: str, regimes: bool, seed: int) -> dict:
    """A row of table 2. Fitted samples are compared with the readings, and later days with noise-free readings."""
    feeder, started = case.feeder, process_time()
    given = feeder, case.measurements, case.holidays
    if method == "auto":
        fitted = calibrate_feeder(*given)
    else:
        fitted = calibrate_as_published(*given, method=method, regimes=regimes, seed=seed)
    row = {"Algorithm": method + ", regimes" * regimes, "Sets": len(fitted.models), "CPU s": process_time() - started}
    targets = ("fitted", case.measurements, case.measurements.voltage_v), ("later", case.future, case.true_future_v)
    for name, readings, target in targets:
        volts = 1e4 * (predict(feeder, fitted, readings, case.holidays) / target - 1)[1:]
        row |= {f"MAE {name}": np.nanmean(np.abs(volts)), f"RMSE {name}": np.sqrt(np.nanmean(volts**2))}
    true, found, real = case.true_impedance, fitted.estimates, case.true_impedance > 0
    held = (found.low <= true) & (true <= found.high)
    return row | {
        "Transformer R error %": 100 * np.median(np.abs(found.value[0, feeder.lines :] / true[0, feeder.lines :] - 1)),
        "Informed %": 100 * np.mean(found.informed[real]),
        "Intervals held %": 100 * np.mean(held[real]),
        "Informed held %": 100 * np.mean(held[real & found.informed]),
    }


def show(title: str, rows: list[dict], digits: int) -> None:
    groups = pd.DataFrame(rows).groupby("Algorithm", sort=False)
    print(f"\n{title}")
    print(groups.agg(lambda values: f"{values.mean():.{digits}f} +- {values.std():.{digits}f}").to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many feeders, each with its own seed")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--heads-only", action="store_true", help="leave out the primary meters")
    options = parser.parse_args()
    cases = [simulated(seed, not options.heads_only) for seed in range(options.seeds)]
    over = f"mean and standard deviation over {options.seeds} simulated feeders"
    show(f"Table 1: clusters; {over}", [row for case in cases for row in clusterings(case)], 3)
    rows = [
        errors(case, method, regimes, seed)
        for method in options.methods
        for regimes in ((False,) if method == "auto" else (False, True))
        for seed, case in enumerate(cases)
    ]
    show(f"Table 2: volts at 10 kV, at heads and primaries; {over}", rows, 2)
    means = pd.DataFrame(rows).groupby("Algorithm").mean().filter(regex="MAE|RMSE")
    solvers = [method for method in options.methods if method != "auto"]
    gains = {method: 100 * (1 - means.loc[f"{method}, regimes"] / means.loc[method]) for method in solvers}
    print("\nGain from regimes, %")
    print(pd.DataFrame(gains).T.to_string(float_format="{:.1f}".format))


if __name__ == "__main__":
    main()
