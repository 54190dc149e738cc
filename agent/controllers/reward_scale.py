"""The reward scale keeps the critic's targets within its atoms."""

from torch import Tensor

from agent.controllers.emit import emit, measured
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Lower `reward_scale` while `edge_mass` is above its target; recover to the bootstrap at most."""
    mass = isv[:, s.EDGE_MASS.index]
    # A root, since the edge mass is a tail, and so changes much faster than the scale does.
    factor = (isv[:, s.EDGE_MASS_TARGET.index] / mass).pow_(isv[:, s.REWARD_SCALE_RESPONSE.index])
    factor.clamp_(isv[:, s.REWARD_SCALE_FALL.index], isv[:, s.REWARD_SCALE_RISE.index])
    wanted = (isv[:, s.REWARD_SCALE.index] * factor).clamp_(s.REWARD_SCALE.low, s.REWARD_SCALE.high)
    emit(isv, s.REWARD_SCALE, wanted.minimum(isv[:, s.REWARD_SCALE_BOOTSTRAP.index]), measured(mass))
