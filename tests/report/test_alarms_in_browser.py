"""Alarms at the top of the report."""

from dataclasses import replace

import pandas as pd

import voltprint
from voltprint.simulate import FailingNeutral, TownSpec, simulate_town

SPEC = TownSpec(transformers=2, homes=(16, 22), days=2, failing_neutrals=(FailingNeutral(ohm=3),))


def test_a_failing_neutral_comes_first_and_ids_stay_text(opened, markup, tmp_path):
    town = simulate_town(SPEC, 1)
    readings = town.readings.assign(meter=markup + town.readings.meter.astype(str))
    records = town.records.assign(meter=markup + town.records.meter, transformer=markup + town.records.transformer)
    result = voltprint.identify(readings, records)
    others = [result.alarms.assign(alarm="undervoltage")] * 4
    page = opened(replace(result, alarms=pd.concat([result.alarms, *others], ignore_index=True)))

    alarm, transformer = page.get_by_role("alert"), markup + town.neutrals.transformer[0]
    assert alarm.inner_text().startswith(f"Failing neutral on {transformer}")
    assert alarm.bounding_box()["y"] < page.locator("h1").bounding_box()["y"]
    alarm.get_by_text("Evidence and meters").click()
    assert all(markup + meter in alarm.inner_text() for meter in town.neutrals.meter)
    page.get_by_text("2 more alarms").click()
    assert page.locator("#alarms td:nth-child(2)").all_inner_texts() == [transformer] * 2
    assert page.locator("a[href='#x'], b:text-is('x')").count() == 0
    assert "<b>x" not in result._repr_html_()
    written = pd.read_csv(tmp_path / "result" / "alarms.csv")
    assert written.transformer[0] == f"'{transformer}"
    assert written.meters[0].startswith("'=")
