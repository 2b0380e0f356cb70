"""Simulate smart-meter data with known answers. Start at `simulate_town` or `simulate_feeder`.

The simulator has its own power flow, apart from the ones that Voltprint fits, so that it cannot share their mistakes.
"""

from voltprint.simulate.feeder import SimulatedFeeder, simulate_feeder
from voltprint.simulate.feeder_spec import MV_DEMO, MV_FEEDER, MV_PAPER, MV_SEASONS, FeederSpec
from voltprint.simulate.grid import Grid
from voltprint.simulate.presets import (
    AMERICAN,
    BLIND,
    DELTA,
    DEMO,
    ENERGY,
    FEEDERS,
    LATERALS,
    LINE_TO_LINE,
    MOVES,
    ONE_HOME,
    PAPER_COMPACT,
    PAPER_LONG,
    ROUGH,
    RURAL,
    SCATTERED,
    SPARSE,
    SPLIT_PHASE,
)
from voltprint.simulate.spec import Changes, FailingNeutral, Faults, TownSpec
from voltprint.simulate.town import Town, simulate_town

__all__ = [
    "AMERICAN",
    "BLIND",
    "DELTA",
    "DEMO",
    "ENERGY",
    "FEEDERS",
    "LATERALS",
    "LINE_TO_LINE",
    "MOVES",
    "MV_DEMO",
    "MV_FEEDER",
    "MV_PAPER",
    "MV_SEASONS",
    "ONE_HOME",
    "PAPER_COMPACT",
    "PAPER_LONG",
    "ROUGH",
    "RURAL",
    "SCATTERED",
    "SPARSE",
    "SPLIT_PHASE",
    "Changes",
    "FailingNeutral",
    "Faults",
    "FeederSpec",
    "Grid",
    "SimulatedFeeder",
    "Town",
    "TownSpec",
    "simulate_feeder",
    "simulate_town",
]
