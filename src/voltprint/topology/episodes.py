"""Follow each channel through time, as a series of episodes that are labelled apart."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.data.options import Progress
from voltprint.model.supply import UNKNOWN
from voltprint.numerics.grouped import best, firsts, numbered, sums
from voltprint.topology.changes import Breaks, find_breaks
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals
from voltprint.topology.solution import Solution, solve


@dataclass(frozen=True)
class Move:
    row: int
    at: pd.Timestamp
    """The first reading on the new connection."""
    before: tuple[int, int]
    """Transformer and phase."""
    after: tuple[int, int]


@dataclass(frozen=True)
class Episodes:
    """Periods in each of which a channel stays where it is. Row k below the number of channels is channel k's last."""

    channel: Ints
    start: Ints
    stop: Ints
    stale: Bools
    """Whether it follows a cable's transfer, so that its recorded transformer is a poor guide."""

    def cut(self, breaks: Breaks) -> tuple["Episodes", Ints]:
        """The episodes between the breaks, and for each the row of the one that it was cut from."""
        cut = (breaks.step > self.start) & (breaks.step < self.stop)
        start, stop = np.r_[np.where(cut, breaks.step, self.start), self.start[cut]], np.r_[self.stop, breaks.step[cut]]
        whole = np.r_[np.arange(len(cut)), np.flatnonzero(cut)]
        stale = np.r_[self.stale | (cut & breaks.transfer), self.stale[cut]]
        return Episodes(self.channel[whole], start, stop, stale), whole

    def split(self, signals: Signals, known: Known) -> tuple[Signals, Known]:
        """A row for each. A record may speak of any, a head's of the longest, and a field check of that of its date."""
        steps, known = np.arange(len(signals.times)), known.take(self.channel)
        head = known.head & np.isin(np.arange(len(self.start)), best(self.channel, self.stop - self.start))
        days = signals.times.tz_localize(None).normalize().to_numpy()
        verified = known.verified & ((self.start == 0) | (known.checked_on > days[self.start]))
        verified &= (self.stop == len(steps)) | (known.checked_on < days[self.stop - 1])
        # A transferred cable's records are stale together, so they count as one.
        cable = numbered(known.transformer, self.start * self.stale)
        repeats = self.stale & ~verified & (np.arange(len(cable)) != firsts(cable)[cable])
        known = replace(
            known,
            meter=numbered(known.meter, self.start),
            head=head,
            verified=verified,
            transformer=np.where(repeats, UNKNOWN, known.transformer),
            phase=np.where(known.head & ~head, UNKNOWN, known.phase),
        )
        first = self.start + (self.start > 0)  # The step across a move belongs to neither side.
        return signals.take(self.channel, (steps >= first[:, None]) & (steps < self.stop[:, None])), known

    def successive(self) -> tuple[Ints, Ints]:
        """Each episode that has a next one, and that next one."""
        in_time = np.lexsort((self.start, self.channel))
        goes_on = np.flatnonzero(np.diff(self.channel[in_time]) == 0)
        return in_time[goes_on], in_time[goes_on + 1]

    def joined(self, series: Floats, position: Ints) -> Floats:
        """The episodes' series put end to end, with each channel's in the row given by its `position`."""
        return sums(position[self.channel], series)


def follow(signals: Signals, known: Known, settings: Settings, progress: Progress) -> tuple[Episodes, Solution, Breaks]:
    """Solve, and again for as long as new breaks show. Gives the episodes, their solution and the breaks still open."""
    count, length = signals.seen.shape
    episodes = Episodes(np.arange(count), np.zeros(count, int), np.full(count, length), np.zeros(count, bool))
    solution = solve(signals, known, settings, progress)
    breaks = find_breaks(solution, settings)
    for _ in range(settings.rounds_of_breaks):
        finer, earlier = episodes.cut(breaks)
        if len(finer.channel) == len(episodes.channel):
            break
        start = solution.found.take(earlier), solution.background
        episodes, solution = finer, solve(*finer.split(signals, known), settings, progress, start)
        breaks = find_breaks(solution, settings)
    return episodes, solution, breaks
