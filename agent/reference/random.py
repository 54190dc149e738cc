"""Counter-based random numbers: a hash of the member's seed, the tick, a stream and an index."""

from agent import constants as c
from agent.jit import in_place

_WORD = 2**32 - 1
UNIFORM_BITS = 24


@in_place
def _mix(x: int) -> int:
    """A 32-bit bijection in which every input bit moves every output bit (Wellons' lowbias32 constants)."""
    x &= _WORD
    x = (x ^ x >> 16) * c.MIX_FIRST & _WORD
    x = (x ^ x >> 15) * c.MIX_SECOND & _WORD
    return x ^ x >> 16


@in_place
def bits(seed: int, tick: int, stream: int, index: int) -> int:
    """32 random bits."""
    key = _mix(_mix(seed) ^ _mix(tick * c.STREAMS + stream + c.GOLDEN))
    return _mix(key + index * c.GOLDEN)


@in_place
def uniform(random_bits: int) -> float:
    """A number in [0, 1) that float32 holds exactly."""
    return (random_bits >> (32 - UNIFORM_BITS)) / 2**UNIFORM_BITS
