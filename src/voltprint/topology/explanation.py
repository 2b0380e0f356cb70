"""Say in a sentence which evidence decided each channel's answer, and what is in doubt."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Ints
from voltprint.data.wording import counted
from voltprint.model.supply import UNKNOWN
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
    "meters": "Its meter's other channels place it",
    "transformers": "It fits what transformers are like on this grid",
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
        if inference.voiceless[row]:
            clauses = [clauses[0] or "It has no voltage, and its load shows in no head meter of this transformer"]
        clauses += [f"{agreeing} of their {records} records agree"] * (records > 1)
        clauses += ["It rests on its record"] * bool(
            decided_by[row] == "records" and (not mates or inference.voiceless[row]) and agrees[row]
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
