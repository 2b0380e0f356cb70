"""Read a column of phases, in whichever way it writes them. B is the second of A, B, C but the third of R, Y, B."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from voltprint.data.errors import InputError
from voltprint.data.spelling import PAIRS, THREE_PHASE, joined, names_in
from voltprint.data.wording import examples
from voltprint.io.aliases import PHASE_SETS
from voltprint.io.cells import Coded, blank_if_missing, refuse
from voltprint.io.table import Table

SETS = (*PHASE_SETS, ("RED", "YELLOW", "BLUE"), ("RED", "WHITE", "BLUE"), ("BROWN", "BLACK", "GREY"))
ALL_THREE = re.compile(r"(3|THREE|TRI|POLY)(P|PH|PHASES?|F|~|Φ|Ø)|TRI|TRIPHASÉ|TRIF[AÁ]SIC[OA]|TRIFASE|DREIPHASIG")
ANY_ONE = re.compile(
    r"(1|SINGLE|MONO|SPLIT)(P|PH|PHASE|F|~|Φ|Ø)|SINGLE|MONO|MONOPHASÉ|MONOF[AÁ]SIC[OA]|MONOFASE|EINPHASIG"
)
ANY_TWO = re.compile(r"(2|TWO|BI)(P|PH|PHASES?|F|~|Φ|Ø)|BI|BIPHASÉ|BIF[AÁ]SIC[OA]|BIFASE|ZWEIPHASIG")
MOST_WITHOUT_A_TWO = 12


def read_phases(table: Table, column: str, cells: Coded, notes: list[str]) -> tuple[Coded, dict[str, str]]:
    """The column's ``cells`` as A, B, C, one of ``PAIRS``, ABC or blank; and the user's word for each, if any."""
    cells = cells.map(lambda text: "" if stated_count(text) in (1, 2) else blank_if_missing(text))
    counts = Counter({text: int(n) for text, n in zip(cells.values, np.bincount(cells.codes), strict=False) if n})
    written = [text for text, _ in counts.most_common() if text]
    if not written:
        return cells.map(lambda _: ""), {}
    unknown = cells.where(lambda text: text and not any(_meaning(text, names) for names in SETS))
    refuse(table, column, cells, unknown, "is not one, two or all of A/B/C, L1/L2/L3, 1/2/3, R/S/T, R/Y/B or R/W/B")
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


def stated_count(text: str) -> int:
    """The number of phases in a word such as ``1ph`` or ``three phase``; zero for any other text."""
    core = _core(text)
    return next((count for count, words in enumerate((ANY_ONE, ANY_TWO, ALL_THREE), 1) if words.fullmatch(core)), 0)


def _core(text: str) -> str:
    """In capitals, without punctuation or the word for phase."""
    bare = re.sub(r"^(PHASE|FASE)S\b|\b(AND|TO)\b|[\s,;/+&_\N{EN DASH}-]|\.0?$", "", normalize("NFKC", text).upper())
    return re.sub(r"^(PHASE|FASE|PH)(?=.)|(?:(?<=^[A-Z])|(?<=^[A-Z]{2}))PHASE$", "", bare)


def _meaning(text: str, names: Sequence[str]) -> str:
    """The phase, pair or ABC; blank if the text is not written with these names. A final neutral is passed over."""
    if stated_count(text) == len(THREE_PHASE):
        return THREE_PHASE
    core = re.sub(r"(?<=\d)(?=\d)", "L" * text.upper().startswith("L"), _core(text))  # as in L12
    found = re.findall("|".join(names), core)
    if "".join(found) not in (core, core.removesuffix("N")):
        return ""
    return next(
        (phase for phase in (*THREE_PHASE, *PAIRS, THREE_PHASE) if sorted(found) == sorted(names_in(phase, names))), ""
    )


def _words(meanings: dict[str, str], names: Sequence[str]) -> dict[str, str]:
    """Each phase's and pair's commonest spelling. One that is never written follows the pattern of another."""
    words = {phase: text for text, phase in reversed(meanings.items())}
    if not (colours := len(names[0]) > 2):
        words |= {
            phase: text.upper() for phase, text in words.items() if re.fullmatch(f"({'|'.join(names)})+", text.upper())
        }
    one, two = (next((words[phase] for phase in kind if phase in words), "") for kind in (THREE_PHASE, PAIRS))
    written = _written(one, 1, names) or _written(two, 2, names)
    name = written[1] if written else ""
    cased = list(map(str.lower if name.islower() else str.title if colours and name.istitle() else str.upper, names))
    for phase in (*THREE_PHASE, *PAIRS):
        words.setdefault(phase, _like(two if phase in PAIRS else one, names_in(phase, cased), names))
    return {THREE_PHASE: ("/" if colours else "").join(names), **words}


def _written(sample: str, count: int, names: Sequence[str]) -> re.Match[str] | None:
    """Where so many of the ``names`` stand together in the sample, each as a group."""
    together = r"[\W_]*".join([f"({'|'.join(names)})"] * count)
    return re.search(rf"(?<![^\W_]){together}(?=N?\b)", sample, re.IGNORECASE)


def _like(sample: str, wanted: Sequence[str], names: Sequence[str]) -> str:
    if not (found := _written(sample, len(wanted), names)):
        return joined(wanted)
    return (
        sample[: found.start()] + sample[found.end(1) : found.start(len(wanted))].join(wanted) + sample[found.end() :]
    )
