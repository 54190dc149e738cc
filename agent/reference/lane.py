"""One bar of one training account, from its direction to its next state."""

from numpy import float64

from agent.core.records import LANE, Fill, Lane, LedgerTerms
from agent.dataset.steps import Step
from agent.jit import in_place
from agent.ledger.flows import settle
from agent.reference.cooldown import count_down, count_trade
from agent.reference.launch import Array, Slots
from agent.reference.orders import wanted_exposure


@in_place
def lane_at(lanes: Array, lane: int) -> Lane:
    return Lane(
        exposure=float64(lanes[LANE.exposure, lane]),
        stop=float64(lanes[LANE.stop, lane]),
        held=float64(lanes[LANE.held, lane]),
        pnl=float64(lanes[LANE.pnl, lane]),
        streak=float64(lanes[LANE.streak, lane]),
        cooldown=float64(lanes[LANE.cooldown, lane]),
    )


@in_place
def advance(
    lane: Lane, direction: int, size: int, step: Step, terms: LedgerTerms, isv: Slots
) -> tuple[Lane, float, Fill]:
    """The next state, the target that was ordered, and its fill."""
    target, counted_down = wanted_exposure(direction, size, lane.exposure, isv), count_down(lane.cooldown)
    ends = lane.exposure != 0 and lane.exposure * target <= 0
    judged = lane.pnl - terms.rate * abs(lane.exposure)  # at the close, before the fill is known
    streak, cooldown, tripped = count_trade(lane.streak, counted_down, ends, judged, isv)
    if tripped:
        target = 0.0
    if step.blocked > 0:  # an order that does not fill ends no trade
        streak, cooldown = lane.streak, counted_down

    fill = settle(lane.exposure, target, lane.stop, step, terms)
    held, pnl = (0.0, 0.0) if fill.ended else (lane.held, lane.pnl)
    pnl = (pnl + fill.net - fill.closing) / (1.0 if fill.ruined else 1 + fill.net)
    streak, cooldown, _ = count_trade(streak, cooldown, fill.stopped, pnl, isv)
    held, pnl = (held + 1, pnl) if fill.exposure != 0 else (0.0, 0.0)
    return Lane(fill.exposure, fill.stop, held, pnl, streak, cooldown), target, fill
