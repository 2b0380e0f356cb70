"""Simulate an MV feeder's weather, loads, power flow and meters."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from power_grid_model import CalculationMethod, ComponentType, LoadGenType
from power_grid_model.errors import PowerGridError  # type: ignore[attr-defined]
from scipy.signal import lfilter

from voltprint.model.books import to_feeder
from voltprint.model.network import PARAMETERS, Feeder, Measurements
from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts
from voltprint.simulate.circuit import assemble
from voltprint.simulate.draws import MINUTES_PER_DAY, streams, wander
from voltprint.simulate.feeder_plant import FeederSpec, Plant, draw_books, draw_plant, draw_taps
from voltprint.simulate.grid import MV_LINE_V
from voltprint.simulate.meters import gains, gaps, rounded
from voltprint.simulate.supply import substation_tap_pu

HOLIDAYS = ((1, 1), (1, 2), (3, 17), (5, 1), (5, 2), (6, 24), (8, 15), (10, 3), (11, 1), (12, 25), (12, 26))
SOURCE_SET_POINT_PU = 1.03
SOURCE_TAP_STEPS_PER_DAY = 2


BATCH_TIMES = 100
SHORT_CIRCUIT_VA = 1e13  # Stiff enough to hold the source's voltage to a few millivolts.
TOLERANCE_PU = 1e-9


SPIKE_SIZE = (0.05, 0.3)


_DEFAULT_SPEC = FeederSpec()


@dataclass(frozen=True, eq=False)
class SimulatedFeeder:
    """What a utility would hold on a simulated MV feeder, and the answers: first as tables, and then as arrays.

    A true R is the constant value that yields the record's losses, and a true tap is the one at the record's end. The
    books give a transformer's R at 75 °C, so the true R of a cooler unit is lower even without scatter.
    """

    readings: pd.DataFrame
    """`timestamp` (the interval's end), `meter`, `voltage` (line to line), `p_kw` and `q_kvar` (three-phase totals)."""
    records: pd.DataFrame
    """`meter`, `role` (source, head or primary) and `transformer`."""
    lines: pd.DataFrame
    """The books, with the columns of `lines.csv`."""
    transformers: pd.DataFrame
    """The books, with the columns of `transformers.csv`."""
    future_readings: pd.DataFrame
    """The days after the record: the source's readings and the heads' power, with noise but no faults."""
    holidays: list[date]
    """The holidays of every year that the readings touch."""
    truth: pd.DataFrame
    """`element`, `parameter`, `value`, `booked`, `gross_error`, and `changed_at`: a new tap's first timestamp."""

    feeder: Feeder
    """The books as arrays."""
    measurements: Measurements
    """`readings` as arrays."""
    future: Measurements
    """`future_readings` as arrays."""
    true_impedance: Floats
    """R and X in Ω, and G and B in S, for each branch in the order of `feeder.name`."""
    true_tap_percent: Floats
    """Each transformer's tap at the end of the record."""
    true_future_v: Floats
    """What each meter would read on the future days with its gain error but no noise; NaN where there is no meter."""


@dataclass(frozen=True, eq=False)
class FeederFlow:
    """Exact values wherever a meter could be, with the rows of `Measurements`, and each branch's current."""

    voltage_v: Floats
    """A head's is seen from the HV side."""
    power_va: Floats
    current_a: Floats
    """Branches by times; 0 for a line of zero impedance."""


class Thermal(NamedTuple):
    """How a kind of branch heats up."""

    booked_c: float  # the temperature at which the books give its resistance
    idle_rise_c: float  # above the air, with no load
    load_rise_c: float  # further, at full load
    metal_c: float  # how far below 0 °C its metal's resistance extrapolates to nothing
    lag_minutes: float


LINE = Thermal(20.0, 0.0, 40.0, 228.0, 20.0)
TRANSFORMER = Thermal(75.0, 10.0, 55.0, 235.0, 150.0)


def simulate_feeder(spec: FeederSpec = _DEFAULT_SPEC, seed: int = 0) -> SimulatedFeeder:
    """Simulate a balanced 10 kV feeder whose true impedances and taps differ from its books.

    The same spec and seed give the same feeder. Each part has its own random stream, so a change to the meters' errors
    leaves the network and its load alone.

    Args:
        spec: The kind of feeder.
        seed: A whole number, 0 or more.

    Raises:
        InputError: If the feeder cannot carry its load.
    """
    for_books, for_plant, for_rollout, for_taps, for_conditions, for_meters = streams(seed, 6)
    record, future = slice(spec.intervals), slice(spec.intervals, None)

    lines, transformers = draw_books(spec, for_books)
    feeder = to_feeder(lines, transformers)
    plant = draw_plant(spec, lines, transformers, for_plant)
    metered = for_rollout.permutation(spec.transformers) >= spec.unmetered
    tap_percent = draw_taps(spec, feeder, metered, for_taps)

    ambient_c = draw_ambient_c(spec, for_conditions)
    load_va = draw_load_va(spec, feeder.kva, ambient_c, for_conditions)
    r_ohm = resistance_ohm(spec, feeder, plant, load_va, ambient_c)
    flow = solve_feeder(feeder, plant.impedance, r_ohm, draw_source_v(spec, for_conditions), load_va)
    impedance = np.vstack([_loss_equivalent_ohm(r_ohm[:, record], flow.current_a[:, record]), plant.impedance[1:]])

    clean = _read_without_noise(spec, feeder, _name_meters(spec, feeder, metered), flow, tap_percent, for_meters)
    noisy = _add_noise(spec, clean, for_meters)
    measurements, inputs = _add_faults(spec, noisy.at(record), for_meters), _keep_inputs(feeder, noisy.at(future))
    return SimulatedFeeder(
        readings=_readings_table(measurements),
        records=_records_table(feeder, clean.meter),
        lines=lines,
        transformers=transformers,
        future_readings=_readings_table(inputs),
        holidays=_list_holidays(spec.times),
        truth=_truth_table(feeder, impedance, plant.gross_error, tap_percent[:, record], measurements.times),
        feeder=feeder,
        measurements=measurements,
        future=inputs,
        true_impedance=impedance,
        true_tap_percent=tap_percent[:, spec.intervals - 1],
        true_future_v=clean.voltage_v[:, future],
    )


def draw_ambient_c(spec: FeederSpec, rng: np.random.Generator) -> Floats:
    """Air temperature: the season, the time of day, and spells of weather that last a few days."""
    times = spec.times
    season = -np.cos(2 * np.pi * (times.day_of_year.to_numpy() + _hour(times) / 24 - 20) / 365.25)
    day = np.cos(2 * np.pi * (_hour(times) - 15) / 24)
    return 14 + 12 * season + 4 * day + 3.5 * _wander(spec, rng, 1, 3 * MINUTES_PER_DAY)[0]


def _hour(times: pd.DatetimeIndex) -> Floats:
    return (times.hour + times.minute / 60).to_numpy()


def _wander(spec: FeederSpec, rng: np.random.Generator, count: int, memory_minutes: float) -> Floats:
    return wander(rng, len(spec.times), count, memory_minutes, spec.interval_minutes).T


def draw_load_va(spec: FeederSpec, kva: Floats, ambient_c: Floats, rng: np.random.Generator) -> Floats:
    """Each transformer's load in W and var, of shape (2, transformers, times).

    Each has its own mix of homes and businesses, its own fluctuations, and a power factor that wanders. The load
    follows weekends and holidays, and rises when `ambient_c` is below 12 °C or above 22 °C. Its size follows the
    rating, `kva`.
    """
    times, count = spec.times, len(kva)
    day_off = (times.day_of_week >= 5) | times.normalize().isin(pd.to_datetime(_list_holidays(times)))
    hour = _hour(times) + rng.normal(0, 0.6, (count, 1))
    homes = (
        0.3
        + 0.3 * _bump(hour - 1.5 * day_off, 7.5, 1.3)
        + (0.15 + 0.08 * day_off) * _bump(hour, 13, 3)
        + 0.7 * _bump(hour, 19.5, 2.2)
    )
    businesses = 0.25 + np.where(day_off, 0.05, 0.65) * (_bump(hour, 10, 2) + _bump(hour, 15, 2.2))
    business_share = rng.beta(0.6, 0.9, (count, 1))
    heating_and_cooling = 1 + 0.012 * np.maximum(12 - ambient_c, 0) + 0.02 * np.maximum(ambient_c - 22, 0)

    restlessness = 0.1 * (250 / kva[:, None]) ** 0.25  # Fewer customers average out less.
    own = np.exp(restlessness * _wander(spec, rng, count, 30) + 0.08 * _wander(spec, rng, count, 720))
    peak_w = 1000 * kva[:, None] * rng.uniform(0.4, 0.7, (count, 1))
    p_w = peak_w * (homes + business_share * (businesses - homes)) * heating_and_cooling * own
    var_per_w = rng.uniform(0.25, 0.4, (count, 1)) + 0.15 * business_share + 0.06 * _wander(spec, rng, count, 180)
    return np.stack([p_w, p_w * var_per_w])


def _list_holidays(times: pd.DatetimeIndex) -> list[date]:
    """The holidays of every year that `times` touches."""
    return [date(year, month, day) for year in times.year.unique() for month, day in HOLIDAYS]


def _bump(hour: Floats, peak_hour: float, spread_hours: float) -> Floats:
    return np.exp(-0.5 * (((hour - peak_hour + 12) % 24 - 12) / spread_hours) ** 2)


def resistance_ohm(spec: FeederSpec, feeder: Feeder, plant: Plant, load_va: Floats, ambient_c: Floats) -> Floats:
    """Each branch's resistance at its temperature θ, as branches by times.

        R = R_booked (metal_c + θ) / (metal_c + booked_c)
        θ = ambient_c + idle_rise_c + load_rise_c · lagged (S / S_rated)²

    The constants are those of `Thermal`, and the lag is of first order. A line's S_rated is the sum of the ratings that
    it feeds. `load_va` is as `draw_load_va` gives it, and `ambient_c` is the air's temperature at each time.
    """
    r_ohm = np.repeat(plant.impedance[0][:, None], len(ambient_c), axis=1)
    if not spec.thermal:
        return r_ohm
    feeds = feeder.path[feeder.lines :].T
    heating = np.sum((feeds @ load_va) ** 2, axis=0) / (1000 * feeds @ plant.kva)[:, None] ** 2
    for rows, kind in ((slice(feeder.lines), LINE), (slice(feeder.lines, None), TRANSFORMER)):
        booked_c, idle_rise_c, load_rise_c, metal_c, lag_minutes = kind
        kept = np.exp(-spec.interval_minutes / lag_minutes)
        lagged, _ = lfilter([1 - kept], [1, -kept], heating[rows], zi=kept * heating[rows, :1])
        r_ohm[rows] *= (metal_c + ambient_c + idle_rise_c + load_rise_c * lagged) / (metal_c + booked_c)
    return r_ohm


def solve_feeder(feeder: Feeder, impedance: Floats, r_ohm: Floats, source_v: Floats, load_va: Floats) -> FeederFlow:
    """Solve power-grid-model's balanced power flow once for each time.

    Impedances are seen from the HV side, and a transformer's shunt is on its HV terminals. The solver's batch updates
    cannot change an impedance, so a batch here is one model that holds a separate copy of the feeder for each time.

    Args:
        feeder: Gives the branches' connections.
        impedance: R and X in Ω, and G and B in S, by branches. Its R only tells which branches have no impedance.
        r_ohm: The resistances, as branches by times.
        source_v: The source's line-to-line voltage at each time.
        load_va: W and var, of shape (2, transformers, times).
    """
    batches = (slice(start, start + BATCH_TIMES) for start in range(0, len(source_v), BATCH_TIMES))
    parts = [_solve_batch(feeder, impedance, r_ohm[:, at], source_v[at], load_va[..., at]) for at in batches]
    return FeederFlow(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))


def _solve_batch(
    feeder: Feeder, impedance: Floats, r_ohm: Floats, source_v: Floats, load_va: Floats
) -> tuple[Floats, Floats, Floats]:
    times, units = len(source_v), len(feeder.kva)
    real = np.any(impedance[:2] != 0, axis=0)
    node = np.append(np.cumsum(real), 0)  # Each branch's far end, then the source, which is where parent -1 points.
    for branch in np.flatnonzero(~real):
        node[branch] = node[feeder.parent[branch]]
    near, far, nodes = node[feeder.parent], node[:-1], real.sum() + 1
    hv_node, lv_node = near[feeder.lines :], far[feeder.lines :]

    def copies(numbers: Ints | int) -> Ints:
        return (nodes * np.arange(times)[:, None] + numbers).ravel()

    g_siemens, b_siemens = np.tile(impedance[2:, feeder.lines :], times)
    components = {
        ComponentType.node: {"u_rated": np.full(nodes * times, MV_LINE_V)},
        ComponentType.line: {
            "from_node": copies(near[real]),
            "to_node": copies(far[real]),
            "r1": r_ohm[real].T.ravel(),
            "x1": np.tile(impedance[1, real], times),
            **dict.fromkeys(["from_status", "to_status"], 1),
            **dict.fromkeys(["c1", "tan1"], 0.0),
        },
        ComponentType.shunt: {"node": copies(hv_node), "status": 1, "g1": g_siemens, "b1": -b_siemens},
        ComponentType.source: {"node": copies(0), "status": 1, "u_ref": source_v / MV_LINE_V, "sk": SHORT_CIRCUIT_VA},
        ComponentType.sym_load: {
            "node": copies(lv_node),
            "status": 1,
            "type": LoadGenType.const_power,
            "p_specified": load_va[0].T.ravel(),
            "q_specified": load_va[1].T.ravel(),
        },
    }
    result = _calculate(components)

    def read(component: ComponentType, *names: str) -> Floats:
        return np.stack([result[component][name].reshape(times, -1).T for name in names])

    voltage_v = read(ComponentType.node, "u")[0, np.r_[0, lv_node, hv_node]]
    primary_va = read(ComponentType.line, "p_from", "q_from")[:, -units:] + read(ComponentType.shunt, "p", "q")
    current_a = np.zeros(r_ohm.shape)
    current_a[real] = read(ComponentType.line, "i_from")[0]
    return voltage_v, np.concatenate([read(ComponentType.source, "p", "q"), load_va, primary_va], axis=1), current_a


def _calculate(components: dict[ComponentType, Any]) -> Any:
    try:
        return assemble(components).calculate_power_flow(
            calculation_method=CalculationMethod.iterative_current,
            error_tolerance=TOLERANCE_PU,
            max_iterations=100,
            output_component_types={
                ComponentType.node: ["u"],
                ComponentType.line: ["p_from", "q_from", "i_from"],
                ComponentType.shunt: ["p", "q"],
                ComponentType.source: ["p", "q"],
            },
        )
    except PowerGridError as error:
        raise InputError(
            "The simulated feeder cannot carry its load: lower the scatter of its impedances", ErrorCode.NO_SOLUTION
        ) from error


def draw_source_v(spec: FeederSpec, rng: np.random.Generator) -> Floats:
    """The source's line-to-line voltage at each time. It wanders, and steps with the substation's tap."""
    wander_pu = 0.003 * _wander(spec, rng, 1, 40)[0] + 0.003 * _wander(spec, rng, 1, 600)[0]
    step_chance = SOURCE_TAP_STEPS_PER_DAY * spec.interval_minutes / MINUTES_PER_DAY
    return MV_LINE_V * (SOURCE_SET_POINT_PU + wander_pu + substation_tap_pu(rng, len(wander_pu), step_chance))


def _loss_equivalent_ohm(r_ohm: Floats, current_a: Floats) -> Floats:
    weight = np.where(current_a.any(axis=1, keepdims=True), current_a**2, 1)
    return np.average(r_ohm, axis=1, weights=weight)


def _read_without_noise(
    spec: FeederSpec, feeder: Feeder, meter: Texts, flow: FeederFlow, tap_percent: Floats, rng: np.random.Generator
) -> Measurements:
    """What each meter would read with its gain errors alone: one for voltage, and one for both P and Q.

    A positive tap adds HV turns, and so lowers the head's voltage.
    """
    installed = np.where(meter != "", 1.0, np.nan)[:, None]
    voltage_v = flow.voltage_v * installed * gains(rng, installed.shape, spec.voltage_gain_error_percent)
    voltage_v[feeder.heads] *= (feeder.lv_v / feeder.hv_v)[:, None] / (1 + tap_percent / 100)
    power_va = flow.power_va * installed * gains(rng, installed.shape, spec.power_gain_error_percent)
    return Measurements(spec.times, meter, voltage_v, power_va)


def _name_meters(spec: FeederSpec, feeder: Feeder, metered: Bools) -> Texts:
    """The id for each row of `Measurements`, blank where no meter is installed."""
    names = [
        "feeder-source",
        *(f"{unit}-{role}" for role in ("head", "primary") for unit in feeder.name[feeder.lines :]),
    ]
    return np.where(np.r_[spec.source_meter, metered, metered & spec.primary_meters], names, "").astype(object)


def _add_noise(spec: FeederSpec, clean: Measurements, rng: np.random.Generator) -> Measurements:
    """Noise in proportion to each reading, then rounding."""
    voltage_v = clean.voltage_v * gains(rng, clean.voltage_v.shape, spec.voltage_noise_percent)
    power_va = clean.power_va * gains(rng, clean.power_va.shape, spec.power_noise_percent)
    return replace(
        clean, voltage_v=rounded(voltage_v, spec.resolution_v), power_va=rounded(power_va, 1000 * spec.resolution_kw)
    )


def _add_faults(spec: FeederSpec, read: Measurements, rng: np.random.Generator) -> Measurements:
    """Spikes in the voltage, readings that are all zeros, and gaps."""
    meters, intervals = shape = read.voltage_v.shape
    spike = (rng.random(shape) < spec.spike_share) * rng.choice([-1, 1], shape) * rng.uniform(*SPIKE_SIZE, shape)
    zero = rng.random(shape) < spec.zero_share
    kept = np.where(gaps(rng, intervals, meters, spec.gap_share).T, np.nan, ~zero)
    voltage_v = rounded(read.voltage_v * (1 + spike), spec.resolution_v)
    return replace(read, voltage_v=voltage_v * kept, power_va=read.power_va * kept)


def _keep_inputs(feeder: Feeder, read: Measurements) -> Measurements:
    """What a prediction is given: the source's readings and the heads' power."""
    voltage_v, power_va = read.voltage_v.copy(), read.power_va.copy()
    voltage_v[1:] = np.nan
    power_va[:, feeder.primaries] = np.nan
    return replace(read, voltage_v=voltage_v, power_va=power_va)


def _readings_table(read: Measurements) -> pd.DataFrame:
    """One row for each reading, by meter and time."""
    row, time = np.nonzero(np.isfinite(read.power_va[0]))
    p_kw, q_kvar = read.power_va[:, row, time] / 1000
    return pd.DataFrame(
        {
            "timestamp": read.times[time],
            "meter": pd.Categorical(read.meter)[row].remove_unused_categories(),
            "voltage": read.voltage_v[row, time],
            "p_kw": p_kw,
            "q_kvar": q_kvar,
        }
    )


def _records_table(feeder: Feeder, meter: Texts) -> pd.DataFrame:
    """One row for each installed meter."""
    units = list(feeder.name[feeder.lines :])
    role = ["source"] + ["head"] * len(units) + ["primary"] * len(units)
    records = pd.DataFrame({"meter": meter, "role": role, "transformer": ["", *units, *units]})
    return records[meter != ""].reset_index(drop=True)


def _truth_table(
    feeder: Feeder, impedance: Floats, gross_error: Bools, tap_percent: Floats, times: pd.DatetimeIndex
) -> pd.DataFrame:
    """One row for each parameter. `tap_percent` is transformers by `times`."""
    parameter, branch = np.indices(impedance.shape).reshape(2, -1)
    is_transformer = branch >= feeder.lines
    impedances = pd.DataFrame(
        {
            "element": feeder.name[branch],
            "parameter": np.array(PARAMETERS)[parameter],
            "value": impedance.ravel(),
            "booked": feeder.booked.ravel(),
            "gross_error": gross_error[branch] & (is_transformer | (parameter == 0)),
        }
    )
    moved = tap_percent != tap_percent[:, :1]
    taps = pd.DataFrame(
        {
            "element": feeder.name[feeder.lines :],
            "parameter": "tap_percent",
            "value": tap_percent[:, -1],
            "booked": feeder.tap_percent,
            "gross_error": False,
            "changed_at": times[moved.argmax(axis=1)].where(moved.any(axis=1)),
        }
    )
    return pd.concat([impedances[is_transformer | (parameter < 2)], taps], ignore_index=True)
