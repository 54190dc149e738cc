"""The ledger's formula, for a tile of lanes. `agent.ledger.flows` is the same on a CPU."""

import triton
import triton.language as tl

from agent.core.records import Fill, Flows, LedgerTerms
from agent.dataset.steps import Step
from agent.triton_kernels import quick
from agent.triton_kernels.launch import Value, Values, sign


@triton.jit
def flows(exposure: Value, target: Value, stop: Value, step: Step, terms: LedgerTerms) -> Flows:
    """One instrument's step, from an order for `target`. `stop` is as in `Lane`."""
    gap, move = step.gap, step.move
    target = tl.where(step.blocked > 0, exposure, target)
    side, size, long, opening, closes = sign(target), tl.abs(target), target > 0, 1 + gap, 1 + move
    turns = exposure * target <= 0

    stop = tl.where(turns, gap - side * terms.stop_vols * step.vol * opening, stop)
    stopped = (terms.stop_vols * size > 0) & tl.where(long, step.low <= stop, step.high >= stop)
    end = tl.where(stopped, side * tl.minimum(side * step.stop_from, side * stop), move)

    rate, inherited = terms.rate + step.cost, exposure * (gap + step.income)
    turnover = tl.abs(target - exposure) * opening + tl.where(stopped, size * (1 + end), 0.0)
    gross, cost = inherited + target * (end - gap), rate * turnover
    yearly = tl.where(long, terms.carry_long, terms.carry_short)
    carry = (yearly * step.years + tl.where(long, step.long_charge, step.short_charge)) * size
    ended = turns & (exposure != 0)
    return Flows(
        net=gross - cost - carry,
        gross=gross,
        cost=cost,
        carry=carry,
        closing=tl.where(ended, inherited - rate * tl.abs(exposure) * opening, 0.0),
        turnover=turnover,
        value=tl.where(stopped, 0.0, target * closes),
        stop=quick.over(stop - move, closes),
        target=target,
        ended=ended,
        stopped=stopped,
    )


@triton.jit
def compound(value: Value, stop: Value, net: Value) -> Values:
    """The exposure and the stop at the next close, and whether the account is ruined."""
    ruined = net <= -1
    exposure = tl.where(ruined, 0.0, quick.over(value, tl.where(ruined, 1.0, 1 + net)))
    return exposure, tl.where(exposure != 0, stop, 0.0), ruined


@triton.jit
def settle(exposure: Value, target: Value, stop: Value, step: Step, terms: LedgerTerms) -> Fill:
    """Both parts, for an account that holds one instrument."""
    flow = flows(exposure, target, stop, step, terms)
    exposure, stop, ruined = compound(flow.value, flow.stop, flow.net)
    return Fill(
        net=tl.maximum(flow.net, -1.0),
        gross=flow.gross,
        cost=flow.cost,
        carry=flow.carry,
        closing=flow.closing,
        turnover=flow.turnover,
        exposure=exposure,
        stop=stop,
        target=flow.target,
        ended=flow.ended,
        stopped=flow.stopped,
        ruined=ruined,
    )
