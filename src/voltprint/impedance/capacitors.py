"""Find when a feeder's capacitors and reactors were switched.

A step of Q vars shows as a jump in the source's vars that no load has, and as a jump of X Q / U² in each voltage.
Here X is the reactance that the meter shares with the bank. The first says how much was switched, and the second where.
"""

from itertools import product

import numpy as np

from voltprint.impedance.mv_flow import Flow, mv_power_flow
from voltprint.model.network import Feeder, Measurements
from voltprint.numerics.arrays import Floats, mean_or_zero, spread

MOST_STATES = 256
"""Of all the banks together. The smallest banks stay as booked if there would be more."""
SWITCHING = 8.0
"""Minus the log of the chance that a bank switches at one reading, with a margin for errors that are not normal."""
BALANCE = 0.2
"""The standard deviation of the vars that the source's meter may be off by at one reading, as a share of the load.

It is ten times the real error, which lasts, so that many readings count as one.
"""
AS_BOOKED = 1e-4
"""What it costs to be one step from the books at one reading. It decides only for a bank that never moves."""


def switching(feeder: Feeder, measurements: Measurements, load: Floats, level: Floats) -> Floats:
    """The most likely number of steps that each bank has on at each time, by Viterbi's algorithm.

    Args:
        feeder: The network as booked.
        measurements: Cleaned readings.
        load: Each transformer's watts and vars, of shape (2, transformers, times).
        level: The source's voltage in per unit.
    """
    booked = np.array([bank.steps_on for bank in feeder.banks], float)
    if not len(booked):
        return np.zeros((0, len(level)))

    def shown(flow: Flow) -> Floats:
        voltage = np.vstack([flow.sent_voltage[:1], flow.voltage[feeder.lines :], flow.sent_voltage[feeder.lines :]])
        return np.vstack([flow.source_power[1] / (voltage[0] / feeder.nominal_v) ** 2, np.log(voltage)])

    ohm, each = feeder.booked[..., None], np.column_stack([np.eye(len(booked)), 0 * booked])
    usual = np.repeat(load.mean(axis=2, keepdims=True), each.shape[1], axis=2)
    effect = shown(mv_power_flow(feeder, ohm, np.outer(feeder.zone_v, np.ones(each.shape[1])), usual, None, each))
    effect = effect[:, :-1] - effect[:, -1:]
    without = shown(mv_power_flow(feeder, ohm, np.outer(feeder.zone_v, level), load, None, 0 * booked[:, None]))
    residual = np.vstack([measurements.power_va[1, 0] / level**2, np.log(measurements.voltage_v)]) - without
    jump, heard = np.diff(residual), np.count_nonzero(~np.isnan(residual), axis=1) > 2
    for zone in np.unique(feeder.meter_zone):
        if (own := heard & np.r_[False, feeder.meter_zone == zone]).any():
            jump[own] -= mean_or_zero(jump[own], 0)
            effect[own] -= effect[own].mean(axis=0)
    states = _states(feeder, np.abs(effect[0]))
    cost = AS_BOOKED * np.abs(states - booked).sum(axis=1)[:, None] + np.zeros(len(level))
    if not np.isnan(measurements.power_va[1, feeder.heads]).all(axis=1).any():
        scale = BALANCE * np.hypot(*load).sum(axis=0).mean()
        cost += np.nan_to_num(((residual[0] - (states @ effect[0])[:, None]) / scale) ** 2 / 2)
    return _viterbi(states, *_whitened(_across_gaps(residual, jump)[heard], effect[heard]), cost).T


def _across_gaps(residual: Floats, jump: Floats) -> Floats:
    """The jumps, with the source's taken from its last reading, so that a switching in a gap is not lost."""
    known = np.flatnonzero(~np.isnan(residual[0]))
    jump[0, known[1:] - 1] = np.diff(residual[0, known])
    return jump


def _states(feeder: Feeder, step_var: Floats) -> Floats:
    choices, count = [range(bank.steps_on, bank.steps_on + 1) for bank in feeder.banks], 1
    for k in np.argsort(-step_var).tolist():
        if feeder.banks[k].switched and (count := count * (feeder.banks[k].steps + 1)) <= MOST_STATES:
            choices[k] = range(feeder.banks[k].steps + 1)
    return np.array(list(product(*choices)), float)


def _whitened(jump: Floats, effect: Floats) -> tuple[Floats, Floats]:
    """Both in standard deviations of each meter's jumps. One with jumps that no bank explains counts less."""
    noise = np.maximum(np.nan_to_num(spread(jump)), 0.05 * np.abs(effect).max(axis=1, initial=0) + 1e-9)[:, None]
    jump, effect = jump / noise, effect / noise
    left = np.nan_to_num(jump) - effect @ np.linalg.pinv(effect) @ np.nan_to_num(jump)
    noise = np.maximum(np.sqrt(np.mean(left**4, axis=1, keepdims=True) ** 0.5 / 2), 1)
    return jump / noise, effect / noise


def _viterbi(states: Floats, jump: Floats, effect: Floats, cost: Floats) -> Floats:
    """The sequence of states with the least cost, and the least |jump - effect · move|² / 2: (times, banks)."""
    moves, which = np.unique((states[:, None] - states).reshape(-1, states.shape[1]), axis=0, return_inverse=True)
    moved = effect @ moves.T
    price = (~np.isnan(jump).T @ moved**2) / 2 - np.nan_to_num(jump).T @ moved + SWITCHING * (moves != 0).sum(axis=1)
    which, total, came_from = which.reshape(len(states), -1), cost[:, 0], []
    for time, own in enumerate(price, 1):
        options = total + own[which]
        came_from.append(options.argmin(axis=1))
        total = options.min(axis=1) + cost[:, time]
    path = [int(total.argmin())]
    for before in reversed(came_from):
        path.append(before[path[-1]])
    return states[path[::-1]]
