"""Match the channels in the readings with the records, and tell which of them can be used."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.faults import Fault, Kind
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import CHANNELS, LINE_CHANNELS, Readings
from voltprint.model.records import FIELDS, KEY, LV_ROLES, Records
from voltprint.model.supply import THREE_PHASE
from voltprint.numerics.arrays import Bools, Texts, by_meter, tally

FEWEST_READINGS = 8
"""A channel with fewer readings is not used."""
NO_OVERLAP = "Its readings do not overlap in time with any other meter's, so its clock may be wrong."
HEAD_PHASES = dict(zip((*CHANNELS[1:], *LINE_CHANNELS), (*THREE_PHASE, "AB", "BC", "CA"), strict=True))


def roster(
    readings: Readings,
    name: str,
    records: Records,
    notes: list[Note],
    faults: list[Fault],
    replaced: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """List every customer and head channel that is in the readings or the records, sorted by meter and channel.

    Args:
        readings: The cleaned readings.
        name: What to call them in a message.
        records: The meters' records.
        notes: Gains notes on the meters that are in only one of the two.
        faults: A channel with a fatal fault here is unusable. Every other unusable channel gains one.
        replaced: The meter that took the place of each replaced one.

    Returns:
        The columns of ``Records.of``, and four more. ``row`` is the channel's row in the readings, or -1. ``unusable``
        says why it cannot be used. ``own_phase`` is the phase that the record gives to this very channel.
        ``continued_by`` is the meter whose row carries on a replaced meter's series. The last three may be blank.

    Raises:
        InputError: The readings and the records have no customer in common, or allow no comparison.
    """
    records = _by_meter_where_read_so(records, readings)
    read = records.of(readings.keys)
    _note_unmatched(set(readings.meter), records, notes)
    read = read.assign(row=np.arange(len(read)))[read.role.isin(LV_ROLES)]
    if not (read.role == "customer").any():
        raise InputError(
            f"{records.name}: none of the meters in the readings has the role 'customer'", ErrorCode.NOT_ENOUGH_DATA
        )
    read["unusable"] = why_unusable(readings.take(read.row.to_numpy()), (read.role == "head").to_numpy(), name)
    # A channel whose voltage was found faulty is not used for its energy either.
    fatal = {(fault.meter, fault.channel): fault.action for fault in faults if fault.fatal}
    keys = zip(read.meter.tolist(), read.channel.tolist(), strict=True)
    read["unusable"] = list(map(fatal.get, keys, read.unusable.tolist()))
    unread = records.of(unread_channels(read, records)).assign(row=-1, unusable="Not in the readings.")
    channels = pd.concat([read, unread] if len(unread) else [read]).sort_values(KEY, ignore_index=True)
    channels["continued_by"] = channels.meter.map(lambda meter: (replaced or {}).get(meter, ""))
    if replaced:
        heirs = pd.MultiIndex.from_frame(channels[KEY]).get_indexer(
            pd.MultiIndex.from_frame(channels[["continued_by", "channel"]])
        )
        channels["continued_by"] = channels.continued_by.where(heirs >= 0, "")
        channels["unusable"] = channels.unusable.where(heirs < 0, channels.unusable.to_numpy()[heirs])
    for row in channels[channels.unusable != ""].itertuples():
        if (row.meter, row.channel) not in fatal:
            kind = Kind.UNRELATED if row.unusable == NO_OVERLAP else Kind.NO_READINGS
            faults.append(Fault(row.meter, row.channel, kind, None, None, 0, row.unusable, fatal=True))
    idle_heads = channels.meter[(channels.role == "head") & (channels.unusable != "")]
    if len(idle_heads):
        notes.append(
            Note(
                f"No usable readings on {counted(len(idle_heads), 'head channel')}: {examples(idle_heads.unique())}.",
                NoteCode.LEFT_OUT,
            )
        )
    powered = np.append(
        np.zeros(len(readings.meter), bool) if readings.p_kw is None else ~np.isnan(readings.p_kw).all(axis=1), False
    )
    return channels.assign(own_phase=_own_phase(channels, powered[channels.row], records.name))


def why_unusable(readings: Readings, head: Bools, name: str) -> Texts:
    """For each channel, a sentence on why it cannot be used, or a blank. Refuses readings that allow no comparison."""
    no_voltage = tally(~np.isnan(readings.voltage), 1) == 0
    if (power := readings.pattern_kw) is None or not no_voltage.any():
        return _why_no_voltage(readings, head, name)
    read = tally(~np.isnan(power), 1) >= FEWEST_READINGS
    varying = read & (np.fmax.reduce(power, axis=1) > np.fmin.reduce(power, axis=1))
    if not (varying & head).any():
        if no_voltage[~head].all():
            raise InputError(
                f"{name}: no customer has a voltage, and energy alone needs the energy of meters with the role head; "
                "if a column holds the voltage, name it with --column TITLE=voltage",
                ErrorCode.NOT_ENOUGH_DATA,
            )
        reason = _why_no_voltage(readings, head, name)
        return np.where(no_voltage & varying, "It has no voltage, and no head has energy to compare with.", reason)
    reason = np.where(read, "", f"Fewer than {FEWEST_READINGS} readings of voltage or of power.")
    try:
        return np.where(no_voltage, reason, _why_no_voltage(readings, head, name)).astype(object)
    except InputError:
        if not (no_voltage & varying & ~head).any():
            raise
        return reason.astype(object)


def unread_channels(read: pd.DataFrame, records: Records) -> pd.DataFrame:
    """The customer channels that only the records know of. A three-phase meter has three."""
    table = records.table[records.table.role == "customer"]
    rows = list(zip(*(table[name].tolist() for name in (*KEY, "phase")), strict=True))
    seen = set(zip(read.meter.tolist(), read.channel.tolist(), strict=True))
    covered = {meter for meter, _ in seen} | {meter for meter, channel, _ in rows if channel}
    keys = {
        (meter, each)
        for meter, channel, phase in rows
        if channel or meter not in covered
        for each in (CHANNELS[1:] if phase == THREE_PHASE and not channel else [channel])
    }
    return pd.DataFrame(sorted(keys - seen), columns=KEY, dtype=str)


def _why_no_voltage(readings: Readings, head: Bools, name: str) -> Texts:
    live = readings.voltage > 0
    reason = np.full(len(live), "", object)
    voltage = np.where(live, readings.voltage, np.nan)
    reason[np.fmax.reduce(voltage, axis=1) == np.fmin.reduce(voltage, axis=1)] = "The voltage never changes."
    reason[tally(live, 1) < FEWEST_READINGS] = f"Fewer than {FEWEST_READINGS} voltage readings above zero."
    varying = reason == ""
    if not varying[~head].any():
        raise InputError(
            f"{name}: no customer has {FEWEST_READINGS} or more voltage readings above zero that vary",
            ErrorCode.NOT_ENOUGH_DATA,
        )

    live &= varying[:, None]
    meters_live = by_meter(np.logical_or, live, readings.meter)
    if meters_live.any(axis=1).sum() < 2:
        raise InputError(
            f"{name}: only one meter has usable voltage readings, so there is nothing to compare it with",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    shared = tally(live & (tally(meters_live, 0) > 1), 1) >= FEWEST_READINGS
    if not shared[~head].any():
        raise InputError(
            f"{name}: the meters' readings never overlap in time, or at fewer than {FEWEST_READINGS} timestamps",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    heads, customers = tally(live[head], 0) > 0, tally(live[~head], 0) > 0
    if heads.any() and not (heads & customers).any():
        raise InputError(
            f"{name}: the head meters' readings ({_period(readings, heads)}) never overlap in time "
            f"with the customers' ({_period(readings, customers)})",
            ErrorCode.NOT_ENOUGH_DATA,
        )
    reason[varying & ~shared] = NO_OVERLAP
    return reason


def _period(readings: Readings, when: Bools) -> str:
    return f"{readings.times[when][0]} to {readings.times[when][-1]}"


def _by_meter_where_read_so(records: Records, readings: Readings) -> Records:
    """The records with one row for a split-phase meter that has one for each leg, as its legs are read as one."""
    rows = records.rows
    if (rows.channel == "").all():
        return records
    legs = rows.meter.isin(readings.meter[readings.channel == ""]) & ~rows.meter.isin(
        readings.meter[readings.channel != ""]
    )
    legs &= (rows.channel != "") & (rows.groupby("meter").channel.transform("nunique") == 2)
    agreed = {
        field: rows[field].mask(legs & (rows.groupby("meter")[field].transform("nunique") > 1), "")
        for field in FIELDS[1:]
    }
    return replace(records, rows=rows.assign(channel=rows.channel.mask(legs, ""), **agreed))


def _note_unmatched(read: set[str], records: Records, notes: list[Note]) -> None:
    recorded = set(records.table.meter.tolist())
    if recorded and not recorded & read:
        raise InputError(
            f"{records.name}: none of its meters ({examples(sorted(recorded), 1)}) is in the readings "
            f"({examples(sorted(read), 1)}); if another column holds those ids, name it with --column TITLE=meter",
            ErrorCode.NO_MATCH,
        )
    if recorded and (extra := sorted(read - recorded)):
        notes.append(
            Note(
                f"No record of {counted(len(extra), 'meter')}, taken as customers: {examples(extra)}.",
                NoteCode.UNMATCHED,
            )
        )
    if missing := sorted(recorded - read):
        notes.append(
            Note(f"No readings for {counted(len(missing), 'recorded meter')}: {examples(missing)}.", NoteCode.UNMATCHED)
        )


def _own_phase(channels: pd.DataFrame, powered: Bools, name: str) -> pd.Series:
    """A head with no channel and no phase is a total, which is of use only for its power."""
    usable, head = channels.unusable == "", channels.role == "head"
    alone = usable.groupby(channels.meter).transform("sum") <= 1
    phase = channels.phase.where((channels.phase != THREE_PHASE) & (alone | channels.by_channel), "")
    by_terminal = head & ((phase == "") | channels.meter.duplicated(keep=False) & ~channels.by_channel)
    phase = phase.mask(by_terminal, channels.channel.map(lambda channel: HEAD_PHASES.get(channel, "")))
    if len(unnamed := channels.meter[head & usable & (phase == "") & ~powered]):
        raise InputError(
            f"{name}: head meter {examples(unnamed)} has readings without a channel, so its phase must be A, B or C",
            ErrorCode.BAD_VALUE,
        )
    return phase
