"""A trial, its score, and the table of all of them. Plain data, so that it crosses processes and files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

FIGURES = (
    *("sharpe_per_bar", "total_return", "max_drawdown", "turnover", "time_in_market"),
    *("skewness", "kurtosis", "test_bars", "dropped_members"),
)


@dataclass(frozen=True)
class Score:
    """What came of a trial: an objective and `FIGURES`, or the reason that it has none."""

    objective: float | None = None
    figures: dict[str, float] = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True)
class Trial:
    """values: the swept settings, by `section.key`. Trial 0 has the values that the sweep started from."""

    number: int
    values: dict[str, Any]


Group = list[Trial]  # trials that differ only in ISV values and seeds, and so train together
Finished = tuple[Trial, Score]


def best(finished: Sequence[Finished]) -> Finished | None:
    """The highest objective. A tie goes to the earliest trial, and so to the defaults."""
    scored = [(trial, score) for trial, score in finished if score.objective is not None]
    return max(scored, key=lambda pair: (pair[1].objective, -pair[0].number), default=None)


def table(finished: Sequence[Finished]) -> pd.DataFrame:
    """trials.csv: a row a trial."""
    return pd.DataFrame(
        {
            "trial": trial.number,
            "state": "failed" if score.objective is None else "complete",
            "objective": float("nan") if score.objective is None else score.objective,
            **trial.values,
            **{name: score.figures.get(name, float("nan")) for name in FIGURES},
            "error": score.error,
        }
        for trial, score in finished
    )
