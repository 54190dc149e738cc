"""One bar of one training account, from its direction to its next state."""

import torch
from torch import Tensor

from agent.core.records import Fill, Lane
from agent.data.steps import Step
from agent.reference.cooldown import count_trade, update_cooldown
from agent.reference.ledger import cost_rate, ends_trade, settle, wanted_exposure


def advance(
    lane: Lane, direction: Tensor, size: Tensor, step: Step, isv: Tensor
) -> tuple[Lane, Tensor, Fill]:
    """The next state, the target that was ordered, and its fill."""
    target = wanted_exposure(direction, size, lane.exposure, isv)
    judged = lane.pnl - cost_rate(isv) * lane.exposure.abs()  # at the close, before the fill is known
    ended = ends_trade(lane.exposure, target)
    streak, cooldown, tripped = update_cooldown(lane.streak, lane.cooldown, ended, judged, isv)
    target = target.masked_fill(tripped, 0)
    fill = settle(lane.exposure, target, lane.stop, step, isv)
    goes_on, still_open = ~fill.ended, fill.exposure != 0
    pnl = (lane.pnl * goes_on + fill.net - fill.closing) / (1 + fill.net)
    streak, cooldown, _ = count_trade(streak, cooldown, fill.stopped, pnl, isv)
    held = (lane.held * goes_on + 1) * still_open
    return (
        Lane(fill.exposure, fill.stop, held, torch.where(still_open, pnl, 0), streak, cooldown),
        target,
        fill,
    )
