"""Tell an engineer what was found: the evidence in a sentence, the visits to make, and the moves."""

import numpy as np
import pandas as pd

from voltprint.model.faults import Fault, Kind
from voltprint.model.notes import counted
from voltprint.model.supply import UNKNOWN, Spelling, Supplies
from voltprint.numerics.arrays import Bools, Ints
from voltprint.topology.assignments import Names
from voltprint.topology.inference import Inference

FAINT = 0.15
"""A lower correlation is not worth quoting."""
DECIDERS = {
    "impedance": "It and its neighbours feel each other's load, as they do behind one transformer",
    "mv_phase": "Its voltage follows the MV phase of the other transformers on this phase",
    "line_to_line": "Its voltage follows both of these phases of this transformer",
    "energy": "Its load shows in this transformer's head meter",
    "outages": "It lost supply when this transformer's customers did, and only then",
    "place": "This transformer stands near it",
    "ratings": "The other transformer is too small to carry it",
    "upstream": "Its voltage follows the MV supply of this transformer",
    "heads": "A head meter or a field check names its group",
    "meters": "Its meter's other channels show where it is",
    "transformers": "This answer best matches the usual size and phases of transformers here",
}
"""How each term of the score is told when it decides. The voltage and the records are told in every sentence."""


def sentences(inference: Inference, found: pd.DataFrame, names: Names) -> list[str]:
    """One for each channel. `found` holds the answers, with which of their parts are sure."""
    known, supply = inference.known, inference.supplies.numbered()

    def others_on_supply(which: Bools) -> Ints:
        return np.bincount(supply, which).astype(int)[supply] - which

    recorded = ~known.head & (known.transformer != UNKNOWN)
    agrees = known.agrees_with(inference.supplies)
    counts = [others_on_supply(which).tolist() for which in (~known.head, known.head, recorded, recorded & agrees)]
    parts = zip(found.transformer_sure, found.phase_sure, found.lettered, strict=True)
    named = inference.supplies.transformer < known.transformers
    tied = {int(number): " and ".join(names(group)) for group in inference.ties.groups for number in group}
    likeness, decided_by, texts = inference.likeness, inference.confidence.decided_by, []
    for row, (mates, heads, records, agreeing, sure) in enumerate(zip(*counts, parts, strict=True)):
        if known.verified[row]:
            texts.append(
                "Checked in the field" + (", but its readings strongly disagree." if inference.disputed[row] else ".")
            )
            continue
        clauses = [DECIDERS.get(decided_by[row]), _company(mates, heads, likeness[row])]
        if inference.no_voltage[row]:
            clauses = [clauses[0] or "It has no voltage, and its load shows in no head meter of this transformer"]
        clauses += [f"{agreeing} of their {records} records agree"] * (records > 1)
        clauses += ["It rests on its record"] * bool(
            decided_by[row] == "records" and (not mates or inference.no_voltage[row]) and agrees[row]
        )
        clauses += [
            f"Transformers {tie} are tied" for tie in filter(None, [tied.get(inference.supplies.transformer[row])])
        ]
        clauses += ["Its latest readings suggest that it has moved"] * bool(inference.confidence.unsettled[row] > 0.02)
        first, *rest = filter(
            None, [*clauses, _doubt(*sure) if named[row] else "No record names this group's transformer"]
        )
        texts.append("; ".join([first, *(text[0].lower() + text[1:] for text in rest)]) + ".")
    return texts


def after_moves(usable: pd.DataFrame, evidence: list[str], moves: pd.DataFrame, spelling: Spelling) -> list[str]:
    """Each channel's `evidence`, after a sentence on its latest move if it has one."""
    since = {
        (move.meter, move.channel): f"Moved from {move.transformer_before} phase {spelling.phase(move.phase_before)} "
        f"on {move.changed_at.date()}. "
        for move in moves.itertuples()
    }
    keys = zip(usable.meter, usable.channel, strict=True)
    return [since.get(key, "") + text for key, text in zip(keys, evidence, strict=True)]


def _company(mates: int, heads: int, likeness: float) -> str:
    if not mates and not heads:
        return "No other meter is on this transformer and phase"
    company = " and ".join(["the head meter"] * bool(heads) + [counted(mates, "other channel")] * bool(mates))
    if likeness < FAINT:
        return f"Its voltage has little in common with {company} on this transformer and phase"
    return f"Its voltage moves with {company} on this transformer and phase (r = {likeness:.2f})"


def _doubt(transformer: bool, phase: bool, lettered: bool) -> str:
    if not lettered:
        return (
            "Nothing names the phases" if transformer else "The transformer is in doubt, and nothing names the phases"
        )
    if transformer:
        return "" if phase else "The transformer is sure, but the phase is in doubt"
    return (
        "The phase is sure, but the transformer is in doubt" if phase else "The transformer and the phase are in doubt"
    )


VISIT_COLUMNS = ["meter", "channel", "settles_channels", "expected_errors", "look_for"]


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
    return merged.reset_index()[VISIT_COLUMNS]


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


CHANGE_COLUMNS = [
    "meter",
    "channel",
    "changed_at",
    "transformer_before",
    "phase_before",
    "transformer_after",
    "phase_after",
]
TOGETHER = pd.Timedelta(hours=12)
"""Three or more meters that go between the same two transformers within this time are a feeder's transfer."""


def changes(
    usable: pd.DataFrame, names: Names, inference: Inference, spelling: Spelling
) -> tuple[pd.DataFrame, list[Fault]]:
    """The rows of ``changes.csv``; and the swapped channels and doubted heads, which belong in ``quality.csv``."""
    moves = inference.moves
    moved = np.array([move.row for move in moves], int)
    rows = usable.iloc[moved].reset_index(drop=True)
    table = rows[["meter", "channel"]].assign(
        changed_at=pd.Series([move.at for move in moves], dtype=None if moves else object)
    )
    for side in ("before", "after"):
        transformer, phase = np.array([getattr(move, side) for move in moves], int).reshape(-1, 2).T
        table[f"transformer_{side}"], table[f"phase_{side}"] = (
            names(transformer),
            inference.connections(Supplies(transformer, phase), moved),
        )
    stayed = table.transformer_before == table.transformer_after
    swapped = (rows.role == "head") | (stayed & table.duplicated(["meter", "changed_at"], keep=False))
    faults = [
        Fault(row.meter, row.channel, Kind.SWAPPED, row.changed_at, None, 0, _swap(row.phase_before, row.phase_after))
        for row in spelling.table(table[swapped]).assign(channel=table.channel[swapped]).itertuples()
    ]
    faults += _doubted_heads(usable, inference)
    table = table[~swapped].sort_values(["changed_at", "meter", "channel"], ignore_index=True)
    return table[CHANGE_COLUMNS].assign(kind=[_kind(table, row) for row in table.itertuples()]).astype(
        {"kind": str}
    ), faults


def _doubted_heads(usable: pd.DataFrame, inference: Inference) -> list[Fault]:
    known, found = inference.known, inference.supplies
    moved = np.isin(np.arange(len(usable)), [move.row for move in inference.moves])
    misplaced = known.head & ~moved & (found.transformer != known.transformer)
    rotated = known.head & ~moved & ~misplaced & ~known.agrees_with(found)
    kinds = {
        Kind.MISPLACED_HEAD: (
            misplaced,
            "Its readings go with another transformer's customers, so it was not used to name a transformer.",
        ),
        Kind.ROTATED_HEAD: (
            rotated,
            "Its readings go with the customers of another phase, so it was not used to name a phase.",
        ),
    }
    return [
        Fault(row.meter, row.channel, kind, None, None, 0, action)
        for kind, (rows, action) in kinds.items()
        for row in usable[rows].itertuples()
    ]


def _swap(before: str, after: str) -> str:
    return f"It went from phase {before} to {after}; the two periods were judged apart."


def _kind(table: pd.DataFrame, row: tuple) -> str:
    _, _, _, at, before, _, after, _ = row
    if before == after:
        return "phase"
    alike = (table.transformer_before == before) & (table.transformer_after == after)
    return (
        "feeder transfer"
        if table.meter[alike & ((table.changed_at - at).abs() < TOGETHER)].nunique() >= 3
        else "transformer"
    )
