"""The settings of DCTC and its baselines, and what they give back."""

from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, get_args

from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.supply import Supplies
from voltprint.numerics.arrays import Floats, Ints

Distance: TypeAlias = Literal["correlation", "signed", "euclidean"]
Metric: TypeAlias = Distance | Literal["one-sided"]

_POSITIVE = ("filters", "kernel", "stride", "batch_size", "learning_rate", "alpha", "patience")
_NOT_NEGATIVE = ("epochs", "gamma", "max_iterations", "tolerance", "borderline", "seed")


@dataclass(frozen=True, kw_only=True)
class DCTCSettings:
    """The paper's settings (table 2 and section 5.1), then the additions, which ``as_published`` turns off."""

    distance: Distance = "correlation"
    """``correlation`` is √(1 - r²) (equation 4), ``signed`` is √(2(1 - r)), and ``euclidean`` is ‖z - w‖."""
    filters: int = 50
    """The number of filters in each convolution."""
    kernel: int = 10
    """The width of each convolution, in readings."""
    stride: int = 2
    """How many readings a convolution moves on at a time. Each of the two shortens the series by this factor."""
    epochs: int = 100
    """Passes over the series in pretraining."""
    batch_size: int = 32
    """The number of series in each step of pretraining."""
    learning_rate: float = 1e-3
    """Adam's step. The paper gives none; this is Adam's usual one."""
    alpha: float = 1.0
    """Degrees of freedom of the Student-t kernel (equation 2)."""
    gamma: float = 0.1
    """The weight of the clustering loss (equation 7)."""
    max_iterations: int = 200
    """The most updates that joint training makes."""
    tolerance: float = 0.001
    """An update counts as quiet if it moves less than this share of the series to another cluster."""
    patience: int = 5
    """Joint training stops after this many quiet updates in a row."""
    seed: int = 0
    """Decides the starting weights, the order of the batches and the starts of k-means."""

    anchored: bool = True
    """Start each centre at its head meter, or failing that at the mean of its recorded members."""
    split_heads: bool = True
    """With ``anchored``, give each head channel a centre: a transformer's phases can differ more than transformers."""
    shape_start: bool = True
    """With a correlation distance, find the starting centres from the features' shapes and not their levels."""
    one_sided: bool = True
    """Read equation 4 as √(1 - r|r|): the same where r ≥ 0, but a mirror image is far away and not identical."""
    centred: bool = True
    """With a correlation distance, take each timestamp's mean, and each series' own, off the scaled series."""
    restarts: int = 3
    """How many networks are trained, each from its own random start. Their soft assignments are averaged."""
    k_means_starts: int = 10
    """How many times k-means starts afresh when it has centres to find; the tightest result is kept."""
    tie_meters: bool = True
    """Put the channels of one meter on one transformer, and on different phases."""
    borderline: int = 1
    """An update that moves no more than this many series is quiet too, as 0.1% of a few hundred is less than one."""
    window: int | None = 96
    """Series that are longer than this get only the work that this many readings would: they are pretrained on random
    stretches of it, and ``max_iterations`` is cut in proportion. ``None`` does neither.
    """
    max_readings: int | None = 384
    """Identify from at most this many readings of each channel, the most complete stretches. ``None`` uses all."""

    def __post_init__(self) -> None:
        if self.distance not in get_args(Distance):
            raise InputError(
                f"Unknown distance {self.distance!r}: choose from {', '.join(get_args(Distance))}.",
                ErrorCode.BAD_OPTION,
            )
        for name in (*_POSITIVE, "restarts", "k_means_starts", "window", "max_readings"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"The setting {name} must be above 0, not {value}.", ErrorCode.BAD_OPTION)
        for name in _NOT_NEGATIVE:
            if not (value := getattr(self, name)) >= 0:
                raise InputError(f"The setting {name} must be 0 or more, not {value}.", ErrorCode.BAD_OPTION)

    @property
    def metric(self) -> Metric:
        """The distance in force."""
        return "one-sided" if self.distance == "correlation" and self.one_sided else self.distance

    @classmethod
    def as_published(cls, **changes: Any) -> Self:
        """The paper's method with every addition off, and then ``changes`` applied."""
        plain: dict[str, Any] = dict.fromkeys(
            ("anchored", "split_heads", "shape_start", "one_sided", "centred", "tie_meters"), False
        )
        plain |= {"restarts": 1, "k_means_starts": 1, "borderline": 0, "window": None, "max_readings": None}
        return cls(**plain | changes)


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
