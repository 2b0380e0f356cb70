"""Place customers against the heads' energy: those with no voltage, and those whose voltage leaves a doubt."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from voltprint.data.arrays import TINY, Bools, Floats, Ints
from voltprint.data.readings import Readings
from voltprint.model.supply import PHASES, UNKNOWN, Supplies
from voltprint.numerics.grouped import firsts, members, numbered, sums
from voltprint.topology.changes import Breaks
from voltprint.topology.confidence import ONE_PHASE, Answer, Confidence, Posterior
from voltprint.topology.episodes import Move
from voltprint.topology.evidence.energy import WAYS, Allocation, Balance, allocate, breaks
from voltprint.topology.evidence.labelled import Labelled
from voltprint.topology.known import Known
from voltprint.topology.search import climb
from voltprint.topology.settings import Settings
from voltprint.topology.solution import Model
from voltprint.topology.systems import between_phases

LIKELIEST = 8
"""How many of a channel's heads and phases are kept apart in its posterior."""


@dataclass(frozen=True)
class Flows:
    """What the balance was struck from, for the report and for finding ties."""

    heads: Supplies
    """The supply of each phase of each head. A head with only a total has an ``UNKNOWN`` phase."""
    head: Floats
    rest: Floats
    """Its whitened power, and what its customers leave of that."""
    rows: Ints
    """The channels that have power. The rest has a row for each."""
    load: Floats
    share: Floats


@dataclass(frozen=True)
class Heads:
    """The heads that have power, as one for each transformer or set of transformers in parallel."""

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
    readings: Readings, answer: Answer, known: Known, voiceless: Bools, leader: Ints, settings: Settings
) -> tuple[Answer, Flows | None]:
    """The answer once the energy balance is counted too.

    Args:
        voiceless: The channels with no voltage, whose answer so far is their record.
        leader: For each named transformer, the one that stands for all those in parallel with it.
    """
    powered = np.zeros(len(voiceless), bool) if readings.p_kw is None else ~np.isnan(readings.p_kw).all(axis=1)
    rows, head_rows = np.flatnonzero(powered & ~known.head), np.flatnonzero(powered & known.head)
    if readings.p_kw is None or not len(rows) or not len(head_rows):
        return answer, None
    leader = np.r_[leader, np.arange(len(leader), answer.confidence.posterior.transformer.max() + 1), UNKNOWN]
    answer = answer.renumbered(leader)
    known = replace(known, transformer=leader[known.transformer])
    between = known.line_to_line | (between_phases(known, answer.supplies, settings) > 0.5)[answer.supplies.transformer]
    power, alone = _by_phase(readings.p_kw, known, between), known.share_of_meter == 1
    whole = (known.total | (between & alone))[head_rows]
    heads = Heads.of(power, head_rows, answer.supplies.take(head_rows), whole)
    balance = Balance.of(
        readings.times,
        power[rows],
        (between & alone)[rows],
        known.meter[rows],
        heads.power_kw,
        heads.total_only,
        settings,
    )

    # Each episode is a load of its own. Voltage has dated its channels' moves; the others' show in the balance.
    latest = {move.row: move for move in answer.moves if powered[move.row] and not known.head[move.row]}
    cut = np.searchsorted(rows, np.array(list(latest), int))
    step = readings.times[1:].searchsorted([move.at for move in latest.values()])
    before = np.array([move.before for move in latest.values()], int).reshape(-1, 2)
    prior = answer.confidence.posterior.take(rows).joined(Posterior.certain(Supplies(*before.T)))
    channel, balance = np.r_[rows, rows[cut]], balance.cut(cut, step)
    cells, late_doubt, start = heads.supplies(answer.supplies.take(head_rows)), np.zeros(len(rows)), np.zeros(0, int)
    first_cut = len(channel)
    for turn in range(2):
        found, table = _allocated(balance, prior, cells, known.take(channel), voiceless[channel], settings)
        if not voiceless[rows].any():
            naming = Posterior.certain(cells)
            break
        named, naming = _named(heads, found, answer, known, rows, voiceless, settings)
        at, odds, left = (each[: len(rows)] for each in breaks(balance, found))
        odds = np.bincount(known.meter[rows], odds * voiceless[rows])[known.meter[rows]]
        clear = odds > settings.energy_break
        late_doubt = np.where(clear & (turn == 0), 0, left * expit(odds + np.log(settings.recent_move)))
        if turn or not (clear.any() or np.any(~named.same_as(cells))):
            cells = named
            break
        cut, cells = np.flatnonzero(clear), named
        start = at[cut][firsts(known.meter[rows[cut]])][numbered(known.meter[rows[cut]])]
        channel, balance, prior = np.r_[channel, rows[cut]], balance.cut(cut, start), prior.joined(prior.take(cut))

    posterior = _posterior(found, table, prior, naming, heads.total_only)
    supplies = posterior.likeliest()
    early, late = np.arange(first_cut, len(channel)), np.searchsorted(rows, channel[first_cut:])
    firm = posterior.of_supplies(supplies) > 1 - settings.stayed
    moved = firm[early] & firm[late] & ~supplies.take(early).same_as(supplies.take(late))
    pairs = list(zip(supplies.transformer.tolist(), supplies.phase.tolist(), strict=True))
    moves = [
        Move(int(channel[old]), readings.times[1 + at], pairs[old], pairs[new])
        for old, new, at in zip(early[moved], late[moved], start[moved], strict=True)
    ]
    own = np.arange(len(rows))
    supplies = supplies.take(own)
    posterior = posterior.take(own).or_else(replace(supplies, transformer=np.full(len(rows), UNKNOWN)), late_doubt)
    confidence = Confidence.plain(posterior, "energy", late_doubt)
    # Energy has decided only if it made the answer clearly likelier than it was.
    passes, before = found.chance[own].sum(axis=(1, 2)), prior.take(own).of_supplies(supplies)
    unmoved = (passes < 0.5) | (1 - posterior.of_supplies(supplies) > 0.5 * (1 - before))
    confidence.decided_by[unmoved] = answer.confidence.decided_by[rows[unmoved]]
    # What the voltage had settled stays as it was, with its reasons.
    changed = voiceless[rows] | (answer.confidence.posterior.of_supplies(answer.supplies)[rows] < settings.energy_asked)
    energy = Answer(supplies, confidence, [], found.chance[own, :, -1].sum(axis=1)).take(np.flatnonzero(changed))
    answer = replace(answer.updated(rows[changed], energy), moves=[*answer.moves, *moves])
    renamed = voiceless[head_rows] | ~cells.take(heads.cell).same_as(answer.supplies.take(head_rows))
    cell = heads.cell[renamed]
    of_heads = Answer(cells.take(cell), Confidence.plain(naming.take(cell), "energy"), [], np.zeros(len(cell)))
    shown = replace(cells, phase=np.where(np.repeat(heads.total_only, len(PHASES)), UNKNOWN, cells.phase))
    flows = Flows(shown, balance.head.reshape(found.rest.shape), found.rest, rows, balance.load[own], found.share[own])
    return answer.updated(head_rows[renamed], of_heads), flows


def _by_phase(power: Floats, known: Known, between: Bools) -> Floats:
    """A meter that reads between phases has L1's power on L1-L2. This puts it on L2-L3, the pair that lacks L1."""
    rows = np.flatnonzero(between & np.isclose(known.share_of_meter, 1 / len(PHASES)))
    rows = rows[np.argsort(known.meter[rows], kind="stable")]
    rows = rows[np.bincount(known.meter[rows])[known.meter[rows]] == len(PHASES)].reshape(-1, len(PHASES))
    source = np.arange(len(power))
    source[rows] = np.roll(rows, 1, axis=1)
    return power[source] if len(rows) else power


def _allocated(
    balance: Balance, prior: Posterior, cells: Supplies, known: Known, voiceless: Bools, settings: Settings
) -> tuple[Allocation, Floats]:
    """Also the prior probability that each channel passes no head."""
    names, letters = cells.transformer[:: len(PHASES)], cells.phase.reshape(-1, len(PHASES))
    column = np.full(max(prior.transformer.max(), names.max()) + 2, -1)
    column[names] = np.arange(len(names))
    own = np.flatnonzero(column[prior.transformer] >= 0)
    table = np.zeros((len(voiceless), len(names), len(PHASES)), np.float32)
    table[prior.of[own], column[prior.transformer[own]]] = prior.phases[own]
    untried = sums(prior.of, prior.phases, prior.transformer == UNKNOWN) / (max(known.transformers, len(names)) + 1)
    table = np.take_along_axis(table + untried[:, None].astype(np.float32), letters[None], axis=2) + np.float32(1e-9)
    elsewhere = np.maximum(1 - table.sum(axis=(1, 2)), 1e-9)
    on_three = np.select([known.total, known.phase == UNKNOWN], [1 - settings.wrong_phase, 0.2], 0.01)
    on_three = (on_three * (voiceless & (known.share_of_meter == 1))).astype(np.float32)[:, None, None]
    table = np.concatenate([table * (1 - on_three), table.sum(axis=2, keepdims=True) * on_three], axis=2)
    return allocate(balance, table, elsewhere, np.where(voiceless, np.inf, settings.energy_beside_voltage)), elsewhere


def _named(
    heads: Heads, found: Allocation, answer: Answer, known: Known, rows: Ints, voiceless: Bools, settings: Settings
) -> tuple[Supplies, Posterior]:
    """The supply of each cell, and how sure that is. A head and its customers are clusters, which the score names."""
    chance = found.chance[: len(rows)]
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
        transformer=np.where(voiceless[channels], told.transformer, said.transformer),
        phase=np.where(lettered, np.where(voiceless[channels], told.phase, said.phase), UNKNOWN),
        transformers=max(known.transformers, answer.confidence.posterior.transformer.max() + 1),
    )
    cells, (used, cluster) = heads.supplies(answer.supplies.take(heads.rows)), np.unique(cell, return_inverse=True)
    labelled = Labelled(cluster, cells.take(used), True, told, settings)
    model = Model.of_records(labelled)
    [supplies] = deque(climb(model.score, labelled.supplies, model.near), 1)
    posterior = Confidence.of(replace(labelled, supplies=supplies), model, Breaks.none(len(cell))).posterior
    cells = heads.supplies(supplies.take(cluster[: len(heads.rows)]))
    return cells, Posterior.certain(cells).updated(used, posterior.take(firsts(cluster)))


def _posterior(found: Allocation, outside: Floats, prior: Posterior, naming: Posterior, total_only: Bools) -> Posterior:
    """A channel is on the supply of the cell that it passes, or else wherever its `prior` has it with no head."""
    chance = (found.chance[..., :-1] + found.chance[..., -1:] / len(PHASES)).reshape(len(outside), -1)
    cell = np.argsort(-chance, axis=1)[:, :LIKELIEST]
    weight, channel = np.take_along_axis(chance, cell, axis=1), np.repeat(np.arange(len(cell)), cell.shape[1])
    total = np.repeat(total_only, len(PHASES))[cell.ravel()]
    entry, row = members(naming.of, cell.ravel() - total * (cell.ravel() % len(PHASES)))
    own_letter = ONE_PHASE[cell.ravel()[entry] % len(PHASES)] * naming.phases[row].sum(axis=1, keepdims=True)
    passing = np.where(total[entry, None], own_letter, naming.phases[row]) * weight.ravel()[entry, None]
    others = np.flatnonzero(
        ~np.isin(prior.transformer, naming.likeliest().transformer) & (prior.transformer != UNKNOWN)
    )
    apart = prior.phases[others] * (found.elsewhere / outside)[prior.of[others], None]
    rest = 1 - weight.sum(axis=1) - np.bincount(prior.of[others], apart.sum(axis=1), len(cell))
    letters = prior.given(np.full(len(cell), UNKNOWN))
    return Posterior.from_odds(
        np.r_[channel[entry], prior.of[others], np.arange(len(cell))],
        np.r_[naming.transformer[row], prior.transformer[others], np.full(len(cell), UNKNOWN)],
        np.r_[passing, apart, np.maximum(rest, TINY)[:, None] * letters],
    )
