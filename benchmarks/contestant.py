"""The product in `speed.py`, on the yardstick's market and at its shape. It prints one JSON line.

It is the real training loop, with controllers, validation and diagnostics.
"""

import statistics
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.signal import lfilter

from agent import constants as c
from agent.backend import Backend, choose
from agent.core.cpu import training_threads
from agent.core.device_market import DeviceMarket
from agent.core.layout import Layout
from agent.core.market import Market
from agent.core.members import Member, Policies
from agent.core.shape import Shape
from agent.core.state import TrainingState
from agent.dataset.bars import NS_PER_SECOND, Bars
from agent.dataset.folds import fold_before
from agent.isv.bootstrap import starting_row
from agent.study.plan import Plan
from agent.training import snapshots
from agent.training.population import Population
from agent.training.trainer import Trainer
from benchmarks.arena import Ground, end_to_end
from benchmarks.markets import planted_universe
from benchmarks.markets.prepared import prepare
from benchmarks.roofline import profile_kernels
from benchmarks.turns import BUDGETS, CHUNK, TARGET_SHARPE, hand_in, in_turns, parser_of

BARS, DEVIATION, COST = 200_000, 1e-3, 0.05
UNSEEN = range(BARS + 600, 2 * BARS - 400)  # the bars that the yardstick scores
PIECE = c.VALIDATION_LANES * c.VALIDATION_SPAN  # as many of them as one validation covers
SHAPE = Shape(lanes=256, horizon=8, hidden=64, batch=512, replay=131_072)


def drifting_market(seed: int) -> Market:
    """Unit noise plus an AR(1) drift, from the same draws as the yardstick's, as bars with no gaps."""
    rng = np.random.default_rng(seed)
    drift = lfilter([0.15 * np.sqrt(1 - 0.98**2)], [1, -0.98], rng.standard_normal(BARS))
    prices = np.cumprod(np.append(100, 1 + DEVIATION * (drift + rng.standard_normal(BARS))))
    opening, close, timestamps = prices[:-1], prices[1:], np.arange(BARS) * 300 * NS_PER_SECOND
    return prepare(
        Bars(
            timestamps, opening, np.maximum(opening, close), np.minimum(opening, close), close, np.zeros(BARS)
        )
    )


def fresh_state(market: Market, members: list[Member], backend: Backend) -> TrainingState:
    inputs = Layout(market.features.shape[1], SHAPE.hidden).inputs
    return Trainer(
        DeviceMarket([market], members, inputs, backend.device), members, SHAPE, 1000, backend
    ).state


def single(count: int) -> tuple[Market, list[Member]]:
    isv = starting_row({"fee_bps": COST * DEVIATION * 1e4, "slippage_bps": 0})
    members = [Member((fold_before(range(BARS, BARS)),), seed, isv) for seed in range(count)]
    return end_to_end([drifting_market(1), drifting_market(2)])[0], members


def pooled(count: int, instruments: int) -> tuple[Market, list[Member]]:
    """A study's own members: four folds, with the seeds spread over the ladder."""
    settings = {"train.folds": 4, "train.seeds": -(-count // 4)}
    ground = Ground.planted(planted_universe("faint", instruments, 5000, 0), settings)
    plan = Plan(ground.data, ground.config, with_model=False)
    return ground.data.market, list(plan.leading[:count])


def train(market: Market, members: list[Member], ticks: int, backend: Backend) -> tuple[float, Policies]:
    population = Population([market], members, SHAPE, ticks * SHAPE.steps_per_tick, backend)
    while not population.done:
        population.advance()
    return population.train_seconds, population.result().policies


def unseen_sharpe(market: Market, members: list[Member], policies: Policies, backend: Backend) -> float:
    """The members' mean, by training's validation. Positions are up to 1, like the yardstick's."""
    scores = []
    for first in UNSEEN[:-PIECE:PIECE]:
        windows = (replace(members[0].windows[0], validation=range(first, first + PIECE + 1)),)
        state = fresh_state(market, [replace(one, windows=windows) for one in members], backend)
        for tensors, values in (
            ((state.critic.lagged, state.critic.lagged16), policies.critic),
            ((state.actor.online, state.actor.online16), policies.actor),
            ((state.isv,), policies.isv),
        ):
            for tensor in tensors:
                tensor.copy_(torch.from_numpy(values))
        scores += snapshots.check(state, backend).tolist()
    return statistics.mean(scores)


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--universe", type=int, metavar="INSTRUMENTS", help="in place of the yardstick's market"
    )
    args = parser.parse_args()
    backend = choose(args.device)
    on_gpu = backend.device.type == "cuda"
    market, members = pooled(args.members, args.universe) if args.universe else single(args.members)
    train(market, members, CHUNK, backend)  # which compiles

    runs = in_turns(args, lambda: train(market, members, args.ticks, backend))
    steps = len(members) * args.ticks * SHAPE.steps_per_tick
    result: dict[str, Any] = {
        "steps_per_s": steps / statistics.median(seconds for seconds, _ in runs),
        "device": torch.cuda.get_device_name() if on_gpu else f"CPU, {training_threads()} threads",
    }
    if not args.universe:
        result["unseen_sharpe"] = unseen_sharpe(market, members, runs[-1][1], backend)
    if on_gpu and not args.universe:
        for seconds, policies in (train(market, members, ticks, backend) for ticks in BUDGETS):
            if unseen_sharpe(market, members, policies, backend) >= TARGET_SHARPE:
                result["seconds_to_target"] = seconds
                break
        result |= profile_kernels(fresh_state(market, members, backend), backend)
    hand_in(result)


if __name__ == "__main__":
    main()
