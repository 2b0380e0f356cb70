"""Correct one model: its connections and switches first, then its taps and impedances, and all of that once more."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from voltprint.correction.changes import Change
from voltprint.correction.connections import Hints, find_connections, in_terminal_order
from voltprint.correction.engineering import impedance_changes
from voltprint.correction.impedances import Impedances, refitted, with_factors
from voltprint.correction.residuals import Observed, Residuals, supplies_of
from voltprint.correction.switches import find_switches, ring_through
from voltprint.correction.taps import find_taps
from voltprint.impedance.corrected import Channels
from voltprint.impedance.goodness_of_fit import EXPLAINED, SLIGHT, lasting
from voltprint.model.multiphase import Edit, Multiphase, Property
from voltprint.model.options import Progress
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import Floats

MOST_TIMES = 1600
"""The fit takes at most so many readings, which are the latest."""
SEARCH_TIMES = 700
"""The same for the search for connections."""
MOST_ROUNDS = 4
STEP = "Correcting the model"


@dataclass(frozen=True)
class Corrections:
    """What the readings say of a model."""

    changes: list[Change]
    """In the order in which those that are sure must be made."""
    channels: Channels
    """With each three-phase meter's channels on the conductors that they fit."""
    supplies: list[tuple[str, str]]
    """Each channel's transformer and phase in the corrected model."""
    confidence: Floats
    """The probability of each of those, or NaN."""
    unexplained: list[str]
    """The transformers whose meters the fit does not explain on the days that were held back."""


def correct_model(
    model: Multiphase, observed: Observed, held: Observed, hints: Hints, progress: Progress
) -> Corrections:
    """Find all that is wrong with a model.

    Args:
        model: As booked.
        observed: The readings to fit.
        held: Later readings of the same channels, on which the fit is tested.
        hints: What ``identify`` found.
        progress: Called with the step's name and the share of it that is done.
    """
    observed, booked = observed.at(slice(-MOST_TIMES, None)), supplies_of(SupplyTree(model), observed.channels)
    shape, made, taps = model, list[Change](), list[Change]()
    found: Impedances | None = None
    for turn in range(2):
        progress(STEP, turn / 2)
        for round_ in range(MOST_ROUNDS):
            now = Residuals(
                with_factors(_with(shape, taps), found.factors if found else {}),
                observed.at(slice(-SEARCH_TIMES, None)),
            )
            observed = replace(observed, channels=in_terminal_order(now, hints).channels)
            connections = find_connections(now, hints, booked)
            switches = (
                find_switches(_with(shape, [*connections.changes, *taps]), observed) if round_ == 1 - turn else []
            )
            sure = [change for change in (*connections.changes, *switches) if change.applied]
            made, shape = made + sure, _with(shape, sure)
            if round_ == 1 - turn:
                doubtful = [change for change in switches if not change.applied]
            if not sure and round_ >= 1 - turn:
                break
        taps = taps or find_taps(Residuals(shape, observed.at(slice(-SEARCH_TIMES, None))))
        # A meter that is probably somewhere else would bend the impedances towards itself.
        placed = replace(
            observed, voltage_v=np.where((connections.confidence < 0.5)[:, None], np.nan, observed.voltage_v)
        )
        found, now = refitted(_with(shape, taps), placed, 1 + turn, found)
        taps = find_taps(
            Residuals(with_factors(shape, found.factors), observed.at(slice(-len(held.voltage_v.T), None)))
        )
    progress(STEP, 1)
    assert found is not None
    unexplained = _unexplained(Residuals(now.model, replace(held, channels=observed.channels)))
    astray = {*now.area[connections.confidence < 0.5]}
    impedances = impedance_changes(_with(shape, taps), found, {*unexplained, *astray})
    impedances = _unless_on_rings(impedances, doubtful, now.tree)
    doubtful += [change for change in connections.changes if not change.applied]
    return Corrections(
        [*_lasting(model, made), *doubtful, *taps, *impedances],
        observed.channels,
        supplies_of(SupplyTree(shape), observed.channels),
        connections.confidence,
        unexplained,
    )


def _with(model: Multiphase, changes: Iterable[Change]) -> Multiphase:
    return model.edited(edit for change in changes if change.applied for edit in change.edits)


def _unless_on_rings(impedances: list[Change], switches: list[Change], tree: SupplyTree) -> list[Change]:
    """Doubt the impedances on each ring whose open point is in doubt, as they may only make up for that."""
    ties = [tree.model.elements[change.edits[0].element] for change in switches]
    doubted = {tree.feeding[bus].name for tie in ties for side in ring_through(tree, tie) for bus in side}
    return [
        replace(one, confidence=one.confidence / 2, evidence=f"{one.evidence} But its ring's open point is in doubt.")
        if one.edits[0].element in doubted
        else one
        for one in impedances
    ]


def _lasting(model: Multiphase, changes: list[Change]) -> list[Change]:
    """The changes of connections and switches, less every edit that a later one replaced or took back."""
    last = {(edit.element, edit.property, edit.terminal): edit for change in changes for edit in change.edits}

    def lasts(edit: Edit) -> bool:
        if edit.element in model.loads:
            booked: object = model.loads[edit.element].terminal
        else:
            element = model.elements[edit.element]
            booked = element.closed if edit.property == Property.CLOSED else element.terminals[edit.terminal]
        return last[edit.element, edit.property, edit.terminal] is edit and edit.value != booked

    return [replace(change, edits=edits) for change in changes if (edits := tuple(filter(lasts, change.edits)))]


def _unexplained(held: Residuals) -> list[str]:
    """The transformers whose usual meter has a lasting residual that is large beside its modelled drop."""
    drop = held.modelled - held.modelled.mean(axis=1, keepdims=True)
    off = lasting(np.where(held.seen, held.left, np.nan)) > np.maximum(EXPLAINED * drop.std(axis=1), SLIGHT)
    return [
        name for name in np.unique(held.area[held.heard]) if name and off[held.heard & (held.area == name)].mean() > 0.5
    ]
