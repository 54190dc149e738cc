"""C51's projection of a shifted, discounted distribution back on the atoms (Bellemare et al., 2017).

Atom i lands at `shift + gamma * i`, and is shared between its two neighbours. The usual scatter would need
float atomics. But apart from the shift's whole part, atom i reaches only the three atoms from
`floor(gamma * i)`, in every row. So the scatter is three matrix products, and the whole part is a gather.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from agent.triton_kernels.forward import NARROWEST
from agent.triton_kernels.launch import (
    Pointer,
    Value,
    Values,
    clip,
    launch,
    read,
    this_member,
    this_tile,
)
from agent.triton_kernels.tables import c, s

# Padded atoms that no mass reaches: one stays 0, and two carry the edges through the gather.
EMPTY, LOW_EDGE, HIGH_EDGE = (tl.constexpr(c.PADDED_ATOMS.value - k) for k in (3, 2, 1))


@triton.jit
def scatter_matrices(isv: Pointer, KIND: tl.constexpr) -> Values:
    """Matrix k sends atom i to atom `floor(gamma * i) + k`."""
    atom, matrices = tl.arange(0, c.PADDED_ATOMS), ()
    below = tl.floor(read(isv, s.GAMMA) * tl.minimum(atom, c.ATOMS - 1)).to(tl.int32)
    for k in tl.static_range(3):
        matrices = matrices + (tl.where(atom[None, :] == below[:, None] + k, 1.0, 0.0).to(KIND),)
    return matrices


@triton.jit
def projected(probs: Value, reward: Value, scatter: Values, isv: Pointer) -> Values:
    """The distribution of `reward_scale * reward + gamma * return`, and the mass at its two edges.

    probs: [rows, padded atoms], 0 in the padding. The result has the type of `scatter`.
    """
    gamma = tl.load(isv + s.GAMMA)  # not `read`: a loop would keep all that follows from it, and spill
    atom = tl.arange(0, c.PADDED_ATOMS)[None, :]
    kind: tl.constexpr = scatter[0].dtype
    reward *= read(isv, s.REWARD_SCALE)
    shift = clip((reward + (gamma - 1) * c.V_MIN) / c.ATOM_STEP, -c.PADDED_ATOMS, c.PADDED_ATOMS)[:, None]
    discounted, whole = gamma * atom, tl.floor(shift)

    # The edges take all that lies beyond them.
    low = tl.sum(probs * clip(1 - shift - discounted, 0.0, 1.0), 1)
    high = tl.sum(probs * clip(shift - (c.ATOMS - 2) + discounted, 0.0, 1.0), 1)

    past_middle = discounted - tl.floor(discounted) + (shift - whole - 1)
    down, up = probs * clip(-past_middle, 0.0, 1.0), probs * clip(past_middle, 0.0, 1.0)
    mass = tl.dot(down.to(kind), scatter[0], input_precision="ieee")
    mass = tl.dot((probs - down - up).to(kind), scatter[1], mass, input_precision="ieee")
    mass = tl.dot(up.to(kind), scatter[2], mass, input_precision="ieee")
    mass = tl.where(atom == LOW_EDGE, low[:, None], tl.where(atom == HIGH_EDGE, high[:, None], mass))

    source = tl.minimum((atom - whole.to(tl.int32)).to(tl.uint32), EMPTY).to(tl.int32)
    source = tl.where(atom >= c.ATOMS, EMPTY, source)
    source = tl.where(atom == 0, LOW_EDGE, tl.where(atom == c.ATOMS - 1, HIGH_EDGE, source))
    # A flat gather goes through shared memory. One along the rows would take many shuffles.
    source += tl.arange(0, probs.shape[0])[:, None] * c.PADDED_ATOMS
    return tl.gather(tl.ravel(mass.to(kind)), tl.ravel(source), 0).reshape(probs.shape), low + high


@triton.jit
def _project(isv: Pointer, probs: Pointer, rewards: Pointer, out: Pointer, rows: Value) -> None:
    member, isv = this_member(isv)
    row = member * rows + tl.minimum(this_tile(NARROWEST), rows - 1)
    place = row[:, None] * c.PADDED_ATOMS + tl.arange(0, c.PADDED_ATOMS)[None, :]
    scatter = scatter_matrices(isv, tl.float32)
    tl.store(out + place, projected(tl.load(probs + place), tl.load(rewards + row), scatter, isv)[0])


def project(probs: Tensor, reward: Tensor, isv: Tensor) -> Tensor:
    """`projected` on its own, as the twin has it."""
    members, rows = reward.shape
    probs = torch.nn.functional.pad(probs, (0, c.PADDED_ATOMS.value - c.ATOMS.value)).contiguous()
    out = torch.empty_like(probs)
    launch(
        _project, (triton.cdiv(rows, NARROWEST.value), members), isv, probs, reward.contiguous(), out, rows
    )
    return out[..., : c.ATOMS.value]
