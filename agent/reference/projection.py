"""C51's projection of a shifted, discounted distribution back on the atoms (Bellemare et al., 2017)."""

import numpy as np
import torch
from torch import Tensor

from agent import constants as c
from agent.core.cpu import run_all
from agent.jit import in_place, jit
from agent.reference import simd
from agent.reference.launch import Array, Slots, by_name, each_member
from agent.reference.simd import Vector

_ATOMS = np.arange(c.PADDED_ATOMS, dtype=np.float32)


@in_place
def project_row(probabilities: Vector, reward: float, isv: Slots, target: Array) -> None:
    """Write the distribution of `reward_scale * reward + gamma * return` into `target`.

    Each moved atom is shared between its two neighbours.
    """
    first = (isv.reward_scale * reward + (isv.gamma - 1.0) * c.V_MIN) / c.ATOM_STEP  # where atom 0 lands
    place = simd.fma(isv.gamma, simd.load(_ATOMS, 0), first)
    place = simd.where(place > 0, place, 0)  # NaN too gives 0
    place = simd.where(place < c.ATOMS - 1, place, c.ATOMS - 1)
    below = simd.floor(place)
    moved_up = (place - below) * probabilities
    atoms = simd.floats(3, c.PADDED_ATOMS)
    simd.store(atoms, 0, probabilities - moved_up)
    simd.store(atoms, 1, moved_up)
    simd.store(atoms, 2, below)
    simd.store(target, 0, simd.full(0))
    for side in range(2):  # one after the other, since a CPU stalls on a pair that overlaps the last pair
        for atom in range(c.ATOMS):
            target[np.uint32(np.int32(atoms[2, atom]) + side)] += atoms[side, atom]


@jit
def _project(probs: Array, reward: Array, slots: Array, targets: Array) -> None:
    isv = slots[0]
    for row in range(len(reward)):
        project_row(simd.load(probs, row), reward[row], isv, targets[row])


def project(probs: Tensor, reward: Tensor, isv: Tensor) -> Tensor:
    """The projection on its own, for the oracle tests. probs: [members, rows, atoms]."""
    padded = torch.nn.functional.pad(probs, (0, c.PADDED_ATOMS - c.ATOMS)).contiguous()
    targets = torch.empty_like(padded)
    run_all(each_member(_project, padded, reward, by_name(isv), targets))
    return targets[..., : c.ATOMS]
