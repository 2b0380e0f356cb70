"""Correct the utility's own model from its meters: read, clean, identify, correct, and prove the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from voltprint.analysis.findings import Choice
from voltprint.api import identify as identification
from voltprint.api.identify import Identification, identified_part, identify_part
from voltprint.api.intake import Intake, Sources
from voltprint.api.runs import Job, Parts, Run
from voltprint.correction.changes import Change, as_written
from voltprint.correction.inference import correct_model
from voltprint.correction.meters import hints_for, observed_in, with_answers, without_earlier_places
from voltprint.correction.parts import Part, parts_of
from voltprint.correction.proof import HeldBack, Proof, corrected_model, errors_of
from voltprint.fleet.workers import workers
from voltprint.impedance.corrected import CorrectedModel
from voltprint.impedance.mv_calibration import HELD_BACK
from voltprint.io.network.any_model import read_user_model
from voltprint.io.network.books import NetworkSource
from voltprint.io.network.user_model import UserModel
from voltprint.io.results.folder import ARRAYS, NETWORK, STRUCTURE
from voltprint.io.results.stored_model import model_files
from voltprint.io.tables.sources import Source
from voltprint.io.transformer_records import with_transformer_records
from voltprint.model.books import SourceBus
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.options import DateOrder, Moment, Progress, ReadingOptions, silent
from voltprint.model.outcome import Outcome, merged
from voltprint.model.readings import Samples
from voltprint.model.records import Records
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import on_one_thread
from voltprint.preprocess.model_meters import Links, linked
from voltprint.report.correction import correction_report

FILES = (*identification.FILES, "model_changes.csv", STRUCTURE, ARRAYS)
FEWEST_TIMES = 60
"""With fewer readings than this, none can be held back to prove a change."""
COLUMNS = ["element", "property", "before", "after", "low", "high", "applied", "confidence", "evidence"]


def correct(
    readings: Sources,
    meters: Source | None = None,
    network: NetworkSource | None = None,
    *,
    transformer_records: Source | None = None,
    source_bus: SourceBus = None,
    timezone: str | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> "Correction":
    """Put a model's connections, switches, taps and impedances right, as far as the meters show them.

    ``timezone``, ``start``, ``end``, ``columns`` and ``date_order`` say how to read the inputs, as for ``inspect``.

    Args:
        readings: Files, folders of them, or frames, with the customers' voltage and, for impedances, their power.
        meters: The records. They are needed only for heads, a source meter, or loads that are not named after their
            meters.
        network: The model: an OpenDSS master file, a pandapower net or its JSON file, or a folder of tables.
        transformer_records: As for ``identify``.
        source_bus: For the tables, the buses that are fed from above, where the lines' directions leave that open.
        scheduler: The address of a Dask scheduler. By default, a large model uses this machine's cores.
        progress: Called with each step's name and the share of it that is done.

    Raises:
        InputError: The input or an option cannot be used.
    """
    if network is None:
        raise InputError("correct needs the model to correct; give it as network", ErrorCode.BAD_OPTION)
    # Read the model, the records and the readings, and find each meter's load.
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    booked = read_user_model(network, intake.notes, source_bus)
    intake.files += booked.files
    records, tree = intake.open(readings, meters, None), SupplyTree(booked.multiphase)
    samples, records = intake.match(intake.samples(), records)
    links, records = linked(tree, records, {*samples.meter}, booked.name, intake.notes)
    records = with_transformer_records(records, transformer_records, intake.notes, intake.options.columns)
    # Clean, identify and correct each part of the model, without the last days.
    parts = _in_parts(tree, samples, records, links, intake, scheduler)
    changes, held = (
        [change for part in parts for change in part.changes],
        HeldBack.joined([part.held for part in parts]),
    )
    # Hold both models against those days in the user's own tool, and keep the better.
    progress("Solving both models", 0)
    edited = booked.with_edits([edit for change in changes if change.applied for edit in change.edits])
    before, after = (errors_of(model.multiphase, model.solve, held.observed) for model in (booked, edited))
    proof = Proof.of(booked.tool, held, before, after, any(change.applied for change in changes))
    kept = edited if proof.better else booked
    outcome = merged([part.outcome for part in parts])
    outcome = replace(outcome, notes=[*intake.notes, *outcome.notes, *proof.notes(booked.name)])
    run = Run(Job(identify_part, Choice()), replace(intake, notes=[]), records, outcome, Parts(len(parts)))
    identified = Identification.of(run, "correct")
    identified.run["inputs"]["network"], identified.run["proof"] = booked.name, proof.description
    return Correction(
        **vars(identified),
        model_changes=_change_table(booked, changes, proof.better),
        proof=proof,
        network=kept,
        model=corrected_model(kept.multiphase, kept.frequency_hz, held, records.installations),
    )


@dataclass(frozen=True)
class CorrectedPart:
    """What was found in one part of a model."""

    outcome: Outcome
    changes: list[Change]
    held: HeldBack


@on_one_thread
def correct_part(
    part: Part, samples: Samples, records: Records, links: Links, label: str, held_from: pd.Timestamp, intake: Intake
) -> CorrectedPart:
    """Clean and identify as ``identify_part`` does, and then correct the model on the readings before `held_from`."""
    identified = identified_part(samples, records, Job(identify_part, Choice(), label), intake)
    readings, found, tree, notes = identified.readings, identified.found, SupplyTree(part.model), list[Note]()
    # Cleaning is for LV meters, and has left out the voltages of the others.
    if (above := np.isin(samples.meter, records.table.meter[records.table.role.isin(["source", "primary"])])).any():
        read = Intake(intake.options, silent).on_time_grid(samples.take(above))
        volts = pd.DataFrame(read.voltage.T, read.times).reindex(readings.times).to_numpy().T
        readings.voltage[np.isin(readings.meter, read.meter)] = np.where(volts > 0, volts, np.nan)
    readings.voltage[pd.Index(readings.meter).isin(identified.distorted)] = np.nan
    observed = observed_in(tree, without_earlier_places(readings, found.changes), records, links, notes)
    observed, held = replace(observed, upstream=part.upstream), np.asarray(readings.times >= held_from)
    hints = hints_for(tree, observed.channels, found.assignments, links)
    corrections = correct_model(part.model, observed.at(~held), observed.at(held), hints, intake.progress)
    if corrections.unexplained:
        text = (
            f"The fit does not explain the meters under {counted(len(corrections.unexplained), 'transformer')}, so no "
            f"impedance that rests on them was changed: {examples(corrections.unexplained)}. Look for load that no "
            "meter shows, or cables that run otherwise than the model has them."
        )
        notes.append(Note(text, NoteCode.WEAK_EVIDENCE))
    outcome = identified.outcome
    tables = outcome.tables | {
        "assignments": with_answers(outcome.tables["assignments"], corrections, links, found.names)
    }
    later = replace(observed.at(held), channels=corrections.channels, upstream=frozenset())
    outcome = replace(outcome, tables=tables, notes=[*outcome.notes, *notes])
    return CorrectedPart(outcome, corrections.changes, HeldBack(readings.times[held], later))


def _in_parts(
    tree: SupplyTree, samples: Samples, records: Records, links: Links, intake: Intake, scheduler: str | None
) -> list[CorrectedPart]:
    if len(samples.instants) < FEWEST_TIMES:
        cause = f"has {counted(len(samples.instants), 'timestamp')}, and correct needs at least {FEWEST_TIMES}"
        raise InputError(f"{samples.name}: {cause}", ErrorCode.NOT_ENOUGH_DATA)
    # The last fifth of the readings, and not of the period, which may have long gaps.
    share = np.cumsum(np.bincount(samples.instant_of)) / len(samples.instant_of)
    held_from = samples.times(samples.instants[[np.searchsorted(share, 1 - HELD_BACK)]])[0]
    parts = list(parts_of(tree))
    if len(parts) == 1 and scheduler is None:
        return [correct_part(parts[0], samples, records, links, "", held_from, replace(intake, notes=[]))]
    tasks = []
    for number, (part, meters) in enumerate(
        zip(parts, links.by_part([part.model for part in parts], records, {*samples.meter}), strict=True)
    ):
        if (own := np.isin(samples.meter, list(meters))).any():
            rows, alone = np.flatnonzero(records.rows.meter.isin(meters)), Intake(intake.options, silent)
            tasks.append((part, samples.take(own), records.take(rows), links, f"{number + 1}.", held_from, alone))
    with workers(scheduler, intake.progress) as pool:
        done = dict(pool.each("Correcting the parts", correct_part, tasks))
    if failed := next((result for result in done.values() if isinstance(result, Exception)), None):
        raise failed
    return [result for _, result in sorted(done.items()) if not isinstance(result, Exception)]


def _change_table(booked: UserModel, changes: Sequence[Change], kept: bool) -> pd.DataFrame:
    """Those that were made come first, and within each kind those that move a voltage most."""
    rows = []
    for change in sorted(changes, key=lambda change: (not change.applied, -change.effect)):
        for edit in change.edits:
            interval: list[Any] = [booked.wording(edit._replace(value=end)).after for end in change.interval or ()]
            low, high = sorted(interval) or (np.nan, np.nan)
            confidence = as_written(change.confidence)
            rows.append(
                (edit.element, *booked.wording(edit), low, high, kept and change.applied, confidence, change.evidence)
            )
    return pd.DataFrame(rows, columns=COLUMNS).astype(
        {"low": float, "high": float, "applied": bool, "confidence": float}
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Correction(Identification):
    """An identification, and the user's model with the changes that the meters bear out."""

    model_changes: pd.DataFrame
    """One row for each edit, made or not, with the columns of ``model_changes.csv``."""
    proof: Proof
    """The errors of the old and the new model on the days that were held back."""
    network: UserModel
    """The corrected model. ``network.contents()`` gives its files, and ``network.net`` a pandapower model's net."""
    model: CorrectedModel
    """What ``predict`` and ``export`` use."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, under the name of its CSV file."""
        return super().tables | {"model_changes": self.model_changes}

    def _other_files(self) -> dict[str, str | bytes]:
        network = {f"{NETWORK}{name}": content for name, content in self.network.contents().items()}
        report = correction_report(self._view(), self.proof)
        return {identification.REPORT: report, **network, **model_files(self.model)}
