"""The utility's records of its meters and transformers, with their mistakes."""

import numpy as np
import pandas as pd

from voltprint.numerics.arrays import Ints, Texts
from voltprint.simulate.changes import Stages
from voltprint.simulate.draws import pick_count, pick_share
from voltprint.simulate.grid import PAIR_FROM, PHASES, Grid, conductor_numbers
from voltprint.simulate.spec import TownSpec

ORIGIN = (5.0, 52.0)
"""The longitude and latitude of the town's source."""
METRES_PER_DEGREE = 111_320
BEND = 0.45
"""The standard deviation, in radians, of a main's turn at a junction."""


NEARBY_TRANSFORMERS = 3
NEARBY_CHANCE = 0.85
WHOLE_POLE_SHARE = 0.9
WRONG_KIND_SHARE = 0.5


TRANSFORMER_COLUMNS = {
    "transformer": "transformer",
    "mv_feeder": "mv_feeder",
    "substation": "substation",
    "rated_kva": "kva",
    "phase": "phases",
    "x_m": "x",
    "y_m": "y",
}


def write_records(spec: TownSpec, grid: Grid, points: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame | None:
    """One row for each installed meter that the utility has on file, with the mistakes that the spec asks for.

    A wrong transformer is one of the three nearest 85% of the time, and otherwise any other. Wrong and blank phases
    fall on single-phase meters. With pole transformers, about 90% of the wrong phases are shared by a whole
    transformer. Heads are always on file, and always right.
    """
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


def _other_transformers(grid: Grid, true: pd.Series, rng: np.random.Generator) -> Texts:
    """For each true transformer a different one: usually one of its nearest, otherwise any."""
    by_distance = grid.neighbours(list(true))
    others = by_distance.shape[1]
    choices = np.where(rng.random(len(true)) < NEARBY_CHANCE, min(NEARBY_TRANSFORMERS, others), others)
    return by_distance[np.arange(len(true)), rng.integers(choices)]


def _wrong_poles(transformer: pd.Series, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """`count` rows and their shifts of phase: mostly whole transformers, each booked on one wrong phase."""
    pole, names = pd.factorize(transformer)
    homes = np.bincount(pole)
    whole = np.zeros(len(names), bool)
    for candidate in rng.permutation(len(names)):
        whole[candidate] = homes[whole].sum() + homes[candidate] <= np.ceil(WHOLE_POLE_SHARE * count)
    chosen = np.lexsort((rng.random(len(pole)), ~whole[pole]))[:count]
    return transformer.index.to_numpy()[chosen], rng.integers(1, 3, len(names))[pole[chosen]]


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
    if not spec.wrong_laterals:
        return {}
    true = grid.transformers.query("lateral != ''").groupby("lateral")["phase"].first()
    names = pick_count(rng, list(true.index), spec.wrong_laterals, "TownSpec.wrong_laterals", "laterals")
    return {name: PHASES[(PHASES.index(true[name]) + rng.integers(1, 3)) % 3] for name in names}


def choose_unrecorded(spec: TownSpec, points: pd.DataFrame, rng: np.random.Generator) -> list[str]:
    """Choose the transformers that no record names, from those that have a home among `points`."""
    names = sorted(set(points.loc[points["role"] == "customer", "transformer"]))
    return pick_count(rng, names, spec.unrecorded_transformers, "TownSpec.unrecorded_transformers", "transformers")


def erase_transformers(
    spec: TownSpec, grid: Grid, records: pd.DataFrame, unrecorded: list[str], rng: np.random.Generator
) -> pd.DataFrame:
    """Take the `unrecorded` transformers out of the records.

    Their customers' records become blank, or name the nearest known transformer. No other record names them.
    """
    records = records.copy()
    true = records["meter"].map(grid.channels.groupby("meter")["transformer"].first())
    records["transformer"] = records["transformer"].mask(records["transformer"].isin(unrecorded), true)
    for name, others in zip(unrecorded, grid.neighbours(unrecorded), strict=True):
        records.loc[true == name, "transformer"] = next(other for other in others if other not in unrecorded)
    homes = records.index[true.isin(unrecorded)]
    blank = records.index.isin(homes[pick_share(rng, len(homes), spec.unrecorded_blank_share)])
    records.loc[blank, "transformer"] = ""
    records.loc[blank & (records["phase"] != "ABC"), "phase"] = ""
    return records


def write_transformer_records(
    spec: TownSpec, stages: Stages, unrecorded: list[str], rng: np.random.Generator
) -> pd.DataFrame:
    """The known transformers as they were at the start. One that is transferred later is booked right until then."""
    first, last = stages[0].transformers, stages[max(stages)].transformers
    records = first.loc[~first["transformer"].isin(unrecorded), list(TRANSFORMER_COLUMNS)].rename(
        columns=TRANSFORMER_COLUMNS
    )
    staying = list(records.loc[first["mv_feeder"] == last["mv_feeder"], "transformer"])
    substation = first.groupby("mv_feeder")["substation"].first()
    for name in pick_count(rng, staying, spec.wrong_mv_feeders, "TownSpec.wrong_mv_feeders", "transformers"):
        row = records["transformer"] == name
        feeder = str(rng.choice(substation.index.difference(records.loc[row, "mv_feeder"])))
        records.loc[row, ["mv_feeder", "substation"]] = feeder, substation[feeder]
    return misplace(records.reset_index(drop=True), spec.wrong_place_share, rng)


def misplace(table: pd.DataFrame, share: float, rng: np.random.Generator) -> pd.DataFrame:
    """Give a share of the rows the `x` and `y` of another row. All are rounded to 0.1 m."""
    count = len(table)
    shift = pick_share(rng, count, share) * rng.integers(1, max(count, 2), count)
    x, y = table[["x", "y"]].to_numpy()[(np.arange(count) + shift) % count].round(1).T
    return table.assign(x=x, y=y)


def add_places(records: pd.DataFrame, grid: Grid, wrong_share: float, rng: np.random.Generator) -> pd.DataFrame:
    """The records with each customer's `x` and `y`, in metres east and north of the source."""
    homes = _home_positions(grid, rng)
    booked = misplace(homes[homes["meter"].isin(records["meter"])], wrong_share, rng)
    return records.merge(booked, on="meter", how="left")


def _home_positions(grid: Grid, rng: np.random.Generator) -> pd.DataFrame:
    position, heading = np.zeros(len(grid.nodes), complex), rng.uniform(0, 2 * np.pi, len(grid.nodes))
    position[grid.transformers.lv_node] = grid.transformers.x_m + 1j * grid.transformers.y_m
    kinds = grid.nodes.kind.to_numpy()
    for node, (parent, length_m) in enumerate(zip(grid.nodes.parent, grid.nodes.length_m, strict=True)):
        if kinds[node] not in ("main", "service"):
            continue
        if kinds[parent] == "main":
            sideways = rng.choice([-1, 1]) * np.pi / 2 * (kinds[node] == "service")
            heading[node] = heading[parent] + sideways + rng.normal(0, BEND)
        position[node] = position[parent] + length_m * np.exp(1j * heading[node])
    homes = grid.channels.drop_duplicates("meter")
    return homes[["meter"]].assign(x=position[homes.node].real, y=position[homes.node].imag)


def place_homes(grid: Grid, seed: int = 0) -> pd.DataFrame:
    """Each home's `meter`, `latitude` and `longitude`. Mains wander outwards, and services leave them sideways."""
    homes = _home_positions(grid, np.random.default_rng(seed))
    longitude = ORIGIN[0] + homes["x"] / METRES_PER_DEGREE / np.cos(np.radians(ORIGIN[1]))
    latitude = ORIGIN[1] + homes["y"] / METRES_PER_DEGREE
    return homes[["meter"]].assign(latitude=latitude.round(6), longitude=longitude.round(6))
