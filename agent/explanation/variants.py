"""The studies that tell a result's causes apart. Each is the run's own study with one thing changed."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from agent.config import Config
from agent.constants import BASIS_POINT
from agent.dataset.costs import Costs
from agent.dataset.dataset import build_dataset
from agent.dataset.panel import Panel
from agent.dataset.universe import Universe
from agent.explanation.copies import benchmark_drift, copy_of, random_signs
from agent.explanation.planting import trend
from agent.explanation.subject import Subject
from agent.features import ranked
from agent.features.built_in import CROSS_FEATURES
from agent.isv.slots import COST_SLOTS, FEE_BPS, IMPACT
from agent.study.plan import Plan
from agent.study.study_data import StudyData

REAL, COSTS, STEPS, SHUFFLED, PLANTED, COLUMN, FAMILY = (
    *("real", "costs", "steps", "shuffled", "planted", "column", "family"),
)
SHUFFLES = 19  # the fewest with which a p-value can be 0.05
MODEST = 1.0  # the yearly Sharpe ratio that a file is long enough to show, or is not
PLANTINGS = 5  # of that one, since a single one would be found or missed by luck
CHEAPER = (0.1, 0.25, 0.5, 2.0)  # times the run's costs, where it has no edge
DEARER = (0.5, 2.0, 4.0, 8.0)  # where it has one
FEES = (0.01, 0.03, 0.1, 0.3)  # in volatilities, for a run that paid none
_FAMILIES = {
    "volatility": ("vol_proxy", "vol_ratio", "burst", "range"),
    "last bars": ("previous_return", "gap", "close_in_range"),
    "volume": ("volume_surprise",),
    "calendar": ("day_sin", "day_cos", "weekday"),
    "universe": tuple(CROSS_FEATURES),
    **{title: tuple(features) for title, features in ranked.FEATURES.items()},
}
_SCALED_TERMS = (*(slot.name for slot in COST_SLOTS), "fee_per_unit")


class Variant(NamedTuple):
    """value: basis points, steps, a Sharpe ratio or a name, by `kind`. copy: 0 is the bars as they are."""

    kind: str
    value: Any = None
    copy: int = 0


def variants_of(subject: Subject, has_edge: bool) -> list[Variant]:
    """All that train for the same steps. Those that share the user's bars come first, and so together."""
    return [
        Variant(REAL),
        *(Variant(COLUMN, name) for name in subject.columns if subject.learns),
        *(Variant(FAMILY, name) for name in families(subject) if subject.learns),
        *(Variant(COSTS, bps) for bps in _cost_levels(subject, has_edge)),
        *(Variant(PLANTED, MODEST, copy) for copy in range(PLANTINGS)),
        # In a copy too, or an edge that the bars already hold would pass for the planted one.
        *(Variant(PLANTED, sharpe, copy) for sharpe in _strengths(subject.years) for copy in range(2)),
        *(Variant(SHUFFLED, None, copy + 1) for copy in range(SHUFFLES)),
    ]


def families(subject: Subject) -> dict[str, list[int]]:
    """The columns of each family of built-in features, but for a family that never varies in these bars."""
    named = {feature: family for family, features in _FAMILIES.items() for feature in features}
    found: dict[str, list[int]] = {}
    for column, name in enumerate(subject.data.feature_set.built_in):
        family = "trends" if name.startswith("trend_") else named.get(name, "other")
        found.setdefault(family, []).append(column)
    values = subject.data.features.values
    return {name: own for name, own in found.items() if any(np.ptp(values[:, k]) > 1e-6 for k in own)}


def plan_of(subject: Subject, variant: Variant, config: Config) -> Plan:
    """config: the subject's, at the steps, seeds and folds that all the variants have."""
    data, masked, (kind, value, copy) = subject.data, [], variant
    if kind == COLUMN:
        masked = [len(data.feature_set.built_in) + subject.columns.index(value)]
    elif kind == FAMILY:
        masked = families(subject)[value]
    elif kind == STEPS:
        config = config.updated({"train.steps": value})
    elif kind == COSTS:
        data, config = _at_cost(subject, config, value)
    elif kind in (SHUFFLED, PLANTED):
        seed = (config.train.seed % 2**64, int(kind == PLANTED), copy)
        signs = random_signs(data.dataset, seed) if copy else np.ones(len(data.dataset.bars))
        drift = benchmark_drift(data.dataset, config.account.benchmark, signs)
        if kind == PLANTED:
            drift += trend(subject, signs, value)
            config = config if subject.learns else config.updated({"model.kind": "ridge"})
        data = StudyData.of(copy_of(data, signs, drift), data.execution, data.feature_set)
    return Plan(
        data, config, with_model=False, masked=tuple(masked), estimator=subject.estimator
    ).worked_out()


def _cost_levels(subject: Subject, has_edge: bool) -> list[float]:
    """In basis points, without the run's own."""
    if subject.cost_bps:
        levels = [subject.cost_bps * times for times in (DEARER if has_edge else CHEAPER)]
    else:
        levels = [float(f"{share * subject.volatility / BASIS_POINT:.1g}") for share in FEES]
    return [0.0] * subject.pays_costs + [bps for bps in levels if bps <= max(FEE_BPS.high, subject.cost_bps)]


def _strengths(years: float) -> list[float]:
    """Three Sharpe ratios besides `MODEST`, around the one at which the judged years would give a t of 4."""
    middle = 2.0 ** round(math.log2(4 / math.sqrt(years)))
    return [sharpe for sharpe in (middle / 2, middle, 2 * middle, 4 * middle) if sharpe != MODEST][:3]


def _at_cost(subject: Subject, config: Config, bps: float) -> tuple[StudyData, Config]:
    """Every cost in proportion: the settings', each instrument's terms, spreads and impact. Funding stays."""
    data, execution = subject.data, subject.data.execution
    times = bps / subject.cost_bps if subject.cost_bps else float(bps > 0)
    costs = {
        slot.name: min(max(getattr(config.market, slot.name) * times, slot.low), slot.high)
        for slot in (*COST_SLOTS, IMPACT)
    }
    terms = {
        symbol: replace(own, **{k: v * times for k in _SCALED_TERMS if (v := getattr(own, k)) is not None})
        for symbol, own in execution.terms.items()
    }
    if not subject.cost_bps:  # there is nothing to multiply
        costs["fee_bps"] = bps
        terms = {symbol: replace(own, fee_bps=None) for symbol, own in terms.items()}
    config = config.updated({f"market.{name}": cost for name, cost in costs.items()})
    instruments = (
        replace(bars, **{k: v * times for k in ("spread", "borrow") if (v := getattr(bars, k)) is not None})
        for bars in data.universe.instruments
    )
    universe = Universe(tuple(instruments))
    dataset, _ = build_dataset(Panel.of(universe), replace(execution, costs=Costs.of(config), terms=terms))
    return replace(data, universe=universe, dataset=dataset), config
