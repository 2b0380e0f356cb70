"""pandapower's transformers and their tap changers, as nameplates with one tap on the HV side.

The rules are those by which pandapower 3 builds its branches for ``runpp``.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from voltprint.model.books import refuse_elements, transformer_columns
from voltprint.model.multiphase import Nameplate
from voltprint.model.notes import Note, NoteCode, examples
from voltprint.numerics.arrays import Floats

CHANGERS = ("tap", "tap2")
IN_PHASE_OR_SKEW = ("Ratio", "Symmetrical")
"""The kinds of tap changer that add a voltage to their winding's. An ``Ideal`` one only shifts its angle."""
TABULATED = ["voltage_ratio", "vk_percent", "vkr_percent"]
USUAL_STEPS, MOST_STEPS = 4, 50
"""How far from neutral a changer can go if it states no limit, and at most."""


@dataclass(frozen=True)
class Changer:
    """A transformer's first tap changer."""

    winding: int
    """0 for HV and 1 for LV."""
    positions: Floats
    turns: Floats
    """At each position, the winding's turns over their nominal number."""
    now: float
    """The turns as booked."""
    idle: bool
    """Whether pandapower passes over it for want of a ``tap_changer_type``."""

    def on(self, plate: Nameplate) -> Nameplate:
        """The nameplate with this changer's taps."""
        if len(self.turns) < 2 or not np.ptp(self.turns):
            return replace(plate, tap_step=0.0, tap_range=(plate.tap, plate.tap))
        reach, step = (float(self.turns.min()), float(self.turns.max())), np.ptp(self.turns) / np.ptp(self.positions)
        return replace(plate, tap=self.now, tap_winding=self.winding, tap_step=round(float(step), 12), tap_range=reach)

    def cells_for(self, turns: float) -> dict[str, Any]:
        """The cells of ``net.trafo`` that give the position nearest to these turns. Empty if there are no taps."""
        if len(self.turns) < 2 or not np.ptp(self.turns):
            return {}
        position = {"tap_pos": float(self.positions[np.abs(self.turns - turns).argmin()])}
        return position | ({"tap_changer_type": "Ratio"} if self.idle else {})


def column(table: pd.DataFrame, name: str, default: float = np.nan) -> pd.Series:
    """A column as numbers, with the default where it is blank or absent."""
    return pd.to_numeric(table.reindex(columns=[name])[name], errors="coerce").astype(float).fillna(default)


def read_transformers(
    trafos: pd.DataFrame, names: pd.Series, characteristics: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The nameplates, with the columns of ``transformers.csv``, and the columns of ``Network.transformers``.

    The tap changers multiply the HV winding's voltage by h, and the LV winding's by l. The ratio is then that of an HV
    tap with 1 + tap = h / l. pandapower's percent impedance is on the tapped LV voltage, so the ohms at that tap's
    neutral position are l² times the nameplate's. Transformers in parallel become one.

    Args:
        trafos: ``net.trafo``.
        names: What to call each.
        characteristics: ``net.trafo_characteristic_table``, if there is one.

    Raises:
        InputError: A transformer depends on a table that lacks its tap position.
    """
    row = _tabulated(trafos, characteristics, 0)
    missing = _has_table(trafos) & row.isna().any(axis=1) & trafos.in_service.astype(bool)
    refuse_elements("transformer", names, {"has no row for its tap_pos in trafo_characteristic_table": missing})
    hv, lv = _turns(trafos, characteristics, 0)
    up, down = (np.divide(*_turns(trafos, characteristics, move)) - hv / lv for move in (1, -1))
    step_percent = 100 * pd.concat([up, down], axis=1).abs().mean(axis=1).round(12).fillna(0)
    # A changer that pandapower passes over is still there, and the readings may show it off its neutral position.
    step_percent = step_percent.mask(_passed_over(trafos, "tap"), column(trafos, "tap_step_percent", 0).abs())
    kva = 1e3 * trafos.sn_mva * trafos.parallel
    nameplates = pd.DataFrame(
        {
            "transformer": names,
            "kva": kva,
            "hv_kv": trafos.vn_hv_kv,
            "lv_kv": trafos.vn_lv_kv,
            "uk_percent": row.vk_percent.fillna(column(trafos, "vk_percent")),
            "load_loss_kw": row.vkr_percent.fillna(column(trafos, "vkr_percent")) / 100 * kva,
            "no_load_loss_kw": trafos.pfe_kw * trafos.parallel,
            # pandapower takes a no-load current that is too small for the loss as having no reactive part.
            "i0_percent": trafos.i0_percent.clip(lower=trafos.pfe_kw / trafos.sn_mva / 10),
            "tap_percent": (100 * (hv / lv - 1)).round(10),
            "tap_step_percent": step_percent.round(10),
        }
    )
    with np.errstate(all="ignore"):  # An impossible nameplate is refused later, if a source feeds it.
        columns = transformer_columns(nameplates)
    columns[["r_ohm", "x_ohm"]] = columns[["r_ohm", "x_ohm"]].mul(lv**2, axis=0)
    columns[["g_siemens", "b_siemens"]] = columns[["g_siemens", "b_siemens"]].div(lv**2, axis=0)
    return nameplates, columns


def changers(trafos: pd.DataFrame, characteristics: pd.DataFrame | None) -> list[Changer]:
    """Each transformer's first tap changer, with its whole positions from ``tap_min`` to ``tap_max``."""
    if trafos.empty:
        return []
    trafos = trafos.reset_index(drop=True)
    side, neutral, idle = text_column(trafos, "tap_side"), column(trafos, "tap_neutral"), _passed_over(trafos, "tap")
    at = column(trafos, "tap_pos").fillna(neutral)
    low = np.fmin(column(trafos, "tap_min").fillna(neutral - USUAL_STEPS), at).clip(lower=at - MOST_STEPS)
    high = np.fmax(column(trafos, "tap_max").fillna(neutral + USUAL_STEPS), at).clip(upper=at + MOST_STEPS)
    counts = (np.floor(high) - np.ceil(low) + 1).where(side.isin(["hv", "lv"]) & neutral.notna()).fillna(0).astype(int)
    working = trafos.assign(tap_changer_type=changer_type(trafos, "tap").mask(idle, "Ratio"))
    row = np.repeat(np.arange(len(trafos)), counts)
    positions = np.ceil(low.to_numpy()[row]) + pd.Series(row).groupby(row).cumcount().to_numpy()
    turns = _factor(working.loc[row].assign(tap_pos=positions).reset_index(drop=True), characteristics, "tap", 0)
    turns, now = turns.to_numpy(float).round(12), _factor(trafos, characteristics, "tap", 0).round(12)
    known = [own[np.isfinite(turns[own])] for own in np.split(np.arange(len(row)), np.cumsum(counts)[:-1])]
    return [
        Changer(int(side[unit] == "lv"), positions[own], turns[own], float(now[unit]), bool(idle[unit]))
        for unit, own in enumerate(known)
    ]


def note_idle_taps(trafos: pd.DataFrame, names: pd.Series, notes: list[Note]) -> None:
    """Note the transformers with a tap position that has no effect in pandapower."""
    idle = [_passed_over(trafos, tap) & (_added(trafos, tap, 0) != 0) for tap in CHANGERS]
    if len(own := names[np.any(idle, axis=0)]):
        text = (
            f"Took the tap of transformer {examples(own)} as neutral, as pandapower does, "
            "since its tap_changer_type or tap_side gives its tap_pos no effect."
        )
        notes.append(Note(text, NoteCode.ASSUMED))


def _turns(trafos: pd.DataFrame, characteristics: pd.DataFrame | None, move: int) -> tuple[pd.Series, pd.Series]:
    """The factors h and l with the first tap changer moved by some steps; NaN where that is off its table."""
    turns = dict.fromkeys(("hv", "lv"), pd.Series(1.0, trafos.index))
    for tap in CHANGERS:
        factor = _factor(trafos, characteristics, tap, move * (tap == "tap"))
        turns = {side: own * factor.where(text_column(trafos, f"{tap}_side") == side, 1) for side, own in turns.items()}
    return turns["hv"], turns["lv"]


def _factor(trafos: pd.DataFrame, characteristics: pd.DataFrame | None, tap: str, move: int) -> pd.Series:
    """One changer's factor on its winding's voltage."""
    factor = (1 + _added(trafos, tap, move)).abs().where(changer_type(trafos, tap).isin(IN_PHASE_OR_SKEW), 1)
    if tap != "tap":
        return factor
    return factor.mask(_has_table(trafos), _tabulated(trafos, characteristics, move).voltage_ratio)


def _added(trafos: pd.DataFrame, tap: str, move: int) -> pd.Series:
    """The phasor that the steps add to a winding's voltage, per unit: (pos - neutral) · step · exp(j · degree)."""
    steps = (column(trafos, f"{tap}_pos") - column(trafos, f"{tap}_neutral")).fillna(0) + move
    angle = np.deg2rad(column(trafos, f"{tap}_step_degree", 0))
    return steps * column(trafos, f"{tap}_step_percent", 0) / 100 * np.exp(1j * angle)


def changer_type(trafos: pd.DataFrame, tap: str) -> pd.Series:
    """The kind of one of the ``CHANGERS``, in the words of pandapower 3."""
    if f"{tap}_changer_type" in trafos:
        return text_column(trafos, f"{tap}_changer_type")
    return column(trafos, f"{tap}_phase_shifter", 0).map({0: "Ratio", 1: "Ideal"})  # pandapower 2


def _passed_over(trafos: pd.DataFrame, tap: str) -> pd.Series:
    """Which changers have no side, or neither a known kind nor a table."""
    known = changer_type(trafos, tap).isin([*IN_PHASE_OR_SKEW, "Ideal"]) | (_has_table(trafos) & (tap == "tap"))
    return ~known | ~text_column(trafos, f"{tap}_side").isin(["hv", "lv"])


def text_column(table: pd.DataFrame, name: str) -> pd.Series:
    """A column as text, which is blank where it is missing or absent."""
    return table.reindex(columns=[name])[name].astype("string").fillna("").astype(object)


def _has_table(trafos: pd.DataFrame) -> pd.Series:
    return column(trafos, "tap_dependency_table", 0) != 0


def _tabulated(trafos: pd.DataFrame, characteristics: pd.DataFrame | None, move: int) -> pd.DataFrame:
    return looked_up(trafos, column(trafos, "tap_pos").where(_has_table(trafos)) + move, characteristics, TABULATED)


def looked_up(
    table: pd.DataFrame, step: pd.Series, characteristics: pd.DataFrame | None, names: list[str]
) -> pd.DataFrame:
    """The columns `names` of each element's characteristic at its `step`; NaN where there is no such row."""
    keys, given = ["id_characteristic", "step"], pd.DataFrame() if characteristics is None else characteristics
    rows = pd.DataFrame({name: column(given, name) for name in (*keys, *names)}).dropna(subset=keys)
    wanted = pd.DataFrame({"id_characteristic": column(table, "id_characteristic_table"), "step": step})
    return wanted.merge(rows.drop_duplicates(keys, keep="last"), how="left").set_axis(table.index)[names]
