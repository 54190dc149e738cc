"""What the learning benchmarks share: generated markets on the product's engine, in worker processes."""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from agent.backend import choose
from agent.config import Config
from agent.core.market import Market
from agent.dataset.bars import Bars
from agent.dataset.doubts import Doubt
from agent.dataset.synthetic import Planted
from agent.dataset.universe import Universe
from agent.evaluation.best import best_sharpe
from agent.evaluation.statistics import sharpe_per_bar
from agent.io.threads import cores
from agent.ledger.backtest import backtest
from agent.study.examine import examine, features_for
from agent.study.fit import Engine
from agent.study.outcome import Outcome
from agent.study.plan import Plan
from agent.study.study_data import StudyData
from benchmarks.markets import GRID, Cell, PlantedUniverse, planted, slow_market

Settings = Mapping[str, Any]  # by `section.key`
FREE = {"fee_bps": 0.0, "slippage_bps": 0.0}
# Across the grid, by half-life and cost.
SIX_CELLS = tuple(
    cell for cell in GRID if cell[:2] in {(2, 0.1), (10, 0.4), (50, 0.01), (50, 1), (200, 0.4), (10, 0.02)}
)


@dataclass(frozen=True, eq=False)
class Ground:
    """Bars made ready as `train` makes them, and the settings of every study on them."""

    data: StudyData
    doubts: list[Doubt]
    config: Config

    @classmethod
    def of(cls, instruments: Sequence[Bars], costs: Mapping[str, float], settings: Settings) -> "Ground":
        config = Config.of({f"market.{name}": cost for name, cost in costs.items()}).updated(settings)
        universe = Universe(tuple(instruments))
        config = config.settled(universe.bars, len(instruments))
        execution, feature_set, doubts = examine(universe, config, features_for(universe, config, {}), {})
        return cls(StudyData.of(universe, execution, feature_set), doubts, config)

    @classmethod
    def planted(cls, market: Planted | PlantedUniverse, settings: Settings) -> "Ground":
        if isinstance(market, Planted):
            return cls.of([market.bars], market.settings, settings)
        return cls.of(market.instruments, market.settings, {**settings, "account.neutral": market.neutral})

    def summary(self, outcome: Outcome) -> dict[str, Any]:
        return outcome.assess(self.doubts).summary


def study(grounds: Sequence[Ground], variants: Sequence[Settings] = ({},)) -> list[list[Outcome]]:
    """[grounds][variants]: the tested folds of each study, all trained as one population."""
    plans = [Plan(one.data, one.config.updated(own), with_model=False) for one in grounds for own in variants]
    outcomes = iter(Engine(choose(plans[0].config.train.device)).fit(plans))
    return [list(islice(outcomes, len(variants))) for _ in grounds]


def account_sharpes(outcomes: Sequence[Outcome], first: int = 0) -> list[float]:
    """Each study's account's Sharpe ratio a bar, net of costs, from time index `first`."""
    ran = [backtest(one.specs) for one in outcomes]
    return [sharpe_per_bar(one.curve[max(first - one.span.start, 0) :].excess) for one in ran]


def kind_sharpe(outcome: Outcome, kind: str) -> float:
    """The Sharpe ratio a bar of the same study with another `model.kind`. The agent is not trained again."""
    return account_sharpes([Outcome.of(outcome.plan.of_kind(kind), outcome.trained)])[0]


def make_market(kind: Cell | str, path: int, scale: float) -> Planted:
    """A cell of the grid, or a planted market by its name. `scale` shortens it, for a quick trial."""
    if isinstance(kind, Cell):
        return slow_market(kind._replace(bars=max(round(kind.bars * scale), 1000)), path)
    return planted(kind, round(scale * (600_000 if kind == "weak_trend" else 200_000)), path)


def best_on_the_test(market: Planted, outcome: Outcome) -> float:
    return best_sharpe(market, range(outcome.plan.folds[0].test.start, len(market.bars)))


def label(kind: Cell | str) -> str:
    if isinstance(kind, str):
        return kind
    return f"half-life {kind.half_life:.0f}, cost {kind.cost:g}{', daily' * kind.daily}"


def pieces(whole: range | int, size: int) -> list[range]:
    whole = range(whole) if isinstance(whole, int) else whole
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def paths_of(args: argparse.Namespace) -> range:
    return range(args.first_path, args.first_path + args.paths)


def parser_of(description: str | None, paths: int = 0, scaled: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=min(cores(), 8), help="worker processes")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every study")
    if paths:
        parser.add_argument("--paths", type=int, default=paths, help=f"of each market; default {paths}")
        parser.add_argument("--first-path", type=int, default=0, help="for paths that have not been seen")
    if scaled:
        parser.add_argument("--scale", type=float, default=1.0, help="shrinks the markets, for a quick trial")
    return parser


@dataclass(frozen=True)
class Workers:
    """One's work on the host overlaps another's on the GPU."""

    pool: ProcessPoolExecutor
    args: argparse.Namespace

    def start(
        self, job: Callable[[Any, argparse.Namespace], list[Any]], tasks: Sequence[Any]
    ) -> Iterator[Any]:
        """Queue `job(task, args)` for each task. The lists that they return come out as one, in order."""
        futures = [self.pool.submit(job, task, self.args) for task in tasks]
        return chain.from_iterable(future.result() for future in futures)


@contextmanager
def workers(args: argparse.Namespace) -> Iterator[Workers]:
    """`args.settings` becomes those that `--set` gave. The time and the hardware are printed at the end."""
    args.settings, began = dict(setting.split("=", 1) for setting in args.set), time.perf_counter()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        yield Workers(pool, args)
    device = choose(Config.of(args.settings).train.device).device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    print(f"\n{time.perf_counter() - began:.0f} s with {args.jobs} workers on {name}.")


def end_to_end(markets: Sequence[Market]) -> tuple[Market, list[int]]:
    """One market, and the bar at which each part starts. No window may cross from one into the next."""
    features, steps, time = (
        np.concatenate(arrays)
        for arrays in zip(*((m.features, m.steps, m.time) for m in markets), strict=True)
    )
    return Market(features, steps, (0, len(steps)), time), np.cumsum(
        [0, *(len(m.steps) for m in markets[:-1])]
    ).tolist()


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown, as the docs hold it."""
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
