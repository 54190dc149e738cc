"""How the instruments trade: where orders fill, what they cost, and when nothing may be held."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_DAY, NS_PER_SECOND, Floats, Ints, Mask
from agent.dataset.costs import Costs
from agent.dataset.fills import FillRule
from agent.dataset.overnight import FlatTime
from agent.dataset.terms import InstrumentSpec

SETTLING = 64  # bars; until it has had these, an instrument of a universe is neither traded nor averaged
GONE_DAYS, GONE_BARS = 14, 5  # silent for longer than both, it is halted or delisted: no holiday is so long


def max_silence(bar_ns: int) -> int:
    """The longest time without a bar, in nanoseconds, after which an instrument still counts."""
    return max(GONE_DAYS * NS_PER_DAY, GONE_BARS * bar_ns)


class InstrumentTable(NamedTuple):
    """The execution rules of some instruments, as arrays with a value for each.

    rule: a place in `rules`. group: a number that those of one group share. funded: its value ties up cash.
    multiplier, lot: what the price is multiplied by to give the value of one unit, and of one lot.
    rate, carry_long, carry_short: what its own terms add to the `market` costs.
    per_point: its fee for each unit, over its multiplier.
    """

    rules: tuple[FillRule, ...]
    rule: Ints
    group: Ints
    funded: Mask
    multiplier: Floats
    lot: Floats
    rate: Floats
    carry_long: Floats
    carry_short: Floats
    per_point: Floats

    def fills_at(self, fill: str) -> Mask:
        return np.array([rule.fill == fill for rule in self.rules])[self.rule]


@dataclass(frozen=True, eq=False)
class ExecutionRules:
    """Settled once, on the training bars. `fills` and `terms` are by symbol.

    several: they are a universe's. Otherwise they hold for the one instrument, whatever its name.
    bar_seconds: the model's bar size, which a short history may not show.
    funding_at_open: a row's funding is paid at its open, before any order that fills there.
    holds_through_halts: see `Window.halted`. default_lot: where terms give none; 0 is fractional units.
    """

    costs: Costs
    bar_seconds: float
    fills: Mapping[str, FillRule]
    terms: Mapping[str, InstrumentSpec] = field(default_factory=dict)
    several: bool = False
    flat_at: FlatTime | None = None
    funding_at_open: bool = False
    holds_through_halts: bool = True
    default_lot: float = 0.0

    @property
    def bar_ns(self) -> int:
        return round(self.bar_seconds * NS_PER_SECOND)

    @property
    def settling_bars(self) -> int:
        return SETTLING if self.several else 0

    def fill_of(self, symbol: str) -> FillRule:
        """A symbol that is new takes the commonest rule, less the price limits of other instruments."""
        return self.fills.get(symbol) or self._usual_fill

    def terms_of(self, symbol: str) -> InstrumentSpec:
        otherwise = (
            InstrumentSpec() if self.several else self.terms.get(next(iter(self.fills)), InstrumentSpec())
        )
        return self.terms.get(symbol, otherwise)

    def table(self, symbols: tuple[str, ...]) -> InstrumentTable:
        return _table(self, symbols)

    @cached_property
    def _usual_fill(self) -> FillRule:
        rules = (replace(rule, limits=()) if self.several else rule for rule in self.fills.values())
        return Counter(rules).most_common(1)[0][0]


@lru_cache(8)  # a live feed asks for the same on every bar
def _table(execution: ExecutionRules, symbols: tuple[str, ...]) -> InstrumentTable:
    terms, market = [execution.terms_of(symbol) for symbol in symbols], execution.costs
    costs, rules = [market.on(one) for one in terms], dict[FillRule, int]()
    numbers = [rules.setdefault(execution.fill_of(symbol), len(rules)) for symbol in symbols]
    return InstrumentTable(
        rules=tuple(rules),
        rule=np.array(numbers),
        group=np.unique([one.group or "" for one in terms], return_inverse=True)[1],
        funded=np.array([one.funded is not False for one in terms]),
        multiplier=np.array([one.multiplier or 1.0 for one in terms], float),
        lot=np.array([(one.lot or execution.default_lot) * (one.multiplier or 1.0) for one in terms], float),
        rate=np.array([one.rate - market.rate for one in costs], float),
        carry_long=np.array([one.carry_long - market.carry_long for one in costs], float),
        carry_short=np.array([one.carry_short - market.carry_short for one in costs], float),
        per_point=np.array([(one.fee_per_unit or 0.0) / (one.multiplier or 1.0) for one in terms]),
    )
