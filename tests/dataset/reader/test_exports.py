"""Real exports and markets, against the answers that come with them."""

import json

import pandas as pd
import pytest

from agent.errors import DataError
from tests.dataset.reader.samples import DATA, assert_same, read, warned

ANSWERS = DATA / "exports" / "expected.json"
EXPECTED = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {}
NOT_REPORTED = {"note", "zero_volume_bars", "empty_volume_bars"}

pytestmark = pytest.mark.skipif(not EXPECTED, reason="needs the real exports in ../shared/data")


@pytest.mark.parametrize("name", [name for name, facts in EXPECTED.items() if "symbols" not in facts])
def test_export_matches_its_answers(name):
    found = json.loads(json.dumps(read(DATA / "exports" / name).describe(), allow_nan=False))
    expected = {key: value for key, value in EXPECTED[name].items() if key not in NOT_REPORTED}
    assert {key: found[key] for key in expected} == expected


WORLD = json.loads((DATA / "exports_world" / "expected.json").read_text("utf-8")) if EXPECTED else {}


@pytest.mark.parametrize("name", WORLD)
def test_export_from_elsewhere_matches_its_answers(name):
    path, settings = DATA / "exports_world" / name, {}
    if name == "shiller_monthly.csv":
        with pytest.raises(DataError, match=r"--data\.close_column=SP500"):
            read(path)
        settings = {"close_column": "SP500"}
    reading = read(path, **settings)
    for key in WORLD[name].keys() - {"note", "source"}:
        expected = WORLD[name][key]
        assert reading.describe()[key] == (pytest.approx(expected) if "close" in key else expected), key
    assert reading.bars.dividend is None  # Shiller's is a rate, and the others' are in an adjusted close
    assert (reading.bars.spread is not None) == ("quotes" in name)


@pytest.mark.parametrize(
    ("name", "written", "encoding"),
    [
        ("akshare_minute.csv", "utf-8-sig", "gbk"),
        ("investing_russian.csv", "utf-8-sig", "cp1251"),
        ("nikkei_official.csv", "cp932", "utf-16-le"),
        ("russian_month_names.csv", "utf-8", "cp1251"),
    ],
)
def test_an_export_in_another_encoding(save, name, written, encoding):
    path = DATA / "exports_world" / name
    again = read(save(path.read_bytes().decode(written).encode(encoding)))
    assert again.bars.fingerprint() == read(path).bars.fingerprint()


def test_each_symbol_of_a_long_file_matches_its_answers():
    path, expected = DATA / "exports" / "finrl_long.csv", EXPECTED["finrl_long.csv"]
    with pytest.raises(DataError, match=", ".join(sorted(expected["symbols"]))):
        read(path)
    inconsistent = 0
    for symbol, facts in expected["symbols"].items():
        found = read(path, symbol=symbol.upper()).describe()
        assert {key: found[key] for key in facts} == facts
        inconsistent += found["inconsistent_ohlc_bars"]
    assert inconsistent == expected["inconsistent_ohlc_bars"]


@pytest.mark.parametrize(("name", "long_gaps"), [("es_futures_5m", 0), ("spy_1d", 0), ("btcusdt_5m", 1)])
def test_market_equals_what_pandas_reads(name, long_gaps):
    path = DATA / "markets" / f"{name}.csv.gz"
    reading = read(path)
    assert_same(reading.bars, pd.read_csv(path, index_col=0, parse_dates=True))
    assert len(reading.warnings) == reading.gaps.long == long_gaps
    assert warned(reading, "1 day, after 2023-12-30T23:55") == bool(long_gaps)
