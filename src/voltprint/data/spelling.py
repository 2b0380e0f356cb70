"""Phases and channels as the user writes them. Inside Voltprint they are always made of A, B, C and L1, L2, L3."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

THREE_PHASE = "ABC"
PAIRS = ("BC", "CA", "AB")
"""The supplies between two phases. Each stands in the place of the phase that it lacks."""
UNNAMED_PHASE = "unnamed "
"""Stands before the letter of a phase that no record or head names, and whose letter is therefore arbitrary."""
PHASE_COLUMNS = ("phase", "recorded_phase", "phase_before", "phase_after")


def names_in(phase: str, names: Sequence[str]) -> list[str]:
    """Of three ``names`` for A, B and C, those that a phase or a pair is made of."""
    return [names[THREE_PHASE.index(letter)] for letter in phase]


def joined(names: Sequence[str]) -> str:
    """The usual way to write several phases as one, such as ``RY`` or ``L1-L2``."""
    return ("" if all(len(name) == 1 for name in names) else "-").join(names)


@dataclass(frozen=True)
class Spelling:
    phases: Mapping[str, str] = field(default_factory=dict)
    """The user's word for A, B, C, ``PAIRS`` and ``THREE_PHASE``. Empty where the user has written none."""
    channels: Mapping[str, str] = field(default_factory=dict)
    """The user's word for L1, L2, L3 and the channels between them."""

    def phase(self, phase: str) -> str:
        named = phase.removeprefix(UNNAMED_PHASE)
        return phase.removesuffix(named) + self.phases.get(named, named)

    def channel(self, channel: str) -> str:
        return self.channels.get(channel, channel)

    def with_channels(self, channels: Mapping[str, str]) -> "Spelling":
        """With the readings' channels. Where these are letters such as R, Y, B, they also name unnamed phases."""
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
