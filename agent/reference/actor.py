"""The size actor's advantages (Schulman et al., 2016) and its PPO gradient (Schulman et al., 2017)."""

import numpy as np
import torch

from agent import constants as c
from agent.core.records import FRESH, Fresh
from agent.core.state import State
from agent.isv import slots as s
from agent.reference.arrays import Arrays, silent
from agent.reference.forward import Actor, features_at, observe, size_logits
from agent.reference.isv import read
from agent.reference.orders import fresh_bars

_SIZES = np.arange(len(c.SIZES), dtype=np.float32)[:, None]


def estimate_advantages(state: State) -> None:
    """GAE over this tick's steps. Ruin cuts the trace but still bootstraps. Writes `advantages`."""
    gamma, values = read(state.isv, s.GAMMA)[..., None], state.fresh[:, FRESH.value]
    following = torch.cat((values[:, 1:], state.last_value[:, None]), 1)
    errors = state.rewards.sum(1).clamp(-c.MAX_REWARD, c.MAX_REWARD) + gamma * following - values
    decay = gamma * read(state.isv, s.GAE_LAMBDA)[..., None] * (1 - state.fresh[:, FRESH.ruined])
    advantage = torch.zeros_like(state.last_value)
    for bar in reversed(range(state.shape.horizon)):
        advantage = errors[:, bar] + decay[:, bar] * advantage
        state.advantages[:, bar] = advantage


@silent
def actor_gradient(state: State, half: int) -> None:
    """Write `actor.gradient` and `ratios` for one half (0 or 1) of this tick's steps.

    Each row adds `value_loss_weight * value error ** 2 / 2`, and one that drew a size adds PPO's clipped
    loss and `size_prior_weight * KL(policy, prior)`. The sum is divided by `half_batch`.
    """
    isv, actor = state.isv.numpy(), Actor.of(state.actor.online, state.layout)
    rows = slice(half * state.half_batch, (half + 1) * state.half_batch)
    fresh = Fresh(*state.fresh.flatten(2).numpy()[..., rows].swapaxes(0, 1))
    advantage = state.advantages.flatten(1).numpy()[:, rows]
    if not advantage.shape[1]:
        state.actor.gradient.zero_()
        return
    x = observe(features_at(state, fresh_bars(state)[:, rows]), fresh.seen_position, fresh.seen_stop)
    hidden = actor.hidden(x)
    outputs = actor.head(hidden).numpy()
    log_probs = Arrays.log_softmax(size_logits(outputs, fresh.direction), 1)
    probs, drew_size, taken = np.exp(log_probs), fresh.size >= 0, fresh.size[:, None] == _SIZES
    ratio = np.exp((log_probs * taken).sum(1) - fresh.log_prob)
    state.ratios.numpy()[:, rows] = np.where(drew_size, ratio, 0)

    variance = np.where(read(isv, s.ADVANTAGE_WEIGHT) > 0, read(isv, s.ADVANTAGE_VAR), 1)
    scaled = (advantage - read(isv, s.ADVANTAGE_MEAN)) / np.sqrt(variance + c.TINY)
    scaled, clamp = scaled.clip(-c.MAX_ADVANTAGE, c.MAX_ADVANTAGE), read(isv, s.PPO_RATIO_CLAMP)
    moving = (
        (np.sign(scaled) * (ratio - 1) <= read(isv, s.PPO_CLIP)) & (ratio <= clamp) & (ratio * clamp >= 1)
    )
    excess = log_probs - np.log(np.stack([read(isv, slot) for slot in s.SIZE_PRIOR], 1))
    d_prior = probs * (excess - (probs * excess).sum(1, keepdims=True))
    d_sizes = np.where(moving, scaled * ratio, 0)[:, None] * (probs - taken)
    d_sizes = (d_sizes + read(isv, s.SIZE_PRIOR_WEIGHT)[..., None] * d_prior) * drew_size[:, None]
    d_value = read(isv, s.VALUE_LOSS_WEIGHT) * (outputs[:, c.ACTOR_VALUE] - advantage - fresh.value)
    short = (fresh.direction == c.SHORT)[:, None]
    parts = d_sizes * short, d_sizes * ~short, d_value[:, None], np.zeros_like(d_value[:, None])
    d_outputs = torch.from_numpy(np.concatenate(parts, 1) / state.half_batch)
    d_hidden = (actor.w2 @ d_outputs).mul_(hidden.sign())

    gradient = Actor.of(state.actor.gradient.zero_()[:, 0], state.layout)
    gradient.w1.copy_(x @ d_hidden.mT)
    gradient.w2.copy_(hidden @ d_outputs.mT)
    gradient.b1.copy_(d_hidden.sum(2))
    gradient.b2.copy_(d_outputs.sum(2))
