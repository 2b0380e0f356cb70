"""Predict what the meters of a corrected model or a calibrated feeder will read."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from voltprint.analysis.meter_voltages import meter_voltages
from voltprint.analysis.parameters import voltage_table
from voltprint.api.calibrate import Calibration, CalibrationSource
from voltprint.api.correct import Correction
from voltprint.api.feeder_intake import MeteredFeeder, for_corrected, for_prediction
from voltprint.api.intake import Intake, Sources
from voltprint.impedance import mv_model as prediction
from voltprint.impedance.calibrated import FeederModel, NetworkModel
from voltprint.impedance.corrected import CorrectedModel
from voltprint.io.network.books import HolidaySource, read_holidays
from voltprint.io.results.folder import write_folder
from voltprint.io.results.stored_model import StoredModel, read_model, stored_files
from voltprint.model.faults import fault_notes
from voltprint.model.holidays import Holidays
from voltprint.model.network import Network
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.options import DateOrder, Moment, Progress, ReadingOptions, silent
from voltprint.model.readings import Samples
from voltprint.model.supply import Spelling
from voltprint.preprocess.feeder_meters import check_for_prediction
from voltprint.report.calibration import notebook_view

PREDICTED = "predicted.parquet"
WRITERS = "calibrate or correct"


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """What each meter of a corrected model, or each head and primary meter of a calibration, will read."""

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
    calibration: CalibrationSource | Correction,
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
    """Work out the meters' voltages from the loads and the source's voltage.

    A result of ``correct`` gives every meter's voltage, and a calibration each head's and primary meter's.

    ``timezone``, ``start``, ``end``, ``columns`` and ``date_order`` say how to read the inputs, as for ``inspect``.

    Args:
        calibration: What ``correct`` or ``calibrate`` returned, or the folder that it was saved to.
        readings: Laid out as for that command. A calibration needs the source's voltage. A corrected model takes it
            from a source meter or the heads, or else from the customers' voltages, or else as it was stored.
        holidays: Any that a calibration was not given, in the same forms.
        progress: Called with each step's name and the share of it that is done.

    Raises:
        InputError: The result or the readings cannot be used.
    """
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    name, model, files = _open(calibration)
    days = read_holidays(holidays, intake.notes, date_order)
    intake.find(readings, [*files, holidays if isinstance(holidays, str | os.PathLike) else None])
    samples = intake.samples(expect_voltage=False)
    read = perf_counter()
    if isinstance(model, CorrectedModel):
        if holidays is not None:
            intake.notes.append(Note("Did not use the holidays, as a corrected model needs none.", NoteCode.NOT_USED))
        table, names = _of_corrected(model, samples, intake), samples.channel_names
    else:
        table = _of_calibrated(model, model.holidays.plus(days), samples, intake)
        names = samples.channel_names or model.channel_names
    table, times = table if (table.channel != "").any() else table.drop(columns="channel"), table.timestamp
    run = {
        "command": "predict",
        "options": intake.given,
        "inputs": {"calibration": name, "readings": intake.labels},
        "period": {"start": times.min().isoformat(), "end": times.max().isoformat()},
        "seconds": {"read": round(read - intake.started, 3), "infer": round(perf_counter() - read, 3)},
    }
    return Prediction(Spelling(channels=names).table(table), intake.notes, run, intake.files)


def _open(source: CalibrationSource | Correction) -> tuple[str, NetworkModel | CorrectedModel, list[Path]]:
    """What to call the result, its model, and the files that the prediction must not replace."""
    model: StoredModel
    if isinstance(source, Calibration | Correction):
        name, model, files = f"the {type(source).__name__.lower()}", source.model, []
    else:
        folder = Path(source)
        name, model, files = str(folder), read_model(folder, WRITERS), stored_files(folder)
    if isinstance(model, Network):
        cause = f"was written by reconstruct, and only a folder written by {WRITERS} will do here"
    elif isinstance(model, NetworkModel) and not any(part.metering.meter[0] for part in model.feeders):
        cause = "was made with no source meter, and predict needs the source's voltage"
    else:
        return name, model, files
    raise InputError(f"{name}: {cause}", ErrorCode.WRONG_RESULT)


def _of_corrected(model: CorrectedModel, samples: Samples, intake: Intake) -> pd.DataFrame:
    """A row for each of the model's channels at each time that has power."""
    readings, channels = for_corrected(samples, model, intake), model.channels
    intake.notes += fault_notes(intake.faults)
    voltage = meter_voltages(model, readings, intake.notes, intake.progress)
    voltage /= np.array([model.installations.voltage_multiplier.get(meter, 1) for meter in channels.meter])[:, None]
    row, time = np.indices(voltage.shape).reshape(2, -1)
    keys = {"timestamp": readings.times[time], "meter": channels.meter[row], "channel": channels.channel[row]}
    return pd.DataFrame({**keys, "voltage": voltage.ravel()})


def _of_calibrated(model: NetworkModel, days: Holidays, samples: Samples, intake: Intake) -> pd.DataFrame:
    """The rows of each feeder that the readings have enough of."""
    feeders, samples = for_prediction(samples, model, intake)
    notes, tables, refusals = intake.notes, [], []
    notes += fault_notes(intake.faults)
    intake.progress("Predicting", 0)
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
    return pd.concat(tables, ignore_index=True)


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
