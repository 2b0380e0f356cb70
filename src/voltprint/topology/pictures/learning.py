"""The training curves and the embedding of each network that the paper's methods trained."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from voltprint.data.arrays import Floats
from voltprint.data.pictures import Picture
from voltprint.model.supply import PHASES

if TYPE_CHECKING:
    from voltprint.topology.paper.results import Stage

MOST_POINTS = 200
"""On one curve."""
CURVES = ("pretraining_loss", "reconstruction_loss", "clustering_loss")


def learning(stages: Sequence["Stage"], placed: pd.DataFrame) -> Iterator[Picture]:
    """One picture for each stage with a network. That of the first stage has no transformer."""
    for stage in stages:
        training, embedding = stage.clustering.training, stage.clustering.embedding
        if training is None or embedding is None:
            continue
        own, first = placed.iloc[stage.rows], stage.transformer is None
        x, y = _principal_components(embedding)
        drawing = {
            **{name: _curve(getattr(training, name)) for name in CURVES},
            "meters": own.meter.tolist(),
            "groups": own.transformer.tolist() if first else [PHASES.index(phase) for phase in own.phase],
            "x": _listed(x),
            "y": _listed(y),
        }
        yield Picture("learning", "", "", "" if first else own.transformer.iloc[0], int(first), drawing)


def _principal_components(embedding: Floats) -> Floats:
    """The first two, as rows; zero where the embedding has fewer."""
    left, size, _ = np.linalg.svd(np.nan_to_num(embedding - embedding.mean(axis=0)), full_matrices=False)
    return np.vstack([(left * size).T, np.zeros(len(embedding))])[:2]


def _curve(values: Floats) -> dict[str, list]:
    steps = np.linspace(0, len(values) - 1, min(len(values), MOST_POINTS)).round().astype(int)
    return {"x": (steps + 1).tolist(), "y": _listed(values[steps])}


def _listed(values: Floats) -> list[float | None]:
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values.tolist()]
