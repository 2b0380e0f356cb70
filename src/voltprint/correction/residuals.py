"""What a model leaves unexplained of its meters' voltages.

Much moves a voltage that the model cannot know: the supply, its unbalance, regulators and switched capacitors. Each
moves all meters in a pattern that the model does know. So the measured voltage of channel m is

    vₘ(t) / gₘ = modelled vₘ(t) + Σ Pₘₖ aₖ(t) + rₘ(t),

where the movements aₖ are found at each time by weighted least squares, and only the residual r judges the model. The
gain gₘ is the meter's own error, or that of its transformer's tap.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from voltprint.impedance.corrected import UNUSED, Channels
from voltprint.impedance.multiphase_flow import DEAD_V, Nodal
from voltprint.model.multiphase import Element, Kind, Multiphase
from voltprint.model.network import Phasors
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, mean_or_zero, median, spread

LEVEL = 0.05
"""The prior standard deviation of a supply's or regulator's voltage, as a share of it."""
UNBALANCE = 0.005
"""The same for one phase's size and angle beside the others."""
GAIN = 0.003
"""The same for a meter's gain. Class 1 allows three times as much."""
FLOOR = 5e-5
"""No voltage is trusted more closely than this share of it."""
OUTLIER = 5
SUPPLY_WORTH = 60
"""How many independent readings a supply's voltage counts as, as a model's errors are the same on every day."""
IDLE = 0.3
"""The share of its booked power that a load is taken to draw where no meter at all has power."""


@dataclass(frozen=True)
class Observed:
    """The cleaned readings of the channels that are in a model."""

    channels: Channels
    voltage_v: Floats
    """(channels, times), with NaN in gaps."""
    power_va: Phasors
    """The same with the gaps bridged. A channel with no power at all is NaN."""
    upstream: frozenset[str] = frozenset()
    """The elements that also feed loads which this model lacks, so that nothing can be said of them."""

    def at(self, times: Ints | Bools | slice) -> "Observed":
        """The chosen times."""
        return replace(self, voltage_v=self.voltage_v[:, times], power_va=self.power_va[:, times])

    @cached_property
    def counted(self) -> Bools:
        """Which channels have power."""
        return ~np.isnan(self.power_va[:, 0])

    def loads(self, tree: SupplyTree) -> Phasors:
        """What each part of each load draws.

        One with no meter follows the metered loads, in proportion to its booked power. Below a head, it shares what
        that counts beyond them. A generator with no meter gives nothing.
        """
        model, channels = tree.model, self.channels
        shares = channels.shares(model) @ sparse.diags_array(1.0 * self.counted)
        power, metered = shares @ np.nan_to_num(self.power_va), shares.sum(axis=1) > 0
        if metered.all():
            return power
        parts = [load for load in model.loads.values() for _ in load.across]
        booked = np.array([max(load.power_va.real, 0) / len(load.across) for load in parts])
        shape = power.sum(axis=0) / (booked @ metered) if booked @ metered else np.full(power.shape[1], IDLE)
        power[~metered] = np.outer(booked[~metered], shape)
        below = np.array([tree.supplier(*load.terminal) for load in parts], object)
        for name in {*channels.holder[self.counted]} & {*below[~metered & (booked > 0)]}:
            own, counted = (below == name) & ~metered, self.power_va[(channels.holder == name) & self.counted]
            surplus = counted.sum(axis=0) - power[(below == name) & metered].sum(axis=0)
            power[own] = np.outer(booked[own] / booked[own].sum(), surplus)
        return power


class Residuals:
    """One model held against the readings. Voltages are in per unit of each channel's at no load."""

    def __init__(self, model: Multiphase, observed: Observed) -> None:
        self.model, self.observed, channels = model, observed, observed.channels
        self.nodal, self.tree = nodal, tree = Nodal(model), SupplyTree(model)
        self.power_va = observed.loads(tree)
        across, mean = channels.matrices(nodal)
        idle = across @ nodal.idle_v
        self.base_v = np.maximum(mean @ np.abs(idle), DEAD_V)
        self.voltage = nodal.flow(self.power_va, np.ones(self.power_va.shape[1]), self._sizes())[0]
        """Each node's, with the sources as booked."""
        phasors = across @ self.voltage
        direction = phasors.mean(axis=1).conj()
        self.reading = (
            sparse.diags_array(1 / self.base_v)
            @ mean
            @ sparse.diags_array(direction / (np.abs(direction) + TINY))
            @ across
        )
        """The real part of this times a small change in the nodes' voltages is the change in the channels'."""
        self.area, self._phase = np.array(supplies_of(tree, channels), object).reshape(-1, 2).T
        """Each channel's transformer and phase."""
        self._on_mv = np.array([not tree.is_lv(name) for name in self.area], bool)
        self.modelled = mean @ np.abs(phasors) / self.base_v[:, None]
        measured = np.where(self.base_v[:, None] > DEAD_V, observed.voltage_v / self.base_v[:, None], np.nan)
        self.seen = ~np.isnan(measured)
        self.heard: Bools = self.seen.sum(axis=1) > 2
        self.responses = nodal.voltages(np.column_stack(list(self._movements())))
        """What one standard deviation of each movement does to each node."""
        self.patterns = (self.reading @ self.responses).real
        self.level, self.offset = self._levels(np.nan_to_num(median(measured - self.modelled, 1)))
        """The movements' means, and each channel's gain less one."""
        residual = measured / (1 + self.offset[:, None]) - self.modelled
        self.moves, self.left, self.noise = self._without_movements(residual - mean_or_zero(residual, 1)[:, None])
        """The movements a about their means; r, clipped and zero in gaps; and r's standard deviation by channel."""

    def gains(self, other: "Residuals") -> Floats:
        """For each supply, the log of the ratio of what this model and another leave unexplained of its voltage."""
        return self._gains(self._pooling @ other.left)

    def gains_from(self, effect: Phasors, series: Phasors) -> Floats:
        """The same for a model whose channels differ from this one's by the real part of `effect @ series`."""
        weighted = self.patterns.T / self.noise**2
        effect = effect - self.patterns @ np.linalg.solve(
            weighted @ self.patterns + np.eye(len(weighted)), weighted @ effect
        )
        return self._gains(self._pooled - (self._pooling @ effect @ series).real)

    def _gains(self, pooled: Floats) -> Floats:
        return np.log(np.hypot(self._pooled.std(axis=1), FLOOR) / np.hypot(pooled.std(axis=1), FLOOR))

    @cached_property
    def supply(self) -> Ints:
        """The number of each channel's supply, which is one phase of an LV network, or an MV meter."""
        return np.unique(
            np.where(self._on_mv, self.observed.channels.meter, self.area + self._phase), return_inverse=True
        )[1]

    @cached_property
    def _pooling(self) -> sparse.csr_array:
        supply, weight = self.supply, 1 / self.noise**2
        return sparse.csr_array((weight / (np.bincount(supply, weight)[supply] + TINY), (supply, range(len(supply)))))

    @cached_property
    def _pooled(self) -> Floats:
        return self._pooling @ self.left

    def volts(self, across: sparse.csr_array) -> Floats:
        """The voltage across some pairs of nodes with the movements added, in per unit and about its mean."""
        volts = np.abs(across @ self.voltage + (across @ self.responses) @ (self.moves + self.level[:, None]))
        volts /= np.maximum(np.abs(across @ self.nodal.idle_v), DEAD_V)[:, None]
        return volts - volts.mean(axis=1, keepdims=True)

    def _sizes(self) -> Floats:
        """The measured volts across each part of each load, from the channel that reads just the same."""
        channels, parts = self.observed.channels, self.nodal.parts
        shares = sparse.coo_array(channels.shares(self.model))
        part, row = shares.coords
        ratio = np.abs(parts @ self.nodal.idle_v)[part] / self.base_v[row]
        relative = self.observed.voltage_v[row] / self.base_v[row, None]
        sizes = np.full((parts.shape[0], relative.shape[1]), np.nan)
        sizes[part] = np.where(np.abs(relative - 1) < 0.25, self.observed.voltage_v[row] * ratio[:, None], np.nan)
        return sizes

    def _movements(self) -> list[Phasors]:
        """The currents that inject one standard deviation of each thing that the model cannot know."""
        currents, idle = [], np.append(self.nodal.idle_v, 0)

        def inject(element: Element, volts: Phasors) -> None:
            current = np.zeros(len(idle), complex)
            np.add.at(current, self.nodal.nodes_of(element), element.admittance @ volts)
            currents.append(current[:-1])

        for element in (element for element in self.model.elements.values() if element.closed):
            free = element.kind == Kind.SOURCE or element.name in self.observed.upstream
            if free or element.kind == Kind.REGULATOR or element.name in self.tree.substations:
                first = idle[self.nodal.nodes_of(element)]
                first[len(element.terminals[0].conductors) :] = 0
                inject(element, LEVEL * first)
                for one in np.diag(first)[np.abs(first) > DEAD_V] if free else ():
                    inject(element, UNBALANCE * one)
                    inject(element, 1j * UNBALANCE * one)
            elif element.kind == Kind.CAPACITOR:
                inject(element, idle[self.nodal.nodes_of(element)])
        return currents

    def _levels(self, gap: Floats) -> tuple[Floats, Floats]:
        """Fit the movements' means to the mean gaps, taking most taps as booked unless an MV meter says no."""
        _, area, size = np.unique(self.area, return_inverse=True, return_counts=True)
        mv_meters = max(int(np.sum(self._on_mv & self.heard)), 1)
        vote = self.heard * np.where(self._on_mv, len(size) / mv_meters, 1 / size[area]) / GAIN**2
        weight = vote
        for scale in (10, 3, 1, 1, 1, 1):  # Cauchy's weights, narrowed step by step.
            weighted = self.patterns.T * weight
            level = np.linalg.solve(weighted @ self.patterns + np.eye(len(weighted)), weighted @ gap)
            weight = vote / (1 + ((gap - self.patterns @ level) / (2 * scale * GAIN)) ** 2)
        return level, (gap - self.patterns @ level) / (self.modelled.mean(axis=1) + self.patterns @ level + TINY)

    def _without_movements(self, residual: Floats) -> tuple[Floats, Floats, Floats]:
        residual, noise = np.nan_to_num(residual), np.where(self.heard, 1e-3, np.inf)
        moves, left = np.zeros((self.patterns.shape[1], residual.shape[1])), residual
        for _ in range(4):
            weighted = self.patterns.T / noise**2
            moves += np.linalg.solve(weighted @ self.patterns + np.eye(len(moves)), weighted @ left - moves)
            left = (residual - self.patterns @ moves) * self.seen
            sample = np.where(self.seen, left, np.nan)[:, :: left.shape[1] // 200 + 1]
            usual = np.maximum(np.nan_to_num(spread(sample)), np.sqrt(np.mean(left**2, axis=1)) / 2) + FLOOR
            left = np.clip(left, -OUTLIER * usual[:, None], OUTLIER * usual[:, None])
            noise = np.sqrt(np.sum(left**2, axis=1) / np.maximum(self.seen.sum(axis=1), 1) + FLOOR**2)
            # A lone meter that a movement fits exactly is no better than the others.
            noise = np.where(
                self.heard, np.maximum(noise, np.median(noise[self.heard]) / 2 if self.heard.any() else 0), np.inf
            )
        return moves, left, noise


def supplies_of(tree: SupplyTree, channels: Channels) -> list[tuple[str, str]]:
    """Each channel's transformer and phase in a model."""
    read = [
        (bus, [conductors[place] for place in reads.ravel() if place >= 0])
        for (bus, conductors), reads in zip(channels.terminals(tree.model), channels.reads, strict=True)
    ]
    return [(tree.supplier(*own), tree.phase_name(*own)) for own in read]


def reads_one_pair(channels: Channels) -> Bools:
    """Which channels read a single voltage, and not the mean of three."""
    return channels.reads[:, 1, 0] == UNUSED
