"""Phases and channels as the user writes them. Inside Voltprint they are always A, B, C and L1, L2, L3."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

THREE_PHASE = "ABC"
PAIRS = ("BC", "CA", "AB")
"""The supplies between two phases. Each stands in the place of the phase that it lacks."""
UNNAMED_PHASE = "unnamed "
"""Stands before the letter of a phase that no record or head names, and whose letter is therefore arbitrary."""
PHASE_COLUMNS = ("phase", "recorded_phase", "phase_before", "phase_after")


@dataclass(frozen=True)
class Spelling:
    phases: Mapping[str, str] = field(default_factory=dict)
    """The user's word for A, B, C and ``THREE_PHASE``. Empty where the user has written none."""
    channels: Mapping[str, str] = field(default_factory=dict)
    """The user's word for L1, L2 and L3."""

    def phase(self, phase: str) -> str:
        return self.phases.get(phase, phase)

    def channel(self, channel: str) -> str:
        return self.channels.get(channel, channel)

    def with_channels(self, channels: Mapping[str, str]) -> "Spelling":
        """With the readings' channels. Where these are letters such as R, Y, B, they also name unnamed phases."""
        letters = [channels.get(channel, "") for channel in ("L1", "L2", "L3")]
        if self.phases or not all(letter.isalpha() for letter in letters):
            return replace(self, channels=channels or self.channels)
        whole = "".join(letter[0] for letter in letters).upper()
        return Spelling(dict(zip([*THREE_PHASE, THREE_PHASE], [*letters, whole], strict=True)), channels)

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with its phase and channel columns in the user's words."""
        words = {**dict.fromkeys(PHASE_COLUMNS, self.phase), "channel": self.channel}
        return table.assign(
            **{name: table[name].map(word).astype(table[name].dtype) for name, word in words.items() if name in table}
        )


PLAIN = Spelling()
