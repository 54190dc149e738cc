"""The ledger's formula: what one position earns and pays over one step.

Everything that trades on the CPU calls these. `triton_kernels/ledger.py` is the same on a GPU.
"""

import numpy as np

from agent.core.records import Fill, Flows, LedgerTerms
from agent.dataset.bars import Floats
from agent.dataset.steps import STEP, Step
from agent.jit import jit


@jit
def step_into(table: Floats, row: int, volatility: float) -> Step:
    """The step that ends at a row of `Dataset.step_table`. volatility: as known when the step began."""
    return Step(
        gap=table[STEP.gap, row],
        move=table[STEP.move, row],
        low=table[STEP.low, row],
        high=table[STEP.high, row],
        years=table[STEP.years, row],
        vol=volatility,
        log_return=table[STEP.log_return, row],
        stop_from=table[STEP.stop_from, row],
        blocked=table[STEP.blocked, row],
        cost=table[STEP.cost, row],
        income=table[STEP.income, row],
        long_charge=table[STEP.long_charge, row],
        short_charge=table[STEP.short_charge, row],
    )


@jit
def step_without_bar(volatility: float, cost: float, blocked: float) -> Step:
    """The price stands still, and reaches no stop. An order that is not `blocked` fills at the last price."""
    return Step(0.0, 0.0, np.inf, -np.inf, 0.0, volatility, 0.0, 0.0, blocked, cost, 0.0, 0.0, 0.0)


@jit
def flows(exposure: float, target: float, stop: float, step: Step, terms: LedgerTerms) -> Flows:
    """From an order for `target`, placed at the close that begins the step.

    exposure, target: position value over the account's equity. stop: its price over that close, less 1.
    """
    if step.blocked > 0:
        target = exposure
    side, size, opening, closes = np.sign(target), abs(target), 1 + step.gap, 1 + step.move
    turns = exposure * target <= 0
    if turns:
        stop = step.gap - side * terms.stop_vols * step.vol * opening
    stopped = terms.stop_vols * size > 0 and (step.low <= stop if target > 0 else step.high >= stop)
    end = side * min(side * step.stop_from, side * stop) if stopped else step.move

    rate, inherited = terms.rate + step.cost, exposure * (step.gap + step.income)
    turnover = abs(target - exposure) * opening + stopped * size * (1 + end)
    gross, cost = inherited + target * (end - step.gap), rate * turnover
    if target > 0:
        carry = (terms.carry_long * step.years + step.long_charge) * size
    else:
        carry = (terms.carry_short * step.years + step.short_charge) * size
    ended = turns and exposure != 0
    return Flows(
        net=gross - cost - carry,
        gross=gross,
        cost=cost,
        carry=carry,
        closing=inherited - rate * abs(exposure) * opening if ended else 0.0,
        turnover=turnover,
        value=0.0 if stopped else target * closes,
        stop=(stop - step.move) / closes,
        target=target,
        ended=ended,
        stopped=stopped,
    )


@jit
def impact_of(exposure: float, flow: Flows, step: Step, rate: float) -> tuple[float, float]:
    """What the order of a flow, and any stop after it, pay in impact; and the part of a trade that it ended.

    rate: the impact, as a share of the value traded, of an order as large as the account's equity.
    """
    order = abs(flow.target - exposure) * (1 + step.gap)
    stop = max(flow.turnover - order, 0.0) if flow.stopped else 0.0
    closed = abs(exposure) * (1 + step.gap) if flow.ended else 0.0
    return rate * (order * np.sqrt(order) + stop * np.sqrt(stop)), rate * closed * np.sqrt(order)


@jit
def settle(exposure: float, target: float, stop: float, step: Step, terms: LedgerTerms) -> Fill:
    """`flows`, for an account that holds this one instrument: it also gives its size at the next close."""
    flow = flows(exposure, target, stop, step, terms)
    ruined = flow.net <= -1
    exposure = 0.0 if ruined else flow.value / (1 + flow.net)
    return Fill(
        net=-1.0 if ruined else flow.net,
        gross=flow.gross,
        cost=flow.cost,
        carry=flow.carry,
        closing=flow.closing,
        turnover=flow.turnover,
        exposure=exposure,
        stop=flow.stop if exposure != 0 else 0.0,
        target=flow.target,
        ended=flow.ended,
        stopped=flow.stopped,
        ruined=ruined,
    )
