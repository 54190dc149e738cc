"""Dividends, splits, spreads and funding in columns."""

import numpy as np
import pandas as pd
import pytest

from agent.dataset.reader import read_bars, read_universe
from agent.errors import DataError
from tests.dataset.reader.samples import COLUMNS, DATA, needs_data, random_bars, read, warned

PRICES = COLUMNS[:4]
FAIR = random_bars(200, step="D", decimals=8)


def paying(share=0.02, falls=True, frame=FAIR):
    """Pays `share` of the close on every twentieth bar. Reinvested, it earns what `frame` does."""
    ex = np.arange(len(frame)) % 20 == 19
    frame = frame.copy()
    if falls:
        frame[PRICES] = frame[PRICES].mul(np.cumprod(np.where(ex, 1 / (1 + share), 1)), axis=0)
    return frame.assign(Dividends=ex * share * frame.close)


def parted(frame, falls=True, cell=4.0, other=0.0):
    frame = frame.assign(**{"Stock Splits": [other] * 90 + [cell] + [other] * (len(frame) - 91)})
    if falls:
        frame.loc[frame.index[90] :, frame.columns.intersection([*PRICES, "Dividends"])] /= 4
    return frame


@pytest.mark.parametrize("columns", [COLUMNS, ["close"]])
@pytest.mark.parametrize(("dividends", "splits", "taken"), [(1, 1, "none"), (1, 0, "splits"), (0, 0, "all")])
def test_the_prices_show_what_they_allow_for(columns, dividends, splits, taken):
    frame = parted(paying(falls=dividends), splits)[[*columns, "Dividends", "Stock Splits"]]
    reading = read(frame)
    assert reading.adjusted_for == taken and warned(reading, f"--data.adjusted={taken}: the price")
    assert not warned(reading, "jumps")
    np.testing.assert_array_equal(reading.bars.close, frame.close)
    np.testing.assert_allclose(reading.bars.adjusted().close, FAIR.close, rtol=1e-12)


@pytest.mark.parametrize(("cell", "other"), [(0.25, 1.0), ("1:4", "")])
def test_a_split_written_the_other_way_up_does_not_double_the_jump(cell, other):
    reading = read(parted(FAIR, cell=cell, other=other))
    assert warned(reading, "old units for each new one")
    np.testing.assert_allclose(reading.bars.adjusted().close, FAIR.close, rtol=1e-12)


def test_the_setting_decides():
    frame = parted(paying())
    assert warned(everything := read(frame, adjusted="all"), "4-for-1 split")
    assert everything.bars.dividend is everything.bars.split is None
    some = read(frame, adjusted="splits").bars
    assert some.split is None and some.dividend.tolist() == frame.Dividends.tolist()
    assert warned(read(parted(FAIR, falls=False), adjusted="none"), "jumps by +300%")


def test_thin_evidence_is_named_and_other_instruments_add_to_it():
    assert warned(read(paying(1e-5)), "10 dividends", "none: an assumption")
    yfinance = paying(1e-5).assign(**{"Stock Splits": 0.0})
    assert warned(read(yfinance), "no dividend", "all: an assumption", "yfinance")
    both = read_universe({"A": yfinance, "B": paying().assign(**{"Stock Splits": 0.0})})
    assert [reading.adjusted_for for reading in both.readings] == ["none", "none"]


@pytest.mark.parametrize("setting", ["auto", "none"])
def test_nothing_is_counted_twice_beside_an_adjusted_close(setting):
    reading = read(parted(paying()).assign(adj_close=FAIR.close), adjusted=setting)
    np.testing.assert_allclose(reading.bars.adjusted().close, FAIR.close, rtol=1e-12)
    assert reading.adjusted_for == "all"


def test_capital_gains_are_paid_too_and_a_row_without_prices_pays_on_the_next():
    frame = paying().assign(**{"Capital Gains": lambda f: f.Dividends / 3})
    frame["Dividends"] -= frame["Capital Gains"]
    frame.iloc[19, :4] = np.nan
    assert read(frame).bars.dividend[19] == pytest.approx(1.5 * frame.Dividends.iloc[19])


@pytest.mark.parametrize("cell", ["4:1", "4/1", "4-for-1", "4"])
def test_a_split_as_a_ratio(cell):
    assert read(parted(FAIR, cell=cell, other="")).bars.split[89:92].tolist() == [1, 4, 1]


def test_what_cannot_be_a_payment_is_not_applied():
    reading = read(FAIR.assign(Dividend=0.26))
    assert reading.bars.dividend is None and warned(reading, "a rate", "not applied")
    with pytest.raises(DataError, match=r"dividend of 293\.\d+ at 2023-03-20"):
        read(paying(3, falls=False))
    assert read(FAIR.assign(split=["train"] * 150 + ["test"] * 50)).warnings == []


@needs_data
@pytest.mark.parametrize("name", ["weekly_payer", "split_in_a_column"])
def test_the_traps_give_their_total_return(name):
    frame = pd.read_csv(path := DATA / "traps" / f"{name}.csv")
    reading = read(path)
    units = frame["Stock Splits"].replace(0, 1) if "Stock Splits" in frame else 1
    growth = (frame.close * units + frame.get("Dividends", 0)) / frame.close.shift()
    assert reading.bars.adjusted().close[-1] == pytest.approx(frame.close[0] * growth.prod(), rel=1e-9)
    assert len(reading.warnings) == 1 and warned(reading, "none: the price")


def test_bid_and_ask_give_a_spread_unless_told_not_to(save):
    path = save(["time,bid,ask", "2024-01-15,99,101", "2024-01-16,100.5,99.5"])
    assert read_bars(path).bars.spread.tolist() == [0.02, 0]
    plain = read_bars(path, spread_column=None)
    assert plain.bars.spread is None and plain.bars.close[0] == 100 and warned(plain, "not charged")
    traded = read_bars(save(["time,close,bid,ask", "2024-01-15,101,99,101"])).bars
    assert (traded.close[0], traded.spread[0]) == (101, 0.02)


@pytest.mark.parametrize(
    ("name", "cell"),
    [("gap", "0.0025"), ("gap_bps", "20"), ("gap %", "0.2"), ("gap", "0.2%"), ("<SPREAD>", "250")],
)
def test_a_spread_in_its_units(save, name, cell):
    path = save([f"date,close,{name}", f"2024-01-15,1.25000,{cell}", "2024-01-16,1.25001,"])
    np.testing.assert_allclose(read_bars(path, spread_column=name).bars.spread, [0.002, 0.002])


def test_funding_counts_on_its_own_row(save):
    path = save(["date,close,rate", "2024-01-15,10,0.0001", "2024-01-16,11,", "2024-01-17,12,-0.02%"])
    assert read_bars(path, funding_column="rate").bars.funding.tolist() == [1e-4, 0, -2e-4]
    assert warned(read_bars(random_bars().assign(rate=0.01), funding_column="rate"), "Funding comes to")


@pytest.mark.parametrize(
    ("setting", "cell"), [("spread_column", "12"), ("spread_column", "-0.01"), ("funding_column", "0.75")]
)
def test_a_cost_in_other_units_is_refused(save, setting, cell):
    path = save(["date,close,cost", f"2024-01-15,1.25,{cell}"])
    with pytest.raises(DataError, match=f"line 2: .* cannot be .*--market.{setting}"):
        read_bars(path, **{setting: "cost"})
    with pytest.raises(DataError, match=f"no column 'other' .--market.{setting}"):
        read_bars(path, **{setting: "other"})
