"""Simulate an MV network from its spec, and gather what a utility would hold on it, with the answers."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from voltprint.model.books import to_feeder
from voltprint.model.network import PARAMETERS, Feeder, Measurements, Network, elements
from voltprint.numerics.arrays import Floats, Ints, Texts
from voltprint.simulate.draws import pick_share, streams
from voltprint.simulate.feeder_books import Misbooked, fault_table, misbook
from voltprint.simulate.feeder_flow import Equivalent, Flow, solve
from voltprint.simulate.feeder_layout import (
    DESIGN_LOADING,
    Layout,
    add_plant,
    choose,
    draw_feeders,
)
from voltprint.simulate.feeder_load import (
    list_holidays,
)
from voltprint.simulate.feeder_meters import (
    add_faults,
    add_noise,
    keep_inputs,
    meter_places,
    read_without_noise,
    readings_table,
)
from voltprint.simulate.feeder_operation import draw_circuit, regulate
from voltprint.simulate.feeder_plant import (
    branch_values,
    draw_plant,
    draw_taps,
    line_order,
    with_values,
)
from voltprint.simulate.feeder_spec import FeederSpec

_DEFAULT_SPEC = FeederSpec()


@dataclass(frozen=True, eq=False)
class SimulatedFeeder:
    """What a utility would hold on a simulated MV network, and the answers: first as tables, and then as arrays.

    A true R is the constant value that yields the record's losses, and a true tap is the one at the record's end. A
    transformer's true values are as seen from HV at that tap. The books give its R at 75 °C, so the true R of a cooler
    unit is lower even without scatter.
    """

    readings: pd.DataFrame
    """`timestamp` (the interval's end), `meter`, `voltage` (line to line), `p_kw` and `q_kvar` (three-phase totals)."""
    records: pd.DataFrame
    """`meter`, `role` and `transformer`, and `bus` where there are several feeders or metered MV customers."""
    lines: pd.DataFrame
    """The books, with the columns of `lines.csv`."""
    transformers: pd.DataFrame
    """The books, with the columns of `transformers.csv`."""
    capacitors: pd.DataFrame
    """The books, with the columns of `capacitors.csv`."""
    network: Network
    """All the books, for `calibrate`. Beyond the three tables, it has the MV customers and generators as loads."""
    future_readings: pd.DataFrame
    """The days after the record, with noise but no faults: the sources' readings, and heads' and customers' power."""
    holidays: list[date]
    """The holidays of every year that the readings touch."""
    truth: pd.DataFrame
    """`element`, `parameter`, `value`, `booked`, `gross_error`, and `changed_at`: when an off-load tap was moved.

    `booked` is NaN for an element that is not in the books.
    """
    faults: pd.DataFrame
    """`kind`, `element`, `booked` and `true`, as text.

    | `kind` | `element` | `booked` and `true` |
    |---|---|---|
    | `wrong_bus`, `wrong_feeder` | The transformer | Its bus. `elsewhere` is on a feeder that is not in the books |
    | `swapped_heads` | The meter | Its transformer |
    | `moved_open_point` | The tie | The line that is open |
    | `unit_slip` | The line | The factor on its R and X |
    """
    true_network: Network
    """The plant that is really there, with the voltages, taps, steps and loads of the record's last interval."""
    true_positions: pd.DataFrame
    """By timestamp, future included: each transformer's and regulator's tap in percent, and each bank's steps on."""

    branches: Texts
    """The real lines, and then the transformers and regulators. On one radial feeder this is `feeder.name`."""
    measurements: Measurements
    """`readings` as arrays. The rows are the source meters, the heads, the primary meters and the MV customers."""
    future: Measurements
    """`future_readings` as arrays."""
    true_impedance: Floats
    """R and X in Ω, and G and B in S, for each of the `branches`."""
    true_tap_percent: Floats
    """Each transformer's and then each regulator's tap at the end of the record."""
    true_future_v: Floats
    """What each meter would read on the future days with its gain error but no noise; NaN where there is no meter."""

    @cached_property
    def feeder(self) -> Feeder:
        """The books as arrays, if they are those of one radial feeder."""
        return to_feeder(self.lines, self.transformers)


def simulate_feeder(spec: FeederSpec = _DEFAULT_SPEC, seed: int = 0) -> SimulatedFeeder:
    """Simulate a balanced 10 kV network whose true impedances and taps differ from its books.

    The same spec and seed give the same network. Each part has its own random stream, so a change to the meters' errors
    leaves the network and its load alone, and further plant leaves the feeders alone.

    Args:
        spec: The kind of network.
        seed: A whole number, 0 or more.

    Raises:
        InputError: If the network cannot carry its load, or has no room for the plant and faults asked for.
    """
    for_books, for_plant, for_rollout, for_taps, for_conditions, for_meters, *further = streams(seed, 11)
    for_further, for_further_plant, for_further_rollout, for_faults, for_further_conditions = further
    record, future, last = slice(spec.intervals), slice(spec.intervals, None), spec.intervals - 1

    radial = draw_feeders(spec, for_books)
    metered = for_rollout.permutation(spec.transformers) >= spec.unmetered
    on_load = np.zeros(spec.transformers, bool)
    on_load[choose(for_further_rollout, metered, spec.on_load_tap_changers, "on_load_tap_changers")] = True
    misbooked = misbook(spec, add_plant(spec, radial, on_load, for_further), metered, on_load, for_faults)
    real, books = misbooked.real, misbooked.books
    plant = draw_plant(spec, radial, real, for_plant, for_further_plant)
    network, lines = plant.network, len(real.lines)

    off_load_percent = draw_taps(spec, metered & ~on_load, for_taps) * ~on_load[:, None]
    circuit, steps_on = draw_circuit(spec, real, network, off_load_percent, for_conditions, for_further_conditions)
    circuit, flow = regulate(spec, circuit, on_load)
    tap_percent, neutral = circuit.tap_percent[lines:], circuit.values.copy()
    neutral[0] = _loss_equivalent_ohm(circuit.r_ohm[:, record], flow.current_a[:, record])
    impedance = neutral * (1 + circuit.tap_percent[:, last] / 100) ** np.array([[2], [2], [-2], [-2]])

    unmetered = pick_share(for_further_rollout, len(real.customers), spec.unmetered_mv_share)
    places = meter_places(spec, real, metered, real.customers.index.isin(books.customers.index) & ~unmetered)
    clean = read_without_noise(spec, places, *_at_meters(spec, real, circuit, flow), for_meters)
    clean = _as_recorded(clean, places.role, misbooked.head_of)
    noisy = add_noise(spec, clean, for_meters)
    measurements, inputs = add_faults(spec, noisy.at(record), for_meters), keep_inputs(places.role, noisy.at(future))

    order = np.r_[line_order(radial), len(radial.lines) : impedance.shape[1]]
    names = np.array([*network.lines.id, *network.transformers.id], object)
    positions = pd.DataFrame(np.vstack([tap_percent, steps_on]).T, spec.times, [*names[lines:], *network.shunts.id])
    changed_at = _first_change(off_load_percent[:, record], measurements.times)
    true_values = pd.DataFrame(impedance.T, names, list(PARAMETERS)).iloc[order]
    return SimulatedFeeder(
        readings=readings_table(measurements),
        records=places.assign(meter=clean.meter)[clean.meter != ""].reset_index(drop=True),
        lines=books.lines,
        transformers=books.transformers,
        capacitors=books.capacitors,
        network=_with_customers(books),
        future_readings=readings_table(inputs),
        holidays=list_holidays(spec.times),
        truth=_truth_table(misbooked, true_values, plant.gross_error, tap_percent[:, last], changed_at),
        faults=fault_table(misbooked.faults),
        true_network=_at_time(spec, real, with_values(network, neutral), circuit, steps_on, last),
        true_positions=positions,
        branches=names[order],
        measurements=measurements,
        future=inputs,
        true_impedance=impedance[:, order],
        true_tap_percent=tap_percent[:, last],
        true_future_v=clean.voltage_v[:, future],
    )


def _loss_equivalent_ohm(r_ohm: Floats, current_a: Floats) -> Floats:
    weight = np.where(current_a.any(axis=1, keepdims=True), current_a**2, 1)
    return np.average(r_ohm, axis=1, weights=weight)


def _at_meters(spec: FeederSpec, real: Layout, circuit: Equivalent, flow: Flow) -> tuple[Floats, Floats]:
    """The exact voltage and power at each of the `meter_places`."""
    first = pd.Index(real.lines.line).get_indexer(real.feeders.line)
    units, plates = len(real.lines) + np.arange(spec.transformers), real.transformers[: spec.transformers]
    head_v, customer_v = np.split(flow.voltage_v[circuit.load_bus], [spec.transformers])
    head_va, customer_va = np.split(circuit.load_va, [spec.transformers], axis=1)
    source_v, primary_v = flow.voltage_v[circuit.start[first]], flow.voltage_v[circuit.start[units]]
    return (
        np.vstack([source_v, head_v * (plates.lv_kv / plates.hv_kv).to_numpy()[:, None], primary_v, customer_v]),
        np.concatenate([flow.sent_va[:, first], head_va, flow.sent_va[:, units], customer_va], axis=1),
    )


def _as_recorded(read: Measurements, role: pd.Series, head_of: Ints) -> Measurements:
    """With each head in the row of the transformer that the records give it."""
    rows = np.arange(len(role))
    rows[role == "head"] = rows[role == "head"][head_of]
    return replace(read, meter=read.meter[rows], voltage_v=read.voltage_v[rows], power_va=read.power_va[:, rows])


def _with_customers(books: Layout) -> Network:
    """A customer is booked with a usual peak load, and a generator with its full output."""
    customers = books.customers
    power_va = 1000 * customers.kva.to_numpy(float) * np.where(customers.generator, -1, DESIGN_LOADING)
    loads = {"id": customers.load, "bus": books.rows(customers.bus), "p_w": power_va.real, "q_var": power_va.imag}
    return replace(books.network, loads=elements("loads", loads))


def _at_time(
    spec: FeederSpec, real: Layout, network: Network, circuit: Equivalent, steps_on: Floats, time: int
) -> Network:
    """The network with the voltages, positions and loads of one time."""
    supply = dict.fromkeys(("a_v", "b_v", "c_v"), circuit.source_v[:, time] / sqrt(3))
    names, (p_w, q_var) = (
        [*network.transformers.id[: spec.transformers], *real.customers.load],
        circuit.load_va[..., time],
    )
    return replace(
        network,
        sources=network.sources.assign(time=spec.times[time].isoformat(), **supply),
        transformers=network.transformers.assign(tap_percent=circuit.tap_percent[len(network.lines) :, time]),
        shunts=network.shunts.assign(steps_on=steps_on[:, time].astype(int)),
        loads=elements("loads", {"id": names, "bus": circuit.load_bus, "p_w": p_w, "q_var": q_var}),
    )


def _first_change(tap_percent: Floats, times: pd.DatetimeIndex) -> pd.Series:
    moved = tap_percent != tap_percent[:, :1]
    return pd.Series(times[moved.argmax(axis=1)].where(moved.any(axis=1)))


def _truth_table(
    misbooked: Misbooked, values: pd.DataFrame, gross_error: list[str], tap_percent: Floats, changed_at: pd.Series
) -> pd.DataFrame:
    """One row for each parameter. `values` is branches by `PARAMETERS`, and `changed_at` lacks the regulators."""
    books, units = misbooked.books.network, misbooked.real.transformers.transformer
    booked = pd.DataFrame(branch_values(books).T, [*books.lines.id, *books.transformers.id]).reindex(values.index)
    parameter, branch = np.indices(values.T.shape).reshape(2, -1)
    names, slipped = values.index[branch], [fault.element for fault in misbooked.faults if fault.kind == "unit_slip"]
    is_transformer = names.isin(units)
    impedances = pd.DataFrame(
        {
            "element": names,
            "parameter": np.array(PARAMETERS)[parameter],
            "value": values.to_numpy().T.ravel(),
            "booked": booked.to_numpy().T.ravel(),
            "gross_error": (names.isin(gross_error) & (is_transformer | (parameter == 0))) | names.isin(slipped),
        }
    )
    taps = pd.DataFrame(
        {
            "element": units,
            "parameter": "tap_percent",
            "value": tap_percent,
            "booked": misbooked.books.transformers.tap_percent,
            "gross_error": False,
            "changed_at": changed_at,
        }
    )
    return pd.concat([impedances[is_transformer | (parameter < 2)], taps], ignore_index=True)


class FeederFlow(NamedTuple):
    """Exact values at the source, the heads and the primary meters, with a head's voltage as seen from HV."""

    voltage_v: Floats
    power_va: Floats


def solve_feeder(feeder: Feeder, impedance: Floats, r_ohm: Floats, source_v: Floats, load_va: Floats) -> FeederFlow:
    """The simulator's power flow for a radial feeder that is given as arrays, to check another power flow against.

    Args:
        feeder: Gives the branches' connections.
        impedance: R and X in Ω, and G and B in S, by branches. Its R only tells which branches have no impedance.
        r_ohm: The resistances, as branches by times.
        source_v: The source's line-to-line voltage at each time.
        load_va: W and var, of shape (2, transformers, times).
    """
    count, units = len(feeder.parent), slice(feeder.lines, None)
    start, end, none = feeder.parent + 1, np.arange(count) + 1, np.zeros((0, len(source_v)))
    branches = start, end, np.ones(count, bool), impedance, np.zeros(count), r_ohm, np.zeros_like(r_ohm)
    flow = solve(Equivalent(count + 1, *branches, np.array([0]), source_v[None], end[units], load_va, end[:0], none))
    power_va = np.concatenate([flow.source_va, load_va, flow.sent_va[:, units]], axis=1)
    return FeederFlow(flow.voltage_v[np.r_[0, end[units], start[units]]], power_va)
