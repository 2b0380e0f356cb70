"""Plant errors in whole models, correct them, and count what was put right and what was spoiled.

    python benchmarks/correction.py [MODEL ...] [--seeds N] [--first-seed N] [--meters KIND ...] [--right]

A model is ``example``, ``example*N`` for N such feeders on one busbar, one of pandapower's networks below, or the path
of an OpenDSS master file. With ``--right`` no error is planted. pandapower takes minutes to solve a week, so its
networks' readings come from Voltprint's power flow, which the tests hold against it.
"""

import argparse
import re
import tempfile
import time
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import voltprint
from voltprint.impedance.multiphase_flow import multiphase_power_flow
from voltprint.io.network.any_model import read_user_model
from voltprint.model.supply_tree import SupplyTree
from voltprint.simulate import MISBOOKED, ModelSpec, simulate_model
from voltprint.simulate.example_model import example_model

PANDAPOWER = {
    "mv_oberrhein": replace(MISBOOKED, wrong_laterals=0, wrong_transformer_share=0, wrong_phase_share=0),
    "create_cigre_network_lv": replace(MISBOOKED, wrong_laterals=0, moved_open_points=0, wrong_transformer_share=0),
    "ieee_european_lv_asymmetric": replace(
        MISBOOKED, wrong_laterals=0, moved_open_points=0, wrong_transformer_share=0, wrong_phase_share=0.2
    ),
}

METERS = {
    "all": {},
    "hourly": {"interval_minutes": 60},
    "two-thirds": {"reporting_share": 0.67},
    "voltage-only": {"reports_power": False},
    "coarse": {"resolution_v": 1.0, "gain_error_percent": 0.5, "snapshot_share": 1.0},
}


@dataclass
class QuicklySolved:
    """A model that Voltprint's power flow solves."""

    model: object

    def __getattr__(self, name):
        return getattr(self.model, name)

    def solve(self, power_va, level):
        return multiphase_power_flow(self.model.multiphase, power_va, level)


def moved_north(coordinates, metres):
    rows = [line.split(", ") for line in coordinates.splitlines()]
    return "".join(f"{bus}, {x}, {float(y) + metres}\n" for bus, x, y in rows if bus != "Sub")


def write_feeders(folder, count):
    """So many example feeders on one busbar, each drawn anew."""
    files, name = example_model(), re.compile(r"\b(?:[NSTPM]\d|Lane\d|Tie|[HLMSN]_|SW_)")
    for number in range(1, count):
        for file, text in example_model(number).items():
            if file not in ("Master.dss", "LineCodes.dss"):
                own = moved_north(text, 3e3 * number) if file == "BusCoords.csv" else text
                files[file] += name.sub(rf"F{number}\g<0>", own)
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(text)
    return folder / "Master.dss"


def states(model):
    """What can be right or wrong in a model, by kind and name."""
    tree, elements = SupplyTree(model), model.elements.values()
    plates = {one.name: one.plate for one in elements if one.plate}
    return {
        "connections": {
            name: (tree.supplier(*load.terminal), tree.phase_name(*load.terminal)) for name, load in model.loads.items()
        },
        "switches": {one.name: one.closed for one in elements if one.kind == "switch"},
        "taps": {name: round(plate.tap, 4) for name, plate in plates.items() if name not in tree.substations},
        "ratings": {name: plate.kva for name, plate in plates.items()},
    }


def scored(name, seed, right, folder, meters="all"):
    """One row of the table."""
    if name in PANDAPOWER:
        import pandapower.networks

        true, spec = QuicklySolved(read_user_model(getattr(pandapower.networks, name)(), [])), PANDAPOWER[name]
    elif name.startswith("example"):
        feeders = int(name.partition("*")[2] or 1)
        true = read_user_model(write_feeders(folder / "true", feeders), [])
        spec = replace(MISBOOKED, moved_open_points=feeders, wrong_laterals=feeders // 3)
    else:
        true, spec = read_user_model(name, []), replace(MISBOOKED, moved_open_points=0)
    made = simulate_model(true, replace(ModelSpec() if right else spec, **METERS[meters]), seed)
    network = made.save(folder / "given")
    started = time.perf_counter()
    result = voltprint.correct(made.readings, made.records, network)
    row = {"model": Path(name).stem, "meters": meters, "seed": seed, "seconds": time.perf_counter() - started}
    truth, booked, found = (states(one.multiphase) for one in (true, made.booked, result.network))
    for kind, own in truth.items():
        wrong, still = ({key for key in own if other[kind][key] != own[key]} for other in (booked, found))
        row[kind] = f"{len(wrong - still)}/{len(wrong)}" + f" +{len(still - wrong)} spoiled" * bool(still - wrong)
    # The error against the true voltages, under the loads of the held-back days' peak.
    loads = result.model.multiphase.loads.values()
    power = np.array([[load.power_va / len(load.across)] for load in loads for _ in load.across])
    volts = [multiphase_power_flow(one.multiphase, power, np.ones(1)) for one in (true, made.booked, result.network)]
    row["before_%"], row["after_%"] = (100 * np.abs(own / volts[0] - 1).mean() for own in volts[1:])
    return row | {"edits": int(result.model_changes.applied.sum())}, result, made


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["example", *PANDAPOWER])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--right", action="store_true")
    parser.add_argument("--meters", nargs="*", choices=METERS, default=["all"])
    given, rows = parser.parse_args(), []
    for name, meters in product(given.models, given.meters):
        for seed in range(given.first_seed, given.first_seed + given.seeds):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(scored(name, seed, given.right, Path(folder), meters)[0])
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
