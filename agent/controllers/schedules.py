"""The two outputs that follow the run's progress rather than a signal."""

import torch
from torch import Tensor

from agent.isv import slots as s


def update(isv: Tensor, progress: Tensor) -> None:
    """Write `temperature` and `lr_factor`. progress: [members] or 0-d, from 0 to 1.

    The temperature cools geometrically over `cooling_share` of the run, or linearly if an end is 0.
    """
    first, last = isv[:, s.TEMPERATURE_START.index], isv[:, s.TEMPERATURE_END.index]
    cooled = (progress / isv[:, s.COOLING_SHARE.index]).clamp_(max=1.0)
    geometric, linear = first * (last / first).pow(cooled), torch.lerp(first, last, cooled)
    isv[:, s.TEMPERATURE.index].copy_(torch.where(first * last > 0, geometric, linear))
    isv[:, s.LR_FACTOR.index].copy_(1 - progress * (1 - isv[:, s.LR_END.index]))
