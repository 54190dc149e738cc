"""A CPU's group, shared among processes."""

import signal
from dataclasses import replace

import psutil
import pytest
import torch

from agent.errors import RunError
from agent.training import population as population_module
from agent.training import processes
from tests.triton_kernels.runs import assert_same_members, finish, population
from tests.triton_kernels.states import RAGGED, VARIED, market_for, members_of

MEMBERS = members_of(*VARIED)


def trainers():
    return [child for child in psutil.Process().children() if "agent.training.child" in child.cmdline()]


def test_two_processes_give_the_bits_and_the_checkpoints_of_one(twin, monkeypatch):
    monkeypatch.setattr(population_module, "SLICE_TICKS", 6)
    alone = population(twin, MEMBERS, 20)
    alone.advance()
    early = alone.state_dict()
    alone.advance()
    later = alone.state_dict()

    monkeypatch.setattr(population_module, "processes_for", lambda *_: 2)
    shared = population(twin, MEMBERS, 20)
    shared.load_state_dict(early)
    (child,) = trainers()
    child.send_signal(signal.SIGTERM)  # as a scheduler does, to every process of a job
    shared.advance()
    saved = shared.state_dict()
    assert saved.keys() == later.keys() and all(saved[name].equal(later[name]) for name in later)
    assert_same_members(finish(alone), finish(shared))
    assert not trainers()


def test_a_child_that_dies_is_reported_in_plain_words(twin, monkeypatch):
    class Doomed(population_module.Child):
        def __init__(self):
            super().__init__()
            self.process.kill()

    monkeypatch.setattr(population_module, "processes_for", lambda *_: 2)
    monkeypatch.setattr(population_module, "Child", Doomed)
    with pytest.raises(RunError, match=r"A training process died.*OMP_NUM_THREADS=1"):
        population(twin, MEMBERS, 20).advance()


@pytest.mark.parametrize(
    ("threads", "members", "steps", "free_gb", "expected"),
    [
        (2, 16, 3_000_000, 64, 2),
        (64, 64, 3_000_000, 256, 16),
        (8, 3, 3_000_000, 64, 3),
        (8, 16, 200_000, 64, 3),  # 3.2M steps in all
        (8, 16, 16_000, 64, 1),
        (8, 16, 3_000_000, 5, 3),  # half of it holds two more
        (8, 16, 3_000_000, 0, 1),
    ],
)
def test_the_processes_follow_the_cores_the_work_and_the_memory(
    threads, members, steps, free_gb, expected, monkeypatch
):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(processes, "free_memory", lambda: free_gb * 10**9)
    crowd = [replace(MEMBERS[0], seed=seed) for seed in range(members)]
    assert processes.processes_for([market_for(RAGGED)], crowd, 32, steps) == expected
