"""Step 1: place the transformers along the MV feeders and connect the homes."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Ints
from voltprint.simulate.cables import Node, Tree
from voltprint.simulate.draws import numbered, pick_share
from voltprint.simulate.grid import PHASES, TAP_STEP_PERCENT, TERMINALS, Grid
from voltprint.simulate.mv_network import Site, lay_mv_feeders
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.ties import tie_transformers
from voltprint.simulate.wiring import wire_grid

THREE_PHASE_KVA = (25, 50, 100, 160, 250, 400, 630, 1000, 1600, 2500)
POLE_KVA = (10, 15, 25, 37.5, 50, 75, 100, 167)


def lay_out_grid(spec: TownSpec, rng: np.random.Generator) -> Grid:
    """Draw the true network."""
    tree = Tree(spec, rng)
    transformers, channels = [], []
    sites = lay_mv_feeders(tree, spec, rng)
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
        for node, phases in zip(tree.add_homes(lv_node, homes), _wiring(spec, i, homes, phase, rng), strict=True):
            terminals = TERMINALS if len(phases) == 3 else ("",)
            channels += [(terminal, name, letter, node) for terminal, letter in zip(terminals, phases, strict=True)]
    nodes = pd.DataFrame([vars(node) for node in tree.nodes])
    named = _name_meters(pd.DataFrame(channels, columns=["channel", "transformer", "phase", "node"]), rng)
    for_wiring, for_ties = rng.spawn(2)
    return tie_transformers(spec, wire_grid(spec, nodes, pd.DataFrame(transformers), named, for_wiring), for_ties)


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
    """The smallest standard size that carries the homes' coincident peak with a margin."""
    needed_kva = spec.demand_scale * (0.8 * homes + 4 * np.sqrt(homes)) * rng.uniform(*spec.rating_margin)
    sizes = POLE_KVA if on_pole else THREE_PHASE_KVA
    tap_steps = rng.choice([-1, 1], p=[0.35, 0.65]) if rng.random() < spec.off_nominal_tap_share else 0
    return {
        "rated_kva": float(next((size for size in sizes if size >= needed_kva), sizes[-1])),
        "uk_percent": rng.uniform(1.8, 2.6) if on_pole else rng.uniform(3.8, 4.4),
        "ukr_percent": rng.uniform(1.0, 1.6),
        "tap_percent": TAP_STEP_PERCENT * tap_steps,
    }


def _wiring(spec: TownSpec, transformer: int, homes: int, phases: str, rng: np.random.Generator) -> list[str]:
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
