"""Orders and fills for training lanes, whose cap is 1. Each tensor is [members, lanes]."""

import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import Fill
from agent.data.steps import Step
from agent.isv import slots as s
from agent.reference.isv import read


def steps_at(steps: Tensor, bars: Tensor) -> Step:
    rows = steps.index_select(0, bars.flatten())[:, : len(Step._fields)]
    return Step(*rows.T.contiguous().view(-1, *bars.shape))


def cost_rate(isv: Tensor) -> Tensor:
    return (read(isv, s.FEE_BPS) + read(isv, s.SLIPPAGE_BPS)) * c.BASIS_POINT


def wanted_exposure(direction: Tensor, size: Tensor, exposure: Tensor, isv: Tensor) -> Tensor:
    """The order for a direction and a size (0 to 2). Hold trades nothing, short of the drift limit."""
    side = (direction == c.LONG).float() - (direction == c.SHORT) * read(isv, s.ALLOW_SHORT)
    held = torch.where(exposure.abs() > read(isv, s.DRIFT_LIMIT), exposure.sign(), exposure)
    return torch.where(direction == c.HOLD, held, side * c.SIZES[0] * (1 << size.long()))


def ends_trade(exposure: Tensor, target: Tensor) -> Tensor:
    return (exposure != 0) & (exposure * target <= 0)


def settle(exposure: Tensor, target: Tensor, stop: Tensor, step: Step, isv: Tensor) -> Fill:
    """Fill `target` at the next open. `stop` is the stop's price over the close, less 1."""
    gap, rate, stop_vols = step.gap, cost_rate(isv), read(isv, s.STOP_LOSS_VOLS)
    side, size, opening = target.sign(), target.abs(), 1 + step.gap
    stop = torch.where(exposure * target <= 0, gap - side * stop_vols * step.vol * opening, stop)
    long = target > 0
    stopped = (stop_vols * size > 0) & (side * (torch.where(long, step.low, step.high) - stop) <= 0)
    end = torch.where(stopped, side * torch.minimum(side * gap, side * stop), step.move)
    turnover = (target - exposure).abs() * opening + stopped * size * (1 + end)
    gross, cost = exposure * gap + target * (end - gap), rate * turnover
    carry = torch.where(long, read(isv, s.CARRY_LONG), read(isv, s.CARRY_SHORT)) * step.years * size
    net, ended = gross - cost - carry, ends_trade(exposure, target)
    closing = ended * (exposure * gap - rate * exposure.abs() * opening)
    ruined, closes = net <= -1, 1 + step.move
    following = torch.where(stopped | ruined, 0, target * closes / (1 + net))
    stop = torch.where(following != 0, (stop - step.move) / closes, 0)
    return Fill(
        net.clamp_min(-1), gross, cost, carry, closing, turnover, following, stop, ended, stopped, ruined
    )


def ledger(exposure: Tensor, target: Tensor, stop: Tensor, steps: Tensor, isv: Tensor) -> Fill:
    """`settle`, with steps as [members, lanes, 8]."""
    return settle(exposure, target, stop, Step(*steps.unbind(-1)[: len(Step._fields)]), isv)
