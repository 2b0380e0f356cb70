"""Simulate smart-meter data with known answers. Start at `simulate_town`, `simulate_feeder` or `simulate_model`.

The simulator has its own power flow, apart from the ones that Voltprint fits, so that it cannot share their mistakes.
A utility's own model is solved in its own tool.
"""

from voltprint.simulate.example_model import write_example_model
from voltprint.simulate.feeder import SimulatedFeeder, simulate_feeder
from voltprint.simulate.feeder_spec import MV_DEMO, MV_FEEDER, MV_PAPER, MV_SEASONS, FeederSpec
from voltprint.simulate.grid import Grid
from voltprint.simulate.model import SimulatedModel, simulate_model
from voltprint.simulate.model_spec import MISBOOKED, ModelSpec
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
    "MISBOOKED",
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
    "ModelSpec",
    "SimulatedFeeder",
    "SimulatedModel",
    "Town",
    "TownSpec",
    "simulate_feeder",
    "simulate_model",
    "simulate_town",
    "write_example_model",
]
