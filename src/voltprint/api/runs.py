"""Do a job on a run of any size: at once if it is small, or else in parts on this machine's cores or a cluster.

A large run stores its readings on disk by channel, and is split by supply. Each part is then cleaned and solved by a
worker, and is kept on disk, so that an interrupted run resumes. Arguments and results are small.
"""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from voltprint.analysis.findings import Choice
from voltprint.api.intake import Intake
from voltprint.fleet import splitting
from voltprint.fleet.neutrals import Restless, restless, reunited
from voltprint.fleet.supplies import WIDTH, Sketch, sketch
from voltprint.fleet.workers import Workers
from voltprint.fleet.workers import workers as start_workers
from voltprint.io.readings.reader import Assembled, condensed, read_source, samples_from
from voltprint.io.results import work as finished
from voltprint.io.results.work import Shelf, fetch, shelve
from voltprint.io.tables.sources import Source, in_pieces, size_on_disk
from voltprint.model.notes import InputError, Note, NoteCode, counted
from voltprint.model.options import ReadingOptions, silent
from voltprint.model.outcome import Outcome, merged
from voltprint.model.readings import Samples
from voltprint.model.records import KEY, Records
from voltprint.model.supply import Spelling
from voltprint.numerics.arrays import Bools, Ints, Texts, on_one_thread
from voltprint.preprocess.roster import unread_channels
from voltprint.topology.assignments import unanswered

MOST_BYTES = 40 << 20
"""Files larger than this together are read by the workers."""
Holdings: TypeAlias = list[tuple[Shelf, Ints]]
"""Some channels of each of some stored sources."""
Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    """What is done to each part of a run."""

    function: Callable[[Samples, Records, "Job", Intake], Outcome]
    choice: Choice
    part: str = ""
    """Goes into generated names, so that two parts never share one."""


@dataclass(frozen=True)
class Placement:
    """Where a large run is done."""

    scheduler: str | None = None
    work: str | os.PathLike[str] | None = None


@dataclass(frozen=True)
class Parts:
    """How many parts a run had, and how many of them were taken from an earlier run, or failed."""

    count: int = 1
    resumed: int = 0
    failed: int = 0


@dataclass(frozen=True)
class Run:
    """A finished run."""

    job: Job
    intake: Intake
    records: Records
    """Under the readings' ids."""
    outcome: Outcome
    parts: Parts

    @property
    def notes(self) -> list[Note]:
        """The notes on reading and splitting, and then those of the parts."""
        return self.outcome.notes if self.parts.count == 1 else [*self.intake.notes, *self.outcome.notes]

    @property
    def spelling(self) -> Spelling:
        """How the user writes phases and channels."""
        return self.records.spelling.with_channels(self.outcome.channel_names)

    def table(self, name: str) -> pd.DataFrame:
        """One of the outcome's tables, with phases and channels as the user spells them."""
        return self.spelling.table(self.outcome.tables[name])

    def description(self, command: str) -> dict[str, Any]:
        """What ``run.json`` says of the run."""
        return {
            "command": command,
            "options": {**asdict(self.job.choice), **self.intake.given},
            "inputs": {"readings": self.intake.labels, **self.intake.record_labels},
            "period": self.outcome.period,
            "parts": asdict(self.parts),
            "seconds": {"total": round(perf_counter() - self.intake.started, 3)},
        }


def run_whole_or_in_parts(job: Job, records: Records, intake: Intake, place: Placement) -> Run:
    """Read the `intake`'s sources, and do the `job` on them: in parts if they hold over ``MOST_CHANNELS`` channels."""

    def fits(channels: int) -> bool:
        # A count of transformers cannot be shared out among parts.
        return channels <= splitting.MOST_CHANNELS or job.choice.transformers is not None

    samples = None if place.scheduler or size_on_disk(intake.sources) > MOST_BYTES else intake.samples()
    if samples is None or not fits(len(samples.meter)):
        with ExitStack() as stack:
            work = Path(place.work or stack.enter_context(TemporaryDirectory(prefix="voltprint-"))).resolve()
            shelves = work / "voltprint-readings"
            stack.callback(shutil.rmtree, shelves, ignore_errors=True)
            workers = stack.enter_context(start_workers(place.scheduler, intake.progress))
            stored = _store_samples(samples, shelves) if samples else _store_sources(intake, workers, shelves)
            samples = None
            if not fits(len(stored.channels)):
                outcome, parts = _in_parts(stored, records, job, intake, workers, work / "voltprint-parts")
                return Run(job, intake, intake.with_read_ids(records, stored.channels.meter), outcome, parts)
            samples = _gather(stored.holdings(np.zeros(len(stored.channels), int))[0], intake)
    samples, records = intake.match(samples, records)
    return Run(job, intake, records, job.function(samples, records, job, intake), Parts())


@dataclass(frozen=True)
class Stored:
    """All the readings of a run, on disk."""

    channels: pd.DataFrame
    """The ``KEY`` of every channel."""
    shelves: list[tuple[Shelf, Ints]]
    """Each source, and for each of its channels the row in ``channels``."""

    @staticmethod
    def of(sources: Iterable[tuple[Shelf, Texts, Texts]]) -> "Stored":
        """From each stored source with its channels' meters and names. A channel may be in several sources."""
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


def _store_sources(intake: Intake, workers: Workers, folder: Path) -> Stored:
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


def _store_samples(samples: Samples, folder: Path) -> Stored:
    shelf = shelve(Assembled(samples, "", {}, [], np.array([], object)), folder / "all")
    return Stored.of([(shelf, samples.meter, samples.channel)])


def _in_parts(
    stored: Stored, records: Records, job: Job, intake: Intake, workers: Workers, done: Path
) -> tuple[Outcome, Parts]:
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
    outcomes, resumed, failed = {}, 0, 0
    for number, result in workers.each("Solving the parts", do_part, tasks):
        if isinstance(result, Exception):
            failed += 1
            if failed == len(tasks):
                raise result
            outcomes[number] = _failed(stored.channels[part[of_channel] == number], own[number], result, intake)
        else:
            outcomes[number], resumed = result[0], resumed + result[1]
    return merged([outcomes[number] for number in range(len(tasks))]), Parts(len(tasks), resumed, failed)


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

    swinging: list[Restless] = []

    def sketched(part: Ints, wanted: Bools) -> list[Sketch]:
        """Of the parts that hold any `wanted` meter. Their restless channels replace those in `swinging`."""
        held, number = stored.holdings(part[of_channel]), pd.Series(of_channel, stored.channels.meter)
        number = number[~number.index.duplicated()]
        by_part = dict(list(number.groupby(part[number.to_numpy()])))
        tasks = [(held[k], intake.options, by_part[k]) for k in np.unique(part[wanted])]
        found = dict(workers.each("Splitting", sketch_part, tasks))
        results = [_or_raise(found[number]) for number in range(len(tasks))]
        swinging[:] = [own for _, own in results]
        return [own for own, _ in results]

    holder = splitting.holders(transformer)
    part, arbitrary = splitting.by_records(substation, holder, size)
    settled = False
    if arbitrary.any():
        own, cut = splitting.by_supply(sketched(part, arbitrary), holder, fixed, arbitrary)
        part[arbitrary] = part.max() + 1 + own
        part, settled = splitting.gathered(part, size), bool(arbitrary.all()) and not cut
    if not settled and part.max() > 0:
        part = splitting.gathered(splitting.relocated(sketched(part, size > 0), part, fixed), size)
    together = reunited(part, swinging, fixed)
    return part if (together == part).all() else splitting.gathered(together, size)


def _failed(read: pd.DataFrame, records: Records, error: Exception, intake: Intake) -> Outcome:
    channels = records.of(pd.concat([read, unread_channels(read, records)]))
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
    table = unanswered(channels, f"Its part of the run failed ({cause}).")
    note = f"A part of the run failed, so {counted(len(table), 'channel')} are unknown ({cause})."
    intake.notes.insert(0, Note(note, NoteCode.PART_FAILED))
    return Outcome({"assignments": table}, [])


def _or_raise(result: Result | Exception) -> Result:
    if isinstance(result, Exception):
        raise result
    return result


def store_source(source: Source, options: ReadingOptions, folder: Path) -> tuple[Shelf, Texts, Texts, str, list[Note]]:
    """The stored source, its channels' meters and names, its own name, and the notes on it."""
    notes: list[Note] = []
    read = read_source(source, options, notes, expect_voltage=True)
    return shelve(read, folder), read.samples.meter, read.samples.channel, read.samples.name, notes


def _gather(holdings: Holdings, intake: Intake) -> Samples:
    return samples_from([fetch(*holding) for holding in holdings], intake.options, intake.notes, expect_voltage=True)


@on_one_thread
def sketch_part(holdings: Holdings, options: ReadingOptions, numbers: pd.Series) -> tuple[Sketch, Restless]:
    """`numbers` gives each meter's number in the run. A part that cannot be used says so when it is solved."""
    intake = Intake(options, silent)
    try:
        readings = intake.on_time_grid(_gather(holdings, intake))
    except InputError:
        blank = Sketch(numbers.to_numpy(), np.zeros(len(numbers), int), np.zeros((1, WIDTH), np.float16))
        return blank, restless(None, blank)
    made = sketch(readings, numbers[readings.meter].to_numpy())
    return made, restless(readings, made)


@on_one_thread
def do_part(
    holdings: Holdings, options: ReadingOptions, records: Records, job: Job, done: Path
) -> tuple[Outcome, bool]:
    """The part's outcome, and whether it was among those `done` before."""
    intake = Intake(options, silent)
    samples, records = intake.match(_gather(holdings, intake), records)
    folder = done / finished.digest(samples, records, (job.function.__name__, job.choice, job.part, options))
    if earlier := finished.recall(folder):
        return earlier, True
    shutil.rmtree(folder, ignore_errors=True)
    outcome = job.function(samples, records, job, intake)
    finished.keep(outcome, folder)
    return outcome, False
