"""PRIME STG report S14, the voltage profile that Spanish and Portuguese data concentrators send."""

from array import array
from datetime import datetime, timedelta, tzinfo
from math import isfinite, nan
from typing import IO
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from voltprint.io.tables.table import Table
from voltprint.model.notes import InputError, Note, counted, examples
from voltprint.model.readings import CHANNELS

USUAL_ZONE = "Europe/Madrid"
DEEPEST = 16
LONGEST_TAG = 2**20
"""In bytes. The parser starts an unfinished tag afresh with each piece, so an endless one must be stopped early."""
SEASONS = {"W": timedelta(0), "S": timedelta(hours=1)}


def read_prime(file: IO[bytes], name: str, notes: list[Note], timezone: str | None) -> Table:
    """One row for each channel and time. A meter that only ever uses one phase is single-phase."""
    profile = _Profile(name, ZoneInfo(timezone or USUAL_ZONE))
    try:
        profile.read(file)
    except DefusedXmlException as error:
        raise InputError(f"{name}: has a DTD, which no PRIME report has and which can expand without bound") from error
    except SAXParseException as error:
        raise InputError(f"{name}, line {error.getLineNumber()}: is not whole XML: {error.getMessage()}") from error
    if not profile.meter_of:
        raise InputError(f"{name}: the report holds no S14 readings")
    ids, meter = np.array(list(profile.meters), object), np.asarray(profile.meter_of)
    if silent := list(np.delete(ids, meter)):
        notes.append(f"{name}: the report has no readings for {counted(len(silent), 'meter')}: {examples(silent)}.")
    if profile.undated:
        notes.append(f"{name}: left out {counted(profile.undated, 'reading')} whose time Fh is not a date.")
    if not timezone:
        notes.append(f"Took the times in PRIME reports as {USUAL_ZONE}; name any other zone with --timezone.")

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


class _Profile(ContentHandler):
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
        if self._depth > DEEPEST:
            raise self._error(f"elements are nested more than {DEEPEST} deep, as in no PRIME report")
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
        raise self._error(f"{key} {examples([text])} is not a number")

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self.name}, line {self._parser.getLineNumber()}: {cause}")
