"""Coordinates in the records, and customers.geojson."""

import json
from dataclasses import replace

import pandas as pd
import pytest

from voltprint.io.records import read_records
from voltprint.io.transformer_records import read_locations


def located(**columns):
    notes, count = [], len(next(iter(columns.values())))
    table = pd.DataFrame({"meter": [f"M{number}" for number in range(count)], "transformer": "T", **columns})
    return read_locations(read_records(table, []), notes), notes


def test_blanks_are_skipped_and_impossible_places_are_noted():
    table, notes = located(Lat=["48,137", "", "0", "95", "north", "-33.9"], LNG=["11,5", "", "0", "1", "1", "18.4"])
    assert table.to_dict("list") == {"meter": ["M0", "M5"], "longitude": [11.5, 18.4], "latitude": [48.137, -33.9]}
    assert len(notes) == 1
    assert "2 meters: 'M3', 'M4'" in notes[0]


@pytest.mark.parametrize("easting", ["512.345,5", "512 345,5", "512,345.5", 512345.5])
def test_projected_coordinates(easting):
    table, _ = located(Easting=[easting], Northing=[7])
    assert table.to_dict("list") == {"meter": ["M0"], "x": [512345.5], "y": [7]}


@pytest.mark.parametrize("columns", [{"x": [1]}, {"lat": [None], "lon": [None]}])
def test_no_coordinates(columns):
    assert located(**columns) == (None, [])


def test_geojson_has_each_channel_and_does_not_outlive_its_result(identified, marked_town, tmp_path):
    identified.save(tmp_path)
    target = tmp_path / "customers.geojson"
    features = json.loads(target.read_bytes())["features"]
    assert [feature["properties"] for feature in features] == identified.assignments.to_dict("records")
    record = marked_town.records.set_index("meter").loc[features[0]["properties"]["meter"]]
    assert features[0]["geometry"] == {"type": "Point", "coordinates": [record.longitude, record.latitude]}
    assert target.name in json.loads((tmp_path / "run.json").read_bytes())["files"]
    replace(identified, locations=None).save(tmp_path)
    assert not target.exists()
    target.write_text("the user's own")
    replace(identified, locations=None).save(tmp_path)
    assert target.read_text() == "the user's own"
