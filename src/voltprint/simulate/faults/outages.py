"""Outages that several meters share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from voltprint.simulate.changes.stages import Stages
from voltprint.simulate.demand import Demand
from voltprint.simulate.draws import pick_count
from voltprint.simulate.faults.site import Planted
from voltprint.simulate.faults.values import OUTAGE_MINUTES, draw_spell
from voltprint.simulate.grid import Grid
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.supply import Supply


@dataclass(frozen=True)
class Outage:
    """The `meters`, reporting or not, and whole `transformers` that have no supply. `cause` is a field of `Faults`."""

    cause: str
    spell: Planted
    meters: list[str]
    transformers: list[str]


def plan_line_outages(spec: TownSpec, stages: Stages, reporting: pd.Series, rng: np.random.Generator) -> list[Outage]:
    """Outages of LV mains and of MV lines, each of which darkens several of the `reporting` meters."""

    def spells(cause: str, names: list[str], what: str) -> Iterator[tuple[str, Planted, Grid]]:
        for name in pick_count(rng, names, getattr(spec.faults, cause), f"Faults.{cause}", what):
            spell = draw_spell(spec, rng, OUTAGE_MINUTES)
            yield name, spell, stages[max(i for i in stages if spec.interval_end(i) <= spell.first)]

    outages = []
    if spec.faults.feeder_outages:
        mains = set.intersection(*(_shared_mains(grid, reporting) for grid in stages.values()))
        for name, spell, grid in spells("feeder_outages", sorted(mains), "mains with several reporting homes"):
            homes = grid.channels.join(grid.nodes["feeder"], on="node")
            outages.append(Outage("feeder_outages", spell, list(homes.loc[homes["feeder"] == name, "meter"]), []))
    if spec.faults.lateral_outages:
        lines = _mv_lines(stages[0], reporting)
        for name, spell, grid in spells("lateral_outages", sorted(lines), "laterals or stretches of MV line"):
            units, points = grid.transformers, grid.all_channels
            cut = units.loc[units["mv_node"].isin(lines[name]), "transformer"]
            dark = [*cut, *units.loc[units["tied_with"].isin(cut), "transformer"]]
            meters = list(points.loc[points["transformer"].isin(dark), "meter"])
            outages.append(Outage("lateral_outages", spell, meters, dark))
    return outages


def _shared_mains(grid: Grid, reporting: pd.Series) -> set[str]:
    homes = grid.channels[grid.channels["meter"].isin(reporting)].join(grid.nodes["feeder"], on="node")
    count = homes.groupby("feeder")["meter"].nunique()
    return set(count.index[count > 1]) - grid.tied_feeders


def _mv_lines(grid: Grid, reporting: pd.Series) -> dict[str, list[int]]:
    """The MV nodes of each lateral, or without laterals, of each transformer and those up to two spans beyond it."""
    heard = grid.channels.loc[grid.channels["meter"].isin(reporting), "transformer"]
    units = grid.transformers[grid.transformers["transformer"].isin(heard)]
    if (grid.transformers["lateral"] != "").any():
        laterals = grid.transformers[grid.transformers["lateral"].isin(set(units["lateral"]) - {""})]
        return {str(name): list(poles["mv_node"]) for name, poles in laterals.groupby("lateral")}
    parent = grid.nodes.loc[grid.nodes_of("mv"), "parent"]
    lines = {}
    for name, node in zip(units["transformer"], units["mv_node"], strict=True):
        near = [node, *parent.index[parent.isin([node, *parent.index[parent == node]])]]
        if units["mv_node"].isin(near).sum() > 1:
            lines[name] = near
    return lines


def shed_load(spec: TownSpec, grid: Grid, outages: list[Outage], demand: Demand, supply: Supply) -> None:
    """Take what the outages darken out of `demand` and `supply`, so that heads and neighbours feel its loss."""
    ends = pd.date_range(spec.interval_end(0), spec.interval_end(spec.intervals - 1), spec.intervals)
    for outage in outages:
        steps = np.repeat((outage.spell.first <= ends) & (ends <= outage.spell.last), spec.steps_per_interval)
        homes = np.ix_(steps, grid.channels["meter"].isin(outage.meters))
        businesses = np.ix_(steps, grid.nodes.loc[supply.other_nodes, "transformer"].isin(outage.transformers))
        demand.p_kw[homes] = demand.q_kvar[homes] = 0
        if demand.leg_kva is not None:
            demand.leg_kva[homes] = 0
        supply.other_kw[businesses] = supply.other_kvar[businesses] = 0


def draw_transformer_outages(spec: TownSpec, connections: pd.DataFrame, rng: np.random.Generator) -> Iterator[Outage]:
    """Each takes the meters of `connections` that a transformer feeds at the time, and those of one tied to it."""
    cause, names = "transformer_outages", sorted(set(connections["transformer"]))
    for name in pick_count(rng, names, spec.faults.transformer_outages, f"Faults.{cause}", "transformers"):
        spell = draw_spell(spec, rng, OUTAGE_MINUTES)
        then = connections["transformer"].mask(
            connections["changed_at"] > spell.first, connections["transformer_before"]
        )
        dark = [name, *connections.loc[connections["tied_with"] == name, "transformer"].unique()]
        yield Outage(cause, spell, list(connections.loc[then.isin(dark), "meter"]), dark)
