"""One bar of one training account, from its direction to its next state."""

import torch
from torch import Tensor

from agent.core.records import Fill, Lane, LedgerTerms
from agent.data.steps import Step
from agent.reference.cooldown import count_down, count_trade, update_cooldown
from agent.reference.ledger import settle
from agent.reference.orders import wanted_exposure


def advance(
    lane: Lane, direction: Tensor, size: Tensor, step: Step, terms: LedgerTerms, isv: Tensor
) -> tuple[Lane, Tensor, Fill]:
    """The next state, the target that was ordered, and its fill."""
    target = wanted_exposure(direction, size, lane.exposure, isv)
    judged = lane.pnl - terms.rate * lane.exposure.abs()  # at the close, before the fill is known
    ends = (lane.exposure != 0) & (lane.exposure * target <= 0)
    streak, cooldown, tripped = update_cooldown(lane.streak, lane.cooldown, ends, judged, isv)
    target = target.masked_fill(tripped, 0)

    blocked = step.blocked > 0  # an order that does not fill ends no trade
    streak = torch.where(blocked, lane.streak, streak)
    cooldown = torch.where(blocked, count_down(lane.cooldown), cooldown)
    fill = settle(lane.exposure, target, lane.stop, step, terms, torch)
    goes_on, still_open = ~fill.ended, fill.exposure != 0
    pnl = (lane.pnl * goes_on + fill.net - fill.closing) / torch.where(fill.ruined, 1, 1 + fill.net)
    streak, cooldown, _ = count_trade(streak, cooldown, fill.stopped, pnl, isv)
    held = (lane.held * goes_on + 1) * still_open
    following = Lane(fill.exposure, fill.stop, held, torch.where(still_open, pnl, 0), streak, cooldown)
    return following, target, fill
