"""Prioritised sampling, by frequency and against a plain running sum."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from agent import constants as c
from agent.core.records import CRITIC_STATS
from tests.controllers.rows import read
from tests.triton_kernels.stages import after, before, run
from tests.triton_kernels.states import RAGGED, assert_near, members_of, new_state

LARGE = 2**20 - 1  # rows whose priorities add up to more than 32 bits hold


def with_priorities(backend, priorities, tick=10, replay=900):
    state = new_state(backend, members_of(*[{}] * len(priorities)), replace(RAGGED, replay=replay))
    state.priorities[:, : priorities.shape[1]] = torch.from_numpy(priorities)
    state.leaves.copy_(state.priorities.unflatten(1, (-1, c.REPLAY_LEAF)).sum(2))
    state.tick.fill_(tick)
    return state


@pytest.mark.parametrize(
    ("replay", "filled", "tick"), [(900, 335, 0), (900, 900, 2**31 + 5), (LARGE, LARGE, 10**4)]
)
def test_each_draw_lies_in_its_share_of_a_running_sum(backend, replay, filled, tick):
    priorities = np.random.default_rng(0).integers(1, [[3], [600], [c.MAX_PRIORITY + 1]], (3, filled))
    priorities[1, 64:200] = 1
    state = run(backend, "sample", with_priorities(backend, priorities, tick, replay))
    for row, drawn, importance in zip(priorities, state.drawn.cpu().numpy(), state.importance, strict=True):
        ends, edges = row.cumsum(), np.linspace(0, row.sum(), RAGGED.batch + 1)
        assert (ends[drawn] > edges[:-1] - 1e-6).all() and (ends[drawn] - row[drawn] < edges[1:]).all()
        assert_near(importance, row.mean() / row[drawn])  # full weights: 1 / (rows * probability)


def test_rows_are_drawn_in_proportion_to_their_priority(backend):
    priorities = np.tile([10, 20, 70, 300], (3, 225))
    state, drawn = with_priorities(backend, priorities), []
    for _ in range(4):
        drawn += run(backend, "sample", state).drawn.tolist()
        state.tick += 1
    assert len({tuple(batch) for batch in drawn}) == 12  # each member and each tick draws afresh
    counts = np.bincount(np.ravel(drawn) % 4)
    assert stats.chisquare(counts, counts.sum() * priorities[0, :4] / 400).pvalue > 1e-4


def test_one_row_can_take_nearly_every_draw(backend):
    priorities = np.ones((3, 900), np.int64)
    priorities[[0, 1, 2], [0, 64, 899]] = c.MAX_PRIORITY
    state = run(backend, "sample", with_priorities(backend, priorities))
    hits = (state.drawn.cpu() == torch.tensor([[0], [64], [899]])).sum(1)
    assert_near(hits, 131 * 8191 / 9090, atol=2)


@pytest.mark.parametrize("stage", ["rollout", "critic_gradient"])
def test_the_leaves_stay_the_sums_of_their_rows(backend, stage):
    state = after(backend, stage)
    assert state.leaves.tolist() == state.priorities.unflatten(1, (-1, c.REPLAY_LEAF)).sum(2).tolist()
    assert state.priorities[:, :900].all() and not state.priorities[:, 900:].any()


def test_a_drawn_row_s_priority_follows_its_td_error_and_per_alpha(backend):
    old, state = before(backend, "critic_gradient").priorities, after(backend, "critic_gradient")
    errors = state.critic_stats[:, CRITIC_STATS.td_error].abs().mean(1)
    for member, drawn in enumerate(state.drawn.long()):
        floor, alpha = (read(state.isv, name)[member] for name in ("priority_floor", "per_alpha"))
        wanted = (256 * (errors[member] + floor) ** alpha).clamp_max(c.MAX_PRIORITY)
        assert_near(state.priorities[member, drawn], wanted, atol=0.51)  # rounded to a whole number
        old[member, drawn] = state.priorities[member, drawn]
    assert state.priorities.equal(old)
