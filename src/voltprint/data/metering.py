"""Between each meter's own channels and volts, and the balanced line-to-line values that a feeder model uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Bools, Floats, Texts, median
from voltprint.data.errors import InputError
from voltprint.data.feeder import Feeder, Measurements
from voltprint.data.readings import CHANNELS, LINE_CHANNELS, Readings

NEAR_NOMINAL = 0.2
MOST_LOADING = 10


@dataclass(frozen=True)
class Metering:
    """How each meter reports its voltage, in the rows of ``Measurements``."""

    meter: Texts
    scale: Floats
    """The usual reading on each of ``CHANNELS`` over the line-to-line voltage; NaN for a channel with no voltage.

    One of ``LINE_CHANNELS`` has the place of its first terminal.
    """

    @property
    def factor(self) -> Floats:
        """One for a meter that reads line to line, 1/√3 for line to neutral, and NaN if it has given no voltage."""
        return np.where(np.isnan(self.scale[:, 0]), self.scale[:, 1:].mean(axis=1), self.scale[:, 0])

    @property
    def between_terminals(self) -> Bools:
        """Whether each meter has three voltages, and they are line to line."""
        return np.isnan(self.scale[:, 0]) & np.isclose(self.factor, 1)

    def or_else(self, earlier: "Metering") -> "Metering":
        """This, with the earlier scales for meters that have given no voltage since."""
        return Metering(self.meter, np.where(np.isnan(self.factor)[:, None], earlier.scale, self.scale))


def measure(feeder: Feeder, meters: Texts, readings: Readings, name: str) -> tuple[Measurements, Metering]:
    """The meters' readings as three-phase values, at the times that have any."""
    nominal, kva = feeder.meter_nominal_v, feeder.meter_kva
    voltage = np.full((len(meters), len(readings.times)), np.nan)
    power, scale = np.stack([voltage, voltage]), np.full((len(meters), len(CHANNELS)), np.nan)
    for row in np.flatnonzero(np.isin(meters, readings.meter)):
        place = f"{name}: meter {meters[row]!r}"
        between = bool(np.isin(readings.channel[readings.meter == meters[row]], LINE_CHANNELS).any())
        volts, *powers = _by_channel(readings, meters[row], ("", *LINE_CHANNELS) if between else CHANNELS, place)
        voltage[row], scale[row] = _line_to_line(volts, nominal[row], between, place)
        power[:, row] = [1e3 * np.where(np.isnan(own[0]), own[1:].sum(axis=0), own[0]) for own in powers]
        if (usual := median(np.abs(power[0, row]), 0) / 1e3) > MOST_LOADING * kva[row]:
            raise InputError(f"{place} usually reads p_kw {usual:,.0f} on {kva[row]:,.0f} kVA; give power in kW, not W")
    used = ~(np.isnan(voltage).all(axis=0) & np.isnan(power).all(axis=(0, 1)))
    return Measurements(readings.times, meters, voltage, power).at(used), Metering(meters, scale)


def _by_channel(readings: Readings, meter: str, channels: Sequence[str], place: str) -> Floats:
    """One meter's voltage, P and Q: (3, channels, times)."""
    values = np.full((3, len(channels), len(readings.times)), np.nan)
    for row in np.flatnonzero(readings.meter == meter):
        for kind, quantity in enumerate((readings.voltage, readings.p_kw, readings.q_kvar)):
            if quantity is not None:
                values[kind, channels.index(readings.channel[row])] = quantity[row]
    for column, has in zip(("voltage", "p_kw", "q_kvar"), ~np.isnan(values).all(axis=2), strict=True):
        if has[1:].any() and not has[1:].all() and not has[0]:
            raise InputError(
                f"{place} has no {column} on {channels[1 + has[1:].argmin()]}; "
                "give all three channels, or three-phase values with a blank channel"
            )
    return values


def _line_to_line(volts: Floats, nominal: float, between: bool, place: str) -> tuple[Floats, Floats]:
    """A meter's voltage from its channels, and its row of ``Metering.scale``."""
    phases = volts[1:].mean(axis=0)
    own, channels = (phases, slice(1, None)) if (phases > 0).any() else (volts[0], slice(1))
    scale = np.full(len(CHANNELS), np.nan)
    if not (live := own > 0).any():
        return own, scale
    usual = np.median(own[live])
    for factor in (1,) if between else (1, 3**-0.5):
        if abs(usual / (factor * nominal) - 1) < NEAR_NOMINAL:
            balance = np.median(volts[channels, live] / own[live], axis=1)
            scale[channels] = factor * balance / balance.mean()
            return own / factor, scale
    to_neutral = "" if between else f", or {nominal / 3**0.5:,.0f} V to neutral"
    raise InputError(
        f"{place} usually reads {usual:,.5g} V, but the nameplate gives {nominal:,.0f} V line to line{to_neutral}; "
        "check its role, and that it is in volts with any VT ratio applied"
    )
