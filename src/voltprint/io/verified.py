"""Read the records' ``verified`` column: whether a crew has checked the row, and on which day."""

import re
from datetime import timedelta

import pandas as pd

from voltprint.io.cells import Coded, blank_if_missing, refuse, texts
from voltprint.io.dates import EPOCH, parse
from voltprint.io.table import Table

YES = "yes"
NOT_VERIFIED = re.compile(r"|no|n|false|f|0|0\.0|nein|non|nee|não|falsch|faux|falso|0+[-./]0+[-./]0+[ 0:]*")
VERIFIED = re.compile(
    r"yes|y|true|t|x|1|1\.0|ok|verified|checked|ja|j|oui|s[iíì]m?|wahr|vrai|[✓✔]|(\d+[-./]\d+[-./]\d+).*"
)
"""A date may have a remark after it."""
ORDERS = ("dmy", "mdy")


def read_verified(table: Table) -> Coded:
    """The day of the check as ``YYYY-MM-DD``; ``yes`` for a check with no readable day; otherwise blank."""
    cells = texts(table, "verified").map(lambda text: blank_if_missing(text).casefold())
    days = {text: _possible_days(text) for text in cells.values if not NOT_VERIFIED.fullmatch(text)}
    unclear = cells.where(lambda text: text in days and not days[text] and not VERIFIED.fullmatch(text))
    refuse(table, "verified", cells, unclear, "is not yes, no, a date or blank")
    numeric = [own for own in days.values() if own.keys() & ORDERS]
    orders = [order for order in ORDERS if all(order in own for own in numeric)] or ORDERS

    def written(text: str) -> str:
        if text not in days:
            return ""
        # An old check is trusted less than a new one, so the earlier reading is the safe one.
        readings = [day for order, day in days[text].items() if order in (*orders, "any")]
        return (EPOCH + timedelta(days=min(readings))).isoformat() if readings else YES

    return cells.map(written)


def _possible_days(text: str) -> dict[str, int]:
    """As ``Spelling.days``. Empty where there is no date, or where its year could be first or last, as in 25-03-04."""
    match = VERIFIED.fullmatch(text)
    date = parse(text) or (parse(match[1]) if match and match[1] else None)
    return {} if date is None or ("ymd" in date.days and "-" in text[:3]) else date.days


def latest_checks(rows: pd.DataFrame) -> pd.Series:
    """The ``verified`` column, in which rows that differ only in the day of their check all have the latest."""
    checked = rows[rows.verified != ""]
    dated = checked.verified.mask(checked.verified == YES, "")
    same = [checked[name] for name in checked if name != "verified"]
    latest = dated.sort_values().groupby(same).transform("last")
    return latest.mask(latest == "", YES).reindex(rows.index, fill_value="")
