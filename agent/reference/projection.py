"""C51's projection of a shifted, discounted distribution back on the atoms (Bellemare et al., 2017)."""

import numpy as np
import torch
from numpy import float64
from torch import Tensor

from agent import constants as c
from agent.core.cpu import run_all
from agent.jit import in_place, jit
from agent.reference.launch import Array, Slots, by_name, each_member


@in_place
def project_row(mass: Array, row: int, total: float, reward: float, isv: Slots, target: Array) -> None:
    """Write the distribution of `reward_scale * reward + gamma * return` into `target`.

    The return's is `mass[:, row] / total`. Each moved atom is shared between its two neighbours.
    """
    first = (isv.reward_scale * reward + (isv.gamma - 1.0) * c.V_MIN) / c.ATOM_STEP  # where atom 0 lands
    for atom in range(len(target)):
        target[atom] = 0
    below, lower, upper = 0, 0.0, 0.0  # the sums of two neighbours; as gamma < 1, no atom is skipped
    for atom in range(c.ATOMS):
        place = first + float64(isv.gamma) * atom
        place = min(place, c.ATOMS - 1.0) if place > 0 else 0.0  # NaN too gives 0
        floor, probability = min(int(place), c.ATOMS - 2), mass[atom, row] * (1 / total)
        if floor != below:
            below, lower, upper = floor, upper, 0.0
        moved_up = (place - below) * probability
        lower, upper = lower + (probability - moved_up), upper + moved_up
        target[below], target[below + 1] = lower, upper


@jit
def _project(probs: Array, reward: Array, slots: Array, targets: Array) -> None:
    isv = slots[0]
    for row in range(len(reward)):
        project_row(probs, row, np.float32(1), reward[row], isv, targets[row])


def project(probs: Tensor, reward: Tensor, isv: Tensor) -> Tensor:
    """The projection on its own, for the oracle tests. probs: [members, rows, atoms]."""
    targets = torch.empty_like(probs)
    run_all(each_member(_project, probs.mT.contiguous(), reward, by_name(isv), targets))
    return targets
