"""The layout of a simulated MV network: its feeders, and the plant on them, with the values of a catalogue."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from voltprint.model.books import islands, to_network
from voltprint.model.network import Network
from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.simulate.draws import numbered, pick_share
from voltprint.simulate.feeder_spec import FeederSpec
from voltprint.simulate.grid import MV_LINE_V, TAP_STEP_PERCENT

SIZES_KVA = np.array([50, 100, 160, 250, 400, 630, 1000, 1600])
OVERSIZE_STEPS = 2  # The largest sizes are never booked, so that every unit can be this much larger than its record.
CONDUCTORS_OHM_PER_KM = np.array([0.16 + 0.11j, 0.21 + 0.34j, 0.32 + 0.36j, 0.44 + 0.37j, 0.63 + 0.39j])
BRANCH_CHANCE = 0.25
SPUR_CHANCE = 0.8
LONGEST_LINE_M = 8000.0
JUMPER_M = 2.0
DESIGN_LOADING = 0.5 + 0.19j  # At the feeder's peak, as a share of each rating.
DESIGN_DROP = (0.03, 0.038)

CABLE_SIEMENS_PER_KM = 2 * np.pi * 50 * 0.3e-6
TIE_LENGTH = (1.0, 2.5)  # In units of its feeder's mean line.
REGULATOR_STEP_PERCENT, ON_LOAD_STEP_PERCENT = 0.625, 1.5
CAPACITOR_SIZE, CUSTOMER_SIZE, GENERATOR_SIZE = (0.04, 0.08), (0.1, 0.25), (0.15, 0.4)  # Shares of a feeder's kVA.


class Routes(NamedTuple):
    """The shortest ways from the sources. Branches are a network's lines and then its transformers."""

    order: Ints
    """The branches on those ways, breadth first."""
    path: Floats
    """Buses by branches: one if the branch is on the way to the bus, else zero."""


def routes(network: Network) -> Routes:
    """Walk from each source along the closed branches, taking them in the order of their rows."""
    lines, units = network.lines, network.transformers
    ends = zip([*lines.from_bus, *units.hv_bus], [*lines.to_bus, *units.lv_bus], strict=True)
    closed, touching = [*lines.in_service, *units.in_service], defaultdict(list)
    for branch, (start, end) in enumerate(ends):
        if closed[branch]:
            touching[start].append((branch, end))
            touching[end].append((branch, start))
    order, path, reached = [], np.zeros((len(network.buses), len(closed))), network.sources.bus.tolist()
    seen = set(reached)
    for near in reached:
        for branch, far in touching[near]:
            if far not in seen:
                path[far] = path[near]
                path[far, branch] = 1
                order.append(branch)
                reached.append(far)
                seen.add(far)
    return Routes(np.array(order), path)


def _no_rows(*columns: str) -> pd.DataFrame:
    return pd.DataFrame(columns=list(columns))


@dataclass(frozen=True, eq=False)
class Layout:
    """A network as tables like the books'. An optional column is there only if some element needs it."""

    lines: pd.DataFrame
    transformers: pd.DataFrame
    """The distribution transformers and then the regulators, which is the order of their names."""
    feeders: pd.DataFrame
    """Each one's `busbar`, the `bus` at which it starts, its first `line`, and the `kva` on it."""
    feeder_of: pd.Series
    """By each bus that may have plant, the row of its feeder."""
    sources: tuple[str, ...]
    capacitors: pd.DataFrame = field(default_factory=lambda: _no_rows("capacitor", "bus", "kvar", "steps", "steps_on"))
    customers: pd.DataFrame = field(default_factory=lambda: _no_rows("load", "bus", "kva", "generator"))
    rings: tuple[str, ...] = ()
    """The names of the lines that close rings, and next of those that are normally open."""
    ties: tuple[str, ...] = ()

    @cached_property
    def network(self) -> Network:
        """With the lines and transformers in the order of these tables."""
        return to_network(self.lines, self.transformers, self.sources, self.capacitors)

    @cached_property
    def routes(self) -> Routes:
        """The ways through `network`."""
        return routes(self.network)

    def rows(self, buses: pd.Series | pd.Index | list[str]) -> Ints:
        """Where in `network` these buses are."""
        return pd.Index(self.network.buses.id).get_indexer(buses)

    @cached_property
    def carried_kva(self) -> Floats:
        """The ratings of the distribution transformers that each line feeds."""
        units = self.network.transformers[self.network.transformers.lv_v < MV_LINE_V]
        return units.kva.to_numpy() @ self.routes.path[units.hv_bus, : len(self.lines)]

    @cached_property
    def drop(self) -> Floats:
        """Each bus's drop along the lines at the design load, as a share of the voltage: Σ (P R + Q X) / U²."""
        carried_va = 1000 * DESIGN_LOADING * self.carried_kva
        each = carried_va.real * self.lines.r_ohm.to_numpy() + carried_va.imag * self.lines.x_ohm.to_numpy()
        return self.routes.path[:, : len(self.lines)] @ each / MV_LINE_V**2

    @cached_property
    def zone(self) -> Ints:
        """A number for each bus, which it shares with those that closed lines alone join it to."""
        lines = self.network.lines[self.network.lines.in_service]
        return islands(len(self.network.buses), lines.from_bus, lines.to_bus)


def choose(rng: np.random.Generator, suitable: Bools | pd.Series, count: int, spec_field: str) -> Ints:
    """Draw the places of `count` different suitable items. If there are too few, the error names the spec's field."""
    if count > suitable.sum():
        cause = "is more than this network has room for; lower it, or add transformers"
        raise InputError(f"FeederSpec.{spec_field} {cause}", ErrorCode.BAD_OPTION)
    return rng.permutation(np.flatnonzero(suitable))[:count]


def draw_feeders(spec: FeederSpec, rng: np.random.Generator) -> Layout:
    """Draw the radial feeders.

    Each is a branching trunk, with spurs to units of 50 to 630 kVA that are all booked on the nominal tap. Lengths are
    scaled so that its peak drop is about 2 to 5%, but no line is longer than 8 km.
    """
    count = spec.sources * spec.feeders
    sources = ["B0"] if count == 1 else numbered("S", spec.sources)
    busbars = np.repeat(sources, spec.feeders).tolist()
    starts = busbars if spec.feeders == 1 else numbered("F", count)
    parts: list[Layout] = []
    for start, units in zip(starts, np.array_split(numbered("T", spec.transformers), count), strict=True):
        parts.append(_draw_feeder(spec, start, sum(len(part.lines) for part in parts), units.tolist(), rng))
    lines = pd.concat([part.lines for part in parts], ignore_index=True)
    lines = lines.assign(line=numbered("L", len(lines)))
    first = np.cumsum([0, *(len(part.lines) for part in parts[:-1])])
    kva = [part.transformers.kva.sum() for part in parts]
    feeders = pd.DataFrame({"busbar": busbars, "bus": starts, "line": lines.line.to_numpy()[first], "kva": kva})
    feeder_of = pd.Series(np.repeat(np.arange(count), [len(part.lines) for part in parts]), lines.to_bus.tolist())
    if spec.feeders > 1:
        breakers = pd.DataFrame({"line": numbered("CB", count), "from_bus": busbars, "to_bus": starts})
        lines = pd.concat([lines, breakers.assign(length_m=JUMPER_M, r_ohm=0.0, x_ohm=0.0)], ignore_index=True)
    transformers = pd.concat([part.transformers for part in parts], ignore_index=True)
    return Layout(lines, transformers, feeders, feeder_of, tuple(sources))


def _draw_feeder(spec: FeederSpec, start: str, before: int, units: list[str], rng: np.random.Generator) -> Layout:
    """One feeder from the bus `start`. Its other buses are numbered on from `before`."""
    from_bus, hv_bus = _grow_tree(len(units), rng)
    count = len(from_bus)
    buses = np.array([start, *(f"B{before + bus + 1}" for bus in range(count))], object)
    kva = rng.choice(SIZES_KVA[:-OVERSIZE_STEPS], len(units))
    transformers = pd.DataFrame({"transformer": units, "hv_bus": buses[hv_bus], **nameplates(kva)})
    ends = pd.DataFrame({"line": numbered("L", count), "from_bus": buses[from_bus], "to_bus": buses[1:]})
    jumper = np.append(False, pick_share(rng, count - 1, spec.zero_impedance_share))
    ohm_per_km = rng.choice(CONDUCTORS_OHM_PER_KM, count) * ~jumper

    def feeder(length_m: Floats) -> Layout:
        lines = ends.assign(**_line_columns(ohm_per_km, np.where(jumper, JUMPER_M, length_m)))
        return Layout(lines, transformers, pd.DataFrame(), pd.Series(), (start,))

    sketch_m = rng.lognormal(np.log(500), 0.6, count)
    stretch = rng.uniform(*DESIGN_DROP) / feeder(sketch_m).drop.max()
    return feeder(np.minimum(sketch_m * stretch, LONGEST_LINE_M))


def _line_columns(ohm_per_km: Floats, length_m: Floats) -> dict[str, Floats]:
    z_ohm = np.round(ohm_per_km * length_m / 1000, 5)
    return {"length_m": np.round(length_m, 1), "r_ohm": z_ohm.real, "x_ohm": z_ohm.imag}


def _grow_tree(transformers: int, rng: np.random.Generator) -> tuple[list[int], Ints]:
    """The bus at which each line starts, and each transformer's bus. Line i ends at bus i + 1; bus 0 is the source."""
    from_bus: list[int] = []
    junctions: list[int] = []
    sites = []
    for _ in range(transformers):
        branches = len(junctions) > 1 and rng.random() < BRANCH_CHANCE
        from_bus.append(junctions[rng.integers(len(junctions)) if branches else -1] if junctions else 0)
        junctions.append(len(from_bus))
        if rng.random() < SPUR_CHANCE:
            from_bus.append(junctions[-1])
        sites.append(len(from_bus))
    return from_bus, np.array(sites)


def nameplates(kva: Ints) -> dict[str, Floats | Ints | float]:
    """The nameplate columns of oil-filled units, whose losses grow more slowly than their rating."""
    size = kva / 100
    return {
        "kva": kva,
        "hv_kv": MV_LINE_V / 1000,
        "lv_kv": 0.4,
        "uk_percent": np.where(kva < 630, 4.0, 4.5),
        "load_loss_kw": np.round(1.6 * size**0.76, 2),
        "no_load_loss_kw": np.round(0.24 * size**0.74, 3),
        "i0_percent": np.round(1.3 * size**-0.2, 2),
        "tap_percent": 0.0,
        "tap_step_percent": TAP_STEP_PERCENT,
    }


def add_plant(spec: FeederSpec, layout: Layout, on_load: Bools, rng: np.random.Generator) -> Layout:
    """The feeders with the spec's further plant, whose rows come after theirs. `on_load` marks the tap changers."""
    steps = layout.transformers.tap_step_percent.mask(on_load, ON_LOAD_STEP_PERCENT)
    layout = replace(layout, transformers=layout.transformers.assign(tap_step_percent=steps))
    adders = (_add_regulators, _add_rings_and_ties, _add_charging, _add_capacitors, _add_customers)
    for add, own in zip(adders, rng.spawn(len(adders)), strict=True):
        layout = add(spec, layout, own)
    return layout


def _add_regulators(spec: FeederSpec, layout: Layout, rng: np.random.Generator) -> Layout:
    """Each is at the start of a line that feeds about half of its feeder's kVA."""
    if not spec.regulators:
        return layout
    lines, feeder = layout.lines.copy(), layout.feeder_of.reindex(layout.lines.to_bus, fill_value=0)
    share = layout.carried_kva / layout.feeders.kva.to_numpy()[feeder]
    off_middle = np.abs(share - 0.55).clip(0.2) + ~lines.from_bus.isin(layout.feeder_of.index).to_numpy()
    best = (off_middle < 1) & (off_middle <= np.sort(off_middle)[: spec.regulators][-1])
    rows, names = choose(rng, best, spec.regulators, "regulators"), numbered("VR", spec.regulators)
    kva, outputs = 500 * np.ceil(layout.carried_kva[rows] / 400), [f"{name}-out" for name in names]
    regulators = pd.DataFrame(
        {
            **{"transformer": names, "hv_bus": lines.from_bus.to_numpy()[rows], "lv_bus": outputs, **nameplates(kva)},
            **{"lv_kv": MV_LINE_V / 1000, "uk_percent": 0.5, "load_loss_kw": kva / 1000, "i0_percent": 0.05},
            **{"no_load_loss_kw": kva / 5000, "tap_step_percent": REGULATOR_STEP_PERCENT},
        }
    )
    lines.loc[rows, "from_bus"] = outputs
    transformers = pd.concat([layout.transformers.assign(lv_bus=""), regulators], ignore_index=True)
    return replace(layout, lines=lines, transformers=transformers)


def _add_rings_and_ties(spec: FeederSpec, layout: Layout, rng: np.random.Generator) -> Layout:
    """Each joins two buses that are among the farther half of the suitable pairs. No ring holds a regulator."""
    if not spec.rings + spec.open_ties:
        return layout
    buses, feeder = layout.feeder_of.index, layout.feeder_of.to_numpy()
    rows, lines = layout.rows(buses), layout.lines
    path, zone = layout.routes.path[rows, : len(lines)], layout.zone[rows]
    shared_ohm = (path * lines.r_ohm.to_numpy()) @ path.T
    apart_ohm = np.triu(np.diag(shared_ohm)[:, None] + np.diag(shared_ohm) - 2 * shared_ohm, 1).round(9)
    together = feeder[:, None] == feeder
    ring = together & (zone[:, None] == zone)
    pairs: list[int] = []
    for name, suitable in (("rings", ring), ("open_ties", ring if together.all() else ~together)):
        far = np.where(suitable, apart_ohm, 0).ravel()
        far[pairs] = 0
        least = np.median(far[far > 0]) if far.any() else np.inf
        pairs += choose(rng, far >= least, getattr(spec, name), name).tolist()
    start, end = np.divmod(pairs, len(buses))
    mean_m = lines.length_m.groupby(layout.feeder_of.reindex(lines.to_bus).to_numpy()).mean().to_numpy()
    length_m = mean_m[feeder[start]] * rng.uniform(*TIE_LENGTH, len(pairs))
    rings, ties = numbered("RING", spec.rings), numbered("TIE", spec.open_ties)
    ends = {"line": rings + ties, "from_bus": buses[start], "to_bus": buses[end]}
    added = pd.DataFrame(ends | _line_columns(rng.choice(CONDUCTORS_OHM_PER_KM, len(pairs)), length_m))
    lines = pd.concat([lines, added], ignore_index=True)
    lines = lines.assign(closed=~lines.line.isin(ties)) if ties else lines
    return replace(layout, lines=lines, rings=tuple(rings), ties=tuple(ties))


def _add_charging(spec: FeederSpec, layout: Layout, rng: np.random.Generator) -> Layout:
    if not spec.cable_share:
        return layout
    cable = pick_share(rng, len(layout.lines), spec.cable_share) & (layout.lines.r_ohm > 0)
    b_siemens = (cable * CABLE_SIEMENS_PER_KM * layout.lines.length_m / 1000).round(9)
    return replace(layout, lines=layout.lines.assign(b_siemens=b_siemens))


def _sites(layout: Layout, size: Floats, rng: np.random.Generator, spec_field: str) -> tuple[pd.Index, Floats]:
    """A bus of its own for each item, and its `size` as a share of that feeder's kVA, rounded up to tens."""
    feeder = layout.feeder_of.iloc[choose(rng, layout.feeder_of >= 0, len(size), spec_field)]
    return feeder.index, 10 * np.ceil(size * layout.feeders.kva.to_numpy()[feeder] / 10)


def _add_capacitors(spec: FeederSpec, layout: Layout, rng: np.random.Generator) -> Layout:
    """The fixed banks come first. The books have every step on."""
    steps = np.r_[np.ones(spec.fixed_capacitors, int), rng.integers(1, 4, spec.switched_capacitors)]
    spec_field = "switched_capacitors" if spec.switched_capacitors else "fixed_capacitors"
    buses, kvar = _sites(layout, rng.uniform(*CAPACITOR_SIZE, len(steps)), rng, spec_field)
    banks = {"capacitor": numbered("C", len(steps)), "bus": buses, "kvar": kvar * steps}
    return replace(layout, capacitors=pd.DataFrame({**banks, "steps": steps, "steps_on": steps}))


def _add_customers(spec: FeederSpec, layout: Layout, rng: np.random.Generator) -> Layout:
    """The customers come before the generators."""
    size = np.r_[rng.uniform(*CUSTOMER_SIZE, spec.mv_customers), rng.uniform(*GENERATOR_SIZE, spec.mv_generators)]
    buses, kva = _sites(layout, size, rng, "mv_customers" if spec.mv_customers else "mv_generators")
    names = numbered("M", spec.mv_customers) + numbered("G", spec.mv_generators)
    generator = np.arange(len(names)) >= spec.mv_customers
    return replace(layout, customers=pd.DataFrame({"load": names, "bus": buses, "kva": kva, "generator": generator}))
