"""PPO's clip range follows how far the actor strays from its frozen copy."""

from torch import Tensor

from agent.controllers import schulman
from agent.controllers.emit import emit, observed
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Narrow `ppo_clip` while `actor_kl` is above `kl_target`, and widen it while below."""
    kl = isv[:, s.ACTOR_KL.index]
    wanted = schulman.wanted(isv, s.PPO_CLIP, kl, isv[:, s.KL_TARGET.index], raises=False)
    emit(isv, s.PPO_CLIP, wanted, observed(kl))
