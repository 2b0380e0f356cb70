"""Step 7: the utility's records, with their mistakes."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Ints, Texts
from voltprint.simulate.draws import pick_count, pick_share
from voltprint.simulate.grid import PAIR_FROM, PHASES, Grid, conductor_numbers
from voltprint.simulate.spec import TownSpec

NEARBY_TRANSFORMERS = 3
NEARBY_CHANCE = 0.85
WHOLE_POLE_SHARE = 0.9
WRONG_KIND_SHARE = 0.5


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
    records.loc[wrong, "phase"] = _shifted(records.loc[wrong, "phase"], shift)
    if spec.two_phase_pole_share:
        poles = grid.transformers.loc[grid.transformers["phase"] != "ABC"].set_index("transformer")["phase"]
        other_kind = true_transformer[wrong].map(_other_kinds(poles, rng.spawn(1)[0])).dropna()
        records.loc[other_kind.index, "phase"] = other_kind.astype(str)
    for lateral, phase in _wrong_laterals(spec, grid, rng).items():
        units = grid.transformers.loc[grid.transformers["lateral"] == lateral, "transformer"]
        records.loc[is_home & true_transformer.isin(units), "phase"] = phase
    records.loc[blank if spec.has_phase_records else homes, "phase"] = ""
    return records


def _shifted(phases: pd.Series, shift: Ints) -> Texts:
    """Each phase or pair of phases, `shift` places further on in the order A, B, C."""
    number = (conductor_numbers(phases) + shift) % 3
    return np.where(phases.str.len() == 2, np.array(list(PAIR_FROM.values()))[number], np.array(PHASES)[number])


def _other_kinds(poles: pd.Series, rng: np.random.Generator) -> dict[str, str]:
    """For some poles, a record of the wrong kind: one phase of its pair, or a pair that holds its phase."""
    chosen = poles[pick_share(rng, len(poles), WRONG_KIND_SHARE)]
    return {
        str(name): str(rng.choice(list(phase) if len(phase) == 2 else [p for p in PAIR_FROM.values() if phase in p]))
        for name, phase in chosen.items()
    }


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
