"""Hold the old and the new model against the meters, on days that the new one was not fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from voltprint.correction.residuals import Observed
from voltprint.impedance.corrected import Channels, CorrectedModel
from voltprint.impedance.multiphase_flow import DEAD_V, Nodal
from voltprint.model.feeders import HIGHEST_LV_V
from voltprint.model.multiphase import Kind, Multiphase
from voltprint.model.network import Phasors
from voltprint.model.notes import Note, NoteCode
from voltprint.model.records import Installations
from voltprint.model.supply_tree import SupplyTree
from voltprint.numerics.arrays import Bools, Floats, Texts, mean_or_zero, median
from voltprint.numerics.common_mode import common_mode

MOST_TIMES = 48
"""How many of the held-back times both models are solved at."""
NO_WORSE = 1.02
"""One of the two errors may grow by this factor, as the meters' own errors can happen to favour the old model."""


@dataclass(frozen=True)
class HeldBack:
    """The readings that a model was not fitted to."""

    times: pd.DatetimeIndex
    observed: Observed

    @staticmethod
    def joined(parts: Sequence["HeldBack"]) -> "HeldBack":
        """All parts' channels, each once, at ``MOST_TIMES`` times that are spread evenly and include the peak."""
        times = parts[0].times.append([part.times for part in parts]).unique().sort_values()
        nearest = [part.times.get_indexer(times, "nearest") for part in parts]
        own = [part.observed.at(at) for part, at in zip(parts, nearest, strict=True)]
        channels = Channels(*(np.concatenate([getattr(one.channels, f.name) for one in own]) for f in fields(Channels)))
        once = np.flatnonzero(~pd.MultiIndex.from_arrays([channels.meter, channels.channel]).duplicated())
        voltage, power = np.vstack([one.voltage_v for one in own])[once], np.vstack([one.power_va for one in own])[once]
        channels, heard = channels.take(once), np.count_nonzero(~np.isnan(voltage), axis=0)
        usable = np.flatnonzero(2 * heard >= heard.max())
        peak = usable[np.nansum(power[channels.draws.any(axis=1)].real, axis=0)[usable].argmax()]
        chosen = np.union1d(usable[np.linspace(0, len(usable) - 1, MOST_TIMES - 1).astype(int)], [peak])
        return HeldBack(times[chosen], Observed(channels, voltage[:, chosen], power[:, chosen]))


@dataclass(frozen=True)
class Errors:
    """A model's mean absolute error at the customers' meters, in volts."""

    mean_v: float
    """It includes each meter's own constant error, which no model can take away."""
    varying_v: float
    """The same with each meter's constant part taken out."""
    by_channel_v: Floats
    """``mean_v`` for each channel, or NaN."""

    def beats(self, other: "Errors") -> bool:
        """Whether this is the better model."""
        if not np.isfinite(self.mean_v):
            return False
        ratios = np.array([self.mean_v / (other.mean_v + 1e-9), self.varying_v / (other.varying_v + 1e-9)])
        return bool(ratios.prod() < 1 and ratios.max() < NO_WORSE)


@dataclass(frozen=True)
class Proof:
    """How far the old and the new model are from the meters, on days that the new one was not fitted to."""

    tool: str
    """What both were solved in."""
    times: pd.DatetimeIndex
    meter: Texts
    """With ``channel``, the rows of ``Errors.by_channel_v``."""
    channel: Texts
    before: Errors
    after: Errors
    """With every sure change made, whether or not the result was kept."""
    changed: bool
    """Whether any change was sure."""

    @staticmethod
    def of(tool: str, held: HeldBack, before: Errors, after: Errors, changed: bool) -> "Proof":
        """From both models' errors on the same readings."""
        channels = held.observed.channels
        return Proof(tool, held.times, channels.meter, channels.channel, before, after, changed)

    @property
    def better(self) -> bool:
        """Whether the changes make the model better, and so were kept."""
        return self.changed and self.after.beats(self.before)

    @property
    def description(self) -> dict[str, str | float | bool | None]:
        """What ``run.json`` says of it."""
        errors = {
            f"{name}_{when}_v": round(value, 4) if np.isfinite(value) else None
            for when, own in (("before", self.before), ("after", self.after))
            for name, value in (("error", own.mean_v), ("varying_error", own.varying_v))
        }
        period = {"start": self.times[0].isoformat(), "end": self.times[-1].isoformat()}
        return {"tool": self.tool, **period, **errors, "better": self.better}

    def notes(self, name: str) -> list[Note]:
        """Why nothing was changed in the model of this name, if some changes seemed sure."""
        if self.better or not self.changed:
            return []
        text = (
            f"With the changes, {name} misses the meters by {self.after.mean_v:.2f} V on the days that were held back, "
            f"against {self.before.mean_v:.2f} V without them. That is not clearly better, so nothing was changed."
        )
        return [Note(text, NoteCode.WEAK_EVIDENCE)]


def corrected_model(
    model: Multiphase, frequency_hz: float, held: HeldBack, installations: Installations
) -> CorrectedModel:
    """The model as it is stored: loaded as at the held-back days' peak, and with each meter's gain."""
    nodal, observed = Nodal(model), held.observed
    power_va = observed.loads(SupplyTree(model))
    level, peak = supply_level(nodal, observed, power_va), int(power_va.real.sum(axis=0).argmax())
    modelled = observed.channels.volts(nodal, nodal.flow(power_va, level)[0])
    gain = np.nan_to_num(median(observed.voltage_v / np.maximum(modelled, DEAD_V), 1), nan=1)
    totals = np.add.reduceat(
        power_va[:, peak], np.cumsum([0, *(len(load.across) for load in model.loads.values())])[:-1]
    )
    loads = {
        name: replace(load, power_va=complex(own))
        for (name, load), own in zip(model.loads.items(), totals, strict=True)
    }
    at, usual_va = held.times[peak].isoformat(), power_va.mean(axis=1)
    return CorrectedModel(
        replace(model, loads=loads),
        frequency_hz,
        at,
        float(level[peak]),
        observed.channels,
        gain,
        usual_va,
        installations,
    )


def supply_level(nodal: Nodal, observed: Observed, power_va: Phasors) -> Floats:
    """The sources' voltage over the booked one at each time: as a source meter reads it, or else as all meters do."""
    channels, level = observed.channels, np.ones(power_va.shape[1])
    kinds = [nodal.model.elements[name].kind if name in nodal.model.elements else None for name in channels.holder]
    source = np.array([kind not in (None, Kind.TRANSFORMER) for kind in kinds], bool)
    for _ in range(2):
        ratio = observed.voltage_v / np.maximum(channels.volts(nodal, nodal.flow(power_va, level)[0]), DEAD_V)
        ratio[np.abs(ratio - 1) > 0.25] = np.nan
        by_all = common_mode(ratio)
        by_source = common_mode(ratio[source]) if source.any() else by_all
        level *= np.nan_to_num(np.where(np.isnan(by_source), by_all, by_source), nan=1)
    return level


def errors_of(model: Multiphase, solve: Callable[[Phasors, Floats], Floats], held: Observed) -> Errors:
    """Solve a model in its own tool under the measured loads, and compare it with the measured voltages.

    Args:
        model: The model.
        solve: As ``multiphase_power_flow`` for that model.
        held: The readings. A load with no supply in the model has all its voltage as its error.
    """
    nodal, channels, power_va = Nodal(model), held.channels, held.loads(SupplyTree(model))
    shares = channels.shares(model).T
    # The tool gives the voltage across a load's parts, and a meter may read between two of them.
    base_v, parts_v = channels.volts(nodal, nodal.idle_v[:, None]), shares @ np.abs(nodal.parts @ nodal.idle_v)[:, None]
    modelled = shares @ solve(power_va, supply_level(nodal, held, power_va)) * base_v / np.maximum(parts_v, DEAD_V)
    # A balanced power flow gives a load one voltage, which stands for the mean of its meter's phases.
    measured, computed = (pd.DataFrame(own).groupby(channels.holder) for own in (held.voltage_v, modelled))
    balanced = np.allclose(computed.transform("mean"), modelled, rtol=1e-7, equal_nan=True)
    measured_v = measured.transform("mean").to_numpy() + 0 * held.voltage_v if balanced else held.voltage_v
    low = median(held.voltage_v, 1) < HIGHEST_LV_V
    customers = channels.draws.any(axis=1)
    judged: Bools = np.asarray(customers & low if np.any(customers & low) else customers)
    error = np.where(judged[:, None], modelled - measured_v, np.nan)
    if np.isnan(error).all():
        return Errors(np.inf, np.inf, error[:, 0])
    varying = error - mean_or_zero(error, 1)[:, None]
    by_channel = np.where(np.isnan(error).all(axis=1), np.nan, mean_or_zero(np.abs(error), 1))
    return Errors(float(np.nanmean(np.abs(error))), float(np.nanmean(np.abs(varying))), by_channel)
