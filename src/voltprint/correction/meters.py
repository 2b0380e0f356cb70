"""Put the cleaned readings at their places in a model, with what ``identify`` says of each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.correction.changes import as_written
from voltprint.correction.connections import Hints
from voltprint.correction.inference import Corrections
from voltprint.correction.residuals import Observed, supplies_of
from voltprint.impedance.corrected import UNUSED, Channels
from voltprint.impedance.loads import bridged
from voltprint.impedance.multiphase_flow import DEAD_V, Nodal
from voltprint.model.multiphase import Kind, plain_name
from voltprint.model.network import Phasors
from voltprint.model.notes import Note, NoteCode, counted, examples
from voltprint.model.readings import Readings
from voltprint.model.records import KEY, Records
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import median
from voltprint.preprocess.feeder_meters import NEAR_NOMINAL
from voltprint.preprocess.model_meters import Links, ways_to_read
from voltprint.topology.assignments import SURE_TO_CORRECT, Names, judged


def observed_in(tree: SupplyTree, readings: Readings, records: Records, links: Links, notes: list[Note]) -> Observed:
    """The channels of the customers that have a load, of the heads, and of the source meters.

    A voltage that is far from every one that the model has at its place is left out, with a note.
    """
    model, nodal, usual_v = tree.model, Nodal(tree.model), median(readings.voltage, 1)
    booked, buses = records.of(readings.keys), dict(zip(records.rows.meter, records.rows.bus, strict=True))
    idle, rows, found, odd = np.append(nodal.idle_v, 0), [], [], []
    for row, one in enumerate(booked.itertuples()):
        best = None
        for holder, number in _holders(
            tree,
            one.role,
            links.load(one.meter, one.channel),
            links.transformers.get(one.transformer, ""),
            buses.get(one.meter, ""),
        ):
            load = model.loads.get(holder)
            terminal = load.terminal if load else model.elements[holder].terminals[number]
            volts = np.append(idle[[nodal.node.get((terminal.bus, k), -1) for k in terminal.conductors]], 0)
            ways, parts = ways_to_read(terminal, load, one.channel)
            sizes = np.array([np.mean([abs(volts[a] - volts[b]) for a, b in way]) for way in ways])
            off = np.nan_to_num(np.abs(usual_v[row] / np.maximum(sizes, DEAD_V) - 1))
            fits = off.min() < NEAR_NOMINAL or (load is not None and sizes.max() < DEAD_V)
            if best is None or fits:
                best = holder, number, ways[int(off.argmin())], parts, fits
            if fits:
                break
        if best:
            rows.append(row)
            found.append(best)
            odd += [one.meter] * (not best[-1])
    if odd:
        text = (
            f"Did not use the voltage of {counted(len({*odd}), 'meter')}, as it is far from the model's at that place"
        )
        notes.append(Note(f"{text}: {examples(dict.fromkeys(odd))}.", NoteCode.LEFT_OUT))
    reads, draws = np.full((len(rows), 3, 2), UNUSED), np.zeros((len(rows), 3), bool)
    for k, (_, _, way, parts, _) in enumerate(found):
        reads[k, : len(way)], draws[k, parts] = way, True
    own = readings.take(np.array(rows, int))
    holders, numbers = np.array([one[0] for one in found], object), np.array([one[1] for one in found], int)
    channels = Channels(own.meter, own.channel, holders, numbers, reads, draws)
    return Observed(
        channels, np.where(np.isin(own.meter, odd)[:, None], np.nan, own.voltage.astype(float)), power_of(own)
    )


def power_of(readings: Readings) -> Phasors:
    """Each channel's complex power in VA with its gaps bridged, or NaN if it has no watts."""
    power = np.zeros((2, *readings.voltage.shape))
    for own, given in zip(power, (readings.p_kw, readings.q_kvar), strict=True):
        if given is not None:
            own[:] = 1e3 * given
            for row in np.flatnonzero(np.isnan(own).any(axis=1)):
                own[row] = bridged(own[row])[0]
    counts = np.zeros(len(power[0]), bool) if readings.p_kw is None else ~np.isnan(readings.p_kw).all(axis=1)
    return np.where(np.reshape(counts, (-1, 1)), power[0] + 1j * power[1], np.nan)


def _holders(tree: SupplyTree, role: str, load: str, transformer: str, bus: str) -> Iterator[tuple[str, int]]:
    """The load or the element's terminal at which a meter may be, likeliest first."""
    model = tree.model
    if role == "customer" and load in model.loads:
        yield load, 0
    elif role in ("head", "primary") and transformer in model.elements:
        below = [tree.transformer.get(own.bus) == transformer for own in model.elements[transformer].terminals]
        if (role == "head") in below:
            yield transformer, below.index(role == "head")
    elif role == "source":
        sources = [own for own in tree.feeding if own not in tree.parent]
        named = [own for own in tree.feeding if own.casefold() == bus.casefold()]
        for own in named or (_trunk(tree, sources[0]) if len(sources) == 1 else []):
            yield tree.feeding[own].name, [terminal.bus for terminal in tree.feeding[own].terminals].index(own)


def _trunk(tree: SupplyTree, bus: str) -> list[str]:
    """The buses through which all the load passes before the first line, last first: a feeder starts at the last."""
    trunk = [bus]
    while (
        onward := [own for own in tree.children[trunk[-1]] if tree.served[own] == tree.served[bus]]
    ) and tree.feeding[onward[0]].kind != Kind.LINE:
        trunk.append(onward[0])
    return trunk[::-1]


def hints_for(tree: SupplyTree, channels: Channels, assignments: pd.DataFrame, links: Links) -> Hints:
    """``identify``'s answers in the model's names. Its phases count only if they are lettered as the model's."""
    found = pd.DataFrame({"meter": channels.meter, "channel": channels.channel}, dtype=str).merge(
        assignments, "left", KEY
    )
    transformer = found.transformer.map(links.transformers).fillna("")
    lettered = found.lettered.eq(True)
    agree = np.array(
        [
            own == phase or len(phase) == 3
            for own, (_, phase) in zip(found.phase, supplies_of(tree, channels), strict=True)
        ],
        bool,
    )
    lettered &= 2 * np.sum(agree & lettered) > lettered.sum()
    sure = found.transformer_confidence.where(transformer != "", 0), found.phase_confidence.where(lettered, 0)
    return Hints(
        transformer.to_numpy(object),
        found.phase.fillna("").to_numpy(object),
        *(own.fillna(0).to_numpy(float) for own in sure),
    )


def without_earlier_places(readings: Readings, moves: pd.DataFrame) -> Readings:
    """The readings less each moved meter's voltage from before its last move. The model is to show where it is now."""
    voltage = readings.voltage.copy() if len(moves) else readings.voltage
    for meter, since in moves.groupby("meter").changed_at.max().items():
        voltage[np.ix_(readings.meter == meter, readings.times < since)] = np.nan
    return replace(readings, voltage=voltage)


def with_answers(assignments: pd.DataFrame, corrections: Corrections, links: Links, names: Names) -> pd.DataFrame:
    """``identify``'s answers, with the model's in place of those that it is sure of and that are unsure or differ."""
    recorded = {name: own for own, name in links.transformers.items()}
    channels, (transformer, phase) = corrections.channels, np.array(corrections.supplies, object).reshape(-1, 2).T
    found = pd.DataFrame({"meter": channels.meter, "channel": channels.channel}, dtype=str).assign(
        transformer=[recorded.get(name, plain_name(name)) for name in transformer],
        phase=phase,
        confidence=as_written(corrections.confidence),
        lettered=True,
    )
    found = assignments[KEY].merge(found, "left", KEY).set_axis(assignments.index)
    same = (found.transformer == assignments.transformer) & (found.phase == assignments.phase)
    better = (found.confidence >= SURE_TO_CORRECT) & (found.transformer != "") & (assignments.channel == "")
    better &= (assignments.status == "uncertain") | (~same & (assignments.status != "unknown"))
    found = found[better].assign(transformer_confidence=found.confidence, phase_confidence=found.confidence)
    booked = assignments[better].assign(transformer=assignments.recorded_transformer, phase=assignments.recorded_phase)
    found = judged(booked, found.astype({"lettered": bool}), names)
    found = found.assign(evidence="Its voltage fits this place in the corrected model better than any other.")
    return (
        pd.concat([assignments[~better], assignments[better].assign(**found)]).sort_index()
        if better.any()
        else assignments
    )
