"""Refuses limits that cannot all hold, or cannot be applied, before anything is trained."""

import math
from collections.abc import Iterator

import numpy as np

from agent.config import Config
from agent.config.sections import DECISIONS_A_YEAR
from agent.dataset.bars import NS_PER_YEAR
from agent.dataset.benchmark import require_benchmark
from agent.dataset.dataset import Dataset
from agent.errors import SettingsError
from agent.isv.slots import IMPACT, MAX_PARTICIPATION
from agent.portfolio.constraints import Constraints


def check_limits(dataset: Dataset, config: Config, tested: range) -> None:
    """tested: the time indexes that an account will trade."""
    constraints = Constraints.of(config, dataset.execution.several)
    if constraints.benchmark:
        require_benchmark(dataset, constraints.benchmark, tested)
    if "weights" in config.kinds and config.account.neutral:
        raise SettingsError(
            "account.neutral cannot be applied to model.kind=weights, which are taken as they stand."
        )
    if constraints.max_group_weight < math.inf and not any(
        one.group for one in dataset.execution.terms.values()
    ):
        raise SettingsError("account.max_group_weight needs groups: give market.terms a `group` column.")
    _check_net(dataset, config, constraints, tested)
    lacking = (
        "account.capital"
        if not constraints.capital
        else ""
        if dataset.liquidity.any()
        else "volume in the instrument's units"
    )
    if lacking and config.account.max_participation not in (0, MAX_PARTICIPATION.default):
        raise SettingsError(f"account.max_participation cannot be applied without {lacking}.")


def idle_settings(dataset: Dataset, config: Config) -> Iterator[str]:
    """A warning for each of these settings that can have no effect."""
    impact, account = config.market.impact, config.account
    wanted = (impact or account.max_participation) if account.capital else impact not in (0, IMPACT.default)
    if wanted and not dataset.liquidity.any():
        yield "With no volume in the instrument's units, no impact is charged and orders may be of any size."
    elif wanted and not account.capital:
        yield "Without account.capital, market.impact acts only on the report's capacity."
    # A stored policy may have a lot that its user never set.
    if config.market.default_lot and not account.capital and "policy" not in config.kinds:
        yield "Without account.capital, market.default_lot has no effect: units are fractional."
    if "weights" in config.kinds and account.target_volatility:
        yield "account.target_volatility sizes only the baselines: weights are taken as they stand."
    if account.rebalance and DECISIONS_A_YEAR[account.rebalance] * dataset.bar_ns > 0.9 * NS_PER_YEAR:
        yield f"account.rebalance={account.rebalance} has no effect on bars of this size."


def _check_net(dataset: Dataset, config: Config, limits: Constraints, tested: range) -> None:
    """Every other limit allows an account in cash, so only a net away from 0 can be in conflict."""
    account, low, high = config.account, limits.min_net, limits.max_net
    if low == high and len(dataset.symbols) == 1:
        raise SettingsError(
            f"account.min_net and account.max_net are both {low:g}, which leaves one instrument nothing to "
            "decide. Long only against a benchmark that is their default: set account.min_net=0."
        )
    if not (needed := max(low, -high, 0)):
        return
    name = f"account.min_net={low:g}" if low > 0 else f"account.max_net={high:g}"
    if low > 0 and account.min_net is None:
        name += ", as long only against a benchmark,"
    present = dataset.rows_from(tested.stop) > dataset.rows_from(tested.start)
    sizes, weight = np.bincount(dataset.groups[present]), limits.max_weight
    by_weight = "account.max_weight" if weight == account.max_weight else "isv.max_exposure"
    by_group = np.minimum(sizes[sizes > 0] * weight, limits.max_group_weight)
    room = {
        "account.allow_short=false": 0 if high < 0 and not limits.allow_short else math.inf,
        "account.neutral": 0 if limits.neutral else math.inf,
        "account.flat_at": 0 if account.flat_at else math.inf,
        f"account.max_leverage={limits.max_leverage:g}": limits.max_leverage,
        f"isv.max_exposure={limits.max_exposure:g}": math.inf
        if limits.target_volatility
        else limits.max_exposure,
        f"{by_weight}={weight:g} over {present.sum():,} instruments": present.sum() * weight,
        f"account.max_group_weight={limits.max_group_weight:g} over {len(by_group):,} groups": by_group.sum(),
    }
    for other, most in room.items():
        if most < needed * (1 - 1e-9):
            raise SettingsError(f"{name} cannot hold with {other}, which leaves room for a net of {most:g}.")
