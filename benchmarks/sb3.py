"""Stable-Baselines3's PPO beside isv-agent: the same bars, costs, ledger, features and wall time.

    pip install '.[bench]' && python -m benchmarks.sb3 [MARKET ...] [--steps N] [--seed N]

isv-agent runs first, and the whole of its `train` is timed: reading, both members (the tested fold
and the last), validation, the test and the report. PPO then gets that time for learning alone.
Both run on one CPU thread, and both are tested with the snapshot that validation liked best.
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

import agent
from agent.dataset.synthetic import demo_market
from agent.environment import TradingEnv
from agent.evaluation.best import best_sharpe
from agent.evaluation.statistics import sharpe_per_bar
from benchmarks.markets import PLANTED, planted

MARKETS = ("demo", *(name for name in PLANTED if name != "noise"))  # noise has no best score to share
BARS, VALIDATIONS = 200_000, 5
# Environments side by side, and PPO's arguments. The second takes a short discount and large batches.
RIVALS: dict[str, tuple[int, dict[str, Any]]] = {
    "PPO, defaults": (1, {}),
    "PPO, adapted": (
        32,
        {
            "n_steps": 64,
            "batch_size": 512,
            "n_epochs": 4,
            "gamma": 0.9,
            "gae_lambda": 0.5,
            "learning_rate": 1e-3,
        },
    ),
}
ROW = "{:<17}{:<15}{:>9}{:>9}{:>12}{:>15}{:>10}"


def clocks() -> np.ndarray:
    """Wall and CPU seconds. Where the two part, the machine was busy."""
    return np.array([time.perf_counter(), time.process_time()])


class Deadline(BaseCallback):
    """Stops learning once both clocks have run out, so that a busy machine cannot short-change PPO."""

    def __init__(self, seconds: np.ndarray) -> None:
        super().__init__()
        self.end = clocks() + seconds

    def _on_step(self) -> bool:
        return bool((clocks() < self.end).any())


def timed(work: Callable[[], Any]) -> tuple[Any, np.ndarray]:
    started = clocks()
    return work(), clocks() - started


def score(model: PPO, env: TradingEnv) -> float:
    """The greedy policy's Sharpe ratio a bar, net of costs, over the environment's whole window."""
    (observation, _), nets, over = env.reset(), [], False
    while not over:
        observation, _, ruined, ended, info = env.step(model.predict(observation, deterministic=True)[0])
        nets.append(info["net"])
        over = ruined or ended
    return sharpe_per_bar(np.array(nets))


def train_rival(
    name: str, envs: dict[str, TradingEnv], seed: int, seconds: np.ndarray
) -> tuple[PPO, np.ndarray]:
    """PPO's best snapshot, and the time that it spent learning."""
    copies, options = RIVALS[name]
    lanes = DummyVecEnv([lambda: copy.copy(envs["train"])] * copies)
    model = PPO("MlpPolicy", lanes, seed=seed, device="cpu", **options)
    spent, snapshots = np.zeros(2), []
    for check in range(1, VALIDATIONS + 1):
        share = seconds * check / VALIDATIONS - spent
        spent += timed(lambda share=share: model.learn(10**12, Deadline(share), reset_num_timesteps=False))[1]
        snapshots.append((score(model, envs["validation"]), copy.deepcopy(model.policy.state_dict())))
    model.policy.load_state_dict(max(snapshots, key=lambda snapshot: snapshot[0])[1])
    return model, spent


def compare(name: str, steps: int, seed: int) -> None:
    market = demo_market() if name == "demo" else planted(name, BARS, seed)
    prices = {column: getattr(market.bars, column) for column in ("open", "high", "low", "close", "volume")}
    data = pd.DataFrame(prices, pd.to_datetime(market.bars.time, utc=True))
    train = {"folds": 1, "seeds": 1, "steps": steps, "seed": seed, "device": "cpu"}
    settings = {"train": train, "market": market.settings}
    with tempfile.TemporaryDirectory() as out:
        result, ours = timed(lambda: agent.train(data, out, settings=settings, quiet=True))
    test = result.summary["test"]
    best = best_sharpe(market, range(len(data) - test["bars"], len(data)))

    def show(learner: str, spent: np.ndarray, steps: int, sharpe: float) -> None:
        figures = (
            *(f"{seconds:.0f}" for seconds in spent),
            f"{steps:,}",
            f"{sharpe:.4f}",
            f"{sharpe / best:.2f}",
        )
        print(ROW.format(name, learner, *figures), flush=True)

    show("isv-agent", ours, steps, test["sharpe_per_bar"])
    envs = {part: TradingEnv(data, settings, part=part) for part in ("train", "validation", "test")}
    for rival in RIVALS:
        model, spent = train_rival(rival, envs, seed, ours)
        show(rival, spent, model.num_timesteps, score(model, envs["test"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "markets", nargs="*", default=["demo", "follow_fade"], help="demo, or planted markets"
    )
    parser.add_argument("--steps", type=int, default=2_000_000, help="isv-agent's steps, which set the time")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.markets) - set(MARKETS):
        parser.error(f"unknown market {unknown.pop()}: choose from {', '.join(MARKETS)}")
    torch.set_num_threads(1)
    print(ROW.format("market", "learner", "wall s", "CPU s", "steps", "Sharpe a bar", "of best"))
    for name in arguments.markets:
        compare(name, arguments.steps, arguments.seed)


if __name__ == "__main__":
    main()
