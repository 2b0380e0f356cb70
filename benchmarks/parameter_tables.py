"""Print the parameter-identification paper's tables 1 and 2 for simulated feeders.

uv run python benchmarks/parameter_tables.py [--seeds 3] [--methods ls mcmc smbo]
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.cluster import DBSCAN
from sklearn.metrics import silhouette_score

from voltprint.impedance.loads import cleaned, spikes
from voltprint.impedance.mv_model import predict
from voltprint.impedance.regime_test import find_clusters
from voltprint.papers.parameters.calibration import calibrate_as_published
from voltprint.simulate import MV_PAPER, SimulatedFeeder, simulate_feeder

METHODS = ["ls", "mcmc", "smbo"]
RADII = np.linspace(0.1, 2, 20)


def clusterings(case: SimulatedFeeder) -> Iterator[dict]:
    """Table 1. The paper gives no settings for DBSCAN, so it runs with scikit-learn's, and with its best radius."""
    measurements = cleaned(case.feeder, case.measurements)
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


def errors(case: SimulatedFeeder, method: str, regimes: bool, seed: int) -> dict:
    """A row of table 2. Fitted samples are compared with the readings, and later days with noise-free readings."""
    feeder = case.feeder
    fitted = calibrate_as_published(feeder, case.measurements, case.holidays, method=method, regimes=regimes, seed=seed)
    read = cleaned(feeder, case.measurements).voltage_v
    read = np.where(spikes(read, least=0.03), np.nan, read)
    row = {"Algorithm": method + (", regimes" if regimes else ""), "Sets": len(fitted.models)}
    for name, given, target in (("fitted", case.measurements, read), ("later", case.future, case.true_future_v)):
        volts = 1e4 * (predict(feeder, fitted, given, case.holidays) / target - 1)[1:]
        row |= {f"MAE {name}": np.nanmean(np.abs(volts)), f"RMSE {name}": np.sqrt(np.nanmean(volts**2))}
    true, found, real = case.true_impedance, fitted.estimates, case.true_impedance > 0
    row["Transformer R error %"] = 100 * np.median(np.abs(found.value[0, feeder.lines :] / true[0, feeder.lines :] - 1))
    row["Intervals held %"] = 100 * np.mean(((found.low <= true) & (true <= found.high))[real])
    return row


def show(title: str, rows: list[dict], digits: int) -> None:
    groups = pd.DataFrame(rows).groupby("Algorithm", sort=False)
    print(f"\n{title}")
    print(groups.agg(lambda values: f"{values.mean():.{digits}f} +- {values.std():.{digits}f}").to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many feeders, each with its own seed")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options = parser.parse_args()
    cases = [simulate_feeder(MV_PAPER, seed) for seed in range(options.seeds)]
    over = f"mean and standard deviation over {options.seeds} simulated feeders"
    show(f"Table 1: clusters; {over}", [row for case in cases for row in clusterings(case)], 3)
    rows = [
        errors(case, method, regimes, seed)
        for method in options.methods
        for regimes in (False, True)
        for seed, case in enumerate(cases)
    ]
    show(f"Table 2: volts at 10 kV, at heads and primaries; {over}", rows, 2)
    means = pd.DataFrame(rows).groupby("Algorithm").mean().filter(regex="MAE|RMSE")
    gains = {method: 100 * (1 - means.loc[f"{method}, regimes"] / means.loc[method]) for method in options.methods}
    print("\nGain from regimes, %")
    print(pd.DataFrame(gains).T.to_string(float_format="{:.1f}".format))


if __name__ == "__main__":
    main()
