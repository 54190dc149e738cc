"""Small universes with a planted forecast, for the optimiser to trade."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.signal import lfilter

from agent.dataset.bars import Bars
from agent.dataset.terms import InstrumentSpec
from agent.dataset.window import Window
from agent.forecast.model import Calibration, Forecast
from agent.ledger.backtest import BacktestSpec
from agent.portfolio.constraints import Constraints
from tests.evaluation.scripted import START, costing, data_of
from tests.ledger.units import DAY

IMPACT = {"market.impact": 1, "account.max_participation": 0.1}
SIZE, DECAY = 0.1, 0.05
CALIBRATION = Calibration(SIZE, 1.0, DECAY)


@cache
def planted(count=12, days=900, seed=0, ragged=False):
    """Daily bars on one factor, their `terms`, and each one's true forecast, as the column `score`.

    In a ragged one, some list late, some end early, and all but the first have halts.
    """
    random = np.random.default_rng(seed)
    scores = lfilter([(1 - (1 - DECAY) ** 2) ** 0.5], [1, DECAY - 1], random.standard_normal((count, days)))
    moves = 0.7 * random.standard_normal(days) + 0.714 * random.standard_normal((count, days))
    moves[:, 1:] += SIZE * scores[:, :-1]
    instruments, time = [], START + DAY * np.arange(days)
    for k in range(count):
        close = 50 * np.cumprod(1 + 0.01 * (1 + k % 3) * moves[k])
        open_ = np.append(50, close[:-1]) * (1 + 1e-3 * random.standard_normal(days))
        prices = open_, np.maximum(open_, close) * 1.002, np.minimum(open_, close) / 1.002, close
        bars = Bars(time, *prices, random.gamma(4, 5000 * (1 + k), days), symbol=f"S{k:02}")
        kept = np.ones(days, bool)
        if ragged and k:
            kept = np.convolve(random.random(days) < 0.01, np.ones(3), "same") == 0
            kept[: days // 3] &= k % 5 != 1
            kept[-days // 4 :] &= k % 5 != 2
        instruments.append((bars[kept], scores[k, kept]))
    terms = {bars.symbol: InstrumentSpec(group="xyz"[k // 2 % 3]) for k, (bars, _) in enumerate(instruments)}
    return instruments, terms


@cache
def _prepared(order, **market):
    instruments, terms = planted(**market)
    named = [
        (replace(bars, symbol=f"S{order * k % 100:02}"), score) for k, (bars, score) in enumerate(instruments)
    ]
    terms = {bars.symbol: own for (bars, _), own in zip(named, terms.values(), strict=True)}
    named.sort(key=lambda pair: pair[0].symbol)
    data, _ = data_of([bars for bars, _ in named], costing(5), terms)
    return data, np.concatenate([score for _, score in named])


def spec(settings=None, calibration=CALIBRATION, span=None, ends_flat=False, order=1, **market):
    """A backtest of the true forecast. order: multiplies each symbol's number, which shuffles them."""
    data, scores = _prepared(order, **market)
    window = Window.of(data.dataset, span or range(200, len(data.dataset.time)), ends_flat)
    forecast = Forecast(
        window.latest(scores, np.zeros(window.shape[1])), window.has_bar, calibration=calibration
    )
    return BacktestSpec(
        window,
        data.features,
        forecast,
        Constraints.of(costing(5, IMPACT | (settings or {})), data.universe.several),
    )


def volatility(returns):
    return returns.std() * 365.25**0.5


def ratio(returns):
    return returns.mean() * 365.25 / volatility(returns)


class Trend:
    """A model whose forecast is one of the features."""

    def forecast(self, window, features, state=None):
        before = (
            np.zeros(window.shape[1]) if state is None else np.append(state, np.zeros(9))[: window.shape[1]]
        )
        score = window.latest(features.values[:, 2].astype(float), before)
        return Forecast(score, window.has_bar, calibration=CALIBRATION), score[-1]
