"""Outages: meters that lose supply together share something upstream, and one that stays on does not share it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln

from voltprint.numerics.arrays import Floats
from voltprint.numerics.grouped import sums
from voltprint.topology.evidence.labelled import Observed
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings


@dataclass(frozen=True)
class Outages:
    """Σ over transformers and outages of the log probability that just these of its clusters were off.

    An outage hits a transformer with chance h. It then takes all of it or, behind a fuse or on one phase, any share:

        P = (1 - h) · [none off] + h · whole · [all off] + h · (1 - whole) · B(off + 1, on + 1)

    The brackets allow for a cluster whose readings mislead. h is the share of the nearby transformers that it hit.
    """

    states: Floats
    """The shares of each cluster's meters that were off and on, or of one meter, of shape (2, clusters, outages)."""
    hit: Floats
    settings: Settings

    @staticmethod
    def learn(labelled: Observed) -> "Outages | None":
        """The term, or None if no outage hit some meters and spared others."""
        known, cluster, state = labelled.known, labelled.cluster, labelled.signals.outages
        if not state.size:
            return None
        # A head is above every fuse, so it stays on even if all the customers who are metered go off.
        states = (state < 0, (state > 0) & ~known.head[:, None])
        counts = np.stack([sums(cluster, each.astype(np.float32), known.share_of_meter) for each in states])
        off = sums(labelled.supplies.transformer, counts[0])
        hit = np.clip(np.count_nonzero(off > 0.5 * np.median(off[off > 0]), axis=0) / labelled.nearby, 0.05, 0.5)
        return Outages(counts / np.maximum(counts.sum(axis=0), 1), hit, labelled.settings)

    def __call__(self, trials: Trials) -> Floats:
        off, on = np.zeros((2, len(trials), len(self.hit)))
        for total, shares in zip((off, on), self.states, strict=True):
            total[: trials.trial.max(initial=-1) + 1] = sums(trials.trial, shares, rows=trials.cluster)
        whole, slip = self.settings.whole_outage, self.settings.misread_outage
        spared, dark = (slip**wrong * (1 - slip) ** right for wrong, right in ((off, on), (on, off)))
        part = np.exp(betaln(off + 1, on + 1))
        return np.log((1 - self.hit) * spared + self.hit * (whole * dark + (1 - whole) * part) + 1e-300).sum(axis=1)
