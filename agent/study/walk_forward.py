"""Fits a kind of model fold by fold, each on the bars before its test, and forecasts that test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from agent.core.members import Trained
from agent.dataset.bars import NS_PER_YEAR, Floats, Mask
from agent.dataset.steps import STEP
from agent.dataset.window import Window
from agent.forecast.calibrated import CalibratedModel, predictions
from agent.forecast.calibration import Blend, ForecastSample, OutOfSample, calibrate, standardised
from agent.forecast.column import ColumnWeights
from agent.forecast.critic import Critic
from agent.forecast.estimator import Estimator
from agent.forecast.fold_data import FoldData, ForwardReturns
from agent.forecast.kinds import REGRESSORS
from agent.forecast.model import Forecast, Model
from agent.forecast.policy import Policy
from agent.forecast.policy_position import Kelly
from agent.forecast.regressor import Regressor
from agent.io.threads import in_threads
from agent.ledger.backtest import BacktestSpec
from agent.ledger.tuning import SINGLE_MULTIPLE, latest_times, tuned
from agent.portfolio.targets import RiskScale
from agent.portfolio.volatility_target import fit_scale
from agent.study.plan import Plan

SAMPLED_ROWS = 8192  # they give a forecast's size and decay to a few percent


class FittedFold(NamedTuple):
    """model: None if all of its members diverged. spec: its test's backtest; None for the last fold."""

    model: Model | None
    spec: BacktestSpec | None
    scale: RiskScale = RiskScale()


@dataclass(frozen=True, eq=False)
class WalkForward:
    """trained: the plan's members, if it has any. device: a GPU for the critics' forecasts."""

    plan: Plan
    trained: Trained | None = None
    device: Any = None

    def fit(self, kinds: Sequence[str], folds: int | None = None) -> list[FittedFold]:
        """One kind of model or a blend, in each of the plan's folds, or in the first so many."""
        numbers = range(len(self.plan.folds))[:folds]
        if "policy" in kinds:
            return self._policies(numbers)
        if "weights" in kinds:
            model = ColumnWeights(self.plan.config.model.column or "")
            return [self._tested(fold, model) for fold in numbers]
        return self._calibrated(kinds, numbers)

    def _tested(self, fold: int, model: Model, forecast: Forecast | None = None) -> FittedFold:
        window, features = self.plan.test_window(fold), self.plan.data.features
        if window is None:
            return FittedFold(model, None)
        forecast = forecast or model.forecast(window, features)[0]
        return FittedFold(model, BacktestSpec(window, features, forecast, self.plan.constraints))

    # Regressors.

    def _calibrated(self, kinds: Sequence[str], numbers: range) -> list[FittedFold]:
        predicted = in_threads(lambda fold: self._predicted(kinds, fold), numbers)
        models = list(self._blended(predicted))

        def fitted(fold: int) -> FittedFold:
            own, window = predicted[fold], self.plan.test_window(fold)
            unseen = own.unseen or (self.plan.folds[fold - 1].test, predicted[fold - 1].test)
            model = self._tuned(models[fold], *unseen)
            if window is None:
                return FittedFold(model if own.sound.any() else None, None)
            return self._tested(fold, model, model.blended(window, own.test)[0])

        return in_threads(fitted, numbers)

    def _blended(self, folds: Sequence["_Predicted"]) -> Iterator[CalibratedModel]:
        """A fold's evidence is its own validation window, after the unseen bars of the folds before it."""
        isv, years = self.plan.config.isv, self.plan.data.dataset.bar_ns / NS_PER_YEAR
        earlier = list[OutOfSample]()
        for own in folds:
            parts = earlier
            if own.validation is not None:
                start = own.validation.bar.min(initial=np.iinfo(np.int64).max)
                parts = [*(part.before(start) for part in earlier), own.validation]
            evidence, members = OutOfSample.joined(parts), np.arange(len(own.sound))
            alone = {seed: members == member for seed, member in enumerate(own.seeds) if own.sound[member]}
            blend, *seeds = calibrate(own.sample, evidence, [own.sound, *alone.values()], years, isv)
            yield CalibratedModel(own.regressors, blend, dict(zip(alone, seeds, strict=True)))
            if own.tested is not None:
                earlier = [*(earlier or parts), own.tested]

    def _tuned(self, model: CalibratedModel, span: range, members: Floats) -> CalibratedModel:
        """With the optimiser's settings that did best on these forecasts of unseen bars."""
        data, chosen = self.plan.data, {"cost_multiple": SINGLE_MULTIPLE}
        if data.execution.several and len(span) > 2:
            window = Window.of(data.dataset, latest_times(span, len(data.dataset.symbols)))
            members = members[data.dataset.time_index[data.dataset.own_rows(span)] >= window.span.start]
            forecast = replace(model, seeds={}).blended(window, members)[0]
            chosen = tuned(BacktestSpec(window, data.features, forecast, self.plan.constraints))

        def with_chosen(blend: Blend) -> Blend:
            return blend._replace(calibration=blend.calibration._replace(**chosen))

        seeds = {seed: with_chosen(blend) for seed, blend in model.seeds.items()}
        return replace(model, blend=with_chosen(model.blend), seeds=seeds)

    def _predicted(self, kinds: Sequence[str], fold: int) -> "_Predicted":
        plan, data, spans = self.plan, self.plan.fold_data(fold), self.plan.folds[fold]
        regressors = {kind: self._regressor(kind, fold, data) for kind in kinds}

        def predicted(rows: Any) -> Floats:
            return predictions(regressors, data.dataset, data.features, rows)

        def over(span: range) -> Floats:
            return predicted(data.dataset.own_rows(span))

        widths = [
            one.predict(data.dataset, data.features, np.zeros(0, int)).shape[1] for one in regressors.values()
        ]
        regressor = np.arange(len(kinds)).repeat(widths)
        any_unit = np.array([one.any_unit for one in regressors.values()])[regressor]
        lag, before_test = median_low(data.intervals), data.dataset.own_rows(range(spans.validation.stop))
        rows = before_test[data.dataset.age[before_test] >= lag + data.dataset.execution.settling_bars]
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:SAMPLED_ROWS])
        sample = ForecastSample.of(predicted(rows), predicted(rows - lag), lag, regressor, any_unit)

        validation = unseen = None
        if not plan.follows(spans):
            learns = any(one.learns for one in regressors.values())
            span = spans.validation if learns else range(spans.train.start, spans.validation.stop)
            unseen = span, over(span)
            validation = self._evidence(*unseen, sample)
        sound, seeds = np.ones(len(regressor), bool), np.flatnonzero(np.array(kinds)[regressor] == "agent")
        if len(seeds) and self.trained is not None:
            sound[seeds] = ~self.trained.dropped[plan.members_of(fold)]
        test = over(spans.test)
        tested = self._evidence(spans.test, test, sample) if spans.test else None
        return _Predicted(regressors, sample, sound, seeds.tolist(), validation, unseen, test, tested)

    def _regressor(self, kind: str, fold: int, data: FoldData) -> Regressor:
        if kind == "agent":
            assert self.trained is not None
            own = self.trained.take(self.plan.members_of(fold))
            return Critic.of(own.policies, own.dropped, self.device)
        return Estimator.of(self.plan.estimator, data) if kind == "estimator" else REGRESSORS[kind].fit(data)

    def _evidence(self, span: range, members: Floats, sample: ForecastSample) -> OutOfSample:
        """members: the forecasts of the span's rows. Only those on which an order could fill count."""
        dataset, market, limits = self.plan.data.dataset, self.plan.data.market, self.plan.constraints
        forward = ForwardReturns.of(market, dataset.rows(span))
        known = np.arange(len(members)) < forward.stop - 2
        used = known & ~np.isnan(members).all(1) & (market.steps[forward.rows, STEP.blocked] == 0)
        bar = dataset.bar_numbers[dataset.time_index[forward.rows[used] + 1]]
        scores = standardised(members[used], sample.center, sample.size)
        relative = limits.neutral or limits.min_net == limits.max_net
        return OutOfSample.of(scores, forward.over(1)[used], bar, relative)

    # The discrete policy.

    def _policies(self, numbers: range) -> list[FittedFold]:
        folds, sums = zip(*in_threads(self._policy, numbers), strict=True)
        *tested, last = folds
        spans, policy = self.plan.folds[numbers[-1]], last.model
        if isinstance(policy, Policy) and self.plan.follows(spans) and not self.plan.constraints.by_risk:
            last = last._replace(model=self._with_tested_kelly(policy, sums))
        return [*tested, last]

    def _policy(self, fold: int) -> tuple[FittedFold, dict[tuple[int, int], Kelly]]:
        """The fold, and Kelly's sums after its test, by seed and decision interval."""
        assert self.trained is not None
        plan, features, limits, scale = self.plan, self.plan.data.features, self.plan.constraints, RiskScale()
        policy, window = plan.policy(fold, self.trained), plan.test_window(fold)
        if limits.target_volatility:
            before = plan.scale_window(fold)
            scale = fit_scale(before, features, policy.forecast(before, features)[0], limits)
        if window is None:
            return FittedFold(policy if policy.members else None, None, scale), {}
        forecast, state = policy.forecast(window, features)
        sums = {
            (member.seed, plan.interval(fold, member.seed)): Kelly._make(
                float(own[name]) for name in Kelly._fields
            )
            for member, own in zip(policy.members, state.positions[:, 0], strict=True)
        }
        return FittedFold(policy, BacktestSpec(window, features, forecast, limits, scale), scale), sums

    def _with_tested_kelly(self, policy: Policy, sums: Sequence[dict[tuple[int, int], Kelly]]) -> Policy:
        """The last fold has no unseen bars, so each seed takes its own estimate from the tested folds."""

        def pooled(earlier: Kelly, later: Kelly) -> Kelly:
            """The sums that one account would have, had it made both sets of trades in turn."""
            kept = (1 - self.plan.config.isv["kelly_alpha"]) ** later.trades
            both = Kelly(*(kept * old + new for old, new in zip(earlier, later, strict=True)))
            return both._replace(trades=earlier.trades + later.trades)

        members = []
        for member in policy.members:
            key = member.seed, self.plan.interval(len(sums) - 1, member.seed)
            members.append(
                member._replace(kelly=reduce(pooled, [one[key] for one in sums if key in one], Kelly()))
            )
        return replace(policy, members=tuple(members))


class _Predicted(NamedTuple):
    """A fold's regressors before calibration. sound: members that did not diverge. seeds: the agent's.

    unseen: the span behind `validation`, and the forecasts of its rows. test: those of the test's rows.
    tested: the evidence that the test gives to later folds.
    """

    regressors: dict[str, Regressor]
    sample: ForecastSample
    sound: Mask
    seeds: list[int]
    validation: OutOfSample | None
    unseen: tuple[range, Floats] | None
    test: Floats
    tested: OutOfSample | None
