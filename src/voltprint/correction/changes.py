"""One finding about a model: the edits that would put it right, and how sure it is."""

from dataclasses import dataclass

from voltprint.model.multiphase import Edit

SURE = 0.95
"""The confidence from which a change is applied."""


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
