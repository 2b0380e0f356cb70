"""Which channels each meter has: to neutral, between terminals, or a single one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Texts
from voltprint.data.readings import CHANNELS, LINE_CHANNELS
from voltprint.data.samples import Samples
from voltprint.data.wording import counted
from voltprint.io.layouts.rows import having, merge, per_meter, relabel


def one_kind_of_channel(samples: Samples, notes: list[str]) -> Samples:
    """Each meter on its channels to neutral or, if its only voltages are between terminals, on those.

    A terminal's power goes with the line channel that starts there. A meter's only line channel becomes blank.
    """
    line = np.isin(samples.channel, LINE_CHANNELS)
    if not line.any():
        return samples
    terminal, voltage = ~line & (samples.channel != ""), _voltage(samples)
    volts = having(samples, voltage > 0)
    to_neutral, between, terminals = (per_meter(samples, own) for own in (terminal & volts, line & volts, terminal))
    by_terminal = (to_neutral > 0) | ((between == 0) & (terminals > 0))
    lone = ~by_terminal & (per_meter(samples, line & _live(samples)) == 1)
    if meters := len(set(samples.meter[by_terminal & line & volts])):
        notes.append(f"Did not use the line-to-line voltages of {counted(meters, 'meter')} with voltages to neutral.")
    if meters := len(set(samples.meter[lone])):
        notes.append(f"Took {counted(meters, 'meter')} with only one line-to-line voltage as single-phase.")
    other = np.where(by_terminal, line, terminal)
    if not (other | lone).any():
        return samples
    swapped = dict(zip((*CHANNELS[1:], *LINE_CHANNELS), (*LINE_CHANNELS, *CHANNELS[1:]), strict=True))
    channel = np.array([swapped.get(own, own) for own in samples.channel], object)
    channel = np.where(lone & line, "", np.where(other & ~lone, channel, samples.channel))
    voltage = np.where(other[samples.channel_of], np.nan, voltage)
    samples = replace(samples, values=samples.values | {"voltage": voltage})
    keep = ~(other | lone) | _live(samples)
    return merge(relabel(samples.take(keep), channel[keep]))


def _voltage(samples: Samples) -> Floats:
    return samples.values.get("voltage", np.full(len(samples.channel_of), np.nan, np.float32))


def _live(samples: Samples) -> Bools:
    """For each channel, whether it has a reading other than zero."""
    sizes = [values for name, values in samples.values.items() if name not in ("power_factor", "angle")]
    return having(samples, np.any([np.abs(values) > 0 for values in sizes or samples.values.values()], axis=0))


def single_phase(samples: Samples, meters: Texts, notes: list[str]) -> Samples:
    """Of the ``meters``, those with readings on at most one phase get a blank channel, and lose the others."""
    phased = (samples.channel != "") & pd.Index(samples.meter).isin(meters)
    if not phased.any():
        return samples
    live = phased & _live(samples)
    single = phased & (per_meter(samples, live) <= 1)
    voltage = _voltage(samples)
    volts = having(samples, voltage > 0)
    whole = samples.channel == ""

    # A meter that is silent throughout keeps one channel, so that it is reported.
    first = phased & np.append(True, (samples.meter[1:] != samples.meter[:-1]) | whole[:-1])
    keep = ~single | live | (first & (per_meter(samples, live | (whole & volts)) == 0))
    spare = whole & (per_meter(samples, live & volts) > 0) & having(samples, ~np.isnan(voltage))
    if spare.any():
        voltage = np.where(spare[samples.channel_of], np.nan, voltage)
        samples = replace(samples, values=samples.values | {"voltage": voltage})
        if (spare & volts).any():
            count = counted(int((spare & volts).sum()), "meter")
            notes.append(f"Did not use the overall voltage of {count} with a voltage for each phase.")
    if (lone := single & live).any():
        notes.append(f"Took {counted(int(lone.sum()), 'meter')} with readings on only one phase as single-phase.")
    samples = samples.take(keep)
    samples = relabel(samples, np.where(single[keep], "", samples.channel))
    return merge(samples) if whole.any() else samples
