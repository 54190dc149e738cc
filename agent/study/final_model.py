"""The model that a study leaves."""

from collections.abc import Sequence

from agent.dataset.bars import Bars
from agent.dataset.execution import SETTLING
from agent.dataset.universe import Universe
from agent.study.model import StoredModel
from agent.study.outcome import Outcome
from agent.study.profile import Profile
from agent.study.study_data import StudyData


def final_model(outcome: Outcome, succeeds: str = "", too_short: Sequence[Bars] = ()) -> StoredModel | None:
    """The last fold's, with its state at the last bar but no verdict yet. None if all its members diverged.

    too_short: instruments left out of training. The state has them, as it would over the whole file.
    """
    last = outcome.folds[-1]
    if last.model is None:
        return None
    data, execution = outcome.plan.data, outcome.plan.data.execution
    model = StoredModel(
        model=last.model,
        feature_set=data.feature_set,
        fills=execution.fills,
        terms=execution.terms,
        bar_seconds=execution.bar_seconds,
        first_time=int(data.dataset.time[0]),
        last_time=int(data.dataset.time[-1]),
        utc=bool(data.dataset.utc),
        config=outcome.plan.config,
        profile=Profile.of(
            data.dataset, execution.bar_ns, data.features.volatility[data.dataset.age >= SETTLING]
        ),
        scale=last.scale,
        succeeds=succeeds,
    )
    if early := [bars[bars.time <= model.last_time] for bars in too_short if bars.time[0] <= model.last_time]:
        instruments = sorted((*data.universe.instruments, *early), key=lambda bars: bars.symbol)
        data = StudyData.of(Universe(tuple(instruments)), execution, data.feature_set)
    return model.with_state(data.final_state(model.strategy), data.dataset)
