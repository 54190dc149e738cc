"""What one account may do, from the settings."""

import math
from dataclasses import dataclass

from agent.account.costs import Costs
from agent.config import Config
from agent.core.holdings import Limits

UNIVERSE_VOLATILITY, SCALED_LEVERAGE = 0.1, 10.0  # where the settings leave them open


@dataclass(frozen=True)
class Rules:
    """The `account` settings with their defaults worked out, and the limits that the seeds share.

    target_volatility and capital are 0 where there is none. several: the model is a universe's.
    """

    costs: Costs
    several: bool = False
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
    def of(cls, config: Config, several: bool) -> "Rules":
        account = config.account
        target = account.target_volatility
        if target is None:
            target = UNIVERSE_VOLATILITY if several else 0.0
        slots = ("max_exposure", "drift_limit", "stop_loss_vols", "rebalance_band", "max_risk_scale")
        return cls(
            Costs.of(config),
            several,
            account.netting,
            account.neutral,
            target,
            account.max_leverage or (SCALED_LEVERAGE if target else math.inf),
            account.min_order,
            account.capital or 0.0,
            account.cash_rate,
            *(config.isv[name] for name in slots),
        )

    @property
    def limits(self) -> Limits:
        costs = self.costs
        return Limits(
            *(costs.rate, costs.carry_long, costs.carry_short, self.stop_loss_vols, self.cash_rate),
            *(self.min_order, self.drift_limit, self.max_leverage),
        )

    @property
    def by_risk(self) -> bool:
        """Whether a seed gives only a view, in caps. Otherwise it sizes its own share of the capital."""
        return self.several or self.target_volatility > 0
