"""Turn readings into the fluctuations that are compared between channels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from voltprint.model.readings import Readings
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, median, tally
from voltprint.numerics.common_mode import SAMPLE, whiten, winsorised_common_mode
from voltprint.topology.settings import SETTINGS, Settings

DITHER = 5e-5
MOST_OUTAGES = 64
ALL = slice(None)


@dataclass(frozen=True)
class Signals:
    """Whitened series, one row a channel, that are zero wherever a channel has no reading."""

    times: pd.DatetimeIndex
    voltage: Floats
    """Fluctuation relative to the channel's own level, so a meter's gain drops out."""
    seen: Bools
    common: Floats
    """The mean fluctuation over all channels, with the wildest reined in."""
    power: Floats
    """Active and reactive power under the same filter, of shape (0 to 2, channels, times)."""
    peak_kw: Floats | None
    """Each channel's mean load in the grid's busiest hours."""
    outage_steps: Ints
    """When two or more meters lost supply together, and others did not."""
    outages: Ints
    """For each channel and each of those, -1 if it was off, 1 if it was on, and 0 if that is not known."""

    def take(self, rows: Ints, within: Bools | None = None) -> "Signals":
        """Some channels, each only `within` some times."""
        voltage, seen, power = self.voltage[rows], self.seen[rows], self.power[:, rows]
        outages, peak_kw = self.outages[rows], None if self.peak_kw is None else self.peak_kw[rows]
        if within is not None:
            seen = seen & within
            voltage, power = centred(voltage, seen), centred(power, seen)
            outages = outages * within[:, self.outage_steps]
        return replace(self, voltage=voltage, seen=seen, power=power, peak_kw=peak_kw, outages=outages)

    def dithered(self) -> "Signals":
        """With a trace of noise, so that channels which read exactly alike are not compared by rounding errors."""
        noise = np.random.default_rng(0).random(self.voltage.shape, np.float32) - np.float32(0.5)
        return replace(self, voltage=self.voltage + DITHER * noise * self.seen)


def prepare(readings: Readings, settings: Settings = SETTINGS) -> Signals:
    """Turn readings into the fluctuations that are compared between channels.

        x(t) = w(t) · (v(t) - a · v(t - 1) - daily shape - drift)

    Here v is a channel's voltage over its own mean, so that its meter's gain drops out, and a is ``memory``. The
    weight w is lower at busy moments. Power goes through the same filter, and keeps its unit.

    Args:
        readings: Voltages in volts, and any power in kW and kvar. A gap is NaN.
        settings: The method's constants.
    """
    seen = readings.voltage > 0
    volts = np.where(seen, readings.voltage, np.float32(0))
    level = volts / (volts.sum(axis=1) / np.maximum(seen.sum(axis=1), 1) + TINY).astype(np.float32)[:, None] - 1
    seen &= np.abs(level) < 0.4
    seen = seen[:, 1:] & seen[:, :-1]
    used = ALL if seen.any(axis=0).all() else np.flatnonzero(seen.any(axis=0))
    seen, times = seen[:, used], readings.times[1:][used]
    count = seen.sum(axis=0, dtype=np.float32)

    def filtered(series: Floats) -> Floats:
        return whitened(series, seen, times, settings, used)

    voltage = filtered(level)
    common = winsorised_common_mode(voltage, seen)
    # A tap change or a new PV system shifts the level for good, which would link all that shifted with it.
    local = (voltage - common) * seen
    drift, share = (
        uniform_filter1d(x, settings.drift_readings, mode="constant") for x in (local, seen.astype(np.float32))
    )
    drift *= seen / np.maximum(share, np.float32(1e-3))
    voltage -= drift
    # Busy moments would otherwise outvote the rest, and they are when unrelated homes act alike.
    local = (local - drift) ** 2
    spread = 1 / (local.sum(axis=1) + TINY) @ local / count
    weight = (1 / np.sqrt(spread / (spread.mean() + TINY) + 0.2)).astype(np.float32)
    powers = [filtered(power) * weight for power in (readings.p_kw, readings.q_kvar) if power is not None]
    power = np.stack(powers) if powers else np.zeros((0, *seen.shape), np.float32)
    at, outages = _outages(readings)
    steps = np.minimum(times.searchsorted(readings.times[at]), len(times) - 1)
    return Signals(times, voltage * weight, seen, common * weight, power, _peak_kw(readings.p_kw), steps, outages)


def whitened(
    series: Floats, seen: Bools, times: pd.DatetimeIndex, settings: Settings, used: Ints | slice = ALL
) -> Floats:
    """s(t) - a s(t - 1) at the `used` steps, which end at `times`, less its daily shape; zero where not `seen`."""
    change = whiten(series, settings.memory)[:, used]
    return _without_daily_shape(change, seen & ~np.isnan(change), _time_of_day(times))


def _peak_kw(power: Floats | None) -> Floats | None:
    if power is None:
        return None
    busiest = np.argsort(np.nansum(power[:: len(power) // SAMPLE + 1], axis=0))[-(power.shape[1] // 30 + 1) :]
    return np.maximum(np.nan_to_num(median(power[:, busiest], 1)), 0)


def _outages(readings: Readings) -> tuple[Ints, Ints]:
    """The step at which each began, and each channel's state. Several that hit much the same meters count once.

    A cut within one interval is left out, since a meter that takes snapshots may miss it and seem to stay on.
    """
    off, steps, states = readings.outage, [], list[Ints]()
    if off is not None and off.any():
        around = np.pad(off, ((0, 0), (1, 1)))
        begins = off & ~around[:, :-2] & around[:, 2:]
        for step in np.argsort(-tally(begins, 0), kind="stable")[:MOST_OUTAGES]:
            then = slice(step, step + 2)
            dark, lit = off[:, then].any(axis=1), (readings.voltage[:, then] > 0).all(axis=1)
            repeats = any(np.sum(dark & (state < 0)) > 0.7 * np.sum(dark | (state < 0)) for state in states)
            if len(set(readings.meter[begins[:, step]])) > 1 and lit.any() and not repeats:
                steps.append(step)
                states.append(np.subtract(lit, dark, dtype=np.int8))
    return np.array(steps, int), np.array(states, np.int8).reshape(len(steps), len(readings.meter)).T


def centred(series: Floats, seen: Bools) -> Floats:
    """Each row less its mean where it is `seen`, and zero elsewhere. A move shifts a channel's level too."""
    count = np.maximum(seen.sum(axis=-1, keepdims=True), 1, dtype=np.float32)
    return (series - np.sum(series * seen, axis=-1, keepdims=True) / count) * seen


def _time_of_day(times: pd.DatetimeIndex) -> Floats:
    """Each time's slot in the day, one-hot; one slot for all if the record is too short to show a daily shape."""
    slot = np.unique(times.hour * 60 + times.minute, return_inverse=True)[1]
    slot = slot if len(slot) >= 5 * (slot.max(initial=0) + 1) else np.zeros_like(slot)
    return np.eye(slot.max(initial=0) + 1, dtype=np.float32)[slot]


def _without_daily_shape(series: Floats, seen: Bools, slots: Floats) -> Floats:
    """Timers and habits make homes act alike at the same hour, whatever they are connected to."""
    series = np.where(seen, series, np.float32(0))
    total, count = series @ slots, seen.astype(np.float32) @ slots
    mean = total.sum(axis=1, keepdims=True) / np.maximum(count.sum(axis=1, keepdims=True), 1)
    series -= np.where(count >= 4, total / np.maximum(count, 1), mean) @ slots.T
    series *= seen
    return series
