"""The network: its buses, branches, switches, shunts and meters, at MV and LV.

``Network`` is what is read, reconstructed, calibrated, stored and exported. The power flows and fits work on arrays
instead: ``Feeder`` at MV and ``Circuit`` at LV. ``model.feeders`` and ``model.views`` make those, and write them back.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from voltprint.model.supply import THREE_PHASE
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts

NO_ROW = -1
"""In a column that refers to another table: no element."""

COLUMNS: dict[str, dict[str, str | float | int | bool]] = {
    "buses": {"id": "", "nominal_v": np.nan, "split_phase": False, "in_service": True, "x": np.nan, "y": np.nan},
    "sources": {
        **{"id": "", "bus": NO_ROW, "time": ""},
        **{"a_v": np.nan, "b_v": np.nan, "c_v": np.nan, "rotation": 1, "b_deg": 120.0, "c_deg": -120.0},
        **{"a_deg": 0.0, "r2_ohm": 0.0, "x2_ohm": 0.0, "r0_ohm": 0.0, "x0_ohm": 0.0},
    },
    "lines": {
        **{"id": "", "from_bus": NO_ROW, "to_bus": NO_ROW, "in_service": True},
        **{"r_ohm": np.nan, "x_ohm": np.nan, "r0_ohm": np.nan, "x0_ohm": np.nan},
        **{"charging_siemens": 0.0, "length_m": np.nan, "rating_a": np.nan},
        **{"charging0_siemens": np.nan, "leakage_siemens": 0.0, "conductor": ""},
    },
    "transformers": {
        **{"id": "", "hv_bus": NO_ROW, "lv_bus": NO_ROW, "in_service": True, "phases": THREE_PHASE},
        **{"kva": np.nan, "hv_v": np.nan, "lv_v": np.nan, "tap_percent": 0.0, "tap_step_percent": 0.0},
        **{"r_ohm": 0.0, "x_ohm": 0.0, "g_siemens": 0.0, "b_siemens": 0.0},
        **{"vector_group": "", "shift_deg": np.nan, "r0_ohm": np.nan, "x0_ohm": np.nan},
        **{"hv_share": 0.5, "rm0_ohm": np.nan, "xm0_ohm": np.nan},
    },
    "switches": {
        **{"id": "", "bus": NO_ROW, "other_bus": NO_ROW, "line": NO_ROW, "transformer": NO_ROW},
        **{"closed": True, "r_ohm": 0.0, "x_ohm": 0.0},
    },
    "shunts": {
        **{"id": "", "bus": NO_ROW, "in_service": True},
        **{"g_siemens": 0.0, "b_siemens": 0.0, "steps": 1, "steps_on": 1},
    },
    "meters": {"id": "", "role": "customer", "bus": NO_ROW, "transformer": NO_ROW},
    "loads": {"id": "", "channel": "", "bus": NO_ROW, "phases": THREE_PHASE, "p_w": np.nan, "q_var": np.nan},
}
"""Each table's columns, with the value that a cell has unless one is given. A table refers only to those above it.

These names are also those of the stored model, so changing one needs a new version of that format.
"""
REFERS_TO = {
    **dict.fromkeys(("bus", "other_bus", "from_bus", "to_bus", "hv_bus", "lv_bus"), "buses"),
    **{"line": "lines", "transformer": "transformers"},
}
"""The columns that hold the number of a row in another table."""


def elements(table: str, given: Mapping[str, ArrayLike] | pd.DataFrame | None = None) -> pd.DataFrame:
    """One of a network's tables, from some of its columns. A single value stands for every row."""
    given = {"id": []} if given is None else given
    count = len(np.asarray(given["id"], object))
    columns = {}
    for name, default in COLUMNS[table].items():
        kind = object if isinstance(default, str) else type(default)
        columns[name] = np.broadcast_to(np.asarray(given.get(name, default), kind), count)
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A distribution network as tables, with a row for each element and the columns of ``COLUMNS``.

    An element's ``id`` is the user's name for it. Elements refer to each other by row number, so ids need not be
    unique. Quantities are in SI units unless a column's name gives another, and NaN means unknown.
    """

    buses: pd.DataFrame = field(default_factory=lambda: elements("buses"))
    """``nominal_v`` is √3 times the rated voltage to neutral, also on the two legs of a split-phase bus."""
    sources: pd.DataFrame = field(default_factory=lambda: elements("sources"))
    """Ideal voltage sources, with each phase's voltage to neutral at ``time``, which is ISO text.

    ``rotation`` is 1 if phase B lags A and -1 if it leads. ``b_deg`` and ``c_deg`` are counted from A in that order.
    ``a_deg`` is the angle of A. A source is ideal in positive sequence, and may have ohms in the other two.
    """
    lines: pd.DataFrame = field(default_factory=lambda: elements("lines"))
    """Positive- and zero-sequence impedance over the whole length, with the neutral folded in.

    ``charging_siemens`` is ωC for one phase over the whole length, ``charging0_siemens`` the same in zero sequence,
    and ``leakage_siemens`` the conductance beside it. ``conductor`` is the line's type in the user's library.
    """
    transformers: pd.DataFrame = field(default_factory=lambda: elements("transformers"))
    """R, X, G and B are for one phase, seen from the HV side at the neutral tap. A magnetising B is positive.

    At another tap, R and X are (1 + tap)² times as large, and G and B as many times smaller. A transformer that feeds
    further MV lines or transformers is a regulator.

    ``phases`` is ABC, or the phase or pair that feeds a centre-tapped single-phase transformer.

    ``vector_group`` is such as Dyn, and LV lags HV by ``shift_deg``. In zero sequence a transformer is a T, with
    ``hv_share`` of R0 and X0 on the HV side and ``rm0_ohm`` and ``xm0_ohm`` to earth, all seen as R and X are.
    """
    switches: pd.DataFrame = field(default_factory=lambda: elements("switches"))
    """Each joins its ``bus`` to another bus, to a line or to a transformer."""
    shunts: pd.DataFrame = field(default_factory=lambda: elements("shunts"))
    """Admittance for one phase and one of its ``steps``. B is positive for a reactor and negative for a capacitor."""
    meters: pd.DataFrame = field(default_factory=lambda: elements("meters"))
    """Each is at a bus. A head or primary meter also has the transformer whose power it counts."""
    loads: pd.DataFrame = field(default_factory=lambda: elements("loads"))
    """Constant power at the source's ``time``, on a phase, between two, or shared by ABC. A generator's is negative."""
    frequency_hz: float = 50.0

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by name."""
        return {name: getattr(self, name) for name in COLUMNS}

    @staticmethod
    def joined(parts: Iterable["Network"]) -> "Network":
        """One network that holds all the parts, each as an island."""
        pieces = {name: [elements(name)] for name in COLUMNS}
        before, frequency_hz = dict.fromkeys(COLUMNS, 0), Network.frequency_hz
        for part in parts:
            frequency_hz = part.frequency_hz
            moved = {name: before[name] + np.arange(len(table)) for name, table in part.tables.items()}
            for name, table in part.tables.items():
                pieces[name].append(_renumbered(table, moved))
                before[name] += len(table)
        tables = {name: pd.concat(own, ignore_index=True) for name, own in pieces.items()}
        return Network(**tables, frequency_hz=frequency_hz)

    def only(self, **kept: Bools) -> "Network":
        """The network with just the `kept` rows of the tables named, less every element that refers to another row."""
        tables: dict[str, pd.DataFrame] = {}
        moved: dict[str, Ints] = {}
        for name, table in self.tables.items():
            keep, renumbered = np.asarray(kept.get(name, np.ones(len(table))), bool), _renumbered(table, moved)
            for column in REFERS_TO.keys() & set(table.columns):
                keep = keep & ((table[column] == NO_ROW) | (renumbered[column] != NO_ROW)).to_numpy()
            tables[name] = renumbered[keep].reset_index(drop=True)
            moved[name] = np.where(keep, np.cumsum(keep) - 1, NO_ROW)
        return replace(self, **tables)

    def switched_in(self, table: str) -> Bools:
        """Which ``lines`` or ``transformers`` are in service, on buses in service, with no open switch."""
        branches, opened = self.tables[table], self.switches[~self.switches.closed]
        ends = branches[["from_bus", "to_bus"] if table == "lines" else ["hv_bus", "lv_bus"]].to_numpy()
        cut = branches.index.isin(opened.line if table == "lines" else opened.transformer)
        return branches.in_service.to_numpy() & self.buses.in_service.to_numpy()[ends].all(axis=1) & ~cut

    @cached_property
    def couplers(self) -> Bools:
        """Which switches are closed between two buses that are in service."""
        live, switches = np.r_[self.buses.in_service, False], self.switches
        return switches.closed.to_numpy() & live[switches.bus] & live[switches.other_bus]

    @cached_property
    def node(self) -> Ints:
        """Each bus's electrical node: the first of the buses that closed switches join it to."""
        closed = self.switches[self.couplers]
        return _first_joined(len(self.buses), zip(closed.bus, closed.other_bus, strict=True))

    def located(self, locations: pd.DataFrame | None) -> "Network":
        """With coordinates on the meters' buses. The columns of `locations` are the meter's id, x and y."""
        if locations is None:
            return self
        found = self.meters[["id", "bus"]].merge(locations.set_axis(["id", "x", "y"], axis=1))
        buses = self.buses.copy()
        buses.loc[found.bus, ["x", "y"]] = found[["x", "y"]].to_numpy(float)
        return replace(self, buses=buses)

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(table):,} in .{name}" for name, table in self.tables.items() if len(table))
        return f"<Network: {counts or 'empty'}>"


def _renumbered(table: pd.DataFrame, moved: Mapping[str, Ints]) -> pd.DataFrame:
    """The table with its references changed, given each row's new number in the tables that it refers to."""
    columns = [column for column in table.columns if column in REFERS_TO]
    return table.assign(**{column: np.r_[moved[REFERS_TO[column]], NO_ROW][table[column]] for column in columns})


def _first_joined(count: int, pairs: Iterable[Sequence[int]]) -> Ints:
    first = np.arange(count)
    for pair in pairs:
        low, high = sorted(first[list(pair)])
        first[first == high] = low
    return first


Phasors: TypeAlias = NDArray[np.complexfloating[Any, Any]]

ACROSS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, -1], [-1, 0, 1], [1, -1, 0]], np.float32)
"""The incidence of the connections A, B, C, BC, CA and AB on the three phases, in the order of ``CONNECTIONS``.

A connection is the two conductors that a channel is across. Where a row does not sum to zero, one is the neutral.
"""
PAIRED = ACROSS.sum(axis=1) == 0
"""Which connections are between two phases."""
LEGS, BETWEEN_LEGS = (0, 1), 5
"""A split-phase supply's two legs take the places of A and B, so that its 240 V channels are across AB."""


def phasors(rotation: int, split_phase: bool = False) -> Phasors:
    """Each connection's voltage on a balanced supply of one volt to neutral.

    Phase k is at exp(-2πi · k · rotation / 3), and the legs of a split-phase supply are at 1 and -1.

    Args:
        rotation: 1 if phase B lags A, and -1 if it leads.
        split_phase: Whether the supply is a centre-tapped winding.
    """
    phases = np.array([1, -1, 1j]) if split_phase else np.exp(-2j * np.pi / 3 * rotation * np.arange(3))
    return (ACROSS @ phases).astype(np.complex64)


def paths(parent: Ints) -> Floats:
    """The path matrix P of a tree: ``[i, j]`` is one if branch j is on the way to the far end of branch i, else zero.

    For currents I drawn at the far ends, the branches carry Pᵀ I, and the voltage drops are P diag(Z) Pᵀ I.

    Args:
        parent: The branch that feeds each branch, which must come before it, or -1 at the root.
    """
    path = np.eye(len(parent))
    for branch, above in enumerate(parent):
        if above >= 0:
            path[branch] += path[above]
    return path


PARAMETERS = ("r_ohm", "x_ohm", "g_siemens", "b_siemens")
"""The rows of an impedance array. A line's G and B are zero."""
LEAST_OHM = 1e-9
"""Lets a ring of lines with no impedance share its load."""


def by_tap(tap_percent: Floats) -> Floats:
    """A transformer's ``PARAMETERS`` at a tap over those at the neutral one, along a new first axis.

    The tap is on the HV winding, so impedances are fixed as seen from LV. From HV they go with the turns squared.
    """
    squared = (1 + tap_percent / 100) ** 2
    return np.stack([squared, squared, 1 / squared, 1 / squared])


@dataclass(frozen=True)
class Bank:
    """A capacitor or reactor, which may be switched in equal steps."""

    row: int
    """In ``Network.shunts``."""
    node: int
    """The line at whose far end it is, or -1 at the source."""
    step_siemens: complex
    """One step's admittance G + jB. A capacitor's B is positive here."""
    steps: int
    steps_on: int
    """As booked."""
    switched: bool = True
    """Whether it may have another number on."""


@dataclass(frozen=True)
class Feeder:
    """All that one MV source feeds, as the arrays that the MV power flow works on.

    Its branches form a tree: first the lines, each after the one that feeds it, and then the transformers in order of
    name. A regulator counts as a line, and an MV customer as a transformer with no impedance. A node is known by the
    line that ends at it, and the source's is -1.
    """

    name: Texts
    parent: Ints
    """The node at which each branch starts."""
    booked: Floats
    """``PARAMETERS`` by branch, for one phase, seen from the HV side at the neutral tap, with B positive."""
    kva: Floats
    """This and the next four have one entry for each transformer. Voltages are line to line."""
    hv_v: Floats
    lv_v: Floats
    tap_percent: Floats
    """HV turns above nominal."""
    tap_step_percent: Floats
    bus: Mapping[int, str] = field(default_factory=dict)
    """Each node's id in the network."""
    source_v: float | None = None
    """The source's nominal voltage, if that is not the transformers' usual one."""
    rings: Mapping[int, int] = field(default_factory=dict)
    """For each line that closes a ring, the node that its far end is joined to."""
    regulators: Mapping[int, float] = field(default_factory=dict)
    """For each line whose far end has a voltage of its own, the nominal value of that voltage."""
    charging: Mapping[int, float] = field(default_factory=dict)
    """Each cable's ωC in siemens."""
    banks: tuple[Bank, ...] = ()
    customers: frozenset[str] = frozenset()
    """The names of the transformers that stand for MV customers and generators."""

    @property
    def lines(self) -> int:
        """The number of lines, which is also the branch number of the first transformer."""
        return len(self.name) - len(self.kva)

    @property
    def is_plain(self) -> bool:
        """Whether it is one tree of lines and transformers, with no ring, regulator or capacitor."""
        return not (self.rings or self.regulators or self.banks)

    @cached_property
    def is_customer(self) -> Bools:
        """Which of the transformers stand for MV customers."""
        return np.array([name in self.customers for name in self.name[self.lines :]], bool)

    @cached_property
    def tree(self) -> Floats:
        """The path matrix of the tree: see ``paths``."""
        return paths(self.parent)

    @cached_property
    def loops(self) -> Floats:
        """For each ring, 1 on the branches that lead to its closing line's end, and -1 on those that lead back."""
        tree = np.vstack([self.tree, np.zeros(len(self.name))])
        return tree[list(self.rings)] - tree[list(self.rings.values())]

    @cached_property
    def path(self) -> Floats:
        """``[i, j]`` is the share of a load at the far end of branch i that flows through branch j.

        For the tree's path matrix P, the rings L and the booked impedances Z, it is the real part of
        P - P Z Lᵀ (L Z Lᵀ)⁻¹ L. By reciprocity it is also the share of a drop in branch j that is seen at i.
        """
        if not self.rings:
            return self.tree
        around = self.loops * (self.booked[0] + 1j * self.booked[1] + LEAST_OHM)
        return self.tree - (self.tree @ around.T @ np.linalg.solve(around @ self.loops.T, self.loops)).real

    @cached_property
    def zone(self) -> Ints:
        """Each node's zone: 0 if the source sets its voltage, or k if the k-th of ``regulators`` does."""
        zone, number = np.zeros(self.lines + 1, int), {line: k for k, line in enumerate(self.regulators, 1)}
        for line in range(self.lines):
            zone[line] = number.get(line, zone[self.parent[line]])
        return zone

    @property
    def zone_v(self) -> Floats:
        """The nominal voltage of each zone."""
        return np.array([self.nominal_v, *self.regulators.values()])

    @cached_property
    def outlet(self) -> Ints:
        """For each branch, the first of the branches from the source that are joined to it beyond the source."""
        first = self.tree.argmax(axis=1)
        for line, node in self.rings.items():
            if node >= 0:
                first[first == max(first[[line, node]])] = min(first[[line, node]])
        return first

    def only(self, kept: Bools) -> "Feeder":
        """The feeder with just these branches, which must be those of some whole outlets."""
        moved = {-1: -1} | {old: new for new, old in enumerate(np.flatnonzero(kept).tolist())}

        def at_kept(values: Mapping[int, Any]) -> dict[int, Any]:
            return {moved[node]: value for node, value in values.items() if node in moved}

        plates = ("kva", "hv_v", "lv_v", "tap_percent", "tap_step_percent")
        return replace(
            self,
            name=self.name[kept],
            parent=np.array([moved[node] for node in self.parent[kept].tolist()], int),
            booked=self.booked[:, kept],
            **{name: getattr(self, name)[kept[self.lines :]] for name in plates},
            bus=at_kept(self.bus),
            rings={line: moved[node] for line, node in at_kept(self.rings).items()},
            regulators=at_kept(self.regulators),
            charging=at_kept(self.charging),
            # A bank on the busbar is not behind any one outlet's meter.
            banks=tuple(
                replace(b, node=moved[b.node]) for b in self.banks if b.node in moved and (b.node >= 0 or kept.all())
            ),
        )

    def at_taps(self, tap_percent: Floats) -> Floats:
        """``booked`` with the transformers at these taps."""
        return np.hstack([self.booked[:, : self.lines], self.booked[:, self.lines :] * by_tap(tap_percent)])

    @property
    def heads(self) -> slice:
        """The rows of the head meters in ``Measurements``, in the transformers' order. Row 0 is the source."""
        return slice(1, 1 + len(self.kva))

    @property
    def primaries(self) -> slice:
        """The rows of the primary meters."""
        return slice(1 + len(self.kva), 1 + 2 * len(self.kva))

    @property
    def nominal_v(self) -> float:
        """The source's nominal voltage, line to line."""
        return self.source_v or float(np.median(self.hv_v))

    @property
    def meter_nominal_v(self) -> Floats:
        """The nameplate voltage at each meter."""
        return np.concatenate([[self.nominal_v], self.lv_v, self.hv_v])

    @property
    def meter_kva(self) -> Floats:
        """The rating of all the transformers that each meter's power passes."""
        return np.concatenate([[self.kva.sum()], self.kva, self.kva])

    @property
    def meter_parent(self) -> Ints:
        """For each meter, the row of the next one upstream that counts all its power, or -1. That row may be blank."""
        rows = np.arange(self.primaries.stop)
        return np.r_[-1, rows[self.primaries], np.zeros(len(self.kva), int)]

    @property
    def meter_zone(self) -> Ints:
        """The zone that each meter is in."""
        return np.r_[0, np.tile(self.zone[self.parent[self.lines :]], 2)]

    @property
    def meter_ohm(self) -> Floats:
        """The booked R and X in series with each meter, referred to that meter's voltage: (2, meters)."""
        ratio = self.meter_nominal_v / self.zone_v[self.meter_zone]
        return self.booked[:2] @ self.meter_path.T**2 * ratio**2

    @cached_property
    def meter_path(self) -> Floats:
        """``path`` for each meter, within its zone: the share of each branch's voltage drop that it sees."""
        heads = self.path[self.lines :]
        seen = np.vstack([np.zeros(len(self.name)), heads, heads - np.eye(len(self.name))[self.lines :]])
        return seen * (self.meter_zone[:, None] == self.zone[self.parent])


@dataclass(frozen=True)
class Measurements:
    """The readings of a feeder's meters, with NaN where there is none.

    Row 0 is the source meter. Then come each transformer's head meter, and then each one's primary meter.
    Voltage is line to line, and power is the three-phase total that flows towards the customers.
    """

    times: pd.DatetimeIndex
    """Ascending, and in local time where they have a zone. Not always evenly spaced."""
    meter: Texts
    """Each row's meter id, blank where there is no such meter."""
    voltage_v: Floats
    power_va: Floats
    """Watts and vars, of shape (2, meters, times)."""

    @property
    def heard(self) -> Bools:
        """Which rows have a voltage."""
        return np.count_nonzero(~np.isnan(self.voltage_v), axis=1) > 0

    def at(self, columns: Ints | Bools | slice) -> "Measurements":
        """The chosen times."""
        return replace(
            self, times=self.times[columns], voltage_v=self.voltage_v[:, columns], power_va=self.power_va[..., columns]
        )


@dataclass(frozen=True)
class Area:
    """The readings below one transformer, or below several that are tied. Series are (channels, times), NaN in gaps."""

    transformer: str
    meter: Texts
    channel: Texts
    phase: Ints
    """The connection across which each channel reads its voltage."""
    drawn: Ints
    """The connection through which it draws its power. A three-phase meter may read pairs and count by terminal."""
    voltage_v: Floats
    power_va: Floats
    """Watts and vars: (2, channels, times). All NaN where the meters report none."""
    head_v: Floats
    """(connections, times), all NaN where no head meter reads it."""
    head_va: Floats
    """(2, 3, times) for each phase, or (2, 1, times) for a total."""
    split_phase: bool = False

    @cached_property
    def heard(self) -> Bools:
        """Which channels have a voltage."""
        return np.count_nonzero(~np.isnan(self.voltage_v), axis=1) > 0

    @cached_property
    def single_phase(self) -> bool:
        """Whether nothing shows that the transformer has more than one phase."""
        read, counted = (np.flatnonzero(~np.isnan(series).all(axis=1)) for series in (self.head_v, self.head_va[0]))
        return self.split_phase or (len({*self.phase, *read}) == 1 and len(counted) <= 1)

    @cached_property
    def home(self) -> Ints:
        """Each channel's meter, numbered from 0."""
        return np.unique(self.meter, return_inverse=True)[1]


@dataclass(frozen=True)
class Circuit:
    """The cables below one transformer, as the arrays that the LV power flow works on.

    They form a tree of segments, each numbered after the one that feeds it. Every meter ends a segment of its own.
    """

    parent: Ints
    """The segment that feeds each, or -1 at the reference point."""
    loop_ohm: Floats
    """R and X of phase plus neutral, or of two phases where there is no neutral: (2, segments)."""
    neutral_share: Floats
    """The part of the loop's R, and of its X, that the phases share."""
    rotation: int
    """1 if phase B lags A, and -1 if it leads."""
    end: Ints
    """The segment at whose end each channel of the ``Area`` is."""
    split_phase: bool = False

    @property
    def phasors(self) -> Phasors:
        """Each connection's voltage on a balanced supply of one volt to neutral."""
        return phasors(self.rotation, self.split_phase)

    @cached_property
    def path(self) -> Floats:
        """The path matrix of the segments: see ``paths``."""
        return paths(self.parent)
