"""Which conductors each placed channel reads and draws from, and which transformers are split-phase."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import mean_or_zero
from voltprint.data.circuit import PAIRED
from voltprint.data.readings import Readings
from voltprint.model.supply import PHASES

LEG_V, BOTH_LEGS_V = (100, 140), (228, 252)
"""What the mean voltage of a leg, and that of a transformer "at about 240 V", lie between."""
ONE_SUPPLY = 0.75
"""The share of a transformer's channels on one connection from which the rest are taken to be misnamed."""


def connected(grid: Readings, table: pd.DataFrame) -> pd.DataFrame:
    """The placed channels with the connection that each reads ``across``, and the one through which it is ``drawn``.

    Adds ``level_v`` (the mean voltage, or NaN) and ``counts`` (whether it has power). A three-phase total, or a channel
    of unknown phase, becomes a row on each phase with a ``share`` of a third and no voltage.
    """
    rows = table.row.to_numpy()
    level = pd.Series([mean_or_zero(grid.voltage[row], 0) for row in rows], table.index, float)
    counts = [grid.p_kw is not None and not np.isnan(grid.p_kw[row]).all() for row in rows]
    table = table.assign(level_v=level.where(level > 0), counts=counts, share=1.0)
    known = table.number.where(table.number >= 0).groupby(table.area)
    lone = known.transform("first").where((known.transform("nunique") == 1) & (table.phase == ""))
    table["across"] = table.number.where(table.number >= 0, lone).fillna(-1).astype(int)
    table["drawn"] = _drawn(table)
    spread = table[table.across < 0].assign(level_v=np.nan, share=1 / len(PHASES))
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


def split_phase(table: pd.DataFrame) -> set[str]:
    """The areas of the ``connected`` channels that are on a centre-tapped transformer.

    It has one phase, and either 120 V channels beside 240 V ones, or most others are single-phase at 240 V too.
    """
    rows = table[table.unusable == ""]
    shares = rows.groupby("area").across.value_counts(normalize=True).groupby("area").max()
    level = rows.groupby("area").level_v
    low, high = level.min(), level.max()
    mixed = (shares >= ONE_SUPPLY) & low.between(*LEG_V) & (high / low).between(1.85, 2.25)
    full = (shares == 1) & level.median().between(*BOTH_LEGS_V)
    usual = (mixed | full)[high.notna()].mean() > 0.5
    return set(shares.index[mixed | (usual & (shares == 1) & (high < 1.1 * BOTH_LEGS_V[1]))])
