"""The losing streak and the cooldown that it starts."""

import torch
from numpy import float64
from torch import Tensor

from agent.core.cpu import run_all
from agent.jit import in_place, jit
from agent.reference.launch import Array, Slots, by_name, each_member


@in_place
def count_down(cooldown: float) -> float:
    return max(cooldown - 1, 0.0)


@in_place
def count_trade(
    streak: float, cooldown: float, ended: bool, pnl: float, isv: Slots
) -> tuple[float, float, bool]:
    """Count a trade if one `ended`. Returns the streak, the cooldown, and whether it has just started."""
    if ended:
        streak = streak + 1 if pnl < 0 else 0.0
        if streak >= isv.cooldown_streak and isv.cooldown_bars > 0:
            return 0.0, float64(isv.cooldown_bars), True
    return streak, cooldown, False


@jit
def _update_cooldown(
    streak: Array, cooldown: Array, tripped: Array, ended: Array, pnl: Array, slots: Array
) -> None:
    isv = slots[0]
    for lane in range(len(streak)):
        streak[lane], cooldown[lane], tripped[lane] = count_trade(
            streak[lane], count_down(cooldown[lane]), ended[lane], pnl[lane], isv
        )


def update_cooldown(
    streak: Tensor, cooldown: Tensor, ended: Tensor, pnl: Tensor, isv: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One bar on its own, for the oracle tests: count down, then count the trade. [members, lanes] each."""
    results = streak.double(), cooldown.double(), torch.empty_like(ended)
    run_all(each_member(_update_cooldown, *results, ended, pnl.double(), by_name(isv)))
    return results[0].float(), results[1].float(), results[2]
