"""Trained members trading jobs as one account each: a program a job, bar after bar.

All of it is float64, the networks too, so that a GPU and a CPU make the same decisions. Tensor cores
would not help: each bar waits for the position that the last one left.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from agent.core import jobs as j
from agent.core import track as t
from agent.core.members import Policies
from agent.core.networks import Layout
from agent.core.records import (
    CODES,
    NUMBERS,
    ActorRow,
    Codes,
    CriticRow,
    Kelly,
    Lane,
    LaunchPart,
    Numbers,
    Seed,
)
from agent.core.trading import SLICE_BARS, Ledgers, Part, SlicedTrading
from agent.dataset.features import Market
from agent.dataset.steps import Step
from agent.triton_kernels import forward as net
from agent.triton_kernels.columns import load_planes, store_planes
from agent.triton_kernels.direction import choose, expected_value, first_best, masses
from agent.triton_kernels.kelly import kelly_cap, record_trade, warming_up
from agent.triton_kernels.lane import advance
from agent.triton_kernels.launch import Pointer, Value, Values, isv_row, launch, read
from agent.triton_kernels.orders import account_terms, side_of
from agent.triton_kernels.tables import KELLY, PART, SEED, STEP, c, s

SLICE_JOBS = 4096
STOPPED, COOLING, KELLY_BOUND, WARMING_UP, RUINED, WAITED = (
    tl.constexpr(flag) for flag in (t.STOPPED, t.COOLING, t.KELLY_BOUND, t.WARMING_UP, t.RUINED, t.WAITED)
)
DECIDES, FLATTEN, LEARNS, REVIVES = (tl.constexpr(bit) for bit in (j.DECIDES, j.FLATTEN, j.LEARNS, j.REVIVES))


@triton.jit
def _linear(x: Value, weights: Pointer, bias: Pointer, OUT: tl.constexpr) -> Value:
    matrix = tl.load(weights + net.grid(x.shape[0], OUT, OUT)).to(tl.float64)
    return tl.sum(x[:, None] * matrix, 0) + tl.load(bias + tl.arange(0, OUT)).to(tl.float64)


@triton.jit
def _policy(x: Value, critic: CriticRow, actor: ActorRow, WIDTH: tl.constexpr) -> Values:
    """e_dir, and each side's size logits."""
    hidden = tl.maximum(_linear(x, critic.w1, critic.b1, WIDTH), 0.0)
    hidden = tl.maximum(_linear(hidden, critic.w2, critic.b2, WIDTH), 0.0)
    mass, total = masses(_linear(hidden, critic.w3, critic.b3, c.HEADS).reshape(4, c.PADDED_ATOMS))
    values = expected_value(mass, total)
    hidden = tl.maximum(_linear(x, actor.w1, actor.b1, c.ACTOR_WIDTH), 0.0)
    short, long, _value = net.split_outputs(_linear(hidden, actor.w2, actor.b2, c.ACTOR_OUTPUTS))
    return (net.pick(values, 0), net.pick(values, 1), net.pick(values, 2), net.pick(values, 3)), short, long


@triton.jit(do_not_specialize=["width", "bars", "records"])
def _trade(
    isv: Pointer,
    features: Pointer,
    steps: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic: Pointer,
    actor: Pointer,
    parts: Pointer,
    cues: Pointer,
    seeds_in: Pointer,
    kelly_in: Pointer,
    seeds_out: Pointer,
    kelly_out: Pointer,
    numbers: Pointer,
    codes: Pointer,
    width: Value,
    bars: Value,
    records: Value,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    job = tl.program_id(1)
    part = LaunchPart(*load_planes(parts + job * PART.PLANES, 1, PART.PLANES))
    member, column = part.member, tl.arange(0, INPUTS)
    isv = isv_row(isv, member)
    critic, actor = net.critic_row(critic, member, INPUTS, WIDTH), net.actor_row(actor, member, INPUTS)
    mean = tl.load(mean + member * width + column, mask=column < width, other=0.0).to(tl.float64)
    scale = tl.load(scale + member * width + column, mask=column < width, other=0.0).to(tl.float64)
    terms, most = account_terms(isv), read(isv, s.MAX_EXPOSURE)

    seed = Seed(*load_planes(seeds_in + job * SEED.PLANES, 1, SEED.PLANES))
    kelly = Kelly(*load_planes(kelly_in + job * KELLY.PLANES, 1, KELLY.PLANES))
    account = Lane(seed.exposure, seed.stop, tl.zeros((), tl.float64), seed.pnl, seed.streak, seed.cooldown)
    cap, entry_vol, conviction, ruined = seed.cap, seed.entry_vol, seed.conviction, seed.ruined > 0

    for k in range(part.rows):
        row, place, settles = part.first_row + k, part.first_record + k, k < part.settled
        step, cue = Step(*load_planes(steps + row, bars.to(tl.int64), STEP.PLANES)), tl.load(cues + place)
        forced, cooling = ruined | ((cue & FLATTEN) != 0), account.cooldown > 0
        direction, size = tl.full((), c.HOLD, tl.int32), tl.zeros((), tl.int32)
        if (cue & DECIDES) != 0:
            raw = tl.load(features + row * width + column, mask=column < width, other=0.0).to(tl.float64)
            position, stop = net.account_inputs(account.exposure / cap, account.stop, step.vol, terms)
            x = net.with_account(net.standardise(raw, mean, scale), column, position, stop, INPUTS)
            e_dir, short, long = _policy(x, critic, actor, WIDTH)
            picked = choose(e_dir, e_dir, 0.0, cooling, isv)
            direction, conviction = picked.direction, picked.conviction
            size = first_best(net.size_logits(short, long, direction))[0]
        direction = tl.where(forced, c.FLAT, direction)

        opens = (direction != c.HOLD) & (account.exposure * side_of(direction, isv) <= 0)
        next_cap = tl.where(opens, kelly_cap(kelly, conviction, step.vol, isv), cap)
        following, target, fill, pnl = advance(account, direction, size, next_cap, step, terms, isv)
        bound = (direction != c.HOLD) & (target != 0) & (next_cap < most)
        flags = tl.where(bound, tl.where(warming_up(kelly, isv), KELLY_BOUND + WARMING_UP, KELLY_BOUND), 0)
        flags += tl.where(forced, 0, tl.where(cooling, COOLING, 0))

        learns, opened = settles & ((cue & LEARNS) != 0), opens & (step.blocked == 0)
        kelly = record_trade(
            kelly, learns & fill.ended, (account.pnl + fill.closing) / (cap * entry_vol), isv
        )
        cap, entry_vol = tl.where(opened, next_cap, cap), tl.where(opened, step.vol, entry_vol)
        cut_off = (fill.target != 0) & (fill.exposure == 0)  # by a stop, or by ruin
        kelly = record_trade(kelly, learns & cut_off, pnl / (cap * entry_vol), isv)
        ruined = ruined | (settles & fill.ruined & ((cue & REVIVES) == 0))
        flags += tl.where(ruined, RUINED, tl.where(settles & fill.stopped, STOPPED, 0))
        flags += tl.where(settles & (fill.target != target), WAITED, 0)

        written = Numbers(
            exposure=account.exposure,
            target=target,
            net=tl.where(settles, fill.net, 0.0),
            closing=tl.where(settles, tl.maximum(fill.closing, -1.0), 0.0),
            turnover=tl.where(settles, fill.turnover, 0.0),
            conviction=conviction,
        )
        store_planes(numbers + place, records, written, None)
        direction = tl.where((direction != c.HOLD) & (target == 0), c.FLAT, direction)
        store_planes(codes + place, records, Codes(direction, flags), None)
        account = following

    left = Seed(
        account.exposure,
        account.stop,
        account.pnl,
        account.streak,
        account.cooldown,
        cap,
        entry_vol,
        conviction,
        ruined,
    )
    store_planes(seeds_out + job * SEED.PLANES, 1, left, None)
    store_planes(kelly_out + job * KELLY.PLANES, 1, kelly, None)


class Trading(SlicedTrading):
    def _capacity(self) -> tuple[int, int]:
        # Float64 work keeps a multiprocessor busy, so a launch lasts as long as the rows that each one gets.
        on_card = self.device.type == "cuda"
        processors = torch.cuda.get_device_properties(self.device).multi_processor_count if on_card else 1
        return SLICE_JOBS, processors * SLICE_BARS

    @cached_property
    def _bars(self) -> slice:
        """The rows of the market that go to the device."""
        spans = [job.rows for job in self.jobs if job.rows]
        return slice(min(rows.start for rows in spans), max(rows.stop for rows in spans))

    @cached_property
    def _inputs(self) -> list[Tensor]:
        market, rows = self.market, self.policies
        bars = market.features[self._bars], market.steps[self._bars].T
        arrays = rows.isv.astype(np.float64), *bars, rows.mean, rows.scale, rows.critic, rows.actor
        return [torch.tensor(array, device=self.device).contiguous() for array in arrays]

    def _trade(self, parts: list[Part], seeds: NDArray[Any], kelly: NDArray[Any]) -> Ledgers:
        table, cues, records = [], [], 0
        for number, start, stop in parts:
            job = self.jobs[number]
            first, settled = job.rows[start] - self._bars.start, min(stop, len(job.rows) - 1) - start
            table.append(LaunchPart(job.member, first, stop - start, settled, records))
            cues.append(job.cues[start:stop])
            records += stop - start
        arrays = np.array(table, np.int64), np.concatenate(cues, dtype=np.int8), seeds, kelly
        given = [torch.tensor(array, device=self.device) for array in arrays]
        made = (
            torch.empty(seeds.shape, dtype=torch.float64, device=self.device),
            torch.empty(kelly.shape, dtype=torch.float64, device=self.device),
            torch.empty(len(NUMBERS), records, dtype=torch.float64, device=self.device),
            torch.empty(len(CODES), records, dtype=torch.int8, device=self.device),
        )
        layout = Layout.of(self.market.features.shape[1], self.policies.critic.shape[1])
        with torch.cuda.device_of(made[0]):
            launch(
                _trade,
                (1, len(parts)),
                *self._inputs,
                *given,
                *made,
                layout.features,
                self._bars.stop - self._bars.start,
                records,
                INPUTS=layout.inputs,
                WIDTH=layout.width,
            )
        return Ledgers(*(tensor.cpu().numpy() for tensor in made))


def trade(market: Market, policies: Policies, jobs: Sequence[j.Job], device: torch.device) -> list[j.Traded]:
    """All of `Trading` in one call."""
    return Trading(market, policies, jobs, device).results()
