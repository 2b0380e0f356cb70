"""Solve a feeder element by element, from the transformers up to the source.

1. A transformer with a meter on each side gets its R and X from equation 3, and then G and B from equations 1 and 2.
2. Equations 1 and 2 give the power in each line.
3. Each known voltage is carried up the lines by equation 6. Where two meet at a bus, equation 9 gives the R and X along
   both routes, and the bus's voltage is known from then on. A transformer with no primary meter is part of its route.

In the paper's figure 1 every bus has a transformer, so that each route is one line or one transformer.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce

import numpy as np

from voltprint.model.network import Feeder, Measurements, by_tap
from voltprint.numerics.arrays import TINY, Floats, Ints, mean_or_zero, median, spread
from voltprint.papers.parameters.equations import sending_power, sending_voltage
from voltprint.papers.parameters.objective import LOWEST, BusVoltage, Objective, PowerBalance, Route
from voltprint.papers.parameters.solvers import Search
from voltprint.papers.parameters.uncertainty import BLOCKS, VARIANTS, plausible_warmth, variants_of

FEWEST = 16
"""An equation that holds at fewer times is not solved."""
OUTLIER = 8
"""A time is left out of an equation whose error under the books is this many robust standard deviations from usual."""


@dataclass(frozen=True)
class Solved:
    """What one set of times shows. Arrays are ``PARAMETERS`` by branch, and hold factors on the booked values."""

    factor: Floats
    deviation: Floats
    """The standard deviation that the readings and the search leave; infinite for what no equation held."""
    borrowed: Floats
    """The part of the books' variance that remains, because the value was seen only in a sum: from 0 to 1."""
    guessed: Floats
    """The share of the power behind the value that no meter read."""
    diagnostics: list[dict[str, float]]
    """One for each equation that was solved."""


@dataclass(frozen=True)
class Sample:
    """A feeder at some times."""

    measurements: Measurements
    """Cleaned readings, in volts, watts and vars."""
    load: Floats
    """The watts and vars that leave each transformer, with no gaps: (2, transformers, times)."""
    loading: Floats
    """As in ``Conditions``. Only the intervals use it."""
    taps: Floats
    """Each transformer's tap in percent: (transformers, times)."""

    def at(self, times: Ints) -> "Sample":
        """The chosen times."""
        return Sample(self.measurements.at(times), *(own[..., times] for own in (self.load, self.loading, self.taps)))


def solve_elements(feeder: Feeder, sample: Sample, search: Search, seed: int) -> Solved:
    """Find the R, X, G and B that the node equations hold, and leave the rest as booked.

    Args:
        feeder: A radial network, as booked.
        sample: One set of times.
        search: The solver.
        seed: For its random draws.
    """
    sweep = _Sweep(feeder, sample, search, np.random.default_rng(seed))
    arriving: dict[int, list[Route]] = defaultdict(list, {-1: sweep.metered(sample.measurements.voltage_v[0])})
    for number, parent in enumerate(feeder.parent[feeder.lines :].tolist()):
        arriving[parent] += sweep.transformer(number)
    for line in reversed(range(feeder.lines)):
        arriving[int(feeder.parent[line])] += sweep.line(line, arriving.pop(line, []))
    sweep.joined(arriving[-1])
    return sweep.solved


class _Sweep:
    """The work of ``solve_elements``. Each step takes and gives a list of routes, which is empty if none is known."""

    def __init__(self, feeder: Feeder, sample: Sample, search: Search, random: np.random.Generator) -> None:
        self._feeder, self._sample, self._search, self._random = feeder, sample, search, random
        measurements, load, shape, times = sample.measurements, sample.load, feeder.booked.shape, sample.load.shape[2]
        self._block, self._warmth = np.arange(times) * BLOCKS // times, plausible_warmth(sample.loading)
        self._variants = np.ones((VARIANTS, *shape))
        self._power = np.zeros((2, len(feeder.name) + 1, times))  # The last row is the source, where parent -1 points.
        self._power[:, feeder.lines : -1] = load
        self._read = ~np.isnan(np.fmax(*(measurements.power_va[:, rows] for rows in (feeder.heads, feeder.primaries))))
        feeds = feeder.path[feeder.lines :].T * np.hypot(*load).mean(axis=1)
        self._guessed = feeds @ (1 - self._read.all(axis=0).mean(axis=1)) / (feeds.sum(axis=1) + TINY)
        self.solved = Solved(np.ones(shape), np.full(shape, np.inf), np.zeros(shape), np.zeros(shape), [])

    def metered(self, voltage: Floats) -> list[Route]:
        """The route that starts at a meter, if it has readings enough."""
        enough = np.count_nonzero(~np.isnan(voltage)) >= FEWEST
        return [Route(np.broadcast_to(voltage, (VARIANTS, len(voltage))))] if enough else []

    def transformer(self, number: int) -> list[Route]:
        """Solve a transformer if both its sides are metered, and give the route to its HV bus."""
        feeder, measured = self._feeder, self._sample.measurements
        branch, primary, tap = feeder.lines + number, feeder.primaries.start + number, self._sample.taps[number]
        neutral_v = measured.voltage_v[feeder.heads][number] * feeder.hv_v[number] / feeder.lv_v[number]
        neutral_v = np.where(self._read[0, number], neutral_v, np.nan)
        routes = self._through(self.metered(neutral_v * (1 + tap / 100)), branch, by_tap(tap))
        routes = self.joined(self.metered(measured.voltage_v[primary]) + routes)
        # Equations 1 and 2 need the load as the head reads it, and a voltage on either side.
        neutral_v = np.where(np.isnan(neutral_v), measured.voltage_v[primary] / (1 + tap / 100), neutral_v)
        load, impedance = measured.power_va[:, feeder.heads][:, number], self._variants[..., branch].copy()
        impedance *= feeder.booked[:, branch]
        for kind in np.flatnonzero(feeder.booked[2:, branch]).tolist():
            balance = PowerBalance(branch, kind, measured.power_va[kind, primary], load, neutral_v, impedance)
            if found := self._solve(balance):
                self._keep((2 + kind, branch), found[0][:, 0], found[1][0])
        self._pass_power(branch, by_tap(tap))
        return routes

    def line(self, branch: int, routes: list[Route]) -> list[Route]:
        """Solve the routes that meet at a line's far end, and give the one that goes on through it."""
        joined, untapped = self.joined(routes), np.ones((4, len(self._block)))
        self._pass_power(branch, untapped)
        return self._through(joined, branch, untapped)

    def joined(self, routes: list[Route]) -> list[Route]:
        """Solve the routes to one bus in pairs: known voltages first, and then the routes with the most load."""
        routes = sorted(routes, key=lambda route: -np.hypot(*route.power[-1]).mean() if route.branches else -np.inf)
        return [reduce(self._meet, routes)] if routes else []

    def _through(self, routes: list[Route], branch: int, tapped: Floats) -> list[Route]:
        ohms = self._feeder.booked[:2, branch, None] * tapped[:2]
        return [route.through(branch, self._power[:, branch], ohms) for route in routes] if ohms.any() else routes

    def _pass_power(self, branch: int, tapped: Floats) -> None:
        """Add what enters a branch to what leaves its parent. The losses are small, so one voltage serves for them."""
        feeder, (p, q) = self._feeder, self._power[:, branch]
        impedance = (feeder.booked * self.solved.factor)[:, branch, None] * tapped
        level = np.full(1, feeder.nominal_v)
        self._power[:, feeder.parent[branch]] += sending_power(p, q, level, level, impedance)

    def _meet(self, first: Route, second: Route) -> Route:
        """Solve equation 9 for two routes, and give the bus's voltage as the mean of both."""
        objective = BusVoltage((first, second))
        factors: Floats = np.ones((1, 2))
        shared = ~np.isnan(first.voltage[0] + second.voltage[0])
        if objective.unknowns:
            if not (found := self._solve(objective)):
                return max(first, second, key=lambda route: np.count_nonzero(~np.isnan(route.voltage[0])))
            factors = found[0]
            for route, own, doubt in zip(objective.routes, *map(objective.split, found), strict=True):
                if route.branches:
                    self._keep_route(route, own, doubt)
        one, other = (
            sending_voltage(*route.last_branch(own))
            for route, own in zip(objective.routes, objective.split(factors), strict=True)
        )
        if shared.any():
            other = other * np.mean(one[:, shared] / other[:, shared], axis=1, keepdims=True)
        both = np.stack([one, other])
        return Route(np.where(np.isnan(both).all(axis=0), np.nan, mean_or_zero(both, 0)))

    def _solve(self, objective: Objective) -> tuple[Floats, Floats] | None:
        """The factors in each variant and their standard deviations, or None if the equation holds too seldom."""
        error = objective.at(slice(None), slice(1)).equation(np.ones((1, objective.unknowns)))[0]
        times: Ints = np.flatnonzero(np.abs(error - median(error, 0)) <= OUTLIER * spread(error))
        if len(times) < FEWEST:
            return None
        solution = self._search(objective.at(times, slice(1)), self._random)
        block, warmth = self._block[times], self._warmth[:, times]
        factors, deviation, left = variants_of(objective.at(times), solution, block, warmth)
        self.solved.diagnostics.append({**solution.diagnostics, "misfit_left": left})
        return factors, deviation

    def _keep_route(self, route: Route, factors: Floats, deviation: Floats) -> None:
        at = slice(2), list(route.branches)
        self._keep(at, route.each(factors).transpose(1, 2, 0), (route.leverage * deviation).T)
        self.solved.borrowed[at] = np.maximum(1 - route.shares * route.leverage, 0).T
        self.solved.guessed[at] = (self._guessed[at[1]] @ route.shares)[:, None]

    def _keep(self, at: tuple, variants: Floats, deviation: Floats) -> None:
        self._variants[:, *at] = variants
        self.solved.factor[at], self.solved.deviation[at] = np.maximum(variants[0], LOWEST), deviation
