"""What every identification method is told about the channels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.model.supply import UNKNOWN, Supplies


@dataclass(frozen=True)
class Known:
    """What the records say of each channel. Every array has one entry for each row of the voltage matrix."""

    meter: Ints
    """The channel's meter, numbered from 0. The channels of a three-phase meter share a number."""
    head: Bools
    """Whether the channel is on a head meter, whose transformer and phase are nearly always right."""
    transformer: Ints
    """The recorded transformer, from 0 to ``transformers - 1``, or ``UNKNOWN``."""
    phase: Ints
    """The recorded phase as an index into ``PHASES``, or ``UNKNOWN``."""
    transformers: int
    """How many transformers the records name."""
    verified: Bools
    """Whether a crew has checked the channel's record."""
    terminal: Ints
    """L1 to L3 as 0 to 2, or ``UNKNOWN`` on a single-phase meter."""
    checked_on: NDArray[np.datetime64]
    """The day of a crew's check, or NaT."""

    @property
    def recorded(self) -> Supplies:
        return Supplies(self.transformer, self.phase)

    def agrees_with(self, supplies: Supplies) -> Bools:
        """Whether each record allows the given supply."""
        return self.recorded.allows(supplies)

    @property
    def share_of_meter(self) -> Floats:
        """One over the number of channels that each one's meter has."""
        return 1 / np.bincount(self.meter)[self.meter]

    def crowds(self, cluster: Ints) -> Ints:
        """For each cluster, the transformer that most of its records name if that is two or more; else ``UNKNOWN``."""
        booked = self.recorded.commonest(cluster).transformer
        return np.where(np.bincount(cluster, self.transformer == booked[cluster]) >= 2, booked, UNKNOWN)

    def in_order_of_mention(self) -> tuple["Known", Ints]:
        """With meters and transformers numbered as they first appear; and each transformer's old number."""
        names = pd.unique(np.r_[self.transformer[self.transformer != UNKNOWN], np.arange(self.transformers)])
        transformer = np.append(np.argsort(names), UNKNOWN)[self.transformer]
        return replace(self, meter=pd.factorize(self.meter)[0], transformer=transformer), names

    def take(self, rows: Ints) -> "Known":
        """The chosen channels. Meters and transformers keep their numbers."""
        arrays = ("meter", "head", "transformer", "phase", "verified", "terminal", "checked_on")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})
