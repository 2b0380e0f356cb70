"""Apply the sure parts of the answers to the user's own table of records."""

import pandas as pd

from voltprint.data.records import KEY, Records
from voltprint.data.spelling import THREE_PHASE, Spelling


def corrected_records(records: Records, assignments: pd.DataFrame, spelling: Spelling) -> pd.DataFrame:
    """The user's rows and columns as they were, but for the answers applied; then rows for meters that had none."""
    changes = _changes(records, assignments)
    table, titles = records.original.copy(), dict(records.titles)
    fields = ["transformer", "phase"] if (records.rows.transformer != "").any() else ["phase"]
    changes = changes[[*KEY, *fields]].dropna(subset=fields, how="all")
    for field in (*fields, *(["channel"] if (changes.channel != "").any() else [])):
        if field not in titles and changes[field].notna().any():
            titles[field], table[field] = field, ""
    current = records.rows.merge(changes, on=KEY, how="left", suffixes=("", "_new"))
    for field in fields:
        new = current[f"{field}_new"]
        differs = (new.notna() & (new != current[field])).to_numpy()
        new = new.map(spelling.phase) if field == "phase" else new
        if differs.any():
            table[titles[field]] = table[titles[field]].astype(object).mask(differs, new.to_numpy())
    added = spelling.table(changes[~changes.meter.isin(records.rows.meter)].fillna("")).assign(role="customer")
    if added.empty:
        return table
    added = added[[field for field in added if field in titles]].rename(columns=titles)
    return pd.concat([table.astype(object), added.reindex(columns=table.columns, fill_value="")], ignore_index=True)


def _changes(records: Records, assignments: pd.DataFrame) -> pd.DataFrame:
    """The sure parts of the answers, NaN for the rest; by channel where the user keeps records so, else by meter."""
    answered = assignments[assignments.status != "unknown"]
    sure = answered[[*KEY, "recorded_phase"]].assign(
        transformer=answered.transformer.where(answered.transformer_sure),
        phase=answered.phase.where(answered.phase_sure),
    )
    by_channel = records.of(answered).by_channel.to_numpy()
    meters = sure[~by_channel].groupby("meter", as_index=False)
    meters = meters.agg(
        transformer=("transformer", "first"),
        phase=("phase", "first"),
        recorded=("recorded_phase", "first"),
        channels=("channel", "size"),
    )
    three_phase = (meters.channels > 1) | (meters.recorded == THREE_PHASE)
    meters = meters.assign(channel="", phase=meters.phase.mask(three_phase & meters.phase.notna(), THREE_PHASE))
    return pd.concat([table[[*KEY, "transformer", "phase"]] for table in (sure[by_channel], meters)], ignore_index=True)
