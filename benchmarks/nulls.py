"""How often does the verdict say `edge` on markets that have none?

Every market's folds and seeds are members of one population. The null markets trade at zero cost, where
the agent trades most and a false alarm is likeliest. Planted trends, at their own costs, are the control.

    python benchmarks/nulls.py
"""

import argparse
import time
from dataclasses import dataclass

import pandas as pd
from agent.account.ensemble import Ensemble
from agent.account.replay import run_accounts
from arena import end_to_end, moved, train

from agent.backend import Backend, choose
from agent.config import Config, resolve
from agent.core.members import Member
from agent.data.bars import Bars
from agent.data.features import Market, prepare
from agent.data.synthetic import NULL_KINDS, null_market, planted
from agent.evaluation.assessment import assess_accounts
from agent.evaluation.verdict import T_NEEDED, TRADES_NEEDED
from agent.study.plan import plan_members

CONTROL = "planted trend"
MOST_FALSE_ALARMS = 0.05


@dataclass(frozen=True)
class Case:
    """One market, and the members that `train` would test on it."""

    kind: str
    bars: Bars
    market: Market
    members: list[Member]


def make_case(kind: str, seed: int, length: int, config: Config) -> Case:
    if kind == CONTROL:
        trend = planted("trend", length, seed)
        bars, costs = trend.bars, trend.settings
    else:
        bars, costs = null_market(kind, length, seed), {"fee_bps": 0, "slippage_bps": 0}
    own = config.updated({"train.seed": seed} | {f"market.{name}": cost for name, cost in costs.items()})
    return Case(kind, bars, prepare(bars), [m for m in plan_members(own, length) if m.windows[0].test])


def train_and_test(cases: list[Case], config: Config, backend: Backend) -> list[Ensemble]:
    """The markets are laid end to end. No window crosses from one into the next."""
    market, offsets = end_to_end([case.market for case in cases])
    members = [moved(m, offset) for case, offset in zip(cases, offsets, strict=True) for m in case.members]
    trained = train(market, members, config.train.steps, backend)
    tracks = run_accounts(market, trained.policies, [member.windows[0].test for member in members], backend)
    windows, each = (
        [m.windows[0].test for m in cases[0].members[:: config.train.seeds]],
        len(cases[0].members),
    )
    starts = range(0, len(members), each)
    return [Ensemble.of(windows, tracks[k : k + each], trained.dropped[k : k + each]) for k in starts]


def outcome(case: Case, ensemble: Ensemble) -> dict[str, object]:
    summary = assess_accounts(case.bars, case.market, ensemble, case.members[0].isv).summary
    evidence = summary["evidence"]
    return {
        "kind": case.kind,
        "trades": evidence["median_seed_trades"] >= TRADES_NEEDED,
        "profitable": evidence["t_net"] >= T_NEEDED,
        "edge": summary["verdict"] == "edge",
    }


def print_table(groups: dict[str, pd.DataFrame]) -> None:
    print(f"| market | runs | closed {TRADES_NEEDED} trades | t of net returns >= {T_NEEDED:g} | `edge` |")
    print("|---|--:|--:|--:|--:|")
    for name, runs in groups.items():
        shares = " | ".join(f"{runs[column].mean():.1%}" for column in ("trades", "profitable", "edge"))
        print(f"| {name} | {len(runs)} | {shares} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"markets": 240, "controls": 12, "bars": 20_000, "steps": 400_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    for name, default in {"folds": 4, "seeds": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"of each market; default {default}")
    parser.add_argument("--device", default="auto")
    args, began = parser.parse_args(), time.perf_counter()
    config = resolve(None, {f"train.{name}": getattr(args, name) for name in ("steps", "folds", "seeds")})
    backend = choose(args.device)

    kinds = [NULL_KINDS[k % len(NULL_KINDS)] for k in range(args.markets)] + [CONTROL] * args.controls
    cases = [make_case(kind, seed, args.bars, config) for seed, kind in enumerate(kinds)]
    runs = pd.DataFrame(map(outcome, cases, train_and_test(cases, config, backend)))
    nulls, controls = runs[runs["kind"] != CONTROL], runs[runs["kind"] == CONTROL]
    print_table(
        dict(list(nulls.groupby("kind", sort=False))) | {"all null markets": nulls, CONTROL: controls}
    )
    print(
        f"\n{args.bars:,} bars and {args.folds} x {args.seeds} members a market, {args.steps:,} steps a "
        f"member; {time.perf_counter() - began:.0f} s on {backend.device} ({backend.name})."
    )
    if (
        nulls["trades"].mean() <= 0.5
        or nulls["edge"].mean() > MOST_FALSE_ALARMS
        or controls["edge"].mean() <= 0.5
    ):
        raise SystemExit(
            "Failed: most null runs must trade, at most 5% get `edge`, and most controls get it."
        )


if __name__ == "__main__":
    main()
