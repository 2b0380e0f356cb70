import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.network.books import read_network
from voltprint.io.readings.reader import read_samples
from voltprint.io.records import read_records
from voltprint.io.tables import archives as limits
from voltprint.io.tables.csv import to_csv
from voltprint.io.tables.sources import expand, label

IDS = ["001", "01", "Peña, 3", "=1+1", "<b>x</b>", "123456789012345678"]
SPELLINGS = ["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d-%b-%Y %H:%M", "%Y%m%d%H%M"]
CSV = b"timestamp,meter,voltage\n2025-03-04 10:00,a,230\n"


def random_rows(seed):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("2024-01-01") + pd.Timedelta(hours=int(rng.integers(20_000)))
    keys = pd.MultiIndex.from_product([pd.date_range(start, periods=14, freq="6h"), IDS], names=["timestamp", "meter"])
    rows = keys.to_frame(index=False).sample(frac=1, random_state=seed)
    return rows.assign(voltage=rng.normal(230, 3, len(rows)).round(2), p_kw=rng.normal(0, 900, len(rows)).round(3))


def assert_reads_back(source, rows):
    samples = read_samples(expand(source, [], []), [])
    keys = zip(samples.times(samples.instants)[samples.instant_of], samples.meter[samples.channel_of], strict=True)
    found = sorted(zip(keys, samples.values["voltage"], samples.values["p_kw"], strict=True))
    assert found == sorted(((t, m), np.float32(v), np.float32(p)) for t, m, v, p in rows.itertuples(index=False))


def write_book(path, sheets):
    options = {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd hh:mm"}
    with xlsxwriter.Workbook(path, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 9999),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    spelling=st.sampled_from(SPELLINGS),
    title=st.sampled_from(["", "Export\n\n", 'From,2025-01-01\n"Two\nlines"\n']),
    ending=st.sampled_from(["\n", "\r\n"]),
    packing=st.sampled_from(["csv", "CSV.GZ", "zip"]),
)
def test_text_files_read_back(tmp_path_factory, seed, marks, encoding, spelling, title, ending, packing):
    rows, path = random_rows(seed), tmp_path_factory.mktemp("in") / f"r.{packing}"
    text = title + rows.to_csv(index=False, sep=marks[0], decimal=marks[1], date_format=spelling, lineterminator="\n")
    data = text.replace("\n", ending).encode(encoding)
    if packing == "zip":
        write_zip(path, {"export/r.txt": data, "readme.txt": "Readings, as asked.", "__MACOSX/._r.csv": "\0"})
    else:
        path.write_bytes(data if packing == "csv" else gzip.compress(data))
    assert_reads_back(path.parent, rows)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 9999), form=st.sampled_from(["xlsx", "parquet", "frame", "own csv"]), packed=st.booleans())
def test_typed_sources_read_back(tmp_path_factory, seed, form, packed):
    rows, folder = random_rows(seed), tmp_path_factory.mktemp("in")
    path = folder / f"r.{form.split()[-1]}"
    if form == "frame":
        assert_reads_back(rows.set_index("timestamp").rename_axis(None) if packed else rows, rows)
        return
    if form == "xlsx":
        cells = [list(rows), *rows.itertuples(index=False)]
        write_book(path, {"About": [["Made by", "us"]], "One": [["Title"], *cells[:40]], "Two": cells[:1] + cells[40:]})
    elif form == "parquet":
        rows.to_parquet(path)
    else:
        path.write_bytes(to_csv(rows).encode())
    assert_reads_back(write_zip(folder / "r.zip", {path.name: path.read_bytes()}) if packed else path, rows)


def test_records_come_from_the_sheet_that_has_them_with_whole_ids(tmp_path):
    sheets = {"About": [["GIS"]], "Data": [["meter", "transformer"], [9000046, 12], ["007", 12], ["Total", 2]]}
    notes = []
    records = read_records(write_book(tmp_path / "gis.xlsx", sheets), notes)
    assert sorted(zip(records.table.meter, records.table.transformer, strict=True)) == [
        ("007", "12"),
        ("9000046", "12"),
    ]
    assert "sheet 'Data'" in notes[0]
    assert "'Total'" in " ".join(notes)


def test_a_wide_frame_saved_as_parquet_keeps_its_times(tmp_path):
    times = pd.date_range("2025-03-04", periods=3, freq="h")
    pd.DataFrame({"01": 230.0, "02": 231.0}, times).to_parquet(tmp_path / "r.parquet")
    samples = read_samples([tmp_path / "r.parquet"], [])
    assert (list(samples.meter), list(samples.times(samples.instants))) == (["01", "02"], list(times))


def test_one_workbook_may_hold_readings_and_records(tmp_path):
    records = [["meter", "transformer"], [1234567890, "T"], [1234567891, "T"]]
    readings = [["timestamp", "meter", "voltage"], *([f"2025-03-04 1{n}:00", 1234567890, 230] for n in range(3))]
    path = write_book(tmp_path / "all.xlsx", {"Meters": records, "Readings": readings})
    assert list(read_samples(expand(path, [path], []), []).meter) == ["1234567890"]
    assert list(read_records(path, []).table.meter) == ["1234567890", "1234567891"]


def test_a_network_is_read_from_a_folder_an_archive_or_a_workbook(tmp_path):
    lines = [["line", "from_bus", "to_bus", "r_ohm", "x_ohm"], ["L", "s", "b", 0.5, 0.25]]
    titles = "transformer hv_bus kva hv_kv lv_kv uk_percent load_loss_kw i0_percent no_load_loss_kw"
    tables = {"Lines": lines, "Transformers": [titles.split(), ["T", "b", 400, 11, 0.4, 4, 4.6, 0.5, 0.6]]}
    files = {f"{name}.csv": "\n".join(";".join(map(str, row)) for row in rows) for name, rows in tables.items()}
    for name, text in files.items():
        (tmp_path / name).write_text(text.replace(".", ","))
    for source in (tmp_path, write_zip(tmp_path / "n.zip", files), write_book(tmp_path / "n.xlsx", tables)):
        assert read_network(source, None, []).source_bus == "s"


def test_an_id_too_long_for_a_number_is_refused_with_its_row(tmp_path):
    path = write_book(tmp_path / "gis.xlsx", {"A": [[], ["meter", "transformer"], [871234567890123456, "T"]]})
    with pytest.raises(InputError, match=r"gis\.xlsx, row 3: meter .* rounded"):
        read_records(path, [])


def test_an_archive_lists_its_data_and_notes_the_rest(tmp_path):
    path, notes = write_zip(tmp_path / "a.zip", {"b.xml": "<a/>", "a.csv": CSV, "c.pdf": ""}), []
    assert [label(source, "")[-7:] for source in expand(path, [], notes)] == ["'a.csv'", "'b.xml'"]
    assert "'c.pdf'" in notes[0]


@pytest.mark.parametrize("name", ["r.csv.gz", "r.zip", "r.xlsx"])
def test_files_that_expand_without_bound_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "SMALL_BYTES", 1 << 20)
    data = CSV + "2025-03-04 10:00,é,230\n".encode() * 300_000
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress(data))
    else:
        write_zip(tmp_path / name, {"r.csv": data})
    with pytest.raises(InputError, match="expands to over 200 times its size"):
        read_samples(expand(tmp_path / name, [], []), [])


def test_a_sheet_with_one_far_cell_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "r.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "meter")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="cells up to its last row and column"):
        read_records(tmp_path / "r.xlsx", [])


def test_a_long_text_shared_by_many_cells_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1 << 20)
    with pytest.raises(InputError, match="bytes of text"):
        read_records(write_book(tmp_path / "r.xlsx", {"A": [["x" * 30_000] * 50]}), [])


@pytest.mark.parametrize("name", ["r.csv.gz", "r.zip", "r.xlsx", "r.xls", "r.parquet", "r.csv"])
@pytest.mark.parametrize("data", [b"", gzip.compress(CSV, mtime=0)[:-12]], ids=["empty", "cut"])
def test_damaged_files_are_refused_in_one_line(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=rf"\A[^\n]*{name}[^\n]*\Z"):
        read_samples(expand(tmp_path / name, [], []), [])
