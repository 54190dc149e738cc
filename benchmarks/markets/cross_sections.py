"""Markets of hundreds of stocks, with sectors, heavy tails, a daily price limit and an index that changes.

Tables are [instruments, bars]. Each signal at a close is made of that bar and earlier ones, has a variance of
about 1, and tilts the next day's return.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.synthetic import ar1, generator, weekdays
from benchmarks.markets.noise import clustered_noise, require_known, student

SECTORS = 10
MARKET_SHARE, SECTOR_SHARE, OWN_SHARE = 0.25, 0.15, 0.6  # of a typical stock's variance
OWN_DEGREES = 3.5  # of its own Student-t noise
VOLATILITY, WIDEST_SCALE = 0.02, 1.5  # a typical stock's, a day; each is within this factor of it
STRENGTH = 0.035  # the drift's standard deviation, over the stock's
GAP_SHARE = 0.1  # of a day's variance and drift
LIMIT, COST_BPS = 0.1, 5.0
MEMBER_SHARE, REVIEW_BARS = 0.6, 126  # the index takes the largest stocks, twice a year
LATE, DELISTED = 0.2, 0.1  # shares of the stocks
HALTS, HALT_BARS = 0.001, 5  # the chance that a halt begins on a day, and its length


class Shocks(NamedTuple):
    """What the signals are made of: each stock's own returns, its sector's, and its log volume."""

    own: Floats
    sector: Floats
    log_volume: Floats


def _recent(shocks: Floats, persistence: float) -> Floats:
    """An exponential sum up to each bar, with the variance of independent shocks."""
    return lfilter([np.sqrt(1 - persistence**2)], [1.0, -persistence], shocks)


def _unusual_volume(shocks: Shocks) -> Floats:
    """The last week's log volume over the last quarter's."""
    volume = shocks.log_volume - shocks.log_volume[:, :1]
    week, quarter = (lfilter([1 / span], [1.0, 1 / span - 1], volume) for span in (5, 60))
    return (week - quarter) / 0.32  # its standard deviation, by simulation


_SIGNALS: dict[str, Callable[[Shocks], Floats]] = {
    "reversal": lambda shocks: -_recent(shocks.own, 0.85),
    "sector_momentum": lambda shocks: _recent(shocks.sector, 0.97),
    "volume": _unusual_volume,
    # A move on heavy volume carries on, and one on light volume turns back. The two cancel in a linear fit.
    "interaction": lambda shocks: _recent(shocks.own, 0.85) * np.tanh(3 * _unusual_volume(shocks)) * 1.15,
}
_SIGNALS["mixed"] = lambda shocks: sum(_SIGNALS[name](shocks) for name in CROSS_SECTIONS[:4]) / 2
_SIGNALS["none"] = lambda shocks: np.zeros_like(shocks.own)
CROSS_SECTIONS = tuple(_SIGNALS)


@dataclass(frozen=True, eq=False)
class CrossSection:
    """bars: a long table, whose `member` and `forecast` are not for the agent's eyes.

    Its `forecast` is the true one: at each close, the next day's expected return, before the limit holds any
    of it back. members: `symbol`, `start` and `end`. terms: `symbol` and `group`.
    """

    bars: pd.DataFrame
    members: pd.DataFrame
    terms: pd.DataFrame

    def write(self, folder: Path) -> tuple[Path, dict[str, Any]]:
        """The file of bars, and the settings that go with it, as a user would have them."""
        self.bars.drop(columns=["member", "forecast"]).to_parquet(folder / "bars.parquet")
        self.members.to_csv(folder / "members.csv", index=False)
        self.terms.to_csv(folder / "terms.csv", index=False)
        settings = {"data.members": str(folder / "members.csv"), "market.terms": str(folder / "terms.csv")}
        return folder / "bars.parquet", settings | {"market.fee_bps": COST_BPS, "market.slippage_bps": 0}

    def rank_ic(self, forecast: pd.Series) -> float:
        """Its mean daily rank correlation, among members, with the next return. It has a row for each bar."""
        later = self.bars.groupby("symbol")["close"].shift(-1) / self.bars["close"]
        pairs = pd.DataFrame({"forecast": forecast, "later": later})[self.bars["member"]].dropna()
        days = self.bars["timestamp"][pairs.index]
        ranks = pairs.groupby(days).rank()
        scores = (ranks - ranks.groupby(days).transform("mean")) / ranks.groupby(days).transform(
            "std", ddof=0
        )
        return float((scores["forecast"] * scores["later"]).groupby(days).mean().mean())


def planted_cross_section(name: str, instruments: int = 300, bars: int = 2000, seed: int = 0) -> CrossSection:
    """One of `CROSS_SECTIONS`."""
    require_known(name, CROSS_SECTIONS)
    rng, shape = generator(f"{name} cross-section", seed), (instruments, bars)
    sectors = np.arange(instruments) % SECTORS
    market = np.prod(clustered_noise(rng, bars, 40, spread=0.35), axis=0)
    own = student(rng, shape, OWN_DEGREES)
    size, beta = rng.standard_normal((instruments, 1)), rng.uniform(0.6, 1.4, (instruments, 1))
    activity = 0.4 * ar1(rng.standard_normal(shape), 0.9) + 0.2 * rng.standard_normal(shape)
    log_volume = 13 + size + activity + 0.25 * np.abs(own).clip(0, 4) + 0.1 * np.abs(market)
    shocks = Shocks(own, student(rng, (SECTORS, bars), 5)[sectors], log_volume)

    volatility = VOLATILITY * WIDEST_SCALE ** rng.uniform(-1, 1, (instruments, 1))
    forecast = volatility * STRENGTH * _SIGNALS[name](shocks)
    noise = MARKET_SHARE**0.5 * beta * market + SECTOR_SHARE**0.5 * shocks.sector + OWN_SHARE**0.5 * own
    returns = np.pad(forecast[:, :-1], ((0, 0), (1, 0))) + (volatility * noise).clip(-0.6, 0.6)
    prices = _limited_prices(returns, volatility, rng)
    listed = _listed(shape, rng)
    member = _members(size + np.log(prices["close"]), listed)

    halted = lfilter(np.ones(HALT_BARS), [1.0], rng.random(shape) < HALTS) > 0.5
    which, when = np.nonzero(listed & ~halted)
    symbols, time = np.array([f"S{k:03d}" for k in range(instruments)]), pd.to_datetime(weekdays(bars))
    columns = prices | {"volume": np.exp(log_volume).round(), "member": member, "forecast": forecast}
    rows = {column: table[which, when] for column, table in columns.items()}
    joins, leaves = _spells(member)
    return CrossSection(
        pd.DataFrame({"timestamp": time[when], "symbol": symbols[which], **rows}),
        pd.DataFrame({"symbol": symbols[joins[0]], "start": time[joins[1]], "end": time[leaves[1]]}),
        pd.DataFrame({"symbol": symbols, "group": [f"sector {k}" for k in sectors]}),
    )


def _limited_prices(returns: Floats, volatility: Floats, rng: Generator) -> dict[str, Floats]:
    """The price follows the value as far as the limit lets it, and makes up the rest at the next open."""
    value = 50 * np.cumprod(1 + returns, axis=1)
    bridge = np.sqrt(GAP_SHARE * (1 - GAP_SHARE)) * volatility * rng.standard_normal(returns.shape)
    opening = value / (1 + returns) * (1 + GAP_SHARE * returns + bridge)
    body = np.abs(np.log(value / opening))
    wicks = (np.sqrt(body**2 + 2 * volatility**2 * rng.standard_exponential((2, *body.shape))) - body) / 2
    high, low = np.maximum(opening, value) * np.exp(wicks[0]), np.minimum(opening, value) * np.exp(-wicks[1])
    prices, last = np.array([opening, high, low, value]), np.full(len(value), 50.0)
    for day in np.moveaxis(prices, 2, 0):
        last = day.clip(last * (1 - LIMIT), last * (1 + LIMIT), out=day)[-1]
    return dict(zip(("open", "high", "low", "close"), prices, strict=True))


def _listed(shape: tuple[int, int], rng: Generator) -> Mask:
    count, share = shape[0], np.arange(shape[1]) / shape[1]
    first = np.where(rng.random(count) < LATE, rng.uniform(0.05, 0.6, count), 0)
    last = np.where(rng.random(count) < DELISTED, rng.uniform(0.65, 0.95, count), 1)
    return (first[:, None] <= share) & (share < last[:, None])


def _members(log_value: Floats, listed: Mask) -> Mask:
    """The largest that were listed at the close before each review, until the next review or a delisting."""
    reviews = np.maximum(np.arange(listed.shape[1]) // REVIEW_BARS * REVIEW_BARS - 1, 0)
    place = np.where(listed, -log_value, np.inf).argsort(0).argsort(0)
    return (listed & (place < MEMBER_SHARE * len(listed)))[:, reviews] & listed


def _spells(member: Mask) -> tuple[tuple[Ints, ...], tuple[Ints, ...]]:
    """The instrument and the bar at which each spell of membership begins, and at which it ends."""
    padded = np.pad(member, ((0, 0), (1, 1)))
    return np.nonzero(member & ~padded[:, :-2]), np.nonzero(member & ~padded[:, 2:])
