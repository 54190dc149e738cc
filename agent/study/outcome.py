"""What came of a plan: each fold's model, its test, and their assessment beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent.core.members import Trained
from agent.dataset.doubts import Doubt
from agent.evaluation.assessment import Assessment, assess
from agent.evaluation.baselines import equal_risk_long
from agent.evaluation.breakdown import Training
from agent.forecast.calibrated import CalibratedModel
from agent.io.threads import cached_with_owner, in_threads
from agent.ledger.backtest import BacktestSpec
from agent.study.plan import Plan
from agent.study.walk_forward import FittedFold, WalkForward


@dataclass(frozen=True)
class Effort:
    """backend and steps_per_s are those of the process that finished training. The defaults are for none."""

    step: int = 0
    backend: str = "numpy"
    steps_per_s: float = 0.0
    resumed_from_step: int = 0


@dataclass(frozen=True, eq=False)
class Outcome:
    """trained: None for a kind of model that trains no agent. folds: one for each of the plan's."""

    plan: Plan
    trained: Trained | None
    folds: list[FittedFold]
    effort: Effort

    @classmethod
    def of(
        cls, plan: Plan, trained: Trained | None = None, effort: Effort | None = None, device: Any = None
    ) -> "Outcome":
        """Fit what is left to fit, and forecast each fold's test. device: a GPU for that."""
        return cls(
            plan, trained, WalkForward(plan, trained, device).fit(plan.config.kinds), effort or Effort()
        )

    @property
    def specs(self) -> list[BacktestSpec]:
        """The tested folds' backtests."""
        return [fold.spec for fold in self.folds if fold.spec]

    def assess(self, doubts: Sequence[Doubt] = (), verdict_from: int = 0) -> Assessment:
        """The walk-forward results, beside the baselines."""
        context = {"doubts": doubts, "verdict_from": verdict_from, "training": self._training()}
        return assess(self.specs, self.baselines(), **context)

    def baselines(self) -> dict[str, list[BacktestSpec]]:
        """By their names in the summary. Each is the run with another `model.kind`, or holds everything."""
        plan, several = self.plan, self.plan.data.execution.several
        baselines = dict(regressor_baselines(plan))
        if several:
            windows = [plan.scale_window(fold) for fold in range(len(self.specs))]
            baselines["equal_risk_long"] = in_threads(
                lambda both: equal_risk_long(*both), zip(self.specs, windows, strict=True)
            )
        elif self.trained and plan.config.kinds != ("policy",):
            baselines["policy"] = _tested_as(plan, "policy", self.trained)
        return baselines

    def calibration(self) -> list[dict[str, Any]]:
        """For the summary: what the bars before each fold's test said of its forecast."""
        return [
            {"fold": number, **fold.model.describe()}
            for number, fold in enumerate(self.folds)
            if isinstance(fold.model, CalibratedModel)
        ]

    def _training(self) -> Training | None:
        plan, trained, numbers = self.plan, self.trained, range(len(self.plan.folds))
        if trained is None:
            return None
        weights = [plan.weights(fold, trained) for fold in numbers]
        for number, fold in enumerate(self.folds):
            if isinstance(fold.model, CalibratedModel):
                weights[number] = dict.fromkeys(weights[number], 0.0)
                for seed, share in fold.model.seed_shares().items():
                    weights[number][plan.interval(number, seed)] += share
        return Training(
            plan.members, trained, plan.folds, weights, [plan.scores(k, trained) for k in numbers]
        )


@cached_with_owner
def regressor_baselines(plan: Plan) -> dict[str, list[BacktestSpec]]:
    """These need no training, so they can be fitted while a GPU trains."""
    kinds = ("ridge", "momentum", "mlp") if plan.data.execution.several else ("ridge",)
    others = [kind for kind in kinds if (kind,) != plan.config.kinds]
    return dict(zip(others, in_threads(partial(_tested_as, plan), others), strict=True))


def _tested_as(plan: Plan, kind: str, trained: Trained | None = None) -> list[BacktestSpec]:
    folds = WalkForward(plan.of_kind(kind), trained).fit([kind], sum(bool(fold.test) for fold in plan.folds))
    return [fold.spec for fold in folds if fold.spec]
