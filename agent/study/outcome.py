"""What came of a plan: each fold's model, its test, and their assessment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from agent.core.members import Trained
from agent.dataset.doubts import Doubt
from agent.dataset.window import Window
from agent.evaluation.assessment import Assessment, assess
from agent.evaluation.baselines import baseline_specs
from agent.evaluation.breakdown import Training
from agent.forecast.policy import Policy
from agent.forecast.policy_position import Kelly
from agent.io.threads import in_threads
from agent.ledger.backtest import BacktestSpec
from agent.portfolio.targets import RiskScale
from agent.portfolio.volatility_target import fit_scale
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
    """specs: the tested folds' backtests. model, scale: the last fold's, if the plan has one and any is left."""

    plan: Plan
    trained: Trained
    specs: list[BacktestSpec]
    model: Policy | None
    scale: RiskScale
    effort: Effort

    @classmethod
    def of(cls, plan: Plan, trained: Trained, effort: Effort) -> "Outcome":
        """Test each fold's trained members."""
        folds = in_threads(lambda fold: _tested(plan, trained, fold), range(len(plan.folds)))
        specs, last = [fold.spec for fold in folds if fold.spec], folds[-1]
        model = last.policy if plan.with_model and last.policy.members else None
        if model and plan.follows(plan.folds[-1]) and not plan.constraints.by_risk:
            model = _with_tested_kelly(plan, model, folds)
        return cls(plan, trained, specs, model, last.scale, effort)

    def assess(self, doubts: Sequence[Doubt] = (), verdict_from: int = 0) -> Assessment:
        """The walk-forward results, beside the baselines."""
        plan, trained, folds = self.plan, self.trained, range(len(self.plan.folds))
        weights, scores = ([find(fold, trained) for fold in folds] for find in (plan.weights, plan.scores))
        training = Training(plan.members, trained, plan.folds, weights, scores)
        fold_data = [plan.fold_data(fold, trained) for fold in range(len(self.specs))]
        baselines = baseline_specs(fold_data, self.specs)
        return assess(self.specs, baselines, doubts=doubts, verdict_from=verdict_from, training=training)


class _TestedFold(NamedTuple):
    """spec: None for the last fold. kelly: the sums after the test, by seed and decision interval."""

    policy: Policy
    scale: RiskScale
    spec: BacktestSpec | None
    kelly: dict[tuple[int, int], Kelly]


def _tested(plan: Plan, trained: Trained, fold: int) -> _TestedFold:
    policy, features, constraints, scale = (
        plan.policy(fold, trained),
        plan.data.features,
        plan.constraints,
        RiskScale(),
    )
    if constraints.target_volatility:
        window = plan.calibration_window(fold)
        scale = fit_scale(window, features, policy.forecast(window, features)[0], constraints)
    if not (test := plan.folds[fold].test):
        return _TestedFold(policy, scale, None, {})
    window = Window.of(plan.data.dataset, test, ends_flat=True)
    forecast, state = policy.forecast(window, features)
    kelly = {
        (member.seed, plan.interval(fold, member.seed)): Kelly._make(
            float(own[name]) for name in Kelly._fields
        )
        for member, own in zip(policy.members, state.positions[:, 0], strict=True)
    }
    return _TestedFold(policy, scale, BacktestSpec(window, features, forecast, constraints, scale), kelly)


def _with_tested_kelly(plan: Plan, model: Policy, folds: Sequence[_TestedFold]) -> Policy:
    """The last fold has no unseen bars, so each seed takes the estimate of its like in the tested folds."""

    def pooled(earlier: Kelly, later: Kelly) -> Kelly:
        """The sums that one account would have, had it made both sets of trades in turn."""
        kept = (1 - plan.config.isv["kelly_alpha"]) ** later.trades
        sums = Kelly(*(kept * old + new for old, new in zip(earlier, later, strict=True)))
        return sums._replace(trades=earlier.trades + later.trades)

    members = []
    for member in model.members:
        key = member.seed, plan.interval(len(folds) - 1, member.seed)
        sums = [fold.kelly[key] for fold in folds if key in fold.kelly]
        members.append(member._replace(kelly=reduce(pooled, sums, Kelly())))
    return replace(model, members=tuple(members))
