"""The tree upstream: clusters on one transformer have one substation, MV feeder, regulator and lateral above them."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import TINY, Floats
from voltprint.model.supply import Supplies
from voltprint.topology.background import Background
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings

MOST_ROWS = 300


@dataclass(frozen=True)
class Upstream:
    """Σ over clusters of log min(1, 5 S₁(d) / S₀(d)), for the nearest earlier cluster on their transformer.

    The difference of two voltages holds only the branches between them, so on one transformer it holds no background.
    d is the energy of its background over that of the two local parts. S₁ is the share of pairs on one transformer
    that are further apart than that, and S₀ the share of all pairs. Being near is no evidence, as neighbours are too.
    """

    same_odds: Floats
    other_odds: Floats

    @staticmethod
    def learn(busbar: Floats, background: Background, supplies: Supplies, settings: Settings) -> "Upstream":
        place = (busbar @ background.movements).astype(float)
        own = np.maximum(np.einsum("ct,ct->c", busbar, busbar, dtype=float) - np.sum(place**2, axis=1), TINY)
        place = (place - place.mean(axis=0)).astype(np.float32)
        length, own = np.sum(place**2, axis=1), own.astype(np.float32)
        distance = (length[:, None] + length - 2 * place @ place.T) / (own[:, None] + own)
        cell = np.clip(4 * np.log(np.maximum(distance, 1e-9)) + 40, 0, 79).astype(np.intp)

        def beyond(cells: Floats) -> Floats:
            count = np.bincount(cells.ravel(), minlength=80)[::-1].cumsum()[::-1]
            return (count + 1) / (count[0] + 1) + settings.far_apart

        trials = Trials.in_place(supplies)
        anywhere = beyond(cell[:: len(own) // MOST_ROWS + 1])
        tables = (
            np.minimum.accumulate(np.minimum(5 * beyond(cell[pairs.clusters]) / anywhere, 1))
            for pairs in (trials.same_phase, trials.other_phase)
        )
        return Upstream(*(table.astype(np.float32)[cell] for table in tables))

    def __call__(self, trials: Trials) -> Floats:
        along, across = trials.same_phase, trials.other_phase
        same, other = along.most(self.same_odds[along.clusters]), across.most(self.other_odds[across.clusters])
        return trials.total(np.log(np.where(along.count > 0, same, np.where(across.count > 0, other, 1))))
