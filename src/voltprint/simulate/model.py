"""Simulate meters on a utility's own model. Its own tool solves it, so there is no physics here."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Protocol, Self, cast

import numpy as np
import pandas as pd

from voltprint.model.multiphase import Edit, Load, Multiphase, plain_name
from voltprint.model.network import Phasors
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.numerics.arrays import Floats, Ints
from voltprint.simulate.demand import draw_demand
from voltprint.simulate.draws import STEPS_PER_DAY, pick_share, streams, wander
from voltprint.simulate.grid import Grid
from voltprint.simulate.meters import read_meters
from voltprint.simulate.model_errors import Planted, plant_errors
from voltprint.simulate.model_spec import ModelSpec
from voltprint.simulate.model_tracing import Tracing
from voltprint.simulate.power_flow import Flow
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.supply import substation_tap_pu

HOME_KW = 0.7
"""About what one simulated home draws on average. A larger load is the sum of several, and so is smoother."""
MOST_HOMES = 6
MOST_FAILED_SHARE = 0.05
_DEFAULT_SPEC = ModelSpec()


class Solvable(Protocol):
    """The part of ``io.network.user_model.UserModel`` that a simulation needs."""

    @property
    def name(self) -> str: ...

    @property
    def multiphase(self) -> Multiphase: ...

    def wording(self, edit: Edit) -> tuple[str, str | float, str | float]: ...

    def with_edits(self, edits: Sequence[Edit]) -> Self: ...

    def contents(self) -> dict[str, bytes]: ...

    def solve(self, power_va: Phasors, level: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class SimulatedModel:
    """What a utility would hold on a model's network, and the answers. Ids are the model's, without their class.

    Attributes:
        readings: `timestamp` (the interval's end), `meter`, `channel`, `voltage`, and `p_kw` and `q_kvar` if they are
            reported. Each load has one meter, with a channel for each phase or pair that it draws from.
        records: `meter`, `load`, `transformer`, `phase`, `x` and `y`, as `booked` has them. A meter with several
            channels has no phase.
        truth: `meter`, `channel`, `load`, `transformer` and `phase`, as `model` has them.
        model: The model that was given, which is the truth.
        booked: The same with the planted errors.
        errors: A row for each edit that made `booked`: its error's `kind` and `subject`, then `element`, `property`,
            and the `true` and `booked` values in the tool's terms.
        edits: Those edits, in order.
        notes: What was skipped in reading the model, and the loads that nothing supplies.
    """

    readings: pd.DataFrame
    records: pd.DataFrame
    truth: pd.DataFrame
    model: Solvable
    booked: Solvable
    errors: pd.DataFrame
    edits: list[Edit]
    notes: list[Note]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `readings.csv`, `meters.csv`, the booked `network/` and `truth/` into a new or empty folder.

        Returns:
            The booked model's first file, which is the master of an OpenDSS model.
        """
        folder = Path(folder)
        if folder.is_file() or (folder.exists() and any(folder.iterdir())):
            raise InputError(f"{folder}: is not an empty folder", ErrorCode.WOULD_OVERWRITE)
        files = {f"network/{name}": data for name, data in self.booked.contents().items()}
        files |= {f"truth/network/{name}": data for name, data in self.model.contents().items()}
        tables = {
            "readings": self.readings,
            "meters": self.records,
            "truth/truth": self.truth,
            "truth/errors": self.errors,
        }
        files |= {f"{name}.csv": table.to_csv(index=False).encode() for name, table in tables.items()}
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder / next(iter(files))


def simulate_model(
    path: str | os.PathLike[str] | Solvable, spec: ModelSpec = _DEFAULT_SPEC, seed: int = 0
) -> SimulatedModel:
    """Simulate a meter on each load of a model, and plant errors in a copy. The same arguments give the same result.

    The model is solved every five minutes in its own tool, with its controls acting. The errors have their own random
    stream, so they leave the readings as they were.

    Args:
        path: An OpenDSS master file, or any model that has been read already.
        spec: The load, the meters and the errors.
        seed: A whole number, 0 or more.
    """
    for_errors, for_demand, for_supply, for_roster, for_meters = streams(seed, 5)
    notes: list[Note] = []
    model = _read(Path(path), notes) if isinstance(path, str | os.PathLike) else path
    town, points = spec.as_town(), _points(model.multiphase)
    if not points.live.any():
        raise InputError(f"{model.name}: has no load that a source supplies", ErrorCode.BAD_NETWORK)
    if dead := list(points.load[~points.live].unique()):
        notes.append(Note(f"No source supplies {counted(len(dead), 'load')}: {examples(dead)}.", NoteCode.LEFT_OUT))
    planted = plant_errors(model.multiphase, spec, for_errors)
    edits = [edit for error in planted for edit in error.edits]
    booked = model.with_edits(edits)

    kva = _demand_kva(town, points.booked_kw.to_numpy(), spec.load_factor, for_demand)
    level = 1 + spec.source_wander_percent / 100 * wander(for_supply, town.steps, 1, 60)[:, 0]
    taps = substation_tap_pu(for_supply, town.steps, spec.tap_steps_per_day / STEPS_PER_DAY)
    level += taps - taps.mean()
    volts = model.solve(1e3 * kva.T, level).T
    if (failed := np.isnan(volts).all(axis=1).mean()) > MOST_FAILED_SHARE:
        message = f"{model.name}: does not converge at {failed:.0%} of the times; lower ModelSpec.load_factor"
        raise InputError(message, ErrorCode.NO_SOLUTION)

    meters = points.meter[points.live].unique()
    reporting = meters[pick_share(for_roster, len(meters), max(spec.reporting_share, 1 / len(meters)))]
    kept = (points.live & points.meter.isin(reporting)).to_numpy()
    readings = read_meters(town, Flow(points, volts, kva.real, kva.imag).at(kept), for_meters)
    return SimulatedModel(
        readings.dropna(subset="voltage", ignore_index=True),
        _records(_points(booked.multiphase)[kept]),
        points.loc[kept, ["meter", "channel", "load", "transformer", "phase"]].reset_index(drop=True),
        model,
        booked,
        _errors(model, planted),
        edits,
        notes,
    )


def _read(path: Path, notes: list[Note]) -> Solvable:
    # The one import from a layer above, which pyproject.toml allows so that a path is enough.
    from voltprint.io.network.opendss_model import read_opendss

    return read_opendss(path, notes)


def _points(model: Multiphase) -> pd.DataFrame:
    """A row for each part of each load, in the order that ``solve`` takes them."""
    tracing, uses = Tracing(model), Counter(plain_name(name).lower() for name in model.loads)
    rows = []
    for load in model.loads.values():
        meter = plain_name(load.name) if uses[plain_name(load.name).lower()] == 1 else load.name
        place, booked_kw = tracing.place(load.terminal.bus) or (np.nan, np.nan), load.power_va.real / 1e3
        for channel, part in zip(_channels(load), tracing.supplied(load), strict=True):
            fed = (plain_name(part.transformer), part.phase) if part else ("", "")
            rows.append((meter, channel, meter, *fed, *place, booked_kw / len(load.across), part is not None))
    columns = ["meter", "channel", "load", "transformer", "phase", "x", "y", "booked_kw", "live"]
    return pd.DataFrame(rows, columns=columns)


def _channels(load: Load) -> list[str]:
    if len(load.across) == 1:
        return [""]
    to_neutral = len({second for _, second in load.across}) == 1
    return [f"L{first + 1}" + ("" if to_neutral else f"-L{second + 1}") for first, second in load.across]


def _records(points: pd.DataFrame) -> pd.DataFrame:
    phases = points.phase.where(points.channel == "", "")
    records = points.assign(phase=phases).drop_duplicates("meter", ignore_index=True)
    return records[["meter", "load", "transformer", "phase", "x", "y"]].dropna(axis="columns", how="all")


def _errors(model: Solvable, planted: list[Planted]) -> pd.DataFrame:
    rows = [
        (error.kind, error.subject, edit.element, *model.wording(edit)) for error in planted for edit in error.edits
    ]
    return pd.DataFrame(rows, columns=["kind", "subject", "element", "property", "true", "booked"])


def _demand_kva(town: TownSpec, booked_kw: Floats, load_factor: float, rng: np.random.Generator) -> Phasors:
    """As steps by parts. A load is the sum of some homes, and a generator is a PV system."""
    kva, loads, generators = np.zeros((town.steps, len(booked_kw)), complex), booked_kw > 0, booked_kw < 0
    for_loads, for_generators = rng.spawn(2)
    if loads.any():
        mean_kw = load_factor * booked_kw[loads]
        drawn = _sums(town, np.clip(np.round(mean_kw / HOME_KW), 1, MOST_HOMES).astype(int), for_loads)
        kva[:, loads] = drawn * mean_kw / drawn.real.mean(axis=0)
    if generators.any():
        drawn = _sums(replace(town, demand_scale=0, pv_share=1), np.ones(generators.sum(), int), for_generators)
        kva[:, generators] = drawn * booked_kw[generators] / np.minimum(drawn.real.min(axis=0), -1e-3)
    return kva


def _sums(town: TownSpec, homes: Ints, rng: np.random.Generator) -> Phasors:
    """The power of each group of so many single-phase homes, in kVA."""
    channels = pd.DataFrame({"meter": range(homes.sum()), "transformer": ""})
    demand = draw_demand(town, cast(Grid, SimpleNamespace(channels=channels)), rng)  # it uses no more of a grid
    first = np.cumsum(homes) - homes
    return np.add.reduceat(demand.p_kw, first, axis=1) + 1j * np.add.reduceat(demand.q_kvar, first, axis=1)
