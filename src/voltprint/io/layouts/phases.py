"""How channels are spelt."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from voltprint.data.errors import InputError
from voltprint.data.readings import CHANNELS, LINE_CHANNELS
from voltprint.data.spelling import joined
from voltprint.data.wording import examples
from voltprint.io.aliases import PHASE_SETS, plain
from voltprint.io.cells import Coded, blank_if_missing, refuse, texts
from voltprint.io.layouts.measures import TERMINALS, Measure, measure
from voltprint.io.table import Table

ALL_CHANNELS = tuple(sorted((*CHANNELS, *LINE_CHANNELS)))
CHANNEL_OF = {"": ""} | {label: own for labels in PHASE_SETS for label, own in zip(labels, CHANNELS[1:], strict=True)}
LINE_OF = {
    joined(order): line
    for labels in PHASE_SETS
    for pair, line in zip(pairwise((*labels, labels[0])), LINE_CHANNELS, strict=True)
    for order in (pair, pair[::-1])
}
WHOLE_METER = {"total", "sum", *("".join(labels).lower() for labels in PHASE_SETS)}


def channel_cells(table: Table, *, needed: bool) -> Coded:
    """Each row's phase as the user spells it; blank for the whole meter."""
    column = "channel" if "channel" in table.data.column_names else "phase"
    if not needed:
        return Coded(np.array([""], object), np.zeros(len(table.data), np.int32))
    cells = texts(table, column).map(lambda text: text if (label := channel_label(text)) in LINE_OF else label)
    fix = f"if the column is something else, use --column {column}=type or =ignore"
    unknown = cells.where(lambda text: channel_label(text) not in CHANNEL_OF | LINE_OF)
    refuse(table, column, cells, unknown, f"is not a phase such as L1, A, R or L1-L2; {fix}")
    return cells


def channel_label(text: str) -> str:
    """The phase or the two terminals that a cell names; blank for the whole meter, and otherwise the text."""
    if not blank_if_missing(text) or plain(text) in WHOLE_METER:
        return ""
    one = measure(f"voltage {text}", lettered=True)
    if one and one.phase in LINE_OF and replace(one, unit=one.unit or "V") == Measure("voltage", one.phase, unit="V"):
        return one.phase
    one = measure(text, lettered=True)
    return one.phase if one and one.phase and not one.quantity else text


def spelling(written: set[str], voltages: set[str], name: str) -> tuple[dict[str, int], dict[str, str]]:
    """The place in ``ALL_CHANNELS`` of each ``written`` channel, and how those of the ``voltages`` are spelt."""
    labels = {text: channel_label(text) for text in written}
    letters = _terminals(labels.values())
    second, third = bool(letters & {"A", "C"}), bool(letters & {"R", "Y", "W"})
    if "B" in written and second == third:
        raise InputError(
            f"{name}: among phases {examples(sorted(written - {''}), 8)}, B could be the second (A/B/C) or the third "
            "(R/Y/B); write L1, L2 and L3, or name its column with --column TITLE=voltage_l2"
        )
    ours = CHANNEL_OF | LINE_OF | {"B": "L2" if second else "L3"}
    used = (voltages & CHANNEL_OF.keys()) - {""} or _terminals(labels[text] for text in voltages) or letters
    sets = [own for own in PHASE_SETS if used and all(own[CHANNELS.index(ours[one]) - 1] == one for one in used)]
    names = dict(zip(CHANNELS[1:], sets[0], strict=True)) if sets else {}
    names |= {ours[labels[text]]: text for text in sorted(voltages) if labels[text] in LINE_OF}
    return {text: ALL_CHANNELS.index(ours[label]) for text, label in labels.items()}, names


def _terminals(labels: Iterable[str]) -> set[str]:
    return {terminal for label in labels for terminal in TERMINALS.get(label, [label])} - {""}
