"""The books of an MV network: the utility's tables of lines, nameplates and capacitors, checked and made a network."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from voltprint.model.feeders import HIGHEST_LV_V, feeder_of
from voltprint.model.network import PARAMETERS, Feeder, Network, elements
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples
from voltprint.model.supply import THREE_PHASE
from voltprint.numerics.arrays import Bools, Floats, Ints

SourceBus: TypeAlias = str | Sequence[str] | None
"""The busbars that are fed from above: one name, several with commas between them, or a list."""

RATINGS = ("kva", "hv_kv", "lv_kv", "uk_percent")
LOSSES = ("load_loss_kw", "no_load_loss_kw", "i0_percent")
TAPS = ("tap_percent", "tap_step_percent")
NAMEPLATE = (*RATINGS, *LOSSES, *TAPS)
ROUNDING = 1.05
"""Catalogues round the no-load current, at times to just under what the no-load loss alone draws."""
MOST_CHARGING_SIEMENS = 0.05
"""About 300 km of MV cable. A larger figure is in millisiemens or microsiemens."""
MOST_KVAR, MOST_STEPS = 100_000, 100
"""More than any MV bank has."""
NO_LINE = "which no line reaches"
LEVEL_TOLERANCE = 0.2
"""How far a winding's rating may be from the voltage of the lines that it is on."""


def to_network(
    lines: pd.DataFrame,
    transformers: pd.DataFrame,
    source_bus: SourceBus = None,
    capacitors: pd.DataFrame | None = None,
    notes: list[Note] | None = None,
    loads: pd.DataFrame | None = None,
) -> Network:
    """The network that the books describe. A transformer that feeds no bus gets one, which is named after it.

    Args:
        lines: ``line``, ``from_bus``, ``to_bus``, ``r_ohm`` and ``x_ohm``, in any order. Optionally ``length_m``,
            ``r0_ohm``, ``x0_ohm``, ``closed`` as booleans, and ``b_siemens``, which is ωC for one phase over the whole
            line.
        transformers: ``transformer``, ``hv_bus`` and the columns of ``NAMEPLATE``. Optionally ``lv_bus``, the bus
            that it feeds.
        source_bus: It is needed only if the lines' directions do not show the sources.
        capacitors: ``capacitor``, ``bus`` and ``kvar``, and optionally ``steps`` and ``steps_on``.
        notes: Gains a note if several sources were found and not named.
        loads: ``load`` and ``bus``, and optionally ``phase``, ``p_kw`` and ``q_kvar``.

    Raises:
        InputError: An element is impossible or has no path to a source, or the sources are ambiguous.
    """
    transformers = transformers.sort_values("transformer", key=lambda names: names.astype(str))
    transformers = transformers.assign(lv_bus=transformers.get("lv_bus", ""))
    check_books(lines, transformers, transformers.lv_bus.fillna("") != "")
    feeds_mv = (transformers.lv_bus.fillna("") != "") & (1e3 * transformers.lv_kv > HIGHEST_LV_V)
    links, hv_names = _links(lines, transformers[feeds_mv]), transformers.hv_bus.astype(str)
    at_lv = _lv_buses(links, transformers, source_bus, loads is not None)
    feeds = feeds_mv | transformers.lv_bus.astype(str).isin(at_lv)
    at_mv = links[~links.start.isin(at_lv)], hv_names[~hv_names.isin(at_lv)]
    sources, links = _sources(*at_mv, source_bus, [] if notes is None else notes), _links(lines, transformers[feeds])
    named = pd.Index(pd.unique(np.array([*sources, *links[["start", "end"]].to_numpy().ravel(), *hv_names], object)))
    lv = [f"{name} LV" if name in named else name for name in transformers.transformer[~feeds].astype(str)]
    start, end = named.get_indexer(links.start), named.get_indexer(links.end)
    lv_bus = len(named) + np.cumsum(~feeds.to_numpy()) - 1
    lv_bus[feeds] = end[len(lines) :]
    plates = transformer_columns(transformers).assign(hv_bus=named.get_indexer(hv_names), lv_bus=lv_bus)
    _check_paths(links, plates, named, sources)
    start, end = start[: len(lines)], end[: len(lines)]
    nominal_v = _nominal_v(islands(len(named) + len(lv), start, end), plates)
    buses = elements("buses", {"id": [*named, *lv], "nominal_v": nominal_v})
    own = {"from_bus": start, "to_bus": end, "in_service": links.closed.to_numpy()[: len(lines)]}
    charging = lines.get("b_siemens", pd.Series(0.0, lines.index)).fillna(0)
    return Network(
        buses=buses,
        sources=sources_at(buses, np.arange(len(sources))),
        lines=elements("lines", lines.assign(id=lines.line.astype(str), charging_siemens=charging, **own)),
        transformers=elements("transformers", plates),
        shunts=elements("shunts") if capacitors is None else _shunts(capacitors, named, nominal_v),
        loads=elements("loads") if loads is None else _loads(loads, pd.Index(buses.id)),
    )


def to_feeder(lines: pd.DataFrame, transformers: pd.DataFrame, source_bus: SourceBus = None) -> Feeder:
    """The books of one radial feeder as the arrays of the MV power flow. The arguments are those of ``to_network``."""
    return feeder_of(to_network(lines, transformers, source_bus))


def sources_at(buses: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """``Network.sources`` for these rows of the buses. One is called "source", and several after their buses."""
    return elements("sources", {"id": ["source"] if len(rows) == 1 else buses.id.to_numpy()[rows], "bus": rows})


def named_buses(source_bus: str | Sequence[str], buses: Collection[str]) -> list[str]:
    """The distinct names in a ``SourceBus``. Text is split at its commas, except where a bus's name holds one.

    Raises:
        InputError: There is no name.
    """
    if isinstance(source_bus, list | tuple):
        names = list(map(str, source_bus))
    else:
        names, parts = [], str(source_bus).split(",")
        while parts:
            runs = [",".join(parts[:count]).strip() for count in range(len(parts), 0, -1)]
            names.append(next((run for run in runs if run in buses), runs[-1]))
            parts = parts[names[-1].count(",") + 1 :]
    if not any(names):
        raise InputError("the source bus is blank", ErrorCode.BAD_OPTION)
    return list(dict.fromkeys(filter(None, names)))


def islands(buses: int, start: ArrayLike, end: ArrayLike) -> Ints:
    """A number for each bus, which it shares with those that branches from `start` to `end` join it to."""
    joined = sparse.csr_array((np.ones(np.size(start)), (np.asarray(start, int), np.asarray(end, int))), (buses, buses))
    return connected_components(joined, directed=False)[1]


def transformer_columns(nameplates: pd.DataFrame) -> pd.DataFrame:
    """The columns of ``Network.transformers`` that follow from the nameplates."""
    return pd.DataFrame(
        {
            "id": nameplates.transformer.astype(str),
            **{column: nameplates[column].astype(float) for column in ("kva", *TAPS)},
            **{f"{side}_v": 1e3 * nameplates[f"{side}_kv"].astype(float) for side in ("hv", "lv")},
            **dict(zip(PARAMETERS, impedances(nameplates), strict=True)),
        }
    )


def impedances(transformers: pd.DataFrame) -> Floats:
    """Each transformer's equivalent circuit, from the short-circuit and no-load tests on its nameplate.

    With the base impedance Z = U² / S, where U is the rated HV voltage and S the rated power::

        R = Z · Pk / S        X = Z · √(uk² - (Pk / S)²)
        G = P0 / (S · Z)      B = √(i0² - (P0 / S)²) / Z

    Args:
        transformers: S as ``kva``, U as ``hv_kv``, the short-circuit voltage uk as ``uk_percent``, the losses Pk and P0
            as ``load_loss_kw`` and ``no_load_loss_kw``, and the no-load current i0 as ``i0_percent``.

    Returns:
        R and X in ohms, and G and B in siemens, for one phase and seen from the HV side: (4, transformers).
    """
    kva, hv_kv, _, uk, load_loss, no_load_loss, i0 = transformers[[*RATINGS, *LOSSES]].to_numpy(float).T
    base_ohm = 1e3 * hv_kv**2 / kva
    r, g = load_loss / kva, no_load_loss / kva
    x, b = np.sqrt(np.maximum([(uk / 100) ** 2 - r**2, (i0 / 100) ** 2 - g**2], 0))
    return np.array([r * base_ohm, x * base_ohm, g / base_ohm, b / base_ohm])


def check_books(
    lines: pd.DataFrame, transformers: pd.DataFrame, any_ratio: Bools | pd.Series, needs_transformer: bool = True
) -> None:
    """Refuse a network with no transformer, a name that is used twice, or an impossible impedance or nameplate.

    `any_ratio` marks the transformers that need not step the voltage down, as they feed a bus of the network.
    """
    if transformers.empty and needs_transformer:
        raise InputError("the network has no transformers", ErrorCode.BAD_NETWORK)
    names = pd.concat([lines.line, transformers.transformer], ignore_index=True).astype(str)
    refuse_elements("the name", names, {"is used for more than one line or transformer": names.duplicated()})
    ohms, charging = lines[["r_ohm", "x_ohm"]].to_numpy(float).T, np.asarray(lines.get("b_siemens", 0), float)
    faults = {
        "needs r_ohm and x_ohm of zero or more": ~(np.isfinite(ohms) & (ohms >= 0)).all(axis=0),
        "has a negative b_siemens": charging < 0,
        f"has b_siemens over {MOST_CHARGING_SIEMENS}; give it in siemens": charging > MOST_CHARGING_SIEMENS,
    }
    refuse_elements("line", lines.line, faults)
    _check_nameplates(transformers, any_ratio)


def _check_nameplates(transformers: pd.DataFrame, any_ratio: Bools | pd.Series) -> None:
    """Refuse a nameplate that no transformer could have."""
    plate = transformers[list(NAMEPLATE)].astype(float)
    faults = {
        **{f"has no {column}": ~np.isfinite(plate[column]) for column in NAMEPLATE},
        **{f"needs {column} above zero": plate[column] <= 0 for column in RATINGS},
        **{f"has a negative {column}": plate[column] < 0 for column in (*LOSSES, "tap_step_percent")},
        "needs hv_kv above lv_kv, or an lv_bus if it is a regulator": (plate.hv_kv <= plate.lv_kv) & ~any_ratio,
        "has hv_kv over 1,000; give it in kV": plate.hv_kv > 1000,
        "has lv_kv over 1,000; give it in kV": plate.lv_kv > 1000,
        "has uk_percent over 30": plate.uk_percent > 30,
        "has more load_loss_kw than its kva and uk_percent allow": (
            100 * plate.load_loss_kw > plate.uk_percent * plate.kva
        ),
        "has more no_load_loss_kw than its kva and i0_percent allow": (
            100 * plate.no_load_loss_kw > ROUNDING * plate.i0_percent * plate.kva
        ),
        "has a tap_percent or tap_step_percent over 25": plate[list(TAPS)].abs().max(axis=1) > 25,
    }
    refuse_elements("transformer", transformers.transformer, faults)


def refuse_elements(kind: str, names: pd.Series, faults: Mapping[str, Bools | pd.Series]) -> None:
    """Raise for the first element that has one of the faults."""
    for cause, wrong in faults.items():
        if wrong.any():
            raise InputError(f"{kind} {str(names.iloc[int(wrong.argmax())])!r} {cause}", ErrorCode.BAD_NETWORK)


def check_levels(transformers: pd.DataFrame, nominal_v: Floats) -> None:
    """Refuse a row of ``Network.transformers`` with a winding that does not suit the `nominal_v` of its bus."""
    faults = {
        f"has an {side}_kv far from the other transformers'; a feeder has one voltage level": (
            (transformers[f"{side}_v"] / nominal_v[transformers[f"{side}_bus"]] - 1).abs() > LEVEL_TOLERANCE
        )
        for side in ("hv", "lv")
    }
    refuse_elements("transformer", transformers.id, faults)


def _nominal_v(level: Ints, transformers: pd.DataFrame) -> Floats:
    """Each bus's rating: the median of the windings on its `level`, which is the buses that lines join it to."""
    buses, volts = np.r_[transformers.hv_bus, transformers.lv_bus], np.r_[transformers.hv_v, transformers.lv_v]
    rated = pd.Series(volts).groupby(level[buses]).median()
    nominal_v = rated.reindex(level).fillna(transformers.hv_v.median()).to_numpy()
    check_levels(transformers, nominal_v)
    return nominal_v


def _shunts(capacitors: pd.DataFrame, mv: pd.Index, nominal_v: Floats) -> pd.DataFrame:
    """A bank that gives Q at its bus's rated voltage U has B = -Q / (steps · U²) in each step."""
    banks = capacitors.reindex(columns=["capacitor", "bus", "kvar", "steps", "steps_on"])
    names, bus = banks.capacitor.astype(str), mv.get_indexer(banks.bus.astype(str))
    steps = banks.steps.astype(float).fillna(1)
    steps_on = banks.steps_on.astype(float).fillna(steps)
    if (bus < 0).any():
        refuse_elements("capacitor", names, {f"is on bus {str(banks.bus.iloc[bus.argmin()])!r}, {NO_LINE}": bus < 0})
    faults = {
        "is listed twice": names.duplicated(),
        "needs a kvar other than zero": ~(banks.kvar.abs() > 0),
        f"has over {MOST_KVAR:,} kvar; give it in kvar": banks.kvar.abs() > MOST_KVAR,
        f"needs a whole number of steps, from 1 to {MOST_STEPS}": (steps % 1 != 0) | ~steps.between(1, MOST_STEPS),
        "needs a whole number as steps_on, from 0 to its steps": (steps_on % 1 != 0) | ~steps_on.between(0, steps),
    }
    refuse_elements("capacitor", names, faults)
    b_siemens = -1e3 * banks.kvar / steps / nominal_v[bus] ** 2
    return elements("shunts", {"id": names, "bus": bus, "b_siemens": b_siemens, "steps": steps, "steps_on": steps_on})


def _loads(loads: pd.DataFrame, buses: pd.Index) -> pd.DataFrame:
    """A load with no phase is on all three, and a power that is not given is zero."""
    loads = loads.reindex(columns=["load", "bus", "phase", "p_kw", "q_kvar"])
    names, bus = loads.load.astype(str), buses.get_indexer(loads.bus.astype(str))
    if (bus < 0).any():
        refuse_elements("load", names, {f"is on bus {str(loads.bus.iloc[bus.argmin()])!r}, {NO_LINE}": bus < 0})
    refuse_elements("load", names, {"is listed twice": names.duplicated()})
    phases = [phase if isinstance(phase, str) and phase else THREE_PHASE for phase in loads.phase]
    p_w, q_var = 1e3 * loads[["p_kw", "q_kvar"]].astype(float).fillna(0).to_numpy().T
    return elements("loads", {"id": names, "bus": bus, "phases": phases, "p_w": p_w, "q_var": q_var})


def _lv_buses(links: pd.DataFrame, transformers: pd.DataFrame, source_bus: SourceBus, loaded: bool) -> pd.Index:
    """The buses that lines join to a distribution transformer's ``lv_bus``, and to nothing that is at MV.

    An ``lv_bus`` with no line counts only if the books are `loaded`, as then it may have loads.
    """
    ends = transformers[["hv_bus", "lv_bus"]].fillna("").astype(str)
    low = (1e3 * transformers[["hv_kv", "lv_kv"]] <= HIGHEST_LV_V).set_axis(ends.columns, axis=1)
    buses = pd.Index(sorted({*links.start, *links.end, *ends.hv_bus, *(ends.lv_bus if loaded else [])} - {""}), object)
    island = _island_of(buses, links)
    above = [*ends.hv_bus[~low.hv_bus], *ends.lv_bus[~low.lv_bus]]
    above += [] if source_bus is None else named_buses(source_bus, buses)
    below = {*island.reindex(ends.lv_bus[low.lv_bus])} - {*island.reindex(above)}
    return buses[island.isin(below).to_numpy()]


def _links(lines: pd.DataFrame, regulators: pd.DataFrame) -> pd.DataFrame:
    """All that joins two buses, lines first: its ``kind``, ``name``, ``start``, ``end`` and ``closed``."""
    names = {
        "name": [*lines.line, *regulators.transformer],
        "start": [*lines.from_bus, *regulators.hv_bus],
        "end": [*lines.to_bus, *regulators.lv_bus],
    }
    links = pd.DataFrame({column: list(map(str, own)) for column, own in names.items()}, dtype=object).assign(
        kind=["line"] * len(lines) + ["transformer"] * len(regulators),
        closed=np.r_[np.broadcast_to(lines.get("closed", True), len(lines)), np.ones(len(regulators))].astype(bool),
    )
    for kind, own in links.groupby("kind"):
        refuse_elements(str(kind), own.name, {"starts and ends at the same bus": own.start == own.end})
    return links


def _island_of(buses: pd.Index, links: pd.DataFrame) -> pd.Series:
    return pd.Series(islands(len(buses), buses.get_indexer(links.start), buses.get_indexer(links.end)), buses)


def _sources(links: pd.DataFrame, hv_buses: pd.Series, named: SourceBus, notes: list[Note]) -> list[str]:
    """The buses named, or else the root of each island: the one bus in it to which nothing leads.

    An open line that leads to a root makes its island a dead spur, unless it couples two busbars.
    """
    buses = pd.Index(sorted({*links.start, *links.end} or {*hv_buses}))
    if named is not None:
        names = named_buses(named, {*buses, *hv_buses})
        if unknown := [name for name in names if name not in buses and name not in {*hv_buses}]:
            raise InputError(f"the source bus {examples(unknown)} is on no line", ErrorCode.NO_MATCH)
        return names
    closed, opened = links[links.closed], links[~links.closed]
    island, roots = _island_of(buses, closed), buses.difference(closed.end)
    busbars = roots.difference(opened.end)
    roots = busbars.union(roots.intersection(opened.end[opened.start.isin(busbars)]).intersection(closed.start))
    if len(rivals := roots[island[roots].duplicated(keep=False)]):
        raise InputError(
            f"no line leads to buses {examples(rivals)}, so the source is ambiguous: a line is written backwards, or "
            "several sources feed one network; correct the table, or name the sources with --source-bus",
            ErrorCode.AMBIGUOUS,
        )
    if not len(roots):
        cause = "a line leads to every bus, so the source is ambiguous; name it with --source-bus"
        raise InputError(cause, ErrorCode.AMBIGUOUS)
    roots = roots[island[roots].isin(island.reindex(hv_buses))] if hv_buses.isin(buses).all() else roots
    if not len(roots):
        raise InputError("no closed line leads from a source to any transformer", ErrorCode.BAD_NETWORK)
    if len(roots) > 1:
        text = (
            f"Took each of the buses {examples(roots, 8)} as a source, as no closed line leads to it. If one is not, "
            "the line that feeds it is missing; if all are, --source-bus says so."
        )
        notes.append(Note(text, NoteCode.ASSUMED))
    return list(roots)


def _check_paths(links: pd.DataFrame, transformers: pd.DataFrame, mv: pd.Index, sources: list[str]) -> None:
    """Refuse what no source would feed even with every line closed."""
    island = _island_of(mv, links)
    fed = island.isin(island[sources])
    if len(lost := links[~fed[links.start].to_numpy()]):
        cause = (
            f"is on an island, with no path to the source bus {examples(sources)}; "
            "add the missing line, or name the island's source too with --source-bus"
        )
        own = lost.name[lost.kind == lost.kind.iloc[0]]
        raise InputError(f"{lost.kind.iloc[0]} {examples(sorted(own))} {cause}", ErrorCode.BAD_NETWORK)
    if (off := ~fed.to_numpy()[transformers.hv_bus]).any():
        cause = f"is on bus {mv[transformers.hv_bus[off].iloc[0]]!r}, {NO_LINE}"
        refuse_elements("transformer", transformers.id, {cause: off})
