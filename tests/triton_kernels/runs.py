"""Whole training runs. The interpreter is too slow for them, so the kernels take part only on a GPU."""

import numpy as np
import pytest

from agent.dataset.costs import Costs
from agent.dataset.window import Window
from agent.forecast.policy import EnsembleMember, Policy
from agent.training.population import Population
from agent.training.trainer import Trainer
from benchmarks.markets.prepared import study_data
from tests.triton_kernels.states import RAGGED, device_market, gapped_bars, market_for

devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
# Stops, carry, every kind of shaping, and caps and streaks that bind.
EVERYTHING_ON = (
    {"stop_loss_vols": 2, "carry_long": 1, "carry_short": 2, "cooldown_streak": 3, "lane_bars": 40}
    | {"weight_decay": 0.01, "input_sparsity": 0.005}  # light, since the windows here are short
    | {"shaping_scale": 0.5, "lump_sum_rate": 0.05, "kelly_min_trades": 5, "kelly_alpha": 0.05}
    | {"reward_pos_cap": 1, "reward_neg_cap": -1, "hold_reward_pos_cap": 1, "hold_reward_neg_cap": -1}
)


def population(backend, members, ticks, shape=RAGGED, market=None, group=None):
    steps = ticks * shape.steps_per_tick
    markets = market if isinstance(market, list) else [market or market_for(shape)]
    return Population(markets, members, shape, steps, backend, group=group)


def finish(population):
    while not population.done:
        population.advance()
    return population.result()


def traded(policies, bars):
    """Each member's orders on those bars of `gapped_bars`, and the logarithm of its equity after them."""
    data, members = study_data(gapped_bars()), [EnsembleMember(k, 1.0) for k in range(len(policies))]
    policy = Policy(policies, members, Costs(5, 1, 0, 0), max_exposure=1.0)
    forecast, state = policy.forecast(Window.of(data.dataset, bars), data.features)
    return np.array([one.position[:, 0] for one in forecast.members.values()]), state.positions["growth"][
        :, 0
    ]


def trainer(backend, members, ticks, shape=RAGGED, saved=None):
    market = device_market(market_for(shape), members, shape, backend.device)
    return Trainer(market, members, shape, ticks, backend, saved=saved)


def assert_same_members(ours, theirs, first=slice(None), second=slice(None)):
    """Two results agree to the bit, on these members of each."""

    def arrays(trained):
        curves = {"validation": trained.validation.T, "history": trained.history.isv.swapaxes(0, 1)}
        return (
            trained.policies.arrays() | curves | {"best_step": trained.best_step, "t": trained.validation_t}
        )

    for name, array in arrays(ours).items():
        np.testing.assert_array_equal(array[first], arrays(theirs)[name][second], err_msg=name)
