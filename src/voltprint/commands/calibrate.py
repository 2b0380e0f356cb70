"""Identify a feeder's line and transformer parameters."""

import os
from collections.abc import Mapping
from math import isfinite
from time import perf_counter
from typing import get_args

from voltprint.commands.earlier import CalibrationSource, open_calibration
from voltprint.commands.feeder_readings import for_calibration
from voltprint.commands.intake import Intake, Sources
from voltprint.data.errors import InputError
from voltprint.data.feeder import Feeder, Measurements
from voltprint.data.holidays import Holidays
from voltprint.data.metering import measure
from voltprint.data.options import CalibrationMethod, Progress, silent
from voltprint.data.reading_options import DateOrder, Moment, ReadingOptions
from voltprint.data.sufficiency import check_for_calibration
from voltprint.io.holidays import HolidaySource, read_holidays
from voltprint.io.network import NetworkSource, read_network
from voltprint.io.sources import Source
from voltprint.parameters import auto
from voltprint.parameters.feeder_model import FeederModel
from voltprint.parameters.fitted import Fitted
from voltprint.parameters.peak import find_peak
from voltprint.results.assembly import assemble
from voltprint.results.calibration import Calibration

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
        raise InputError(f"method {method!r} is not one of {', '.join(get_args(CalibrationMethod))}")
    started = perf_counter()
    intake = Intake(ReadingOptions(columns or {}, timezone, start, end, date_order), progress)
    notes = intake.notes
    books, records = read_network(network, source_bus, notes), intake.records(meters, exact_names=True)
    feeder, days = books.feeder, read_holidays(holidays, notes, date_order)
    earlier = None if update is None else open_calibration(update)
    holiday_file = holidays if isinstance(holidays, str | os.PathLike) else None
    intake.find(readings, [holiday_file, *books.files, *(earlier.files if earlier else [])])
    samples = intake.samples()
    grid, placed, records = for_calibration(samples, records, feeder, intake)
    measurements, metering = measure(feeder, placed, grid, samples.name)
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
        notes.append(f"R-hat is over {HIGHEST_R_HAT}: the chains disagree, so do not rely on the intervals.")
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
    model = FeederModel(feeder, metering, days, method, fitted, first, last, installed, {**samples.channel_names}, peak)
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
        return auto.calibrate(feeder, measurements, dates, regimes=regimes, earlier=earlier, progress=progress)

    from voltprint.parameters import paper  # slow to import

    return paper.calibrate(
        feeder, measurements, dates, method=method, regimes=bool(regimes), earlier=earlier, seed=seed, progress=progress
    )


def _plain(value: float | str) -> float | str | None:
    """The value as JSON can hold it."""
    return value if isinstance(value, str) else float(value) if isfinite(value) else None
