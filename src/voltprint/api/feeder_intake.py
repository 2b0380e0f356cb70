"""Read and clean for ``calibrate`` and ``predict``: the readings of a feeder's meters, or of a corrected model's."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from voltprint.api.intake import Intake
from voltprint.impedance.calibrated import NetworkModel
from voltprint.impedance.corrected import CorrectedModel
from voltprint.model.feeders import feeders_of, mv_loads
from voltprint.model.network import Feeder, Measurements, Network
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import Readings, Samples
from voltprint.model.records import Installations, Records, Repairs
from voltprint.numerics.arrays import Texts
from voltprint.preprocess.cleaning import clean, mend_feeder
from voltprint.preprocess.feeder_meters import (
    Metering,
    by_source_meter,
    check_for_calibration,
    check_places,
    measure,
    place_meters,
    with_mv_customers,
)
from voltprint.preprocess.ids import rejoined, renamed, same_but_for_zeros
from voltprint.preprocess.replacements import implied_points, join_replaced
from voltprint.preprocess.wiring import join_legs

FEEDER_METERS = "the feeder's meters", "not recorded as source, head or primary"
"""What a message calls the meters that are wanted, and what it says of the others."""
MODEL_METERS = "the model's meters", "with no place in the corrected model"


@dataclass(frozen=True)
class MeteredFeeder:
    """One feeder with its cleaned readings."""

    feeder: Feeder
    measurements: Measurements
    metering: Metering
    repairs: Repairs
    """The faults of power and clock that were mended, to be mended in later readings too."""


def for_calibration(
    samples: Samples, records: Records, network: Network, intake: Intake, earlier: NetworkModel | None = None
) -> tuple[list[MeteredFeeder], Network, Records]:
    """Match the readings with the records and the network, put them on a time grid, and clean them.

    Returns:
        The feeders that have enough readings; the network with a load for each MV customer's meter; and the records
        under the ids that the other inputs use. Whatever was mended or left out is in the `intake`'s notes and faults.

    Raises:
        InputError: No feeder has enough readings.
    """
    notes = intake.notes
    samples, records = intake.match(samples, records)
    network, records = with_mv_customers(network, records)
    names = [*network.transformers.id, *mv_loads(network).name]
    records = records.renamed("transformer", same_but_for_zeros(records.table.transformer, names, "transformer", notes))
    listed = set(records.table.meter[records.table.role != "customer"])
    check_places(records, names)
    readings = intake.on_time_grid(_only(samples, listed, notes))
    records = records.at_points(implied_points(readings, records))
    current = _in_service(readings, records, listed, notes)
    if earlier:
        sources = set(current.table.meter[current.table.role == "source"])
        parts = [
            (one.feeder, one.metering.meter[0] * (one.metering.meter[0] in sources), one.metering.counts_source)
            for one in earlier.feeders
        ]
    else:
        parts = by_source_meter(feeders_of(network), current, readings)
    metered, refusals, repairs = [], [], earlier.installations.repairs if earlier else {}
    for feeder, source, counts in parts:
        one = _measured(readings, feeder, place_meters(feeder, current, source), counts, repairs, samples.name, intake)
        try:
            check_for_calibration(one.measurements, samples.name, notes)
            metered.append(one)
        except InputError as error:
            refusals.append((feeder, error))
    if refusals and (earlier or not metered):
        raise refusals[0][1]
    for feeder, refusal in refusals:
        text = f"Left the feeder of {examples(feeder.name[feeder.lines :])} as booked. {refusal}."
        notes.append(Note(text, NoteCode.LEFT_OUT))
    if idle := sorted(listed & set(readings.meter) - {meter for one in metered for meter in one.metering.meter}):
        text = (
            f"Did not use {counted(len(idle), 'meter')}, as no calibrated feeder has a place for it: {examples(idle)}."
        )
        notes.append(Note(text, NoteCode.NOT_USED))
    return metered, network, replace(records, repairs={k: own for one in metered for k, own in one.repairs.items()})


def for_prediction(samples: Samples, model: NetworkModel, intake: Intake) -> tuple[list[MeteredFeeder], Samples]:
    """Match new readings with a calibration's meters, apply its multipliers, and clean them as it did its own.

    Returns:
        Each of its feeders with the cleaned readings, and the samples that those were made from.
    """
    installed, placed = model.installations, {meter for one in model.feeders for meter in one.metering.meter} - {""}
    readings, samples = _of_stored_meters(samples, placed, installed, intake, FEEDER_METERS)
    return [
        _measured(
            readings,
            one.feeder,
            one.metering.meter,
            one.metering.counts_source,
            installed.repairs,
            samples.name,
            intake,
        )
        for one in model.feeders
    ], samples


def for_corrected(samples: Samples, model: CorrectedModel, intake: Intake) -> Readings:
    """Match new readings with a corrected model's meters, and clean the customers'. Each time has some power.

    Raises:
        InputError: The readings have no power of any of the model's customers.
    """
    channels = model.channels
    readings, _ = _of_stored_meters(samples, {*channels.meter}, model.installations, intake, MODEL_METERS)
    intake.progress("Checking the readings", 0)
    readings, _ = join_legs(readings, np.full(len(readings.meter), "", object))
    customers = np.isin(readings.meter, channels.meter[channels.draws.any(axis=1)])
    booked = Records.empty().of(readings.keys).assign(role=np.where(customers, "customer", "source"))
    mended, faults = clean(readings, booked)
    intake.faults += faults
    if mended.p_kw is None or not (loaded := ~np.isnan(mended.p_kw[customers]).all(axis=0)).any():
        cause = "has no power of the model's customers, and predict works out the voltages from that"
        raise InputError(f"{samples.name}: {cause}", ErrorCode.NOT_ENOUGH_DATA)
    mended = replace(mended, voltage=np.where(customers[:, None], mended.voltage, readings.voltage))
    series = {name: own[:, loaded] for name, own in vars(mended).items() if np.ndim(own) == 2}
    return replace(mended, times=mended.times[loaded], **series)


def _of_stored_meters(
    samples: Samples, placed: set[str], installed: Installations, intake: Intake, words: tuple[str, str]
) -> tuple[Readings, Samples]:
    """The `placed` meters on a time grid, with their multipliers and replacements; and the samples behind that."""
    known = {*placed, *installed.service_point}
    samples = rejoined(samples, known, intake.notes)
    samples = renamed(samples, same_but_for_zeros(samples.meter, known, "meter", intake.notes))
    samples = _only(installed.primary_values(samples, intake.notes), known, intake.notes, words)
    unread = placed - {*samples.meter}
    heirs = {point: meter for meter, point in installed.service_point.items() if meter in unread}
    alone = {heirs[point]: old for old in samples.meter if (point := installed.service_point.get(old)) in heirs}
    samples = renamed(samples, {old: heir for heir, old in alone.items()})
    readings = intake.on_time_grid(samples)
    join_replaced(readings, installed.service_point, intake.notes)
    return readings, samples


def _in_service(readings: Readings, records: Records, listed: set[str], notes: list[Note]) -> Records:
    """Join the series of replaced meters in `readings`, and give the records of the meters that are there now."""
    points = records.installations.only(listed).service_point
    gone = set(join_replaced(readings, points, notes))
    if unread := sorted(listed - set(readings.meter)):
        text = f"No readings for {counted(len(unread), 'recorded meter')}: {examples(unread)}."
        notes.append(Note(text, NoteCode.UNMATCHED))
    for meter in (meter for meter in unread if meter in points):
        if any(point == points[meter] for other, point in points.items() if other not in {meter, *gone}):
            gone.add(meter)
    return records.without(gone)


def _measured(
    readings: Readings, feeder: Feeder, placed: Texts, counts_source: bool, earlier: Repairs, name: str, intake: Intake
) -> MeteredFeeder:
    intake.progress("Checking the readings", 0)
    readings = readings.take(np.flatnonzero(np.isin(readings.meter, placed)))
    for power in (readings.p_kw, readings.q_kvar):
        if power is not None and not counts_source:
            power[readings.meter == placed[0]] = np.nan
    readings, faults, repairs = mend_feeder(readings, feeder, placed, earlier, name)
    intake.faults += [fault for fault in faults if fault not in intake.faults]
    measurements, metering = measure(feeder, placed, readings, name)
    return MeteredFeeder(feeder, measurements, replace(metering, counts_source=counts_source), repairs)


def _only(
    samples: Samples, meters: Collection[str], notes: list[Note], words: tuple[str, str] = FEEDER_METERS
) -> Samples:
    """The rows of the given meters. All others are noted and left out."""
    own = np.array([meter in meters for meter in samples.meter], bool)
    if not own[samples.channel_of].any():
        raise InputError(
            f"{samples.name}: has no readings of {words[0]} ({examples(sorted(meters))}); "
            f"found {examples(np.unique(samples.meter))}",
            ErrorCode.NO_MATCH,
        )
    if others := sorted(set(samples.meter[~own])):
        notes.append(
            Note(f"Left out {counted(len(others), 'meter')} {words[1]}: {examples(others)}.", NoteCode.NOT_USED)
        )
    return samples.take(own)
