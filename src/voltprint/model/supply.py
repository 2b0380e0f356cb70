"""A supply: the transformer and the phase that feed a channel, and how the user spells them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
import pandas as pd

from voltprint.numerics.arrays import Bools, Ints
from voltprint.numerics.grouped import commonest, numbered

THREE_PHASE = "ABC"
PAIRS = ("BC", "CA", "AB")
"""The supplies between two phases. Each stands in the place of the phase that it lacks."""
UNNAMED_PHASE = "unnamed "
"""Stands before the letter of a phase that no record or head names, and whose letter is therefore arbitrary."""
PHASE_COLUMNS = ("phase", "recorded_phase", "phase_before", "phase_after")


UNKNOWN = -1
PHASES = ("A", "B", "C")
CONNECTIONS = (*PHASES, *PAIRS)
"""What a channel can be across: a phase and the neutral, or two phases. Connection k + 3 lacks phase k."""
ORDERS = np.array(list(permutations(range(len(PHASES)))))
"""Every way to letter a transformer's phases anew: phase p becomes ``ORDERS[k, p]``. The first changes nothing."""


@dataclass(frozen=True)
class Supplies:
    """One supply for each of some channels, or of some clusters of channels."""

    transformer: Ints
    """Recorded transformers are numbered from 0. A higher number is a transformer that no record names."""
    phase: Ints
    """An index into ``PHASES``. A pair of phases has that of the phase it lacks, so both are relettered alike."""

    def __len__(self) -> int:
        return len(self.phase)

    def take(self, rows: Ints | Bools) -> "Supplies":
        """The chosen rows."""
        return Supplies(self.transformer[rows], self.phase[rows])

    def same_as(self, other: "Supplies") -> Bools:
        """For each row, whether ``other`` has the same transformer and phase."""
        return (self.transformer == other.transformer) & (self.phase == other.phase)

    def allows(self, other: "Supplies") -> Bools:
        """Whether ``other`` agrees with all that is stated here. An ``UNKNOWN`` transformer or phase allows any."""
        transformer = (self.transformer == UNKNOWN) | (self.transformer == other.transformer)
        return transformer & ((self.phase == UNKNOWN) | (self.phase == other.phase))

    def filled_from(self, other: "Supplies") -> "Supplies":
        """With the other's transformer or phase wherever this one's is ``UNKNOWN``."""
        transformer = np.where(self.transformer == UNKNOWN, other.transformer, self.transformer)
        return Supplies(transformer, np.where(self.phase == UNKNOWN, other.phase, self.phase))

    def beside_neutral(self, line_to_line: Bools) -> "Supplies":
        """The supplies with their phases as indices into ``CONNECTIONS``.

        The known phase of each ``line_to_line`` row becomes its pair, so that it differs from any supply to neutral.
        """
        return Supplies(self.transformer, self.phase + len(PHASES) * (line_to_line & (self.phase != UNKNOWN)))

    def commonest(self, group: Ints) -> "Supplies":
        """For each group of rows, the transformer and the phase that most of them state, if any does."""
        return Supplies(*(commonest(group, part, part != UNKNOWN) for part in (self.transformer, self.phase)))

    def numbered(self) -> Ints:
        """For each row, a number from 0 that it shares with the rows on the same supply."""
        return numbered(self.transformer, self.phase)


@dataclass(frozen=True)
class Spelling:
    """How the user writes phases and channels, so that results can write them the same way."""

    phases: Mapping[str, str] = field(default_factory=dict)
    """The user's word for A, B, C, ``PAIRS`` and ``THREE_PHASE``. Empty where the user has written none."""
    channels: Mapping[str, str] = field(default_factory=dict)
    """The user's word for L1, L2, L3 and the channels between them."""

    def phase(self, phase: str) -> str:
        """The user's word for a phase, a pair or all three. The mark of an unnamed phase is kept."""
        named = phase.removeprefix(UNNAMED_PHASE)
        return phase.removesuffix(named) + self.phases.get(named, named)

    def channel(self, channel: str) -> str:
        """The user's word for a channel."""
        return self.channels.get(channel, channel)

    def with_channels(self, channels: Mapping[str, str]) -> "Spelling":
        """This spelling, with the readings' words for the ``channels``.

        If the records spell no phases and the channels are letters such as R, Y and B, the phases take those letters
        too.
        """
        letters = [channels.get(channel, "") for channel in ("L1", "L2", "L3")]
        if self.phases or not all(letter.isalpha() for letter in letters):
            return replace(self, channels=channels or self.channels)
        initials = [letter[0].upper() for letter in letters]
        several = {phase: joined(names_in(phase, initials)) for phase in (*PAIRS, THREE_PHASE)}
        return Spelling(dict(zip(THREE_PHASE, letters, strict=True)) | several, channels)

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with its phase and channel columns in the user's words."""
        words = {**dict.fromkeys(PHASE_COLUMNS, self.phase), "channel": self.channel}
        return table.assign(
            **{name: table[name].map(word).astype(table[name].dtype) for name, word in words.items() if name in table}
        )


PLAIN = Spelling()


def names_in(phase: str, names: Sequence[str]) -> list[str]:
    """Of three ``names`` for A, B and C, those that a phase or a pair is made of."""
    return [names[THREE_PHASE.index(letter)] for letter in phase]


def joined(names: Sequence[str]) -> str:
    """The usual way to write several phases as one, such as ``RY`` or ``L1-L2``."""
    return ("" if all(len(name) == 1 for name in names) else "-").join(names)
