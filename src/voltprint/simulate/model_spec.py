"""What to simulate on a utility's own model."""

from dataclasses import dataclass
from datetime import date

from voltprint.simulate.draws import START
from voltprint.simulate.spec import CheckedSpec, Count, TownSpec


@dataclass(frozen=True, kw_only=True)
class ModelSpec(CheckedSpec):
    """The load and meters on a model, and the errors to plant in a copy of it. Vary one with `dataclasses.replace`.

    A share lies between 0 and 1, and is met to the nearest whole number. Scatter is the standard deviation of a
    logarithm.

    Attributes:
        start: The first day.
        days: The length of the record.
        interval_minutes: The time between readings, which must be a multiple of 5.
        load_factor: Each load's mean power over its booked power. A generator peaks at its booked power.
        source_wander_percent: The standard deviation of the sources' voltage, which they all share.
        tap_steps_per_day: How often a tap above the sources moves, by 1.25%.
        reporting_share: Loads whose meter reports.
        reports_power: Whether meters give P and Q.
        snapshot_share: Meters that give the voltage at the interval's end, and not its mean.
        gain_error_percent: The standard deviation of each channel's constant gain error.
        noise_v: The standard deviation of the noise in each voltage reading.
        resolution_v: The step to which voltages are rounded, or 0 for no rounding.
        gap_share: The readings that are lost. They are lost in runs.
        wrong_phase_share: Single-phase services and lone pole transformers on three-phase lines that are booked to
            another phase.
        wrong_laterals: Single-phase laterals with several transformers that are booked to another phase as a whole.
        wrong_transformer_share: Services that are booked to the nearest pole of another transformer of their kind.
        moved_open_points: Open switches that are booked closed, while a closed one on the same loop is booked open.
        wrong_tap_share: Customers' transformers whose tap is booked one step off.
        wrong_rating_share: Customers' transformers that are booked one standard size off.
        wrong_conductor_share: Lines that are booked with another conductor from the library, within a factor of 3 in
            impedance.
        length_scatter_percent: The scatter of the booked lengths.
        impedance_scatter_percent: The scatter of the booked R and X of transformers, and of lines with no length.
    """

    # The record and the load
    start: date = START
    days: float = 7.0
    interval_minutes: int = 15
    load_factor: float = 0.3
    source_wander_percent: float = 0.5
    tap_steps_per_day: float = 2.0

    # Meters
    reporting_share: float = 1.0
    reports_power: bool = True
    snapshot_share: float = TownSpec.snapshot_share
    gain_error_percent: float = TownSpec.gain_error_percent
    noise_v: float = TownSpec.noise_v
    resolution_v: float = TownSpec.resolution_v
    gap_share: float = TownSpec.gap_share

    # Errors in the books
    wrong_phase_share: float = 0.0
    wrong_laterals: Count = 0
    wrong_transformer_share: float = 0.0
    moved_open_points: Count = 0
    wrong_tap_share: float = 0.0
    wrong_rating_share: float = 0.0
    wrong_conductor_share: float = 0.0
    length_scatter_percent: float = 0.0
    impedance_scatter_percent: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("reporting_share", self.reporting_share > 0, "above 0")
        self.as_town()

    def as_town(self) -> TownSpec:
        """A town with this record and these meters, whose homes have neither PV nor cars."""
        shared = "start days interval_minutes reports_power snapshot_share gain_error_percent noise_v resolution_v"
        own = {name: getattr(self, name) for name in shared.split()}
        return TownSpec(pv_share=0, ev_share=0, gap_share=self.gap_share, **own)


MISBOOKED = ModelSpec(
    wrong_phase_share=0.08,
    wrong_laterals=1,
    wrong_transformer_share=0.03,
    moved_open_points=1,
    wrong_tap_share=0.25,
    wrong_rating_share=0.15,
    length_scatter_percent=15,
    impedance_scatter_percent=10,
)
"""Errors of each kind but wrong conductors. It needs a model with a lateral and a tie, such as the example."""
