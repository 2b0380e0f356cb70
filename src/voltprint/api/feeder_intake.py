"""From samples and records to the readings of a feeder's source, head and primary meters."""

from collections.abc import Collection

import numpy as np

from voltprint.api.intake import Intake
from voltprint.impedance.mv_model import FeederModel
from voltprint.model.network import Feeder
from voltprint.model.notes import InputError, Note, counted, examples
from voltprint.model.readings import Readings, Samples
from voltprint.model.records import Records
from voltprint.numerics.arrays import Texts
from voltprint.preprocess.feeder_meters import place_meters
from voltprint.preprocess.ids import rejoined, renamed, same_but_for_zeros
from voltprint.preprocess.replacements import join_replaced


def for_calibration(
    samples: Samples, records: Records, feeder: Feeder, intake: Intake
) -> tuple[Readings, Texts, Records]:
    """The grid, the meter for each row of ``Measurements``, and the records under the ids of the other inputs."""
    samples, records = intake.match(samples, records)
    transformers = same_but_for_zeros(
        records.table.transformer, feeder.name[feeder.lines :], "transformer", intake.notes
    )
    records = records.renamed("transformer", transformers)
    listed = set(records.table.meter[records.table.role != "customer"])
    if not listed:
        place_meters(feeder, records)  # which says what is missing
    grid = intake.grid(_only(samples, listed, intake.notes))
    points = records.installations.only(listed).service_point
    gone = set(join_replaced(grid, points, intake.notes))
    if unread := sorted(listed - set(grid.meter)):
        intake.notes.append(f"No readings for {counted(len(unread), 'recorded meter')}: {examples(unread)}.")
    for meter in (meter for meter in unread if meter in points):
        if any(point == points[meter] for other, point in points.items() if other not in {meter, *gone}):
            gone.add(meter)
    return grid, place_meters(feeder, records.without(gone)), records


def for_prediction(samples: Samples, model: FeederModel, intake: Intake) -> tuple[Readings, Samples]:
    """The grid and the samples, under the calibration's ids and with its multipliers."""
    installed, placed = model.installations, set(model.metering.meter) - {""}
    known = {*placed, *installed.service_point}
    samples = rejoined(samples, known, intake.notes)
    samples = renamed(samples, same_but_for_zeros(samples.meter, known, "meter", intake.notes))
    samples = _only(installed.primary_values(samples, intake.notes), known, intake.notes)
    heirs = {point: meter for meter, point in installed.service_point.items() if meter in placed - {*samples.meter}}
    alone = {heirs[point]: old for old in samples.meter if (point := installed.service_point.get(old)) in heirs}
    samples = renamed(samples, {old: heir for heir, old in alone.items()})
    grid = intake.grid(samples)
    join_replaced(grid, installed.service_point, intake.notes)
    return grid, samples


def _only(samples: Samples, meters: Collection[str], notes: list[Note]) -> Samples:
    """The rows of the given meters. All others are noted and left out."""
    own = np.array([meter in meters for meter in samples.meter], bool)
    if not own[samples.channel_of].any():
        raise InputError(
            f"{samples.name}: has no readings of the feeder's meters ({examples(sorted(meters))}); "
            f"found {examples(np.unique(samples.meter))}"
        )
    if others := sorted(set(samples.meter[~own])):
        notes.append(
            f"Left out {counted(len(others), 'meter')} not recorded as source, head or primary: {examples(others)}."
        )
    return samples.take(own)
