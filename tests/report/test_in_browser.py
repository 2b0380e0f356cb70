"""The three reports, used in a real browser."""

import io
from dataclasses import replace

import pandas as pd

import voltprint
from voltprint.io.tables.csv import to_csv
from voltprint.model import outcome as pictures
from voltprint.papers.dctc.settings import DCTCSettings
from voltprint.report import identification
from voltprint.simulate import ENERGY, MV_DEMO, simulate_feeder, simulate_town


def column(page, number):
    return page.locator(f"#rows > tr:not(#details) > td:nth-child({number})").all_text_contents()


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return download.value.path().read_text(encoding="utf-8")


def cells(text):
    return pd.read_csv(io.StringIO(text))


def draw_all(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")


def assert_no_markup(page):
    assert page.locator("a[href='#x'], svg a, svg tspan[style*=bold], b:text-is('x')").count() == 0


def test_the_table_is_searched_filtered_sorted_and_downloaded(opened, identified):
    page, table = opened(identified), identified.assignments
    changed = table[table.status.isin(["corrected", "filled"])]
    assert page.locator(".card b").first.inner_text() == str(len(changed))
    page.get_by_role("link", name="Show them").click()
    pd.testing.assert_frame_equal(cells(downloaded(page)), cells(to_csv(changed.sort_values("status", kind="stable"))))
    page.select_option("#status", "")
    page.select_option("#phase", "B")
    assert page.inner_text("#position").endswith(f"of {(table.phase == 'B').sum()} rows")
    page.select_option("#phase", "")
    single = table.meter[table.channel == ""]
    page.fill("#search", single.iloc[7][-8:].lower())
    assert column(page, 1) == [single.iloc[7]]
    page.fill("#search", "no such meter")
    assert page.inner_text("#position") == "No match"
    page.fill("#search", "")
    names = sorted((table.meter + " " + table.channel).str.strip())
    for expected in (names, names[::-1]):
        page.get_by_role("button", name="Meter").first.press("Enter")
        assert column(page, 1) == expected[:15]
    page.click("#next")
    assert column(page, 1) == names[::-1][15:30]


def test_the_download_guards_what_the_csv_files_guard(opened, identified):
    ids = ["=1+1", "+a", "-b", "@c", "\td", "'=e", "''-f", "-1.5", "+3,5", "'plain", 'a"b,c', "two\nlines"]
    table = identified.assignments.head(len(ids)).assign(meter=ids, status="confirmed", confidence=0.5)
    assert downloaded(opened(replace(identified, assignments=table))) == to_csv(table)


def test_a_meter_opens_on_its_evidence_and_its_move_by_keyboard(opened, identified, markup):
    page, move = opened(identified), identified.changes.iloc[0]
    page.fill("#search", move.meter)
    page.locator("#rows button").first.press("Enter")
    text = page.inner_text("#details")
    assert f"Moved from {move.transformer_before} / {move.phase_before} to {move.transformer_after}" in text
    assert f"On record: {markup}" in text
    assert page.locator("#details .ytitle").all_text_contents() == ["Local voltage (V)"] * 2
    assert move.meter in page.locator("#details .legendtext").all_text_contents()
    assert_no_markup(page)
    page.keyboard.press("Escape")
    assert page.locator("#details").count() == 0
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Show transformer").click()
    assert page.inner_text("#summary").startswith(move.transformer_after)
    assert page.locator("#panel .js-plotly-plot").count() == 3
    draw_all(page)
    assert sorted(page.locator("#map .annotation-text").all_text_contents()) == sorted(
        set(identified.assignments.transformer)
    )
    assert page.locator("#map .scatterlayer .point").count() == identified.assignments.meter.nunique()
    assert_no_markup(page)


def test_the_page_says_what_it_left_out(opened, identified, monkeypatch):
    monkeypatch.setattr(identification, "MOST_ROWS", 20)
    page = opened(replace(identified, pictures=pictures.capped(identified.pictures, 0), locations=None))
    page.locator("#rows button").first.click()
    draw_all(page)
    text = page.inner_text("main")
    for words in ("20 channels that most need", "Nothing is drawn for it", "matrices of 3 less urgent"):
        assert words in text


def test_a_reconstruction_has_its_cables_in_the_panel(opened, marked_town):
    result = voltprint.reconstruct(marked_town.readings, marked_town.records)
    page, name = opened(result), result.rephasing.transformer.iloc[0]
    page.locator("#plans + div button", has_text=name).click()
    plan = result.rephasing[result.rephasing.transformer == name]
    assert page.locator("#own-rephasing td:first-child").all_text_contents() == list(plan.meter)
    assert "technical loss (kWh)" in page.locator("#own-losses th").all_text_contents()
    tree = page.get_by_role("img", name="Cable tree")
    segments = result.segments[result.segments.transformer == name]
    assert tree.locator(".scatterlayer .point").count() == (segments.meter != "").sum()
    tree.locator(".scatterlayer .point").first.hover(force=True)
    assert tree.locator(".hovertext").text_content().split(", feeder")[0] in set(segments.meter)
    page.fill("#search", plan.meter.iloc[0])
    assert column(page, 1) == [plan.meter.iloc[0]]
    assert_no_markup(page)


def test_dctc_shows_its_curves_and_embedding(opened, small_town):
    settings = DCTCSettings(filters=2, epochs=3, max_iterations=2, restarts=1)
    town = one_transformer(small_town)
    result = voltprint.identify(*town, method="dctc", settings=settings)
    page = opened(result)
    draw_all(page)
    assert page.locator("#networks figcaption b").all_text_contents() == ["Pretraining", "Joint training", "Embedding"]
    assert page.get_by_role("img", name="Embedding").locator(".scatterlayer .point").count() >= len(result.assignments)


def one_transformer(town):
    """The readings and records of one transformer, so that only one network is compiled."""
    meters = town.truth.meter[town.truth.transformer == town.truth.transformer.iloc[0]]
    records = town.records[town.records.meter.isin(meters)].assign(transformer="T1")
    return town.readings[town.readings.meter.isin(meters)], records


def test_a_calibration_has_its_table_and_charts(opened, markup, tmp_path):
    feeder = simulate_feeder(replace(MV_DEMO, transformers=3, days=3), seed=0)
    (tmp_path / "network").mkdir()
    lines = feeder.lines.assign(line=markup + feeder.lines.line)
    for name, table in (("lines", lines), ("transformers", feeder.transformers)):
        table.to_csv(tmp_path / "network" / f"{name}.csv", index=False)
    result = voltprint.calibrate(feeder.readings, feeder.records, tmp_path / "network", regimes=False)
    page, name = opened(result), lines.line.iloc[0]
    draw_all(page)
    assert page.locator(".chart:not(.js-plotly-plot)").count() == 0
    assert name in page.locator("#intervals .xtick").all_text_contents()
    page.get_by_role("button", name="Estimate").click()
    expected = cells(to_csv(result.parameters.sort_values("estimate", kind="stable")))
    pd.testing.assert_frame_equal(cells(downloaded(page)), expected, check_dtype=False)
    page.fill("#search", name)
    assert set(column(page, 1)) == {name}
    assert_no_markup(page)


def test_pairs_energy_and_feeders_are_drawn(opened):
    spec = replace(ENERGY, transformers=4, homes=(10, 16), days=5, voltage_share=0.5, delta_share=0.5, mv_feeders=2)
    town = simulate_town(replace(spec, has_places=True), 0)
    result = voltprint.reconstruct(town.readings, town.records, transformer_records=town.transformer_records)
    page, table = opened(result), result.assignments
    name = table.transformer[table.phase == "AB"].iloc[0]
    page.select_option("#transformer", name)
    draw_all(page)
    assert f"{(table.transformer == name).sum()} channels" in page.inner_text("#summary")
    assert page.locator("#panel .xtick").all_text_contents()[:3] == ["AB", "BC", "CA"]
    assert "Phase AB" in page.locator("#map .legendtext").all_text_contents()
    assert page.locator("#feeders + div tbody tr").count() == 4
    page.fill("#search", table.meter[table.evidence.str.startswith("Its load") & (table.status != "confirmed")].iloc[0])
    page.locator("#rows button").first.click()
    assert "Change of load (kW)" in page.locator("#details .ytitle").all_text_contents()
