"""The meters of an MV feeder: where each is, its readings as three-phase values, and whether they are enough."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.model.feeders import HIGHEST_LV_V, mv_loads
from voltprint.model.network import Feeder, Measurements, Network, elements
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import CHANNELS, LINE_CHANNELS, Readings, Samples
from voltprint.model.records import Records
from voltprint.numerics.arrays import TINY, Bools, Floats, Texts, median, unit
from voltprint.numerics.common_mode import clipped_steps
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
    counts_source: bool = True
    """Whether the source meter's power is this feeder's. If not, it only gives the busbar's voltage."""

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
        return replace(self, scale=np.where(np.isnan(self.factor)[:, None], earlier.scale, self.scale))


def place_meters(feeder: Feeder, records: Records, source: str) -> Texts:
    """The meter for each row of ``Measurements``, blank where there is none. Those of other feeders are passed over."""
    number = {name: position for position, name in enumerate(feeder.name[feeder.lines :])}
    first_row = {"head": feeder.heads.start, "primary": feeder.primaries.start}
    meters = np.array([source] + [""] * (feeder.primaries.stop - 1), object)
    listed = records.table[records.table.role.isin(first_row) & records.table.transformer.isin(number)]
    for meter, role, transformer in listed[["meter", "role", "transformer"]].drop_duplicates().itertuples(index=False):
        row = first_row[role] + number[transformer]
        if meters[row]:
            cause = f"is the second on transformer {transformer!r}, besides {meters[row]!r}; keep one"
            raise InputError(f"{records.name}: {role} meter {meter!r} {cause}", ErrorCode.CONTRADICTION)
        meters[row] = meter
    return meters


def check_places(records: Records, transformers: Collection[str]) -> None:
    """Refuse records with no head or primary meter, or with one that is not on exactly one of these transformers."""
    listed = records.table[records.table.role.isin(["head", "primary"])]
    listed = listed[["meter", "role", "transformer"]].drop_duplicates()
    if listed.empty:
        raise InputError(f"{records.name}: no meter has the role 'head' or 'primary'", ErrorCode.NOT_ENOUGH_DATA)
    for (meter, role, transformer), again in zip(listed.to_numpy(), listed.meter.duplicated(), strict=True):
        place = f"{records.name}: {role} meter {meter!r}"
        if transformer not in transformers:
            cause = f"is on transformer {transformer!r}, which is not in the network ({examples(transformers)})"
            raise InputError(f"{place} {cause if transformer else 'has no transformer'}", ErrorCode.NO_MATCH)
        if again:
            raise InputError(f"{place} is listed on two transformers", ErrorCode.CONTRADICTION)


def with_mv_customers(network: Network, records: Records) -> tuple[Network, Records]:
    """Give each customer's meter on the MV network a load there, and make it that load's head.

    A meter is on the load that its record names, or that has its id. Failing that, a meter with a ``bus`` is on the one
    load of that bus, or else on a new one.
    """
    loads, buses = mv_loads(network), network.buses[network.buses.nominal_v > HIGHEST_LV_V]
    rows, taken = records.rows, dict[str, int]()
    own = rows[
        (rows.role == "customer") & (rows.load.isin(loads.id) | rows.meter.isin(loads.id) | rows.bus.isin(buses.id))
    ]
    for one in own.drop_duplicates("meter").itertuples():
        at_bus = buses.index[buses.id == one.bus]
        named = loads.index[loads.id == (one.load or one.meter)].difference(list(taken.values()))
        beside = loads.index[loads.bus.isin(at_bus)].difference(list(taken.values()))
        if len(named) or len(beside) == 1:
            taken[one.meter] = (named if len(named) else beside)[0]
        elif len(at_bus):
            taken[one.meter] = len(network.loads)
            added = elements("loads", {"id": [one.meter], "bus": at_bus[0]})
            network = replace(network, loads=pd.concat([network.loads, added], ignore_index=True))
    # What a metered customer draws is read, so its booked load, which may be zero, must not limit it.
    unknown = network.loads.copy()
    unknown.loc[list(taken.values()), ["p_w", "q_var"]] = np.nan
    network, name = replace(network, loads=unknown), rows.meter.map(taken).map(mv_loads(network).name)
    rows = rows.assign(role=rows.role.mask(name.notna(), "head"), transformer=name.fillna(rows.transformer).astype(str))
    return network, replace(records, rows=rows)


def by_source_meter(feeders: Sequence[Feeder], records: Records, readings: Readings) -> list[tuple[Feeder, str, bool]]:
    """Cut the feeders into the parts that each source meter counts.

    A meter's steps in power are regressed on those of the heads' total behind each outlet of each busbar. It counts
    the outlets whose slope is near one. Outlets that no meter counts keep the voltage of a meter on their busbar, which
    is the one recorded there, or else the one whose voltage is most like their heads'.

    Returns:
        Each part, its source meter or a blank, and whether that meter counts its power.
    """
    sources = records.rows[records.rows.role == "source"].drop_duplicates("meter")
    outlets = [(k, feeder.outlet == own) for k, feeder in enumerate(feeders) for own in np.unique(feeder.outlet)]
    heads = [place_meters(feeders[k], records, "")[1:][np.tile(own[feeders[k].lines :], 2)] for k, own in outlets]
    (load, load_v), (fed, fed_v) = (
        np.reshape([_steps(readings, own) for own in meters], (-1, 2, len(readings.times))).swapaxes(0, 1)
        for meters in (heads, [[meter] for meter in sources.meter])
    )
    busbar = np.array([k for k, _ in outlets])
    likeness = unit(fed_v) @ unit(np.array([load_v[busbar == k].sum(axis=0) for k in range(len(feeders))])).T
    recorded = np.array([sources.bus.isin(feeder.bus.values()) for feeder in feeders]).T
    slope = fed @ np.linalg.pinv(load)
    error = np.std(fed - slope @ load, axis=1)[:, None] * np.linalg.norm(np.linalg.pinv(load), axis=0)
    strength = np.abs(slope) * np.linalg.norm(load, axis=1)
    follows = np.array([unit(strength)[:, busbar == k].sum(axis=1) for k in range(len(feeders))]).T
    place = (4 * recorded + 2 * follows + likeness).argmax(axis=1) if len(sources) else np.zeros(0, int)
    # A wrong ratio or sign scales all of a meter's slopes alike.
    usual = np.abs(np.take_along_axis(slope, strength.argmax(axis=1)[:, None], axis=1)) + TINY
    possible = (place[:, None] == busbar) & ((np.abs(slope) + 3 * error > usual / 2) | ~load.any(axis=1))
    counting = np.where(
        possible.any(axis=0), np.vstack([possible * (1 + np.abs(slope) / usual), 0 * busbar]).argmax(axis=0), -1
    )
    parts = []
    for k, meter in sorted({*zip(busbar.tolist(), counting.tolist(), strict=True)}):
        kept = np.any(
            [own for (_, own), on in zip(outlets, (busbar == k) & (counting == meter), strict=True) if on], axis=0
        )
        beside = [sources.meter.iloc[meter]] if meter >= 0 else [*sources.meter[place == k], ""]
        if kept[feeders[k].lines :].any():
            parts.append((feeders[k].only(kept), beside[0], meter >= 0))
    return parts


def _steps(readings: Readings, meters: Sequence[str] | Texts) -> Floats:
    """The clipped steps of these meters' summed power and of their mean relative voltage: (2, times)."""
    own = readings.take(np.flatnonzero(np.isin(readings.meter, meters)))
    power = np.zeros_like(own.voltage) if own.p_kw is None else np.nan_to_num(np.diff(own.p_kw, prepend=np.nan))
    limit = 5 * np.abs(power).sum(axis=1, keepdims=True) / np.maximum(np.count_nonzero(power, axis=1, keepdims=True), 1)
    return np.stack([np.clip(power, -limit, limit).sum(axis=0), clipped_steps(own.voltage).sum(axis=0)])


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
            f"{name}: has the voltages of two meters and the power of a transformer at only {counted(count, 'time')}; "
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
