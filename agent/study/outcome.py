"""What came of a plan, and its assessment."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.account.period import Period
from agent.account.team import Team
from agent.backend import Backend
from agent.core.members import Trained
from agent.dataset.doubts import Doubt
from agent.evaluation.assessment import Assessment, assess
from agent.evaluation.baselines import rival_briefs
from agent.evaluation.breakdown import Training
from agent.evaluation.rivals.lesson import Lesson
from agent.study.plan import Plan


@dataclass(frozen=True)
class Effort:
    """backend and steps_per_s are those of the process that finished training."""

    step: int
    backend: str
    steps_per_s: float
    resumed_from_step: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """periods: the tested folds'. team: the last fold's, if the plan has one and any of it is left."""

    plan: Plan
    trained: Trained
    periods: list[Period]
    team: Team | None
    effort: Effort

    def assess(self, backend: Backend, doubts: Sequence[Doubt] = (), verdict_from: int = 0) -> Assessment:
        """The walk-forward results, beside the baselines."""
        plan, trained, folds = self.plan, self.trained, range(len(self.plan.folds))
        weights = [plan.weights(fold, trained) for fold in folds]
        training = Training(
            plan.members, trained, plan.folds, weights, [plan.scores(k, trained) for k in folds]
        )
        rivals = rival_briefs([self.lesson(fold) for fold in range(len(self.periods))])
        return assess(
            self.periods, backend, rivals, doubts=doubts, verdict_from=verdict_from, training=training
        )

    def lesson(self, fold: int) -> Lesson:
        """What a rival is given for a tested fold."""
        plan, policies = self.plan, self.trained.policies
        own = [k for k, member in enumerate(plan.members) if member.role.fold == fold]
        return Lesson(
            desk=plan.desk,
            config=plan.config,
            rules=plan.rules,
            windows=plan.members[own[0]].windows,
            intervals=[plan.members[k].role.interval for k in own],
            clocks=plan.clocks(fold),
            mean=policies.mean[own[0]],
            scale=policies.scale[own[0]],
            sparsity=plan.members[own[0]].sparsity,
            calibration=plan.calibration(fold),
            test=self.periods[fold].stretch,
        )
