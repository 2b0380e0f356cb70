"""A supply: the transformer and the phase from which a channel is fed."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from voltprint.data.arrays import Bools, Ints
from voltprint.data.spelling import PAIRS
from voltprint.numerics.grouped import commonest, numbered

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
        return Supplies(self.transformer[rows], self.phase[rows])

    def same_as(self, other: "Supplies") -> Bools:
        return (self.transformer == other.transformer) & (self.phase == other.phase)

    def allows(self, other: "Supplies") -> Bools:
        """Whether `other` agrees with all that is stated here. An ``UNKNOWN`` transformer or phase allows any."""
        transformer = (self.transformer == UNKNOWN) | (self.transformer == other.transformer)
        return transformer & ((self.phase == UNKNOWN) | (self.phase == other.phase))

    def filled_from(self, other: "Supplies") -> "Supplies":
        """With the other's transformer or phase wherever this one's is ``UNKNOWN``."""
        transformer = np.where(self.transformer == UNKNOWN, other.transformer, self.transformer)
        return Supplies(transformer, np.where(self.phase == UNKNOWN, other.phase, self.phase))

    def beside_neutral(self, line_to_line: Bools) -> "Supplies":
        """With the known phases of these rows as indices into ``CONNECTIONS``, so that they differ from the rest."""
        return Supplies(self.transformer, self.phase + len(PHASES) * (line_to_line & (self.phase != UNKNOWN)))

    def commonest(self, group: Ints) -> "Supplies":
        """For each group of rows, the transformer and the phase that most of them state, if any does."""
        return Supplies(*(commonest(group, part, part != UNKNOWN) for part in (self.transformer, self.phase)))

    def numbered(self) -> Ints:
        """For each row, a number from 0 that it shares with the rows on the same supply."""
        return numbered(self.transformer, self.phase)
