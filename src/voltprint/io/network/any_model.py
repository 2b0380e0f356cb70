"""Read a utility's model with the reader that suits it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from voltprint.io.network.books import NetworkSource
from voltprint.io.network.pandapower_model import read_pandapower
from voltprint.io.network.table_model import read_tables
from voltprint.io.network.user_model import UserModel
from voltprint.io.tables.sources import TABLES, WORKBOOKS, suffix
from voltprint.model.books import SourceBus
from voltprint.model.network import Network
from voltprint.model.notes import ErrorCode, InputError, Note, examples

WANTED = "give an OpenDSS master file, a file from pandapower.to_json, or a folder with lines.csv and the other tables"
NEW_CIRCUIT = re.compile(rb"""(?im)^[^\w!/\n]*new\s+(object\s*=\s*)?["']?circuit\.""")


def read_user_model(source: NetworkSource, notes: list[Note], source_bus: SourceBus = None) -> UserModel:
    """Read an OpenDSS model, a pandapower network or the tables.

    Args:
        source: A ``.dss`` file, or a folder with one master; a pandapower net or its JSON file; or the tables, as a
            folder, an archive, a workbook, or a tuple (lines, transformers, capacitors or None, loads).
        notes: Gains a note on whatever is assumed or not used.
        source_bus: For the tables, the buses that are fed from above, where the lines' directions leave that open.

    Raises:
        InputError: The model cannot be found or read.
    """
    if isinstance(source, Network):
        raise InputError(f"a Network cannot be corrected; {WANTED}", ErrorCode.BAD_OPTION)
    if isinstance(source, Mapping):
        return read_pandapower(source, notes)
    if not isinstance(source, str | os.PathLike):
        return read_tables(source, notes, source_bus)
    if not (path := Path(source)).exists():
        raise InputError(f"{path}: no such file or folder", ErrorCode.UNREADABLE_FILE)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    has_lines = any(file.name.lower().startswith("lines.") and suffix(file) in TABLES for file in files)
    scripts, nets = ([file for file in files if suffix(file) == ending] for ending in (".dss", ".json"))
    # An export has run.json beside its model.
    nets = [file for file in nets if file.name == "network.json"] or nets
    if path.is_dir() and not (scripts or has_lines or nets):
        scripts = sorted(path.rglob("*.[dD][sS][sS]"))
    if scripts:
        from voltprint.io.network.opendss_model import read_opendss

        return read_opendss(_master(path, scripts), notes)
    if has_lines if path.is_dir() else suffix(path) in (".zip", *WORKBOOKS):
        return read_tables(path, notes, source_bus)
    if len(nets) == 1:
        return read_pandapower(nets[0], notes)
    raise InputError(f"{path}: holds no one model that can be read; {WANTED}", ErrorCode.UNREADABLE_FILE)


def _master(folder: Path, scripts: list[Path]) -> Path:
    """The only script, or else the one that is called master, or else the one that starts a circuit."""
    found = scripts if len(scripts) == 1 else [file for file in scripts if file.stem.lower() == "master"]
    if len(found) != 1:
        found = [file for file in found or scripts if file.is_file() and NEW_CIRCUIT.search(file.read_bytes())]
    if len(found) != 1:
        names = examples(file.relative_to(folder).as_posix() for file in found or scripts)
        raise InputError(f"{folder}: cannot tell which of {names} is the master; give that file", ErrorCode.AMBIGUOUS)
    return found[0]
