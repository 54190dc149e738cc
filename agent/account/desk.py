"""The bars made ready to trade: each instrument's features, its steps under its fill rule, and its costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.account.costs import Costs, OwnCosts
from agent.account.overnight import flat_bars, without_nights
from agent.config import Config
from agent.dataset import features as built_in
from agent.dataset.bars import NS_PER_SECOND, Bars, Floats, Ints, Mask
from agent.dataset.cross import CROSS_NAMES, Listing, add_cross_features, residual_steps
from agent.dataset.features import MIN_VOL, FeatureStream, Market, prepare
from agent.dataset.fills import FillRule
from agent.dataset.terms import Terms
from agent.dataset.universe import Universe, bar_numbers

RISK_DAYS = 35  # the memory of the volatility that sizes a position, as far as the features' averages allow


@dataclass(frozen=True)
class Venue:
    """What is settled once about how the instruments trade, and stored with a model. Keys are symbols.

    features: the built-in ones. lagged: whether cross features stand a bar later.
    """

    features: tuple[str, ...]
    fills: Mapping[str, FillRule]
    terms: Mapping[str, Terms] = field(default_factory=dict)
    lagged: bool = False

    @property
    def several(self) -> bool:
        return CROSS_NAMES[0] in self.features


@dataclass(frozen=True, eq=False)
class Desk:
    """market: the instruments' rows, one after another. These have a value for each of those rows:

    risk: the volatility that sizes a position. flat: whether `account.flat_at` wants none.
    """

    universe: Universe
    venue: Venue
    market: Market
    risk: Floats
    flat: Mask
    bar_ns: int
    costs: Costs
    neutral: bool
    memo: dict[object, Any] = field(default_factory=dict, init=False)  # what a sweep's trials can share

    @property
    def time(self) -> Ints:
        return self.universe.time

    def terms(self, instrument: int) -> Terms:
        return self.venue.terms.get(self.universe.symbols[instrument], Terms())

    def fill(self, instrument: int) -> str:
        return self.venue.fills[self.universe.symbols[instrument]].fill

    def costs_in_words(self) -> str:
        """What trading is taken to cost, as a sentence's end."""
        own = {self.costs.on(self.terms(k)) for k in range(len(self.listings))}
        words = str(own.pop()) if len(own) == 1 else "each instrument's own fee and slippage"
        extras = {
            "its fee for each unit": any(self.terms(k).fee_per_unit for k in range(len(self.listings))),
            "half the quoted spread": any(bars.spread is not None for bars in self.universe.instruments),
            "funding": any(bars.funding is not None for bars in self.universe.instruments),
        }
        more = " and ".join(name for name, charged in extras.items() if charged)
        return f"{words}, plus {more}" if more else words

    @cached_property
    def groups(self) -> Ints:
        return group_numbers([self.terms(k) for k in range(len(self.universe.instruments))])

    @cached_property
    def funded(self) -> Mask:
        """Whether each instrument's value ties up cash."""
        return np.array([self.terms(k).funded is not False for k in range(len(self.universe.instruments))])

    @cached_property
    def listings(self) -> list[Listing]:
        starts, time = self.market.starts, self.market.time
        rows = map(slice, starts, starts[1:])
        return [Listing(own, time[own], int(group)) for own, group in zip(rows, self.groups, strict=True)]

    @cached_property
    def bar_numbers(self) -> Ints:
        """For each moment, its bar of the clock."""
        return bar_numbers(self.time, (listing.time for listing in self.listings), self.bar_ns)

    def rows(self, window: range) -> list[range]:
        """Each instrument's rows within a window of the calendar."""
        if not window:
            return [range(one.rows.stop, one.rows.stop) for one in self.listings]
        ends = self.time[[window[0], window[-1]]] + [0, 1]
        return [range(*(one.rows.start + np.searchsorted(one.time, ends)).tolist()) for one in self.listings]

    @cached_property
    def training_market(self) -> Market:
        """The same features, with steps that earn only what this account can: hedged, or by day alone."""
        steps = self.market.steps
        if self.neutral:
            steps = residual_steps(steps, self.listings, self.time, self.bar_numbers)
        if self.flat.any():
            steps = without_nights(steps, self.flat, self.costs.rate)
        return replace(self.market, steps=steps)


def open_desk(universe: Universe, venue: Venue, config: Config, bar_seconds: float | None = None) -> Desk:
    """`bar_seconds` is the model's, where there is one: a short history may not show its bar size."""
    instruments, costs = universe.instruments, Costs.of(config)
    bar_seconds = bar_seconds or universe.bar_seconds
    starts = tuple(accumulate(map(len, instruments), initial=0))
    markets = [prepare(bars, venue.features, venue.fills[bars.symbol]) for bars in instruments]
    for bars, own in zip(instruments, markets, strict=True):
        add_own_costs(own.steps, bars, venue, costs)
    features, steps, time = (
        _joined([getattr(own, name) for own in markets]) for name in ("features", "steps", "time")
    )
    market, ratio = Market(features, steps, starts, time), features[:, venue.features.index("vol_ratio")]
    shares = zip(*(FeatureStream().traded_shares(bars) for bars in instruments), strict=True)
    risk = risk_volatility(features[:, c.VOL_PROXY_COLUMN], ratio, list(map(_joined, shares)), bar_seconds)
    flat = _joined([flat_bars(bars, config) for bars in instruments])
    bar_ns = round(bar_seconds * NS_PER_SECOND)
    desk = Desk(universe, venue, market, risk, flat, bar_ns, costs, config.account.neutral)
    if venue.several:
        add_cross_features(
            features, venue.features, desk.listings, desk.time, bar_ns, desk.neutral, venue.lagged
        )
    return desk


def group_numbers(terms: Sequence[Terms]) -> Ints:
    """The number of each instrument's group. Those with none share one."""
    return np.unique([one.group or "" for one in terms], return_inverse=True)[1]


def built_in_features(several: bool) -> tuple[str, ...]:
    """Those of a new study."""
    return (*built_in.FEATURE_NAMES, *(CROSS_NAMES if several else ()))


def risk_volatility(
    vol: NDArray[np.floating], vol_ratio: NDArray[np.floating], traded: Sequence[Floats], bar_seconds: float
) -> Floats:
    """Between the features' fast and slow volatility: the fast on daily bars, the slow within the hour.

    On short bars the fast one follows the time of day, and a position sized by it would trade for that alone.
    traded: see `FeatureStream.traded_shares`. Rows that are filled in over a weekend or a halt are no sign of
    calm, so they do not count. It is 0 for a price that has never moved.
    """
    slowness = np.clip(np.log(RISK_DAYS * 86_400 / (64 * bar_seconds)) / np.log(16), 0, 1)
    fast, slow = (share.clip(1e-300) for share in traded)
    between = vol.astype(np.float64) * np.exp(-slowness * vol_ratio.astype(np.float64))
    return between / np.sqrt(fast ** (1 - slowness) * slow**slowness) * (vol > 2 * MIN_VOL)


def add_own_costs(steps: Floats, bars: Bars, venue: Venue, costs: Costs) -> None:
    """Put in an instrument's steps all that its own terms add to, or take from, the `market` costs."""
    own = OwnCosts.of(venue.terms.get(bars.symbol, Terms()), costs)
    own.add_to(steps, bars, venue.fills[bars.symbol].fill)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
