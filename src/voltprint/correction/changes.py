"""One finding about a model: the edits that would put it right, and how sure it is."""

from dataclasses import dataclass

import numpy as np

from voltprint.model.multiphase import Edit
from voltprint.numerics.arrays import Floats

SURE = 0.95
"""The confidence from which a change is applied."""


def as_written(confidence: Floats | float) -> Floats:
    """A confidence as the tables give it: rounded down to four places, and never one."""
    return np.floor(1e4 * np.minimum(confidence, 0.9999)) / 1e4


@dataclass(frozen=True)
class Change:
    """Some edits that stand or fall together, such as those that put a whole lateral on another phase."""

    edits: tuple[Edit, ...]
    confidence: float
    effect: float
    """How far it moves the voltage that it moves most, as a share of that voltage."""
    evidence: str
    interval: tuple[float, float] | None = None
    """The 90% interval of the last edit's value."""

    @property
    def applied(self) -> bool:
        """Whether it is sure enough to make."""
        return self.confidence >= SURE
