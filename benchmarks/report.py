"""The size of a 50,000-meter report, and how soon Chromium shows it.

uv run python benchmarks/report.py                    # the demo town's reconstruction, repeated, with coordinates
uv run python benchmarks/report.py READINGS METERS    # identify on your own files
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import pandas as pd
from playwright.sync_api import sync_playwright

import voltprint
from voltprint.api.identify import Identification
from voltprint.model.outcome import capped
from voltprint.simulate import DEMO, simulate_town
from voltprint.simulate.records import place_homes

METERS = 50_000
REPEATS = 3
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
ACTIONS = {
    "search": "byId('search').value = '7'; byId('search').dispatchEvent(new Event('input'))",
    "first drill-down": "document.querySelector('#rows button').click()",
    "sort": "document.querySelector('#headings button').click()",
    "all other charts": "dispatchEvent(new Event('beforeprint'))",
}


def repeated_town() -> Identification:
    town = simulate_town(DEMO, seed=0)
    result = voltprint.reconstruct(town.readings, town.records.merge(place_homes(town.grid), how="left"))
    copies = range(-(-METERS // result.assignments.meter.nunique()))

    def copy(table: pd.DataFrame, number: int) -> pd.DataFrame:
        # Ids and sentences differ between the copies, as they would between real towns.
        texts = [name for name in ("meter", "transformer", "from_node", "to_node", "evidence") if name in table]
        table = table.assign(
            **{name: table[name].mask(table[name] != "", f"{number}-" + table[name]) for name in texts}
        )
        return table.assign(longitude=table.longitude + number / 30) if "longitude" in table else table

    tables = result.tables | {"pictures": result.pictures, "locations": result.locations}
    tables = {name: pd.concat([copy(own, k) for k in copies], ignore_index=True) for name, own in tables.items()}
    return replace(result, **tables | {"pictures": capped(tables["pictures"])})


def browser_seconds(report: Path) -> dict[str, float]:
    """The median of each step, each time in a new browser context."""
    seconds: dict[str, list[float]] = {name: [] for name in ("open", *ACTIONS)}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(REPEATS):
            page = browser.new_page()
            for name, times in seconds.items():
                started = perf_counter()
                page.goto(report.as_uri()) if name == "open" else page.evaluate(ACTIONS[name])
                page.evaluate(PAINTED)
                times.append(perf_counter() - started)
            page.close()
    return {name: median(times) for name, times in seconds.items()}


def main() -> None:
    result = voltprint.identify(*sys.argv[1:]) if sys.argv[1:] else repeated_town()
    with TemporaryDirectory() as folder:
        started = perf_counter()
        result.save(folder)
        saved, report = perf_counter() - started, Path(folder, "report.html")
        print(f"{result.assignments.meter.nunique():,} meters, {len(result.assignments):,} channels")
        print(f"{(result.pictures.drawing == '').sum():,} of {len(result.pictures):,} pictures left out")
        print(f"report.html: {report.stat().st_size / 1e6:.1f} MB; all files saved in {saved:.1f} s")
        for name, seconds in browser_seconds(report).items():
            print(f"{name}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
