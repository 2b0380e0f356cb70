"""Correct a model, identify a town and calibrate a feeder, all simulated, so that the answers are known."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from voltprint.api.calibrate import Calibration, calibrate
from voltprint.api.correct import Correction, correct
from voltprint.api.evaluate import evaluate
from voltprint.api.identify import Identification, identify
from voltprint.api.predict import predict
from voltprint.io.results.folder import NETWORK, write_folder
from voltprint.io.tables.csv import to_csv
from voltprint.model.options import Progress, silent
from voltprint.simulate import (
    DEMO,
    MISBOOKED,
    MV_DEMO,
    simulate_feeder,
    simulate_model,
    simulate_town,
    write_example_model,
)
from voltprint.simulate.records import place_homes


@dataclass(frozen=True, eq=False)
class Demo:
    """A run on each of a simulated town, a simulated MV feeder, and an OpenDSS model with planted errors."""

    result: Identification
    """The town's identification."""
    score: pd.DataFrame
    """The share of right transformers, phases and both, in the ``records`` and by ``voltprint``."""
    input_folder: Path
    """Holds the town's ``readings.csv``, ``meters.csv`` and ``truth.csv``."""
    result_folder: Path
    """Holds ``result``, as it was saved."""
    calibration: Calibration
    """The feeder's calibration."""
    feeder_score: pd.DataFrame
    """The median error of R and X, and the share of wrong taps, in the ``books`` and by ``voltprint``."""
    feeder_folder: Path
    """Holds the feeder's ``input``, ``calibration`` and ``prediction``."""
    correction: Correction
    """The example model, corrected."""
    model_folder: Path
    """Holds that model's ``input`` and the result, ``corrected``."""

    def _repr_html_(self) -> str:
        parts = (self.result, self.score), (self.calibration, self.feeder_score)
        scored = (result._repr_html_() + score.to_html(float_format="{:.1%}".format) for result, score in parts)
        return self.correction._repr_html_() + "".join(scored)


def demo(out: str | os.PathLike[str] = "voltprint-demo", *, progress: Progress = silent) -> Demo:
    """Correct an example OpenDSS model, identify a simulated town and calibrate a simulated MV feeder, and score each.

    Args:
        out: The folder to write. The town's files go in ``input`` and its results in ``result``. The feeder's
            ``input``, ``calibration`` and ``prediction`` go in ``feeder``, and the model's ``input`` and ``corrected``
            in ``model``.
        progress: Called with the name of the current step and the share of it that is done.
    """
    inputs, results, feeder = Path(out, "input"), Path(out, "result"), Path(out, "feeder")
    town, calibrated = _demo_town(inputs, results, progress), _demo_feeder(feeder, progress)
    model = Path(out, "model")
    return Demo(*town, inputs, results, *calibrated, feeder, _demo_model(model, progress), model)


def _demo_model(folder: Path, progress: Progress) -> Correction:
    """Write ``input`` and ``corrected`` in the folder; give the correction."""
    progress("Simulating meters on a model", 0)
    with tempfile.TemporaryDirectory() as true:
        master = write_example_model(true)
        simulated = simulate_model(master, MISBOOKED, seed=1)
    inputs, network = folder / "input", {NETWORK + name: data for name, data in simulated.booked.contents().items()}
    _write_inputs(inputs, {"readings.csv": simulated.readings, "errors.csv": simulated.errors}, network)
    result = correct(inputs / "readings.csv", network=inputs / NETWORK / master.name, progress=progress)
    result.save(folder / "corrected")
    return result


def _demo_town(inputs: Path, results: Path, progress: Progress) -> tuple[Identification, pd.DataFrame]:
    """Write the town's files and their identification; give that and its score."""
    progress("Simulating a town", 0)
    town = simulate_town(DEMO, seed=0)
    records = pd.merge(town.records, place_homes(town.grid), on="meter", how="left")
    tables = {"readings.csv": town.readings, "meters.csv": records, "truth.csv": town.truth}
    _write_inputs(inputs, tables)
    result = identify(inputs / "readings.csv", inputs / "meters.csv", progress=progress)
    result.save(results)
    table = result.assignments
    recorded = table.assign(transformer=table.recorded_transformer, phase=table.recorded_phase)
    # A three-phase meter's record names no phase for each channel, so phases are compared on the other meters.
    truth = town.truth.assign(phase=town.truth.phase.where(town.truth.channel.fillna("") == "", ""))
    score = pd.DataFrame({"records": evaluate(recorded, truth).exact, "voltprint": evaluate(result, truth).exact})
    return result, score


def _demo_feeder(folder: Path, progress: Progress) -> tuple[Calibration, pd.DataFrame]:
    """Write ``input``, ``calibration`` and ``prediction`` in the folder; give the calibration and its errors."""
    progress("Simulating a feeder", 0)
    inputs, feeder = folder / "input", simulate_feeder(MV_DEMO, seed=0)
    tables = {
        "readings.csv": feeder.readings,
        "meters.csv": feeder.records,
        "lines.csv": feeder.lines,
        "transformers.csv": feeder.transformers,
        "holidays.csv": pd.DataFrame({"date": [day.isoformat() for day in feeder.holidays]}),
        "future.csv": feeder.future_readings,
        "truth.csv": feeder.truth.astype({"changed_at": "datetime64[us]"}),
    }
    _write_inputs(inputs, tables)
    readings, meters, holidays = (inputs / f"{name}.csv" for name in ("readings", "meters", "holidays"))
    result = calibrate(readings, meters, inputs, holidays=holidays, progress=progress)
    result.save(folder / "calibration")
    predict(result, inputs / "future.csv", progress=progress).save(folder / "prediction")

    table = result.parameters.merge(feeder.truth[["element", "parameter", "value"]])
    table = table[table.element.isin(feeder.transformers.transformer)].set_index("parameter")
    errors = table[["booked", "estimate"]].sub(table.value, axis=0).abs().set_axis(["books", "voltprint"], axis=1)
    score = {
        f"transformer {name[0].upper()}": errors.loc[name].div(table.value[name], axis=0).median()
        for name in ("r_ohm", "x_ohm")
    }
    return result, pd.DataFrame({**score, "wrong taps": (errors.loc["tap_percent"] > 0.1).mean()}).T


def _write_inputs(folder: Path, tables: dict[str, pd.DataFrame], others: dict[str, bytes] | None = None) -> None:
    files = {name: to_csv(table) for name, table in tables.items()}
    write_folder(folder, {**files, **(others or {})}, {"command": "demo"})
