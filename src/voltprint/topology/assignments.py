"""Between the roster of channels and a method: what the method is told, and what its answer means for the records."""

from collections.abc import Collection
from itertools import count

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from voltprint.data.arrays import Floats, Ints, Texts
from voltprint.data.readings import CHANNELS, LINE_CHANNELS, Readings
from voltprint.data.records import Records
from voltprint.data.spelling import THREE_PHASE, UNNAMED_PHASE
from voltprint.model.supply import CONNECTIONS, PHASES, UNKNOWN
from voltprint.topology.inference import Sureness
from voltprint.topology.known import Known, Sites

SURE = 0.95
"""The confidence from which a record is confirmed or filled in."""
SURE_TO_CORRECT = 0.98
"""The confidence from which a record can be changed without a visit."""
WORKING = ["lettered", "transformer_sure", "phase_sure"]
"""Columns that later steps need and the user does not see."""


def known_from(usable: pd.DataFrame, readings: Readings, records: Records) -> tuple[Known, list[str]]:
    """What the roster and the records say of the usable channels, whose `readings` these are; and the transformers' names.

    Those are the ones that a channel's record names, and any others that stand nearest to a meter.
    """
    position = records.places.reindex(usable.meter)[["x", "y"]].to_numpy(float)
    names = sorted(set(usable.transformer) - {""} | _nearest(records.transformers, position))
    plates = records.transformers.reindex(names)
    transformer, head = pd.Index(names, dtype=str).get_indexer(usable.transformer), (usable.role == "head").to_numpy()
    line = np.zeros(len(usable), bool) if readings.line_to_line is None else readings.line_to_line
    # A single-phase transformer's phase is that of its customers, where their own records name none.
    of_transformer = np.append(pd.Index(CONNECTIONS).get_indexer(plates.phases), UNKNOWN)[transformer]
    stated = pd.Index(CONNECTIONS).get_indexer(usable.own_phase)
    stated = np.where((usable.phase == "") & (usable.channel == ""), of_transformer, stated)
    pair = np.where(stated == UNKNOWN, UNKNOWN, stated >= len(PHASES))
    terminal = pd.Index([*CHANNELS[1:], *LINE_CHANNELS]).get_indexer(usable.channel)
    by_name = terminal >= len(PHASES)
    # L1 on a meter that reads between phases stands for L1-L2, which is the pair that lacks C.
    own = np.bincount(transformer + 1, (pair == 1) & ~head & ~line) > np.bincount(transformer + 1, (pair == 0) & ~head)
    turned = (terminal != UNKNOWN) & (by_name | line | own[transformer + 1])
    terminal = np.where(turned, (terminal + 2) % len(PHASES), terminal)
    phase = np.where(stated == UNKNOWN, UNKNOWN, stated % len(PHASES))
    by_terminal = head & (usable.channel != "").to_numpy() & ~usable.by_channel.to_numpy()
    phase = np.where(turned & (pair == 0), np.where(by_terminal, terminal, UNKNOWN), phase)
    phase[line & (pair == 0) & ~turned] = UNKNOWN
    known = Known(
        meter=pd.factorize(usable.meter)[0],
        head=head,
        transformer=transformer,
        phase=phase,
        transformers=len(names),
        verified=((usable.verified != "") & (usable.role == "customer") & (usable.transformer != "")).to_numpy(),
        terminal=terminal,
        checked_on=pd.to_datetime(usable.verified, format="%Y-%m-%d", errors="coerce").to_numpy(),
        pair=np.where(by_name, 1, np.where(by_terminal & (terminal != UNKNOWN), UNKNOWN, pair)),
        line_to_line=line,
        total=((usable.channel == "") & ((usable.phase == THREE_PHASE) | head & (stated == UNKNOWN))).to_numpy(),
        position=position,
        sites=Sites(
            plates[["x", "y"]].to_numpy(float),
            plates.kva.to_numpy(float),
            np.select([plates.phases == THREE_PHASE, plates.phases.isin(["1", *CONNECTIONS])], [0.0, 1.0], np.nan),
        ),
    )
    return known, names


def _nearest(transformers: pd.DataFrame, position: Floats) -> set[str]:
    """The two nearest to each meter."""
    sites, position = transformers[["x", "y"]].dropna(), position[~np.isnan(position).any(axis=1)]
    if len(sites) < 2 or not len(position):
        return set()
    return set(sites.index[np.unique(KDTree(sites.to_numpy(float)).query(position, 2)[1])])


class Names:
    """Transformers' names by their numbers: the recorded ones, then generated ones that are not among ``taken``."""

    def __init__(
        self, recorded: list[str], numbers: Ints, taken: Collection[str], part: str = "", kind: str = "group"
    ) -> None:
        spoken_for = {name.casefold() for name in taken}
        fresh = (name for number in count(1) if (name := f"unnamed {kind} {part}{number}") not in spoken_for)
        self._names = dict(enumerate(recorded))
        self._names |= {number: next(fresh) for number in dict.fromkeys(numbers.tolist()) if number >= len(recorded)}
        self.generated = set(self._names.values()) - set(recorded)

    def __call__(self, numbers: Ints) -> Texts:
        return np.array([self._names.get(number, "an unrecorded transformer") for number in numbers.tolist()], object)


def answers(usable: pd.DataFrame, names: Names, transformer: Ints, phase: Texts, sureness: Sureness) -> pd.DataFrame:
    """The transformer, phase, confidences and status of each usable channel, and the ``WORKING`` columns."""
    sure = {
        "confidence": sureness.both,
        "transformer_confidence": sureness.transformer,
        "phase_confidence": sureness.phase,
    }
    found = pd.DataFrame(
        {
            "transformer": names(transformer),
            "phase": phase,
            # Rounded down, so that the figure shown and the status agree about the threshold.
            **{name: np.floor(np.round(chance.astype(float) * 1e4, 3)) / 1e4 for name, chance in sure.items()},
            "lettered": sureness.lettered,
        },
        index=usable.index,
    )
    return judged(usable, found, names)


def judged(recorded: pd.DataFrame, found: pd.DataFrame, names: Names) -> pd.DataFrame:
    """The answers with what each means for its record: its ``status``, and which of its two parts are sure."""
    has_transformer, has_letter = recorded.transformer != "", recorded.phase.isin(CONNECTIONS)
    has_phase = has_letter | (
        (recorded.phase == THREE_PHASE) & ((recorded.channel != "") | (found.phase == THREE_PHASE))
    )
    # The record of a meter with a channel on each of two phases names both.
    covers = (recorded.channel != "") & (
        (recorded.phase.str[:1] == found.phase) | (recorded.phase.str[1:] == found.phase)
    )
    moved, rephased = (
        has_transformer & (found.transformer != recorded.transformer),
        has_letter & (found.phase != recorded.phase) & ~covers,
    )
    # A generated name cannot go into the records: somebody has to read the real one off the transformer.
    named = ~found.transformer.isin(names.generated)
    transformer = named & (found.transformer_confidence >= np.where(moved, SURE_TO_CORRECT, SURE))
    phase = found.lettered & (found.phase_confidence >= np.where(rephased, SURE_TO_CORRECT, SURE))
    both = transformer & phase & (found.confidence >= SURE)
    firm = both | (transformer & ~found.lettered) | (phase & has_letter & ~has_transformer)
    adds = (transformer & ~has_transformer) | (phase & ~has_phase)
    status = np.select([~firm, moved | rephased, adds], ["uncertain", "corrected", "filled"], "confirmed")
    return found.assign(status=status, transformer_sure=transformer, phase_sure=phase)


def assignments(channels: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """One row for each customer channel of the roster, from the answers and evidence of the usable ones."""
    found = found.reindex(channels.index)
    table = channels[["meter", "channel"]].assign(
        transformer=found.transformer.fillna(""),
        phase=found.phase.fillna(""),
        confidence=found.confidence,
        status=found.status.fillna("unknown"),
        recorded_transformer=channels.transformer,
        recorded_phase=channels.phase,
        evidence=found.evidence.where(channels.unusable == "", channels.unusable),
        transformer_confidence=found.transformer_confidence,
        phase_confidence=found.phase_confidence,
        **{name: found[name].eq(True) for name in WORKING},
    )
    return table[channels.role == "customer"].reset_index(drop=True)


def unanswered(channels: pd.DataFrame, why: str) -> pd.DataFrame:
    """The rows of ``assignments`` for channels of which there is only a record."""
    numbers = ["confidence", "transformer_confidence", "phase_confidence", *WORKING]
    nothing = pd.DataFrame(columns=numbers, dtype=float).assign(
        **dict.fromkeys(["transformer", "phase", "status", "evidence"], "")
    )
    return assignments(channels.assign(unusable=why), nothing)


def published(table: pd.DataFrame) -> pd.DataFrame:
    """The table as the user gets it: a phase that nothing names says so, and the ``WORKING`` columns go."""
    phase = table.phase.where(table.lettered | table.phase.isin(["", THREE_PHASE]), UNNAMED_PHASE + table.phase)
    return table.assign(phase=phase).drop(columns=WORKING)
