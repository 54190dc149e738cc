"""The costs that a result assumes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agent.constants import BASIS_POINT
from agent.isv.slots import COST_SLOTS


@dataclass(frozen=True)
class Costs:
    fee_bps: float
    slippage_bps: float
    carry_long: float
    carry_short: float

    @classmethod
    def of(cls, isv_row: NDArray[np.float32]) -> "Costs":
        # Through text, so that float32's 0.4 reads 0.4 and not 0.4000000059604645.
        return cls(**{slot.name: float(str(np.float32(isv_row[slot.index]))) for slot in COST_SLOTS})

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
