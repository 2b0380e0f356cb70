"""Step 7: the utility's records, with their mistakes."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Ints, Texts
from voltprint.simulate.draws import pick_count, pick_share
from voltprint.simulate.grid import PHASES, Grid, phase_numbers
from voltprint.simulate.spec import TownSpec

NEARBY_TRANSFORMERS = 3
NEARBY_CHANCE = 0.85
WHOLE_POLE_SHARE = 0.9


def write_records(spec: TownSpec, grid: Grid, points: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame | None:
    """One row for each installed meter that the utility has on file. Heads are always on file, and right."""
    records = points.drop_duplicates("meter")[["meter", "role", "transformer", "phase"]].reset_index(drop=True)
    records.loc[records["meter"].map(points["meter"].value_counts()) == 3, "phase"] = "ABC"
    true_transformer = records["transformer"].copy()
    is_home = records["role"] == "customer"
    if not spec.has_records:
        return None if is_home.all() else records[~is_home].reset_index(drop=True)

    homes = records.index[is_home]
    misplaced = homes[pick_share(rng, len(homes), spec.wrong_transformer_share)]
    if len(misplaced) and len(grid.transformers) > 1:
        records.loc[misplaced, "transformer"] = _other_transformers(grid, records.loc[misplaced, "transformer"], rng)

    single = records.index[is_home & (records["phase"] != "ABC")]
    spoiled = rng.permutation(single[pick_share(rng, len(single), spec.wrong_phase_share + spec.blank_phase_share)])
    wrong, blank = np.split(spoiled, [round(spec.wrong_phase_share * len(single))])
    shift: Ints = rng.integers(1, 3, len(wrong))
    if spec.pole_transformers:
        wrong, shift = _wrong_poles(true_transformer[single].drop(blank), len(wrong), rng)
    shifted = phase_numbers(records.loc[wrong, "phase"]) + shift
    records.loc[wrong, "phase"] = np.array(PHASES)[shifted % 3]
    for lateral, phase in _wrong_laterals(spec, grid, rng).items():
        units = grid.transformers.loc[grid.transformers["lateral"] == lateral, "transformer"]
        records.loc[is_home & true_transformer.isin(units), "phase"] = phase
    records.loc[blank if spec.has_phase_records else homes, "phase"] = ""
    return records


def _wrong_laterals(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> dict[str, str]:
    """The laterals that are misbooked whole, each with the phase that it is booked on."""
    true = grid.transformers.query("lateral != ''").groupby("lateral")["phase"].first()
    names = pick_count(rng, list(true.index), spec.wrong_laterals, "TownSpec.wrong_laterals", "laterals")
    return {name: PHASES[(PHASES.index(true[name]) + rng.integers(1, 3)) % 3] for name in names}


def _wrong_poles(transformer: pd.Series, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """`count` rows and their shifts of phase: mostly whole transformers, each booked on one wrong phase."""
    pole, names = pd.factorize(transformer)
    homes = np.bincount(pole)
    whole = np.zeros(len(names), bool)
    for candidate in rng.permutation(len(names)):
        whole[candidate] = homes[whole].sum() + homes[candidate] <= np.ceil(WHOLE_POLE_SHARE * count)
    chosen = np.lexsort((rng.random(len(pole)), ~whole[pole]))[:count]
    return transformer.index.to_numpy()[chosen], rng.integers(1, 3, len(names))[pole[chosen]]


def _other_transformers(grid: Grid, true: pd.Series, rng: np.random.Generator) -> Texts:
    """For each true transformer a different one: usually one of its nearest, otherwise any."""
    by_distance = grid.neighbours(list(true))
    others = by_distance.shape[1]
    choices = np.where(rng.random(len(true)) < NEARBY_CHANCE, min(NEARBY_TRANSFORMERS, others), others)
    return by_distance[np.arange(len(true)), rng.integers(choices)]
