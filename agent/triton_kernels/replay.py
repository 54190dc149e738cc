"""Prioritised replay (Schaul et al., 2016) over integer priorities, whose sums are exact in any order."""

import triton
import triton.language as tl

from agent.core.state import TrainingState
from agent.triton_kernels.launch import Pointer, Value, Values, clip, launch, read, this_tile
from agent.triton_kernels.random import bits
from agent.triton_kernels.tables import POSITION, c, s

SAMPLE_TILE = 64
GROUP = tl.constexpr(8)  # sums or priorities that are loaded at once
RENEWED = tl.constexpr(8)  # leaves to a program


@triton.jit
def own_priorities(priorities: Pointer, leaves: Pointer, member: Value, leaf_count: Value) -> Values:
    return priorities + member * leaf_count * c.REPLAY_LEAF, leaves + member * leaf_count


@triton.jit
def set_priorities(priorities: Pointer, leaves: Pointer, row: Value, priority: Value, mask: Value) -> None:
    """Rows may repeat, with equal priorities: the exchange lets only one of them change the leaf's sum."""
    old = tl.atomic_xchg(priorities + row, priority, mask=mask, sem="relaxed")
    changed = mask & (priority != old)
    tl.atomic_add(leaves + row // c.REPLAY_LEAF, priority - old, mask=changed, sem="relaxed")


@triton.jit
def priority_of(error: Value, isv: Pointer) -> Value:
    """The priority for an absolute TD error."""
    floored = error + read(isv, s.PRIORITY_FLOOR)
    value = c.PRIORITY_UNIT * tl.exp(read(isv, s.PER_ALPHA) * tl.log(floored))
    return clip(tl.where(value == value, value, 1.0) + 0.5, 1.0, c.MAX_PRIORITY).to(tl.int32)


@triton.jit
def drawn_row(
    drawn: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    member: Value,
    replay: Value,
    batch: Value,
    row: Value,
) -> Values:
    """A row of the batch: its place in the ring, its bar, and its lane's exposure, stop and bars held."""
    index = tl.load(drawn + member * batch + row)
    lane = replay_lane + member * POSITION.PLANES * replay + index
    bar = tl.load(replay_bar + member * replay + index)
    return (
        index,
        bar,
        tl.load(lane + POSITION.exposure * replay),
        tl.load(lane + POSITION.stop * replay),
        tl.load(lane + POSITION.held * replay),
    )


@triton.jit(do_not_specialize=["replay", "count"])
def _renew(ticks: Pointer, priorities: Pointer, leaves: Pointer, replay: Value, count: Value) -> None:
    member, leaf_count = tl.program_id(1).to(tl.int64), tl.cdiv(replay, c.REPLAY_LEAF)
    cursor, real = (tl.load(ticks + member) * count % replay).to(tl.int32), this_tile(RENEWED) < leaf_count
    leaf = (cursor // c.REPLAY_LEAF + this_tile(RENEWED)) % leaf_count
    row = leaf[:, None] * c.REPLAY_LEAF + tl.arange(0, c.REPLAY_LEAF)[None, :]
    fresh = (tl.where(row < cursor, row + replay, row) - cursor < count) & (row < replay)
    priorities += member * leaf_count * c.REPLAY_LEAF + row
    renewed = tl.where(fresh, c.PRIORITY_UNIT, tl.load(priorities, mask=real[:, None], other=0))
    tl.store(priorities, renewed, mask=fresh & real[:, None])
    tl.store(leaves + member * leaf_count + leaf, tl.sum(renewed, 1), mask=real)


@triton.jit
def _descend(weights: Value, ends: Value, mark: Value) -> Values:
    """Which of each row's weights holds its mark, and how far into that weight the mark lies."""
    passed = ends <= mark[:, None]
    return tl.sum(passed.to(tl.int32), 1), mark - tl.sum(tl.where(passed, weights, 0), 1)


@triton.jit
def _find(weights: Pointer, count: Value, first: Value, mark: Value) -> Values:
    """The same among the 64 weights from `first`: its group, then itself. Few threads then share a row."""
    place, total, group, rest = first[:, None] + tl.arange(0, GROUP)[None, :], 0, 0, mark
    for start in tl.static_range(0, c.REPLAY_LEAF - GROUP, GROUP):
        total += tl.sum(tl.load(weights + place + start, mask=place + start < count, other=0), 1)
        group, rest = group + (total <= mark).to(tl.int32), tl.where(total <= mark, mark - total, rest)
    place += group[:, None] * GROUP  # type: ignore[index]
    own = tl.load(weights + place, mask=place < count, other=0)
    within, rest = _descend(own, tl.cumsum(own, 1), rest)
    return tl.minimum(first + group * GROUP + within, count - 1), rest


@triton.jit
def _sample(
    seed: Pointer,
    ticks: Pointer,
    priorities: Pointer,
    leaves: Pointer,
    drawn: Pointer,
    importance: Pointer,
    replay: Value,
    leaf_count: Value,
    batch: Value,
    steps_a_tick: Value,
    TILE: tl.constexpr,
    BRANCHES: tl.constexpr,
) -> None:
    member, row = tl.program_id(1).to(tl.int64), tl.minimum(this_tile(TILE), batch - 1)
    priorities, leaves = own_priorities(priorities, leaves, member, leaf_count)
    tick = tl.load(ticks + member)

    # Three levels of 64: branches (summed here), leaves, rows.
    leaf = tl.arange(0, BRANCHES)[:, None] * c.REPLAY_LEAF + tl.arange(0, c.REPLAY_LEAF)[None, :]
    branches = tl.sum(tl.load(leaves + leaf, mask=leaf < leaf_count, other=0), 1).to(tl.int64)
    total = tl.sum(branches)
    offset = (bits(tl.load(seed + member), tick, c.REPLAY_STREAM, row) >> 8).to(tl.int64)
    mark = (row * total + ((offset * total) >> 24)) // batch
    branch, rest = _descend(branches[None, :], tl.cumsum(branches, 0)[None, :], mark)
    leaf, rest = _find(leaves, leaf_count, branch * c.REPLAY_LEAF, rest.to(tl.int32))
    index = _find(priorities, replay, leaf * c.REPLAY_LEAF, rest)[0]

    filled = tl.minimum((tick + 1) * steps_a_tick, replay).to(tl.float32)
    tl.store(drawn + member * batch + row, index)
    tl.store(importance + member * batch + row, total.to(tl.float32) / filled / tl.load(priorities + index))


def renew(state: TrainingState) -> None:
    """Give the rows that this tick's rollout writes the priority of a new row."""
    shape = state.shape
    # The rows may begin within a leaf, and wrap round one that is not full.
    touched = triton.cdiv(shape.steps_per_tick, c.REPLAY_LEAF.value) + 2
    grid = triton.cdiv(touched, RENEWED.value), len(state.isv)
    launch(
        _renew,
        grid,
        state.tick,
        state.priorities,
        state.leaves,
        shape.replay,
        shape.steps_per_tick,
        num_warps=1,
    )


def sample(state: TrainingState) -> None:
    """Draw one row from each equal share of the total priority. Writes `drawn` and `importance`."""
    shape = state.shape
    branches = max(triton.next_power_of_2(triton.cdiv(state.leaves.shape[1], c.REPLAY_LEAF.value)), 32)
    launch(
        _sample,
        (triton.cdiv(shape.batch, SAMPLE_TILE), len(state.isv)),
        state.seed,
        state.tick,
        state.priorities,
        state.leaves,
        state.drawn,
        state.importance,
        shape.replay,
        state.leaves.shape[1],
        shape.batch,
        shape.steps_per_tick,
        TILE=SAMPLE_TILE,
        BRANCHES=branches,
    )
