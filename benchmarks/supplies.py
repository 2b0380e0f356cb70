"""Accuracy on fresh towns with each kind of supply and of evidence, and what each of their terms adds."""

import argparse
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import pandas as pd
from towns import KINDS

import voltprint
from voltprint.simulate import (
    DELTA,
    DEMO,
    ENERGY,
    FEEDERS,
    LATERALS,
    LINE_TO_LINE,
    ONE_HOME,
    RURAL,
    SPLIT_PHASE,
    Changes,
    Faults,
    Town,
    simulate_town,
)
from voltprint.topology.inference import infer
from voltprint.topology.settings import SETTINGS

POLES, MAPPED = KINDS["pole transformers"], replace(ONE_HOME, transformers=200, has_places=True)
OUTAGES = Faults(transformer_outages=8, feeder_outages=3, lateral_outages=2)
TOWNS = {
    "three-wire": (DELTA, []),
    "three-wire, voltage only, no heads": (replace(DELTA, reports_power=False, head_share=0), []),
    "three-wire beside four-wire": (replace(DELTA, delta_share=0.5), []),
    "line-to-line meters": (LINE_TO_LINE, ["line_to_line"]),
    "split phase, with 120 V and network meters": (replace(SPLIT_PHASE, two_phase_pole_share=0), []),
    "poles, all between phases": (replace(POLES, two_phase_pole_share=1), []),
    "poles, three in ten between phases": (replace(POLES, two_phase_pole_share=0.3), []),
    "transformers in parallel": (replace(DEMO, parallel_pairs=1), []),
    "tied networks": (replace(DEMO, tied_pairs=1), []),
    "energy alone": (ENERGY, ["energy"]),
    "a fifth with voltage": (replace(ENERGY, voltage_share=0.2), ["energy"]),
    "one home a pole, mapped": (MAPPED, ["place", "ratings"]),
    "the same, a fifth of the positions wrong": (replace(MAPPED, wrong_place_share=0.2), ["place"]),
    "outages, hourly, three days": (
        replace(RURAL, days=3, interval_minutes=60, reports_power=False, faults=OUTAGES),
        ["outages"],
    ),
    "noisy feeders": (replace(FEEDERS, homes=(2, 60), wrong_mv_feeders=3, changes=Changes(mv_transfers=1)), []),
    "quiet feeders": (replace(DEMO, transformers=16, homes=(5, 40), mv_feeders=3, wrong_mv_feeders=2), []),
    "feeders of poles": (replace(LATERALS, homes=(1, 6), mv_feeders=3, regulators=1, wrong_mv_feeders=4), []),
}
"""Each kind of town, and the terms that are taken away from it in turn."""
FIRM = ["confirmed", "corrected", "filled"]


def counts(town: Town, without: str) -> dict[str, int]:
    with patch("voltprint.analysis.findings.infer", partial(infer, settings=replace(SETTINGS, without={without}))):
        result = voltprint.identify(town.readings, town.records, transformer_records=town.transformer_records)
    rows = result.assignments.merge(town.truth, "left", ["meter", "channel"], suffixes=("", "_true"))
    right, sure = (rows.transformer == rows.transformer_true) & (rows.phase == rows.phase_true), rows.confidence >= 0.95
    units = result.transformers.merge(town.transformer_truth, on="transformer", suffixes=("", "_true"))
    on_feeder, firm = units.mv_feeder == units.mv_feeder_true, units.status.isin(FIRM)
    return {
        "channels": len(rows),
        "right": right.sum(),
        "sure": sure.sum(),
        "sure and wrong": (sure & ~right).sum(),
        "ties missed or false": (units.tied_with != units.tied_with_true).sum(),
        "transformers": len(units),
        "on the right feeder": on_feeder.sum(),
        "firm": firm.sum(),
        "firm and wrong": (firm & ~on_feeder).sum(),
        "transfers": units.changed_at_true.notna().sum(),
        "dated": ((pd.to_datetime(units.changed_at) - units.changed_at_true).abs() <= pd.Timedelta("1D")).sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--towns", type=int, default=4, help="how many of each kind")
    parser.add_argument("--first-seed", type=int, default=700)
    options = parser.parse_args()
    for kind, (spec, terms) in TOWNS.items():
        towns = [simulate_town(spec, options.first_seed + number) for number in range(options.towns)]
        for term in ("", *terms):
            total = pd.DataFrame([counts(town, term) for town in towns]).sum()
            print(f"{kind}{term and ', without '}{term}: {total.to_dict()}", flush=True)


if __name__ == "__main__":
    main()
