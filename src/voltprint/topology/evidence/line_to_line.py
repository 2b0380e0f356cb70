"""Channels that read between two phases, among others that read to neutral.

    ΔV_AB / V_AB ≈ (ΔV_A / V_A + ΔV_B / V_B) / 2

so such a channel follows both of its phases, and not the third.
"""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Bools, Floats
from voltprint.model.supply import PHASES
from voltprint.numerics.grouped import highest
from voltprint.topology.evidence.labelled import Observed
from voltprint.topology.evidence.links import Link, SamePhase
from voltprint.topology.score import Trials


@dataclass(frozen=True)
class LineToLine:
    """Σ over such clusters of ½ (log L_A + log L_B) - k · (how much better it follows C than the weaker of A and B).

    L is the likelihood ratio of its strongest link with a cluster to neutral on that phase of its transformer. The two
    links say the same of the transformer, so each counts half.
    """

    same: SamePhase
    link: Link
    line_to_line: Bools
    sharpness: float

    @staticmethod
    def learn(labelled: Observed, same: SamePhase) -> "LineToLine | None":
        """None unless there are clusters of both kinds."""
        line, settings = labelled.line_to_line, labelled.settings
        if line.all() or not line.any():
            return None
        link = Link.learn(np.array(settings.shared_conductor), np.zeros(0), 0, same.chance, labelled).rising()
        return LineToLine(same, link, line, settings.third_phase * np.sqrt(same.chance.readings))

    def affinity(self) -> Floats:
        """For each two clusters of different kinds, the log likelihood ratio of their having a phase in common."""
        mixed = self.line_to_line[:, None] != self.line_to_line
        return np.log(self.link(self.same.found.value, self.same.found.share)) * mixed

    def __call__(self, trials: Trials) -> Floats:
        line, found = self.line_to_line[trials.cluster], self.same.found
        later, earlier = (
            np.r_[getattr(trials.same_phase, end), getattr(trials.other_phase, end)] for end in ("later", "earlier")
        )
        mixed = line[later] != line[earlier]
        own, star = (np.where(line[later], a, b)[mixed] for a, b in ((later, earlier), (earlier, later)))
        # Column 0 is the phase that the pair lacks.
        cell = len(PHASES) * own + (trials.phase[star] - trials.phase[own]) % len(PHASES)
        pairs = trials.cluster[own], trials.cluster[star]
        odds, beyond = (
            highest(cell, values, len(PHASES) * len(line)).reshape(-1, len(PHASES))
            for values in (
                self.link(found.value[pairs], found.share[pairs]),
                found.value[pairs] * found.share[pairs] ** 0.5,
            )
        )
        present = odds > 0
        links = np.log(np.where(present, odds, 1))[:, 1:].sum(axis=1) / 2
        weaker = np.where(present, beyond, beyond.max(axis=1, keepdims=True) / 2)[:, 1:].min(axis=1)
        return trials.total(links - np.minimum(self.sharpness * np.maximum(beyond[:, 0] - weaker, 0), 8))
