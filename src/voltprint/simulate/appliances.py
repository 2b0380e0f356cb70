"""Loads that switch on and off. Each function gives kW as steps by connections."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Floats
from voltprint.simulate.clock import STEP_MINUTES, STEPS_PER_DAY, STEPS_PER_HOUR, hours, pulses, wander

# When people use things: the hour, the spread in hours and the weight of the morning, daytime, evening and night.
ACTIVITY = np.array([(7.3, 1.0, 0.2), (13.0, 3.0, 0.33), (19.0, 2.0, 0.42), (2.0, 3.0, 0.05)])
WEEKEND_DELAY_HOURS = 1.2


@dataclass(frozen=True)
class Appliance:
    uses_per_day: float
    power_kw: tuple[float, float]
    median_minutes: float
    kvar_per_kw: float
    small: bool = False  # runs on 120 V where the supply is split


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
    """Uses at random times of activity. `usage` scales how often, and `habit_hours` shifts when."""
    days = steps // STEPS_PER_DAY + 3  # from the day before the start to the day after the end
    column = np.repeat(np.arange(len(usage)), rng.poisson(appliance.uses_per_day * days * usage))
    day = rng.integers(-1, days - 1, len(column))
    hour, spread, _ = ACTIVITY[rng.choice(len(ACTIVITY), len(column), p=ACTIVITY[:, 2])].T
    start_hours = 24 * day + rng.normal(hour, spread) + habit_hours[column] + WEEKEND_DELAY_HOURS * (day % 7 >= 5)
    length = np.ceil(appliance.median_minutes / STEP_MINUTES * rng.lognormal(-0.1, 0.5, len(column))).astype(int)
    power_kw = rng.uniform(*appliance.power_kw, len(usage))[column] * rng.uniform(0.7, 1.1, len(column))
    return pulses((steps, len(usage)), column, (start_hours * STEPS_PER_HOUR).astype(int), length, power_kw)


def thermostat_kw(
    rng: np.random.Generator, steps: int, power_kw: Floats, duty: Floats, cycle_minutes: tuple[float, float]
) -> Floats:
    """A load that is on for `duty` of each cycle, whose timing drifts."""
    count = len(power_kw)
    cycles = hours(steps)[:, None] * 60 / rng.uniform(*cycle_minutes, count) + rng.random(count)
    cycles += 0.5 * wander(rng, steps, count, 600)
    return power_kw * (cycles % 1 < duty)


def daily_charge_kw(
    rng: np.random.Generator, steps: int, power_kw: Floats, hour: Floats, spread_hours: float, chance: float
) -> Floats:
    """A charge of a few hours that starts near `hour`, on a day with the given chance: a car or a hot-water tank."""
    day, column = np.nonzero(rng.random((steps // STEPS_PER_DAY + 2, len(power_kw))) < chance)
    start = rng.normal(24 * (day - 1) + hour[column], spread_hours) * STEPS_PER_HOUR
    length = rng.uniform(0.7, 3.0, len(day)) * STEPS_PER_HOUR
    return pulses((steps, len(power_kw)), column, start.astype(int), length.astype(int), power_kw[column])
