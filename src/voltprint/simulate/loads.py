"""The loads as the circuit sees them, each across two conductors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from voltprint.simulate.demand import Demand
from voltprint.simulate.grid import NEUTRAL, PAIR_FROM, PHASES, Grid, Phasors
from voltprint.simulate.supply import Supply


@dataclass(frozen=True, eq=False)
class Loads:
    """Constant-power loads: their `Grid.incidence`, and their complex power in kVA as loads by steps."""

    incidence: sparse.csr_array
    kva: Phasors

    def current_ka(self, volts: Phasors) -> Phasors:
        """What the loads draw from each conductor of each node. One between two conductors draws I = (S / U)*."""
        return self.incidence.T @ np.conj(self.kva / (self.incidence @ volts))


def list_loads(grid: Grid, demand: Demand, supply: Supply) -> pd.DataFrame:
    """The `node` of each row of `load_kva`, and the conductors that it is `across`.

    A three-phase home's loads are in star, whatever its meter reads. They are in delta where there is no neutral, and
    so are its large appliances on 120/208 V.
    """
    homes, units = grid.channels, grid.transformers.set_index("transformer")
    first, second, single = homes["across"].str[0], homes["across"].str[1], homes["channel"] == ""
    in_star = ~single & (homes["transformer"].map(units["secondary"]) == "star")
    if demand.leg_kva is None:
        circuits = [homes["across"].mask(in_star, first + NEUTRAL)]
    else:
        other_leg = second.where(single & (second != NEUTRAL), first)
        circuits = [homes["across"].mask(in_star, first.map(PAIR_FROM)), first + NEUTRAL, other_leg + NEUTRAL]
    parts = [homes[["node"]].assign(across=across) for across in circuits]

    node = np.repeat(supply.other_nodes, 3)
    phase = pd.Series(np.resize(PHASES, len(node)), dtype=object)
    unit = grid.nodes["transformer"].iloc[node].reset_index(drop=True)
    across = (phase + NEUTRAL).mask(unit.map(units["secondary"]) == "delta", phase.map(PAIR_FROM))
    whole_secondary = unit.map(grid.heads.groupby("transformer")["across"].first())
    across = across.mask(unit.isin(grid.swept["transformer"]), whole_secondary)
    return pd.concat([*parts, pd.DataFrame({"node": node, "across": across})], ignore_index=True)


def load_kva(demand: Demand, supply: Supply) -> Phasors:
    """Loads by steps: the homes, their 120 V appliances on either leg if there are any, and the other customers."""
    homes = [demand.p_kw + 1j * demand.q_kvar]
    if demand.leg_kva is not None:
        homes = [homes[0] - demand.leg_kva.sum(axis=2), demand.leg_kva[:, :, 0], demand.leg_kva[:, :, 1]]
    others = (supply.other_kw + 1j * supply.other_kvar).reshape(len(demand.p_kw), -1)
    return np.ascontiguousarray(np.hstack([*homes, others]).T)
