"""Print the DCTC paper's tables 3 to 5 for simulated towns, with the default method beside them.

uv run python benchmarks/dctc_tables.py [--seeds 3] [--towns compact long] [--methods auto dctc ...] [--additions]
    [--distances euclidean correlation signed]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

import voltprint
from voltprint.api.evaluate import agreement
from voltprint.model.supply import PHASES
from voltprint.papers.dctc import stages as naming
from voltprint.papers.dctc.equations import interpolate
from voltprint.papers.dctc.methods import METHODS, cluster_around_heads
from voltprint.papers.dctc.settings import DCTCSettings, Distance
from voltprint.simulate import PAPER_COMPACT, PAPER_LONG, Town, simulate_town

TOWNS = {"compact": PAPER_COMPACT, "long": PAPER_LONG}
KEY = ["meter", "channel"]
HALF_DAY = 48  # Table 3 uses the first 48 readings.


@dataclass(frozen=True)
class Task:
    """One table's problem: find the column ``target`` of ``channels``, which lists the heads too."""

    title: str
    target: str
    readings: pd.DataFrame
    records: pd.DataFrame
    channels: pd.DataFrame


def tasks(town: Town) -> Iterator[Task]:
    """Table 3 on the whole town, and tables 4 and 5 on the true members of its two largest transformers."""
    heads = town.records.loc[town.records["role"] == "head", ["meter", "transformer"]]
    heads = heads.merge(pd.DataFrame({"channel": ["L1", "L2", "L3"], "phase": PHASES}), how="cross")
    channels = pd.concat([town.truth.assign(head=False), heads.assign(head=True)], ignore_index=True)
    readings, records = town.readings, town.records
    morning = readings["timestamp"].rank(method="dense") <= HALF_DAY
    yield Task("Table 3: transformers", "transformer", readings[morning], records, channels)
    for number, name in enumerate(town.truth["transformer"].value_counts().index[:2], start=1):
        members = channels[channels["transformer"] == name]
        own = [frame[frame["meter"].isin(members["meter"])] for frame in (readings, records)]
        yield Task(f"Table {3 + number}: phases of transformer {number}", "phase", *own, members)


def variants(method: str, seed: int, additions: bool, distances: list[Distance]) -> Iterator[tuple[str, DCTCSettings]]:
    """A method's rows in the tables: each distance that it can use, as published or with the additions."""
    make, suffix = (DCTCSettings, ", with additions") if additions else (DCTCSettings.as_published, "")
    if method in ("dctc", "dtc"):
        for distance in distances:
            yield f"{method}, {distance}{suffix}", make(distance=distance, seed=seed)
    else:
        yield method + suffix, make(seed=seed)
    if method == "dctc" and not additions:
        yield "dctc, correlation, with additions", DCTCSettings(seed=seed)


def by_default_method(task: Task) -> np.ndarray:
    """Each customer channel's answer from ``voltprint.identify``."""
    found = voltprint.identify(task.readings, task.records).assignments.fillna({"channel": ""})
    customers = task.channels.loc[~task.channels["head"], KEY]
    return customers.merge(found, on=KEY, how="left")[task.target].fillna("").to_numpy()


def by_paper_method(task: Task, method: str, settings: DCTCSettings) -> np.ndarray:
    """Each customer channel's answer from one stage of a paper's method, with the clusters named by the heads."""
    wide = task.readings.pivot(index=KEY, columns="timestamp", values="voltage")
    voltage = interpolate(wide.loc[pd.MultiIndex.from_frame(task.channels[KEY])].to_numpy())
    true, names = pd.factorize(task.channels[task.target], sort=True)
    head = task.channels["head"].to_numpy()
    recorded = np.where(head, true, -1)
    labels = cluster_around_heads(method, voltage, len(names), recorded, head, settings, lambda _: None).labels
    found = naming.name_clusters(labels, len(names), recorded, head, len(names))[labels]
    return np.array([names[index] if index < len(names) else f"group {index}" for index in found[~head]])


def scores(task: Task, found: np.ndarray) -> dict[str, float]:
    """ACC, NMI and ARI; for table 3 also the share named rightly on each transformer, largest first, and on all."""
    true = task.channels.loc[~task.channels["head"], task.target]
    measures = {name.upper(): value for name, value in agreement(true, found).items()}
    if task.target == "phase":
        return measures
    right = true == found
    each = {f"T{number}": right[true == name].mean() for number, name in enumerate(true.value_counts().index, start=1)}
    return each | {"Total": right.mean()} | measures


def results(task: Task, options: argparse.Namespace, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each row's name and its answers."""
    for method in options.methods:
        if method == "auto":
            yield "auto (the default)", by_default_method(task)
        else:
            for name, settings in variants(method, seed, options.additions, options.distances):
                yield name, by_paper_method(task, method, settings)


def main() -> None:
    every = [*reversed(METHODS), "auto"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many towns of each kind, each with its own seed")
    parser.add_argument("--towns", nargs="+", choices=list(TOWNS), default=list(TOWNS))
    parser.add_argument("--methods", nargs="+", choices=every, default=every)
    parser.add_argument("--additions", action="store_true", help="run every method with the additions on")
    parser.add_argument("--distances", nargs="+", choices=get_args(Distance), default=["euclidean", "correlation"])
    options = parser.parse_args()
    for kind in options.towns:
        tables: dict[str, list[dict]] = {}
        for seed in range(options.seeds):
            for task in tasks(simulate_town(TOWNS[kind], seed=seed)):
                for name, found in results(task, options, seed):
                    tables.setdefault(task.title, []).append({"Method": name} | scores(task, found))
        for title, rows in tables.items():
            means = pd.DataFrame(rows).groupby("Method", sort=False).mean()
            print(f"\n{title}; {kind} town; mean of {options.seeds} seeds")
            print(means.to_string(float_format="{:.3f}".format), flush=True)


if __name__ == "__main__":
    main()
