"""Trained members trading their windows as one account each: a program a member, bar after bar.

All of it is float64, the networks too, so that a GPU and a CPU make the same decisions. Tensor cores
would not help: each bar waits for the position that the last one left.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import triton
import triton.language as tl

from agent.core import track as t
from agent.core.members import Policies
from agent.core.networks import Layout
from agent.core.records import Kelly
from agent.data.features import Market
from agent.triton_kernels import forward as net
from agent.triton_kernels.direction import choose, expected_value, first_best, masses
from agent.triton_kernels.kelly import kelly_cap, record_trade, warming_up
from agent.triton_kernels.lane import advance, flat_lane
from agent.triton_kernels.launch import Pointer, Value, Values, launch, read, this_member
from agent.triton_kernels.ledger import side_of, step_at
from agent.triton_kernels.tables import c, s

MOST_MEMBERS = 4096  # in one launch
RECORD_BYTES = 50  # a bar of a track
STOPPED, COOLING, KELLY_BOUND, WARMING_UP, RUINED = (
    tl.constexpr(flag) for flag in (t.STOPPED, t.COOLING, t.KELLY_BOUND, t.WARMING_UP, t.RUINED)
)


@triton.jit
def _linear(x: Value, weights: Pointer, bias: Pointer, OUT: tl.constexpr) -> Value:
    matrix = tl.load(weights + net.grid(x.shape[0], OUT, OUT)).to(tl.float64)
    return tl.sum(x[:, None] * matrix, 0) + tl.load(bias + tl.arange(0, OUT)).to(tl.float64)


@triton.jit
def _policy(x: Value, critic: Values, actor: Values, WIDTH: tl.constexpr) -> Values:
    """e_dir, and each side's size logits."""
    hidden = tl.maximum(_linear(x, critic[0], critic[3], WIDTH), 0.0)
    hidden = tl.maximum(_linear(hidden, critic[1], critic[4], WIDTH), 0.0)
    mass, total = masses(_linear(hidden, critic[2], critic[5], c.HEADS).reshape(4, c.PADDED_ATOMS))
    values = expected_value(mass, total)
    hidden = tl.maximum(_linear(x, actor[0], actor[2], c.ACTOR_WIDTH), 0.0)
    short, long, _value = net.split_outputs(_linear(hidden, actor[1], actor[3], c.ACTOR_OUTPUTS))
    return (net.pick(values, 0), net.pick(values, 1), net.pick(values, 2), net.pick(values, 3)), short, long


@triton.jit(do_not_specialize=["width", "records", "close"])
def _trade(
    isv: Pointer,
    features: Pointer,
    steps: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic: Pointer,
    actor: Pointer,
    spans: Pointer,
    numbers: Pointer,
    codes: Pointer,
    width: Value,
    records: Value,
    close: Value,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    critic, actor = net.critic_row(critic, member, INPUTS, WIDTH), net.actor_row(actor, member, INPUTS)
    start, count, record = (
        tl.load(spans + 3 * member),
        tl.load(spans + 3 * member + 1),
        tl.load(spans + 3 * member + 2),
    )
    column = tl.arange(0, INPUTS)
    mean = tl.load(mean + member * width + column, mask=column < width, other=0.0).to(tl.float64)
    scale = tl.load(scale + member * width + column, mask=column < width, other=0.0).to(tl.float64)
    zero, most = tl.zeros((), tl.float64), read(isv, s.MAX_EXPOSURE)
    account, kelly = (
        flat_lane(zero, read(isv, s.COOLDOWN_BARS_REMAINING)),
        Kelly(zero, zero, zero, zero, zero),
    )
    cap, entry_vol, ruined = (
        most,
        zero + 1,
        zero > 0,
    )  # the open trade's cap and volatility, fixed as it opened

    for k in range(count):
        step = step_at(steps, start + k)
        raw = tl.load(features + (start + k) * width + column, mask=column < width, other=0.0).to(tl.float64)
        position, stop = net.account_inputs(account.exposure / cap, account.stop, step.vol, isv)
        x = net.with_account(net.standardise(raw, mean, scale), column, position, stop, INPUTS)
        e_dir, short, long = _policy(x, critic, actor, WIDTH)
        forced = ruined | ((close != 0) & (k >= count - 2))
        cooling = account.cooldown > 0
        picked = choose(e_dir, e_dir, 0.0, cooling, isv)
        direction, conviction = tl.where(forced, c.FLAT, picked.direction), picked.conviction

        opens = (direction != c.HOLD) & (account.exposure * side_of(direction, isv) <= 0)
        next_cap = tl.where(opens, kelly_cap(kelly, conviction, step.vol, isv), cap)
        size = first_best(net.size_logits(short, long, direction))[0]
        following, target, fill, pnl = advance(account, direction, size, next_cap, step, isv)
        bound = (direction != c.HOLD) & (target != 0) & (next_cap < most)
        flags = tl.where(bound, tl.where(warming_up(kelly, isv), KELLY_BOUND + WARMING_UP, KELLY_BOUND), 0)
        flags += tl.where(forced, 0, tl.where(cooling, COOLING, 0))

        kelly = record_trade(kelly, fill.ended, (account.pnl + fill.closing) / (cap * entry_vol), isv)
        cap, entry_vol = next_cap, tl.where(opens, step.vol, entry_vol)
        kelly = record_trade(kelly, fill.stopped, pnl / (cap * entry_vol), isv)
        settles = k < count - 1
        ruined = ruined | (settles & fill.ruined)
        flags += tl.where(ruined, RUINED, tl.where(settles & fill.stopped, STOPPED, 0))

        place = record + k
        tl.store(numbers + place, account.exposure)
        tl.store(numbers + records + place, target)
        outcome = (fill.net, tl.maximum(fill.closing, -1.0), fill.turnover)
        for plane in tl.static_range(3):
            tl.store(
                numbers + (2 + plane) * records.to(tl.int64) + place, tl.where(settles, outcome[plane], 0.0)
            )
        tl.store(numbers + 5 * records.to(tl.int64) + place, conviction)
        tl.store(
            codes + place, tl.where((direction != c.HOLD) & (target == 0), c.FLAT, direction).to(tl.int8)
        )
        tl.store(codes + records + place, flags.to(tl.int8))
        account = following


def trade(
    market: Market, policies: Policies, windows: Sequence[range], close: bool, device: torch.device
) -> list[t.Track]:
    """Member i trades `windows[i]` from flat. With `close`, its last two orders are for 0."""
    if not windows:
        return []
    first = min(window.start for window in windows)
    bars = slice(first, max(window.stop for window in windows))
    features, steps = (
        torch.tensor(array[bars], device=device).contiguous() for array in (market.features, market.steps)
    )
    steps = torch.nn.functional.pad(steps, (0, c.STEP_COLUMNS.value - steps.shape[1]))
    layout, tracks = Layout.of(features.shape[1], policies.critic.shape[1]), []
    for members in _batches(windows, device):
        rows = {
            name: torch.tensor(array, device=device).contiguous()
            for name, array in policies.take(members).arrays().items()
        }
        counts = np.array([len(window) for window in windows[members]])
        starts, records = np.array([window.start - first for window in windows[members]]), int(counts.sum())
        spans = torch.tensor(np.stack((starts, counts, counts.cumsum() - counts), 1), device=device)
        numbers = torch.empty(6, records, dtype=torch.float64, device=device)
        codes = torch.empty(2, records, dtype=torch.int8, device=device)
        with torch.cuda.device_of(numbers):
            launch(
                _trade,
                (1, len(counts)),
                rows["isv"].double(),
                features,
                steps,
                rows["mean"],
                rows["scale"],
                rows["critic"],
                rows["actor"],
                spans,
                numbers,
                codes,
                layout.features,
                records,
                int(close),
                INPUTS=layout.inputs,
                WIDTH=layout.width,
            )
        parts = (np.split(tensor.cpu().numpy(), counts.cumsum()[:-1], 1) for tensor in (numbers, codes))
        tracks += [t.Track(*floats, *integers) for floats, integers in zip(*parts, strict=True)]
    return tracks


def _batches(windows: Sequence[range], device: torch.device) -> Iterator[slice]:
    """Runs of members whose tracks fit in half of the free memory."""
    room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else 2**30
    size = min(max(room // (RECORD_BYTES * max(1, *map(len, windows))), 1), MOST_MEMBERS)
    return (slice(start, start + size) for start in range(0, len(windows), size))
