"""Why a result is what it is, and what to try next, in two or three sentences.

Advice ends with a command in backticks. A summary gets shared and a path is private, so RUN, DATA and the
like stand in it for paths; `with_paths` puts in those that are known when it is shown.
"""

import math
import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np

from agent.dataset.doubts import Doubt
from agent.evaluation.breakdown import Training
from agent.evaluation.notes import better_baselines
from agent.evaluation.verdict import T_NEEDED, TRADES_NEEDED
from agent.io import formats

Summary = Mapping[str, Any]

LONGER = 3  # times the steps
SAFE_VOLATILITY = 0.1
RISE, RISING_SHARE, RISING_T = 0.25, 0.75, 1.0  # of the last score; of the members; the last score's t
_COMMAND = "`isv-agent "
_FLAW = "The result may come of a flaw in the data"


def advise(summary: Summary, blocking: Doubt | None, training: Training | None, data: str, steps: int) -> str:
    """blocking: the doubt that left no verdict. training: None for a backtest.

    data: where the bars came from: a "file", "memory", or the "built_in" market. steps: `train.steps`.
    """
    test, bars = summary["test"], "" if data == "built_in" else " DATA"
    again = f"train{bars} --config RUN/config.yaml --out NEW" if training else "backtest RUN DATA --out NEW"
    if not test["bars"]:
        return _ending(
            ["No bar was left to judge on."], "Give later ones", "backtest RUN LATER_DATA --out NEW"
        )
    if blocking:
        return _ending([f"{_FLAW} ({blocking.kind}).", blocking.advice], "Then run it again", again)
    if too_large(summary):
        return _ending(
            [_size(summary)], "Hold smaller ones", f"{again} {_smaller(summary, training is not None)}"
        )
    edge = summary["verdict"] == "edge"
    said = [_margin(summary) if edge else f"{_costs(summary)}; {_power(test)}.", *better_baselines(summary)]
    if training and still_rising(training):
        return _ending(
            said,
            "The learning curve was still rising, so train for longer",
            f"{again} --train.steps={LONGER * steps}",
        )
    if not training:
        if edge:
            return _ending(said, "To follow it, ask for the next orders", "orders RUN DATA --equity AMOUNT")
        return _ending(said, "To learn from these bars too, retrain", "retrain RUN DATA --out NEW")
    if not edge:
        command = f"explain RUN{' DATA' * (data == 'memory')} --out NEW"
        return _ending(said, "To tell costs, too little training and too few bars apart", command)
    if data == "built_in":
        return _ending(said, "This market's signal was planted, so try your own bars", "train DATA --out NEW")
    return _ending(said, "Confirm it on later bars before you trade", "backtest RUN LATER_DATA --out NEW")


def doubtful(summary: Summary) -> bool:
    """Whether a doubt left no verdict. The sentence may start with ruin, but the advice starts with that."""
    return summary["advice"].startswith(_FLAW)


def too_large(summary: Summary) -> bool:
    """Whether it was ruined, or both t values pass and yet swings ate what the average bar gained.

    That is, unless a doubt left no verdict. Format 1 called such an account an edge.
    """
    passes = min(summary["evidence"]["t_net"], summary["evidence"]["t_timing"]) >= T_NEEDED
    if "account" in summary:
        return summary["account"]["ruined"] or (passes and summary["verdict"] != "edge")
    gain = summary["test"]["total_return"]
    return gain is not None and gain <= (0 if passes else -1)


def smallest_sharpe(test: Summary) -> float:
    """The yearly Sharpe ratio whose t, on these bars, is just enough for an edge."""
    return T_NEEDED * math.sqrt(test["bars_per_year"] / max(test["bars"] - 1, 1))


def still_rising(training: Training) -> bool:
    """Whether most members validated clearly better in the last quarter of training than in the second.

    The last score must be a gain: one that rises to 0 is an agent that learns to stay out.
    """
    scores = training.trained.validation[:, training.validating]
    scores = scores[:, np.isfinite(scores).all(0)]
    if len(scores) < 4 or not scores.size:
        return False
    _, early, _, late = (part.mean(0) for part in np.array_split(scores, 4))
    bars = sum(len(fold.validation) for fold in training.folds if fold.test)
    return bool(
        late.mean() * math.sqrt(bars) > RISING_T
        and late.mean() - early.mean() > RISE * late.mean()
        and np.mean(late > early) >= RISING_SHARE
    )


def split_command(advice: str) -> tuple[str, str]:
    """The words, and the command that ends them, if one does."""
    words, found, rest = advice.rpartition(_COMMAND)
    return (words, (found + rest).strip("`")) if found and rest.endswith("`") else (advice, "")


def with_paths(command: str, paths: Mapping[str, str]) -> str:
    """The command with these paths for RUN, DATA and NEW, quoted for a POSIX shell."""

    def filled(word: str) -> str:
        name, slash, rest = word.partition("/")
        if name not in paths:
            return word
        path = paths[name] + slash + rest
        return shlex.quote(f"./{path}" if path.startswith("-") else path)

    return " ".join(map(filled, command.split(" ")))


def _ending(sentences: list[str], why: str, command: str) -> str:
    return " ".join([*sentences, f"{why}: {_COMMAND}{command}`"])


def _size(summary: Summary) -> str:
    if not (leverage := summary["account"]["max_leverage"]):
        return "Its positions had ruined it before the judged bars began."
    return f"Its positions reached {leverage:,.1f} times its equity, more than it could bear at these costs."


def _smaller(summary: Summary, trains: bool) -> str:
    """A flag that shrinks the positions. Only training can fit a volatility target's scale."""
    account = summary["account"]
    if trains:
        target = min((account["target_volatility"] or math.inf) / 2, SAFE_VOLATILITY)
        return f"--account.target_volatility={target:g}"
    return f"--account.max_leverage={min((account['max_leverage'] or math.inf) / 2, 1):.2g}"


def _margin(summary: Summary) -> str:
    free, double, late = (
        formats.number(sharpe)
        if (sharpe := summary["stress"][name]["sharpe"]) is not None
        else "lost to ruin"
        for name in ("before_costs", "double_cost", "one_bar_late")
    )
    return f"The Sharpe ratio is {free} before costs, {double} at double the costs, and {late} a bar late."


def _costs(summary: Summary) -> str:
    test, evidence = summary["test"], summary["evidence"]
    free = summary["stress"]["before_costs"]["sharpe"]
    before = f"Before costs the Sharpe ratio is {formats.number(free)}"
    if not test["time_in_market"]:
        or_lots = ", or could not afford a lot" if summary["account"]["capital"] else ""
        return f"It never held a position: it found nothing that it expected to repay the costs{or_lots}"
    if evidence["median_seed_trades"] < TRADES_NEEDED:
        return f"{before}, but it hardly traded, as happens when no signal repays the costs"
    if evidence["t_net"] < T_NEEDED and (free or 0) < smallest_sharpe(test):
        return f"{before}, so these trades would show no edge even if they were free"
    if evidence["t_timing"] < T_NEEDED:
        return f"{before}, but what it lacks is timing, not lower costs"
    if test["sharpe"] < smallest_sharpe(test):
        return f"{before}, so costs ate a signal"
    return f"{before}, but its gains come in runs, which makes them weaker evidence"


def _power(test: Summary) -> str:
    return (
        f"the smallest Sharpe ratio that {formats.plural(test['bars'], 'bar')} could have shown is "
        f"{formats.number(smallest_sharpe(test))}"
    )
