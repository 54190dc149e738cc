"""Real exports and markets, against the answers that come with them."""

import json

import pandas as pd
import pytest

from agent.errors import DataError
from tests.data.reader.samples import DATA, assert_same, read, warned

ANSWERS = DATA / "exports" / "expected.json"
EXPECTED = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {}
NOT_REPORTED = {"note", "zero_volume_bars", "empty_volume_bars"}

pytestmark = pytest.mark.skipif(not EXPECTED, reason="needs the real exports in ../shared/data")


@pytest.mark.parametrize("name", [name for name, facts in EXPECTED.items() if "symbols" not in facts])
def test_export_matches_its_answers(name):
    found = json.loads(json.dumps(read(DATA / "exports" / name).describe(), allow_nan=False))
    expected = {key: value for key, value in EXPECTED[name].items() if key not in NOT_REPORTED}
    assert {key: found[key] for key in expected} == expected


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
