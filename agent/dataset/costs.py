"""The costs that a result assumes."""

from dataclasses import dataclass, replace
from typing import Any

from agent.constants import BASIS_POINT
from agent.dataset.terms import InstrumentSpec


@dataclass(frozen=True)
class Costs:
    fee_bps: float
    slippage_bps: float
    carry_long: float
    carry_short: float

    @classmethod
    def of(cls, config: Any) -> "Costs":
        """Those of a `Config`'s `market` section."""
        return cls(**{name: getattr(config.market, name) for name in cls.__match_args__})

    def on(self, terms: InstrumentSpec) -> "Costs":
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
