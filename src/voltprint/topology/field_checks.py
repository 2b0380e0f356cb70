"""Rank field visits by how much doubt each would settle."""

import numpy as np
import pandas as pd

from voltprint.data.spelling import Spelling
from voltprint.model.supply import Supplies
from voltprint.topology.assignments import Names
from voltprint.topology.inference import Inference

COLUMNS = ["meter", "channel", "settles_channels", "expected_errors", "look_for"]


def field_checks(
    usable: pd.DataFrame, found: pd.DataFrame, names: Names, inference: Inference, other: Supplies, spelling: Spelling
) -> pd.DataFrame:
    """One visit for each set of uncertain channels that share a doubt, to its most typical member.

    `other` is each channel's likeliest label after the one found.
    """
    table = found.assign(
        meter=usable.meter,
        channel=usable.channel,
        other_transformer=names(other.transformer),
        other_phase=[spelling.phase(phase) for phase in inference.connections(other)],
        disputed=inference.disputed,
        # A crew that has been there already learns nothing about the neighbours by going again.
        doubt=np.where(
            inference.disputed, inference.confidence.doubt.min() - 1 - np.arange(len(found)), inference.confidence.doubt
        ),
        # At a three-phase meter, one visit sees all three phases.
        merit=inference.likeness + (usable.channel != ""),
        error=1 - found.confidence,
    )
    table = table[(table.status == "uncertain") & (usable.role == "customer")]
    sets = table.groupby("doubt")
    table = table.assign(settles_channels=sets.error.transform("size"), expected_errors=sets.error.transform("sum"))
    visits = table.sort_values("merit", ascending=False, kind="stable").drop_duplicates("doubt")
    visits = visits.assign(look_for=[_look_for(row, names) for row in spelling.table(visits).itertuples()])
    visits = visits.sort_values("expected_errors", ascending=False, kind="stable").groupby("meter", sort=False)
    merged = visits.agg(
        channel=("channel", lambda channels: channels.iloc[0] if len(channels) == 1 else ""),
        settles_channels=("settles_channels", "sum"),
        expected_errors=("expected_errors", "sum"),
        look_for=("look_for", lambda texts: " ".join(dict.fromkeys(texts))),
    )
    merged = merged.round({"expected_errors": 2}).sort_values("expected_errors", ascending=False, kind="stable")
    return merged.reset_index()[COLUMNS]


def _look_for(row: pd.Series, names: Names) -> str:
    subject = f"channel {row.channel}" if row.channel else "it"
    best, other = f"{row.transformer} phase {row.phase}", f"{row.other_transformer} phase {row.other_phase}"
    if row.disputed:
        return f"Check again: {subject} was verified on {best}, but its readings point to {other}."
    if row.transformer in names.generated:
        return f"Read the transformer's name, and the meter's phases; no record names {row.transformer}."
    if row.transformer == row.other_transformer:
        return f"Is {subject} on phase {row.phase} of {row.transformer}, or on {row.other_phase}?"
    return f"Is {subject} on {best}, or on {other}?"
