"""Keep spreadsheets from running text as a formula, in a way that reading undoes."""

import re

# Text that already starts with apostrophes gets one more, so that no two ids share a guarded form.
# A signed number, such as a longitude, is no formula.
_SIGNS = r"[=+\-@\t\r]"
_RISKY = re.compile(rf"'*(?![+-][\d.,]+\Z){_SIGNS}")
RISKY_START = f"'*{_SIGNS}"
"""Text that does not start so is never changed. A whole column can be searched for this at once."""


def guard(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it."""
    return "'" + text if _RISKY.match(text) else text


def unguard(text: str) -> str:
    """The inverse of ``guard``."""
    return text[1:] if text.startswith("'") and _RISKY.match(text) else text
