"""Which studies are run, at what effort, and what their scores are taken to show."""

import gc
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from agent.dataset.steps import STEP, Step
from agent.dataset.synthetic import weekdays
from agent.explanation.budget import Budget
from agent.explanation.causes import VariantResults
from agent.explanation.driver import batches_of
from agent.explanation.scores import VariantScore, plans_of, score
from agent.explanation.variants import (
    COLUMN,
    COSTS,
    FAMILY,
    PLANTED,
    REAL,
    SHUFFLED,
    STEPS,
    Variant,
    families,
    plan_of,
    variants_of,
)
from agent.study.fit import Engine
from benchmarks.markets import column_market, null_market
from tests.explanation.subjects import subject_of
from tests.helpers import TINY
from tests.ledger.units import TERMS, ragged_universe

FREE = {"market.fee_bps": 0, "market.slippage_bps": 0}


@pytest.fixture(scope="module")
def walk():
    return null_market("random_walk", 20_000, 0)


def values(subject, kind, has_edge=False):
    return [variant.value for variant in variants_of(subject, has_edge) if variant.kind == kind]


def test_the_ladder_of_costs_reaches_down_without_an_edge_and_up_with_one(walk):
    assert values(subject_of([walk]), COSTS) == approx([0, 0.6, 1.5, 3, 12])
    assert values(subject_of([walk]), COSTS, has_edge=True) == approx([0, 3, 12, 24, 48])
    assert values(subject_of([walk], FREE), COSTS) == approx([0.1, 0.3, 1, 3])  # its volatility is 10 bp


def test_each_cost_chooses_its_own_intervals_on_the_same_features(walk):
    subject = subject_of([walk], {"train.seeds": 1})
    free, dear = (plan_of(subject, Variant(COSTS, bps), subject.config) for bps in (0, 12))
    assert (free.members[0].interval, dear.config.market.fee_bps) == (1, 10)
    assert dear.members[0].interval > 4
    assert free.data.features is subject.data.features


@pytest.mark.parametrize("times", [0, 0.25])
def test_spreads_terms_and_carry_scale_with_the_fee_and_funding_does_not(times):
    def paid(dataset):
        step, costs = Step(*dataset.steps.T), dataset.costs
        return costs.rate + step.cost, step.long_charge + costs.carry_long * step.years

    instruments = [
        replace(bars, spread=np.full(len(bars), 0.002), funding=np.full(len(bars), 1e-4))
        for bars in ragged_universe()
    ]
    subject = subject_of(instruments, {"market.carry_long": 0.05, "market.fill": "next_open"}, TERMS)
    cost, carry = paid(
        plan_of(subject, Variant(COSTS, times * subject.cost_bps), subject.config).data.dataset
    )
    whole, charged = paid(subject.dataset)
    funding = 1e-4 * (subject.dataset.steps[:, STEP.years] > 0)
    assert cost == approx(times * whole, abs=1e-15)
    assert carry == approx(funding + times * (charged - funding), abs=1e-15)


def test_what_is_left_out_is_masked_and_a_constant_family_is_not_tried():
    bars = column_market(2000, 0).bars
    subject = subject_of([replace(bars, volume=np.zeros(2000))])
    assert list(families(subject)) == ["trends", "volatility", "last bars", "calendar"]

    def masked(*variant):
        return [
            subject.features[k] for k in plan_of(subject, Variant(*variant), subject.config).members[0].masked
        ]

    assert masked(COLUMN, "signal") == ["signal"]
    assert masked(FAMILY, "calendar") == ["day_sin", "day_cos", "weekday"]


def test_a_gpu_keeps_the_runs_effort_and_a_cpu_gives_up_seeds_then_folds_then_steps(walk):
    def effort(settings, on_gpu=False, given=None):
        budget = Budget.of(subject_of([walk[:2000]], settings), 40, on_gpu, given or {})
        return budget.seeds, budget.folds, budget.steps, budget.more_steps

    assert effort({}, on_gpu=True) == (4, 4, 3_000_000, 12_000_000)
    assert effort({"train.steps": 50_000, "train.folds": 1}) == (4, 1, 50_000, 1_000_000)
    assert effort({"train.steps": 100_000}) == (1, 4, 100_000, 1_000_000)
    assert effort({}) == (1, 2, 300_000, None)
    assert effort({}, given={"train.steps": 3_000_000, "train.seeds": 2}) == (2, 1, 3_000_000, 12_000_000)


def test_planted_signals_train_for_longer_than_a_short_run_if_the_years_could_show_them(walk):
    def steps(bars):
        subject = subject_of([bars], {"train.steps": 4096, "train.seeds": 1, "train.folds": 2})
        budget = Budget.of(subject, 40, False, {})
        batches = batches_of(variants_of(subject, False), budget)
        assert all(len({budget.steps_of(variant) for variant in batch}) == 1 for batch in batches)
        return {
            one.kind: budget.applied(subject.config, one).train.steps for batch in batches for one in batch
        }

    daily = steps(replace(walk[:3000], time=weekdays(3000)))
    assert (daily[REAL], daily[SHUFFLED], daily[PLANTED], daily[STEPS]) == (4096, 4096, 300_000, 1_000_000)
    assert steps(walk[:3000])[PLANTED] == 4096


def test_a_cpu_gives_up_seeds_on_a_long_file_however_short_the_training():
    subject = subject_of([null_market("random_walk", 100_000, 0)], {"train.steps": 1000})
    assert Budget.of(subject, 60, False, {}).seeds == 2  # 60 studies of 40,000 tested bars, in 6M


def test_a_copys_bars_are_freed_with_its_batch(walk, twin):
    subject = subject_of([walk[:700]], TINY | {"train.steps": 1})
    batch = plans_of(subject, [Variant(SHUFFLED, None, copy) for copy in (1, 2)], subject.config)
    features = weakref.ref(batch[0].plan.data.features.values)
    gc.disable()  # the command line all but does
    try:
        assert len(score(Engine(twin), batch)) == 2
        del batch
        assert features() is None
    finally:
        gc.enable()


def findings(free=False, longer=False, found=5):
    planted = {Variant(PLANTED, 1.0, k): VariantScore(1.0, k < found) for k in range(5)}
    others = {
        Variant(COSTS, 0.0): free,
        Variant(COSTS, 3.0): True,
        Variant(STEPS, 9): longer,
        Variant(PLANTED, 4.0): True,
    }
    return VariantResults(planted | {variant: VariantScore(1.0, edge) for variant, edge in others.items()})


def test_the_cause_is_the_first_that_holds():
    everything = findings(free=True, longer=True, found=0)
    assert everything.cause(doubtful=True, has_edge=True) == "doubtful_data"
    assert everything.cause(doubtful=False, has_edge=True) == "edge"
    assert everything.cause(False, False) == "costs"
    assert findings(longer=True, found=0).cause(False, False) == "undertrained"
    assert findings(found=2).cause(False, False) == "too_few_bars"
    assert findings(found=3).cause(False, False) == "nothing"


@pytest.mark.parametrize(
    ("edges", "dearest", "weakest"),
    [
        ("----", None, None),
        ("+---", 0, 1),
        ("-+--", None, None),
        ("++-+", 6, 1),
        ("-+++", 6, 2),
        ("-+-+", None, 8),
    ],
)
def test_a_lone_edge_on_a_ladder_is_taken_for_luck(edges, dearest, weakest):
    scores = [VariantScore(1.0, mark == "+") for mark in edges]
    costs = [*(Variant(COSTS, bps) for bps in (0, 1, 3)), Variant(REAL)]
    assert VariantResults(dict(zip(costs, scores, strict=True))).dearest(own_bps=6) == dearest
    planted = [Variant(PLANTED, sharpe) for sharpe in (1, 2, 4, 8)]
    assert VariantResults(dict(zip(planted, scores, strict=True))).weakest == weakest


@pytest.mark.parametrize(("real", "expected"), [(9.0, 0.05), (2.0, 0.15), (0.0, 0.95), (None, 1.0)])
def test_the_p_value_counts_ties_against_the_real_bars(real, expected):
    copies = [3.0, 2.0, *[0.0] * 16, None]
    scores = {Variant(SHUFFLED, None, k + 1): VariantScore(sharpe) for k, sharpe in enumerate(copies)}
    assert VariantResults({Variant(REAL): VariantScore(real), **scores}).p_value == approx(expected)


def test_a_gains_t_is_paired_so_that_shared_luck_cancels():
    luck, own = np.random.default_rng(0).standard_normal((2, 1024))
    gain = 0.01 + 0.1 * (own - own.mean())
    scores = {
        Variant(REAL): VariantScore(1.5, blocks=list(luck + gain)),
        Variant(COLUMN, "x"): VariantScore(1.0, blocks=list(luck)),
    }
    (found,) = VariantResults(scores).gains(COLUMN).values()
    assert found == {"gain": 0.5, "t": approx(0.01 / 0.1 * 32, rel=0.15), "sharpe_without": 1.0}


@pytest.mark.parametrize("kind", ["agent", "ridge"])
def test_a_task_gives_the_same_scores_after_it_has_been_sent_to_a_worker(kind, walk, twin):
    subject = subject_of([walk[:700]], TINY | {"model.kind": kind, "train.steps": 1})
    variants = [Variant(REAL), Variant(COSTS, 0.0)]
    here = score(Engine(twin), plans_of(subject, variants, subject.config))
    sent = pickle.loads(pickle.dumps(subject))
    assert score(Engine(twin), plans_of(sent, variants, sent.config)) == here
