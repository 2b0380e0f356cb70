"""Transformers that run in parallel, or whose LV networks are tied together, so that both feed the same customers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, unit
from voltprint.numerics.common_mode import leading_eigenvectors
from voltprint.numerics.grouped import commonest, firsts, members, numbered, sums, totals
from voltprint.topology.by_energy import Flows
from voltprint.topology.by_voltage import Traces
from voltprint.topology.confidence import Answer, Posterior
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings

MV_MOVEMENTS = 16


@dataclass(frozen=True)
class Ties:
    """Which transformers are tied to each other."""

    leader: Ints
    """For each named transformer, the lowest number among those that it is tied to, itself included."""

    @staticmethod
    def find(answer: Answer, known: Known, traces: Traces | None, flows: Flows | None, settings: Settings) -> "Ties":
        """From the heads' power, from the voltages, and from records that are all overruled the same way."""
        pairs = [_absorbed(answer.supplies, known, settings)]
        pairs += [_by_power(flows, settings)] if flows else []
        pairs += [_by_unbalance(answer, known, traces, settings)] if traces else []
        ends, count = np.hstack(pairs), known.transformers
        ends = ends[:, ends.max(axis=0) < count]
        group = connected_components(sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (count, count)))[1]
        return Ties(firsts(group)[group])

    @property
    def groups(self) -> list[Ints]:
        """The numbers of the transformers in each tie."""
        return [np.flatnonzero(self.leader == first) for first in np.flatnonzero(np.bincount(self.leader) > 1)]

    def merged(self, answer: Answer, known: Known) -> tuple[Answer, Known]:
        """Both with each group of tied transformers as one."""
        leader = self._of_any(answer)
        return answer.renumbered(leader), replace(known, transformer=leader[known.transformer])

    def _of_any(self, answer: Answer) -> Ints:
        """``leader`` for every number in the answer, and last for ``UNKNOWN``."""
        beyond = np.arange(len(self.leader), answer.confidence.posterior.transformer.max() + 1)
        return np.r_[self.leader, beyond, UNKNOWN]

    def applied(self, answer: Answer, known: Known, pooled: Bools) -> Answer:
        """No record is corrected within a tie: it is as likely as what was found.

        The `pooled` channels were placed against the tied heads together. Their record chooses among those, if it can.
        """
        leader = self._of_any(answer)

        def shared(posterior: Posterior) -> Posterior:
            row, name = members(leader + 1, leader[posterior.transformer] + 1)
            name, own = np.where(name == len(leader) - 1, UNKNOWN, name), posterior.transformer[row]
            record, pool = known.transformer[posterior.of[row]], pooled[posterior.of[row]]
            weight = np.where(
                leader[record] == leader[own], (name == record) | (name == own) & ~pool, (name == own) | pool
            )
            weight = weight / np.bincount(row, weight)[row]
            return Posterior.from_odds(posterior.of[row], name, posterior.phases[row] * weight[:, None])

        found, sure = answer.supplies, answer.confidence
        within = leader[found.transformer] == leader[known.transformer]
        return replace(
            answer,
            supplies=replace(found, transformer=np.where(within, known.transformer, found.transformer)),
            confidence=replace(sure, posterior=shared(sure.posterior), grouping=shared(sure.grouping)),
            moves=[m for m in answer.moves if m.before[0] == m.after[0] or leader[m.before[0]] != leader[m.after[0]]],
        )


def _by_power(flows: Flows, settings: Settings) -> Ints:
    """Pairs of transformers whose heads share one load curve, or each lack what the other has too much of."""
    names, head = np.unique(flows.heads.transformer, return_inverse=True)
    found = flows.allocation
    whole, rest = sums(head, found.balance.head.reshape(found.rest.shape)), sums(head, found.rest)
    # A transfer also leaves opposite remainders, but only in the span that holds it.
    spans = [rest[:, span] for span in found.balance.spans]
    flow = np.median([-part @ part.T / part.shape[1] for part in spans], axis=0)
    opposed, size = np.median([-unit(part) @ unit(part).T for part in spans], axis=0), np.mean(whole**2, axis=1)
    tied = (opposed > settings.opposed_heads) & (flow > settings.tie_flow * np.minimum(size[:, None], size))
    return names[np.argwhere(np.triu(tied | (unit(whole) @ unit(whole).T > settings.parallel_heads), 1)).T]


def _by_unbalance(answer: Answer, known: Known, traces: Traces, settings: Settings) -> Ints:
    """Pairs of transformers whose phases differ alike, far beyond what either shares with any other.

    The differences between the phases are local, but for an MV part that the other transformers show too. A cable whose
    records are overruled is tested in the same way against the transformer that they name.
    """
    stayed = ~np.isin(traces.rows, [move.row for move in answer.moves]) & ~known.line_to_line[traces.rows]
    found = answer.supplies.take(traces.rows)
    whole = totals(found.transformer[stayed][firsts(found.numbered()[stayed])], None, found.transformer.max() + 1) > 1
    if whole.sum() < 2:
        return np.zeros((2, 0), int)
    names, rows = np.flatnonzero(whole), np.flatnonzero(stayed & whole[found.transformer])
    busbar = traces.less_common(traces.busbar)
    # Single-phase transformers show the MV part best, zone by zone.
    poles = unit(busbar[np.unique(traces.cluster[~whole[found.transformer]])])
    above = unit(leading_eigenvectors(poles @ poles.T, MV_MOVEMENTS)[1][:, :MV_MOVEMENTS].T @ poles)

    def local(series: Floats) -> Floats:
        return series - series @ above.T @ above

    phase, cluster, told = found.phase[rows], traces.cluster[rows], known.take(traces.rows[rows])
    group, busbar = np.searchsorted(names, found.transformer[rows]), local(busbar[cluster])
    quiet = (np.sum(busbar**2, axis=1, dtype=float) + TINY) ** -2 / np.sqrt(np.bincount(cluster)[cluster])
    series = _unbalance(busbar, group, phase, quiet)
    alike, error = _partial_correlations(series), (2 * busbar.shape[1]) ** -0.5
    second = np.sort(alike, axis=1)[:, -2] if len(alike) > 2 else np.full(len(alike), 0.3)
    least = np.maximum(settings.tie_stands_out * np.maximum(second[:, None], second), max(settings.tied, 7 * error))
    pairs = np.argwhere(np.triu(alike > least)).tolist()

    booked = np.where(np.isin(told.transformer, names), np.searchsorted(names, told.transformer), group)
    cable = numbered(booked, group)
    for number in np.unique(
        cable[(np.bincount(cable, told.share_of_meter)[cable] > settings.crowd) & (booked != group)]
    ):
        own = np.flatnonzero(cable == number)
        here, there, tried = group[own[0]], booked[own[0]], series.copy()
        voltage = local(traces.less_common(traces.signals.voltage[rows[own]]))
        tried[here] = _unbalance(voltage, np.zeros(len(own), int), phase[own], np.ones(len(own)))
        alike = _partial_correlations(tried)[here]
        rival = np.delete(alike, there).max() if len(alike) > 2 else 0.15
        if alike[there] > max(settings.tie_stands_out * rival, settings.tied / 2, 4.5 * error):
            pairs.append([here, there])
    return names[np.array(pairs, int).reshape(-1, 2).T]


def _unbalance(voltage: Floats, group: Ints, phase: Ints, weight: Floats) -> Floats:
    """For each group of channels, its phases' weighted means less the mean of those, end to end and of length one."""
    cell = len(PHASES) * group + phase
    means = np.zeros((len(PHASES) * (group.max() + 1), voltage.shape[1]), np.float32)
    means[: cell.max() + 1] = sums(cell, voltage, weight / np.bincount(cell, weight)[cell])
    means = means.reshape(group.max() + 1, len(PHASES), -1)
    present = means.any(axis=2, keepdims=True)
    means -= present * means.sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    return unit(means.reshape(len(means), -1))


def _partial_correlations(series: Floats) -> Floats:
    """Between each two rows of length one, given all the others; -1 on the diagonal."""
    precision = np.linalg.inv(series @ series.T + 0.05 * np.eye(len(series)))
    return -precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))


def _absorbed(found: Supplies, known: Known, settings: Settings) -> Ints:
    """Pairs of transformers, of which the first has lost nearly all that is booked to it to the second."""
    rows = np.flatnonzero(known.transformer != UNKNOWN)
    if not len(rows):
        return np.zeros((2, 0), int)
    booked, went, weight = known.transformer[rows], found.transformer[rows], known.share_of_meter[rows]
    weight = weight * np.where(known.head[rows], settings.crowd - 1, 1)
    names, group = np.unique(booked), numbered(booked)
    taker, meters = commonest(group, went, weight), np.bincount(group, weight)
    lost = np.bincount(group, weight * (went == taker[group])) >= np.maximum(0.7 * meters, settings.crowd - 0.01)
    kept = totals(found.transformer, known.share_of_meter, found.transformer.max() + known.transformers + 1)
    own = totals(went, weight * (went == booked), len(kept))
    tied = lost & (taker != names) & (kept[names] < 0.3 * meters) & (own[taker] > 0)
    return np.stack([names[tied], taker[tied]])
