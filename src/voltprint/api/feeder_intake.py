"""Read and clean for ``calibrate`` and ``predict``: the readings of a feeder's source, head and primary meters."""

from collections.abc import Collection

import numpy as np

from voltprint.api.intake import Intake
from voltprint.impedance.mv_model import FeederModel
from voltprint.model.faults import fault_notes
from voltprint.model.network import Feeder
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import Readings, Samples
from voltprint.model.records import Records
from voltprint.numerics.arrays import Texts
from voltprint.preprocess.cleaning import clean_feeder
from voltprint.preprocess.feeder_meters import place_meters
from voltprint.preprocess.ids import rejoined, renamed, same_but_for_zeros
from voltprint.preprocess.replacements import join_replaced


def for_calibration(
    samples: Samples, records: Records, feeder: Feeder, intake: Intake
) -> tuple[Readings, Texts, Records]:
    """Match the readings with the records and the network, put them on a time grid, and clean them.

    Returns:
        The cleaned readings; the meter for each row of ``Measurements``, blank where there is none; and the records
        under the ids that the other inputs use. Whatever was mended or left out is in ``intake.notes``.
    """
    samples, records = intake.match(samples, records)
    transformers = same_but_for_zeros(
        records.table.transformer, feeder.name[feeder.lines :], "transformer", intake.notes
    )
    records = records.renamed("transformer", transformers)
    listed = set(records.table.meter[records.table.role != "customer"])
    if not listed:
        place_meters(feeder, records)  # This raises the error that says what is missing.
    readings = intake.on_time_grid(_only(samples, listed, intake.notes))
    points = records.installations.only(listed).service_point
    gone = set(join_replaced(readings, points, intake.notes))
    if unread := sorted(listed - set(readings.meter)):
        intake.notes.append(
            Note(f"No readings for {counted(len(unread), 'recorded meter')}: {examples(unread)}.", NoteCode.UNMATCHED)
        )
    for meter in (meter for meter in unread if meter in points):
        if any(point == points[meter] for other, point in points.items() if other not in {meter, *gone}):
            gone.add(meter)
    placed = place_meters(feeder, records.without(gone))
    return _cleaned(readings, feeder, placed, intake), placed, records


def for_prediction(samples: Samples, model: FeederModel, intake: Intake) -> tuple[Readings, Samples]:
    """Match new readings with a calibration's meters, apply its multipliers, and clean them as it did its own.

    Returns:
        The cleaned readings, and the samples that they were made from.
    """
    installed, placed = model.installations, set(model.metering.meter) - {""}
    known = {*placed, *installed.service_point}
    samples = rejoined(samples, known, intake.notes)
    samples = renamed(samples, same_but_for_zeros(samples.meter, known, "meter", intake.notes))
    samples = _only(installed.primary_values(samples, intake.notes), known, intake.notes)
    heirs = {point: meter for meter, point in installed.service_point.items() if meter in placed - {*samples.meter}}
    alone = {heirs[point]: old for old in samples.meter if (point := installed.service_point.get(old)) in heirs}
    samples = renamed(samples, {old: heir for heir, old in alone.items()})
    readings = intake.on_time_grid(samples)
    join_replaced(readings, installed.service_point, intake.notes)
    return _cleaned(readings, model.feeder, model.metering.meter, intake), samples


def _cleaned(readings: Readings, feeder: Feeder, placed: Texts, intake: Intake) -> Readings:
    intake.progress("Checking the readings", 0)
    readings, faults = clean_feeder(readings, feeder, placed)
    intake.faults += faults
    intake.notes += fault_notes(faults)
    return readings


def _only(samples: Samples, meters: Collection[str], notes: list[Note]) -> Samples:
    """The rows of the given meters. All others are noted and left out."""
    own = np.array([meter in meters for meter in samples.meter], bool)
    if not own[samples.channel_of].any():
        raise InputError(
            f"{samples.name}: has no readings of the feeder's meters ({examples(sorted(meters))}); "
            f"found {examples(np.unique(samples.meter))}",
            ErrorCode.NO_MATCH,
        )
    if others := sorted(set(samples.meter[~own])):
        notes.append(
            Note(
                f"Left out {counted(len(others), 'meter')} not recorded as source, head or primary: "
                f"{examples(others)}.",
                NoteCode.NOT_USED,
            )
        )
    return samples.take(own)
