"""The description of an MV network to simulate: its plant, the errors in its books, and its meters."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from voltprint.simulate.draws import whole_intervals
from voltprint.simulate.spec import CheckedSpec, Count

PLANT = (
    *("rings", "open_ties", "regulators", "on_load_tap_changers"),
    *("capacitors", "charging", "mv_customers", "mv_generators"),
)
"""The kinds of plant that can be left out of the books."""


@dataclass(frozen=True, kw_only=True)
class FeederSpec(CheckedSpec):
    """An MV network, the errors in its books, and its meters. Vary one with `dataclasses.replace`.

    A share lies between 0 and 1. Scatter, gain error and noise are standard deviations.

    Attributes:
        transformers: The number of distribution transformers, which the feeders share evenly.
        zero_impedance_share: The lines after the first that are jumpers, with no impedance.
        days: The length of the record, not counting the gaps between campaigns.
        future_days: The length of the period for prediction, which follows the record without a break.
        interval_minutes: The time between readings.
        start: The first day. It sets the season, the weekdays and the holidays.
        campaigns: The number of equal parts into which the record is cut.
        campaign_gap_days: The time without readings between one campaign and the next.
        sources: Busbars that are fed from above, each with a voltage of its own.
        feeders: The feeders on each busbar. Where there are several, each starts at a bus of its own, behind a
            breaker that is booked as a line with no impedance. Its source meter is on record at that bus.
        rings: Closed lines that each join two branches of one feeder.
        open_ties: Normally open lines. They join two feeders if there are several.
        regulators: Line regulators with 32 steps of 0.625%, which hold their output at 1.03 pu, within 0.6%.
        on_load_tap_changers: Metered transformers with 8 steps of 1.5%, which hold their LV terminals at their rated
            voltage, within 1.1%.
        fixed_capacitors: Banks that are always on, each of 4 to 8% of its feeder's kVA.
        switched_capacitors: Banks of that size in each of one to three steps, which follow their feeder's vars.
        cable_share: The lines that have a cable's capacitance, 0.3 µF per km. The others have none.
        mv_customers: Customers that are supplied at MV, each rated at 10 to 25% of its feeder's kVA.
        mv_generators: Solar and wind farms by turns, each rated at 15 to 40% of its feeder's kVA.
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
        unbooked: The kinds of plant that are there but not in the books, out of `rings`, `open_ties`, `regulators`,
            `on_load_tap_changers`, `capacitors`, `charging`, `mv_customers` and `mv_generators`. An unbooked customer
            has no meter, and an unbooked tap changer has a `tap_step_percent` of 0.
        wrong_buses: Metered transformers that are booked on another bus of their feeder, where the voltage differs.
        wrong_feeders: Metered transformers that are really on another feeder. If only one is simulated, the other is
            outside the books.
        swapped_heads: Pairs of head meters that are each on record at the other's transformer.
        moved_open_points: Ties that are booked open but are closed, while a line that is booked closed is open.
        unit_slips: Lines whose R and X are booked in the wrong unit, which makes them 1,000, 3.28 or 0.001 times as
            large. They are among the half of the lines that drop the most voltage.
        source_meter: Whether each feeder has a meter where it starts.
        primary_meters: Whether each metered transformer also has a meter on its HV side.
        unmetered: Transformers that have load, but no meter on either side.
        unmetered_mv_share: The MV customers and generators that have no meter.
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
    campaigns: int = 1
    campaign_gap_days: float = 60.0

    # Further plant
    sources: int = 1
    feeders: int = 1
    rings: Count = 0
    open_ties: Count = 0
    regulators: Count = 0
    on_load_tap_changers: Count = 0
    fixed_capacitors: Count = 0
    switched_capacitors: Count = 0
    cable_share: float = 0.0
    mv_customers: Count = 0
    mv_generators: Count = 0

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
    unbooked: tuple[str, ...] = ()
    wrong_buses: Count = 0
    wrong_feeders: Count = 0
    swapped_heads: Count = 0
    moved_open_points: Count = 0
    unit_slips: Count = 0

    # Meters
    source_meter: bool = True
    primary_meters: bool = False
    unmetered: Count = 0
    unmetered_mv_share: float = 0.0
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
        metered = self.transformers - self.unmetered
        rule = "at most the number of metered transformers"
        self._require("on_load_tap_changers", self.on_load_tap_changers <= metered, rule)
        self._require(
            "tap_changes", self.tap_changes <= metered - self.on_load_tap_changers, f"{rule} with off-load taps"
        )
        self._require("transformers", self.transformers >= self.sources * self.feeders, "at least one for each feeder")
        self._require("campaigns", self.campaigns <= self.intervals, "at most the number of intervals")
        self._require("moved_open_points", self.moved_open_points <= self.open_ties, "at most open_ties")
        known = isinstance(self.unbooked, tuple) and all(kind in PLANT for kind in self.unbooked)
        self._require("unbooked", known, f"a tuple of some of {', '.join(PLANT)}")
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
        steady = pd.date_range(pd.Timestamp(self.start) + step, periods=count, freq=step, unit="ns")
        if self.campaigns == 1:
            return steady
        campaign = np.minimum(np.arange(count) * self.campaigns // self.intervals, self.campaigns - 1)
        return steady + campaign * whole_intervals(self.campaign_gap_days, self.interval_minutes) * step.to_numpy()


# The parameter-identification paper's setting: 1,499 samples, with both sides of every transformer metered.
MV_PAPER = FeederSpec(days=1499 / 96, primary_meters=True)

MV_FEEDER = FeederSpec(transformers=44, unmetered=4, days=28, future_days=7)

MV_SEASONS = FeederSpec(days=365, future_days=28, interval_minutes=60, start=date(2025, 1, 1), tap_changes=3)

MV_DEMO = FeederSpec(transformers=10, days=10, future_days=2, tap_changes=1, wrong_conductors_matter=True)
