"""The losing streak and its cooldown, bar by bar."""

import torch

from tests.controllers.rows import rows
from tests.triton_kernels.states import tensor

LOSS, WIN, NOTHING = (True, -0.01), (True, 0.01), (False, -0.01)


def play(backend, bars, *members):
    """Each member's (streak, cooldown, tripped) after each bar. Its 67 lanes all see the same trades."""
    isv, size = rows(*members, device=backend.device), (len(members), 67)
    streak, cooldown = torch.zeros(2, *size, device=backend.device)
    seen = []
    for ended, pnl in bars:
        ended, pnl = (
            x.expand(size).contiguous() for x in (tensor(backend, ended, torch.bool), tensor(backend, pnl))
        )
        streak, cooldown, tripped = backend.module("cooldown").update_cooldown(
            streak, cooldown, ended, pnl, isv
        )
        seen.append(torch.stack((streak, cooldown, tripped.float()), -1))
    seen = torch.stack(seen, 2)
    assert (seen == seen[:, :1]).all()
    return [[tuple(bar) for bar in member] for member in seen[:, 0].tolist()]


def test_the_streak_trips_it_at_each_member_s_limit(backend):
    members = {"cooldown_streak": 3, "cooldown_bars": 4}, {"cooldown_streak": 2, "cooldown_bars": 7}
    three, two = play(backend, [LOSS, NOTHING, LOSS, LOSS], *members)
    assert three == [(1, 0, 0), (1, 0, 0), (2, 0, 0), (0, 4, 1)]
    assert two == [(1, 0, 0), (1, 0, 0), (0, 7, 1), (1, 6, 0)]


def test_a_win_or_a_scratch_resets_the_streak(backend):
    [seen] = play(backend, [LOSS, LOSS, WIN, LOSS, LOSS, (True, 0.0), LOSS], {"cooldown_streak": 3})
    assert seen == [(streak, 0, 0) for streak in (1, 2, 0, 1, 2, 0, 1)]


def test_it_counts_down_to_zero_and_stops(backend):
    [seen] = play(backend, [LOSS, *[NOTHING] * 5], {"cooldown_streak": 1, "cooldown_bars": 3})
    assert [cooldown for _, cooldown, _ in seen] == [3, 2, 1, 0, 0, 0]


def test_a_cooldown_of_no_bars_never_trips(backend):
    [seen] = play(backend, [LOSS] * 3, {"cooldown_streak": 2, "cooldown_bars": 0})
    assert [bar[1:] for bar in seen] == [(0, 0)] * 3


def test_the_kernel_matches_its_twin(twin, kernels):
    generator = torch.Generator().manual_seed(0)
    streak, cooldown = torch.randint(4, (2, 3, 67), generator=generator).float()
    ended, pnl = torch.randn(2, 3, 67, generator=generator)
    isv = rows({"cooldown_streak": 2}, {"cooldown_streak": 4, "cooldown_bars": 9}, {"cooldown_bars": 0})
    arguments = (streak, cooldown, ended > 0, pnl, isv)
    ours, theirs = (
        one.module("cooldown").update_cooldown(*(x.to(one.device) for x in arguments))
        for one in (kernels, twin)
    )
    assert [x.tolist() for x in ours] == [x.tolist() for x in theirs]
