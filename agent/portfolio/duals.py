"""How the dual variable of one `LIMIT` moves. It is above 0 at the limit's high end, and below at its low."""

import math
from typing import Any

from agent.jit import in_place


@in_place
def aim_of(limit: Any) -> float:
    """The value that the sum must have for the dual to be right."""
    if limit.dual == 0:
        return min(max(limit.value, limit.low), limit.high)
    return limit.high if limit.dual > 0 else limit.low


@in_place
def residual_of(limit: Any) -> float:
    """Above 0 where the dual should rise. It is 0 for a dual that is pressed against its cap."""
    residual = limit.value - aim_of(limit)
    return 0.0 if abs(limit.dual) >= limit.penalty and residual * limit.dual > 0 else residual


@in_place
def _stop(limit: Any, direction: float) -> float:
    """How far the dual can go in this direction before its aim changes: to 0, or to its cap."""
    if limit.dual * direction < 0 and limit.low < limit.high:
        return 0.0
    return math.copysign(limit.penalty, direction)


@in_place
def room_for(limit: Any, step: float) -> float:
    """How many such steps take the dual to its stop."""
    return (_stop(limit, step) - limit.dual) / step if step != 0 else math.inf


@in_place
def move_dual(limit: Any, step: float) -> float:
    """Move the dual by this step, or up to its stop. Returns the step taken."""
    stop = _stop(limit, step)
    if abs(step) >= abs(stop - limit.dual) * (1 - 1e-7):
        step, limit.dual = stop - limit.dual, stop
    else:
        limit.dual += step
    return step


@in_place
def is_tight(limit: Any) -> bool:
    """Whether the dual would move to keep the sum where it is."""
    return (limit.dual != 0 or limit.low == limit.high) and abs(limit.dual) < limit.penalty


@in_place
def search_step(
    residual: float, slope: float, left: float, right: float, reach: float, count: int
) -> tuple[float, float, float]:
    """The next step toward the root of a falling function, and the bracket as distances from here.

    It is Newton's step, within a reach that grows. Bisection takes over where that leaves the bracket or
    is slow.
    """
    left, right = (0.0, right) if residual > 0 else (left, 0.0)
    size = min(abs(residual) / slope if slope > 0 else math.inf, reach * float(1 << min(2 * count, 62)))
    step = math.copysign(size, residual)
    if right - left < math.inf and (not left < step < right or (count > 8 and count % 2 == 1)):
        step = (left + right) / 2
    return step, left, right
