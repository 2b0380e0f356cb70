"""What a method's answer means for the records."""

from collections.abc import Collection
from itertools import count

import numpy as np
import pandas as pd

from voltprint.data.arrays import Ints, Texts
from voltprint.data.spelling import THREE_PHASE, UNNAMED_PHASE
from voltprint.model.supply import CONNECTIONS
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
