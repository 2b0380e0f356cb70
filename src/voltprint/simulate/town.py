"""Simulate a town from end to end, and write down the answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from voltprint.model.faults import Kind
from voltprint.numerics.arrays import Bools
from voltprint.simulate.changes import (
    Change,
    Event,
    Stages,
    homes_touched,
    joints_table,
    list_stages,
    plan_bad_joints,
    plan_events,
    rephase,
    solve_stages,
    stage_steps,
)
from voltprint.simulate.demand import draw_demand
from voltprint.simulate.draws import energy_kwh, streams, wall_clock
from voltprint.simulate.faults import plan_line_outages, plant_faults, shed_load
from voltprint.simulate.grid import Grid, conductor_numbers, loop_ohm
from voltprint.simulate.layout import lay_out_grid
from voltprint.simulate.meters import (
    choose_energy_only,
    choose_thefts,
    hide_stolen_power,
    install_meters,
    read_meters,
    total_heads,
)
from voltprint.simulate.neutrals import neutrals_table, plan_neutrals
from voltprint.simulate.power_flow import Flow, list_points
from voltprint.simulate.records import (
    add_places,
    choose_unrecorded,
    erase_transformers,
    write_records,
    write_transformer_records,
)
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.supply import Regulators, Supply, controls_table, draw_supply

KEY = ["meter", "channel"]
PLACE = ["transformer", "phase"]


_DEFAULT_SPEC = TownSpec()


@dataclass(frozen=True, eq=False)
class Town:
    """What a utility would hold on a simulated town, and the answers.

    Blank text is the empty string, and a blank time is `NaT`. A phase between two phases is `AB`, `BC` or `CA`.

    Attributes:
        readings: `timestamp` (the interval's end), `meter`, `channel`, `voltage`, and `p_kw` and `q_kvar` if they are
            reported. A gap is a missing row. A meter's only channel carries all its power. Where it has several, each
            carries the power of its first terminal.
        records: `meter`, `role`, `transformer` and `phase`, with the utility's mistakes, and `x` and `y` with
            `has_places`. It is `None` if there are neither heads nor customers' records.
        truth: One row for each reporting customer channel, as it is at the end: `meter`, `channel`, `transformer`,
            `phase`, `feeder`, `loop_r_ohm` and `loop_x_ohm`. The loop runs from the LV terminals, over the two
            conductors that the channel is across. A channel that moved has `changed_at`, `transformer_before` and
            `phase_before`. `fault` is the kind of its gravest fault.
        grid: The true network at the start, including the homes that do not report.
        faults: Every planted fault, including those of heads: `meter`, `channel`, `kind` (as `fault` in
            `quality.csv`), `cause` (the field of `Faults`) and `amount`. `first` and `last` bound a fault that does not
            hold throughout, and a swap has only `first`.
        changes: `kind`, `subject` (a meter, feeder or transformer) and `changed_at`, the first timestamp after it.
        losses: `transformer` and `loss_kwh`, the energy lost over the record in its LV phases, neutrals, services and
            bad joints, but not in the transformer itself. Two tied transformers are each given half of their sum.
        thefts: `meter`, `transformer` and `stolen_kwh`, the net energy that the meter did not record.
        joints: `meter`, `extra_ohm` and `since`, the first timestamp after it loosened, or blank if it was always bad.
        controls: Every regulator and capacitor bank at each interval's end: `kind`, `node`, `phase`, `timestamp` and
            `position`, which is a regulator's tap, or 1 for a closed bank.
        transformer_records: `transformer`, `mv_feeder`, `substation`, `kva`, `phases`, and `x` and `y` in metres, all
            as booked.
        transformer_truth: `transformer` and its `mv_feeder` at the end, with `changed_at` and `mv_feeder_before` if it
            was transferred. `tied_with` is the transformer to which its LV network is joined.
        neutrals: A row for each meter that reads to the neutral beyond a `FailingNeutral`, heads included: the fault's
            `transformer`, `place`, `ohm`, `timing` and `since` (blank if it was always there), and the `meter`.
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
    neutrals: pd.DataFrame = field(default_factory=pd.DataFrame)


def simulate_town(spec: TownSpec = _DEFAULT_SPEC, seed: int = 0, rephased: Mapping[str, str] = {}) -> Town:
    """Simulate a town. The same spec and seed give the same town.

    The grid is laid out, its load and supply are drawn, and a power flow is solved every five minutes. The meters then
    read the result, and the records are written. Each part has its own random stream, so a change to the meters or the
    records leaves the grid and its load alone, as long as the record keeps its length.

    Args:
        spec: The kind of town.
        seed: A whole number, 0 or more.
        rephased: The phases on which to put some single-phase meters from the start. Demand, supply and meter errors
            stay the same, while `truth`, `grid` and the records follow the new phases.

    Raises:
        InputError: If the grid cannot carry its load, or has too few suitable homes, meters or transformers for what
            the spec asks. Also if `rephased` has an unknown or three-phase meter, or a phase that its transformer
            lacks.
    """
    for_grid, for_demand, for_supply, for_rollout, for_meters, for_records, *others = streams(seed, 16)
    for_unrecorded, for_changes, for_faults, for_joints, for_thefts, *others = others
    for_outages, for_energy_only, for_places, for_transformer_records, for_neutrals = others
    grid = rephase(lay_out_grid(spec, for_grid), rephased)
    points = list_points(grid)
    metered = install_meters(spec, grid, points, for_rollout)
    unrecorded = choose_unrecorded(spec, points[metered], for_unrecorded)
    metered = metered & ~((points["role"] == "head") & points["transformer"].isin(unrecorded)).to_numpy()
    installed = grid.all_channels.loc[lambda channels: channels["meter"].isin(points.loc[metered, "meter"])]

    changes = plan_events(spec, grid, installed, for_changes)
    events = plan_bad_joints(spec, installed, homes_touched(grid, changes), for_joints) + changes
    neutrals = plan_neutrals(spec, grid, points[metered], for_neutrals)
    failures = [Event(Change.NEUTRAL, "", at, one.node, extra_ohm=ohm) for one in neutrals for at, ohm in one.ohms()]
    stages = list_stages(grid, sorted(events + failures, key=lambda event: event.interval))
    new_pv = {e.subject: e.interval * spec.steps_per_interval for e in events if e.kind == Change.NEW_PV}
    demand = draw_demand(spec, grid, for_demand, new_pv)
    supply, regulators = draw_supply(spec, grid, for_supply), Regulators(spec, grid)
    outages = plan_line_outages(spec, stages, installed["meter"], for_outages)
    shed_load(spec, grid, outages, demand, supply)
    flow = solve_stages(spec, stages, demand, supply, regulators)
    controls = controls_table(spec, grid, regulators, supply.capacitors_closed)
    losses = _losses_table(spec, stages, flow, supply)
    flow = flow.at(metered)
    thefts = choose_thefts(spec, flow, homes_touched(grid, events), for_thefts)
    flow = hide_stolen_power(spec, flow, thefts)

    connections = _trace_connections(spec, stages, metered)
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
        truth=_truth_table(connections, faults),
        grid=stages[0],
        faults=faults,
        changes=_changes_table(spec, changes),
        losses=losses,
        thefts=thefts,
        joints=joints_table(spec, events),
        controls=controls,
        transformer_records=write_transformer_records(spec, stages, unrecorded, for_transformer_records),
        transformer_truth=_transformer_truth_table(spec, stages, changes),
        neutrals=neutrals_table(spec, stages[max(stages)], points[metered], neutrals),
    )
    if spec.faults.daylight_saving:
        _follow_daylight_saving(spec, town)
    return town


def _losses_table(spec: TownSpec, stages: Stages, flow: Flow, supply: Supply) -> pd.DataFrame:
    """What leaves each transformer's terminals and reaches no load. `flow` holds every point, metered or not.

    Two tied transformers feed each other's loads, so each is given half of their joint losses.
    """
    others = stages[0].nodes.loc[supply.other_nodes, ["transformer"]]
    parts = [others.assign(loss_kwh=-energy_kwh(supply.other_kw.sum(axis=2))).query("transformer != ''")]
    for grid, steps in stage_steps(spec, stages):
        points = list_points(grid)
        sign = np.where(points["role"] == "head", 1, -1)
        parts.append(points[["transformer"]].assign(loss_kwh=sign * energy_kwh(flow.p_kw[steps])))
    losses = pd.concat(parts).groupby("transformer")["loss_kwh"].sum()
    partner_kwh = stages[0].transformers.set_index("transformer")["tied_with"].map(losses)
    return ((losses + partner_kwh) / 2).fillna(losses).rename("loss_kwh").reset_index()


def _trace_connections(spec: TownSpec, stages: Stages, metered: Bools) -> pd.DataFrame:
    """Each metered point's latest connection, heads included, and if it moved, when and from where."""
    first = latest = list_points(stages[0])
    changed_at = pd.Series(pd.NaT, first.index, "datetime64[ns]")
    for interval, grid in stages.items():
        earlier, latest = latest, list_points(grid)
        changed_at[(earlier[PLACE] != latest[PLACE]).any(axis=1)] = spec.interval_end(interval)
    before = {f"{name}_before": first[name].where(changed_at.notna(), "") for name in PLACE}
    on_leg = latest["by_leg"] & latest["across"].isin(["1N", "2N"])
    across = latest["across"].mask(on_leg, "12")
    z_ohm = loop_ohm(grid, latest["node"].to_numpy(), conductor_numbers(across, 0), conductor_numbers(across, 1))
    connections = latest.join(grid.nodes["feeder"], on="node").assign(
        loop_r_ohm=z_ohm.real,
        loop_x_ohm=z_ohm.imag,
        changed_at=changed_at,
        **before,
        on_leg=on_leg,
        tied_with=latest["transformer"].map(grid.transformers.set_index("transformer")["tied_with"]),
    )
    return connections[metered].drop(columns=["node", "across", "by_leg"]).reset_index(drop=True)


def _truth_table(connections: pd.DataFrame, faults: pd.DataFrame) -> pd.DataFrame:
    """The customers' channels, with their gravest fault. Swapped channels end on each other's phase.

    The two legs of a split-phase meter are one supply, and so one row with a blank channel.
    """
    by_leg = connections.loc[connections["on_leg"], "meter"]
    connections, faults = (
        table.assign(channel=table["channel"].mask(table["meter"].isin(by_leg), "")) for table in (connections, faults)
    )
    customers = connections[connections["role"] == "customer"].drop_duplicates(KEY)
    truth = customers.drop(columns=["role", "on_leg", "tied_with"]).set_index(KEY).assign(fault="")
    planted = set(faults["kind"])
    for kind in (kind for kind in reversed(Kind) if kind.value in planted):
        truth.loc[truth.index.isin(faults[faults["kind"] == kind].set_index(KEY).index), "fault"] = kind.value
    for _, swap in faults[faults["kind"] == Kind.SWAPPED].groupby("meter"):
        pair = truth.index.isin(swap.set_index(KEY).index)
        truth.loc[pair, [f"{name}_before" for name in PLACE]] = truth.loc[pair, PLACE].to_numpy()
        truth.loc[pair, "phase"] = truth.loc[pair, "phase"].to_numpy()[::-1]
        truth.loc[pair, "changed_at"] = swap["first"].iloc[0]
    return truth.reset_index()


def _changes_table(spec: TownSpec, events: list[Event]) -> pd.DataFrame:
    rows = [(event.kind.value, event.subject, spec.interval_end(event.interval)) for event in events]
    return pd.DataFrame(rows, columns=["kind", "subject", "changed_at"]).astype({"changed_at": "datetime64[ns]"})


def _transformer_truth_table(spec: TownSpec, stages: Stages, events: list[Event]) -> pd.DataFrame:
    """Each transformer's latest MV feeder, and if it was transferred, when and from where."""
    first, last = stages[0].transformers, stages[max(stages)].transformers
    transfers = _changes_table(spec, [event for event in events if event.kind == Change.MV_TRANSFER])
    changed_at = transfers.set_index("subject")["changed_at"].reindex(first["transformer"]).to_numpy()
    return last[["transformer", "mv_feeder"]].assign(
        changed_at=changed_at,
        mv_feeder_before=first["mv_feeder"].where(~np.isnat(changed_at), ""),
        tied_with=last["tied_with"],
    )


def _follow_daylight_saving(spec: TownSpec, town: Town) -> None:
    """Put every time on the wall clock, but for the readings of meters that ignore it."""
    ignoring = town.readings["meter"].isin(town.faults.loc[town.faults["kind"] == Kind.DAYLIGHT_SAVING, "meter"])
    steady = town.readings["timestamp"]
    town.readings["timestamp"] = steady.where(ignoring, wall_clock(steady, spec.start, spec.time_zone))
    dated = town.truth, town.faults, town.changes, town.joints, town.controls, town.transformer_truth, town.neutrals
    for table in dated:
        for name in table.select_dtypes("datetime"):
            table[name] = wall_clock(table[name], spec.start, spec.time_zone)
