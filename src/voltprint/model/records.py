"""The utility's records of where each meter is connected, and how it is installed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias, TypedDict

import numpy as np
import pandas as pd

from voltprint.model.notes import Note, NoteCode, counted
from voltprint.model.readings import Samples
from voltprint.model.supply import PLAIN, Spelling
from voltprint.numerics.arrays import Ints

LV_ROLES = ("customer", "head")
KEY = ["meter", "channel"]
FIELDS = ["role", "transformer", "phase", "verified"]
INSTALLATION = ["multiplier", "voltage_multiplier", "service_point"]
UPSTREAM = ["mv_feeder", "substation"]
IN_NETWORK = ["bus", "load"]
"""Where a meter is in the utility's network model."""
COLUMNS = [*KEY, *FIELDS, *INSTALLATION, *UPSTREAM, *IN_NETWORK]
PLANE = ["x", "y"]
UNKNOWN_TRANSFORMER = {**dict.fromkeys(UPSTREAM, ""), "kva": np.nan, "phases": "", **dict.fromkeys(PLANE, np.nan)}
"""The columns of ``Records.transformers``, and what each holds where nothing is known."""
SINGLE_PHASE = "1"
"""The ``phases`` of a single-phase transformer whose phase is not on record."""


class PowerRepair(TypedDict):
    """What cleaning did to one channel's power. It holds only plain values, so that it can be stored as JSON."""

    p_factor: float
    q_factor: float
    power_minutes: float
    """How much later the power was moved, apart from the voltage."""
    clock_minutes: float
    """How much later all the readings were moved."""
    left_out: bool
    usual_kw: float
    """The mean size of P after the repair, or as it was read if it was left out."""
    p_sign: int
    """With ``q_sign``: 1 or -1 if the power kept that sign after the repair, and otherwise 0."""
    q_sign: int


Repairs: TypeAlias = dict[str, dict[str, PowerRepair]]
"""By meter, and then by channel."""


@dataclass(frozen=True)
class Installations:
    """How the meters are installed. Each mapping is by meter, and holds only those that have an entry."""

    multiplier: dict[str, float] = field(default_factory=dict)
    """The current transformer's ratio."""
    voltage_multiplier: dict[str, float] = field(default_factory=dict)
    """The voltage transformer's ratio."""
    service_point: dict[str, str] = field(default_factory=dict)
    """The point of supply, which stays the same when the meter is replaced."""
    repairs: Repairs = field(default_factory=dict)
    """The faults of power and clock that a calibration found, which later readings may be unable to show."""

    def only(self, meters: Collection[str]) -> "Installations":
        """The entries of these meters."""
        return Installations(*({m: v for m, v in own.items() if m in meters} for own in vars(self).values()))

    def primary_values(self, samples: Samples, notes: list[Note]) -> Samples:
        """The samples as they are on the primary side of the instrument transformers.

        Voltage is multiplied by the voltage transformer's ratio, and power by both ratios. ``notes`` receives the
        number of meters.
        """
        scaled = {*self.multiplier, *self.voltage_multiplier} & {*samples.meter}
        if not scaled:
            return samples
        notes.append(
            Note(
                f"Applied the recorded multipliers to the readings of {counted(len(scaled), 'meter')}.",
                NoteCode.CONVERTED,
            )
        )
        current, voltage = (
            np.array([ratios.get(meter, 1) for meter in samples.meter], np.float32)
            for ratios in (self.multiplier, self.voltage_multiplier)
        )
        values = {
            quantity: own * (voltage if quantity == "voltage" else voltage * current)[samples.channel_of]
            for quantity, own in samples.values.items()
        }
        return replace(samples, values=values)


@dataclass(frozen=True)
class Records:
    """What is on record, right or wrong."""

    name: str
    """What to call the records in a message."""
    rows: pd.DataFrame
    """Text ``COLUMNS``, blank where unknown, row for row with ``original``.

    A transformer has one spelling throughout. ``verified`` is ``yes``, or the day of the check as ``YYYY-MM-DD``.
    """
    original: pd.DataFrame
    """The user's table with all its columns, as it was."""
    titles: Mapping[str, str]
    """The column of ``original`` that each of ``COLUMNS`` came from, if any."""
    spelling: Spelling = PLAIN
    transformers: pd.DataFrame = field(default_factory=lambda: _no_rows("transformer", UNKNOWN_TRANSFORMER))
    """The columns of ``UNKNOWN_TRANSFORMER``, by name. It may lack a transformer of ``rows``, and may have others.

    ``phases`` is blank, ``SINGLE_PHASE``, a phase, a pair or ABC.
    """
    repairs: Repairs = field(default_factory=dict, kw_only=True)
    """What cleaning has found, for ``installations``."""
    places: pd.DataFrame = field(default_factory=lambda: _no_rows("meter", dict.fromkeys(PLANE, np.nan)))
    """``x`` and ``y`` by meter, for those that have them, in the same plane and unit as the transformers'."""

    @classmethod
    def empty(cls) -> "Records":
        """No records at all."""
        titles = ["meter", "role", "transformer", "phase"]
        rows, original = (pd.DataFrame(columns=columns, dtype=str) for columns in (COLUMNS, titles))
        return cls("the records", rows, original, {title: title for title in titles})

    @cached_property
    def table(self) -> pd.DataFrame:
        """The distinct rows, sorted. A row with a blank channel covers the whole meter."""
        return self.rows.loc[self.rows.meter != "", KEY + FIELDS].drop_duplicates().sort_values(KEY, ignore_index=True)

    @cached_property
    def installations(self) -> Installations:
        """The meters' multipliers, service points and repairs."""
        own = self.rows.drop_duplicates("meter").set_index("meter")
        current, voltage, point = (own[name][own[name] != ""] for name in INSTALLATION)
        ratios = current.astype(float).to_dict(), voltage.astype(float).to_dict()
        return Installations(*ratios, point.to_dict(), self.repairs)

    def at_points(self, points: Mapping[str, str]) -> "Records":
        """The records with these service points for the meters that have none."""
        if not points:
            return self
        given = self.rows.service_point
        cells = given.mask(given == "", self.rows.meter.map(lambda meter: points.get(meter, ""))).astype(str)
        return replace(self, rows=self.rows.assign(service_point=cells))

    def renamed(self, column: str, names: Mapping[str, str]) -> "Records":
        """The records with some ids in ``column``, which is ``meter`` or ``transformer``, replaced by ``names``.

        ``original`` keeps the user's ids.
        """
        if not names:
            return self
        cells = self.rows[column].map(lambda name: names.get(name, name)).astype(str)
        indexed = {"meter": "places", "transformer": "transformers"}[column]
        table = getattr(self, indexed).rename(index=names)
        return replace(self, rows=self.rows.assign(**{column: cells}), **{indexed: table[~table.index.duplicated()]})

    def take(self, rows: Ints) -> "Records":
        """Some rows, for one part of a run. They cannot be written back."""
        return self._with(self.rows.iloc[rows].reset_index(drop=True), self.original[:0])

    def without(self, meters: Collection[str]) -> "Records":
        """The records of all meters but these."""
        kept = ~self.rows.meter.isin(meters)
        return self._with(self.rows[kept], self.original[kept.to_numpy()])

    def _with(self, rows: pd.DataFrame, original: pd.DataFrame) -> "Records":
        own = self.places.index.get_indexer(rows.meter.unique())
        return replace(self, rows=rows, original=original, places=self.places.iloc[np.sort(own[own >= 0])])

    def of(self, channels: pd.DataFrame) -> pd.DataFrame:
        """Look up the record of each of the ``channels``, by its ``meter`` and ``channel``.

        Returns:
            Those two columns and the ``FIELDS``. ``by_channel`` says whether the record is the channel's own and not
                its meter's. A channel with no record is a customer with blank fields.
        """
        keys = channels[KEY].reset_index(drop=True)
        meters, names = (keys[name].tolist() for name in KEY)
        place, any_row = self._row_of
        own = np.array([place.get(key, -1) for key in zip(meters, names, strict=True)], int)
        rows = np.where(own >= 0, own, np.array([place.get((meter, ""), -1) for meter in meters], int))

        def cells(column: str, rows: Ints, absent: str) -> pd.Series:
            return pd.Series(self.table[column].array.take(rows, allow_fill=True, fill_value=absent), dtype=str)

        return keys.assign(
            role=cells("role", np.array([any_row.get(meter, -1) for meter in meters], int), "customer"),
            **{column: cells(column, rows, "") for column in FIELDS[1:]},
            by_channel=(own >= 0) & (keys.channel != ""),
        )

    @cached_property
    def _row_of(self) -> tuple[dict[tuple[str, str], int], dict[str, int]]:
        """The row of ``table`` for each ``KEY``, and one for each meter."""
        keys = zip(self.table.meter.tolist(), self.table.channel.tolist(), strict=True)
        place = {key: row for row, key in enumerate(keys)}
        return place, {meter: row for (meter, _), row in place.items()}


def _no_rows(index: str, blanks: Mapping[str, object]) -> pd.DataFrame:
    return pd.DataFrame(blanks, pd.Index([""], dtype=str, name=index))[:0]
