"""The rule that four controllers share, after the adaptive KL penalty of PPO (Schulman et al., 2017)."""

import torch
from torch import Tensor

from agent.isv import slots as s


def wanted(isv: Tensor, output: s.Slot, signal: Tensor, target: Tensor, *, raises: bool) -> Tensor:
    """The previous output, times or over slot 469 if `signal` is off `target` by more than slot 468.

    signal, target: [members]. `raises` says that a high signal raises the output. The result lies
    within the output's bounds.
    """
    tolerance, rate = isv[:, s.SCHULMAN_TOLERANCE.index], isv[:, s.SCHULMAN_ADJUST_RATE.index]
    previous = isv[:, output.index]
    high, low = signal > target * tolerance, signal < target / tolerance
    up, down = (high, low) if raises else (low, high)
    moved = torch.where(up, previous * rate, torch.where(down, previous / rate, previous))
    return moved.clamp_(output.low, output.high)
