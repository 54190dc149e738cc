"""Accounts over consecutive stretches. Everything that trades goes through `run_accounts`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from agent.account.curve import Curve
from agent.account.desk import Desk
from agent.account.period import Brief, Period, Stake
from agent.account.sizing import size
from agent.account.team import capital_shares, log_growth
from agent.core.holdings import Holdings, Mandate
from agent.core.track import COOLING, KELLY_BOUND, RUINED, WARMING_UP
from agent.dataset.bars import Ints

if TYPE_CHECKING:
    from agent.backend import Backend

Name = TypeVar("Name")
_SEEDS_OWN = COOLING | KELLY_BOUND | WARMING_UP


@dataclass(frozen=True, eq=False)
class Portfolio:
    """One account. parts: for each brief, the holdings of each of its stakes."""

    briefs: Sequence[Brief]
    parts: Sequence[Sequence[Holdings]]

    @property
    def span(self) -> range:
        """Its moments of the calendar."""
        return range(self.briefs[0].stretch.window.start, self.briefs[-1].stretch.window.stop)

    @property
    def desk(self) -> Desk:
        return self.briefs[0].stretch.desk

    @property
    def time(self) -> Ints:
        return self.desk.time[self.span.start : self.span.stop]

    @cached_property
    def holdings(self) -> list[Holdings]:
        """For each brief, its stakes together. Once the account is ruined, later ones have nothing."""
        joined: list[Holdings] = []
        for brief, parts in zip(self.briefs, self.parts, strict=True):
            ruined = bool(joined and (joined[-1].flags[-1] & RUINED).any())
            if parts and not ruined:
                joined.append(_together(parts, [stake.share for stake in brief.stakes]))
            else:
                joined.append(Holdings.idle(*brief.stretch.rows.shape))
                joined[-1].flags[:] = RUINED * ruined
                joined[-1].interest[:] = brief.rules.cash_rate * brief.stretch.years * (not ruined)
        return joined

    @cached_property
    def curves(self) -> list[Curve]:
        """Each brief's."""
        curves = []
        for brief, holdings in zip(self.briefs, self.holdings, strict=True):
            curves.append(
                Curve.of(holdings, brief.rules.cash_rate * brief.stretch.years, brief.stretch.ends_in)
            )
            if len(curves) > 1 and curves[-2].ruined[-1]:
                curves[-1].net[:] = 0
        return curves

    @cached_property
    def curve(self) -> Curve:
        return Curve.joined(self.curves)


def run_accounts(accounts: Mapping[Name, Sequence[Brief]], backend: "Backend") -> dict[Name, Portfolio]:
    """Each account through the ledger. They are run together, but for lots, which need the equity so far."""
    parts: dict[Name, list[list[Holdings]]] = {name: [] for name in accounts}
    while True:
        due: list[tuple[Name, Brief, float]] = []
        for name, briefs in accounts.items():
            done = len(parts[name])
            if briefs[0].rules.capital:
                equity = Portfolio(briefs[:done], parts[name]).curve.equity[-1] if done else 1.0
                due += [(name, brief, equity or 1.0) for brief in briefs[done : done + 1]]
            else:
                due += [(name, brief, 1.0) for brief in briefs[done:]]
        if not due:
            return {name: Portfolio(briefs, parts[name]) for name, briefs in accounts.items()}
        mandates = [_mandate(brief, stake, equity) for _, brief, equity in due for stake in brief.stakes]
        results = iter(backend.module("portfolio").run(mandates, backend.device))
        for name, brief, _ in due:
            parts[name].append([_flagged(next(results), stake) for stake in brief.stakes])


def seeds_alone(periods: Sequence[Period], backend: "Backend") -> dict[int, Portfolio]:
    """An account for each seed that traded. One that sizes its own positions has been an account already."""
    seeds = sorted({seed for period in periods for seed in period.tracks})
    briefs = {seed: [period.alone(seed) for period in periods] for seed in seeds}
    rules = periods[0].rules
    if rules.by_risk or rules.cash_rate or np.isfinite(rules.max_leverage):
        return run_accounts(briefs, backend)
    return {seed: Portfolio(briefs[seed], [_own(period, seed) for period in periods]) for seed in seeds}


def _own(period: Period, seed: int) -> list[Holdings]:
    holdings = []
    for track in period.tracks.get(seed, ()):
        columns = {
            name: getattr(track, name)[:, None] for name in Holdings.__match_args__ if hasattr(track, name)
        }
        cost = columns["turnover"] * (period.rules.costs.rate + period.stretch.steps.cost)
        holdings.append(Holdings(**columns, cost=cost, interest=np.zeros(len(track))))
    return holdings


def _mandate(brief: Brief, stake: Stake, equity: float) -> Mandate:
    stretch, rules = brief.stretch, brief.rules
    wish = size(stretch, stake.view, rules, brief.risk)
    return Mandate(
        stretch.steps, stretch.years, stretch.desk.funded, wish, rules.limits, equity * stake.share
    )


def _flagged(holdings: Holdings, stake: Stake) -> Holdings:
    return replace(holdings, flags=holdings.flags | stake.view.flags & _SEEDS_OWN)


def _together(parts: Sequence[Holdings], shares: Sequence[float]) -> Holdings:
    """Accounts that start with these shares and are never rebalanced. A flag is set where all have it."""
    if len(parts) == 1:
        return parts[0]
    nets = np.array([Curve.of(part, part.interest).net for part in parts])
    weights = capital_shares(shares, log_growth(nets))
    sums: dict[str, Any] = {
        name: sum((getattr(part, name).T * weight).T for part, weight in zip(parts, weights, strict=True))
        for name in Holdings.__match_args__
        if name != "flags"
    }
    return Holdings(**sums, flags=np.bitwise_and.reduce([part.flags for part in parts]))
