"""A market has one traded price and one total return, however its adjustments are written."""

import numpy as np
import pandas as pd
import pytest

import agent
from agent.dataset.reader import read_universe
from agent.errors import DataError
from tests.dataset.reader.samples import COLUMNS, DATA, needs_data, random_bars, read, warned

PRICES = COLUMNS[:4]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the reader's, which `agent.load` passes on


class Company:
    """`earned` is the total return series. `traded` falls by a dividend every 21 bars, and splits twice."""

    def __init__(self, seed, count=400):
        rng = np.random.default_rng(seed)
        self.earned = random_bars(count, seed, step="B", decimals=8)
        share = np.where(np.arange(count) % 21 == rng.integers(5, 15), rng.uniform(0.01, 0.02, count), 0)
        self.split = np.ones(count)
        self.split[[21 * rng.integers(1, 5), 21 * rng.integers(5, count // 21)]] = rng.choice([2, 3, 0.25], 2)
        self.factor = np.cumprod(self.split * (1 + share))
        self.traded = scaled(self.earned, 1 / self.factor)
        self.dividend = share * self.traded.close.to_numpy()
        self.returns = self.earned.close.pct_change()


def scaled(frame, factor):
    return frame.assign(**{name: frame[name] * factor for name in PRICES})


def on_rows_of_their_own(c):
    events = pd.DataFrame({"dividend": c.dividend, "split": c.split}, c.traded.index)
    return pd.concat([c.traded, events[(c.dividend > 0) | (c.split != 1)]]).sort_index(kind="stable")


def twice(values, nothing):
    return np.where(np.roll(values, 1) != nothing, np.roll(values, 1), values)


WRITINGS = {
    "adjusted close": lambda c: c.traded.assign(adj_close=7 * c.earned.close),
    "unadjusted close": lambda c: c.earned.assign(**{"Unadjusted Close": c.traded.close}),
    "factor of adjusted prices": lambda c: scaled(c.earned, 0.01).assign(factor=0.01 * c.factor),
    "factor of traded prices": lambda c: c.traded.assign(adj_factor=c.factor),
    "traded prices beside a plain factor": lambda c: c.traded.assign(factor=c.factor / c.factor[-1]),
    "divisor": lambda c: c.traded.assign(CFACPR=c.factor[-1] / c.factor),
    "return": lambda c: c.traded.assign(RET=c.returns.round(6)),
    "percent": lambda c: c.traded.assign(pct_chg=(100 * c.returns).round(4)),
    "log return": lambda c: c.traded.assign(log_return=np.log1p(c.returns)),
    "return index": lambda c: c.traded.assign(total_return_index=c.earned.close),
    "previous close": lambda c: c.traded.assign(pre_close=c.traded.close / (1 + c.returns)),
    "events": lambda c: c.traded.assign(dividend=c.dividend, split=c.split),
    "events a row early": lambda c: c.traded.assign(
        dividend=np.roll(c.dividend, -1), split=np.roll(c.split, -1)
    ),
    "events a row late": lambda c: c.traded.assign(
        dividend=np.roll(c.dividend, 1), split=np.roll(c.split, 1)
    ),
    "events on two rows": lambda c: c.traded.assign(dividend=twice(c.dividend, 0), split=twice(c.split, 1)),
    "events on rows of their own": on_rows_of_their_own,
    "inverse ratio a row early": lambda c: c.traded.assign(
        Dividend=c.dividend, AdjustmentFactor=np.roll(1 / c.split, -1)
    ),
    "running split factor": lambda c: c.traded.assign(dividend=c.dividend, split_factor=np.cumprod(c.split)),
    "gains within dividends": lambda c: c.traded.assign(
        dividend=c.dividend, capital_gains=0.8 * c.dividend, split=c.split
    ),
    "everything at once": lambda c: c.traded.assign(
        dividend=c.dividend, split=c.split, adj_factor=c.factor, ret=c.returns
    ),
}


def assert_reads_as(bars, earned, traded, rtol=2e-5):
    total = bars.adjusted().close
    np.testing.assert_allclose(total / total[0], earned / earned.iloc[0], rtol=rtol)
    np.testing.assert_allclose(bars.traded_close, traded, rtol=1e-9)


@pytest.mark.parametrize("writing", WRITINGS)
@pytest.mark.parametrize("seed", range(3))
def test_a_market_reads_the_same_however_its_adjustments_are_written(writing, seed):
    company = Company(seed, 250 + 200 * seed)
    frame = WRITINGS[writing](company)
    frame = frame[np.random.default_rng(seed).permutation(frame.columns)]
    bars = read(frame).bars
    assert_reads_as(bars, company.earned.close, company.traded.close)
    if not seed:
        again = read(agent.load(frame)).bars
        assert again.fingerprint() == bars.fingerprint()
        np.testing.assert_array_equal(again.traded_close, bars.traded_close)


def test_the_price_column_may_have_any_name_and_leaves_the_fingerprint_alone():
    company = Company(0)
    bars = read(company.earned.assign(quoted=company.traded.close), price_column="quoted").bars
    assert_reads_as(bars, company.earned.close, company.traded.close)
    assert bars.fingerprint() == read(company.earned).bars.fingerprint()
    chosen = read(company.traded.assign(adj_close=company.earned.close), close_column="adj_close").bars
    assert_reads_as(chosen, company.earned.close, company.traded.close)


def test_prices_rebased_to_the_last_factor_are_traded_as_written_at_the_end():
    company = Company(1)
    cents = company.traded.round(2)
    frame = scaled(cents, company.factor / company.factor[-1]).assign(adj_factor=company.factor)
    np.testing.assert_allclose(read(frame).bars.traded_close, cents.close)


def test_fixed_point_prices():
    frame = random_bars().rename_axis("ts_event")
    whole = scaled(frame, 1e9).round().astype(np.int64)
    np.testing.assert_array_equal(read(whole).bars.close, frame.close)
    assert read(frame.round()).bars.close[0] == frame.close.round().iloc[0]


@pytest.mark.parametrize(
    "column",
    [
        lambda f: f.close.pct_change().round(4),
        lambda f: f.close.pct_change().shift(-1),
        lambda f: f.close.pct_change().clip(-0.008, 0.008),
        lambda f: f.close.pct_change() - 1e-4,
        lambda f: f.close / f.open - 1,
    ],
)
def test_a_return_that_states_no_adjustment_changes_nothing(column):
    frame = random_bars(400, step="B")
    assert read(frame.assign(ret=column(frame))).bars.split is None


@pytest.mark.parametrize("seed", range(4))
def test_the_move_over_a_missing_row_is_still_earned(seed):
    frame = random_bars(400, seed, step="B").assign(prev_close=lambda f: f.close.shift())
    assert read(frame.sample(390, random_state=seed).sort_index()).bars.split is None


def test_a_signal_named_factor_is_no_adjustment():
    frame, rng = random_bars(400, step="B"), np.random.default_rng(0)
    assert read(frame.assign(factor=rng.normal(size=400))).bars.price is None
    monthly = frame.assign(factor=rng.uniform(1, 2, 20).repeat(20))
    assert (
        read(monthly, features=("factor",)).bars.price is read(monthly, price_column="0").bars.price is None
    )
    with pytest.raises(DataError, match=r"data\.price_column"):
        read(monthly)
    others = read(frame.assign(split=rng.integers(1, 6, 400), expiry=np.arange(400) % 30)).bars
    assert others.split is others.dividend is None
    with pytest.raises(DataError, match="adj_factor"):
        read(frame.assign(adj_factor=rng.normal(size=400)))


@pytest.mark.parametrize("seed", range(3))
def test_weekly_bars_hold_their_dividends_and_splits_anywhere_within(seed):
    company = Company(seed, 1500)
    daily = company.traded.assign(dividend=company.dividend, split=company.split, earned=company.earned.close)
    how = {"open": "first", "high": "max", "low": "min", "close": "last", "earned": "last"}
    weekly = daily.resample("W-MON", label="left", closed="left").agg(
        how | {"dividend": "sum", "split": "prod"}
    )
    bars = read(weekly.drop(columns="earned")).bars
    assert_reads_as(bars, weekly.earned, weekly.close, rtol=0.005)  # reinvested at the week's close
    assert np.abs(np.log(bars.adjusted().open[1:] / bars.adjusted().close[:-1])).max() < 0.05


@pytest.mark.parametrize("hours", [slice(0, 1), slice(0, 6), slice(5, 6)])
def test_intraday_bars_pay_a_dividend_once_on_whichever_rows_of_its_day(hours):
    earned = random_bars(24 * 100, decimals=8).between_time("10:00", "15:00")
    ex = np.flatnonzero(np.arange(600) % 60 == 30)
    traded = scaled(earned, 1.01 ** -np.searchsorted(ex, np.arange(600), "right").astype(float))
    dividend = np.zeros(600)
    for row in ex:
        dividend[row : row + 6][hours] = 0.01 * traded.close.iloc[row]
    assert_reads_as(read(traded.assign(Dividends=dividend)).bars, earned.close, traded.close)


@pytest.mark.parametrize("scale", [100, 0.01])
@pytest.mark.parametrize("rows", ["one", "all"])
def test_a_dividend_in_another_unit_is_named(scale, rows):
    company = Company(2)
    paid, dividend = np.flatnonzero(company.dividend), company.dividend.copy()
    dividend[paid[3] if rows == "one" else paid] *= scale
    date = f"{company.traded.index[paid[3]]:%Y-%m-%d}" if rows == "one" else ""
    with pytest.raises(DataError, match=f"dividend .*{date}.* unit"):
        read(company.traded.assign(dividend=dividend, split=company.split))


def future(seed=0):
    """Contracts that each open 4% above the last, and the points that holding one has earned."""
    contract = np.arange(300) // 30
    own = scaled(random_bars(300, seed, step="B", decimals=8), 1.04**contract)
    rolls = np.diff(contract, prepend=0) > 0
    points = np.where(rolls, own.close - own.open, own.close.diff().fillna(0))
    return own, [f"X{k}" for k in contract], points


def back_adjusted(own, points, end):
    shift = points.cumsum() - points.sum() + end - own.close
    return own.assign(**{name: own[name] + shift for name in PRICES})


@pytest.mark.parametrize(
    ("write", "settings"),
    [
        (lambda own, names, points: own.assign(contract=names, symbol="X"), {}),
        (lambda own, names, points: own.assign(symbol=names), {}),
        (lambda own, names, points: own.assign(adj_close=back_adjusted(own, points, 1).close), {}),
        (lambda own, names, points: back_adjusted(own, points, 300).assign(unadjusted_close=own.close), {}),
        (
            lambda own, names, points: back_adjusted(own, points, 1).assign(price=own.close),
            {"price_column": "price"},
        ),
    ],
)
def test_a_future_earns_its_contracts_points_and_no_roll(write, settings):
    own, names, points = future()
    frame = write(own, names, points)
    loaded = agent.load(frame, settings={f"data.{key}": value for key, value in settings.items()})
    for bars in (read(frame, **settings).bars, read(loaded).bars):
        np.testing.assert_allclose(np.diff(bars.close) + bars.dividend[1:], points[1:], atol=1e-9)
        np.testing.assert_allclose([bars.open, bars.traded_close], [own.open, own.close])


def test_a_series_below_zero_needs_the_contracts_price():
    own, names, points = future()
    with pytest.raises(DataError, match=r"data\.price_column"):
        read(back_adjusted(own, points, -1))
    assert read(own.assign(contract=names), adjusted="all").bars.dividend is None


def test_a_minus_sign_on_the_middle_of_the_quotes():
    frame = random_bars()
    assert read(frame.close.mul(np.resize([1, 1, -1], 200)).to_frame("PRC")).bars.close.tolist() == [
        *frame.close
    ]


@needs_data
@pytest.mark.parametrize(
    ("name", "symbol", "growth", "price"),
    [
        ("adjusted_close_anchored_at_the_start.csv", "S0", None, 42.85),
        ("normalised_prices_with_factor.csv", "S0", None, 39.64),
        ("real/qlib_factor_ignored_in_orders", "SZ000651", None, 39.91),
        ("real/wiki_orders_at_adjusted_price.zip", "MSFT", None, 46.45),
        ("real/crsp_returns_column_ignored.csv.gz", "14593", 9.44, 105.26),
        ("real/a_share_previous_close_ignored.csv.gz", None, 4.96, 11.16),
    ],
)
def test_vendors_files(name, symbol, growth, price):
    bars = read(DATA / "vendors" / name, symbol=symbol).bars
    assert round(bars.traded_close[-1], 2) == price
    assert growth in (None, round(bars.adjusted().close[-1] / bars.adjusted().close[0], 2))


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        "adj_factor_column_ignored",
        "capital_gains_also_in_dividends",
        "split_dated_a_day_early",
        "weekly_bars_with_dividends",
    ],
)
def test_vendors_files_earn_what_their_twins_do(name):
    found, twin = (read_universe(DATA / "vendors" / f"{name}{end}.csv") for end in ("", ".twin"))
    assert not warned(found, "jumps")
    assert found.bars[0].adjusted().close[-1] == pytest.approx(twin.bars[0].adjusted().close[-1], rel=0.003)
