"""The data behind the report's pictures, taken while the readings are in memory."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from voltprint.analysis.findings import Findings
from voltprint.model.outcome import Picture, packed, picture_table
from voltprint.model.readings import Readings
from voltprint.model.supply import CONNECTIONS, PHASES, UNKNOWN
from voltprint.numerics.arrays import Bools, Floats, Ints, median, on_one_thread, unit
from voltprint.numerics.common_mode import principal_components
from voltprint.topology.by_voltage import Traces
from voltprint.topology.settings import SETTINGS

if TYPE_CHECKING:
    from voltprint.papers.dctc.settings import Stage


READINGS = 96
NEIGHBOURS = 3
"""A group is drawn as the mean of its channels most like the one in question, as other feeders would blur it."""
URGENCY = {"corrected": 3, "uncertain": 2, "filled": 1}
MOVED = 4
LEAST_SCALE = 0.01
SIGNALS = {"mv_phase": "phase", "upstream": "supply", "impedance": "load"}
"""What is drawn for the term that decided. For any other it is the ``local`` voltage."""
_LAG = np.arange(READINGS) - np.arange(READINGS)[:, None]
UNWHITEN = np.triu(SETTINGS.memory ** np.abs(_LAG))


def evidence(
    readings: Readings, placed: pd.DataFrame, changes: pd.DataFrame, traces: Traces, local: Floats
) -> Iterator[Picture]:
    """For each customer whose record is not confirmed, its latest readings; for one that moved, those around then.

    Args:
        placed: The channels that have a voltage.
        local: Their local voltages, of length one.
    """
    times, moves = readings.times, {(move.meter, move.channel): move for move in changes.itertuples()}
    moved = np.array([key in moves for key in zip(placed.meter.tolist(), placed.channel.tolist(), strict=True)])
    wanted = (placed.role == "customer").to_numpy() & (moved | placed.status.isin(URGENCY).to_numpy())
    wanted &= (placed.decided_by != "energy").to_numpy()
    signal = np.where(moved, "local", placed.decided_by.map(SIGNALS).fillna("local").to_numpy(str))
    groups, seen = _Groups(placed), traces.signals.seen
    step = times.get_indexer(traces.signals.times)
    for kind in np.unique(signal[wanted]):
        rows = np.flatnonzero(wanted & (signal == kind))
        mine = theirs = traces.local
        if kind == "load" and traces.drop is not None:
            mine, theirs = traces.local - traces.drop, traces.drop
        elif kind != "local":
            mine = theirs = traces.signals.voltage - traces.signals.common * seen
        alike = mine[rows] @ (local if kind == "local" else unit(theirs)).T
        levels = median(readings.voltage[placed.row.to_numpy()[rows]], 1)
        for row, channel, likeness, level in zip(rows, placed.iloc[rows].itertuples(), alike, levels, strict=True):
            move = moves.get((channel.meter, channel.channel))
            own, rival, other = groups.compared(int(row), channel, move, kind, likeness)
            moved_at = int(times.searchsorted(move.changed_at)) if move else None
            start = _start(len(times), step[seen[row]].max(initial=0) + 1, moved_at)
            span = slice(*np.searchsorted(step, [start, start + READINGS]))
            series = np.full((3, min(READINGS, len(times))), np.nan)
            shown = [
                (mine, np.array([row])),
                (theirs, _most_alike(own, likeness)),
                (theirs, _most_alike(other, likeness)),
            ]
            series[:, step[span] - start] = level * _means(shown, seen, span)
            yield _picture(
                channel,
                str(kind),
                series,
                rival,
                times[start : start + 2],
                None if moved_at is None else moved_at - start,
            )


def balances(readings: Readings, found: Findings) -> Iterator[Picture]:
    """The same where energy decided: the channel's load, beside what the other customers leave of each head's."""
    if found.flows is None:
        return
    allocation, heads, times = found.flows.allocation, found.flows.heads, readings.times[1:]
    moves = {(move.meter, move.channel): move for move in found.changes.itertuples()}
    cells = list(zip(found.names(heads.transformer), heads.phase.tolist(), strict=True))
    number = {cell: k for k, cell in reversed(list(enumerate(cells)))}

    def cell_of(transformer: str, phase: str) -> int | None:
        """A load on several phases is shown on the first, and on a head with only a total, in that."""
        return number.get((transformer, PHASES.index(phase[:1] or "A")), number.get((transformer, UNKNOWN)))

    placed = found.placed.iloc[found.flows.rows].reset_index(drop=True)
    for channel in placed[
        (placed.decided_by == "energy") & (placed.status.isin(URGENCY) | placed.meter.isin(found.changes.meter))
    ].itertuples():
        move, own = moves.get((channel.meter, channel.channel)), cell_of(channel.transformer, channel.phase)
        if own is None or not (move or channel.status in URGENCY):
            continue
        role, name, phase = "recorded", channel.recorded_transformer, channel.recorded_phase
        if move:
            role, name, phase = "earlier", move.transformer_before, move.phase_before
        theirs, load = (
            cell_of(name, phase if phase in CONNECTIONS else channel.phase),
            allocation.balance.load[channel.Index],
        )
        shown, moved_at = (
            [own] if theirs in (None, own) else [own, theirs],
            int(times.searchsorted(move.changed_at)) if move else None,
        )
        # A load shows best on its busiest day.
        start = _start(len(load), int(np.convolve(load**2, np.ones(READINGS), "full").argmax()) + 1, moved_at)
        span = slice(start, start + READINGS)
        left = allocation.rest[shown, span] + allocation.shares(np.array([channel.Index]))[0][shown, span] * load[span]
        series = np.full((3, left.shape[1]), np.nan)
        series[: 1 + len(shown)] = _unwhitened(np.r_[[load[span]], left])
        rival = [role, name, CONNECTIONS.index(phase) if phase in CONNECTIONS else None] if len(shown) > 1 else None
        yield _picture(
            channel, "energy", series, rival, times[start : start + 2], None if moved_at is None else moved_at - start
        )


def _start(length: int, end: int, moved_at: int | None) -> int:
    """Of the readings that are shown: those up to `end`, or those around a move."""
    return int(max(min(end if moved_at is None else moved_at + READINGS // 2, length) - READINGS, 0))


def _picture(
    channel: Any, signal: str, series: Floats, rival: list[Any] | None, first: pd.DatetimeIndex, moved: int | None
) -> Picture:
    """`first` holds the first two times."""
    scale = round(float(np.abs(np.nan_to_num(series)).max()) + LEAST_SCALE, 2)
    drawing = {
        "signal": signal,
        "start": first[0].strftime("%Y-%m-%dT%H:%M:%S"),
        "minutes": (first[1] - first[0]).total_seconds() / 60,
        "scale": scale,
        "series": packed(series / scale),
        "rival": rival,
        "moved": moved,
    }
    urgency = URGENCY[channel.status] if moved is None else MOVED
    return Picture("evidence", channel.meter, channel.channel, channel.transformer, urgency, drawing)


def _unwhitened(series: Floats) -> Floats:
    return series @ UNWHITEN[: series.shape[1], : series.shape[1]]


class _Groups:
    """The channels on each transformer and phase."""

    def __init__(self, placed: pd.DataFrame) -> None:
        self._transformer, names = pd.factorize(placed.transformer)
        self._names, self._phase = names.tolist(), pd.Index(CONNECTIONS).get_indexer(placed.phase)
        self._numbers = {name: number for number, name in enumerate(self._names)}

    def on(self, transformer: str, phase: str) -> Bools:
        """A blank transformer stands for any, and so does anything but one phase."""
        found = (self._transformer == self._numbers.get(transformer, -1)) | (not transformer)
        return found & (self._phase == CONNECTIONS.index(phase)) if phase in CONNECTIONS else found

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
                return own & outside, [role, name, phase], self.on(name, CONNECTIONS[phase]) & outside
        return own & outside, None, np.zeros(len(likeness), bool)


def _most_alike(among: Bools, likeness: Floats) -> Ints:
    rows = among.nonzero()[0]
    return rows[likeness[rows].argsort()[-NEIGHBOURS:]]


def _means(groups: list[tuple[Floats, Ints]], seen: Bools, span: slice) -> Floats:
    """The mean of each group's rows of a whitened signal, as a voltage again; NaN where the group has no reading."""
    counts = np.array([seen[rows, span].sum(axis=0) for _, rows in groups])
    means = np.array([signal[rows, span].sum(axis=0) for signal, rows in groups]) / np.maximum(counts, 1)
    return np.where(counts > 0, _unwhitened(means), np.nan)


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


MOST_POINTS = 200
"""On one curve."""
CURVES = ("pretraining_loss", "reconstruction_loss", "clustering_loss")


def learning(stages: Sequence["Stage"], placed: pd.DataFrame) -> Iterator[Picture]:
    """One picture for each stage with a network. That of the first stage has no transformer."""
    for stage in stages:
        training, embedding = stage.clustering.training, stage.clustering.embedding
        if training is None or embedding is None:
            continue
        own, first = placed.iloc[stage.rows], stage.transformer is None
        x, y = _principal_components(embedding)
        drawing = {
            **{name: _curve(getattr(training, name)) for name in CURVES},
            "meters": own.meter.tolist(),
            "groups": own.transformer.tolist() if first else [PHASES.index(phase) for phase in own.phase],
            "x": _listed(x),
            "y": _listed(y),
        }
        yield Picture("learning", "", "", "" if first else own.transformer.iloc[0], int(first), drawing)


def _principal_components(embedding: Floats) -> Floats:
    """The first two, as rows; zero where the embedding has fewer."""
    return np.vstack([principal_components(np.nan_to_num(embedding), 2)[0].T, np.zeros(len(embedding))])[:2]


def _curve(values: Floats) -> dict[str, list]:
    steps = np.linspace(0, len(values) - 1, min(len(values), MOST_POINTS)).round().astype(int)
    return {"x": (steps + 1).tolist(), "y": _listed(values[steps])}


def _listed(values: Floats) -> list[float | None]:
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values.tolist()]


@on_one_thread
def pictures(readings: Readings, found: Findings) -> pd.DataFrame:
    """Every picture of one solution."""
    drawn = [*learning(found.stages, found.placed)]
    if traces := found.traces:
        local, placed = unit(traces.local), found.placed.iloc[traces.rows]
        drawn = [*evidence(readings, placed, found.changes, traces, local), *similarity(local, placed), *drawn]
    return picture_table([*drawn, *balances(readings, found)])
