import json

import pytest

from voltprint import InputError
from voltprint.io.results.folder import write_folder


def test_replaces_its_own_files_and_keeps_the_users(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    write_folder(tmp_path, {"a.csv": "first"}, {})
    write_folder(tmp_path, {"a.csv": "second"}, {})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "mine.txt", "run.json"]
    assert (tmp_path / "a.csv").read_text() == "second"
    assert json.loads((tmp_path / "run.json").read_text())["format_version"] == 1


@pytest.mark.parametrize("name", ["a.csv", "run.json"])
def test_refuses_to_overwrite_a_file_that_it_did_not_write(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not an earlier result"):
        write_folder(tmp_path, {"a.csv": "new"}, {})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_refuses_to_leave_a_model_behind_in_another_kind_of_result(tmp_path):
    write_folder(tmp_path, {"a.csv": "first", "model.json": "{}"}, {})
    with pytest.raises(InputError, match="holds a stored model"):
        write_folder(tmp_path, {"a.csv": "second"}, {})
    assert (tmp_path / "a.csv").read_text() == "first"


def test_refuses_a_folder_below_a_file(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        write_folder(tmp_path / "file" / "out", {}, {})
