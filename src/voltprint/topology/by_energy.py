"""Place customers against the heads' energy: those with no voltage, and those whose voltage leaves a doubt."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.model.readings import Readings
from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints
from voltprint.numerics.grouped import firsts, members, numbered, sums
from voltprint.topology.changes import Breaks, Move
from voltprint.topology.confidence import ONE_PHASE, Answer, Confidence, Posterior
from voltprint.topology.evidence.energy import WAYS, Allocation, Balance, allocate
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.known import Known
from voltprint.topology.search import climb
from voltprint.topology.settings import Settings
from voltprint.topology.solution import Model
from voltprint.topology.systems import Systems

LIKELIEST = 8
"""How many of a channel's heads and phases are kept apart in its posterior."""


@dataclass(frozen=True)
class Flows:
    """What the balance was struck from, for the report and for finding ties."""

    heads: Supplies
    """The supply of each phase of each head. A head with only a total has an ``UNKNOWN`` phase."""
    rows: Ints
    """The customers' channels that have power."""
    allocation: Allocation


@dataclass(frozen=True)
class Heads:
    """The heads that have power, as one for each transformer."""

    rows: Ints
    """Their channels."""
    cell: Ints
    """For each of those, three times its head's number plus its phase."""
    total_only: Bools
    power_kw: Floats

    @staticmethod
    def of(power: Floats, rows: Ints, supplies: Supplies, whole: Bools) -> "Heads":
        """`supplies` and `whole`, which marks a channel that carries all phases, have an entry for each of `rows`."""
        head = numbered(supplies.transformer)
        # A total that was shared out equally among three voltages is still only a total.
        first = firsts(head)[head]
        copy = np.isclose(power[rows], power[rows[first]], equal_nan=True).all(axis=1)
        total_only = (np.bincount(head, whole) > 0) | ((np.bincount(head, ~copy) == 0) & (np.bincount(head) > 1))
        cell = len(PHASES) * head + supplies.phase * ~total_only[head]
        power_kw = np.full((len(total_only) * len(PHASES), power.shape[1]), np.nan, np.float32)
        power_kw[np.unique(cell)] = sums(numbered(cell), power[rows])
        return Heads(rows, cell, total_only, power_kw.reshape(len(total_only), len(PHASES), -1))

    def supplies(self, found: Supplies) -> Supplies:
        """Of every cell, given those of the heads' channels. A phase with no channel keeps its letter."""
        head, phase = np.divmod(np.arange(len(self.total_only) * len(PHASES)), len(PHASES))
        lettered = ~self.total_only[self.cell // len(PHASES)]
        phase[self.cell[lettered]] = found.phase[lettered]
        return Supplies(found.transformer[firsts(self.cell // len(PHASES))][head], phase)


def by_energy(
    readings: Readings, answer: Answer, known: Known, no_voltage: Bools, settings: Settings
) -> tuple[Answer, Flows | None]:
    """Count the energy balance too, where there are heads with power.

    Args:
        readings: The usable channels, with their mean power in kW.
        answer: What the voltages and the records showed.
        known: What is on record.
        no_voltage: The channels with no voltage, whose answer so far is their record.
        settings: The method's constants.

    Returns:
        The new answer, and the balance that it came from. Without heads, they are the old answer and None.
    """
    p_kw = readings.pattern_kw  # The balance fits each head's gain itself.
    powered = np.zeros(len(no_voltage), bool) if p_kw is None else ~np.isnan(p_kw).all(axis=1)
    rows, head_rows = np.flatnonzero(powered & ~known.head), np.flatnonzero(powered & known.head)
    if p_kw is None or not len(rows) or not len(head_rows) or "energy" in settings.without:
        return answer, None
    systems, alone = Systems.find(known, answer.supplies, settings), known.share_of_meter == 1
    between = known.line_to_line | (systems.between[answer.supplies.transformer] > 0.5)
    power, pair, of_heads = _by_phase(p_kw, known, between), between & alone, answer.supplies.take(head_rows)
    heads = Heads.of(power, head_rows, of_heads, (known.total | pair)[head_rows])
    loads = power[rows], pair[rows], known.meter[rows]
    balance = Balance.of(readings.times, *loads, heads.power_kw, heads.total_only, settings)

    # Where the customers' records show that a head is on another transformer, they are placed again.
    cells, prior = heads.supplies(of_heads), answer.confidence.posterior.take(rows)
    for _ in range(2):
        found, chance, outside = _allocated(balance, prior, cells, known.take(rows), no_voltage[rows], settings)
        assumed, naming = cells, Posterior.certain(cells)
        if no_voltage[rows].any():
            stays = np.minimum(chance, found.chance[0])
            cells, naming = _named(heads, stays, answer, known, rows, no_voltage, settings)
        if cells.same_as(assumed).all():
            break

    posterior = _posterior(chance, outside, prior, naming, heads.total_only)
    placed = Answer(posterior.likeliest(), Confidence.plain(posterior, "energy"), [], chance[..., -1].sum(axis=1))
    idle = (chance.sum(axis=(1, 2)) < 0.5) | ~_settles(posterior, prior, placed.supplies)
    placed.confidence.decided_by[idle] = answer.confidence.decided_by[rows[idle]]
    # What the voltage has settled stays as it was, with its reasons.
    # So does its doubt about a move in the last hours, which a balance of the whole record cannot see.
    open_ = prior.of_supplies(answer.supplies.take(rows)) < settings.energy_asked
    asked = np.flatnonzero(no_voltage[rows] | (open_ & (answer.confidence.unsettled[rows] < 1 - settings.energy_asked)))
    moves = _moves(found, heads, cells, rows, no_voltage, placed.supplies, readings.times)
    answer = replace(answer, moves=[*answer.moves, *moves]).updated(rows[asked], placed.take(asked))

    # A head with only a total has no phase in the balance, and keeps any that it has.
    cells = replace(cells, phase=np.where(np.repeat(heads.total_only, len(PHASES)), UNKNOWN, cells.phase))
    renamed = np.flatnonzero(~cells.take(heads.cell).allows(of_heads))
    named = cells.take(heads.cell).filled_from(of_heads).take(renamed)
    sure = Confidence.plain(Posterior.certain(named), "energy")
    return answer.updated(head_rows[renamed], Answer(named, sure, [], np.zeros(len(named)))), Flows(cells, rows, found)


def _settles(posterior: Posterior, prior: Posterior, supplies: Supplies) -> Bools:
    """Whether the energy has taken most of the doubt about each supply, or about its transformer."""
    parts = supplies, replace(supplies, phase=np.full(len(supplies), UNKNOWN))
    return np.any([1 - posterior.of_supplies(part) < 0.3 * (1 - prior.of_supplies(part)) for part in parts], axis=0)


def _moves(
    found: Allocation,
    heads: Heads,
    cells: Supplies,
    rows: Ints,
    no_voltage: Bools,
    now: Supplies,
    times: pd.DatetimeIndex,
) -> list[Move]:
    """Of the channels with no voltage that are firmly in one cell at the start, and in another at the end."""
    chance = found.chance[..., :-1] + found.chance[..., -1:] * ONE_PHASE[0].astype(np.float32)
    chance[:, :, heads.total_only] = chance[:, :, heads.total_only].sum(axis=3, keepdims=True) * ONE_PHASE[0]
    chance = chance.reshape(*chance.shape[:2], -1)
    cell, firm = chance.argmax(axis=2), chance[[0, -1]].max(axis=2).min(axis=0) > 0.9
    movers = np.flatnonzero(no_voltage[rows] & firm & (cell[0] != cell[-1]))
    first, last = cell[0, movers] // len(PHASES), cell[-1, movers] // len(PHASES)
    alone = np.where(first == last, found.balance.meter[movers], -1)
    group, moves = numbered(first, last, alone, np.sum(cell[:, movers] == cell[0, movers], axis=0)), []
    for together in (movers[group == number] for number in np.unique(group)):
        at = times[1 + found.moment_of_move(together)]
        for row, start in zip(together, cell[0, together], strict=True):
            phase = now.phase[row] if heads.total_only[start // len(PHASES)] else cells.phase[start]
            after = int(now.transformer[row]), int(now.phase[row])
            moves.append(Move(int(rows[row]), at, (int(cells.transformer[start]), int(phase)), after))
    return moves


def _by_phase(power: Floats, known: Known, between: Bools) -> Floats:
    """A meter that reads between phases has L1's power on L1-L2. This puts it on L2-L3, the pair that lacks L1."""
    rows = np.flatnonzero(between & np.isclose(known.share_of_meter, 1 / len(PHASES)))
    rows = rows[np.argsort(known.meter[rows], kind="stable")]
    rows = rows[np.bincount(known.meter[rows])[known.meter[rows]] == len(PHASES)].reshape(-1, len(PHASES))
    source = np.arange(len(power))
    source[rows] = np.roll(rows, 1, axis=1)
    return power[source] if len(rows) else power


def _allocated(
    balance: Balance, prior: Posterior, cells: Supplies, known: Known, no_voltage: Bools, settings: Settings
) -> tuple[Allocation, Floats, Floats]:
    """Also each channel's latest chance of each head and way, and the factor on its chances of other supplies."""
    names, letters = cells.transformer[:: len(PHASES)], cells.phase.reshape(-1, len(PHASES))
    column = np.full(max(prior.transformer.max(), names.max()) + 2, -1)
    column[names] = np.arange(len(names))
    own = np.flatnonzero(column[prior.transformer] >= 0)
    table = np.zeros((len(no_voltage), len(names), len(PHASES)), np.float32)
    table[prior.of[own], column[prior.transformer[own]]] = prior.phases[own]
    untried = sums(prior.of, prior.phases, prior.transformer == UNKNOWN) / (max(known.transformers, len(names)) + 1)
    table = np.take_along_axis(table + untried[:, None].astype(np.float32), letters[None], axis=2) + np.float32(1e-9)
    elsewhere = np.maximum(1 - table.sum(axis=(1, 2)), 1e-9)
    on_three = np.select([known.total, known.phase == UNKNOWN], [1, 0.2], 0.01)
    on_three = (on_three * (no_voltage & (known.share_of_meter == 1))).astype(np.float32)
    ways = on_three[:, None, None]
    table = np.concatenate([table * (1 - ways), table.sum(axis=2, keepdims=True) * ways], axis=2)
    found = allocate(balance, table, elsewhere, on_three)
    ratio, outside = found.chance[-1] / (table + TINY), found.elsewhere / elsewhere
    least = np.maximum(ratio.max(axis=(1, 2)), outside) * np.exp(-settings.energy_beside_voltage) * ~no_voltage
    chance, outside = table * np.maximum(ratio, least[:, None, None]), np.maximum(outside, least)
    total = chance.sum(axis=(1, 2)) + outside * elsewhere
    return found, chance / total[:, None, None], outside / total


def _named(
    heads: Heads, chance: Floats, answer: Answer, known: Known, rows: Ints, no_voltage: Bools, settings: Settings
) -> tuple[Supplies, Posterior]:
    """The supply of each cell, and how sure that is. A head and its customers are clusters, which the score names.

    `chance` is that of being in a cell throughout.
    """
    head, way = np.divmod(chance.reshape(len(rows), -1).argmax(axis=1), WAYS)
    lettered = (way < len(PHASES)) & ~heads.total_only[head]
    cell = np.where(lettered, len(PHASES) * head + way, heads.cell[firsts(heads.cell // len(PHASES))][head])
    sure = np.where(lettered, chance.max(axis=(1, 2)), chance.sum(axis=2).max(axis=1)) > 0.9
    sure &= np.isin(cell, heads.cell)
    channels, cell = np.r_[heads.rows, rows[sure]], np.r_[heads.cell, cell[sure]]
    lettered = np.r_[~heads.total_only[heads.cell // len(PHASES)], lettered[sure]]
    told, said = known.take(channels), answer.supplies.take(channels)
    told = replace(
        told,
        meter=numbered(np.where(told.head, -1 - cell // len(PHASES), told.meter)),
        transformer=np.where(no_voltage[channels], told.transformer, said.transformer),
        phase=np.where(lettered, np.where(no_voltage[channels], told.phase, said.phase), UNKNOWN),
        transformers=max(known.transformers, answer.confidence.posterior.transformer.max() + 1),
    )
    cells, (used, cluster) = heads.supplies(answer.supplies.take(heads.rows)), np.unique(cell, return_inverse=True)
    labelled = Labelled(cluster, cells.take(used), True, told, settings)
    model = Model.of_records(labelled)
    [supplies] = deque(climb(model.score, labelled.supplies, model.near), 1)
    posterior = Confidence.of(replace(labelled, supplies=supplies), model, Breaks.none(len(cell))).posterior
    cells = heads.supplies(supplies.take(cluster[: len(heads.rows)]))
    return cells, Posterior.certain(cells).updated(used, posterior.take(firsts(cluster)))


def _posterior(chance: Floats, outside: Floats, prior: Posterior, naming: Posterior, total_only: Bools) -> Posterior:
    """A channel is on the supply of the cell that it passes, or else wherever its `prior` has it with no head."""
    chance = (chance[..., :-1] + chance[..., -1:] / len(PHASES)).reshape(len(outside), -1)
    cell = np.argsort(-chance, axis=1)[:, :LIKELIEST]
    weight, channel = np.take_along_axis(chance, cell, axis=1), np.repeat(np.arange(len(cell)), cell.shape[1])
    total = np.repeat(total_only, len(PHASES))[cell.ravel()]
    entry, row = members(naming.of, cell.ravel() - total * (cell.ravel() % len(PHASES)))
    own_letter = ONE_PHASE[cell.ravel()[entry] % len(PHASES)] * naming.phases[row].sum(axis=1, keepdims=True)
    passing = np.where(total[entry, None], own_letter, naming.phases[row]) * weight.ravel()[entry, None]
    others = np.flatnonzero(
        ~np.isin(prior.transformer, naming.likeliest().transformer) & (prior.transformer != UNKNOWN)
    )
    apart = prior.phases[others] * outside[prior.of[others], None]
    rest = 1 - weight.sum(axis=1) - np.bincount(prior.of[others], apart.sum(axis=1), len(cell))
    # A load that shows nowhere is on a transformer with no head, or else has a faulty meter and is where it was.
    rest, letters = np.maximum(rest, TINY)[:, None] / 2, prior.given(np.full(len(cell), UNKNOWN))
    return Posterior.from_odds(
        np.r_[channel[entry], prior.of[others], np.arange(len(cell)), prior.of],
        np.r_[naming.transformer[row], prior.transformer[others], np.full(len(cell), UNKNOWN), prior.transformer],
        np.r_[passing, apart, rest * letters, rest[prior.of] * prior.phases],
    )
