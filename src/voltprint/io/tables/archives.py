"""The bytes of a file, a gzip file or a member of a zip archive, within the limits on size."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from voltprint.model.notes import ErrorCode, InputError

GB = 1 << 30
FILE_BYTES = 64 * GB
"""Of one file or archive member, once unpacked."""
WORKBOOK_BYTES = 2 * GB
"""Of a workbook's parts, once unpacked. A full sheet of ten columns takes about 0.4 GB."""
EXPANSION = 200
"""Unpacked bytes for each packed byte. Readings pack about 5 to 30 times."""
SMALL_BYTES = 32 << 20
"""Up to this size, anything may be unpacked."""
MEMBERS = 100_000
COLUMNS = 200_000
SHEET_CELLS = 100_000_000
PARQUET_CELLS = 8_000_000_000


@dataclass(frozen=True)
class Part:
    """A file, or one member or sheet of it. As a path, it is the file on disk."""

    path: Path
    member: str | None = None
    sheet: str | None = None
    row_groups: range | None = None
    """Of a Parquet file that is read in pieces."""

    @classmethod
    def of(cls, source: str | os.PathLike[str]) -> "Part":
        """The source itself if it is a part, or else the whole file at that path."""
        return source if isinstance(source, Part) else cls(Path(source))

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        member = "" if self.member is None else f", member {self.member!r}"
        return f"{self.path}{member}" + ("" if self.sheet is None else f", sheet {self.sheet!r}")

    @property
    def file_name(self) -> str:
        """The name of the member or else of the file, in lower case."""
        return (self.member or self.path.name).lower()

    @property
    def suffix(self) -> str:
        """The ending that tells the format, in lower case: ``.csv`` for ``A.CSV.gz``."""
        return PurePosixPath(self.file_name.removesuffix(".gz")).suffix

    def open(self) -> BinaryIO:
        """Open the unpacked bytes for reading from the start.

        Raises:
            InputError: The file is missing or damaged, or it is past a limit on size or expansion.
        """
        if not self.path.is_file():
            raise InputError(f"{self.path}: no such file", ErrorCode.UNREADABLE_FILE)
        with unpacking(str(self)):
            stream: Any
            packed = self.path.stat().st_size
            if self.member is None:
                check(str(self), packed, FILE_BYTES, "bytes")
                stream = self.path.open("rb")
            else:
                with zipfile.ZipFile(self.path) as archive:
                    entry = archive.getinfo(self.member)
                    packed = entry.compress_size
                    _check_unpacked(str(self), entry.file_size, packed)
                    stream = archive.open(entry)
        if self.member is None and not self.file_name.endswith(".gz"):
            return stream
        return io.BufferedReader(_Unpacked(str(self), stream, packed, gzipped=self.file_name.endswith(".gz")))

    def open_seekable(self) -> BinaryIO:
        """The unpacked bytes, for formats that are not read from start to end."""
        if (stream := self.open()).seekable():
            return stream
        with stream:
            return io.BytesIO(stream.read())


def members(path: Path) -> list[Part]:
    """List the files in a zip archive, except the hidden ones.

    Raises:
        InputError: The archive is damaged or too large, or holds two files of one name.
    """
    with Part(path).open() as stream:
        names = [entry.filename for entry in entries(stream, str(path), FILE_BYTES) if not entry.is_dir()]
    if len(set(names)) < len(names):
        raise InputError(f"{path}: holds two files of the same name; unpack it first", ErrorCode.UNREADABLE_FILE)
    return [Part(path, name) for name in sorted(names) if not hidden(PurePosixPath(name).parts)]


def entries(stream: BinaryIO, name: str, limit: int) -> list[zipfile.ZipInfo]:
    """List all that the zip archive in ``stream`` holds. ``name`` is what to call it in a message.

    Raises:
        InputError: It is damaged, has too many members, or unpacks to more than ``limit`` bytes.
    """
    with unpacking(name), zipfile.ZipFile(stream) as archive:
        listed = archive.infolist()
    check(name, len(listed), MEMBERS, "members")
    _check_unpacked(name, sum(entry.file_size for entry in listed), stream.seek(0, os.SEEK_END), limit)
    return listed


def hidden(parts: tuple[str, ...]) -> bool:
    """Whether a relative path is one that systems and spreadsheets leave behind."""
    return any(part.startswith((".", "~$", "__MACOSX")) and part != ".." for part in parts)


def check(name: str, number: int, limit: int, unit: str) -> None:
    """Refuse the source called ``name`` if its ``number`` of some ``unit``, such as columns, is over ``limit``."""
    if number > limit:
        raise InputError(
            f"{name}: has {number:,} {unit}, and the limit is {limit:,}; split it into smaller files",
            ErrorCode.TOO_LARGE,
        )


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Turn the errors of a damaged, encrypted or unreadable file called ``name`` into an ``InputError``."""
    try:
        yield
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise unreadable(name, error) from error


def unreadable(name: str, error: BaseException) -> InputError:
    """A library's ``error`` about the file called ``name``, as an ``InputError`` of one line."""
    return InputError(f"{name}: cannot be read: {' '.join(str(error).split())[:200]}", ErrorCode.UNREADABLE_FILE)


def _check_unpacked(name: str, unpacked: int, packed: int, limit: int = FILE_BYTES) -> None:
    """Refuse packed data that are too large, or that expand as no real table does."""
    if unpacked > max(SMALL_BYTES, EXPANSION * packed):
        raise InputError(
            f"{name}: expands to over {EXPANSION} times its size; if you trust it, unpack it first", ErrorCode.TOO_LARGE
        )
    check(name, unpacked, limit, "bytes unpacked")


class _Unpacked(io.RawIOBase):
    """Counts bytes as they are unpacked, since gzip does not state their number reliably."""

    def __init__(self, name: str, stream: BinaryIO, packed: int, *, gzipped: bool) -> None:
        self.label, self.source, self.packed, self.gzipped = name, stream, packed, gzipped
        self.stream = gzip.GzipFile(fileobj=stream) if gzipped else stream
        self.position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with unpacking(self.label):
            data = self.stream.read(len(buffer))
        self.position += len(data)
        consumed = min(self.source.tell(), self.packed) if self.gzipped else self.packed
        _check_unpacked(self.label, self.position, consumed)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self.stream.close()
        self.source.close()
        super().close()
