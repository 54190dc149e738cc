"""A doubtful symbol is held back and a doubtful feed refused, in a file and on live bars alike."""

import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import agent
from agent.dataset.doubts import BLOCKS, Doubt
from agent.dataset.reader.long_table import as_frame
from agent.errors import DataError, SettingsError
from agent.live.guards import GUARDS
from agent.study.model import StoredModel
from agent.study.run_verdict import RunVerdict
from tests.helpers import ROOT, command, refusal, shared_file
from tests.live.accounts import by_time
from tests.live.markets import PRICES, on_calendar
from tests.live.models import random_model, stored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAYS, EQUITY = pd.bdate_range("2021-01-04", periods=400, tz="UTC"), 1e6
SYMBOLS = [f"S{k:02}" for k in range(12)]
NOW, SEEN = DAYS[-1] + pd.Timedelta(days=1), DAYS[240]


def named(call):
    """The guards that warn."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        call()
    return [guard for one in said if (guard := str(one.message).partition(":")[0]) in GUARDS]


class Market:
    """A model that has seen 241 of 400 daily bars, and the positions of an account that follows it."""

    def __init__(self, run, symbols):
        bars = [on_calendar(DAYS, [7, k], 0.01, symbol) for k, symbol in enumerate(symbols)]
        self.run, self.several = run, len(symbols) > 1
        self.frame = stored(run, bars, {"isv.stop_loss_vols": 20}, 3, ladder=True)
        self.frame = self.frame if self.several else self.frame.assign(symbol=symbols[0])
        self.positions = self.orders(self.frame[self.frame.timestamp < DAYS[-1]]).target_units.to_dict()
        self.clean = self.orders(self.frame, self.positions)

    def orders(self, frame, positions=None, **options):
        return agent.orders(self.run, frame, EQUITY, positions, **{"as_of": NOW} | options).set_index(
            "symbol"
        )

    def predictor(self, frame, live_from=DAYS[-40]):
        """Warmed up, and then fed the rest in the order of the rows."""
        predictor = agent.Predictor(self.run)
        predictor.warm_up(frame[frame.timestamp < live_from])
        for rows in by_time(frame[frame.timestamp >= live_from]):
            predictor.update_many(rows) if self.several else predictor.update(**rows[0])
        return predictor

    def live_orders(self, frame, positions=None, **options):
        return self.predictor(frame).orders(EQUITY, positions, **{"as_of": NOW} | options).set_index("symbol")

    def rows(self, symbols, first, last=None):
        """Those of some symbols from DAYS[first] to DAYS[last]."""
        span = self.frame.timestamp.between(DAYS[first], DAYS[first if last is None else last])
        return span & self.frame.symbol.isin([symbols] if isinstance(symbols, str) else symbols)

    def scaled(self, rows, factor, columns=PRICES):
        frame = self.frame.copy()
        frame.loc[rows, columns] *= factor
        return frame


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    return Market(tmp_path_factory.mktemp("twelve"), SYMBOLS)


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    return Market(tmp_path_factory.mktemp("one"), SYMBOLS[:1])


@pytest.fixture(params=["orders", "live_orders"])
def way(request):
    return lambda market, *arguments, **options: getattr(market, request.param)(*arguments, **options)


def assert_same(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9)


def test_a_clean_feed_is_ok_and_gives_the_targets_of_predict(twelve, way):
    orders, targets = way(twelve, twelve.frame, twelve.positions), agent.predict(twelve.run, twelve.frame)
    assert set(orders.status) == {"ok"} and orders.order.any()
    np.testing.assert_allclose(orders.target_units * orders.price / EQUITY, targets.target_exposure[-12:])
    assert named(lambda: way(twelve, twelve.frame, twelve.positions)) == []


@pytest.mark.parametrize(
    ("factor", "columns"), [(10, PRICES), (0.5, PRICES), (0.6, ["close"]), (4, ["high"]), (1e-3, ["low"])]
)
def test_a_wild_last_bar_holds_its_symbol_back_as_if_it_were_missing(twelve, way, factor, columns):
    rows = twelve.rows("S03", -1)
    with pytest.warns(UserWarning, match="^wild_price.*S03.*--accept wild_price"):
        orders = way(twelve, twelve.scaled(rows, factor, columns), twelve.positions)
    assert orders.loc["S03", ["order", "status"]].tolist() == [0, "wild_price"]
    assert orders.price["S03"] == twelve.frame[twelve.rows("S03", -2)].close.item()
    assert_same(orders.drop("S03"), twelve.orders(twelve.frame[~rows], twelve.positions).drop("S03"))


@pytest.mark.parametrize("accept", ["wild_price", "wild_price:S03", f"wild_price:{DAYS[-1].date()}"])
def test_an_accepted_bar_is_traded(twelve, way, accept):
    frame = twelve.scaled(twelve.rows("S03", -1), 0.6)
    orders, targets = way(twelve, frame, accept=[accept]), agent.predict(twelve.run, frame)
    assert set(orders.status) == {"ok"}
    np.testing.assert_allclose(orders.target_units * orders.price / EQUITY, targets.target_exposure[-12:])


def test_a_waiver_for_another_symbol_or_day_lets_nothing_pass(twelve):
    frame = twelve.scaled(twelve.rows("S03", -1), 0.6)
    assert twelve.orders(frame, accept=["wild_price:S04,wild_price:2021-03-01"]).status["S03"] == "wild_price"
    for accept in ("wild", "wild_price:2021-02-30"):
        with pytest.raises(SettingsError, match=accept):
            agent.Predictor(twelve.run, accept=[accept])


@pytest.mark.parametrize(("first", "last"), [(-30, -30), (-2, -2), (-9, -7)])
@pytest.mark.parametrize("factor", [1000, 0.01])
def test_a_bad_print_that_later_bars_undo_is_left_out(one, twelve, way, first, last, factor):
    for market in (one, twelve):
        rows = market.rows("S00", first, last)
        orders = way(market, market.scaled(rows, factor), market.positions)
        expected = market.orders(market.frame[~rows], market.positions, accept=["long_gap"])
        assert_same(orders, expected)


def test_a_bad_print_among_the_bars_of_training_is_left_out_too(one):
    rows = one.rows("S00", 230)
    assert_same(one.orders(one.scaled(rows, 1000)), one.orders(one.frame[~rows]))


def test_a_bad_close_does_not_spoil_the_open_that_copies_it(tmp_path):
    frame = as_frame([on_calendar(DAYS)])[["timestamp", "close"]]
    stored(tmp_path, replace(on_calendar(DAYS), has_open=False, volume=np.zeros(len(DAYS))), {})
    bad, predictor = frame.assign(close=frame.close.mask(frame.index == 398, 1e4)), agent.Predictor(tmp_path)
    predictor.warm_up(bad[:-2])
    for timestamp, close in bad[-2:].itertuples(False):
        predictor.update(timestamp, None, None, None, close)
    expected = agent.orders(tmp_path, frame.drop(398), EQUITY, as_of=NOW)
    assert_same(agent.orders(tmp_path, bad, EQUITY, as_of=NOW), expected)
    assert_same(predictor.orders(EQUITY, as_of=NOW), expected)


@pytest.mark.parametrize(("first", "status"), [(-3, "wild_price"), (-4, "ok")])
def test_three_later_bars_confirm_a_crash(twelve, way, first, status):
    frame = twelve.scaled(twelve.rows("S03", first, -1), 0.42)
    orders = way(twelve, frame)
    assert orders.status["S03"] == status
    if status == "ok":
        assert_same(orders, twelve.orders(frame, accept=["wild_price"]))


def test_a_predictor_holds_on_a_doubtful_bar_and_can_be_saved_meanwhile(one, tmp_path):
    frame = one.scaled(one.rows("S00", -5, -1), 0.6)
    predictor, decisions = one.predictor(frame[:-5]), []
    before = predictor.decision.target_exposure
    for row in frame[-5:].to_dict("records"):
        decisions.append(predictor.update(**row))
        predictor.save(tmp_path / "state.json")
        predictor = agent.Predictor.restore(one.run, tmp_path / "state.json")
        assert predictor.decision == decisions[-1] and decisions[-1].timestamp == row["timestamp"]
    assert {(one.direction, one.target_exposure) for one in decisions[:3]} == {("hold", before)}
    expected = agent.predict(one.run, frame).target_exposure[-2:].tolist()
    assert [decision.target_exposure for decision in decisions[3:]] == pytest.approx(expected)


def test_a_warm_up_replaces_the_bars_that_were_in_doubt(one):
    predictor = one.predictor(one.scaled(one.rows("S00", -1), 10))
    predictor.warm_up(one.frame)
    assert_same(predictor.orders(EQUITY, one.positions, as_of=NOW).set_index("symbol"), one.clean)


@pytest.mark.parametrize("ratio", [4, 1.5, 0.1])
def test_a_split_that_the_bars_do_not_state_sells_nothing(twelve, way, ratio):
    symbol = twelve.clean.target_units.abs().idxmax()
    positions = twelve.positions | {symbol: ratio * twelve.positions[symbol]}

    def orders(first):
        rows = twelve.rows(symbol, first, -1)
        frame = twelve.scaled(rows, 1 / ratio)
        return way(twelve, frame.assign(volume=frame.volume.mask(rows, frame.volume * ratio)), positions)

    assert orders(-2).loc[symbol, ["order", "status"]].tolist() == [0, "wild_price"]
    later = orders(-10)
    np.testing.assert_allclose(later.order * later.price, twelve.clean.order * twelve.clean.price, atol=1e-3)


def test_a_crash_that_most_instruments_share_is_real(twelve, way):
    frame = twelve.scaled(twelve.rows(SYMBOLS[:9], -1), 0.6)
    assert named(lambda: way(twelve, frame)) == []
    assert_same(way(twelve, frame), twelve.orders(frame, accept=["wild_price"]))


@pytest.mark.parametrize(("symbols", "factor"), [(3, 0.6), (12, 100), (12, 0.01)])
def test_a_fault_in_over_a_fifth_of_the_symbols_is_refused(twelve, way, symbols, factor):
    with pytest.raises(DataError, match=r"^wild_price"):
        way(twelve, twelve.scaled(twelve.rows(SYMBOLS[:symbols], -1), factor))


@pytest.mark.parametrize(
    ("options", "status"), [({}, "future_bar"), ({"as_of": None, "accept": ["old_bars"]}, "long_gap")]
)
def test_a_row_dated_a_year_ahead_sells_nothing(twelve, options, status):
    stray = twelve.frame[twelve.rows("S05", -1)].assign(timestamp=DAYS[-1] + pd.Timedelta(days=364))
    orders = twelve.orders(pd.concat([twelve.frame, stray]), twelve.positions, **options)
    assert orders.loc["S05", ["order", "status"]].tolist() == [0, status]
    assert_same(orders.drop("S05"), twelve.clean.drop("S05"))


@pytest.mark.parametrize("days", [364, 10])
def test_a_predictor_drops_a_row_dated_ahead_when_the_next_real_one_comes(one, twelve, days):
    for market in (one, twelve):
        frame, stray = market.frame, market.frame[market.rows("S00", -3)]
        stray = stray.assign(timestamp=stray.timestamp + pd.Timedelta(days=days))
        early = pd.concat([frame[frame.timestamp <= DAYS[-3]], stray])
        orders = market.live_orders(pd.concat([early, frame[frame.timestamp > DAYS[-3]]]), market.positions)
        assert_same(orders, market.clean)
    with pytest.raises(DataError, match="long_gap"):
        one.live_orders(pd.concat([one.frame, stray.assign(timestamp=NOW + pd.Timedelta(days=days))]), 5)


@pytest.mark.parametrize("symbols", [SYMBOLS[:1], SYMBOLS])
def test_a_missing_stretch_holds_orders_back_until_as_many_bars_have_followed(twelve, way, symbols):
    def statuses(first):
        return set(way(twelve, twelve.frame[~twelve.rows(symbols, first, first + 6)]).status)

    assert statuses(-16) == {"ok"}
    if len(symbols) == 1:
        assert statuses(-12) == {"ok", "long_gap"}
    else:
        with pytest.raises(DataError, match=r"^long_gap.*7 bars"):
            statuses(-12)


def test_a_fetch_that_lost_symbols(twelve, way):
    orders = way(twelve, twelve.frame[twelve.frame.symbol != "S07"], twelve.positions)
    assert orders.loc["S07", ["order", "units", "status"]].tolist() == [
        0,
        twelve.positions["S07"],
        "missing_symbol",
    ]
    two = twelve.frame[twelve.frame.symbol.isin(SYMBOLS[:2])]
    with pytest.raises(DataError, match=r"^missing_symbol.*S02"):
        way(twelve, two)
    assert len(twelve.orders(two, settings={"data.symbols": "S00,S01"})) == 2


@pytest.mark.parametrize("first", [-1, -30])
def test_a_fetch_that_lost_the_last_bars_of_symbols(twelve, way, first):
    with pytest.raises(DataError, match=r"^old_bars"):
        way(twelve, twelve.frame[~twelve.rows(SYMBOLS[2:], first, -1)])
    row = way(twelve, twelve.frame[~twelve.rows("S02", first, -1)], {"S02": 10}).loc["S02"]
    assert (row.order, row.status) == (
        (0, "old_bars") if first == -1 else (-10, "ok")
    )  # then it has delisted


def test_a_history_that_was_cut_short(one, twelve):
    predictor = agent.Predictor(one.run)
    predictor.warm_up(one.frame[-40:])
    for ask in (lambda: one.orders(one.frame[-40:]), lambda: predictor.orders(EQUITY, as_of=NOW)):
        with pytest.raises(DataError, match=r"^short_history.*40 bars"):
            ask()
    assert twelve.orders(twelve.frame[~twelve.rows("S01", 0, -100)]).status["S01"] == "short_history"
    assert set(one.orders(one.frame[-250:]).status) == {"ok"}


def test_a_held_symbol_that_is_too_new_to_trade_is_not_sold(twelve, way):
    frame = pd.concat([twelve.frame, twelve.frame[twelve.rows("S00", -20, -1)].assign(symbol="NEW")])
    frame = frame.sort_values("timestamp")
    assert way(twelve, frame).status["NEW"] == "ok"
    assert way(twelve, frame, {"NEW": 5}).loc["NEW", ["order", "status"]].tolist() == [0, "short_history"]


def test_a_last_bar_that_repeats_the_one_before(twelve, way):
    frame, columns = twelve.frame.copy(), [*PRICES, "volume"]
    frame.loc[twelve.rows("S04", -1), columns] = frame.loc[twelve.rows("S04", -2), columns].to_numpy()
    assert way(twelve, frame).status["S04"] == "repeated_bar"


def test_orders_far_larger_than_the_tests_are_refused_unless_the_account_is_flat(twelve, tmp_path, way):
    market, model = object.__new__(Market), StoredModel.load(twelve.run)
    vars(market).update(vars(twelve), run=tmp_path)
    replace(model, verdict=RunVerdict("edge", largest_orders=0.05)).save(tmp_path)
    wrong = {"S00": 2 * EQUITY / twelve.clean.price["S00"]}
    with pytest.raises(DataError, match=r"^large_orders.* 5%"):
        way(market, twelve.frame, wrong)
    assert way(market, twelve.frame, wrong, accept=["large_orders"]).order["S00"] < 0
    assert way(market, twelve.frame, {"S00": wrong["S00"] / 4}).order["S00"] < 0
    flat = market.orders(twelve.frame, settings={"account.target_volatility": 1.0})
    assert (flat.order * flat.price).abs().sum() > EQUITY


@pytest.mark.parametrize(
    ("verdict", "guard"),
    [
        (RunVerdict("no_edge", (Doubt("leak", "It knows the next bar.", "", BLOCKS),)), "blocked"),
        (RunVerdict("no_edge", ruined=True), "ruined"),
        (RunVerdict("collapsed"), None),
    ],
)
def test_the_runs_verdict_comes_with_the_model(one, tmp_path, verdict, guard):
    replace(StoredModel.load(one.run), verdict=verdict).save(tmp_path)
    predictor = agent.Predictor(tmp_path)
    predictor.warm_up(one.frame)
    for ask in (
        predictor.orders,
        lambda *given, **options: agent.orders(tmp_path, one.frame, *given, **options),
    ):
        with (
            pytest.raises(DataError, match=f"^{guard}")
            if guard
            else pytest.warns(UserWarning, match="collapsed")
        ):
            ask(EQUITY, as_of=NOW)


def test_a_paper_account_that_is_ruined_closes_nothing(tmp_path):
    frame = stored(tmp_path, on_calendar(DAYS, 0, 0.2), {"isv.max_exposure": 10})
    with pytest.raises(DataError, match=r"^ruined"):
        agent.orders(tmp_path, frame, EQUITY, 5, as_of=NOW)


def test_a_refusal_prints_nothing_changes_nothing_and_says_how_to_go_on(one, tmp_path):
    frame = one.scaled(one.rows("S00", -1), 10)
    frame.to_csv(tmp_path / "bars.csv", index=False)
    line = "orders", one.run, tmp_path / "bars.csv", "--equity=1e6", f"--as-of={NOW.isoformat()}"
    assert "--accept wild_price" in refusal(*line)
    assert command(*line, "--accept=wild_price").out.splitlines()[1].endswith(",ok")
    assert "--as-of" in refusal(*line[:-1], "--as-of=yesterday")

    lenient, strict = one.predictor(frame), agent.Predictor(one.run, strict=True)
    strict.warm_up(frame[:-1])
    calls = [
        (lenient, lambda: lenient.orders(EQUITY, as_of=NOW)),
        (strict, lambda: strict.update(**frame.iloc[-1])),
        (strict, lambda: strict.warm_up(frame)),
        (strict, lambda: agent.predict(one.run, frame, strict=True, as_of=NOW)),
    ]
    for predictor, call in calls:
        predictor.save(tmp_path / "before.json")
        with pytest.raises(DataError, match=r"^wild_price.*--accept wild_price"):
            call()
        predictor.save(tmp_path / "after.json")
        assert (tmp_path / "after.json").read_text() == (tmp_path / "before.json").read_text()


DAMAGES = ("date", "price", "stretch", "symbols", "split", "repeat")


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(DAMAGES), st.integers(0, 2**32))
def test_a_damaged_feed_is_refused_or_held_back_or_gives_nearly_the_same_orders(twelve, damage, seed):
    random, frame, positions = np.random.default_rng(seed), twelve.frame.copy(), dict(twelve.positions)
    symbol, day = random.choice(SYMBOLS), -int(random.choice([1, 2, random.integers(1, 60)]))
    some, row = random.permutation(SYMBOLS)[: random.integers(1, 12)], twelve.rows(symbol, day)
    if damage == "date":
        frame.loc[row, "timestamp"] += pd.Timedelta(days=random.choice([-3650, -364, 30, 364]))
    elif damage == "price":
        frame.loc[row, random.choice([*PRICES, "close"])] *= random.choice([1e-3, 0.1, 0.3, 4, 100])
    elif damage == "stretch":
        frame = frame[
            ~twelve.rows((random.choice([1, 0]) and SYMBOLS) or some, day - random.integers(3, 12), day)
        ]
    elif damage == "symbols":
        frame = frame[~frame.symbol.isin(some)]
    elif damage == "split":
        frame.loc[twelve.rows(symbol, day, -1), PRICES] /= (ratio := random.choice([0.1, 2, 3, 4, 10]))
        positions[symbol] *= ratio
    else:
        frame = pd.concat([frame, frame[row].assign(timestamp=DAYS[min(day + random.integers(2), -1)])])
    note(f"{symbol}, day {day}")
    try:
        orders = twelve.orders(frame, positions)
    except DataError:
        return
    sent, clean = orders.status == "ok", twelve.clean
    error = (orders.order * orders.price - clean.order * clean.price)[sent].abs().sum()
    assert not orders.order[~sent].any()
    # Random weights tip a seed's side on any bar that is missing, and a missing symbol changes every budget.
    # A fault that went unseen would close or turn round whole positions: an error of 1 or 2.
    assert error < 0.5 * (clean.target_units * clean.price).abs().sum()


def sessions(days):
    """Five-minute bars of New York's hours, without Presidents' Day. The clocks change on 14 March."""
    opens = pd.bdate_range("2021-01-25", periods=days).drop("2021-02-15") + pd.Timedelta("9h30min")
    local = pd.DatetimeIndex(
        np.add.outer(opens.to_numpy(), pd.timedelta_range(0, periods=78, freq="5min").to_numpy()).ravel()
    )
    return local.tz_localize("America/New_York")


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    run = tmp_path_factory.mktemp("stock")
    bars = on_calendar(sessions(55), vol=0.001)
    model = random_model(bars[:1300], {}, 1)
    assert model.last_time < pd.Timestamp("2021-02-15", tz="UTC").value
    model.save(run)
    return run, as_frame([bars])


@pytest.mark.parametrize(
    ("last", "now", "guard"),
    [
        ("03-02 12:00", "03-02 12:05", None),
        ("03-02 12:00", "03-02 12:20", None),
        ("03-02 15:55", "03-03 09:34", None),  # a night
        ("02-12 15:55", "02-16 09:34", None),  # a weekend and a holiday
        ("03-15 09:30", "03-15 09:35", None),  # the clocks have changed
        ("03-16 15:55", "03-16 23:00", None),
        ("03-02 12:00", "03-02 13:00", "old_bars"),
        ("03-02 15:55", "03-05 15:55", "old_bars"),
        ("03-05 12:00", "03-08 12:00", "old_bars"),
        ("03-02 12:00", "11-02 12:00", "old_bars"),
        ("03-02 12:00", "03-02 12:03", "unfinished_bar"),
        ("03-02 12:00", "03-02 11:00", "future_bar"),
    ],
)
def test_the_last_bar_is_held_to_the_runs_own_calendar(stock, last, now, guard):
    last, now = (pd.Timestamp(f"2021-{time}", tz="America/New_York") for time in (last, now))
    (run, frame), predictor = stock, agent.Predictor(stock[0])
    frame = frame[frame.timestamp <= last]
    predictor.warm_up(frame)
    for ask in (lambda: agent.orders(run, frame, 1e4, as_of=now), lambda: predictor.orders(1e4, as_of=now)):
        if guard is None:
            assert named(ask) == []
        else:
            with pytest.raises(DataError, match=f"^{guard}"):
                ask()


def test_without_as_of_the_clock_is_this_machines(one, way):
    with pytest.raises(DataError, match=r"^old_bars.*--as-of"):
        way(one, one.frame, as_of=None)
    assert named(lambda: agent.predict(one.run, one.frame)) == []  # a file of the past is ordinary


def test_a_bar_that_was_unfinished_when_it_was_taken_stays_so(stock):
    frame, predictor = stock[1], agent.Predictor(stock[0])
    predictor.warm_up(frame[:-1])
    with pytest.warns(UserWarning, match="^unfinished_bar"):
        predictor.update(**frame.iloc[-1], as_of=frame.timestamp.iloc[-1] + pd.Timedelta(minutes=2))
    with pytest.raises(DataError, match=r"^unfinished_bar"):
        predictor.orders(1e4, accept=["old_bars"])


@pytest.mark.parametrize(
    ("frequency", "volume", "refused"), [("D", 1, True), ("B", 1, False), ("B", 0.2, True)]
)
def test_a_days_bar_is_unfinished_by_the_clock_only_where_that_can_tell(tmp_path, frequency, volume, refused):
    days = pd.date_range("2021-01-04", periods=140, freq=frequency, tz="UTC")
    frame = stored(tmp_path, replace(on_calendar(days), volume=np.append(np.ones(139), volume)), {}, 1)
    as_of = days[-1] + pd.Timedelta(hours=22)
    assert named(lambda: agent.predict(tmp_path, frame, as_of=as_of)) == ["unfinished_bar"] * refused


def test_a_users_column_far_out_of_its_range_is_refused_and_told_of_once(run, frame):
    predictor, now = agent.Predictor(run), frame.timestamp.iloc[-1] + pd.Timedelta(minutes=5)
    predictor.warm_up(frame[:-5])
    rows = frame[-5:].assign(signal=1000.0)
    assert named(lambda: [predictor.update(**bar) for bar in rows.to_dict("records")]) == ["strange_inputs"]
    for ask in (
        predictor.orders,
        lambda *given, as_of: agent.orders(run, pd.concat([frame[:-5], rows]), *given, as_of=as_of),
    ):
        with pytest.raises(DataError, match=r"^strange_inputs.*'signal'"):
            ask(1e4, as_of=now)


def test_history_that_differs_from_the_runs(one):
    def guards(frame):
        return named(lambda: agent.predict(one.run, frame))

    for frame in (one.scaled(200, 1.01), one.scaled(slice(None), 2), one.frame.drop(230)):
        assert guards(frame) == ["revised_history"]
    assert guards(one.scaled(slice(None), 0.99)) == []  # adjusted for a later dividend


def test_weekends_holidays_clock_changes_and_a_real_jump_raise_nothing(tmp_path):
    days = pd.bdate_range("2021-01-04", periods=260, tz="America/New_York").delete([170, 171, 230])
    frame = stored(tmp_path, on_calendar(days, vol=0.03), {}, 1)
    frame.loc[200:, PRICES] *= 1.5
    predictor = agent.Predictor(tmp_path, strict=True)
    for bar in frame.to_dict("records"):
        predictor.update(**bar)
    assert named(lambda: agent.predict(tmp_path, frame)) == []


def test_a_vendors_live_row_is_refused(tmp_path):
    path, now = shared_file("traps/live_row.csv"), "2022-03-16 11:00"
    stored(tmp_path, on_calendar(pd.date_range("2022-01-01", periods=200, freq="30min")), {}, seeds=1)
    with pytest.raises(DataError, match=r"10:37:23.*unfinished"):
        agent.orders(tmp_path, path, 1e4, as_of="2022-03-16 11:10")
    options = {"settings": {"data.end": "2022-03-16 10:30"}, "accept": ["short_history", "long_gap"]}
    assert len(agent.orders(tmp_path, path, 1e4, as_of=now, **options)) == 1


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_older_model_has_its_runs_verdict_and_learns_the_calendar_from_the_bars(tmp_path, release):
    shutil.unpack_archive(ROOT / f"tests/study/stored/{release}.zip", tmp_path)
    run, bars = tmp_path / "finished", agent.load(tmp_path / "bars.csv")
    assert StoredModel.load(run).verdict.outcome == agent.open_run(run).verdict
    last, size = bars.timestamp.iloc[-1], bars.timestamp.diff().median()
    assert agent.orders(run, bars, 1e4, as_of=last + size).status[0] == "ok"
    with pytest.raises(DataError, match=r"^old_bars"):
        agent.orders(run, bars, 1e4, as_of=last + 10 * size)
