"""Ranks results on the bars that they share, allowing for how many they are."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agent.comparison.shared_bars import SharedBars
from agent.dataset.bars import Floats, Ints
from agent.evaluation.findings import P_NEEDED
from agent.evaluation.paired import holm, sharpe_difference
from agent.evaluation.series import period_sums
from agent.evaluation.statistics import bars_per_year, drawdown, sharpe_per_bar
from agent.evaluation.tries import adjusted_p_values, could_be_best, overfitting_probability, period_edges
from agent.ledger.curve import MOST_GROWTH
from agent.study.result import Result
from agent.study.stored_series import load_series


def rank(results: Mapping[str, Result], shared: SharedBars) -> dict[str, Any]:
    """The figures of a comparison's summary. A result with no Sharpe ratio is a try, but has no rank."""
    runs, bars = [_figures(name, result, shared) for name, result in results.items()], len(shared.time) - 1
    edges = period_edges(bars)
    sums = np.transpose(
        [_verdict_series(result, shared.time[edges]) for result in results.values()], (1, 2, 0)
    )
    for run, net, timing in zip(runs, *(adjusted_p_values(one, bars) for one in sums), strict=True):
        edge = run["verdict"] == "edge" and max(net, timing) <= P_NEEDED
        run |= {"p_value": net, "timing_p_value": timing, "edge": edge, "rank": None, "could_be_best": False}

    ranked = sorted((run for run in runs if run["sharpe"] is not None), key=lambda run: -run["sharpe"])
    summary = dict.fromkeys(("best", "p_value_of_best", "overfitting_probability"))
    if ranked:
        excess = (shared.excess[run["name"]] for run in ranked)
        scaled = np.column_stack([np.add.reduceat(one / (one.std() or 1.0), edges[:-1]) for one in excess])
        for place, (run, tied) in enumerate(zip(ranked, could_be_best(scaled, bars), strict=True), 1):
            run |= {"rank": place, "could_be_best": tied}
        summary |= {"best": ranked[0]["name"], "p_value_of_best": ranked[0]["p_value"]}
        summary["overfitting_probability"] = overfitting_probability(scaled) if len(ranked) > 1 else None
    return summary | {"runs": runs, "differences": _differences(runs, shared)}


def _verdict_series(result: Result, edges: Ints) -> list[Floats]:
    series = load_series(result)
    return [period_sums(series, values, edges) for values in (series.excess, series.timing)]


def _figures(name: str, result: Result, shared: SharedBars) -> dict[str, Any]:
    """Its figures on the shared bars. Past `MOST_GROWTH`, equity no longer gives the returns."""
    equity, yearly = shared.equity[name], bars_per_year(shared.time)
    ruined, outgrown = not equity[-1], result.equity["equity"].max() >= MOST_GROWTH
    return {
        "name": name,
        "verdict": result.verdict,
        "ruined": ruined,
        "total_return": None if outgrown and not ruined else equity[-1] - 1,
        "sharpe": None if ruined or outgrown else sharpe_per_bar(shared.excess[name]) * math.sqrt(yearly),
        "max_drawdown": drawdown(equity).max() if equity[0] else 1.0,
    }


def _differences(runs: Sequence[Mapping[str, Any]], shared: SharedBars) -> list[dict[str, Any]]:
    """A row for each later run that, like the first, has a Sharpe ratio."""
    first, scale = runs[0], math.sqrt(bars_per_year(shared.time))
    names = [run["name"] for run in runs[1:] if None not in (run["sharpe"], first["sharpe"])]
    tests = [sharpe_difference(shared.excess[name], shared.excess[first["name"]]) for name in names]
    return [
        {
            "run": name,
            "against": first["name"],
            "sharpe": test.value * scale,
            "sharpe_low": test.low * scale,
            "sharpe_high": test.high * scale,
            "t": test.t,
            "p_value": p_value,
        }
        for name, test, p_value in zip(names, tests, holm([test.p_value for test in tests]), strict=True)
    ]
