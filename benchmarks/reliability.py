"""Accuracy of the default method on fresh towns of every kind, and whether its confidence means what it says."""

import argparse

import numpy as np
import pandas as pd
from towns import KINDS, judged, plain_vote

from voltprint.simulate import simulate_town

BINS = [0, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99, 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--towns", type=int, default=4, help="how many of each kind")
    parser.add_argument("--first-seed", type=int, default=500)
    options = parser.parse_args()
    tables = []
    for kind, spec in KINDS.items():
        for seed in range(options.first_seed, options.first_seed + options.towns):
            town = simulate_town(spec, seed)
            rows = judged(town)
            tables.append(rows.assign(kind=kind, seed=seed, vote_right=plain_vote(town, rows)))
    rows = pd.concat(tables)
    rows = rows.assign(sure=rows.confidence >= 0.95, spoiled=(rows.status == "corrected") & rows.record_right)
    by_kind = rows.assign(sure_and_wrong=rows.sure & ~rows.right).groupby("kind", sort=False)
    shares = by_kind[["record_right", "vote_right", "right", "sure"]].mean()
    table = shares.join(by_kind[["sure_and_wrong", "spoiled"]].sum()).assign(channels=by_kind.size())
    print(table.to_string(float_format="{:.3f}".format))

    bins = rows.groupby(pd.cut(rows.confidence, BINS, include_lowest=True), observed=True)
    curve = bins.agg(channels=("right", "size"), confidence=("confidence", "mean"), right=("right", "mean"))
    print(f"\n{curve.to_string(float_format='{:.3f}'.format)}")
    error = np.average((curve.confidence - curve.right).abs(), weights=curve.channels)
    print(f"Expected calibration error: {error:.4f}")
    print(f"Sure answers that are right: {rows.right[rows.sure].mean():.4f} of {rows.sure.sum()}")
    print(f"Right records that were corrected: {rows.spoiled.sum()} of {rows.record_right.sum()}")
    towns = rows.groupby(["kind", "seed"])[["right", "comparable", "record_right", "vote_right"]].sum()
    for name, worse in (("records", towns.comparable < towns.record_right), ("vote", towns.right < towns.vote_right)):
        print(f"Worse than the {name} in {worse.sum()} of {len(towns)} towns.")
        if worse.any():
            print(towns[worse].to_string())


if __name__ == "__main__":
    main()
