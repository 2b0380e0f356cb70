"""A balanced MV feeder: what kind to simulate, its books, and the equipment that is really there."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from voltprint.model.books import to_feeder
from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts
from voltprint.simulate.draws import numbered, pick_share, whole_intervals
from voltprint.simulate.grid import MV_LINE_V, TAP_STEP_PERCENT
from voltprint.simulate.spec import CheckedSpec, Count

SIZES_KVA = np.array([50, 100, 160, 250, 400, 630, 1000, 1600])
OVERSIZE_STEPS = 2  # The largest sizes are never booked, so that every unit can be this much larger than its record.
CONDUCTORS_OHM_PER_KM = np.array([0.16 + 0.11j, 0.21 + 0.34j, 0.32 + 0.36j, 0.44 + 0.37j, 0.63 + 0.39j])
BRANCH_CHANCE = 0.25
SPUR_CHANCE = 0.8
LONGEST_LINE_M = 8000.0
JUMPER_M = 2.0
DESIGN_LOADING = 0.5 + 0.19j  # At the feeder's peak, as a share of each rating.
DESIGN_DROP = (0.03, 0.038)


CHANGE_WINDOW = (0.15, 0.85)  # The part of the record in which a tap may change.


@dataclass(frozen=True, kw_only=True)
class FeederSpec(CheckedSpec):
    """An MV feeder, the errors in its books, and its meters. Vary one with `dataclasses.replace`.

    A share lies between 0 and 1. Scatter, gain error and noise are standard deviations.

    Attributes:
        transformers: The number of distribution transformers.
        zero_impedance_share: The lines after the first that are jumpers, with no impedance.
        days: The length of the record.
        future_days: The length of the period for prediction, which follows the record without a break.
        interval_minutes: The time between readings.
        start: The first day. It sets the season, the weekdays and the holidays.
        off_nominal_tap_share: Transformers that start one or two steps of 2.5% off nominal.
        tap_changes: Metered transformers whose tap moves by one step, in the middle 70% of the record.
        line_scatter_percent: The scatter of a line's true R and X about the books.
        transformer_r_scatter_percent: The same for a transformer's series resistance.
        transformer_x_scatter_percent: The same for its series reactance.
        transformer_g_scatter_percent: The same for its shunt conductance.
        transformer_b_scatter_percent: The same for its shunt susceptance.
        gross_error_share: The transformers that are larger than booked, and the lines with an impedance that have
            another conductor. Each is met to the nearest whole number.
        wrong_conductors_matter: Whether those lines are the ones that drop the most voltage. Otherwise they fall at
            random, and one may drop too little voltage for any meter to show it.
        thermal: Whether resistance follows temperature. Otherwise it stays at the books' temperatures.
        source_meter: Whether the feeder's source has a meter.
        primary_meters: Whether each metered transformer also has a meter on its HV side.
        unmetered: Transformers that have load, but no meter on either side.
        voltage_gain_error_percent: Each meter's constant error in voltage.
        power_gain_error_percent: Each meter's constant error in power, which P and Q share.
        voltage_noise_percent: The noise in each voltage reading.
        power_noise_percent: The noise in each reading of P or Q.
        resolution_v: The step to which voltages are rounded, or 0 for no rounding.
        resolution_kw: The same for P and Q.
        gap_share: The record's readings that are lost. They are lost in runs.
        spike_share: The record's voltages that are off by 5 to 30%.
        zero_share: The record's readings that are all zeros.
    """

    # The network and the record
    transformers: int = 12
    zero_impedance_share: float = 0.1
    days: float = 14.0
    future_days: float = 3.0
    interval_minutes: int = 15
    start: date = date(2025, 4, 23)

    # How the truth differs from the books
    off_nominal_tap_share: float = 0.3
    tap_changes: Count = 0
    line_scatter_percent: float = 20.0
    transformer_r_scatter_percent: float = 10.0
    transformer_x_scatter_percent: float = 6.0
    transformer_g_scatter_percent: float = 20.0
    transformer_b_scatter_percent: float = 30.0
    gross_error_share: float = 0.07
    wrong_conductors_matter: bool = False
    thermal: bool = True

    # Meters
    source_meter: bool = True
    primary_meters: bool = False
    unmetered: Count = 0
    voltage_gain_error_percent: float = 0.25
    power_gain_error_percent: float = 0.5
    voltage_noise_percent: float = 0.03
    power_noise_percent: float = 0.25
    resolution_v: float = 0.1
    resolution_kw: float = 0.01
    gap_share: float = 0.005
    spike_share: float = 0.001
    zero_share: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("start", isinstance(self.start, date), "a date")
        self._require("days", self.intervals >= 2, "at least two intervals long")
        self._require("unmetered", self.unmetered < self.transformers, "below the number of transformers")
        self._require(
            "tap_changes",
            self.tap_changes <= self.transformers - self.unmetered,
            "at most the number of metered transformers",
        )
        self._require("gap_share", self.gap_share < 1, "below 1")

    @property
    def intervals(self) -> int:
        """The number of readings in the record of a meter without gaps."""
        return whole_intervals(self.days, self.interval_minutes)

    @property
    def times(self) -> pd.DatetimeIndex:
        """The end of every interval: the record's, then the future's."""
        step = pd.Timedelta(minutes=self.interval_minutes)
        count = self.intervals + whole_intervals(self.future_days, self.interval_minutes)
        return pd.date_range(pd.Timestamp(self.start) + step, periods=count, freq=step, unit="ns")


# The parameter-identification paper's setting: 1,499 samples, with both sides of every transformer metered.
MV_PAPER = FeederSpec(days=1499 / 96, primary_meters=True)

MV_FEEDER = FeederSpec(transformers=44, unmetered=4, days=28, future_days=7)

MV_SEASONS = FeederSpec(days=365, future_days=28, interval_minutes=60, start=date(2025, 1, 1), tap_changes=3)

MV_DEMO = FeederSpec(transformers=10, days=10, future_days=2, tap_changes=1, wrong_conductors_matter=True)


@dataclass(frozen=True, eq=False)
class Plant:
    """True values, in the order of the booked `Feeder`."""

    impedance: Floats
    """Like `Feeder.booked`, with resistances at the books' temperatures."""
    kva: Floats
    gross_error: Bools
    """For each branch."""


def draw_books(spec: FeederSpec, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw the tables of lines and of transformers that the utility holds.

    The feeder is a branching trunk, with spurs to units of 50 to 630 kVA that are all booked on the nominal tap.
    Lengths are scaled so that the peak drop is about 2 to 5%, but no line is longer than 8 km.
    """
    from_bus, hv_bus = _grow_tree(spec.transformers, rng)
    kva = rng.choice(SIZES_KVA[:-OVERSIZE_STEPS], spec.transformers)
    transformers = pd.DataFrame(
        {"transformer": numbered("T", spec.transformers), "hv_bus": [f"B{bus}" for bus in hv_bus]}
    ).assign(**_nameplates(kva))

    count = len(from_bus)
    ends = pd.DataFrame(
        {
            "line": numbered("L", count),
            "from_bus": [f"B{bus}" for bus in from_bus],
            "to_bus": [f"B{bus + 1}" for bus in range(count)],
        }
    )
    jumper = np.append(False, pick_share(rng, count - 1, spec.zero_impedance_share))
    ohm_per_km = rng.choice(CONDUCTORS_OHM_PER_KM, count) * ~jumper

    def lines(length_m: Floats) -> pd.DataFrame:
        z_ohm = np.round(ohm_per_km * length_m / 1000, 5)
        return ends.assign(length_m=np.where(jumper, JUMPER_M, length_m.round(1)), r_ohm=z_ohm.real, x_ohm=z_ohm.imag)

    sketch_m = rng.lognormal(np.log(500), 0.6, count)
    stretch = rng.uniform(*DESIGN_DROP) / _peak_drop(lines(sketch_m), transformers)
    return lines(np.minimum(sketch_m * stretch, LONGEST_LINE_M)), transformers


def _grow_tree(transformers: int, rng: np.random.Generator) -> tuple[list[int], Ints]:
    """The bus at which each line starts, and each transformer's bus. Line i ends at bus i + 1; bus 0 is the source."""
    from_bus: list[int] = []
    junctions: list[int] = []
    sites = []
    for _ in range(transformers):
        branches = len(junctions) > 1 and rng.random() < BRANCH_CHANCE
        from_bus.append(junctions[rng.integers(len(junctions)) if branches else -1] if junctions else 0)
        junctions.append(len(from_bus))
        if rng.random() < SPUR_CHANCE:
            from_bus.append(junctions[-1])
        sites.append(len(from_bus))
    return from_bus, np.array(sites)


def _nameplates(kva: Ints) -> dict[str, Floats | Ints | float]:
    """The nameplate columns of oil-filled units, whose losses grow more slowly than their rating."""
    size = kva / 100
    return {
        "kva": kva,
        "hv_kv": MV_LINE_V / 1000,
        "lv_kv": 0.4,
        "uk_percent": np.where(kva < 630, 4.0, 4.5),
        "load_loss_kw": np.round(1.6 * size**0.76, 2),
        "no_load_loss_kw": np.round(0.24 * size**0.74, 3),
        "i0_percent": np.round(1.3 * size**-0.2, 2),
        "tap_percent": 0.0,
        "tap_step_percent": TAP_STEP_PERCENT,
    }


def _peak_drop(lines: pd.DataFrame, transformers: pd.DataFrame) -> float:
    """The largest drop along the lines at the design load, as a share of the voltage: Σ (P R + Q X) / U²."""
    feeder = to_feeder(lines, transformers)
    path = feeder.path[feeder.lines :, : feeder.lines]
    carried_va = 1000 * DESIGN_LOADING * feeder.kva @ path
    r_ohm, x_ohm = feeder.booked[:2, : feeder.lines]
    return float(np.max(path @ (carried_va.real * r_ohm + carried_va.imag * x_ohm))) / MV_LINE_V**2


def draw_plant(spec: FeederSpec, lines: pd.DataFrame, transformers: pd.DataFrame, rng: np.random.Generator) -> Plant:
    """Draw the equipment that is really there, given the books.

    A gross error is a transformer that is one or two sizes larger than booked, or a line with half or twice the booked
    R. Every value but that line's R then scatters log-normally:

        true = booked · exp(e · scatter_percent / 100),    e ~ N(0, 1)

    A line's R and X share part of their error, as they would if its length were wrong.
    """
    oversize = pick_share(rng, len(transformers), spec.gross_error_share)
    steps = oversize * rng.integers(1, OVERSIZE_STEPS + 1, len(transformers))
    kva = SIZES_KVA[np.searchsorted(SIZES_KVA, transformers["kva"]) + steps]

    wrong = (lines["r_ohm"] > 0).to_numpy(copy=True)
    wrong[wrong] = pick_share(rng, wrong.sum(), spec.gross_error_share)
    if spec.wrong_conductors_matter:
        wrong = lines["line"].isin(_by_drop(to_feeder(lines, transformers))[: wrong.sum()]).to_numpy()
    r_ohm = lines["r_ohm"] * np.where(wrong, rng.choice([0.5, 2.0], len(lines)), 1)

    built = to_feeder(lines.assign(r_ohm=r_ohm), transformers.assign(**_nameplates(kva)))
    scatter_percent = np.full(built.booked.shape, float(spec.line_scatter_percent))
    scatter_percent[:, built.lines :] = [
        [spec.transformer_r_scatter_percent],
        [spec.transformer_x_scatter_percent],
        [spec.transformer_g_scatter_percent],
        [spec.transformer_b_scatter_percent],
    ]
    scatter_percent[0, np.isin(built.name, lines["line"][wrong])] = 0  # Scatter could undo the error.
    misbooked = [*lines["line"][wrong], *transformers["transformer"][oversize]]
    error = rng.normal(size=scatter_percent.shape)
    length = rng.normal(size=built.lines)  # A wrong length scales a line's R and X alike.
    error[:2, : built.lines] = 0.6 * error[:2, : built.lines] + 0.8 * length
    return Plant(built.booked * np.exp(error * scatter_percent / 100), built.kva, np.isin(built.name, misbooked))


def _by_drop(feeder: Feeder) -> Texts:
    """The lines' names, starting with the one whose resistance drops the most voltage."""
    drop = (feeder.booked[0] * (feeder.kva @ feeder.path[feeder.lines :]))[: feeder.lines]
    return feeder.name[np.argsort(-drop)]


def draw_taps(spec: FeederSpec, feeder: Feeder, metered: Bools, rng: np.random.Generator) -> Floats:
    """Tap percent as transformers by times. Only a metered unit's tap changes: once, by one step."""
    count = spec.transformers
    position = pick_share(rng, count, spec.off_nominal_tap_share) * rng.choice(
        [-2, -1, 1, 2], count, p=[0.1, 0.4, 0.4, 0.1]
    )
    positions = np.repeat(position[:, None], len(spec.times), axis=1)
    for unit in rng.choice(np.flatnonzero(metered), spec.tap_changes, replace=False):
        first = max(1, int(rng.uniform(*CHANGE_WINDOW) * spec.intervals))
        positions[unit, first:] -= np.sign(position[unit]) or rng.choice([-1, 1])
    return positions * feeder.tap_step_percent[:, None]
