from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest

from voltprint import InputError, predict
from voltprint.impedance.corrected import UNUSED, Channels


def errors(prediction, later):
    rows = later.merge(prediction.predicted, on=["timestamp", "meter", "channel"], suffixes=("", "_predicted"))
    assert len(rows) == len(later)
    assert rows.voltage_predicted.notna().all()
    return rows.assign(error=rows.voltage_predicted - rows.voltage)


def test_the_customers_voltages_give_the_supply(corrected_example):
    prediction = predict(corrected_example.result, corrected_example.later)
    assert errors(prediction, corrected_example.later).error.abs().mean() < 0.3
    assert any("from the customers' voltages at 96 times" in note for note in prediction.notes)


def test_power_alone_gives_the_drops_at_the_stored_level(corrected_example):
    later = corrected_example.later
    prediction = predict(corrected_example.result, later.drop(columns="voltage"))
    rows = errors(prediction, later)
    assert (rows.error - rows.groupby("timestamp").error.transform("median")).abs().mean() < 0.3
    assert any("as at the stored peak" in note for note in prediction.notes)


def test_a_head_goes_before_the_customers(corrected_example):
    result, later = corrected_example.result, corrected_example.later
    head = "head", "", "Transformer.T1", 1, [[0, -1], [UNUSED] * 2, [UNUSED] * 2], [False] * 3
    columns = (getattr(result.model.channels, field.name) for field in fields(Channels))
    channels = Channels(*(np.concatenate([own, [new]]) for own, new in zip(columns, head, strict=True)))
    result = replace(result, model=replace(result.model, channels=channels, gain=np.append(result.model.gain, 1)))
    read = pd.DataFrame({"timestamp": later.timestamp.unique(), "meter": "head", "channel": "", "voltage": 231.0})
    prediction = predict(result, pd.concat([later, read]))
    assert prediction.predicted.query("meter == 'head'").voltage.to_numpy() == pytest.approx(231, abs=0.05)


def test_a_load_that_the_readings_lack_draws_its_mean(corrected_example):
    later = corrected_example.later
    prediction = predict(corrected_example.result, later[later.meter != "M005"])
    assert errors(prediction, later).query("meter == 'M005'").error.abs().mean() < 1.5
    assert any("no power for 1 load" in note and "M005" in note for note in prediction.notes)


def test_readings_with_no_power_are_refused(corrected_example):
    with pytest.raises(InputError, match="has no power of the model's customers"):
        predict(corrected_example.result, corrected_example.later.drop(columns=["p_kw", "q_kvar"]))
