"""What an answer means for the records: its status, and the corrected table."""

from collections.abc import Collection
from itertools import count

import numpy as np
import pandas as pd

from voltprint.model.records import KEY, UPSTREAM, Records
from voltprint.model.supply import CONNECTIONS, PAIRS, THREE_PHASE, UNNAMED_PHASE, Spelling
from voltprint.numerics.arrays import Ints, Texts
from voltprint.topology.inference import Sureness

SURE = 0.95
"""The confidence from which a record is confirmed or filled in."""
SURE_TO_CORRECT = 0.98
"""The confidence from which a record can be changed without a visit."""
WORKING = ["lettered", "transformer_sure", "phase_sure"]
"""Columns that later steps need and the user does not see."""


class Names:
    """Transformers' names by their numbers: the recorded ones, then generated ones that are not among ``taken``."""

    def __init__(
        self, recorded: list[str], numbers: Ints, taken: Collection[str], part: str = "", kind: str = "group"
    ) -> None:
        spoken_for = {name.casefold() for name in taken}
        fresh = (name for number in count(1) if (name := f"unnamed {kind} {part}{number}") not in spoken_for)
        self._names = dict(enumerate(recorded))
        self._names |= {number: next(fresh) for number in dict.fromkeys(numbers.tolist()) if number >= len(recorded)}
        self.generated = set(self._names.values()) - set(recorded)

    def __call__(self, numbers: Ints) -> Texts:
        return np.array([self._names.get(number, "an unrecorded transformer") for number in numbers.tolist()], object)


def answers(usable: pd.DataFrame, names: Names, transformer: Ints, phase: Texts, sureness: Sureness) -> pd.DataFrame:
    """The transformer, phase, confidences and status of each usable channel, and the ``WORKING`` columns."""
    sure = {
        "confidence": sureness.both,
        "transformer_confidence": sureness.transformer,
        "phase_confidence": sureness.phase,
    }
    found = pd.DataFrame(
        {
            "transformer": names(transformer),
            "phase": phase,
            # Rounded down, so that the figure shown and the status agree about the threshold.
            **{name: np.floor(np.round(chance.astype(float) * 1e4, 3)) / 1e4 for name, chance in sure.items()},
            "lettered": sureness.lettered,
        },
        index=usable.index,
    )
    return judged(usable, found, names)


def judged(recorded: pd.DataFrame, found: pd.DataFrame, names: Names) -> pd.DataFrame:
    """The answers with what each means for its record: its ``status``, and which of its two parts are sure."""
    has_transformer, has_letter = recorded.transformer != "", recorded.phase.isin(CONNECTIONS)
    has_phase = has_letter | (
        (recorded.phase == THREE_PHASE) & ((recorded.channel != "") | (found.phase == THREE_PHASE))
    )
    # The record of a meter with a channel on each of two phases names both.
    covers = (recorded.channel != "") & (
        (recorded.phase.str[:1] == found.phase) | (recorded.phase.str[1:] == found.phase)
    )
    moved, rephased = (
        has_transformer & (found.transformer != recorded.transformer),
        has_letter & (found.phase != recorded.phase) & ~covers,
    )
    # A generated name cannot go into the records: somebody has to read the real one off the transformer.
    named = ~found.transformer.isin(names.generated)
    transformer = named & (found.transformer_confidence >= np.where(moved, SURE_TO_CORRECT, SURE))
    phase = found.lettered & (found.phase_confidence >= np.where(rephased, SURE_TO_CORRECT, SURE))
    both = transformer & phase & (found.confidence >= SURE)
    firm = both | (transformer & ~found.lettered) | (phase & has_letter & ~has_transformer)
    adds = (transformer & ~has_transformer) | (phase & ~has_phase)
    status = np.select([~firm, moved | rephased, adds], ["uncertain", "corrected", "filled"], "confirmed")
    return found.assign(status=status, transformer_sure=transformer, phase_sure=phase)


def assignments(channels: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """One row for each customer channel of the roster, from the answers and evidence of the usable ones."""
    found = found.reindex(channels.index)
    table = channels[["meter", "channel"]].assign(
        transformer=found.transformer.fillna(""),
        phase=found.phase.fillna(""),
        confidence=found.confidence,
        status=found.status.fillna("unknown"),
        recorded_transformer=channels.transformer,
        recorded_phase=channels.phase,
        evidence=found.evidence.where(channels.unusable == "", channels.unusable),
        transformer_confidence=found.transformer_confidence,
        phase_confidence=found.phase_confidence,
        **{name: found[name].eq(True) for name in WORKING},
    )
    return table[channels.role == "customer"].reset_index(drop=True)


def unanswered(channels: pd.DataFrame, why: str) -> pd.DataFrame:
    """The rows of ``assignments`` for channels of which there is only a record."""
    numbers = ["confidence", "transformer_confidence", "phase_confidence", *WORKING]
    nothing = pd.DataFrame(columns=numbers, dtype=float).assign(
        **dict.fromkeys(["transformer", "phase", "status", "evidence"], "")
    )
    return assignments(channels.assign(unusable=why), nothing)


def published(table: pd.DataFrame) -> pd.DataFrame:
    """The table as the user gets it: a phase that nothing names says so, and the ``WORKING`` columns go."""
    phase = table.phase.where(table.lettered | table.phase.isin(["", THREE_PHASE]), UNNAMED_PHASE + table.phase)
    return table.assign(phase=phase).drop(columns=WORKING)


def inherited(usable: pd.DataFrame, replaced: pd.DataFrame) -> pd.DataFrame:
    """The usable channels, with a predecessor's record where a new meter has none."""
    if replaced.empty:
        return usable
    record = replaced[["transformer", "own_phase"]]
    earlier = record.groupby(usable.index[_heirs(usable, replaced)]).last().reindex(usable.index, fill_value="")
    blank = (usable.transformer == "") & (usable.own_phase == "")
    return usable.assign(**{name: usable[name].mask(blank, earlier[name]) for name in record})


def with_predecessors(found: pd.DataFrame, usable: pd.DataFrame, replaced: pd.DataFrame, names: Names) -> pd.DataFrame:
    """The answers, and the same for each replaced channel, whose status is judged by its own record."""
    if replaced.empty:
        return found
    heirs = _heirs(usable, replaced)
    own, heir = found.iloc[heirs].set_axis(replaced.index), usable.iloc[heirs].set_axis(replaced.index)
    evidence = "Replaced by meter " + heir.meter + ", and judged with it. " + own.evidence
    return pd.concat([found, judged(replaced, own, names).assign(evidence=evidence)])


def _heirs(usable: pd.DataFrame, replaced: pd.DataFrame) -> Ints:
    """Where in ``usable`` each replaced channel's series goes on."""
    wanted = pd.MultiIndex.from_frame(replaced[["continued_by", "channel"]])
    return pd.MultiIndex.from_frame(usable[KEY]).get_indexer(wanted)


def corrected_records(
    records: Records, assignments: pd.DataFrame, transformers: pd.DataFrame, spelling: Spelling
) -> pd.DataFrame:
    """The user's rows and columns as they were, with the sure answers applied; then rows for meters that had none.

    Args:
        records: The user's table.
        assignments: The answers, with which of their parts are sure.
        transformers: The rows of ``transformers.csv``, whose feeders the customers follow.
        spelling: How the user writes phases.
    """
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
