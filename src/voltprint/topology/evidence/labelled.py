"""What the terms of the score are learnt from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.grouped import firsts, numbered
from voltprint.topology.background import Background
from voltprint.topology.clusters import Clusters
from voltprint.topology.known import Known
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals
from voltprint.topology.systems import Systems


@dataclass(frozen=True)
class Labelled:
    """Clusters of channels with their labels so far, which are mostly right."""

    cluster: Ints
    """Each channel's."""
    supplies: Supplies
    searched: bool
    """Whether the labels come from a search. If not, they come from the records, or are guesses."""
    known: Known
    settings: Settings

    @cached_property
    def transformers(self) -> int:
        """About how many there are."""
        in_use = len(np.unique(self.supplies.transformer)) if self.searched else np.sqrt(len(self.supplies))
        return int(max(len(set(self.known.transformer.tolist()) - {UNKNOWN}), in_use, 2))

    @property
    def nearby(self) -> int:
        """How many of them a cluster could be on, for all that its place says. A wrong record names one of these."""
        return min(self.transformers, self.settings.nearby)

    @cached_property
    def single_phase(self) -> float:
        """The share of transformers whose channels look like one phase with some wrong labels, and not like three."""
        share, settings = 0.5, self.settings
        if not self.searched and (self.known.phase == UNKNOWN).all():
            return share
        trials = Trials.in_place(self.supplies)
        on_phase = trials.by_phase(np.bincount(self.cluster)[trials.cluster].astype(float))[:, trials.size > 0]
        size, slip = on_phase.sum(axis=0), settings.wrong_phase * (0.05 if self.searched else 0.75)
        log = on_phase * np.log(len(PHASES) * (1 - 2 * slip)) + (size - on_phase) * np.log(len(PHASES) * slip)
        odds = np.where(size == 1, settings.lone_home, np.exp(np.minimum(log, 30)).mean(axis=0))
        for _ in range(50):
            share = (np.sum(share * odds / (share * odds + 1 - share)) + 0.5) / (len(odds) + 2.5)
        return share

    @cached_property
    def line_to_line(self) -> Bools:
        """The clusters that read between two phases, where others read to neutral."""
        return self.known.line_to_line[firsts(self.cluster)]


@dataclass(frozen=True)
class Observed(Labelled):
    """The same, with their voltages."""

    clusters: Clusters
    background: Background
    signals: Signals

    @cached_property
    def examples(self) -> Trials:
        """The transformers as labelled. A cluster whose phase is only a guess stands alone, and teaches nothing."""
        guessed = (np.bincount(self.cluster, self.known.phase != UNKNOWN) == 0) & (not self.searched)
        transformer = numbered(self.supplies.transformer, np.cumsum(guessed) * guessed)
        return Trials.in_place(Supplies(transformer, self.supplies.phase))

    @property
    def sample(self) -> slice:
        """Enough of the clusters to learn from their pairs what chance looks like."""
        return slice(None, None, len(self.clusters) // 300 + 1)

    @cached_property
    def busbar(self) -> Floats:
        """The clusters' busbar voltages less the common mode."""
        return Background.of_common_mode(self.signals.common).damped(self.clusters.busbar)

    @cached_property
    def systems(self) -> Systems:
        """Which transformers supply their customers between two phases, as far as these labels show."""
        return Systems.find(self.known, self.supplies.take(self.cluster), self.settings, self.busbar, self.cluster)

    @cached_property
    def between(self) -> Bools:
        """The clusters that are between two phases, by their own voltage or as their transformer's customers are."""
        return self.line_to_line | (self.systems.between[self.supplies.transformer] > 0.5)
