"""What the networks see, and their forward passes over a tile of rows, on tensor cores.

Products take float16 and sum in float32. `weights` points at a member's flat float16 row, and `master`
at its float32 row, which gives the biases. `agent.core.layout.Layout` says what lies where.
"""

import triton
import triton.language as tl

from agent.core.records import ActorRow, CriticRow, LedgerTerms, Matrices
from agent.triton_kernels import quick
from agent.triton_kernels.launch import Pointer, Value, Values, clip, sign
from agent.triton_kernels.tables import ROW_OFFSETS, c


@triton.jit
def standardise(raw: Value, mean: Value, scale: Value) -> Value:
    return clip((raw - mean) * scale, -c.FEATURE_CLIP, c.FEATURE_CLIP)


@triton.jit
def own_features(features: Pointer, row_offsets: Pointer, member: Value, INPUTS: tl.constexpr) -> Pointer:
    """Those of the member's market."""
    return features + tl.load(row_offsets + member * ROW_OFFSETS.PLANES + ROW_OFFSETS.features) * INPUTS


@triton.jit
def raw_features(features: Pointer, bar: Value, INPUTS: tl.constexpr) -> Value:
    return tl.load(features + bar.to(tl.int64)[:, None] * INPUTS + tl.arange(0, INPUTS)[None, :])


@triton.jit
def as_seen(raw: Value, mean: Pointer, scale: Pointer, member: Value) -> Value:
    own = member * raw.shape[1] + tl.arange(0, raw.shape[1])[None, :]
    return standardise(raw, tl.load(mean + own), tl.load(scale + own))


@triton.jit
def features_at(
    features: Pointer, bar: Value, mean: Pointer, scale: Pointer, member: Value, INPUTS: tl.constexpr
) -> Value:
    """Standardised, clipped features of each row's bar, [rows, inputs]."""
    return as_seen(raw_features(features, bar, INPUTS), mean, scale, member)


@triton.jit
def account_inputs(exposure: Value, stop: Value, vol: Value, terms: LedgerTerms) -> Values:
    """The position, and the distance to the stop over a new stop's, both rounded to quarters."""
    side, stop_vols = sign(exposure), terms.stop_vols
    position = side * tl.maximum(tl.floor(tl.abs(exposure) * 4 + 0.5), 1.0) * 0.25
    distance = clip(
        quick.over(-side * stop, tl.where(stop_vols > 0, stop_vols * vol, 1.0)), 0.0, c.MAX_STOP_INPUT
    )
    return position, tl.where(stop_vols > 0, tl.floor(distance * 4 + 0.5) * 0.25, 0.0)


@triton.jit
def with_account(seen: Value, column: Value, position: Value, stop: Value, INPUTS: tl.constexpr) -> Value:
    seen = tl.where(column == INPUTS - 3, position, seen)
    seen = tl.where(column == INPUTS - 2, tl.abs(position), seen)
    return tl.where(column == INPUTS - 1, stop, seen)


@triton.jit
def observe(seen: Value, position: Value, stop: Value, INPUTS: tl.constexpr) -> Value:
    column = tl.arange(0, INPUTS)[None, :]
    position, stop = position.to(tl.float16)[:, None], stop.to(tl.float16)[:, None]
    return with_account(seen.to(tl.float16), column, position, stop, INPUTS)


@triton.jit
def grid(ROWS: tl.constexpr, COLUMNS: tl.constexpr, STRIDE: tl.constexpr) -> Value:
    """The offsets of a row-major matrix."""
    return tl.arange(0, ROWS)[:, None] * STRIDE + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def critic_row(flat: Pointer, member: Value, INPUTS: tl.constexpr, WIDTH: tl.constexpr) -> CriticRow:
    """Pointers into a member's row."""
    w1 = flat + member * ((INPUTS + WIDTH + c.HEADS + 2) * WIDTH + c.HEADS)
    b1 = w1 + (INPUTS + WIDTH + c.HEADS) * WIDTH
    return CriticRow(w1, w1 + INPUTS * WIDTH, w1 + (INPUTS + WIDTH) * WIDTH, b1, b1 + WIDTH, b1 + 2 * WIDTH)


@triton.jit
def actor_row(flat: Pointer, member: Value, INPUTS: tl.constexpr) -> ActorRow:
    """Pointers into a member's row."""
    w1 = flat + member * ((INPUTS + c.ACTOR_OUTPUTS + 2) * c.ACTOR_WIDTH)
    b1 = w1 + (INPUTS + c.ACTOR_OUTPUTS) * c.ACTOR_WIDTH
    return ActorRow(w1, w1 + INPUTS * c.ACTOR_WIDTH, b1, b1 + c.ACTOR_WIDTH)


@triton.jit
def _held(matrix: Pointer, STREAM: tl.constexpr) -> Value:
    """The matrix, to stay in shared memory; or with STREAM its pointers, so that each use loads it."""
    return matrix if STREAM else tl.load(matrix)


@triton.jit
def at_hand(matrix: Value) -> Value:
    return tl.load(matrix) if matrix.dtype.is_ptr() else matrix


@triton.jit
def load_trunk(row: CriticRow, INPUTS: tl.constexpr, WIDTH: tl.constexpr, STREAM: tl.constexpr) -> Matrices:
    w1, w2 = row.w1 + grid(INPUTS, WIDTH, WIDTH), row.w2 + grid(WIDTH, WIDTH, WIDTH)
    return Matrices(_held(w1, STREAM), _held(w2, STREAM))


@triton.jit
def load_head(row: CriticRow, direction: Value, WIDTH: tl.constexpr, STREAM: tl.constexpr) -> Value:
    return _held(row.w3 + direction * c.PADDED_ATOMS + grid(WIDTH, c.PADDED_ATOMS, c.HEADS), STREAM)


@triton.jit
def load_heads(row: CriticRow, WIDTH: tl.constexpr, STREAM: tl.constexpr) -> Values:
    heads = ()
    for direction in tl.static_range(4):
        heads = heads + (load_head(row, direction, WIDTH, STREAM),)
    return heads


@triton.jit
def load_actor(
    row: ActorRow, INPUTS: tl.constexpr, STREAM: tl.constexpr, OUTPUTS: tl.constexpr = c.ACTOR_WIDTH
) -> Matrices:
    """w2 is padded to OUTPUTS: 64 in a loop, where Triton 3.6 miscompiles a narrower product on Hopper."""
    real = tl.arange(0, OUTPUTS)[None, :] < c.ACTOR_OUTPUTS
    w2 = tl.load(row.w2 + grid(c.ACTOR_WIDTH, OUTPUTS, c.ACTOR_OUTPUTS), mask=real, other=0.0)
    return Matrices(_held(row.w1 + grid(INPUTS, c.ACTOR_WIDTH, c.ACTOR_WIDTH), STREAM), w2)


@triton.jit
def linear(x: Value, weights: Value, bias: Pointer) -> Value:
    return tl.dot(x, at_hand(weights)) + tl.load(bias + tl.arange(0, weights.shape[1]))[None, :]


@triton.jit
def layer(x: Value, weights: Value, bias: Pointer) -> Value:
    return tl.maximum(linear(x, weights, bias), 0.0).to(tl.float16)


@triton.jit
def critic_hidden(x: Value, trunk: Matrices, master: CriticRow) -> Value:
    return layer(layer(x, trunk.w1, master.b1), trunk.w2, master.b2)


@triton.jit
def head_logits(hidden: Value, head: Value, master: CriticRow, direction: Value) -> Value:
    """One direction's logits. A padded atom's bias gives it no mass."""
    return linear(hidden, head, master.b3 + direction * c.PADDED_ATOMS)


@triton.jit
def pick(values: Value, index: Value) -> Value:
    """values[..., index], as a masked sum over the last axis."""
    return tl.sum(tl.where(tl.arange(0, values.shape[-1]) == index, values, 0.0), -1)


@triton.jit
def split_outputs(out: Value) -> Values:
    """Short's three size logits, Long's three, and the value."""
    return (
        (pick(out, 0), pick(out, 1), pick(out, 2)),
        (pick(out, 3), pick(out, 4), pick(out, 5)),
        pick(out, 6),
    )


@triton.jit
def actor_outputs(hidden: Value, actor: Matrices, master: ActorRow) -> Values:
    padded = linear(hidden, actor.w2, master.b2)
    # The padding is 0, and this sum stays within each thread.
    return split_outputs(
        tl.sum(padded.reshape(hidden.shape[0], padded.shape[1] // c.ACTOR_OUTPUTS, c.ACTOR_OUTPUTS), 1)
    )


@triton.jit
def size_logits(short: Values, long: Values, direction: Value) -> Values:
    """The chosen side's three logits."""
    is_short = direction == c.SHORT
    return (
        tl.where(is_short, short[0], long[0]),
        tl.where(is_short, short[1], long[1]),
        tl.where(is_short, short[2], long[2]),
    )


@triton.jit
def size_log_probs(logits: Values) -> Values:
    top = tl.maximum(tl.maximum(logits[0], logits[1]), logits[2])
    total = top + quick.log(
        quick.exp(logits[0] - top) + quick.exp(logits[1] - top) + quick.exp(logits[2] - top)
    )
    return logits[0] - total, logits[1] - total, logits[2] - total


@triton.jit
def of_size(values: Values, size: Value) -> Value:
    return tl.where(size == 0, values[0], tl.where(size == 1, values[1], values[2]))
