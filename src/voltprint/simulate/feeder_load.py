"""What drives a simulated MV network: the weather, the loads, the generators and the sources' voltages."""

from datetime import date

import numpy as np
import pandas as pd
from scipy.special import ndtr

from voltprint.numerics.arrays import Floats
from voltprint.simulate.draws import MINUTES_PER_DAY, wander
from voltprint.simulate.feeder_spec import FeederSpec
from voltprint.simulate.grid import MV_LINE_V
from voltprint.simulate.supply import substation_tap_pu

HOLIDAYS = ((1, 1), (1, 2), (3, 17), (5, 1), (5, 2), (6, 24), (8, 15), (10, 3), (11, 1), (12, 25), (12, 26))
SOURCE_SET_POINT_PU = 1.03
SOURCE_TAP_STEPS_PER_DAY = 2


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
    day_off = (times.day_of_week >= 5) | times.normalize().isin(pd.to_datetime(list_holidays(times)))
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


def list_holidays(times: pd.DatetimeIndex) -> list[date]:
    """The holidays of every year that `times` touches."""
    return [date(year, month, day) for year in times.year.unique() for month, day in HOLIDAYS]


def _bump(hour: Floats, peak_hour: float, spread_hours: float) -> Floats:
    return np.exp(-0.5 * (((hour - peak_hour + 12) % 24 - 12) / spread_hours) ** 2)


def draw_generation_va(spec: FeederSpec, kva: Floats, rng: np.random.Generator) -> Floats:
    """The load of solar and wind farms by turns, whose ratings are `kva`: (2, generators, times).

    Watts are negative. The sun follows the season and the clouds, and the wind's power goes with the cube of its speed
    up to the rating. Each farm absorbs vars in a fixed proportion to its output.
    """
    times, count = spec.times, len(kva)
    summer = -np.cos(2 * np.pi * (times.day_of_year.to_numpy() + 10) / 365.25)
    sun = np.maximum(0.3 * summer + 0.62 * np.cos(2 * np.pi * (_hour(times) - 12.5) / 24), 0)
    clear = 0.2 + 0.8 * ndtr(0.5 + _wander(spec, rng, 1, MINUTES_PER_DAY) + 0.6 * _wander(spec, rng, count, 30))
    speed = 0.65 * np.exp(0.35 * _wander(spec, rng, 1, 720) + 0.1 * _wander(spec, rng, count, 30))
    p_w = -1000 * kva[:, None] * np.where(np.arange(count)[:, None] % 2, np.minimum(speed, 1) ** 3, sun * clear)
    return np.stack([p_w, -p_w * rng.uniform(0, 0.2, (count, 1))])


def draw_source_v(spec: FeederSpec, rng: np.random.Generator) -> Floats:
    """The source's line-to-line voltage at each time. It wanders, and steps with the substation's tap."""
    wander_pu = 0.003 * _wander(spec, rng, 1, 40)[0] + 0.003 * _wander(spec, rng, 1, 600)[0]
    step_chance = SOURCE_TAP_STEPS_PER_DAY * spec.interval_minutes / MINUTES_PER_DAY
    return MV_LINE_V * (SOURCE_SET_POINT_PU + wander_pu + substation_tap_pu(rng, len(wander_pu), step_chance))
