"""Placeholders and other spellings of a transformer, from the records to the results."""

import voltprint
from voltprint.simulate import TownSpec, simulate_town


def test_spellings_are_not_corrected_and_placeholders_are_filled():
    town = simulate_town(TownSpec(transformers=3, homes=(20, 24), days=4, three_phase_share=0), 0)
    truth = town.truth.set_index("meter")
    records = town.records.assign(
        **{name: town.records.meter.map(truth[name]).fillna(town.records[name]) for name in ("transformer", "phase")}
    )
    right, customers = records.transformer.copy(), records.index[records.role == "customer"]
    respelled, unknown = records.index[records.role == "head"].union(customers[::7]), customers[1::14]
    records.loc[respelled, "transformer"] = right[respelled].str.replace("T", "t-0")
    records.loc[unknown, "transformer"] = "0"

    result = voltprint.identify(town.readings, records)
    assert list(result.assignments.transformer) == list(town.truth.transformer)
    assert "corrected" not in set(result.assignments.status)
    assert list(result.corrected_records.transformer) == list(
        records.transformer.mask(records.transformer == "0", right)
    )
