"""``predicted.parquet``: voltages in each meter's own channels, convention and timestamps."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Floats, Ints
from voltprint.data.metering import Metering
from voltprint.data.readings import CHANNELS, LINE_CHANNELS
from voltprint.data.samples import Samples


def voltage_table(metering: Metering, times: pd.DatetimeIndex, voltage_v: Floats, samples: Samples) -> pd.DataFrame:
    """A row for each head and primary channel and time. A meter that never gave a voltage gets it line to line."""
    scale = metering.scale.copy()
    scale[np.isnan(metering.factor), 0] = 1
    grid, parts = times.as_unit("us").asi8, []
    between = metering.between_terminals
    if not any(channel in samples.channel_names for channel in LINE_CHANNELS):
        # Some meters call their line-to-line voltages L1, L2 and L3.
        between &= ~np.isin(metering.meter, samples.meter[np.isin(samples.channel, CHANNELS[1:])])
    for row in 1 + np.flatnonzero(metering.meter[1:] != ""):
        stamps = samples.times(_own_stamps(grid, samples, metering.meter[row]))
        names = ("", *LINE_CHANNELS) if between[row] else CHANNELS
        for channel in np.flatnonzero(~np.isnan(scale[row])):
            key = {"timestamp": stamps, "meter": metering.meter[row], "channel": names[channel]}
            parts.append(pd.DataFrame({**key, "voltage": voltage_v[row] * scale[row, channel]}))
    table = pd.concat(parts, ignore_index=True)
    return table if (table.channel != "").any() else table.drop(columns="channel")


def _own_stamps(grid: Ints, samples: Samples, meter: str) -> Ints:
    """The grid's times, each replaced by the meter's own stamp where its reading was moved there."""
    own = samples.instants[np.unique(samples.instant_of[(samples.meter == meter)[samples.channel_of]])]
    nearest = np.searchsorted((grid[1:] + grid[:-1]) // 2, own, "right")
    distance = np.abs(own - grid[nearest])
    moved = (2 * distance <= np.diff(grid).min(initial=np.iinfo(np.int64).max)) & ~np.isin(grid, own)[nearest]
    stamps = grid.copy()
    stamps[nearest[moved]] = own[moved]
    return stamps
