"""Members, delisting returns, exchange rates, and costs from side files."""

import numpy as np
import pandas as pd
import pytest

import agent
from agent.dataset.bars import NS_PER_SECOND
from agent.dataset.reader import ReadOptions, read_universe
from agent.dataset.reader.exchange_rates import ExchangeRates
from agent.errors import DataError
from tests.dataset.reader.samples import DATA, needs_data, random_bars, read, warned

DAY = 86_400 * NS_PER_SECOND
WEEK = {symbol: random_bars(5, k, "2024-01-15", "D") for k, symbol in enumerate(("A", "B", "0700"))}


def tradable(source, **settings):
    return {
        b.symbol: b.tradable.astype(int).tolist() for b in read_universe(source, ReadOptions(**settings)).bars
    }


@pytest.mark.parametrize(
    "lines",
    [
        ["symbol,start,end", "A,2024-01-16,2024-01-16", "A,2024-01-18,", "700,,2024-01-17"],
        [
            "Ticker;To;From",
            "a;16.01.2024;16.01.2024",
            "a;31.12.9999;18.01.2024",
            "0700;17.01.2024;01.01.1990",
        ],
        ["symbol,start_date,end_date", "A,20240116,20240116", "A,20240118,present", "0700,20240101,20240117"],
    ],
)
def test_both_ends_of_each_membership_count(save, lines):
    assert tradable(WEEK, members=save(lines)) == {
        "A": [0, 1, 0, 1, 1],
        "B": [0] * 5,
        "0700": [1, 1, 1, 0, 0],
    }


def test_membership_goes_by_the_exchanges_own_date(save):
    hours = random_bars(48, start="2024-01-15").tz_localize("Asia/Tokyo").assign(symbol="A")
    members = save(["symbol,start,end", "A,2024-01-16,2024-01-16"])
    assert tradable(hours, members=members) == {"A": [0] * 24 + [1] * 24}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A,2024-01-17,2024-01-16", "line 3.*before the start"),
        ("A,soon,", "line 3.*not a date"),
        (",2024-01-17,", "line 3.*missing"),
    ],
)
def test_a_bad_membership_is_named(save, row, cause):
    with pytest.raises(DataError, match=cause):
        tradable(WEEK, members=save(["symbol,start,end", "B,2024-01-15,2024-01-19", row]))


def test_members_that_do_not_fit_the_bars(save):
    with pytest.raises(DataError, match="none of the instruments"):
        tradable(WEEK, members=save(["symbol,start,end", "Z,,"]))
    reading = read_universe(
        WEEK, ReadOptions(members=save(["symbol,start,end", "A,,2024-01-17", "Z,,2024-01-16"]))
    )
    assert warned(reading, "Z", "survival") and warned(reading, "ended by 2024-01-17")


def test_a_tradable_column_is_found_or_named(save):
    frame = WEEK["A"].assign(symbol="A", in_universe=["no", "yes", None, "no", "yes"], ok=[1, 1, 0, 1, 1])
    assert tradable(frame) == {"A": [0, 1, 1, 0, 1]}
    assert tradable(frame, tradable_column="ok", members=save(["symbol,start,end", "A,,2024-01-18"])) == {
        "A": [1, 1, 0, 1, 0]
    }
    assert read(frame, tradable_column="0").bars.tradable is None
    with pytest.raises(DataError, match="true or false"):
        read(frame, tradable_column="volume")


@pytest.mark.parametrize("where", ["last row", "row of its own", "before flat rows"])
def test_a_delisting_return_ends_on_the_last_bar(where):
    frame = WEEK["A"][["close"]].assign(DLRET=[np.nan] * 3 + [-0.6, np.nan])
    if where == "row of its own":
        frame = frame.assign(close=[*frame.close[:4], np.nan], DLRET=frame.DLRET.shift())
    frame = frame[:4] if where == "last row" else frame
    if where == "before flat rows":
        frame = frame.assign(close=[*frame.close[:4], frame.close.iloc[3]])
    np.testing.assert_array_equal(read(frame).bars.delisting, [np.nan] * 3 + [-0.6])
    assert read(WEEK["A"].assign(DLRET=0.0)).bars.delisting is None


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_load_gives_reads_back_the_same():
    frames = WEEK | {"A": WEEK["A"].assign(tradable=[0, 1, 1, 1, 1], dlret=[None] * 4 + [-0.3])}
    frames = {symbol: frame.assign(fee_pct=3.0) for symbol, frame in frames.items()}
    loaded = agent.load(frames, settings={"market.borrow_column": "fee_pct"})
    assert set(loaded.borrow_share) == {0.03} and loaded.tradable.sum() == 14
    pd.testing.assert_frame_equal(agent.load(loaded), loaded)


def with_side(bars, side, tmp_path, **columns):
    side.to_csv(path := tmp_path / "side.csv")
    return read_universe(bars, ReadOptions(join=(str(path),)), **columns)


def test_funding_from_a_side_file_falls_on_the_bar_that_pays_it(tmp_path):
    paid = pd.date_range("2023-03-01", periods=9, freq="8h", tz="UTC", name="calc_time")
    side = pd.DataFrame({"rate": 1e-4 * np.arange(1, 10)}, paid + pd.Timedelta("3ms"))
    hours, days = (random_bars(n, step=step).tz_localize("UTC") for n, step in ((72, "h"), (3, "D")))
    reading = with_side(hours, side, tmp_path, funding_column="rate")
    assert reading.warnings == []
    np.testing.assert_allclose(
        reading.bars[0].funding, side.set_axis(paid).rate.reindex(hours.index).fillna(0)
    )
    daily = with_side(days, side, tmp_path, funding_column="rate").bars[0].funding
    np.testing.assert_allclose(daily, [2e-4 + 3e-4 + 4e-4, 5e-4 + 6e-4 + 7e-4, 8e-4 + 9e-4])


def test_spreads_and_borrow_from_a_side_file_by_symbol(tmp_path):
    dates = pd.Index(["2024-01-15", "2024-01-17", "2024-01-15"], name="date")
    side = pd.DataFrame({"symbol": ["A", "A", "B"], "gap": [0.1, 0.2, 0.3], "fee_bps": [50, 900, 25]}, dates)
    other, a, b = with_side(WEEK, side, tmp_path, spread_column="gap", borrow_column="fee_bps").bars
    np.testing.assert_allclose(a.spread * a.close, [0.1, 0.1, 0.2, 0.2, 0.2])
    np.testing.assert_allclose([a.borrow, b.borrow], [[0.005, 0.005, 0.09, 0.09, 0.09], [0.0025] * 5])
    assert other.spread is other.borrow is None
    percent = with_side(WEEK, side.rename(columns={"fee_bps": "fee"}), tmp_path, borrow_column="fee")
    assert "yearly cost of a short" in percent.left_out["A"]


EUR, JPY = 1.1 + np.arange(5) / 100, 1 / (150 + np.arange(5) ** 2)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"EUR": EUR, "JPY": JPY}),
        pd.DataFrame({"EURUSD=X": EUR, "USD/JPY": 1 / JPY}),
        pd.DataFrame({"eur_usd": EUR, "EURJPY": EUR / JPY}),
        pd.DataFrame({"USD": 1 / EUR, "EUR": 1.0, "JPY": JPY / EUR}),
        pd.concat(
            [pd.DataFrame({"currency": "EUR", "rate": EUR}), pd.DataFrame({"currency": "JPY", "rate": JPY})]
        ),
    ],
)
def test_exchange_rates_in_any_layout(tmp_path, table):
    dates = WEEK["A"].index
    table.set_axis(dates[table.index]).to_csv(path := tmp_path / "fx.csv")
    rates = ExchangeRates.read(str(path), "usd", ReadOptions(), False)
    found = [rates.of(currency, dates.asi8, DAY) for currency in ("EUR", "jpy", "USD", "USX")]
    np.testing.assert_allclose(found, [EUR, JPY, [1] * 5, [0.01] * 5])
    noon = dates.asi8[1:] + DAY // 2  # that day's rate is not known yet
    np.testing.assert_allclose(rates.of("EUR", noon, DAY // 24), EUR[:-1])


def converted(folder, rates, **settings):
    """The rate of each of the week's bars, for an instrument in euros."""
    (terms := folder / "terms.csv").write_text("symbol,currency\nA,EUR\n")
    settings |= {"market.terms": str(terms), "market.fx": str(rates), "account.currency": "USD"}
    return agent.load(WEEK["A"].assign(symbol="A"), settings=settings)["fx_rate"]


@pytest.mark.parametrize("layout", ["wide", "long", "folder"])
@pytest.mark.parametrize("column", ["known_at", "published"])
def test_an_exchange_rate_waits_until_it_is_known(tmp_path, layout, column):
    # The second comes out after the third, and so never counts. The fourth does not say.
    known = ["2024-01-15 00:00", "2024-01-18 09:00", "2024-01-17 16:00", None, "2024-01-19 16:00"]
    euro = pd.DataFrame({"date": WEEK["A"].index, "close": EUR, column: known})
    yen, path = euro.assign(close=JPY, **{column: "2024-01-22 09:00"}), tmp_path / "fx"
    if layout == "wide":
        euro.rename(columns={"close": "EURUSD"}).assign(JPYUSD=JPY).to_csv(path, index=False)
    elif layout == "long":
        pd.concat([yen.assign(symbol="JPY"), euro.assign(symbol="EUR")[::-1]]).to_csv(path, index=False)
    else:
        path.mkdir()
        euro.to_csv(path / "EURUSD.csv", index=False)
        yen.drop(columns=column).to_csv(path / "JPYUSD.csv", index=False)
    np.testing.assert_allclose(converted(tmp_path, path), EUR[[0, 0, 0, 3, 3]])


@pytest.mark.parametrize("zone", [None, "America/New_York", "Asia/Tokyo"])
def test_a_rate_that_is_known_on_a_date_counts_from_its_end(tmp_path, zone):
    dates = WEEK["A"].index
    rates = pd.DataFrame({"date": dates, "EURUSD": EUR, "known_at": dates + pd.Timedelta(days=1)})
    rates.to_csv(path := tmp_path / "fx.csv", index=False)
    np.testing.assert_allclose(converted(tmp_path, path, **{"data.timezone": zone}), EUR[[0, 0, 0, 1, 2]])
    rates.assign(known_at="2024-03-01").to_csv(path, index=False)
    with pytest.raises(DataError, match="Extend"):
        converted(tmp_path, path, **{"data.timezone": zone})


@pytest.mark.parametrize(
    ("currency", "days", "cause"), [("CHF", 0, "no rate"), ("JPY", 0, "USDJPY"), ("EUR", 30, "Extend")]
)
def test_exchange_rates_that_will_not_do(tmp_path, currency, days, cause):
    pd.DataFrame({"EUR": EUR, "JPY": 1 / JPY}, WEEK["A"].index).to_csv(path := tmp_path / "fx.csv")
    with pytest.raises(DataError, match=cause):
        ExchangeRates.read(str(path), "USD", ReadOptions(), False).of(
            currency, WEEK["A"].index.asi8 + days * DAY, DAY
        )


@needs_data
def test_vendors_side_data():
    bars, side = (str(DATA / "vendors" / f"funding_in_a_side_file.{part}.csv") for part in ("bars", "side"))
    funding = (
        read_universe(bars, ReadOptions(join=(side,)), funding_column="last_funding_rate").bars[0].funding
    )
    np.testing.assert_allclose(funding[funding != 0], pd.read_csv(side).last_funding_rate)
    delisted = {
        b.symbol: b.delisting[-1]
        for b in read_universe(DATA / "vendors" / "crsp_full_layout.csv").bars
        if b.delisting is not None
    }
    assert delisted == {"10002": -0.6}
