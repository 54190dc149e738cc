"""The rollout's length follows the noise in its advantages."""

from torch import Tensor

from agent.constants import ABS_MEAN_FLOOR
from agent.controllers import schulman
from agent.controllers.emit import emit, observed
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Lengthen `rollout_steps` while the noise is above `advantage_noise_target`; shorten it while below.

    The noise is `advantage_var / max(advantage_abs, ABS_MEAN_FLOOR) / sqrt(rollout_steps)`. It falls
    as the rollout grows, which closes the loop.
    """
    spread = isv[:, s.ADVANTAGE_VAR.index] / isv[:, s.ADVANTAGE_ABS.index].clamp_min(ABS_MEAN_FLOOR)
    noise = spread / isv[:, s.ROLLOUT_STEPS.index].sqrt()
    target = isv[:, s.ADVANTAGE_NOISE_TARGET.index]
    wanted = schulman.wanted(isv, s.ROLLOUT_STEPS, noise, target, raises=True)
    emit(isv, s.ROLLOUT_STEPS, wanted, observed(noise))
