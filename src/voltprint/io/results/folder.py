"""Write a result folder: all of it or none, and never over a file that Voltprint did not write."""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from voltprint.model.notes import ErrorCode, InputError

MANIFEST = "run.json"
STRUCTURE, ARRAYS = "model.json", "model.npz"
NETWORK = "network/"
"""Starts the name of each file of the user's corrected model."""
FORMAT = "voltprint-result"
FORMAT_VERSION = 1


def write_folder(
    folder: Path, files: Mapping[str, str | bytes], run: Mapping[str, Any], inputs: Iterable[Path] = ()
) -> None:
    """Write a result's files and its manifest, ``run.json``. On any failure the folder keeps what it had.

    The files that an earlier result wrote in ``network/``, and that this one does not, are removed.

    Args:
        folder: Where to write. It is made if need be.
        files: Each file's content, by its name.
        run: What the manifest is to say of the run.
        inputs: The files that the run read.

    Raises:
        InputError: As for ``check_folder``.
    """
    inputs, earlier = list(inputs), results_in(folder)
    check_folder(folder, files, inputs)
    stamp = {"format": FORMAT, "format_version": FORMAT_VERSION, "version": version("voltprint")}
    codes = {"note_codes": [note.code for note in run.get("notes", ())]}
    files = {MANIFEST: json.dumps({**stamp, **run, **codes, "files": list(files)}, indent=2) + "\n", **files}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".voltprint-", dir=folder) as staging:
        for name, content in files.items():
            for parent in (Path(staging, name).parent, (folder / name).parent):
                parent.mkdir(parents=True, exist_ok=True)
            Path(staging, name).write_bytes(content.encode() if isinstance(content, str) else content)
        _swap_in(Path(staging), folder, list(files))
    _remove_stale_network(folder, earlier, inputs)


def check_folder(folder: Path, names: Collection[str], inputs: Iterable[Path]) -> None:
    """Check that files with these ``names`` can be written in ``folder`` without destroying anything.

    The name ``network/`` stands for files in that folder whose names are not yet known.

    Raises:
        InputError: The folder is a file or lies under one; or writing would replace one of the ``inputs`` or another of
            the user's files; or it would leave a stored model beside a result that is not its own.
    """
    if not (nearest := next(path for path in (folder, *folder.absolute().parents) if path.exists())).is_dir():
        raise InputError(
            f"{nearest}: is a file, so the results cannot go in it; choose another output folder", ErrorCode.BAD_OPTION
        )
    ours, inputs = results_in(folder), [path for path in inputs if path.exists()]
    if folder / STRUCTURE in ours and (folder / STRUCTURE).exists() and STRUCTURE not in names:
        raise InputError(
            f"{folder}: holds a stored model that would not match the new result; choose another output folder",
            ErrorCode.WOULD_OVERWRITE,
        )
    if any(name.startswith(NETWORK) for name in names):
        _check_network(folder / NETWORK, ours, inputs)
    for target in (folder / name for name in (*names, MANIFEST) if name != NETWORK and (folder / name).exists()):
        if any(target.samefile(path) for path in inputs):
            raise InputError(
                f"{target}: is an input and would be overwritten; choose another output folder",
                ErrorCode.WOULD_OVERWRITE,
            )
        if target not in ours or not target.is_file():
            raise InputError(
                f"{target}: is not an earlier result and would be overwritten; choose another output folder",
                ErrorCode.WOULD_OVERWRITE,
            )


def results_in(folder: Path) -> list[Path]:
    """The files that an earlier run says it wrote in ``folder``."""
    try:
        run = json.loads((folder / MANIFEST).read_bytes())
        return [folder / name for name in (*run["files"], MANIFEST)] if run["format"] == FORMAT else []
    except (OSError, ValueError, KeyError, TypeError):
        return []


@contextmanager
def removing_stale(target: Path, inputs: Iterable[Path]) -> Iterator[None]:
    """Remove ``target`` after the block, if an earlier result wrote it and the one written in the block did not.

    One of the ``inputs``, or any other file of the user's, is left alone.
    """
    ours = target in results_in(target.parent) and target.is_file()
    ours = ours and not any(path.exists() and target.samefile(path) for path in inputs)
    yield
    if ours and target not in results_in(target.parent):
        target.unlink()


def to_geojson(table: pd.DataFrame, locations: pd.DataFrame) -> str:
    """One feature for each row of ``table`` whose meter has a location, with the row as its properties."""
    axes = list(locations.columns[1:])
    located = table.merge(locations, on="meter")
    properties = located[table.columns].to_json(orient="records", lines=True).split("\n")
    features = [
        f'{{"type":"Feature","geometry":{{"type":"Point","coordinates":{json.dumps(point)}}},"properties":{own}}}'
        for point, own in zip(located[axes].to_numpy().tolist(), properties, strict=False)
    ]
    return '{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n"


def _check_network(network: Path, ours: Collection[Path], inputs: Iterable[Path]) -> None:
    """A corrected model goes only in a folder that holds no input, and that is new, empty or an earlier result's."""
    if not network.exists():
        return
    if any(network.samefile(own) for path in inputs for own in (path, *path.resolve().parents)):
        cause = "holds an input, and the corrected model would be written there"
    elif not network.is_dir() or (any(network.iterdir()) and not any(network in path.parents for path in ours)):
        cause = "is not an earlier result, and the corrected model would be written there"
    else:
        return
    raise InputError(f"{network}: {cause}; choose another output folder", ErrorCode.WOULD_OVERWRITE)


def _remove_stale_network(folder: Path, earlier: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Remove those of the ``earlier`` files in ``network/`` that are no longer a result, and the folders they empty."""
    network = (folder / NETWORK).resolve()
    # Files are told apart by inode, as some systems ignore the case of a name.
    kept = {path.stat()[1:3] for path in (*results_in(folder), *inputs) if path.exists()}
    for path in (own.parent.resolve() / own.name for own in earlier):
        if network in path.parents and path.is_file() and path.stat()[1:3] not in kept:
            path.unlink()
            with suppress(OSError):
                for parent in path.parents[: len(path.relative_to(network).parts)]:
                    parent.rmdir()


def _swap_in(staging: Path, folder: Path, names: list[str]) -> None:
    earlier = {name: shutil.copy2(folder / name, staging / f"{name}.old") for name in names if (folder / name).exists()}
    try:
        for name in names:
            (staging / name).replace(folder / name)
    except BaseException:  # an interrupt, or a file that is open in Excel
        for name in (name for name in names if not (staging / name).exists()):
            if name in earlier:
                Path(earlier[name]).replace(folder / name)
            else:
                (folder / name).unlink()
        raise
