"""The critic's gradient."""

import numpy as np
import torch

from agent import constants as c
from agent.core.layout import unpack
from agent.core.networks import atoms
from agent.core.records import READING
from agent.core.state import State
from agent.isv import slots as s
from agent.reference.arrays import silent
from agent.reference.forward import Critic, account_inputs, features_at, observe, real_atoms
from agent.reference.isv import read
from agent.reference.orders import lane_terms, vol_at
from agent.reference.replay import priority_of, set_priorities
from agent.reference.targets import drawn_rows


@silent
def critic_gradient(state: State) -> None:
    """Write `critic.gradient`, the loss and TD error in `readings`, and the drawn rows' priorities.

    The loss is the mean, over rows and directions, of
    `importance * (cross-entropy + mean_loss_weight * TD error ** 2 / 2)`. The means decide the
    trades, and cross-entropy alone spends most of the network on the distributions' shape.
    """
    isv, critic = state.isv, Critic.of(state.critic.online, state.layout)
    bars, lanes = drawn_rows(state)
    seen = account_inputs(lanes.exposure, lanes.stop, vol_at(state, bars), lane_terms(isv.numpy()))
    x = observe(features_at(state, bars), *seen)
    first, second = critic.hidden(x)
    log_probs = critic.head(second).log_softmax(2)
    probs = torch.from_numpy(np.exp(log_probs.numpy()))
    targets = state.targets[..., : c.ATOMS].mT.to(torch.float32, memory_format=torch.contiguous_format)
    mean = atoms(x) @ probs
    error = atoms(x) @ targets - mean
    state.readings[:, READING.loss] = -log_probs.mul_(targets).sum(2)
    state.readings[:, READING.td_error] = error
    set_priorities(state, state.drawn.long(), priority_of(error.abs().mean(1), isv))

    pull = read(isv, s.MEAN_LOSS_WEIGHT)[..., None] * error
    d_logits = (mean[:, :, None] - atoms(x)[:, None]).mul_(pull[:, :, None]).add_(1).mul_(probs).sub_(targets)
    d_logits = d_logits.flatten(1, 2).mul_(state.importance[:, None] / (4 * state.shape.batch))
    d_second = (critic.w3 @ d_logits).mul_(second.sign())
    d_first = (critic.w2 @ d_second).mul_(first.sign())

    w1, w2, w3, b1, b2, b3 = unpack(state.critic.gradient.zero_()[:, 0], state.layout.critic)
    w1.copy_(x @ d_first.mT)
    w2.copy_(first @ d_second.mT)
    real_atoms(w3).copy_((second @ d_logits.mT).unflatten(-1, (4, c.ATOMS)))
    b1.copy_(d_first.sum(2))
    b2.copy_(d_second.sum(2))
    real_atoms(b3).copy_(d_logits.sum(2).unflatten(-1, (4, c.ATOMS)))
