"""Run a method on the roster's usable channels, and put what it finds into tables."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from voltprint.model.faults import Fault
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples
from voltprint.model.options import Method, Progress
from voltprint.model.readings import Readings
from voltprint.model.records import Records
from voltprint.model.supply import PHASES, PLAIN, Spelling, Supplies
from voltprint.topology.assignments import Names, answers, assignments, inherited, with_predecessors
from voltprint.topology.by_energy import Flows
from voltprint.topology.by_voltage import Traces
from voltprint.topology.explanation import after_moves, changes, field_checks, sentences
from voltprint.topology.inference import Inference, infer
from voltprint.topology.known import Known, known_from
from voltprint.topology.mv_feeders import find_feeders, transformer_rows

if TYPE_CHECKING:
    from voltprint.papers.dctc.settings import DCTCSettings, Stage

DOUBTED = "It lies beyond a failing neutral, which distorts its voltage, so this is a best guess. See alarms.csv."


@dataclass(frozen=True)
class Choice:
    """A method, and the options that only the paper's methods take."""

    method: Method = "auto"
    transformers: int | None = None
    settings: "DCTCSettings | None" = None

    def __post_init__(self) -> None:
        if self.method not in get_args(Method):
            cause = f"method {self.method!r} is not one of {', '.join(get_args(Method))}"
        elif self.method == "auto" and (self.transformers is not None or self.settings is not None):
            cause = "method 'auto' takes no transformer count or settings; leave them out or choose another method"
        elif self.transformers is not None and self.transformers < 1:
            cause = f"the number of transformers must be at least 1, not {self.transformers}"
        else:
            return
        raise InputError(cause, ErrorCode.BAD_OPTION)


@dataclass(frozen=True)
class Findings:
    """What a method found for one part of a run. The first four are the rows of the CSV files of their names."""

    assignments: pd.DataFrame
    changes: pd.DataFrame
    field_checks: pd.DataFrame
    transformers: pd.DataFrame
    faults: list[Fault]
    notes: list[Note]
    placed: pd.DataFrame
    """The channels that the method saw, heads included: each one's ``row`` in the readings, role, record, answer, and
    the term that it was ``decided_by``.
    """
    ties: list[tuple[str, ...]]
    """The transformers that are in parallel, or whose LV networks are tied."""
    traces: Traces | None
    flows: Flows | None
    names: Names
    stages: tuple["Stage", ...]
    """What one of the paper's methods went through. Their rows are those of ``placed``."""


def find(
    readings: Readings,
    channels: pd.DataFrame,
    records: Records,
    choice: Choice,
    progress: Progress,
    spelling: Spelling = PLAIN,
    part: str = "",
    doubted: Collection[str] = (),
) -> Findings:
    """Identify the usable channels. Whatever the method, confidence and moves come from the default's model.

    Args:
        readings: The cleaned readings.
        channels: The roster, with each channel's record and its row in `readings`.
        records: For what they say of positions and of transformers.
        choice: The method.
        progress: Called with each step's name and the share of it that is done.
        spelling: How phases are written in sentences.
        part: Goes into generated names, so that two parts of a run never share one.
        doubted: The meters that lie beyond a failing neutral throughout. They get no sure answer, and no move.
    """
    live = channels[channels.unusable == ""]
    usable, replaced = live[live.continued_by == ""], live[live.continued_by != ""]
    readings = readings.take(usable.row.to_numpy())
    known, recorded = known_from(inherited(usable, replaced), readings, records)
    inference = infer(readings, known, progress)
    supplies, stages = _by_chosen_method(readings, known, inference, choice, progress)

    taken = {*records.table.transformer, *records.transformers.index, *channels.meter}
    left = np.array([move.before[0] for move in inference.moves], int)
    names = Names(recorded, np.concatenate([supplies.transformer, left]), taken, part)
    sureness, unsure = inference.sureness(supplies), usable.meter.isin(doubted).to_numpy()
    moves, faults = changes(usable, names, inference, spelling)
    if unsure.any():
        chances = {name: getattr(sureness, name) for name in ("both", "transformer", "phase")}
        sureness = replace(sureness, **{name: np.where(unsure, own / 2, own) for name, own in chances.items()})
        moves = moves[~moves.meter.isin(doubted)].reset_index(drop=True)
        faults = [fault for fault in faults if fault.meter not in doubted]
    found = answers(usable, names, supplies.transformer, inference.connections(supplies), sureness)
    other = f"Grouped by {choice.method}. The default method worked out the confidence."
    evidence = sentences(inference, found, names) if choice.method == "auto" else [other] * len(usable)
    found["evidence"] = after_moves(usable, evidence, moves, spelling)
    found["evidence"] = found.evidence.mask(unsure, DOUBTED)
    placed = usable[["meter", "channel", "row", "role"]].join(found[["transformer", "phase", "status", "lettered"]])
    placed = placed.assign(
        recorded_transformer=usable.transformer, recorded_phase=usable.phase, decided_by=inference.confidence.decided_by
    )
    ties, booked = [tuple(names(group)) for group in inference.ties.groups], records.transformers.mv_feeder
    feeders = find_feeders(readings, inference, names, booked, part)
    runner_up = inference.confidence.posterior.runner_up(supplies)
    return Findings(
        assignments=assignments(channels, with_predecessors(found, usable, replaced, names)),
        changes=moves,
        field_checks=field_checks(usable, found, names, inference, runner_up, spelling),
        transformers=transformer_rows(placed, readings, feeders, ties, spelling),
        faults=faults,
        notes=[*_notes(usable, inference, names, ties)],
        placed=placed,
        ties=ties,
        traces=inference.traces,
        flows=inference.flows,
        names=names,
        stages=stages,
    )


def _by_chosen_method(
    readings: Readings, known: Known, inference: Inference, choice: Choice, progress: Progress
) -> tuple[Supplies, tuple["Stage", ...]]:
    """The default method's supplies; or those of one of the paper's methods, with the stages that it went through."""
    if choice.method == "auto":
        return inference.supplies, ()
    from voltprint.papers.dctc.stages import assign  # slow to import

    if inference.no_voltage[~known.head].any():
        message = f"method {choice.method!r} compares voltages, which some customers lack; use 'auto'"
        raise InputError(message, ErrorCode.NOT_ENOUGH_DATA)
    found = assign(
        readings.voltage,
        known,
        choice.method,
        transformers=choice.transformers,
        settings=choice.settings,
        progress=progress,
    )
    return found.labels, found.stages


def _notes(usable: pd.DataFrame, inference: Inference, names: Names, ties: list[tuple[str, ...]]) -> Iterator[Note]:
    for tie in ties:
        text = f"Transformers {' and '.join(tie)} seem to be tied together, so no record is corrected between them."
        yield Note(text, NoteCode.TIED)
    if (flows := inference.flows) and flows.allocation.lag.any():
        late = examples(names(flows.heads.transformer[:: len(PHASES)][flows.allocation.lag != 0]))
        yield Note(
            f"The heads of {late} are stamped at other times than their customers' energy, and were moved to match it. "
            "Check whether both are stamped at the end of an interval.",
            NoteCode.CONVERTED,
        )
    if inference.disputed.any():
        disputed = examples(usable.meter[inference.disputed].unique())
        yield Note(f"The voltages strongly disagree with the field check of {disputed}.", NoteCode.DISPUTED_CHECK)
    if inference.traces and inference.traces.silent:
        yield Note(
            "Customers who are recorded on one transformer have voltages that are hardly more alike than any others. "
            "So the voltages were not used, and the records stand unconfirmed. "
            "The readings may be too few or too coarse.",
            NoteCode.WEAK_EVIDENCE,
        )
    if (usable.transformer == "").all():
        yield Note(
            "No record or head names a transformer, so even clear groups stay uncertain.", NoteCode.WEAK_EVIDENCE
        )
