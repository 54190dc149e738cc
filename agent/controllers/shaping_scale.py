"""The shaping reward is kept small beside the market's own return."""

import torch
from torch import Tensor

from agent.controllers.emit import emit, observed
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Lower `shaping_scale` while `abs_micro` or `abs_opp_cost` exceeds `shaping_target * abs_market`.

    It never rises: shaping biases the policy, so the user's value is the most there will be.
    """
    shaping = torch.maximum(isv[:, s.ABS_MICRO.index], isv[:, s.ABS_OPP_COST.index])
    room = isv[:, s.SHAPING_TARGET.index] * isv[:, s.ABS_MARKET.index] / shaping
    emit(isv, s.SHAPING_SCALE, isv[:, s.SHAPING_SCALE.index] * room.clamp_max(1.0), observed(room))
