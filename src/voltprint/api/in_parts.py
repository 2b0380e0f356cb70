"""A run too large for one solution: store the readings by channel, split them, and solve the parts on workers."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from voltprint.api.intake import Intake
from voltprint.api.solving import Job, identify_part
from voltprint.fleet import splitting
from voltprint.fleet.supplies import WIDTH, Sketch, sketch
from voltprint.fleet.workers import Workers
from voltprint.io.readings.reader import Assembled, condensed, read_source, samples_from
from voltprint.io.results import work as finished
from voltprint.io.results.work import Shelf, fetch, shelve
from voltprint.io.tables.sources import Source, in_pieces
from voltprint.model.notes import InputError, Note, counted
from voltprint.model.options import ReadingOptions, silent
from voltprint.model.outcome import Outcome, merged
from voltprint.model.readings import Samples
from voltprint.model.records import KEY, Records
from voltprint.numerics.arrays import Bools, Ints, Texts, on_one_thread
from voltprint.preprocess.roster import unread_channels
from voltprint.topology.assignments import unanswered

Holdings: TypeAlias = list[tuple[Shelf, Ints]]
"""Some channels of each of some stored sources."""


def store_source(source: Source, options: ReadingOptions, folder: Path) -> tuple[Shelf, Texts, Texts, str, list[str]]:
    """The stored source, its channels' meters and names, its own name, and the notes on it."""
    notes: list[Note] = []
    read = read_source(source, options, notes, expect_voltage=True)
    return shelve(read, folder), read.samples.meter, read.samples.channel, read.samples.name, notes


def gather(holdings: Holdings, intake: Intake) -> Samples:
    return samples_from([fetch(*holding) for holding in holdings], intake.options, intake.notes, expect_voltage=True)


@on_one_thread
def sketch_part(holdings: Holdings, options: ReadingOptions, numbers: pd.Series) -> Sketch:
    """`numbers` gives each meter's number in the run. A part that cannot be used says so when it is solved."""
    intake = Intake(options, silent)
    try:
        grid = intake.grid(gather(holdings, intake))
    except InputError:
        return Sketch(numbers.to_numpy(), np.zeros(len(numbers), int), np.zeros((1, WIDTH), np.float16))
    return sketch(grid, numbers[grid.meter].to_numpy())


@on_one_thread
def solve_part(
    holdings: Holdings, options: ReadingOptions, records: Records, job: Job, done: Path
) -> tuple[Outcome, bool]:
    """The part's outcome, and whether it was among those `done` before."""
    intake = Intake(options, silent)
    samples, records = intake.match(gather(holdings, intake), records)
    folder = done / finished.digest(samples, records, (job, options))
    if earlier := finished.recall(folder):
        return earlier, True
    shutil.rmtree(folder, ignore_errors=True)
    outcome = identify_part(samples, records, job, intake)
    finished.keep(outcome, folder)
    return outcome, False


Result = TypeVar("Result")


@dataclass(frozen=True)
class Stored:
    """All the readings of a run, on disk."""

    channels: pd.DataFrame
    """The ``KEY`` of every channel."""
    shelves: list[tuple[Shelf, Ints]]
    """Each source, and for each of its channels the row in ``channels``."""

    @staticmethod
    def of(sources: Iterable[tuple[Shelf, Texts, Texts]]) -> "Stored":
        rows: dict[tuple[str, str], int] = {}
        shelves = [
            (shelf, np.array([rows.setdefault(key, len(rows)) for key in zip(meter, channel, strict=True)], np.int32))
            for shelf, meter, channel in sources
        ]
        return Stored(pd.DataFrame(list(rows), columns=KEY, dtype=str), sorted(shelves, key=lambda one: one[0].folder))

    def holdings(self, part: Ints) -> list[Holdings]:
        """What each part holds, given each channel's part."""
        held: list[Holdings] = [[] for _ in range(part.max() + 1)]
        for shelf, rows in self.shelves:
            for number, positions in pd.Series(part[rows]).groupby(part[rows]).indices.items():
                held[number].append((shelf, positions))
        return held


def store_sources(intake: Intake, workers: Workers, folder: Path) -> Stored:
    tasks = [(source, intake.options, folder / f"{k:06}") for k, source in enumerate(in_pieces(intake.sources))]
    said = {}

    def shelves() -> Iterable[tuple[Shelf, Texts, Texts]]:
        for number, result in workers.each("Reading", store_source, tasks):
            shelf, meter, channel, name, notes = _or_raise(result)
            said[number] = name, notes
            yield shelf, meter, channel

    stored = Stored.of(shelves())
    intake.notes += condensed([said[number] for number in sorted(said)])
    return stored


def store_samples(samples: Samples, folder: Path) -> Stored:
    shelf = shelve(Assembled(samples, "", {}, [], np.array([], object)), folder / "all")
    return Stored.of([(shelf, samples.meter, samples.channel)])


def solve_in_parts(
    stored: Stored, records: Records, job: Job, intake: Intake, workers: Workers, done: Path
) -> tuple[Outcome, dict[str, int]]:
    """The outcome of all parts together, and how many parts there were, were resumed and failed."""
    # Ids that differ only in leading zeros may be one meter, so they are never parted.
    ids = pd.concat([stored.channels.meter, records.rows.meter], ignore_index=True)
    meter = pd.factorize(ids.mask(ids.str.isdecimal(), ids.str.lstrip("0")), sort=True)[0]
    of_channel, of_record = meter[: len(stored.channels)], meter[len(stored.channels) :]
    part = _split(stored, records, of_channel, of_record, intake, workers)
    held, rows = stored.holdings(part[of_channel]), pd.Series(part[of_record]).groupby(part[of_record]).indices
    own = [records.take(rows.get(number, np.array([], int))) for number in range(len(held))]
    tasks = [
        (held[number], intake.options, own[number], replace(job, part=f"{number + 1}." * (len(held) > 1)), done)
        for number in range(len(held))
    ]
    outcomes, tally = {}, {"count": len(tasks), "resumed": 0, "failed": 0}
    for number, result in workers.each("Solving the parts", solve_part, tasks):
        if isinstance(result, Exception):
            tally["failed"] += 1
            if tally["failed"] == len(tasks):
                raise result
            outcomes[number] = _failed(stored.channels[part[of_channel] == number], own[number], result, job, intake)
        else:
            outcomes[number], tally["resumed"] = result[0], tally["resumed"] + result[1]
    return merged([outcomes[number] for number in range(len(tasks))]), tally


def _split(
    stored: Stored, records: Records, of_channel: Ints, of_record: Ints, intake: Intake, workers: Workers
) -> Ints:
    """Each meter's part. Every part has some readings."""
    count = max(of_channel.max(), of_record.max(initial=0)) + 1
    size, transformer, substation = np.bincount(of_channel, minlength=count), np.full(count, -1), np.zeros(count, int)
    transformer[of_record] = pd.factorize(records.rows.transformer.mask(records.rows.transformer == ""), sort=True)[0]
    substation[of_record] = pd.factorize(records.rows.substation.mask(records.rows.substation == ""), sort=True)[0] + 1
    fixed = np.zeros(count, bool)
    fixed[of_record] = (records.rows.role == "head") | records.rows.service_point.duplicated(keep=False) & (
        records.rows.service_point != ""
    )

    def sketched(part: Ints, wanted: Bools) -> list[Sketch]:
        """Of the parts that hold any `wanted` meter."""
        held, number = stored.holdings(part[of_channel]), pd.Series(of_channel, stored.channels.meter)
        number = number[~number.index.duplicated()]
        by_part = dict(list(number.groupby(part[number.to_numpy()])))
        tasks = [(held[k], intake.options, by_part[k]) for k in np.unique(part[wanted])]
        found = dict(workers.each("Splitting", sketch_part, tasks))
        return [_or_raise(found[number]) for number in range(len(tasks))]

    holder = splitting.holders(transformer)
    part, arbitrary = splitting.by_records(substation, holder, size)
    settled = False
    if arbitrary.any():
        own, cut = splitting.by_supply(sketched(part, arbitrary), holder, fixed, arbitrary)
        part[arbitrary] = part.max() + 1 + own
        part, settled = splitting.gathered(part, size), bool(arbitrary.all()) and not cut
    if settled or part.max() == 0:
        return part
    return splitting.gathered(splitting.relocated(sketched(part, size > 0), part, fixed), size)


def _failed(read: pd.DataFrame, records: Records, error: Exception, job: Job, intake: Intake) -> Outcome:
    channels = records.of(pd.concat([read, unread_channels(read, records)]))
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    table = unanswered(channels, f"Its part of the run failed ({cause}).")
    intake.notes.insert(0, f"A part of the run failed, so {counted(len(table), 'channel')} are unknown ({cause}).")
    return Outcome({"assignments": table.assign(feeder="") if job.cables else table}, [])


def _or_raise(result: Result | Exception) -> Result:
    if isinstance(result, Exception):
        raise result
    return result
