"""The description of a town to simulate: its grid, load, meters and records, and what goes wrong in them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import date
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Self, get_args, get_origin
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from voltprint.model.notes import ErrorCode, InputError
from voltprint.simulate.draws import (
    START,
    STEP_MINUTES,
    wall_clock,
    whole_intervals,
)
from voltprint.simulate.grid import REGULATOR_STEP_PU

Count = Annotated[int, "may be 0"]


@dataclass(frozen=True)
class CheckedSpec:
    """The base of every spec. It checks each field by its type, and raises `InputError` for one that cannot be used."""

    def __post_init__(self) -> None:
        for own in fields(self):
            self._check_alone(own.name, own.type)

    def _check_alone(self, name: str, kind: object) -> None:
        value = getattr(self, name)
        if name.endswith("_share"):
            self._require(name, _is_amount(value) and value <= 1, "between 0 and 1")
        elif kind is float:
            self._require(name, _is_amount(value), "a number, 0 or more")
        elif kind is int:
            self._require(name, _is_count(value) and value > 0, "a whole number above 0")
        elif kind == Count:
            self._require(name, _is_count(value), "a whole number, 0 or more")
        elif kind is bool:
            self._require(name, isinstance(value, bool), "True or False")
        elif get_origin(kind) is Literal:
            self._require(name, value in get_args(kind), f"one of {', '.join(map(repr, get_args(kind)))}")
        elif kind == tuple[int, int] or (kind == tuple[int, int] | None and value is not None):
            self._require(name, _is_range(value, _is_count), "whole numbers (low, high) with 0 < low <= high")
        elif kind == tuple[float, float]:
            self._require(name, _is_range(value, _is_amount), "(low, high) with 0 < low <= high")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(
                f"{type(self).__name__}.{name} must be {rule}, not {getattr(self, name)!r}", ErrorCode.BAD_OPTION
            )


@dataclass(frozen=True, kw_only=True)
class Changes(CheckedSpec):
    """How many changes of each kind are made to the grid during the record.

    Each comes between two intervals, in the middle 60% of the record, and alters the grid that the power flow solves.
    The records describe the start, and are never updated. Changes fall on homes that report, so they also depend on
    `TownSpec.reporting_share`. A home has at most one change, theft or bad joint, though its meter may have a fault
    too.

    A home moves only between transformers with the same kind of secondary, and a moved cable keeps its length. Among
    pole transformers, three-phase homes and their mains never move. `Town.truth` shows no move for a new PV system, a
    tap change or a loosened joint.

    Attributes:
        phase_moves: A single-phase home moves to another phase. This is not possible with pole transformers.
        transformer_moves: A home's service cable moves to a main of the nearest transformer, or to its terminals if it
            has no main.
        feeder_transfers: A main with several reporting homes moves to the nearest transformer that has at least half
            the rating of its own, or else to the largest.
        new_pv_systems: A home gains a PV system.
        tap_changes: A transformer's tap moves by 2.5%.
        loosened_joints: A single-phase home's service cable gains `TownSpec.bad_joint_ohm`.
        mv_transfers: A three-phase transformer moves to the nearest one on another MV feeder's trunk.
    """

    phase_moves: Count = 0
    transformer_moves: Count = 0
    feeder_transfers: Count = 0
    new_pv_systems: Count = 0
    tap_changes: Count = 0
    loosened_joints: Count = 0
    mv_transfers: Count = 0


@dataclass(frozen=True, kw_only=True)
class Faults(CheckedSpec):
    """How many meters have each fault.

    They are drawn from the reporting customers who do not move, and none is drawn twice. An outage or a stuck value
    lasts at most half of the record. Below, the words in brackets are the fault's `kind` in `Town.faults`.

    Attributes:
        on_heads: Whether the faults fall on head meters in place of customers' meters.
        spikes: 0.5% of the voltages, and at least three, are off by 25 to 90% (spike).
        small_spikes: The same, by 6 to 18% (spike).
        outages: The meter reads zeros for 1 to 8 hours, but its load stays in the power flow (outage).
        transformer_outages: The same on all the meters of this many transformers. Faulty meters read zeros too, unless
            they are dead or stuck, or have a frozen clock (outage).
        feeder_outages: The same on this many LV mains, whose load also leaves the power flow (outage).
        lateral_outages: The same on this many laterals or, with none, on stretches of up to two MV spans (outage).
        zero_channels: One channel reads zeros throughout (always zero).
        stuck: One reading is repeated for 2 to 5 days (stuck).
        dead: The meter gives one voltage and no power throughout (dead).
        whole_volts: The voltage is rounded to 1 V (whole volts).
        scaled: The voltage is multiplied by 10, 100 and √3, in turn. `amount` is the factor (scaled).
        swapped_channels: Two of three channels trade phases partway, which `Town.truth` shows as a move (channels
            swapped).
        clock_offsets: The timestamps are off by 1 to 3 intervals. `amount` is the minutes ahead (clock offset).
        time_zones: The same, by 1, 2, 5 or 8 hours (clock offset).
        months_off: The same, by 60 to 299 days (clock offset).
        frozen_clocks: Every reading has the same timestamp (frozen clock).
        daylight_saving: Whether every time in the town is a naive local time in `TownSpec.time_zone`, so that an hour
            is missing in spring and repeated in autumn. The record must span a change of the clocks. This adds no rows
            to `Town.faults`.
        ignore_daylight_saving: The timestamps keep the offset from UTC that they had at the start (daylight saving).
        longer_intervals: The interval is 2 or 4 times the town's. `amount` is its minutes (other interval).
        shorter_intervals: The interval is the longest shorter multiple of 5 minutes that divides the town's (other
            interval).
        own_minute: The intervals end after everyone else's. `amount` is the minutes late (polled at its own minute).
    """

    on_heads: bool = False

    # Values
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

    # Clocks
    clock_offsets: Count = 0
    time_zones: Count = 0
    months_off: Count = 0
    frozen_clocks: Count = 0
    daylight_saving: bool = False
    ignore_daylight_saving: Count = 0

    # Sampling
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
class FailingNeutral(CheckedSpec):
    """A resistance in a neutral conductor. The loads beyond it act as constant impedances while it lasts.

    It is planted at random among the places beyond which reporting homes read at least two phases, or both legs, to
    the neutral. Each falls on another transformer, and none on a tied one. `Town.neutrals` has the truth.

    Attributes:
        place: In one cable of a `main`; between a transformer's `star point` or centre tap and its neutral bar, where
            the head sees it too; or in the `service` cable of one three-phase or split-phase home.
        ohm: From a few tenths for a corroded joint to hundreds for a neutral that is all but open.
        timing: `always`; `from a date` in the middle 60% of the record; or `on and off`, three times from such a date.
    """

    place: Literal["main", "star point", "service"] = "main"
    ohm: float = 1.0
    timing: Literal["always", "from a date", "on and off"] = "always"


@dataclass(frozen=True, kw_only=True)
class TownSpec(CheckedSpec):
    """A town's grid, its load, its meters and its records. Vary one with `dataclasses.replace`.

    A pair is the lowest and the highest value of a random draw. A share lies between 0 and 1, and is met to the nearest
    whole number where it counts homes or meters. A field that cannot be used raises `InputError`.

    Attributes:
        transformers: The number of distribution transformers.
        homes: The homes on each transformer, drawn log-uniformly.
        homes_by_phase: Each transformer's exact numbers of homes on A, B and C, in place of `homes`.
        pole_transformers: Whether transformers are single-phase units on an MV phase, and not three-phase Dyn11 units.
        three_phase_transformers: Three-phase YNyn0 units among the pole transformers. They stand on an MV trunk.
        three_phase_share: The three-phase homes on each three-phase transformer. Their channels are wired in any order.
            It must be 0 with `homes_by_phase`, or if every transformer is single-phase.
        nominal_v: From phase to neutral, except with `delta_share` or `split_phase`.
        rating_margin: A transformer's rating over its expected peak.
        off_nominal_tap_share: The chance that a transformer's tap is one step of 2.5% off nominal.
        delta_share: Three-phase transformers with no neutral, and `nominal_v` between phases. Not with `split_phase`.
        line_to_line_share: Three-phase meters on four wires that read between phases. Heads are included.
        names_line_channels: Whether such channels are `L1-L2`, `L2-L3` and `L3-L1`, and not `L1`, `L2` and `L3`.
        two_phase_pole_share: Pole transformers on trunks whose primary lies between two phases. About half of the
            misbooked poles then have the wrong kind of phase on record: `A` for `AB`, or the reverse.
        split_phase: Whether pole transformers are centre-tapped, with `nominal_v` across both legs and each small
            appliance on one. Three-phase units then give half of `nominal_v` to neutral.
        leg_meter_share: Split-phase homes and network homes whose meter reads the two legs as `L1` and `L2`. In
            `Town.truth`, such a split-phase home is one row, and such a network home is two.
        half_voltage_share: Split-phase homes on one leg. Like every 120 V home, they have only small appliances.
        network_meter_share: Single-phase homes on three-phase units that have two phases and the neutral (120/208 V).
        parallel_pairs: Pairs of three-phase transformers that stand side by side, with their LV busbars joined. A pair
            shares an MV feeder and a tap position, fails together, and has no tap change or MV transfer.
        tied_pairs: The same, but neighbours that are joined at the far ends of two mains.
        homes_per_feeder: Sets the number of LV mains on each transformer.
        direct_service_share: The chance that a home's service cable comes straight from the transformer.
        trunk_m: The length of a main's first cable.
        span_m: The length of each later cable of a main.
        service_m: The length of a service cable, which reaches one home.
        service_r_ohm_per_km: The resistance of one conductor of a service cable.
        main_x_ohm_per_km: The reactance of one conductor of a main.
        unequal_mains: Whether mains have A, B, C and the neutral in an even row. The loop of A then has 0.138 Ω/km more
            reactance than that of C, and `Town.truth` gives each channel its own phase's value.
        substations: The number of substations. The MV feeders are dealt to them in turn.
        mv_feeders: The number of 10 kV feeders.
        small_mv_feeders: MV feeders that hold two transformers and one, in turn. The others share the rest evenly.
        mv_span_m: The length of an MV trunk from one transformer or lateral to the next.
        unequal_mv_lines: Whether MV trunks have their phases at 0, 0.75 and 2.1 m along a crossarm, and the neutral
            1.2 m below.
        source_set_point_pu: The substations' mean voltage, and the set point of any regulators.
        source_wander_percent: The standard deviation of the part of the supply voltage that the whole town shares.
        substation_wander_percent: The same for each substation's own part.
        mv_feeder_wander_percent: The same for each MV feeder's own part.
        mv_unbalance_kw: The standard deviation by which one phase's unmetered MV load wanders.
        tap_steps_per_day: How often each substation's tap moves, by 1.25%.
        laterals: Single-phase MV branches, whose transformers all have their phase. They need `pole_transformers`.
        lateral_share: The transformers that stand on laterals.
        lateral_span_m: The length of a lateral from one pole to the next.
        regulators: Regulators in series on each MV feeder, which cut its trunk into zones of about equal size. A very
            short trunk has fewer. Each phase has its own relay, and 16 steps of 0.625% either way.
        regulator_band_percent: The whole width of a regulator's dead band.
        capacitors: Switched banks on each MV feeder, or fewer on a very short trunk. Each closes near its own hour
            between 06:00 and 16:00, and opens between 19:00 and 23:00.
        capacitor_kvar: The size of one bank.
        demand_scale: A factor on household load. It does not apply to cars or PV.
        pv_share: Homes with PV.
        ev_share: Homes with an electric car.
        business_load_share: The mean unmetered load on each transformer's LV terminals, over its rating. It wanders
            from nothing to twice that, at a power factor of 0.8, and passes through the head meter.
        start: The first day. It moves only the timestamps, and the load is always that of early March, from a
            Monday on.
        time_zone: The zone of the timestamps. It matters only with `Faults.daylight_saving`.
        days: The length of the record.
        interval_minutes: The time between readings, which must be a multiple of 5.
        head_share: Transformers with a head meter.
        reporting_share: Homes whose meter reports.
        street_meters: If given, only this many homes on each transformer have a meter, all on its largest LV feeder.
        reports_power: Whether meters give P and Q.
        voltage_share: Reporting homes that give voltage. The others give P alone. Below 1, it turns power on.
        head_totals: Whether a head gives one blank channel, with total power and mean voltage. It turns power on.
        snapshot_share: Meters that give the voltage at the interval's end, and not its mean. This is not listed as a
            fault.
        gain_error_percent: The standard deviation of each channel's constant gain error.
        noise_v: The standard deviation of the noise in each voltage reading.
        resolution_v: The step to which voltages are rounded, or 0 for no rounding.
        gap_share: The readings that are lost. They are lost in runs.
        has_records: Whether customers have records. Without them, only heads are listed.
        has_phase_records: Whether customers' records give a phase.
        wrong_transformer_share: Homes that are booked to another transformer.
        wrong_phase_share: Single-phase homes that are booked to another phase.
        blank_phase_share: Single-phase homes with no phase on record.
        wrong_laterals: Laterals whose homes are all booked to one wrong phase, on top of `wrong_phase_share`.
        unrecorded_transformers: Transformers that have no head, and that no record names.
        unrecorded_blank_share: Their homes whose record is blank. The rest name the nearest known transformer.
        wrong_mv_feeders: Transformers that are booked to another MV feeder.
        has_places: Whether customers' records have `x` and `y`.
        wrong_place_share: Homes and transformers that are booked at another's position.
        thefts: Homes whose meter records only part of their P and Q. Each is the reporting home with the highest net
            consumption on a different transformer with a head. The voltages and the head still follow the whole load.
        theft_recorded_share: The part that such a meter records.
        bad_joints: Reporting single-phase homes with extra resistance in the phase conductor of their service cable,
            throughout the record. It counts in their true `loop_r_ohm`.
        bad_joint_ohm: That resistance, which also holds for `Changes.loosened_joints`.
        failing_neutrals: Resistances in the neutral. The true loop impedances leave them out.
        faults: What goes wrong with the meters.
        changes: What changes in the grid during the record.
    """

    # Transformers and homes
    transformers: int = 4
    homes: tuple[int, int] = (10, 50)
    homes_by_phase: tuple[tuple[int, int, int], ...] | None = None
    pole_transformers: bool = False
    three_phase_transformers: Count = 0
    three_phase_share: float = 0.1
    nominal_v: float = 230.0
    rating_margin: tuple[float, float] = (1.5, 3.5)
    off_nominal_tap_share: float = 0.4

    # Other kinds of supply
    delta_share: float = 0.0
    line_to_line_share: float = 0.0
    names_line_channels: bool = True
    two_phase_pole_share: float = 0.0
    split_phase: bool = False
    leg_meter_share: float = 0.0
    half_voltage_share: float = 0.0
    network_meter_share: float = 0.0

    # Ties
    parallel_pairs: Count = 0
    tied_pairs: Count = 0

    # Cables
    homes_per_feeder: int = 18
    direct_service_share: float = 0.0
    trunk_m: tuple[float, float] = (10.0, 280.0)
    span_m: tuple[float, float] = (15.0, 50.0)
    service_m: tuple[float, float] = (5.0, 40.0)
    service_r_ohm_per_km: float = 1.15
    main_x_ohm_per_km: float = 0.1
    unequal_mains: bool = False

    # The MV side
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

    # Laterals
    laterals: Count = 0
    lateral_share: float = 0.8
    lateral_span_m: tuple[float, float] = (100.0, 400.0)

    # Voltage control
    regulators: Count = 0
    regulator_band_percent: float = 2.0
    capacitors: Count = 0
    capacitor_kvar: float = 450.0

    # Demand
    demand_scale: float = 1.0
    pv_share: float = 0.15
    ev_share: float = 0.06
    business_load_share: float = 0.0

    # Meters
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

    # Records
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

    # Thefts and bad joints
    thefts: Count = 0
    theft_recorded_share: float = 0.2
    bad_joints: Count = 0
    bad_joint_ohm: float = 0.5

    # Faults and changes
    failing_neutrals: tuple[FailingNeutral, ...] = ()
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
                _is_tuple(self.homes_by_phase, self.transformers, _is_phase_counts),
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
        neutrals = self.failing_neutrals
        self._require(
            "failing_neutrals",
            isinstance(neutrals, tuple) and all(isinstance(one, FailingNeutral) for one in neutrals),
            "a tuple of FailingNeutral",
        )
        self._require("days", self.faults == Faults() or self.intervals >= 2, "at least two intervals long with faults")
        if self.faults.shorter_intervals:
            self._require(
                "interval_minutes", self.steps_per_interval > 1, f"above {STEP_MINUTES} with shorter_intervals"
            )
        if self.faults.daylight_saving:
            self._require("time_zone", _is_time_zone(self.time_zone), "a zone's name, such as 'Europe/Berlin'")
            ends = pd.Series(self.interval_ends)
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
    def interval_ends(self) -> pd.DatetimeIndex:
        """The timestamps of all the intervals."""
        return pd.date_range(self.interval_end(0), self.interval_end(self.intervals - 1), self.intervals)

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
    return _is_tuple(value, 3, _is_count) and sum(value) > 0


def _is_tuple(value: Any, length: int, is_item: Callable[[Any], bool]) -> bool:
    return isinstance(value, tuple) and len(value) == length and all(map(is_item, value))


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def _is_range(value: Any, is_item: Callable[[Any], bool]) -> bool:
    return _is_tuple(value, 2, is_item) and 0 < value[0] <= value[1]


def _is_time_zone(name: object) -> bool:
    try:
        return isinstance(name, str) and bool(ZoneInfo(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
