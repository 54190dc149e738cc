import re
import shlex
from dataclasses import replace

import numpy as np
import pytest

from agent import constants as c
from agent.config import Config
from agent.config.sections import checked
from agent.config.sources import split_flags
from agent.evaluation.advice import advise, smallest_sharpe, split_command, still_rising, with_paths
from agent.evaluation.notes import better_baselines
from tests.evaluation.scripted import costing, study
from tests.report.studies import BARS, always, heikin_ashi, seeing


def advice_of(result, data="file", backtest=False):
    text = advise(result.summary, result.blocking, None if backtest else result.training, data, 1000)
    words, command = split_command(text)
    assert 2 <= len(re.split(r"(?<=\.) (?=[A-Z])", words)) <= 3
    checked(split_flags(shlex.split(command))[1])
    return words, command.removeprefix("isv-agent ")


def with_curve(result, scores):
    """The same result, had every member's validation gone so."""
    trained = result.training.trained
    validation = np.tile(np.array(scores, np.float32)[:, None], trained.validation.shape[1])
    return replace(result, training=replace(result.training, trained=replace(trained, validation=validation)))


@pytest.fixture(scope="module")
def nothing():
    return with_curve(study(BARS, costing(1)), [0] * 10)


def test_with_no_edge_it_gives_the_result_before_costs_and_what_the_bars_could_show(nothing):
    words, command = advice_of(nothing)
    assert (
        f"Before costs the Sharpe ratio is {nothing.summary['stress']['before_costs']['sharpe']:.2f}" in words
    )
    assert f"600 bars could have shown is {2 / (599 / 8766) ** 0.5:.2f}" in words
    assert "costs ate" not in words and command == "explain RUN --out NEW"
    assert advice_of(nothing, "memory")[1] == "explain RUN DATA --out NEW"
    assert advice_of(nothing, backtest=True)[1] == "retrain RUN DATA --out NEW"


def test_four_years_can_show_a_sharpe_ratio_of_one():
    assert smallest_sharpe({"bars": 1009, "bars_per_year": 252}) == pytest.approx(1)


def test_it_says_when_costs_ate_a_signal():
    dear = study(BARS, costing(30), script=seeing(BARS, 0.4))
    assert dear.summary["verdict"] == "no_edge" and "so costs ate a signal" in advice_of(dear)[0]


@pytest.mark.parametrize(
    ("net", "free", "t_timing", "said"),
    [
        (5, 7, 3, "even if they were free"),
        (5, 9, 3, "costs ate"),
        (5, 9, 1, "lacks is timing"),
        (9, 9, 3, "weaker evidence"),
    ],
)
def test_costs_are_blamed_only_if_they_made_the_difference(nothing, net, free, t_timing, said):
    """These 600 hourly bars can show a Sharpe ratio of 7.65."""
    summary = nothing.summary | {
        "test": nothing.summary["test"] | {"sharpe": net},
        "stress": {"before_costs": {"sharpe": free}},
        "evidence": {"t_net": 1.9, "t_timing": t_timing, "median_seed_trades": 50},
    }
    assert said in advise(summary, None, None, "file", 1000)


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
    words = advice_of(idle)[0]
    assert "never held a position" in words
    assert f"buy-and-hold ({idle.summary['baselines']['buy_and_hold']['sharpe']:.2f})" in words


def test_better_baselines_come_best_first_without_ties_or_ruined_ones():
    sharpes = {"ridge": 1.2, "mlp": 1.5, "momentum": 1.001, "buy_and_hold": None}
    summary = {"test": {"sharpe": 1.0}, "baselines": {name: {"sharpe": s} for name, s in sharpes.items()}}
    assert better_baselines(summary) == [
        "On the same bars, 2 baselines had a higher Sharpe ratio: mlp (1.50), ridge (1.20)."
    ]


def test_a_rising_curve_asks_for_more_steps(nothing):
    words, command = advice_of(with_curve(nothing, np.linspace(0, 0.2, 10)))
    assert "still rising" in words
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
    words, command = advice_of(study(bars, Config.of({"isv.interval": 1}), script=seeing(bars)))
    assert "heikin_ashi" in words and "ordinary candles" in words and command.startswith("train DATA")


def test_ruin_asks_for_smaller_positions():
    ruined = study(BARS, costing(1, max_exposure=20, fee_bps=1000))
    words, command = advice_of(ruined)
    assert "times its equity" in words and command.endswith("--account.target_volatility=0.1")
    assert advice_of(ruined, backtest=True)[1] == "backtest RUN DATA --out NEW --account.max_leverage=1"
    assert "before the judged bars" in advice_of(replace(ruined, verdict_from=1400))[0]


def test_with_no_judged_bars_it_asks_for_later_ones():
    assert "LATER_DATA" in advice_of(study(BARS, costing(1), verdict_from=1500))[1]


def test_paths_reach_the_command_as_they_are():
    paths = {"RUN": "my runs/it's $HOME", "DATA": "-RUN;`x`.csv"}
    line = with_paths("isv-agent train DATA --config RUN/config.yaml --out NEW", paths)
    assert shlex.split(line)[2:] == [
        "./-RUN;`x`.csv",
        "--config",
        "my runs/it's $HOME/config.yaml",
        "--out",
        "NEW",
    ]
