"""Change cells in the text of a file from ``pandapower.to_json``, and leave every other character as it is."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from voltprint.io.network.cell_edits import Changes

BETWEEN = re.compile(r"[\s,:]*")
DECODER = json.JSONDecoder()


class _Branch(dict[str | int, Any]):
    """What changes within an object or a list, by key or position: a new value, or a further branch."""


def with_cells(content: bytes, changes: Changes) -> bytes:
    """The file's content with new values in some cells. A column of integers that gains a fraction becomes floats."""
    if not changes:
        return content
    encoding = json.detect_encoding(content)
    text = content.decode(encoding)
    net = json.loads(text)["_object"]
    net, tables = json.loads(net) if isinstance(net, str) else net, _Branch()
    for name in dict.fromkeys(cell.table for cell in changes):
        columns, types = json.loads(net[name]["_object"])["columns"], net[name].get("dtype")
        rows, widened = _Branch(), _Branch()
        for (table, row, column), value in changes.items():
            if table == name:
                whole = isinstance(types, dict) and "int" in str(types.get(column)).lower()
                if whole and isinstance(value, float):
                    widened |= {column: "float64"} if value % 1 else {}
                    value = value if value % 1 else int(value)
                rows.setdefault(row, _Branch())[columns.index(column)] = value
        tables[name] = _Branch(_object=_Branch(data=rows), dtype=widened)
    return _rewritten(text, _Branch(_object=tables)).encode(encoding)


def _rewritten(text: str, branch: Mapping[str | int, Any]) -> str:
    """The text of a JSON object or list with some members changed. A string may hold another document."""
    if not branch:
        return text
    if text.startswith('"'):
        return json.dumps(_rewritten(json.loads(text), branch), ensure_ascii=text.isascii())
    pieces, done = [], 0
    for key, start, end in _members(text):
        if key in branch:
            new = branch[key]
            pieces += [
                text[done:start],
                _rewritten(text[start:end], new) if isinstance(new, _Branch) else json.dumps(new),
            ]
            done = end
    return "".join([*pieces, text[done:]])


def _members(text: str) -> Iterator[tuple[str | int, int, int]]:
    """Each member's key or position, and where its value starts and ends."""
    opening = len(text) - len(text.lstrip())
    at, count = _after_marks(text, opening + 1), 0
    while text[at] not in "]}":
        key = count
        if text[opening] == "{":
            key, end = DECODER.raw_decode(text, at)
            at = _after_marks(text, end)
        end = DECODER.raw_decode(text, at)[1]
        yield key, at, end
        at, count = _after_marks(text, end), count + 1


def _after_marks(text: str, at: int) -> int:
    match = BETWEEN.match(text, at)
    assert match is not None
    return match.end()
