"""The trade reward's caps."""

from torch import Tensor

from agent.controllers import caps
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Move slots 481 and 482 by `clipped_high` and `clipped_low`.

    The trade reward is what the agent is paid, so by default its caps only ever make room.
    """
    caps.follow(isv, s.REWARD_POS_CAP, s.REWARD_NEG_CAP, s.CLIPPED_HIGH, s.REWARD_CAPS_FLOOR)
