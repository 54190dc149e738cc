"""Causal features, and the returns that the ledger reads.

One stateful filter serves a whole file and a live feed: however the bars are cut into blocks,
the features are the same to the last bit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.dataset.bars import NS_PER_SECOND, Bars, Floats
from agent.dataset.fills import FillRule
from agent.dataset.filters import decayed_sum
from agent.dataset.steps import ALWAYS_FILLS, extremes, ledger_steps
from agent.errors import DataError

SPANS = (1, 1.5, 2, 3, 4, 6, 9, 13, 19, 28, 40, 58, 84, 120, 175, 250, 360, 512)
VOL_SPAN, SLOW_SPAN, BURST_SPAN, VOLUME_SPAN = 64, 1024, 8, 256
VOL_FLOOR_SHARE = 0.25  # of the slow volatility: on FX bars the fast one can decay to nearly 0
MIN_VOL = 1e-8
RETURN_CLIP = 8.0  # in volatilities
_TRENDS = tuple(f"trend_{span:g}" for span in SPANS)
FEATURE_NAMES = (
    *_TRENDS[: c.VOL_PROXY_COLUMN],
    "vol_proxy",
    *_TRENDS[c.VOL_PROXY_COLUMN :],
    *("vol_ratio", "burst", "previous_return", "gap", "range", "close_in_range", "volume_surprise"),
    *("day_sin", "day_cos", "weekday"),
)
TRADED = {"fast_traded": VOL_SPAN, "slow_traded": SLOW_SPAN}
_MEANS = ("fast", "slow", "volume", *TRADED)
_AVERAGES = (*_TRENDS, "burst", *_MEANS, *(f"{name}_weight" for name in _MEANS))
# All that the filter remembers of an instrument, as it stands before the first bar.
MEMORY = dict.fromkeys((*_AVERAGES, "last_close", "last_seen", "last_z", "last_print"), 0.0) | {
    "last_vol": MIN_VOL,
    "units": 1.0,
}
MAX_USER_FEATURES, MAX_FEATURES = 96, 125  # with the account's three, the networks take 128 inputs
BLOCK = 65_536  # bars at a time, which keeps the temporaries in cache
_DAY = 86_400 * NS_PER_SECOND


@dataclass(frozen=True, eq=False)
class Market:
    """What the kernels read. features: [rows, features]. steps: [rows, columns of `Step`]. time: [rows].

    The instruments lie one after another: number i has the rows from `starts[i]` to `starts[i + 1]`.
    """

    features: NDArray[np.float32]
    steps: Floats
    starts: tuple[int, ...]
    time: NDArray[np.int64]


class FeatureStream:
    """Turns consecutive blocks of bars into features. `state` is plain JSON data and all that it keeps."""

    def __init__(self, state: dict[str, Any] | None = None, names: Sequence[str] | None = None) -> None:
        """names: the built-in features wanted, as a model lists them; by default, all."""
        self.state: dict[str, Any] = dict(state or {})
        self.names = FEATURE_NAMES if names is None else tuple(names)

    def push(self, bars: Bars) -> NDArray[np.float32]:
        """The [bars, features] rows of the next block: `names`, then the user's columns."""
        seen = self._lag("seen", np.ones(len(bars)), 0.0)  # the very first bar has no return
        before, volume = self._in_todays_units(bars, self._lag("close", bars.close, bars.close[0]))
        before = np.where(seen, before, bars.close)
        log_return = np.log(bars.close / before)
        fast = self._mean("fast", log_return**2, seen, VOL_SPAN)
        slow = self._mean("slow", log_return**2, seen, SLOW_SPAN)
        vol = np.maximum(np.sqrt(np.maximum(fast, VOL_FLOOR_SHARE**2 * slow)), MIN_VOL)
        # A bar is measured against the volatility known before it, so that a shock looks like one.
        known = self._lag("vol", vol, MIN_VOL)
        known = np.where(known > MIN_VOL, known, vol)
        z = np.clip(log_return / known, -RETURN_CLIP, RETURN_CLIP)
        high, low = extremes(bars)
        usual = self._mean("volume", volume, np.ones(len(bars)), VOLUME_SPAN)
        angle = (bars.time % _DAY) * (2 * np.pi / _DAY)
        columns = dict(zip(_TRENDS, self._trends(z), strict=True))
        columns |= {
            "vol_proxy": vol,
            "vol_ratio": np.log(vol / np.maximum(np.sqrt(slow), MIN_VOL)),
            "burst": self._average("burst", np.abs(z), BURST_SPAN),
            "previous_return": self._lag("z", z, 0.0),
            "gap": np.clip(seen * np.log(bars.open / before) / known, -RETURN_CLIP, RETURN_CLIP),
            "range": np.log1p(np.log(high / low) / vol),
            "close_in_range": _ratio((bars.close - low) - (high - bars.close), high - low),
            "volume_surprise": np.log(0.1 + _ratio(volume, usual)),
            "day_sin": np.sin(angle),
            "day_cos": np.cos(angle),
            "weekday": ((bars.time // _DAY + 3) % 7).astype(np.float64),
        }
        blank = np.zeros(len(bars))  # for a universe's cross features, which are filled in later
        built_in = (columns.get(name, blank) for name in self.names)
        return np.array([*built_in, *bars.extra.values()], np.float32).T

    def traded_shares(self, bars: Bars) -> list[Floats]:
        """The shares of the fast and the slow volatility's bars that did more than repeat the last close."""
        traded = (bars.high > bars.low) | (bars.close != self._lag("print", bars.close, 0.0))
        return [self._mean(key, traded * 1.0, np.ones(len(bars)), span) for key, span in TRADED.items()]

    def _in_todays_units(self, bars: Bars, before: Floats) -> tuple[Floats, Floats]:
        """The close before, as a dividend or a split leaves it; and the volume, in the first bar's units."""
        volume = np.maximum(bars.volume, 0.0)
        if bars.split is not None or bars.dividend is not None:
            split = 1.0 if bars.split is None else bars.split
            before = before / (split if bars.dividend is None else split + bars.dividend / bars.close)
        units = self.state.get("units", 1.0) if bars.split is None else self._product("units", bars.split)
        return before, volume / units

    def _product(self, key: str, values: Floats) -> Floats:
        out = np.cumprod(np.append(self.state.get(key, 1.0), values), dtype=np.float64)[1:]
        self.state[key] = float(out[-1])
        return out

    def _lag(self, key: str, values: Floats, first: float) -> Floats:
        lagged = np.concatenate(([self.state.get(f"last_{key}", first)], values[:-1]))
        self.state[f"last_{key}"] = float(values[-1])
        return lagged

    def _average(self, key: str, values: Floats, span: float) -> Floats:
        alpha = 2 / (span + 1)
        out = decayed_sum(alpha * values, 1 - alpha, self.state.get(key, 0.0))
        self.state[key] = float(out[-1])
        return out

    def _trends(self, z: Floats) -> Any:
        return [self._average(name, z, span) * span**0.5 for name, span in zip(_TRENDS, SPANS, strict=True)]

    def _mean(self, key: str, values: Floats, weights: Floats, span: float) -> Floats:
        """An exponential average that is unbiased from its first value."""
        return _ratio(self._average(key, values, span), self._average(f"{key}_weight", weights, span))


class FeatureBank(FeatureStream):
    """The same filter across instruments: `push` takes the next bar of each.

    `state` has every key of `MEMORY`, with an array over those instruments.
    """

    _ALPHAS = np.array([[2 / (span + 1)] for span in SPANS])
    _ROOTS = np.array([[span**0.5] for span in SPANS])

    def _trends(self, z: Floats) -> Any:
        """All spans at once."""
        out = (1 - self._ALPHAS) * np.array([self.state[name] for name in _TRENDS]) + self._ALPHAS * z
        self.state.update(zip(_TRENDS, out, strict=True))
        return out * self._ROOTS

    def _product(self, key: str, values: Floats) -> Floats:
        out = self.state[key] = self.state[key] * values
        return out

    def _lag(self, key: str, values: Floats, first: float) -> Floats:
        lagged, self.state[f"last_{key}"] = self.state[f"last_{key}"], values
        return lagged

    def _average(self, key: str, values: Floats, span: float) -> Floats:
        alpha = 2 / (span + 1)
        out = self.state[key] = (1 - alpha) * self.state[key] + alpha * values
        return out


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)


def prepare(bars: Bars, names: Sequence[str] | None = None, rule: FillRule = ALWAYS_FILLS) -> Market:
    """One instrument's features (the built-in `names`, then the user's), and its steps under `rule`."""
    if len(bars.extra) > (limit := min(MAX_USER_FEATURES, MAX_FEATURES - len(names or ()))):
        raise DataError(f"data.features names {len(bars.extra)} columns; the limit is {limit}.")
    stream = FeatureStream(names=names)
    features = np.empty((len(bars), len(stream.names) + len(bars.extra)), np.float32)
    for start in range(0, len(bars), BLOCK):
        features[start : start + BLOCK] = stream.push(bars[start : start + BLOCK])
    return Market(
        features, ledger_steps(bars, features[:, c.VOL_PROXY_COLUMN], rule), (0, len(bars)), bars.time
    )


def fit_scaler(*parts: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each column's mean and inverse deviation. A constant column gets 0, so it stays silent later too."""
    rows = sum(map(len, parts))
    mean = np.sum([part.sum(0, dtype=np.float64) for part in parts], 0) / rows
    blocks = (part[k : k + BLOCK] for part in parts for k in range(0, len(part), BLOCK))
    deviation = np.sqrt(sum(((block - mean) ** 2).sum(0) for block in blocks) / rows)
    varies = deviation > np.maximum(1e-7 * np.abs(mean), 1e-30)
    return mean.astype(np.float32), _ratio(varies.astype(np.float64), deviation).astype(np.float32)
