"""From a view to the exposures wanted: equal risk, the volatility target and the limit on leverage."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.account.rules import Rules
from agent.account.stretch import Stretch
from agent.account.team import Risk, View
from agent.core.holdings import Wish
from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.cross import gone_after
from agent.dataset.features import RETURN_CLIP
from agent.dataset.terms import Terms


def weights(counted: Mask, groups: Ints) -> Floats:
    """Equal shares for the groups that have an instrument, and for the instruments within each."""
    sizes = _group_sums(counted, groups)
    present = (counted / np.maximum(sizes, 1)).sum(-1, keepdims=True).round()
    return counted / np.maximum(sizes * present, 1)


def hedged(position: Floats, counted: Mask, groups: Ints) -> Floats:
    """Positions that add to 0 within each group. They are halved, so that none is more than a cap."""
    mean = _group_sums(position * counted, groups) / np.maximum(_group_sums(counted, groups), 1)
    return (position - mean) * counted / 2


def full_positions(weight: Floats, volatility: Floats, rules: Rules, risk: Risk) -> Floats:
    """The exposure that stands for one cap in each instrument."""
    if not rules.target_volatility:
        return rules.max_exposure * weight
    # A narrower portfolio is less diversified than the one that the level was fitted on.
    breadth = 1 / np.maximum((weight**2).sum(-1, keepdims=True), 1e-12)
    return (
        rules.target_volatility
        * risk.level
        * np.sqrt(np.minimum(breadth / risk.breadth, 1))
        * weight
        / volatility
    )


def lot_units(terms: Terms) -> float:
    """What the price is multiplied by to give one lot's value."""
    return (terms.lot or 1.0) * (terms.multiplier or 1.0)


class Standing(NamedTuple):
    """The instruments, on the last axis: each one's share of the risk, and whether it must be flat."""

    weight: Floats
    flat: Mask


def aims(
    view: View, now: Standing, before: Standing, volatility: Floats, groups: Ints, rules: Rules, risk: Risk
) -> tuple[Floats, Floats, Mask]:
    """At one moment or many: the exposures wanted, those of full positions, and where the former are news."""
    full = full_positions(now.weight, volatility, rules, risk)
    position, changed = _position(view.position, now.flat, groups, rules), view.changed
    if rules.neutral:
        changed = _group_sums(changed, groups) > 0
    if not rules.target_volatility:  # nothing else would rebalance as instruments come and go
        changed = changed | (now.weight != before.weight).any(-1, keepdims=True)
    return within_leverage(position * full, rules), full, changed | now.flat | before.flat


def size(stretch: Stretch, view: View, rules: Rules, risk: Risk) -> Wish:
    """The wishes at every moment of a stretch."""
    desk = stretch.desk
    now = Standing(weights(stretch.counted, desk.groups), stretch.flat)
    before = Standing._make(np.insert(column[:-1], 0, 0, axis=0) for column in now)
    wanted, full, changed = aims(view, now, before, stretch.risk, desk.groups, rules, risk)
    lot = np.zeros(full.shape)
    if rules.capital:
        units = [lot_units(desk.terms(k)) for k in range(len(stretch.own))]
        lot = stretch.column("close") * units / rules.capital
    live = stretch.live | stretch.written_off
    return Wish(wanted, full, bands(_kept(changed, live), rules), lot, live)


def within_leverage(wanted: Floats, rules: Rules) -> Floats:
    """All positions shrink together."""
    return wanted / np.maximum(np.abs(wanted).sum(-1, keepdims=True) / rules.max_leverage, 1)


def bands(changed: Mask, rules: Rules) -> Floats:
    """A new view is worth the minimum order. Only a large change in volatility resizes an old one."""
    resting = max(rules.rebalance_band, rules.min_order) if rules.target_volatility else math.inf
    return np.where(changed, rules.min_order, resting)


def fit_risk(stretch: Stretch, view: View, rules: Rules) -> Risk:
    """The scale at which this view would have had a yearly volatility of 1.

    A view that is mostly flat is not levered up without bound: whatever it lacks of `1 / max_risk_scale`
    of a cap is counted as though it had been held. Variances here are sums of squares over the stretch.
    """
    groups, step = stretch.desk.groups, stretch.steps
    weight = weights(stretch.counted, groups)
    # A hole in the calendar has time but no bars, and would pass for calm.
    used = np.flatnonzero(weight[:-1].any(1) & (np.diff(stretch.time) <= gone_after(stretch.desk.bar_ns)))
    if not len(used):
        return Risk()
    weight, bars = weight[used], stretch.ends_in[used]
    position = _position(view.position, stretch.flat, groups, rules)[used]
    moves = np.clip((step.move + step.income)[used] / stretch.risk[used], -RETURN_CLIP, RETURN_CLIP)

    def variance(caps: Floats | float) -> float:
        """That of a portfolio which holds so many caps of each instrument."""
        return float((np.bincount(bars - bars[0], (caps * weight * moves).sum(1)) ** 2).sum())

    # What a cap in everything would risk, were the instruments independent, and at the most.
    if rules.neutral:  # `hedged` halves the positions
        independent = invested = float(((weight * hedged(moves, weight > 0, groups)) ** 2).sum())
        mean_square = float((weight * (2 * position) ** 2).sum(1).mean())
    else:
        independent = float(((weight * moves) ** 2).sum())
        invested = max(variance(1.0), independent)
        mean_square = float((weight * position**2).sum(1).mean())
    least = rules.max_risk_scale**-2
    total = variance(position) + max(least - mean_square, 0) * invested
    total = max(total, least * independent / 2)  # positions may have cancelled by luck
    years, breadth = float(stretch.years[used].sum()), 1 / float((weight**2).sum(1).mean())
    return Risk(math.sqrt(years / total) if total else 0.0, breadth)


def _position(position: Floats, flat: Mask, groups: Ints, rules: Rules) -> Floats:
    return hedged(position, ~flat, groups) if rules.neutral else position * ~flat


def _kept(changed: Mask, live: Mask) -> Mask:
    """News that came while an instrument had no bar is still news at its next."""
    if live.all():
        return changed
    moment = np.arange(len(live))[:, None]
    news, bar = (np.maximum.accumulate(np.where(mask, moment, -1)) for mask in (changed, live))
    return news > np.vstack((np.full(live.shape[1], -1), bar[:-1]))


def _group_sums(values: NDArray[Any], groups: Ints) -> NDArray[Any]:
    """For each instrument, on the last axis, the sum over its group."""
    if len(groups) == 1:
        return values
    sums = np.empty(values.shape)
    for group in range(groups.max() + 1):
        sums[..., groups == group] = values[..., groups == group].sum(-1, keepdims=True)
    return sums
