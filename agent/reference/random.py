"""Counter-based random numbers: a hash of the member's seed, the tick, a stream and an index."""

import numpy as np

from agent import constants as c
from agent.core.state import State
from agent.reference.arrays import Array


def _mix(x: Array) -> Array:
    """A 32-bit bijection in which every input bit moves every output bit (Wellons' lowbias32 constants)."""
    x = x.astype(np.uint32, copy=False)
    x = (x ^ x >> 16) * c.MIX_FIRST
    x = (x ^ x >> 15) * c.MIX_SECOND
    return x ^ x >> 16


def bits(state: State, streams: range, count: int) -> Array:
    """[members, streams, count] in uint32."""
    counter = state.tick.numpy()[:, None] * c.STREAMS + np.array(streams) + c.GOLDEN
    key = _mix(_mix(state.seed.numpy())[:, None] ^ _mix(counter))
    return _mix(key[..., None] + np.arange(count, dtype=np.uint32) * c.GOLDEN)


def uniform(random_bits: Array) -> Array:
    """Floats in [0, 1)."""
    return (random_bits >> 8).astype(np.float32) * 2.0**-24
