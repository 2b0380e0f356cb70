"""Lay out a town: its MV feeders, its transformers, and the conductors to which each home is connected."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.model.readings import LINE_CHANNELS
from voltprint.numerics.arrays import Ints
from voltprint.simulate.cables import CableTree, Node, tie_transformers
from voltprint.simulate.draws import numbered, pick_share, uneven_split
from voltprint.simulate.grid import NEUTRAL, PAIR_FROM, PHASES, TAP_STEP_PERCENT, TERMINALS, Grid, phase_of
from voltprint.simulate.spec import TownSpec

MV_BRANCH_CHANCE = 0.2
TRUNK_BEND, LATERAL_BEND = 0.8, 0.4  # standard deviations of a span's heading, in radians
LATERAL_EVENNESS = 2.0


THREE_PHASE_KVA = (25, 50, 100, 160, 250, 400, 630, 1000, 1600, 2500)
POLE_KVA = (10, 15, 25, 37.5, 50, 75, 100, 167)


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


def lay_out_grid(spec: TownSpec, rng: np.random.Generator) -> Grid:
    """Draw a town's true network.

    Branching 10 kV feeders are laid first, with a site for each transformer. Each transformer gets a standard size that
    suits its homes, and branching four-wire mains with a service cable to each home. Every channel is then put across
    two conductors, according to the kind of supply, and last, any ties are made.
    """
    tree = CableTree(spec, rng)
    transformers, channels = [], []
    sites = _lay_mv_feeders(tree, spec, rng)
    unit_phases = _transformer_phases(spec, sites, rng)
    for i, (name, homes) in enumerate(zip(numbered("T", spec.transformers), _home_counts(spec, rng), strict=True)):
        site, phase = sites[i], unit_phases[i]
        lv_node = tree.add(Node(site.node, "terminals", name))
        transformers.append(
            {"transformer": name, "mv_node": site.node, "lv_node": lv_node, "phase": phase}
            | _nameplate(spec, homes, phase != "ABC", rng)
            | {"x_m": site.position_m.real, "y_m": site.position_m.imag}
            | {"vector_group": "YNyn0" if spec.pole_transformers else "Dyn11"}
            | {column: getattr(site, column) for column in ("substation", "mv_feeder", "zone", "lateral")}
            | {"tied_with": ""}
        )
        for node, phases in zip(tree.add_homes(lv_node, homes), _home_phases(spec, i, homes, phase, rng), strict=True):
            terminals = TERMINALS if len(phases) == 3 else ("",)
            channels += [(terminal, name, letter, node) for terminal, letter in zip(terminals, phases, strict=True)]
    nodes = pd.DataFrame([vars(node) for node in tree.nodes])
    named = _name_meters(pd.DataFrame(channels, columns=["channel", "transformer", "phase", "node"]), rng)
    for_wiring, for_ties = rng.spawn(2)
    return tie_transformers(
        spec, _connect_conductors(spec, nodes, pd.DataFrame(transformers), named, for_wiring), for_ties
    )


def _lay_mv_feeders(tree: CableTree, spec: TownSpec, rng: np.random.Generator) -> list[Site]:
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
    tree: CableTree, spec: TownSpec, start: Site, heading: float, takeoffs: list[Takeoff], rng: np.random.Generator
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
        branches = len(zone) > 1 and rng.random() < MV_BRANCH_CHANCE
        above = zone[rng.integers(1, len(zone)) if branches else -1]
        site = _add_span(tree, above, rng.uniform(*spec.mv_span_m), heading + rng.normal(0, TRUNK_BEND))
        zone.append(site)
        if i in compensated:
            tree.nodes[site.node] = replace(tree.nodes[site.node], capacitor_kvar=spec.capacitor_kvar)
        sites += _lay_lateral(tree, spec, site, heading, lateral, rng) if lateral else [site]
    return sites


def _add_span(tree: CableTree, above: Site, length_m: float, heading: float) -> Site:
    node = tree.add_mv_line(above.node, "lateral" if above.lateral else "mv", length_m)
    return replace(above, node=node, position_m=above.position_m + length_m * np.exp(1j * heading))


def _lay_lateral(
    tree: CableTree, spec: TownSpec, start: Site, trunk_heading: float, lateral: Lateral, rng: np.random.Generator
) -> list[Site]:
    """A row of poles that leaves the trunk sideways."""
    heading = trunk_heading + rng.choice([-1, 1]) * np.pi / 2
    poles = [replace(start, lateral=lateral.name, phase=lateral.phase)]
    for _ in range(lateral.transformers):
        length_m = rng.uniform(*spec.lateral_span_m)
        poles.append(_add_span(tree, poles[-1], length_m, heading + rng.normal(0, LATERAL_BEND)))
    return poles[1:]


def _transformer_phases(spec: TownSpec, sites: list[Site], rng: np.random.Generator) -> list[str]:
    """A pole transformer has its lateral's phase, or any on a trunk. Three-phase units stand on a trunk."""
    drawn = rng.permutation(np.resize(PHASES, len(sites)))
    on_trunk = [i for i, site in enumerate(sites) if not site.lateral]
    three_phase = set(on_trunk[: spec.three_phase_transformers] if spec.pole_transformers else on_trunk)
    return ["ABC" if i in three_phase else site.phase or str(drawn[i]) for i, site in enumerate(sites)]


def _home_counts(spec: TownSpec, rng: np.random.Generator) -> Ints:
    """Log-uniform sizes, one from each slice of the range, so that the town's total varies little with the seed."""
    if spec.homes_by_phase is not None:
        return np.sum(spec.homes_by_phase, axis=1)
    low, high = spec.homes
    quantile = (rng.permutation(spec.transformers) + rng.random(spec.transformers)) / spec.transformers
    return np.clip((low * ((high + 1) / low) ** quantile).astype(int), low, high)


def _nameplate(spec: TownSpec, homes: int, on_pole: bool, rng: np.random.Generator) -> dict[str, float]:
    """The smallest standard size that carries the homes' peak with a margin. For n homes, that is 0.8 n + 4 √n kVA."""
    needed_kva = spec.demand_scale * (0.8 * homes + 4 * np.sqrt(homes)) * rng.uniform(*spec.rating_margin)
    sizes = POLE_KVA if on_pole else THREE_PHASE_KVA
    tap_steps = rng.choice([-1, 1], p=[0.35, 0.65]) if rng.random() < spec.off_nominal_tap_share else 0
    return {
        "rated_kva": float(next((size for size in sizes if size >= needed_kva), sizes[-1])),
        "uk_percent": rng.uniform(1.8, 2.6) if on_pole else rng.uniform(3.8, 4.4),
        "ukr_percent": rng.uniform(1.0, 1.6),
        "tap_percent": TAP_STEP_PERCENT * tap_steps,
    }


def _home_phases(spec: TownSpec, transformer: int, homes: int, phases: str, rng: np.random.Generator) -> list[str]:
    """Each home's phases, in the order of its meter's terminals."""
    if spec.homes_by_phase is not None:
        return rng.permutation(np.repeat(PHASES, spec.homes_by_phase[transformer])).tolist()
    orders = ("".join(rng.permutation(list(phases))) for _ in range(homes))
    three_phase = pick_share(rng, homes, spec.three_phase_share)
    return [order if whole else order[0] for order, whole in zip(orders, three_phase, strict=True)]


def _name_meters(channels: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Give each home an id, and sort by it, so that neither id nor row order tells where a home is."""
    home, nodes = pd.factorize(channels["node"])
    channels.insert(0, "meter", rng.permutation(numbered("M", len(nodes)))[home])
    return channels.sort_values(["meter", "channel"], ignore_index=True)


def _connect_conductors(
    spec: TownSpec, nodes: pd.DataFrame, transformers: pd.DataFrame, homes: pd.DataFrame, rng: np.random.Generator
) -> Grid:
    """The grid with the spec's supplies and meters, from a layout in which every channel has one phase's letter."""
    for_transformers, for_homes, for_heads = rng.spawn(3)
    transformers = _choose_windings(spec, transformers, for_transformers)
    units = transformers.set_index("transformer")
    homes, heads = (
        _connect_channels(spec, units, homes, for_homes),
        _connect_channels(spec, units, _head_channels(transformers), for_heads),
    )
    grid = Grid(nodes, transformers, homes, heads, spec.nominal_v)
    return _mix_split_phase_meters(spec, grid, for_homes) if spec.split_phase else grid


def _choose_windings(spec: TownSpec, units: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each transformer's primary phases and its kind of secondary."""
    on_pole = units["phase"] != "ABC"
    delta = _pick_among(rng, ~on_pole, spec.delta_share)
    two_phase = _pick_among(rng, on_pole & (units["lateral"] == ""), spec.two_phase_pole_share)
    return units.assign(
        phase=units["phase"].mask(two_phase, units["phase"].map(PAIR_FROM)),
        vector_group=units["vector_group"].mask(delta, units["vector_group"].str.replace("yn", "y")),
        secondary=np.select([delta, on_pole & spec.split_phase], ["delta", "split"], "star"),
        phase_v=spec.nominal_v / np.select([delta, ~on_pole & spec.split_phase], [np.sqrt(3), 2], 1),
    )


def _pick_among(rng: np.random.Generator, among: pd.Series, share: float) -> pd.Series:
    """Mark a share of the rows that `among` marks."""
    chosen = np.zeros(len(among), bool)
    chosen[among] = pick_share(rng, among.sum(), share)
    return pd.Series(chosen, among.index)


def _connect_channels(
    spec: TownSpec, units: pd.DataFrame, channels: pd.DataFrame, rng: np.random.Generator
) -> pd.DataFrame:
    """Give each channel its conductors, and the phase and the name that go with them."""
    unit_phase, secondary = (channels["transformer"].map(units[column]) for column in ("phase", "secondary"))
    meter, on_pole = channels["meter"], unit_phase != "ABC"
    three_phase = meter.duplicated(keep=False)
    chosen = _pick_among(rng, three_phase & (secondary == "star") & ~meter.duplicated(), spec.line_to_line_share)
    between_lines = (secondary == "delta") | meter.isin(meter[chosen])

    first = channels["phase"].str[0]
    last = ~meter.duplicated(keep="last")
    next_terminal = first.shift(-1, fill_value="").mask(last, first.shift(2, fill_value=""))
    lines = (first + next_terminal).where(three_phase, first.map(PAIR_FROM))
    across = lines.where(between_lines, first + NEUTRAL).mask(secondary == "split", "12")
    names = dict(zip(TERMINALS, LINE_CHANNELS if spec.names_line_channels else TERMINALS, strict=True))
    return channels.assign(
        channel=channels["channel"].mask(between_lines & three_phase, channels["channel"].map(names)),
        phase=unit_phase.where(on_pole, across.map(phase_of)),
        across=across,
        by_leg=False,
    )


def _head_channels(transformers: pd.DataFrame) -> pd.DataFrame:
    """A head's terminals are in the order of the phases. Between two phases, a pole's one channel has no name."""
    rows = [
        (f"{unit.transformer}-head", terminal, unit.transformer, phase, unit.lv_node)
        for unit in transformers.itertuples()
        for terminal, phase in (zip(TERMINALS, PHASES, strict=True) if len(unit.phase) != 2 else [("", unit.phase)])
        if phase in unit.phase
    ]
    return pd.DataFrame(rows, columns=["meter", "channel", "transformer", "phase", "node"])


def _mix_split_phase_meters(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> Grid:
    """Turn some homes into network homes and 120 V homes, and give some of those with two legs a channel for each."""
    homes = grid.channels
    on_pole = homes["across"] == "12"
    network = _pick_among(rng, ~on_pole & (homes["channel"] == ""), spec.network_meter_share)
    across = homes["across"].mask(network, homes["phase"].map(PAIR_FROM))
    across = across.mask((on_pole | network) & (rng.random(len(homes)) < 0.5), across.str[::-1])
    one_leg = _pick_among(rng, on_pole, spec.half_voltage_share)
    legs_wanted = round(spec.leg_meter_share * on_pole.sum())
    by_leg = _pick_among(rng, on_pole & ~one_leg, legs_wanted / max(1, (on_pole & ~one_leg).sum()))
    homes = homes.assign(
        phase=homes["phase"].mask(network, homes["phase"].map(PAIR_FROM)),
        across=across.mask(one_leg, across.str[0] + NEUTRAL),
        by_leg=by_leg | _pick_among(rng, network, spec.leg_meter_share),
    )
    return replace(grid, channels=homes)
