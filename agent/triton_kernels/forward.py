"""What the networks see, and their forward passes over a tile of rows, on tensor cores.

Products take float16 and sum in float32. `agent.core.layout.Layout` says what lies where in a member's flat
row. A layer's input is a tuple of blocks of columns; only a first layer's has more than one.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from agent.core.records import ActorRow, CriticRow, LedgerTerms
from agent.triton_kernels import memory, quick
from agent.triton_kernels.columns import unstack
from agent.triton_kernels.launch import INPUT_BLOCK, Pointer, Value, Values, clip, sign
from agent.triton_kernels.tables import ROW_OFFSETS, c

NARROWEST = tl.constexpr(16)  # side of a product that tensor cores take


class MemberFeatures(NamedTuple):
    """Pointers to the features of a member's market, and to its scaler."""

    table: Any
    mean: Any
    scale: Any


class Layer(NamedTuple):
    blocks: Any  # a matrix for each block of the input
    bias: Any  # a pointer; or once it is loaded, a matrix with the bias in each of NARROWEST rows


class CriticWeights(NamedTuple):
    first: Any
    second: Any
    heads: Any  # a layer for each direction


class ActorWeights(NamedTuple):
    first: Any
    w2: Any  # each column eight times over
    b2: Any


@triton.jit
def own_features(
    features: Pointer,
    row_offsets: Pointer,
    mean: Pointer,
    scale: Pointer,
    member: Value,
    INPUTS: tl.constexpr,
) -> MemberFeatures:
    first = tl.load(row_offsets + member * ROW_OFFSETS.PLANES + ROW_OFFSETS.features)
    return MemberFeatures(features + first * INPUTS, mean + member * INPUTS, scale + member * INPUTS)


@triton.jit
def prefetch_features(
    features: MemberFeatures, bar: Value, INPUTS: tl.constexpr, BLOCKS: tl.constexpr
) -> None:
    for block in tl.static_range(BLOCKS):
        memory.prefetch(features.table + bar.to(tl.int64) * INPUTS + block * INPUT_BLOCK)


@triton.jit
def features_at(features: MemberFeatures, bar: Value, INPUTS: tl.constexpr, BLOCKS: tl.constexpr) -> Values:
    """Standardised, clipped features of each row's bar, in float16."""
    first, seen = features.table + bar.to(tl.int64)[:, None] * INPUTS, ()
    for block in tl.static_range(BLOCKS):
        column = block * INPUT_BLOCK + tl.arange(0, INPUT_BLOCK)[None, :]
        standardised = (tl.load(first + column) - tl.load(features.mean + column)) * tl.load(
            features.scale + column
        )
        seen = seen + (quick.to_half(clip(standardised, -c.FEATURE_CLIP, c.FEATURE_CLIP)),)
    return seen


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
def observe(seen: Values, position: Value, stop: Value) -> Values:
    """The networks' inputs: the features, with the account in the last block's last three columns."""
    column, last = tl.arange(0, INPUT_BLOCK)[None, :], seen[len(seen) - 1]
    position, stop = position.to(tl.float16)[:, None], stop.to(tl.float16)[:, None]
    last = tl.where(column == INPUT_BLOCK - 3, position, last)
    last = tl.where(column == INPUT_BLOCK - 2, tl.abs(position), last)
    return seen[: len(seen) - 1] + (tl.where(column == INPUT_BLOCK - 1, stop, last),)


@triton.jit
def grid(ROWS: tl.constexpr, COLUMNS: tl.constexpr, STRIDE: tl.constexpr) -> Value:
    """The offsets of a row-major matrix."""
    return tl.arange(0, ROWS)[:, None] * STRIDE + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def _first_at(
    w1: Pointer, b1: Pointer, INPUTS: tl.constexpr, BLOCKS: tl.constexpr, WIDTH: tl.constexpr
) -> Layer:
    """The account's rows are w1's last. Blocks that would hold only padding are passed over."""
    blocks = ()
    for block in tl.static_range(BLOCKS):
        row = block * INPUT_BLOCK + tl.arange(0, INPUT_BLOCK)
        row = tl.where(
            row < BLOCKS * INPUT_BLOCK - c.ACCOUNT_INPUTS, row, row + (INPUTS - BLOCKS * INPUT_BLOCK)
        )
        blocks = blocks + (w1 + row[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :],)
    return Layer(blocks, b1)


@triton.jit
def _layer_at(
    matrix: Pointer, bias: Pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STRIDE: tl.constexpr
) -> Layer:
    return Layer((matrix + grid(ROWS, COLUMNS, STRIDE),), bias)


@triton.jit
def critic_row(flat: Pointer, member: Value, INPUTS: tl.constexpr, WIDTH: tl.constexpr) -> CriticRow:
    """Pointers into a member's row."""
    w1 = flat + member * ((INPUTS + WIDTH + c.HEADS + 2) * WIDTH + c.HEADS)
    b1 = w1 + (INPUTS + WIDTH + c.HEADS) * WIDTH
    return CriticRow(w1, w1 + INPUTS * WIDTH, w1 + (INPUTS + WIDTH) * WIDTH, b1, b1 + WIDTH, b1 + 2 * WIDTH)


@triton.jit
def trunk_at(row: CriticRow, INPUTS: tl.constexpr, BLOCKS: tl.constexpr, WIDTH: tl.constexpr) -> Values:
    """Pointers to the critic's two hidden layers."""
    return _first_at(row.w1, row.b1, INPUTS, BLOCKS, WIDTH), _layer_at(row.w2, row.b2, WIDTH, WIDTH, WIDTH)


@triton.jit
def head_at(row: CriticRow, direction: Value, WIDTH: tl.constexpr) -> Layer:
    """Pointers to the layer that gives one direction's logits. A padded atom's bias gives it no mass."""
    first = direction * c.PADDED_ATOMS
    return _layer_at(row.w3 + first, row.b3 + first, WIDTH, c.PADDED_ATOMS, c.HEADS)


@triton.jit
def actor_row(flat: Pointer, member: Value, INPUTS: tl.constexpr) -> ActorRow:
    """Pointers into a member's row."""
    w1 = flat + member * ((INPUTS + c.ACTOR_OUTPUTS + 2) * c.ACTOR_WIDTH)
    b1 = w1 + (INPUTS + c.ACTOR_OUTPUTS) * c.ACTOR_WIDTH
    return ActorRow(w1, w1 + INPUTS * c.ACTOR_WIDTH, b1, b1 + c.ACTOR_WIDTH)


@triton.jit
def actor_at(row: ActorRow, INPUTS: tl.constexpr, BLOCKS: tl.constexpr) -> Values:
    """Pointers to the actor's two layers. The second's columns beyond its outputs must be masked."""
    first = _first_at(row.w1, row.b1, INPUTS, BLOCKS, c.ACTOR_WIDTH)
    return first, _layer_at(row.w2, row.b2, c.ACTOR_WIDTH, NARROWEST, c.ACTOR_OUTPUTS)


@triton.jit
def load_layer(at: Layer, STREAM: tl.constexpr, BIAS: tl.constexpr = True) -> Layer:
    """The layer, to stay in shared memory. What STREAM or BIAS leaves as pointers is loaded at each use.

    Loading biases at each use makes the rollout a fifth slower. Holding them leaves room for fewer programs.
    """
    blocks = ()
    for block in tl.static_range(len(at.blocks)):
        blocks = blocks + (at.blocks[block] if STREAM else tl.load(at.blocks[block]),)
    if STREAM or not BIAS:
        return Layer(blocks, at.bias)
    else:
        return Layer(blocks, tl.load(at.bias + grid(NARROWEST, blocks[0].shape[1], 0)))  # type: ignore[misc]


@triton.jit
def at_hand(matrix: Value) -> Value:
    return tl.load(matrix) if matrix.dtype.is_ptr() else matrix


@triton.jit
def load_critic(
    flat: Pointer,
    member: Value,
    INPUTS: tl.constexpr,
    BLOCKS: tl.constexpr,
    WIDTH: tl.constexpr,
    STREAM: tl.constexpr,
    BIAS: tl.constexpr = True,
) -> CriticWeights:
    row, heads = critic_row(flat, member, INPUTS, WIDTH), ()
    first, second = trunk_at(row, INPUTS, BLOCKS, WIDTH)
    for direction in tl.static_range(4):
        heads = heads + (load_layer(head_at(row, direction, WIDTH), STREAM, BIAS),)
    return CriticWeights(load_layer(first, STREAM, BIAS), load_layer(second, STREAM, BIAS), heads)


@triton.jit
def load_actor(
    flat: Pointer, member: Value, INPUTS: tl.constexpr, BLOCKS: tl.constexpr, STREAM: tl.constexpr
) -> ActorWeights:
    """With w2's columns repeated, each thread of its product gets every output, with no shuffle.

    That also makes it 64 wide: in a loop, Triton 3.6 miscompiles a narrower product on Hopper.
    """
    row = actor_row(flat, member, INPUTS)
    w2 = tl.load(row.w2 + tl.arange(0, c.ACTOR_WIDTH * c.ACTOR_OUTPUTS))[:, None]
    w2 = w2.broadcast_to(w2.shape[0], 8).reshape(c.ACTOR_WIDTH, 8 * c.ACTOR_OUTPUTS)
    b2 = tl.load(row.b2 + tl.arange(0, c.ACTOR_OUTPUTS))
    return ActorWeights(load_layer(actor_at(row, INPUTS, BLOCKS)[0], STREAM), w2, b2)


@triton.jit
def linear(x: Values, layer: Layer) -> Value:
    """A loop that changes only the last block of `x` multiplies the others once."""
    blocks, bias = layer  # Triton 3.6 forgets the fields' names within a plain tuple
    total = tl.dot(x[0], at_hand(blocks[0]))
    if bias.dtype.is_ptr():
        total += tl.load(bias + tl.arange(0, total.shape[1])).to(tl.float32)[None, :]
    else:  # only a product can read it in shared memory
        total = tl.dot(tl.full((total.shape[0], NARROWEST), 1 / NARROWEST, tl.float16), bias, total)
    for block in tl.static_range(1, len(x)):
        total = tl.dot(x[block], at_hand(blocks[block]), total)
    return total


@triton.jit
def hidden_layer(x: Values, layer: Layer) -> Values:
    return (quick.relu(linear(x, layer)),)


@triton.jit
def critic_hidden(x: Values, critic: CriticWeights) -> Values:
    return hidden_layer(hidden_layer(x, critic.first), critic.second)


@triton.jit
def actor_outputs(x: Values, actor: ActorWeights) -> Values:
    """Short's three size logits, Long's three, and the value."""
    repeated = tl.dot(hidden_layer(x, actor.first)[0], actor.w2).reshape(x[0].shape[0], c.ACTOR_OUTPUTS, 8)
    out = unstack(quick.any_of_equals(repeated) + actor.b2[None, :])
    return (out[0], out[1], out[2]), (out[3], out[4], out[5]), out[c.ACTOR_VALUE]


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
