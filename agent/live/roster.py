"""What stays the same between live bars: the model, and the terms of the instruments met so far."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agent.account.costs import OwnCosts
from agent.account.desk import group_numbers
from agent.account.rules import Rules
from agent.account.sizing import lot_units
from agent.account.team import trading_policies
from agent.dataset.bars import NS_PER_SECOND, Floats, Ints, Mask
from agent.dataset.cross import CrossColumns
from agent.dataset.fills import FillRule
from agent.dataset.terms import Terms
from agent.live.guards import Ranges, Watch
from agent.reference.arrays import Arrays
from agent.reference.seed_account import SeedAccount
from agent.reference.trader import Chooser
from agent.study.model import Model


@dataclass(frozen=True, eq=False)
class Roster:
    """fills: each instrument's rule, by symbol, in the order of the instruments in a `State`."""

    model: Model
    chooser: Chooser
    fills: Mapping[str, FillRule]

    @classmethod
    def of(cls, model: Model) -> "Roster":
        return cls(model, Chooser.of(model.policies, Arrays), {})

    def joined_by(self, fills: Mapping[str, FillRule]) -> "Roster":
        return replace(self, fills={**self.fills, **fills})

    def lagging(self, lagged: bool) -> "Roster":
        """A new symbol's fill rule may make the cross features wait, where in training they did not."""
        venue = replace(self.model.venue, lagged=self.model.venue.lagged or lagged)
        return replace(self, model=replace(self.model, venue=venue))

    def usual_fill(self, symbol: str) -> FillRule:
        """The model's rule for a symbol. One that it never saw takes the commonest, less its price limits."""
        known = self.model.venue.fills
        if symbol in known:
            return known[symbol]
        return Counter(replace(rule, limits=()) for rule in known.values()).most_common(1)[0][0]

    def new_accounts(self) -> list[SeedAccount]:
        """Each seed's in one instrument, before its first bar."""
        return [
            SeedAccount(row, kelly=seat.kelly) for row, seat in zip(self.isv, self.model.seats, strict=True)
        ]

    @cached_property
    def isv(self) -> np.ndarray:
        return trading_policies(self.model.policies, self.rules).isv

    @cached_property
    def rules(self) -> Rules:
        return self.model.rules

    @cached_property
    def bar_ns(self) -> int:
        return round(self.model.bar_seconds * NS_PER_SECOND)

    @cached_property
    def shares(self) -> list[float]:
        return [seat.share for seat in self.model.seats]

    @cached_property
    def stakes(self) -> list[float]:
        """The share of the capital in each account that pays for its own orders."""
        return [1.0] if self.rules.netting else self.shares

    @cached_property
    def cross(self) -> CrossColumns:
        return CrossColumns(self.model.built_in_features, self.rules.neutral)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.model)

    @cached_property
    def watches(self) -> list[Watch]:
        return [Watch(self.model, symbol) for symbol in self.fills]

    @cached_property
    def symbols(self) -> list[str]:
        return list(self.fills)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {symbol: k for k, symbol in enumerate(self.fills)}

    @cached_property
    def terms(self) -> list[Terms]:
        """A model of one instrument has its terms under whatever name it goes by."""
        known = self.model.venue.terms
        otherwise = Terms() if self.rules.several else next(iter(known.values()), Terms())
        return [known.get(symbol, otherwise) for symbol in self.fills]

    @cached_property
    def by_rule(self) -> dict[FillRule, Mask]:
        rules = list(self.fills.values())
        return {rule: np.array([rule == own for own in rules]) for rule in dict.fromkeys(rules)}

    @cached_property
    def groups(self) -> Ints:
        return group_numbers(self.terms)

    @cached_property
    def own_costs(self) -> Floats:
        """[fields of `OwnCosts`, instruments]."""
        return np.transpose([OwnCosts.of(terms, self.rules.costs) for terms in self.terms])

    @cached_property
    def funded(self) -> Floats:
        return np.array([terms.funded is not False for terms in self.terms], float)

    @cached_property
    def lots(self) -> Floats:
        """What the price is multiplied by to give one lot's share of the capital; 0 without one."""
        return np.array([lot_units(terms) for terms in self.terms]) / (self.rules.capital or np.inf)
