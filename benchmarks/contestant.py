"""One timed run for `speed.py`, on the yardstick's market and at its shape. It prints one JSON line.

`product` is the real training loop, with controllers, validation and diagnostics. `twins` is the tick
alone, from the PyTorch twins under `torch.compile`, replayed as a CUDA graph.
"""

import argparse
import json
import statistics
import time
from typing import Any

import numpy as np
import torch
import torch._inductor.config
from arena import end_to_end, sharpe
from roofline import profile_kernels
from scipy.signal import lfilter

from agent.backend import Backend, choose
from agent.core.device_market import DeviceMarket
from agent.core.members import Member
from agent.core.networks import Layout
from agent.core.shape import Shape
from agent.core.state import State
from agent.data.bars import NS_PER_SECOND, Bars
from agent.data.features import Market, prepare
from agent.data.folds import fold_before
from agent.isv.bootstrap import starting_row
from agent.training.graphs import Replayed
from agent.training.population import Population
from agent.training.tick import build_tick
from agent.training.trainer import Trainer
from tests.triton_kernels.runs import member_tracks

BARS, DEVIATION, COST = 200_000, 1e-3, 0.05
UNSEEN = range(BARS + 600, 2 * BARS - 400)  # the bars that the yardstick scores
SHAPE = Shape(lanes=256, horizon=8, hidden=64, batch=512, replay=131_072)  # 512 rows give 2,048 targets
TWIN_TICKS = 100
COMPILED = {
    "rollout": ("_place_lanes", "one_bar", "write_up"),
    "replay": ("sample",),
    "targets": ("look_ahead", "make_targets"),
    "critic": ("critic_gradient",),
    "actor": ("estimate_advantages", "actor_gradient"),
    "optimizer": ("update_critic", "update_actor"),
    "signals": ("finish_tick",),
}


def drifting_market(seed: int) -> Market:
    """Unit noise plus an AR(1) drift, from the same draws as the yardstick's, as bars with no gaps."""
    rng = np.random.default_rng(seed)
    drift = lfilter([0.15 * np.sqrt(1 - 0.98**2)], [1, -0.98], rng.standard_normal(BARS))
    prices = np.cumprod(np.append(100, 1 + DEVIATION * (drift + rng.standard_normal(BARS))))
    opening, close, stamps = prices[:-1], prices[1:], np.arange(BARS) * 300 * NS_PER_SECOND
    return prepare(
        Bars(stamps, opening, np.maximum(opening, close), np.minimum(opening, close), close, np.zeros(BARS))
    )


def fresh_state(market: Market, members: list[Member], backend: Backend) -> State:
    inputs = Layout(market.features.shape[1], SHAPE.hidden).inputs
    return Trainer(
        DeviceMarket([market], members, inputs, backend.device), members, SHAPE, 1000, backend
    ).state


def time_product(market: Market, members: list[Member], ticks: int, backend: Backend) -> dict[str, Any]:
    on_gpu, speeds, waits = backend.device.type == "cuda", [], []
    for _ in range(3 if on_gpu else 1):
        began = time.perf_counter()
        population = Population([market], members, SHAPE, ticks * SHAPE.steps_per_tick, backend)
        population.advance()
        waits.append(time.perf_counter() - began - population.train_seconds)
        while not population.done:
            population.advance()
        speeds.append(population.trained_steps / population.train_seconds)
    result = {"steps_per_s": statistics.median(speeds), "compile_s": waits[0]}
    if on_gpu:
        result["peak_mb"] = torch.cuda.max_memory_allocated() / 1e6
        result |= profile_kernels(fresh_state(market, members, backend), backend)
    tracks = member_tracks(market, population.result().policies, [UNSEEN] * len(members), backend)
    return result | {"unseen_sharpe": statistics.mean(map(sharpe, tracks))}


def time_twins(market: Market, members: list[Member], device: torch.device) -> dict[str, Any]:
    torch.set_float32_matmul_precision("high")  # lets them use tensor cores too
    torch._inductor.config.constant_and_index_propagation = False  # it would hash in 32 bits, and overflow
    backend, began, seconds = Backend("torch", device), time.perf_counter(), []
    for module, names in COMPILED.items():
        for name in names:
            setattr(
                backend.module(module),
                name,
                torch.compile(getattr(backend.module(module), name), dynamic=False),
            )
    tick = Replayed(build_tick(fresh_state(market, members, backend), backend), device)
    with torch.no_grad():
        tick()
    torch.cuda.synchronize()
    wait = time.perf_counter() - began
    for _ in range(3):
        began = time.perf_counter()
        for _ in range(TWIN_TICKS):
            tick()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    speed = TWIN_TICKS * len(members) * SHAPE.steps_per_tick / statistics.median(seconds)
    return {"steps_per_s": speed, "compile_s": wait, "peak_mb": torch.cuda.max_memory_allocated() / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("contestant", choices=("product", "twins"))
    parser.add_argument("--members", type=int, default=64)
    parser.add_argument("--ticks", type=int, default=1500)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    backend, (market, _) = choose(args.device), end_to_end([drifting_market(1), drifting_market(2)])
    isv = starting_row({"fee_bps": COST * DEVIATION * 1e4, "slippage_bps": 0})
    members = [Member((fold_before(range(BARS, BARS)),), seed, isv) for seed in range(args.members)]
    if args.contestant == "product":
        result = time_product(market, members, args.ticks, backend)
    else:
        result = time_twins(market, members, backend.device)
    on_gpu = backend.device.type == "cuda"
    name = torch.cuda.get_device_name(backend.device) if on_gpu else f"CPU, {torch.get_num_threads()} threads"
    print(json.dumps(result | {"device": name}))


if __name__ == "__main__":
    main()
