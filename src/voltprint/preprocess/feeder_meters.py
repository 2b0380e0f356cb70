"""The meters of an MV feeder: where each is, its readings as three-phase values, and whether they are enough."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voltprint.model.network import Feeder, Measurements
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import CHANNELS, LINE_CHANNELS, Readings, Samples
from voltprint.model.records import Records
from voltprint.numerics.arrays import Bools, Floats, Texts, median
from voltprint.preprocess.cleaning import OVERLOAD

NEAR_NOMINAL = 0.2
"""How far a meter's usual voltage may be from the nameplate's, as a share of it."""
FEWEST_TIMES = 24
"""The fewest times, each with two voltages and a load, that can be calibrated on."""
COMMANDS = {
    "identify": "There are voltages to compare.",
    "reconstruct": "It gives feeders, and with the customers' power also impedances and losses.",
    "calibrate": "Transformers' meters have voltage and power. It also needs the network.",
    "predict": "The source has a voltage and transformers have power. It also needs a calibration.",
}
"""What is said of each command where nothing stands in its way."""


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


def place_meters(feeder: Feeder, records: Records) -> Texts:
    """The meter for each row of ``Measurements``, blank where there is none. Customers are passed over."""
    number = {name: position for position, name in enumerate(feeder.name[feeder.lines :])}
    first_row = {"head": feeder.heads.start, "primary": feeder.primaries.start}
    meters = np.full(feeder.primaries.stop, "", object)
    listed = records.table[records.table.role != "customer"][["meter", "role", "transformer"]].drop_duplicates()
    for meter, role, transformer in listed.itertuples(index=False):
        place = f"{records.name}: {role} meter {meter!r}"
        if role != "source" and transformer not in number:
            cause = f"is on transformer {transformer!r}, which is not in the network ({examples(number)})"
            raise InputError(f"{place} {cause if transformer else 'has no transformer'}", ErrorCode.NO_MATCH)
        row = 0 if role == "source" else first_row[role] + number[transformer]
        if meter in meters and meters[row] != meter:
            raise InputError(f"{place} is listed on two transformers", ErrorCode.CONTRADICTION)
        if meters[row] not in ("", meter):
            where = f"transformer {transformer!r}" if row else "the feeder"
            raise InputError(
                f"{place} is the second on {where}, after {meters[row]!r}; keep one", ErrorCode.CONTRADICTION
            )
        meters[row] = meter
    if (meters[1:] == "").all():
        raise InputError(f"{records.name}: no meter has the role 'head' or 'primary'", ErrorCode.NOT_ENOUGH_DATA)
    return meters


def measure(feeder: Feeder, meters: Texts, readings: Readings, name: str) -> tuple[Measurements, Metering]:
    """Turn each meter's channels into one line-to-line voltage and one three-phase power.

    The voltage is the mean of the three channels, times √3 if the nameplate shows that they are read to neutral. The
    power is their sum.

    Args:
        feeder: The network, for its nameplates.
        meters: From ``place_meters``.
        readings: Cleaned readings, in volts, kW and kvar.
        name: What to call the readings in a message.

    Returns:
        The measurements at the times that have any, in volts, watts and vars; and how each meter reports its voltage.

    Raises:
        InputError: A meter lacks one of its three channels, or its usual voltage or power does not fit the nameplate.
    """
    nominal, kva = feeder.meter_nominal_v, feeder.meter_kva
    voltage = np.full((len(meters), len(readings.times)), np.nan)
    power, scale = np.stack([voltage, voltage]), np.full((len(meters), len(CHANNELS)), np.nan)
    for row in np.flatnonzero(np.isin(meters, readings.meter)):
        place = f"{name}: meter {meters[row]!r}"
        between = bool(np.isin(readings.channel[readings.meter == meters[row]], LINE_CHANNELS).any())
        volts, *powers = _by_channel(readings, meters[row], ("", *LINE_CHANNELS) if between else CHANNELS, place)
        voltage[row], scale[row] = _line_to_line(volts, nominal[row], between, place)
        power[:, row] = [1e3 * np.where(np.isnan(own[0]), own[1:].sum(axis=0), own[0]) for own in powers]
        if (usual := median(np.abs(power[0, row]), 0) / 1e3) > OVERLOAD * kva[row]:
            raise InputError(
                f"{place} usually reads p_kw {usual:,.0f} on {kva[row]:,.0f} kVA; give power in kW, not W",
                ErrorCode.BAD_VALUE,
            )
    used = ~(np.isnan(voltage).all(axis=0) & np.isnan(power).all(axis=(0, 1)))
    return Measurements(readings.times, meters, voltage, power).at(used), Metering(meters, scale)


def check_for_calibration(measurements: Measurements, name: str, notes: list[Note]) -> None:
    """Refuse readings that show no voltage drop under a known load, and note what is missing."""
    live = measurements.voltage_v > 0
    loaded = _check_power(measurements, name, notes)
    if live.any(axis=1).sum() < 2:
        raise InputError(
            f"{name}: calibration needs the voltage of at least two source, head or primary meters",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    if (count := int((loaded & (live.sum(axis=0) > 1)).sum())) < FEWEST_TIMES:
        raise InputError(
            f"{name}: has two voltages and a transformer's power together at {counted(count, 'time')}; "
            f"calibration needs at least {FEWEST_TIMES}",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    _note(measurements, live.sum(axis=1) == 0, "voltage", notes)
    if not live[0].any():
        notes.append(
            Note(
                "The source has no voltage readings, so the fit cannot find the impedance of the lines that feed every "
                "meter, or a tap error that all transformers share.",
                NoteCode.WEAK_EVIDENCE,
            )
        )


def check_for_prediction(measurements: Measurements, name: str, notes: list[Note]) -> None:
    """Refuse readings without the source's voltage or the loads."""
    if not (measurements.voltage_v[0] > 0).any():
        raise InputError(
            f"{name}: has no voltage for the source meter {measurements.meter[0]!r}, which predict needs",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    _check_power(measurements, name, notes)


def feeder_obstacles(samples: Samples, records: Records) -> dict[str, str]:
    """Why ``calibrate`` or ``predict`` cannot run, for each that cannot."""

    def having(quantity: str, *roles: str) -> set[str]:
        if quantity not in samples.values:
            return set()
        rows = np.flatnonzero(np.bincount(samples.channel_of, ~np.isnan(samples.values[quantity])))
        return {*samples.meter[rows]} & {*records.table.meter[records.table.role.isin(roles)]}

    if not having("p_kw", "head", "primary") & having("q_kvar", "head", "primary"):
        lack = "It needs active and reactive power from meters that the records give the role head or primary."
        return {"calibrate": lack, "predict": lack}
    obstacles = {}
    if len(having("voltage", "source", "head", "primary")) < 2:
        obstacles["calibrate"] = "It needs the voltage of at least two source, head or primary meters."
    if not having("voltage", "source"):
        obstacles["predict"] = "It needs the voltage of a meter with the role source."
    return obstacles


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
                "give all three channels, or three-phase values with a blank channel",
                ErrorCode.NOT_ENOUGH_DATA,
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
        "check its role, and that it is in volts with any VT ratio applied",
        ErrorCode.BAD_VALUE,
    )


def _check_power(measurements: Measurements, name: str, notes: list[Note]) -> Bools:
    """The times at which some transformer's load is known."""
    known = ~np.isnan(measurements.power_va)
    for column, own in zip(("p_kw", "q_kvar"), known, strict=True):
        if not own[1:].any():
            raise InputError(
                f"{name}: no head or primary meter has {column}; both p_kw and q_kvar are needed",
                ErrorCode.NOT_ENOUGH_DATA,
            )
    _note(measurements, known.sum(axis=2).min(axis=0) == 0, "p_kw or no q_kvar", notes)
    return (known[0, 1:] & known[1, 1:]).sum(axis=0) > 0


def _note(measurements: Measurements, lacking: Bools, what: str, notes: list[Note]) -> None:
    if names := [meter for meter in measurements.meter[lacking] if meter]:
        notes.append(
            Note(f"Found no {what} for {counted(len(names), 'meter')}: {examples(names)}.", NoteCode.WEAK_EVIDENCE)
        )
