"""Several instruments, in every form that people keep them in."""

import json

import numpy as np
import pandas as pd
import pytest

import agent
from agent.dataset.reader import ReadOptions, limits, read_universe
from agent.errors import DataError
from tests.dataset.reader.samples import DATA, assert_same, needs_data, random_bars, warned

# Symbols that are also the names of prices, of nothing, and of a number. The last lists late.
FRAMES = {
    symbol: random_bars(60, seed, step="D", price=40.0 * seed)[20 * (seed == 4) :]
    for seed, symbol in enumerate(["0700", "C", "LOW", "NULL"], 1)
}
LONG = pd.concat(FRAMES, names=["symbol"]).reset_index()
WIDE = pd.concat(FRAMES, axis=1, names=["Ticker", "Price"], sort=True)


def universe(source, **settings):
    return read_universe(source, ReadOptions(**settings))


def folder(save, pattern, pieces=1):
    for symbol, frame in FRAMES.items():
        for k in range(pieces):
            path = save(
                frame[k * 60 // pieces : (k + 1) * 60 // pieces].to_csv(), "all/" + pattern.format(symbol, k)
            )
    return next(parent for parent in path.parents if parent.name == "all")


def workbook(save):
    with pd.ExcelWriter(path := save("", "book.xlsx")) as book:
        for symbol, frame in FRAMES.items():
            frame.to_excel(book, sheet_name=symbol)
    return path


FORMS = {
    "long file": lambda save: save(LONG.sort_values("date").to_csv(index=False)),
    "long, backwards": lambda save: LONG[::-1],
    "levels of rows": lambda save: pd.concat(FRAMES),
    "levels of columns": lambda save: WIDE,
    "yfinance": lambda save: save(WIDE.swaplevel(axis=1).sort_index(axis=1).to_csv()),
    "symbol first": lambda save: WIDE.set_axis([f"{s}_{name}" for s, name in WIDE.columns], axis=1),
    "symbol last": lambda save: WIDE.set_axis([f"{name} {s}" for s, name in WIDE.columns], axis=1),
    "tuples as text": lambda save: WIDE.set_axis([str((name, s)) for s, name in WIDE.columns], axis=1),
    "dict": lambda save: dict(reversed(FRAMES.items())),
    "folder": lambda save: folder(save, "{}.csv"),
    "folder of months": lambda save: folder(save, "{}-2023-0{}.csv", 2),
    "folder of folders": lambda save: folder(save, "symbol={}/part{}.csv", 2),
    "sheets": workbook,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bars(save, form):
    source = FORMS[form](save)
    found = universe(source)
    assert ([bars.symbol for bars in found.bars], found.left_out) == (list(FRAMES), {})
    for bars in found.bars:
        assert_same(bars, FRAMES[bars.symbol])
    assert [bars.symbol for bars in universe(source, symbols=("null", "C")).bars] == ["C", "NULL"]
    (one,) = universe(source, symbol="NULL").bars
    assert_same(one, FRAMES["NULL"])
    with pytest.raises(DataError, match="no symbol 'MSFT'"):
        universe(source, symbols=("C", "MSFT"))


@pytest.mark.parametrize(
    "names", [["C", "JPM", "LOW", "V"], ["7203", "6758", "9984", "8306"], list("甲乙丙丁")]
)
def test_a_column_of_closes_for_each_symbol(save, names):
    closes = WIDE.xs("close", axis=1, level=1).set_axis(names, axis=1)
    found = universe(save(closes.to_csv()))
    assert {bars.symbol: bars.close.tolist() for bars in found.bars} == {
        name: closes[name].dropna().tolist() for name in names
    }
    assert not any(bars.has_open for bars in found.bars)


@pytest.mark.parametrize(
    "names", ["O H L C V RSI ATR", "AA BB CC DD EE RSI ATR", "OPEN HIGH LOW LAST VOL X Y"]
)
def test_one_instrument_in_capitals_is_no_universe(names):
    frame = random_bars().assign(rsi=lambda f: f.volume % 100 + 1, atr=lambda f: f.high - f.low)
    (bars,) = universe(frame.set_axis(names.split(), axis=1)).bars
    assert_same(bars, frame)


def test_closes_that_stay_near_one_another_are_still_symbols():
    coins = 1 + np.random.default_rng(0).normal(0, 1e-3, (200, 4))
    assert len(universe(pd.DataFrame(coins, random_bars().index, ["USDT", "USDC", "DAI", "TUSD"])).bars) == 4


def test_one_instrument_is_one_entry(save):
    found = universe(save(random_bars().to_csv(), "BRK.B.csv"))
    assert (found.bars[0].symbol, found.stem, found.several) == ("", "BRK.B", False)
    assert found.describe() == found.readings[0].describe()
    assert universe(random_bars().assign(ticker="NA")).bars[0].symbol == "NA"
    downloaded = WIDE[["C"]].swaplevel(axis=1)
    assert [universe(each).bars[0].symbol for each in (downloaded, save(downloaded.to_csv()))] == ["C", "C"]


def test_files_that_close_at_different_hours_are_two_instruments(save):
    save(random_bars(50, 1, "2023-01-02 16:00", "D").to_csv(), "DAX.csv")
    path = save(random_bars(50, 2, "2023-01-02 21:00", "D").to_csv(), "SPY.csv")
    assert [(bars.symbol, len(bars)) for bars in universe(path.parent).bars] == [("DAX", 50), ("SPY", 50)]


def test_a_file_that_fills_a_gap_is_the_same_instrument(save):
    frame = random_bars(50)
    save(frame.drop(frame.index[20:30]).to_csv(), "bars.csv")
    assert_same(*universe(save(frame[20:30].to_csv(), "missing.csv").parent).bars, frame)


def test_damaged_instruments_are_named_and_left_out(save):
    rows = LONG.copy()
    rows.loc[70, "low"] = -1
    rows = pd.concat([rows, rows[130:131].assign(close=lambda f: f.close + 0.01)])
    found = universe(save(rows.to_csv(index=False), "long/bars.csv"))
    assert [bars.symbol for bars in found.bars] == ["0700", "NULL"]
    assert warned(found, "Left out C", "line 72", "negative") and warned(found, "Left out LOW", "Conflicting")
    path = folder(save, "{}.csv")
    save("<html>Too many requests</html>", "all/C.csv")
    save("date,open,high,low,close,volume\n", "all/LOW.csv")
    assert list(universe(path).left_out) == ["C", "LOW"]
    failed = WIDE.copy()
    failed["C"] = np.nan
    assert list(universe(failed).left_out) == ["C"]
    with pytest.raises(DataError, match="No instrument"):
        universe(LONG.assign(low=0.0))


def test_spellings_of_one_symbol():
    found = universe(random_bars(40).assign(symbol=["\u00c9", "E\u0301", "\uff21", "a"] * 10))
    assert [(bars.symbol, len(bars)) for bars in found.bars] == [("A", 10), ("a", 10), ("\u00c9", 20)]
    assert warned(found, "almost alike", "A, a")


def test_stamps_with_and_without_a_zone_are_not_lined_up():
    frames = {"A": FRAMES["C"], "B": FRAMES["LOW"].tz_localize("UTC")}
    with pytest.raises(DataError, match=r"data\.timezone"):
        universe(frames)
    assert all(bars.utc for bars in universe(frames, timezone="Asia/Tokyo").bars)


def test_warnings_are_told_once_for_all_symbols():
    frames = {f"S{k:02}": random_bars(30, k)[["close"]] for k in range(40)}
    for k, frame in enumerate(frames.values()):
        frame.iloc[k % 3 + 1 : 4] = np.nan
    found = universe(frames)
    assert len(found.warnings) == 2
    assert warned(found, "S00: Dropped 3 rows", "39 more") and warned(found, "40 in all", "only a close")


def test_a_feature_that_some_symbols_lack_is_0_there():
    frames = {symbol: frame.assign(carry=np.nan) for symbol, frame in FRAMES.items()}
    frames["C"].iloc[[10, 30], -1] = 0.5, 0.25
    found = universe(frames | {"LOW": FRAMES["LOW"]}, features=("carry",))
    expected = [[0] * 60, [0] * 10 + [0.5] * 20 + [0.25] * 30, [0] * 60, [0] * 40]
    assert [bars.extra["carry"].tolist() for bars in found.bars] == expected
    assert warned(found, "0700, LOW, NULL", "'carry'", "counts as 0")
    with pytest.raises(DataError, match="no column 'cary'"):
        universe(frames, features=("cary",))


@pytest.mark.parametrize("form", ["long file", "yfinance", "dict", "folder"])
def test_too_many_instruments_are_refused(save, monkeypatch, form):
    monkeypatch.setattr(limits, "MAX_INSTRUMENTS", 3)
    with pytest.raises(DataError, match="4 instruments, and the limit is 3"):
        universe(FORMS[form](save))
    assert len(universe(FORMS[form](save), symbols=("C", "LOW")).bars) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_load_gives_reads_back_as_the_same_bars(save):
    paying = FRAMES["C"].assign(
        Dividends=[0.0] * 59 + [0.01], bid=lambda f: f.close - 0.02, ask=lambda f: f.close
    )
    parting = FRAMES["LOW"].assign(split=[1.0] * 30 + [2.0] + [1.0] * 29)
    parting.iloc[30:, :4] /= 2
    frames = {"A": paying, "B": parting, "NULL": FRAMES["NULL"][["close"]]}
    frames = {
        symbol: frame.assign(rate=[1e-4] + [None] * (len(frame) - 1)) for symbol, frame in frames.items()
    }
    for source in (frames, *frames.values()):
        first = read_universe(source, funding_column="rate").bars
        table = agent.load(source, settings={"market.funding_column": "rate"})
        assert (table.columns[-1] == "symbol") == (source is frames)
        for again in (table, save(table.to_csv(index=False))):
            for a, b in zip(first, read_universe(again).bars, strict=True):
                np.testing.assert_equal(vars(b), vars(a))
    a, b, c = read_universe(frames).bars
    assert (a.dividend[-1], a.spread[0] > 0, b.split[30], c.has_open) == (0.01, True, 2, False)


@needs_data
@pytest.mark.parametrize(
    "name", ["yfinance_multi_ticker.csv", "wide_closes.csv", "long_ticker_column.csv", "folder_per_symbol"]
)
def test_real_exports(name):
    answers = json.loads((DATA / "universe_exports" / "expected.json").read_text())
    expected = answers.get(name) or answers[f"{name}/"]
    found = json.loads(json.dumps(universe(DATA / "universe_exports" / name).describe(), allow_nan=False))
    assert found["symbols"] == sorted(expected)
    for symbol, facts in expected.items():
        own = found["instruments"][symbol]
        own |= {key: own[key][:10] for key in ("first_timestamp", "last_timestamp")}
        assert {key: own[key] for key in facts} == facts | {"last_close": pytest.approx(facts["last_close"])}


@needs_data
@pytest.mark.parametrize("name", ["futures_1d", "crypto_4h", "crypto_1d", "etfs_1d"])
def test_real_universes_equal_what_pandas_reads(name):
    path = DATA / "universes" / f"{name}.csv.gz"
    expected = pd.read_csv(path, parse_dates=["timestamp"], index_col="timestamp").groupby("symbol")
    found = universe(path)
    assert len(found.warnings) < 10
    for bars, (symbol, frame) in zip(found.bars, expected, strict=True):
        assert bars.symbol == symbol
        np.testing.assert_array_equal(bars.time, frame.index.as_unit("ns").asi8)
        np.testing.assert_allclose(bars.close, frame.close, rtol=1e-14)
