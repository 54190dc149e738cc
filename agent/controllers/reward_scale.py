"""The reward scale keeps the critic's targets within its atoms."""

from torch import Tensor

from agent.controllers.emit import emit, measured
from agent.isv import slots as s

RESPONSE = 1 / 3  # the edge mass is a tail, so it changes much faster than the scale does
FASTEST_FALL, FASTEST_RISE = 0.25, 1.25


def update(isv: Tensor) -> None:
    """Lower `reward_scale` while `edge_mass` is above its target; recover to the bootstrap at most."""
    mass = isv[:, s.EDGE_MASS.index]
    factor = (isv[:, s.EDGE_MASS_TARGET.index] / mass).pow_(RESPONSE).clamp_(FASTEST_FALL, FASTEST_RISE)
    wanted = (isv[:, s.REWARD_SCALE.index] * factor).clamp_(s.REWARD_SCALE.low, s.REWARD_SCALE.high)
    emit(isv, s.REWARD_SCALE, wanted.minimum(isv[:, s.REWARD_SCALE_BOOTSTRAP.index]), measured(mass))
