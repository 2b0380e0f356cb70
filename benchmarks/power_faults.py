"""How the check of the power does on fresh simulated towns and feeders: mended, left out, missed and false alarms.

Each function in ``FAULTS`` plants one fault in a readings frame, on the given meters, and returns a new frame.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from voltprint import InputError
from voltprint.api.intake import Intake
from voltprint.model.options import ReadingOptions, silent
from voltprint.model.readings import Readings
from voltprint.preprocess.cleaning import clean, clean_feeder
from voltprint.simulate import AMERICAN, DELTA, DEMO, RURAL, FeederSpec, simulate_feeder, simulate_town

POWER = ["p_kw", "q_kvar"]
Plant = Callable[[pd.DataFrame, Collection[str]], pd.DataFrame]


def multiplied(frame: pd.DataFrame, meters: Collection[str], p: float, q: float, channel: str = "") -> pd.DataFrame:
    """P and Q times a factor each: on one `channel`, or on all."""
    own = frame.meter.isin(meters) & (frame.channel == channel if channel else True)
    return frame.assign(p_kw=frame.p_kw.mask(own, frame.p_kw * p), q_kvar=frame.q_kvar.mask(own, frame.q_kvar * q))


def energy_as_power(frame: pd.DataFrame, meters: Collection[str], per_kwh: float = 1) -> pd.DataFrame:
    """Each interval's kWh, or its Wh if `per_kwh` is 1000, in place of kW."""
    factor = per_kwh * frame.timestamp.drop_duplicates().sort_values().diff().median() / pd.Timedelta(hours=1)
    return multiplied(frame, meters, factor, factor)


def spiked(frame: pd.DataFrame, meters: Collection[str], code: float | None = None) -> pd.DataFrame:
    """Three readings of each meter hold an error `code`, or else ten times its peak."""
    own = frame[frame.meter.isin(meters)].groupby("meter", observed=True)
    hit, result = own.sample(3, random_state=0), frame.copy()
    result.loc[hit.index, "p_kw"] = code or 10 * hit.meter.astype(object).map(own.p_kw.agg(lambda p: p.abs().max()))
    return result


def late_power(frame: pd.DataFrame, meters: Collection[str], minutes: int) -> pd.DataFrame:
    """The power is stamped so much later than the voltage."""
    keys, own = [name for name in ("meter", "channel", "timestamp") if name in frame], frame.meter.isin(meters)
    power = frame[[*keys, *POWER]].assign(timestamp=frame.timestamp + own * pd.Timedelta(minutes=minutes))
    return frame.drop(columns=POWER).merge(power, how="left", on=keys)


def late_clock(frame: pd.DataFrame, meters: Collection[str], minutes: int = 60) -> pd.DataFrame:
    """All the readings are stamped late. Those that pass the end of the period are lost."""
    stamps = frame.timestamp + frame.meter.isin(meters) * pd.Timedelta(minutes=minutes)
    return frame.assign(timestamp=stamps)[stamps <= frame.timestamp.max()]


def replaced(frame: pd.DataFrame, meters: Collection[str]) -> pd.DataFrame:
    """Halfway through, each meter gives way to one with "-new" after its id. The records are the caller's to add."""
    later = frame.meter.isin(meters) & (frame.timestamp > frame.timestamp.quantile(0.5))
    return frame.assign(meter=frame.meter.astype(str).mask(later, frame.meter.astype(str) + "-new"))


def running_register(frame: pd.DataFrame) -> pd.DataFrame:
    """Every meter's active power as energies under OBIS 1.9.0 and 2.9.0, which run on and are never reset."""
    kwh = energy_as_power(frame, set(frame.meter)).sort_values("timestamp")
    keys = [kwh[name].astype(str).fillna("") for name in ("meter", "channel") if name in frame]
    flows = {"1.9.0": kwh.p_kw.clip(lower=0), "2.9.0": -kwh.p_kw.clip(upper=0)}
    return frame.drop(columns="p_kw").assign(**{code: own.groupby(keys).cumsum() for code, own in flows.items()})


FAULTS: dict[str, Plant] = {
    "error code": partial(spiked, code=4294967.295),
    "spike": spiked,
    "reversed CT": partial(multiplied, p=-1, q=-1),
    "reversed CT on L2": partial(multiplied, p=-1, q=-1, channel="L2"),
    "other sign of P": partial(multiplied, p=-1, q=1),
    "other sign of Q": partial(multiplied, p=1, q=-1),
    "no CT ratio of 40": partial(multiplied, p=1 / 40, q=1 / 40),
    "no CT ratio on L2": partial(multiplied, p=1 / 40, q=1 / 40, channel="L2"),
    "W": partial(multiplied, p=1e3, q=1e3),
    "Wh": partial(energy_as_power, per_kwh=1e3),
    "kWh": energy_as_power,
    "power 1 interval early": partial(late_power, minutes=-15),
    "power 2 h late": partial(late_power, minutes=120),
    "clock 1 h late": late_clock,
}
ONLY_SINGLY = ("reversed CT on L2", "no CT ratio on L2", "clock 1 h late")
TOWNS = (
    replace(DEMO, transformers=5, homes=(12, 50), head_share=1, thefts=2, bad_joints=2, three_phase_share=0.2),
    replace(
        DEMO, transformers=5, homes=(12, 50), head_share=0.6, pv_share=0.6, snapshot_share=0.3, reporting_share=0.8
    ),
    replace(DELTA, transformers=4, days=7),
    replace(RURAL, days=7, interval_minutes=15),
    replace(AMERICAN, transformers=30, days=7),
)
FEEDERS = (
    FeederSpec(days=7),
    FeederSpec(transformers=20, days=7, unmetered=4, gross_error_share=0.2, tap_changes=2),
    FeederSpec(transformers=5, days=4, primary_meters=True),
    FeederSpec(transformers=8, days=7, source_meter=False),
)
Cleaner = Callable[[pd.DataFrame], Readings]


def _on_grid(frame: pd.DataFrame) -> Readings:
    intake = Intake(ReadingOptions({}, None, None, None, None), silent)
    intake.find(frame)
    return intake.on_time_grid(intake.samples())


def grids(seed: int) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, Cleaner]]:
    """A town and a feeder: each one's level, readings and records, and how to clean its readings."""
    town = simulate_town(TOWNS[seed % len(TOWNS)], seed)
    records = Intake(ReadingOptions({}, None, None, None, None), silent).records(town.records)
    yield "LV", town.readings, town.records, lambda frame: clean(own := _on_grid(frame), records.of(own.keys))[0]
    case = simulate_feeder(FEEDERS[seed % len(FEEDERS)], seed)
    meters = case.measurements.meter
    yield "MV", case.readings, case.records, lambda frame: clean_feeder(_on_grid(frame), case.feeder, meters)[0]


def outcomes(truth: Readings, planted: Readings, found: Readings) -> pd.Series:
    """By meter: mended, left out, missed or wrongly mended where a fault was planted, and else fine or false alarm."""
    true, given, result = (np.array([own.p_kw, own.q_kvar]) for own in (truth, planted, found))

    def by_meter(flags: np.ndarray) -> pd.Series:
        return pd.Series(flags.sum(axis=(0, 2))).groupby(truth.meter).sum()

    def differ(one: np.ndarray, other: np.ndarray) -> pd.Series:
        return by_meter(np.abs(one - other) > 0.02 * np.abs(other) + 1e-6) > 0

    lost = by_meter(np.isnan(result) & ~np.isnan(true) & (given != 0))
    gone, wrong = lost > 0.3 * by_meter(~np.isnan(true)), differ(result, true)
    cases = [~differ(given, true) & (wrong | (lost > 0)), ~differ(given, true), gone, ~wrong, ~differ(result, given)]
    return pd.Series(np.select(cases, ["false alarm", "fine", "left out", "mended", "missed"], "wrongly mended"))


def trials(seed: int) -> Iterator[tuple[tuple[str, str, str], pd.Series]]:
    """Each fault on three customers, on one meter of each other role, and on the whole fleet."""
    for level, frame, records, cleaner in grids(seed):
        truth = _on_grid(frame)
        yield (level, "none", "all"), outcomes(truth, truth, cleaner(frame))
        for name, plant in FAULTS.items():
            able = set(truth.meter[truth.channel == "L2"] if "L2" in name else truth.meter)
            chosen = {
                role: set(own.sample(frac=1, random_state=seed)[: 3 if role == "customer" else 1])
                for role, own in records.meter[records.meter.isin(able)].drop_duplicates().groupby(records.role)
            }
            for where, meters in (chosen | ({} if name in ONLY_SINGLY else {"all": able})).items():
                faulty = plant(frame, meters)
                try:
                    found = outcomes(truth, _at(_on_grid(faulty), truth), _at(cleaner(faulty), truth))
                except InputError:
                    found = pd.Series(["left out"] * len(meters))
                yield (level, name, where), found


def _at(readings: Readings, truth: Readings) -> Readings:
    columns = readings.times.get_indexer(truth.times)
    p_kw, q_kvar = (np.where(columns >= 0, own[:, columns], np.nan) for own in (readings.p_kw, readings.q_kvar))
    return replace(readings, p_kw=p_kw, q_kvar=q_kvar)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grids", type=int, default=10, help="how many towns, and as many feeders")
    parser.add_argument("--first-seed", type=int, default=500)
    options = parser.parse_args()
    counts: dict[tuple[str, str, str], Counter[str]] = {}
    for seed in range(options.first_seed, options.first_seed + options.grids):
        for key, found in trials(seed):
            counts.setdefault(key, Counter()).update(found)
    columns = ["mended", "left out", "missed", "wrongly mended", "false alarm", "fine"]
    table = pd.DataFrame(counts).T.reindex(columns=columns).fillna(0).astype(int).sort_index()
    print(table.to_string(), table.groupby(level=[0, 2]).sum().to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
