"""The data behind the pictures."""

import base64
import json

import numpy as np
import pandas as pd

from voltprint.io.results import work as finished
from voltprint.model.outcome import MOST_BYTES, Outcome, Picture, merged, picture_table


def unpacked(text):
    steps = np.frombuffer(base64.b64decode(text), np.int8)
    return np.where(steps == -128, np.nan, steps / 127)


def drawings(result, kind):
    return {row: json.loads(row.drawing) for row in result.pictures.itertuples() if row.kind == kind}


def test_a_corrected_meter_follows_the_proposed_group_and_not_the_recorded_one(identified):
    corrected = identified.assignments.query("status == 'corrected'").set_index(["meter", "channel"])
    gaps = []
    for row, drawing in drawings(identified, "evidence").items():
        if (row.meter, row.channel) in corrected.index and drawing["moved"] is None:
            assert drawing["rival"][:2] == ["recorded", corrected.recorded_transformer[row.meter, row.channel]]
            alike = pd.DataFrame(unpacked(drawing["series"]).reshape(3, -1).T).corr()[0]
            gaps.append(alike[1] - alike[2])
    assert len(gaps) >= len(corrected) - 1 > 3
    assert min(gaps) > 0
    assert np.median(gaps) > 0.4


def test_the_similarity_matrix_has_a_block_for_each_phase(identified):
    matrices = drawings(identified, "similarity").values()
    assert len(matrices) == 3
    for drawing in matrices:
        phase = np.repeat(range(6), drawing["sizes"])
        same = (phase[:, None] == phase)[np.tri(len(phase), k=-1, dtype=bool)]
        alike = unpacked(drawing["lower"])
        assert alike[same].mean() > alike[~same].mean() + 0.3


def test_parts_are_kept_and_merged_with_the_most_urgent_pictures(tmp_path, monkeypatch):
    monkeypatch.setitem(MOST_BYTES, "evidence", 2 * len('{"n":0}'))
    for number, urgencies in enumerate([(1, 4), (), (3, 2)]):
        table = picture_table(Picture("evidence", f"M{own}", "", "T", own, {"n": own}) for own in urgencies)
        finished.keep(Outcome({"pictures": table}, []), tmp_path / str(number))
    table = merged([finished.recall(tmp_path / str(number)) for number in range(3)]).tables["pictures"]
    assert dict(zip(table.meter, table.drawing, strict=True)) == {"M4": '{"n":4}', "M3": '{"n":3}', "M2": "", "M1": ""}
