"""What the paper's methods give back."""

from dataclasses import dataclass

from voltprint.data.arrays import Floats, Ints
from voltprint.model.supply import Supplies


@dataclass(frozen=True)
class Training:
    """A network's training curves. Those of joint training are empty where there was none."""

    pretraining_loss: Floats
    """Equation 1, for each epoch."""
    reconstruction_loss: Floats
    """Equation 1, before each joint update."""
    clustering_loss: Floats
    """Equation 6, before each joint update."""
    changed: Floats
    """The share of the series that each joint update moved to another cluster."""


@dataclass(frozen=True)
class Clustering:
    """One set of series, clustered. With restarts, ``membership`` is their mean and the rest is the first network's."""

    membership: Floats
    """(series, clusters): larger is closer. Equation 2, or Pearson's r for the ``correlation`` method."""
    embedding: Floats | None = None
    """(series, features): what was clustered, where the method extracts features."""
    centres: Floats | None = None
    """(centres, features): one for each cluster, or with ``split_heads`` one for each head channel."""
    training: Training | None = None

    @property
    def labels(self) -> Ints:
        """Each series' closest cluster."""
        return self.membership.argmax(axis=1)


@dataclass(frozen=True)
class Stage:
    """One run of algorithm 1: over all channels for their transformers, or over one transformer's for their phases."""

    transformer: int | None
    """Whose phases were sought, numbered as in ``Supplies``; ``None`` for the first stage."""
    rows: Ints
    """The rows of the voltage matrix that took part."""
    names: Ints
    """The transformer or phase that each cluster stands for."""
    clustering: Clustering


@dataclass(frozen=True)
class PaperResult:
    """The answer, and the stages behind it. A stage with nothing to separate is not run and not listed."""

    labels: Supplies
    stages: tuple[Stage, ...]
