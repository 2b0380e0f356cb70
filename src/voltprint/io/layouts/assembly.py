"""One table's strands as ``Samples``, in whatever quantities the table has."""

from collections import defaultdict
from dataclasses import dataclass
from operator import not_

import numpy as np

from voltprint.data.arrays import Bools, Floats, Ints, Texts, occurring
from voltprint.data.errors import InputError
from voltprint.data.reading_options import ReadingOptions
from voltprint.data.samples import Samples
from voltprint.data.wording import counted, examples
from voltprint.io.aliases import rank
from voltprint.io.cells import Coded, refuse, texts
from voltprint.io.layouts.header import Plan
from voltprint.io.layouts.levels import note_likely_voltages
from voltprint.io.layouts.phases import ALL_CHANNELS, channel_cells, spelling
from voltprint.io.layouts.preference import preferred
from voltprint.io.layouts.rows import end_to_end, merge, positions, stack
from voltprint.io.layouts.strands import Strand, read_strands
from voltprint.io.layouts.times import read_times
from voltprint.io.table import Table, note_unused
from voltprint.io.timestamps import common_zone


@dataclass(frozen=True)
class Assembled:
    """What one source gave."""

    samples: Samples
    layout: str
    columns: dict[str, str]
    ignored: list[str]
    by_phase: Texts
    """The meters whose channels are only a place in the layout, so that they may be single-phase."""


def assemble(
    table: Table, plan: Plan, stem: str, options: ReadingOptions, notes: list[str], *, expect_voltage: bool
) -> Assembled:
    """The table's readings, with how they were understood."""
    strands = read_strands(table, plan, stem, options.columns, notes)
    meters = _meters(table, plan, stem, notes)
    number = {meter: position for position, meter in enumerate(meters.values)}
    cells = channel_cells(table, needed=any(not strand.measure.phase for strand in strands))
    labels = {strand.measure.phase for strand in strands} | {*cells.values}
    voltages = {strand.measure.phase for strand in strands if strand.measure.quantity == "voltage"} | {*cells.values}
    channel, channel_names = spelling(labels, voltages, table.name)
    channels = np.array([channel[label] for label in cells.values], np.int32).take(cells.codes)

    def pairs(strand: Strand) -> Ints:
        """Each value's meter and channel, as one number."""
        meter = number[strand.column.meter] if strand.column.meter else meters.codes[strand.rows]
        own = channel[strand.measure.phase] if strand.measure.phase else channels[strand.rows]
        return np.broadcast_to(meter * len(ALL_CHANNELS) + own, len(strand.values))

    strands = preferred(strands, pairs, table.name, notes)
    blocks: dict[object, list[Strand]] = defaultdict(list)
    for strand in strands:
        blocks[strand.kind, strand.column.meter, strand.column.clock, strand.measure.phase].append(strand)
    firsts = [block[0] for block in blocks.values()]
    values = [_values(block) for block in blocks.values()]
    measured = [np.any([~np.isnan(column) for column in own.values()], axis=0) for own in values]
    needed: dict[str, Bools] = defaultdict(lambda: np.zeros(len(table.data), bool))
    for strand, filled in zip(firsts, measured, strict=True):
        needed[strand.column.clock][strand.rows] |= filled
    if not any(rows.any() for rows in needed.values()):
        raise InputError(f"{table.name}: has a header but no readings")
    used = np.any(list(needed.values()), axis=0)
    refuse(table, "meter", meters, used & meters.where(not_), "")
    stamps = read_times(table, plan, needed, options)

    keep = end_to_end([own & stamps[s.column.clock].readable[s.rows] for s, own in zip(firsts, measured, strict=True)])
    rows = slice(None) if keep.all() else keep
    pair = end_to_end([pairs(strand) for strand in firsts])
    clock = {name: position for position, name in enumerate(stamps)}
    starts = np.cumsum([0, *(len(own.microseconds) for own in stamps.values())], dtype=np.int32)
    code = end_to_end([stamps[s.column.clock].codes[s.rows] + starts[clock[s.column.clock]] for s in firsts])[rows]
    microseconds = np.concatenate([own.microseconds for own in stamps.values()])
    instants = np.unique(microseconds[occurring(code, len(microseconds))])

    # A channel whose rows are all blank stays listed, to be reported as having no data.
    listed = np.flatnonzero(occurring(pair, len(meters.values) * len(ALL_CHANNELS)))
    listed = listed[meters.values[listed // len(ALL_CHANNELS)] != ""]
    samples = Samples(
        name=table.name,
        meter=meters.values[listed // len(ALL_CHANNELS)],
        channel=np.array(ALL_CHANNELS, object)[listed % len(ALL_CHANNELS)],
        instants=instants,
        zone=common_zone([own.zone for own in stamps.values()]),
        channel_of=positions(listed, np.arange(listed[-1] + 1)).take(pair[rows]),
        instant_of=positions(instants, microseconds).take(code),
        values={name: column[rows] for name, column in stack(values).items()},
        channel_names=channel_names,
    )
    apart = not any(cells.values) and len({strand.kind for strand in strands}) == 1
    if not apart and len({frozenset(own) for own in values}) > 1:
        samples = merge(samples)
    if expect_voltage:
        _note_blank_voltages(table.name, strands, meters, notes)
    columns, ignored = _account(table.name, plan, strands, notes)
    note_likely_voltages(table, plan, notes)
    if "meter" not in plan.roles and ignored and len(samples.channel_of) > 1.5 * len(listed) * len(instants):
        raise InputError(
            f"{table.name}: its times repeat, but no column is known as the meter; "
            f"name one of {examples(ignored, 8)} with --column TITLE=meter"
        )
    by_phase = "phase" in plan.roles or any(strand.measure.phase for strand in strands)
    return Assembled(samples, plan.layout, columns, ignored, samples.meter if by_phase else samples.meter[:0])


def _values(block: list[Strand]) -> dict[str, Floats]:
    """Strands under one key belong to different meters, so they never overlap."""
    values: dict[str, Floats] = {}
    for strand in block:
        key = strand.measure.key
        values[key] = np.fmax(values[key], strand.values) if key in values else strand.values
    return values


def _note_blank_voltages(name: str, strands: list[Strand], meters: Coded, notes: list[str]) -> None:
    voltages = [strand for strand in strands if strand.measure.quantity == "voltage"]
    if len(voltages) != 1 or not (blank := np.isnan(voltages[0].values)).any():
        return
    meter = meters.codes[voltages[0].rows]
    reporting = occurring(meter[~blank], len(meters.values))
    if count := int(np.count_nonzero(reporting[meter[blank]])):
        notes.append(f"{name}: the voltage is blank in {counted(count, 'row')}.")


def _meters(table: Table, plan: Plan, stem: str, notes: list[str]) -> Coded:
    """The ids, from a column, the titles or the file's name."""
    if "meter" in plan.roles:
        return texts(table, "meter")
    if not (ids := sorted({column.meter for column in plan.columns.values()} - {""})):
        if not stem:
            raise InputError(f"{table.name}: missing column 'meter'; found {examples(plan.header, 8)}")
        ids = [stem]
        notes.append(f"{table.name}: has no meter column; took its name as the meter's id.")
    return Coded(np.array(ids, object), np.zeros(len(table.data), np.int32))


def _account(name: str, plan: Plan, strands: list[Strand], notes: list[str]) -> tuple[dict[str, str], list[str]]:
    """The meaning of each title and type that was used, and the titles that were not."""
    columns = {plan.header[position]: role for role, position in plan.roles.items()}
    for strand in strands:
        title, typed = plan.header[strand.column.position], "type" in plan.roles
        columns[title] = "value" if typed else str(strand.measure)
        if typed:
            columns[strand.title] = str(strand.measure)
    if "timestamp" in plan.roles and rank(title := plan.header[plan.roles["timestamp"]], "timestamp") == 2:
        notes.append(f"{name}: {title!r} is the start of each interval; other sources must be stamped the same way.")
    unitless = {
        s.title: s.measure.taken_unit for s in strands if not s.measure.unit and s.measure.quantity in ("p", "q")
    }
    for title, unit in unitless.items():
        notes.append(f"{name}: {examples([title]) if title else 'it'} states no unit; took it as {unit}.")
    used = [*plan.roles.values(), *(strand.column.position for strand in strands)]
    return columns, note_unused(plan.header, used, name, notes)
