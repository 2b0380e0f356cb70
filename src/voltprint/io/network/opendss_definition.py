"""Where a script sets each value of one element, and the least change to its text that sets another."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from voltprint.io.network.opendss_circuit import REACTANCES
from voltprint.io.network.opendss_files import Patch
from voltprint.io.network.opendss_script import Script, Setting, Step
from voltprint.io.network.opendss_syntax import Word, is_yes, quoted

SEQUENCE_OHMS = ("r1", "r0", "x1", "x0")
MATRICES = ("rmatrix", "xmatrix")
CODES = ("linecode", "geometry")
LAYOUTS = ("spacing", "wires", "cncables", "tscables")
SYNONYMS = {"x12": "xhl", "x13": "xht", "x23": "xlt", "enable": "enabled", "disable": "enabled"}
BY_WINDING = {"buses": "bus", "conns": "conn", "kvs": "kv", "kvas": "kva", "taps": "tap", "%rs": "%r"}
"""Each array, and the property that sets one winding's entry."""
EVERYTHING = ("like", "xfmrcode")
NOT_COPIED = ("bus", "enabled")


class Source(NamedTuple):
    """What gives a value."""

    setting: Setting
    word: Word | None
    """Its text, or None if it comes from something that is shared, such as a code or a ``BatchEdit``."""


class Definition:
    """One element's statements, and the changes to them so far.

    A *slot* is one value: a property's name, followed for a transformer by its winding from 0, as in ``tap0``.
    """

    def __init__(self, script: Script, key: str, windings: int = 0) -> None:
        self.script, self.key, self.windings = script, key, windings
        self.history = script.history[key]
        self.sources: dict[str, list[Source]] = {}
        self._changed: dict[tuple[int, int], Patch] = {}
        self._added: list[str] = []
        self._after = self.last_statement = next(s.step for s in reversed(self.history) if s.name == "named")
        for slot, source in self._assignments():
            self.sources.setdefault(slot, []).append(source)

    def _assignments(self) -> Iterator[tuple[str, Source]]:
        winding, each = 0, range(self.windings)
        for setting in self.history:
            name, word = SYNONYMS.get(setting.name, setting.name), setting.written and setting.written.value
            own, shared = Source(setting, word), Source(setting, None)
            if name in EVERYTHING:
                yield from ((slot, shared) for slot in list(self.sources) if not slot.startswith(NOT_COPIED))
            elif not self.windings:
                yield name, own
                if name in (*CODES, *LAYOUTS, "switch") and (name != "switch" or is_yes(setting.value)):
                    replaced = SEQUENCE_OHMS + MATRICES + (("length",) if name == "switch" else ())
                    yield from ((slot, shared) for slot in replaced)
            elif name == "wdg":
                winding = int(Word(setting.value, 0).number or 1) - 1
            elif name in BY_WINDING or name == "xscarray":
                slots = [f"{BY_WINDING[name]}{k}" for k in each] if name in BY_WINDING else REACTANCES
                items = word.items if word and "=" not in word.raw else [None] * len(slots)
                yield from ((slot, Source(setting, item)) for slot, item in zip(slots, items, strict=False))
                winding = self.windings - 1 if name in BY_WINDING else winding
            elif name == "%loadloss":
                yield from (("%r0", own), ("%r1", own))
            elif name == "kva" and (winding == 0 or self.windings == 2):
                yield from ((f"kva{k}", own) for k in each)
            else:
                yield f"{name}{winding}" if name in BY_WINDING.values() else name, own

    def source(self, slot: str) -> Source | None:
        """What last sets a slot."""
        return self.sources[slot][-1] if slot in self.sources else None

    def word(self, slot: str) -> Word | None:
        """The text that gives a slot, if it can be changed with no effect on any other element."""
        source = self.source(slot)
        return source.word if source and self.is_own(slot, source) else None

    def is_own(self, slot: str, source: Source) -> bool:
        """Whether no later element takes this value through ``like``."""
        if slot.startswith(NOT_COPIED):
            return True
        heirs = (s.value for s in self.history if s.name == "copied" and s.step.order > source.setting.step.order)
        taken = (Definition(self.script, heir, self.windings).source(slot) for heir in heirs)
        return all(one and one.setting.name != "like" for one in taken)

    def replace(self, step: Step, word: Word, text: str) -> None:
        self._changed[step.order, word.start] = Patch(step.path, word.start, word.end, text)

    def remove(self, *slots: str) -> None:
        """Take out the element's own named settings of these slots, where the rest of the statement can stand."""
        for slot in slots:
            for source in self.sources.get(slot, []):
                step, written = source.setting.step, source.setting.written
                if source.word and written and written.name and self.is_own(slot, source):
                    given = step.statement.parameters
                    k = given.index(written) if written in given else 0
                    if k and all(later.name for later in given[k + 1 : k + 2]):
                        self._changed[step.order, written.value.start] = Patch(
                            step.path, given[k - 1].value.end, written.value.end, ""
                        )

    def set(self, slot: str, text: str, prefix: str) -> None:
        """Give a slot a value, in place if that can be done, and otherwise by adding ``prefix=text``."""
        if word := self.word(slot):
            plain = word.raw[0] == "(" or word.inner is word
            self.replace(
                self.sources[slot][-1].setting.step, word if plain else word.inner, _word(text) if plain else text
            )
        else:
            self.add(f"{prefix}={_word(text)}", slot)

    def add(self, words: str, *slots: str, after: Step | None = None) -> None:
        """Add words that set these slots, after whatever else sets or copies them, and after a given step."""
        self._added.append(words)
        later = [self.sources[slot][-1].setting.step for slot in slots if slot in self.sources]
        if not all(slot.startswith(NOT_COPIED) for slot in slots):
            later += [setting.step for setting in self.history if setting.name == "copied"]
        self._after = max([self._after, after or self._after, *later], key=lambda step: step.order)

    def patches(self) -> list[Patch]:
        """The added words end the element's last statement, or make an ``Edit`` of their own if that is too early."""
        patches, words = list(self._changed.values()), " ".join(self._added)
        if words and self._after is self.last_statement:
            end = self._after.statement.parameters[-1].value.end
            patches.append(Patch(self._after.path, end, end, f" {words}"))
        elif words:
            patches.append(line_after(self.script, self._after, f"Edit {self.spelled} {words}"))
        return patches

    @property
    def spelled(self) -> str:
        """The element's name as one word."""
        return _word(self.script.names[self.key])


def line_after(script: Script, step: Step, text: str) -> Patch:
    """A new line after a statement and its ``~`` lines, with the file's own line ending."""
    while step.order + 1 < len(script.steps) and script.steps[step.order + 1].verb == "more":
        step = script.steps[step.order + 1]
    ending = re.search(r"\r\n?|\n", script.files.text(step.path))
    return Patch(step.path, step.statement.end, step.statement.end, (ending[0] if ending else "\n") + text)


def _word(text: str) -> str:
    return quoted(text) if re.search(r"[\s,=!]|//", text) else text
