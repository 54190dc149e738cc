"""C51's projection of a shifted, discounted distribution back on the atoms (Bellemare et al., 2017).

Atom i lands at `shift + gamma * i`, so each atom collects from at most `2 / gamma` neighbours. That is a
gather, where the usual scatter would need float atomics. It has a kernel to itself because it needs few
registers, so that many more warps can hide its loads than beside the networks.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from agent.triton_kernels.launch import Pointer, Value, clip, launch, read, this_member, this_tile
from agent.triton_kernels.tables import c, s

TILE, WARPS = 16, 2
TAPS = tl.constexpr(3)  # neighbours that share one address: all of them, at a gamma of 2/3 or more


@triton.jit
def _project(
    isv: Pointer,
    masses: Pointer,
    rewards: Pointer,
    edges: Pointer,
    reward_stride: Value,
    edge_stride: Value,
    rows: Value,
    TILE: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    real, row = this_tile(TILE) < rows, tl.minimum(this_tile(TILE), rows - 1)
    # Atoms on axis 0: Triton then spreads a gather's threads along one row, and so along one cache line.
    gamma, atom = read(isv, s.GAMMA), tl.arange(0, c.PADDED_ATOMS)[:, None]
    masses += (member * rows + row[None, :]) * c.PADDED_ATOMS
    reward = read(isv, s.REWARD_SCALE) * tl.load(rewards + member * reward_stride + row)
    shift = clip((reward + (gamma - 1) * c.V_MIN) / c.ATOM_STEP, -c.PADDED_ATOMS, c.PADDED_ATOMS)[None, :]

    # The edges take all that lies beyond them.
    probs, place = tl.load(masses + atom).to(tl.float32), shift + gamma * atom
    low = tl.sum(probs * clip(1 - place, 0.0, 1.0), 0)
    high = tl.sum(probs * clip(place - (c.ATOMS - 2), 0.0, 1.0), 0)

    first = clip(tl.floor((atom - 1 - shift) * (1 / gamma)) + 1, 0.0, c.PADDED_ATOMS)
    distance, source, mass = shift + gamma * first - atom, first.to(tl.int32), tl.zeros_like(probs)
    for done in range(0, clip(tl.ceil(2 / gamma), 1.0, c.ATOMS).to(tl.int32), TAPS):
        near = masses + tl.minimum(source + done, c.PADDED_ATOMS - TAPS)  # the padding has no mass
        for tap in tl.static_range(TAPS):
            share = tl.maximum(1 - tl.abs(distance + gamma * (done + tap)), 0.0)
            mass += tl.load(near + tap).to(tl.float32) * share
    mass = tl.where(atom == 0, low[None, :], tl.where(atom == c.ATOMS - 1, high[None, :], mass))

    tl.debug_barrier()  # every thread has gathered before any overwrites
    tl.store(masses + atom, tl.where(atom < c.ATOMS, mass, 0.0), mask=real[None, :])
    tl.store(edges + member * edge_stride + row, low + high, mask=real)


def project_in_place(masses: Tensor, reward: Tensor, edges: Tensor, isv: Tensor) -> None:
    """masses: [members, rows, padded atoms]. reward, edges: [members, rows]; edges gets both ends' mass."""
    members, rows = reward.shape
    grid = triton.cdiv(rows, TILE), members
    launch(
        _project,
        grid,
        isv,
        masses,
        reward,
        edges,
        reward.stride(0),
        edges.stride(0),
        rows,
        TILE=TILE,
        num_warps=WARPS,
    )


def project(probs: Tensor, reward: Tensor, isv: Tensor) -> Tensor:
    """The projection as the twin has it."""
    masses = torch.nn.functional.pad(probs, (0, c.PADDED_ATOMS.value - c.ATOMS.value)).contiguous()
    project_in_place(masses, reward.contiguous(), torch.empty(reward.shape, device=isv.device), isv)
    return masses[..., : c.ATOMS.value]
