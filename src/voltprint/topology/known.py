"""What the records tell an identification method about the channels and the transformers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from voltprint.model.readings import CHANNELS, LINE_CHANNELS, Readings
from voltprint.model.records import PLANE, SINGLE_PHASE, Records
from voltprint.model.supply import CONNECTIONS, PHASES, THREE_PHASE, UNKNOWN, Supplies
from voltprint.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Sites:
    """What is on record of each named transformer, with NaN for a blank."""

    position: Floats
    """Of shape (transformers, 2), in the unit of the meters' positions."""
    kva: Floats
    single_phase: Floats
    """One if it has one phase, and zero if it has three."""

    def take(self, rows: Ints) -> "Sites":
        """Those of some transformers, in that order."""
        return Sites(self.position[rows], self.kva[rows], self.single_phase[rows])


@dataclass(frozen=True)
class Known:
    """What the records say of each channel. Every array has one entry for each row of the voltage matrix."""

    meter: Ints
    """The channel's meter, numbered from 0. The channels of a three-phase meter share a number."""
    head: Bools
    """Whether the channel is on a head meter, whose transformer and phase are nearly always right."""
    transformer: Ints
    """The recorded transformer, from 0 to ``transformers - 1``, or ``UNKNOWN``."""
    phase: Ints
    """The recorded phase as an index into ``PHASES``, or ``UNKNOWN``. A pair of phases is the one that it lacks."""
    transformers: int
    """How many transformers have a name."""
    verified: Bools
    """Whether a crew has checked the channel's record."""
    terminal: Ints
    """The phase that it has if its meter is wired in order, or ``UNKNOWN`` on a single-phase meter."""
    checked_on: NDArray[np.datetime64]
    """The day of a crew's check, or NaT."""
    pair: Ints
    """1 if its record or its name puts it between two phases, 0 if its record names one phase, or else ``UNKNOWN``."""
    line_to_line: Bools
    """Whether it reads between two phases on a network where others read to neutral."""
    total: Bools
    """Whether it is on record as all three phases together."""
    position: Floats
    """Its meter's coordinates, or NaN."""
    sites: Sites

    @staticmethod
    def of(transformer: Ints, phase: Ints, transformers: int, **others: Any) -> "Known":
        """Single-phase customers of whom only these records are known, but for any `others` of the fields."""
        count, nothing = len(transformer), np.full(transformers, np.nan)
        blanks: dict[str, Any] = {
            **dict.fromkeys(["head", "verified", "line_to_line", "total"], np.zeros(count, bool)),
            **dict.fromkeys(["terminal", "pair"], np.full(count, UNKNOWN)),
            "meter": np.arange(count),
            "checked_on": np.full(count, "NaT", "datetime64[ns]"),
            "position": np.full((count, 2), np.nan),
            "sites": Sites(np.c_[nothing, nothing], nothing, nothing),
        }
        return Known(transformer=transformer, phase=phase, transformers=transformers, **(blanks | others))

    @property
    def recorded(self) -> Supplies:
        """The supply that each channel's record names."""
        return Supplies(self.transformer, self.phase)

    def agrees_with(self, supplies: Supplies) -> Bools:
        """Whether each record allows the given supply."""
        return self.recorded.allows(supplies)

    @property
    def share_of_meter(self) -> Floats:
        """One over the number of channels that each one's meter has."""
        return 1 / np.bincount(self.meter)[self.meter]

    def crowds(self, cluster: Ints) -> Ints:
        """For each cluster, the transformer that most of its records name if that is two or more; else ``UNKNOWN``."""
        booked = self.recorded.commonest(cluster).transformer
        return np.where(np.bincount(cluster, self.transformer == booked[cluster]) >= 2, booked, UNKNOWN)

    def in_order_of_mention(self) -> tuple["Known", Ints]:
        """With meters and transformers numbered as they first appear; and each transformer's old number."""
        names = pd.unique(np.r_[self.transformer[self.transformer != UNKNOWN], np.arange(self.transformers)])
        transformer, meter = np.append(np.argsort(names), UNKNOWN)[self.transformer], pd.factorize(self.meter)[0]
        return replace(self, meter=meter, transformer=transformer, sites=self.sites.take(names)), names

    def take(self, rows: Ints) -> "Known":
        """The chosen channels. Meters and transformers keep their numbers."""
        arrays: dict[str, Any] = {name: own[rows] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)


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
