"""Kinds of simulated town, and a result held against their truth."""

from dataclasses import replace

import numpy as np
import pandas as pd

import voltprint
from voltprint.simulate import (
    AMERICAN,
    DEMO,
    FEEDERS,
    LATERALS,
    MOVES,
    ONE_HOME,
    PAPER_LONG,
    ROUGH,
    RURAL,
    SCATTERED,
    SPARSE,
    Town,
)

KINDS = {
    "heads and records": replace(DEMO, homes=(2, 80), head_share=1),
    "heads only, one day": PAPER_LONG,
    "records only": replace(DEMO, head_share=0, reports_power=False),
    "records only, one day, hourly": replace(DEMO, head_share=0, reports_power=False, days=1, interval_minutes=60),
    "faulty": ROUGH,
    "early roll-out": SPARSE,
    "moves": MOVES,
    "pole transformers": replace(AMERICAN, transformers=60, homes=(1, 8), days=7),
    "rural": replace(RURAL, homes=(2, 4), days=7),
    "noisy feeders": FEEDERS,
    "noisy feeders, large transformers": replace(
        FEEDERS, transformers=9, homes=(40, 200), substations=2, mv_feeders=4, small_mv_feeders=2
    ),
    "noisy feeders, unequal conductors, heads only": replace(
        FEEDERS, transformers=14, head_share=1, has_records=False, unequal_mains=True, main_x_ohm_per_km=0.28
    ),
    "scattered streets, no phases": SCATTERED,
    "laterals": LATERALS,
    "laterals misbooked whole, voltage only": replace(
        LATERALS, wrong_laterals=2, wrong_phase_share=0.03, reports_power=False
    ),
    "one home a pole": ONE_HOME,
}


def judged(town: Town) -> pd.DataFrame:
    """The answered channels, with whether each answer is ``right`` and whether its record was.

    Where neither a head nor a record names a phase, only the transformer is scored.
    """
    found = voltprint.identify(town.readings, town.records).assignments
    rows = found.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true")).query("status != 'unknown'")
    named = set(town.records.transformer)
    unnamed = ~rows.transformer.isin(named) & ~rows.transformer_true.isin(named)
    transformer = (rows.transformer == rows.transformer_true) | unnamed
    phases_named = ((town.records.role == "head") | town.records.phase.isin(["A", "B", "C"])).any()
    phase = (rows.phase == rows.phase_true) | (not phases_named)
    # A three-phase meter's record names no phase, so it is given the benefit of the doubt, and so is its answer.
    excused = (rows.recorded_phase == "ABC") | (not phases_named)
    return rows.assign(
        right=transformer & phase,
        comparable=transformer & (phase | excused),
        record_right=(rows.recorded_transformer == rows.transformer_true)
        & ((rows.recorded_phase == rows.phase_true) | excused),
    )


def plain_vote(town: Town, rows: pd.DataFrame, neighbours: int = 5) -> pd.Series:
    """Whether a dozen lines of correlation get each of the `judged` rows right.

    Each channel takes the commonest record among itself and its likest neighbours, or the likest head's if there are
    no customers' records. Likeness is the correlation of voltage steps, less the median step of all channels.
    """
    readings = town.readings.astype({"meter": str, "channel": str})
    volts = readings.pivot_table("voltage", ["meter", "channel"], "timestamp")
    steps = volts.where(volts > 0).diff(axis=1)
    steps = (steps - steps.median()).fillna(0).to_numpy()
    steps = steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-9)
    booked = volts.index.to_frame(index=False).merge(town.records, on="meter", how="left").fillna("")
    letter = booked.channel.map({"L1": "A", "L2": "B", "L3": "C"}).where(booked.role == "head").fillna(booked.phase)
    count = neighbours + 1 if (booked.role == "customer").any() else 1
    for part, stated in (("transformer", booked.transformer), ("phase", letter.replace("ABC", ""))):
        voters = np.flatnonzero(stated != "")
        votes = stated.to_numpy()[voters[np.argsort(-steps @ steps[voters].T)[:, :count]]]
        booked[f"{part}_vote"] = [max(own, key=list(own).count, default="") for own in votes]
    voted = rows.merge(booked[["meter", "channel", "transformer_vote", "phase_vote"]], on=["meter", "channel"])
    phase = (voted.phase_vote == voted.phase_true) | (voted.phase_vote == "")
    return ((voted.transformer_vote == voted.transformer_true) & phase).set_axis(rows.index)
