"""Identify a feeder's line and transformer parameters."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import isfinite
from pathlib import Path
from time import perf_counter
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd

from voltprint.analysis.parameters import (
    PARAMETER_STATUSES,
    misfit_table,
    parameter_table,
    regime_table,
    suspect_table,
    tap_table,
)
from voltprint.api.feeder_intake import MeteredFeeder, for_calibration
from voltprint.api.identify import REPORT
from voltprint.api.intake import Intake, Sources
from voltprint.impedance.calibrated import FeederModel, NetworkModel
from voltprint.impedance.mv_calibration import calibrate_feeder
from voltprint.impedance.mv_model import Conditions, Model, Taps, find_peak, predict, voltages
from voltprint.io.network.books import HolidaySource, NetworkSource, read_holidays, read_network
from voltprint.io.results.folder import ARRAYS, STRUCTURE, write_folder
from voltprint.io.results.stored_model import model_files, read_calibration, stored_files
from voltprint.io.tables.csv import to_csv
from voltprint.io.tables.sources import Source
from voltprint.model.books import SourceBus
from voltprint.model.faults import fault_notes, fault_table
from voltprint.model.feeders import part_of
from voltprint.model.holidays import Holidays
from voltprint.model.network import Network
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode
from voltprint.model.options import CalibrationMethod, DateOrder, Moment, Progress, ReadingOptions, silent
from voltprint.report.calibration import CalibrationView, calibration_report, notebook_view

TABLES = ("parameters", "suspects", "taps", "regimes", "misfits", "quality")
FILES = (*(f"{name}.csv" for name in TABLES), REPORT, STRUCTURE, ARRAYS)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A feeder's parameters as its meters show them. Each table has the columns of the CSV file of its name."""

    parameters: pd.DataFrame
    suspects: pd.DataFrame
    taps: pd.DataFrame
    regimes: pd.DataFrame
    model: NetworkModel
    """What ``predict`` and a later update use."""
    view: CalibrationView
    """What the report shows, with the measured and modelled voltages."""
    notes: list[Note]
    """Whatever in the input was moved, merged, assumed or left out."""
    run: dict[str, Any]
    """The options, inputs, period, diagnostics and timings."""
    input_files: list[Path]
    """The files that were read, which ``save`` will not overwrite."""
    _: KW_ONLY
    misfits: pd.DataFrame
    """Where the model does not explain the readings, and the likely cause."""
    quality: pd.DataFrame
    """The faults found in the readings, and what was done about them."""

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
        return notebook_view(
            self, next(table for table in (self.misfits, self.suspects, self.parameters) if len(table)), self.notes
        )


CalibrationSource: TypeAlias = Calibration | str | os.PathLike[str]


@dataclass(frozen=True)
class Earlier:
    """A calibration that is to be updated, or predicted from."""

    name: str
    """What to call it in a message."""
    model: NetworkModel
    files: list[Path]

    def continued_by(
        self, feeders: Sequence[MeteredFeeder], books: Network, method: str, regimes: bool | None
    ) -> list[MeteredFeeder]:
        """The later readings on this calibration's clock, after refusing any that cannot carry it on."""
        self.model.check_update(books, method, regimes, self.name)
        later = []
        for part, one in zip(self.model.feeders, feeders, strict=True):
            measurements = self.model.on_same_clock(one.measurements, self.name)
            self.model.check_later(part, measurements, self.name)
            feeder, metering = part_of(books, one.feeder.name), one.metering.or_else(part.metering)
            later.append(MeteredFeeder(feeder, measurements, metering, one.repairs))
        return later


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
    source_bus: SourceBus = None,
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
        network: A folder with ``lines.csv``, ``transformers.csv`` and any ``capacitors.csv``; those as a tuple of
            frames or files; or a pandapower network or its JSON file.
        method: ``auto``, or one of the paper's solvers: ``ls``, ``mcmc`` and ``smbo``.
        regimes: Whether to fit each operating regime apart. By default ``auto`` decides, and the others do not.
        holidays: A file or frame with a ``date`` column, the dates themselves, or a country code such as ``DE``.
        source_bus: The bus or buses that are fed from above, where the network leaves that open.
        update: An earlier calibration of this feeder, or its folder, to carry on with later readings.
        seed: For the random draws of the paper's solvers.
        progress: Called with each step's name and the share of it that is done.

    Raises:
        InputError: The input or an option cannot be used.
    """
    if method not in get_args(CalibrationMethod):
        cause = f"is not one of {', '.join(get_args(CalibrationMethod))}"
        raise InputError(f"method {method!r} {cause}", ErrorCode.BAD_OPTION)
    # Read the books, the records and the readings.
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    books, records = read_network(network, source_bus, intake.notes), intake.records(meters, exact_names=True)
    days, earlier = (
        read_holidays(holidays, intake.notes, date_order),
        None if update is None else open_calibration(update),
    )
    holiday_file = holidays if isinstance(holidays, str | os.PathLike) else None
    intake.find(readings, [holiday_file, *books.files, *(earlier.files if earlier else [])])
    samples = intake.samples()
    # preprocess/: find each feeder's meters, and mend their readings.
    feeders, booked, records = for_calibration(
        samples, records, books.network, intake, earlier.model if earlier else None
    )
    if earlier:
        feeders, days = earlier.continued_by(feeders, booked, method, regimes), earlier.model.holidays.plus(days)
    read = perf_counter()
    # impedance/ or papers/: fit each feeder, and test the fit.
    before = earlier.model.feeders if earlier else [None] * len(feeders)
    try:
        parts = tuple(_fit(*pair, days, method, regimes, seed, progress) for pair in zip(feeders, before, strict=True))
    except InputError as error:
        raise InputError(f"{books.name}: {error}", error.code) from error
    first, last = min(one.measurements.times[0] for one in feeders), max(one.measurements.times[-1] for one in feeders)
    installed = records.installations.only({*records.table.meter[records.table.role != "customer"]})
    first = earlier.model.start if earlier else first
    model = NetworkModel(booked, parts, days, method, first, last, installed, {**samples.channel_names})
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
        "diagnostics": _diagnostics(parts, intake.notes),
        "seconds": {"read": round(read - intake.started, 3), "infer": round(perf_counter() - read, 3)},
    }
    # analysis/: make the tables. Nothing is written until the result's `save` is called.
    return _result(model, feeders, intake, run)


def _fit(
    given: MeteredFeeder,
    earlier: FeederModel | None,
    holidays: Holidays,
    method: CalibrationMethod,
    regimes: bool | None,
    seed: int,
    progress: Progress,
) -> FeederModel:
    feeder, measurements, dates = given.feeder, given.measurements, holidays.around(given.measurements.times)
    before, regimes = (earlier.fitted, earlier.fitted.regimes is not None) if earlier else (None, regimes)
    if method == "auto":
        fitted = calibrate_feeder(feeder, measurements, dates, regimes=regimes, earlier=before, progress=progress)
    else:
        from voltprint.papers.parameters.calibration import calibrate_as_published  # slow to import

        fitted = calibrate_as_published(
            feeder,
            measurements,
            dates,
            method=method,
            regimes=bool(regimes),
            earlier=before,
            seed=seed,
            progress=progress,
        )
    return FeederModel(
        feeder, given.metering, fitted, find_peak(feeder, fitted, measurements, earlier.peak if earlier else None)
    )


def _diagnostics(parts: Sequence[FeederModel], notes: list[Note]) -> dict[str, float | str | None]:
    """Those of the feeder whose chains disagree most, or else of the largest, as JSON can hold them."""
    own = max(parts, key=lambda one: (one.fitted.diagnostics.get("r_hat", 1), len(one.feeder.name))).fitted.diagnostics
    if float(own.get("r_hat", 1)) > HIGHEST_R_HAT:
        text = f"R-hat is over {HIGHEST_R_HAT}: the chains disagree, so do not rely on the intervals."
        notes.append(Note(text, NoteCode.WEAK_EVIDENCE))
    return {
        k: value if isinstance(value, str) else float(value) if isfinite(value) else None for k, value in own.items()
    }


def _result(model: NetworkModel, feeders: Sequence[MeteredFeeder], intake: Intake, run: dict[str, Any]) -> Calibration:
    """The tables, and the voltages before and after for the report."""
    times = feeders[0].measurements.times.append([one.measurements.times for one in feeders]).unique().sort_values()
    holidays, notes = model.holidays.around(times), [*intake.notes, *fault_notes(intake.faults)]
    table, meters, volts, regimes = parameter_table(model), [], [], []
    for part, measured in zip(model.feeders, (one.measurements for one in feeders), strict=True):
        feeder, sets, rows = part.feeder, part.fitted.regimes, 1 + np.flatnonzero(~np.isnan(part.metering.factor[1:]))
        by_books = voltages(Conditions(feeder, measured), Model.booked(feeder), Taps(feeder.tap_percent), seen=True)
        own = np.stack([measured.voltage_v, by_books, predict(feeder, part.fitted, measured, holidays, seen=True)])
        volts.append(np.full((3, len(rows), len(times)), np.nan))
        volts[-1][..., times.get_indexer(measured.times)] = part.metering.factor[rows, None] * own[:, rows]
        meters += list(measured.meter[rows])
        regimes += [(part, sets, measured)] if sets else []
    described = [sets.describe(measured, holidays) for _, sets, measured in regimes]
    tables = {
        "parameters": table.drop(columns="far_off"),
        "suspects": suspect_table(model, table),
        "taps": tap_table(model),
        "misfits": misfit_table(model),
    }
    view = CalibrationView(
        **tables,
        regimes=described[0] if regimes else pd.DataFrame(),
        times=times,
        meters=meters,
        **dict(zip(("measured_v", "before_v", "after_v"), np.concatenate(volts, axis=1), strict=True)),
        regime_points=regimes[0][1].project(regimes[0][2], holidays) if regimes else None,
        regime_of=regimes[0][1].assign(regimes[0][2], holidays) if regimes else None,
        notes=notes,
        run=run,
    )
    return Calibration(
        **tables,
        regimes=regime_table([part for part, _, _ in regimes], described),
        quality=fault_table(intake.faults),
        model=model,
        view=view,
        notes=notes,
        run=run,
        input_files=intake.files,
    )
