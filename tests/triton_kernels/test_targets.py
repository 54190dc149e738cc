"""Double-DQN C51 targets: the step that each direction would take, and the projection."""

import pytest

from agent import constants as c
from agent.core.records import CRITIC_STATS, TRANSITION
from agent.dataset.steps import STEP
from agent.isv import slots as s
from tests.triton_kernels import plain
from tests.triton_kernels.stages import after, before, run
from tests.triton_kernels.states import alike, assert_near, fix_policy, logits_of, new_state, refresh_copies

HALF = 1e-3  # targets are stored in float16, and a bias may be read in it: 5e-4 each
NEXT = ({0: 1}, {-4: 0.5, 4: 0.5}, {10: 1}, {-10: 0.25, 2: 0.75})
# The best next direction, the reward, gamma and the reward scale; then the target, and the mass at its edges.
CASES = {
    "exactly on an atom": (0, 0.8, 0.9, 1, {0.8: 1}, 0),
    "between two atoms": (0, 0.1, 0.9, 1, {0: 0.75, 0.4: 0.25}, 0),
    "scaled as it is read": (0, -0.1, 0.9, 3, {-0.4: 0.75, 0: 0.25}, 0),
    "discounted": (1, 1, 0.5, 1, {-1.2: 0.25, -0.8: 0.25, 2.8: 0.25, 3.2: 0.25}, 0),
    "past the top": (2, 3, 0.9, 1, {10: 1}, 1),
    "partly past the bottom": (3, -3, 0.9, 1, {-10: 0.25, -1.2: 0.75}, 0.25),
    "a huge cost": (1, -1e7, 0.9, 1, {-10: 1}, 1),
}


@pytest.fixture(scope="module")
def projected(backend):
    members = alike(*({"gamma": case[2], "reward_scale_bootstrap": case[3]} for case in CASES.values()))
    state = new_state(backend, members)
    for member, (best, reward, *_) in enumerate(CASES.values()):
        fix_policy(state, member, NEXT)
        state.transitions[member, TRANSITION.next_best], state.transitions[member, TRANSITION.reward] = (
            best,
            reward,
        )
    state.transitions[:, TRANSITION.next_value] = 0.5
    state.critic.online.zero_()  # the distribution must come from the target network
    refresh_copies(state)
    return run(backend, "make_targets", state)


@pytest.mark.parametrize("name", CASES)
def test_the_projection_matches_hand_worked_values(projected, name):
    member, (best, *_, target, edge_mass) = list(CASES).index(name), CASES[name]
    assert_near(projected.targets[member, ..., :51], logits_of(target).exp(), atol=HALF)
    assert not projected.targets[member, ..., 51:].any()
    assert_near(projected.critic_stats[member, CRITIC_STATS.edge_mass], edge_mass, atol=HALF)
    assert_near(
        projected.critic_stats[member, CRITIC_STATS.target_gap], (0.5, 0.5, 9.5, 1.5)[best], atol=10 * HALF
    )


def test_the_targets_are_the_target_network_s_distribution_projected(backend):
    state = after(backend, "make_targets")
    for member, transitions in enumerate(plain.cpu64(state.transitions.flatten(2))):
        bars = plain.replayed_accounts(state, member)[0].repeat(4) + 1
        x = plain.inputs(
            state, member, bars, transitions[TRANSITION.next_position], transitions[TRANSITION.next_stop]
        )
        log_probs, _ = plain.critic(state, plain.cpu64(state.critic.lagged[member]), x)
        probs = log_probs[range(len(x)), transitions[TRANSITION.next_best].long()].exp()
        expected = plain.projection(probs, transitions[TRANSITION.reward], state.isv[member])
        assert_near(state.targets[member].flatten(0, 1)[:, :51], expected, atol=HALF, rtol=2 * HALF)


def take(account, direction, sizes, step):
    """What the float64 account earns for that direction, at a cap of 1 and with no cooldown."""
    for name, value in {"max_exposure": 1, "kelly_warmup_floor": 1, "cooldown_bars": 0}.items():
        account.settings[name] = value
    account.cooldown = 0
    account.decide(direction, sizes // 3 if direction == c.SHORT else sizes % 3, 0.0, step[STEP.vol])
    return account.settle(step).net / step[STEP.vol]


def test_each_direction_is_taken_from_each_drawn_row_and_the_online_critic_picks_the_next(backend):
    state = before(backend, "look_ahead")
    for slot, value in ((s.SHAPING_SCALE, 0), (s.REWARD_POS_CAP, 50), (s.REWARD_NEG_CAP, -100)):
        state.isv[:, slot.index] = value
    run(backend, "look_ahead", state)
    for member, direction in ((member, direction) for member in range(3) for direction in range(4)):
        transitions = plain.cpu64(state.transitions[member, :, direction])
        bars, accounts = plain.replayed_accounts(state, member)
        sizes, steps = (
            state.replay_sizes[member][state.drawn[member].long()],
            plain.market_of(state, member).steps[bars],
        )
        rows = zip(accounts, sizes.tolist(), steps, strict=True)
        assert_near(
            transitions[TRANSITION.reward], [take(account, direction, *row) for account, *row in rows]
        )

        x = plain.account_inputs(state, member, bars + 1, accounts)
        assert_near(transitions[[TRANSITION.next_position, TRANSITION.next_stop]].T, x[:, [-3, -1]])
        values = plain.critic(state, plain.cpu64(state.critic.online[member]), x)[0].exp() @ plain.ATOMS
        # Rounded activations move a value by about 1e-3, so the pick need only be that near the best.
        assert_near(
            values[range(len(x)), transitions[TRANSITION.next_best].long()], values.amax(1), atol=5 * HALF
        )
        assert_near(transitions[TRANSITION.next_value], values.amax(1), atol=5 * HALF)
