"""What kind of town to simulate, with its faults and its changes."""

from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any, Self

import numpy as np
import pandas as pd

from voltprint.simulate.draws import (
    START,
    STEP_MINUTES,
    CheckedSpec,
    Count,
    is_count,
    is_time_zone,
    is_tuple,
    wall_clock,
    whole_intervals,
)
from voltprint.simulate.grid import REGULATOR_STEP_PU


@dataclass(frozen=True, kw_only=True)
class Changes(CheckedSpec):
    """How many of each change happen during the record. No home is drawn twice, and the records never follow."""

    phase_moves: Count = 0
    transformer_moves: Count = 0
    feeder_transfers: Count = 0
    new_pv_systems: Count = 0
    tap_changes: Count = 0
    loosened_joints: Count = 0
    mv_transfers: Count = 0


@dataclass(frozen=True, kw_only=True)
class Faults(CheckedSpec):
    """How many meters have each fault. They are customers', or heads with `on_heads`, and none is drawn twice."""

    on_heads: bool = False

    # Values. The outages of transformers, LV feeders and laterals count those, and touch all their meters.
    spikes: Count = 0
    small_spikes: Count = 0
    outages: Count = 0
    transformer_outages: Count = 0
    feeder_outages: Count = 0
    lateral_outages: Count = 0
    zero_channels: Count = 0
    stuck: Count = 0
    dead: Count = 0
    whole_volts: Count = 0
    scaled: Count = 0
    swapped_channels: Count = 0

    # Clocks. `daylight_saving` stamps the whole town in the local time of `TownSpec.time_zone`.
    clock_offsets: Count = 0
    time_zones: Count = 0
    months_off: Count = 0
    frozen_clocks: Count = 0
    daylight_saving: bool = False
    ignore_daylight_saving: Count = 0

    # Sampling.
    longer_intervals: Count = 0
    shorter_intervals: Count = 0
    own_minute: Count = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(
            "ignore_daylight_saving",
            self.daylight_saving or not self.ignore_daylight_saving,
            "0 without daylight_saving",
        )

    @classmethod
    def everything(cls, count: int = 1, *, on_heads: bool = False, daylight_saving: bool = False) -> Self:
        """`count` of each fault in the readings. Outages of feeders and laterals, which alter the load, are left out.

        Daylight saving is asked for separately, because it needs a suitable start date.
        """
        counts = {field.name: count for field in fields(cls) if field.type == Count}
        counts["feeder_outages"] = counts["lateral_outages"] = 0
        counts["ignore_daylight_saving"] = count if daylight_saving else 0
        return cls(on_heads=on_heads, daylight_saving=daylight_saving, **counts)


@dataclass(frozen=True, kw_only=True)
class TownSpec(CheckedSpec):
    """The grid, its load, its meters and its records. Vary one with `dataclasses.replace`.

    A pair is the lowest and highest value of a random draw, and a share lies between 0 and 1.
    """

    # Transformers and homes. `homes_by_phase` gives each transformer's homes on A, B and C, in place of `homes`.
    transformers: int = 4
    homes: tuple[int, int] = (10, 50)
    homes_by_phase: tuple[tuple[int, int, int], ...] | None = None
    pole_transformers: bool = False
    three_phase_transformers: Count = 0
    three_phase_share: float = 0.1
    nominal_v: float = 230.0
    rating_margin: tuple[float, float] = (1.5, 3.5)
    off_nominal_tap_share: float = 0.4

    # Supplies other than phase to neutral, and the meters on them.
    delta_share: float = 0.0
    line_to_line_share: float = 0.0
    names_line_channels: bool = True
    two_phase_pole_share: float = 0.0
    split_phase: bool = False
    leg_meter_share: float = 0.0
    half_voltage_share: float = 0.0
    network_meter_share: float = 0.0

    # Pairs of transformers whose LV busbars are joined, and pairs joined at the far ends of two mains.
    parallel_pairs: Count = 0
    tied_pairs: Count = 0

    # Cables. A trunk leaves the transformer, spans join its junctions, and a service cable reaches one home.
    homes_per_feeder: int = 18
    direct_service_share: float = 0.0
    trunk_m: tuple[float, float] = (10.0, 280.0)
    span_m: tuple[float, float] = (15.0, 50.0)
    service_m: tuple[float, float] = (5.0, 40.0)
    service_r_ohm_per_km: float = 1.15
    main_x_ohm_per_km: float = 0.1
    unequal_mains: bool = False

    # The MV side. Wander is a standard deviation: one part is shared, one each substation's, one each MV feeder's.
    substations: int = 1
    mv_feeders: int = 1
    small_mv_feeders: Count = 0
    mv_span_m: tuple[float, float] = (200.0, 700.0)
    unequal_mv_lines: bool = False
    source_set_point_pu: float = 1.035
    source_wander_percent: float = 0.43
    substation_wander_percent: float = 0.0
    mv_feeder_wander_percent: float = 0.1
    mv_unbalance_kw: float = 20.0
    tap_steps_per_day: float = 2.0

    # Single-phase laterals, which carry `lateral_share` of the pole transformers between them.
    laterals: Count = 0
    lateral_share: float = 0.8
    lateral_span_m: tuple[float, float] = (100.0, 400.0)

    # Voltage control on each MV feeder. The band is the whole width of a regulator's dead band.
    regulators: Count = 0
    regulator_band_percent: float = 2.0
    capacitors: Count = 0
    capacitor_kvar: float = 450.0

    # Demand. `demand_scale` multiplies every appliance's power. Business load is a share of a transformer's rating.
    demand_scale: float = 1.0
    pv_share: float = 0.15
    ev_share: float = 0.06
    business_load_share: float = 0.0

    # Meters. Gain error and noise are standard deviations, and a resolution of 0 means no rounding.
    start: date = START
    time_zone: str = "Europe/Berlin"
    days: float = 3.0
    interval_minutes: int = 15
    head_share: float = 1.0
    reporting_share: float = 1.0
    street_meters: tuple[int, int] | None = None
    reports_power: bool = False
    voltage_share: float = 1.0
    head_totals: bool = False
    snapshot_share: float = 0.0
    gain_error_percent: float = 0.2
    noise_v: float = 0.1
    resolution_v: float = 0.1
    gap_share: float = 0.005

    # Records.
    has_records: bool = True
    has_phase_records: bool = True
    wrong_transformer_share: float = 0.05
    wrong_phase_share: float = 0.1
    blank_phase_share: float = 0.05
    wrong_laterals: Count = 0
    unrecorded_transformers: Count = 0
    unrecorded_blank_share: float = 0.5
    wrong_mv_feeders: Count = 0
    has_places: bool = False
    wrong_place_share: float = 0.0

    # Thefts and bad joints that last the whole record. `bad_joint_ohm` also holds for `Changes.loosened_joints`.
    thefts: Count = 0
    theft_recorded_share: float = 0.2
    bad_joints: Count = 0
    bad_joint_ohm: float = 0.5

    # What goes wrong, and what changes, during the record.
    faults: Faults = field(default_factory=Faults)
    changes: Changes = field(default_factory=Changes)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("interval_minutes", self.interval_minutes % STEP_MINUTES == 0, f"a multiple of {STEP_MINUTES}")
        self._require("days", self.intervals >= 1, "at least one interval long")
        self._require("mv_feeders", self.mv_feeders <= self.transformers, "at most the number of transformers")
        self._require("gap_share", self.gap_share < 1, "below 1")
        for name in ("nominal_v", "source_set_point_pu", "service_r_ohm_per_km", "reporting_share"):
            self._require(name, getattr(self, name) > 0, "above 0")
        self._require(
            "blank_phase_share", self.wrong_phase_share + self.blank_phase_share <= 1, "at most 1 - wrong_phase_share"
        )
        if self.homes_by_phase is not None:
            self._require(
                "homes_by_phase",
                is_tuple(self.homes_by_phase, self.transformers, _is_phase_counts),
                f"three counts, not all 0, for each of the {self.transformers} transformers",
            )
            self._require("homes_by_phase", not self.pole_transformers, "None with pole transformers")
        if (self.pole_transformers and not self.three_phase_transformers) or self.homes_by_phase is not None:
            self._require(
                "three_phase_share", self.three_phase_share == 0, "0 with only pole transformers, or homes_by_phase"
            )
        self._require(
            "unrecorded_transformers", self.unrecorded_transformers < self.transformers, "fewer than the transformers"
        )
        self._require("start", type(self.start) is date, "a datetime.date")
        self._require("has_places", self.has_records or not self.has_places, "False without has_records")
        self._check_supplies()
        self._check_mv_side()
        self._check_faults()
        self._check_changes()

    def _check_supplies(self) -> None:
        three_phase = self.three_phase_transformers if self.pole_transformers else self.transformers
        for names, possible, rule in (
            (("split_phase",), self.pole_transformers, "False without pole transformers"),
            (("two_phase_pole_share",), self.pole_transformers, "0 without pole transformers"),
            (
                ("leg_meter_share", "half_voltage_share", "network_meter_share"),
                self.split_phase,
                "0 without split_phase",
            ),
            (("delta_share",), not self.split_phase, "0 with split_phase"),
            (("delta_share", "line_to_line_share", "network_meter_share"), three_phase > 0, "0 with only poles"),
        ):
            for name in names:
                self._require(name, possible or not getattr(self, name), rule)
        self._require(
            "half_voltage_share", self.half_voltage_share + self.leg_meter_share <= 1, "at most 1 - leg_meter_share"
        )
        self._require(
            "parallel_pairs" if self.parallel_pairs else "tied_pairs",
            2 * (self.parallel_pairs + self.tied_pairs) <= three_phase,
            f"few enough to make all the pairs from {three_phase} three-phase transformers",
        )

    def _check_mv_side(self) -> None:
        self._require("substations", self.substations <= self.mv_feeders, "at most mv_feeders")
        self._require("small_mv_feeders", self.small_mv_feeders < self.mv_feeders, "fewer than mv_feeders")
        self._require("wrong_mv_feeders", self.mv_feeders > 1 or not self.wrong_mv_feeders, "0 with one MV feeder")
        for name in ("laterals", "three_phase_transformers"):
            self._require(name, self.pole_transformers or not getattr(self, name), "0 without pole transformers")
        on_laterals, on_small = self.lateral_transformers, sum(self.small_feeder_sizes)
        on_trunks = self.transformers - on_laterals
        self._require("laterals", self.laterals <= on_laterals, f"at most the {on_laterals} transformers on laterals")
        self._require("wrong_laterals", self.wrong_laterals <= self.laterals, "at most laterals")
        self._require(
            "three_phase_transformers",
            self.three_phase_transformers <= on_trunks,
            f"at most the {on_trunks} transformers on trunks",
        )
        takeoffs = on_trunks + self.laterals - on_small
        self._require(
            "small_mv_feeders" if on_small else "mv_feeders",
            on_small <= on_trunks and takeoffs >= self.mv_feeders - self.small_mv_feeders,
            "few enough to leave every MV feeder a transformer or a lateral",
        )
        step_percent = 100 * REGULATOR_STEP_PU
        self._require(
            "regulator_band_percent", self.regulator_band_percent > step_percent, f"above one step of {step_percent}"
        )

    def _check_faults(self) -> None:
        self._require("faults", isinstance(self.faults, Faults), "a Faults")
        self._require("days", self.faults == Faults() or self.intervals >= 2, "at least two intervals long with faults")
        if self.faults.shorter_intervals:
            self._require(
                "interval_minutes", self.steps_per_interval > 1, f"above {STEP_MINUTES} with shorter_intervals"
            )
        if self.faults.daylight_saving:
            self._require("time_zone", is_time_zone(self.time_zone), "a zone's name, such as 'Europe/Berlin'")
            ends = pd.Series(pd.date_range(self.interval_end(0), self.interval_end(self.intervals - 1), self.intervals))
            changes = bool((wall_clock(ends, self.start, self.time_zone) != ends).any())
            self._require("start", changes, f"less than {self.days} days before the clocks change in {self.time_zone}")

    def _check_changes(self) -> None:
        changes = self.changes
        self._require("changes", isinstance(changes, Changes), "a Changes")
        self._require("days", changes == Changes() or self.intervals >= 2, "at least two intervals long with changes")
        self._require(
            "pole_transformers", not (self.pole_transformers and changes.phase_moves), "False with phase_moves"
        )
        if changes.transformer_moves or changes.feeder_transfers:
            self._require("transformers", self.transformers > 1, "at least 2 for a move between them")
        self._require("mv_feeders", self.mv_feeders > 1 or not changes.mv_transfers, "at least 2 with mv_transfers")

    @property
    def gives_power(self) -> bool:
        """Whether the readings hold power, which meters without voltage and heads with totals imply."""
        return self.reports_power or self.voltage_share < 1 or self.head_totals

    @property
    def substation_of(self) -> list[int]:
        """Each MV feeder's substation, by number."""
        return [feeder % self.substations for feeder in range(self.mv_feeders)]

    @property
    def small_feeder_sizes(self) -> list[int]:
        """The transformers on each small MV feeder: two and one in turn."""
        return [2 - feeder % 2 for feeder in range(self.small_mv_feeders)]

    @property
    def lateral_transformers(self) -> int:
        """The number of transformers on all the laterals."""
        return round(self.lateral_share * self.transformers) if self.laterals else 0

    @property
    def start_time(self) -> np.datetime64:
        return np.datetime64(self.start, "ns")

    def interval_end(self, interval: int) -> pd.Timestamp:
        """An interval's timestamp, on a clock that is right at the start and never changes."""
        return pd.Timestamp(self.start_time + np.timedelta64((interval + 1) * self.interval_minutes, "m"))

    @property
    def steps_per_interval(self) -> int:
        return self.interval_minutes // STEP_MINUTES

    @property
    def intervals(self) -> int:
        """The number of readings that a meter without gaps gives."""
        return whole_intervals(self.days, self.interval_minutes)

    @property
    def steps(self) -> int:
        """The number of power flows behind those readings."""
        return self.intervals * self.steps_per_interval


def _is_phase_counts(value: Any) -> bool:
    return is_tuple(value, 3, is_count) and sum(value) > 0
