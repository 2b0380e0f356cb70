"""Run the simulator's steps in order."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from voltprint.data.faults import Kind
from voltprint.simulate.changes.events import Change
from voltprint.simulate.changes.planning import homes_touched, plan_events
from voltprint.simulate.changes.stages import list_stages, solve_stages
from voltprint.simulate.demand import draw_demand
from voltprint.simulate.draws import streams
from voltprint.simulate.faults.outages import plan_line_outages, shed_load
from voltprint.simulate.faults.planting import plant_faults
from voltprint.simulate.grid import Grid
from voltprint.simulate.joints import joints_table, plan_bad_joints
from voltprint.simulate.layout import lay_out_grid
from voltprint.simulate.local_time import wall_clock
from voltprint.simulate.losses import losses_table
from voltprint.simulate.meters import choose_energy_only, install_meters, read_meters, total_heads
from voltprint.simulate.places import add_places
from voltprint.simulate.power_flow import list_points
from voltprint.simulate.records import write_records
from voltprint.simulate.rephasing import rephase
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.supply import draw_supply
from voltprint.simulate.thefts import choose_thefts, hide_stolen_power
from voltprint.simulate.transformer_records import write_transformer_records
from voltprint.simulate.truth import changes_table, trace_connections, transformer_truth_table, truth_table
from voltprint.simulate.unrecorded import choose_unrecorded, erase_transformers
from voltprint.simulate.voltage_control import Regulators, controls_table

_DEFAULT_SPEC = TownSpec()


@dataclass(frozen=True, eq=False)
class Town:
    """What a utility would hold, and the answers. A blank channel or phase is the empty string.

    readings: `timestamp` (the interval's end), `meter`, `channel`, `voltage`, and `p_kw`, `q_kvar` if reported.
    records: `meter`, `role`, `transformer`, `phase`, and `x`, `y` with `has_places`; None with neither heads nor
        customer records.
    truth: for each reporting customer channel, `meter`, `channel`, `transformer`, `phase`, `feeder`, `loop_r_ohm`
        and `loop_x_ohm` at the end; `changed_at`, `transformer_before`, `phase_before` if it moved; and `fault`.
    grid: the network at the start.
    faults: `meter`, `channel`, `kind`, `cause` (the field of `Faults`), `amount`, `first`, `last`; heads included.
    changes: `kind`, `subject` (a meter, feeder or transformer) and `changed_at`, the first timestamp after it.
    losses: `transformer` and `loss_kwh`, the losses in its LV cables over the record.
    thefts: `meter`, `transformer` and `stolen_kwh`, the net energy that the meter did not record.
    joints: `meter`, `extra_ohm` and `since`, the first timestamp after it loosened; NaT if it was always bad.
    controls: `kind` (regulator or capacitor), `node`, `phase`, `timestamp`, and the `position` at that time: a
        regulator's tap, or 1 for a closed bank.
    transformer_records: `transformer`, `mv_feeder`, `substation`, `kva`, `phases`, and `x`, `y` in metres, as booked.
    transformer_truth: `transformer`, `mv_feeder` at the end; `changed_at` and `mv_feeder_before` if it was
        transferred; and `tied_with`, the transformer to which its LV network is joined.
    """

    readings: pd.DataFrame
    records: pd.DataFrame | None
    truth: pd.DataFrame
    grid: Grid
    faults: pd.DataFrame
    changes: pd.DataFrame
    losses: pd.DataFrame
    thefts: pd.DataFrame
    joints: pd.DataFrame
    controls: pd.DataFrame
    transformer_records: pd.DataFrame
    transformer_truth: pd.DataFrame


def simulate_town(spec: TownSpec = _DEFAULT_SPEC, seed: int = 0, rephased: Mapping[str, str] = {}) -> Town:
    """Simulate a town. The same spec and seed give the same town.

    Each step has its own random stream, so a change to the meters or the records leaves the grid and its load alone.
    `rephased` puts single-phase meters on the given phases from the start, with all else equal.
    """
    for_grid, for_demand, for_supply, for_rollout, for_meters, for_records, *others = streams(seed, 15)
    for_unrecorded, for_changes, for_faults, for_joints, for_thefts, *others = others
    for_outages, for_energy_only, for_places, for_transformer_records = others
    grid = rephase(lay_out_grid(spec, for_grid), rephased)
    points = list_points(grid)
    metered = install_meters(spec, grid, points, for_rollout)
    unrecorded = choose_unrecorded(spec, points[metered], for_unrecorded)
    metered = metered & ~((points["role"] == "head") & points["transformer"].isin(unrecorded)).to_numpy()
    installed = grid.all_channels.loc[lambda channels: channels["meter"].isin(points.loc[metered, "meter"])]

    changes = plan_events(spec, grid, installed, for_changes)
    events = plan_bad_joints(spec, installed, homes_touched(grid, changes), for_joints) + changes
    stages = list_stages(grid, events)
    new_pv = {e.subject: e.interval * spec.steps_per_interval for e in events if e.kind == Change.NEW_PV}
    demand = draw_demand(spec, grid, for_demand, new_pv)
    supply, regulators = draw_supply(spec, grid, for_supply), Regulators(spec, grid)
    outages = plan_line_outages(spec, stages, installed["meter"], for_outages)
    shed_load(spec, grid, outages, demand, supply)
    flow = solve_stages(spec, stages, demand, supply, regulators)
    controls = controls_table(spec, grid, regulators, supply.capacitors_closed)
    losses = losses_table(spec, stages, flow, supply)
    flow = flow.at(metered)
    thefts = choose_thefts(spec, flow, homes_touched(grid, events), for_thefts)
    flow = hide_stolen_power(spec, flow, thefts)

    connections = trace_connections(spec, stages, metered)
    if spec.head_totals:
        flow, connections = total_heads(flow, connections)
    energy_only = choose_energy_only(spec, flow.points, for_energy_only)
    readings = read_meters(spec, flow, for_meters)
    readings, faults = plant_faults(spec, flow, readings, connections, outages, energy_only, for_faults)
    if energy_only:
        readings.loc[readings["meter"].isin(energy_only), ["voltage", "q_kvar"]] = np.nan

    records = write_records(spec, grid, installed, for_records)
    if records is not None and unrecorded:
        records = erase_transformers(spec, grid, records, unrecorded, for_unrecorded)
    if records is not None and spec.has_places:
        records = add_places(records, grid, spec.wrong_place_share, for_places)
    town = Town(
        readings=readings,
        records=records,
        truth=truth_table(connections, faults),
        grid=stages[0],
        faults=faults,
        changes=changes_table(spec, changes),
        losses=losses,
        thefts=thefts,
        joints=joints_table(spec, events),
        controls=controls,
        transformer_records=write_transformer_records(spec, stages, unrecorded, for_transformer_records),
        transformer_truth=transformer_truth_table(spec, stages, changes),
    )
    if spec.faults.daylight_saving:
        _follow_daylight_saving(spec, town)
    return town


def _follow_daylight_saving(spec: TownSpec, town: Town) -> None:
    """Put every time on the wall clock, but for the readings of meters that ignore it."""
    ignoring = town.readings["meter"].isin(town.faults.loc[town.faults["kind"] == Kind.DAYLIGHT_SAVING, "meter"])
    steady = town.readings["timestamp"]
    town.readings["timestamp"] = steady.where(ignoring, wall_clock(steady, spec.start, spec.time_zone))
    for table in (town.truth, town.faults, town.changes, town.joints, town.controls, town.transformer_truth):
        for name in table.select_dtypes("datetime"):
            table[name] = wall_clock(table[name], spec.start, spec.time_zone)
