"""Apply the sure parts of the answers to the user's own table of records."""

import pandas as pd

from voltprint.data.records import KEY, UPSTREAM, Records
from voltprint.data.spelling import PAIRS, THREE_PHASE, Spelling


def corrected_records(
    records: Records, assignments: pd.DataFrame, transformers: pd.DataFrame, spelling: Spelling
) -> pd.DataFrame:
    """The user's rows and columns as they were, but for the answers applied; then rows for meters that had none."""
    changes = _changes(records, assignments)
    table, titles = records.original.copy(), dict(records.titles)
    fields = ["transformer", "phase"] if (records.rows.transformer != "").any() else ["phase"]
    changes = changes[[*KEY, *fields]].dropna(subset=fields, how="all")
    for field in (*fields, *(["channel"] if (changes.channel != "").any() else [])):
        if field not in titles and changes[field].notna().any():
            titles[field], table[field] = field, ""
    # A split-phase meter may have a record for each leg, and has one answer for both.
    whole = ~records.rows.meter.isin(assignments.meter[assignments.channel != ""])
    current = records.rows.assign(channel=records.rows.channel.mask(whole, ""))
    current = current.merge(changes, on=KEY, how="left", suffixes=("", "_new"))
    added = spelling.table(changes[~changes.meter.isin(records.rows.meter)].fillna("")).assign(role="customer")
    if "transformer" in fields:
        above, transferred = _upstream(records, transformers)
        transformer = current.transformer_new.fillna(current.transformer)
        follows = (transformer != current.transformer) | transformer.isin(transferred)
        for field in (field for field in UPSTREAM if titles.get(field, titles["transformer"]) != titles["transformer"]):
            current[f"{field}_new"] = transformer.map(above[field]).where(follows)
            added[field] = added.transformer.map(above[field]).astype(object).where(pd.notna, "")
            fields = [*fields, field]
    for field in fields:
        new = current[f"{field}_new"]
        differs = (new.notna() & (new != current[field])).to_numpy()
        new = new.map(spelling.phase, na_action="ignore") if field == "phase" else new
        if differs.any():
            table[titles[field]] = table[titles[field]].astype(object).mask(differs, new.to_numpy())
    if added.empty:
        return table
    added = added[[field for field in added if field in titles]].rename(columns=titles)
    return pd.concat([table.astype(object), added.reindex(columns=table.columns, fill_value="")], ignore_index=True)


def _upstream(records: Records, transformers: pd.DataFrame) -> tuple[pd.DataFrame, pd.Index]:
    """Each transformer's feeder and substation, or NaN; and the transformers for which those are new."""
    booked = records.transformers[UPSTREAM]
    booked = booked.mask(booked == "")
    substation = booked.dropna().value_counts().reset_index().drop_duplicates("mv_feeder").set_index("mv_feeder")
    feeder = transformers[transformers.status.isin(["corrected", "filled"])].set_index("transformer").mv_feeder
    new = pd.DataFrame({"mv_feeder": feeder, "substation": feeder.map(substation.substation)})
    return new.astype(object).combine_first(booked.astype(object)), feeder.index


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
        last=("phase", "last"),
        recorded=("recorded_phase", "first"),
        channels=("channel", "size"),
    )
    # Two channels on a phase each are a supply between those two.
    pair = (meters.phase.astype(object) + meters["last"].astype(object)).map(
        {own: pair for pair in PAIRS for own in (pair, pair[::-1])}
    )
    three_phase = (meters.channels > 2) | (meters.recorded == THREE_PHASE)
    phase = meters.phase.mask(meters.channels == 2, pair).mask(three_phase & meters.phase.notna(), THREE_PHASE)
    meters = meters.assign(channel="", phase=phase)
    return pd.concat([table[[*KEY, "transformer", "phase"]] for table in (sure[by_channel], meters)], ignore_index=True)
