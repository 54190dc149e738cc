"""Thompson direction selection with the Hold floor and the cooldown's short-circuit.

Values of the four directions travel as tuples. The functions take a tile of lanes.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from agent.core.records import Selection
from agent.triton_kernels import quick
from agent.triton_kernels.forward import CriticWeights, critic_hidden, linear
from agent.triton_kernels.launch import (
    Pointer,
    Value,
    Values,
    clip,
    lane_tiles,
    launch,
    read,
    this_member,
    this_tile,
)
from agent.triton_kernels.tables import c, s

LOG2_E = tl.constexpr(1.4426950408889634)
ROUNDED_DOWN = tl.constexpr(1 - 2**-11)  # float16 masses sum to at least this share of the total
STEEP = tl.constexpr(2.0**80)  # times any gap between two sums of masses, it is beyond 1
PER_LN_4 = tl.constexpr(1 / 1.3862943611198906)


@triton.jit
def atoms() -> Value:
    return c.V_MIN + c.ATOM_STEP * tl.arange(0, c.PADDED_ATOMS).to(tl.float32)[None, :]


@triton.jit
def unpadded(x: Value, other: tl.constexpr) -> Value:
    """`other` in the last eight atoms. These are padding in every thread, so their work is compiled out."""
    return tl.where(tl.arange(0, c.PADDED_ATOMS)[None, :] < c.PADDED_ATOMS - 8, x, other)


@triton.jit
def top_logit(logits: Value) -> Value:
    return tl.max(unpadded(logits, float("-inf")), 1)


@triton.jit
def masses(logits: Value) -> Values:
    """Each atom's mass, not yet normalised, and each row's total. logits: [rows, padded atoms]."""
    mass = unpadded(tl.exp2(logits * LOG2_E - (top_logit(logits) * LOG2_E)[:, None]), 0.0)
    return mass, tl.sum(mass, 1)


@triton.jit
def expected_value(mass: Value, total: Value) -> Value:
    """Pass 1."""
    return quick.over(tl.sum(unpadded(mass * atoms(), 0.0), 1), total)


@triton.jit
def expected_values(x: Values, critic: CriticWeights) -> Values:
    """e_dir."""
    hidden, e_dir = critic_hidden(x, critic), ()
    for direction in tl.static_range(4):
        mass, total = masses(linear(hidden, critic.heads[direction]))
        e_dir = e_dir + (expected_value(mass, total),)
    return e_dir


@triton.jit
def triangle() -> Value:
    """Masses times this are their running sums, which is quicker than `tl.cumsum`."""
    atom = tl.arange(0, c.PADDED_ATOMS)
    return (atom[:, None] <= atom[None, :]).to(tl.float16)


@triton.jit
def draw(mass: Value, total: Value, uniform: Value, running_sum: Value) -> Value:
    """One return from each row's distribution, by its inverse CDF."""
    mark = (uniform * total * ROUNDED_DOWN + c.TINY)[:, None]
    below = clip(mark * STEEP - tl.dot(mass.to(tl.float16), running_sum) * STEEP, 0.0, 1.0)  # one instruction
    return c.V_MIN + c.ATOM_STEP * tl.minimum(tl.sum(unpadded(below, 0.0), 1), c.ATOMS - 1.0)


@triton.jit
def first_best(values: Values) -> Values:
    """The index of the first maximum in a tuple, and that maximum."""
    index, best = tl.zeros_like(values[0]).to(tl.int32), values[0]
    for k in tl.static_range(1, len(values)):
        index, best = tl.where(values[k] > best, k, index), tl.maximum(values[k], best)
    return index, best


@triton.jit
def is_cooling(cooldown: Value, bar: Value, isv: Pointer) -> Value:
    """Whether a lane's own counter, or slot 435, forces Hold at this bar of the tick."""
    return tl.maximum(cooldown, read(isv, s.COOLDOWN_BARS_REMAINING) - bar) > 0


@triton.jit
def choose(e_dir: Values, samples: Values, temperature: Value, cooling: Value, isv: Pointer) -> Selection:
    """Pass 2."""
    short, hold, long, flat = e_dir
    side, rest = tl.maximum(short, long), tl.maximum(hold, flat)
    lower_side, lower_rest = tl.minimum(short, long), tl.minimum(hold, flat)
    best, q_scale = tl.maximum(side, rest), read(isv, s.Q_SCALE)
    second = tl.maximum(tl.minimum(side, rest), tl.maximum(lower_side, lower_rest))

    per_scale, total, moment = quick.over(1.0, q_scale), tl.zeros_like(best), tl.zeros_like(best)
    for k in tl.static_range(4):
        logit = (e_dir[k] - best) * per_scale
        total, moment = total + quick.exp(logit), moment + quick.exp(logit) * logit
    unsure = (quick.log(total) - quick.over(moment, total)) * PER_LN_4 - read(isv, s.HOLD_FLOOR_THRESHOLD)
    lift = quick.over(1.0, 1 + quick.exp(-read(isv, s.HOLD_FLOOR_STEEPNESS) * unsure))
    floor = read(isv, s.HOLD_FLOOR_GAIN) * q_scale * lift

    q_eff = (
        short + temperature * (samples[0] - short),
        hold + temperature * (samples[1] - hold) + floor,
        long + temperature * (samples[2] - long),
        flat + temperature * (samples[3] - flat),
    )
    direction = tl.where(cooling, c.HOLD, first_best(q_eff)[0])
    lead = tl.maximum(side - flat, 0.0) * per_scale
    conviction = tl.maximum((4 / total - 1) / 3, 0.0)
    return Selection(
        direction=direction,
        conviction=conviction,
        q_gap=best - second,
        magnitude_conviction=lead / (1 + lead),
        q_spread=best - tl.minimum(lower_side, lower_rest),
    )


@triton.jit
def _select_direction(
    logits: Pointer, uniforms: Pointer, cooldown: Pointer, isv: Pointer, out: Pointer, lanes: Value
) -> None:
    member, isv = this_member(isv)
    lane = tl.minimum(this_tile(c.LANE_TILE), lanes - 1)
    atom, running_sum = tl.arange(0, c.PADDED_ATOMS)[None, :], triangle()
    e_dir, samples = (), ()
    for k in tl.static_range(4):
        head = member * 4 + k
        mass, total = masses(tl.load(logits + (head * lanes + lane[:, None]) * c.PADDED_ATOMS + atom))
        e_dir = e_dir + (expected_value(mass, total),)
        samples = samples + (draw(mass, total, tl.load(uniforms + head * lanes + lane), running_sum),)
    cooling = is_cooling(tl.load(cooldown + member * lanes + lane), 0, isv)
    picked = choose(e_dir, samples, read(isv, s.TEMPERATURE), cooling, isv)
    for k in tl.static_range(len(picked)):
        tl.store(out + (member * len(picked) + k) * lanes + lane, picked[k].to(tl.float32))


def select_direction(logits: Tensor, uniforms: Tensor, cooldown: Tensor, isv: Tensor) -> Selection:
    """Both passes on their own, as the twin has them."""
    members, lanes = cooldown.shape
    out = torch.empty(members, len(Selection._fields), lanes, device=isv.device)
    logits = torch.nn.functional.pad(logits.mT, (0, c.PADDED_ATOMS.value - c.ATOMS.value), value=-torch.inf)
    inputs = (tensor.contiguous() for tensor in (logits, uniforms, cooldown, isv))
    launch(_select_direction, (lane_tiles(lanes), members), *inputs, out, lanes)
    return Selection(out[:, 0].long(), *out[:, 1:].unbind(1))
