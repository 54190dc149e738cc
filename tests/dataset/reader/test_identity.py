"""Whose each row is, when it was listed, and which period it belongs to."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from agent.dataset.reader import ReadOptions, read_bars, read_universe
from agent.errors import DataError
from tests.dataset.reader.samples import COLUMNS, DATA, assert_same, needs_data, random_bars, read, warned

DAILY = [random_bars(120, seed, step="B") for seed in range(4)]


def by_symbol(source, **settings):
    return {bars.symbol: bars for bars in read_universe(source, ReadOptions(**settings)).bars}


def companies():
    """11 changes its ticker. 22 delists, and its ticker goes to 33."""
    return pd.concat(
        [
            DAILY[0].assign(PERMNO=11, TICKER=["OLD"] * 60 + ["NEW"] * 60),
            DAILY[1][:50].assign(PERMNO=22, TICKER="REU"),
            DAILY[2][55:].assign(PERMNO=33, TICKER="REU"),
        ]
    )


@pytest.mark.parametrize("name", ["PERMNO", "figi", "ISIN"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_lasting_identifier_outranks_a_ticker(name, step):
    frame = companies().rename(columns={"PERMNO": name}).iloc[:, ::step]
    assert {symbol: len(bars) for symbol, bars in by_symbol(frame).items()} == {"11": 120, "22": 50, "33": 65}
    assert list(by_symbol(frame, symbol_column="TICKER")) == ["NEW", "OLD", "REU"]
    assert_same(read(frame, symbol="22").bars, DAILY[1][:50])


def test_a_ticker_chooses_the_company_that_last_had_it():
    assert_same(read(companies(), symbol="REU").bars, DAILY[2][55:])
    assert_same(read(companies(), symbol="NEW").bars, DAILY[0])
    assert list(by_symbol(companies().query("TICKER == 'REU'"))) == ["22", "33"]  # and no contracts


def test_tickers_stand_where_the_identifier_agrees_or_does_not_last():
    a, b = DAILY[0].assign(ticker="A"), DAILY[1].assign(ticker="B", permno=2, isin="IN2")
    assert list(by_symbol(pd.concat([a.assign(permno=1, isin=["IN0"] * 60 + ["IN1"] * 60), b]))) == ["A", "B"]


@pytest.mark.parametrize("root", ["symbol", "product"])
def test_the_order_of_columns_decides_nothing(root):
    parts = [
        DAILY[k].assign(
            **{root: f"F{k}", "contract": [f"F{k}M{m}" for m in np.arange(120) // 30], "name": "Fut"}
        )
        for k in range(3)
    ]
    found = [
        {
            symbol: bars.fingerprint()
            for symbol, bars in by_symbol(pd.concat(parts)[[*order, *COLUMNS]]).items()
        }
        for order in permutations([root, "contract", "name"])
    ]
    assert list(found[0]) == ["F0", "F1", "F2"] and all(each == found[0] for each in found)


def test_a_chain_of_contracts_is_read_contract_by_contract():
    chain = pd.concat([DAILY[k].assign(symbol="CL", contract=f"CL{k}") for k in range(3)])
    assert list(by_symbol(chain)) == ["CL0", "CL1", "CL2"]


@pytest.mark.parametrize(("name", "found"), [("SecuritiesCode", True), ("firm_id", True), ("who", False)])
def test_numbers_as_symbols(name, found):
    frame = pd.concat([DAILY[k].assign(**{name: 1301 + k}) for k in range(3)])
    if not found:
        with pytest.raises(DataError, match=r"data\.symbol_column"):
            by_symbol(frame)
    assert list(by_symbol(frame, symbol_column=None if found else name)) == ["1301", "1302", "1303"]


def blocks(header, columns, count):
    """Instruments with holidays of their own, side by side, as a terminal exports them."""
    own = {f"T{k}": DAILY[k % 4].sample(110 - k, random_state=k).sort_index() for k in range(count)}
    parts = [frame.reset_index().assign(gap=None).astype({"date": str})[columns] for frame in own.values()]
    lines = pd.concat(parts, axis=1).to_csv(index=False, header=False).splitlines()
    return own, [",".join(row.format(s=symbol) for symbol in own) for row in header] + lines


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (["Date,{s}"], ["date", "close"]),
        (["{s},Date"], ["close", "date"]),
        ([",{s},"], ["date", "close", "gap"]),
        (["{s}_date,{s}_open,{s}_close"], ["date", "open", "close"]),
        (["{s},,", "Date,PX_LAST,"], ["date", "close", "gap"]),
        (["{s},,", "Date,PX_OPEN,PX_LAST"], ["date", "open", "close"]),
    ],
)
def test_each_block_of_columns_has_its_own_dates(save, header, columns):
    own, lines = blocks(header, columns, 14 if header == ["Date,{s}"] else 3)
    path = save(lines)
    found = by_symbol(path) | {"T1": read(path, symbol="T1").bars}
    assert found.keys() == own.keys()
    for symbol, frame in own.items():
        assert (found[symbol].time == frame.index.asi8).all() and (found[symbol].close == frame.close).all()


def test_a_feature_of_another_block_is_refused(save):
    with pytest.raises(DataError, match="other dates"):
        read(save(blocks(["Date,{s}"], ["date", "close"], 3)[1]), close_column="T1", features=("T2",))


def test_each_file_has_its_own_points(tmp_path):
    for symbol, price, decimals in (("EURUSD", 1.1, 5), ("USDJPY", 150, 3)):
        frame = random_bars(60, price=price, decimals=decimals).assign(**{"<SPREAD>": 10})
        frame.to_csv(tmp_path / f"{symbol}.csv")
    spreads = [bars.spread * bars.close for bars in read_universe(tmp_path, None, "<SPREAD>").bars]
    np.testing.assert_allclose(spreads, np.array([[1e-4], [1e-2]]).repeat(60, 1))


@pytest.mark.parametrize(
    ("scale", "silent", "apart"), [(12, 30, True), (0.01, 30, False), (3, 30, False), (12, 1, False)]
)
def test_a_ticker_that_comes_back_far_higher_is_another_instrument(scale, silent, apart):
    back = pd.concat([DAILY[0][:40], DAILY[0][40 + silent :] * scale])
    lengths = [len(bars) for bars in by_symbol({"A": back, "B": DAILY[1]}).values()]
    assert lengths == ([80 - silent, 40, 120] if apart else [120 - silent, 120])
    assert len(read(back).bars) == lengths[0]


def test_a_reverse_split_in_a_halt_makes_no_new_instrument():
    back = pd.concat([DAILY[0][:40], DAILY[0][70:] * 10]).assign(split=[1] * 40 + [0.1] + [1] * 49)
    assert len(read(back).bars) == 90


@pytest.mark.parametrize("columns", [COLUMNS, ["close"]])
def test_flat_rows_to_the_end_are_a_delisting(columns):
    def flat(rows):
        frame = DAILY[0].copy()
        frame.iloc[rows] = [frame.close.iloc[rows.start - 1]] * 4 + [0]
        return frame[columns]

    cases = {
        "A": flat(slice(70, 120)),
        "B": flat(slice(70, 110)),
        "C": flat(slice(117, 120)),
        "D": flat(slice(1, 120)),
    }
    assert [len(bars) for bars in by_symbol(cases).values()] == [70, 120, 120, 120]


@pytest.mark.parametrize("written", ["local", "UTC"])
def test_daily_bars_at_local_midnight_are_one_period(written):
    zones = ("Europe/Berlin", "America/New_York", "Asia/Tokyo", "Europe/London")
    frames = {zone: DAILY[k].tz_localize(zone) for k, zone in enumerate(zones)}
    found = by_symbol({zone: f if written == "local" else f.tz_convert("UTC") for zone, f in frames.items()})
    assert all((bars.time == DAILY[0].index.asi8).all() for bars in found.values())


def test_closes_at_their_own_hours_and_one_zones_midnights_keep_their_timestamps():
    closes = {f"H{hours}": DAILY[0].shift(hours, "h").tz_localize("UTC") for hours in (6, 16, 21)}
    for frames in (closes, {f"B{k}": DAILY[k].tz_localize("Europe/Berlin") for k in range(2)}):
        assert all(
            (bars.time == frames[symbol].index.asi8).all() for symbol, bars in by_symbol(frames).items()
        )


@pytest.mark.parametrize("days", [-4, -2, 2, -5])
def test_weekly_bars_on_different_weekdays_are_one_period(days):
    """A Sunday may end its week or begin it: here the returns show which."""
    fridays = random_bars(150, step="W-FRI")
    first, second = by_symbol({"A": fridays, "B": (2 * fridays).shift(days, "D")}).values()
    assert (first.time == second.time).all() and (
        first.time == fridays.shift(max(days, 0), "D").index.asi8
    ).all()


def test_monthly_bars_on_the_first_and_the_last_day_are_one_period():
    first, last = by_symbol({"A": random_bars(30, step="MS"), "B": random_bars(30, 1, step="ME")}).values()
    assert (first.time == last.time).all() and first.timestamps()[0].startswith("2023-03-31")


def test_returns_are_refused_as_returns():
    returns = pd.DataFrame({f"Fund{k}": frame.close.pct_change() for k, frame in enumerate(DAILY)})
    for frame in (returns, 100 * returns[["Fund0"]], DAILY[0][[]].assign(ticker="A", ret=returns.Fund0)):
        with pytest.raises(DataError, match="returns, not prices"):
            read_universe(frame)


@pytest.mark.parametrize("first", [0, 3])
def test_funding_that_was_filled_forward_is_charged_once(first):
    rates = np.maximum(np.random.default_rng(0).normal(1e-4, 1e-4, 30), 1e-4)  # often the same twice running
    frame = random_bars(240).assign(rate=rates.repeat(8))[first:]
    expected = np.where(frame.index.hour % 8 == 0, frame.rate, 0)
    np.testing.assert_array_equal(read_bars(frame, funding_column="rate").bars.funding, expected)
    each_bar = random_bars(30, step="8h").assign(rate=rates)
    np.testing.assert_array_equal(read_bars(each_bar, funding_column="rate").bars.funding, rates)


def test_one_huge_funding_rate_is_real():
    frame = random_bars(50, step="D").assign(rate=np.append(np.linspace(1e-4, 3e-4, 49), -0.154))
    assert read_bars(frame, funding_column="rate").bars.funding[-1] == -0.154


@needs_data
@pytest.mark.parametrize(
    ("name", "funding"),
    [
        ("blocks_with_their_own_dates", None),
        ("contract_column_before_symbol", None),
        ("delisted_but_flat_rows_go_on", None),
        ("daily_bars_at_local_midnight", None),
        ("ticker_reused", None),
        ("funding_forward_filled", "funding_rate"),
    ],
)
def test_vendors_files_read_as_their_twins(name, funding):
    paths = sorted((DATA / "vendors").glob(f"{name}.*"))
    found, twin = (
        {bars.fingerprint() for bars in read_universe(p, funding_column=funding).bars} for p in paths
    )
    assert found == twin


@needs_data
@pytest.mark.parametrize(
    ("name", "count"),
    [("crsp_full_layout.csv", 4), ("jpx_layout.csv", 3), ("real/csmar_symbol_column_not_found.csv.gz", 5)],
)
def test_vendors_layouts(name, count):
    reading = read_universe(DATA / "vendors" / name)
    assert len(reading.bars) == count and not reading.left_out and not warned(reading, "jumps")
    assert all(bars.has_open for bars in reading.bars)


@needs_data
def test_vendors_units():
    folder = read_universe(DATA / "vendors" / "metatrader_folder", None, "<SPREAD>")
    assert [round(1e4 * bars.spread[0], 1) for bars in folder.bars] == [0.9, 1.0, 1.5]
    assert not read_universe(DATA / "universes" / "perps_funding_1d.parquet").left_out
    with pytest.raises(DataError, match="returns, not prices"):
        read(DATA / "vendors" / "real" / "french_returns_refused.csv")
