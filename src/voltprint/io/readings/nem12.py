"""NEM12, the interval data format of Australia's National Electricity Market."""

import csv
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from logging.handlers import BufferingHandler
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from nemreader import NEMFile

from voltprint.io.tables.table import Table
from voltprint.model.notes import InputError, Note, counted, examples
from voltprint.model.readings import CHANNELS

MARKET_TIME = "Australia/Brisbane"
"""UTC+10 all year, in every state."""
STREAMS = {
    "V": ("voltage", "v", 1.0),
    "E": ("p_kw", "w", 1e-3),
    "B": ("p_kw", "w", -1e-3),
    "Q": ("q_kvar", "var", 1e-3),
    "K": ("q_kvar", "var", -1e-3),
}
"""By the first letter of the NMI suffix: the quantity, its plain unit, and the factor from that unit."""
PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6}


def read_nem12(text: IO[str], name: str, notes: list[Note]) -> Table:
    """One row for each channel and interval, stamped at the interval's end. The NMI is the meter."""
    unused: set[str] = set()
    unmeasured: Counter[str] = Counter()
    parts = []
    for nmi, streams in _parse(text, name, notes).items():
        found: dict[str, dict[str, pd.Series]] = {}
        for suffix, readings in sorted(streams.items()):
            if readings and (values := _values(suffix, readings, unmeasured, f"{name}: NMI {nmi!r}")) is not None:
                found.setdefault(STREAMS[suffix[0].upper()][0], {})[suffix] = values
            else:
                unused.add(suffix)
        parts += [part.assign(meter=nmi) for part in _channels(found, f"{name}: NMI {nmi!r}")]
    if not parts:
        raise InputError(f"{name}: the NEM12 file holds no voltage, energy or power")
    if unused:
        notes.append(f"{name}: did not use data stream {examples(sorted(unused), 8)}.")
    if unmeasured:
        flags = ", ".join(f"{count:,} {flag}" for flag, count in sorted(unmeasured.items()))
        notes.append(f"{name}: left out {counted(unmeasured.total(), 'value')} flagged as not measured ({flags}).")
    rows = pd.concat(parts).tz_localize(MARKET_TIME).rename_axis("timestamp").reset_index()
    rows = rows if "voltage" in rows else rows.assign(voltage=float("nan"))
    return Table(name, pa.Table.from_pandas(rows, preserve_index=False))


def _parse(text: IO[str], name: str, notes: list[Note]) -> Mapping[str, Mapping[str, Sequence[Any]]]:
    """Each NMI's readings by suffix. The library only logs what it skips, so its log goes into the notes."""
    log, skipped = logging.getLogger("nemreader"), BufferingHandler(10**9)
    skipped.setLevel(logging.WARNING)
    log.addHandler(skipped)
    try:
        reader = NEMFile(name)
        readings = reader.parse_nem_file(line if line.strip(", \r\n") else "" for line in text).readings
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, csv.Error) as error:
        cause = f"{error}: {error.__cause__}" if error.__cause__ else str(error)
        raise InputError(f"{name}: is not valid NEM12: {' '.join(cause.split())[:200]}") from error
    finally:
        log.removeHandler(skipped)
    if reader.header.version_header != "NEM12":
        raise InputError(f"{name}: is NEM13, which holds no interval readings; ask for NEM12")
    if flaws := [record.getMessage() for record in skipped.buffer]:
        notes.append(f"{name}: {counted(len(flaws), 'flaw')} in the NEM12 file: {examples(flaws, 2)}.")
    return readings


def _values(suffix: str, readings: Sequence[Any], unmeasured: Counter[str], place: str) -> pd.Series | None:
    """A stream in volts, kW or kvar, blank where it was not measured. None for a stream of anything else."""
    if suffix[:1].upper() not in STREAMS:
        return None
    quantity, plain, factor = STREAMS[suffix[0].upper()]
    rows = pd.DataFrame(readings, columns=readings[0]._fields)
    unit = rows.uom.str.strip().str.lower()
    scale = unit.str.removesuffix("h" * (quantity != "voltage")).map({k + plain: n for k, n in PREFIXES.items()})
    if scale.isna().any():
        return None
    hours = (rows.t_end - rows.t_start).dt.total_seconds() / 3600
    values = rows.read_value.astype(float) * scale * factor / hours.where(unit.str.endswith("h"), 1)
    flag = rows.quality_method.str[:1].str.upper()
    unmeasured.update(flag[made_up := flag.isin(list("NESF"))])
    values = values.mask(made_up).set_axis(pd.DatetimeIndex(rows.t_end)).groupby(level=0)
    if (differ := values.max() > values.min()).any():
        raise InputError(f"{place} has two different values in stream {suffix!r} at {differ.idxmax()}")
    return values.first()


def _channels(found: Mapping[str, Mapping[str, pd.Series]], place: str) -> list[pd.DataFrame]:
    """One voltage stream is a single-phase meter, and more are its channels. Power is the whole meter's."""
    volts = list(found.get("voltage", {}).values())
    if len(volts) > 3:
        raise InputError(f"{place} has {len(volts)} voltage streams, and a meter can have three")
    whole = {name: _total(streams) for name, streams in found.items() if name != "voltage" or len(volts) == 1}
    named = zip(CHANNELS[1:], volts if len(volts) > 1 else [], strict=False)
    parts = [own.to_frame("voltage").assign(channel=channel) for channel, own in named]
    return [*parts, pd.DataFrame(whole).assign(channel="")] if whole else parts


def _total(streams: Mapping[str, pd.Series]) -> pd.Series:
    """The sum of the streams that run at each time, blank if one of those is."""
    values = pd.concat(list(streams.values()))
    return values.groupby(level=0).sum().mask(values.isna().groupby(level=0).any())
