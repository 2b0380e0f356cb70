"""Read a column of phases, in whichever way it writes them. B is the second of A, B, C but the third of R, Y, B."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from voltprint.data.errors import InputError
from voltprint.data.spelling import THREE_PHASE, UNNAMED_PHASE
from voltprint.data.wording import examples
from voltprint.io.aliases import PHASE_SETS
from voltprint.io.cells import Coded, blank_if_missing, refuse, texts
from voltprint.io.table import Table

SETS = (*PHASE_SETS, ("RED", "YELLOW", "BLUE"), ("RED", "WHITE", "BLUE"), ("BROWN", "BLACK", "GREY"))
ALL_THREE = re.compile(r"(3|THREE|TRI|POLY)(P|PH|PHASES?|F|~|Φ|Ø)|TRI|TRIPHASÉ|TRIF[AÁ]SIC[OA]|TRIFASE|DREIPHASIG")
ANY_ONE = re.compile(r"(1|SINGLE|MONO)(P|PH|PHASE|F|~|Φ|Ø)|SINGLE|MONO|MONOPHASÉ|MONOF[AÁ]SIC[OA]|MONOFASE|EINPHASIG")
MOST_WITHOUT_A_TWO = 12


def read_phases(table: Table, column: str, notes: list[str], unnamed: bool = False) -> tuple[Coded, dict[str, str]]:
    """The cells as A, B, C, ABC or blank; and the user's word for each of the four, unless all are blank.

    A generated name from an earlier result is blank, unless the `unnamed` are wanted too.
    """
    cells = texts(table, column).map(
        lambda text: text.removeprefix(UNNAMED_PHASE) * (unnamed or not text.startswith(UNNAMED_PHASE))
    )
    cells = cells.map(lambda text: "" if ANY_ONE.fullmatch(_core(text)) else blank_if_missing(text))
    counts = Counter({text: int(n) for text, n in zip(cells.values, np.bincount(cells.codes), strict=False) if n})
    written = [text for text, _ in counts.most_common() if text]
    if not written:
        return cells.map(lambda _: ""), {}
    unknown = cells.where(lambda text: text and not any(_meaning(text, names) for names in SETS))
    refuse(table, column, cells, unknown, "is not one or all of A/B/C, L1/L2/L3, 1/2/3, R/S/T, R/Y/B or R/W/B")
    fitting = [names for names in SETS if all(_meaning(text, names) for text in written)]
    if not fitting:
        main = max(SETS, key=lambda names: sum(counts[text] for text in written if _meaning(text, names)))
        other = cells.where(lambda text: text and not _meaning(text, main))
        refuse(table, column, cells, other, f"is among others written {'/'.join(main)}; write them all one way")
    names = SETS[2] if SETS[2] in fitting else fitting[0]
    meanings = {text: _meaning(text, names) for text in written}
    if names[0] == "1" and set(written) <= {"1", "3"} and counts["1"] + counts["3"] > MOST_WITHOUT_A_TWO:
        raise InputError(
            f"{table.name}: {column} is only ever {' or '.join(sorted(written))}, so it may count phases and not name "
            "them; write L1, L2, L3 or 3ph, or leave the column out with --column TITLE=ignore"
        )
    if len(fitting) > 1 and set(meanings.values()) != {THREE_PHASE} and set(map(_core, written)) != {"A"}:
        notes.append(f"{table.name}: took {column} {examples(written)} as written {'/'.join(names)}.")
    return cells.map(lambda text: meanings.get(text, "")), _words(meanings, names)


def _core(text: str) -> str:
    """In capitals, without punctuation or the word for phase."""
    return re.sub(r"^(PHASE|FASE|PH)(?=.)|(?<=^[A-Z])PHASE$", "", re.sub(r"[\s,;/+&_-]|\.0$", "", text.upper()))


def _meaning(text: str, names: Sequence[str]) -> str:
    """A, B, C or ABC; blank if the text is not written with these names. A neutral at the end is passed over."""
    core = _core(text)
    if ALL_THREE.fullmatch(core):
        return THREE_PHASE
    found = re.findall("|".join(names), core)
    if "".join(found) not in (core, core.removesuffix("N")):
        return ""
    return THREE_PHASE if sorted(found) == sorted(names) else "ABC"[names.index(found[0])] if len(found) == 1 else ""


def _words(meanings: dict[str, str], names: Sequence[str]) -> dict[str, str]:
    """Each phase's commonest spelling. One that is never written follows the pattern of another."""
    words = {phase: text for text, phase in reversed(meanings.items())}
    if not (colours := len(names[0]) > 2):
        words |= {phase: text.upper() for phase, text in words.items() if text.upper() in (*names, "".join(names))}
    sample = next((words[phase] for phase in THREE_PHASE if phase in words), "")
    for phase, name in zip(THREE_PHASE, names, strict=True):
        words.setdefault(phase, _like(sample, name, names))
    return {THREE_PHASE: ("/" if colours else "").join(names), **words}


def _like(sample: str, name: str, names: Sequence[str]) -> str:
    if not (found := re.search(rf"\b({'|'.join(names)})(?=N?\b)", sample, re.IGNORECASE)):
        return name
    case = str.upper if found[0].isupper() else str.lower if found[0].islower() else str.title
    return sample[: found.start()] + case(name) + sample[found.end() :]
