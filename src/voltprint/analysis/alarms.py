"""The alarms of a run: failing neutrals, and then over- and undervoltage. Each says where, since when, and what to do.

Each part of a run lists the channels that it has found. They become alarms once all parts are together, so a fault
whose meters fall into two parts still raises one.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from voltprint.analysis.findings import Findings
from voltprint.analysis.voltage_limits import CABLE, METER, OVER, SUPPLY, UNDER, all_within_band, excursions
from voltprint.model.faults import Fault, Kind
from voltprint.model.notes import counted
from voltprint.model.outcome import ALARM_COLUMNS, FAILING_NEUTRAL, alarm_table
from voltprint.model.readings import Readings
from voltprint.preprocess.neutral import NeutralFault

STAR_POINT, MAIN, SERVICE = "at the transformer", "in a shared cable", "in or near one service"
INSPECT = {
    STAR_POINT: "the transformer's star point or centre tap, and its neutral bar",
    MAIN: "the neutral that these meters share, from the transformer to the nearest of them",
    SERVICE: "the neutral of this meter's service cable, and then the main before it",
}
ACTIONS = {
    (OVER, SUPPLY): "Check the transformer's tap and the MV voltage.",
    (UNDER, SUPPLY): "Check the transformer's tap, its loading and the MV voltage.",
    (OVER, CABLE): "Check these customers' generation, the balance of the phases on their cable, and its neutral.",
    (UNDER, CABLE): "Check the load on these customers' cable, the balance of its phases, and its joints.",
    (OVER, METER): "Measure the voltage on site. Either the meter reads high, or the customer's supply is unsafe.",
    (UNDER, METER): "Measure the voltage on site. Either the meter reads low, or the customer's supply is faulty.",
}
CHANNEL_COLUMNS = {
    **dict.fromkeys(["alarm", "transformer", "cause", "meter"], str),
    **dict.fromkeys(["lowest_v", "highest_v", "readings", "nominal_v", "limit_v"], float),
    **dict.fromkeys(["first", "last"], int),
}
BEYOND_NEUTRAL = "It lies beyond a failing neutral, so its voltage was not used. See alarms.csv."


def alarmed_channels(
    read: Readings,
    cleaned: Readings,
    neutrals: Sequence[NeutralFault],
    channels: pd.DataFrame,
    found: Findings,
    faults: Sequence[Fault],
) -> pd.DataFrame:
    """A row for each channel and alarm in one part of a run.

    Args:
        read: The readings before cleaning.
        cleaned: The same after it.
        neutrals: The failing neutrals, which were found in `read`.
        channels: The roster.
        found: Where each channel was identified.
        faults: What cleaning found.
    """
    cleaned = _with_odd_levels(cleaned, read, faults)
    if not neutrals and all_within_band(cleaned):
        return _dated(pd.DataFrame({name: np.zeros(0, kind) for name, kind in CHANNEL_COLUMNS.items()}), read.times)
    table = channels[channels.row >= 0]
    answer = found.placed.transformer.reindex(table.index)
    # A crew cannot find a transformer by a generated name, so any record is better.
    table = table.assign(found=answer.mask(answer.isin(found.names.generated) & (table.transformer != "")))
    table["found"] = table.found.fillna(table.transformer)
    parts = [_beyond(read, fault, table) for fault in neutrals]

    beyond = [meter for part in parts for meter in part.meter]
    table = table[(table.continued_by == "") & ~table.meter.isin(beyond)]
    transformer = pd.factorize(table.found.mask(table.found == ""))[0]
    outside = excursions(cleaned, table.row.to_numpy(), transformer)
    where = table.set_index("row").loc[outside.row]
    # Cleaning may have left some times out.
    steps = {name: read.times.get_indexer(cleaned.times[outside[name].to_numpy()]) for name in ("first", "last")}
    parts.append(outside.assign(meter=where.meter.to_numpy(), transformer=where.found.to_numpy(), **steps))
    rows = pd.concat([part for part in parts if len(part)] or parts[-1:]).reindex(columns=list(CHANNEL_COLUMNS))
    return _dated(rows.astype(CHANNEL_COLUMNS).reset_index(drop=True), read.times)


def _dated(rows: pd.DataFrame, times: pd.DatetimeIndex) -> pd.DataFrame:
    since, last_seen = (times[rows.pop(name).to_numpy()] for name in ("first", "last"))
    return rows.assign(since=since, last_seen=last_seen, older=since == times[0])


def _beyond(read: Readings, fault: NeutralFault, table: pd.DataFrame) -> pd.DataFrame:
    """The fault's transformer is that of a head beyond it, or else the one that most answers name."""
    own = table[table.meter.isin(read.meter[fault.rows])]
    heads = own.transformer[own.role == "head"]
    # Voltages from before the fault give sound answers. Otherwise they are guesses, and a record wins a tie.
    names = heads if len(heads) else own.found if fault.onset else pd.concat([own.transformer, own.found])
    rows = pd.DataFrame({"meter": read.meter[fault.rows], "lowest_v": fault.lowest_v, "highest_v": fault.highest_v})
    return rows[rows.meter.isin(own.meter)].assign(
        alarm=FAILING_NEUTRAL,
        transformer=next(iter(names[names != ""].value_counts().index), ""),
        cause=STAR_POINT if len(heads) else MAIN,
        first=fault.onset,
        last=fault.last,
    )


def _with_odd_levels(cleaned: Readings, read: Readings, faults: Sequence[Fault]) -> Readings:
    """With the channels put back that were left out because their level fits no supply. It may be real."""
    odd = [(fault.meter, fault.channel) for fault in faults if fault.kind == Kind.UNKNOWN_SUPPLY]
    if not odd:
        return cleaned
    voltage = cleaned.voltage.copy()
    new, old = (pd.MultiIndex.from_frame(own.keys).get_indexer(pd.Index(odd)) for own in (cleaned, read))
    volts = read.voltage[old[old >= 0]][:, read.times.get_indexer(cleaned.times)]
    voltage[new[old >= 0]] = np.where(volts > 0, volts, np.nan)
    return replace(cleaned, voltage=voltage)


def alarms(channels: pd.DataFrame) -> pd.DataFrame:
    """The rows of ``alarms.csv``, from the ``alarmed_channels`` of all parts.

    Failing neutrals come first, one for each transformer. Within them, and within the rest, the order is by how far the
    voltage strayed.
    """
    if channels.empty:
        return alarm_table()
    neutral = channels.alarm == FAILING_NEUTRAL
    beyond = channels.meter.isin(channels.meter[neutral])
    channels = channels[neutral | ~beyond].assign(kind=channels.cause.mask(neutral, ""))
    rows = [_alarm(own) for _, own in channels.groupby(["alarm", "transformer", "kind"])]
    rows.sort(key=lambda row: (row["alarm"] != FAILING_NEUTRAL, -row["gravity"]))
    return pd.DataFrame(rows, columns=ALARM_COLUMNS)


def _alarm(own: pd.DataFrame) -> dict[str, Any]:
    first, meters = own.iloc[own.since.argmin()], sorted(set(own.meter))
    lowest, highest, cause = own.lowest_v.min(), own.highest_v.max(), first.cause
    if first.alarm == FAILING_NEUTRAL:
        cause = STAR_POINT if (own.cause == STAR_POINT).any() else MAIN if len(meters) > 1 else SERVICE
        gravity = float(np.nan_to_num(1 - lowest / highest))
        evidence = "The phases, or the two legs, swing against each other while their sum holds."
        evidence += " It shows from the first day, and may be older." * bool(first.older)
        action = f"Danger of shock and fire. Send a crew now to inspect {INSPECT[cause]}."
    else:
        share = own.highest_v / own.limit_v - 1 if first.alarm == OVER else 1 - own.lowest_v / own.limit_v
        gravity, worst = share.max(), own.iloc[share.argmax()]
        evidence = (
            f"{counted(int(own.readings.sum()), 'reading')} {'above' if first.alarm == OVER else 'below'} the limit, "
            f"which is {worst.limit_v:g} V on a supply of {worst.nominal_v:g} V. The worst is at meter {worst.meter}."
        )
        action = ACTIONS[first.alarm, cause]
    return {
        "alarm": first.alarm,
        "transformer": first.transformer,
        "cause": cause,
        "meter_count": len(meters),
        "since": first.since,
        "last_seen": own.last_seen.max(),
        "lowest_v": round(float(lowest), 1),
        "highest_v": round(float(highest), 1),
        "action": action,
        "evidence": evidence,
        "meters": ", ".join(meters),
        "gravity": gravity,
    }


def without_echoes(tables: dict[str, pd.DataFrame], channels: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables of a reconstruction, less what a failing neutral explains or makes moot.

    The fault's own losses are no theft, its meters' voltages show no loose joint, and moving customers between phases
    is no cure for it.

    Args:
        tables: Under the names of their CSV files.
        channels: The ``alarmed_channels``.
    """
    beyond = channels[channels.alarm == FAILING_NEUTRAL]
    if beyond.empty:
        return tables
    losses, joints, plans, impedances = (tables[name] for name in ("losses", "joints", "rephasing", "impedances"))
    failing = losses.transformer.isin(beyond.transformer)
    unseen = impedances.meter.isin(beyond.meter[beyond.older]) & impedances.loop_r_ohm.isna()
    return tables | {
        "losses": losses.assign(alarm=losses.alarm.mask(failing, ""), note=losses.note.mask(failing, "")),
        "joints": joints[~joints.meter.isin(beyond.meter)].reset_index(drop=True),
        "rephasing": plans[~plans.transformer.isin(beyond.transformer)].reset_index(drop=True),
        "impedances": impedances.assign(note=impedances.note.mask(unseen, BEYOND_NEUTRAL)),
    }
