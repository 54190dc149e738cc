"""Each kernel's time, beside the least that the card could take for its products or its bytes."""

import statistics
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any
from unittest import mock

import torch
from torch.profiler import ProfilerActivity, profile

from agent import constants as c
from agent.backend import Backend
from agent.core.state import TrainingState
from agent.dataset.steps import STEP
from agent.training.graphs import in_turn
from agent.training.tick import build_tick

WARM_TICKS, TIMED_TICKS = 80, 20


def seconds(work: Callable[[], object]) -> float:
    """The median of several runs, after one to warm up."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(12)]
    for mark in marks:
        work()
        mark.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in pairwise(marks)) / 1e3


def card_limits(device: torch.device) -> tuple[float, float]:
    """Float16 operations a second in a large product, and bytes a second in a large copy."""
    matrix, block = torch.randn(8192, 8192, device=device).half(), torch.randn(2**26, device=device)
    return 2 * len(matrix) ** 3 / seconds(lambda: matrix @ matrix), 2 * block.nbytes / seconds(block.clone)


def work(state: TrainingState) -> dict[str, tuple[float, float]]:
    """Each kernel's multiply-adds and bytes in a tick, for one member.

    Only what must move is counted: each input once, a step's 13 columns, and one whole gradient.
    """
    layout, steps, batch = state.layout, state.shape.steps_per_tick, state.shape.batch
    critic, actor, bar = layout.critic_size, layout.actor_size, 4 * (layout.inputs + len(STEP))
    size = {name: tensor[0].nbytes for name, tensor in state.tensors().items()}
    running_sums, projection, replay_row = c.HEADS * c.PADDED_ATOMS, 3 * c.PADDED_ATOMS**2, 21
    return {
        "_rollout": (
            steps * (critic + actor + running_sums),
            2 * (critic + actor) + steps * (bar + replay_row) + size["trajectory"],
        ),
        "_renew": (0, 4 * steps),
        "_sample": (0, size["leaves"] + batch * 4 * c.REPLAY_LEAF),
        "_look_ahead": (4 * batch * critic, 2 * critic + batch * (bar + replay_row) + size["transitions"]),
        "_next_distributions": (
            4 * batch * (critic + projection),
            2 * critic + batch * bar + size["transitions"] + size["targets"],
        ),
        "_critic_gradient": (
            3 * batch * critic,
            2 * critic + batch * bar + size["targets"] + 4 * critic,
        ),
        "_score_rollout": (
            0,
            size["trajectory"] + 4 * len(STEP) * steps + size["actor_batch"] + size["rewards"],
        ),
        "_estimate_advantages": (0, size["rewards"] + 3 * size["advantages"]),
        "_actor_gradient": (
            3 * steps * actor,
            steps * 4 * layout.inputs + size["actor_batch"] + 2 * 4 * actor,
        ),
        # A gradient is read, four float32 tensors are read and written, and two float16 ones written.
        "_adam": (0, 40 * (critic + 2 * actor)),
        "_finish_tick": (0, size["critic_stats"] + size["advantages"] + size["ratios"]),
    }


def profile_kernels(state: TrainingState, backend: Backend) -> dict[str, Any]:
    """The table's rows. The learners run one after the other here, so that no two kernels overlap."""
    with mock.patch("agent.training.tick.side_by_side", lambda branches, *_: in_turn(branches)):
        tick = build_tick(state, backend)
    for _ in range(WARM_TICKS):
        tick()
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        for _ in range(TIMED_TICKS):
            tick()
        torch.cuda.synchronize()
    times = Counter({event.key: event.device_time_total / TIMED_TICKS for event in profiler.key_averages()})
    (operations, bandwidth), members, rows = card_limits(backend.device), len(state.isv), []
    for kernel, (products, moved) in work(state).items():
        floors = {"products": 2 * products / operations, "bytes": moved / bandwidth}
        bound = max(floors, key=floors.__getitem__)
        floor = members * floors[bound] * 1e6
        rows.append(
            [f"`{kernel[1:]}`", f"{times[kernel]:.1f}", f"{floor:.2g}", bound, f"{times[kernel] / floor:.1f}"]
        )
    return {"kernels": rows, "limits": f"{operations / 1e12:.0f} TFLOP/s and {bandwidth / 1e12:.2f} TB/s"}
