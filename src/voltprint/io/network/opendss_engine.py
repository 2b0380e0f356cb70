"""A private OpenDSS engine, which shares no circuit or setting with the user's."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from voltprint.io.network.opendss_syntax import Vocabulary
from voltprint.model.network import Phasors
from voltprint.model.notes import ErrorCode, InputError

Engine: TypeAlias = Any
"""A context of OpenDSSDirect.py, which has no type hints."""

SOLVE = "solve"
LIMITS = "set maxiterations=100 maxcontroliter=100 tolerance=1e-6"
DUPLICATE_WARNING = 266
WHOLE_MATRIX = 2
_IN_USE = threading.RLock()


@cache
def _context() -> Engine:
    """OpenDSSDirect.py never frees a context, so one is made and kept."""
    import opendssdirect

    # Making a context moves to the folder in which the library was loaded, unless this shared flag forbids it.
    allowed = opendssdirect.Basic.AllowChangeDir()
    opendssdirect.Basic.AllowChangeDir(False)
    try:
        return opendssdirect.NewContext()
    finally:
        opendssdirect.Basic.AllowChangeDir(allowed)


@contextmanager
def engine() -> Iterator[Engine]:
    """The private engine with no circuit, for one thread at a time."""
    with _IN_USE:
        dss = _context()
        # The default frequency outlives a circuit.
        dss.Text.Commands(["clear", "new circuit.none", "set defaultbasefrequency=60", "clear"])
        try:
            yield dss
        finally:
            dss.Text.Command("clear")


def rejection(dss: Engine, command: str) -> str:
    """Run one command, and give the engine's objection as one line, or nothing."""
    return _objection(dss.Text.Command, command)


def build_admittances(dss: Engine) -> str:
    """Work out the admittance of every element in service without solving, and give any objection."""
    return _objection(dss.Solution.BuildYMatrix, WHOLE_MATRIX, True)


def _objection(call: Callable[..., object], *arguments: object) -> str:
    from opendssdirect import DSSException

    try:
        call(*arguments)
    except DSSException as error:
        return "" if error.args[0] == DUPLICATE_WARNING else " ".join(str(error.args[1]).split())[:300]
    return ""


def run(dss: Engine, commands: Iterable[tuple[str, str]]) -> None:
    """Run commands, each given with the place to name if it is rejected. A power flow may fail on the way."""
    for command, place in commands:
        if command == SOLVE:
            power_flow(dss)
        elif why := rejection(dss, command):
            raise InputError(f"{place}: OpenDSS rejects this line: {why}", ErrorCode.BAD_NETWORK)


def power_flow(dss: Engine) -> str:
    """``snapshot``, tried again with voltage bases, without which the engine never takes a dead bus to have settled."""
    if not snapshot(dss):
        return ""
    rejection(dss, "calcvoltagebases")
    dss.YMatrix.SolutionInitialized(False)
    return snapshot(dss)


def snapshot(dss: Engine) -> str:
    """Solve once with the controls acting, and say why if that fails."""
    if why := rejection(dss, LIMITS) or rejection(dss, SOLVE):
        return why
    return "" if dss.Solution.Converged() and np.isfinite(node_volts(dss)).all() else "it does not converge"


def phasors(pairs: Iterable[float]) -> Phasors:
    """The engine gives complex numbers as pairs, unless its user has asked for complex arrays."""
    values = np.ravel(np.asarray(pairs), order="F")
    return values if np.iscomplexobj(values) else values.astype(float).view(complex)


def node_volts(dss: Engine) -> Phasors:
    """The voltage of the earth, and then of each node in the order of ``node_numbers``."""
    return np.concatenate([[0], phasors(dss.Circuit.YNodeVArray())])


def node_numbers(dss: Engine) -> dict[str, int]:
    """The place in ``node_volts`` of each node, by a name such as ``bus.1`` in lower case."""
    return {name.lower(): k for k, name in enumerate(dss.Circuit.YNodeOrder(), 1)}


@cache
def commands() -> Vocabulary:
    with engine() as dss:
        return Vocabulary(dss.Executive.Command(k + 1) for k in range(dss.Executive.NumCommands()))


@cache
def options() -> Vocabulary:
    with engine() as dss:
        return Vocabulary(dss.Executive.Option(k + 1) for k in range(dss.Executive.NumOptions()))


@cache
def classes() -> dict[str, str]:
    """The engine's spelling of each class, by its name in lower case."""
    with engine() as dss:
        return {name.lower(): name for name in dss.Basic.Classes()}


@cache
def properties(kind: str) -> Vocabulary:
    """Of a class. The engine lists them only for an object, so a blank one is made."""
    with engine() as dss:
        dss.Text.Command("new circuit.none")
        rejection(dss, f"new {kind}.blank")
        dss.Circuit.SetActiveClass(kind)
        dss.ActiveClass.First()
        return Vocabulary(dss.Element.AllPropertyNames())
