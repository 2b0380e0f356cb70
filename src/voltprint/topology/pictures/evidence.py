"""The signal that decided a channel's answer, beside that of the group it was put in and of the rival group."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Ints, median, unit
from voltprint.data.pictures import Picture, packed
from voltprint.data.readings import Readings
from voltprint.model.supply import PHASES
from voltprint.topology.findings import Findings
from voltprint.topology.settings import SETTINGS

READINGS = 96
NEIGHBOURS = 3
"""A group is drawn as the mean of its channels most like the one in question, as other feeders would blur it."""
URGENCY = {"corrected": 3, "uncertain": 2, "filled": 1}
MOVED = 4
LEAST_VOLTS = 0.01
SIGNALS = {"mv_phase": "phase", "upstream": "supply", "impedance": "load"}
"""What is drawn for the term that decided. For any other it is the ``local`` voltage."""
_LAG = np.arange(READINGS) - np.arange(READINGS)[:, None]
UNWHITEN = np.triu(SETTINGS.memory ** np.abs(_LAG))


def evidence(grid: Readings, found: Findings, local: Floats) -> Iterator[Picture]:
    """For each customer whose record is not confirmed, its latest readings; for one that moved, those around then.

    Args:
        local: The channels' local voltages, of length one.
    """
    placed, traces, times = found.placed, found.traces, grid.times
    moves = {(move.meter, move.channel): move for move in found.changes.itertuples()}
    moved = np.array([key in moves for key in zip(placed.meter.tolist(), placed.channel.tolist(), strict=True)])
    wanted = (placed.role == "customer").to_numpy() & (moved | placed.status.isin(URGENCY).to_numpy())
    signal = np.where(moved, "local", placed.decided_by.map(SIGNALS).fillna("local").to_numpy(str))
    groups, seen = _Groups(placed), traces.signals.seen
    step = times.get_indexer(traces.signals.times)
    clock, minutes = times.tz_localize(None).to_numpy("datetime64[s]"), (times[1] - times[0]).total_seconds() / 60
    for kind in np.unique(signal[wanted]):
        rows = np.flatnonzero(wanted & (signal == kind))
        mine = theirs = traces.local
        if kind == "load" and traces.drop is not None:
            mine, theirs = traces.local - traces.drop, traces.drop
        elif kind != "local":
            mine = theirs = traces.signals.voltage - traces.signals.common * seen
        alike = mine[rows] @ (local if kind == "local" else unit(theirs)).T
        levels = median(grid.voltage[placed.row.to_numpy()[rows]], 1)
        for row, channel, likeness, level in zip(rows, placed.iloc[rows].itertuples(), alike, levels, strict=True):
            move = moves.get((channel.meter, channel.channel))
            own, rival, other = groups.compared(int(row), channel, move, kind, likeness)
            moved_at = int(times.searchsorted(move.changed_at)) if move else None
            end = step[seen[row]].max(initial=0) + 1 if moved_at is None else moved_at + READINGS // 2
            start = int(max(min(end, len(times)) - READINGS, 0))
            span = slice(*np.searchsorted(step, [start, start + READINGS]))
            series = np.full((3, min(READINGS, len(times))), np.nan)
            shown = [
                (mine, np.array([row])),
                (theirs, _most_alike(own, likeness)),
                (theirs, _most_alike(other, likeness)),
            ]
            series[:, step[span] - start] = level * _means(shown, seen, span)
            scale = round(float(np.abs(np.nan_to_num(series)).max()) + LEAST_VOLTS, 2)
            drawing = {
                "signal": str(kind),
                "start": str(clock[start]),
                "minutes": minutes,
                "volts": scale,
                "series": packed(series / scale),
                "rival": rival,
                "moved": None if moved_at is None else moved_at - start,
            }
            urgency = MOVED if move else URGENCY[channel.status]
            yield Picture("evidence", channel.meter, channel.channel, channel.transformer, urgency, drawing)


class _Groups:
    """The channels on each transformer and phase."""

    def __init__(self, placed: pd.DataFrame) -> None:
        self._transformer, names = pd.factorize(placed.transformer)
        self._names, self._phase = names.tolist(), pd.Index(PHASES).get_indexer(placed.phase)
        self._numbers = {name: number for number, name in enumerate(self._names)}

    def on(self, transformer: str, phase: str) -> Bools:
        """A blank transformer stands for any, and so does anything but one phase."""
        found = (self._transformer == self._numbers.get(transformer, -1)) | (not transformer)
        return found & (self._phase == PHASES.index(phase)) if phase in PHASES else found

    def compared(
        self, row: int, channel: Any, move: Any, signal: str, likeness: Floats
    ) -> tuple[Bools, list[Any] | None, Bools]:
        """The channel's own group; the rival's role, transformer and phase; and the rival group.

        An MV phase is learnt from the other transformers, so its groups are whole phases less the channel's own.
        """
        wide = signal == "phase"
        outside = ~self.on(channel.transformer, "") if wide else np.arange(len(likeness)) != row
        own = self.on("" if wide else channel.transformer, channel.phase)
        recorded = self.on("" if wide else channel.recorded_transformer, channel.recorded_phase)
        candidates = {} if recorded[row] else {"recorded": recorded}
        if move:
            candidates["earlier"] = self.on(move.transformer_before, move.phase_before) & ~own
        for role, rows in (candidates | {"closest": ~own}).items():
            if (rows & outside).any():
                best = _most_alike(rows & outside, likeness)[-1]
                name, phase = "" if wide else self._names[self._transformer[best]], int(self._phase[best])
                return own & outside, [role, name, phase], self.on(name, PHASES[phase]) & outside
        return own & outside, None, np.zeros(len(likeness), bool)


def _most_alike(among: Bools, likeness: Floats) -> Ints:
    rows = among.nonzero()[0]
    return rows[likeness[rows].argsort()[-NEIGHBOURS:]]


def _means(groups: list[tuple[Floats, Ints]], seen: Bools, span: slice) -> Floats:
    """The mean of each group's rows of a whitened signal, as a voltage again; NaN where the group has no reading."""
    counts = np.array([seen[rows, span].sum(axis=0) for _, rows in groups])
    means = np.array([signal[rows, span].sum(axis=0) for signal, rows in groups]) / np.maximum(counts, 1)
    return np.where(counts > 0, means @ UNWHITEN[: means.shape[1], : means.shape[1]], np.nan)
