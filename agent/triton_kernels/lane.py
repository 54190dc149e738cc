"""One bar of one account, from its direction to its next state."""

import triton
import triton.language as tl

from agent.core.records import Lane, LedgerTerms
from agent.dataset.steps import Step
from agent.triton_kernels import quick
from agent.triton_kernels.cooldown import cool, count_down, count_trade
from agent.triton_kernels.launch import Pointer, Value, Values
from agent.triton_kernels.ledger import settle
from agent.triton_kernels.orders import wanted_exposure


@triton.jit
def flat_lane(zero: Value, cooldown: Value) -> Lane:
    return Lane(zero, zero, zero, zero, zero, zero + cooldown)


@triton.jit
def advance(
    lane: Lane, direction: Value, size: Value, step: Step, terms: LedgerTerms, isv: Pointer
) -> Values:
    """The next state, the target that was ordered, and its fill."""
    target = wanted_exposure(direction, size, lane.exposure, isv)
    judged = lane.pnl - terms.rate * tl.abs(lane.exposure)  # at the close, before the fill is known
    ends = (lane.exposure != 0) & (lane.exposure * target <= 0)
    streak, cooldown, tripped = cool(lane.streak, lane.cooldown, ends, judged, isv)
    target = tl.where(tripped, 0.0, target)

    blocked = step.blocked > 0  # an order that does not fill ends no trade
    streak = tl.where(blocked, lane.streak, streak)
    cooldown = tl.where(blocked, count_down(lane.cooldown), cooldown)
    fill = settle(lane.exposure, target, lane.stop, step, terms)
    growth = tl.where(fill.ruined, 1.0, 1 + fill.net)
    pnl = quick.over(tl.where(fill.ended, 0.0, lane.pnl) + fill.net - fill.closing, growth)
    streak, cooldown, _ = count_trade(streak, cooldown, fill.stopped, pnl, isv)
    still_open = fill.exposure != 0
    held = tl.where(still_open, tl.where(fill.ended, 0.0, lane.held) + 1, 0.0)
    return (
        Lane(fill.exposure, fill.stop, held, tl.where(still_open, pnl, 0.0), streak, cooldown),
        target,
        fill,
    )
