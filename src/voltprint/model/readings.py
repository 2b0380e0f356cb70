"""Meter readings: as they were stamped, and at evenly spaced times."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from voltprint.numerics.arrays import Bools, Floats, Ints, Texts

CHANNELS = ("", "L1", "L2", "L3")
LINE_CHANNELS = ("L1-L2", "L2-L3", "L3-L1")
"""Voltages between two terminals. On a meter with all three, each carries the power of its first terminal."""


@dataclass(frozen=True)
class Samples:
    """A long table in which each row points at its channel and its instant, so that no id is held twice."""

    name: str
    """What to call the readings in a message."""
    meter: Texts
    """The meter of each distinct channel, sorted by meter and channel."""
    channel: Texts
    instants: Ints
    """The distinct timestamps in order, as microseconds since 1970: in UTC if there is a ``zone``."""
    zone: tzinfo | None
    channel_of: Ints
    """For each row, an index into ``meter`` and ``channel``."""
    instant_of: Ints
    """For each row, an index into ``instants``."""
    values: dict[str, Floats]
    """For each quantity, one value a row. Once read, these are ``voltage`` (V), ``p_kw`` and ``q_kvar``."""
    channel_names: Mapping[str, str] = field(default_factory=dict)
    """How the user writes L1, L2 and L3. Empty where the sources have no channels, or differ."""

    def times(self, microseconds: Ints) -> pd.DatetimeIndex:
        """Instants in microseconds since 1970, as times in the readings' own zone."""
        times = pd.DatetimeIndex(np.asarray(microseconds).astype("datetime64[us]"))
        return times if self.zone is None else times.tz_localize("UTC").tz_convert(self.zone)

    def take(self, channels: Bools) -> "Samples":
        """The chosen channels' rows."""
        rows = channels[self.channel_of]
        used = np.bincount(self.instant_of[rows], minlength=len(self.instants)) > 0
        return replace(
            self,
            meter=self.meter[channels],
            channel=self.channel[channels],
            instants=self.instants[used],
            channel_of=(np.cumsum(channels) - 1)[self.channel_of[rows]],
            instant_of=(np.cumsum(used) - 1)[self.instant_of[rows]],
            values={quantity: values[rows] for quantity, values in self.values.items()},
        )

    def describe(self, row: int) -> str:
        """Name a row by its meter and time, so that a user can find it."""
        return f"meter {self.meter[self.channel_of[row]]!r} at {self.times(self.instants[self.instant_of[[row]]])[0]}"


@dataclass(frozen=True)
class Readings:
    """One row for each channel, sorted by meter and channel, and one column for each time."""

    times: pd.DatetimeIndex
    """In the input's zone or without one. Evenly spaced, but for a silence that is cut to one blank time."""
    meter: Texts
    """Each channel's meter id."""
    channel: Texts
    """One of ``CHANNELS`` or ``LINE_CHANNELS``: blank on a single-phase meter."""
    voltage: Floats
    """Volts, as float32 of shape (channels, times). A missing reading is NaN."""
    p_kw: Floats | None = None
    """Active power, consumption positive, shaped like ``voltage``."""
    q_kvar: Floats | None = None
    """Reactive power, consumption positive, shaped like ``voltage``."""
    outage: Bools | None = None
    """The readings that showed a power cut, shaped like ``voltage``. None until cleaning has run."""
    line_to_line: Bools | None = None
    """Whether each channel reads between two phases, on a network where others read to neutral. Set by cleaning."""
    rough_kw: Floats | None = None
    """The heads' power that cleaning left out of ``p_kw``, as its scale is known only roughly. NaN elsewhere."""

    @property
    def pattern_kw(self) -> Floats | None:
        """Active power for a use that needs its course in time, but not its exact scale."""
        if self.p_kw is None or self.rough_kw is None:
            return self.p_kw
        return np.where(np.isnan(self.p_kw), self.rough_kw, self.p_kw)

    @property
    def keys(self) -> pd.DataFrame:
        """Each row's ``meter`` and ``channel``."""
        return pd.DataFrame({"meter": self.meter, "channel": self.channel}, dtype=str)

    def take(self, rows: Ints | Bools) -> "Readings":
        """The chosen channels, at the same times."""
        arrays = {name: own[rows] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)
