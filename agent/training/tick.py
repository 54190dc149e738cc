"""One tick for all members, and one update of the controllers. Neither syncs or changes a shape."""

from collections.abc import Sequence
from functools import partial

from agent import controllers
from agent.backend import Backend
from agent.controllers import schedules
from agent.core.state import TrainingState
from agent.training.graphs import HIGH_PRIORITY, Work, in_turn, side_by_side

CONTROL_EVERY = 8  # ticks
# Controllers whose outputs the rollout does not read. The replay's draw reads no slot.
FOR_THE_LEARNERS = (
    *("ppo_clip", "ppo_ratio_clamp", "rollout_steps", "target_tau", "per_alpha"),
    *("reward_scale", "shaping_scale", "reward_caps", "hold_reward_caps"),
)


def build_tick(
    state: TrainingState, backend: Backend, first: Sequence[Work] = (), meanwhile: Sequence[Work] = ()
) -> Work:
    """`first` and then the rollout, beside the replay's draw and `meanwhile`; both learners; the signals."""
    rollout, score_rollout, replay, targets, critic, actor, optimizer, finish = map(
        backend.module,
        ("rollout", "score_rollout", "replay", "targets", "critic", "actor", "optimizer", "finish"),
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
        score_rollout.score_rollout(state)
        actor.estimate_advantages(state)
        for half in range(2):
            actor.actor_gradient(state, half)
            optimizer.update_actor(state, half)

    play = in_turn((*first, partial(rollout.rollout, state)))
    act = side_by_side((play, draw, *meanwhile), backend.device)
    # If the actor gave way to the critic, its last kernels would have the card to themselves: 3% slower.
    learn = side_by_side((learn_directions, learn_sizes), backend.device, HIGH_PRIORITY)

    def tick() -> None:
        act()
        learn()
        finish.finish_tick(state)

    return tick


def follow_schedules(state: TrainingState, ticks: int) -> None:
    schedules.update(state.isv, state.tick / ticks)


def _control(state: TrainingState, ticks: int) -> dict[str, Work]:
    updates = {name: partial(update, state.isv) for name, update in controllers.updates().items()}
    return {"schedules": partial(follow_schedules, state, ticks), **updates}


def build_control(state: TrainingState, backend: Backend, ticks: int) -> Work:
    """Every controller and schedule, for a run of `ticks` ticks."""
    return side_by_side(list(_control(state, ticks).values()), backend.device)


def build_controlled_tick(state: TrainingState, backend: Backend, ticks: int) -> Work:
    """The same and then a tick, with equal results. Most controllers run during its rollout."""
    control = _control(state, ticks)
    meanwhile = [control.pop(name) for name in FOR_THE_LEARNERS]
    return build_tick(state, backend, [side_by_side(list(control.values()), backend.device)], meanwhile)
