"""Does counting tries keep luck out and an edge in, what does it cost, and is a lost edge called gone?

    python -m benchmarks.tries
    python -m benchmarks.tries --parts speed --data spy_1d.csv.gz

The first three parts use generated positions on generated markets, through the product's own statistics.
`speed` trains one small run, and counts and compares copies of it that differ in their seed.
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import agent
from agent.dataset.bars import Floats
from agent.evaluation.findings import P_NEEDED, T_NEEDED
from agent.evaluation.monitoring import has_edge_gone
from agent.evaluation.statistics import newey_west_t
from agent.evaluation.timing import timing
from agent.evaluation.tries import adjusted_p_values, period_edges
from agent.study.record import Record
from agent.study.source import load_source
from agent.study.tries import list_tries, listed_tries
from benchmarks.arena import print_table

BARS, FAMILY, COST = 2500, 30, 0.005  # the cost of an order is in volatilities
LOOKS = (0.25, 0.5, 1, 1.5, 2, 3, 4)  # bars since the training, over those tested


def smooth(random: np.random.Generator, shape: tuple[int, ...], memory: float) -> Floats:
    keep = 1 - 1 / memory
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.standard_normal(shape), axis=0)


def null_market(random: np.random.Generator, bars: int, drift: float) -> Floats:
    """Fat tails and spells of volatility, with a standard deviation of about 1."""
    return drift + np.exp(0.4 * smooth(random, (bars,), 50) - 0.16) * random.standard_t(6, bars) / 1.22


def null_positions(random: np.random.Generator, tries: int, long: float) -> Floats:
    """Half of them are variations on three ideas, and the rest have nothing in common."""
    own, ideas = (smooth(random, (BARS, count), random.uniform(3, 60)) for count in (tries, 3))
    alike = np.where(np.arange(tries) < tries // 2, random.uniform(0.8, 0.999, tries), 0)
    signal = alike * ideas[:, np.arange(tries) % 3] + np.sqrt(1 - alike**2) * own
    return random.permutation((long + signal / 1.5).clip(-1, 1), axis=1)


def results(positions: Floats, market: Floats, cost: float = COST) -> Floats:
    """[net returns and timing, bars, tries]"""
    net = positions * market[:, None] - cost * np.abs(np.diff(positions, axis=0, prepend=0))
    return np.array([net, timing(positions, market[:, None] + 0 * net, np.ones(net.shape, bool))])


def passes_alone(series: Floats) -> Floats:
    return np.array([[newey_west_t(column) for column in one.T] for one in series]).min(0) >= T_NEEDED


def passes_among(series: Floats) -> Floats:
    sums = np.add.reduceat(series, period_edges(BARS)[:-1], axis=1)
    return np.maximum(*(adjusted_p_values(one, BARS) for one in sums)) <= P_NEEDED


def nulls(args: argparse.Namespace) -> bool:
    rows = []
    for name, drift, long in (("no drift", 0.0, 0.0), ("rising, mostly long", 0.05, 0.5)):
        found = []
        for family in range(args.families):
            random = np.random.default_rng([family, bool(drift)])
            series = results(null_positions(random, FAMILY, long), null_market(random, BARS, drift))
            alone = np.flatnonzero(passes_alone(series))
            own = any(not k or passes_among(series[..., : k + 1])[k] for k in alone)
            found.append([len(alone) > 0, own, len(alone) > 0 and passes_among(series)[alone].any()])
        rows.append([name, args.families, *np.sum(found, 0)])
    print_table(["market", "families", "uncounted", "own verdicts", "compare"], rows)
    return all(row[-1] <= 0.07 * args.families for row in rows)


def power(args: argparse.Namespace) -> bool:
    """The planted strength gives the net returns a t of 5. A slow signal's timing has less."""
    rows, count = [], args.families // 2
    for memory in (3, 30):
        found = []
        for family in range(count):
            random = np.random.default_rng([family, memory])
            planted = (smooth(random, (BARS,), memory) / 1.5).clip(-1, 1)
            noise, paid = null_market(random, BARS, 0), COST * np.abs(np.diff(planted)).mean()
            strength = (5 * np.std(planted * noise) / np.sqrt(BARS) + paid) / np.mean(planted**2)
            series = results(np.c_[planted, null_positions(random, 100, 0)], noise + strength * planted)
            kept = passes_alone(series[..., :1])[0] and passes_among(series)[0]
            found.append([*map(newey_west_t, series[..., 0]), kept])
        net, timed, share = np.mean(found, 0)
        rows.append([memory, count, f"{net:.1f}", f"{timed:.1f}", round(share * count)])
    print_table(["signal's memory", "families", "mean t, net", "mean t, timing", "kept"], rows)
    return sum(row[-1] for row in rows) >= 0.9 * len(rows) * count


def gone(args: argparse.Namespace) -> bool:
    """Only tests that showed the edge count, so their means are flattered, as a user's would be."""
    rows, alarms, count = [], [], args.families // 2
    for t in (3, 5, 8):
        mean, calls = t / np.sqrt(BARS), []
        for seed in range(4 * count):
            returns = null_market(np.random.default_rng([seed, t]), 5 * BARS, mean)
            test, later = returns[:BARS], returns[BARS:]
            if len(calls) < count and newey_west_t(test) >= T_NEEDED:
                lives = [one[: int(look * BARS)] for one in (later, later - mean) for look in LOOKS]
                calls.append([has_edge_gone(test, live)[0] for live in lives])
        going, stopped = np.reshape(calls, (-1, 2, len(LOOKS))).swapaxes(0, 1)
        alarms.append(going.any(1).mean())
        rows.append([t, len(calls), f"{alarms[-1]:.0%}", *(f"{share:.0%}" for share in stopped.mean(0))])
    print_table(
        ["t", "runs", "goes on, at any look", *(f"stopped, {look * BARS:,.0f}" for look in LOOKS)], rows
    )
    return max(alarms) <= 0.1


def speed(args: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"model.kind": "ridge", "market.fee_bps": 0.01, "market.slippage_bps": 0}
        run = agent.train(args.data, Path(folder, "run"), settings=settings, quiet=True)
        record = Record.read(Path(run, "run.json"))
        unread = shutil.ignore_patterns("check*", "model*", "*.html", "*.jsonl")
        copies = [Path(shutil.copytree(run, f"{folder}/{k}", ignore=unread)) for k in range(200)]
        for seed, copy in enumerate(copies, 1):
            replace(record, config=record.config.updated({"train.seed": seed})).save(copy)
        dataset = record.prepare(load_source(args.data, record.config).universe)[0].dataset
        bars, began = run.summary["test"]["bars"], time.process_time()
        list_tries(Path(run), record, dataset, range(len(dataset.time))[-bars:])
        others = listed_tries(Path(run))
        _ = [adjusted_p_values(one.astype(float), bars) for one in (others.excess, others.timing)]
        counted = time.process_time()
        agent.compare(copies, out=Path(folder, "comparison"))
        seconds = counted - began, time.process_time() - counted
    print_table(
        ["tested bars", "tries", "counting, CPU s", "compare, CPU s"],
        [[bars, len(others.names), *(f"{one:.1f}" for one in seconds)]],
    )
    return seconds[0] < 2 and seconds[1] < 20


PARTS = {part.__name__: part for part in (nulls, power, gone, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--families", type=int, default=200)
    parser.add_argument("--data", help="the bars for `speed`; by default the built-in market")
    args = parser.parse_args()
    if missed := [part for part in args.parts if not PARTS[part](args)]:
        raise SystemExit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
