"""A meter's own channels: those of a three-phase meter are on one transformer, and on different phases."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from voltprint.data.arrays import Floats, Ints
from voltprint.topology.evidence.records import log_odds
from voltprint.topology.known import Known
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings


def shared_meters(cluster: Ints, known: Known) -> Floats:
    """How many meters each two clusters share."""
    holds = sparse.csr_array((np.ones(len(cluster), np.float32), (cluster, known.meter)))
    shared = (holds @ holds.T).toarray()
    np.fill_diagonal(shared, 0)
    return shared


@dataclass(frozen=True)
class Meters:
    """Σ over pairs of clusters that share meters of ± the log odds against a meter being split.

    The odds are finite because a channel may be in the wrong cluster. The answer itself never splits a meter.
    """

    ties: Floats
    """For each two clusters, the log odds that their shared meters give."""

    @staticmethod
    def of(cluster: Ints, known: Known, transformers: int, settings: Settings) -> "Meters":
        shared, several = shared_meters(cluster, known), np.bincount(cluster) > 1
        weight = np.where((shared == 1) & several & several[:, None], np.float32(settings.lone_tie), np.sqrt(shared))
        return Meters(weight * log_odds(settings.wrong_meter, transformers))

    def __call__(self, trials: Trials) -> Floats:
        apart, together = (pairs.total(self.ties[pairs.clusters]) for pairs in (trials.other_phase, trials.same_phase))
        return trials.total(apart - together)
