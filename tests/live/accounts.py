"""A model and its bars for each way in which an account can trade."""

from dataclasses import replace

import numpy as np

from agent.dataset.terms import InstrumentSpec
from tests.evaluation.scripted import gapped_bars
from tests.ledger.units import ragged_universe
from tests.live.markets import TERMS
from tests.live.models import APART, stored

COUNT = 260
PLAIN = {
    "isv.stop_loss_vols": 2,
    "isv.cooldown_streak": 3,
    "isv.kelly_min_trades": 10,
    "data.adjusted": "none",
}
PLAIN |= {"market.carry_long": 0.3, "account.cash_rate": 0.05}
LOTS = {"X": InstrumentSpec(lot=5, multiplier=2, fee_per_unit=0.01, fee_bps=1, funded=False)}


def eventful(bars, seed=0):
    """With bars that have no trade, dividends, a split, a spread and funding."""
    random, count = np.random.default_rng(seed), len(bars)
    split = np.where(np.arange(count) == count * 3 // 4, 2.0, 1.0)
    idle = random.random(count) < 0.15
    prices = {
        name: np.where(idle, bars.close, getattr(bars, name)) for name in ("open", "high", "low", "close")
    }
    return replace(
        bars,
        **{name: price / np.cumprod(split) for name, price in prices.items()},
        volume=bars.volume * ~idle,
        split=split,
        dividend=0.2 * (np.arange(count) % 37 == 5),
        spread=random.uniform(1e-4, 1e-3, count),
        funding=1e-5 * random.standard_normal(count) * (np.arange(count) % 8 == 0),
    )


def _one():
    return replace(gapped_bars(COUNT, 1), symbol="X")


def _several():
    """Ragged as it is, and with A halted for a month."""
    first, *others = ragged_universe(COUNT)
    return [eventful(first[(np.arange(len(first)) // 30) != 5]), *others]


KINDS = {
    "ladder": (_one, {}, None),
    "waits": (lambda: eventful(_one()), {}, None),
    "apart": (lambda: eventful(_one()), APART, None),
    "close": (lambda: eventful(_one()), {"market.fill": "close"}, LOTS),
    "next_close": (lambda: eventful(_one()), {"market.fill": "next_close", "account.min_order": 0.2}, None),
    "lots": (
        _one,
        {
            "account.max_participation": 0,
            "account.capital": 50_000,
            "market.default_lot": 1,
            "account.flat_at": "20:00",
        },
        LOTS,
    ),
    "target": (_one, {"account.target_volatility": 0.5, "account.max_leverage": 1.2}, None),
    "universe": (_several, {}, TERMS),
    "universe_apart": (_several, APART | {"account.target_volatility": 0}, TERMS),
    "universe_lots": (
        _several,
        {
            "account.capital": 1e5,
            "market.default_lot": 1,
            "account.max_leverage": 0.25,
            "market.fill": "close",
        },
        TERMS,
    ),
    "neutral": (_several, {"account.neutral": True, "market.fill": "close"}, TERMS),
}


def kind(name, folder, first_seed=0):
    """Saves that kind's model in `folder`, and returns its bars."""
    bars, settings, terms = KINDS[name]
    frame = stored(folder, bars(), PLAIN | settings, 3, first_seed, terms, ladder=True)
    return frame if "symbol" in frame else frame.assign(symbol="X")


def by_time(frame):
    """Each timestamp's rows."""
    rows = {}
    for row in frame.to_dict("records"):
        rows.setdefault(row["timestamp"], []).append(row)
    return list(rows.values())


def take(predictor, rows, several):
    """The decisions by symbol."""
    return predictor.update_many(rows) if several else {"X": predictor.update(**rows[0])}
