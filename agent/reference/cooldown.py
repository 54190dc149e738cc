"""The losing streak and the cooldown that it starts. Each tensor is [members, lanes]."""

import torch
from torch import Tensor

from agent.isv import slots as s
from agent.reference.isv import read


def count_down(cooldown: Tensor) -> Tensor:
    return (cooldown - 1).clamp_min_(0)


def count_trade(
    streak: Tensor, cooldown: Tensor, ended: Tensor, pnl: Tensor, isv: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Count the trades that `ended`. Returns the streak, the cooldown, and where it has just started."""
    bars = read(isv, s.COOLDOWN_BARS)
    streak = torch.where(ended, (streak + 1) * (pnl < 0), streak)
    tripped = ended & (streak >= read(isv, s.COOLDOWN_STREAK)) & (bars > 0)
    return streak.masked_fill(tripped, 0), torch.where(tripped, bars, cooldown), tripped


def update_cooldown(
    streak: Tensor, cooldown: Tensor, ended: Tensor, pnl: Tensor, isv: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One bar: count down, then count the trade."""
    return count_trade(streak, count_down(cooldown), ended, pnl, isv)
