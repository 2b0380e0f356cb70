"""A meter's own channels: those of a three-phase meter are on one transformer, and on different phases."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from voltprint.numerics.arrays import Floats, Ints
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.evidence.records import log_odds
from voltprint.topology.known import Known
from voltprint.topology.score import Trials


@dataclass(frozen=True)
class Meters:
    """Σ over pairs of clusters that share n meters of ± √n times the log odds against a meter being split.

    The odds are finite, and low for one meter between two crowds, because a channel may be in the wrong cluster. The
    answer itself never splits a meter.
    """

    ties: Floats
    """For each two clusters, the log odds that their shared meters give."""

    @staticmethod
    def learn(labelled: Labelled) -> "Meters | None":
        """The term, or None if every meter has one channel."""
        cluster, settings = labelled.cluster, labelled.settings
        if (labelled.known.share_of_meter == 1).all():
            return None
        (a, b), shared = shared_meters(cluster, labelled.known)
        several, ties = np.bincount(cluster) > 1, np.zeros((len(labelled.supplies),) * 2, np.float32)
        weight = np.where((shared == 1) & several[a] & several[b], settings.lone_tie, np.sqrt(shared))
        ties[a, b] = weight * log_odds(settings.wrong_meter, labelled.nearby)
        return Meters(ties)

    def __call__(self, trials: Trials) -> Floats:
        apart, together = (pairs.total(self.ties[pairs.clusters]) for pairs in (trials.other_phase, trials.same_phase))
        return trials.total(apart - together)


def shared_meters(cluster: Ints, known: Known) -> tuple[tuple[Ints, Ints], Floats]:
    """The pairs of clusters that share meters, both ways round, and how many each pair shares."""
    holds = sparse.csr_array((np.ones(len(cluster)), (cluster, known.meter)))
    shared = (holds @ holds.T).tocoo()
    apart = shared.row != shared.col
    return (shared.row[apart], shared.col[apart]), shared.data[apart]
