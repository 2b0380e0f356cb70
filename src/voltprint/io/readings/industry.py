"""The metering industry's own file formats, each read into a long table.

NEM12 is the interval data format of Australia's National Electricity Market. PRIME STG report S14 is the voltage
profile that Spanish and Portuguese data concentrators send.
"""

import csv
import io
import logging
import re
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from logging.handlers import BufferingHandler
from math import isfinite, nan
from typing import IO, Any
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from voltprint.io.tables import sources
from voltprint.io.tables.table import Table
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import CHANNELS

FIRST_BYTES = 2048
# Retailers' downloads often lack the header record, and start with a meter's.
NEM12 = re.compile(r'\s*("?100"?,"?NEM1[23]\b|200,\w{10,11},([^,\n]*,){6}\d+\b[^\n]*\n300,)', re.IGNORECASE)
XML = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|Report\b)")

NEM12_ZONE = "Australia/Brisbane"
"""UTC+10 all year, in every state."""
NEM12_STREAMS = {
    "V": ("voltage", "v", 1.0),
    "E": ("p_kw", "w", 1e-3),
    "B": ("p_kw", "w", -1e-3),
    "Q": ("q_kvar", "var", 1e-3),
    "K": ("q_kvar", "var", -1e-3),
}
"""By the first letter of the NMI suffix: the quantity, its plain unit, and the factor from that unit."""
PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6}

PRIME_ZONE = "Europe/Madrid"
DEEPEST_ELEMENT = 16
LONGEST_TAG = 2**20
"""In bytes. The parser starts an unfinished tag afresh with each piece, so an endless one must be stopped early."""
SEASONS = {"W": timedelta(0), "S": timedelta(hours=1)}


def read_industry(source: sources.Source, notes: list[Note], timezone: str | None = None) -> Table | None:
    """Read a PRIME or NEM12 file, which is recognised by its first bytes.

    Args:
        source: Any source of readings.
        notes: Receives what was left out or assumed.
        timezone: The zone of a PRIME report's local times, if it is not Madrid's.

    Returns:
        A long table in V, kW and kvar, whose timestamps have a zone. None if the source is in neither format.

    Raises:
        InputError: The file is damaged, is another kind of report, holds no readings or contradicts itself.
    """
    if isinstance(source, pd.DataFrame):
        return None
    with sources.open_binary(source) as file:
        first = file.read(FIRST_BYTES)
    encoding = "utf-16" if first[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    start, name = first.decode(encoding, "replace"), sources.label(source, "readings")
    if XML.match(start):
        with sources.open_binary(source) as file:
            return _read_prime(file, name, notes, timezone)
    if NEM12.match(start):
        with io.TextIOWrapper(sources.open_binary(source), encoding, "replace", newline="") as text:
            return _read_nem12(text, name, notes)
    return None


def _read_nem12(text: IO[str], name: str, notes: list[Note]) -> Table:
    """One row for each channel and interval, stamped at the interval's end. The NMI is the meter."""
    unused: set[str] = set()
    unmeasured: Counter[str] = Counter()
    parts = []
    for nmi, streams in _parse_nem12(text, name, notes).items():
        found: dict[str, dict[str, pd.Series]] = {}
        for suffix, readings in sorted(streams.items()):
            if (
                readings
                and (values := _stream_values(suffix, readings, unmeasured, f"{name}: NMI {nmi!r}")) is not None
            ):
                found.setdefault(NEM12_STREAMS[suffix[0].upper()][0], {})[suffix] = values
            else:
                unused.add(suffix)
        parts += [part.assign(meter=nmi) for part in _nmi_channels(found, f"{name}: NMI {nmi!r}")]
    if not parts:
        raise InputError(f"{name}: the NEM12 file holds no voltage, energy or power", ErrorCode.NOT_ENOUGH_DATA)
    if unused:
        notes.append(Note(f"{name}: did not use data stream {examples(sorted(unused), 8)}.", NoteCode.NOT_USED))
    if unmeasured:
        flags = ", ".join(f"{count:,} {flag}" for flag, count in sorted(unmeasured.items()))
        notes.append(
            Note(
                f"{name}: left out {counted(unmeasured.total(), 'value')} flagged as not measured ({flags}).",
                NoteCode.LEFT_OUT,
            )
        )
    rows = pd.concat(parts).tz_localize(NEM12_ZONE).rename_axis("timestamp").reset_index()
    rows = rows if "voltage" in rows else rows.assign(voltage=float("nan"))
    return Table(name, pa.Table.from_pandas(rows, preserve_index=False))


def _parse_nem12(text: IO[str], name: str, notes: list[Note]) -> Mapping[str, Mapping[str, Sequence[Any]]]:
    """Each NMI's readings by suffix. The library only logs what it skips, so its log goes into the notes."""
    from nemreader import NEMFile  # slow to import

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
        raise InputError(
            f"{name}: is not valid NEM12: {' '.join(cause.split())[:200]}", ErrorCode.UNREADABLE_FILE
        ) from error
    finally:
        log.removeHandler(skipped)
    if reader.header.version_header != "NEM12":
        raise InputError(
            f"{name}: is NEM13, which holds no interval readings; ask for NEM12", ErrorCode.UNREADABLE_FILE
        )
    if flaws := [record.getMessage() for record in skipped.buffer]:
        notes.append(
            Note(f"{name}: {counted(len(flaws), 'flaw')} in the NEM12 file: {examples(flaws, 2)}.", NoteCode.LEFT_OUT)
        )
    return readings


def _stream_values(suffix: str, readings: Sequence[Any], unmeasured: Counter[str], place: str) -> pd.Series | None:
    """A stream in volts, kW or kvar, blank where it was not measured. None for a stream of anything else."""
    if suffix[:1].upper() not in NEM12_STREAMS:
        return None
    quantity, plain, factor = NEM12_STREAMS[suffix[0].upper()]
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
        raise InputError(
            f"{place} has two different values in stream {suffix!r} at {differ.idxmax()}", ErrorCode.CONTRADICTION
        )
    return values.first()


def _nmi_channels(found: Mapping[str, Mapping[str, pd.Series]], place: str) -> list[pd.DataFrame]:
    """One voltage stream is a single-phase meter, and more are its channels. Power is the whole meter's."""
    volts = list(found.get("voltage", {}).values())
    if len(volts) > 3:
        raise InputError(f"{place} has {len(volts)} voltage streams, and a meter can have three", ErrorCode.BAD_VALUE)
    whole = {name: _total(streams) for name, streams in found.items() if name != "voltage" or len(volts) == 1}
    named = zip(CHANNELS[1:], volts if len(volts) > 1 else [], strict=False)
    parts = [own.to_frame("voltage").assign(channel=channel) for channel, own in named]
    return [*parts, pd.DataFrame(whole).assign(channel="")] if whole else parts


def _total(streams: Mapping[str, pd.Series]) -> pd.Series:
    """The sum of the streams that run at each time, blank if one of those is."""
    values = pd.concat(list(streams.values()))
    return values.groupby(level=0).sum().mask(values.isna().groupby(level=0).any())


def _read_prime(file: IO[bytes], name: str, notes: list[Note], timezone: str | None) -> Table:
    """One row for each channel and time. A meter that only ever uses one phase is single-phase."""
    profile = _PrimeProfile(name, ZoneInfo(timezone or PRIME_ZONE))
    try:
        profile.read(file)
    except DefusedXmlException as error:
        raise InputError(
            f"{name}: has a DTD, which PRIME reports never have; a DTD can expand without bound",
            ErrorCode.UNREADABLE_FILE,
        ) from error
    except SAXParseException as error:
        raise InputError(
            f"{name}, line {error.getLineNumber()}: is not complete, valid XML: {error.getMessage()}",
            ErrorCode.UNREADABLE_FILE,
        ) from error
    if not profile.meter_of:
        raise InputError(f"{name}: the report holds no S14 readings", ErrorCode.NOT_ENOUGH_DATA)
    ids, meter = np.array(list(profile.meters), object), np.asarray(profile.meter_of)
    if silent := list(np.delete(ids, meter)):
        notes.append(
            Note(
                f"{name}: the report has no readings for {counted(len(silent), 'meter')}: {examples(silent)}.",
                NoteCode.LEFT_OUT,
            )
        )
    if profile.undated:
        notes.append(
            Note(
                f"{name}: left out {counted(profile.undated, 'reading')} whose time Fh is not a date.",
                NoteCode.LEFT_OUT,
            )
        )
    if not timezone:
        notes.append(
            Note(
                f"Took the times in PRIME reports as {PRIME_ZONE}; name any other zone with --timezone.",
                NoteCode.ASSUMED,
            )
        )

    volts = np.asarray(profile.volts).reshape(-1, 3)
    used = np.stack([np.bincount(meter, phase > 0, len(ids)) > 0 for phase in volts.T], axis=1)
    single = used.sum(axis=1) <= 1
    used[~used.any(axis=1), 0] = True
    row, phase = np.nonzero(used[meter])
    times = pd.to_datetime(np.asarray(profile.seconds)[row], unit="s", utc=True).tz_convert(profile.zone)
    columns = {
        "timestamp": pa.array(times.as_unit("us")),
        "meter": pa.array(ids).take(meter[row]),
        "channel": pa.array(CHANNELS).take(np.where(single[meter[row]], 0, phase + 1)),
        "voltage": pa.array(volts[row, phase]),
    }
    return Table(name, pa.table(columns))


class _PrimeProfile(ContentHandler):
    """Collects the readings as the parser passes them, so that the document is never held."""

    def __init__(self, name: str, zone: tzinfo) -> None:
        super().__init__()
        self.name, self.zone = name, zone
        self.meters: dict[str, int] = {}
        self.meter_of, self.seconds, self.volts = array("i"), array("q"), array("f")
        self.undated = self._depth = self._elements = 0
        self._parser = DefusedExpatParser(forbid_dtd=True)
        self._meter: int | None = None
        self._instants: dict[str, int | None] = {}

    def read(self, file: IO[bytes]) -> None:
        self._parser.setContentHandler(self)
        while piece := file.read(LONGEST_TAG):
            before = self._elements
            self._parser.feed(piece)
            if self._elements == before and len(piece) == LONGEST_TAG:
                raise self._error("runs on for a megabyte without a new element, as no PRIME report does")
        self._parser.close()

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self._elements += 1
        self._depth += 1
        if self._depth == 1 and (name != "Report" or attrs.get("IdRpt") != "S14"):
            found = attrs.get("IdRpt", name)
            raise self._error(f"is XML of kind {examples([found])}; only the PRIME voltage profile S14 is read")
        if self._depth > DEEPEST_ELEMENT:
            raise self._error(f"elements are nested more than {DEEPEST_ELEMENT} deep, as in no PRIME report")
        if name == "Cnt":
            if not (meter := attrs.get("Id", "").strip()):
                raise self._error("a meter has no Id")
            self._meter = self.meters.setdefault(meter, len(self.meters))
        elif name == "S14":
            self._add(attrs)

    def endElement(self, name: str) -> None:
        self._depth -= 1
        if name == "Cnt":
            self._meter = None

    def _add(self, attrs: AttributesImpl) -> None:
        if self._meter is None:
            raise self._error("a reading is outside any meter's Cnt element")
        if (stamp := attrs.get("Fh", "")) not in self._instants:
            self._instants[stamp] = self._instant(stamp)
        if (instant := self._instants[stamp]) is None:
            self.undated += 1
            return
        self.meter_of.append(self._meter)
        self.seconds.append(instant)
        self.volts.extend(self._number(attrs, key) for key in ("V1", "V2", "V3"))

    def _instant(self, stamp: str) -> int | None:
        """Seconds since 1970. The last letter says whether the meter's clock was on summer time."""
        try:
            local = datetime.strptime(stamp[:14], "%Y%m%d%H%M%S").replace(tzinfo=self.zone)
            return int(local.timestamp() + ((local.dst() or timedelta(0)) - SEASONS[stamp[-1]]).total_seconds())
        except (ValueError, KeyError):
            return None

    def _number(self, attrs: AttributesImpl, key: str) -> float:
        if not (text := attrs.get(key, "")):
            return nan
        try:
            if isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        raise self._error(f"{key} {examples([text])} is not a number", ErrorCode.BAD_VALUE)

    def _error(self, cause: str, code: ErrorCode = ErrorCode.UNREADABLE_FILE) -> InputError:
        return InputError(f"{self.name}, line {self._parser.getLineNumber()}: {cause}", code)
