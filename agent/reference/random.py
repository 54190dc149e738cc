"""Counter-based random numbers: a hash of the member's seed, the tick, a stream and an index."""

import torch
from torch import Tensor

from agent import constants as c

MASK = 2**32 - 1


def _mix(x: Tensor) -> Tensor:
    """A 32-bit bijection in which every input bit moves every output bit (Wellons' lowbias32 constants)."""
    x = x & MASK
    x = ((x ^ x >> 16) * c.MIX_FIRST) & MASK
    x = ((x ^ x >> 15) * c.MIX_SECOND) & MASK
    return x ^ x >> 16


def bits(seed: Tensor, tick: Tensor, streams: range, count: int) -> Tensor:
    """[members, streams, count] integers below 2**32."""
    stream = torch.arange(streams.start, streams.stop, device=seed.device)
    key = _mix(_mix(seed)[:, None] ^ _mix(tick[:, None] * c.STREAMS + stream + c.GOLDEN))
    return _mix(key[..., None] + torch.arange(count, device=seed.device) * c.GOLDEN)


def uniform(random_bits: Tensor) -> Tensor:
    """Floats in [0, 1)."""
    return (random_bits >> 8).float() * 2.0**-24
