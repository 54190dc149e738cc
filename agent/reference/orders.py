"""Orders of training lanes, whose cap is 1, and what the ledger needs to fill them: [members, lanes] each."""

import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import ORIGIN, Fill, LedgerTerms
from agent.core.state import State
from agent.data.steps import STEP, Step
from agent.isv import slots as s
from agent.reference.isv import read
from agent.reference.ledger import settle


def interval_of(isv: Tensor) -> Tensor:
    """The rows in a training step, [members, 1]."""
    return read(isv, s.INTERVAL).clamp_min(1).long()


def fresh_bars(state: State) -> Tensor:
    """The bar of each of this tick's steps, [members, horizon * lanes]."""
    ahead = interval_of(state.isv) * torch.arange(state.shape.horizon, device=state.isv.device)
    return (state.fresh_bar[:, None] + ahead[..., None]).flatten(1)


def steps_at(state: State, bars: Tensor) -> Step:
    rows = (bars + state.origins[:, ORIGIN.steps, None]).flatten()
    return Step(
        *state.market.steps.index_select(0, rows)[:, : len(STEP)].T.contiguous().view(-1, *bars.shape)
    )


def vol_at(state: State, bars: Tensor) -> Tensor:
    return state.market.steps[:, STEP.vol][bars + state.origins[:, ORIGIN.steps, None]]


def lane_terms(isv: Tensor) -> LedgerTerms:
    """A step's volatility grows with the root of its interval, and the way to a stop must not."""
    return LedgerTerms(
        rate=(read(isv, s.FEE_BPS) + read(isv, s.SLIPPAGE_BPS)) * c.BASIS_POINT,
        carry_long=read(isv, s.CARRY_LONG),
        carry_short=read(isv, s.CARRY_SHORT),
        stop_vols=read(isv, s.STOP_LOSS_VOLS) / read(isv, s.INTERVAL).clamp_min(1).sqrt(),
    )


def wanted_exposure(direction: Tensor, size: Tensor, exposure: Tensor, isv: Tensor) -> Tensor:
    """The order for a direction and a size (0 to 2). Hold trades nothing, short of the drift limit."""
    side = (direction == c.LONG).float() - (direction == c.SHORT) * read(isv, s.ALLOW_SHORT)
    held = torch.where(exposure.abs() > read(isv, s.DRIFT_LIMIT), exposure.sign(), exposure)
    return torch.where(direction == c.HOLD, held, side * c.SIZES[0] * (1 << size.long()))


def fill_orders(exposure: Tensor, target: Tensor, stop: Tensor, steps: Tensor, isv: Tensor) -> Fill:
    """`settle` on a lane's terms, with steps as [members, lanes, columns]."""
    return settle(exposure, target, stop, Step(*steps.unbind(-1)), lane_terms(isv), torch)
