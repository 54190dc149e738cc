"""One instrument's bars as the tables that the kernels read."""

from dataclasses import replace

from agent.core.market import Market
from agent.dataset.bars import Bars, Floats
from agent.dataset.costs import Costs
from agent.dataset.execution import ExecutionRules
from agent.dataset.fills import FillRule
from agent.dataset.steps import STEP
from agent.dataset.universe import Universe
from agent.features.feature_set import FeatureSet, built_in_features
from agent.study.study_data import StudyData

ALWAYS_FILLS = FillRule()  # at the next open


def study_data(bars: Bars, rule: FillRule = ALWAYS_FILLS) -> StudyData:
    """With the built-in features, and then its own columns."""
    execution = ExecutionRules(Costs(0, 0, 0, 0), bars.bar_seconds or 1.0, {bars.symbol: rule})
    feature_set = FeatureSet(built_in_features(several=False), tuple(bars.extra))
    return StudyData.of(Universe((bars,)), execution, feature_set)


def prepare(bars: Bars, rule: FillRule = ALWAYS_FILLS) -> Market:
    return study_data(bars, rule).market


def ledger_steps(bars: Bars, volatility: Floats, rule: FillRule = ALWAYS_FILLS) -> Floats:
    """Its steps, with this volatility in place of the features'."""
    steps = prepare(replace(bars, extra={}), rule).steps
    steps[:, STEP.vol] = volatility
    return steps
