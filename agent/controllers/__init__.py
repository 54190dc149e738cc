"""Private: small modules that read signals from the ISV and write their outputs to it.

Each `update(isv)` takes the [members, 512] tensor and changes its own output slots in place. None
branches on data, syncs, copies from the host or reads another's output, so a CUDA graph may replay
them side by side.
"""

from collections.abc import Callable

from torch import Tensor

from agent.controllers import (
    caps,
    per_alpha,
    ppo_clip,
    ppo_ratio_clamp,
    q_scale,
    reward_scale,
    rollout_steps,
    shaping_scale,
    target_tau,
)
from agent.controllers.emit import start

__all__ = ["CONTROLLERS", "start"]

CONTROLLERS: dict[str, Callable[[Tensor], None]] = {
    "ppo_clip": ppo_clip.update,
    "target_tau": target_tau.update,
    "rollout_steps": rollout_steps.update,
    "per_alpha": per_alpha.update,
    "reward_scale": reward_scale.update,
    "ppo_ratio_clamp": ppo_ratio_clamp.update,
    "reward_caps": caps.update_trade,
    "hold_reward_caps": caps.update_hold,
    "shaping_scale": shaping_scale.update,
    "q_scale": q_scale.update,
}
