"""Universes whose instruments keep different hours, or come and go."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from agent import constants as c
from agent.dataset.reader.long_table import as_frame
from agent.dataset.steps import STEP
from agent.dataset.terms import InstrumentSpec
from agent.dataset.universe import Universe, bar_numbers
from agent.dataset.window import Window
from agent.errors import DataError, SettingsError
from agent.forecast.model import Forecast
from agent.portfolio.constraints import Constraints
from agent.portfolio.volatility_target import fit_scale
from agent.report.summary import summarise
from agent.study.examine import revisit, terms_for
from agent.study.source import Source, cost_warnings, load_source
from agent.study.windows import calendar_folds
from tests.evaluation.scripted import (
    HOUR,
    START,
    account,
    costing,
    data_of,
    filled_in,
    gapped_bars,
    ordered,
    random_directions,
    rescaled,
    study,
)
from tests.ledger.units import DAY


def daily(bars, symbol, later=0):
    return replace(bars, symbol=symbol, time=START + DAY * np.arange(len(bars)) + later)


def test_closes_hours_apart_make_one_bar_and_an_instruments_own_never_do():
    early, late = np.array([1, 11, 21, 31]), np.array([5, 25, 35, 38])
    assert bar_numbers(np.union1d(early, late), [early, late], 10).tolist() == [0, 0, 1, 2, 2, 3, 3, 4]


def test_one_price_under_many_stamps_is_no_more_evidence_and_no_less_risk():
    bars, directions = gapped_bars(500, 0), random_directions(500, 0)

    def copies(minutes_apart):
        instruments = [daily(bars, f"S{k:02}", k * minutes_apart * HOUR // 60) for k in range(16)]
        config = costing(0, {"train.test_start": "2021-11-01", "account.target_volatility": 0})
        return study(
            instruments, config, 1, 1, script=lambda rows, _: directions[np.array(rows) % 500]
        ).summary

    together, apart = copies(0), copies(1)
    assert abs(together["evidence"]["t_net"]) > 0.5
    assert apart["evidence"].pop("round_trips") == pytest.approx(
        together["evidence"].pop("round_trips"), rel=0.1
    )
    assert apart["evidence"] == pytest.approx(together["evidence"], abs=0.1)
    for name in ("sharpe", "sortino", "annual_volatility", "annual_return", "turnover"):
        assert apart["test"][name] == pytest.approx(together["test"][name], rel=0.1), name
    test = apart["test"]
    assert test["sharpe"] == pytest.approx(test["sharpe_per_bar"] * test["bars_per_year"] ** 0.5)


def two_a_day(seed, symbol):
    time = (START + DAY * np.arange(150)[:, None] + HOUR * np.array([14, 18])).ravel()
    return replace(gapped_bars(300, seed), symbol=symbol, time=time)[:-1]


def test_sessions_of_two_bars_are_not_left_out_for_their_nights():
    instruments = [two_a_day(k, symbol)[1:] for k, symbol in enumerate("AB")]
    source = load_source(as_frame(instruments), costing(1))
    assert source.universe.symbols == ["A", "B"] and not source.left_out


def test_neutral_training_hedges_a_bar_with_that_bar_alone():
    data, _ = data_of([two_a_day(0, symbol)[1:] for symbol in "AB"], costing(1, {"account.neutral": True}))
    assert data.market.steps[100:200, STEP.move] == pytest.approx(0, abs=1e-12)


def test_a_universe_that_narrows_before_the_test_keeps_to_its_volatility_target():
    # Validation is days 760 to 891, and fourteen of the sixteen have gone by day 885.
    instruments = [daily(gapped_bars(1500 if k < 2 else 870, k), f"S{k:02}") for k in range(16)]
    summary = study(instruments, costing(0), 1, 1, script=lambda rows, _: [c.LONG] * len(rows)).summary
    assert 0.07 < summary["test"]["annual_volatility"] < 0.13


@pytest.mark.parametrize("minutes_apart", [0, 1])
def test_copies_of_one_price_are_sized_as_one_instrument(minutes_apart):
    instruments = [daily(gapped_bars(900, 0), f"S{k}", k * minutes_apart * HOUR // 60) for k in range(9)]
    data, _ = data_of(instruments, config := costing(0))
    window = Window.of(data.dataset)
    risk = fit_scale(window, data.features, Forecast.of(np.ones(window.shape)), Constraints.of(config, True))
    assert risk.level == pytest.approx(365.25**-0.5, rel=0.04)


def test_flat_at_is_read_as_stamped_across_summer_time():
    bars = gapped_bars(700, 0)
    days = pd.date_range("2021-02-01", periods=100).repeat(7)
    stamps = (days + pd.to_timedelta(np.tile(np.arange(10, 17), 100), "h")).tz_localize("America/New_York")
    config = costing(1, {"account.flat_at": "15:00"})
    source = load_source(as_frame([bars]).assign(timestamp=stamps.astype(str)), config)
    data, _ = data_of(source.universe.instruments[0], config)
    assert data.dataset.flat.tolist() == [False, False, False, False, False, True, True] * 100
    assert any("stamps' own clock" in text for text in source.warnings)


def never_shut(bars):
    """Each open is a tick from the close before."""
    opens = np.append(bars.open[0], bars.close[:-1] * (1 + 1e-5))
    return replace(bars, open=opens, high=np.maximum(bars.high, opens), low=np.minimum(bars.low, opens))


def test_cross_features_wait_wherever_an_order_fills_at_the_deciding_close():
    a, b, new = (daily(gapped_bars(300, k), symbol) for k, symbol in enumerate("ABC"))
    config, at_close = costing(1), costing(1, {"market.fill": "close"})
    data = data_of([a, b], config)[0]
    assert not data.feature_set.lagged and data_of([a, never_shut(b)], config)[0].feature_set.lagged
    assert not revisit(data.execution, False, Universe((a, b, new)), config).lagged
    assert revisit(data.execution, False, Universe((a, b, never_shut(new))), config).lagged
    assert revisit(data.execution, False, Universe((a, b)), at_close, new_fill=True).lagged


def test_a_neutral_account_that_may_not_short_is_refused():
    universe = Universe(tuple(daily(gapped_bars(100, 0), symbol) for symbol in "AB"))
    with pytest.raises(SettingsError, match="allow_short"):
        terms_for(universe, costing(1, {"account.neutral": True}, allow_short=0), print)


def test_a_filled_in_weekend_does_not_lever_up_the_week():
    minute = np.arange(7000)
    bars = replace(gapped_bars(7000, 0, vol=0.001), time=START + minute * HOUR // 60)
    data, _ = data_of(filled_in(bars, (minute >= 3000) & (minute < 5880)), costing(1))
    assert data.features.risk[[2999, 5879, 5920, 6999]] == pytest.approx(0.001 * 1.25**0.5, rel=0.25)


def test_a_price_that_is_carried_on_after_delisting_takes_no_leverage_from_the_rest():
    dead = filled_in(gapped_bars(1500, 0), np.arange(1500) >= 300)
    config = costing(0, {"data.trust": (), "account.max_leverage": 1.5})
    held = account([daily(dead, "A"), daily(gapped_bars(1500, 1), "B")], config, np.ones((1500, 2)))
    holdings, full = held.holdings, 0.1 * 0.05 / 2 / (0.01 * 1.25**0.5)
    assert holdings.target[300:, 0].max() < 1.5 * full
    assert holdings.target[1000:, 1].mean() == pytest.approx(full, rel=0.15)


def test_a_position_written_off_in_a_halt_is_named_with_what_it_escaped():
    day = np.arange(600)
    halted = rescaled(daily(gapped_bars(600, 0, vol=1e-4), "A"), np.where(day < 450, 1, 0.5))
    instruments = [halted[(day < 430) | (day >= 450)], daily(gapped_bars(600, 1), "B")]
    config = costing(0, {"account.target_volatility": 0, "market.hold_through_halts": False})
    result = study(instruments, config, 1, 1, script=lambda rows, _: [1.0] * len(rows), run=ordered)
    notes = summarise(result)["notes"]
    (note,) = [text for text in notes if "traded again" in text]
    assert note.startswith("A ") and float(note.split("%")[0].split()[-1]) == pytest.approx(-25, abs=2)


def test_a_hole_in_the_bars_before_the_test_does_not_raise_its_size():
    bars = gapped_bars(3000, 0)
    bars.time[1700:] += 200 * DAY  # validation is bars 1,523 to 1,791
    summary = study(bars, costing(0, {"account.target_volatility": 0.1}), 1, 1).summary
    assert 0.07 < summary["test"]["annual_volatility"] < 0.13


@pytest.mark.parametrize(
    ("days", "start", "message"), [(90, None, "54 bars before"), (400, "2022-02-05", "and 3 in")]
)
def test_many_stamps_a_bar_do_not_make_up_for_too_few_bars(days, start, message):
    universe = Universe(tuple(daily(gapped_bars(days, k), f"S{k}", k * HOUR) for k in range(8)))
    with pytest.raises(DataError, match=message):
        calendar_folds(universe, costing(1, {"train.test_start": start, "train.folds": 1}))


def test_a_few_untuned_bars_are_not_judged_however_many_their_stamps():
    instruments = [daily(gapped_bars(300, k), f"S{k}", k * HOUR) for k in range(8)]
    result = study(instruments, costing(1), 1, 1, verdict_from=8 * 296)
    assert result.summary["test"]["bars"] == 0 and result.verdict.reason == "too_few_bars"


def test_buy_and_hold_borrows_nothing_when_an_instrument_lists():
    risen = rescaled(daily(gapped_bars(600, 0, vol=1e-4), "A"), np.where(np.arange(600) < 400, 1, 3))
    others = [daily(gapped_bars(600, 1, vol=1e-4), "B"), daily(gapped_bars(600, 2, vol=1e-4), "C")[400:]]
    terms = {"A": InstrumentSpec(group="x"), "B": InstrumentSpec(group="y"), "C": InstrumentSpec(group="y")}
    held = study([risen, *others], costing(0), 1, 1, terms=terms).baselines["buy_and_hold"].holdings
    assert held.target[[60, 110]] == pytest.approx(np.array([[0.75, 0.25, 0], [0.5, 0.25, 0.25]]), abs=0.01)


def test_thin_instruments_have_the_bar_size_of_a_liquid_one():
    traded = np.arange(300) % 5 % 2 == 0  # a third of the pauses are of one bar, and the rest of two
    thin = [replace(gapped_bars(300, k), symbol=symbol)[traded] for k, symbol in enumerate("AB")]
    assert Universe((*thin, replace(gapped_bars(300, 2), symbol="C"))).bar_seconds == 3600


@pytest.mark.parametrize(
    ("fee", "own", "expected"),
    [
        (0, (None, None), "costs are zero, which"),
        (0, (None, 2), "costs are zero in A, which"),
        (9, (0, 2), "costs are zero in A, which"),
        (9, (1, 2), "market.fee_bps=9 has no effect"),
        (0, (0.001, 2), "fee_bps is as low as 0.001"),
        (9, (None, 2), ""),
        (0, (1, 2), ""),
    ],
)
def test_terms_hide_neither_a_cost_of_zero_nor_a_cost_that_they_override(fee, own, expected):
    universe = Universe(tuple(daily(gapped_bars(9, 0), symbol) for symbol in "AB"))
    terms = {symbol: InstrumentSpec(group="x", fee_bps=bps) for symbol, bps in zip("AB", own, strict=True)}
    said = " ".join(cost_warnings(Source(universe, costing(fee), [], "bars"), terms))
    assert expected in said if expected else not said


def test_a_carry_in_percent_draws_a_warning():
    source = Source(Universe((daily(gapped_bars(9, 0), "A"),)), costing(1), [], "bars")
    assert "-200% a year" in cost_warnings(source, {"A": InstrumentSpec(carry_short=-2)})[0]
    assert not cost_warnings(source, {"A": InstrumentSpec(carry_short=0.4)})


@pytest.mark.parametrize(
    ("more", "terms", "noted"),
    [
        ({}, InstrumentSpec(), True),
        ({"account.cash_rate": 0.001}, InstrumentSpec(), False),
        ({}, InstrumentSpec(funded=False), False),
    ],
)
def test_a_profit_on_a_free_loan_is_noted(more, terms, noted):
    bills = daily(gapped_bars(500, 0, vol=1e-5, drift=1e-4), "BILLS")
    config = costing(0, {"account.target_volatility": 0.1, "account.max_leverage": 4, **more})
    result = study(
        bills, config, 1, 1, script=lambda rows, _: [1.0] * len(rows), run=ordered, terms={"BILLS": terms}
    )
    # Over 200 days the price gains 2% and equity 8%, so the exposure drifts from 4 to 3.78.
    assert any("long 3.9 times its equity" in text for text in summarise(result)["notes"]) == noted


def test_instruments_that_ended_before_the_test_are_not_counted_as_tested():
    instruments = [daily(gapped_bars(500 if k < 2 else 100, k), f"S{k}") for k in range(3)]
    assert "200 unseen bars of 2 instruments" in summarise(study(instruments, costing(0), 1, 1))["sentence"]
