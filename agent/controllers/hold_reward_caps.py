"""The Hold reward's caps."""

from torch import Tensor

from agent.controllers import caps
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Move slots 483 and 484 by `hold_clipped_high` and `hold_clipped_low`.

    A policy that seldom Holds clips nothing, so this pair needs a floor too.
    """
    caps.follow(
        isv, s.HOLD_REWARD_POS_CAP, s.HOLD_REWARD_NEG_CAP, s.HOLD_CLIPPED_HIGH, s.HOLD_REWARD_CAPS_FLOOR
    )
