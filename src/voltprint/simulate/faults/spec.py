"""Which faults to plant."""

from dataclasses import dataclass, fields
from typing import Self

from voltprint.simulate.checks import CheckedSpec, Count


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
