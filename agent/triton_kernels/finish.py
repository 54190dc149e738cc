"""The end of a tick: moments, the controllers' signals, and the counters.

Each member has three programs: the variance, the kurtosis, and the rest. None reads what another writes.
"""

import triton
import triton.language as tl

from agent.core.records import LearnerSignals
from agent.core.state import TrainingState
from agent.triton_kernels.launch import Pointer, Value, Values, is_finite, launch, read, this_member
from agent.triton_kernels.moments import BLOCK, stream_kurtosis, stream_variance
from agent.triton_kernels.optimizer import refresh_due
from agent.triton_kernels.tables import CRITIC_STATS, LANE, TALLIES, c, s


@triton.jit
def _critic_means(critic_stats: Pointer, count: Value) -> Values:
    """The mean target gap, edge mass and loss."""
    gap, edges, loss = (
        tl.zeros((BLOCK,), tl.float32),
        tl.zeros((BLOCK,), tl.float32),
        tl.zeros((BLOCK,), tl.float32),
    )
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK)
        gap += tl.load(critic_stats + CRITIC_STATS.target_gap * count + index, mask=index < count, other=0.0)
        edges += tl.load(critic_stats + CRITIC_STATS.edge_mass * count + index, mask=index < count, other=0.0)
        loss += tl.load(critic_stats + CRITIC_STATS.loss * count + index, mask=index < count, other=0.0)
    return tl.sum(gap) / count, tl.sum(edges) / count, tl.sum(loss) / count


@triton.jit
def _actor_means(ratios: Pointer, advantages: Pointer, count: Value) -> Values:
    """The KL divergence and the largest ratio (NaN if no size was drawn), and the mean absolute advantage."""
    zero = tl.zeros((BLOCK,), tl.float32)
    divergence, drawn, largest, absolute = zero, zero, zero, zero
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK)
        ratio = tl.load(ratios + index, mask=index < count, other=0.0)
        absolute += tl.abs(tl.load(advantages + index, mask=index < count, other=0.0))
        drawn += (ratio != 0).to(tl.float32)
        ratio = tl.where(ratio != 0, ratio, 1.0)
        divergence += ratio - 1 - tl.log(ratio)
        largest = tl.maximum(largest, tl.maximum(ratio, 1 / ratio))
    sizes = tl.sum(drawn)
    sizes = tl.where(sizes > 0, sizes, float("nan"))
    return tl.sum(divergence) / sizes, tl.max(largest) + 0 * sizes, tl.sum(absolute) / count


@triton.jit
def _write_signals(
    isv: Pointer,
    first: Value,
    tallies: Pointer,
    tiles: Value,
    learners: LearnerSignals,
    count: Value,
    action_alpha: Value,
) -> None:
    """Slots 320 to 345 in one step. A reading that is not finite changes nothing."""
    offset, observed = tl.arange(0, 32), tl.zeros((32,), tl.float32)
    for start in range(0, tiles, 8):
        tile = start + tl.arange(0, 8)[:, None]
        real = (tile < tiles) & (offset < TALLIES.PLANES)
        observed += tl.sum(tl.load(tallies + tile * TALLIES.PLANES + offset, mask=real, other=0.0), 0)
    observed = tl.where(offset < TALLIES.PLANES, observed / count, float("nan"))
    slot = s.SHARE_SHORT + offset
    for k in tl.static_range(len(learners)):
        observed = tl.where(slot == s.TARGET_GAP + k, learners[k], observed)
    stored = tl.where(first & (offset < 4), 0.25, tl.load(isv + slot))
    alpha = tl.where(offset < 4, action_alpha, tl.where(first, 1.0, read(isv, s.SIGNAL_ALPHA)))
    blended = stored + alpha * (observed - stored)
    tl.debug_barrier()  # every warp has read the old signals, and the tick
    tl.store(isv + slot, blended, mask=is_finite(blended))


@triton.jit
def _finish_tick(
    isv: Pointer,
    ticks: Pointer,
    collected: Pointer,
    accounts: Pointer,
    tallies: Pointer,
    advantages: Pointer,
    ratios: Pointer,
    critic_stats: Pointer,
    lanes: Value,
    horizon: Value,
    batch: Value,
    action_alpha: Value,
) -> None:
    member, isv = this_member(isv)
    count, plane, tiles = lanes * horizon, 4 * batch, tl.cdiv(lanes * horizon, c.STEP_TILE)
    advantages, critic_stats = (
        advantages + member * count,
        critic_stats + member * CRITIC_STATS.PLANES * plane,
    )
    if tl.program_id(0) == 0:
        stream_variance(advantages, count, isv)
    elif tl.program_id(0) == 1:
        stream_kurtosis(critic_stats + CRITIC_STATS.td_error * plane, plane, isv)
    else:
        tick, since = tl.load(ticks + member), tl.load(collected + member)
        single = tl.load(accounts + (member * LANE.PLANES + LANE.cooldown) * lanes)
        pause = tl.maximum(read(isv, s.COOLDOWN_BARS_REMAINING) - horizon, tl.where(lanes == 1, single, 0.0))
        gap, edges, loss = _critic_means(critic_stats, plane)
        gap /= tl.sqrt(
            tl.maximum(read(isv, s.LR_FACTOR), c.MIN_LR_FACTOR)
        )  # Adam's jitter fades with its rate
        divergence, largest, absolute = _actor_means(ratios + member * count, advantages, count)
        learners = LearnerSignals(gap, edges, loss, divergence, largest, absolute)
        _write_signals(
            isv, tick == 0, tallies + member * tiles * TALLIES.PLANES, tiles, learners, count, action_alpha
        )
        tl.store(isv + s.COOLDOWN_BARS_REMAINING, pause)
        tl.store(collected + member, tl.where(refresh_due(since, count, isv), 0, since + count))
        tl.store(ticks + member, tick + 1)


def finish_tick(state: TrainingState) -> None:
    """Write slots 300 to 345 and 435, and move `tick` and `collected` on."""
    shape = state.shape
    launch(
        _finish_tick,
        (3, len(state.isv)),
        state.isv,
        state.tick,
        state.collected,
        state.lanes,
        state.tallies,
        state.advantages,
        state.ratios,
        state.critic_stats,
        shape.lanes,
        shape.horizon,
        shape.batch,
        shape.action_alpha,
        num_warps=8,
    )
