"""Predict what a calibrated feeder's meters will read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from voltprint.analysis.parameters import voltage_table
from voltprint.api.calibrate import CalibrationSource, open_calibration
from voltprint.api.feeder_intake import MeteredFeeder, for_prediction
from voltprint.api.intake import Intake, Sources
from voltprint.impedance import mv_model as prediction
from voltprint.impedance.calibrated import FeederModel, NetworkModel
from voltprint.io.network.books import HolidaySource, read_holidays
from voltprint.io.results.folder import write_folder
from voltprint.model.faults import fault_notes
from voltprint.model.holidays import Holidays
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.options import DateOrder, Moment, Progress, ReadingOptions, silent
from voltprint.model.readings import Samples
from voltprint.model.supply import Spelling
from voltprint.preprocess.feeder_meters import check_for_prediction
from voltprint.report.calibration import notebook_view

PREDICTED = "predicted.parquet"


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """What each head and primary meter will read."""

    predicted: pd.DataFrame
    """``timestamp``, ``meter`` and ``voltage``, and ``channel`` if some meter has three."""
    notes: list[Note]
    """Whatever in the input was moved, merged, missing or left out."""
    run: dict[str, Any]
    """The inputs, period and timings."""
    input_files: list[Path]
    """The files that were read, which ``save`` will not overwrite."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write ``predicted.parquet`` and ``run.json``, replacing only an earlier result's files."""
        files = {PREDICTED: self.predicted.to_parquet(index=False)}
        write_folder(Path(folder), files, {**self.run, "notes": self.notes}, self.input_files)

    def __repr__(self) -> str:
        return f"<Prediction: {len(self.predicted):,} rows in .predicted, {len(self.notes)} in .notes>"

    def _repr_html_(self) -> str:
        return notebook_view(self, self.predicted, self.notes)


def predict(
    calibration: CalibrationSource,
    readings: Sources,
    *,
    holidays: HolidaySource = None,
    timezone: str | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    progress: Progress = silent,
) -> Prediction:
    """Work out each head and primary meter's voltage from the loads and the source's voltage.

    ``timezone``, ``start``, ``end``, ``columns`` and ``date_order`` say how to read the inputs, as for ``inspect``.

    Args:
        calibration: What ``calibrate`` returned, or the folder that it was saved to.
        readings: Laid out as for ``calibrate``. Of the voltages, only the source's is needed.
        holidays: Any that the calibration was not given, in the same forms.
        progress: Called with each step's name and the share of it that is done.

    Raises:
        InputError: The calibration or the readings cannot be used.
    """
    started = perf_counter()
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    notes = intake.notes
    earlier = open_calibration(calibration)
    model = earlier.model
    if not any(part.metering.meter[0] for part in model.feeders):
        cause = "was made with no source meter, and predict needs the source's voltage"
        raise InputError(f"{earlier.name}: {cause}", ErrorCode.WRONG_RESULT)
    days = model.holidays.plus(read_holidays(holidays, notes, date_order))
    intake.find(readings, [*earlier.files, holidays if isinstance(holidays, str | os.PathLike) else None])
    feeders, samples = for_prediction(intake.samples(expect_voltage=False), model, intake)
    notes += fault_notes(intake.faults)
    read, tables, refusals = perf_counter(), [], []
    progress("Predicting", 0)
    for part, given in zip(model.feeders, feeders, strict=True):
        try:
            check_for_prediction(given.measurements, samples.name, notes)
        except InputError as error:
            refusals.append(error)
            text = f"Left out the feeder of {examples(part.feeder.name[part.feeder.lines :])}. {error}."
            notes.append(Note(text, NoteCode.LEFT_OUT))
        else:
            tables.append(_predicted(model, part, given, days, samples, notes))
    if not tables:
        raise refusals[0]
    table = pd.concat(tables, ignore_index=True)
    table, times = table if (table.channel != "").any() else table.drop(columns="channel"), table.timestamp
    table = Spelling(channels=samples.channel_names or model.channel_names).table(table)
    run = {
        "command": "predict",
        "options": intake.given,
        "inputs": {"calibration": earlier.name, "readings": intake.labels},
        "period": {"start": times.min().isoformat(), "end": times.max().isoformat()},
        "seconds": {"read": round(read - started, 3), "infer": round(perf_counter() - read, 3)},
    }
    return Prediction(table, notes, run, intake.files)


def _predicted(
    model: NetworkModel, part: FeederModel, given: MeteredFeeder, days: Holidays, samples: Samples, notes: list[Note]
) -> pd.DataFrame:
    """One feeder's rows."""
    measurements, meters = model.on_same_clock(given.measurements, samples.name), part.metering.meter
    voltage = prediction.predict(part.feeder, part.fitted, measurements, days.around(measurements.times))
    if blank := int(np.isnan(voltage[0]).sum()):
        text = f"Left the voltage blank at {counted(blank, 'time')} with no usable source voltage."
        notes.append(Note(text, NoteCode.LEFT_OUT))
    if apart := [meter for meter in meters[np.isnan(voltage).all(axis=1)] if meter]:
        text = f"Left the voltage of {examples(apart)} blank, as the calibration's misfits.csv explains."
        notes.append(Note(text, NoteCode.LEFT_OUT))
    ratios = np.array([model.installations.voltage_multiplier.get(meter, 1) for meter in meters])
    return voltage_table(part.metering.or_else(given.metering), measurements.times, voltage / ratios[:, None], samples)
