import shutil
from dataclasses import replace

import pytest

import voltprint
from voltprint.simulate import Changes, TownSpec, simulate_town
from voltprint.simulate.records import place_homes

TOWN = TownSpec(transformers=3, homes=(18, 26), days=7, reports_power=True, changes=Changes(phase_moves=1))
MARKUP = "=</script><b>x</b><a href='#x'>&amp;,\""


@pytest.fixture(scope="session")
def markup():
    """Starts every id of ``marked_town``."""
    return MARKUP


@pytest.fixture(scope="session")
def marked_town():
    """With coordinates in its records, one customer who moved, and ids that look like HTML and like formulas."""
    town = simulate_town(TOWN, seed=0)
    town = replace(town, records=town.records.merge(place_homes(town.grid), on="meter", how="left"))

    def marked(table):
        names = [name for name in ("meter", "transformer") if name in table]
        return table.assign(**{name: table[name].astype(str).map(lambda own: own and MARKUP + own) for name in names})

    return replace(town, **{name: marked(getattr(town, name)) for name in ("readings", "records", "truth")})


@pytest.fixture(scope="session")
def identified(marked_town):
    return voltprint.identify(marked_town.readings, marked_town.records)


@pytest.fixture(scope="session")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("the report's tests need Chromium on the PATH (on Debian: apt install chromium)")
    api = pytest.importorskip("playwright.sync_api", reason="the report's tests need playwright")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """Saves a result and opens its report. The test fails on any error in the console and on any request."""
    context, problems = browser.new_context(viewport={"width": 1280, "height": 900}, offline=True), []

    def open_report(result):
        result.save(tmp_path / "result")
        page, address = context.new_page(), (tmp_path / "result" / "report.html").as_uri()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on(
            "request",
            lambda asked: asked.url.startswith((address, "data:", "blob:")) or problems.append(asked.url),
        )
        page.goto(address)
        return page

    yield open_report
    context.close()
    assert not problems
