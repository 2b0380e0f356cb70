"""Identify a feeder's line and transformer parameters."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from time import perf_counter
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd

from voltprint.analysis.parameters import PARAMETER_STATUSES, parameter_table, regime_table, suspect_table, tap_table
from voltprint.api.feeder_intake import for_calibration
from voltprint.api.identify import REPORT
from voltprint.api.intake import Intake, Sources
from voltprint.impedance.mv_calibration import calibrate_feeder
from voltprint.impedance.mv_model import Conditions, FeederModel, Fitted, Model, Taps, find_peak, predict, voltages
from voltprint.io.network.books import HolidaySource, NetworkSource, read_holidays, read_network
from voltprint.io.results.folder import ARRAYS, STRUCTURE, write_folder
from voltprint.io.results.stored_model import model_files, read_calibration, stored_files
from voltprint.io.tables.csv import to_csv
from voltprint.io.tables.sources import Source
from voltprint.model.holidays import Holidays
from voltprint.model.network import Feeder, Measurements
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode
from voltprint.model.options import CalibrationMethod, DateOrder, Moment, Progress, ReadingOptions, silent
from voltprint.preprocess.feeder_meters import check_for_calibration, measure
from voltprint.report.calibration import CalibrationView, calibration_report, notebook_view

TABLES = ("parameters", "suspects", "taps", "regimes")
FILES = (*(f"{name}.csv" for name in TABLES), REPORT, STRUCTURE, ARRAYS)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A feeder's parameters as its meters show them. Each table has the columns of the CSV file of its name."""

    parameters: pd.DataFrame
    suspects: pd.DataFrame
    taps: pd.DataFrame
    regimes: pd.DataFrame
    model: FeederModel
    """What ``predict`` and a later update use."""
    view: CalibrationView
    """What the report shows, with the measured and modelled voltages."""
    notes: list[Note]
    """Whatever in the input was moved, merged, assumed or left out."""
    run: dict[str, Any]
    """The options, inputs, period, diagnostics and timings."""
    input_files: list[Path]
    """The files that were read, which ``save`` will not overwrite."""

    @property
    def counts(self) -> dict[str, int]:
        """How many parameters have each status."""
        return {status: int((self.parameters.status == status).sum()) for status in PARAMETER_STATUSES}

    @property
    def diagnostics(self) -> dict[str, float | str | None]:
        """Figures particular to the method, such as ``r_hat`` and ``ess`` for ``mcmc``."""
        return self.run["diagnostics"]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables, the report, the model and ``run.json``, replacing only an earlier result's files."""
        tables = {f"{name}.csv": to_csv(getattr(self, name)) for name in TABLES}
        files = {**tables, REPORT: calibration_report(self.view), **model_files(self.model)}
        write_folder(Path(folder), files, {**self.run, "counts": self.counts, "notes": self.notes}, self.input_files)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        return f"<Calibration: {counts}; {len(self.suspects)} in .suspects, {len(self.notes)} in .notes>"

    def _repr_html_(self) -> str:
        return notebook_view(self, self.suspects if len(self.suspects) else self.parameters, self.notes)


def assemble(
    model: FeederModel, measurements: Measurements, notes: list[Note], run: dict[str, Any], input_files: list[Path]
) -> Calibration:
    """The tables, and the voltages before and after for the report."""
    feeder, sets, holidays = model.feeder, model.fitted.regimes, model.holidays.around(measurements.times)
    table = parameter_table(model)
    parameters, suspects, taps = table.drop(columns="far_off"), suspect_table(model, table), tap_table(model)
    described = sets.describe(measurements, holidays) if sets else pd.DataFrame()
    rows = 1 + np.flatnonzero(~np.isnan(model.metering.factor[1:]))
    factor = model.metering.factor[rows, None]
    view = CalibrationView(
        parameters,
        suspects,
        taps,
        described,
        times=measurements.times,
        meters=list(measurements.meter[rows]),
        measured_v=factor * measurements.voltage_v[rows],
        before_v=factor
        * voltages(Conditions(feeder, measurements), Model.booked(feeder), Taps(feeder.tap_percent))[rows],
        after_v=factor * predict(feeder, model.fitted, measurements, holidays)[rows],
        regime_points=sets.project(measurements, holidays) if sets else None,
        regime_of=sets.assign(measurements, holidays) if sets else None,
        notes=notes,
        run=run,
    )
    return Calibration(parameters, suspects, taps, regime_table(model, described), model, view, notes, run, input_files)


CalibrationSource: TypeAlias = Calibration | str | os.PathLike[str]


@dataclass(frozen=True)
class Earlier:
    """A calibration that is to be updated, or predicted from."""

    name: str
    """What to call it in a message."""
    model: FeederModel
    files: list[Path]


def open_calibration(source: CalibrationSource) -> Earlier:
    """The model, and the files that a new result must not replace."""
    if isinstance(source, Calibration):
        return Earlier("the calibration", source.model, [])
    folder = Path(source)
    return Earlier(str(folder), read_calibration(folder), stored_files(folder))


HIGHEST_R_HAT = 1.05


def calibrate(
    readings: Sources,
    meters: Source,
    network: NetworkSource,
    *,
    method: CalibrationMethod = "auto",
    regimes: bool | None = None,
    holidays: HolidaySource = None,
    source_bus: str | None = None,
    update: CalibrationSource | None = None,
    seed: int = 0,
    timezone: str | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    progress: Progress = silent,
) -> Calibration:
    """Find the impedances and taps that make a feeder's model agree with its meters.

    ``timezone``, ``start``, ``end``, ``columns`` and ``date_order`` say how to read the inputs, as for ``inspect``.

    Args:
        readings: Files, folders or frames with ``timestamp``, ``meter``, ``voltage``, ``p_kw`` and ``q_kvar``.
        meters: The records, with ``meter``, ``role`` and ``transformer``.
        network: A folder with ``lines.csv`` and ``transformers.csv``, those two as a pair of frames or files, or a
            pandapower network or its JSON file.
        method: ``auto``, or one of the paper's solvers: ``ls``, ``mcmc`` and ``smbo``.
        regimes: Whether to fit each operating regime apart. By default ``auto`` decides, and the others do not.
        holidays: A file or frame with a ``date`` column, the dates themselves, or a country code such as ``DE``.
        source_bus: The bus at which the feeder starts, where the network leaves that open.
        update: An earlier calibration of this feeder, or its folder, to carry on with later readings.
        seed: For the random draws of the paper's solvers.
        progress: Called with each step's name and the share of it that is done.

    Raises:
        InputError: The input or an option cannot be used.
    """
    if method not in get_args(CalibrationMethod):
        raise InputError(
            f"method {method!r} is not one of {', '.join(get_args(CalibrationMethod))}", ErrorCode.BAD_OPTION
        )
    started = perf_counter()
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    notes = intake.notes
    books, records = read_network(network, source_bus, notes), intake.records(meters, exact_names=True)
    feeder, days = books.feeder, read_holidays(holidays, notes, date_order)
    earlier = None if update is None else open_calibration(update)
    holiday_file = holidays if isinstance(holidays, str | os.PathLike) else None
    intake.find(readings, [holiday_file, *books.files, *(earlier.files if earlier else [])])
    samples = intake.samples()
    cleaned, placed, records = for_calibration(samples, records, feeder, intake)
    measurements, metering = measure(feeder, placed, cleaned, samples.name)
    check_for_calibration(measurements, samples.name, notes)
    if earlier:
        measurements = earlier.model.on_same_clock(measurements, samples.name)
        earlier.model.check_update(feeder, measurements, method, regimes, earlier.name)
        days, metering = earlier.model.holidays.plus(days), metering.or_else(earlier.model.metering)
        regimes = earlier.model.fitted.regimes is not None
    read = perf_counter()

    fitted = _fit(
        feeder, measurements, days, method, regimes, earlier.model.fitted if earlier else None, seed, progress
    )
    if float(fitted.diagnostics.get("r_hat", 1)) > HIGHEST_R_HAT:
        notes.append(
            Note(
                f"R-hat is over {HIGHEST_R_HAT}: the chains disagree, so do not rely on the intervals.",
                NoteCode.WEAK_EVIDENCE,
            )
        )
    first, last = earlier.model.start if earlier else measurements.times[0], measurements.times[-1]
    run = {
        "command": "calibrate",
        "options": {"method": method, "regimes": regimes, "source_bus": books.source_bus, "seed": seed, **intake.given},
        "inputs": {
            "readings": intake.labels,
            "meters": records.name,
            "network": books.name,
            "holidays": holiday_file and str(holiday_file),
            "update": earlier and earlier.name,
        },
        "period": {"start": first.isoformat(), "end": last.isoformat()},
        "diagnostics": {name: _plain(value) for name, value in fitted.diagnostics.items()},
        "seconds": {"read": round(read - started, 3), "infer": round(perf_counter() - read, 3)},
    }
    installed = records.installations.only({*records.table.meter[records.table.role != "customer"]})
    peak = find_peak(feeder, fitted, measurements, earlier.model.peak if earlier else None)
    model = FeederModel(
        books.network, metering, days, method, fitted, first, last, installed, {**samples.channel_names}, peak
    )
    return assemble(model, measurements, notes, run, intake.files)


def _fit(
    feeder: Feeder,
    measurements: Measurements,
    holidays: Holidays,
    method: CalibrationMethod,
    regimes: bool | None,
    earlier: Fitted | None,
    seed: int,
    progress: Progress,
) -> Fitted:
    dates = holidays.around(measurements.times)
    if method == "auto":
        return calibrate_feeder(feeder, measurements, dates, regimes=regimes, earlier=earlier, progress=progress)

    from voltprint.papers.parameters.calibration import calibrate_as_published  # slow to import

    return calibrate_as_published(
        feeder, measurements, dates, method=method, regimes=bool(regimes), earlier=earlier, seed=seed, progress=progress
    )


def _plain(value: float | str) -> float | str | None:
    """The value as JSON can hold it."""
    return value if isinstance(value, str) else float(value) if isfinite(value) else None
