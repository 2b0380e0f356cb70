"""Which conductors each placed channel reads and draws from, and which transformers are split-phase."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import mean_or_zero
from voltprint.data.circuit import PAIRED, phasors
from voltprint.data.readings import Readings
from voltprint.model.supply import PHASES

LEG_BELOW_V = 170
"""On a split-phase transformer, a channel whose mean voltage is less than this is on one leg."""
ABOUT_240_V = (228, 252)
OFF_LEVEL = 0.25
"""A channel whose voltage is off by this share from what its connection should have is not on that connection."""
ONE_SUPPLY = 0.75
"""The share of a transformer's channels on one connection from which the rest are taken to be misnamed."""


def connected(grid: Readings, table: pd.DataFrame) -> pd.DataFrame:
    """The placed channels with the connection that each reads ``across``, and the one through which it is ``drawn``.

    Adds ``level_v`` (the mean voltage, or NaN), ``counts`` (whether it has power) and ``split_phase``. A three-phase
    total, or a channel of unknown phase, becomes a row on each phase with a ``share`` of a third.
    """
    rows = table.row.to_numpy()
    level = pd.Series([mean_or_zero(grid.voltage[row], 0) for row in rows], table.index, float)
    counts = [grid.p_kw is not None and not np.isnan(grid.p_kw[row]).all() for row in rows]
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
