"""Match meters with the loads, transformers and sources of a utility's own model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from voltprint.model.multiphase import EARTH, Kind, Load, Multiphase, Terminal, plain_name
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.records import Records
from voltprint.model.supply_tree import PHASE_CONDUCTORS, SupplyTree
from voltprint.preprocess.ids import same_but_for_zeros


@dataclass(frozen=True)
class Links:
    """The model's names for what the records name."""

    loads: dict[tuple[str, str], str]
    """By meter and channel. A blank channel covers the whole meter."""
    transformers: dict[str, str]
    """By the name in the records."""

    def load(self, meter: str, channel: str) -> str:
        """A channel's load, or a blank."""
        return self.loads.get((meter, channel)) or self.loads.get((meter, ""), "")

    def by_part(self, parts: Sequence[Multiphase], records: Records, read: set[str]) -> list[set[str]]:
        """The meters of each part. Every part has the source meters, and the first has those with no place."""
        rows = records.rows
        holders = [(meter, load) for (meter, _), load in self.loads.items()]
        heads = rows[rows.role.isin(["head", "primary"])]
        holders += [(one.meter, self.transformers.get(one.transformer, "")) for one in heads.itertuples()]
        number = {name: k for k, part in enumerate(parts) for name in (*part.elements, *part.loads)}
        part_of = dict.fromkeys({*read, *rows.meter}, 0) | {meter: number.get(holder, 0) for meter, holder in holders}
        sources = {*rows.meter[rows.role == "source"]}
        meters = [{meter for meter, own in part_of.items() if own == k} - sources for k in range(len(parts))]
        return [own | sources if own & read else own for own in meters]


def linked(
    tree: SupplyTree, records: Records, read: Collection[str], name: str, notes: list[Note]
) -> tuple[Links, Records]:
    """Find each customer's load: the one in its record's ``load`` column, or else the one named after the meter.

    Args:
        tree: The model.
        records: The meters' records, which may be empty.
        read: The meters in the readings.
        name: What to call the model in a message.
        notes: Gains a note on the meters with no load, and one on the loads with no meter.

    Returns:
        The links; and the records, with the model's transformers and phases if they name no transformer themselves.

    Raises:
        InputError: No meter has a load.
    """
    model, rows = tree.model, records.rows
    others = {*rows.meter[rows.role != "customer"]}
    wanted = {(meter, ""): meter for meter in {*read, *rows.meter} - others - {""}}
    wanted |= {
        (one.meter, one.channel): one.load for one in rows[(rows.load != "") & ~rows.meter.isin(others)].itertuples()
    }
    found = _matched(wanted.values(), model.loads, "load", notes)
    loads = {key: found[load] for key, load in wanted.items() if load in found}
    # A meter that took over from another has the same load.
    points = records.installations.service_point
    at_point = {points[meter]: load for (meter, _), load in loads.items() if meter in points}
    loads = {(meter, ""): at_point[point] for meter, point in points.items() if point in at_point} | loads
    metered = {load for (meter, _), load in loads.items() if meter in read}
    if not metered:
        raise InputError(
            f"{name}: none of its loads, such as {examples(map(plain_name, model.loads))}, is named after a meter, "
            "such as "
            f"{examples(sorted({*read} - others))}; name each meter's load in a column 'load' of the records",
            ErrorCode.NO_MATCH,
        )
    if lost := sorted({*read} - others - {meter for meter, _ in loads}):
        text = f"{name} has no load for {counted(len(lost), 'meter')}, so the model lacks that power: {examples(lost)}."
        notes.append(Note(f"{text} Add the loads, or name them in the records' column 'load'.", NoteCode.UNMATCHED))
    if unread := [load for load in model.loads if load not in metered]:
        text = f"No meter was read for {counted(len(unread), 'load')}: {examples(unread)}."
        notes.append(
            Note(f"{text} Each is taken to follow the others, in proportion to its booked power.", NoteCode.UNMATCHED)
        )
    if dead := sorted(load for load in metered if model.loads[load].terminal.bus not in tree.feeding):
        notes.append(Note(f"In {name}, no source reaches {examples(dead)}.", NoteCode.DOUBTFUL_INPUT))
    if not (rows.transformer[rows.role == "customer"] != "").any():
        records = _as_in_the_model(tree, records, {meter: load for (meter, _), load in sorted(loads.items())})
    return Links(loads, _transformers(tree, records, loads)), records


def _matched(ids: Iterable[str], names: Iterable[str], what: str, notes: list[Note]) -> dict[str, str]:
    """The model's name for each id that has one, whatever its case, class or leading zeros."""
    names, ids = list(names), set(ids)
    known = {
        spelled(name): name
        for spelled in (lambda x: plain_name(x).casefold(), str.casefold, plain_name, str)
        for name in reversed(names)
    }
    found = {own: name for own in ids if (name := known.get(own) or known.get(own.casefold()))}
    same = same_but_for_zeros(ids - {*found}, map(plain_name, names), what, notes)
    return found | {own: known[name] for own, name in same.items()}


def _transformers(tree: SupplyTree, records: Records, loads: Mapping[tuple[str, str], str]) -> dict[str, str]:
    """A transformer has the same name in the model, or else is the one that most of its customers' loads are on."""
    model, rows = tree.model, records.rows[records.rows.transformer != ""]
    names = [one.name for one in model.elements.values() if one.kind == Kind.TRANSFORMER]
    under = rows.meter.map(
        {meter: tree.supplier(*model.loads[load].terminal) or None for (meter, _), load in loads.items()}
    )
    usual = pd.DataFrame({"recorded": rows.transformer, "modelled": under}).dropna().value_counts().reset_index()
    usual = usual.drop_duplicates("recorded").drop_duplicates("modelled")
    named = _matched(rows.transformer, names, "transformer", [])
    return {
        own: name for own, name in zip(usual.recorded, usual.modelled, strict=True) if name not in named.values()
    } | named


def _as_in_the_model(tree: SupplyTree, records: Records, loads: Mapping[str, str]) -> Records:
    """The records with each customer's transformer and phase from the model, and with rows for those that had none."""
    added = pd.DataFrame({"meter": sorted({*loads} - {*records.rows.meter}), "role": "customer"}, dtype=str)
    rows = pd.concat([records.rows, added], ignore_index=True).fillna("")
    titles = {name: name for name in ("transformer", "phase")} | dict(records.titles)
    original = pd.concat(
        [records.original, added[[name for name in added if name in titles]].rename(columns=titles)], ignore_index=True
    )
    places = {meter: tree.model.loads[load].terminal for meter, load in loads.items()}
    booked = {
        "transformer": {meter: plain_name(tree.supplier(*own)) for meter, own in places.items()},
        "phase": {meter: tree.phase_name(*own) for meter, own in places.items()},
    }
    for name, values in booked.items():
        blank = (rows[name] == "") & rows.meter.isin(values)
        rows[name] = rows[name].mask(blank, rows.meter.map(values))
        cells = rows[name].map(records.spelling.phase) if name == "phase" else rows[name]
        original[titles[name]] = original.get(titles[name], cells).astype(object).mask(blank, cells)
    return replace(records, rows=rows, original=original.astype(object).where(original.notna(), ""), titles=titles)


def ways_to_read(
    terminal: Terminal, load: Load | None, channel: str
) -> tuple[list[Sequence[tuple[int, int]]], list[int]]:
    """What a channel may read, as pairs of places in the terminal; and the parts of the load that share its power.

    A meter reads to neutral or between phases, and only the size of its voltage tells which.
    """
    live = [place for place, conductor in enumerate(terminal.conductors) if conductor in PHASE_CONDUCTORS]
    neutral = next(
        (k for k, conductor in enumerate(terminal.conductors) if conductor not in (EARTH, *PHASE_CONDUCTORS)), -1
    )
    parts = load.across if load else [(place, neutral) for place in live]
    firsts = [part[0] for part in parts]
    between = list(zip(firsts, [*firsts[1:], firsts[0]], strict=True))[: 1 if len(parts) == 2 else None]
    ways: list[Sequence[tuple[int, int]]] = [parts]
    ways += [between, [(place, neutral) for place in firsts]] * (len(parts) > 1)
    if channel[1:2].isdecimal() and (number := int(channel[1]) - 1) < len(parts) > 1:
        return [[way[number % len(way)]] for way in ways], [number] * (load is not None)
    return ways, list(range(len(parts))) if load else []
