"""The loop of a sweep: ask for a round of trials, group them, have a runner score them, and record it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agent.config import Config
from agent.dataset.universe import Universe
from agent.tuning.journal import Journal
from agent.tuning.search import Search
from agent.tuning.trials import Group, Score, Trial

GPU_MEMBERS = 1024  # enough to hide a population's start-up; it splits itself to fit the card
CPU_MEMBERS, CPU_TRIALS = 32, 8
ROUND = 4096  # trials asked for at once, where no trial depends on another
BAYES_ROUNDS = 8  # at the least, since each round learns only from those before it


class Runner(Protocol):
    """Where trials train. Until `test`, it holds only the bars that trials may see."""

    on_gpu: bool
    workers: int

    def score(self, groups: Sequence[Group]) -> Iterator[tuple[Group, list[Score]]]:
        """Each group once, with its trials' scores, in the order that they finish."""

    def test(self, bars: Universe, trial: Trial) -> dict[str, Any]:
        """`sealed_test` of that trial, on all the bars."""


@dataclass(frozen=True)
class Plan:
    """How many trials there are in all, in a round, and in a group."""

    trials: int
    round: int
    group: int

    @classmethod
    def of(cls, trials: int, method: str, config: Config, runner: Runner, group: int | None) -> "Plan":
        """`group` is the user's choice of size, if any."""
        members = config.train.folds * config.train.seeds
        suited = GPU_MEMBERS // members if runner.on_gpu else min(CPU_MEMBERS // members, CPU_TRIALS)
        size = group or max(suited, 1)
        at_once = max(ROUND, size)
        if method == "bayes":
            at_once = size * runner.workers
            if group is None:
                at_once = min(at_once, -(-trials // BAYES_ROUNDS))
        # Only a GPU's scores are the same to the bit in any group, so only there does the cluster decide it.
        if group is None and runner.on_gpu:
            size = min(size, -(-min(at_once, trials) // runner.workers))
        return cls(trials, at_once, size)


def split(trials: Sequence[Trial], size: int) -> list[Group]:
    """Groups of at most `size` trials, which agree on all but their ISV values and their seed."""
    alike: dict[tuple[Any, ...], Group] = {}
    for trial in trials:
        shape = (v for key, v in trial.values.items() if not key.startswith("isv.") and key != "train.seed")
        alike.setdefault(tuple(shape), []).append(trial)
    return [same[start : start + size] for same in alike.values() for start in range(0, len(same), size)]


def drive(plan: Plan, search: Search, journal: Journal, runner: Runner) -> Iterator[Group]:
    """Run every trial that the journal has no score for. Yields each group once it is recorded."""
    while journal.pending(plan.trials) or journal.asked < plan.trials:
        if not journal.pending(plan.trials):
            numbers = range(journal.asked, min(journal.asked + plan.round, plan.trials))
            journal.add_round(split(search.ask(numbers, journal.finished), plan.group))
        for group, scores in runner.score(journal.pending(plan.trials)):
            journal.add_scores(group, scores)
            yield group
