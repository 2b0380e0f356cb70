"""Plant the errors of a utility's books in a model, as edits that any tool's model can take."""

from collections.abc import Iterator
from math import dist
from typing import NamedTuple, TypeVar

import numpy as np

from voltprint.model.feeders import HIGHEST_LV_V
from voltprint.model.multiphase import Edit, Element, Kind, Load, Multiphase, Property, Terminal
from voltprint.model.notes import ErrorCode, InputError
from voltprint.simulate.draws import pick_share
from voltprint.simulate.model_spec import ModelSpec
from voltprint.simulate.model_tracing import Tracing

STANDARD_KVA = {
    1: (5, 10, 15, 25, 37.5, 50, 75, 100, 167, 250, 333, 500),
    3: (25, 50, 100, 160, 250, 315, 400, 500, 630, 800, 1000, 1250, 1600, 2000, 2500),
}
"""By the number of phases."""
CONDUCTOR_RATIO = 3

T = TypeVar("T")


class Planted(NamedTuple):
    """One error in the books."""

    kind: str
    subject: str
    """The element or load that is wrong, or the first element of a lateral."""
    edits: list[Edit]


def plant_errors(model: Multiphase, spec: ModelSpec, rng: np.random.Generator) -> list[Planted]:
    """Draw the spec's errors. Each kind has its own random stream, and is planted on top of those before it."""
    planted: list[Planted] = []
    kinds = (_transformers, _phases, _open_points, _nameplates, _impedances)
    for draw, stream in zip(kinds, rng.spawn(len(kinds)), strict=True):
        errors = list(draw(Tracing(model), spec, stream))
        model = model.edited(edit for error in errors for edit in error.edits)
        planted += errors
    return planted


def _share(rng: np.random.Generator, items: list[T], share: float) -> list[T]:
    return [item for item, picked in zip(items, pick_share(rng, len(items), share), strict=True) if picked]


def _any(rng: np.random.Generator, items: list[T]) -> T:
    return items[rng.integers(len(items))]


def _too_few(field: str, asked: int, found: int, what: str) -> InputError:
    return InputError(f"ModelSpec.{field} is {asked}, but the model has only {found} {what}", ErrorCode.BAD_OPTION)


class _Service(NamedTuple):
    """A load, with the line that serves it alone if it has one."""

    load: Load
    line: Element | None
    end: int
    """The line's terminal at the pole."""
    pole: Terminal
    transformer: str


def _services(tracing: Tracing) -> Iterator[_Service]:
    for load in tracing.model.loads.values():
        bus, transformer = load.terminal.bus, tracing.transformer(load)
        if not transformer:
            continue
        joined = tracing.at[bus]
        if len(joined) == len(tracing.loads_at[bus]) == 1 and joined[0][0].kind is Kind.LINE:
            line, own_end = joined[0]
            yield _Service(load, line, 1 - own_end, line.terminals[1 - own_end], transformer)
        else:
            yield _Service(load, None, 0, load.terminal, transformer)


def _transformers(tracing: Tracing, spec: ModelSpec, rng: np.random.Generator) -> Iterator[Planted]:
    def kind(service: _Service) -> tuple[object, ...]:
        plate = tracing.model.elements[service.transformer].plate
        assert plate is not None
        return plate.phases, len(plate.rated_v), round(min(plate.rated_v), -1), len(service.pole.conductors)

    services = list(_services(tracing)) if spec.wrong_transformer_share else []
    kinds, places = [kind(one) for one in services], [tracing.place(one.pole.bus) for one in services]
    for k in _share(rng, list(range(len(services))), spec.wrong_transformer_share):
        own, here = services[k], places[k]
        others = [
            (dist(here, there) if here and there else np.inf, rng.random(), other.pole)
            for other, its_kind, there in zip(services, kinds, places, strict=True)
            if its_kind == kinds[k] and other.transformer != own.transformer
        ]
        if not others:
            continue
        pole = min(others)[2]
        if set(tracing.phase_conductors(own.pole)) <= set(tracing.live[pole.bus]):
            pole = Terminal(pole.bus, own.pole.conductors)
        if own.line is None:
            edits = [Edit(own.load.name, Property.CONNECTION, pole)]
        else:
            renumbered = dict(zip(own.line.terminals[1 - own.end].conductors, pole.conductors, strict=True))
            edits = [Edit(own.line.name, Property.CONNECTION, pole, own.end)]
            edits += _renumbered(tracing, own.load.terminal.bus, renumbered)
        yield Planted("transformer", own.load.name, edits)


def _with(terminal: Terminal, numbers: dict[int, int]) -> Terminal:
    return Terminal(terminal.bus, tuple(numbers.get(k, k) for k in terminal.conductors))


def _renumbered(tracing: Tracing, bus: str, numbers: dict[int, int]) -> list[Edit]:
    """Edits that give other numbers to a bus's conductors."""
    ends = [(element.name, element.terminals[end], end) for element, end in tracing.at[bus]]
    ends += [(load.name, load.terminal, 0) for load in tracing.loads_at[bus]]
    return [Edit(name, Property.CONNECTION, _with(t, numbers), end) for name, t, end in ends if _with(t, numbers) != t]


class _Spur(NamedTuple):
    """Whatever hangs from one phase of a three-phase bus."""

    name: str
    terminal: Terminal
    end: int
    buses: list[str]
    """Those beyond it that go by the same conductor's number."""
    transformers: int


def _spurs(tracing: Tracing) -> Iterator[_Spur]:
    for bus in [bus for bus, conductors in tracing.live.items() if len(conductors) == 3]:
        for load in tracing.loads_at[bus]:
            if len(tracing.phase_conductors(load.terminal)) == 1:
                yield _Spur(load.name, load.terminal, 0, [], 0)
        for element, end in tracing.at[bus]:
            own = tracing.phase_conductors(element.terminals[end])
            buses = [other for other in tracing.beyond(element) if other != bus]
            if len(own) != 1 or not buses:
                continue
            transformers = {element.name} if element.kind is Kind.TRANSFORMER else set()
            for other in buses:
                for onward, _ in tracing.at[other]:
                    transformers |= {onward.name} if onward.kind is Kind.TRANSFORMER else set()
                    buses += [far for far in tracing.beyond(onward) if tracing.feeds[far][onward.name] == other]
            if all(len(tracing.feeds[other]) == 1 for other in buses) and any(tracing.loads_at[b] for b in buses):
                numbered = [other for other in dict.fromkeys(buses) if list(tracing.live[other]) == own]
                yield _Spur(
                    element.name, element.terminals[end], end, _unbroken(tracing, bus, numbered), len(transformers)
                )


def _unbroken(tracing: Tracing, start: str, buses: list[str]) -> list[str]:
    """Those of some buses, listed outwards, that are reached without passing any other."""
    reached = {start: None}
    for bus in buses:
        if next(iter(tracing.feeds[bus].values())) in reached:
            reached[bus] = None
    return list(reached)[1:]


def _phases(tracing: Tracing, spec: ModelSpec, rng: np.random.Generator) -> Iterator[Planted]:
    spurs = list(_spurs(tracing)) if spec.wrong_laterals or spec.wrong_phase_share else []
    laterals = [spur for spur in spurs if spur.transformers > 1]
    if spec.wrong_laterals > len(laterals):
        raise _too_few("wrong_laterals", spec.wrong_laterals, len(laterals), "laterals")
    chosen = [laterals[k] for k in rng.permutation(len(laterals))[: spec.wrong_laterals]]
    for spur in chosen + _share(rng, [spur for spur in spurs if spur.transformers <= 1], spec.wrong_phase_share):
        (old,) = tracing.phase_conductors(spur.terminal)
        numbers = {old: _any(rng, sorted(set(tracing.live[spur.terminal.bus]) - {old}))}
        edits = [Edit(spur.name, Property.CONNECTION, _with(spur.terminal, numbers), spur.end)]
        edits += [edit for bus in spur.buses for edit in _renumbered(tracing, bus, numbers)]
        yield Planted("lateral" if spur.transformers > 1 else "phase", spur.name, edits)


def _open_points(tracing: Tracing, spec: ModelSpec, rng: np.random.Generator) -> Iterator[Planted]:
    ties = [one for one in tracing.model.elements.values() if one.kind is Kind.SWITCH and not one.closed]
    moved: list[str] = []
    for tie in (ties[k] for k in rng.permutation(len(ties))):
        if len(moved) == spec.moved_open_points:
            return
        for switch in rng.permutation([name for name in _on_loop(tracing, tie) if name not in moved]):
            edits = [Edit(tie.name, Property.CLOSED, True), Edit(str(switch), Property.CLOSED, False)]
            # Some load must be fed another way, and each must keep its phases.
            after, loads = Tracing(tracing.model.edited(edits)), tracing.model.loads.values()
            matters = any(tie.name == one.name for load in loads for one, _ in after.upstream(load.terminal.bus))
            if matters and all(_phase_names(after, load) == _phase_names(tracing, load) for load in loads):
                tracing = after
                moved.append(tie.name)
                yield Planted("open point", tie.name, edits)
                break
    if len(moved) < spec.moved_open_points:
        raise _too_few("moved_open_points", spec.moved_open_points, len(moved), "open points that can move")


def _phase_names(tracing: Tracing, load: Load) -> list[str | None]:
    return [part.phase if part else None for part in tracing.supplied(load)]


def _on_loop(tracing: Tracing, tie: Element) -> list[str]:
    """The closed switches on the loop that a tie would close."""
    if not all(tracing.live[terminal.bus] for terminal in tie.terminals):
        return []
    one, other = ({e.name for e, _ in tracing.upstream(end.bus) if e.kind is Kind.SWITCH} for end in tie.terminals)
    return sorted(one ^ other)


def _nameplates(tracing: Tracing, spec: ModelSpec, rng: np.random.Generator) -> Iterator[Planted]:
    names = sorted({tracing.transformer(load) for load in tracing.model.loads.values()} - {""})
    plates = [(name, plate) for name in names if (plate := tracing.model.elements[name].plate)]
    plates = [(name, plate) for name, plate in plates if min(plate.rated_v) <= HIGHEST_LV_V]
    for name, plate in _share(rng, [(name, plate) for name, plate in plates if plate.tap_step], spec.wrong_tap_share):
        low, high = plate.tap_range
        taps = [
            tap for tap in (plate.tap - plate.tap_step, plate.tap + plate.tap_step) if low - 1e-9 < tap < high + 1e-9
        ]
        if taps:
            yield Planted("tap", name, [Edit(name, Property.TAP, round(float(_any(rng, taps)), 9))])
    for name, plate in _share(rng, plates, spec.wrong_rating_share):
        sizes = STANDARD_KVA[1 if plate.phases == 1 else 3]
        near = [kva for kva in sizes if kva < 0.85 * plate.kva][-1:] + [kva for kva in sizes if kva > 1.15 * plate.kva][
            :1
        ]
        yield Planted("rating", name, [Edit(name, Property.KVA, float(_any(rng, near)))])


def _impedances(tracing: Tracing, spec: ModelSpec, rng: np.random.Generator) -> Iterator[Planted]:
    model = tracing.model
    lines = [one for one in model.elements.values() if one.kind is Kind.LINE]
    for line in _share(rng, [line for line in lines if line.conductor], spec.wrong_conductor_share):
        own = model.library[line.conductor]
        alike = [(name, abs(ohm[0, 0] / own[0, 0])) for name, ohm in model.library.items() if ohm.shape == own.shape]
        if others := [name for name, ratio in alike if 0.1 < abs(np.log(ratio)) < np.log(CONDUCTOR_RATIO)]:
            yield Planted("conductor", line.name, [Edit(line.name, Property.CONDUCTOR, _any(rng, others))])
    for one in lines + [one for one in model.elements.values() if one.kind is Kind.TRANSFORMER]:
        has_length = np.isfinite(one.length_m)
        changed = [Property.LENGTH] if has_length else [Property.RESISTANCE, Property.REACTANCE]
        if scatter := (spec.length_scatter_percent if has_length else spec.impedance_scatter_percent) / 100:
            edits = [Edit(one.name, what, float(rng.lognormal(0, scatter))) for what in changed]
            yield Planted("length" if has_length else "impedance", one.name, edits)
