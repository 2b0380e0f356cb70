import pickle

import numpy as np
import pandas as pd
import pytest

from voltprint import InputError
from voltprint.io.readings.reader import read_samples
from voltprint.io.records import read_records
from voltprint.io.results.work import digest
from voltprint.io.transformer_records import with_transformer_records

METERS = pd.DataFrame({"meter": [*"abcde"], "transformer": ["T01", "T01", "T01", "007", "007"]})


def read(table, notes=None, **meters):
    notes = [] if notes is None else notes
    source = pd.DataFrame(table) if isinstance(table, dict) else table
    return with_transformer_records(read_records(METERS.assign(**meters), notes), source, notes, {})


def test_a_file_is_read_under_the_meters_spellings(tmp_path):
    (tmp_path / "t.csv").write_text(
        "Trafo;Feeder;Rating (MVA);Phases\nt-1;F1;0,4;3\n7;TBD;25 kVA;B\n7;;;B\n;;;\nT9;;0;1"
    )
    notes = []
    found = read(tmp_path / "t.csv", notes, circuit="F2").transformers
    assert list(found.index) == ["007", "T01", "T9"]
    assert found[["mv_feeder", "substation", "phases"]].to_numpy().tolist() == [
        ["F2", "", "B"],
        ["F1", "", "ABC"],
        ["", "", "1"],
    ]
    np.testing.assert_array_equal(found.kva, [25, 400, np.nan])
    assert "no meter is recorded on 1 transformer: 'T9'" in notes[-1]


def test_without_a_file_most_of_its_meters_say_where_a_transformer_is_fed():
    found = read(None, feeder_id=["F1", "F2", "f-2", "F1", "F2"], substation=["S", "", "", "", ""])
    assert found.titles["mv_feeder"] == "feeder_id"
    assert found.transformers[["mv_feeder", "substation"]].to_dict("index") == {
        "T01": {"mv_feeder": "F2", "substation": "S"}
    }
    assert read(None, feeder="LV 1").transformers.empty


@pytest.mark.parametrize(
    ("cells", "phases"),
    [([1, 3], ["1", "ABC"]), (["1ph", "2"], ["1", ""]), (["L3-L1", "L2"], ["CA", "B"]), (["3", "123"], ["C", "ABC"])],
)
def test_phases_are_counted_or_named(cells, phases):
    assert list(read({"transformer": ["007", "T01"], "phases": cells}).transformers.phases) == phases


def test_both_files_share_one_plane():
    found = read({"transformer": ["T01"], "lat": [60], "lon": [10]}, x=1, y=2, latitude=60, longitude=12)
    np.testing.assert_allclose([*found.transformers.loc["T01", ["x", "y"]], *found.places.loc["a"]], [5, 60, 6, 60])
    notes = []
    assert read({"transformer": ["T01"], "lat": [60], "lon": [10]}, notes, x=1, y=2).places.empty
    assert "another kind" in notes[-1]


def test_places_follow_their_meters():
    found = read({"transformer": ["T01"], "kva": [25]}, x=[1, 2, 3, 4, None], y=9).renamed("meter", {"b": "0b"})
    part = pickle.loads(pickle.dumps(found.take(np.array([1, 4]))))
    assert (part.places.x.to_dict(), list(part.transformers.kva)) == ({"0b": 2}, [25])


def test_a_finished_part_depends_on_both_tables():
    samples = read_samples([pd.DataFrame({"timestamp": ["2025-03-01 10:00"], "meter": "a", "voltage": 230})], [])
    each = [read({"transformer": ["T01"], "kva": [kva]}, x=x, y=1) for kva, x in ((25, 1), (25, 1), (50, 1), (25, 2))]
    assert len({digest(samples, records, None) for records in each}) == 3


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (
            {"transformer": ["T01", "T-1"], "kva": [25, 50]},
            "row 1: transformer 'T01' is listed again with a different kva",
        ),
        ({"transformer": ["T01"], "kva": ["large"]}, "row 0: kva 'large' is not a number"),
        ({"transformer": ["T01"], "kva": [-5]}, "row 0: kva '-5' is below zero"),
        ({"transformer": ["T01"], "phases": ["4"]}, "row 0: phases '4' is not"),
        ({"transformer": ["T01", ""], "kva": [25, 50]}, "row 1: transformer is blank"),
        ({"transformer": ["X"], "kva": [25]}, "none of its transformers"),
        ({"transformer": ["T01"], "colour": ["grey"]}, "has no 'mv_feeder'.*'colour'"),
        ({"transformer": [], "kva": []}, "no transformers"),
    ],
)
def test_bad_input_is_refused(table, cause):
    with pytest.raises(InputError, match=f"^the transformer records frame.*{cause}"):
        read(table)
