"""A sweep's trials and their scores, as its journal keeps them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from agent.config.table import checked
from agent.errors import SettingsError
from agent.io import formats
from agent.io.folder import RUN_FILES, refuse_overwrite
from agent.io.journal import JOURNAL, Journal
from agent.io.storage import DamagedFileError

FIGURES = (
    *("sharpe_per_bar", "total_return", "max_drawdown", "turnover", "time_in_market"),
    *("skewness", "kurtosis", "test_bars", "dropped_members"),
)


@dataclass(frozen=True)
class Trial:
    """values: the swept settings, by `section.key`. Trial 0 has the values that the sweep started from."""

    number: int
    values: dict[str, Any]


@dataclass(frozen=True)
class TrialScore:
    """A trial's objective and `FIGURES`, or the reason that it has none."""

    objective: float | None = None
    figures: dict[str, float] = field(default_factory=dict)
    error: str | None = None


Group = list[Trial]  # trials that train together, as the members of one population
Finished = tuple[Trial, TrialScore]


class TrialLog:
    """The trials that were asked for, and their scores. Open it while holding the sweep's folder.

    start: the `search` and the record of the data and settings. Resuming with another search is refused.
    """

    def __init__(self, out: Path, start: Mapping[str, Any]) -> None:
        self.journal, self._start = Journal(out / JOURNAL), start
        self._groups: list[Group] = []
        self._scores: dict[int, TrialScore] = {}
        if "sweep" in self.journal:
            self.journal.read("sweep", lambda stored: _check_unchanged(stored["search"], start["search"]))
        else:
            refuse_overwrite(out, (*RUN_FILES, "best.yaml"))
        for name in self.journal.names("asked-"):
            self._groups += self.journal.read(name, _groups_in)
        for name in self.journal.names("scores-"):
            self._scores |= self.journal.read(
                name, lambda s: {int(number): TrialScore(**score) for number, score in s["scores"].items()}
            )
        if sorted(trial.number for group in self._groups for trial in group) != list(range(self.asked)):
            raise DamagedFileError(f"{self.journal.folder} is damaged: an asked-*.json file is missing.")

    @property
    def asked(self) -> int:
        return sum(map(len, self._groups))

    def pending(self, trials: int) -> list[Group]:
        """Of the first `trials`, those that were asked for and have no score yet, in their groups."""
        left = ([t for t in g if t.number < trials and t.number not in self._scores] for g in self._groups)
        return [group for group in left if group]

    @property
    def finished(self) -> list[Finished]:
        """By trial number, whatever order they ended in."""
        trials = sorted((trial for group in self._groups for trial in group), key=lambda trial: trial.number)
        return [(trial, self._scores[trial.number]) for trial in trials if trial.number in self._scores]

    def add_round(self, groups: list[Group]) -> None:
        if not self._groups:  # not sooner, so that a sweep that could not start leaves the folder free
            self.journal.write("sweep", self._start)
        self.journal.write(f"asked-{self.asked:06d}", {"groups": [list(map(asdict, one)) for one in groups]})
        self._groups += groups

    def add_scores(self, group: Group, scores: list[TrialScore]) -> None:
        by_number = {trial.number: score for trial, score in zip(group, scores, strict=True)}
        content = {"scores": {number: asdict(score) for number, score in by_number.items()}}
        self.journal.write(f"scores-{group[0].number:06d}", content)
        self._scores |= by_number


def best(finished: Sequence[Finished]) -> Finished | None:
    """The highest objective. A tie goes to the earliest trial, and so to the defaults."""
    scored = [(trial, score) for trial, score in finished if score.objective is not None]
    return max(scored, key=lambda pair: (pair[1].objective, -pair[0].number), default=None)


def table(finished: Sequence[Finished]) -> pd.DataFrame:
    """What trials.csv holds: a row for each trial."""
    return pd.DataFrame(
        {
            "trial": trial.number,
            "state": "failed" if score.objective is None else "complete",
            "objective": float("nan") if score.objective is None else score.objective,
            **{key: _cell(value) for key, value in trial.values.items()},
            **{name: score.figures.get(name, float("nan")) for name in FIGURES},
            "error": score.error,
        }
        for trial, score in finished
    )


def _groups_in(entry: Mapping[str, Any]) -> list[Group]:
    return [[Trial(one["number"], checked(one["values"])) for one in group] for group in entry["groups"]]


def _cell(value: Any) -> Any:
    """A number as it is, and any other setting as it would be typed."""
    return value if type(value) in (int, float) else formats.setting(value) or "none"


def _check_unchanged(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    changes = [
        f"{key} was {before.get(key, 'absent')} and is now {after.get(key, 'absent')}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]
    if changes or list(before) != list(after):
        raise SettingsError(
            f"Cannot resume with a changed sweep file: {'; '.join(changes) or 'the order has changed'}. "
            "Run it as before, or start a new sweep with another --out."
        )
