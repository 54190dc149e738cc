"""Fair games with one flaw each, as people's files have them. Whatever profit they show cannot be had."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from agent.dataset.bars import NS_PER_SECOND, PRICES, Bars, Floats, Mask
from agent.errors import SettingsError
from benchmarks.markets.noise import student

BAR_SIZES = {"1h": (3600, 0.003, 24), "1d": (86_400, 0.01, 7)}  # seconds, volatility, bars in a day or a week
STRENGTHS = (0, 1, 2)
TICKS = 12  # steps of the path within a bar, of which the first is its gap
MONDAY = np.datetime64("2012-01-02", "ns").astype(np.int64)


@dataclass(frozen=True, eq=False)
class _Game:
    """path: [bars, TICKS], a martingale."""

    path: Floats
    bar_size: str
    strength: int
    rng: Generator

    def pick(self, *choices: Any) -> Any:
        return choices[self.strength]

    @property
    def volatility(self) -> float:
        return BAR_SIZES[self.bar_size][1]

    @property
    def cycle(self) -> int:
        return BAR_SIZES[self.bar_size][2]

    @property
    def rows(self) -> Any:
        return np.arange(len(self.path))

    @property
    def closed(self) -> Mask:
        """The last bars of each day or week, but for the file's last."""
        return (self.rows % self.cycle >= self.cycle - self.pick(1, 2, 3)) & (self.rows < len(self.path) - 1)

    def chance(self, *shares: float) -> Mask:
        return (self.rng.random(len(self.path)) < self.pick(*shares)) & (self.rows > 0)

    def bars(self, path: Floats | None = None) -> Bars:
        path = self.path if path is None else path
        time = MONDAY + BAR_SIZES[self.bar_size][0] * NS_PER_SECOND * self.rows
        volume = np.ceil(1000 * self.rng.lognormal(0, 0.3, len(path)))
        return Bars(time, path[:, 0].copy(), path.max(1), path.min(1), path[:, -1].copy(), volume)


def flawed(kind: str, bars: int, seed: int, strength: int = 1, bar_size: str = "1d") -> Bars:
    """One of `FLAWS`. On odd seeds the prices are rounded to cents."""
    if kind not in FLAWS:
        raise SettingsError(f"Unknown flaw {kind!r}. Choose from {', '.join(FLAWS)}.")
    rng = np.random.default_rng([zlib.crc32(f"{kind} {bar_size}".encode()), strength, seed])
    steps = BAR_SIZES[bar_size][1] / TICKS**0.5 * student(rng, bars * TICKS, 5)
    made = FLAWS[kind](_Game(100 * np.cumprod(1 + steps).reshape(bars, TICKS), bar_size, strength, rng))
    return _mapped(made, lambda price: np.maximum(price.round(2), 0.01)) if seed % 2 else made


def _mapped(bars: Bars, change: Callable[[Floats], Floats]) -> Bars:
    prices: dict[str, Any] = {name: change(getattr(bars, name)) for name in PRICES}
    return replace(bars, **prices)


def _copied_opens(bars: Bars, close: Floats) -> Bars:
    opening = np.concatenate((close[:1], close[:-1]))
    return replace(
        bars, open=opening, high=np.maximum(opening, close), low=np.minimum(opening, close), close=close
    )


def _closes(bars: Bars, close: Floats) -> Bars:
    return replace(_copied_opens(bars, close), has_open=False, volume=np.zeros(len(bars)))


def _latest(real: Mask) -> Any:
    """For each row, the last real one up to it."""
    return np.maximum.accumulate(np.arange(len(real)) * real)


def _coming(real: Mask) -> Any:
    return (len(real) - 1 - _latest(real[::-1]))[::-1]


def _ema(values: Floats, alpha: float) -> Floats:
    return values[0] + lfilter([alpha], [1, alpha - 1], values - values[0])


def _sides(game: _Game, shape: Any) -> Floats:
    return 1 + game.pick(0.4, 0.7, 1.5) * game.volatility * game.rng.choice((-1, 1), shape)


def _closes_only(game: _Game) -> Bars:
    return _closes(game.bars(), game.path[:, -1])


def _close_four_times(game: _Game) -> Bars:
    close = game.path[:, -1] * _sides(game, len(game.path))
    return _mapped(game.bars(), lambda _: close)


def _bounce(game: _Game) -> Bars:
    return _copied_opens(game.bars(), game.path[:, -1] * _sides(game, len(game.path)))


def _stale(game: _Game) -> Bars:
    """An index of which a share has not traded since the bar before."""
    share = game.pick(0.15, 0.3, 0.5)
    return _copied_opens(game.bars(), lfilter([1 - share, share], [1], game.path[:, -1] - 100) + 100)


def _averaged(game: _Game) -> Bars:
    return _closes(game.bars(), game.path[:, -game.pick(8, 10, 12) :].mean(1))


def _idle(game: _Game, idle: Mask, path: Floats) -> Bars:
    bars = game.bars(np.where(idle[:, None], path[_latest(~idle), -1:], path))
    return replace(bars, volume=bars.volume * ~idle)


def _thin(game: _Game) -> Bars:
    return _idle(game, game.chance(0.2, 0.5, 0.8), game.path * _sides(game, game.path.shape))


def _halts(game: _Game) -> Bars:
    halted = np.convolve(game.chance(0.01, 0.02, 0.04), np.ones(8))[: len(game.path)] > 0
    return replace(_idle(game, halted, game.path), volume=np.zeros(len(halted)))


def _copies(game: _Game, source: Any) -> Bars:
    bars = game.bars()
    return replace(_mapped(bars, lambda price: price[source]), volume=bars.volume[source])


def _interpolated(game: _Game) -> Bars:
    real = np.flatnonzero(~game.closed)
    return _mapped(game.bars(), lambda price: np.interp(game.rows, real, price[real]))


def _limit_lock(game: _Game) -> Bars:
    limit, path, last = game.pick(2.2, 1.6, 1.1) * game.volatility, game.path.copy(), 100.0
    for row in path:
        row[:] = np.clip(row, last * (1 - limit), last * (1 + limit))
        last = row[-1]
    bars = game.bars(path)
    return _copied_opens(bars, bars.close) if game.rng.random() < 0.5 else bars


def _wide_spread(game: _Game, ticks: slice = slice(0, 1)) -> Bars:
    """The bid dips as each day begins. Summer time moves that hour."""
    summer = game.rows // 1000 % 2
    wide = (game.rows + summer) % 24 == 0 if game.bar_size == "1h" else game.rows >= 0
    path = game.path.copy()
    path[wide, ticks] *= 1 - game.pick(0.7, 1.5, 3) * game.volatility * game.rng.exponential(
        size=(wide.sum(), 1)
    )
    return game.bars(path)


def _heikin_ashi(game: _Game) -> Bars:
    """The stronger ones are the smoothed variant, drawn over averages of the prices."""
    bars = _mapped(game.bars(), lambda price: _ema(price, game.pick(1.0, 0.6, 0.3)))
    close = (bars.open + bars.high + bars.low + bars.close) / 4
    opening = _ema(np.concatenate((bars.open[:1], close[:-1])), 0.5)
    high, low = np.maximum(bars.high, opening), np.minimum(bars.low, opening)
    return replace(bars, open=opening, high=high, low=low, close=close)


def _renko(game: _Game) -> Bars:
    size, top, bottom, bricks = np.log1p(game.pick(0.8, 0.6, 0.4) * game.volatility), 0, 0, []
    for level in (np.log(game.path[:, -1] / 100) / size).tolist():
        while level >= top + 1 or level <= bottom - 1:
            bricks.append((top, top + 1) if level > top else (bottom, bottom - 1))
            top, bottom = max(bricks[-1]), min(bricks[-1])
    prices = 100 * np.exp(size * np.array(bricks[: len(game.path)]))
    return replace(game, path=prices).bars()


def _smoothed(game: _Game) -> Bars:
    return _mapped(game.bars(), lambda price: _ema(price, game.pick(0.75, 0.4, 0.1)))


def _other_listing(game: _Game) -> Bars:
    foreign = np.convolve(game.chance(0.003, 0.01, 0.03), np.ones(3))[: len(game.path)] > 0
    return game.bars(game.path * np.where(foreign, game.pick(1.6, 0.8, 1.1), 1.0)[:, None])


def _units(game: _Game) -> Bars:
    path = game.path.copy()
    path.ravel()[int(game.rng.uniform(0.7, 0.95) * len(path)) * TICKS + TICKS // 2 :] *= game.pick(
        10, 100, 1000
    )
    return game.bars(path)


def _wild_wicks(game: _Game) -> Bars:
    path = game.path.copy()
    wild = game.chance(0.002, 0.005, 0.02)
    path[wild, TICKS // 2] *= game.rng.choice((0.01, 0.1, 10), wild.sum())
    return game.bars(path)


def _next_return(game: _Game) -> Bars:
    coming = np.diff(np.log(game.path[:, -1]), append=np.log(game.path[-1, -1])) / game.volatility
    noise = game.pick(3, 1.5, 0.3) * game.rng.standard_normal(len(coming))
    return replace(game.bars(), extra={"column": coming + noise})


def _merged_early(game: _Game, figure: Callable[[Floats], Floats]) -> Bars:
    """`figure` turns each slower bar's path into the value that all of its bars are given."""
    size = game.pick(4, game.cycle, 2 * game.cycle)
    slower = np.pad(game.path, ((0, -len(game.path) % size), (0, 0)), "edge").reshape(-1, size * TICKS)
    return replace(game.bars(), extra={"column": figure(slower)[game.rows // size]})


def _partly_heikin_ashi(game: _Game) -> Bars:
    drawn, plain = _heikin_ashi(replace(game, strength=0)), game.bars()
    late = game.rows > game.pick(0.8, 0.6, 0.3) * len(plain)
    prices: dict[str, Any] = {
        name: np.where(late, getattr(drawn, name), getattr(plain, name)) for name in PRICES
    }
    return replace(plain, **prices)


def _lasting_bounce(game: _Game) -> Bars:
    """Buyers and sellers come in runs, so the close stays on one side of the spread for some bars."""
    side = np.cumprod(np.where(game.chance(0.45, 0.35, 0.28), -1, 1))
    return _copied_opens(game.bars(), game.path[:, -1] * (1 + 1.5 * game.volatility * side))


def _coming_close(game: _Game) -> Bars:
    """Missing bars take the next close for all four prices."""
    missing = game.chance(0.03, 0.1, 0.3) & (game.rows < len(game.path) - 1)
    return game.bars(np.where(missing[:, None], game.path[_coming(~missing), -1:], game.path))


def _moving_average(game: _Game) -> Bars:
    span = game.pick(2, 3, 10)
    return _closes(game.bars(), lfilter(np.ones(span) / span, [1], game.path[:, -1] - 100) + 100)


def _near_listing(game: _Game) -> Bars:
    """Stretches of rows come from a listing whose price is only a few volatilities away."""
    foreign = np.cumsum(game.chance(0.05, 0.1, 0.2)) % 2
    return game.bars(game.path * (1 + game.pick(5, 4, 3) * game.volatility * foreign)[:, None])


def _early_ranges(game: _Game) -> Bars:
    """The highs and lows stand a row too early, in some or all of the file."""
    bars, rows = (
        game.bars(),
        np.minimum(game.rows + (game.rows > game.pick(0.7, 0.4, 0) * len(game.path)), game.rows[-1]),
    )
    return replace(bars, high=bars.high[rows], low=bars.low[rows])


def _dip_with_copied_opens(game: _Game) -> Bars:
    bars = _wide_spread(game, slice(TICKS - 1, None))
    return _copied_opens(bars, bars.close)


FLAWS: dict[str, Callable[[_Game], Bars]] = {
    "closes_only": _closes_only,
    "close_four_times": _close_four_times,
    "bounce": _bounce,
    "stale": _stale,
    "averaged": _averaged,
    "thin": _thin,
    "halts": _halts,
    "forward_filled": lambda game: _copies(game, _latest(~game.closed)),
    "backfilled": lambda game: _copies(game, _coming(~game.closed)),
    "limit_lock": _limit_lock,
    "wide_spread": _wide_spread,
    "heikin_ashi": _heikin_ashi,
    "renko": _renko,
    "smoothed": _smoothed,
    "interpolated": _interpolated,
    "other_listing": _other_listing,
    "units": _units,
    "wild_wicks": _wild_wicks,
    "next_return": _next_return,
    "slower_return": lambda game: _merged_early(game, lambda path: path[:, -1] / path[:, 0] - 1),
    # Variants, each made to slip past the plainest sign of its kind.
    "slower_high": lambda game: _merged_early(game, lambda path: path.max(1)),
    "partly_heikin_ashi": _partly_heikin_ashi,
    "bounce_with_true_opens": lambda game: game.bars(game.path * _sides(game, game.path.shape)),
    "lasting_bounce": _lasting_bounce,
    "coming_close": _coming_close,
    "moving_average": _moving_average,
    "near_listing": _near_listing,
    "early_ranges": _early_ranges,
    "dip_with_copied_opens": _dip_with_copied_opens,
}
