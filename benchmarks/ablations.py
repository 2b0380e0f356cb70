"""What each term of the score adds, and how much the method's constants matter, on one fresh town of every kind."""

import argparse
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import pandas as pd
from towns import KINDS, judged

from voltprint.simulate import simulate_town
from voltprint.topology.inference import infer
from voltprint.topology.settings import SETTINGS

TERMS = ["voltage", "impedance", "upstream", "mv_phase", "records", "heads", "meters", "transformers"]
VARIANTS = {
    "as it is": {},
    **{f"without {term}": {"without": frozenset([term])} for term in TERMS},
    "a background of one movement": {"background_rounds": 1, "background_rank": 1},
    "one pass": {"passes": 1},
    "no moves looked for": {"rounds_of_breaks": 0},
    "three-phase meters keep their mean": {"own_mean": 0},
    "clusters from 0.3": {"alike": 0.3},
    "clusters from 0.55": {"alike": 0.55},
    "background edge 1.4": {"background_edge": 1.4},
    "8 nearby transformers": {"nearby": 8},
    "32 nearby transformers": {"nearby": 32},
    "records ten times as often wrong together": {"wrong_together": 0.01},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=500)
    seed = parser.parse_args().seed
    towns = [simulate_town(spec, seed) for spec in KINDS.values()]
    for name, changes in VARIANTS.items():
        with patch("voltprint.analysis.findings.infer", partial(infer, settings=replace(SETTINGS, **changes))):
            rows = pd.concat(map(judged, towns))
        sure, wrong = rows.confidence >= 0.95, ~rows.right
        print(
            f"{name}: {wrong.sum()} of {len(rows)} wrong, {sure.mean():.1%} sure, {(sure & wrong).sum()} sure and wrong"
        )


if __name__ == "__main__":
    main()
