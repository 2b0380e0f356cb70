"""The books of a simulated MV network: the plant that they leave out, and the connections that they have wrong."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from voltprint.numerics.arrays import Bools, Ints
from voltprint.simulate.feeder_layout import Layout, choose
from voltprint.simulate.feeder_plant import by_drop
from voltprint.simulate.feeder_spec import FeederSpec
from voltprint.simulate.grid import MV_LINE_V

ELSEWHERE = "elsewhere"
"""The true bus of a transformer on a feeder that is not in the books."""
UNIT_SLIPS = (1000.0, 3.28, 0.001)  # Milliohms for ohms, feet for metres, and kilometres for metres.
NEAREST_OPEN_POINTS = 3


class Fault(NamedTuple):
    """One row of `SimulatedFeeder.faults`."""

    kind: str
    element: str
    booked: str
    true: str


@dataclass(frozen=True, eq=False)
class Misbooked:
    """A network as it is, and as it is on record."""

    real: Layout
    books: Layout
    head_of: Ints
    """For each transformer, the one whose head meter is on record as its own."""
    faults: list[Fault]


def misbook(spec: FeederSpec, layout: Layout, metered: Bools, on_load: Bools, rng: np.random.Generator) -> Misbooked:
    """Part the books from the truth. A transformer has at most one fault, and only a `metered` one has any.

    Raises:
        InputError: The network has no room for so many faults.
    """
    for_units, for_buses, for_points, for_slips = rng.spawn(4)
    free, picked = metered.copy(), []
    for name, each in (("wrong_buses", 1), ("wrong_feeders", 1), ("swapped_heads", 2)):
        picked.append(choose(for_units, free, each * getattr(spec, name), name))
        free[picked[-1]] = False
    faults: list[Fault] = []
    real, books = _misplace(layout, picked[0], picked[1], for_buses, faults)
    head_of, names = np.arange(spec.transformers), layout.transformers.transformer
    for first, second in picked[2].reshape(-1, 2):
        head_of[[first, second]] = second, first
        for own, other in ((first, second), (second, first)):
            faults.append(Fault("swapped_heads", f"{names[own]}-head", names[other], names[own]))
    ties = list(layout.ties)
    for _ in range(spec.moved_open_points):
        tie = next((tie for tie in ties if _open_points(real, tie).any()), ties[0])
        [row], lines = choose(for_points, _open_points(real, tie), 1, "moved_open_points"), real.lines
        real = replace(real, lines=lines.assign(closed=(lines.closed & (lines.index != row)) | (lines.line == tie)))
        faults.append(Fault("moved_open_point", tie, tie, lines.line[row]))
        ties.remove(tie)
    books = _leave_out(spec, _slip_units(spec, books, for_slips, faults), on_load)
    return Misbooked(real, books, head_of, faults)


def _misplace(
    layout: Layout, on_wrong_bus: Ints, on_wrong_feeder: Ints, rng: np.random.Generator, faults: list[Fault]
) -> tuple[Layout, Layout]:
    """The true layout and the booked one, in which those transformers are on other buses."""
    real, booked, feeder = layout.transformers.copy(), layout.transformers.copy(), layout.feeder_of
    for unit in on_wrong_bus:
        own = feeder.index[feeder == feeder[real.hv_bus[unit]]]
        apart = np.abs(layout.drop[layout.rows(own)] - layout.drop[layout.rows([real.hv_bus[unit]])])
        booked.loc[unit, "hv_bus"] = own[choose(rng, apart > apart.max() / 2, 1, "wrong_buses")[0]]
    for unit in on_wrong_feeder:
        if len(others := feeder.index[feeder != feeder[real.hv_bus[unit]]]):
            booked.loc[unit, "hv_bus"] = others[rng.integers(len(others))]
        else:
            real.loc[unit, "hv_bus"] = ELSEWHERE
    for kind, units in (("wrong_bus", on_wrong_bus), ("wrong_feeder", on_wrong_feeder)):
        faults += [Fault(kind, real.transformer[unit], booked.hv_bus[unit], real.hv_bus[unit]) for unit in units]
    sources = (*layout.sources, *{ELSEWHERE} & {*real.hv_bus})
    return replace(layout, transformers=real, sources=sources), replace(layout, transformers=booked)


def _open_points(real: Layout, tie: str) -> Bools:
    """The nearest lines that could be open in place of the tie, so that a few transformers are fed through it.

    No regulator is between them and the tie, as it would be fed backwards.
    """
    lines, ends = real.lines, real.rows(real.lines.set_index("line").loc[tie, ["from_bus", "to_bus"]].tolist())
    on_way, zone = real.routes.path[ends, : len(lines)] > 0, real.zone[real.network.lines.to_bus]
    near = (on_way & ~on_way[::-1] & (zone == real.zone[ends, None])).any(axis=0) & (real.carried_kva > 0)
    near &= lines.from_bus.isin(real.feeder_of.index).to_numpy() & ~lines.line.isin(real.ties).to_numpy()
    suitable = np.zeros(len(lines), bool)
    for row in sorted(np.flatnonzero(near), key=real.carried_kva.__getitem__):
        opened = replace(real, lines=lines.assign(closed=lines.closed & (lines.index != row)))
        suitable[row] = not opened.routes.path[ends].any(axis=1).all()  # It is on no ring.
        if suitable.sum() == NEAREST_OPEN_POINTS:
            break
    return suitable


def _slip_units(spec: FeederSpec, books: Layout, rng: np.random.Generator, faults: list[Fault]) -> Layout:
    if not spec.unit_slips:
        return books
    lines = books.lines.copy()
    matters = lines.index.isin(by_drop(books)[: (len(lines) + 1) // 2]) & (lines.r_ohm * books.carried_kva > 0)
    for row in choose(rng, matters, spec.unit_slips, "unit_slips"):
        factor = rng.choice(UNIT_SLIPS)
        lines.loc[row, ["r_ohm", "x_ohm"]] *= factor
        faults.append(Fault("unit_slip", lines.line[row], f"{factor:g}", "1"))
    return replace(books, lines=lines)


def _leave_out(spec: FeederSpec, books: Layout, on_load: Bools) -> Layout:
    """The books without the spec's `unbooked` plant. The two sides of an unbooked regulator are one bus."""
    out, lines, units, customers = spec.unbooked, books.lines, books.transformers, books.customers
    lines = lines[~lines.line.isin(books.rings * ("rings" in out) + books.ties * ("open_ties" in out))]
    if "charging" in out:
        lines = lines.drop(columns="b_siemens", errors="ignore")
    if "on_load_tap_changers" in out:
        steps = units.tap_step_percent.mask(units.index.isin(np.flatnonzero(on_load)), 0)
        units = units.assign(tap_step_percent=steps)
    if "regulators" in out and spec.regulators:
        regulators = units[1000 * units.lv_kv == MV_LINE_V]
        lines = lines.replace({"from_bus": dict(zip(regulators.lv_bus, regulators.hv_bus, strict=True))})
        units = units.drop(index=regulators.index, columns="lv_bus")
    hidden = np.where(customers.generator, "mv_generators" in out, "mv_customers" in out)
    return replace(
        books,
        lines=lines.reset_index(drop=True),
        transformers=units,
        capacitors=books.capacitors[:0] if "capacitors" in out else books.capacitors,
        customers=customers[~hidden],
    )


def fault_table(faults: list[Fault]) -> pd.DataFrame:
    """The faults, one to a row."""
    return pd.DataFrame(faults, columns=list(Fault._fields), dtype=object)
