"""The books of an MV feeder: the utility's tables of lines and of nameplates, checked and made into a network."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from voltprint.model.network import PARAMETERS, Feeder, Network, elements
from voltprint.model.notes import ErrorCode, InputError, examples
from voltprint.model.views import feeder_of
from voltprint.numerics.arrays import Bools, Floats

RATINGS = ("kva", "hv_kv", "lv_kv", "uk_percent")
LOSSES = ("load_loss_kw", "no_load_loss_kw", "i0_percent")
TAPS = ("tap_percent", "tap_step_percent")
NAMEPLATE = (*RATINGS, *LOSSES, *TAPS)
ROUNDING = 1.05
"""Catalogues round the no-load current, at times to just under what the no-load loss alone draws."""


def to_network(lines: pd.DataFrame, transformers: pd.DataFrame, source_bus: str | None = None) -> Network:
    """The network that the books describe. Each transformer gets an LV bus, which is named after it.

    Args:
        lines: ``line``, ``from_bus``, ``to_bus``, ``r_ohm`` and ``x_ohm``, and optionally ``length_m``, in any order.
        transformers: ``transformer``, ``hv_bus`` and the columns of ``NAMEPLATE``.
        source_bus: The bus at which the feeder starts. It is needed only if lines are written in either direction.

    Raises:
        InputError: An element is impossible, or is on a bus that no line reaches.
    """
    transformers = transformers.sort_values("transformer", key=lambda names: names.astype(str))
    check_books(lines, transformers)
    source = _source_bus(lines, transformers, source_bus)
    ends = lines[["from_bus", "to_bus"]].astype(str).to_numpy().ravel()
    mv = pd.Index(pd.unique(np.array([source, *ends, *transformers.hv_bus.astype(str)], object)))
    lv = [f"{name} LV" if name in mv else name for name in transformers.transformer.astype(str)]
    plates = transformer_columns(transformers)
    nominal_v = np.r_[np.full(len(mv), np.median(plates.hv_v)), plates.lv_v]
    start, end = mv.get_indexer(ends).reshape(-1, 2).T
    hv_bus, lv_bus = mv.get_indexer(transformers.hv_bus.astype(str)), len(mv) + np.arange(len(lv))
    return Network(
        buses=elements("buses", {"id": [*mv, *lv], "nominal_v": nominal_v}),
        sources=elements("sources", {"id": ["source"], "bus": 0}),
        lines=elements("lines", lines.assign(id=lines.line.astype(str), from_bus=start, to_bus=end)),
        transformers=elements("transformers", plates.assign(hv_bus=hv_bus, lv_bus=lv_bus)),
    )


def to_feeder(lines: pd.DataFrame, transformers: pd.DataFrame, source_bus: str | None = None) -> Feeder:
    """The books as the arrays of the MV power flow. The arguments are those of ``to_network``."""
    return feeder_of(to_network(lines, transformers, source_bus))


def transformer_columns(nameplates: pd.DataFrame) -> pd.DataFrame:
    """The columns of ``Network.transformers`` that follow from the nameplates."""
    return pd.DataFrame(
        {
            "id": nameplates.transformer.astype(str),
            **{column: nameplates[column].astype(float) for column in ("kva", *TAPS)},
            **{f"{side}_v": 1e3 * nameplates[f"{side}_kv"].astype(float) for side in ("hv", "lv")},
            **dict(zip(PARAMETERS, impedances(nameplates), strict=True)),
        }
    )


def impedances(transformers: pd.DataFrame) -> Floats:
    """Each transformer's equivalent circuit, from the short-circuit and no-load tests on its nameplate.

    With the base impedance Z = U² / S, where U is the rated HV voltage and S the rated power::

        R = Z · Pk / S        X = Z · √(uk² - (Pk / S)²)
        G = P0 / (S · Z)      B = √(i0² - (P0 / S)²) / Z

    Args:
        transformers: S as ``kva``, U as ``hv_kv``, the short-circuit voltage uk as ``uk_percent``, the losses Pk and P0
            as ``load_loss_kw`` and ``no_load_loss_kw``, and the no-load current i0 as ``i0_percent``.

    Returns:
        R and X in ohms, and G and B in siemens, for one phase and seen from the HV side: (4, transformers).
    """
    kva, hv_kv, _, uk, load_loss, no_load_loss, i0 = transformers[[*RATINGS, *LOSSES]].to_numpy(float).T
    base_ohm = 1e3 * hv_kv**2 / kva
    r, g = load_loss / kva, no_load_loss / kva
    x, b = np.sqrt(np.maximum([(uk / 100) ** 2 - r**2, (i0 / 100) ** 2 - g**2], 0))
    return np.array([r * base_ohm, x * base_ohm, g / base_ohm, b / base_ohm])


def check_books(lines: pd.DataFrame, transformers: pd.DataFrame) -> None:
    """Refuse a feeder with no transformer, a name that is used twice, or an impossible impedance or nameplate."""
    if transformers.empty:
        raise InputError("the network has no transformers", ErrorCode.BAD_NETWORK)
    names = pd.concat([lines.line, transformers.transformer], ignore_index=True).astype(str)
    refuse_elements("the name", names, {"is used for more than one line or transformer": names.duplicated()})
    ohms = lines[["r_ohm", "x_ohm"]].to_numpy(float).T
    sound = (np.isfinite(ohms) & (ohms >= 0)).all(axis=0)
    refuse_elements("line", lines.line, {"needs r_ohm and x_ohm of zero or more": ~sound})
    _check_nameplates(transformers)


def _check_nameplates(transformers: pd.DataFrame) -> None:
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


def refuse_elements(kind: str, names: pd.Series, faults: Mapping[str, Bools | pd.Series]) -> None:
    """Raise for the first element that has one of the faults."""
    for cause, wrong in faults.items():
        if wrong.any():
            raise InputError(f"{kind} {str(names.iloc[int(wrong.argmax())])!r} {cause}", ErrorCode.BAD_NETWORK)


def _source_bus(lines: pd.DataFrame, transformers: pd.DataFrame, named: str | None) -> str:
    """The bus at which the feeder starts: the one named, or else the only one that is never a ``to_bus``."""
    starts = set((transformers.hv_bus if lines.empty else lines.from_bus).astype(str))
    ends = set(lines.to_bus.astype(str))
    if named is not None:
        if str(named) not in starts | ends:
            raise InputError(f"the source bus {str(named)!r} is on no line", ErrorCode.NO_MATCH)
        return str(named)
    if len(roots := sorted(starts - ends)) > 1:
        raise InputError(
            f"no line leads to buses {examples(roots)}, so the source is ambiguous: a line is missing, which leaves "
            "an island, or is written backwards; correct the table, or name the source with --source-bus",
            ErrorCode.AMBIGUOUS,
        )
    return roots[0] if roots else min(starts)  # With no root there is a loop, which the walk from any bus will name.
