"""`orders`: an account that follows them is the backtest's, and one that strays is brought back."""

import io
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import agent
from agent.cli import main
from agent.dataset.reader.long_table import as_frame
from agent.dataset.terms import InstrumentSpec
from agent.errors import DataError, SettingsError
from tests.evaluation.scripted import gapped_bars
from tests.helpers import shared_file
from tests.ledger.units import ragged_universe
from tests.live.accounts import LOTS, by_time, kind, take
from tests.live.markets import TERMS, on_calendar
from tests.live.models import CPU, stored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PAST = ["old_bars"]  # the guards have tests of their own
orders_of = partial(agent.orders, accept=PAST)
CAPITAL, RATE = 250_000.0, 3e-4
COSTS = {"market.fee_bps": 2, "market.slippage_bps": 1, "market.impact": 0}
ONE = replace(gapped_bars(240, 1), symbol="X")
SEVERAL = [bars for bars in ragged_universe(240) if bars.symbol != "D"]
ACCOUNTS = {
    "fractions": (ONE, {}, {}),
    "stops": (ONE, {"isv.stop_loss_vols": 1.5}, {}),
    "lots": (ONE, {"account.capital": CAPITAL}, {"X": InstrumentSpec(lot=5, multiplier=20)}),
    "leverage": (ONE, {"account.target_volatility": 0.9, "account.max_leverage": 1.2}, {}),
    "universe": (SEVERAL, {"account.max_leverage": 0.3}, {}),
}


class Paper:
    """A broker in units and cash. Each day's orders replace any that have not filled."""

    def __init__(self, terms, filled=lambda: 1.0):
        self.cash, self.units, self.prices, self.orders = CAPITAL, {}, {}, {}
        self._terms, self._filled = terms, filled

    def worth(self, symbol):
        return self._terms.get(symbol, InstrumentSpec()).multiplier or 1.0

    @property
    def equity(self):
        return self.cash + sum(n * self.prices[name] * self.worth(name) for name, n in self.units.items())

    def trade(self, symbol, units, price):
        self.cash -= (units + RATE * abs(units)) * price * self.worth(symbol)
        self.units[symbol] = self.units.get(symbol, 0.0) + units

    def meet(self, bar):
        symbol = bar["symbol"]
        if order := self.orders.pop(symbol, None):
            self.trade(symbol, order["order"] * self._filled(), bar["open"])
            held, stop = self.units[symbol], order["stop_price"]
            if order["units"] * held <= 0:  # a new trade's stop lies as far from its fill
                stop *= bar["open"] / order["price"]
            if held > 0 and bar["low"] <= stop:
                self.trade(symbol, -held, min(stop, bar["open"]))
            elif held < 0 and bar["high"] >= stop:
                self.trade(symbol, -held, max(stop, bar["open"]))
        self.prices[symbol] = bar["close"]


def follow(run, frame, paper):
    """Yields the orders at each stamp."""
    predictor = agent.Predictor(run)
    for bars in by_time(frame):
        for bar in bars:
            paper.meet(bar)
        take(predictor, bars, frame.symbol.nunique() > 1)
        orders = predictor.orders(paper.equity, paper.units, accept=PAST)
        paper.orders = {row["symbol"]: row for row in orders.to_dict("records")}
        yield orders


def prepared(name, run):
    bars, settings, terms = ACCOUNTS[name]
    frame = stored(run, bars, COSTS | settings, 3, terms=terms, ladder=True)
    return frame if "symbol" in frame else frame.assign(symbol="X"), terms


@pytest.mark.parametrize("name", ACCOUNTS)
def test_an_account_that_follows_them_has_the_backtests_equity(name, tmp_path):
    frame, terms = prepared(name, tmp_path)
    paper, expected = Paper(terms), agent.backtest(tmp_path, frame, settings=CPU)
    equity = [paper.equity for _ in follow(tmp_path, frame, paper)]
    np.testing.assert_allclose(equity, CAPITAL * expected.equity.equity, rtol=1e-9)
    assert len(expected.trades) > 10


@pytest.mark.parametrize("name", ["fractions", pytest.param("universe", marks=pytest.mark.slow)])
def test_after_a_missed_or_halved_fill_the_next_is_on_target(name, tmp_path):
    frame, terms = prepared(name, tmp_path)
    random, targets = np.random.default_rng(0), agent.predict(tmp_path, frame, settings=CPU)
    paper, mended = Paper(terms, lambda: random.choice([0.0, 0.5, 1.0], p=[0.1, 0.1, 0.8])), 0
    for orders, (_, rows) in zip(follow(tmp_path, frame, paper), targets.groupby("timestamp"), strict=True):
        orders = orders.set_index("symbol").loc[rows.get("symbol", ["X"])]
        worth, left = orders.price / paper.equity, orders.target_units - orders.units - orders.order
        np.testing.assert_allclose(orders.target_units * worth, rows.target_exposure, atol=1e-10)
        assert (abs(left * worth) < np.where(orders.order, 1e-12, 0.01)).all()  # the minimum order
        mended += ((orders.order != 0).to_numpy() & (rows.direction == "hold")).sum()
    assert mended > 3


@pytest.mark.parametrize("name", ["waits", "apart", "lots", "universe", "neutral"])
def test_a_file_and_a_predictor_give_the_same_and_twice(name, tmp_path):
    frame, predictor = kind(name, tmp_path), agent.Predictor(tmp_path)
    for bars in by_time(frame):
        take(predictor, bars, frame.symbol.nunique() > 1)
    orders = orders_of(tmp_path, frame, 1e6, {frame.symbol[0]: 7})
    pd.testing.assert_frame_equal(predictor.orders(1e6, {frame.symbol[0]: 7}, accept=PAST), orders, rtol=1e-9)
    assert orders.order.any() and (orders.stop_price.isna() == (orders.target_units == 0)).all()
    filled = orders.assign(units=orders.units + orders.order)[["symbol", "units"]]
    equity = 1e6 if name == "apart" else 0.9999e6  # after the fills' costs, where there is a minimum order
    assert not orders_of(tmp_path, frame, equity, filled).order.any()


@pytest.fixture(scope="module")
def holding(tmp_path_factory):
    """A run, and bars at whose end it only holds a position."""
    run = tmp_path_factory.mktemp("holding")
    frame, _ = prepared("stops", run)
    rows = agent.predict(run, frame, settings=CPU)
    end = rows[(rows.direction == "hold") & (rows.target_exposure.abs() > 0.1)].index[-1]
    frame[: end + 1].drop(columns="symbol").to_csv(run / "ACME.csv", index=False)
    return run, frame[: end + 1], rows.target_exposure[end]


def test_real_positions_change_only_the_order(holding):
    run, frame, target = holding
    price = frame.close.iloc[-1]
    wanted = target * 1e4 / price
    for off, sent in ((0.009, False), (-0.009, False), (0.011, True), (-3, True)):
        (row,) = orders_of(run, frame, 1e4, wanted + off * 1e4 / price).itertuples()
        assert (row.target_units, row.price) == pytest.approx((wanted, price))
        assert row.order == pytest.approx(-off * 1e4 / price * sent)
        assert (row.stop_price - price) * target < 0


def test_a_position_is_closed_to_the_last_digit(holding):
    run, frame, _ = holding
    assert (
        orders_of(run, frame[:1], 1e4, 1 / 3, settings={"account.capital": 1, "market.default_lot": 1}).order[
            0
        ]
        == -1 / 3
    )


def test_lots_and_multipliers(holding, tmp_path):
    run, frame, target = holding
    (tmp_path / "terms.csv").write_text("symbol,lot,multiplier\nX,0.1,50\n")
    settings, unit = {"market.terms": str(tmp_path / "terms.csv")}, 50 * frame.close.iloc[-1] / abs(target)

    def order(lots_wanted, held):
        equity, side = unit * lots_wanted / 10, np.sign(target)
        (row,) = orders_of(run, frame, equity, side * held, settings=settings).itertuples()
        return side * row.target_units, side * row.order

    assert order(3.3, 0) == (0.3, 0.3)
    assert order(2.7, 0.1) == (0.3, 0.2)
    assert order(2.55, 0.2) == (0.3, 0)  # or it would trade each time that the price crossed the half
    with pytest.warns(UserWarning, match="no lots for X"):
        assert order(0.4, 0.25) == (0, -0.25)


def test_a_small_capital_is_told_of(tmp_path):
    with pytest.warns(UserWarning, match="Raise --account.capital"):
        (row,) = orders_of(tmp_path, kind("lots", tmp_path), 5e6).itertuples()
    assert row.target_units % LOTS["X"].lot == 0


def test_a_held_symbol_without_a_fresh_bar(tmp_path):
    frame = kind("universe", tmp_path)
    frame = frame[(frame.symbol != "E") | (frame.timestamp < frame.timestamp.max() - pd.Timedelta(days=2))]
    with pytest.warns(UserWarning) as said:
        orders = orders_of(tmp_path, frame, 1e5, {"D": 3, "E": 500}).set_index("symbol")
    assert {"bars of D ended long ago", "no fresh bar of E"} <= {
        words
        for words in ("bars of D ended long ago", "no fresh bar of E")
        for one in said
        if words in str(one.message)
    }
    assert list(orders.index) == list("ABCDE") and orders.order["D"] == -3
    assert orders.price["E"] == frame[frame.symbol == "E"].close.iloc[-1]


def test_another_instruments_position_is_not_taken_for_this_ones(holding):
    run, frame, _ = holding
    assert orders_of(run, frame.assign(symbol="Y"), 1e4, {"X": 5}).units[0] == 5  # renamed
    other = as_frame([gapped_bars(240, 2)]).assign(symbol="Y")
    for bars in (other, other[-20:]):
        with pytest.raises(DataError, match="positions name X"):
            orders_of(run, bars, 1e4, {"X": 5})
    assert orders_of(run, other, 1e4, 5).units[0] == 5


@pytest.fixture(scope="module")
def universe(tmp_path_factory):
    run = tmp_path_factory.mktemp("universe")
    return run, stored(run, SEVERAL, {}, terms=TERMS)


def test_a_new_contracts_multiplier_is_not_guessed(universe, tmp_path):
    run, frame = universe
    frame = frame.assign(symbol=frame.symbol.replace("A", "NEW"))
    with pytest.raises(DataError, match="no row for NEW"):
        orders_of(run, frame, 1e5)
    (tmp_path / "terms.csv").write_text("symbol,multiplier\nB,1\nC,5\nE,1\nNEW,50\n")
    settings = CPU | {"market.terms": str(tmp_path / "terms.csv")}
    row = orders_of(run, frame, 1e5, settings=settings).iloc[-1]
    target = agent.predict(run, frame, settings=settings).query("symbol == 'NEW'").target_exposure.iloc[-1]
    assert target and row.order == pytest.approx(target * 1e5 / (50 * row.price), rel=0.02)  # B closes later


def test_a_new_listing_or_a_stranger_of_another_size_stops_no_order(universe):
    run, frame = universe
    own, expected = frame[frame.symbol == "A"], orders_of(run, frame, 1e5).order.tolist()
    listing, sparse = own.iloc[[-4, -1]].assign(symbol="NEW"), own[::2].assign(symbol="SLOW")
    with pytest.warns(UserWarning, match="Left out SLOW"):
        orders = orders_of(run, pd.concat([frame, listing, sparse]), 1e5)
    assert orders.order.tolist() == pytest.approx([*expected, 0])
    with pytest.raises(DataError, match=r"^A: These bars are 2 days apart"):
        orders_of(run, frame.drop(own.index[::2]), 1e5)


@pytest.mark.parametrize("live", [False, True])
def test_units_lots_and_stops_follow_the_price_as_traded(tmp_path, live):
    """Adjusted closes that are 1.6 times the traded ones make the same returns, and so the same orders."""
    frame = stored(tmp_path, ONE, {"isv.stop_loss_vols": 2, "account.capital": 1e5}, terms=LOTS)
    adjusted, expected = frame.assign(adj_close=1.6 * frame.close), orders_of(tmp_path, frame, 1e5)
    orders = orders_of(tmp_path, adjusted, 1e5)
    if live:
        predictor, rows = agent.Predictor(tmp_path), agent.load(adjusted)
        predictor.warm_up(adjusted[:-2])
        predictor.update(**rows.iloc[-2])
        predictor.update(**rows.iloc[-1].drop("price"))
        orders = predictor.orders(1e5, accept=PAST)
    assert orders.price[0] == pytest.approx(frame.close.iloc[-1]) and orders.order[0]
    pd.testing.assert_frame_equal(orders, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "symbol", "price"),
    [
        ("adjusted_close_anchored_at_the_start.csv", "S0", 42.85),
        ("normalised_prices_with_factor.csv", "S0", 39.64),
        ("real/qlib_factor_ignored_in_orders", "SZ000651", 39.91),
        ("real/wiki_orders_at_adjusted_price.zip", "MSFT", 46.45),
    ],
)
def test_a_vendors_file_is_priced_as_traded(tmp_path, name, symbol, price):
    days = pd.bdate_range("2006-01-02", periods=500)
    stored(tmp_path, [on_calendar(days, k, 0.02, f"S{k}") for k in range(4)], {}, 1)
    orders = orders_of(tmp_path, shared_file(f"vendors/{name}"), 1e6).set_index("symbol")
    assert orders.price[symbol] == pytest.approx(price, abs=0.005) and orders.status[symbol] == "ok"


def test_the_command_prints_a_futures_ticker_as_it_is(holding, tmp_path, capsys):
    run, frame, _ = holding
    shutil.copy(run / "model.safetensors", tmp_path)
    frame.assign(symbol="@ES").to_csv(tmp_path / "ACME.csv", index=False)
    assert command(capsys, tmp_path, "--equity=1e5")[1].splitlines()[1].startswith("@ES,")


def test_mixed_currencies_are_refused(tmp_path):
    terms = {
        symbol: replace(own, currency="EUR" if symbol == "A" else "USD") for symbol, own in TERMS.items()
    }
    frame, predictor = stored(tmp_path, SEVERAL, terms=terms, settings={}), agent.Predictor(tmp_path)
    predictor.warm_up(frame)
    for ask in (lambda: orders_of(tmp_path, frame, 1e5), lambda: predictor.orders(1e5, accept=PAST)):
        with pytest.raises(DataError, match="several currencies"):
            ask()


def command(capsys, run, *options):
    with pytest.raises(SystemExit) as ended:
        main(
            ["orders", str(run), str(run / "ACME.csv"), "--accept=old_bars,large_orders", *map(str, options)]
        )
    return ended.value.code, *capsys.readouterr()


@pytest.mark.parametrize(
    "content",
    [
        b"symbol,units\nACME,-1200.5\n",
        "\ufeffSymbol;Units\r\nACME;-1.200,5\r\n;\r\n".encode(),
        'symbol\tunits\r\nACME\t"-1,200.50"\r\n'.encode("utf-16"),
        b"symbol,units\nX,-1200.5\n",  # the name that it had in training
    ],
)
def test_the_command_reads_positions_as_a_spreadsheet_saves_them(holding, tmp_path, capsys, content):
    run, frame, target = holding
    (tmp_path / "held.csv").write_bytes(content)
    code, out, _ = command(capsys, run, "--equity", "1e5", "--positions", tmp_path / "held.csv")
    assert code == 0 and out.splitlines()[0] == "symbol,order,units,target_units,price,stop_price,status"
    (row,) = pd.read_csv(io.StringIO(out)).itertuples()
    assert (row.symbol, row.units) == ("ACME", -1200.5)
    assert row.order == pytest.approx(target * 1e5 / frame.close.iloc[-1] + 1200.5)


@pytest.mark.parametrize(
    ("equity", "rows", "message"),
    [
        (1e5, "ACMEE,1", "name ACMEE"),
        (1e5, "ACME,1\nACME,2", "repeated"),
        *((equity, "ACME,1", "above 0") for equity in (0, -5, "nan", "inf")),
    ],
)
def test_bad_input_exits_2_and_prints_nothing(holding, tmp_path, capsys, equity, rows, message):
    (tmp_path / "held.csv").write_text(f"symbol,units\n{rows}\n")
    code, out, error = command(capsys, holding[0], f"--equity={equity}", "--positions", tmp_path / "held.csv")
    assert (code, out) == (2, "") and message in error


def test_a_predictor_refuses_what_it_cannot_use(holding):
    run, frame, _ = holding
    predictor = agent.Predictor(run)
    with pytest.raises(DataError, match="before the first bar"):
        predictor.orders(1e4)
    predictor.warm_up(frame)
    with pytest.raises(DataError, match="finite number"):
        predictor.orders(1e4, float("nan"))
    with pytest.raises(SettingsError, match="above 0"):
        predictor.orders("1e4")
