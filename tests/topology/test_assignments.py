import numpy as np
import pandas as pd
import pytest

from voltprint import InputError
from voltprint.io.records import read_records
from voltprint.model.readings import Readings
from voltprint.preprocess.roster import roster
from voltprint.topology.assignments import Names, answers, assignments, published
from voltprint.topology.inference import Sureness
from voltprint.topology.known import known_from


def channels_of(keys, records):
    meter, channel = np.array(keys, object).T
    voltage = np.random.default_rng(0).normal(230, 1, (len(keys), 20)).astype("float32")
    readings = Readings(pd.date_range("2025-01-01", periods=20, freq="h"), meter, channel, voltage)
    table = pd.DataFrame(records, columns=["meter", "role", "transformer", "phase"])
    booked = read_records(table, [])
    channels = roster(readings, "readings", booked, [], [])
    return channels, *known_from(channels, readings.take(channels.row.to_numpy()), booked)


def first_row(record, channel="", sure=(0.99, 0.99), lettered=True, transformer=0, taken=()):
    """The first meter's row, when the answer is phase A of T1 or of the given transformer."""
    channels, _, names = channels_of([("a", channel), ("b", "")], [("a", "", *record), ("b", "", "T1", "A")])
    numbers = np.array([transformer, 0])
    sureness = Sureness(*(np.full(2, value) for value in (*sure, min(sure), lettered)))
    found = answers(channels, Names(names, numbers, taken), numbers, np.array(["A", "A"], object), sureness)
    return assignments(channels, found.assign(evidence="")).iloc[0]


@pytest.mark.parametrize(
    ("record", "channel", "sure", "status", "applied"),
    [
        (("T1", "A"), "", (0.95, 0.95), "confirmed", (True, True)),
        (("T1", "A"), "", (0.99, 0.94), "uncertain", (True, False)),
        (("T1", "ABC"), "L1", (0.99, 0.99), "confirmed", (True, True)),
        (("T1", "ABC"), "L1", (0.99, 0.5), "uncertain", (True, False)),
        (("T1", "ABC"), "", (0.99, 0.99), "filled", (True, True)),
        (("T1", "B"), "", (0.96, 0.98), "corrected", (True, True)),
        (("T1", "B"), "", (0.5, 0.99), "uncertain", (False, True)),
        (("T2", ""), "", (0.98, 0.95), "corrected", (True, True)),
        (("T2", "A"), "", (0.97999, 0.99), "uncertain", (False, True)),
        (("T1", ""), "", (0.95, 0.95), "filled", (True, True)),
        (("T1", ""), "", (0.99, 0.6), "uncertain", (True, False)),
        (("", "A"), "", (0.5, 0.99), "confirmed", (False, True)),
        (("", "B"), "", (0.5, 0.99), "corrected", (False, True)),
        (("", "A"), "", (0.99, 0.99), "filled", (True, True)),
        (("", ""), "", (0.95, 0.95), "filled", (True, True)),
        (("", ""), "", (0.5, 0.99), "uncertain", (False, True)),
    ],
)
def test_status_and_the_parts_that_are_applied(record, channel, sure, status, applied):
    row = first_row(record, channel, sure)
    assert (row.status, (row.transformer_sure, row.phase_sure)) == (status, applied)


@pytest.mark.parametrize(
    ("transformer", "sure", "status"),
    [("T1", 0.95, "confirmed"), ("T2", 0.98, "corrected"), ("T2", 0.97, "uncertain"), ("", 0.95, "filled")],
)
def test_where_nothing_names_the_phases_the_transformer_decides(transformer, sure, status):
    row = first_row((transformer, ""), sure=(sure, 0.99), lettered=False)
    assert (row.status, row.phase_sure) == (status, False)
    assert published(row.to_frame().T.infer_objects()).phase.item() == "unnamed A"


def test_a_generated_name_avoids_real_ones():
    assert first_row(("", ""), transformer=5, taken={"Unnamed Group 1"}).transformer == "unnamed group 2"


def test_heads_define_phases_and_other_roles_are_left_out():
    keys = [("a", ""), ("h", "L1"), ("h", "L2"), ("h", "L3"), ("pole", "L1"), ("s", "")]
    records = [("h", "head", "T1", "ABC"), ("pole", "head", "T2", "C"), ("s", "source", "", "")]
    _, known, _ = channels_of(keys, records)
    assert known.head.tolist() == [False, True, True, True, True]
    assert known.transformer.tolist() == [-1, 0, 0, 0, 1]
    assert known.phase.tolist() == [-1, 0, 1, 2, 2]


@pytest.mark.parametrize(
    ("record", "cause"), [(("b", "head", "T1", ""), "must be A, B or C"), (("00b", "", "T1", "A"), "TITLE=meter")]
)
def test_records_that_cannot_be_matched_are_refused(record, cause):
    with pytest.raises(InputError, match=cause):
        channels_of([("a", ""), ("b", "")], [record])
