"""The costs that a result assumes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from agent.config import Config
from agent.constants import BASIS_POINT
from agent.dataset.bars import Bars, Floats
from agent.dataset.steps import Step
from agent.dataset.terms import Terms
from agent.isv.slots import COST_SLOTS


@dataclass(frozen=True)
class Costs:
    fee_bps: float
    slippage_bps: float
    carry_long: float
    carry_short: float

    @classmethod
    def of(cls, config: Config) -> "Costs":
        return cls(**{slot.name: getattr(config.market, slot.name) for slot in COST_SLOTS})

    def on(self, terms: Terms) -> "Costs":
        """These costs, as one instrument's own terms change them."""
        own = {name: getattr(terms, name) for name in vars(self)}
        return replace(self, **{name: value for name, value in own.items() if value is not None})

    @property
    def rate(self) -> float:
        """Fee plus slippage, as a share of the value traded."""
        return (self.fee_bps + self.slippage_bps) * BASIS_POINT

    def __str__(self) -> str:
        text = f"a fee of {self.fee_bps:g} bp and slippage of {self.slippage_bps:g} bp"
        if self.carry_long or self.carry_short:
            long, short = 100 * self.carry_long, 100 * self.carry_short
            text += f", with yearly carry of {long:g}% long and {short:g}% short"
        return text


class OwnCosts(NamedTuple):
    """What an instrument's terms add to the `market` costs, or take from them. Floats, or arrays of them.

    per_point: its fee for each unit, over its multiplier.
    """

    rate: Any
    carry_long: Any
    carry_short: Any
    per_point: Any

    @classmethod
    def of(cls, terms: Terms, costs: Costs) -> "OwnCosts":
        own, per_point = costs.on(terms), (terms.fee_per_unit or 0.0) / (terms.multiplier or 1.0)
        carries = own.carry_long - costs.carry_long, own.carry_short - costs.carry_short
        return cls(own.rate - costs.rate, *carries, per_point)

    def add_to(self, steps: Floats, bars: Bars, fill: str) -> None:
        if not np.any(self):
            return
        step = Step(*steps.T)
        price = bars.close * (1 + step.gap)
        if bars.split is not None and fill != "close":
            price[:-1] /= bars.split[1:]
        step.cost[:] += self.rate + self.per_point / price
        step.long_charge[:] += self.carry_long * step.years
        step.short_charge[:] += self.carry_short * step.years

    def at_close(self, close: Floats, spread: Floats) -> Floats:
        """A step's `cost`, where no bar follows and the order fills at the last price."""
        return self.rate + self.per_point / close + spread / 2
