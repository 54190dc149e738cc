"""The orders of a training lane, whose largest position is 1, and what the ledger needs to fill them."""

from math import sqrt

import numpy as np
import torch
from numpy import float64
from torch import Tensor

from agent import constants as c
from agent.core.records import Fill, LedgerTerms
from agent.dataset.steps import STEP, Step
from agent.jit import in_place, jit
from agent.ledger.flows import settle
from agent.reference.launch import Array, Slots, by_name


@in_place
def interval_of(isv: Slots) -> int:
    """The bars in a training step."""
    return max(int(isv.interval), 1)


@in_place
def step_at(steps: Array, bar: int) -> Step:
    return Step(
        gap=float64(steps[bar, STEP.gap]),
        move=float64(steps[bar, STEP.move]),
        low=float64(steps[bar, STEP.low]),
        high=float64(steps[bar, STEP.high]),
        years=float64(steps[bar, STEP.years]),
        vol=float64(steps[bar, STEP.vol]),
        log_return=float64(steps[bar, STEP.log_return]),
        stop_from=float64(steps[bar, STEP.stop_from]),
        blocked=float64(steps[bar, STEP.blocked]),
        cost=float64(steps[bar, STEP.cost]),
        income=float64(steps[bar, STEP.income]),
        long_charge=float64(steps[bar, STEP.long_charge]),
        short_charge=float64(steps[bar, STEP.short_charge]),
    )


@in_place
def lane_terms(isv: Slots) -> LedgerTerms:
    """A step's volatility grows with the root of its interval, and the distance to a stop must not."""
    return LedgerTerms(
        rate=(isv.fee_bps + isv.slippage_bps) * c.BASIS_POINT,
        carry_long=float64(isv.carry_long),
        carry_short=float64(isv.carry_short),
        stop_vols=isv.stop_loss_vols / sqrt(interval_of(isv)),
    )


@in_place
def wanted_exposure(direction: int, size: int, exposure: float, isv: Slots) -> float:
    """The target for a direction and an index into `SIZES`. Hold trades nothing, short of the drift limit."""
    if direction == c.HOLD:
        return np.sign(exposure) if abs(exposure) > isv.drift_limit else exposure
    if direction == c.LONG:
        return c.SIZES[size]
    return -c.SIZES[size] if direction == c.SHORT and isv.allow_short else 0.0


@jit
def _fill_orders(exposure: Array, target: Array, stop: Array, steps: Array, slots: Array) -> list[Fill]:
    isv = slots[0]
    terms = lane_terms(isv)
    return [settle(exposure[k], target[k], stop[k], step_at(steps, k), terms) for k in range(len(steps))]


def fill_orders(exposure: Tensor, target: Tensor, stop: Tensor, steps: Tensor, isv: Tensor) -> Fill:
    """The ledger on its own, for the oracle tests. steps: [members, lanes, columns]."""
    lanes = (one.double().numpy() for one in (exposure, target, stop))
    fills = torch.tensor(list(map(_fill_orders, *lanes, steps.numpy(), by_name(isv)[:, None])))
    numbers = Fill(*fills.unbind(2))
    return numbers._replace(ended=numbers.ended > 0, stopped=numbers.stopped > 0, ruined=numbers.ruined > 0)
