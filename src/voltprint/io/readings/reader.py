"""Read the readings of a run, whatever each source's layout and quantities."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import not_

import numpy as np
import pandas as pd

from voltprint.io.readings.channels import (
    end_to_end,
    join,
    merge,
    note_likely_voltages,
    note_mixed_levels,
    one_kind_of_channel,
    positions,
    single_phase,
    stack,
)
from voltprint.io.readings.columns import Strand, preferred, read_strands, read_times
from voltprint.io.readings.layout import Plan, ReadingsLayout
from voltprint.io.readings.measures import ALL_CHANNELS, channel_cells, spelling, stem
from voltprint.io.readings.power import with_power
from voltprint.io.tables import sources
from voltprint.io.tables.cells import Coded, refuse, texts
from voltprint.io.tables.sources import Source, load
from voltprint.io.tables.table import Table, note_unused
from voltprint.io.tables.timestamps import common_zone
from voltprint.io.tables.titles import rank
from voltprint.model.notes import InputError, Note, counted, examples
from voltprint.model.options import NO_OPTIONS, Progress, ReadingOptions, silent
from voltprint.model.readings import Samples
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts, occurring


def within_period(samples: Samples, options: ReadingOptions, notes: list[Note]) -> Samples:
    """The rows from ``options.start`` to ``options.end``. These may be none."""
    first, last = options.period
    if first is None and last is None:
        return samples
    times = samples.times(samples.instants)
    local = (times.tz_convert(options.zone) if times.tz and options.zone else times).tz_localize(None)

    def clock(bound: datetime) -> pd.DatetimeIndex:
        if bound.tzinfo and times.tz is None:
            raise InputError(f"{samples.name}: its times have no zone, but --from or --to has one; give --timezone")
        return times if bound.tzinfo else local

    kept = np.ones(len(times), bool)
    if first:
        kept &= clock(first) >= first
    if last:
        kept &= clock(last) <= last
    rows = kept[samples.instant_of]
    if not rows.all():
        notes.append(f"Left out {counted(int((~rows).sum()), 'reading')} outside the chosen period.")
    return replace(
        samples,
        instants=samples.instants[kept],
        channel_of=samples.channel_of[rows],
        instant_of=(np.cumsum(kept, dtype=np.int32) - 1)[samples.instant_of[rows]],
        values={name: values[rows] for name, values in samples.values.items()},
    )


FIRST_BYTES = 2048
# Retailers' downloads often lack the header record, and start with a meter's.
NEM12 = re.compile(r'\s*("?100"?,"?NEM1[23]\b|200,\w{10,11},([^,\n]*,){6}\d+\b[^\n]*\n300,)', re.IGNORECASE)
XML = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|Report\b)")


def read_industry(source: "sources.Source", notes: list[Note], timezone: str | None = None) -> Table | None:
    """A PRIME or NEM12 file as a long table with zoned timestamps, or None for any other source.

    ``timezone`` is that of a PRIME report's local times.
    """
    if isinstance(source, pd.DataFrame):
        return None
    with sources.open_binary(source) as file:
        first = file.read(FIRST_BYTES)
    encoding = "utf-16" if first[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    start, name = first.decode(encoding, "replace"), sources.label(source, "readings")
    if XML.match(start):
        from voltprint.io.readings.prime import read_prime

        with sources.open_binary(source) as file:
            return read_prime(file, name, notes, timezone)
    if NEM12.match(start):
        from voltprint.io.readings.nem12 import read_nem12  # slow to import

        with io.TextIOWrapper(sources.open_binary(source), encoding, "replace", newline="") as text:
            return read_nem12(text, name, notes)
    return None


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
    table: Table, plan: Plan, stem: str, options: ReadingOptions, notes: list[Note], *, expect_voltage: bool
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


def _note_blank_voltages(name: str, strands: list[Strand], meters: Coded, notes: list[Note]) -> None:
    voltages = [strand for strand in strands if strand.measure.quantity == "voltage"]
    if len(voltages) != 1 or not (blank := np.isnan(voltages[0].values)).any():
        return
    meter = meters.codes[voltages[0].rows]
    reporting = occurring(meter[~blank], len(meters.values))
    if count := int(np.count_nonzero(reporting[meter[blank]])):
        notes.append(f"{name}: the voltage is blank in {counted(count, 'row')}.")


def _meters(table: Table, plan: Plan, stem: str, notes: list[Note]) -> Coded:
    """The ids, from a column, the titles or the file's name."""
    if "meter" in plan.roles:
        return texts(table, "meter")
    if not (ids := sorted({column.meter for column in plan.columns.values()} - {""})):
        if not stem:
            raise InputError(f"{table.name}: missing column 'meter'; found {examples(plan.header, 8)}")
        ids = [stem]
        notes.append(f"{table.name}: has no meter column; took its name as the meter's id.")
    return Coded(np.array(ids, object), np.zeros(len(table.data), np.int32))


def _account(name: str, plan: Plan, strands: list[Strand], notes: list[Note]) -> tuple[dict[str, str], list[str]]:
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


MOST_LIKE_NOTES = 3


@dataclass(frozen=True)
class Understanding:
    """How one source was read."""

    name: str
    layout: str
    columns: dict[str, str]
    """For each title that was used, its meaning and unit."""
    ignored: list[str]
    samples: Samples


def read_samples(
    sources: Sequence[Source],
    notes: list[Note],
    progress: Progress = silent,
    *,
    options: ReadingOptions = NO_OPTIONS,
    expect_voltage: bool = True,
    understood: list[Understanding] | None = None,
) -> Samples:
    """All the sources' readings in the chosen period, as volts, kW and kvar. Adds each source to ``understood``."""
    parts, said = [], []
    for done, source in enumerate(sources):
        progress("Reading", done / len(sources))
        own: list[str] = []
        parts.append(read_source(source, options, own, expect_voltage=expect_voltage))
        said.append((parts[-1].samples.name, own))
    notes += condensed(said)
    samples = samples_from(parts, options, notes, expect_voltage=expect_voltage)
    if understood is not None:
        for part in parts:
            alone = samples if len(parts) == 1 else within_period(_finish([part], []), options, [])
            understood.append(Understanding(part.samples.name, part.layout, part.columns, part.ignored, alone))
    return samples


def condensed(said: Sequence[tuple[str, list[str]]]) -> list[str]:
    """The notes on each named source, with one standing for many that differ only in the name."""
    remarks: dict[str, list[str]] = {}
    for name, notes in said:
        for note in notes:
            remarks.setdefault(note.removeprefix(name), []).append(note)
    return [
        note
        for same in remarks.values()
        for note in (
            same
            if len(same) <= MOST_LIKE_NOTES
            else [f"{same[0]} Likewise in {counted(len(same) - 1, 'other source')}."]
        )
    ]


def samples_from(
    parts: Sequence[Assembled], options: ReadingOptions, notes: list[Note], *, expect_voltage: bool
) -> Samples:
    """What several sources gave, as one."""
    if expect_voltage and not any(
        name.startswith(("voltage", "p_kw")) for part in parts for name in part.samples.values
    ):
        raise InputError(
            f"{parts[0].samples.name}: missing column 'voltage'; "
            f"found {examples([*parts[0].columns, *parts[0].ignored], 8)}; name it with --column TITLE=voltage"
        )
    whole = _finish(parts, notes)
    samples = within_period(whole, options, notes)
    if not len(samples.instants):
        held = " to ".join(map(str, whole.times(whole.instants[[0, -1]]))) if len(whole.instants) else "nothing"
        raise InputError(f"{samples.name}: has no readings in the chosen period; it covers {held}")
    note_mixed_levels(samples, notes)
    return samples


def read_source(source: Source, options: ReadingOptions, notes: list[Note], *, expect_voltage: bool) -> Assembled:
    if (table := read_industry(source, notes, options.timezone)) is not None:
        layout = ReadingsLayout({})
        layout.locate(table.data.column_names, table.name, notes)
        plan = replace(layout.plan, layout="industry format")
    else:
        layout = ReadingsLayout(options.columns)
        table = load(_with_time_column(source), "readings", layout, notes)
        plan = layout.plan
    return assemble(table, plan, stem(source), options, notes, expect_voltage=expect_voltage)


def _with_time_column(source: Source) -> Source:
    """A frame's ``DatetimeIndex`` is its timestamp, whatever it is called."""
    if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
        return source if source.index.name in source.columns else source.rename_axis("timestamp")
    return source


def _finish(parts: Sequence[Assembled], notes: list[Note]) -> Samples:
    """One meter's phases, quantities and times may be spread over sources, so these steps come after joining them."""
    samples = one_kind_of_channel(join([part.samples for part in parts]), notes)
    return with_power(single_phase(samples, np.concatenate([part.by_phase for part in parts]), notes), notes)
