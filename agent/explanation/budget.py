"""How much each study trains, and how many train together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent.config import Config
from agent.config.sections import MAX_STEPS
from agent.explanation.subject import Subject
from agent.explanation.variants import PLANTED, STEPS, Variant

# Steps of all members together, which two cores take about two minutes and one minute for.
CPU_STEPS, CPU_MORE_STEPS = 24_000_000, 6_000_000
CPU_TRADED_BARS = 6_000_000  # of all seeds together, which take about two minutes
ENOUGH_STEPS, FEWEST_STEPS = 300_000, 100_000  # below the first, fewer folds lose less than fewer steps
MORE, LEAST_MORE = 4, 1.5  # times the run's steps: what is tried, and the least that is worth trying
AMPLE_TICKS = {True: 1500, False: 500}  # "more steps" are never fewer, on a GPU or not
PLANTED_TICKS, HOPELESS_YEARS = 150, 3  # in fewer years, no training finds a Sharpe ratio of 1
GPU_MEMBERS, CPU_MEMBERS = 256, 16  # in a batch
BATCH_BYTES = 2**31  # of its datasets. On a GPU, the next batch's are made meanwhile
_BAR, _CELL = 400, 250  # bytes for each bar, and for each instrument at each time
_STEPS_A_SECOND, _BARS_A_SECOND = {True: 300e6, False: 170e3}, {True: 500e3, False: 80e3}  # on a GPU or not


@dataclass(frozen=True)
class Budget:
    """Every study has these steps, seeds and folds, but for the one with `more_steps`, if there is one.

    planted_steps: more than `steps` where a signal would be missed for want of training, and not of bars.
    batch: how many studies train together.
    """

    steps: int
    seeds: int
    folds: int
    more_steps: int | None
    planted_steps: int
    batch: int

    @classmethod
    def of(cls, subject: Subject, studies: int, on_gpu: bool, given: Mapping[str, Any]) -> "Budget":
        """The run's own effort, or on a CPU what fits a few minutes. What was `given` stays as it is."""
        asked = subject.config.updated(given)
        steps, seeds, folds = asked.steps, asked.train.seeds, asked.train.folds
        if not asked.trains_agent:  # there are no steps to save, and no gain from fitting studies together
            return cls(
                steps, seeds, folds, None, steps, min(max(BATCH_BYTES // dataset_bytes(subject), 1), 4)
            )
        longest = max(steps, subject.config.steps)
        ample = _round(AMPLE_TICKS[on_gpu] * subject.config.model.steps_per_tick)
        more = min(max(MORE * longest, ample), MAX_STEPS)
        per_tick = subject.config.model.steps_per_tick
        planted = _round(PLANTED_TICKS * per_tick) if subject.years > HOPELESS_YEARS else 0
        if not on_gpu:
            each = CPU_STEPS // studies
            if "train.seeds" not in given:
                traded = studies * int(subject.judged_rows.sum())
                seeds = _within(min(each // (steps * folds), CPU_TRADED_BARS // traded), 1, seeds)
            if "train.folds" not in given:
                folds = _within(each // (min(steps, ENOUGH_STEPS) * seeds), 1, folds)
            if "train.steps" not in given:
                steps = _within(_round(each // (seeds * folds)), FEWEST_STEPS, steps)
                more = min(more, _round(CPU_MORE_STEPS // (seeds * folds)))
            planted = min(planted, _round(2 * each // (seeds * folds)))
        room = min(
            (GPU_MEMBERS if on_gpu else CPU_MEMBERS) // (seeds * folds), BATCH_BYTES // dataset_bytes(subject)
        )
        batch = -(-studies // -(-studies // max(room, 1)))  # nearly equal batches
        return cls(
            steps, seeds, folds, more if more >= LEAST_MORE * longest else None, max(steps, planted), batch
        )

    def steps_of(self, variant: Variant) -> int:
        return {STEPS: variant.value, PLANTED: self.planted_steps}.get(variant.kind, self.steps)

    def applied(self, config: Config, variant: Variant) -> Config:
        return config.updated(
            {"train.steps": self.steps_of(variant), "train.seeds": self.seeds, "train.folds": self.folds}
        )

    def seconds(self, subject: Subject, steps: int, on_gpu: bool) -> float:
        """A guess at what one study of so many steps takes."""
        training = steps * self.seeds * self.folds / _STEPS_A_SECOND[on_gpu]
        return training * subject.config.trains_agent + subject.data.universe.bars / _BARS_A_SECOND[on_gpu]


def dataset_bytes(subject: Subject) -> int:
    universe = subject.data.universe
    cells = len(universe) * len(universe.instruments)
    return universe.bars * (_BAR + 4 * len(subject.features)) + cells * _CELL


def _within(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)


def _round(steps: int) -> int:
    """Down to two figures."""
    unit = 10 ** max(len(str(steps)) - 2, 0)
    return steps // unit * unit
