"""What the roster of channels and the records tell a method."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.data.readings import CHANNELS, LINE_CHANNELS, Readings
from voltprint.data.records import PLANE, SINGLE_PHASE, Records
from voltprint.data.spelling import THREE_PHASE
from voltprint.model.supply import CONNECTIONS, PHASES, UNKNOWN
from voltprint.topology.known import Known, Sites


def known_from(usable: pd.DataFrame, readings: Readings, records: Records) -> tuple[Known, list[str]]:
    """What is known of the usable channels, whose `readings` these are; and the transformers' names.

    Those are the ones that a channel's record names, and any others that stand nearest to a meter.
    """
    position = records.places.reindex(usable.meter)[PLANE].to_numpy(float)
    names = sorted(set(usable.transformer) - {""} | _nearest(records.transformers, position))
    plates, head = records.transformers.reindex(names), (usable.role == "head").to_numpy()
    transformer = pd.Index(names, dtype=str).get_indexer(usable.transformer)
    line = np.zeros(len(usable), bool) if readings.line_to_line is None else readings.line_to_line
    # A single-phase transformer's phase is that of its customers, where their own records name none.
    of_transformer = np.append(pd.Index(CONNECTIONS).get_indexer(plates.phases), UNKNOWN)[transformer]
    stated = pd.Index(CONNECTIONS).get_indexer(usable.own_phase)
    stated = np.where((usable.phase == "") & (usable.channel == ""), of_transformer, stated)
    phase, pair, terminal = _connections(usable, stated, transformer, head, line)
    single_phase = [plates.phases == THREE_PHASE, plates.phases.isin([SINGLE_PHASE, *CONNECTIONS])]
    known = Known(
        meter=pd.factorize(usable.meter)[0],
        head=head,
        transformer=transformer,
        phase=phase,
        transformers=len(names),
        verified=((usable.verified != "") & (usable.role == "customer") & (usable.transformer != "")).to_numpy(),
        terminal=terminal,
        checked_on=pd.to_datetime(usable.verified, format="%Y-%m-%d", errors="coerce").to_numpy(),
        pair=pair,
        line_to_line=line,
        total=((usable.channel == "") & ((usable.phase == THREE_PHASE) | head & (stated == UNKNOWN))).to_numpy(),
        position=position,
        sites=Sites(plates[PLANE].to_numpy(float), plates.kva.to_numpy(float), np.select(single_phase, [0, 1], np.nan)),
    )
    return known, names


def _connections(
    usable: pd.DataFrame, stated: Ints, transformer: Ints, head: Bools, line: Bools
) -> tuple[Ints, Ints, Ints]:
    """The fields ``phase``, ``pair`` and ``terminal``, from the connection that is `stated` for each channel."""
    pair, phase = (np.where(stated == UNKNOWN, UNKNOWN, part) for part in np.divmod(stated, len(PHASES)))
    terminal = pd.Index([*CHANNELS[1:], *LINE_CHANNELS]).get_indexer(usable.channel)
    by_name = terminal >= len(PHASES)
    by_terminal = head & (terminal != UNKNOWN) & (usable.own_phase != usable.phase).to_numpy()
    pairs, letters = (np.bincount(transformer + 1, (pair == kind) & ~head & ~line)[transformer + 1] for kind in (1, 0))
    # L1 on a meter that reads between phases stands for L1-L2, which is the pair that lacks C.
    turned = (terminal != UNKNOWN) & (by_name | line | (pairs > letters))
    terminal = np.where(turned, (terminal + 2) % len(PHASES), terminal)
    phase = np.select([by_terminal, line & (pair == 0)], [terminal, UNKNOWN], phase)
    return phase, np.select([by_name, by_terminal], [1, UNKNOWN], pair), terminal


def _nearest(transformers: pd.DataFrame, position: Floats) -> set[str]:
    """The two nearest to each meter."""
    sites, position = transformers[PLANE].dropna(), position[~np.isnan(position).any(axis=1)]
    if len(sites) < 2 or not len(position):
        return set()
    return set(sites.index[np.unique(KDTree(sites.to_numpy(float)).query(position, 2)[1])])
