"""The losing streak and the cooldown that it starts. Each array is [members, lanes]."""

import numpy as np
import torch
from torch import Tensor

from agent.isv import slots as s
from agent.reference.arrays import Array
from agent.reference.isv import read


def count_down(cooldown: Array) -> Array:
    return np.maximum(cooldown - 1, 0)


def count_trade(
    streak: Array, cooldown: Array, ended: Array, pnl: Array, isv: Array
) -> tuple[Array, Array, Array]:
    """Count the trades that `ended`. Returns the streak, the cooldown, and where it has just started."""
    bars = read(isv, s.COOLDOWN_BARS)
    streak = np.where(ended, (streak + 1) * (pnl < 0), streak)
    tripped = ended & (streak >= read(isv, s.COOLDOWN_STREAK)) & (bars > 0)
    return streak * ~tripped, np.where(tripped, bars, cooldown), tripped


def cool(streak: Array, cooldown: Array, ended: Array, pnl: Array, isv: Array) -> tuple[Array, Array, Array]:
    """One bar: count down, then count the trade."""
    return count_trade(streak, count_down(cooldown), ended, pnl, isv)


def update_cooldown(
    streak: Tensor, cooldown: Tensor, ended: Tensor, pnl: Tensor, isv: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """`cool` on tensors."""
    streak, cooldown, tripped = map(
        torch.from_numpy, cool(*map(np.asarray, (streak, cooldown, ended, pnl, isv)))
    )
    return streak, cooldown, tripped
