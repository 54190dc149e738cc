"""The networks in plain float64, a member at a time, for autograd. Only the layout is the product's."""

import torch

from agent import constants as c
from agent.core.layout import unpack
from agent.core.records import ACTOR_BATCH
from agent.dataset.steps import STEP
from agent.isv import slots as s
from tests.seed_account import SeedAccount

ATOMS = torch.linspace(-10, 10, 51, dtype=torch.float64)


def cpu64(tensor):
    return tensor.to("cpu", torch.float64, copy=True)


def market_of(state, member):
    return state.market.sources[state.members[member].market]


def inputs(state, member, bars, position, stop):
    """[rows, inputs]: standardised and clipped features, then the account."""
    own = torch.tensor(market_of(state, member).features[bars.cpu().numpy()]).double()
    features = torch.nn.functional.pad(own, (0, state.layout.inputs - own.shape[1]))
    x = ((features - cpu64(state.mean[member])) * cpu64(state.scale[member])).clamp(-5, 5)
    x[:, -3:] = cpu64(torch.stack((position, position.abs(), stop), 1))
    return x


def replayed_accounts(state, member):
    """The bar of each drawn row, and an account in the state that it stored."""
    isv, accounts = state.isv[member].tolist(), []
    rows = state.drawn[member].long()
    for exposure, stop, _ in state.replay_lane[member][:, rows].T.tolist():
        accounts.append(SeedAccount(isv))
        accounts[-1].exposure, accounts[-1].stop, accounts[-1].cap = exposure, stop, 1.0
    return state.replay_bar[member][rows].cpu(), accounts


def account_inputs(state, member, bars, accounts):
    vols = market_of(state, member).steps[bars.numpy(), STEP.vol].tolist()
    position, _, stop = torch.tensor([one.inputs(vol) for one, vol in zip(accounts, vols, strict=True)]).T
    return inputs(state, member, bars, position, stop)


def critic(state, weights, x):
    """Log-probabilities [rows, 4, atoms], and the second layer before its ReLU."""
    w1, w2, w3, b1, b2, b3 = unpack(weights, state.layout.critic)
    second = (x @ w1 + b1).relu() @ w2 + b2
    return (second.relu() @ w3 + b3).view(-1, 4, 64)[..., :51].log_softmax(-1), second


def half_rows(state, half):
    return slice(half * state.half_batch, (half + 1) * state.half_batch)


def actor(state, member, weights):
    """For each step: the chosen side's three log-probabilities, that of the size taken, and the value."""
    actor_batch = cpu64(state.actor_batch[member].flatten(1))
    bars = torch.cat(
        [state.start_bar[member] + bar * state.members[member].interval for bar in range(state.shape.horizon)]
    )
    w1, w2, b1, b2 = unpack(weights, state.layout.actor)
    x = inputs(
        state, member, bars, actor_batch[ACTOR_BATCH.seen_position], actor_batch[ACTOR_BATCH.seen_stop]
    )
    outputs = (x @ w1 + b1).relu() @ w2 + b2[:8]
    short = actor_batch[ACTOR_BATCH.direction, :, None] == c.SHORT
    log_probs = torch.where(short, outputs[:, :3], outputs[:, 3:6]).log_softmax(1)
    return (
        log_probs,
        log_probs.gather(1, actor_batch[ACTOR_BATCH.size, :, None].long().clamp_min(0))[:, 0],
        outputs[:, 6],
    )


def log_partition(state, weights, x):
    """The logarithm of softmax's denominator, [rows, 4]."""
    *_, w3, _, _, b3 = unpack(weights, state.layout.critic)
    return (critic(state, weights, x)[1].relu() @ w3 + b3).view(-1, 4, 64)[..., :51].logsumexp(-1)


def projection(probs, reward, isv):
    """C51's projection as its paper writes it: each moved atom gives to each fixed one by a triangle."""
    gamma, scale = isv[s.GAMMA.index].item(), isv[s.REWARD_SCALE.index].item()
    moved = (scale * reward[:, None] + gamma * ATOMS).clamp(-10, 10)
    return torch.einsum("rj,rji->ri", probs, (1 - (moved[..., None] - ATOMS).abs() / 0.4).clamp_min(0))
