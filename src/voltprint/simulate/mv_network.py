"""Lay a town's MV feeders: three-phase trunks, their regulators and capacitor banks, and single-phase laterals."""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.simulate.cables import Node, Tree
from voltprint.simulate.draws import numbered, uneven_split
from voltprint.simulate.grid import PHASES
from voltprint.simulate.spec import TownSpec

BRANCH_CHANCE = 0.2
TRUNK_BEND, LATERAL_BEND = 0.8, 0.4  # standard deviations of a span's heading, in radians
LATERAL_EVENNESS = 2.0


@dataclass(frozen=True)
class Site:
    """A place on the MV network. The fields after `position_m` (east + j north) are those of `Grid.transformers`."""

    node: int
    position_m: complex
    substation: str
    mv_feeder: str
    zone: int
    lateral: str = ""
    phase: str = ""


@dataclass(frozen=True)
class Lateral:
    name: str
    phase: str
    transformers: int


Takeoff = Lateral | None
"""What one node of a trunk feeds: a lateral, or else one transformer."""


def lay_mv_feeders(tree: Tree, spec: TownSpec, rng: np.random.Generator) -> list[Site]:
    """Each transformer's site, in random order so that its name says nothing about its place."""
    substations, names = numbered("S", spec.substations), numbered("F", spec.mv_feeders)
    sites = []
    for feeder, takeoffs in enumerate(_deal_takeoffs(spec, rng)):
        source = tree.add(Node(-1, "source"))
        start = Site(source, 0j, substations[spec.substation_of[feeder]], names[feeder], source)
        sites += _lay_trunk(tree, spec, start, 2 * np.pi * feeder / spec.mv_feeders, takeoffs, rng)
    return [sites[i] for i in rng.permutation(len(sites))]


def _deal_takeoffs(spec: TownSpec, rng: np.random.Generator) -> list[list[Takeoff]]:
    """Each feeder's takeoffs, from its source outwards. The small feeders come last, and have no laterals."""
    small: list[list[Takeoff]] = [[None] * size for size in spec.small_feeder_sizes]
    takeoffs: list[Takeoff] = [None] * (spec.transformers - spec.lateral_transformers - sum(spec.small_feeder_sizes))
    if spec.laterals:
        sizes = sorted(uneven_split(rng, spec.lateral_transformers, spec.laterals, LATERAL_EVENNESS))
        phases = np.resize(rng.permutation(PHASES), spec.laterals).tolist()  # in order of size, to balance the trunk
        takeoffs += map(Lateral, numbered("L", spec.laterals), phases, sizes)
        takeoffs = [takeoffs[i] for i in rng.permutation(len(takeoffs))]
    shares = np.array_split(np.arange(len(takeoffs)), spec.mv_feeders - len(small))
    return [[takeoffs[i] for i in share] for share in shares] + small


def _lay_trunk(
    tree: Tree, spec: TownSpec, start: Site, heading: float, takeoffs: list[Takeoff], rng: np.random.Generator
) -> list[Site]:
    """A branching trunk. Its regulators are in series, and cut it into zones with about as many takeoffs each."""
    count = len(takeoffs)
    regulated = {count * (i + 1) // (spec.regulators + 1) for i in range(spec.regulators)}
    compensated = {count * (2 * i + 1) // (2 * spec.capacitors) for i in range(spec.capacitors)}
    zone, sites = [start], []
    for i, lateral in enumerate(takeoffs):
        if i in regulated:
            regulator = tree.add(Node(zone[-1].node, "regulator"))
            zone = [replace(zone[-1], node=regulator, zone=regulator)]
        branches = len(zone) > 1 and rng.random() < BRANCH_CHANCE
        above = zone[rng.integers(1, len(zone)) if branches else -1]
        site = _add_span(tree, above, rng.uniform(*spec.mv_span_m), heading + rng.normal(0, TRUNK_BEND))
        zone.append(site)
        if i in compensated:
            tree.nodes[site.node] = replace(tree.nodes[site.node], capacitor_kvar=spec.capacitor_kvar)
        sites += _lay_lateral(tree, spec, site, heading, lateral, rng) if lateral else [site]
    return sites


def _lay_lateral(
    tree: Tree, spec: TownSpec, start: Site, trunk_heading: float, lateral: Lateral, rng: np.random.Generator
) -> list[Site]:
    """A row of poles that leaves the trunk sideways."""
    heading = trunk_heading + rng.choice([-1, 1]) * np.pi / 2
    poles = [replace(start, lateral=lateral.name, phase=lateral.phase)]
    for _ in range(lateral.transformers):
        length_m = rng.uniform(*spec.lateral_span_m)
        poles.append(_add_span(tree, poles[-1], length_m, heading + rng.normal(0, LATERAL_BEND)))
    return poles[1:]


def _add_span(tree: Tree, above: Site, length_m: float, heading: float) -> Site:
    node = tree.add_mv_line(above.node, "lateral" if above.lateral else "mv", length_m)
    return replace(above, node=node, position_m=above.position_m + length_m * np.exp(1j * heading))
