"""Decide which two conductors each channel is across: the kinds of supply, and the kinds of meter on them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.readings import LINE_CHANNELS
from voltprint.simulate.draws import pick_share
from voltprint.simulate.grid import NEUTRAL, PAIR_FROM, PHASES, TERMINALS, Grid, phase_of
from voltprint.simulate.spec import TownSpec


def wire_grid(
    spec: TownSpec, nodes: pd.DataFrame, transformers: pd.DataFrame, homes: pd.DataFrame, rng: np.random.Generator
) -> Grid:
    """The grid with the spec's supplies and meters, from a layout in which every channel has one phase's letter."""
    for_transformers, for_homes, for_heads = rng.spawn(3)
    transformers = _wind(spec, transformers, for_transformers)
    units = transformers.set_index("transformer")
    homes, heads = _wire(spec, units, homes, for_homes), _wire(spec, units, _heads(transformers), for_heads)
    grid = Grid(nodes, transformers, homes, heads, spec.nominal_v)
    return _mix_split_phase_meters(spec, grid, for_homes) if spec.split_phase else grid


def _wind(spec: TownSpec, units: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each transformer's primary phases and its kind of secondary."""
    on_pole = units["phase"] != "ABC"
    delta = _some(rng, ~on_pole, spec.delta_share)
    two_phase = _some(rng, on_pole & (units["lateral"] == ""), spec.two_phase_pole_share)
    return units.assign(
        phase=units["phase"].mask(two_phase, units["phase"].map(PAIR_FROM)),
        vector_group=units["vector_group"].mask(delta, units["vector_group"].str.replace("yn", "y")),
        secondary=np.select([delta, on_pole & spec.split_phase], ["delta", "split"], "star"),
        phase_v=spec.nominal_v / np.select([delta, ~on_pole & spec.split_phase], [np.sqrt(3), 2], 1),
    )


def _heads(transformers: pd.DataFrame) -> pd.DataFrame:
    """A head's terminals are in the order of the phases. Between two phases, a pole's one channel has no name."""
    rows = [
        (f"{unit.transformer}-head", terminal, unit.transformer, phase, unit.lv_node)
        for unit in transformers.itertuples()
        for terminal, phase in (zip(TERMINALS, PHASES, strict=True) if len(unit.phase) != 2 else [("", unit.phase)])
        if phase in unit.phase
    ]
    return pd.DataFrame(rows, columns=["meter", "channel", "transformer", "phase", "node"])


def _wire(spec: TownSpec, units: pd.DataFrame, channels: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Give each channel its conductors, and the phase and the name that go with them."""
    unit_phase, secondary = (channels["transformer"].map(units[column]) for column in ("phase", "secondary"))
    meter, on_pole = channels["meter"], unit_phase != "ABC"
    three_phase = meter.duplicated(keep=False)
    chosen = _some(rng, three_phase & (secondary == "star") & ~meter.duplicated(), spec.line_to_line_share)
    between_lines = (secondary == "delta") | meter.isin(meter[chosen])

    first = channels["phase"].str[0]
    last = ~meter.duplicated(keep="last")
    next_terminal = first.shift(-1, fill_value="").mask(last, first.shift(2, fill_value=""))
    lines = (first + next_terminal).where(three_phase, first.map(PAIR_FROM))
    across = lines.where(between_lines, first + NEUTRAL).mask(secondary == "split", "12")
    names = dict(zip(TERMINALS, LINE_CHANNELS if spec.names_line_channels else TERMINALS, strict=True))
    return channels.assign(
        channel=channels["channel"].mask(between_lines & three_phase, channels["channel"].map(names)),
        phase=unit_phase.where(on_pole, across.map(phase_of)),
        across=across,
        by_leg=False,
    )


def _mix_split_phase_meters(spec: TownSpec, grid: Grid, rng: np.random.Generator) -> Grid:
    """Turn some homes into network homes and 120 V homes, and give some of those with two legs a channel for each."""
    homes = grid.channels
    on_pole = homes["across"] == "12"
    network = _some(rng, ~on_pole & (homes["channel"] == ""), spec.network_meter_share)
    across = homes["across"].mask(network, homes["phase"].map(PAIR_FROM))
    across = across.mask((on_pole | network) & (rng.random(len(homes)) < 0.5), across.str[::-1])
    one_leg = _some(rng, on_pole, spec.half_voltage_share)
    legs_wanted = round(spec.leg_meter_share * on_pole.sum())
    by_leg = _some(rng, on_pole & ~one_leg, legs_wanted / max(1, (on_pole & ~one_leg).sum()))
    homes = homes.assign(
        phase=homes["phase"].mask(network, homes["phase"].map(PAIR_FROM)),
        across=across.mask(one_leg, across.str[0] + NEUTRAL),
        by_leg=by_leg | _some(rng, network, spec.leg_meter_share),
    )
    return replace(grid, channels=homes)


def _some(rng: np.random.Generator, among: pd.Series, share: float) -> pd.Series:
    """Mark a share of the rows that `among` marks."""
    chosen = np.zeros(len(among), bool)
    chosen[among] = pick_share(rng, among.sum(), share)
    return pd.Series(chosen, among.index)
