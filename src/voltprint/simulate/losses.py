"""The true losses in the LV cables."""

import numpy as np
import pandas as pd

from voltprint.simulate.changes.stages import Stages, stage_steps
from voltprint.simulate.clock import energy_kwh
from voltprint.simulate.power_flow import Flow, list_points
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.supply import Supply


def losses_table(spec: TownSpec, stages: Stages, flow: Flow, supply: Supply) -> pd.DataFrame:
    """What leaves each transformer's terminals and reaches no load. `flow` holds every point, metered or not.

    Two tied transformers feed each other's loads, so each is given half of their joint losses.
    """
    others = stages[0].nodes.loc[supply.other_nodes, ["transformer"]]
    parts = [others.assign(loss_kwh=-energy_kwh(supply.other_kw.sum(axis=2))).query("transformer != ''")]
    for grid, steps in stage_steps(spec, stages):
        points = list_points(grid)
        sign = np.where(points["role"] == "head", 1, -1)
        parts.append(points[["transformer"]].assign(loss_kwh=sign * energy_kwh(flow.p_kw[steps])))
    losses = pd.concat(parts).groupby("transformer")["loss_kwh"].sum()
    partner_kwh = stages[0].transformers.set_index("transformer")["tied_with"].map(losses)
    return ((losses + partner_kwh) / 2).fillna(losses).rename("loss_kwh").reset_index()
