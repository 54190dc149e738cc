"""From a forecast to target weights: equal risk, the volatility target and the limit on leverage."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import NS_PER_DAY, Floats, Ints, Mask
from agent.dataset.folds import WARM_UP
from agent.dataset.state import resumed
from agent.dataset.window import Window
from agent.features.compute import Features
from agent.forecast.model import Forecast
from agent.portfolio.constraints import Constraints
from agent.portfolio.history import OptimiserState
from agent.portfolio.optimised import optimiser_for
from agent.portfolio.rebalance import Optimiser


class RiskScale(NamedTuple):
    """The scale under a volatility target, fitted before the bars that it sizes.

    level: times the target and an instrument's risk budget, over its volatility a bar, it is a full position.
    breadth: how many instruments of equal budget the portfolio then amounted to.
    """

    level: float = 0.0
    breadth: float = 1.0


@dataclass(frozen=True, eq=False)
class Targets:
    """What the portfolio asks of the ledger. A sub-account is a part of the capital that pays for its orders.

    weights: [sub-accounts, times, instruments], the exposures wanted. changed: where one is worth an order.
    full: [times, instruments], the exposure of a full position.
    volatility: for each of the dataset's rows, the unit of a new position's stop.
    open_: [times, instruments], where an order may be placed.
    optimiser: for a calibrated forecast. It chooses the weights as the ledger goes, since they depend on what
    is held, and `weights`, `changed` and `full` are then zeros.
    seeds, shares: each sub-account's number, and its share of the starting capital.
    """

    weights: Floats
    changed: Mask
    full: Floats
    volatility: Floats
    seeds: tuple[int, ...]
    shares: tuple[float, ...]
    open_: Mask
    optimiser: Optimiser | None = None


class PortfolioState(NamedTuple):
    """As at the latest time. pending: [sub-accounts, instruments], a change that waits for the next bar."""

    risk: Floats
    budget: Floats
    full: Floats
    flat: Mask
    pending: Mask

    @classmethod
    def initial(cls, accounts: int, instruments: int) -> "PortfolioState":
        risk, budget, full = np.zeros((3, instruments))
        return cls(risk, budget, full, np.zeros(instruments, bool), np.zeros((accounts, instruments), bool))


def target_weights(
    window: Window,
    features: Features,
    forecast: Forecast,
    constraints: Constraints,
    scale: RiskScale,
    state: Any = None,
) -> tuple[Targets, PortfolioState | OptimiserState]:
    """The optimiser's state is complete only once `ledger.trade` has gone through these targets, once."""
    takes_orders = (
        window.has_bar & (_is_due(window, constraints.rebalance) | window.flat) | window.written_off
    )
    if forecast.calibration:
        optimiser, state = optimiser_for(window, features, forecast, constraints, state)
        zeros = np.zeros((1, *window.shape))
        return Targets(
            zeros, zeros > 0, zeros[0], features.volatility, (0,), (1.0,), takes_orders, optimiser
        ), state
    accounts, groups, count = forecast.accounts(constraints.netting), window.dataset.groups, window.shape[1]
    before = resumed(state, count, partial(PortfolioState.initial, len(accounts), count))
    budget, risk = risk_budgets(window.tradable, groups), window.latest(features.risk, before.risk)
    full = constraints.max_exposure * budget
    if constraints.target_volatility:
        # A narrower portfolio is less diversified than the one that the scale was fitted on.
        breadth = 1 / np.maximum((budget**2).sum(1, keepdims=True), 1e-12)
        level = constraints.target_volatility * scale.level * np.sqrt(np.minimum(breadth / scale.breadth, 1))
        full = level * budget / measured_risk(window, risk)

    position = np.array([account.position for account in accounts.values()])
    weights = allowed(position, window.flat, groups, constraints.neutral) * full
    if forecast.as_weights:  # a full position is then only the unit of the smallest order, and caps nothing
        weights, full = position * ~window.flat, np.maximum(2 * np.abs(position[0]), 1.0)
    weights /= np.maximum(np.abs(weights).sum(-1, keepdims=True) / constraints.max_leverage, 1)

    changed = np.array([account.changed for account in accounts.values()])
    if constraints.neutral:
        changed = _group_sums(changed, groups) > 0
    if (
        not constraints.target_volatility and not forecast.as_weights
    ):  # nothing else would rebalance as instruments come and go
        changed |= (budget != _previous(budget, before.budget)).any(1, keepdims=True)
    changed |= window.flat | _previous(window.flat, before.flat)
    changed = _until_ordered(changed, takes_orders, before.pending)

    shares = tuple(account.share for account in accounts.values())
    after = PortfolioState(
        risk[-1], budget[-1], full[-1], window.flat[-1], changed[:, -1] & ~takes_orders[-1]
    )
    return Targets(weights, changed, full, features.volatility, tuple(accounts), shares, takes_orders), after


def for_another_model(state: Any, forecast: Forecast, instruments: int, runs_on: bool) -> Any:
    """The state from which to trade a new model's forecast. runs_on: the account still has its positions."""
    if forecast.calibration:
        return state if isinstance(state, OptimiserState) else None
    if not runs_on:
        return None
    return PortfolioState.initial(1, instruments)._replace(pending=np.ones((1, instruments), bool))


def risk_budgets(tradable: Mask, groups: Ints) -> Floats:
    """Equal shares for the groups that have a tradable instrument, and for the instruments within each."""
    sizes = _group_sums(tradable, groups)
    present = (tradable / np.maximum(sizes, 1)).sum(-1, keepdims=True).round()
    return tradable / np.maximum(sizes * present, 1)


def measured_risk(window: Window, risk: Floats) -> Floats:
    """The volatility that sizes a position is infinite until there have been moves to measure."""
    return np.where((window.dataset.with_before("age")[window.rows] >= WARM_UP) & (risk > 0), risk, np.inf)


def allowed(position: Floats, flat: Mask, groups: Ints, neutral: bool) -> Floats:
    """0 where `flat`. If `neutral` they add to 0 in each group, and are halved, so that none is above 1."""
    position = position * ~flat
    if not neutral:
        return position
    mean = _group_sums(position, groups) / np.maximum(_group_sums(~flat, groups), 1)
    return (position - mean) * ~flat / 2


def _is_due(window: Window, rebalance: str | None) -> Mask | bool:
    """Whether each instrument's latest bar is its first of a day, a week, a month or a quarter."""
    if rebalance is None:
        return True

    def period(time: Ints) -> Ints:
        days = time // NS_PER_DAY
        if rebalance in ("day", "week"):
            return days if rebalance == "day" else (days + 4) // 7  # from Sunday, when some markets open
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(int) // (
            1 if rebalance == "month" else 3
        )

    previous = window.latest(window.dataset.previous_time, window.dataset.before.time)
    return period(window.time)[:, None] != period(previous)


def _previous(table: NDArray[Any], before: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate((before[None], table[:-1]))


def _until_ordered(changed: Mask, takes_orders: Mask, pending: Mask) -> Mask:
    """A change that came while an instrument had no bar still stands at its next."""
    changed[:, 0] |= pending
    if takes_orders.all():
        return changed
    time = np.arange(len(takes_orders), dtype=np.int32)[:, None]
    change, order = (np.maximum.accumulate(np.where(mask, time, -1), -2) for mask in (changed, takes_orders))
    return change > _previous(order, np.full(order.shape[1], -1))


def _group_sums(values: NDArray[Any], groups: Ints) -> NDArray[Any]:
    """For each instrument, on the last axis, the sum over its group."""
    if not groups.any():
        return values.sum(-1, keepdims=True) + np.zeros(len(groups))
    order = np.argsort(groups, kind="stable")
    first = np.searchsorted(groups[order], np.arange(groups.max() + 1))
    return np.add.reduceat(values[..., order], first, -1, float)[..., groups]
