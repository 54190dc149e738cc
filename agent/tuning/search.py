"""Which values each trial gets: a grid in order, or Optuna's random and TPE samplers through ask and tell.

Each draw is seeded by `train.seed` and its trial's number, and sees only the scores told before it.
So a resumed sweep asks for what an unbroken one would have.
"""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from agent.config import Config
from agent.config.table import checked
from agent.study.plan import member_seed
from agent.tuning.space import Choice, Parameter
from agent.tuning.sweep_file import SweepFile
from agent.tuning.trials import Finished, Trial


class Search:
    """Chooses the values of a sweep's trials. config: the settings of trial 0."""

    def __init__(self, sweep: SweepFile, config: Config) -> None:
        settings = config.flat()
        self._sweep, self.method = sweep, sweep.method
        self._seed = config.train.seed
        self._defaults = {key: settings[key] for key in sweep.parameters}

    @property
    def limit(self) -> int | None:
        """The most trials that there can be: the defaults, and then a grid's points."""
        if not self._sweep.parameters:
            return 1
        return 1 + math.prod(map(len, self._axes())) if self.method == "grid" else None

    def ask(self, numbers: range, finished: Sequence[Finished]) -> list[Trial]:
        """The trials of those numbers, given all that have finished before them."""
        first = [] if numbers.start else [Trial(0, self._defaults)]
        drawn = numbers[len(first) :]
        if self.method == "grid":
            values = list(itertools.islice(self._grid(), drawn.start - 1, drawn.stop - 1))
        else:
            values = self._sample(drawn, finished)
        return first + [Trial(number, checked(chosen)) for number, chosen in zip(drawn, values, strict=True)]

    def _axes(self) -> list[Sequence[Any]]:
        return [parameter.points() or () for parameter in self._sweep.parameters.values()]

    def _grid(self) -> Iterator[dict[str, Any]]:
        """Trial 0 has covered a point that equals the defaults, so that one waits until last."""
        repeated = []
        for values in itertools.product(*self._axes()):
            point = dict(zip(self._sweep.parameters, values, strict=True))
            if point == self._defaults:
                repeated.append(point)
            else:
                yield point
        yield from repeated

    def _sample(self, numbers: range, finished: Sequence[Finished]) -> list[dict[str, Any]]:
        parameters, bayes = self._sweep.parameters, self.method == "bayes"
        with _quiet_optuna() as optuna:
            space = {key: _distribution(optuna, parameter) for key, parameter in parameters.items()}
            study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
            for params, objective in _evidence(parameters, finished if bayes else []):
                study.enqueue_trial(params)
                study.tell(study.ask(space), objective)
            sampler = optuna.samplers.TPESampler if bayes else optuna.samplers.RandomSampler
            options = {"constant_liar": True} if bayes else {}  # trials asked for together keep apart
            drawn = []
            for number in numbers:
                study.sampler = sampler(seed=member_seed(self._seed, -1, number) % 2**32, **options)
                drawn.append(study.ask(space).params)
        return [{key: _from_optuna(p, params[key]) for key, p in parameters.items()} for params in drawn]


@contextmanager
def _quiet_optuna() -> Iterator[Any]:
    import optuna

    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield optuna  # Optuna 4 calls constant_liar experimental
    finally:
        optuna.logging.set_verbosity(before)


def _distribution(optuna: Any, parameter: Parameter) -> Any:
    if isinstance(parameter, Choice):
        return optuna.distributions.CategoricalDistribution(range(len(parameter.values)))
    if parameter.integers:
        return optuna.distributions.IntDistribution(int(parameter.low), int(parameter.high))
    return optuna.distributions.FloatDistribution(parameter.low, parameter.high, log=parameter.log)


def _from_optuna(parameter: Parameter, drawn: Any) -> Any:
    return parameter.values[drawn] if isinstance(parameter, Choice) else parameter.value(drawn)


def _to_optuna(parameter: Parameter, value: Any) -> Any:
    """The draw that gives `value`, or None if there is none."""
    if isinstance(parameter, Choice):
        return parameter.values.index(value) if value in parameter.values else None
    nearest = min(max(value, parameter.low), parameter.high)  # rounding may step just past a bound
    drawn = round(nearest) if parameter.integers else nearest
    return drawn if math.isclose(parameter.value(drawn), value, rel_tol=1e-9) else None


def _evidence(
    parameters: Mapping[str, Parameter], finished: Sequence[Finished]
) -> Iterator[tuple[dict[str, Any], float]]:
    """What TPE learns from. It ignores failures and would go back to them, so they count as the worst."""
    for trial, score in finished:
        params = {key: _to_optuna(parameter, trial.values[key]) for key, parameter in parameters.items()}
        if None not in params.values():  # the defaults may lie outside the ranges
            yield params, -math.inf if score.objective is None else score.objective
