"""Adam (Kingma and Ba, 2015) with decoupled decay, a group lasso on the features, and the lagged copy."""

from math import prod

from torch import Tensor

from agent import constants as c
from agent.core.layout import unpack
from agent.core.networks import Shapes
from agent.core.state import Network, State
from agent.isv import slots as s
from agent.reference.isv import read


def refresh_due(state: State) -> Tensor:
    """Whether this tick completes the member's rollout, [members, 1]."""
    return state.collected[:, None] + state.shape.steps_per_tick >= read(state.isv, s.ROLLOUT_STEPS)


def update_critic(state: State) -> None:
    """One Adam step, then move the target network by `target_tau`."""
    rate = read(state.isv, s.CRITIC_LR) * read(state.isv, s.LR_FACTOR)
    _step(state, state.critic, state.layout.critic, rate, state.tick + 1, read(state.isv, s.TARGET_TAU))


def update_actor(state: State, half: int) -> None:
    """One Adam step. After the second half, the frozen copy is refreshed if the rollout is complete."""
    tau = refresh_due(state) * float(half)
    _step(state, state.actor, state.layout.actor, read(state.isv, s.ACTOR_LR), 2 * state.tick + half + 1, tau)


def _step(state: State, network: Network, shapes: Shapes, rate: Tensor, count: Tensor, tau: Tensor) -> None:
    isv, gradient, weights = state.isv, network.gradient.sum(1), network.online
    beta1, beta2 = read(isv, s.ADAM_BETA1), read(isv, s.ADAM_BETA2)
    first = network.first.lerp_(gradient, 1 - beta1) / (1 - beta1 ** count[:, None])
    second = network.second.lerp_(gradient.square_(), 1 - beta2) / (1 - beta2 ** count[:, None])
    # What a window shows by chance shrinks with the root of its steps, and so do both regularisers.
    strength = rate * (c.REFERENCE_BARS / state.training_steps[:, None]).sqrt()
    matrices = sum(map(prod, shapes[: len(shapes) // 2]))
    weights[:, :matrices] *= (1 - strength * read(isv, s.WEIGHT_DECAY)).clamp_min(0)
    weights.sub_(first.mul_(rate).div_(second.sqrt_().add_(c.ADAM_EPS)))

    features = unpack(weights, shapes)[0][:, : state.layout.features]
    size = features.square().mean(2).sqrt().clamp_min(c.TINY)
    features *= (1 - strength * read(isv, s.INPUT_SPARSITY) * state.sparsity / size).clamp_min(0)[..., None]
    network.online16.copy_(weights)
    network.lagged16.copy_(network.lagged.lerp_(weights, tau))
