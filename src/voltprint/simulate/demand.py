"""What every home draws, appliance by appliance and phase by phase."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from voltprint.numerics.arrays import Floats, Ints
from voltprint.simulate.draws import STEP_MINUTES, STEPS_PER_DAY, STEPS_PER_HOUR, hours, pick_share, pulses, wander
from voltprint.simulate.grid import NEUTRAL, Grid, Phasors
from voltprint.simulate.spec import TownSpec

# When people use things: the hour, the spread in hours and the weight of the morning, daytime, evening and night.
ACTIVITY = np.array([(7.3, 1.0, 0.2), (13.0, 3.0, 0.33), (19.0, 2.0, 0.42), (2.0, 3.0, 0.05)])
WEEKEND_DELAY_HOURS = 1.2


HEATER_SHARE = 0.3
HOT_WATER_SHARE = 0.25


@dataclass(frozen=True)
class Appliance:
    """A kind of load that people switch on. Each home draws its own power for it from the range `power_kw`."""

    uses_per_day: float
    power_kw: tuple[float, float]
    median_minutes: float
    kvar_per_kw: float
    small: bool = False  # runs on 120 V where the supply is split


@dataclass(frozen=True, eq=False)
class Demand:
    """Steps by rows of `Grid.channels`; consumption is positive.

    leg_kva: with split phase, the part of p + j q that 120 V appliances draw, with a last axis for the two legs.
    """

    p_kw: Floats
    q_kvar: Floats
    leg_kva: Phasors | None = None

    def during(self, steps: slice) -> "Demand":
        return Demand(self.p_kw[steps], self.q_kvar[steps], None if self.leg_kva is None else self.leg_kva[steps])


def draw_demand(spec: TownSpec, grid: Grid, rng: np.random.Generator, new_pv: dict[str, int] | None = None) -> Demand:
    """Draw every home's load at each five-minute step.

    Household load sits on single phases. It is made of standby load, a fridge, appliances that are used around the
    home's daily habits, and in some homes a thermostat heater or timed hot water. Cars and PV use all of a home's
    phases evenly. A 120 V home has only small appliances.

    Args:
        spec: Gives the length of the record, `demand_scale`, and the shares of homes with PV and with a car.
        grid: Gives the homes' channels.
        rng: The random stream.
        new_pv: For some meters, the step from which they have one more PV system.
    """
    home, meters = pd.factorize(grid.channels["meter"])
    phases = np.bincount(home)
    household = _household(rng, spec.steps, home, phases, spec.split_phase)
    area, _ = pd.factorize(grid.channels.drop_duplicates("meter")["transformer"])
    new_pv_step = np.array([(new_pv or {}).get(meter, spec.steps) for meter in meters])
    balanced_kw = _cars_kw(spec, rng, phases) - _pv_kw(spec, rng, phases, area, new_pv_step)
    p_kw = spec.demand_scale * household.p_kw + (balanced_kw / phases)[:, home]
    q_kvar = spec.demand_scale * household.q_kvar
    if household.leg_kva is None:
        return Demand(p_kw, q_kvar)
    leg_kva = spec.demand_scale * household.leg_kva
    one_leg = ((grid.channels["channel"] == "") & grid.channels["across"].str.endswith(NEUTRAL)).to_numpy()
    small_kva = leg_kva.sum(axis=2)
    return Demand(np.where(one_leg, small_kva.real, p_kw), np.where(one_leg, small_kva.imag, q_kvar), leg_kva)


def _household(rng: np.random.Generator, steps: int, home: Ints, phases: Ints, split_phase: bool) -> Demand:
    count = len(home)
    usage = (rng.lognormal(0, 0.5, len(phases)) / np.sqrt(phases))[home]
    habit_hours = rng.normal(0, 0.9, len(phases))[home]

    standby_kw = 0.17 * usage * np.exp(0.35 * wander(rng, steps, count, 120))
    fridge_kw = thermostat_kw(rng, steps, rng.uniform(0.06, 0.16, count), rng.uniform(0.3, 0.5, count), (35, 80))
    p_kw = standby_kw + fridge_kw
    q_kvar = standby_kw * rng.uniform(0.1, 0.9, count) + 0.8 * fridge_kw
    small_kva = [p_kw + 1j * q_kvar] if split_phase else []

    for appliance in APPLIANCES:
        drawn_kw = appliance_kw(rng, steps, appliance, usage, habit_hours)
        p_kw += drawn_kw
        drawn_kvar = drawn_kw * appliance.kvar_per_kw * rng.uniform(0.5, 1.5, count)
        q_kvar += drawn_kvar
        if split_phase and appliance.small:
            small_kva.append(drawn_kw + 1j * drawn_kvar)

    heated = pick_share(rng, count, HEATER_SHARE)
    cold = 1 + 0.3 * wander(rng, steps, 1, 2880) + 0.35 * np.cos(2 * np.pi * (hours(steps)[:, None] - 5) / 24)
    duty = cold * rng.uniform(0.15, 0.4, heated.sum())
    heater_kw = thermostat_kw(rng, steps, rng.uniform(1.0, 3.0, heated.sum()), duty, (50, 160))
    p_kw[:, heated] += heater_kw
    q_kvar[:, heated] += heater_kw * rng.uniform(0, 0.7, heated.sum())  # from resistors to heat pumps

    tank = pick_share(rng, count, HOT_WATER_SHARE)
    timer_hour = rng.uniform(21, 29, tank.sum())
    p_kw[:, tank] += daily_charge_kw(rng, steps, rng.uniform(1.5, 3.0, tank.sum()), timer_hour, 0.1, 0.95)
    return Demand(p_kw, q_kvar, _spread_over_legs(small_kva, rng.spawn(1)[0]) if split_phase else None)


def thermostat_kw(
    rng: np.random.Generator, steps: int, power_kw: Floats, duty: Floats, cycle_minutes: tuple[float, float]
) -> Floats:
    """A load of `power_kw` that is on for the share `duty` of each cycle, as steps by loads. Its timing drifts."""
    count = len(power_kw)
    cycles = hours(steps)[:, None] * 60 / rng.uniform(*cycle_minutes, count) + rng.random(count)
    cycles += 0.5 * wander(rng, steps, count, 600)
    return power_kw * (cycles % 1 < duty)


APPLIANCES = (
    Appliance(4.0, (0.8, 2.2), 6, 0.05, small=True),  # kettle, microwave
    Appliance(1.1, (1.0, 3.0), 30, 0.05),  # hob, oven
    Appliance(0.9, (1.2, 2.4), 25, 0.35),  # washing, drying, dishes
    Appliance(1.5, (0.3, 1.2), 15, 0.8, small=True),  # pumps, tools, cleaning
    Appliance(3.0, (0.05, 0.3), 100, 0.3, small=True),  # lights, screens
    Appliance(0.15, (4.0, 7.5), 10, 0.0),  # flow heater
)


def appliance_kw(
    rng: np.random.Generator, steps: int, appliance: Appliance, usage: Floats, habit_hours: Floats
) -> Floats:
    """The power of one kind of appliance, as steps by channels.

    The number of uses is Poisson, each starts in one of the periods of `ACTIVITY`, and its length is log-normal. For
    each channel, `usage` scales how often it is used, and `habit_hours` shifts when.
    """
    days = steps // STEPS_PER_DAY + 3  # from the day before the start to the day after the end
    column = np.repeat(np.arange(len(usage)), rng.poisson(appliance.uses_per_day * days * usage))
    day = rng.integers(-1, days - 1, len(column))
    hour, spread, _ = ACTIVITY[rng.choice(len(ACTIVITY), len(column), p=ACTIVITY[:, 2])].T
    start_hours = 24 * day + rng.normal(hour, spread) + habit_hours[column] + WEEKEND_DELAY_HOURS * (day % 7 >= 5)
    length = np.ceil(appliance.median_minutes / STEP_MINUTES * rng.lognormal(-0.1, 0.5, len(column))).astype(int)
    power_kw = rng.uniform(*appliance.power_kw, len(usage))[column] * rng.uniform(0.7, 1.1, len(column))
    return pulses((steps, len(usage)), column, (start_hours * STEPS_PER_HOUR).astype(int), length, power_kw)


def daily_charge_kw(
    rng: np.random.Generator, steps: int, power_kw: Floats, hour: Floats, spread_hours: float, chance: float
) -> Floats:
    """A charge of a few hours that starts near `hour`, on a day with the given chance: a car or a hot-water tank."""
    day, column = np.nonzero(rng.random((steps // STEPS_PER_DAY + 2, len(power_kw))) < chance)
    start = rng.normal(24 * (day - 1) + hour[column], spread_hours) * STEPS_PER_HOUR
    length = rng.uniform(0.7, 3.0, len(day)) * STEPS_PER_HOUR
    return pulses((steps, len(power_kw)), column, start.astype(int), length.astype(int), power_kw[column])


def _spread_over_legs(small_kva: list[Phasors], rng: np.random.Generator) -> Phasors:
    """The first load, standby and fridge, is shared unevenly. Each kind of appliance after it is on one leg."""
    standby_kva, *appliances = small_kva
    homes = standby_kva.shape[1]
    first_kva = standby_kva * rng.uniform(0.2, 0.8, homes)
    for kva in appliances:
        first_kva += kva * rng.integers(2, size=homes)
    return np.stack([first_kva, sum(small_kva) - first_kva], axis=2)


def _cars_kw(spec: TownSpec, rng: np.random.Generator, phases: Ints) -> Floats:
    charger_kw = np.where(phases == 3, 11.0, rng.choice([2.3, 3.7, 7.4], len(phases), p=[0.3, 0.5, 0.2]))
    owned = pick_share(rng, len(phases), spec.ev_share)
    return daily_charge_kw(rng, spec.steps, charger_kw * owned, rng.uniform(17, 24, len(phases)), 1.2, 0.55)


def _pv_kw(spec: TownSpec, rng: np.random.Generator, phases: Ints, area: Ints, new_pv_step: Ints) -> Floats:
    """Roofs that face different ways, under the town's weather and clouds that each transformer's area shares."""
    steps, count = spec.steps, len(phases)
    peak_kw = rng.uniform(2.0, 4.5, count) * np.sqrt(phases)
    systems = pick_share(rng, count, spec.pv_share).astype(np.int8) + (np.arange(steps)[:, None] >= new_pv_step)
    day_angle = 2 * np.pi * (hours(steps)[:, None] - 12) / 24
    facing = np.clip(np.cos(day_angle - rng.normal(0, 0.25, count)), 0, None)
    sun = np.sqrt(np.clip(np.cos(day_angle), 0, None)) * facing
    cloud = 1.5 * wander(rng, steps, 1, 900) + wander(rng, steps, 1, 25) + 0.6 * wander(rng, steps, area.max() + 1, 15)
    return peak_kw * systems * sun * (0.12 + 0.75 * expit(1.5 * cloud))[:, area]
