"""The files of an OpenDSS model: finding them as Windows would, holding them, and laying them out for a copy."""

import codecs
import os
import posixpath
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from voltprint.io.tables.csv import BYTE_ENCODINGS
from voltprint.model.notes import ErrorCode, InputError

MOST_BYTES = 1 << 30
UTF_16_MARKS = {codecs.BOM_UTF16_LE: ["utf_16_le"], codecs.BOM_UTF16_BE: ["utf_16_be"]}
ELSEWHERE = "external"
"""In a copy, the folder for what the model names by an absolute path outside its own folder."""


class Location(NamedTuple):
    """A file or a folder."""

    path: Path
    """Where it is, in full."""
    place: str
    """Where it goes in a copy, from the master's folder. It may start with ``..``."""

    @property
    def parent(self) -> "Location":
        return self.joined("..")

    def joined(self, part: str) -> "Location":
        return Location(Path(os.path.normpath(self.path / part)), posixpath.normpath(f"{self.place}/{part}"))


class Patch(NamedTuple):
    """New text for a stretch of a file, whose offsets count characters."""

    path: Path
    start: int
    end: int
    text: str


@dataclass
class Files:
    """A model's files. Each is read from the disk once."""

    master: Path
    data: dict[Path, bytes] = field(default_factory=dict)
    found: dict[tuple[Location, str], Location | None] = field(default_factory=dict)
    _decoded: dict[Path, tuple[str, str]] = field(default_factory=dict)

    def find(self, folder: Location, written: str, is_folder: bool = False) -> Location | None:
        """What a path in a script leads to from a folder, whatever its case and separators.

        An absolute path from another computer is matched by its longest ending that exists in the master's folder.
        """
        if (folder, written) not in self.found:
            path, top = PureWindowsPath(written), Location(self.master.parent, ".")
            parts = path.parts[bool(path.anchor) :]
            if not path.anchor:
                tries = [_follow(folder, parts)]
            else:
                tries = [self._absolute(path), *(_follow(top, parts[k:]) for k in range(len(parts) + is_folder))]
            suitable = os.path.isdir if is_folder else os.path.isfile
            self.found[folder, written] = next((one for one in tries if one and suitable(one.path)), None)
        return self.found[folder, written]

    def _absolute(self, path: PureWindowsPath) -> Location | None:
        root = Path(path.anchor.replace("\\", "/"))
        found = _follow(Location(root, ELSEWHERE), path.parts[1:]) if root.is_absolute() else None
        if found and found.path.is_relative_to(self.master.parent):
            return Location(found.path, found.path.relative_to(self.master.parent).as_posix())
        return found

    def read(self, path: Path) -> bytes:
        if path not in self.data:
            try:
                if path.stat().st_size + sum(map(len, self.data.values())) > MOST_BYTES:
                    raise InputError(f"{path}: the model's files hold over {MOST_BYTES >> 30} GB", ErrorCode.TOO_LARGE)
                self.data[path] = path.read_bytes()
            except OSError as error:
                raise InputError(f"{path}: cannot be read: {error.strerror}", ErrorCode.UNREADABLE_FILE) from error
        return self.data[path]

    def text(self, path: Path) -> str:
        """A script, with its line endings and any byte order mark as they are."""
        if path not in self._decoded:
            self._decoded[path] = _decode(self.read(path))
        return self._decoded[path][0]

    def patched(self, patches: Iterable[Patch]) -> "Files":
        """With these changes, which must not overlap. Those at one offset keep their order."""
        by_file: dict[Path, list[Patch]] = {}
        for patch in patches:
            by_file.setdefault(patch.path, []).append(patch)
        files = Files(self.master, dict(self.data), dict(self.found), dict(self._decoded))
        for path, own in by_file.items():
            (text, encoding), pieces, done = self._decoded[path], [], 0
            for patch in sorted(own, key=lambda patch: (patch.start, patch.end)):
                pieces += [text[done : patch.start], patch.text]
                done = patch.end
            text = "".join(pieces) + text[done:]
            files.data[path], files._decoded[path] = text.encode(encoding, "replace"), (text, encoding)
        return files

    def laid_out(self, places: Mapping[str, Path]) -> dict[str, bytes]:
        """The files by their paths in a copy, whose top is as far above the master as any of them reaches."""
        depth = max(PurePosixPath(place).parts.count("..") for place in places)
        above = ["_"] * depth + list(self.master.parent.parts[1:])
        home = "/".join([".", *above[len(above) - depth :]])
        return {posixpath.normpath(f"{home}/{place}"): self.data[path] for place, path in places.items()}


def _follow(start: Location, parts: Iterable[str]) -> Location | None:
    for part in parts:
        try:
            if not (start.path / part).exists():
                part = min(entry.name for entry in start.path.iterdir() if entry.name.lower() == part.lower())
        except (OSError, ValueError):
            return None
        start = start.joined(part)
    return start


def _decode(data: bytes) -> tuple[str, str]:
    """The text, and an encoding that gives the same bytes again, which a detector does not promise."""
    for encoding in UTF_16_MARKS.get(data[:2], BYTE_ENCODINGS):
        with suppress(UnicodeError):
            return data.decode(encoding), encoding
    return data.decode("latin_1"), "latin_1"
