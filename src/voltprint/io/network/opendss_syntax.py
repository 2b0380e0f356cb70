"""The words of an OpenDSS script, each with its place in the text, split as the engine splits them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from voltprint.model.notes import ErrorCode, InputError, examples

CLOSERS = {"(": ")", "[": "]", "{": "}", '"': '"', "'": "'"}
_WORD = r"""\([^)]*\)?|\[[^\]]*\]?|\{[^}]*\}?|"[^"]*"?|'[^']*'?|(?:[^ \t,=!/]++|/(?!/))*+"""
_PARAMETER = re.compile(rf"[ \t]*+(?!!|//|$)((?>{_WORD}))(?:[ \t]*=[ \t]*({_WORD}))?[ \t]*,?")
_LINE = re.compile(r"[\ufeff\0]*([^\r\n\0\x1a]*)[^\r\n]*(?:\r\r?\n|[\r\n]|$)")
_ITEM = re.compile(r"""\([^)]*\)|"[^"]*"|'[^']*'|[^\s,|]+""")


class Word(NamedTuple):
    """A value as it is written, with any quotes or brackets."""

    raw: str
    start: int
    """Its offset in the file's text."""

    @property
    def end(self) -> int:
        return self.start + len(self.raw)

    @property
    def inner(self) -> "Word":
        """Without the quotes or brackets."""
        closer = CLOSERS.get(self.raw[:1])
        return Word(self.raw[1:].removesuffix(closer), self.start + 1) if closer else self

    @property
    def text(self) -> str:
        return self.inner.raw

    @property
    def items(self) -> list["Word"]:
        """The entries of an array or a matrix."""
        inner = self.inner
        return [Word(found[0], inner.start + found.start()) for found in _ITEM.finditer(inner.raw)]

    @property
    def number(self) -> float | None:
        """None for inline maths, and for anything else that is not a plain number."""
        try:
            return float(self.text)
        except ValueError:
            return None


class Parameter(NamedTuple):
    """``name=value``, or a value that is known by its position."""

    name: Word | None
    value: Word


class Statement(NamedTuple):
    """One line of a script."""

    line: int
    """Its number, from 1."""
    parameters: list[Parameter]
    """The command first, unless the line starts by setting a property."""
    end: int
    """The offset of the line's end, after any comment."""


def statements(text: str) -> Iterator[Statement]:
    """Each line that holds more than a comment. A block comment takes the whole of its first and last lines."""
    in_block = False
    for number, line in enumerate(_LINE.finditer(text), 1):
        if in_block or line[1].lstrip().startswith("/*"):
            in_block = "*/" not in line[1]
        elif found := parameters(text, *line.span(1)):
            yield Statement(number, found, line.end(1))


def parameters(text: str, start: int, end: int) -> list[Parameter]:
    """The parameters between two offsets, up to a comment or, as in the engine, the first blank value."""
    found = []
    while match := _PARAMETER.match(text, start, end):
        name, value = None, Word(match[1], match.start(1))
        if match[2] is not None:
            name, value = value, Word(match[2], match.start(2))
        if len(value.raw) <= 2 and not value.text:
            break
        found.append(Parameter(name, value))
        start = match.end()
    return found


class Vocabulary:
    """The engine's commands, its options, or one class's properties, in its own order and in lower case."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = [name.lower() for name in names]
        self._places = {name[:n]: k for k, name in reversed(list(enumerate(self.names))) for n in range(len(name))}
        self._places |= {name: k for k, name in enumerate(self.names)}

    def full(self, word: str) -> str | None:
        """The name that a word stands for: itself, or else the first that starts with it."""
        place = self._places.get(word.lower())
        return None if place is None else self.names[place]

    def named(self, given: Iterable[Parameter]) -> Iterator[tuple[str | None, Parameter]]:
        """Each parameter with its full name, if it has one. A bare value takes the name after the one before it."""
        place = -1
        for parameter in given:
            place = self._places.get(parameter.name.text.lower(), len(self.names)) if parameter.name else place + 1
            yield self.names[place] if place < len(self.names) else None, parameter


def is_yes(text: str) -> bool:
    """The engine reads only the first letter of yes and true."""
    return text[:1].lower() in ("y", "t")


def quoted(text: str) -> str:
    """As one word, whatever it holds."""
    opener = next((opener for opener in "\"'([{" if CLOSERS[opener] not in text), None)
    if opener is None:
        raise InputError(
            f"{examples([text])} holds every kind of quote, so OpenDSS cannot read it", ErrorCode.BAD_VALUE
        )
    return opener + text + CLOSERS[opener]
