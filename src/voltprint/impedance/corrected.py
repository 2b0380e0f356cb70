"""A corrected model with its meters: all that ``predict`` and ``export`` need."""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import sparse

from voltprint.impedance.multiphase_flow import Nodal
from voltprint.model.multiphase import Multiphase, Terminal
from voltprint.model.network import Phasors
from voltprint.model.records import Installations
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts

UNUSED = -2
"""Fills ``Channels.reads``."""


@dataclass(frozen=True)
class Channels:
    """Where each meter channel is in a model. Places are within a terminal, so they hold when that is moved."""

    meter: Texts
    channel: Texts
    holder: Texts
    """The name of its load, or of the element that a head or source meter is on."""
    terminal: Ints
    """Which of that element's terminals."""
    reads: Ints
    """Up to three pairs of places in the terminal, whose mean voltage it reads: (channels, 3, 2). Earth is -1."""
    draws: Bools
    """The parts of its load that share its power: (channels, 3). None do for a head or source meter."""

    def take(self, rows: Ints | Bools) -> "Channels":
        """Some of the channels."""
        return replace(self, **{own.name: getattr(self, own.name)[rows] for own in fields(self)})

    def terminals(self, model: Multiphase) -> list[Terminal]:
        """Where each channel is."""
        return [
            model.loads[name].terminal if name in model.loads else model.elements[name].terminals[number]
            for name, number in zip(self.holder, self.terminal, strict=True)
        ]

    def matrices(self, nodal: Nodal) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The matrix that gives the phasors that are read, and the one that averages their sizes by channel."""
        row, pair = np.nonzero(self.reads[..., 0] != UNUSED)
        terminals = self.terminals(nodal.model)
        across = nodal.across([(terminals[k], a, b) for k, (a, b) in zip(row, self.reads[row, pair], strict=True)])
        share = 1 / np.bincount(row)[row]
        return across, sparse.csr_array((share, (row, np.arange(len(row)))), (len(self.meter), len(row)))

    def volts(self, nodal: Nodal, voltage: Phasors) -> Floats:
        """What each channel would read with these voltages at the nodes."""
        across, mean = self.matrices(nodal)
        return mean @ np.abs(across @ voltage)

    def shares(self, model: Multiphase) -> sparse.csr_array:
        """The share of each channel's power that each part of each load draws: (parts, channels)."""
        sizes = [len(load.across) for load in model.loads.values()]
        first = dict(zip(model.loads, np.cumsum([0, *sizes]).tolist(), strict=False))
        row, part = np.nonzero(self.draws)
        place = np.array([first[name] for name in self.holder[row]], int) + part
        return sparse.csr_array((1 / np.bincount(row)[row], (place, row)), (sum(sizes), len(self.meter)))


@dataclass(frozen=True)
class CorrectedModel:
    """The utility's model after ``correct``."""

    multiphase: Multiphase
    """With each load's power at the time of the peak."""
    frequency_hz: float
    peak_at: str
    """That time, as ISO text."""
    peak_level: float
    """The sources' voltage then, over the booked one."""
    channels: Channels
    gain: Floats
    """What each channel reads over the model's voltage."""
    usual_va: Phasors
    """The mean power of each part of each load, for those that later readings lack."""
    installations: Installations
