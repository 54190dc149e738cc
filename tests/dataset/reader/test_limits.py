"""Input past a limit is refused. benchmarks/reading.py does this at full size, for the time and memory."""

import gzip
import json

import pandas as pd
import pytest

from agent.dataset.reader import limits, sources
from agent.errors import DataError
from tests.dataset.reader.samples import HEADER, ROWS, random_bars, read
from tests.dataset.reader.test_sources import zipped

FRAME = random_bars(300)
CSV = FRAME.to_csv().encode()
FORMS = {
    "csv": CSV,
    "gzip": gzip.compress(CSV),
    "zip": zipped({"a.csv": CSV}),
    "parquet": FRAME.to_parquet(),
    "json": FRAME.reset_index().to_json(orient="records", date_format="iso").encode(),
}


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)  # sparse: it takes no room
    for source in (tmp_path / "huge.csv", tmp_path):
        with pytest.raises(DataError, match=r"too large.*limit is 4,096 MiB"):
            read(source)


def test_a_gzip_bomb_is_refused_early(save):
    with pytest.raises(DataError, match="over 100 times its size"):
        read(save(gzip.compress(b"1,2\n" * 2**20) * 2000))


def test_a_zip_bomb_is_refused_unpacked(save, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 2**16)
    with pytest.raises(DataError, match="over 100 times its size"):
        read(save(zipped({"a.csv": b"\n" * 2**20})))


def test_a_stream_is_refused_once_its_start_shows_its_size(save, monkeypatch):
    monkeypatch.setattr(sources, "_CHUNK", 1000)
    monkeypatch.setattr(limits, "SMALL_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_ROWS", 200)
    monkeypatch.delattr(sources, "read_delimited")  # it must not get that far
    with pytest.raises(DataError, match="rows, and the limit is 200"):
        read(save(CSV))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("limit", "value", "what"), [("MAX_ROWS", 299, "rows"), ("MAX_CELLS", 1500, "cells")]
)
def test_too_many_rows_or_cells(save, monkeypatch, form, limit, value, what):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(DataError, match=f"{what}, and the limit is {value:,}"):
        read(save(FORMS[form]))


def test_a_long_line_is_named(save):
    with pytest.raises(DataError, match="line 3: the line is longer than the limit of 1,048,576 bytes"):
        read(save([HEADER, ROWS[0], "9" * (2**20 + 1), ROWS[1]]))


def test_too_many_columns(save):
    def lines(extra):
        return [HEADER + "".join(f",f{k}" for k in range(extra)), *(row + ",1" * extra for row in ROWS)]

    wide = json.dumps([[1] * 4097] * 2)
    for source in (save(lines(4091)), save(wide, "wide.json"), pd.DataFrame([range(4097)])):
        with pytest.raises(DataError, match="4,097 columns, and the limit is 4,096"):
            read(source)
    assert len(read(save(lines(4090))).bars) == 4


def test_archives_within_archives(save):
    data = CSV
    for _ in range(5):
        data = gzip.compress(data)
    with pytest.raises(DataError, match="levels of archives"):
        read(save(data))


def test_too_many_files(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    with pytest.raises(DataError, match="files or more, and the limit is 3"):
        read(save(zipped({f"{k}.csv": CSV for k in range(5)})))
