"""One bar of one training account, from its direction to its next state."""

import numpy as np

from agent.core.records import Fill, Lane, LedgerTerms
from agent.dataset.steps import Step
from agent.reference.arrays import Array
from agent.reference.cooldown import cool, count_down, count_trade
from agent.reference.ledger import settle
from agent.reference.orders import wanted_exposure


def advance(
    lane: Lane, direction: Array, size: Array, step: Step, terms: LedgerTerms, isv: Array
) -> tuple[Lane, Array, Fill]:
    """The next state, the target that was ordered, and its fill."""
    target = wanted_exposure(direction, size, lane.exposure, isv)
    judged = lane.pnl - terms.rate * abs(lane.exposure)  # at the close, before the fill is known
    ends = (lane.exposure != 0) & (lane.exposure * target <= 0)
    streak, cooldown, tripped = cool(lane.streak, lane.cooldown, ends, judged, isv)
    target = np.where(tripped, 0, target)

    blocked = step.blocked > 0  # an order that does not fill ends no trade
    streak = np.where(blocked, lane.streak, streak)
    cooldown = np.where(blocked, count_down(lane.cooldown), cooldown)
    fill = settle(lane.exposure, target, lane.stop, step, terms, np)
    goes_on, still_open = ~fill.ended, fill.exposure != 0
    pnl = (lane.pnl * goes_on + fill.net - fill.closing) / np.where(fill.ruined, 1, 1 + fill.net)
    streak, cooldown, _ = count_trade(streak, cooldown, fill.stopped, pnl, isv)
    held = (lane.held * goes_on + 1) * still_open
    following = Lane(fill.exposure, fill.stop, held, np.where(still_open, pnl, 0), streak, cooldown)
    return following, target, fill
