"""Follow an OpenDSS script without running it: what may reach the engine, and where each property is set.

A script is a program, which can write files, start others and load libraries. The engine therefore never sees the
user's text. It gets commands that are built afresh from an allow-list, with every name spelled out.
"""

import posixpath
import re
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from voltprint.io.network import opendss_engine as engine
from voltprint.io.network.opendss_files import Files, Location, Patch
from voltprint.io.network.opendss_syntax import CLOSERS, Parameter, Statement, Word, parameters, quoted, statements
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, examples

MOST_DEPTH = 50
MOST_STATEMENTS = 5_000_000
MOST_REDIRECTS = 100_000
MOST_SOLVES = 20
"""Each ``Solve`` is run as one snapshot, since a later line may freeze the taps that it gives."""
MOST = dict.fromkeys(["phases", "nphases", "nconds", "windings", "numsteps"], 100) | {"npts": 10_000_000}
"""The engine takes memory for these counts without asking."""

RENUMBER = "enabled=no enabled=yes"
"""Makes the engine number its nodes again. Without it, an element that is added with no bus crashes the next solve."""
PLAIN_COMMANDS = {"calcvoltagebases", "makebuslist", "setloadandgenkv", "setkvbase", "allocateloads"}
RESHAPING_COMMANDS = {"reduce", "makeposseq", "reconductor", "remove", "obfuscate", "rephase", "estimate"}
OPTIONS = {
    *("defaultbasefrequency", "basefrequency", "frequency", "voltagebases", "earthmodel", "longlinecorrection"),
    *("loadmult", "genmult", "allocationfactors", "cfactors", "cktmodel", "algorithm", "controlmode"),
}
OWN_OPTIONS = {"maxiterations", "maxcontroliter", "tolerance"}
"""``opendss_engine.LIMITS`` takes their place."""
ACTING = {"usermodel", "userdata", "shaftmodel", "shaftdata", "dynadll", "dynadata", "debugtrace", "memorymapping"}
SWITCHING = {"swtcontrol", "fuse", "relay", "recloser"}
"""The classes whose ``action`` moves a switch. That of the others saves a file, unless it is to normalize."""
NO_BREAK_SPACE = "\xa0"
FILE_PROPERTIES = {"csvfile", "sngfile", "dblfile", "pqcsvfile"}
_ARRAY_FILE = re.compile(r"""[\s"']*\w+[\s"']*=""")


class Step(NamedTuple):
    """A statement, in the order in which they run."""

    order: int
    path: Path
    statement: Statement
    verb: str
    """The command in full, with ``more`` for ``~`` and ``edit`` for ``Class.name.property=``."""

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.statement.line}"


class Setting(NamedTuple):
    """One thing that a statement does to an object."""

    step: Step
    name: str
    """A property, a command such as ``open``, ``named`` for its own statement, or ``copied`` for another's ``like``."""
    value: str = ""
    written: Parameter | None = None
    """None if the text is not this object's alone, as in a ``BatchEdit`` or a variable."""


@dataclass
class Script:
    """What a model's files say. Objects go by ``class.name`` in lower case."""

    files: Files
    commands: list[tuple[str, str]] = field(default_factory=list)
    """For the engine, each with its place."""
    steps: list[Step] = field(default_factory=list)
    history: dict[str, list[Setting]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """The user's spelling of each object."""
    buses: dict[str, str] = field(default_factory=dict)
    """The first spelling of each bus."""
    coordinates: dict[str, tuple[float, float]] = field(default_factory=dict)
    places: dict[str, Path] = field(default_factory=dict)
    """Each file by its ``Location.place``."""
    relocations: dict[tuple[Path, int], Patch] = field(default_factory=dict)
    """Relative paths for the absolute ones, which would lead a copy back to the original."""
    notes: list[Note] = field(default_factory=list)

    def last(self, key: str, *names: str) -> Setting | None:
        """The last setting of any of these names on an object."""
        return next((setting for setting in reversed(self.history.get(key, [])) if setting.name in names), None)

    def place(self, key: str) -> str:
        """An object's name, with the file and line that define it."""
        history = self.history.get(key)
        return f"{self.names[key]} ({history[0].step.place})" if history else key


def follow(files: Files) -> Script:
    """Read a model's script from its master file on."""
    reader = _Reader(Script(files))
    reader.read(Location(files.master, files.master.name))
    if "vsource.source" not in reader.script.history:
        raise InputError(f"{files.master}: has no 'New Circuit', so it is not a master file", ErrorCode.BAD_NETWORK)
    for (text, code), skipped in reader.skipped.items():
        reader.script.notes.append(Note(f"{files.master}: {text}: {examples(skipped, 8)}.", code))
    return reader.script


class _Reader:
    """The state that the engine would have while it reads."""

    def __init__(self, script: Script) -> None:
        self.script, self.files = script, script.files
        self.folder = Location(script.files.master.parent, ".")
        self.open_files: list[Path] = []
        self.active = ""
        self.variables: dict[str, str] = {}
        self.solves = self.redirects = 0
        self.skipped: dict[tuple[str, NoteCode], dict[str, None]] = {}

    def read(self, file: Location) -> None:
        self.script.places[file.place] = file.path
        self.open_files.append(file.path)
        self.folder = file.parent
        for statement in statements(self.files.text(file.path)):
            first, *rest = statement.parameters
            verb = engine.commands().full(first.value.text)
            if first.name:
                verb = "edit" if "." in first.name.text else "more"
            step = Step(len(self.script.steps), file.path, statement, "more" if verb in ("m", "~") else verb or "")
            self.script.steps.append(step)
            if step.order > MOST_STATEMENTS or self.redirects > MOST_REDIRECTS:
                raise InputError(f"{step.place}: the script runs too many lines or files", ErrorCode.TOO_LARGE)
            if (
                NO_BREAK_SPACE
                in self.files.text(file.path)[(first.name or first.value).start : (first, *rest)[-1].value.end]
            ):
                raise _refusal(
                    step, "this has a no-break space, which OpenDSS takes as part of a word; type a plain one"
                )
            if first.name:
                target, _, name = first.name.text.rpartition(".")
                first = Parameter(Word(name, first.name.end - len(name)), first.value)
                self._edit(step, self._key(step, target) if target else self.active, [first, *rest])
            elif verb is None:
                raise _refusal(step, f"{examples([first.value.raw])} is not an OpenDSS command")
            else:
                self._command(step, rest)
        self.open_files.pop()

    def _command(self, step: Step, given: list[Parameter]) -> None:
        texts = [self._value(parameter).text for parameter in given]
        match step.verb, texts:
            case "new", [target, *_]:
                self._new(step, target, given[1:])
            case "edit", [target, *_]:
                self._edit(step, self._key(step, target), given[1:])
            case "more", _:
                self._edit(step, self.active, given)
            case "batchedit", [target, *_]:
                self._batch(step, target, given[1:])
            case "select", [target, *_]:
                self.active = self._key(step, target)
            case "open" | "close" | "enable" | "disable", [target, *numbers]:
                self._switch(step, self._key(step, target), numbers)
            case "redirect" | "compile", [_, *_]:
                self._redirect(step, given[0])
            case "buscoords" | "latlongcoords", [_, *_]:
                self._coordinates(step, given[0])
            case "setbusxy", [_, _, _]:
                named = {
                    p.name.text[0].lower() if p.name else k: t for k, p, t in zip("bxy", given, texts, strict=True)
                }
                self._locate(
                    f"{step.path.name}, line {step.statement.line}", *(Word(named.get(key, ""), 0) for key in "bxy")
                )
            case "cd", [_, *_]:
                self.folder = self._find(step, given[0], is_folder=True) or self.folder
            case "var", _:
                self.variables |= {p.name.text.lower(): self._value(p).raw for p in given if p.name}
            case "set" | "solve", _:
                self._set(step, given)
            case "clear" | "clearall", _:
                for held in (self.script.history, self.script.names, self.script.buses, self.script.coordinates):
                    held.clear()
                self._send(step, "clear")
            case verb, _ if verb in PLAIN_COMMANDS:
                self._send(step, f"{verb} {_spelled(given, texts)}")
            case verb, _ if verb in RESHAPING_COMMANDS:
                text = "these commands reshape the circuit and were not run, so it is read as it is before them"
                self._skip(verb, text, NoteCode.DOUBTFUL_INPUT)
            case verb, _:
                self._skip(verb)

    def _send(self, step: Step, command: str) -> None:
        self.script.commands.append((command, step.place))

    def _skip(self, what: str, why: str = "these were not run", code: NoteCode = NoteCode.NOT_USED) -> None:
        self.skipped.setdefault((why, code), {})[what] = None

    def _value(self, parameter: Parameter) -> Word:
        """With a variable replaced, which may be followed by a bus's nodes."""
        word = parameter.value
        if not (self.variables and word.text.startswith("@")):
            return word
        name, dot, nodes = word.text.partition(".")
        held = Word(self.variables.get(name.lower(), name), -1)
        return Word(quoted(held.text + dot + nodes), -1) if nodes else held

    def _key(self, step: Step, target: str) -> str:
        kind, dot, name = target.lower().partition(".")
        if not dot:
            kind, name = self.active.partition(".")[0], kind
        if kind == "circuit":
            return "vsource.source"
        if kind not in engine.classes() or not name:
            raise _refusal(step, f"{examples([target])} does not name a class and an object, as 'Line.L1' does")
        return f"{kind}.{name}"

    def _new(self, step: Step, target: str, given: list[Parameter]) -> None:
        key, is_circuit = self._key(step, target), target.lower().startswith("circuit.")
        if key in self.script.history:
            self._skip(self.script.names[key], "these are defined twice, and read as one", NoteCode.JOINED)
        else:
            spelled = "source" if is_circuit else target.split(".", 1)[-1]
            self.script.names[key] = f"{engine.classes()[key.partition('.')[0]]}.{spelled}"
            self.script.history[key] = []
        self._edit(step, key, given, f"new {quoted(target if is_circuit else key)}")

    def _edit(self, step: Step, key: str, given: list[Parameter], start: str = "") -> None:
        if not key:
            raise _refusal(step, "this sets a property, but there is no object before it")
        self.active = key
        if key not in self.script.history:
            self._skip(key, "these are edited, but not defined", NoteCode.DOUBTFUL_INPUT)
            return
        kind = key.partition(".")[0]
        words, settings = self._properties(step, kind, given)
        self.script.history[key] += [Setting(step, "named"), *settings]
        for setting in settings:
            if setting.name == "like":
                self.script.history.get(f"{kind}.{setting.value.lower()}", []).append(Setting(step, "copied", key))
        if start and not any(s.name.startswith("bus") for s in settings) and engine.properties(kind).full("bus"):
            words = f"{RENUMBER} {words}"
        self._send(step, f"{start or 'edit ' + quoted(key)} {words}")

    def _batch(self, step: Step, target: str, given: list[Parameter]) -> None:
        kind, pattern = self._key(step, target).partition(".")[0], target.split(".", 1)[-1]
        words, settings = self._properties(step, kind, given)
        try:
            search = re.compile(pattern, re.IGNORECASE).search
        except re.error as error:
            raise _refusal(step, f"{examples([pattern])} is not a regular expression") from error
        for key in self._all(kind):
            if search(key.partition(".")[2]):
                self.script.history[key] += [setting._replace(written=None) for setting in settings]
                self._send(step, f"edit {quoted(key)} {words}")

    def _all(self, kind: str) -> list[str]:
        return [key for key in self.script.history if key.startswith(f"{kind}.")]

    def _properties(self, step: Step, kind: str, given: list[Parameter]) -> tuple[str, list[Setting]]:
        """The words for the engine, without the properties that act, and what they set."""
        words, settings = [], []
        for name, parameter in engine.properties(kind).named(given):
            value = self._value(parameter)
            text = value.text
            raw = value.raw[0] + text + CLOSERS[value.raw[0]] if value.raw[0] in CLOSERS else text
            if name is None:
                raise _refusal(
                    step, f"{engine.classes()[kind]} has no property {examples([(parameter.name or value).raw])}"
                )
            if name in ACTING or (name == "action" and kind not in SWITCHING and text[:1].lower() != "n"):
                self._skip(f"{kind} {name}={text}")
                continue
            if name in MOST and not 0 <= (value.number or 0) <= MOST[name]:
                raise _refusal(step, f"{name} is {text}, and must be from 0 to {MOST[name]:,}")
            if name in FILE_PROPERTIES or ("=" in text and _ARRAY_FILE.match(text)):
                raw = self._data(step, parameter, name in FILE_PROPERTIES)
            elif name in ("bus", "bus1", "bus2", "buses"):
                for word in value.items if name == "buses" else [value]:
                    bus = word.text.partition(".")[0]
                    self.script.buses.setdefault(bus.lower(), bus)
            if raw:
                words.append(f"{name}={raw}")
                if (kind, name) == ("fuse", "action"):  # which corrupts the engine's memory
                    words[-1] = f"state=[{(' close' if text.lower().startswith('c') else ' open') * 3}]"
                settings.append(Setting(step, name, text, parameter if value is parameter.value else None))
        return " ".join(words), settings

    def _data(self, step: Step, parameter: Parameter, is_path: bool) -> str:
        """A value that names a data file, with the file's full path. It is blank if there is no such file."""
        inner = self._value(parameter).inner
        text = self.files.text(step.path) if inner.start > 0 else inner.raw
        inside = [parameter] if is_path else parameters(text, max(inner.start, 0), max(inner.start, 0) + len(inner.raw))
        found = self._find(step, inside[0]) if inside else None
        if found is None:
            self._skip(inner.raw, "these data files were not found", NoteCode.DOUBTFUL_INPUT)
            return ""
        self._hold(found)
        if is_path:
            return quoted(str(found.path))
        return quoted(_spelled(inside, [str(found.path), *(p.value.text for p in inside[1:])]))

    def _hold(self, file: Location) -> None:
        self.files.read(file.path)
        self.script.places[file.place] = file.path

    def _find(self, step: Step, given: Parameter, is_folder: bool = False, ending: str = "") -> Location | None:
        written = self._value(given).text
        found = self.files.find(self.folder, written + ending, is_folder)
        if found and PureWindowsPath(written).anchor:
            home, word = "/_" * MOST_DEPTH, given.value.inner
            relative = posixpath.relpath(f"{home}/{found.place}", f"{home}/{self.folder.place}")
            relative = quoted(relative) if " " in relative and word is given.value else relative
            self.script.relocations[step.path, word.start] = Patch(step.path, word.start, word.end, relative)
            self._skip(written, "these absolute paths are made relative in a copy", NoteCode.CONVERTED)
        return found

    def _redirect(self, step: Step, given: Parameter) -> None:
        file, folder = self._find(step, given) or self._find(step, given, ending=".dss"), self.folder
        if file is None:
            message = f"{step.place}: the file {self._value(given).text!r} is not found from {folder.path}"
            raise InputError(message, ErrorCode.UNREADABLE_FILE)
        if file.path in self.open_files or len(self.open_files) > MOST_DEPTH:
            raise _refusal(step, f"{file.path.name} is already being read, or the files are nested too deeply")
        self.redirects += 1
        self._note_if_empty(file)
        self.read(file)
        self.folder = folder if step.verb == "redirect" else file.parent

    def _note_if_empty(self, file: Location) -> None:
        if not self.files.text(file.path).lstrip("\ufeff").strip():
            self._skip(file.path.name, "these files are empty", NoteCode.DOUBTFUL_INPUT)

    def _switch(self, step: Step, key: str, numbers: list[str]) -> None:
        kind, _, name = key.partition(".")
        self._send(step, " ".join([step.verb, *map(quoted, [key, *numbers])]))
        if name == "*":
            for each in self._all(kind):
                self.script.history[each].append(Setting(step, step.verb))
        elif key in self.script.history:
            self.active = key
            self.script.history[key].append(Setting(step, step.verb, " ".join(numbers), step.statement.parameters[0]))

    def _set(self, step: Step, given: list[Parameter]) -> None:
        for name, parameter in engine.options().named(given):
            value = self._value(parameter)
            if name == "datapath":
                self.folder = self._find(step, parameter, is_folder=True) or self.folder
            elif name in ("object", "element"):
                self.active = self._key(step, value.text)
            elif name == "controlmode":
                self._send(step, f"set controlmode={'off' if value.text.lower().startswith('o') else 'static'}")
            elif name in OPTIONS and "=" not in value.text:
                self._send(step, f"set {name}={value.raw}")
            elif name not in OWN_OPTIONS and not (name == "mode" and value.text.lower().startswith("s")):
                self._skip(f"set {name or (parameter.name or value).text}")
        if step.verb == "solve" and self.solves < MOST_SOLVES:
            self.solves += 1
            self._send(step, engine.SOLVE)

    def _coordinates(self, step: Step, given: Parameter) -> None:
        file = self._find(step, given)
        if file is None:
            self._skip(given.value.text, "these data files were not found", NoteCode.DOUBTFUL_INPUT)
            return
        self._hold(file)
        self._note_if_empty(file)
        for row in statements(self.files.text(file.path)):
            bus, *numbers = (parameter.value for parameter in row.parameters[:3])
            self._locate(f"{file.path.name}, line {row.line}", bus, *numbers[:: 1 if step.verb == "buscoords" else -1])

    def _locate(self, place: str, bus: Word, *words: Word) -> None:
        numbers = [word.number for word in words if word.number is not None and isfinite(word.number)]
        if len(numbers) == 2:
            self.script.coordinates[bus.text.lower()] = numbers[0], numbers[1]
        else:
            self._skip(place, "these are not a bus and its two coordinates, and were passed over")


def _spelled(given: list[Parameter], values: list[str]) -> str:
    """These parameters with these values."""
    names = (f"{quoted(parameter.name.text)}=" if parameter.name else "" for parameter in given)
    return " ".join(name + quoted(value) for name, value in zip(names, values, strict=True))


def _refusal(step: Step, why: str) -> InputError:
    return InputError(f"{step.place}: {why}", ErrorCode.BAD_NETWORK)
