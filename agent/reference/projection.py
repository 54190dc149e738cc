"""C51's projection of a shifted, discounted distribution back on the atoms (Bellemare et al., 2017)."""

from torch import Tensor

from agent import constants as c
from agent.core.networks import atoms
from agent.isv import slots as s
from agent.reference.isv import read


def project(probs: Tensor, reward: Tensor, isv: Tensor) -> Tensor:
    """The distribution of `reward_scale * reward + gamma * return`, back on the atoms.

    probs: [members, rows, atoms]. reward: [members, rows].
    """
    moved = (read(isv, s.REWARD_SCALE) * reward)[..., None] + read(isv, s.GAMMA)[..., None] * atoms(probs)
    place = moved.sub_(c.V_MIN).div_(c.ATOM_STEP).nan_to_num_().clamp_(0, c.ATOMS - 1)
    below = place.floor().clamp_max_(c.ATOMS - 2)
    upper, index = place.sub_(below).mul_(probs), below.long()
    projected = probs.new_zeros(probs.shape).scatter_add_(2, index, probs - upper)
    projected[..., 1:].scatter_add_(2, index, upper)
    return projected
