"""The data behind the report's pictures, taken while the readings are in memory."""

import pandas as pd

from voltprint.data.arrays import unit
from voltprint.data.pictures import picture_table
from voltprint.data.readings import Readings
from voltprint.data.threads import on_one_thread
from voltprint.topology.findings import Findings
from voltprint.topology.pictures.evidence import balances, evidence
from voltprint.topology.pictures.learning import learning
from voltprint.topology.pictures.similarity import similarity


@on_one_thread
def pictures(grid: Readings, found: Findings) -> pd.DataFrame:
    """Every picture of one solution."""
    drawn = [*learning(found.stages, found.placed)]
    if traces := found.traces:
        local, placed = unit(traces.local), found.placed.iloc[traces.rows]
        drawn = [*evidence(grid, placed, found.changes, traces, local), *similarity(local, placed), *drawn]
    return picture_table([*drawn, *balances(grid, found)])
