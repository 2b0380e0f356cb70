"""The background: all that a channel's voltage owes to the tree above its own transformer and phase.

A substation, an MV feeder, a regulator, a lateral and the three phases of a transformer each move several supplies at
once, and so does the moment at which a kind of meter samples. None needs a rule of its own: a movement is background
if it is shared by series that are on different supplies.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, unit
from voltprint.numerics.common_mode import leading_eigenvectors
from voltprint.numerics.correlation import FEW_GAPS
from voltprint.numerics.grouped import firsts, members, numbered, sums, totals
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings
from voltprint.topology.signals import Signals

NEIGHBOUR_READINGS = 500
"""Enough to find a channel's likest neighbour."""


@dataclass(frozen=True)
class Background:
    """A linear filter along time, x - (x Lᵀ) R, of low rank.

    It scales a shared movement down until it is no more visible than chance. It does not remove it, since a wrong
    label also makes two supplies look related, and that evidence must survive.
    """

    left: Floats
    right: Floats

    def damped(self, series: Floats) -> Floats:
        """The `series`, of shape (rows, times), with each shared movement scaled down. They keep their unit."""
        return series - (series @ self.left.T) @ self.right

    @cached_property
    def movements(self) -> Floats:
        """An orthonormal basis of what is damped, of shape (times, movements)."""
        return np.linalg.qr(self.right.T)[0]

    def filled(self, signals: Signals) -> Floats:
        """The voltages with their gaps filled by their own fit of the background, so that the filter applies."""
        filled = np.where(signals.seen, signals.voltage, signals.common)
        rows = np.flatnonzero(signals.seen.mean(axis=1) < FEW_GAPS)
        if not len(rows):
            return filled
        apart = filled - signals.common
        loadings = apart @ self.movements
        prior = np.mean(loadings**2, axis=0, dtype=float) + TINY
        noise = np.median(np.sum(apart**2, axis=1) - np.sum(loadings**2, axis=1)) / apart.shape[1]
        for row in rows:
            seen = self.movements[signals.seen[row]]
            fit = np.linalg.solve(seen.T @ seen + np.diag(abs(noise) / prior + 1e-4), loadings[row])
            filled[row] += (self.movements @ fit.astype(np.float32)) * ~signals.seen[row]
        return filled

    @staticmethod
    def of_common_mode(common: Floats) -> "Background":
        """Takes out the common mode, now and one step either side: all that is known before any label."""
        shifted = np.stack([common, np.roll(common, 1), np.roll(common, -1)])
        return Background(np.linalg.pinv(shifted, rcond=1e-4).T, shifted)

    @staticmethod
    def from_records(signals: Signals, known: Known, settings: Settings) -> "Background":
        """From one series for each recorded supply, of the channels whose likest neighbour has the same record."""
        common, rows = Background.of_common_mode(signals.common), np.flatnonzero(known.transformer != UNKNOWN)
        if len(rows) < 2:
            return common
        local, recorded = (
            common.damped(signals.voltage[rows] - signals.common * signals.seen[rows]),
            known.recorded.beside_neutral(known.line_to_line).take(rows),
        )
        series, supply = unit(local[:, :: local.shape[1] // NEIGHBOUR_READINGS + 1]), recorded.numbered()
        alike = series @ series.T
        np.fill_diagonal(alike, -1)

        def on_transformer(marked: Bools) -> Floats:
            return totals(recorded.transformer, marked)[recorded.transformer]

        borne_out = (supply[alike.argmax(axis=1)] == supply) | known.head[rows]
        lettered = recorded.phase != UNKNOWN
        used = (borne_out | (on_transformer(borne_out) == 0)) & (lettered | (on_transformer(lettered) == 0))
        if used.sum() < 2:
            return common
        local, supply = local[used], numbered(supply[used])
        means = sums(supply, local, 1 / (np.einsum("it,it->i", local, local) + 1e-12))
        supplies = recorded.take(np.flatnonzero(used)[firsts(supply)])
        return common._extended(means, supplies, np.full(len(means), UNKNOWN), settings)

    @staticmethod
    def from_clusters(busbar: Floats, supplies: Supplies, crowd: Ints, settings: Settings) -> "Background":
        """From the clusters' busbar voltages. Two whose `crowd` of records differs are apart, whatever their labels.

        A cluster between phases among others to neutral has a phase beyond ``PHASES``, and may follow any of them.
        """
        none = np.zeros((0, busbar.shape[1]), np.float32)
        return Background(none, none)._extended(busbar, supplies, crowd, settings)

    def _extended(self, series: Floats, supplies: Supplies, crowd: Ints, settings: Settings) -> "Background":
        """This filter, and then one that leaves the `series` of different supplies unrelated.

        Let C be the series' correlations, less what a transformer explains by itself: those within one supply, and the
        negative ones that its neutral causes. For M series of T readings, chance keeps C's eigenvalues below
        (1 + √(M / T))² (Marchenko and Pastur, 1967). The movement behind each larger one is damped to below that edge.
        Damping brings weaker movements to light, so this is repeated.
        """
        a, b = members(supplies.transformer, supplies.transformer)
        related = (a != b) & ((crowd[a] == crowd[b]) | (crowd[a] == UNKNOWN) | (crowd[b] == UNKNOWN))
        a, b = a[related], b[related]
        line = supplies.phase >= len(PHASES)
        apart = (supplies.phase[a] != supplies.phase[b]) & ~line[a] & ~line[b]
        left, right, series = self.left, self.right, self.damped(series)
        edge = settings.background_edge * (1 + np.sqrt(len(series) / series.shape[1])) ** 2
        series = unit(series)
        gram = series @ series.T
        for _ in range(settings.background_rounds):
            whole = gram[a, b]
            gram[a, b] = np.maximum(whole, 0) * apart
            values, vectors = leading_eigenvectors(gram, settings.background_rank)
            gram[a, b] = whole
            strong = values > edge
            if not strong.any():
                break
            movements = np.linalg.qr(series.T @ vectors[:, strong])[0].T
            kept = np.sqrt(settings.background_left * edge / values[strong][: len(movements)]).astype(np.float32)
            loadings, cut = series @ movements.T, (1 - kept)[:, None] * movements
            gram -= loadings * (1 - kept**2) @ loadings.T
            scale = 1 / np.sqrt(np.maximum(np.diag(gram), 1e-6))[:, None]
            series = (series - loadings @ cut) * scale
            gram *= scale * scale.T
            left, right = np.vstack([left, movements - (movements @ right.T) @ left]), np.vstack([right, cut])
        return Background(left, right)
