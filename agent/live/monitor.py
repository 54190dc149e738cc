"""Sets a model's bars since its training against its run's test, for `backtest` and `retrain`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agent.errors import RunError
from agent.evaluation.assessment import Assessment
from agent.evaluation.monitoring import FEWEST_TESTED, Tracked, live_performance
from agent.evaluation.series import BarSeries
from agent.io.folder import SUMMARY, SUMMARY_FORMAT
from agent.io.outputs import plain
from agent.io.storage import read_json
from agent.report.sentences.monitoring import live_sentence
from agent.study.result import Result
from agent.study.stored_series import load_series

CHART_POINTS = 100


def since_training(run: Result, live: BarSeries, symbols: Sequence[str], who: str) -> dict[str, Any]:
    """A summary's `live` or `previous`. live: of these `symbols`. who: the sentence's subject."""
    test, tested = load_series(run), set(run.summary.get("instruments", ()))
    ruined = bool(np.isclose(np.expm1(test.growth), -1).any())
    facts: dict[str, Any] = {
        "bars": len(live.time),
        "total_return": np.expm1(live.growth.sum().clip(max=700)),
        **dict.fromkeys(("expected_low", "expected_high", "outcome", "drawdown", "correlation")),
        **dict.fromkeys(("edge_gone", "bars_to_tell", "curves")),
    }
    if len(test.time) >= FEWEST_TESTED and len(live.time) and not ruined:
        found = live_performance(test, live, run.verdict == "edge")
        figures = {name: getattr(found, name) for name in ("total_return", "drawdown", "correlation")}
        shown = np.unique(np.linspace(0, len(found.points) - 1, CHART_POINTS).round().astype(int))
        curves = {name: np.array(one)[:, shown].round(6) for name, one in figures.items() if one}
        facts |= _latest(found.total_return, "total_return") | {
            "drawdown": _latest(found.drawdown, "value"),
            "correlation": found.correlation and _latest(found.correlation, "value"),
            "edge_gone": found.edge_gone,
            "bars_to_tell": found.bars_to_tell,
            "curves": {"bars": found.points[shown], **curves},
        }
    facts = plain(facts)
    changed = sorted(tested ^ set(symbols)) if len(tested) > 1 else []
    return facts | {"sentence": live_sentence(facts, who, ruined, changed)}


def backtest_since_training(run: Path, assessment: Assessment, warn: Callable[[str], None]) -> dict[str, Any]:
    """It is empty where no bar is judged, or the model was copied without its run's results."""
    if not (assessment.judged and os.path.isfile(run / SUMMARY)):
        return {}
    try:
        tested = Result(read_json(run / SUMMARY, SUMMARY_FORMAT, beside=True), run)
        return since_training(tested, assessment.series, assessment.dataset.symbols, "the model")
    except RunError as error:
        warn(f"These bars are not set against the run's test. {error}")
        return {}


def _latest(figure: Tracked, name: str) -> dict[str, Any]:
    ends = {"expected_low": figure.low[-1], "expected_high": figure.high[-1]}
    return {name: figure.actual[-1], **ends, "outcome": figure.outcome}
