"""Formats, folders, archives and DataFrames; and what is refused as no data at all."""

import gzip
import io
import json
import os
import tarfile
import threading
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from agent.errors import DataError
from tests.dataset.reader.samples import CLOSES, COLUMNS, HEADER, ROWS, assert_same, random_bars, read, warned

FRAME = random_bars(40, step="D")
CSV = FRAME.to_csv().encode()
SECONDS = FRAME.index.as_unit("s").asi8.tolist()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def side_by_side(**frames):
    return pd.concat(frames, axis=1, names=["Ticker", "Price"])


FRAMES = {
    "an index": FRAME,
    "an unnamed index": FRAME.rename_axis(None),
    "a column": FRAME.reset_index(),
    "an odd row index": FRAME.reset_index().set_axis(range(1000, 1080, 2)),
    "a zone": FRAME.tz_localize("UTC").tz_convert("Asia/Kolkata"),
    "seconds": FRAME.set_axis(FRAME.index.as_unit("s")),
    "periods": FRAME.to_period("D"),
    "date objects": FRAME.set_axis(FRAME.index.date),
    "epochs": FRAME.set_axis(SECONDS),
    "text": FRAME.reset_index().astype(str),
    "objects": FRAME.reset_index().astype(object),
    "decimals": FRAME.map(lambda value: Decimal(str(value))),
    "nullable": FRAME.convert_dtypes(),
    "arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "no names": FRAME.set_axis(range(5), axis=1),
    "two levels of columns": side_by_side(ACME=FRAME).swaplevel(axis=1),
    "two levels of rows": pd.concat({"ACME": FRAME}, names=["symbol"]),
    "odd columns": FRAME.assign(
        tags=[[1]] * 40, kind=pd.Categorical(["a"] * 40), z=1j, wait=pd.Timedelta("3D")
    ),
}


@pytest.mark.parametrize("name", FRAMES)
def test_dataframe(name):
    before = FRAMES[name].copy()
    bars = read(FRAMES[name]).bars
    assert_same(bars, FRAME)
    assert bars.utc == (name in ("a zone", "epochs"))
    pd.testing.assert_frame_equal(FRAMES[name], before)


def test_bars_do_not_change_with_the_dataframe():
    frame = FRAME.copy()
    bars = read(frame).bars
    frame.iloc[:] = 1.0
    assert_same(bars, FRAME)


def test_series_and_arrow_tables():
    np.testing.assert_array_equal(read(FRAME.close.rename("ACME")).bars.close, FRAME.close)
    assert_same(read(pa.table(FRAME.reset_index().to_dict("list"))).bars, FRAME)
    with pytest.raises(DataError, match="path or a pandas DataFrame, not list"):
        read([1, 2])


def test_a_date_beside_a_typed_time():
    frame = random_bars(30)
    for clock in (frame.index.time, frame.index - frame.index.normalize()):
        assert_same(read(frame.reset_index(drop=True).assign(date=frame.index.date, time=clock)).bars, frame)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "xlsx", "flat"])
@pytest.mark.parametrize("swap", [False, True])
def test_symbols_side_by_side(tmp_path, form, swap):
    other = "BRK.B" if form == "flat" else "LOW"  # symbols that are also the names of prices
    wide = side_by_side(**{other: FRAME * 2}, C=FRAME.assign(signal=1.5))
    source = wide.swaplevel(axis=1).sort_index(axis=1) if swap else wide
    if form == "flat":
        source = source.set_axis(["_".join(labels) for labels in source.columns], axis=1)
    elif form != "frame":
        getattr(source, "to_excel" if form == "xlsx" else f"to_{form}")(source := tmp_path / f"bars.{form}")
    with pytest.raises(DataError, match=f"--data.symbol: ({other}, C|C, {other})"):
        read(source)
    bars = read(source, symbol="c", features=("signal",)).bars
    assert_same(bars, FRAME)
    assert bars.extra["signal"][0] == 1.5


def test_a_column_of_closes_for_each_symbol():
    closes = pd.DataFrame({"AAA": FRAME.close, "BBB": FRAME.close * 30})
    with pytest.raises(DataError, match="AAA, BBB"):
        read(closes)
    assert read(closes, symbol="bbb").bars.close[0] == FRAME.close.iloc[0] * 30


RECORDS = FRAME.to_dict("records")
DOCUMENTS = {
    **{
        orient: FRAME.to_json(orient=orient, date_format="iso")
        for orient in ("split", "index", "columns", "table")
    },
    "nested lists": {
        "chart": {"result": [{"timestamp": SECONDS, "indicators": {"quote": [FRAME.to_dict("list")]}}]}
    },
    "nested records": {"candles": [{"time": t, "mid": row} for t, row in zip(SECONDS, RECORDS, strict=True)]},
    "under stamps": {
        "meta": {"1. Name": "x"},
        "series": dict(zip(map(str, FRAME.index), RECORDS, strict=True)),
    },
    "a header row": [
        ["time", *COLUMNS],
        *([t, *row.values()] for t, row in zip(SECONDS, RECORDS, strict=True)),
    ],
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_json(save, name):
    document = DOCUMENTS[name]
    assert_same(read(save(document if isinstance(document, str) else json.dumps(document))).bars, FRAME)


def test_json_with_a_table_under_each_symbol(save):
    bars = {name: [{"t": t, "c": price} for t in SECONDS] for name, price in (("AAA", 1.5), ("BBB", 2.5))}
    path = save(json.dumps({"bars": bars}))
    with pytest.raises(DataError, match="AAA, BBB"):
        read(path)
    assert read(path, symbol="BBB").bars.close.tolist() == [2.5] * 40


def test_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"date": FRAME.index[:3], "dividend": 0.5}).to_excel(book, sheet_name="Dividends")
        FRAME[:20].to_excel(book, sheet_name="March", startrow=3, startcol=2)
        FRAME[20:].to_excel(book, sheet_name="April", startrow=3, startcol=2)
    reading = read(path)
    assert_same(reading.bars, FRAME)
    assert warned(reading, "Dividends", "--data.sheet")
    assert_same(read(path, sheet="april").bars, FRAME[20:])
    with pytest.raises(DataError, match="It has Dividends, March, April"):
        read(path, sheet="May")


def test_archives(save, tmp_path):
    with tarfile.open(tmp_path / "bars.tgz", "w:gz") as archive:
        archive.add(save(CSV), "data/bars.csv")
    assert_same(read(tmp_path / "bars.tgz").bars, FRAME)
    nested = zipped(
        {"a.zip": zipped({"a.csv": CSV}), "report.txt": "Gap of 75s at 20190101170100", "a.md": ""}
    )
    for data in (nested, gzip.compress(CSV), pa.compress(CSV, "zstd", asbytes=True)):
        assert_same(read(save(data, "misnamed.csv")).bars, FRAME)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(CSV)], daemon=True).start()
    assert_same(read(pipe).bars, FRAME)


def test_a_folder_of_unlike_overlapping_files(save, tmp_path):
    save(FRAME[25:].to_csv(header=False), "a.csv")
    save(FRAME[:30].to_parquet(), "2023/b.parquet")
    save(HEADER, "no_bars_that_month.csv")
    for name in (".DS_Store", "README.txt", "a.csv.CHECKSUM"):
        save("notes", name)
    reading = read(tmp_path)
    assert_same(reading.bars, FRAME)
    assert reading.duplicates_dropped == 5


def test_one_file_settles_the_day_and_month_for_its_folder(save, tmp_path):
    save(FRAME[:31].to_csv(date_format="%d/%m/%Y"), "march.csv")
    save(FRAME[31:].to_csv(date_format="%d/%m/%Y"), "april.csv")
    assert_same(read(tmp_path).bars, FRAME)


def test_a_folder_of_symbols(save, tmp_path):
    save(CSV, "aa_daily.csv")
    save((FRAME * 2).to_csv(), "aaa_daily.csv")
    with pytest.raises(DataError, match=r"--data.symbol: aa_daily, aaa_daily"):
        read(tmp_path)
    assert_same(read(tmp_path, symbol="AA").bars, FRAME)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("<html>Too many requests</html>", "b.csv is a web page"),
        ("date,dividend\n2020-01-15,0.5", "cannot be joined"),
    ],
)
def test_one_bad_file_refuses_its_folder(save, tmp_path, other, cause):
    save(CSV, "a.csv")
    save(other, "b.csv")
    with pytest.raises(DataError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (HEADER + "\n", "is empty: it has no rows"),
        ("<!DOCTYPE html><title>403 Forbidden</title>", "web page .* saying '403 Forbidden'"),
        ("404: Not Found", "404.*Not Found"),
        ("Exceeded the daily hits limit", "It begins 'Exceeded the daily hits limit'"),
        ('{"code": -1121, "msg": "Invalid symbol."}', "JSON without a table of bars.*Invalid symbol"),
        ('[{"t": 1, "c": 2},\n{"t": 2', "line 2: the JSON is damaged"),
        ("[" * 100_000, "nested too deeply"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("name,age\nx,3\ny,4\n", "no column of dates or times"),
        (bytes(range(256)) * 4, "binary file"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), r"old \(.xls\)"),
        (gzip.compress(CSV)[:-20], "damaged or incomplete"),
        (zipped({"a.csv": CSV})[:-20], "damaged or incomplete"),
        (FRAME.to_parquet()[:-20], "damaged or incomplete"),
        (zipped({"a.pdf": "x"}), "no files of bars. It holds a.pdf"),
    ],
    ids=range(17),
)
def test_what_is_no_data_is_named(save, content, cause):
    with pytest.raises(DataError, match=cause):
        read(save(content))


def test_a_feather_file_that_claims_exabytes(save):
    buffer = io.BytesIO()
    FRAME.to_feather(buffer, compression="lz4")
    claim = (8 * len(FRAME)).to_bytes(8, "little") + b"\x04\x22\x4d\x18"  # a size, then an LZ4 frame
    with pytest.raises(DataError, match="damaged or incomplete"):
        read(save(buffer.getvalue().replace(claim, (2**60).to_bytes(8, "little") + claim[8:])))


def test_missing_paths_and_empty_folders(tmp_path):
    for source, cause in (
        (tmp_path / "x.csv", "no file or folder"),
        (tmp_path, "no files of bars"),
        ("", "not the name"),
    ):
        with pytest.raises(DataError, match=cause):
            read(source)
    with pytest.raises(DataError, match="is empty"):
        read(FRAME[:0])


@pytest.mark.parametrize("encoding", ["utf-32", "utf-32-be", "utf-16-le", "latin-1"])
def test_encodings(save, encoding):
    assert (
        read(save("\r\n".join(["Café", HEADER, *ROWS, "\x1a"]).encode(encoding))).bars.close.tolist()
        == CLOSES
    )
