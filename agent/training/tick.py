"""One tick for all members, and one update of the controllers. Neither syncs or changes a shape."""

from functools import partial

from agent import controllers
from agent.backend import Backend
from agent.controllers import schedules
from agent.core.state import State
from agent.training.graphs import Work, side_by_side

CONTROL_EVERY = 8  # ticks


def build_tick(state: State, backend: Backend) -> Work:
    """The rollout beside the replay's draw, then both learners side by side, then the signals."""
    rollout, write_up, replay, targets, critic, actor, optimizer, finish = map(
        backend.module, ("rollout", "write_up", "replay", "targets", "critic", "actor", "optimizer", "finish")
    )

    def draw() -> None:  # a new row's priority is known before the row is
        replay.renew(state)
        replay.sample(state)

    def learn_directions() -> None:
        targets.look_ahead(state)
        targets.make_targets(state)
        critic.critic_gradient(state)
        optimizer.update_critic(state)

    def learn_sizes() -> None:
        write_up.write_up(state)
        actor.estimate_advantages(state)
        for half in range(2):
            actor.actor_gradient(state, half)
            optimizer.update_actor(state, half)

    act = side_by_side((partial(rollout.rollout, state), draw), backend.device)
    learn = side_by_side((learn_directions, learn_sizes), backend.device)

    def tick() -> None:
        act()
        learn()
        finish.finish_tick(state)

    return tick


def follow_schedules(state: State, ticks: int) -> None:
    schedules.update(state.isv, state.tick / ticks)


def build_control(state: State, backend: Backend, ticks: int) -> Work:
    """Every controller and schedule, for a run of `ticks` ticks."""
    updates = [partial(update, state.isv) for update in controllers.updates().values()]
    return side_by_side([partial(follow_schedules, state, ticks), *updates], backend.device)
