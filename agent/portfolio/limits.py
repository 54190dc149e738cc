"""The limits on an account's weights, and the orders nearest to those wanted that keep within them.

What cannot trade comes first, then each instrument's own limits, and then those on sums of weights.
"""

import math
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints, Mask
from agent.jit import jit
from agent.portfolio.constraints import Constraints
from agent.portfolio.optimiser import solve
from agent.portfolio.problem import ASSET, GROSS, GROUP, NET, Problem, Records, no_limits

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


@jit(_nrt=False)
def set_up(limits: Limits, book: Book, free: Mask, work: Workspace) -> Problem:
    """A problem over the instruments that are or may be held, with its holdings, bounds and limits filled in.

    Those that are not `free` stay at their standing orders.
    """
    count, groups, last = 0, 0, -1
    for k in book.order:
        if book.flat[k] and book.held[k] == 0 and book.target[k] == 0:
            continue
        if book.groups[k] != last:
            work.starts[groups], groups, last = count, groups + 1, book.groups[k]
        asset, work.members[count] = work.assets[count], k
        asset.held = asset.low = asset.high = book.target[k]
        if free[k]:
            held, most = book.held[k], _largest_order(limits, book, k)
            low, high = (0.0, 0.0) if book.flat[k] else _bounds(limits, held)
            asset.held = held
            asset.low, asset.high = (
                min(max(low, held - most), held + most),
                max(min(high, held + most), held - most),
            )
        count += 1
    work.starts[groups] = count
    table = work.limits[: GROUP + 2 * groups]
    for row in range(len(table)):
        most = limits.max_group_weight if row % 2 == GROUP % 2 else math.inf
        table[row].low, table[row].high, table[row].dual = -most, most, 0.0
    table[NET].low, table[NET].high, table[GROSS].high = limits.min_net, limits.max_net, limits.max_gross
    none = book.held[:0]
    return Problem(work.assets[:count], work.starts[: groups + 1], work.no_loadings, none, table, none)


@jit
def _bounds(limits: Limits, held: float) -> tuple[float, float]:
    cap = limits.max_weight
    if abs(held) > limits.drift * cap:
        held = 0.0
    return min(-cap, held) if limits.allow_short else 0.0, max(cap, held)


@jit(_nrt=False)
def _largest_order(limits: Limits, book: Book, k: int) -> float:
    return limits.max_participation * book.liquidity[k] if limits.max_participation < math.inf else math.inf


@jit(_nrt=False)
def binding(limits: Limits, book: Book, problem: Problem, members: Ints) -> int:
    """The `LimitFlag`s of the limits that hold a solved problem's weights back."""
    flags = 0
    for row in range(len(problem.limits)):
        if problem.limits[row].status:
            flags |= 1 << (row if row < GROUP else GROUP + row % 2)
    for i in range(len(problem.assets)):
        asset, k = problem.assets[i], members[i]
        if book.open_[k] and (asset.weight == asset.low or asset.weight == asset.high):
            flags |= _bound_by(limits, book, k, asset.weight)
    return flags


@jit(_nrt=False)
def _bound_by(limits: Limits, book: Book, k: int, weight: float) -> int:
    """The flag of the limit behind the bound at which an instrument's weight lies."""
    if book.flat[k] and weight == 0:
        return 0
    if abs(weight - book.held[k]) >= _largest_order(limits, book, k) * (1 - ROUNDING):
        return PARTICIPATION
    return WEIGHT if weight != 0 else LONG_ONLY


@jit(_nrt=False)
def place_within(
    limits: Limits, book: Book, wanted: Floats, least: Floats, work: Workspace
) -> tuple[int, int]:
    """Set the open instruments' targets as near to `wanted` as the limits and whole lots allow.

    least: a smaller order is sent only if it closes a position or a limit needs it.
    Returns the `LimitFlag`s of the limits that changed the orders, and of those that the targets still pass.
    """
    problem = set_up(limits, book, book.open_, work)
    assets, members, bound, any_open = problem.assets, work.members, 0, False
    for i in range(len(assets)):
        # Least squares. Costs make it adjust the orders that are going anyway, before it adds small ones,
        # and those before it touches what was to be left alone. A position that is to close stays closed.
        asset, k = assets[i], members[i]
        weight = min(max(wanted[k], asset.low), asset.high)
        if book.open_[k] and weight != wanted[k]:
            bound |= _bound_by(limits, book, k, weight)
        any_open |= book.open_[k]
        small = abs(weight - asset.held) < least[k] and weight != 0 and asset.low <= asset.held <= asset.high
        asset.cost = 1e-1 if weight == asset.held else 1e-2 if small else 0.0
        asset.forecast = asset.weight = asset.held if small else weight
        asset.long_carry = asset.short_carry = 1e-1 if weight == 0 else 0.0
        asset.variance, asset.impact, asset.risk = 1.0, 0.0, 0.0
    if not any_open:
        return 0, 0
    if _passed(problem, 0.0):
        bound |= _passed(problem, 0.0)
        solve(problem, 1.0)
    largest = _round_to_lots(problem, book, members)

    flags = _passed(problem, largest)
    for i in range(len(assets)):
        weight = book.target[members[i]] = assets[i].weight
        flags |= WEIGHT * (abs(weight) > limits.drift * limits.max_weight * (1 + ROUNDING))
        flags |= LONG_ONLY * (weight < 0 and not limits.allow_short)
    return bound, flags


@jit(_nrt=False)
def _passed(problem: Problem, lot: float) -> int:
    """Sum the weights, and return the flags of the limits passed. The net may fall short by a lot."""
    assets, starts, _, _, limits, _ = problem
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


@jit(_nrt=False)
def _round_to_lots(problem: Problem, book: Book, members: Ints) -> float:
    """Each order goes to the nearest whole lot within its bounds. While that passes a limit, the one that
    helps and was nearest to a tie goes the other way instead. Returns the largest lot of an order.
    """
    assets, starts, _, _, limits, _ = problem
    largest = 0.0
    for i in range(len(assets)):
        asset, lot = assets[i], book.lot[members[i]]
        asset.forecast = asset.slope = exact = asset.weight  # `slope` now holds the other way to round it
        if lot > 0 and book.open_[members[i]] and exact != asset.held:
            low, high = np.ceil(asset.low / lot - ROUNDING), np.floor(asset.high / lot + ROUNDING)
            if low > high:  # less than a lot may trade
                asset.weight = asset.slope = asset.held
                continue
            near = np.sign(exact) * np.floor(abs(exact) / lot + 0.5)
            far = near + (np.sign(exact / lot - near) if abs(exact / lot - near) > ROUNDING else 0.0)
            asset.weight = _whole(min(max(near, low), high), lot, asset.held)
            asset.slope = _whole(min(max(far, low), high), lot, asset.held)
            largest = max(largest, lot)
    while largest > 0 and _passed(problem, 0.0):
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


@jit
def _whole(lots: float, lot: float, held: float) -> float:
    """The weight of so many lots: `held` itself if it is that but for rounding, so that no order follows."""
    return held if lots != 0 and abs(lots * lot - held) < 1e-6 * lot else lots * lot


@jit(_nrt=False)
def _excess(limits: Records, group: int, change: float, growth: float) -> float:
    """How far the limits would be passed after a change in this group. Too little net weighs the least."""
    own, net, gross = limits[GROUP + 2 * group], limits[NET], limits[GROSS]
    over = max(abs(own.value + change) - own.high, 0.0) + max(net.value + change - net.high, 0.0)
    return 1e6 * (over + max(gross.value + growth - gross.high, 0.0)) + max(net.low - net.value - change, 0.0)
