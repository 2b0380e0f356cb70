"""Write a reconstructed, calibrated or corrected network for another tool."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from voltprint.impedance.calibrated import NetworkModel
from voltprint.impedance.corrected import CorrectedModel
from voltprint.io.network import opendss, pandapower, power_grid_model
from voltprint.io.network.exporting import exportable, whole_network
from voltprint.io.results.folder import write_folder
from voltprint.io.results.stored_model import StoredModel, read_model, stored_files
from voltprint.io.tables.csv import to_csv
from voltprint.model.notes import ErrorCode, InputError, Note
from voltprint.model.options import ExportFormat
from voltprint.report.calibration import notebook_view

NAMES = "names.csv"


@dataclass(frozen=True, eq=False, repr=False)
class Export:
    """A network model in another tool's format."""

    file_name: str
    """``Master.dss`` or ``network.json``."""
    text: str
    """That file's content."""
    names: pd.DataFrame
    """Each element's ``kind``, its ``id`` and ``channel`` as given, and its ``name`` in the model."""
    notes: list[Note]
    """Whatever the model lacks, or the format cannot hold."""
    run: dict[str, Any]
    """The format, the input, and the time of each source's peak."""
    input_files: list[Path]
    """The files that were read, which ``save`` will not overwrite."""

    @property
    def counts(self) -> dict[str, int]:
        """How many elements there are of each kind."""
        return self.names.kind.value_counts(sort=False).to_dict()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model, ``names.csv`` and ``run.json``, replacing only an earlier result's files."""
        files = {self.file_name: self.text, NAMES: to_csv(self.names)}
        write_folder(Path(folder), files, {**self.run, "counts": self.counts, "notes": self.notes}, self.input_files)

    def __repr__(self) -> str:
        return f"<Export: {self.file_name} in .text, {len(self.names):,} in .names, {len(self.notes)} in .notes>"

    def _repr_html_(self) -> str:
        return notebook_view(self, self.names, self.notes)


WRITERS = {"opendss": opendss.write, "pandapower": pandapower.write, "power-grid-model": power_grid_model.write}


class Modelled(Protocol):
    """A result that holds a network."""

    @property
    def model(self) -> StoredModel: ...


def export(result: Modelled | str | os.PathLike[str], to: ExportFormat) -> Export:
    """Make a model that another tool loads and solves as it is, with the loads of the record's peak.

    Args:
        result: What ``reconstruct``, ``calibrate`` or ``correct`` returned, or the folder that it was saved to.
        to: ``opendss``, ``pandapower`` or ``power-grid-model``.

    Raises:
        InputError: The result holds no model, or the format is unknown or needs a package that is missing.
    """
    if to not in WRITERS:
        raise InputError(f"format {to!r} is not one of {', '.join(WRITERS)}", ErrorCode.BAD_OPTION)
    name, model, files = _open(result)
    notes: list[Note] = []
    if isinstance(model, CorrectedModel):
        network = whole_network(model, notes)
    else:
        network = exportable(model.network if isinstance(model, NetworkModel) else model, name, notes)
    written = WRITERS[to](network)
    run = {
        "command": "export",
        "options": {"to": to},
        "inputs": {"result": name},
        "loads_at": dict(zip(network.sources.id, network.sources.time, strict=True)),
    }
    return Export(written.file_name, written.text, written.names, notes + written.notes, run, files)


def _open(result: Modelled | str | os.PathLike[str]) -> tuple[str, StoredModel, list[Path]]:
    """What to call the result, its model, and the files that the export must not replace."""
    if isinstance(result, str | os.PathLike):
        folder = Path(result)
        return str(folder), read_model(folder), stored_files(folder)
    if not isinstance(getattr(result, "model", None), StoredModel):
        cause = "holds no network; export a result of reconstruct, calibrate or correct"
        raise InputError(f"{type(result).__name__} {cause}", ErrorCode.WRONG_RESULT)
    return "the result", result.model, []
