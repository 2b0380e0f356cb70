"""What the solvers minimise: the mean squared error of one node equation, over the few unknowns that it holds.

    F(θ) = mean over t of (f(θ, t) - c m(t))²

Here f is the error of equation 1, 2 or 9, and θ holds factors on the booked values. The paper's meters are perfect.
Real ones differ in gain, which adds a multiple of the reading m to f, so c is the multiple that makes F least.

An equation's inputs may rest on elements that were solved before. They come in *variants*, along a first axis: the
first is the estimate, and the others are moved by its errors, so that ``uncertainty`` can carry those errors on.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from voltprint.numerics.arrays import TINY, Floats, Ints, unit
from voltprint.papers.parameters.equations import mismatch, sending_power, sending_voltage

LOWEST, HIGHEST = 0.1, 10.0
"""The bounds of every factor. They are all that the books tell a solver, beside where to start."""


class Objective(ABC):
    """One equation at some times. Factors are of shape (candidates, unknowns)."""

    @property
    @abstractmethod
    def unknowns(self) -> int:
        """The number of factors."""

    @property
    @abstractmethod
    def reading(self) -> Floats:
        """The series m, at each time."""

    @abstractmethod
    def equation(self, factors: Floats) -> Floats:
        """The error f, as (candidates or variants, times). It is NaN where a reading is missing."""

    @abstractmethod
    def at(self, times: Ints | slice, variants: slice = slice(None)) -> Self:
        """The same for some of the times and variants."""

    @abstractmethod
    def warmed(self, warmth: Floats) -> Self:
        """The same with each R times its `warmth`, which is of shape (branches, times)."""

    def errors(self, factors: Floats) -> Floats:
        """f - c m, for an objective with no gaps."""
        errors = self.equation(factors)
        return errors - (errors @ self._direction)[:, None] * self._direction

    def __call__(self, factors: Floats) -> Floats:
        """F for each candidate, in V², W² or var²."""
        errors = self.errors(factors)
        return np.einsum("ct,ct->c", errors, errors) / errors.shape[1] + TINY

    @cached_property
    def _direction(self) -> Floats:
        return unit(self.reading)


@dataclass(frozen=True)
class Route:
    """The way from a known voltage up to a bus, through branches that are yet to be solved.

    The equations show only the sum of these branches' drops, so a route has one factor for R and one for X.
    """

    voltage: Floats
    """At the far end, in volts seen from HV: (variants, times)."""
    branches: tuple[int, ...] = ()
    """From the far end up."""
    power: tuple[Floats, ...] = ()
    """For each branch, the watts and vars that leave it: (2, times)."""
    ohms: tuple[Floats, ...] = ()
    """For each branch, its booked R and X at the tap of each time: (2, times)."""

    def through(self, branch: int, power: Floats, ohms: Floats) -> "Route":
        """The route with one more branch at its near end."""
        return Route(self.voltage, (*self.branches, branch), (*self.power, power), (*self.ohms, ohms))

    def at(self, times: Ints | slice, variants: slice) -> "Route":
        """The same for some of the times and variants."""
        power, ohms = (tuple(np.ascontiguousarray(one[:, times]) for one in own) for own in (self.power, self.ohms))
        return Route(self.voltage[variants, times], self.branches, power, ohms)

    def warmed(self, warmth: Floats) -> "Route":
        """The same with each R times its `warmth`."""
        warm = (np.stack([r * warmth[branch], x]) for branch, (r, x) in zip(self.branches, self.ohms, strict=True))
        return replace(self, ohms=tuple(warm))

    @cached_property
    def shares(self) -> Floats:
        """Each branch's part s of the route's booked drop, for R and for X: (branches, 2)."""
        drops = np.array([np.mean(z * np.hypot(*s), axis=1) for s, z in zip(self.power, self.ohms, strict=True)])
        return drops / (drops.sum(axis=0) + TINY)

    @cached_property
    def leverage(self) -> Floats:
        """How far each branch's factor moves with the route's, s / Σ s². That changes the books least."""
        return self.shares / (np.sum(self.shares**2, axis=0) + TINY)

    def each(self, factors: Floats) -> Floats:
        """Each branch's own factors, (branches, candidates, 2), for the route's, (candidates, 2)."""
        return 1 + self.leverage[:, None] * (factors - 1)

    def last_branch(self, factors: Floats) -> tuple[Floats, ...]:
        """(p, q, u, r, x) of the branch that ends at the bus, by equations 3 and 6 for those before it."""
        none = np.zeros(1)
        branch: tuple[Floats, ...] = none, none, self.voltage, none, none
        for number, ((p, q), (r, x)) in enumerate(zip(self.power, self.ohms, strict=True)):
            own, u = self.each(factors)[number], sending_voltage(*branch) if number else self.voltage
            branch = p, q, u, r * own[:, :1], x * own[:, 1:]
        return branch


@dataclass(frozen=True)
class BusVoltage(Objective):
    """Equation 9: a bus has one voltage, along whichever of two routes it is worked out.

    Where one route is a transformer and the other is its primary meter, this is equation 3.
    """

    routes: tuple[Route, Route]

    @property
    def unknowns(self) -> int:
        return 2 * sum(bool(route.branches) for route in self.routes)

    @property
    def reading(self) -> Floats:
        return self.routes[0].voltage[0]

    def split(self, factors: Floats) -> tuple[Floats, Floats]:
        """Each route's columns. Those given to a route with no branches are not used."""
        return factors[..., :2], factors[..., -2:]

    def equation(self, factors: Floats) -> Floats:
        return mismatch(*map(Route.last_branch, self.routes, self.split(factors)))

    def at(self, times: Ints | slice, variants: slice = slice(None)) -> Self:
        return replace(self, routes=(self.routes[0].at(times, variants), self.routes[1].at(times, variants)))

    def warmed(self, warmth: Floats) -> Self:
        return replace(self, routes=(self.routes[0].warmed(warmth), self.routes[1].warmed(warmth)))


@dataclass(frozen=True)
class PowerBalance(Objective):
    """Equation 1 for a transformer's G, or equation 2 for its B, once its R and X are known."""

    branch: int
    kind: int
    """0 for watts and G, and 1 for vars and B."""
    primary: Floats
    """What the primary meter reads of that kind, at each time."""
    load: Floats
    """The watts and vars at the LV terminals: (2, times)."""
    voltage: Floats
    """The voltage there, seen from HV at the neutral tap."""
    impedance: Floats
    """R and X as solved, and G and B as booked, at the neutral tap: (variants, 4)."""
    warmth: Floats | float = 1.0

    @property
    def unknowns(self) -> int:
        return 1

    @property
    def reading(self) -> Floats:
        return self.primary

    def equation(self, factors: Floats) -> Floats:
        (p, q), (r, x, g, b) = self.load, self.impedance.T[..., None]
        sent = sending_power(p, q, self.voltage, self._sent_v, (r * self.warmth, x, g * factors, b * factors))
        return self.primary - sent[self.kind]

    def at(self, times: Ints | slice, variants: slice = slice(None)) -> Self:
        primary, load, voltage = self.primary[times], np.ascontiguousarray(self.load[:, times]), self.voltage[times]
        return replace(self, primary=primary, load=load, voltage=voltage, impedance=self.impedance[variants])

    def warmed(self, warmth: Floats) -> Self:
        return replace(self, warmth=warmth[self.branch])

    @cached_property
    def _sent_v(self) -> Floats:
        (p, q), (r, x) = self.load, self.impedance.T[:2, :, None]
        return sending_voltage(p, q, self.voltage, r, x)
