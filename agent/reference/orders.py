"""Orders of training lanes, whose cap is 1, and what the ledger needs to fill them: [members, lanes] each."""

import numpy as np
import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import ORIGIN, Fill, LedgerTerms
from agent.core.state import State
from agent.dataset.steps import STEP, Step
from agent.isv import slots as s
from agent.reference.arrays import Array, silent
from agent.reference.isv import read
from agent.reference.ledger import settle

_SIZES = np.array(c.SIZES, np.float32)


def interval_of(isv: Array) -> Array:
    """The rows in a training step, [members, 1]."""
    return np.maximum(read(isv, s.INTERVAL), 1).astype(np.int64)


def fresh_bars(state: State) -> Array:
    """The bar of each of this tick's steps, [members, horizon * lanes]."""
    ahead = interval_of(state.isv.numpy()) * np.arange(state.shape.horizon)
    return (state.fresh_bar.numpy()[:, None] + ahead[..., None]).reshape(len(ahead), -1)


def steps_at(state: State, bars: Array) -> Step:
    rows = state.market.steps.numpy().take(bars + state.origins.numpy()[:, ORIGIN.steps, None], 0)
    return Step(*rows.transpose(2, 0, 1)[: len(STEP)].copy())


def vol_at(state: State, bars: Array) -> Array:
    return state.market.steps.numpy()[bars + state.origins.numpy()[:, ORIGIN.steps, None], STEP.vol]


def lane_terms(isv: Array) -> LedgerTerms:
    """A step's volatility grows with the root of its interval, and the way to a stop must not."""
    return LedgerTerms(
        rate=(read(isv, s.FEE_BPS) + read(isv, s.SLIPPAGE_BPS)) * c.BASIS_POINT,
        carry_long=read(isv, s.CARRY_LONG),
        carry_short=read(isv, s.CARRY_SHORT),
        stop_vols=read(isv, s.STOP_LOSS_VOLS) / np.sqrt(np.maximum(read(isv, s.INTERVAL), 1)),
    )


def wanted_exposure(direction: Array, size: Array, exposure: Array, isv: Array) -> Array:
    """The order for a direction and a size (0 to 2). Hold trades nothing, short of the drift limit."""
    share = _SIZES.take(size)
    sized = share * (direction == c.LONG) - share * (direction == c.SHORT) * read(isv, s.ALLOW_SHORT)
    held = np.where(abs(exposure) > read(isv, s.DRIFT_LIMIT), np.sign(exposure), exposure)
    return np.where(direction == c.HOLD, held, sized)


@silent
def fill_orders(exposure: Tensor, target: Tensor, stop: Tensor, steps: Tensor, isv: Tensor) -> Fill:
    """`settle` on tensors and a lane's terms, with steps as [members, lanes, columns]."""
    step, terms = Step(*steps.numpy().transpose(2, 0, 1)), lane_terms(isv.numpy())
    return Fill(
        *map(torch.from_numpy, settle(exposure.numpy(), target.numpy(), stop.numpy(), step, terms, np))
    )
