"""The LV circuits of a network, as the arrays that their power flow works on. ``feeders`` has the same for MV."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from math import sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from voltprint.model.network import (
    COLUMNS,
    LEGS,
    PAIRED,
    Circuit,
    Network,
    elements,
)
from voltprint.model.supply import CONNECTIONS
from voltprint.numerics.arrays import Floats, Ints, Texts

PHASE_V = ["a_v", "b_v", "c_v"]
"""The columns of a source's voltages."""


class Tree(NamedTuple):
    """The branches that one bus feeds, each after the one that feeds it."""

    rows: list[int]
    """Their places in the list of branches that was walked."""
    parent: list[int]
    """The place in ``rows`` of the branch that feeds each, or -1."""
    far: list[int]
    """The node at the far end of each."""
    feeding: dict[int, int]
    """For each node that they reach, the place in ``rows`` of the branch that reached it first."""


def trees(network: Network, roots: Iterable[int], branches: pd.DataFrame) -> Iterator[Tree]:
    """Walk breadth first from each of the buses `roots`, taking neighbours in order of id.

    `branches` has the columns ``id``, ``from_bus`` and ``to_bus``. One that closes a ring is a leaf of the tree.
    """
    node, names, touching = network.node, branches.id.tolist(), defaultdict(list)
    starts, ends = node[branches.from_bus].tolist(), node[branches.to_bus].tolist()
    for row in sorted(range(len(names)), key=names.__getitem__):
        touching[starts[row]].append((row, ends[row]))
        touching[ends[row]].append((row, starts[row]))
    for root in roots:
        reached, walked = [int(node[root])], set()
        tree = Tree([], [], [], {reached[0]: -1})
        for near in reached:
            for row, far in touching[near]:
                if row in walked:
                    continue
                walked.add(row)
                if far not in tree.feeding:
                    tree.feeding[far] = len(tree.rows)
                    reached.append(far)
                tree.rows.append(row)
                tree.parent.append(tree.feeding[near])
                tree.far.append(far)
        yield tree


@dataclass(frozen=True)
class LoadedCircuit:
    """The cables below one transformer, with all else that a power flow needs at one time."""

    transformer: str
    circuit: Circuit
    meter: Texts
    """This and the next two have one entry for each channel."""
    channel: Texts
    phase: Ints
    """The connection through which it draws its power."""
    at: pd.Timestamp
    source_v: Floats
    """Each phase's voltage to neutral at the reference point. A split-phase supply's legs are the first two."""
    power_va: Floats
    """Each channel's watts and vars: (2, channels)."""
    source_deg: Floats | None = None
    """How far each phase is from A, in the order of rotation. None stands for 0, 120 and -120."""
    primary: int = 0
    """The MV connection that feeds a split-phase supply."""


RATED_V = ((90, 150, 208.0), (190, 265, 400.0), (265, 305, 480.0))
"""For a range of voltages to neutral, the usual line-to-line rating."""
THREE_WIRE_V = (127, 150, 230.0)
"""The same for a network whose loads are mostly between two phases. It takes precedence."""
LEG_V, PRIMARY_V = 120, 12_470.0
"""A centre-tapped transformer's ratings. The readings do not show its primary's, so that is the commonest one."""


def rated_v(to_neutral_v: float, three_wire: bool = False) -> float:
    """The standard line-to-line rating that suits a voltage to neutral, or √3 times that voltage if none does."""
    ratings = (THREE_WIRE_V, *RATED_V) if three_wire else RATED_V
    return next((rated for low, high, rated in ratings if low <= to_neutral_v < high), to_neutral_v * sqrt(3))


def node_names(circuit: Circuit, meter: Texts) -> list[str]:
    """The far end of each segment, as in "meter 0042" or "junction 3". `meter` has one entry for each channel."""
    at, junctions = dict(zip(circuit.end.tolist(), meter, strict=True)), count(1)
    return [f"meter {at[k]}" if k in at else f"junction {next(junctions)}" for k in range(len(circuit.parent))]


def network_of(circuits: Iterable[LoadedCircuit]) -> Network:
    """A network in which each circuit is an island with a source of its own.

    A segment becomes a line with the neutral folded in. If its loop of phase and neutral has the impedance Z, of which
    the phases share Zm, then its sequence impedances are::

        Z1 = Z - Zm        Z0 = Z + 2 · Zm

    A split-phase circuit gets a centre-tapped transformer with no impedance, and its source is on the primary.
    """
    made = _Tables()
    for one in circuits:
        circuit, (root, nominal_v) = one.circuit, _add_supply(made, one)
        names = [f"{one.transformer} {node}" for node in node_names(circuit, one.meter)]
        first = made.add("buses", names, nominal_v=nominal_v, split_phase=circuit.split_phase)
        mutual = circuit.loop_ohm * np.nan_to_num(circuit.neutral_share)[:, None]
        (r, x), (r0, x0) = circuit.loop_ohm - mutual, circuit.loop_ohm + 2 * mutual
        start, end = np.where(circuit.parent < 0, root, first + circuit.parent), first + np.arange(len(names))
        made.add("lines", names, from_bus=start, to_bus=end, r_ohm=r, x_ohm=x, r0_ohm=r0, x0_ohm=x0)
        bus, (p_w, q_var), phases = first + circuit.end, one.power_va, np.array(CONNECTIONS, object)[one.phase]
        made.add("loads", one.meter, channel=one.channel, bus=bus, phases=phases, p_w=p_w, q_var=q_var)
        once = np.sort(np.unique(one.meter, return_index=True)[1])
        made.add("meters", one.meter[once], bus=bus[once])
    return made.network()


class _Tables:
    """Collects a network's columns in pieces, as a frame for each of thousands of transformers would be slow."""

    def __init__(self) -> None:
        self._pieces: dict[str, dict[str, list[np.ndarray]]] = {name: defaultdict(list) for name in COLUMNS}
        self._count = dict.fromkeys(COLUMNS, 0)

    def add(self, table: str, ids: list[str] | Texts, **columns: ArrayLike) -> int:
        """Append rows, and give the number of the first."""
        given: Mapping[str, ArrayLike] = {**COLUMNS[table], "id": np.asarray(ids, object), **columns}
        for name, values in given.items():
            kind = object if isinstance(values, str) else None
            self._pieces[table][name].append(np.full(len(ids), values, kind))
        self._count[table] += len(ids)
        return self._count[table] - len(ids)

    def network(self) -> Network:
        return Network(
            **{
                table: elements(table, {name: np.concatenate(own) for name, own in columns.items()} or None)
                for table, columns in self._pieces.items()
            }
        )


def _add_supply(made: _Tables, one: LoadedCircuit) -> tuple[int, float]:
    """Add the source, and give the bus at which the cables start with its rating."""
    name, known, time = one.transformer, one.source_v > 0, one.at.isoformat()
    source_v = np.where(known, one.source_v, one.source_v[known].mean() if known.any() else np.nan)
    if one.circuit.split_phase:
        nominal_v, primary_v = LEG_V * sqrt(3), source_v[list(LEGS)].mean() / LEG_V * PRIMARY_V / sqrt(3)
        primary = made.add("buses", [f"{name} primary"], nominal_v=PRIMARY_V)
        root = made.add("buses", [name], nominal_v=nominal_v, split_phase=True)
        made.add("sources", [name], bus=primary, time=time, **dict.fromkeys(PHASE_V, primary_v))
        made.add("transformers", [name], hv_bus=primary, lv_bus=root, phases=CONNECTIONS[one.primary])
        return root, nominal_v
    nominal_v = rated_v(float(source_v.mean()), bool(PAIRED[one.phase].mean() > 0.5))
    root = made.add("buses", [name], nominal_v=nominal_v)
    supply = dict(zip(PHASE_V, source_v, strict=True))
    if one.source_deg is not None:
        supply |= {"b_deg": one.source_deg[1], "c_deg": one.source_deg[2]}
    made.add("sources", [name], bus=root, time=time, rotation=one.circuit.rotation, **supply)
    return root, nominal_v


def circuits_of(network: Network) -> Iterator[tuple[Ints, LoadedCircuit]]:
    """The inverse of ``network_of``: for each source, the rows of its loads and its circuit.

    A circuit has one share for the neutral, so it gets that of all its lines together.
    """
    lines, loads, nominal_v = (
        network.lines[network.switched_in("lines")],
        network.loads,
        network.buses.nominal_v.to_numpy(),
    )
    tapped = {one.hv_bus: one for one in network.transformers.itertuples()}
    roots = [tapped[bus].lv_bus if bus in tapped else bus for bus in network.sources.bus]
    positive, zero = lines[["r_ohm", "x_ohm"]].to_numpy().T, lines[["r0_ohm", "x0_ohm"]].to_numpy().T
    node, phase = network.node[loads.bus], pd.Index(CONNECTIONS).get_indexer(loads.phases)
    meter, channel, power_va = loads.id.to_numpy(), loads.channel.to_numpy(), loads[["p_w", "q_var"]].to_numpy().T
    loads_at = loads.groupby(node).indices
    walked = trees(network, roots, lines)
    for source, root, tree in zip(network.sources.itertuples(), roots, walked, strict=True):
        own = np.array(sorted(row for bus in tree.feeding for row in loads_at.get(bus, ())), int)
        mutual = (zero[:, tree.rows] - positive[:, tree.rows]) / 3
        loop_ohm, split = positive[:, tree.rows] + mutual, source.bus in tapped
        share = np.divide(mutual.sum(1), loop_ohm.sum(1), out=np.zeros(2), where=loop_ohm.sum(1) > 0)
        end = np.array([tree.feeding[bus] for bus in node[own]], int)
        yield (
            own,
            LoadedCircuit(
                source.id,
                Circuit(np.array(tree.parent), loop_ohm, share, source.rotation, end, split),
                *(meter[own], channel[own], phase[own], pd.Timestamp(source.time)),
                source_v=np.array([source.a_v, source.b_v, source.c_v]) * nominal_v[root] / nominal_v[source.bus],
                power_va=power_va[:, own],
                source_deg=np.array([0, source.b_deg, source.c_deg]),
                primary=CONNECTIONS.index(tapped[source.bus].phases) if split else 0,
            ),
        )
