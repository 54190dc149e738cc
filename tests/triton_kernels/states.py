"""Small markets, members and states."""

from dataclasses import replace
from functools import cache
from math import log

import numpy as np
import torch

from agent import constants as c
from agent.controllers import start
from agent.core.device_market import DeviceMarket
from agent.core.layout import Layout, unpack
from agent.core.members import Member, Policies
from agent.core.shape import Shape
from agent.core.state import TrainingState
from agent.dataset.bars import NS_PER_SECOND, Bars
from agent.dataset.folds import Fold
from agent.dataset.steps import STEP, Step
from agent.isv.bootstrap import starting_row
from agent.training.resets import fold_reset
from agent.training.tick import follow_schedules
from benchmarks.markets.prepared import prepare

# Lanes, rows and the actor's halves spill a little past a tile. The ring wraps in mid-tick and mid-leaf.
RAGGED = Shape(lanes=67, horizon=5, hidden=24, batch=131, replay=900)
FEW = replace(RAGGED, lanes=3)  # one tile, which halves the interpreter's work
SINGLE = Shape(lanes=1, horizon=5, hidden=100, batch=3, replay=64)  # one lane, and the wider networks
TINY = Shape(lanes=1, horizon=1, hidden=8, batch=1, replay=64)  # the actor's second half is empty
POOLED = replace(RAGGED, lanes=35, batch=19, replay=500)  # the tests give this one a `universe`
FOLDS = (
    Fold(range(32, 700), range(708, 850), range(858, 900)),
    Fold(range(32, 900), range(908, 950), range(958, 1000)),
    Fold(range(100, 140), range(860, 1000), range(1000, 1000)),
)
# Three members that differ in nearly everything that a kernel reads.
VARIED = (
    {},
    {"fee_bps": 12, "carry_long": 3, "carry_short": 8, "stop_loss_vols": 1.5, "cooldown_streak": 2}
    | {"shaping_scale": 0.5, "lump_sum_rate": 0.3, "reward_pos_cap": 1, "hold_reward_neg_cap": -0.5}
    | {"gamma": 0.7, "gae_lambda": 0.9, "tau_bootstrap": 0.3, "eps_bootstrap": 0.02, "per_alpha": 0.9}
    | {"rollout_bootstrap": 600, "reward_scale_bootstrap": 3, "lane_bars": 8, "actor_lr": 0.01}
    | {"max_exposure": 3, "kelly_min_trades": 3, "kelly_alpha": 0.1, "hold_floor_gain": 2, "q_scale": 0.5},
    {"allow_short": 0, "drift_limit": 1, "slippage_bps": 0, "cooldown_bars_remaining": 7, "cooldown_bars": 2}
    | {"temperature_start": 0.3, "reward_neg_cap": -1, "hold_reward_pos_cap": 0.5, "stream_alpha": 0.5}
    | {"adam_beta1": 0.5, "adam_beta2": 0.9, "weight_decay": 0, "input_sparsity": 0.5, "critic_lr": 1e-3}
    | {"mean_loss_weight": 2, "size_prior_weight": 1, "value_loss_weight": 2, "priority_floor": 1}
    | {"ppo_ratio_clamp_bootstrap": 1.02, "signal_alpha": 0.6, "rollout_bootstrap": 1}
    | {"size_prior_quarter": 0.3, "size_prior_full": 0.5},
)


def gapped_bars(count=1000, extra=0, seed=0):
    """Hourly bars with a trend, gaps at the open and fat tails, and `extra` columns of noise."""
    rng = np.random.default_rng(seed)
    gaps = 0.003 * rng.standard_t(4, count)
    moves = 0.006 * rng.standard_t(4, count) + 0.004 * np.sin(np.arange(count) / 15)
    close = 100 * np.exp(np.cumsum(gaps + moves))
    opens = close / np.exp(moves)
    high = np.maximum(opens, close) * (1 + 0.004 * rng.random(count))
    low = np.minimum(opens, close) * (1 - 0.004 * rng.random(count))
    time = (1_700_000_000 + 3600 * np.arange(count)) * NS_PER_SECOND
    columns = {f"column_{k}": rng.standard_normal(count) for k in range(extra)}
    return Bars(time, opens, high, low, close, rng.gamma(2, 50, count), extra=columns)


def with_frictions(steps):
    """The steps with some blocked, some with no known range, and costs, income and charges that vary."""
    steps, rng = steps.copy(), np.random.default_rng(1)
    step, (blocked, no_range, pays) = Step(*steps.T), rng.random((3, len(steps))) < 0.12
    for column in (step.low, step.high, step.stop_from):
        column[no_range] = step.move[no_range]
    step.blocked[blocked], step.low[blocked], step.high[blocked] = 1, np.inf, -np.inf
    step.cost[:], step.income[:] = 5e-4 * rng.random(len(steps)), 0.004 * pays
    step.long_charge[:], step.short_charge[:] = 2e-4 * rng.standard_normal((2, len(steps)))
    return steps


@cache
def market_for(shape):
    """Bars with frictions. `SINGLE` also gets the user's columns, which fill three blocks of four."""
    market = prepare(gapped_bars(extra=41 if shape == SINGLE else 0))
    return replace(market, steps=with_frictions(market.steps))


def step_row(gap=0.0, move=0.0, low=None, high=None, years=0.0, vol=0.01, **others):
    low, high = min(gap, move) if low is None else low, max(gap, move) if high is None else high
    neutral = Step(gap, move, low, high, years, vol, log(1 + move), gap, 0.0, 0.0, 0.0, 0.0, 0.0)
    return list(neutral._replace(**others))


def steady_market(shape=RAGGED, **step):
    """A market whose every bar is that step, so that it does not matter where a lane stands."""
    features, row = market_for(shape).features.copy(), step_row(**step)
    features[:, c.VOL_PROXY_COLUMN] = row[STEP.vol]
    return replace(market_for(shape), features=features, steps=np.tile(row, (len(features), 1)))


def members_of(*settings):
    return [Member((FOLDS[k % len(FOLDS)],), 11 + k, starting_row(one)) for k, one in enumerate(settings)]


def alike(*settings):
    """Members that differ only in their settings."""
    return [replace(members_of({})[0], isv=starting_row(one)) for one in settings]


def with_window(member, **ranges):
    return replace(member, windows=(replace(member.windows[0], **ranges),))


def universe(market):
    """Three markets of four instruments, and the `VARIED` members, each at an interval on one of them.

    The first and last share their features. The second instrument is short, and the third has no training.
    """
    first = replace(market, starts=(0, 400, 440, 600, 1000))
    other = replace(first, features=market.features[::-1].copy(), steps=market.steps[::-1].copy())
    markets = [first, other, replace(first, steps=np.roll(market.steps, 7, 0))]
    windows = (
        Fold(range(32, 300), range(308, 321), range(0)),
        Fold(range(400, 412), range(420, 423), range(0)),
        Fold(range(0), range(500, 508), range(0)),
        Fold(range(700, 900), range(0), range(0)),
    )
    members = members_of(*(one | {"interval": k} for one, k in zip(VARIED, (4, 1, 3), strict=True)))
    return markets, [replace(one, windows=windows, market=k, masked=(9,)) for k, one in enumerate(members)]


def device_market(market, members, shape, device):
    """`market` may be a list of them."""
    markets = market if isinstance(market, list) else [market]
    return DeviceMarket(markets, members, Layout(markets[0].features.shape[1], shape.hidden).inputs, device)


def new_state(backend, members, shape=RAGGED, market=None):
    """A state that is ready for its first tick."""
    state = TrainingState(
        device_market(market or market_for(shape), members, shape, backend.device), members, shape
    )
    if backend.name == "triton":
        state.targets = state.targets.half()  # as on a card
    fold_reset(state)
    start(state.isv)
    follow_schedules(state, 1)
    return state


def gradient_units(state):
    return {f"{role}.gradient": getattr(state, role).unit for role in ("critic", "actor")}


def snapshot(state):
    copies = {name: tensor.to("cpu", copy=True) for name, tensor in state.tensors().items()}
    copies["targets"] = copies["targets"].float()
    return copies | {name: copies[name].float() * unit for name, unit in gradient_units(state).items()}


def policies_of(state):
    features = state.layout.features
    tensors = (
        state.critic.online,
        state.actor.online,
        state.isv,
        state.mean[:, :features],
        state.scale[:, :features],
    )
    return Policies(*(tensor.to("cpu", copy=True).numpy() for tensor in tensors))


def logits_of(*distributions):
    """[len(distributions), atoms] from a return (all the mass there) or a dict of return to mass."""
    logits = torch.full((len(distributions), c.ATOMS), -1e4)
    for row, masses in zip(logits, distributions, strict=True):
        for value, mass in (masses if isinstance(masses, dict) else {masses: 1}).items():
            row[round((value + 10) / 0.4)] = log(mass)
    return logits


def favouring(direction):
    return [4 if one == direction else 0 for one in range(4)]


def fix_policy(state, member, distributions, sizes=(0, 0, 1)):
    """Make a member's networks ignore their inputs: these four distributions, and these odds of each size."""
    for copy in ("online", "lagged"):
        _, _, w3, _, _, b3 = unpack(getattr(state.critic, copy)[member], state.layout.critic)
        _, w2, _, b2 = unpack(getattr(state.actor, copy)[member], state.layout.actor)
        w3.zero_()
        w2.zero_()
        b3.view(4, -1)[:, : c.ATOMS] = logits_of(*distributions)
        b2[: c.ACTOR_VALUE] = torch.tensor(sizes).log().clamp_min(-30).repeat(2)
    refresh_copies(state)


def fixed_policies(twin, distributions, *settings):
    state = new_state(twin, alike(*settings))
    for member in range(len(settings)):
        fix_policy(state, member, distributions)
    return policies_of(state)


def roughen(state):
    """Give the networks opinions: they start nearly indifferent, which would hide a wrong input."""
    generator = torch.Generator().manual_seed(0)
    for network in (state.critic, state.actor):
        used = (network.online != 0).cpu()
        common = torch.randn(used.shape, generator=generator)
        for weights in (network.online, network.lagged):
            noise = 0.1 * common + 0.01 * torch.randn(used.shape, generator=generator)
            weights += (noise * used).to(weights.device)
    refresh_copies(state)
    return state


def refresh_copies(state):
    for network in (state.critic, state.actor):
        network.online16.copy_(network.online)
        network.lagged16.copy_(network.lagged)


def interpreted(backend):
    return backend.name == "triton" and backend.device.type == "cpu"


def tensor(backend, values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=backend.device)


def assert_near(actual, expected, atol=1e-5, rtol=1e-5):
    """`expected` broadcasts. The default tolerance is a few dozen float32 roundings."""
    actual = torch.as_tensor(actual).cpu().double()
    expected = torch.as_tensor(expected, dtype=torch.float64).cpu().expand_as(actual)
    torch.testing.assert_close(actual, expected, atol=atol, rtol=rtol)
