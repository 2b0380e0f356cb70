"""From tables of lines and transformer nameplates to a feeder, refusing what is impossible."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from voltprint.model.network import Feeder
from voltprint.model.notes import InputError, examples
from voltprint.numerics.arrays import Bools, Floats

RATINGS = ("kva", "hv_kv", "lv_kv", "uk_percent")
LOSSES = ("load_loss_kw", "no_load_loss_kw", "i0_percent")
TAPS = ("tap_percent", "tap_step_percent")
NAMEPLATE = (*RATINGS, *LOSSES, *TAPS)
ROUNDING = 1.05
"""Catalogues round the no-load current, at times to just under what the no-load loss alone draws."""


def refuse_elements(kind: str, names: pd.Series, faults: Mapping[str, Bools | pd.Series]) -> None:
    """Raise for the first element that has one of the faults."""
    for cause, wrong in faults.items():
        if wrong.any():
            raise InputError(f"{kind} {str(names.iloc[int(wrong.argmax())])!r} {cause}")


def check_nameplates(transformers: pd.DataFrame) -> None:
    """Refuse a nameplate that no transformer could have."""
    plate = transformers[list(NAMEPLATE)].astype(float)
    faults = {
        **{f"has no {column}": ~np.isfinite(plate[column]) for column in NAMEPLATE},
        **{f"needs {column} above zero": plate[column] <= 0 for column in RATINGS},
        **{f"has a negative {column}": plate[column] < 0 for column in (*LOSSES, "tap_step_percent")},
        "needs hv_kv above lv_kv": plate.hv_kv <= plate.lv_kv,
        "has hv_kv over 1,000; give it in kV": plate.hv_kv > 1000,
        "has uk_percent over 30": plate.uk_percent > 30,
        "has more load_loss_kw than its kva and uk_percent allow": (
            100 * plate.load_loss_kw > plate.uk_percent * plate.kva
        ),
        "has more no_load_loss_kw than its kva and i0_percent allow": (
            100 * plate.no_load_loss_kw > ROUNDING * plate.i0_percent * plate.kva
        ),
        "has a tap_percent or tap_step_percent over 25": plate[list(TAPS)].abs().max(axis=1) > 25,
        "has an hv_kv far from the other transformers'; a feeder has one voltage level": (
            (plate.hv_kv / plate.hv_kv.median() - 1).abs() > 0.2
        ),
    }
    refuse_elements("transformer", transformers.transformer, faults)


def impedances(transformers: pd.DataFrame) -> Floats:
    """R, X, G and B by transformer, in ohms and siemens for one phase, seen from the HV side."""
    kva, hv_kv, _, uk, load_loss, no_load_loss, i0 = transformers[[*RATINGS, *LOSSES]].to_numpy(float).T
    base_ohm = 1e3 * hv_kv**2 / kva
    r, g = load_loss / kva, no_load_loss / kva
    x, b = np.sqrt(np.maximum([(uk / 100) ** 2 - r**2, (i0 / 100) ** 2 - g**2], 0))
    return np.array([r * base_ohm, x * base_ohm, g / base_ohm, b / base_ohm])


def to_feeder(lines: pd.DataFrame, transformers: pd.DataFrame, source_bus: str | None = None) -> Feeder:
    """The feeder that the tables describe. Lines may be in any order and, given the source's bus, either direction."""
    transformers = transformers.sort_values("transformer", key=lambda names: names.astype(str))
    if transformers.empty:
        raise InputError("the network has no transformers")
    names = pd.concat([lines.line, transformers.transformer], ignore_index=True).astype(str)
    refuse_elements("the name", names, {"is used for more than one line or transformer": names.duplicated()})
    ohms = lines[["r_ohm", "x_ohm"]].to_numpy(float).T
    sound = (np.isfinite(ohms) & (ohms >= 0)).all(axis=0)
    refuse_elements("line", lines.line, {"needs r_ohm and x_ohm of zero or more": ~sound})
    check_nameplates(transformers)

    order, parent, feeding = _walk(lines, find_source(lines, transformers, source_bus))
    buses = transformers.hv_bus.astype(str)
    for name, bus in zip(transformers.transformer, buses, strict=True):
        if bus not in feeding:
            raise InputError(f"transformer {str(name)!r} is on bus {bus!r}, which no line reaches")
    kva, hv_kv, lv_kv, tap, step = (
        transformers[["kva", "hv_kv", "lv_kv", "tap_percent", "tap_step_percent"]].to_numpy(float).T
    )
    return Feeder(
        name=names.to_numpy(object)[[*order, *range(len(lines), len(names))]],
        parent=np.array([*parent, *(feeding[bus] for bus in buses)]),
        booked=np.hstack([np.vstack([ohms, np.zeros_like(ohms)])[:, order], impedances(transformers)]),
        kva=kva,
        hv_v=1e3 * hv_kv,
        lv_v=1e3 * lv_kv,
        tap_percent=tap,
        tap_step_percent=step,
    )


def find_source(lines: pd.DataFrame, transformers: pd.DataFrame, named: str | None = None) -> str:
    """The bus at which the feeder starts: the one named, or else the only one that is never a ``to_bus``."""
    starts = set((transformers.hv_bus if lines.empty else lines.from_bus).astype(str))
    ends = set(lines.to_bus.astype(str))
    if named is not None:
        if str(named) not in starts | ends:
            raise InputError(f"the source bus {str(named)!r} is on no line")
        return str(named)
    if not (roots := sorted(starts - ends)):
        _walk(lines, min(starts))  # Every bus is fed, so there is a loop, which this names.
    if len(roots) != 1:
        raise InputError(
            f"no line leads to buses {examples(roots)}, so the source is ambiguous: a line is missing, which leaves "
            "an island, or is written backwards; mend it, or name the source with --source-bus"
        )
    return roots[0]


def _walk(lines: pd.DataFrame, source: str) -> tuple[list[int], list[int], dict[str, int]]:
    """The lines' rows outwards from the source, each one's parent in that order, and the line that feeds each bus."""
    names, touching = lines.line.astype(str).tolist(), defaultdict(list)
    ends = list(zip(lines.from_bus.astype(str), lines.to_bus.astype(str), strict=True))
    for row in sorted(range(len(names)), key=names.__getitem__):
        start, end = ends[row]
        touching[start].append((row, end))
        touching[end].append((row, start))
    order: list[int] = []
    parent: list[int] = []
    feeding, reached = {source: -1}, [source]
    for bus in reached:
        for row, far in touching[bus]:
            if feeding[bus] >= 0 and row == order[feeding[bus]]:
                continue
            if far in feeding:
                raise InputError(f"line {names[row]!r} closes a loop at bus {far!r}; leave out lines that run open")
            feeding[far] = len(order)
            order.append(row)
            parent.append(feeding[bus])
            reached.append(far)
    if island := sorted(set(names) - {names[row] for row in order}):
        raise InputError(f"line {examples(island)} is on an island, with no path to the source bus {source!r}")
    return order, parent, feeding
