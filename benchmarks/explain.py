"""Does `explain` name the right cause, keep its p-value honest, and tell a useful column from a useless one?

    python -m benchmarks.explain
    python -m benchmarks.explain --parts --time btcusdt_5m.csv.gz

The markets are daily, and each part trains only the variants that its answer rests on. A market's `real`
variant is the run that `train` would make, so its verdict stands for the run's.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from agent.backend import choose
from agent.dataset.bars import Bars
from agent.dataset.synthetic import ReturnPath, to_bars
from agent.explanation import causes
from agent.explanation.budget import Budget
from agent.explanation.causes import VariantResults
from agent.explanation.scores import VariantPlan, VariantScore, score
from agent.explanation.subject import Subject
from agent.explanation.summary import SIGNIFICANT
from agent.explanation.variants import (
    COLUMN,
    COSTS,
    MODEST,
    PLANTED,
    REAL,
    SHUFFLED,
    STEPS,
    Variant,
    plan_of,
    variants_of,
)
from agent.study.fit import Engine
from benchmarks.arena import Ground, Settings, parser_of, print_table, workers
from benchmarks.markets import signals
from benchmarks.markets.flaws import flawed
from benchmarks.markets.named import RISE
from benchmarks.markets.noise import clustered_noise

EFFORT = {"train.steps": 1_000_000, "train.folds": 2, "train.seeds": 2}
NULL_EFFORT = {"train.steps": 500_000, "train.folds": 1, "train.seeds": 2}
FLAWS = ("heikin_ashi", "renko", "smoothed", "interpolated", "next_return")
CAUSES = tuple(cause for cause in causes.CAUSES if cause != "many_tries")  # those that one run can show
AT_ONCE = 5  # markets in a worker's task
GOALS = {"right": 0.85, "false alarms": 0.1, "useful": 0.9, "useless": 0.1}

Task = tuple[str, range]  # a kind of market, and its paths


def rising_clustered(rng: np.random.Generator, bars: int) -> ReturnPath:
    noise, scale = clustered_noise(rng, bars, rng.uniform(20, 200), spread=0.5)
    return ReturnPath(RISE + scale * noise, np.full(bars, RISE), scale)


def with_columns(rng: np.random.Generator, bars: int) -> ReturnPath:
    """`signal` correlates 0.12 with the next return. `noise` is as smooth as an indicator, and no use."""
    path = signals.user_column(rng, bars, strength=0.12)
    noise = np.convolve(rng.standard_normal(bars), np.ones(rng.integers(1, 30)))[:bars]
    return replace(path, extra={**path.extra, "noise": noise})


# By kind: how a path is made, its bars, its fee in basis points (a deviation is 100), and other settings.
MARKETS: dict[str, tuple[Callable[[np.random.Generator, int], ReturnPath], int, float, Settings]] = {
    "edge": (lambda rng, bars: signals.trend(rng, bars, rng.uniform(12, 60), 0.15), 10_000, 3, {}),
    "costs": (lambda rng, bars: signals.trend(rng, bars, rng.uniform(2, 4), 0.15), 10_000, 80, {}),
    "undertrained": (
        lambda rng, bars: signals.follow_fade(rng, bars, rng.uniform(8, 30)),
        20_000,
        3,
        {"train.steps": 4096},
    ),
    "too_few_bars": (lambda rng, bars: signals.trend(rng, bars, rng.uniform(25, 100), 0.04), 1000, 3, {}),
    "nothing": (rising_clustered, 20_000, 3, {}),
    "null": (rising_clustered, 5000, 0.5, NULL_EFFORT),
    "columns": (with_columns, 12_000, 1, {}),
}


def subject_of(kind: str, path: int, args: argparse.Namespace) -> Subject:
    bars: Bars
    if kind == "doubtful_data":
        bars, fee, own = flawed(FLAWS[path % len(FLAWS)], 2000, path), 3.0, NULL_EFFORT
    else:
        simulate, length, fee, own = MARKETS[kind]
        rng = np.random.default_rng([list(MARKETS).index(kind), path])
        bars = to_bars(simulate(rng, max(round(length * args.scale), 1000)), rng, daily=True)
    settings = {**EFFORT, **own, "train.seed": path, **args.settings}
    ground = Ground.of([bars], {"fee_bps": fee, "slippage_bps": 0}, settings)
    return Subject(ground.data, ground.config, ground.doubts)


def needed(kind: str, subject: Subject) -> list[Variant]:
    every = variants_of(subject, has_edge=False)
    if kind in ("null", "columns"):
        return [one for one in every if one.kind in (REAL, SHUFFLED if kind == "null" else COLUMN)]
    deciding = [one for one in every if one[:2] in ((REAL, None), (COSTS, 0), (PLANTED, MODEST))]
    on_gpu = choose(subject.config.train.device).device.type == "cuda"
    more = Budget.of(subject, len(every), on_gpu, {"train.steps": subject.config.train.steps}).more_steps
    return [*deciding, Variant(STEPS, more)]


def findings_of(task: Task, args: argparse.Namespace) -> list[VariantResults]:
    """All the markets' variants that can train together do."""
    kind, paths = task
    subjects = [subject_of(kind, path, args) for path in paths]
    cases = [(one, variant, one.config) for one in subjects for variant in needed(kind, one)]

    def shape(case: tuple[Subject, Variant, object]) -> tuple[bool, int]:
        return case[1].kind == STEPS, len(case[0].features)

    batches = [list(alike) for _, alike in groupby(sorted(cases, key=shape), shape)]
    engine = Engine(choose(subjects[0].config.train.device))
    scores: dict[Subject, dict[Variant, VariantScore]] = {one: {} for one in subjects}
    for batch in batches:
        plans = [VariantPlan(*case[:2], plan_of(*case)) for case in batch]
        for (subject, variant, _), own in zip(batch, score(engine, plans), strict=True):
            scores[subject][variant] = own
    return [VariantResults(own) for own in scores.values()]


def report_causes(found: dict[str, list[VariantResults]]) -> bool:
    named = {
        kind: Counter(one.cause(one.real.doubted, one.real.edge) for one in found[kind]) for kind in CAUSES
    }
    print_table(
        ["market", *CAUSES], [[kind, *(own[cause] or "" for cause in CAUSES)] for kind, own in named.items()]
    )
    return all(own[kind] >= GOALS["right"] * own.total() for kind, own in named.items())


def report_nulls(found: dict[str, list[VariantResults]]) -> bool:
    p_values, traded = np.array([[one.p_value, bool(one.real.sharpe)] for one in found["null"]]).T
    levels = (SIGNIFICANT, 0.1, 0.25, 0.5)
    row = [len(p_values), int(traded.sum()), *(int((p_values <= level).sum()) for level in levels)]
    print_table(["null markets", "traded", *(f"p <= {level:g}" for level in levels)], [row])
    return bool(np.mean(p_values <= SIGNIFICANT) <= GOALS["false alarms"])


def report_columns(found: dict[str, list[VariantResults]]) -> bool:
    gains = [one.gains(COLUMN) for one in found["columns"]]
    t, gain = (
        {name: np.array([one[name][key] for one in gains], float) for name in gains[0]}
        for key in ("t", "gain")
    )
    rows = [
        [name, len(gains), (t[name] >= 2).sum(), f"{np.median(t[name]):.2f}", f"{np.median(gain[name]):.2f}"]
        for name in t
    ]
    print_table(["column", "runs", "t >= 2", "median t", "median gain"], rows)
    return bool(np.mean(t["signal"] >= 2) >= GOALS["useful"] and np.mean(t["noise"] >= 2) <= GOALS["useless"])


def time_command(data: str, settings: Sequence[str]) -> None:
    """A default run, then `explain` twice. The second finds every kernel compiled."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        lines = {
            "train": ["train", data, "--out", f"{folder}/run", *(f"--{one}" for one in settings)],
            "explain": ["explain", f"{folder}/run", "--out", f"{folder}/first"],
            "explain, again": ["explain", f"{folder}/run", "--out", f"{folder}/second"],
        }
        for name, line in lines.items():
            began = time.perf_counter()
            run([sys.executable, "-m", "agent", *line])
            print(f"{name}: {time.perf_counter() - began:.1f} s", flush=True)


# Each part's kinds of market, how many times `--paths` it takes of each, and its report.
PARTS = {
    "causes": (CAUSES, 1, report_causes),
    "nulls": (("null",), 5, report_nulls),
    "columns": (("columns",), 2, report_columns),
}


def main() -> None:
    parser = parser_of(__doc__, paths=20)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--first", type=int, default=0, help="the number of the first path")
    parser.add_argument("--time", metavar="FILE", help="time the whole command on these bars")
    args = parser.parse_args()
    if args.time:
        time_command(args.time, args.set)
    missed = []
    with workers(args) as pool:
        started = {}
        for kinds, times, _ in map(PARTS.get, args.parts):
            paths = range(args.first, args.first + times * args.paths)
            for kind in kinds:
                tasks = [(kind, paths[k : k + AT_ONCE]) for k in range(0, len(paths), AT_ONCE)]
                started[kind] = pool.start(findings_of, tasks)
        for part in args.parts:
            kinds, _, report = PARTS[part]
            missed += [part] * (not report({kind: list(started[kind]) for kind in kinds}))
    if missed:
        raise SystemExit(f"Missed: {', '.join(missed)}. The goals are {GOALS}.")


if __name__ == "__main__":
    main()
