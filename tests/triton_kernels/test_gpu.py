"""What only a card can show, at the default shape."""

from dataclasses import replace

import pytest
import torch

from agent.backend import choose
from agent.core.members import Member
from agent.core.shape import Shape
from agent.dataset.folds import plan_folds
from agent.dataset.synthetic import demo_market
from agent.isv.bootstrap import starting_row
from agent.training import population as population_module
from benchmarks.markets.prepared import prepare
from tests.triton_kernels.runs import assert_same_members, finish, population, trainer
from tests.triton_kernels.states import VARIED, members_of

pytestmark = pytest.mark.gpu
MEMBERS = members_of(*(VARIED * 22)[:64])


@pytest.fixture(scope="module")
def together():
    return finish(population(choose("cuda"), MEMBERS, 100, Shape(), group=64))


def test_the_loop_makes_no_host_sync():
    trainer(choose("cuda"), MEMBERS[:3], 8, Shape()).run(8)  # compiling may sync
    run = trainer(choose("cuda"), MEMBERS[:3], 64, Shape())
    torch.cuda.set_sync_debug_mode("error")
    try:
        run.run(32)
        run.capture()
        run.run(32)  # as it is, then as graphs, with controllers, validation and diagnostics
        with pytest.raises(RuntimeError, match="synchroniz"):
            run.state.tick[0].item()  # the watch works
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert run.state.tick.tolist() == [64] * 3


def test_two_runs_with_one_seed_are_bit_identical(together):
    assert_same_members(together, finish(population(choose("cuda"), MEMBERS, 100, Shape(), group=64)))


@pytest.mark.parametrize("member", [1, 63])
def test_a_member_is_the_same_alone_and_among_63_others(together, member):
    alone = finish(population(choose("cuda"), [MEMBERS[member]], 100, Shape()))
    assert_same_members(together, alone, first=[member])


def test_graphs_give_what_the_plain_loop_gives_a_tick_at_a_time(kernels):
    plain, replayed = (trainer(kernels, MEMBERS[:3], 70, Shape()) for _ in range(2))
    while not plain.done:
        plain.run(1)  # so no controller runs beside a rollout
    replayed.capture()
    replayed.run(70)
    ours, theirs = replayed.state_dict(), plain.state_dict()
    assert [name for name in ours if not ours[name].equal(theirs[name])] == []


def test_another_seed_gives_another_member(together):
    other = finish(population(choose("cuda"), [replace(MEMBERS[0], seed=-1)], 100, Shape()))
    assert (other.policies.critic[0] != together.policies.critic[0]).any()


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_state_dict_opens_on_the_other_device(first, second, monkeypatch):
    monkeypatch.setattr(population_module, "SLICE_TICKS", 6)
    begun, resumed = (population(choose(device), MEMBERS[:3], 20) for device in (first, second))
    begun.advance()
    saved = begun.state_dict()
    resumed.load_state_dict(saved)
    assert all(tensor.equal(saved[name]) for name, tensor in resumed.state_dict().items())
    assert not finish(resumed).recoveries.any()


def test_the_default_run_peaks_below_3_gb():
    planted, backend = demo_market(), choose("cuda")
    market, folds = prepare(planted.bars), plan_folds(len(planted.bars), 4, 0.4)
    members = [Member((fold,), seed, starting_row(planted.settings)) for fold in folds for seed in range(4)]
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    finish(population(backend, members, Shape().ticks(3_000_000), Shape(), market))
    assert torch.cuda.max_memory_reserved() < 2e9  # which leaves 1 GB for the CUDA context
