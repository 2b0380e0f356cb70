"""What every report shares: the templates, the charting library, and tables as the scripts read them."""

from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd

from voltprint.model.notes import counted


def by_column(table: pd.DataFrame) -> dict[str, Any]:
    """Each column as a list or, where its cells repeat, as its distinct ``cells`` and each row's ``codes``."""
    return {name: _column(table[name]) for name in table}


def _column(column: pd.Series) -> list[Any] | dict[str, list[Any]]:
    codes, cells = pd.factorize(column)
    if 2 * len(cells) < len(column):
        return {"cells": cells.tolist(), "codes": codes.tolist()}
    return column.astype(object).where(column.notna(), None).tolist()


UNITS = {
    "kwh": "kWh",
    "kw": "kW",
    "kva": "kVA",
    "kvar": "kvar",
    "a": "A",
    "v": "V",
    "ohm": "Ω",
    "siemens": "S",
    "percent": "%",
}


def title_of(column: str) -> str:
    """A CSV column's name as a table heading, with its unit in brackets."""
    *words, last = column.split("_")
    return " ".join([*words, f"({UNITS[last]})" if last in UNITS else last])


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("voltprint.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"counted": counted, "title_of": title_of}
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_TEMPLATES.globals["plotly"] = lambda: files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")


def render(template: str, **values: Any) -> str:
    """The page from one of the templates. Every value is escaped, so that users' text stays text."""
    return _TEMPLATES.get_template(template).render(**values)
