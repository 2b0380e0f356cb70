"""A utility's OpenDSS model, read through the engine and kept as its own files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from voltprint.io.network import opendss_flow
from voltprint.io.network.opendss_circuit import Circuit, read_circuit
from voltprint.io.network.opendss_edits import Editor
from voltprint.io.network.opendss_files import Files
from voltprint.io.network.opendss_script import Script, follow
from voltprint.io.network.user_model import Wording
from voltprint.model.multiphase import Edit, Multiphase
from voltprint.model.network import Phasors
from voltprint.model.notes import ErrorCode, InputError, Note
from voltprint.numerics.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class OpenDssModel:
    """A ``UserModel``, which describes each member."""

    script: Script
    circuit: Circuit

    @property
    def name(self) -> str:
        return self.script.files.master.name

    @property
    def tool(self) -> str:
        return "OpenDSS"

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(self.script.places.values()))

    @property
    def multiphase(self) -> Multiphase:
        return self.circuit.multiphase

    @property
    def frequency_hz(self) -> float:
        return self.circuit.frequency_hz

    @cached_property
    def _editor(self) -> Editor:
        return Editor(self.script, self.circuit)

    def wording(self, edit: Edit) -> Wording:
        return self._editor.wording(edit)

    def with_edits(self, edits: Sequence[Edit]) -> Self:
        """The edited files are read again, and refused if the engine does not make of them what was meant."""
        if not edits:
            return self
        script = follow(self.script.files.patched(self._editor.patches(edits)))
        script.buses |= self.script.buses  # an edit may take away a bus's first spelling
        edited = type(self)(script, read_circuit(script, []))
        self._editor.check(edits, edited.multiphase)
        return edited

    def contents(self) -> dict[str, bytes]:
        """The master comes first. It is at the top, unless the model names files in the folders above its own."""
        return self.script.files.patched(self.script.relocations.values()).laid_out(self.script.places)

    def solve(self, power_va: Phasors, level: Floats) -> Floats:
        return opendss_flow.solve(self.script, self.multiphase, power_va, level)


def read_opendss(path: str | Path, notes: list[Note]) -> OpenDssModel:
    """Read a model, without running its commands that write files, start programs or load libraries.

    Args:
        path: The master file.
        notes: Gains a note on each kind of thing that was skipped or assumed.

    Raises:
        InputError: If a file is missing, the engine rejects a line, or the model does not converge.
    """
    master = Path(os.path.normpath(Path(path).absolute()))
    if not master.is_file():
        raise InputError(f"{path}: there is no such file; give the model's master file", ErrorCode.UNREADABLE_FILE)
    script = follow(Files(master))
    notes += script.notes
    return OpenDssModel(script, read_circuit(script, notes))
