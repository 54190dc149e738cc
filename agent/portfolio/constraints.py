"""What one account may do, from the settings."""

import math
from dataclasses import dataclass, replace
from typing import Any

from agent.config import Config
from agent.isv.slots import MAX_EXPOSURE, MAX_PARTICIPATION, MIN_ORDER

UNIVERSE_VOLATILITY, TRACKING_ERROR, SCALED_LEVERAGE = 0.1, 0.05, 10.0  # where the settings leave them open


@dataclass(frozen=True)
class Constraints:
    """The `account` settings with their defaults worked out, and the slots that limit a position.

    target_volatility and capital are 0 where there is none, and a limit that does not apply is infinite.
    whole_lots: with a capital, positions are whole lots. impact and max_participation need a capital too.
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
    whole_lots: bool = True
    impact: float = 0.0
    allow_short: bool = True
    max_weight: float = math.inf
    max_group_weight: float = math.inf
    min_net: float = -math.inf
    max_net: float = math.inf
    max_participation: float = math.inf
    rebalance: str | None = None
    benchmark: str | None = None

    @classmethod
    def of(cls, config: Config, several: bool) -> "Constraints":
        """Those of the settings' own kind of model."""
        return cls.for_weights(config) if "weights" in config.kinds else cls._with_defaults(config, several)

    @classmethod
    def _with_defaults(cls, config: Config, several: bool) -> "Constraints":
        account = config.account
        target = account.target_volatility
        if target is None:
            target = TRACKING_ERROR if account.benchmark else UNIVERSE_VOLATILITY if several else 0.0
        max_weight, max_exposure = account.max_weight or math.inf, config.isv["max_exposure"]
        if target and max_exposure != MAX_EXPOSURE.default and account.max_weight != 0:
            max_weight = min(max_weight, max_exposure)
        low, high = -math.inf, math.inf
        if account.benchmark and not account.allow_short:  # fully invested, as far as the other end allows
            low = 1.0 if account.max_net is None else min(account.max_net, 1.0)
            high = 1.0 if account.min_net is None else max(account.min_net, 1.0)
        names = ("max_exposure", "drift_limit", "stop_loss_vols", "rebalance_band", "max_risk_scale")
        slots: dict[str, Any] = {name: config.isv[name] for name in names}
        return cls(
            by_risk=several or target > 0,
            netting=account.netting,
            neutral=account.neutral,
            target_volatility=target,
            max_leverage=account.max_leverage or (SCALED_LEVERAGE if target else math.inf),
            min_order=account.min_order,
            capital=account.capital or 0.0,
            cash_rate=account.cash_rate,
            impact=config.market.impact,
            allow_short=bool(account.allow_short),
            max_weight=max_weight,
            max_group_weight=account.max_group_weight or math.inf,
            min_net=low if account.min_net is None else account.min_net,
            max_net=high if account.max_net is None else account.max_net,
            max_participation=account.max_participation or math.inf,
            rebalance=account.rebalance,
            benchmark=account.benchmark,
            **slots,
        )

    @classmethod
    def for_weights(cls, config: Config) -> "Constraints":
        """For weights that are taken as they stand: only the limits that the user has set."""
        account, exposure = config.account, config.isv["max_exposure"]
        usual = cls._with_defaults(config, several=True)
        return replace(
            usual,
            neutral=False,
            target_volatility=0.0,
            drift_limit=math.inf,
            max_leverage=account.max_leverage or math.inf,
            min_order=0.0 if account.min_order == MIN_ORDER.default else account.min_order,
            max_weight=min(usual.max_weight, math.inf if exposure == MAX_EXPOSURE.default else exposure),
            min_net=-math.inf if account.min_net is None else account.min_net,
            max_net=math.inf if account.max_net is None else account.max_net,
            max_participation=math.inf
            if account.max_participation == MAX_PARTICIPATION.default
            else usual.max_participation,
        )
