"""How a simulated MV network runs: its circuit at each time, as its capacitors switch and its tap changers move."""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.model.network import Network
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.simulate.feeder_books import ELSEWHERE
from voltprint.simulate.feeder_flow import Equivalent, Flow, solve
from voltprint.simulate.feeder_layout import ON_LOAD_STEP_PERCENT, REGULATOR_STEP_PERCENT, Layout
from voltprint.simulate.feeder_load import (
    SOURCE_SET_POINT_PU,
    draw_ambient_c,
    draw_generation_va,
    draw_load_va,
    draw_source_v,
)
from voltprint.simulate.feeder_plant import branch_values, resistance_ohm
from voltprint.simulate.feeder_spec import FeederSpec
from voltprint.simulate.grid import MV_LINE_V

REGULATOR_BAND_PERCENT, ON_LOAD_BAND_PERCENT, CAPACITOR_BAND_STEPS = 0.6, 1.1, 0.7
REGULATORS_IN_SERIES = 3  # Each needs one more power flow to settle.
ELSEWHERE_DROP = 0.025  # At the peak, on a feeder that is not in the books.


def draw_circuit(
    spec: FeederSpec,
    real: Layout,
    network: Network,
    off_load_percent: Floats,
    rng: np.random.Generator,
    for_further: np.random.Generator,
) -> tuple[Equivalent, Floats]:
    """The circuit at each time, before any tap changer acts; and the capacitors' steps that are on."""
    lines, units, customers = network.lines, network.transformers, real.customers
    ambient_c = draw_ambient_c(spec, rng)
    own_va = draw_load_va(spec, real.transformers.kva.to_numpy(float)[: spec.transformers], ambient_c, rng)
    customer_kva, generator_kva = np.split(customers.kva.to_numpy(float), [spec.mv_customers])
    further_va = (
        draw_load_va(spec, customer_kva, ambient_c, for_further),
        draw_generation_va(spec, generator_kva, for_further),
    )
    load_va = np.concatenate([own_va, *further_va], axis=1)
    load_bus = np.r_[units.lv_bus[: spec.transformers], real.rows(customers.bus)]
    kva = np.r_[units.kva[: spec.transformers], customer_kva, generator_kva]

    source_v = np.stack([draw_source_v(spec, for_further if row else rng) for row in range(len(real.sources))])
    if ELSEWHERE in real.sources:
        source_v[-1] -= MV_LINE_V * ELSEWHERE_DROP * own_va[0].sum(axis=0) / own_va[0].sum(axis=0).max()
    steps_on = _switch_capacitors(spec, real, own_va[1], for_further)
    tap_percent = np.zeros((len(lines) + len(units), len(ambient_c)))
    tap_percent[len(lines) : len(lines) + spec.transformers] = off_load_percent
    circuit = Equivalent(
        buses=len(network.buses),
        start=np.r_[lines.from_bus, units.hv_bus],
        end=np.r_[lines.to_bus, units.lv_bus],
        closed=np.r_[lines.in_service, units.in_service],
        values=branch_values(network),
        charging_siemens=np.r_[lines.charging_siemens, np.zeros(len(units))],
        r_ohm=resistance_ohm(spec, network, load_bus, kva, load_va, ambient_c),
        tap_percent=tap_percent,
        source_bus=network.sources.bus.to_numpy(),
        source_v=source_v,
        load_bus=load_bus,
        load_va=load_va,
        capacitor_bus=network.shunts.bus.to_numpy(),
        capacitor_siemens=-network.shunts.b_siemens.to_numpy()[:, None] * steps_on,
    )
    return circuit, steps_on


def _switch_capacitors(spec: FeederSpec, real: Layout, load_var: Floats, rng: np.random.Generator) -> Floats:
    """Banks by times. A switched bank goes from none of its steps to all as its feeder's `load_var` rises."""
    steps = real.capacitors.steps.to_numpy(float)[:, None]
    wanted = np.repeat(steps, load_var.shape[1], axis=1)
    feeder = real.feeder_of.reindex(real.transformers.hv_bus[: spec.transformers], fill_value=0).to_numpy()
    for bank in range(spec.fixed_capacitors, len(steps)):
        demand = load_var[feeder == real.feeder_of[real.capacitors.bus[bank]]].sum(axis=0)
        low, high = np.quantile(demand, [rng.uniform(0.1, 0.3), rng.uniform(0.7, 0.9)])
        wanted[bank] *= np.clip((demand - low) / (high - low), 0, 1)
    return follow(wanted, CAPACITOR_BAND_STEPS)


def regulate(spec: FeederSpec, circuit: Equivalent, on_load: Bools) -> tuple[Equivalent, Flow]:
    """Let the regulators act and then the transformers, as their longer delays make them, and solve."""
    units, regulators = np.split(np.arange(len(circuit.start))[-spec.transformers - spec.regulators :], [len(on_load)])
    for _ in range(min(spec.regulators, REGULATORS_IN_SERIES)):
        control = TapControl(regulators, REGULATOR_STEP_PERCENT, 16, SOURCE_SET_POINT_PU, REGULATOR_BAND_PERCENT)
        circuit = control.act(circuit)
    circuit = TapControl(units[on_load], ON_LOAD_STEP_PERCENT, 4, 1.0, ON_LOAD_BAND_PERCENT).act(circuit)
    return circuit, solve(circuit)


@dataclass(frozen=True, eq=False)
class TapControl:
    """Tap changers that hold the voltage at the ends of some branches."""

    branch: Ints
    step_percent: float
    limit: int
    """The positions on each side of neutral."""
    set_point_pu: float
    band_percent: float
    """How far the voltage may stray to either side before the tap moves."""

    def act(self, circuit: Equivalent) -> Equivalent:
        """The circuit with these taps moved, time by time, as its present power flow asks."""
        if not len(self.branch):
            return circuit
        tap_percent = circuit.tap_percent.copy()
        excess = solve(circuit).voltage_v[circuit.end[self.branch]] / (self.set_point_pu * MV_LINE_V)
        wanted = ((100 + tap_percent[self.branch]) * excess - 100) / self.step_percent
        band = self.band_percent / self.step_percent
        tap_percent[self.branch] = self.step_percent * follow(wanted.clip(-self.limit, self.limit), band)
        return replace(circuit, tap_percent=tap_percent)


def follow(wanted: Floats, band: float) -> Floats:
    """Whole positions that stay until the `wanted` one is over `band` away, and then go to the nearest.

    Both are controls by times, and `band` is more than a half.
    """
    position = np.round(wanted)
    for time in range(1, wanted.shape[1]):
        stays = np.abs(wanted[:, time] - position[:, time - 1]) <= band
        position[stays, time] = position[stays, time - 1]
    return position
