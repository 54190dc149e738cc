"""The limits on an account's weights, and the orders nearest to those wanted that keep within them.

What cannot trade comes first, then each instrument's own limits, and then those on sums of weights.
"""

import math
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints, Mask
from agent.jit import in_place
from agent.portfolio.constraints import Constraints
from agent.portfolio.optimiser import solve
from agent.portfolio.problem import (
    ASSET,
    BROKEN,
    GROSS,
    GROUP,
    NET,
    NEUTRAL,
    SLACK,
    Problem,
    Records,
    no_limits,
)

ROUNDING = 1e-9  # of a lot or of a limit


class LimitFlag(IntFlag):
    """The limits that bound a decision, or that it could not keep. The first four are `1 << row`."""

    NET = 1
    GROSS = 2
    GROUP_WEIGHT = 4
    NEUTRAL = 8
    WEIGHT = 16
    LONG_ONLY = 32
    PARTICIPATION = 64

    @property
    def settings(self) -> str:
        """The settings behind one limit."""
        names = {
            "NET": "min_net or max_net",
            "GROSS": "max_leverage",
            "NEUTRAL": "neutral",
            "LONG_ONLY": "allow_short",
        }
        return "account." + names.get(str(self.name), f"max_{self.name}".lower())


WEIGHT, LONG_ONLY, PARTICIPATION = map(int, (LimitFlag.WEIGHT, LimitFlag.LONG_ONLY, LimitFlag.PARTICIPATION))


class Limits(NamedTuple):
    """Weights are exposures over equity, and a limit that does not apply is infinite.

    drift: prices may carry a weight to this many times `max_weight` before an order cuts it back.
    max_participation: the largest order, over `Book.liquidity`.
    """

    allow_short: bool = True
    max_weight: float = math.inf
    drift: float = 1.0
    max_group_weight: float = math.inf
    min_net: float = -math.inf
    max_net: float = math.inf
    max_gross: float = math.inf
    max_participation: float = math.inf

    @classmethod
    def of(cls, constraints: Constraints) -> "Limits":
        return cls(
            allow_short=constraints.allow_short,
            max_weight=float(constraints.max_weight),
            max_group_weight=float(constraints.max_group_weight),
            min_net=float(constraints.min_net),
            max_net=float(constraints.max_net),
            max_gross=float(constraints.max_leverage),
            max_participation=float(constraints.max_participation) if constraints.capital else math.inf,
        )


class Book(NamedTuple):
    """An account at one time, by instrument. Values are over its equity.

    target: the orders that stand, or else `held`. open_: the instrument takes an order now.
    flat: none of it may be held. lot: one lot's value, or 0. liquidity: the value that a bar usually trades.
    groups: each one's number. order: the instruments, sorted by that.
    """

    held: Floats
    target: Floats
    open_: Mask
    flat: Mask
    lot: Floats
    liquidity: Floats
    groups: Ints
    order: Ints

    @classmethod
    def of(cls, held: Floats, target: Floats, groups: Ints) -> "Book":
        """One in which everything is open, in any amount. It shares `held` and `target` with the caller."""
        count = len(held)
        open_, flat, order = np.ones(count, bool), np.zeros(count, bool), np.argsort(groups, kind="stable")
        return cls(held, target, open_, flat, np.zeros(count), np.full(count, np.inf), groups, order)


class Workspace(NamedTuple):
    """Room for a problem of up to so many instruments. members: the instrument behind each asset."""

    assets: Records
    starts: Ints
    limits: Records
    members: Ints
    no_loadings: Floats

    @classmethod
    def of(cls, groups: Ints) -> "Workspace":
        count = len(groups)
        starts, members = np.zeros((2, count + 1), np.int64)
        return cls(np.zeros(count, ASSET), starts, no_limits(groups.max() + 1), members, np.zeros((0, 1)))


@in_place
def bounded_problem(limits: Limits, book: Book, free: Mask, work: Workspace) -> Problem:
    """A problem over the instruments that are or may be held, with its holdings, bounds and limits filled in.

    Those that are not `free` stay at their standing orders.
    """
    held, target, _, flat, _, liquidity, groups, order = book
    assets, starts, table, members, no_loadings = work
    count, present, last = 0, 0, -1
    for k in order:
        if flat[k] and held[k] == 0 and target[k] == 0:
            continue
        if groups[k] != last:
            starts[present], present, last = count, present + 1, groups[k]
        asset, members[count] = assets[count], k
        asset.held = asset.low = asset.high = target[k]
        if free[k]:
            low, high = (0.0, 0.0) if flat[k] else _bounds(limits, held[k])
            most = _largest_order(limits, liquidity[k])
            asset.held, lowest, highest = held[k], held[k] - most, held[k] + most
            asset.low, asset.high = min(max(low, lowest), highest), max(min(high, highest), lowest)
        count += 1
    starts[present], table = count, table[: GROUP + 2 * present]
    for row in range(len(table)):
        most = limits.max_group_weight if row % 2 == GROUP % 2 else math.inf
        table[row].low, table[row].high, table[row].dual = -most, most, 0.0
    table[NET].low, table[NET].high, table[GROSS].high = limits.min_net, limits.max_net, limits.max_gross
    return Problem(assets[:count], starts[: present + 1], no_loadings, held[:0], table, held[:0])


@in_place
def _bounds(limits: Limits, held: float) -> tuple[float, float]:
    cap = limits.max_weight
    if abs(held) > limits.drift * cap:
        held = 0.0
    return min(-cap, held) if limits.allow_short else 0.0, max(cap, held)


@in_place
def _largest_order(limits: Limits, liquidity: float) -> float:
    return limits.max_participation * liquidity if limits.max_participation < math.inf else math.inf


@in_place
def binding(limits: Limits, book: Book, problem: Problem, members: Ints) -> tuple[int, int]:
    """The `LimitFlag`s of the limits that bind a solved problem; and neutrality's, if it broke."""
    _, _, open_, flat, _, liquidity, _, _ = book
    assets, table, bound, broken = problem.assets, problem.limits, 0, 0
    for row in range(len(table)):
        flag = 1 << (row if row < GROUP else GROUP + row % 2)
        bound, broken = (
            bound | flag * (table[row].status != SLACK),
            broken | flag * (table[row].status == BROKEN),
        )
    for i in range(len(assets)):
        asset, k = assets[i], members[i]
        if open_[k] and (asset.weight == asset.low or asset.weight == asset.high):
            bound |= _bound_by(asset.weight, asset.held, flat[k], _largest_order(limits, liquidity[k]))
    return bound, broken & 1 << NEUTRAL


@in_place
def _bound_by(weight: float, held: float, flat: bool, largest_order: float) -> int:
    """The flag of the limit behind the bound at which an instrument's weight lies."""
    if flat and weight == 0:
        return 0
    if abs(weight - held) >= largest_order * (1 - ROUNDING):
        return PARTICIPATION
    return WEIGHT if weight != 0 else LONG_ONLY


@in_place(shared=True)
def place_within(
    limits: Limits, book: Book, wanted: Floats, least: Floats, work: Workspace
) -> tuple[int, int]:
    """Set the open instruments' targets as near to `wanted` as the limits and whole lots allow.

    least: a smaller order is sent only if it closes a position or a limit needs it, and none leaves less.
    Returns the `LimitFlag`s of the limits that changed the orders, and of those that the targets still pass.
    """
    _, target, open_, flat, lots, liquidity, _, _ = book
    problem, members, bound, any_open = bounded_problem(limits, book, open_, work), work.members, 0, False
    assets, starts, table = problem.assets, problem.starts, problem.limits
    for i in range(len(assets)):
        asset, k = assets[i], members[i]
        weight, any_open = min(max(wanted[k], asset.low), asset.high), any_open or open_[k]
        if open_[k] and weight != wanted[k]:
            bound |= _bound_by(weight, asset.held, flat[k], _largest_order(limits, liquidity[k]))
        if lots[k] > 0 and not asset.low <= asset.held == weight <= asset.high:
            low, high = np.ceil(asset.low / lots[k] - ROUNDING), np.floor(asset.high / lots[k] + ROUNDING)
            asset.low, asset.high = (
                (low * lots[k], high * lots[k]) if low <= high else (asset.held, asset.held)
            )
            weight = min(max(weight, asset.low), asset.high)
        if weight != asset.held and abs(weight) < max(least[k], 1e-12) and asset.low <= 0 <= asset.high:
            weight = 0.0
        small = abs(weight - asset.held) < least[k] and weight != 0 and asset.low <= asset.held <= asset.high
        # Least squares. Costs make it adjust the orders that are going anyway, before it adds small ones,
        # and those before it touches what was to be left alone. A position that is to close stays closed.
        asset.cost = 1e-1 if weight == asset.held else 1e-2 if small else 0.0
        asset.forecast = asset.weight = asset.held if small else weight
        asset.long_carry = asset.short_carry = 1e-1 if weight == 0 else 0.0
        asset.variance, asset.impact, asset.risk = 1.0, 0.0, 0.0
    if not any_open:
        return 0, 0
    passed = _breached_limits(assets, starts, table, 0.0)
    if passed:
        bound |= passed
        solve(problem, 1.0)
    passed = _breached_limits(assets, starts, table, _round_to_lots(assets, starts, table, lots, members))
    for i in range(len(assets)):
        weight = target[members[i]] = assets[i].weight
        passed |= WEIGHT * (abs(weight) > limits.drift * limits.max_weight * (1 + ROUNDING))
        passed |= LONG_ONLY * (weight < 0 and not limits.allow_short)
    return bound, passed


@in_place
def _breached_limits(assets: Records, starts: Ints, limits: Records, lot: float) -> int:
    """Sum the weights, and return the flags of the limits passed. The net may fall short by a lot."""
    net, gross, flags = 0.0, 0.0, 0
    for group in range(len(starts) - 1):
        own, limit = 0.0, limits[GROUP + 2 * group]
        for i in range(starts[group], starts[group + 1]):
            own, gross = own + assets[i].weight, gross + abs(assets[i].weight)
        limit.value, net = own, net + own
        flags |= (abs(own) > limit.high + ROUNDING) << GROUP
    limits[NET].value, limits[GROSS].value = net, gross
    flags |= (not limits[NET].low - lot - ROUNDING <= net <= limits[NET].high + ROUNDING) << NET
    return flags | (gross > limits[GROSS].high + ROUNDING) << GROSS


@in_place
def _round_to_lots(assets: Records, starts: Ints, limits: Records, lots: Floats, members: Ints) -> float:
    """Each order goes to the nearest whole lot within its bounds. While that passes a limit, the one that
    helps and was nearest to a tie goes the other way instead. Returns the largest lot of an order.
    """
    largest = 0.0
    for i in range(len(assets)):
        asset, lot = assets[i], lots[members[i]]
        asset.forecast = asset.slope = exact = asset.weight  # `slope` now holds the other way to round it
        if lot > 0 and exact != asset.held:
            low, high = np.ceil(asset.low / lot - ROUNDING), np.floor(asset.high / lot + ROUNDING)
            if low > high:  # less than a lot may trade
                asset.weight = asset.slope = asset.held
                continue
            near = np.sign(exact) * np.floor(abs(exact) / lot + 0.5)
            far = near + (np.sign(exact / lot - near) if abs(exact / lot - near) > ROUNDING else 0.0)
            asset.weight = _whole(min(max(near, low), high), lot, asset.held)
            asset.slope = _whole(min(max(far, low), high), lot, asset.held)
            largest = max(largest, lot)
    while largest > 0 and _breached_limits(assets, starts, limits, 0.0):
        best, nearest = -1, math.inf
        for group in range(len(starts) - 1):
            for i in range(starts[group], starts[group + 1]):
                asset = assets[i]
                change, growth = asset.slope - asset.weight, abs(asset.slope) - abs(asset.weight)
                before = _excess(limits, group, 0.0, 0.0)
                if change != 0 and _excess(limits, group, change, growth) < before - ROUNDING:
                    distance = (asset.slope - asset.forecast) / change
                    best, nearest = (i, distance) if distance < nearest else (best, nearest)
        if best < 0:
            break
        assets[best].weight = assets[best].slope
    return largest


@in_place
def _whole(lots: float, lot: float, held: float) -> float:
    """The weight of so many lots: `held` itself if it is that but for rounding, so that no order follows."""
    return held if lots != 0 and abs(lots * lot - held) < 1e-6 * lot else lots * lot


@in_place
def _excess(limits: Records, group: int, change: float, growth: float) -> float:
    """How far the limits would be passed after a change in this group. Too little net weighs the least."""
    own, net, gross = limits[GROUP + 2 * group], limits[NET], limits[GROSS]
    over = max(abs(own.value + change) - own.high, 0.0) + max(net.value + change - net.high, 0.0)
    return 1e6 * (over + max(gross.value + growth - gross.high, 0.0)) + max(net.low - net.value - change, 0.0)
