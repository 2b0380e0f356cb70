"""Kinds of simulated town, and a result held against their truth."""

from dataclasses import replace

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
