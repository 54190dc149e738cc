"""Members do not depend on their neighbours, on grouping, or on being saved and loaded."""

from concurrent.futures import ThreadPoolExecutor
from math import inf, nan

import pytest
import torch

from agent import constants as c
from agent.backend import choose
from agent.core import cpu
from agent.core.records import ACTOR_BATCH, LANE, TRANSITION
from agent.core.shape import Shape
from agent.dataset.steps import STEP
from agent.isv.slots import SNAPSHOT_MARGIN
from agent.training import population as population_module
from agent.training import snapshots
from agent.training import trainer as trainer_module
from tests.triton_kernels.runs import assert_same_members, devices, finish, population, trainer
from tests.triton_kernels.states import FEW, SINGLE, VARIED, members_of, refresh_copies, roughen

MEMBERS = members_of(*VARIED)


@devices
def test_groups_give_identical_results(device):
    together, *apart = (finish(population(choose(device), MEMBERS, 20, group=size)) for size in (3, 2, 1))
    for trained in apart:
        assert_same_members(together, trained)


def test_a_member_is_the_same_alone_and_in_a_group_that_fills_the_cpu_s_vectors(twin):
    members = members_of(*VARIED * 13)
    together = finish(population(twin, members, 18, FEW, group=39))
    for member in (1, 20, 38):
        assert_same_members(together, finish(population(twin, [members[member]], 18, FEW)), first=[member])


def test_results_do_not_depend_on_the_threads(twin, monkeypatch):
    shape, results = Shape(lanes=300, horizon=3, hidden=16, batch=300, replay=2000), []  # several tiles each
    for threads in (1, 4):
        with ThreadPoolExecutor(3) as pool:
            monkeypatch.setattr(cpu, "_pool", lambda pool=pool: pool)
            monkeypatch.setattr(cpu, "training_threads", lambda threads=threads: threads)
            results.append(finish(population(twin, MEMBERS, 20, shape)))
    assert_same_members(*results)


@devices
def test_a_run_goes_on_identically_from_a_state_dict_taken_at_any_slice(device, monkeypatch):
    monkeypatch.setattr(population_module, "SLICE_TICKS", 6)
    backend = choose(device)
    whole = finish(population(backend, MEMBERS, 20, group=2))
    relay, loads = population(backend, MEMBERS, 20, group=2), 0
    while not relay.done:
        saved, relay = relay.state_dict(), population(backend, MEMBERS, 20)
        assert all(tensor.device.type == "cpu" and tensor.is_contiguous() for tensor in saved.values())
        relay.load_state_dict(saved)
        relay.advance()
        loads += 1
    assert loads == 8
    assert_same_members(whole, relay.result())


@devices
@pytest.mark.parametrize(("role", "poison"), [("critic", nan), ("actor", inf)])
def test_a_diverged_member_is_brought_back_and_the_others_are_untouched(device, role, poison, monkeypatch):
    monkeypatch.setattr(trainer_module, "TICKS_A_CHECK", 4)
    results = []
    for spoiled in (False, True):
        run = trainer(choose(device), MEMBERS, 12)  # validated after ticks 4, 8 and 12
        run.run(6)
        if spoiled:
            getattr(run.state, role).online[1, ::7] = poison
            refresh_copies(run.state)
        run.run(6)
        results.append(run.results())
    clean, hit = results
    assert all(clean[name][[0, 2]].equal(hit[name][[0, 2]]) for name in clean)
    assert hit["recoveries"].tolist() == [0, 1, 0] and not hit["dropped"].any()
    assert hit["validation"][1].isnan().tolist() == [False, True, False]
    assert all(hit[name].isfinite().all() for name in ("critic", "actor", "isv"))


@devices
def test_a_member_that_is_never_finite_is_dropped(device):
    run = trainer(choose(device), MEMBERS, 3)
    run.state.critic.online[1] = nan
    refresh_copies(run.state)
    run.run(3)
    assert run.results()["dropped"].tolist() == [False, True, False]


def test_weights_that_are_not_finite_never_become_an_index_out_of_range(backend):
    run = trainer(backend, MEMBERS[:1], 9)
    state = run.state
    for network in (state.critic, state.actor):
        network.online[:], network.lagged[:] = nan, nan
    refresh_copies(state)
    run.run(1)
    ranges = (
        (state.actor_batch[:, ACTOR_BATCH.direction], 0, 3),
        (state.actor_batch[:, ACTOR_BATCH.size], -1, 2),
        (state.replay_sizes, 0, 8),
        (state.transitions[:, TRANSITION.next_best], 0, 3),
        (state.priorities[:, :335], 1, c.MAX_PRIORITY),
    )
    assert all(values.equal(values.clamp(low, high)) for values, low, high in ranges)
    assert state.isv.isfinite().all() and state.lanes.isfinite().all()


@devices
def test_the_snapshot_is_the_latest_that_validated_near_the_best(device):
    backend, state = choose(device), trainer(choose(device), MEMBERS, 1).state
    state.isv[:, SNAPSHOT_MARGIN.index] = 1
    score = snapshots.check(roughen(state), backend)
    error = 1 / torch.tensor([len(member.windows[0].validation) - 1 for member in MEMBERS]).sqrt()
    state.best_score.copy_(score.cpu() + torch.tensor([-1, 0.9, 1.1]) * error - torch.tensor([0.1, 0, 0]))
    highest = torch.maximum(state.best_score, score)
    for tensor in (state.critic.best, state.actor.best, state.best_isv):
        tensor.zero_()
    state.tick.fill_(5)
    snapshots.check(state, backend)
    assert state.best_tick.tolist() == [5, 5, 0] and state.best_score.equal(highest)
    kept = (state.critic.best, state.critic.lagged), (state.actor.best, state.actor.online)
    for best, source in (*kept, (state.best_isv, state.isv)):
        assert best[:2].equal(source[:2]) and not best[2].any()


@devices
def test_training_reads_no_bar_outside_its_windows(device):
    results = []
    for spoiled in (False, True):
        run = trainer(choose(device), MEMBERS[:1], 12)
        if spoiled:
            outside, fold = torch.ones(1000, dtype=torch.bool), MEMBERS[0].windows[0]
            outside[[*fold.train, *fold.validation]] = False
            run.state.market.features[outside] = 1e3
            outside[[fold.train[-1], fold.validation[-1]]] = True  # these steps lead out of the window
            run.state.market.steps[outside, : STEP.years] = 0.3
            run.state.market.steps[outside, STEP.log_return :] = 0.3
        run.run(12)
        results.append(run.results())
    assert all(results[0][name].equal(results[1][name]) for name in results[0])


def test_a_single_lane_s_cooldown_stays_out_of_the_snapshot_but_the_user_s_pause_does_not(twin):
    state = trainer(twin, MEMBERS[1:], 1, SINGLE).state
    state.isv[:, 435], state.lanes[0, LANE.cooldown] = 3, 3
    snapshots.check(state, twin)
    assert state.best_isv[:, 435].tolist() == [0, 3] and state.isv[:, 435].tolist() == [3, 3]
