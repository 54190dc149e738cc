import shlex
from dataclasses import replace

import numpy as np
import pytest

from agent import constants as c
from agent.config import Config
from agent.config.sources import split_flags
from agent.config.table import checked
from agent.evaluation.advice import advise, diagnose, still_rising
from agent.evaluation.assessment import assess
from agent.evaluation.findings import Diagnosis, NextStep
from agent.evaluation.notes import better_baselines
from agent.evaluation.statistics import smallest_sharpe
from agent.report.sentences.advice import advice_text, command_line
from agent.report.summary import summarise
from tests.evaluation.scripted import account, costing, gapped_bars, study
from tests.report.studies import BARS, always, heikin_ashi, seeing


def advice_of(result, data="file", backtest=False):
    """The advice, and its command as it is typed after `isv-agent`. Its settings must be valid."""
    advice = advise(
        result.summary, result.verdict, None if backtest else result.training, data, 1000, not backtest
    )
    line = command_line(advice.command)
    checked(split_flags(shlex.split(line))[1])
    assert "None" not in advice_text(advice, result.verdict, result.summary)
    return advice, line.removeprefix("isv-agent ")


def with_curve(result, scores):
    """The same result, had every member's validation gone so."""
    trained = result.training.trained
    validation = np.tile(np.array(scores, np.float32)[:, None], trained.validation.shape[1])
    return replace(result, training=replace(result.training, trained=replace(trained, validation=validation)))


@pytest.fixture(scope="module")
def nothing():
    return with_curve(study(BARS, costing(1)), [0] * 10)


def test_with_no_edge_it_gives_the_result_before_costs_and_what_the_bars_could_show(nothing):
    advice, command = advice_of(nothing)
    text = advice_text(advice, nothing.verdict, nothing.summary)
    assert f"{nothing.summary['stress']['before_costs']['sharpe']:.2f}" in text
    assert f"{2 / (599 / 8766) ** 0.5:.2f}" in text
    assert advice.diagnosis is Diagnosis.NO_SIGNAL and command == "explain RUN --out NEW"
    assert advice_of(nothing, "memory")[1] == "explain RUN DATA --out NEW"
    assert advice_of(nothing, backtest=True)[1] == "retrain RUN DATA --out NEW"


def test_four_years_can_show_a_sharpe_ratio_of_one():
    assert smallest_sharpe({"bars": 1009, "bars_per_year": 252}) == pytest.approx(1)


def test_it_says_when_costs_ate_a_signal():
    dear = study(BARS, costing(30), script=seeing(BARS, 0.4))
    assert dear.summary["verdict"] == "no_edge" and advice_of(dear)[0].diagnosis is Diagnosis.COSTS


@pytest.mark.parametrize(
    ("net", "free", "t_timing", "diagnosis"),
    [
        (5, 7, 3, Diagnosis.NO_SIGNAL),
        (5, 9, 3, Diagnosis.COSTS),
        (5, 9, 1, Diagnosis.NO_TIMING),
        (9, 9, 3, Diagnosis.AUTOCORRELATION),
    ],
)
def test_costs_are_blamed_only_if_they_made_the_difference(nothing, net, free, t_timing, diagnosis):
    """These 600 hourly bars can show a Sharpe ratio of 7.65."""
    summary = nothing.summary | {
        "test": nothing.summary["test"] | {"sharpe": net},
        "stress": {"before_costs": {"sharpe": free}},
        "evidence": {"t_net": 1.9, "t_timing": t_timing, "median_seed_trades": 50},
    }
    assert diagnose(summary) is diagnosis


def test_an_edge_is_to_be_confirmed_and_then_followed():
    found = with_curve(study(BARS, costing(1), script=seeing(BARS)), [0.2] * 10)
    assert advice_of(found)[1] == "backtest RUN LATER_DATA --out NEW"
    assert advice_of(found, "built_in")[1] == "train DATA --out NEW"
    assert advice_of(found, backtest=True)[1].startswith("orders RUN DATA")


def test_a_baseline_that_did_better_is_named_whatever_the_verdict():
    """The prices are turned over, so that they rise in the test."""
    rising = replace(
        BARS,
        **{
            name: 1e4 / getattr(BARS, other)
            for name, other in {"open": "open", "close": "close", "high": "low", "low": "high"}.items()
        },
    )
    idle = study(rising, costing(1), script=always(c.FLAT))
    advice = advice_of(idle)[0]
    assert advice.diagnosis is Diagnosis.NEVER_TRADED
    assert advice.better.sharpes["buy_and_hold"] == idle.summary["baselines"]["buy_and_hold"]["sharpe"]


@pytest.mark.parametrize(
    ("verdict", "step"), [("edge", NextStep.USE_BASELINE), ("no_edge", NextStep.EXPLAIN)]
)
def test_it_says_how_to_trade_a_baseline_that_did_better(nothing, verdict, step):
    baselines = {
        "buy_and_hold": {"sharpe": 99, "verdict": "collapsed"},
        "ridge": {"sharpe": 50, "verdict": verdict},
    }
    summary = nothing.summary | {"baselines": baselines}
    advice = advise(summary, nothing.verdict, None, "file", 1000, trains=True)
    said = advice_text(advice, nothing.verdict, summary) + command_line(advice.command)
    assert advice.step is step and said.count("--model.kind=ridge") == 1


def test_better_baselines_come_best_first_without_ties_or_ruined_ones():
    sharpes = {"ridge": 1.2, "mlp": 1.5, "momentum": 1.001, "buy_and_hold": None}
    summary = {"test": {"sharpe": 1.0}, "baselines": {name: {"sharpe": s} for name, s in sharpes.items()}}
    assert list(better_baselines(summary).sharpes.items()) == [("mlp", 1.5), ("ridge", 1.2)]


def test_under_a_benchmark_every_judgement_is_by_the_information_ratio():
    """Half in a benchmark that soars, and half in noise: a fine Sharpe ratio, and far behind."""
    instruments = [replace(gapped_bars(400, k, drift=0.004 * k), symbol=name) for k, name in enumerate("AB")]
    config = costing(1, {"account.benchmark": "B", "account.target_volatility": 0})
    weights = np.random.default_rng(0).choice([0, 1], (400, 2)) | [0, 1]
    result = assess(account(instruments, config, weights).specs)
    summary, excess = result.summary, result.backtest.curve.relative
    ratio = excess.mean() / excess.std(ddof=1) * 8766**0.5
    assert (
        summary["test"]["information_ratio"] == pytest.approx(ratio) and ratio < 0 < summary["test"]["sharpe"]
    )
    assert summary["stress"]["break_even_cost_bps"] < 0 and diagnose(summary) is Diagnosis.NO_SIGNAL
    assert f"information ratio is {ratio:.2f}" in summarise(result)["sentence"]


def test_a_rising_curve_asks_for_more_steps(nothing):
    advice, command = advice_of(with_curve(nothing, np.linspace(0, 0.2, 10)))
    assert advice.step is NextStep.TRAIN_LONGER
    assert command == "train DATA --config RUN/config.yaml --out NEW --train.steps=3000"


@pytest.mark.parametrize(
    "scores",
    [[0, 0.1, *[0.2] * 8], np.linspace(-0.3, 0, 10), np.linspace(0.2, 0.1, 10), [0, 0.2], [np.nan] * 10],
    ids=["level", "learns to stay out", "falls", "too short", "diverged"],
)
def test_other_curves_do_not(nothing, scores):
    assert not still_rising(with_curve(nothing, scores).training)


def test_the_models_own_check_on_its_training_bars_is_no_learning_curve(nothing):
    assert nothing.training.validating == list(range(6))  # 3 folds of 2 seeds, without the last 2


def test_a_doubt_gives_its_remedy():
    bars = heikin_ashi(BARS)
    result = study(bars, Config.of({"isv.interval": 1}), script=seeing(bars))
    advice, command = advice_of(result)
    assert result.verdict.doubt.kind == "heikin_ashi" and command.startswith("train DATA")
    assert result.verdict.doubt.advice in advice_text(advice, result.verdict, result.summary)


def test_ruin_asks_for_smaller_positions():
    ruined = study(BARS, costing(1, max_exposure=20, fee_bps=1000))
    advice, command = advice_of(ruined)
    assert advice.diagnosis is Diagnosis.TOO_LARGE and command.endswith("--account.target_volatility=0.1")
    assert advice_of(ruined, backtest=True)[1] == "backtest RUN DATA --out NEW --account.max_leverage=1"
    assert advice_of(replace(ruined, verdict_from=1400))[0].step is NextStep.REDUCE_SIZE


def test_with_no_judged_bars_it_asks_for_later_ones():
    assert "LATER_DATA" in advice_of(study(BARS, costing(1), verdict_from=1500))[1]
