"""What one account may do, from the settings."""

import math
from dataclasses import dataclass

from agent.config import Config

UNIVERSE_VOLATILITY, SCALED_LEVERAGE = 0.1, 10.0  # where the settings leave them open


@dataclass(frozen=True)
class Constraints:
    """The `account` settings with their defaults worked out, and the slots that limit a position.

    target_volatility and capital are 0 where there is none.
    by_risk: the portfolio sizes every position. Otherwise each seed sizes its own share of the capital.
    """

    by_risk: bool = False
    netting: bool = True
    neutral: bool = False
    target_volatility: float = 0.0
    max_leverage: float = math.inf
    min_order: float = 0.0
    capital: float = 0.0
    cash_rate: float = 0.0
    max_exposure: float = 1.0
    drift_limit: float = math.inf
    stop_loss_vols: float = 0.0
    rebalance_band: float = math.inf
    max_risk_scale: float = 1.0

    @classmethod
    def of(cls, config: Config, several: bool) -> "Constraints":
        account = config.account
        target = account.target_volatility
        if target is None:
            target = UNIVERSE_VOLATILITY if several else 0.0
        slots = ("max_exposure", "drift_limit", "stop_loss_vols", "rebalance_band", "max_risk_scale")
        return cls(
            by_risk=several or target > 0,
            netting=account.netting,
            neutral=account.neutral,
            target_volatility=target,
            max_leverage=account.max_leverage or (SCALED_LEVERAGE if target else math.inf),
            min_order=account.min_order,
            capital=account.capital or 0.0,
            cash_rate=account.cash_rate,
            **{name: config.isv[name] for name in slots},
        )
