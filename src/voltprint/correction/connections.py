"""Find each load's transformer and phase in a model, and the laterals that are on another phase.

A meter's voltage is compared with the one that the model gives at every place where its load could be, leaving out what
its own load explains. With s² the variance that is left, a place scores

    -(WORTH / 2) ln s² + the log odds that ``identify`` gives its transformer and phase + the log of its prior.

A single-phase lateral has one phase, so its meters are judged together, and it is moved as a whole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from scipy.special import logit, logsumexp

from voltprint.correction.changes import Change
from voltprint.correction.residuals import FLOOR, Observed, Residuals, reads_one_pair, supplies_of
from voltprint.model.multiphase import Edit, Element, Kind, Load, Property, Terminal
from voltprint.model.supply_tree import PHASE_CONDUCTORS, SupplyTree
from voltprint.numerics.arrays import Floats, Ints, Texts
from voltprint.numerics.common_mode import whiten

WORTH = 24
"""How many independent readings a record counts as. It is small, as a model's errors are the same on every day."""
MOST_ODDS = 5.0
"""The most log odds that ``identify`` can give, so that a clear residual can overrule it."""
OTHER_PHASE, OTHER_TRANSFORMER = -3.0, -5.0
"""The log prior of one other phase, and of one other transformer, against the booked one."""
SETTLED = 0.98
IDLE = 2.5
"""What a transformer with no load at all gains, as it was not put up for nothing."""
MEMORY = 0.5
"""The coefficient of the whitening filter, which weighs down the daily shape that all places share."""


@dataclass(frozen=True)
class Hints:
    """What ``identify`` says of each channel."""

    transformer: Texts
    """The name of an element, or blank."""
    phase: Texts
    transformer_confidence: Floats
    phase_confidence: Floats

    def odds(self, row: int, transformer: Texts | str, phase: Texts | str) -> Floats:
        """The log odds against these places for one channel."""
        sure = np.clip(logit([self.transformer_confidence[row], self.phase_confidence[row]]), 0, MOST_ODDS)
        return -sure[0] * (transformer != self.transformer[row]) - sure[1] * (phase != self.phase[row])


@dataclass(frozen=True)
class Connections:
    """What the residuals say of the connections as they stand."""

    changes: list[Change]
    """Those that score higher, each for loads of its own."""
    confidence: Floats
    """For each channel, the probability that it is where the model has it. NaN if it was not judged."""


def in_terminal_order(now: Residuals, hints: Hints) -> Observed:
    """The readings with the channels of each three-phase meter on the conductors that they fit best."""
    channels, terminals = now.observed.channels, now.observed.channels.terminals(now.model)
    reads, draws, judge = channels.reads.copy(), channels.draws.copy(), _Judge(now)
    single = np.flatnonzero(reads_one_pair(channels))
    for meter in (names := np.unique(channels.meter[single], return_counts=True))[0][names[1] == 3]:
        rows = single[channels.meter[single] == meter]
        pairs = [(terminals[row], *reads[row, 0]) for row in rows]
        letters = np.array(
            [now.tree.phase_name(own.bus, [own.conductors[k] for k in at if k >= 0]) for own, *at in pairs]
        )
        volts = now.volts(now.nodal.across(pairs))
        score = judge.scores(rows, volts) + [hints.odds(row, hints.transformer[row], letters) for row in rows]
        order = list(max(permutations(range(3)), key=lambda order: score[range(3), order].sum()))
        reads[rows], draws[rows] = reads[rows[order]], draws[rows[order]]
    return replace(now.observed, channels=replace(channels, reads=reads, draws=draws))


def find_connections(now: Residuals, hints: Hints, booked: Sequence[tuple[str, str]]) -> Connections:
    """Judge every lateral and every load.

    Args:
        now: The residuals of the model as it stands.
        hints: What ``identify`` found.
        booked: Each channel's transformer and phase in the user's model, which the prior favours.
    """
    channels, tree, judge = now.observed.channels, now.tree, _Judge(now)
    rows_of: dict[str, list[int]] = {}
    for row in np.flatnonzero(np.isin(channels.holder, list(now.model.loads))).tolist():
        rows_of.setdefault(channels.holder[row], []).append(row)
    # A meter that fits as well as most, where ``identify`` is sure that it is, needs no search.
    here = np.array(supplies_of(tree, channels), object).reshape(-1, 2).T
    agreed = (hints.transformer == here[0]) & (hints.phase == here[1])
    agreed &= np.minimum(hints.transformer_confidence, hints.phase_confidence) > SETTLED
    settled = agreed & (now.noise < 2 * np.median(now.noise[now.heard]) if now.heard.any() else True)
    options: dict[str, list[_Option]] = {name: [] for name in rows_of}
    changes, waiting, confidence = [], set[str](), np.full(len(channels.meter), np.nan)
    for lateral in _laterals(tree):
        loads = [name for name in lateral.loads if name in rows_of]
        if 2 * sum(settled[rows_of[name][0]] for name in loads) <= len(loads) > 0:
            own = list(_rephasings(now, judge, hints, booked, lateral, [rows_of[name][0] for name in loads]))
            if len(loads) == 1:
                options[loads[0]] += own
            elif own and (best := max(own, key=lambda option: option.score)).score > 0 and not waiting & {*loads}:
                changes.append(_change(best, own))
                waiting |= {*loads}
    places = _Places(now)
    for name, rows in rows_of.items():
        if name not in waiting and not settled[rows].all() and now.model.loads[name].terminal.bus in tree.feeding:
            own = options[name] + places.moves(judge, hints, booked[rows[0]], now.model.loads[name], rows)
            confidence[rows] = np.exp(-logsumexp([0, *(option.score for option in own)]))
            if own and (best := max(own, key=lambda option: option.score)).score > 0:
                changes.append(_change(best, own))
    return Connections(changes, confidence)


@dataclass(frozen=True)
class _Option:
    """Another connection, with its score over that of the present one."""

    edits: tuple[Edit, ...]
    score: float
    errors: tuple[float, float]
    """The relative error of the voltage now, and with these edits."""
    what: str


def _change(best: _Option, options: list[_Option]) -> Change:
    confidence = float(np.exp(best.score - logsumexp([0, *(option.score for option in options)])))
    before, after = best.errors
    evidence = f"{best.what}. The unexplained voltage there is {after:.3%}, against {before:.3%} as booked."
    return Change(best.edits, confidence, before, evidence)


class _Judge:
    """Holds channels against the voltages of other places."""

    def __init__(self, now: Residuals) -> None:
        across, mean = now.observed.channels.matrices(now.nodal)
        self._heard, self.at_home = now.heard, mean @ now.volts(across)
        self._measured = _filtered(self.at_home + now.left)
        power = np.nan_to_num(now.observed.power_va)
        self._own = np.linalg.qr(_filtered(np.stack([power.real, power.imag], axis=1)).swapaxes(1, 2))[0]
        self._own *= (np.abs(power).max(axis=1) > 0)[:, None, None]

    def errors(self, rows: Ints | list[int], volts: Floats, filtered: bool = False) -> Floats:
        """How far each channel is from each of the `volts`, beside what its own load explains: (rows, places)."""
        volts, measured, own = volts if filtered else _filtered(volts), self._measured[rows], self._own[rows]
        asked = np.concatenate([measured[..., None], own], axis=2).astype(volts.dtype)
        products = volts @ asked
        squares = np.sum(measured**2, axis=1)[:, None] - 2 * products[..., 0] + np.einsum("pt,pt->p", volts, volts)
        squares -= np.sum((measured[:, None] @ own - products[..., 1:]) ** 2, axis=2)
        return np.where(self._heard[rows, None], np.sqrt(np.maximum(squares, 0) / volts.shape[1] + FLOOR**2), 1)

    def scores(self, rows: Ints | list[int], volts: Floats) -> Floats:
        return -WORTH * np.log(self.errors(rows, volts))


def _filtered(series: Floats) -> Floats:
    white = whiten(series, MEMORY)
    return white - white.mean(axis=-1, keepdims=True)


@dataclass(frozen=True)
class _Lateral:
    """What hangs from a bus on fewer phases than it has: a line and all beyond it, a transformer, or just a load."""

    bus: str
    conductors: tuple[int, ...]
    ends: tuple[tuple[Element | Load, int], ...]
    """The terminals that carry its phases."""
    loads: tuple[str, ...]

    def edits(self, conductors: Sequence[int], bus: str | None = None) -> tuple[Edit, ...]:
        """Those that put it on other conductors, and its first terminal on another bus."""
        to, edits = dict(zip(self.conductors, conductors, strict=True)), []
        for place, (owner, number) in enumerate(self.ends):
            own = owner.terminal if isinstance(owner, Load) else owner.terminals[number]
            new = Terminal(bus if bus and not place else own.bus, tuple(to.get(k, k) for k in own.conductors))
            edits += [Edit(owner.name, Property.CONNECTION, new, number)] * (new != own)
        return tuple(edits)


def _phases(terminal: Terminal) -> tuple[int, ...]:
    return tuple(dict.fromkeys(conductor for conductor in terminal.conductors if conductor in PHASE_CONDUCTORS))


def _laterals(tree: SupplyTree) -> Iterator[_Lateral]:
    for bus in tree.feeding:
        name = tree.transformer[bus]
        if len(tree.phases[bus]) < 2 or (tree.is_lv(name) and _is_split(tree, name)):
            continue
        hanging: list[_Lateral | None] = [_of_load(tree.model.loads[load]) for load in tree.loads[bus]]
        hanging += [_beyond(tree, child) for child in tree.children[bus] if len(tree.phases[child]) < 3]
        yield from (one for one in hanging if one and 0 < len(one.conductors) < len(tree.phases[bus]))


def _is_split(tree: SupplyTree, transformer: str) -> bool:
    plate = tree.model.elements[transformer].plate
    return plate is not None and plate.phases == 1


def _of_load(load: Load) -> _Lateral:
    return _Lateral(load.terminal.bus, _phases(load.terminal), ((load, 0),), (load.name,))


def _beyond(tree: SupplyTree, first: str) -> _Lateral | None:
    """The lateral that starts with the element that feeds this bus, unless it has another way to the supply."""
    top, parent, buses = tree.feeding[first], tree.parent[first], tree.below(first)
    number = [terminal.bus for terminal in top.terminals].index(parent)
    ends: list[tuple[Element | Load, int]] = [(top, number)]
    inside, named_alike = {*buses}, {parent}
    for bus in buses:
        element = tree.feeding[bus]
        here, there = ([_phases(one) for one in element.terminals if one.bus == own] for own in (bus, tree.parent[bus]))
        # A secondary keeps its own numbers, unless the model numbers it after its primary's phase.
        if tree.parent[bus] in named_alike and (element.plate is None or here == there):
            named_alike.add(bus)
            for one in tree.at[bus]:
                ends += [(one, k) for k, terminal in enumerate(one.terminals) if terminal.bus == bus]
            ends += [(tree.model.loads[name], 0) for name in tree.loads[bus]]
        if any(
            one.closed and one is not top and own.bus not in inside
            for one in tree.at[bus]
            for own in one.terminals
            if one.kind != Kind.CAPACITOR
        ):
            return None
    loads = tuple(name for bus in buses for name in tree.loads[bus])
    return _Lateral(parent, _phases(top.terminals[number]), tuple(ends), loads)


def _rephasings(
    now: Residuals, judge: _Judge, hints: Hints, booked: Sequence[tuple[str, str]], lateral: _Lateral, rows: list[int]
) -> Iterator[_Option]:
    """The lateral on each other phase or pair of its bus. Its meters' median decides, as some may be misplaced."""
    tree, channels = now.tree, now.observed.channels
    terminals = channels.take(np.array(rows)).terminals(now.model)
    used = [
        [own.conductors[k] for k in channels.reads[row, 0] if k >= 0] for row, own in zip(rows, terminals, strict=True)
    ]
    names = [tree.phase_name(own.bus, conductors) for own, conductors in zip(terminals, used, strict=True)]
    choices = list(permutations(tree.phases[lateral.bus], len(lateral.conductors)))
    # Two phases keep their order of rotation.
    choices = [own for own in choices if (own[-1] - own[0]) % 3 == (lateral.conductors[-1] - lateral.conductors[0]) % 3]
    if lateral.conductors not in choices:
        return
    here = Terminal(lateral.bus, PHASE_CONDUCTORS)
    scores, errors = np.zeros((2, len(rows), len(choices)))
    for k, (row, name) in enumerate(zip(rows, names, strict=True)):
        moved = [
            [dict(zip(lateral.conductors, own, strict=True)).get("ABC".index(letter) + 1, 0) for letter in name]
            for own in choices
        ]
        if not name or not all(map(all, moved)):
            continue
        volts = now.volts(now.nodal.across([(here, own[0] - 1, own[1] - 1 if own[1:] else -1) for own in moved]))
        errors[k] = judge.errors([row], judge.at_home[row] + volts - volts[choices.index(lateral.conductors)])[0]
        letters = np.array([tree.phase_name("", own) for own in moved])
        scores[k] = -WORTH * np.log(errors[k]) + hints.odds(row, hints.transformer[row], letters)
        scores[k] += OTHER_PHASE * (letters != booked[row][1]) / np.sqrt(len(rows))
    home = choices.index(lateral.conductors)
    gains = np.quantile(scores - scores[:, [home]], 0.5, axis=0, method="lower") * np.sqrt(len(rows))
    for k, conductors in enumerate(choices):
        who = "Its voltage follows" if len(rows) == 1 else f"The {len(rows)} meters beyond it follow"
        if k != home:
            sizes = float(np.median(errors[:, home])), float(np.median(errors[:, k]))
            yield _Option(lateral.edits(conductors), gains[k], sizes, f"{who} phase {tree.phase_name('', conductors)}")


class _Places:
    """The poles: the LV buses from which a service could run."""

    def __init__(self, now: Residuals) -> None:
        self._now, tree = now, now.tree
        self._buses = [
            bus
            for bus, name in tree.transformer.items()
            if tree.is_lv(name) and (tree.children[bus] or len(tree.loads[bus]) != 1 or tree.feeding[bus].name == name)
        ]
        self._by_count: dict[int, tuple] = {}
        services = [self._service(load) for load in now.model.loads.values() if load.terminal.bus in tree.parent]
        spans = [
            np.hypot(*(self._place(one.bus) - self._place(now.model.loads[one.loads[0]].terminal.bus)))
            for one in services
        ]
        self._span = max(np.nanquantile(spans, 0.9), 1e-9) if np.nanmax([0, *spans]) > 0 else np.inf

    def _place(self, bus: str) -> Floats:
        return np.array(self._now.model.places.get(bus, (np.nan, np.nan)))

    def _service(self, load: Load) -> _Lateral:
        """The load with the line that serves it alone, if it has one."""
        tree, bus = self._now.tree, load.terminal.bus
        line = tree.feeding[bus]
        if line.kind != Kind.LINE or len(tree.at[bus]) > 1 or len(tree.loads[bus]) > 1:
            return _of_load(load)
        near = [terminal.bus for terminal in line.terminals].index(tree.parent[bus])
        ends = (line, near), (line, 1 - near), (load, 0)
        return _Lateral(tree.parent[bus], _phases(line.terminals[near]), ends, (load.name,))

    def _across(self, count: int) -> tuple:
        """Every way to be across one phase conductor and earth, or across two: its bus, names, and voltage."""
        if count not in self._by_count:
            now, tree = self._now, self._now.tree
            ways = [
                (bus, own)
                for bus in self._buses
                for own in permutations(tree.phases[bus], count)
                if own == tuple(sorted(own))
            ]
            across = now.nodal.across([(Terminal(bus, own), 0, 1 if count == 2 else -1) for bus, own in ways])
            self._by_count[count] = (
                ways,
                np.array([tree.supplier(*way) for way in ways], object),
                np.array([tree.phase_name(*way) for way in ways], object),
                np.array([len(tree.phases[bus]) for bus, _ in ways]),
                np.abs(across @ now.nodal.idle_v),
                np.reshape([self._place(bus) for bus, _ in ways], (-1, 2)),
                np.array([not tree.served[bus] and tree.feeding[bus].kind == Kind.TRANSFORMER for bus, _ in ways]),
                _filtered(now.volts(across)).astype(np.float32),
            )
        return self._by_count[count]

    def moves(self, judge: _Judge, hints: Hints, booked: tuple[str, str], load: Load, rows: list[int]) -> list[_Option]:
        """The best pole under each of the few other transformers that fit this load best."""
        now, tree, service, row = self._now, self._now.tree, self._service(load), rows[0]
        reads = [load.terminal.conductors[k] for k in now.observed.channels.reads[row, 0] if k >= 0]
        reads = [conductor for conductor in reads if conductor in PHASE_CONDUCTORS]
        area = now.area[row]
        if not tree.is_lv(area) or not reads or not reads_one_pair(now.observed.channels)[row]:
            return []
        ways, transformer, phase, phases, idle_v, place, idle, volts = self._across(len(reads))
        possible = (
            (transformer != area) & (phases >= len(service.conductors)) & (np.abs(idle_v / now.base_v[row] - 1) < 0.2)
        )
        if not possible.any():
            return []
        home, name = judge.errors([row], judge.at_home[[row]])[0, 0], tree.phase_name(load.terminal.bus, reads)
        errors = judge.errors([row], volts, filtered=True)[0]
        distance = np.hypot(*(place - self._place(load.terminal.bus)).T) / self._span
        here = np.hypot(*(self._place(service.bus) - self._place(load.terminal.bus))) / self._span
        far = np.nan_to_num(2 * np.log1p(distance) - 2 * np.log1p(here))
        # With three channels, which of them is on which phase is settled afterwards.
        fit = hints.odds(row, transformer, phase if len(rows) == 1 else hints.phase[row]) - hints.odds(
            row, area, name if len(rows) == 1 else hints.phase[row]
        )
        score = (
            WORTH * np.log(home / errors)
            + fit
            - far
            + OTHER_TRANSFORMER * (1.0 * (transformer != booked[0]) - (area != booked[0]))
        )
        score, options = np.where(possible, score + IDLE * idle, -np.inf), []
        for _ in range(3):
            if np.isfinite(score[best := int(score.argmax())]):
                bus, conductors = ways[best]
                to = dict(zip(sorted(reads), conductors, strict=True))
                if len(service.conductors) > len(reads):  # The service brings all its phases, and the load takes one.
                    edits = service.edits(service.conductors, bus) + (
                        _of_load(load).edits(conductors) if len(_phases(load.terminal)) == len(reads) else ()
                    )
                else:
                    edits = service.edits([to.get(conductor, conductor) for conductor in service.conductors], bus)
                what = f"Its voltage follows bus {bus} under {transformer[best]}, on phase {phase[best]}"
                options.append(_Option(edits, float(score[best]), (float(home), float(errors[best])), what))
                score[transformer == transformer[best]] = -np.inf
        return options
