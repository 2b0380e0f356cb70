"""How alike the voltages on each transformer are, in an order that shows its clusters."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from voltprint.data.arrays import Floats, Ints
from voltprint.data.pictures import Picture, packed
from voltprint.model.supply import CONNECTIONS

MOST_CHANNELS = 90
"""A larger transformer is shown by an even sample of its channels."""


def similarity(local: Floats, placed: pd.DataFrame) -> Iterator[Picture]:
    """Each transformer's matrix of correlations below the diagonal, by phase and then by likeness."""
    meter, phase = placed.meter.to_numpy(), pd.Index(CONNECTIONS).get_indexer(placed.phase)
    customer, open_ = (placed.role == "customer").to_numpy(), placed.status.isin(["corrected", "uncertain"]).to_numpy()
    for name, everyone in placed.groupby("transformer").indices.items():
        rows = everyone[customer[everyone]]
        if len(rows) < 2:
            continue
        shown = rows[np.argsort(phase[rows], kind="stable")]
        shown = shown[np.linspace(0, len(rows) - 1, min(len(rows), MOST_CHANNELS)).round().astype(int)]
        steps = local[shown]
        alike = steps @ steps.T
        order = _cluster_order(alike)
        order = order[np.argsort(phase[shown[order]], kind="stable")]
        drawing = {
            "meters": meter[shown[order]].tolist(),
            "sizes": np.bincount(phase[shown], minlength=len(CONNECTIONS)).tolist(),
            "of": len(rows),
            "lower": packed(alike[np.ix_(order, order)][np.tri(len(order), k=-1, dtype=bool)]),
        }
        yield Picture("similarity", "", "", name, int(open_[rows].sum()), drawing)


def _cluster_order(alike: Floats) -> Ints:
    """Next comes the row most like any before it, which keeps every single-linkage cluster together."""
    order, nearest, free = [0], alike[0], np.ones(len(alike), bool)
    for _ in range(len(alike) - 1):
        free[order[-1]] = False
        nearest = np.where(free, np.maximum(nearest, alike[order[-1]]), -np.inf)
        order.append(int(nearest.argmax()))
    return np.array(order)
