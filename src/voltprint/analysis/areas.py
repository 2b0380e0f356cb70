"""Split the identified channels by transformer, with the conductors that each one reads and draws from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import binary_opening

from voltprint.analysis.findings import Findings
from voltprint.impedance.lv_flow import area_during, legs
from voltprint.model.faults import Kind
from voltprint.model.network import BETWEEN_LEGS, PAIRED, Area, phasors
from voltprint.model.readings import Readings
from voltprint.model.records import KEY
from voltprint.model.supply import CONNECTIONS, PHASES
from voltprint.numerics.arrays import Bools, Floats, mean_or_zero

LEG_BELOW_V = 170
"""On a split-phase transformer, a channel whose mean voltage is less than this is on one leg."""
ABOUT_240_V = (228, 252)
OFF_LEVEL = 0.25
"""A channel whose voltage is off by this share from what its connection should have is not on that connection."""
ONE_SUPPLY = 0.75
"""The share of a transformer's channels on one connection from which the rest are taken to be misnamed."""
SILENCE = pd.Timedelta(hours=6)
"""A longer time in which under ``FEW`` of an area's usual channels report is no part of its record."""
FEW = 0.25


@dataclass(frozen=True)
class Metered:
    """One area's readings, without the silences between campaigns of measurement."""

    rows: pd.DataFrame
    """Its usable customer channels in the table of placed ones."""
    area: Area
    heads_v: list[Floats]
    """The voltages of each of its heads."""
    recorded: Bools
    """Which times of the run's time grid are in its record."""
    times: pd.DatetimeIndex
    """Those times."""
    hours: float
    """The length of its record."""


def connected(readings: Readings, table: pd.DataFrame) -> pd.DataFrame:
    """The placed channels with the connection that each reads ``across``, and the one through which it is ``drawn``.

    Adds ``level_v`` (the mean voltage, or NaN), ``counts`` (whether it has power) and ``split_phase``. A three-phase
    total, or a channel of unknown phase, becomes a row on each phase with a ``share`` of a third.
    """
    rows = table.row.to_numpy()
    level = pd.Series([mean_or_zero(readings.voltage[row], 0) for row in rows], table.index, float)
    counts = [readings.p_kw is not None and not np.isnan(readings.p_kw[row]).all() for row in rows]
    table = table.assign(level_v=level.where(level > 0), counts=counts, share=1.0)
    known = table.number.where(table.number >= 0).groupby(table.area)
    lone = known.transform("first").where((known.transform("nunique") == 1) & (table.phase == ""))
    table["across"] = table.number.where(table.number >= 0, lone).fillna(-1).astype(int)
    table["split_phase"] = table.area.isin(_split_phase(table))
    table["across"] = table.across.mask(_off_level(table) & ~table.split_phase, -1)
    table["drawn"] = _drawn(table)
    spread = table[table.across < 0].assign(share=1 / len(PHASES))
    thirds = [spread.assign(across=phase, drawn=phase) for phase in range(len(PHASES))]
    return pd.concat([table[table.across >= 0], *thirds]).sort_index(kind="stable").reset_index(drop=True)


def _drawn(table: pd.DataFrame) -> pd.Series:
    """On a meter that reads several pairs, a channel draws from the phase that it shares with the channel before."""
    drawn = table.across.copy()
    pairs = table[(table.across >= 0) & PAIRED[table.across] & table.channel.str.match("L[123]")]
    for _, own in pairs[pairs.duplicated("meter", keep=False)].groupby("meter"):
        place, lacking = own.channel.str[1].astype(int).to_numpy() - 1, own.across.to_numpy() - len(PHASES)
        if len(set(place)) == len(set(lacking)) == len(own):
            # The three phases' numbers add up to 3, which gives the pair of a channel that is missing.
            ring = np.full(len(PHASES), 3 - lacking.sum())
            ring[place] = lacking
            drawn[own.index] = ring[(place + 1) % len(PHASES)]
    return drawn


def _off_level(table: pd.DataFrame) -> pd.Series:
    to_neutral = table.level_v.where(table.across >= 0) / np.abs(phasors(1))[table.across]
    usual = to_neutral.groupby(table.area).transform("quantile", 0.5, interpolation="higher")
    return (to_neutral / usual - 1).abs() > OFF_LEVEL


def _split_phase(table: pd.DataFrame) -> pd.Index:
    """The areas that are on a centre-tapped transformer.

    It has one phase, and either 120 V channels beside 240 V ones, or most others are single-phase at 240 V too.
    """
    rows = table[table.unusable == ""]
    shares = rows.groupby("area").across.value_counts(normalize=True).groupby("area").max()
    on_leg = rows.level_v < LEG_BELOW_V
    both_legs = (rows.level_v * (1 + on_leg)).groupby(rows.area)
    single = (shares == 1) & (rows.groupby("area").across.min() >= 0)
    level, high = both_legs.median(), rows.groupby("area").level_v.max()
    alike = (both_legs.max() / both_legs.min() < 1.1) & (shares >= ONE_SUPPLY)
    mixed = alike & on_leg.groupby(rows.area).any() & (high >= LEG_BELOW_V)
    usual = (mixed | (single & high.between(*ABOUT_240_V)))[high.notna()].mean() > 0.5
    return shares.index[mixed | (single & usual & ~((level / 240 - 1).abs() > 0.08))]


def placed(channels: pd.DataFrame, found: Findings) -> pd.DataFrame:
    """The roster's channels that have a row of readings, each where it was found, or else where it is recorded.

    ``phase`` is this very channel's, and ``number`` its place in ``CONNECTIONS`` or -1. An area is a transformer, or
    some tied ones under the first one's name: ``area`` is the channel's now, ``left`` the one before ``since``, and
    ``recorded`` the one on record. ``area_confidence`` is in the area, and ``confidence`` in that and the phase.
    Heads that cannot be believed are left out.
    """
    table = channels[(channels.row >= 0) & (channels.continued_by == "")].reset_index(drop=True)
    answer = table[KEY].merge(found.assignments, on=KEY, how="left")
    lettered = table[KEY].merge(found.placed, on=KEY, how="left").phase
    moved = table[KEY].merge(found.changes.drop_duplicates(KEY, keep="last"), on=KEY, how="left")
    swapped = {(f.meter, f.channel): f.first for f in found.faults if f.kind == Kind.SWAPPED}
    transformer = answer.transformer.where(answer.transformer.fillna("") != "", table.transformer)
    phase = lettered.fillna(answer.phase).fillna(table.own_phase)
    first = {name: min(tie) for tie in found.ties for name in tie}
    # Which of two tied transformers a customer is on is often unsure, and changes nothing here.
    tied = transformer.isin(first)

    def area_of(names: pd.Series) -> pd.Series:
        return names.fillna("").map(lambda name: first.get(name, name))

    table = table.assign(
        recorded=area_of(table.transformer),
        transformer=transformer,
        area=area_of(transformer),
        phase=phase,
        number=pd.Index(CONNECTIONS).get_indexer(phase),
        confidence=answer.confidence.mask(tied, answer.phase_confidence).fillna(0),
        area_confidence=answer.transformer_confidence.mask(tied, 1).fillna(0),
        since=[swapped.get((row.meter, row.channel), row.changed_at) for row in moved.itertuples()],
        left=area_of(moved.transformer_before),
    )
    doubted = {
        fault.meter for fault in found.faults if fault.kind in (Kind.SWAPPED, Kind.MISPLACED_HEAD, Kind.ROTATED_HEAD)
    }
    return table[(table.role != "head") | ~table.meter.isin(doubted)]


def areas(readings: Readings, table: pd.DataFrame) -> Iterator[Metered]:
    """The readings of each area in the `table` of placed channels."""
    table, step = connected(readings, table), readings.times[1] - readings.times[0]
    heads = dict(list(table[table.role == "head"].groupby("area")))
    for name, rows in table[(table.role == "customer") & (table.unusable == "")].groupby("area"):
        voltage, power = _series(readings, rows)
        for position in np.flatnonzero(rows.since.notna()):
            earlier = readings.times < rows.since.iloc[position]
            voltage[position, earlier], power[:, position, earlier] = np.nan, 0 * power[:, position, earlier]
        phase, drawn = rows.across.to_numpy(), rows.drawn.to_numpy()
        own, split = heads.get(name, table[:0]), bool(rows.split_phase.iloc[0])
        if split:
            phase = drawn = legs(voltage, rows.level_v.to_numpy() < LEG_BELOW_V)
            own = own.assign(across=BETWEEN_LEGS, drawn=BETWEEN_LEGS)
        each = [_head(readings, one, split) for _, one in own.groupby("transformer")]
        volts = [voltage for voltage, _ in each if not np.isnan(voltage).all()]
        head_v = np.mean(volts, axis=0) if volts else np.full((len(PAIRED), len(readings.times)), np.nan, np.float32)
        head_va = np.full((2, 1, len(readings.times)), np.nan, np.float32)
        if each and set(rows.transformer) <= set(own.transformer):
            total = any(va.shape[1] == 1 for _, va in each)
            head_va = np.sum([va.sum(axis=1, keepdims=True) if total else va for _, va in each], axis=0)
        meter, channel = rows.meter.to_numpy(object), rows.channel.to_numpy(object)
        area = Area(name, meter, channel, phase, drawn, voltage, power, head_v, head_va, split)
        recorded = _recorded(area, step)
        volts, hours = [own[:, recorded] for own in volts], recorded.sum() * step / pd.Timedelta(hours=1)
        yield Metered(rows, area_during(area, recorded), volts, recorded, readings.times[recorded], hours)


def _recorded(area: Area, step: pd.Timedelta) -> Bools:
    reporting = np.sum(~np.isnan(area.voltage_v) | (np.nan_to_num(area.power_va[0]) != 0), axis=0)
    return ~binary_opening(reporting < FEW * reporting.max(), np.ones(SILENCE // step + 1))


def _head(readings: Readings, rows: pd.DataFrame, split: bool) -> tuple[Floats, Floats]:
    """One transformer's ``head_v`` and ``head_va``."""
    head_v = np.full((len(PAIRED), len(readings.times)), np.nan, np.float32)
    head_va = np.full((2, len(PAIRED), len(readings.times)), np.nan, np.float32)
    read, counted = (
        rows[rows.level_v.notna() & (rows.share == 1)].drop_duplicates("across"),
        rows[rows.counts].drop_duplicates("drawn"),
    )
    head_v[read.across] = _series(readings, read)[0] * (1 + (split & (read.level_v.to_numpy() < LEG_BELOW_V)))[:, None]
    head_va[:, counted.drawn] = power = _series(readings, counted)[1]
    if len(counted) and (PAIRED[counted.drawn].any() or (counted.share < 1).any()):
        return head_v, power.sum(axis=1, keepdims=True)
    return head_v, head_va[:, ~PAIRED]


def _series(readings: Readings, rows: pd.DataFrame) -> tuple[Floats, Floats]:
    own, share = readings.take(rows.row.to_numpy()), rows.share.to_numpy(np.float32)[:, None]
    absent = np.full_like(own.voltage, np.nan)
    power = np.stack([absent if power is None else power for power in (own.p_kw, own.q_kvar)])
    return np.where(share < 1, absent, own.voltage), 1e3 * share * power
